//! The last two steps of a move, which whoever finds its fence can take.
//!
//! Several processes may be here at once, and a slow one may wake after the next move. So every write to a log is
//! put-if-absent, and the catalog is switched only while this very move is active.

use std::future::pending;
use std::time::Duration;

use super::move_copy::{MoveCopy, Stage};
use super::repoint;
use crate::catalog::Phase;
use crate::copy::{Meter, Tally};
use crate::delta::{Action, Direction, Fence, Log, Parent, Snapshot, respell};
use crate::error::{Error, Result};
use crate::storage::{Spool, as_plain_failure, missing};
use crate::warehouse::Warehouse;

/// The subclass of the error for a fence that a writer without put-if-absent has replaced.
pub(crate) const OVERWRITTEN: &str = "FENCE_OVERWRITTEN";

/// Between two looks at a destination that a rival is opening. It grows, in case that takes long.
const FIRST_PAUSE: Duration = Duration::from_millis(1);

/// Whether the destination takes commits. Once true, this stays true.
pub(crate) async fn is_open(warehouse: &Warehouse, fence: &Fence) -> Result<bool> {
    let destination = warehouse.log(&fence.destination);
    if let Some(info) = destination.commit_info(fence.opens_with).await? {
        // A stray commit past the old fence has the version of the one that lifts it, and lifts nothing.
        return Ok(info.move_id().is_some());
    }
    // That commit may have been cleaned up since, which takes a later checkpoint.
    Ok(!destination.list_from(fence.opens_with).await?.checkpoints.is_empty())
}

/// Finishes the move whose fence is `fenced`, and returns what that still had to copy.
pub async fn finish(warehouse: &Warehouse, fenced: &Snapshot, fence: &Fence, meter: &Meter) -> Result<Tally> {
    let opens = !is_open(warehouse, fence).await?;
    // The move's own process is usually ahead, and repeating each of its steps would only make a writer wait longer.
    let overtaken = async {
        // On a disk the steps are quick, and one that is dropped may leave a temporary file.
        if fence.destination.is_local() {
            return pending().await;
        }
        let (destination, mut pause) = (warehouse.log(&fence.destination), FIRST_PAUSE);
        while !matches!(destination.commit_info(fence.opens_with).await, Ok(Some(info)) if info.move_id().is_some())
        {
            tokio::time::sleep(pause).await;
            pause += pause / 2;
        }
    };
    take_last_steps(warehouse, fenced, fence, meter, opens, overtaken).await
}

/// The same for whoever has just written the fence.
pub async fn finish_own(
    warehouse: &Warehouse,
    fenced: &Snapshot,
    fence: &Fence,
    meter: &Meter,
) -> Result<Tally> {
    take_last_steps(warehouse, fenced, fence, meter, true, pending()).await
}

/// `opens` is false if the destination is known to be open. `overtaken` ends when a rival has opened it.
async fn take_last_steps(
    warehouse: &Warehouse,
    fenced: &Snapshot,
    fence: &Fence,
    meter: &Meter,
    opens: bool,
    overtaken: impl Future<Output = ()>,
) -> Result<Tally> {
    let lift = (fence.direction == Direction::ToExternal).then_some(fence.opens_with);
    let mut copy = MoveCopy::new(warehouse, meter, &fence.destination, lift);
    if opens {
        tokio::select! {
            biased;
            opened = Box::pin(open_destination(&mut copy, fenced, fence)) => opened.map_err(as_plain_failure)?,
            () = overtaken => {}
        }
    }
    // A metastore that is down must not stop a writer. The move's own statement tries again, and reports that.
    let active = warehouse.catalog.find_move(&fence.move_id).await?.filter(|moved| moved.phase.is_active());
    if active.is_none() && !opens {
        return Ok(copy.copied);
    }
    if let Some(moved) = &active
        && let Err(error) = Box::pin(repoint::repoint(warehouse, moved)).await
    {
        tracing::warn!("the entry of {} still names its old location: {error}", fence.table);
    }
    // Step 5. After a crash before this, clients follow the fence to the open destination.
    // The store's time of the fence counts too, so that a slow clock here does not shorten the window.
    let fenced_at = fenced.commit_file(fence.version).await?.map(|file| file.modified);
    let (now, progress) = (warehouse.now().max(fenced_at.unwrap_or(0)), meter.progress());
    let switch = warehouse.catalog.change_move(&fence.move_id, |moved| {
        (moved.phase, moved.lease) = (Phase::Done { fence: fence.version, at: now }, None);
        if progress.files_total > moved.progress.files_total {
            moved.progress = progress;
        }
        (moved.progress.files_done, moved.progress.bytes_done) =
            (moved.progress.files_total, moved.progress.bytes_total);
        true
    });
    switch.await?;
    // They only make reads faster, and would have opened the old location too early.
    if opens
        && lift.is_some()
        && let Err(error) = copy.copy_checkpoints(&fenced.log, fence.version - 1).await
    {
        tracing::warn!("the checkpoints of {} were not copied back: {error}", fence.table);
    }
    Ok(copy.copied)
}

/// Step 4. After a crash in here the table has no location that takes commits: readers use the version before the
/// fence, and the next writer repeats this step.
async fn open_destination(copy: &mut MoveCopy<'_>, fenced: &Snapshot, fence: &Fence) -> Result<()> {
    let (warehouse, destination) = (copy.warehouse, copy.destination.clone());
    let last = fence.version.saturating_sub(1);
    let mut closing = fence.closing_commit(&fenced.definition, fenced.root());
    if fence.copied_through < last {
        copy.through = Some(fence.copied_through);
        copy.catch_up(fenced.clone().before_fence(), Stage::AfterFence).await?;
    }
    if fence.respells_paths {
        let mut files = fenced.files();
        while let Some(adds) = files.next().await? {
            for add in adds {
                if let Some(mut respelled) = respell(&add, fenced.root(), &fence.destination)? {
                    respelled.data_change = false;
                    closing.files.push(&Action::Remove(add.remove(warehouse.now(), false)))?;
                    closing.files.push(&Action::Add(respelled))?;
                }
            }
        }
    }

    // Whoever wrote the fence may have died before making sure that no rival replaces it.
    let original = fenced.log.commit_file(fence.version);
    warehouse.storage.stop_renames(&original).await?;
    let info = fenced.log.commit_info(fence.version).await?.ok_or_else(|| missing(&original))?;
    if info.move_id() != Some(&fence.move_id) {
        return Err(overwritten(fence.direction, &fence.table));
    }

    // F at the destination is the fence's commit info alone.
    let mut time = info.0.get("timestamp").and_then(serde_json::Value::as_i64).unwrap_or(0);
    let mut start = Spool::default();
    start.push_json_line(&Action::CommitInfo(info))?;
    let file = destination.commit_file(fence.version);
    if !warehouse.storage.create(&file, &start, Some(time)).await? {
        return Err(foreign_commit(fence, &destination, fence.version));
    }
    // The first in-commit timestamp has to exceed the file time of the commit before it.
    if !file.is_local() && !fenced.definition.has_in_commit_timestamps() {
        time = warehouse.storage.head(&file).await?.map_or(time, |file| file.modified.max(time));
    }
    let parent = Parent { version: fence.version, definition: &fenced.definition, time, row_id_domain: None };
    let (version, now) = (fence.version + 1, warehouse.now().max(time + 1));
    let content = closing.encode(Some(&parent), now)?;
    if !warehouse.storage.create(&destination.commit_file(version), &content, Some(now)).await?
        && destination.commit_info(version).await?.is_some_and(|info| info.move_id() != Some(&fence.move_id))
    {
        return Err(foreign_commit(fence, &destination, version));
    }
    if fence.direction == Direction::ToManaged {
        return Ok(());
    }

    // Only a checkpoint can bridge commits that were cleaned up after the fence.
    if copy.has_gap {
        copy.copy_checkpoints(&fenced.log, last).await?;
    }
    // Lifting the old fence comes last, so that nobody sees the old location without the commits above it.
    let parked = MoveCopy::parked_lift(&destination, fence.opens_with);
    let lift = warehouse.storage.spool(&parked).await?.ok_or_else(|| missing(&parked))?;
    let time = warehouse.storage.head(&parked).await?.map(|file| file.modified);
    if !warehouse.storage.create(&destination.commit_file(fence.opens_with), &lift, time).await? {
        return Err(foreign_commit(fence, &destination, fence.opens_with));
    }
    Ok(())
}

pub fn overwritten(direction: Direction, table: &dyn std::fmt::Display) -> Error {
    let message = format!(
        "A writer that does not use put-if-absent replaced the fence, so {table} has not moved. Run the statement again."
    );
    direction.failure(OVERWRITTEN, message)
}

fn foreign_commit(fence: &Fence, destination: &Log, version: u64) -> Error {
    let file = destination.commit_file(version);
    let message = format!(
        "Something else has written {file}, so {} cannot move there. Move that file away and try again.",
        fence.table
    );
    fence.direction.failure("DESTINATION_CHANGED", message)
}
