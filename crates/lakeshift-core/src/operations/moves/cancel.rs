//! `CANCEL MOVE`: abandons a move that has not written its fence.

use std::collections::HashSet;
use std::time::Duration;

use crate::catalog::{Move, Phase, TableEntry, TableName};
use crate::clock::{HOUR, Millis};
use crate::delta::{Action, Direction, Snapshot, is_data_name};
use crate::error::{Error, ErrorClass, Result};
use crate::storage::{Digest, Location};
use crate::table::{MoveCopy, move_finish};
use crate::warehouse::Warehouse;
use crate::warehouse::lease::{self, DELETES_PER_RENEWAL, Owner};

/// A delete cannot be made conditional, and the next rollback reuses the names that this cancel deletes. So while a
/// delete may be on its way, nobody takes over until it is long overdue.
const CANCEL_LEASE: Millis = HOUR;

const POLL: Duration = Duration::from_millis(200);

impl Warehouse {
    pub async fn cancel_move(&self, table: &TableEntry) -> Result<Move> {
        let name = &table.name;
        let last = self.catalog.moves_of(table).await?.pop();
        let Some(active) = last.filter(|last| last.phase.is_active()) else {
            let message = format!("{name} is not being moved. SHOW MOVES lists the moves.");
            return Err(refusal("NO_ACTIVE_MOVE", message));
        };
        cancel(self, name, &active).await?;
        if let Err(error) = Box::pin(self.resume_uniform(table)).await {
            tracing::warn!("if the move switched UniForm off, it is still off: {error}");
        }
        Ok(active)
    }
}

fn refusal(subclass: &'static str, message: String) -> Error {
    ErrorClass::CancelMoveFailed.error(message).because(subclass)
}

pub(super) async fn cancel(warehouse: &Warehouse, name: &TableName, active: &Move) -> Result<()> {
    let owner = Owner::new(warehouse);
    let mut earlier = None;
    let begin = |moved: &mut Move| {
        let cancelling = matches!(moved.phase, Phase::Cancelling { .. });
        earlier = moved.lease.replace(owner.lease(warehouse, CANCEL_LEASE));
        moved.phase = Phase::Cancelling { fence: moved.phase.fence() };
        !(cancelling
            && moved.direction == Direction::ToExternal
            && earlier.as_ref().is_some_and(|lease| lease::is_alive(warehouse, lease)))
    };
    let Some(record) = warehouse.catalog.change_move(&active.id, begin).await? else {
        owner.retire();
        return match warehouse.catalog.find_move(&active.id).await?.map(|moved| moved.phase) {
            Some(Phase::Cancelled { .. }) => Ok(()),
            Some(Phase::Done { .. }) => Err(too_late(name)),
            _ => Err(refusal(
                "CONCURRENT_CANCEL",
                format!(
                    "Another process is cancelling the move of {name}. Follow it with SHOW MOVES. If that process has \
                     stopped, try again an hour after it did."
                ),
            )),
        };
    };
    earlier.iter().for_each(|lease| lease::bury(warehouse, lease));
    let mut deleting = false;
    let cancelled = async {
        if !rule_out_fence(warehouse, &record).await? {
            if let Some(fenced) = own_fence(warehouse, &record).await?
                && let Some(fence) = fenced.fence()?
            {
                move_finish::finish(warehouse, &fenced, &fence, &warehouse.meter()).await?;
            }
            return Err(too_late(name));
        }
        match record.direction {
            Direction::ToManaged => warehouse.storage.delete_folder(&record.destination).await,
            Direction::ToExternal => {
                let copies = rollback_copies(warehouse, &record).await?;
                // An object store may still carry out a delete whose sender has died or has seen an error.
                deleting = !copies.is_empty() && !record.destination.is_local();
                if deleting {
                    owner.hide_death();
                }
                delete_under_lease(warehouse, name, &record, &owner, &copies).await
            }
        }
    };
    let cancelled = cancelled.await;
    let end = |moved: &mut Move| {
        let ours = moved.is_held_by(&owner.token);
        if cancelled.is_ok() {
            moved.phase = Phase::Cancelled { at: warehouse.now() };
        }
        moved.lease.take_if(|_| cancelled.is_ok() || !deleting);
        ours
    };
    warehouse.catalog.change_move(&record.id, end).await?;
    owner.retire();
    cancelled
}

fn too_late(name: &TableName) -> Error {
    let message =
        format!("It is too late to cancel: {name} had been fenced, and has moved. Move it back instead.");
    refusal("ALREADY_FENCED", message)
}

/// A stalled owner may still write its fence, at the version that it recorded. So that version is taken first, with
/// an empty commit. Returns false if the fence got there before.
async fn rule_out_fence(warehouse: &Warehouse, record: &Move) -> Result<bool> {
    let log = warehouse.log(&record.source);
    let Some(version) = record.phase.fence() else {
        // A copy of the catalog, or one from a backup, does not know how far the move has got since.
        let fence = Snapshot::latest(&log).await?.map(|latest| latest.fence()).transpose()?.flatten();
        return Ok(fence.is_none_or(|fence| fence.move_id != record.id));
    };
    let latest = Snapshot::require(&log).await?;
    if latest.version + 1 == version && latest.fence()?.is_none() {
        let mut commit = warehouse.new_commit("CANCEL MOVE");
        commit.record("isBlindAppend", true);
        if commit.try_after(&latest, warehouse.now()).await? {
            return Ok(true);
        }
    }
    Ok(log.commit_info(version).await?.is_none_or(|info| info.move_id() != Some(&record.id)))
}

/// The source's newest version, if that is this move's fence.
pub(super) async fn own_fence(warehouse: &Warehouse, record: &Move) -> Result<Option<Snapshot>> {
    let latest = Snapshot::require(&warehouse.log(&record.source)).await?;
    Ok(latest.fence()?.is_some_and(|fence| fence.move_id == record.id).then_some(latest))
}

/// What a rollback has added to the old location: the commits after the fence, and the files that only those name.
async fn rollback_copies(warehouse: &Warehouse, record: &Move) -> Result<Vec<Location>> {
    let old = warehouse.log(&record.destination);
    // A location that something else has changed is left for its owner to look into.
    let Some(fenced) = Snapshot::latest(&old).await? else { return Ok(Vec::new()) };
    if fenced.fence()?.is_none_or(|fence| fence.destination != record.source) {
        return Ok(Vec::new());
    }
    let (listing, managed) = (old.list().await?, Snapshot::require(&warehouse.log(&record.source)).await?);
    let names = |action: &Action, root: &Location| -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (path, _) in action.files()? {
            let file = root.resolve(&path)?;
            names.extend(file.below(root).filter(|name| is_data_name(name)).map(str::to_owned));
        }
        Ok(names)
    };
    let mut seen = HashSet::new();
    let visit =
        |action: &Action| names(action, &old.root).map(|names| seen.extend(names.iter().map(Digest::of)));
    fenced.visit_history(&listing, visit).await?;
    let mut copies = vec![MoveCopy::parked_lift(&old, fenced.version + 1)];
    for version in listing.commits.range(fenced.version + 1..).map(|(version, _)| *version) {
        let copy = old.commit_file(version);
        if let Some(original) = warehouse.storage.spool(&managed.log.commit_file(version)).await?
            && warehouse.storage.holds(&copy, &original).await? == Some(true)
        {
            copies.push(copy);
        }
    }
    let visit = |_, action: &Action| {
        let mut names = names(action, managed.root())?;
        names.retain(|name| seen.insert(Digest::of(name)));
        copies.extend(names.iter().map(|name| old.root.child(name)));
        Ok(())
    };
    // What earlier commits name was there before, even if the old log has forgotten it, and a clone may read it.
    let later = managed.log.list_from(fenced.version + 1).await?.commits.into_keys().collect();
    managed.visit_commits(later, visit).await.map(|()| copies)
}

async fn delete_under_lease(
    warehouse: &Warehouse,
    name: &TableName,
    record: &Move,
    owner: &Owner,
    copies: &[Location],
) -> Result<()> {
    for batch in copies.chunks(DELETES_PER_RENEWAL) {
        let renew = |moved: &mut Move| {
            let earlier = moved.lease.replace(owner.lease(warehouse, CANCEL_LEASE));
            earlier.is_some_and(|lease| lease.token == owner.token)
        };
        if warehouse.catalog.change_move(&record.id, renew).await?.is_none() {
            let message = format!("Another process took over the cancel of the move of {name}.");
            return Err(refusal("CONCURRENT_CANCEL", message));
        }
        warehouse.storage.delete(batch.to_vec()).await?;
    }
    Ok(())
}

/// For an owner that was still copying when its conversion was cancelled: removes what it wrote after the cancel
/// had looked. That is only litter, so this may fail.
pub(super) async fn sweep_after(warehouse: &Warehouse, record: &Move) {
    for _ in 0..50 {
        let Ok(Some(moved)) = warehouse.catalog.find_move(&record.id).await else { return };
        match (moved.direction, moved.phase) {
            (Direction::ToManaged, Phase::Cancelling { .. }) => tokio::time::sleep(POLL).await,
            (Direction::ToManaged, Phase::Cancelled { .. }) => {
                _ = warehouse.storage.delete_folder(&record.destination).await;
                return;
            }
            _ => return,
        }
    }
}
