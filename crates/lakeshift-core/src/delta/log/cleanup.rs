//! Deletes the part of a log that has outlived the table's log retention.

use std::collections::HashSet;

use super::reader::{ActionReader, Wanted};
use crate::clock::{DAY, Millis};
use crate::delta::definition::properties::PROTECTED_BEFORE;
use crate::delta::{Action, Listing, LogFileKind, Snapshot, Version};
use crate::error::Result;

impl Snapshot {
    /// The checkpoint that the log may start with: the newest from which every version since `cutoff`
    /// can still be rebuilt. `None` if nothing is older than that.
    pub(crate) async fn new_start(&self, listing: &Listing, cutoff: Millis) -> Result<Option<Version>> {
        let recorded = self.log.recorded_times(&self.definition.metadata.id).await?;
        let mut last_expired = None;
        for (version, file) in listing.commits.range(..=self.version) {
            if *recorded.get(version).unwrap_or(&file.modified) > cutoff {
                break;
            }
            if listing.checkpoints.contains_key(version) {
                // A file's time can be set back by a copy, so a commit's own time counts too.
                let stamp = self.log.commit_info(*version).await?.and_then(|info| info.in_commit_timestamp());
                if stamp.is_some_and(|stamp| stamp > cutoff) {
                    break;
                }
                last_expired = Some(*version);
            }
        }
        // The protected versions may use a feature that was dropped since, so they go all at once or not at all.
        let protected = self.properties().number(PROTECTED_BEFORE).map_or(0, i64::unsigned_abs);
        let oldest = listing.commits.keys().chain(listing.checkpoints.keys()).min();
        Ok(last_expired.filter(|start| *start >= protected && oldest < Some(start)))
    }

    /// Deletes what comes before the checkpoint `start`. After a crash the log has lost a prefix, and nothing else.
    pub(crate) async fn truncate_log(&self, listing: &Listing, start: Version, now: Millis) -> Result<()> {
        let storage = &self.log.storage;
        // The older files go for good, so the checkpoint that replaces them has to be readable to its end,
        // without their help.
        let mut files = Self::of_checkpoint(&self.log, listing, start).await?.files();
        while files.next().await?.is_some() {}

        let commits = listing.commits.range(..start).map(|(_, file)| file.location.clone());
        storage.delete(commits.collect()).await?;
        let (expired, kept): (Vec<_>, Vec<_>) = listing.others.iter().partition(|(version, kind, _)| {
            *version < start || (*version == start && matches!(kind, LogFileKind::Compaction { .. }))
        });
        storage.delete(expired.iter().map(|(_, _, file)| file.location.clone()).collect()).await?;
        if listing.sidecars.is_empty() {
            return Ok(());
        }

        let mut named = HashSet::new();
        for (_, _, file) in kept.iter().filter(|(_, kind, _)| matches!(kind, LogFileKind::Checkpoint { .. }))
        {
            let mut reader = ActionReader::open(storage, file, Wanted::State).await?;
            while let Some(actions) = reader.next().await? {
                for action in actions {
                    if let Action::Sidecar(sidecar) = action {
                        named.insert(self.root().resolve(&sidecar.path)?.name().to_owned());
                    }
                }
            }
        }
        // A young sidecar may belong to a checkpoint that is still being written.
        let old = listing.sidecars.iter().filter(|file| file.modified < now - DAY);
        let unused = old.filter(|file| !named.contains(file.location.name()));
        storage.delete(unused.map(|file| file.location.clone()).collect()).await
    }
}
