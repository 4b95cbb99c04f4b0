//! What has become of a location that a table has left.
//!
//! A writer that lists and then puts, as Spark's default log store does on S3, can replace the fence and go on
//! committing there. Nothing can stop that, so `VERIFY`, `SHOW MOVES` and upkeep look for it, and `mend` repairs it.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::catalog::Move;
use crate::delta::{CommitInfo, Direction, Fence, Log, Snapshot, Version};
use crate::error::{Error, Refusal, Result, bail};
use crate::storage::Location;
use crate::table::{move_finish, ownership};
use crate::warehouse::Warehouse;

pub enum OldLocation {
    /// The fence stands.
    Closed,
    /// A writer got past the fence. This is the newest version there.
    Breached(Box<Snapshot>),
    /// It has been closed again. `left` has the stray commits that could not be brought over.
    Mended { left: Vec<Version> },
    /// It is the old location no more: it was cleared out, reopened, or given to another table.
    Vacated,
}

/// Says that each stray commit below a second fence has been dealt with.
#[derive(Serialize, Deserialize)]
pub(super) struct Mended {
    pub left: Vec<Version>,
}

impl Mended {
    pub fn file(old: &Log, fence: Version) -> Location {
        old.own_file(&format!("mended-{fence:020}"))
    }
}

/// The finished moves whose old locations have not been emptied or returned to.
pub(crate) async fn watched<'a>(warehouse: &Warehouse, moves: &'a [Move]) -> Result<Vec<&'a Move>> {
    let mut done: Vec<_> =
        moves.iter().filter(|moved| moved.done_at_version().is_some() && !moved.is_undone(moves)).collect();
    if !done.is_empty() {
        let ids = Vec::from_iter(done.iter().map(|moved| moved.id.clone()));
        let emptied = warehouse.catalog.finished_cleanups(&ids).await?;
        done.retain(|moved| !emptied.contains(&moved.id));
    }
    Ok(done)
}

/// The same for the table that is at `root`.
pub(crate) async fn watched_for(warehouse: &Warehouse, root: &Location) -> Result<Vec<Move>> {
    let mut moves = warehouse.catalog.moves_at(root).await?;
    let brought =
        moves.iter().filter(|moved| moved.destination == *root && moved.done_at_version().is_some());
    let table = brought.max_by_key(|moved| moved.started_at).map(|moved| moved.table_id.clone());
    moves.retain(|moved| Some(&moved.table_id) == table.as_ref());
    Ok(watched(warehouse, &moves).await?.into_iter().cloned().collect())
}

pub async fn inspect(warehouse: &Warehouse, moved: &Move) -> Result<OldLocation> {
    let Some(fence) = moved.done_at_version() else { return Ok(OldLocation::Vacated) };
    let old = warehouse.log(&moved.source);
    let at_fence = old.commit_info(fence).await?;
    if at_fence.is_some_and(|info| info.move_id() == Some(&moved.id)) {
        match old.commit_info(fence + 1).await? {
            None => return Ok(OldLocation::Closed),
            // If `UNSET MANAGED FORCE` took a destination for lost that was only away, there are now two tables.
            Some(next) if next.move_id().is_some() && !is_forced(&next) => return Ok(OldLocation::Vacated),
            Some(_) => {}
        }
    }
    let latest = match Snapshot::latest(&old).await {
        Err(error) if error.refusal == Some(Refusal::NoBucket) => None,
        latest => latest?,
    };
    let Some(latest) = latest.filter(|latest| latest.version + 1 >= fence) else {
        return Ok(OldLocation::Vacated);
    };
    let id = &latest.definition.metadata.id;
    let table = Snapshot::latest(&warehouse.log(&moved.destination)).await?;
    // The catalog is read last: a rollback records its fence before it reopens the location.
    if table.is_none_or(|table| table.definition.metadata.id != *id)
        || old.replicated_through(id).await? >= Some(fence.min(latest.version))
        || moved.is_undone(&warehouse.catalog.moves_by_id(&moved.table_id).await?)
    {
        return Ok(OldLocation::Vacated);
    }
    let file = Mended::file(&old, latest.version);
    // The same writer can overwrite the second fence.
    let is_closed = latest.fence()?.is_some_and(|fence| {
        fence.move_id == moved.id && fence.version == latest.version && leads_here(&fence, moved)
    });
    match warehouse.storage.read(&file).await?.filter(|_| is_closed) {
        Some(bytes) => match serde_json::from_slice(&bytes) {
            Ok(Mended { left }) => Ok(OldLocation::Mended { left }),
            Err(cause) => bail!(DamagedFile, "{file} cannot be read: {cause}. Delete it."),
        },
        None => Ok(OldLocation::Breached(latest.into())),
    }
}

pub(crate) fn breach(moved: &Move) -> Error {
    let message = format!(
        "A writer has overwritten the fence at {}, or committed past it, so the table lacks what it wrote there. Stop \
         that writer, and run ALTER TABLE … {} again: that closes the location and brings its appends over.",
        moved.source,
        moved.direction.operation()
    );
    moved.direction.failure(move_finish::OVERWRITTEN, message)
}

fn is_forced(info: &CommitInfo) -> bool {
    info.0.get("operationParameters").is_some_and(|parameters| parameters["force"] == "true")
}

/// The newest version at the old location, if that is a fence of this move. Another warehouse's move is refused.
pub(crate) async fn own_fence(warehouse: &Warehouse, moved: &Move) -> Result<Option<Snapshot>> {
    let Some(latest) = Snapshot::latest(&warehouse.log(&moved.source)).await? else { return Ok(None) };
    let fence = latest.fence()?.filter(|fence| fence.move_id == moved.id && fence.version == latest.version);
    let Some(fence) = fence else { return Ok(None) };
    if let Some(other) = made_elsewhere(warehouse, moved, Some(&fence)).await? {
        bail!(
            TableMoved,
            "The move from {} belongs to {other}. So this warehouse is a copy or has been moved, and leaves that \
             location alone. If it has been moved, delete that folder's data files yourself.",
            moved.source
        );
    }
    Ok(Some(latest))
}

/// If this warehouse has its record of a move from another, that warehouse or the managed folder in it.
pub(super) async fn made_elsewhere(
    warehouse: &Warehouse,
    moved: &Move,
    fence: Option<&Fence>,
) -> Result<Option<Location>> {
    if moved.direction == Direction::ToExternal {
        return ownership::other_maker(warehouse, &moved.source).await;
    }
    let mut destination = fence.map(|fence| fence.destination.clone());
    if let (None, Some(version)) = (fence, moved.done_at_version())
        && let Some(info) = warehouse.log(&moved.destination).commit_info(version).await?
    {
        let recorded =
            info.0.get("operationParameters").and_then(|parameters| parameters["destination"].as_str());
        destination = recorded.map(Location::parse).transpose()?;
    }
    match destination.filter(|destination| destination.real() != moved.destination.real()) {
        Some(other) => Ok(Some(other)),
        None => ownership::other_maker(warehouse, &moved.destination).await,
    }
}

/// A copy of a warehouse has the same record of a move, but with a destination of its own.
pub(super) fn leads_here(fence: &Fence, moved: &Move) -> bool {
    // The fence of a rollback lies in the warehouse itself.
    fence.direction == Direction::ToExternal || fence.destination.real() == moved.destination.real()
}

/// Refuses unless nothing is in `folder`, which would show that a table is still there. A store that does not answer
/// is no proof of that.
pub(super) async fn check_is_lost(
    warehouse: &Warehouse,
    table: &impl Display,
    folder: &Location,
) -> Result<()> {
    match warehouse.storage.has_files(folder).await {
        Ok(false) => Ok(()),
        Err(error) if error.refusal == Some(Refusal::NoBucket) => Ok(()),
        Ok(true) => Err(Direction::ToExternal.failure(
            "DESTINATION_EXISTS",
            format_args!("{table} is not lost: {folder} is still there. Roll it back by its name, in the warehouse that has it."),
        )),
        Err(error) => Err(error.note(format_args!("So it is not certain that {folder} is lost. Nothing was changed."))),
    }
}
