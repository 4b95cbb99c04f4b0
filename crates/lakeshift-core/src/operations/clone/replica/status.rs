//! How far each replica is behind, for monitoring.

use futures::StreamExt;

use super::paths::Escapes;
use super::standing::first_own;
use crate::catalog::{CloneKind, CloneRecord, Directory, TableEntry};
use crate::clock::Millis;
use crate::delta::{Access, Snapshot, Version};
use crate::error::{Error, ErrorClass, Result};
use crate::storage::{CONCURRENCY, Location};
use crate::table::{Table, TableRef};
use crate::warehouse::Warehouse;

#[derive(Debug)]
pub struct ReplicaStatus {
    pub replica: TableRef,
    pub source: TableRef,
    pub state: ReplicaState,
    pub replica_version: Option<Version>,
    pub source_version: Option<Version>,
    /// The source's versions that the replica lacks, and how long ago the oldest of them was committed.
    pub behind: Option<(u64, Millis)>,
    pub refreshed_at: Option<Millis>,
}

#[derive(Debug)]
pub enum ReplicaState {
    Current,
    Behind,
    /// From this version on.
    Diverged(Version),
    /// The name of the source, or its folder, has another table now.
    SourceReplaced,
    Unreadable(Error),
    SourceUnreadable(Error),
}

impl Warehouse {
    /// The replicas that were last refreshed through this catalog. `is_shown` takes each end, if that has a name.
    pub async fn replicas(
        &self,
        directory: &Directory,
        is_shown: impl Fn(Option<&TableEntry>) -> bool,
    ) -> Result<Vec<ReplicaStatus>> {
        let mut records = self.catalog.clones().await?;
        let is_dropped = |root: &Location| {
            directory.table_at(root).is_none()
                && directory.dropped.iter().any(|(table, _)| table.location == *root)
        };
        records.retain(|CloneRecord { clone, source, kind, .. }| {
            *kind == CloneKind::Replica
                && !is_dropped(&clone.root)
                && [clone, source].iter().all(|end| is_shown(directory.table_at(&end.root)))
        });
        let statuses =
            futures::stream::iter(records).map(|record| Box::pin(self.replica_status(directory, record)));
        let mut statuses: Vec<_> =
            statuses.buffered(CONCURRENCY).filter_map(std::future::ready).collect().await;
        statuses.sort_by_cached_key(|status| status.replica.to_string());
        Ok(statuses)
    }

    /// `None` for a replica that has been deleted, or replaced by another table.
    async fn replica_status(&self, directory: &Directory, record: CloneRecord) -> Option<ReplicaStatus> {
        let reference = |root: &Location| match directory.table_at(root) {
            Some(entry) => TableRef::Name(entry.name.clone()),
            None => TableRef::Path(root.clone()),
        };
        let open = async |table: &TableRef| Table::open(self, table).await?.as_of(None, Access::Read).await;
        let (replica, source) = (reference(&record.clone.root), reference(&record.source.root));
        let (ours, theirs) = (open(&replica).await, open(&source).await);
        let versions = [&ours, &theirs].map(|table| table.as_ref().ok().map(|table| table.version));
        let is_other = |table: &Snapshot| table.definition.metadata.id != record.clone.id;
        let (state, behind) = match (ours, theirs) {
            (Err(error), _)
                if error.class() == ErrorClass::MissingDeltaTable && matches!(replica, TableRef::Path(_)) =>
            {
                return None;
            }
            (Ok(ours), _) if is_other(&ours) => return None,
            (Err(error), _) => (ReplicaState::Unreadable(error), None),
            (_, Err(error)) => (ReplicaState::SourceUnreadable(error), None),
            (_, Ok(theirs)) if is_other(&theirs) => (ReplicaState::SourceReplaced, None),
            (Ok(ours), Ok(theirs)) => {
                let lag = Box::pin(self.lag(&ours, &theirs)).await;
                lag.unwrap_or_else(|error| (ReplicaState::Unreadable(error), None))
            }
        };
        let ([replica_version, source_version], refreshed_at) = (versions, record.recorded_at);
        Some(ReplicaStatus { replica, source, state, replica_version, source_version, behind, refreshed_at })
    }

    async fn lag(
        &self,
        replica: &Snapshot,
        source: &Snapshot,
    ) -> Result<(ReplicaState, Option<(u64, Millis)>)> {
        let own = first_own(source, &replica.log, replica.version, Escapes::of(&replica.log).await?).await?;
        let next = own.unwrap_or(replica.version + 1);
        let versions = (source.version + 1).saturating_sub(next);
        let state = match own {
            Some(version) => ReplicaState::Diverged(version),
            None if versions == 0 => ReplicaState::Current,
            None => ReplicaState::Behind,
        };
        if versions == 0 {
            return Ok((state, Some((0, 0))));
        }
        // If the source has cleaned that commit up, it came some time after the replica's last.
        let since = match source.log.own_time_of(next).await? {
            Some(time) => Some(time),
            None => replica.log.own_time_of(next.saturating_sub(1)).await?,
        };
        Ok((state, since.map(|since| (versions, (self.now() - since).max(0)))))
    }
}
