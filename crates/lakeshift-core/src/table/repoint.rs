//! The step of a move that points the table's entry in a metastore at its new location.
//!
//! It follows the opening of the destination at once, since a reader by that name meets the fence until then. An entry that
//! names none of the locations that the table has left is somebody else's by now, and stays as it is.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::catalog::{Move, TableEntry};
use crate::delta::Direction;
use crate::error::Result;
use crate::foreign::{self, Entry, Format};
use crate::storage::Location;
use crate::warehouse::Warehouse;

/// Says whether the entry, if the table has one, now names the destination.
pub(crate) async fn repoint(warehouse: &Warehouse, moved: &Move) -> Result<bool> {
    let Some((name, connection)) = warehouse.catalog.foreign_entry_of(&moved.table_id).await? else {
        return Ok(true);
    };
    let moves = warehouse.catalog.moves_by_id(&moved.table_id).await?;
    // A process that has stalled must not undo the next move.
    if moves
        .iter()
        .rfind(|other| other.id == moved.id || other.done_at_version().is_some())
        .is_none_or(|last| last.id != moved.id)
    {
        return Ok(true);
    }
    let has_left = |root: &Location| {
        *root == moved.source
            || moves.iter().any(|other| other.done_at_version().is_some() && other.source == *root)
    };
    let follows = AtomicBool::new(false);
    let change = |entry: &mut Entry| {
        let root = entry.root().ok().filter(|_| entry.format() == Format::Delta);
        let is_there = root.as_ref() == Some(&moved.destination);
        let is_due = !is_there && root.as_ref().is_some_and(has_left);
        follows.store(is_there || is_due, Ordering::Relaxed);
        if is_due {
            entry.point_at(&moved.destination, moved.direction == Direction::ToManaged)?;
        }
        Ok(is_due)
    };
    warehouse.metastore(&connection).await?.alter(&name.schema.schema, &name.table, &change).await?;
    warehouse.catalog.set_repointed(&moved.id, true).await?;
    Ok(follows.into_inner())
}

/// Refuses a move whose entry could not follow it.
pub(crate) async fn check(
    warehouse: &Warehouse,
    table: &TableEntry,
    direction: Direction,
    destination: &Location,
) -> Result<()> {
    let Some((name, connection)) = warehouse.catalog.foreign_entry_of(&table.id).await? else {
        return Ok(());
    };
    foreign::spell_location(destination)?;
    let (metastore, schema) = (warehouse.metastore(&connection).await?, &name.schema.schema);
    let root = metastore.table(schema, &name.table).await?.and_then(|entry| entry.root().ok());
    let moves = warehouse.catalog.moves_of(table).await?;
    if !root.is_some_and(|root| {
        root == table.location
            || moves.iter().any(|moved| [&moved.source, &moved.destination].contains(&&root))
    }) {
        let message = format!(
            "Somebody has dropped the entry of {name}, or pointed it elsewhere. The table has not moved."
        );
        return Err(direction.failure("ENTRY_CHANGED", message));
    }
    let checked = metastore.check_may_alter(schema, &name.table).await;
    checked.map_err(|error| {
        error.note(format_args!("A move has to alter the entry of {name}. SET MANAGED COPY does not."))
    })
}
