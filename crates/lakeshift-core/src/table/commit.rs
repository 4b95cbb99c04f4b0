//! Commits to a table that others are writing, and that may move meanwhile.

use super::conflict::{self, Reads};
use super::{Table, uniform, windows};
use crate::catalog::Move;
use crate::copy::{self, Job, Meter, OnFault};
use crate::delta::definition::properties;
use crate::delta::log::checkpoint;
use crate::delta::{Access, Action, Commit, FileNames, Listing, Snapshot, Version};
use crate::error::{Result, bail};
use crate::storage::Location;
use crate::warehouse::Warehouse;

/// Each failed try means that another writer got a commit in.
const MOST_TRIES: u32 = 1000;

impl Table {
    /// Makes `commit`, which was worked out from this version, the next one. It is tried again after each rival
    /// commit that leaves what it `reads` true.
    ///
    /// Returns the table as it was just before the commit.
    #[tracing::instrument(skip_all, fields(table = %self, operation = commit.info.text("operation")))]
    pub async fn commit(mut self, warehouse: &Warehouse, mut commit: Commit, reads: &Reads) -> Result<Self> {
        self.snapshot.definition.check_not_held_by_refresh(Access::Commit, &self)?;
        commit.record("readVersion", self.snapshot.version);
        if let Some(definition) = &commit.definition {
            definition.check_iceberg_partitions(&self.snapshot.definition)?;
        }
        if self.entry.is_none() {
            refuse_unopened_destination(warehouse, self.snapshot.root()).await?;
        }
        for _ in 0..MOST_TRIES {
            self.snapshot.check_still_in_log().await?;
            if !self.mid_move && commit.try_after(&self.snapshot, warehouse.now()).await? {
                self.snapshot.check_was_followed_by(&commit).await?;
                let definition = commit.definition.as_ref().unwrap_or(&self.snapshot.definition);
                if (self.snapshot.version + 1).is_multiple_of(definition.properties().checkpoint_interval()) {
                    self.checkpoint_next(warehouse).await;
                }
                if definition.publishes_iceberg() || self.snapshot.definition.publishes_iceberg() {
                    uniform::follow_commit(warehouse, async { Ok(self.snapshot.clone()) }).await;
                }
                return Ok(self);
            }
            let (snapshot, root) = (self.snapshot.clone().advance().await?, self.snapshot.root());
            let fence = snapshot.fence()?;
            // An append hardly ever conflicts, so its files need not wait for the move to end.
            let bring_early = async {
                let fence = fence
                    .filter(|_| matches!(reads, Reads::Nothing) && commit.file_names == FileNames::New)?;
                // Anybody who may write can put a fence into the log, so the catalog says where it leads.
                let moved = warehouse.catalog.find_move(&fence.move_id).await.ok()??;
                let is_ours = self.entry.as_ref()?.id == moved.table_id && moved.source == *root;
                let destination = is_ours.then_some(moved.destination)?;
                bring_files(warehouse, &commit, root, &destination).await.is_ok().then_some(destination)
            };
            let (newer, brought_to) =
                futures::join!(Box::pin(self.catch_up(warehouse, snapshot)), Box::pin(bring_early));
            let newer = newer?;
            conflict::check(&self.snapshot, &newer.snapshot, &mut commit, reads).await?;
            if newer.snapshot.root() != brought_to.as_ref().unwrap_or(root) {
                bring_files(warehouse, &commit, root, newer.snapshot.root()).await?;
            }
            self = newer;
        }
        bail!(
            ConcurrentAppend,
            "Other writers got to {self} first {MOST_TRIES} times. Run the statement again."
        )
    }

    /// The table as a commit left it, given what [`Self::commit`] returned.
    pub async fn committed(self) -> Result<Self> {
        let version = self.snapshot.version + 1;
        Ok(Self::new(self.entry, self.snapshot.advance_to(version).await?))
    }

    /// Refuses a statement that would take rows out of an append-only table.
    pub(crate) fn check_may_remove_rows(&self) -> Result<()> {
        if self.snapshot.properties().is_true(properties::APPEND_ONLY) {
            bail!(
                AppendOnly,
                "{self} is append-only. To remove or change rows, set {} to false first.",
                properties::APPEND_ONLY
            );
        }
        Ok(())
    }

    /// Writes a checkpoint of the version after this one, and cleans up the log. The commit stands without either,
    /// so a failure is only logged.
    pub(crate) async fn checkpoint_next(&self, warehouse: &Warehouse) {
        let upkeep = async {
            let next = self.snapshot.clone().advance_to(self.snapshot.version + 1).await?;
            checkpoint::write(&next, warehouse.now()).await?;
            clean_log(warehouse, &next).await
        };
        if let Err(error) = upkeep.await {
            tracing::warn!("the checkpoint or the log clean-up of {self} failed: {error}");
        }
    }

    async fn catch_up(&self, warehouse: &Warehouse, snapshot: Snapshot) -> Result<Self> {
        match &self.entry {
            None => Self::at_path(snapshot),
            Some(entry) if self.mid_move || snapshot.fence()?.is_some() => {
                Self::follow(warehouse, Self::current(warehouse, entry).await?, Some(snapshot), true).await
            }
            Some(entry) => Ok(Self::new(Some(entry.clone()), snapshot)),
        }
    }
}

/// Deletes the expired part of a log, but nothing during a move or the rollback window after a conversion.
pub async fn clean_log(warehouse: &Warehouse, snapshot: &Snapshot) -> Result<()> {
    let Some((listing, start)) = expired_log(warehouse, snapshot).await? else { return Ok(()) };
    snapshot.truncate_log(&listing, start, warehouse.now()).await?;
    snapshot.log.forget_times_before(&snapshot.definition.metadata.id, start).await
}

/// The log, and the version that it would start with after [`clean_log`].
pub(crate) async fn expired_log(
    warehouse: &Warehouse,
    snapshot: &Snapshot,
) -> Result<Option<(Listing, Version)>> {
    let Some(retention) = snapshot.properties().log_retention()? else { return Ok(None) };
    let (listing, now, root) = (snapshot.log.list().await?, warehouse.now(), snapshot.root());
    let moves = warehouse.catalog.moves_at(root).await?;
    let involves = |moved: &Move| [&moved.source, &moved.destination].contains(&root);
    let is_moving = moves.iter().any(|moved| moved.phase.is_active() && involves(moved));
    if is_moving || windows::open_conversion(warehouse, &moves, root).await?.is_some() {
        return Ok(None);
    }
    Ok(snapshot.new_start(&listing, now.saturating_sub(retention)).await?.map(|start| (listing, start)))
}

/// Until a move opens it, its destination looks like a table, and a commit there would fork the history.
pub async fn refuse_unopened_destination(warehouse: &Warehouse, root: &Location) -> Result<()> {
    if warehouse.catalog.is_moving_to(root).await? {
        bail!(
            TableMoved,
            "A table is being moved to {root}. Write to it by its name; SHOW MOVES gives that."
        );
    }
    Ok(())
}

/// The move knew nothing of the files that this commit adds, since no commit named them yet.
async fn bring_files(warehouse: &Warehouse, commit: &Commit, from: &Location, to: &Location) -> Result<()> {
    let mut jobs = Vec::new();
    for action in commit.files.iter() {
        let action = action?;
        if matches!(action, Action::Remove(_)) {
            continue;
        }
        for (path, size) in action.files()? {
            if !path.is_absolute() {
                jobs.push(Job { from: from.resolve(&path)?, to: to.resolve(&path)?, size });
            }
        }
    }
    copy::copy_missing(&warehouse.storage, &jobs, &Meter::default(), OnFault::Fail).await.map(drop)
}
