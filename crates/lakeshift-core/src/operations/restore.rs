//! `RESTORE`: one commit that gives a table the files and the definition of an earlier version.

use std::collections::HashMap;

use super::respell::{Spellings, respelled};
use crate::catalog::{Move, Phase};
use crate::copy::Tally;
use crate::delta::definition::features::IN_COMMIT_TIMESTAMP;
use crate::delta::definition::properties::{MAX_COLUMN_ID, PROTECTED_BEFORE, TIMESTAMPS};
use crate::delta::{Access, Action, Add, Definition, Direction, FileNames, Snapshot, respell};
use crate::error::Result;
use crate::retention::{self, Files};
use crate::storage::Digest;
use crate::table::{AsOf, Holds, Reads, Table};
use crate::warehouse::Warehouse;

#[derive(Clone, Copy, Debug, Default)]
pub struct RestoreMetrics {
    pub after: Tally,
    pub removed: Tally,
    pub restored: Tally,
}

impl Warehouse {
    pub async fn restore(&self, table: Table, as_of: AsOf) -> Result<RestoreMetrics> {
        let current = table.snapshot.clone();
        table.check(Access::WriteRows)?;
        let old = table.as_of(Some(as_of), Access::WriteRows).await?;
        let moves = match &table.entry {
            Some(entry) => self.catalog.moves_of(entry).await?,
            None => Vec::new(),
        };
        let mut commit = self.new_commit("RESTORE");
        commit.file_names = FileNames::Restored;
        commit.parameter("version", old.version);
        if let AsOf::Time(time) = as_of {
            commit.parameter("timestamp", crate::clock::display(time));
        }
        commit.adopt_clustering(&old, Some(&current));
        commit.definition =
            Some(restored(&old.definition, &current.definition)).filter(|new| *new != current.definition);

        // Each live file, with its key and what it says beyond that. What is left at the end is removed.
        let details = |add: &Add| Digest::of(&add.partition_values);
        let (mut live, mut spellings, mut files) = (HashMap::new(), Spellings::default(), current.files());
        while let Some(adds) = files.next().await? {
            live.extend(adds.iter().map(|add| (add.identity(), (add.key(), details(add)))));
            adds.iter().for_each(|add| spellings.note(&add.path));
        }
        let (mut metrics, mut needed, mut holds) =
            (RestoreMetrics::default(), Files::default(), Holds::default());
        let mut files = old.files();
        while let Some(adds) = files.next().await? {
            for add in adds {
                let then = follow_moves(add, &old, &moves).await?;
                let mut add = spelling_to_restore(&then, &old, &spellings);
                metrics.after.count(add.size);
                if let Some(&(key, held)) = live.get(&add.identity()) {
                    // A second add of a key replaces the first, with no remove.
                    if held == details(&add) || key == add.key() {
                        live.remove(&add.identity());
                    }
                    if held == details(&add) {
                        continue;
                    }
                }
                // The tombstone from when the file left has the old spelling, and would be its end once it expires.
                if add.path != then.path && !add.path.is_absolute() && spellings.of(&then.path).is_none() {
                    commit.files.push(&Action::Remove(then.remove_spelling(&add.path)))?;
                }
                if old.definition.has_iceberg_compat() {
                    add.count_rows(&current.log).await?;
                }
                metrics.restored.count(add.size);
                let action = Action::Add(Add { data_change: true, ..add });
                holds.note_action(&action, current.root())?;
                for (path, size) in action.files()? {
                    needed.insert(current.root().resolve(&path)?, size);
                }
                commit.files.push(&action)?;
            }
        }
        let mut files = current.files();
        while let Some(adds) = files.next().await? {
            for add in adds.iter().filter(|add| live.contains_key(&add.identity())) {
                table.check_may_remove_rows()?;
                metrics.removed.count(add.size);
                commit.files.push(&Action::Remove(add.remove(self.now(), true)))?;
            }
        }
        for (key, value) in [
            ("tableSizeAfterRestore", metrics.after.bytes),
            ("numOfFilesAfterRestore", metrics.after.files),
            ("numRemovedFiles", metrics.removed.files),
            ("numRestoredFiles", metrics.restored.files),
            ("removedFilesSize", metrics.removed.bytes),
            ("restoredFilesSize", metrics.restored.bytes),
        ] {
            commit.metric(key, value);
        }

        let folders = [holds.folders(), vec![current.root().clone()]].concat();
        let commit = async |_| {
            holds.take(self, current.root(), None).await?;
            retention::check_present(self, &folders, needed).await?;
            table.commit(self, commit, &Reads::Everything).await
        };
        retention::pinned(self, (old.root(), old.version), &folders, commit).await.map(|_| metrics)
    }
}

/// A file that is live keeps its spelling. Any other comes back as Spark needs it.
fn spelling_to_restore(add: &Add, old: &Snapshot, live: &Spellings) -> Add {
    match live.of(&add.path) {
        Some(path) => Add { path: path.clone(), ..add.clone() },
        None => respelled(add, old).unwrap_or_else(|| add.clone()),
    }
}

/// The old schema and properties, under a protocol that is never lowered. How commits are timed is a matter of the
/// log and not of the rows, so it stays as it is.
fn restored(old: &Definition, current: &Definition) -> Definition {
    let mut new = old.clone();
    new.resume_uniform();
    if !current.protocol.has(IN_COMMIT_TIMESTAMP) {
        new.protocol = new.protocol.without(IN_COMMIT_TIMESTAMP);
    }
    new.succeed(current, &[]);
    let properties = &mut new.metadata.configuration;
    properties.adopt(TIMESTAMPS, current.properties());
    properties.adopt(PROTECTED_BEFORE, current.properties());
    // Column ids are never used twice.
    if current.properties().number(MAX_COLUMN_ID) > properties.number(MAX_COLUMN_ID) {
        properties.adopt(MAX_COLUMN_ID, current.properties());
    }
    new
}

/// Spells a file of `old` as each move since then would have, so that it is not read at an old location.
///
/// A move copies only what the log names in the folder that it leaves. So a file that history names in an earlier
/// managed folder may not have come along, and is then read there, under a hold.
async fn follow_moves(add: Add, old: &Snapshot, moves: &[Move]) -> Result<Add> {
    let is_since = |moved: &&Move| matches!(moved.phase, Phase::Done { fence, .. } if fence >= old.version);
    let (mut followed, mut left_managed, mut in_doubt) = (None, false, false);
    for moved in moves.iter().filter(is_since) {
        in_doubt |= left_managed;
        if let Some(respelt) = respell(followed.as_ref().unwrap_or(&add), &moved.source, &moved.destination)?
        {
            followed = Some(respelt);
            left_managed |= moved.direction == Direction::ToExternal;
        }
    }
    let Some(followed) = followed else { return Ok(add) };
    if in_doubt {
        for (path, _) in Action::Add(followed.clone()).files()? {
            if old.log.storage.head(&old.root().resolve(&path)?).await?.is_none() {
                return Ok(add);
            }
        }
    }
    Ok(followed)
}
