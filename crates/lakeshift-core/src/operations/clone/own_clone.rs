//! A `REPLACE` of a table by its own clone, which would discard what the table has been given since.

use super::Cloning;
use crate::catalog::{CloneKind, CloneRecord};
use crate::delta::{Action, Version};
use crate::error::{Result, bail};
use crate::table::Table;

/// Of clones of clones.
const MOST_STEPS: usize = 8;

impl Cloning<'_> {
    /// How the source was made from `target`, if it was, and whether that was in one step.
    pub(super) async fn made_from(&self, target: &Table) -> Result<Option<(CloneRecord, bool)>> {
        let (warehouse, source, target) = (self.warehouse, self.source, &target.snapshot);
        if self.lender_of_names().is_none() || source.root() == target.root() {
            return Ok(None);
        }
        // Most sources are no clones, and their long history need not be read.
        let ids = [source, target].map(|table| table.definition.metadata.id.as_str());
        if !warehouse.catalog.is_clone_of(ids).await?
            && source.log.commit_info(0).await?.is_none_or(|first| first.text("operation") != Some("CLONE"))
        {
            return Ok(None);
        }
        let mut clone = source.clone();
        for step in 0..MOST_STEPS {
            let Some(made) = warehouse.last_cloning(&clone).await? else { break };
            if warehouse.is_source(&made.record, target).await? {
                return Ok(Some((made.record, step == 0)));
            }
            // A table in between that cannot be read says nothing of the target.
            let Ok(Some(between)) = warehouse.source_of(&made).await else { break };
            let Ok(between) = between.snapshot.at(made.record.source.version).await else { break };
            clone = between;
        }
        Ok(None)
    }

    pub(super) async fn check_discards_nothing(
        &self,
        target: &Table,
        (made, is_direct): &(CloneRecord, bool),
    ) -> Result<()> {
        let (table, clone) = (&target.snapshot, self.request.source.to_string());
        let kept = table.log.list_from(made.source.version + 1).await?.commits;
        let versions = Vec::from_iter(kept.into_keys().filter(|version| *version <= table.version));
        let is_cut = versions.len() as u64 != table.version.saturating_sub(made.source.version);
        let (mut newer, mut harmless) = (is_cut.then_some(made.source.version + 1), None);
        let has_promoted_rows = table.last_promotion(self.source) <= Some(self.source.version);
        let visit = |version: Version, action: &Action| {
            match action {
                Action::CommitInfo(info) => {
                    let repeats = info.text("operation") == Some("CLONE")
                        && info.parameter("source") == Some(clone.clone());
                    newer = newer.filter(|_| !repeats);
                    harmless = (repeats
                        || (has_promoted_rows && info.promotes(self.source))
                        || info.move_id().is_some())
                    .then_some(version);
                }
                _ if harmless == Some(version) => {}
                Action::Add(add) if !add.data_change => {}
                Action::Remove(remove) if !remove.data_change => {}
                Action::Add(_) | Action::Remove(_) | Action::MetaData(_) => newer = newer.or(Some(version)),
                _ => {}
            }
            Ok(())
        };
        table.visit_commits(versions, visit).await?;
        let Some(newer) = newer else { return Ok(()) };
        let promote = match made.kind {
            CloneKind::Replica => String::new(),
            _ if !is_direct => " To merge them, use PROMOTE on each clone in turn.".to_owned(),
            _ => format!(" To merge the two, use ALTER TABLE {clone} PROMOTE."),
        };
        bail!(
            DiscardsCommits,
            "{clone} was cloned from version {} of {target}, so this would discard what {target} was given from version {newer} \
             on.{promote} To discard it, add FORCE.",
            made.source.version
        )
    }
}
