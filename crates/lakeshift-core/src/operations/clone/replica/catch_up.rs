//! Takes a replica past commits that its source has cleaned up, with a checkpoint of a later version.
//!
//! That checkpoint would hide a commit that somebody makes at the replica's end meanwhile. So a commit of ours takes that
//! version first, with a feature that stops writers. Readers go on, and a crash leaves them the rows that they had.

use super::plan::ReplicaPlan;
use crate::delta::definition::features::{CATCHING_UP, REPLICA_GAP};
use crate::delta::{Commit, Snapshot};
use crate::error::Result;
use crate::operations::clone::Cloning;

const OPERATION: &str = "REPLICA GAP";

impl Cloning<'_> {
    pub(super) async fn catch_up(&self, plan: &ReplicaPlan, last: &Snapshot) -> Result<()> {
        let (log, id, version) = (&plan.log, &last.definition.metadata.id, last.version + 1);
        // Every time in the gap then leads to this commit, and none to the version before.
        let time = match log.recorded_times(id).await?.remove(&last.version) {
            Some(time) if !last.definition.has_in_commit_timestamps() => time + 1,
            _ => last.last_commit_time().await? + 1,
        };
        if !self.commit_with(last, CATCHING_UP).try_after(last, time).await?
            && log.commit_info(version).await?.is_none_or(|info| info.text("operation") != Some(OPERATION))
        {
            return Err(self.diverged(log, version).await);
        }
        self.place_base(plan).await?;
        // It has the rows of the version before, which are not those of the source's version of this number.
        let gap = self.commit_with(last, REPLICA_GAP).encode_after(last, time).await?;
        log.record_replicated(id, &[(version, time, gap.len())]).await?;
        log.storage.put_dated(&log.commit_file(version), &gap, Some(time)).await
    }

    fn commit_with(&self, last: &Snapshot, feature: &str) -> Commit {
        let mut definition = last.definition.clone();
        definition.protocol = definition.protocol.with(feature);
        Commit { definition: Some(definition), ..self.warehouse.new_commit(OPERATION) }
    }
}
