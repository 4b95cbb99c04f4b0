//! Takes a replica past commits that its source has cleaned up, with a checkpoint of a later version.
//!
//! That checkpoint would hide a commit that somebody makes at the replica's end meanwhile. So a commit of ours takes that
//! version first, with a feature that stops writers. Readers go on, and a crash leaves them the rows that they had.

use super::plan::ReplicaPlan;
use crate::clock::Millis;
use crate::delta::definition::features::{CATCHING_UP, REPLICA_GAP};
use crate::delta::definition::properties::CHANGE_DATA_FEED;
use crate::delta::{Commit, Log, Replicated, Snapshot, Version};
use crate::error::Result;
use crate::operations::clone::Cloning;

const OPERATION: &str = "REPLICA GAP";

impl Cloning<'_> {
    pub(super) async fn catch_up(&self, plan: &ReplicaPlan, last: &Snapshot) -> Result<()> {
        let (log, version) = (&plan.log, last.version + 1);
        if !self.commit_with(last, CATCHING_UP).try_after(last, time_after(last).await?).await?
            && !is_gap(log, version).await?
        {
            return Err(self.version_taken(log, version).await);
        }
        self.place_base(plan).await?;
        self.mark_gap(last).await
    }

    /// Does what a run has left undone that crashed right after its checkpoint.
    pub(super) async fn finish_earlier_catch_up(&self, plan: &ReplicaPlan) -> Result<()> {
        let lacks_commit =
            |tip: &&Snapshot| plan.base.is_some() || plan.commits.first() == Some(&tip.version);
        let Some(tip) = plan.standing.common.as_ref().filter(lacks_commit) else { return Ok(()) };
        let listing = plan.log.list().await?;
        match listing.commits.range(..=tip.version).next_back() {
            Some((&held, _))
                if held > 0
                    && held < tip.version
                    && listing.base(held - 1).is_some()
                    && is_gap(&plan.log, held).await? =>
            {
                self.mark_gap(&Snapshot::load(&plan.log, &listing, held - 1).await?).await
            }
            _ => Ok(()),
        }
    }

    /// The commit after `last` has the rows of that version, which are not those of the source's version of its number.
    async fn mark_gap(&self, last: &Snapshot) -> Result<()> {
        let (log, version, time) = (&last.log, last.version + 1, time_after(last).await?);
        let gap = self.commit_with(last, REPLICA_GAP).encode_after(last, time).await?;
        log.record_replicated(&last.definition.metadata.id, &[Replicated::taken(version, time, gap.len())])
            .await?;
        log.storage.put_dated(&log.commit_file(version), &gap, Some(time)).await
    }

    fn commit_with(&self, last: &Snapshot, feature: &str) -> Commit {
        let mut definition = last.definition.clone();
        definition.protocol = definition.protocol.with(feature);
        // Spark's batch change feed passes over missing commits and unknown features, but stops where the feed is off.
        if feature == REPLICA_GAP && definition.properties().is_true(CHANGE_DATA_FEED) {
            definition.metadata.configuration.set(CHANGE_DATA_FEED, false);
        }
        Commit { definition: Some(definition), ..self.warehouse.new_commit(OPERATION) }
    }
}

/// Every time in the gap then leads to the gap's commit, and none to the version before.
async fn time_after(last: &Snapshot) -> Result<Millis> {
    match last.log.recorded_times(&last.definition.metadata.id).await?.remove(&last.version) {
        Some(time) if !last.definition.has_in_commit_timestamps() => Ok(time + 1),
        _ => Ok(last.last_commit_time().await? + 1),
    }
}

pub(super) async fn is_gap(log: &Log, version: Version) -> Result<bool> {
    Ok(log.commit_info(version).await?.is_some_and(|info| info.text("operation") == Some(OPERATION)))
}
