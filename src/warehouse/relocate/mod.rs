//! `SET MANAGED` and `UNSET MANAGED`: one algorithm with the ends swapped.
//!
//! 1. [`Relocation::claim`] takes a lease and records the destination.
//! 2. [`Mirror`] copies the log and the files, again and again as commits arrive. Nobody is blocked.
//! 3. [`Relocation::fence`] writes the fence at the source. This is the commit point.
//! 4. [`handover`] copies the rest and opens the destination,
//! 5. and switches the catalog.

mod cancel;
mod checks;
mod foresight;
mod mend;
pub(super) mod old_location;
mod reopen;
mod status;

use std::time::Duration;

pub(crate) use self::mend::Strays;
pub(crate) use self::status::MoveStatus;
use super::Warehouse;
use super::lease::{self, Owner};
use super::uniform::MoveRequest;
use crate::catalog::{Move, Phase, TableEntry, TableKind, TableName};
use crate::clock::{Millis, SECOND};
use crate::copy::{Meter, Progress, Tally};
use crate::delta::{Definition, Direction, Fence, Snapshot, Version};
use crate::error::{Error, Result};
use crate::storage::Location;
use crate::table::{Holds, Lake, Mirror, Stage, Table, handover, ownership};

const LEASE: Millis = 30 * SECOND;
const HEARTBEAT: Duration = Duration::from_secs(1);

/// After this many rounds that each found new commits, the fence goes ahead of the copy.
const PATIENT_ROUNDS: u32 = 3;
const MOST_FENCE_TRIES: u32 = 1000;

#[derive(Debug)]
pub(crate) struct Moved {
    /// False if the table was already where the statement would put it.
    pub changed: bool,
    pub location: Location,
    pub version: Version,
    pub copied: Tally,
    pub strays: Strays,
}

/// What a rollback goes back to.
#[derive(Clone, Debug)]
struct Original {
    fence: Version,
    definition: Definition,
}

struct Relocation<'a> {
    lake: &'a Lake,
    name: &'a TableName,
    record: Move,
    owner: Owner,
    meter: Meter,
    /// Set for a rollback.
    original: Option<Original>,
}

impl Warehouse {
    pub(crate) async fn relocate(&self, request: &MoveRequest) -> Result<Moved> {
        let (lake, name, direction) = (&*self.lake, &request.table.name, request.direction);
        // Each turn but the last finds that a rival has changed the table's moves since they were read.
        for _ in 0..100 {
            let entry = Table::current(lake, &request.table).await?;
            let moves = lake.catalog.moves_of(&entry).await?;
            let Table { entry: Some(settled), snapshot, .. } = Table::settle(lake, entry.clone()).await?
            else {
                continue;
            };
            if settled.kind == TableKind::from(direction) {
                if let Some(active) = moves
                    .last()
                    .filter(|last| last.phase.is_active() && last.direction != direction && settled == entry)
                {
                    return Err(checks::busy(name, active, direction));
                }
                let strays = Box::pin(mend::mend(lake, &settled)).await?;
                return Ok(Moved {
                    // This statement may itself have finished a move that had been interrupted after its fence.
                    changed: entry.kind != settled.kind || strays.mended,
                    location: settled.location,
                    version: snapshot.version + strays.brought,
                    copied: strays.copied,
                    strays,
                });
            }
            if settled != entry {
                continue;
            }
            match Relocation::claim(lake, &entry, request, &moves, &snapshot).await {
                Ok(Some(relocation)) => return relocation.run().await,
                Ok(None) => {}
                // A rival may have moved the table under the checks, so a refusal counts only once that is ruled out.
                Err(_) if is_overtaken(lake, &entry, &moves, &snapshot).await? => {}
                Err(error) => return Err(error),
            }
        }
        Err(direction
            .failure("CONCURRENT_MOVE", format_args!("Other processes keep moving {name}. Try again later.")))
    }
}

/// Whether a move has gone on since `moves` and `snapshot` were read. The log shows a fence before the catalog does.
async fn is_overtaken(lake: &Lake, entry: &TableEntry, moves: &[Move], snapshot: &Snapshot) -> Result<bool> {
    let phases = |moves: &[Move]| moves.iter().map(|moved| moved.phase.name()).collect::<Vec<_>>();
    Ok(snapshot.clone().advance().await?.fence()?.is_some()
        || phases(&lake.catalog.moves_of(entry).await?) != phases(moves))
}

impl<'a> Relocation<'a> {
    /// Step 1. A crash after it leaves a record that a rerun takes over, destination and all.
    ///
    /// Returns `None` if `moves` was out of date.
    async fn claim(
        lake: &'a Lake,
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
            if active.lease.as_ref().is_some_and(|lease| lease::is_alive(lake, lease)) {
                return Err(checks::busy(name, active, direction));
            }
            if let Phase::Cancelling { .. } = active.phase {
                return cancel::cancel(lake, name, active).await.map(|()| None);
            }
        }
        checks::check_table(name, &snapshot.definition, direction)?;
        // A rerun is held to the rollback window by this time, so it is the one that the first run was held to.
        let started_at = active.map_or(lake.now(), |active| active.started_at);
        let (destination, original) = match (direction, active) {
            (Direction::ToManaged, Some(active)) => (active.destination.clone(), None),
            (Direction::ToManaged, None) => {
                let destination = lake.catalog.new_managed_location(&entry.name).await?;
                checks::check_leaves_no_store(lake, entry, &destination).await?;
                (destination, None)
            }
            (Direction::ToExternal, _) => {
                let (location, original) =
                    checks::check_rollback(lake, request, moves, snapshot, started_at).await?;
                // A VACUUM from before the conversion could delete a file that the rollback finds in place.
                super::retention::await_deleters(lake, std::slice::from_ref(&location)).await?;
                (location, Some(original))
            }
        };
        checks::check_stores(lake, [&entry.location, &destination], direction).await?;

        let owner = Owner::new(lake);
        let lease = Some(owner.lease(lake, LEASE));
        let record = match active {
            Some(active) => {
                let take_over = |moved: &mut Move| {
                    let unchanged = moved.lease == active.lease && moved.phase == active.phase;
                    moved.lease = lease;
                    unchanged
                };
                let taken = lake.catalog.change_move(&active.id, take_over).await?;
                active.lease.iter().filter(|_| taken.is_some()).for_each(|dead| lease::bury(lake, dead));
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
                lake.catalog.start_move(&new, moves.last()).await?.then_some(new)
            }
        };
        match record {
            Some(record) => Ok(Some(Self { lake, name, record, owner, meter: lake.meter(), original })),
            None => {
                owner.retire();
                Ok(None)
            }
        }
    }

    async fn run(self) -> Result<Moved> {
        let lift = self.original.as_ref().map(|original| original.fence + 1);
        let mut mirror = Mirror::new(self.lake, &self.meter, &self.record.destination, lift);
        let fenced = tokio::select! {
            biased;
            fenced = self.copy_and_fence(&mut mirror) => fenced,
            lost = self.keep_lease() => Err(lost),
        };
        let mut copied = mirror.copied;
        let finished = match fenced {
            Ok(fenced) => self.finish(&fenced, &mut copied).await,
            Err(error) => self.recover(error, &mut copied).await,
        };
        let Self { lake, name, record, owner, meter, .. } = self;
        let release = |moved: &mut Move| {
            moved.progress = meter.progress();
            moved.lease.take_if(|lease| lease.token == owner.token).is_some()
        };
        if finished.is_ok() || lake.catalog.change_move(&record.id, release).await.is_ok() {
            owner.retire();
        }
        let version = finished? + 1;
        // Its old markers lead here by way of the fence, and upkeep tries again.
        if let Err(error) = Box::pin(Holds::mark(lake, &record.destination)).await {
            tracing::warn!("the markers of {name} still give its old location: {error}");
        }
        Ok(Moved { changed: true, location: record.destination, version, copied, strays: Strays::default() })
    }

    /// Steps 2 and 3. A crash in step 2 leaves the source untouched, and whole files at the destination.
    async fn copy_and_fence(&self, mirror: &mut Mirror<'_>) -> Result<Snapshot> {
        ownership::claim(self.lake, &self.record.destination).await?;
        // Read again under the lease, so that the fence is never tried below a version that an earlier owner tried.
        let mut source =
            Table::at_path(Snapshot::require(&self.lake.log(&self.record.source)).await?)?.snapshot;
        for round in 0..MOST_FENCE_TRIES {
            if round < PATIENT_ROUNDS {
                source = mirror.catch_up(source, Stage::BeforeFence).await?;
                let copied = source.version;
                source = self.advance(mirror, source).await?;
                if source.version > copied && round + 1 < PATIENT_ROUNDS {
                    continue;
                }
            }
            if self.fence(mirror, &source).await? {
                return source.clone().advance_to(source.version + 1).await;
            }
            source = self.advance(mirror, source).await?;
        }
        Err(self.failure(
            "CONCURRENT_WRITES",
            "other writers took every version that the move tried. Run it again when they are less busy",
        ))
    }

    async fn advance(&self, mirror: &mut Mirror<'_>, source: Snapshot) -> Result<Snapshot> {
        let seen = source.version;
        let source = Table::at_path(source.advance().await?)?.snapshot;
        mirror.preview(&source, seen).await.map(|()| source)
    }

    /// Step 3. It is built on the newest version, so a rival's commit either is under it or fails. A crash after it
    /// leaves a move that the next writer finishes.
    async fn fence(&self, mirror: &Mirror<'_>, source: &Snapshot) -> Result<bool> {
        let Move { id, direction, destination, .. } = &self.record;
        checks::check_table(self.name, &source.definition, *direction)?;
        let version = source.version + 1;
        let (protocol_after, timestamps_after) = match &self.original {
            None => Fence::after_conversion(&source.definition),
            Some(original) => Fence::after_rollback(&source.definition, &original.definition),
        };
        let copied_through = mirror.through.unwrap_or(0);
        let fence = Fence {
            table: self.name.to_string(),
            destination: destination.clone(),
            move_id: id.clone(),
            direction: *direction,
            user: self.lake.user.clone(),
            version,
            copied_through,
            opens_with: self.original.as_ref().map_or(version, |original| original.fence) + 1,
            respells_paths: mirror.respells_paths,
            protocol_after,
            timestamps_after,
        };
        if self.original.is_some() {
            checks::check_lift_is_free(&mirror.destination, fence.opens_with).await?;
        }
        // A cancel has to know which version a stalled owner might still write.
        if !self.renew(Some(Phase::Fencing { fence: version })).await? {
            return Err(self.lost_lease());
        }
        let after_history = mirror
            .last_time
            .max(source.last_commit_time().await?)
            .saturating_add_unsigned(version - copied_through);
        fence.commit(source)?.try_after(source, self.lake.now().max(after_history)).await
    }

    /// Steps 4 and 5. Returns the fence's version.
    async fn finish(&self, fenced: &Snapshot, copied: &mut Tally) -> Result<Version> {
        let fence = fenced.fence()?.ok_or_else(|| handover::overwritten(self.record.direction, self.name))?;
        let rest = handover::finish(self.lake, fenced, &fence, &self.meter).await;
        *copied += rest.map_err(|error| match error.subclass() {
            Some(handover::OVERWRITTEN) => error,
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
            cause.note(
                format!("Run the statement again to go on from wherever the move is. {earlier}").trim_end(),
            )
        };
        let Some(record) = self.lake.catalog.find_move(&self.record.id).await.map_err(unsure)? else {
            return Err(error);
        };
        if let Phase::Done { fence, .. } = record.phase {
            return Ok(fence);
        }
        match cancel::own_fence(self.lake, &record).await {
            Ok(Some(fenced)) => self.finish(&fenced, copied).await,
            _ if matches!(record.phase, Phase::Cancelling { .. } | Phase::Cancelled { .. }) => {
                cancel::sweep_after(self.lake, &record).await;
                Err(self.failure("CANCELLED", "CANCEL MOVE abandoned it"))
            }
            Err(cause) => Err(unsure(cause)),
Ok(None) => Err(error.note(format_args!( "{} has lost nothing. Run the statement again to go on, or ALTER TABLE … CANCEL MOVE to remove the copies.",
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
            (moved.lease, moved.progress) = (Some(self.owner.lease(self.lake, LEASE)), self.meter.progress());
            ours
        };
        Ok(self.lake.catalog.change_move(&self.record.id, renew).await?.is_some())
    }

    fn lost_lease(&self) -> Error {
        self.failure("CONCURRENT_MOVE", "another process took it over")
    }

    fn failure(&self, subclass: &'static str, cause: &str) -> Error {
        self.record.direction.failure(subclass, format_args!("The move of {} stopped: {cause}.", self.name))
    }
}
