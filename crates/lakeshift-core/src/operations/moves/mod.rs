//! `SET MANAGED` and `UNSET MANAGED`: one algorithm with the ends swapped.
//!
//! 1. `route` decides where the table goes, and `RunningMove::claim` takes a lease and records that.
//! 2. `table::move_copy` copies the log and the files, again and again as commits arrive. Nobody is blocked.
//! 3. `RunningMove::fence` writes the fence at the source. This is the commit point.
//! 4. `table::move_finish` copies the rest and opens the destination,
//! 5. and switches the catalog. `table::repoint` comes just before that, for a table in a foreign catalog.

mod cancel;
mod checks;
mod managed_copy;
mod mend;
pub mod old_location;
mod reopen;
mod route;
mod status;
mod uniform;

use std::time::Duration;

pub use self::mend::Strays;
use self::route::Route;
pub use self::status::MoveStatus;
use super::dry_run::Decision;
use crate::catalog::{Move, Phase, TableEntry, TableKind, TableName};
use crate::clock::{Millis, SECOND};
use crate::copy::{Meter, Progress, Tally};
use crate::delta::definition::features::ICEBERG_COMPAT;
use crate::delta::definition::properties::{UNIFORM, UNIFORM_PAUSED};
use crate::delta::{Access, Definition, Direction, Fence, Snapshot, Version};
use crate::error::{Error, Result};
use crate::retention;
use crate::storage::Location;
use crate::table::{Holds, MoveCopy, Stage, Table, move_finish, ownership, repoint};
use crate::warehouse::Warehouse;
use crate::warehouse::lease::{self, Owner};

const LEASE: Millis = 30 * SECOND;
const HEARTBEAT: Duration = Duration::from_secs(1);

/// After this many rounds that each found new commits, the fence goes ahead of the copy.
const PATIENT_ROUNDS: u32 = 3;
const MOST_FENCE_TRIES: u32 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct MoveRequest {
    pub table: TableEntry,
    pub direction: Direction,
    /// Whether UniForm may be switched off for the time of the move.
    pub truncates_uniform: bool,
    /// Whether a rollback may lift a fence that leads to where this warehouse was before it was moved.
    pub force: bool,
    /// `SET MANAGED COPY`, which leaves the source open.
    pub copies: bool,
}

impl MoveRequest {
    /// The definition that the move itself will meet.
    pub(super) fn prepared(&self, table: &Definition) -> Definition {
        let mut prepared = table.clone();
        if self.truncates_uniform && table.publishes_iceberg() {
            prepared.metadata.configuration.remove(UNIFORM);
            prepared.metadata.configuration.set(UNIFORM_PAUSED, true);
        }
        prepared
    }
}

#[derive(Debug)]
pub struct Moved {
    /// False if the table was already where the statement would put it.
    pub changed: bool,
    pub location: Location,
    pub version: Version,
    pub copied: Tally,
    pub strays: Strays,
    /// Says which files of old versions have stayed behind, or that an entry in a metastore has not followed.
    pub notice: Option<String>,
}

/// What a rollback goes back to.
#[derive(Clone, Debug)]
struct Original {
    fence: Version,
    definition: Definition,
}

struct RunningMove<'a> {
    warehouse: &'a Warehouse,
    name: &'a TableName,
    table: &'a TableEntry,
    record: Move,
    owner: Owner,
    meter: Meter,
    /// Set for a rollback.
    original: Option<Original>,
}

impl Warehouse {
    /// Moves a table, and leaves no Iceberg metadata of ours behind.
    #[tracing::instrument(name = "move", skip_all, fields(table = %request.table.name, operation = request.direction.operation()))]
    pub async fn move_table(&self, request: &MoveRequest) -> Result<Moved> {
        if request.copies {
            return Box::pin(self.copy_to_managed(request)).await;
        }
        let table = Table::reopen(self, &request.table).await?;
        let mut moved = match table.snapshot.definition.protocol.has(ICEBERG_COMPAT) {
            true => self.move_with_uniform_paused(request, table).await,
            false => self.move_files(request).await,
        }?;
        Box::pin(self.confirm_entry(&request.table, &mut moved)).await.map(|()| moved)
    }

    /// Makes sure that a table's entry in a metastore has followed its last move.
    async fn confirm_entry(&self, table: &TableEntry, moved: &mut Moved) -> Result<()> {
        let was_due = !self.catalog.moves_to_repoint(std::slice::from_ref(&table.id)).await?.is_empty();
        let moves = self.catalog.moves_of(table).await?;
        let last = moves.iter().rfind(|last| last.done_at_version().is_some());
        let Some(last) = last.filter(|_| was_due || moved.changed) else { return Ok(()) };
        let follows = repoint::repoint(self, last).await.map_err(|error| {
            error.note(format_args!(
                "{} has moved, but other engines cannot read it by name until its entry follows. Run the statement again, or upkeep.",
                table.name
            ))
        })?;
        moved.changed = true;
        if !follows {
            let notice = format!(
                "Somebody has changed or dropped its entry meanwhile, so no name leads to {} now.",
                last.destination
            );
            moved.notice = moved
                .notice
                .take()
                .into_iter()
                .chain([notice])
                .reduce(|first, next| format!("{first} {next}"));
        }
        Ok(())
    }

    /// The move itself, of a table whose UniForm is off.
    pub async fn move_files(&self, request: &MoveRequest) -> Result<Moved> {
        let (name, direction) = (&request.table.name, request.direction);
        // Each turn but the last finds that a rival has changed the table's moves since they were read.
        for _ in 0..100 {
            let entry = Table::current(self, &request.table).await?;
            let moves = self.catalog.moves_of(&entry).await?;
            let Table { entry: Some(settled), snapshot, .. } = Table::settle(self, entry.clone()).await?
            else {
                continue;
            };
            if settled.kind == TableKind::from(direction) {
                let active = moves.last().filter(|last| last.phase.is_active() && settled == entry);
                if let Some(active) = active.filter(|active| active.direction != direction) {
                    return Err(checks::busy(name, active, direction));
                }
                let strays = Box::pin(mend::mend(self, &settled)).await?;
                return Ok(Moved {
                    // This statement may itself have finished a move that had been interrupted after its fence.
                    changed: entry.kind != settled.kind || strays.mended,
                    location: settled.location,
                    version: snapshot.version + strays.brought,
                    copied: strays.copied,
                    strays,
                    notice: None,
                });
            }
            if settled != entry {
                continue;
            }
            match RunningMove::claim(self, &entry, request, &moves, &snapshot).await {
                Ok(Some(running)) => return running.run().await,
                Ok(None) => {}
                // A rival may have moved the table under the checks, so a refusal counts only once that is ruled out.
                Err(_) if self.is_overtaken(&entry, &moves, &snapshot).await? => {}
                Err(error) => return Err(error),
            }
        }
        Err(direction
            .failure("CONCURRENT_MOVE", format_args!("Other processes keep moving {name}. Try again later.")))
    }

    /// Whether a move has gone on since `moves` and `snapshot` were read. The log shows a fence before the catalog does.
    async fn is_overtaken(&self, entry: &TableEntry, moves: &[Move], snapshot: &Snapshot) -> Result<bool> {
        let phases = |moves: &[Move]| moves.iter().map(|moved| moved.phase.name()).collect::<Vec<_>>();
        Ok(snapshot.clone().advance().await?.fence()?.is_some()
            || phases(&self.catalog.moves_of(entry).await?) != phases(moves))
    }
}

impl<'a> RunningMove<'a> {
    /// Step 1. A crash after it leaves a record that a rerun takes over, destination and all.
    ///
    /// Returns `None` if `moves` was out of date.
    async fn claim(
        warehouse: &'a Warehouse,
        entry: &TableEntry,
        request: &'a MoveRequest,
        moves: &[Move],
        snapshot: &Snapshot,
    ) -> Result<Option<Self>> {
        let (name, direction) = (&request.table.name, request.direction);
        let active = moves.last().filter(|last| last.phase.is_active());
        if let Some(active) = active {
            if active.direction != direction || active.source != entry.location {
                return Ok(None);
            }
            checks::check_idle(warehouse, request, active)?;
            if let Phase::Cancelling { .. } = active.phase {
                return cancel::cancel(warehouse, name, active).await.map(|()| None);
            }
        }
        let Route { destination, original, started_at } =
            warehouse.decide_route(request, entry, moves, snapshot, &mut Decision::default()).await?;
        if original.is_some() {
            // A VACUUM from before the conversion could delete a file that the rollback finds in place.
            retention::await_deleters(warehouse, std::slice::from_ref(&destination)).await?;
        }
        checks::check_store(warehouse, &entry.location, direction).await?;
        checks::check_store(warehouse, &destination, direction).await?;

        let owner = Owner::new(warehouse);
        let lease = Some(owner.lease(warehouse, LEASE));
        let record = match active {
            Some(active) => {
                let take_over = |moved: &mut Move| {
                    let unchanged = moved.lease == active.lease && moved.phase == active.phase;
                    moved.lease = lease;
                    unchanged
                };
                let taken = warehouse.catalog.change_move(&active.id, take_over).await?;
                active.lease.iter().filter(|_| taken.is_some()).for_each(|dead| lease::bury(warehouse, dead));
                taken
            }
            None => {
                let new = Move {
                    id: uuid::Uuid::new_v4().to_string(),
                    table_id: entry.id.clone(),
                    direction,
                    source: entry.location.clone(),
                    destination,
                    phase: Phase::Copying,
                    lease,
                    progress: Progress::default(),
                    started_at,
                };
                warehouse.catalog.start_move(&new, moves.last()).await?.then_some(new)
            }
        };
        let Some(record) = record else {
            owner.retire();
            return Ok(None);
        };
        Ok(Some(Self {
            warehouse,
            name,
            table: &request.table,
            record,
            owner,
            meter: warehouse.meter(),
            original,
        }))
    }

    async fn run(self) -> Result<Moved> {
        let lift = self.original.as_ref().map(|original| original.fence + 1);
        let mut copy = MoveCopy::new(self.warehouse, &self.meter, &self.record.destination, lift);
        let fenced = tokio::select! {
            biased;
            fenced = self.copy_and_fence(&mut copy) => fenced,
            lost = self.keep_lease() => Err(lost),
        };
        let (mut copied, notice) = (copy.copied, status::archive_notice(&copy.archived));
        let finished = match fenced {
            Ok(fenced) => self.finish(&fenced, &mut copied).await,
            Err(error) => self.recover(error, &mut copied).await,
        };
        let Self { warehouse, name, record, owner, meter, .. } = self;
        let release = |moved: &mut Move| {
            moved.progress = meter.progress();
            moved.lease.take_if(|lease| lease.token == owner.token).is_some()
        };
        if finished.is_ok() || warehouse.catalog.change_move(&record.id, release).await.is_ok() {
            owner.retire();
        }
        let version = finished? + 1;
        // Its old markers lead here by way of the fence, and upkeep tries again.
        if let Err(error) = Box::pin(Holds::mark(warehouse, &record.destination)).await {
            tracing::warn!("the markers of {name} still give its old location: {error}");
        }
        Ok(Moved {
            changed: true,
            location: record.destination,
            version,
            copied,
            strays: Strays::default(),
            notice,
        })
    }

    /// Steps 2 and 3. A crash in step 2 leaves the source untouched, and whole files at the destination.
    async fn copy_and_fence(&self, copy: &mut MoveCopy<'_>) -> Result<Snapshot> {
        ownership::claim(self.warehouse, &self.record.destination).await?;
        // Read again under the lease, so that the fence is never tried below a version that an earlier owner tried.
        let mut source =
            Table::at_path(Snapshot::require(&self.warehouse.log(&self.record.source)).await?)?.snapshot;
        for round in 0..MOST_FENCE_TRIES {
            if round < PATIENT_ROUNDS {
                source = copy.catch_up(source, Stage::BeforeFence).await?;
                // The first copy may have taken hours.
                if round == 0 {
                    let Move { direction, destination, .. } = &self.record;
                    Box::pin(repoint::check(self.warehouse, self.table, *direction, destination)).await?;
                }
                let copied = source.version;
                source = self.advance(copy, source).await?;
                if source.version > copied && round + 1 < PATIENT_ROUNDS {
                    continue;
                }
            }
            if self.fence(copy, &source).await? {
                return source.clone().advance_to(source.version + 1).await;
            }
            source = self.advance(copy, source).await?;
        }
        let cause =
            "other writers took every version that the move tried. Run it again when they are less busy";
        Err(self.failure("CONCURRENT_WRITES", cause))
    }

    async fn advance(&self, copy: &mut MoveCopy<'_>, source: Snapshot) -> Result<Snapshot> {
        let seen = source.version;
        let source = Table::at_path(source.advance().await?)?.snapshot;
        copy.preview(&source, seen).await.map(|()| source)
    }

    /// Step 3. It is built on the newest version, so a rival's commit either is under it or fails. A crash after it
    /// leaves a move that the next writer finishes.
    async fn fence(&self, copy: &MoveCopy<'_>, source: &Snapshot) -> Result<bool> {
        let Move { id, direction, destination, .. } = &self.record;
        source.definition.check(Access::Commit, self.name)?;
        checks::check_uniform(self.name, &source.definition, *direction)?;
        let version = source.version + 1;
        let (protocol_after, timestamps_after) = match &self.original {
            None => Fence::after_conversion(&source.definition),
            Some(original) => Fence::after_rollback(&source.definition, &original.definition),
        };
        let copied_through = copy.through.unwrap_or(0);
        let fence = Fence {
            table: self.name.to_string(),
            destination: destination.clone(),
            move_id: id.clone(),
            direction: *direction,
            user: self.warehouse.user.clone(),
            version,
            copied_through,
            opens_with: self.original.as_ref().map_or(version, |original| original.fence) + 1,
            respells_paths: copy.respells_paths,
            protocol_after,
            timestamps_after,
        };
        if self.original.is_some() {
            checks::check_lift_is_free(&copy.destination, fence.opens_with).await?;
        }
        // A cancel has to know which version a stalled owner might still write.
        if !self.renew(Some(Phase::Fencing { fence: version })).await? {
            return Err(self.lost_lease());
        }
        let last_time = copy.last_time.max(source.last_commit_time().await?);
        let after_history = last_time.saturating_add_unsigned(version - copied_through);
        fence.commit(source)?.try_after(source, self.warehouse.now().max(after_history)).await
    }

    /// Steps 4 and 5. Returns the fence's version.
    async fn finish(&self, fenced: &Snapshot, copied: &mut Tally) -> Result<Version> {
        let fence =
            fenced.fence()?.ok_or_else(|| move_finish::overwritten(self.record.direction, self.name))?;
        let rest = move_finish::finish_own(self.warehouse, fenced, &fence, &self.meter).await;
        *copied += rest.map_err(|error| match error.subclass() {
            Some(move_finish::OVERWRITTEN) => error,
            _ => error.note(format_args!(
                "{} can still be read, and the next write to it or a rerun finishes the move.",
                self.name
            )),
        })?;
        Ok(fence.version)
    }

    /// After an error, the fence may be there all the same: its reply was lost, or an earlier owner wrote it.
    async fn recover(&self, error: Error, copied: &mut Tally) -> Result<Version> {
        // `error` may only be the sign of a rival's fence or cancel, so it cannot stand alone if that is unknown.
        let unsure = |cause: Error| {
            let earlier = if cause.message() == error.message() { "" } else { error.message() };
            let advice = format!("Run the statement again to go on from wherever the move is. {earlier}");
            cause.note(advice.trim_end())
        };
        let Some(record) = self.warehouse.catalog.find_move(&self.record.id).await.map_err(unsure)? else {
            return Err(error);
        };
        if let Phase::Done { fence, .. } = record.phase {
            return Ok(fence);
        }
        match cancel::own_fence(self.warehouse, &record).await {
            Ok(Some(fenced)) => self.finish(&fenced, copied).await,
            _ if matches!(record.phase, Phase::Cancelling { .. } | Phase::Cancelled { .. }) => {
                cancel::sweep_after(self.warehouse, &record).await;
                Err(self.failure("CANCELLED", "CANCEL MOVE abandoned it"))
            }
            Err(cause) => Err(unsure(cause)),
            Ok(None) => Err(error.note(format_args!(
                "{} has lost nothing. Run the statement again to go on, or ALTER TABLE … CANCEL MOVE to remove the copies.",
                self.name
            ))),
        }
    }

    /// Returns only when the lease is lost.
    async fn keep_lease(&self) -> Error {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            // A catalog that does not answer is no reason to stop: the fence needs a renewal of its own.
            if let Ok(false) = self.renew(None).await {
                return self.lost_lease();
            }
        }
    }

    async fn renew(&self, phase: Option<Phase>) -> Result<bool> {
        let renew = |moved: &mut Move| {
            let ours = moved.is_held_by(&self.owner.token);
            moved.phase = phase.unwrap_or(moved.phase);
            moved.lease = Some(self.owner.lease(self.warehouse, LEASE));
            moved.progress = self.meter.progress();
            ours
        };
        Ok(self.warehouse.catalog.change_move(&self.record.id, renew).await?.is_some())
    }

    fn lost_lease(&self) -> Error {
        self.failure("CONCURRENT_MOVE", "another process took it over")
    }

    fn failure(&self, subclass: &'static str, cause: &str) -> Error {
        self.record.direction.failure(subclass, format_args!("The move of {} stopped: {cause}.", self.name))
    }
}
