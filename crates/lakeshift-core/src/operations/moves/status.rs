//! The facts behind `SHOW MOVES`, and what a conversion says about the table's history.

use std::collections::BTreeSet;

use crate::storage::Location;
use futures::StreamExt;

use super::old_location::{self, OldLocation};
use crate::catalog::{Move, TableEntry, TableName};
use crate::clock::{self, Millis};
use crate::delta::{Definition, Direction};
use crate::error::{Error, Result};
use crate::storage::CONCURRENCY;
use crate::table::{Table, move_finish, windows};
use crate::warehouse::{Warehouse, lease};

#[derive(Debug)]
pub struct MoveStatus {
    pub table: TableName,
    pub record: Move,
    /// That of the record, unless a writer has got past the fence since, or an entry in a metastore has yet to follow.
    pub phase: &'static str,
    /// Whether a process is working on it.
    pub running: bool,
    /// Set for a conversion that has not been rolled back.
    pub rollback_deadline: Option<Millis>,
}

impl Warehouse {
    /// Newest first.
    pub async fn moves(&self) -> Result<Vec<MoveStatus>> {
        let (moves, tables) = (self.catalog.moves().await?, self.catalog.tables().await?);
        let watched = old_location::watched(self, &moves).await?;
        let mut looks = Vec::new();
        for record in moves.iter().rev() {
            if let Some(table) = tables.iter().find(|table| table.id == record.table_id) {
                looks.push(self.status(table, record, watched.contains(&record)));
            }
        }
        let mut statuses: Vec<_> = futures::stream::iter(looks).buffered(CONCURRENCY).collect().await;
        let mut ids = Vec::from_iter(moves.iter().map(|moved| moved.table_id.clone()));
        ids.dedup();
        let due = self.catalog.moves_to_repoint(&ids).await?;
        for status in statuses
            .iter_mut()
            .filter(|status| status.phase == status.record.phase.name() && due.contains(&status.record))
        {
            status.phase = "REPOINTING";
        }
        statuses.sort_by_key(|status| std::cmp::Reverse(status.record.started_at));
        Ok(statuses)
    }

    /// A store that does not answer must not hide the other moves.
    async fn status(&self, table: &TableEntry, record: &Move, is_watched: bool) -> MoveStatus {
        let mut status = MoveStatus {
            table: table.name.clone(),
            record: record.clone(),
            phase: record.phase.name(),
            running: record.lease.as_ref().is_some_and(|lease| lease::is_alive(self, lease)),
            rollback_deadline: None,
        };
        let look = async {
            if record.direction == Direction::ToManaged && table.location == record.destination {
                status.rollback_deadline = windows::after_move(self, record).await?.map(windows::Span::end);
            }
            if is_watched {
                match old_location::inspect(self, record).await? {
                    OldLocation::Closed => {}
                    OldLocation::Breached(_) => {
                        (status.phase, status.rollback_deadline) = (move_finish::OVERWRITTEN, None)
                    }
                    OldLocation::Mended { .. } | OldLocation::Vacated => status.rollback_deadline = None,
                }
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = Box::pin(look).await {
            tracing::warn!("the fence of {} could not be checked: {error}", table.name);
        }
        status
    }

    /// Says when the versions from before a table's conversion can go, if that is still to come.
    pub async fn history_notice(&self, table: &TableEntry) -> Result<Option<String>> {
        let (current, moves) =
            (Table::reopen(self, table).await?.snapshot, self.catalog.moves_of(table).await?);
        let Some(conversion) = windows::open_conversion(self, &moves, current.root()).await? else {
            return Ok(None);
        };
        let span = windows::after_move(self, conversion).await?;
        Ok(span.map(|span| history_notice(&current.definition, span.end())))
    }
}

pub(super) fn history_notice(table: &Definition, kept_until: Millis) -> String {
    let retention = table.properties().file_retention().map(clock::display_span);
    format!(
        "Upkeep keeps the versions from before the conversion until {} UTC. After that it empties the old location, \
         and with predictive optimization it removes those that are older than the table's retention{}.",
        clock::display(kept_until),
        retention.map(|span| format!(", {span}")).unwrap_or_default()
    )
}

/// For the archived files that only old versions read.
pub(super) fn archive_notice(files: &BTreeSet<Location>) -> Option<String> {
    const SHOWN: usize = 10;
    let mut names = Vec::from_iter(files.iter().take(SHOWN).map(Location::to_string));
    names.extend((files.len() > SHOWN).then(|| format!("{} more", files.len() - SHOWN)));
    (!files.is_empty()).then(|| {
        format!(
            "These files are archived and stay where they are, so the old versions that need them cannot be read: {}. \
             To get such a version back, restore its files and copy them to the same names in the table's new location.",
            names.join(", ")
        )
    })
}
