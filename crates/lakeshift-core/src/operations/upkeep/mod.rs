//! Upkeep: what a catalog does for its managed tables, so that their owners need not.
//!
//! `entries` finishes the moves of foreign tables, `tables` compacts, checkpoints and vacuums, `old_locations` empties the locations that tables have left, and `purge`
//! deletes the folders of tables that are gone. Each step is a statement that is safe beside any other, so two runs at
//! once need no lock.

mod entries;
mod old_locations;
mod purge;
mod tables;

use std::pin::Pin;

use crate::catalog::{MaintenanceRecord, TableName};
use crate::clock;
use crate::copy::Tally;
use crate::delta::Snapshot;
use crate::error::{Error, ErrorClass, Result, bail};
use crate::retention::{self, Candidates};
use crate::storage::Location;
use crate::table::Holds;
use crate::table::windows::Span;
use crate::warehouse::Warehouse;

/// Each streams two files.
const COMPARISONS_AT_ONCE: usize = 16;

/// One thing that upkeep did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaintenanceAction<E = Error> {
    /// The table's full name.
    pub table: String,
    /// What was done.
    pub operation: MaintenanceOperation,
    /// Where it was done.
    pub location: String,
    /// Why it was worth doing.
    pub reason: String,
    /// The files that were replaced or deleted.
    pub files: u64,
    /// The size of those files.
    pub bytes: u64,
    /// How it ended.
    pub outcome: MaintenanceOutcome<E>,
}

/// A kind of upkeep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MaintenanceOperation {
    /// Small files become large ones.
    Compaction,
    /// A checkpoint spares readers many commits, and the log's expired part goes.
    Checkpoint,
    /// Files that no retained version reads are deleted.
    Vacuum,
    /// The data files go from a location that a table has moved away from.
    EmptyOldLocation,
    /// The files of a dropped managed table go.
    PurgeDroppedTable,
    /// The files of a clone that never got its name go.
    PurgeAbandonedCopies,
    /// A look at the fence of a move. It is listed only if it fails.
    CheckFence,
    /// Paths get the spelling that Spark needs, in a commit that changes no row.
    Respell,
    /// The expired part of a replica's log goes.
    CleanLog,
    /// A table's entry in a Hive Metastore or in Glue follows a move that was interrupted.
    RepointEntry,
}

/// How an action ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum MaintenanceOutcome<E = Error> {
    /// It was a dry run.
    Planned,
    /// It took effect.
    Done,
    /// It gave way to another statement. The next run looks again.
    Skipped(E),
    /// It needs looking into. The other actions went on.
    Failed(E),
}

impl MaintenanceOperation {
    /// As the system table spells it, such as `COMPACTION`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compaction => "COMPACTION",
            Self::Checkpoint => "CHECKPOINT",
            Self::Vacuum => "VACUUM",
            Self::EmptyOldLocation => "EMPTY OLD LOCATION",
            Self::PurgeDroppedTable => "PURGE DROPPED TABLE",
            Self::PurgeAbandonedCopies => "PURGE ABANDONED COPIES",
            Self::CheckFence => "CHECK FENCE",
            Self::Respell => "RESPELL",
            Self::CleanLog => "CLEAN LOG",
            Self::RepointEntry => "REPOINT ENTRY",
        }
    }
}

impl<E> MaintenanceOutcome<E> {
    /// As the system table spells it, such as `SUCCESSFUL`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Planned => "PLANNED",
            Self::Done => "SUCCESSFUL",
            Self::Skipped(_) => "SKIPPED",
            Self::Failed(_) => "FAILED",
        }
    }

    /// Why the action did not take effect.
    pub fn error(&self) -> Option<&E> {
        match self {
            Self::Skipped(error) | Self::Failed(error) => Some(error),
            Self::Planned | Self::Done => None,
        }
    }
}

impl Warehouse {
    /// Does one round of upkeep, or lists what that would do. `E` is the caller's own kind of error.
    pub async fn upkeep<E: From<Error>>(&self, dry_run: bool) -> Result<Vec<MaintenanceAction<E>>> {
        let actions = Box::pin(Round { warehouse: self, dry_run, actions: Vec::new() }.run()).await?;
        let convert = |MaintenanceAction { table, operation, location, reason, files, bytes, outcome }| {
            let outcome = match outcome {
                MaintenanceOutcome::Planned => MaintenanceOutcome::Planned,
                MaintenanceOutcome::Done => MaintenanceOutcome::Done,
                MaintenanceOutcome::Skipped(error) => MaintenanceOutcome::Skipped(E::from(error)),
                MaintenanceOutcome::Failed(error) => MaintenanceOutcome::Failed(E::from(error)),
            };
            MaintenanceAction { table, operation, location, reason, files, bytes, outcome }
        };
        Ok(actions.into_iter().map(convert).collect())
    }
}

struct Round<'a> {
    warehouse: &'a Warehouse,
    dry_run: bool,
    actions: Vec<MaintenanceAction>,
}

/// What an action is about.
struct Subject<'a> {
    name: &'a TableName,
    id: &'a str,
    location: &'a Location,
}

/// Why an action is due, and what it took or would take.
type Finding = Option<(String, Tally)>;

impl Round<'_> {
    async fn run(mut self) -> Result<Vec<MaintenanceAction>> {
        let catalog = &self.warehouse.catalog;
        if !self.warehouse.is_administrator() {
            let (user, administrator) = (&self.warehouse.user, catalog.administrator());
            bail!(
                PermissionDenied,
                "Upkeep works on every table, so it runs as the administrator, {administrator}, and not as {user}."
            );
        }
        self.warehouse.refresh_routes().await?;
        Box::pin(self.keep_entries()).await?;
        let directory = catalog.directory().await?;
        self.keep_tables(&directory).await?;
        self.keep_old_locations(&directory).await?;
        self.purge_dropped_tables(&directory).await?;
        self.purge_abandoned_copies().await?;
        if !self.dry_run {
            Box::pin(self.mark_holds()).await?;
        }
        Ok(self.actions)
    }

    /// A hold has no marker if its source was read-only, or if it was taken before there were markers.
    async fn mark_holds(&self) -> Result<()> {
        let warehouse = self.warehouse;
        for holder in warehouse.catalog.every_holder().await? {
            if !retention::holders::has_lapsed(warehouse, &holder).await
                && let Err(error) = Holds::mark(warehouse, &holder.root).await
            {
                tracing::warn!("other catalogs may not know of the shallow clone {holder}: {error}");
            }
        }
        Ok(())
    }

    /// Runs one action, and records it unless there was nothing to do. Its failure stops no other.
    ///
    /// An action is boxed because a debug build would copy it into each frame on the way, and overflow the stack.
    async fn attempt(
        &mut self,
        operation: MaintenanceOperation,
        subject: &Subject<'_>,
        action: Pin<Box<impl Future<Output = Result<Finding>>>>,
    ) -> Result<()> {
        let warehouse = self.warehouse;
        let started_at = warehouse.now();
        let ((reason, files), outcome) = match action.await {
            Ok(None) => return Ok(()),
            Ok(Some(finding)) => {
                (finding, if self.dry_run { MaintenanceOutcome::Planned } else { MaintenanceOutcome::Done })
            }
            Err(error) if error.class().is_contention() || error.class() == ErrorClass::TableMoved => {
                (Default::default(), MaintenanceOutcome::Skipped(error))
            }
            Err(error) => (Default::default(), MaintenanceOutcome::Failed(error)),
        };
        let record = MaintenanceRecord {
            table: subject.name.clone(),
            table_id: subject.id.to_owned(),
            operation: operation.name().to_owned(),
            location: subject.location.to_string(),
            reason,
            status: outcome.name().to_owned(),
            message: outcome.error().map(ToString::to_string),
            files,
            started_at,
            ended_at: warehouse.now(),
        };
        if !self.dry_run {
            warehouse.catalog.record_maintenance(&record).await?;
        }
        let MaintenanceRecord { location, reason, files: Tally { files, bytes }, .. } = record;
        let table = subject.name.to_string();
        self.actions.push(MaintenanceAction { table, operation, location, reason, files, bytes, outcome });
        Ok(())
    }
}

fn reason(event: &str, span: Span) -> String {
    let (at, window) = (clock::display(span.start), clock::display_span(span.length));
    format!("The table was {event} at {at}, more than {window} ago.")
}

/// `announce` is that of [`retention::delete`].
async fn delete_or_count(
    warehouse: &Warehouse,
    candidates: Candidates,
    dry_run: bool,
    announce: impl Future<Output = Result<Option<Snapshot>>>,
) -> Result<Tally> {
    match dry_run || candidates.is_empty() {
        true => Ok(candidates.tally()),
        false => retention::delete(warehouse, candidates, announce).await,
    }
}
