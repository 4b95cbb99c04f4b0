//! Lets a `REPLACE` compare only the files that the source's commits have named since the last one.
//!
//! A file keeps its name in a clone, less a prefix. So both tables can be narrowed to the names that those commits have,
//! and the usual comparison of what is left gives the same commit as one of everything.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::placement::{keeps_name, original_name};
use super::{Cloning, Depth};
use crate::clock::Millis;
use crate::copy::{Inventory, Tally};
use crate::delta::log::PathFilter;
use crate::delta::{Action, Commit, Definition, Snapshot, Version};
use crate::error::{ErrorClass, Result};
use crate::storage::Location;

/// The key of [`Base`] in a clone's `commitInfo`.
const KEY: &str = "lakeshiftBase";

/// Beyond this many files, holding them would take more memory than comparing everything.
const MOST_FILES: usize = 50_000;

/// What the next refresh has to know of the files that it will not look at.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Base {
    /// Of the source.
    pub version: Version,
    pub fingerprint: String,
    pub files: Tally,
    pub newest_file: Millis,
    /// The folders that a shallow clone holds.
    pub holds: Vec<Location>,
}

pub(super) struct Refresh {
    pub base: Base,
    /// Each with only the files that may have changed.
    pub source: Snapshot,
    pub target: Snapshot,
}

impl Base {
    pub fn record_in(&self, commit: &mut Commit) {
        commit.record(KEY, serde_json::json!(self));
    }
}

impl Cloning<'_> {
    /// Tells a version of the source from the one that a fail-back or a restored backup has put under its number. It
    /// also has all else that decides what the clone at `target` makes of a file.
    pub(super) async fn fingerprint(
        &self,
        version: Version,
        target: &Location,
        definition: &Definition,
    ) -> Result<Option<String>> {
        if self.lender_of_names().is_none() {
            return Ok(None);
        }
        let (source, file) = (self.source, self.source.log.commit_file(version));
        let Some(found) = source.log.storage.head(&file).await? else { return Ok(None) };
        let mut read = source.commits.iter().map(|commit| &commit.file).filter(|read| read.location == file);
        if read.any(|read| !read.is_same(&found)) {
            return Ok(None);
        }
        let (is_deep, id) = (self.request.depth == Depth::Deep, &source.definition.metadata.id);
        let facts = serde_json::json!([
            id,
            file.typed_url(),
            found.size,
            found.modified,
            target,
            is_deep,
            definition.tracks_rows(),
            definition.counts_rows()
        ]);
        Ok(Some(Uuid::new_v5(&Uuid::NAMESPACE_URL, facts.to_string().as_bytes()).to_string()))
    }

    /// `None` unless the target's newest commit is a clone of this source, whose log has every commit since.
    pub(super) async fn refresh_of(
        &self,
        target: &Snapshot,
        definition: &Definition,
        inventory: &Inventory,
    ) -> Result<Option<Refresh>> {
        let info = target.log.commit_info(target.version).await?.unwrap_or_default();
        // It may have been tried again after another writer's append, whose rows it then left.
        let planned_as =
            info.0.get("readVersion").and_then(serde_json::Value::as_u64).map_or(0, |read| read + 1);
        let base = info
            .0
            .get(KEY)
            .filter(|_| planned_as == target.version)
            .and_then(|base| Base::deserialize(base).ok());
        let Some(base) = base.filter(|base| base.version <= self.source.version) else { return Ok(None) };
        let (mut names, mut can_narrow) = (BTreeSet::new(), true);
        let visit = |_, action: &Action| {
            let path = match action {
                Action::Add(add) => add.path.as_str(),
                Action::Remove(remove) => remove.path.as_str(),
                _ => return Ok(()),
            };
            with_name(path, |name| {
                can_narrow &= keeps_name(name) && names.len() < MOST_FILES;
                names.extend(can_narrow.then(|| original_name(name).to_owned()));
            });
            Ok(())
        };
        match self.source.visit_commits((base.version + 1..=self.source.version).collect(), visit).await {
            Err(error) if error.class() == ErrorClass::FileNotFound => return Ok(None),
            visited => visited?,
        }
        if !can_narrow
            || self.fingerprint(base.version, target.root(), definition).await?.as_ref()
                != Some(&base.fingerprint)
            || (self.request.depth == Depth::Deep && has_lost_a_file(target, inventory).await?)
        {
            return Ok(None);
        }
        let paths: PathFilter =
            Arc::new(move |path| with_name(path, |name| names.contains(original_name(name))));
        let mut sides = JoinSet::new();
        for (side, table) in [self.source, target].into_iter().enumerate() {
            sides.spawn(
                table.clone().narrowed(paths.clone(), MOST_FILES).map(move |narrowed| (side, narrowed)),
            );
        }
        let mut narrowed = [None, None];
        for (side, table) in sides.join_all().await {
            narrowed[side] = table?;
        }
        let [source, target] = narrowed;
        Ok(source.zip(target).map(|(source, target)| Refresh { base, source, target }))
    }
}

fn with_name<T>(path: &str, then: impl FnOnce(&str) -> T) -> T {
    let decoded = if path.contains('%') { percent_decode_str(path).decode_utf8_lossy() } else { path.into() };
    then(decoded.rsplit('/').next().unwrap_or_default())
}

/// A refresh copies such a file again, which takes a look at all of the source.
async fn has_lost_a_file(target: &Snapshot, inventory: &Inventory) -> Result<bool> {
    let mut live = target.files();
    while let Some(actions) = live.next_actions().await? {
        for action in actions {
            for (path, size) in action.files()? {
                if !inventory.has_whole(&target.root().resolve(&path)?, size) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
