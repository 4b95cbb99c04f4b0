//! The tables that may read a folder's files from outside: those in the catalog, and those that have left a marker.

use crate::catalog::{Holder, TableKind};
use crate::delta::{Access, Snapshot};
use crate::error::{Result, bail};
use crate::storage::Location;
use crate::table::markers::{self, Abandoned, HoldMarker};
use crate::table::{Holds, has_open_table, move_finish, windows};
use crate::warehouse::Warehouse;

/// Each step follows one move that ended since the step before.
const MOST_MOVES: usize = 64;

pub async fn of(warehouse: &Warehouse, root: &Location) -> Result<Vec<Holder>> {
    with_marked(warehouse, root, warehouse.catalog.holders(root).await?).await
}

/// Adds those that only a marker tells of to the catalog's `holders`.
pub async fn with_marked(
    warehouse: &Warehouse,
    root: &Location,
    mut holders: Vec<Holder>,
) -> Result<Vec<Holder>> {
    for HoldMarker { clone, cloned_from } in markers::read(warehouse, root).await? {
        if let Some(known) = holders.iter_mut().find(|holder| holder.root == clone) {
            // Another catalog may have refreshed it.
            let other: Vec<_> =
                cloned_from.into_iter().filter(|from| !known.cloned_from.contains(from)).collect();
            known.cloned_from.extend(other);
        } else if clone != *root && !has_moved_on(warehouse, &clone, &holders).await? {
            holders.push(Holder { cloned_from, ..Holder::at(clone) });
        }
    }
    Ok(holders)
}

/// Whether a marker is the old one of a clone that is among `holders` at its new location.
async fn has_moved_on(warehouse: &Warehouse, clone: &Location, holders: &[Holder]) -> Result<bool> {
    let ids: Vec<_> = holders.iter().filter_map(|holder| Some(&holder.entry.as_ref()?.id)).collect();
    if ids.is_empty() {
        return Ok(false);
    }
    let moves = warehouse.catalog.moves_at(clone).await?;
    let left = moves.iter().rfind(|moved| moved.source == *clone && moved.done_at_version().is_some());
    let was_its = left.is_some_and(|moved| ids.contains(&&moved.table_id));
    Ok(was_its && !has_open_table(warehouse, clone).await.unwrap_or(true))
}

/// Whether it is a managed table that was dropped too long ago to come back.
pub async fn has_lapsed(warehouse: &Warehouse, holder: &Holder) -> bool {
    match (&holder.entry, holder.dropped_at) {
        (Some(table), Some(at)) if table.kind == TableKind::Managed => {
            windows::after_drop(warehouse, table, at).await.is_ok_and(|span| span.is_over(warehouse.now()))
        }
        _ => false,
    }
}

/// Rules out `UNDROP` for a lapsed holder and ends its holds, unless it has come back.
pub async fn give_up(warehouse: &Warehouse, holder: &Holder) -> Result<()> {
    if let (Some(table), Some(at)) = (&holder.entry, holder.dropped_at)
        && warehouse.catalog.abandon_dropped(table, at).await?
    {
        abandon(warehouse, &holder.root).await?;
    }
    Ok(())
}

/// Tells other catalogs that the log at `root` no longer vouches for its files, and ends that table's holds.
pub async fn abandon(warehouse: &Warehouse, root: &Location) -> Result<()> {
    markers::require(warehouse, root, &Abandoned {}).await?;
    Holds::release(warehouse, root, None).await
}

/// The newest version of a holder, wherever it has moved to.
pub async fn newest(warehouse: &Warehouse, holder: &Holder) -> Result<Snapshot> {
    let mut root = holder.root.clone();
    for _ in 0..MOST_MOVES {
        let table = Snapshot::require(&warehouse.log(&root)).await?;
        match table.fence()? {
            Some(fence) if move_finish::is_open(warehouse, &fence).await? => root = fence.destination,
            // Nobody can commit until the destination opens. One without any log is lost or away.
            Some(fence) if warehouse.log(&fence.destination).is_visible().await? => return Ok(table),
            Some(fence) => {
                bail!(MissingDeltaTable, "It has moved to {}, where there is no table.", fence.destination)
            }
            None => return table.definition.check(Access::Read, holder).map(|()| table),
        }
    }
    bail!(DamagedLog, "The locations of {holder} point at each other, and none holds the table.")
}
