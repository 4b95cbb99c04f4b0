//! When a window ends.
//!
//! It starts at the later of the catalog's time and the commit's, so that one slow clock cannot end it early.

use crate::catalog::{Move, Phase, TableEntry, TableKind, Window};
use crate::clock::Millis;
use crate::delta::Direction;
use crate::error::Result;
use crate::storage::Location;
use crate::warehouse::Warehouse;

/// The time for which something that was left behind is kept.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Millis,
    pub length: Millis,
}

impl Span {
    pub fn end(self) -> Millis {
        self.start.saturating_add(self.length)
    }

    pub(crate) fn is_over(self, now: Millis) -> bool {
        now > self.end()
    }
}

/// For how long the location that a move has left keeps its files. `None` unless the move is done.
pub(crate) async fn after_move(warehouse: &Warehouse, moved: &Move) -> Result<Option<Span>> {
    let Phase::Done { fence, at } = moved.phase else { return Ok(None) };
    let window = match moved.direction {
        Direction::ToManaged => Window::Rollback,
        Direction::ToExternal => Window::RolledBack,
    };
    let committed = warehouse.log(&moved.destination).latest_time_of(fence).await?;
    Ok(Some(Span { start: at.max(committed.unwrap_or(at)), length: warehouse.catalog.window(window).await? }))
}

/// The conversion that brought a table to `root`, if it can still be rolled back.
pub(crate) async fn open_conversion<'a>(
    warehouse: &Warehouse,
    moves: &'a [Move],
    root: &Location,
) -> Result<Option<&'a Move>> {
    let brought = |moved: &&Move| {
        moved.direction == Direction::ToManaged
            && moved.destination == *root
            && moved.done_at_version().is_some()
    };
    let Some(conversion) = moves.iter().rfind(brought) else { return Ok(None) };
    let span = after_move(warehouse, conversion).await?;
    Ok(span.filter(|span| !span.is_over(warehouse.now())).map(|_| conversion))
}

/// For how long a table that was dropped `at` that time can be brought back. No drop comes before the last commit.
pub(crate) async fn after_drop(warehouse: &Warehouse, table: &TableEntry, at: Millis) -> Result<Span> {
    let mut span =
        Span { start: at.max(table.created_at), length: warehouse.catalog.window(Window::Undrop).await? };
    // An external table loses no file, and its folder may be gone.
    if table.kind == TableKind::Managed && span.is_over(warehouse.now()) {
        let log = warehouse.log(&table.location);
        if let Some((version, _)) = log.list_recent().await?.commits.pop_last() {
            span.start = span.start.max(log.latest_time_of(version).await?.unwrap_or(at));
        }
    }
    Ok(span)
}
