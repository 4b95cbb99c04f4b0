//! The facts behind `SHOW MOVES`.

use super::super::{Warehouse, lease};

use crate::catalog::{Move, Phase, TableName, Window};
use crate::clock::Millis;
use crate::delta::Direction;
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct MoveStatus {
    pub table: TableName,
    pub record: Move,
    /// Whether a process is working on it.
    pub running: bool,
    /// Set for a conversion that has not been rolled back.
    pub rollback_deadline: Option<Millis>,
}

impl Warehouse {
    /// Newest first.
    pub(crate) async fn moves(&self) -> Result<Vec<MoveStatus>> {
        let lake = &*self.lake;
        let (moves, tables) = (lake.catalog.moves().await?, lake.catalog.tables().await?);
        let window = lake.catalog.window(Window::Rollback).await?;
        let status = |record: Move| {
            let table = tables.iter().find(|table| table.id == record.table_id)?;
            let rollback_deadline = match (record.direction, record.phase) {
                (Direction::ToManaged, Phase::Done { at, .. }) if table.location == record.destination => {
                    Some(at.saturating_add(window))
                }
                _ => None,
            };
            let running = record.lease.as_ref().is_some_and(|lease| lease::is_alive(lake, lease));
            Some(MoveStatus { table: table.name.clone(), record, running, rollback_deadline })
        };
        let mut statuses: Vec<_> = moves.into_iter().rev().filter_map(status).collect();
        statuses.sort_by_key(|status| std::cmp::Reverse(status.record.started_at));
        Ok(statuses)
    }
}
