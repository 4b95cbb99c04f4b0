//! What upkeep has begun to empty, and the record of what it did.

use super::among::{Among, PLACES_PER_QUERY};
use super::session::{Session, Values};
use super::{Catalog, Move, Securable, TableEntry, TableKind, TableName};
use crate::clock::Millis;
use crate::copy::Tally;
use crate::error::Result;
use crate::storage::Location;

pub(super) const FINISH_CLEANUP: &str = "UPDATE cleanups SET finished_at = $2 WHERE id = $1";

#[derive(Clone, Debug, PartialEq)]
pub struct MaintenanceRecord {
    pub table: TableName,
    pub table_id: String,
    pub operation: String,
    pub location: String,
    pub reason: String,
    pub status: String,
    pub message: Option<String>,
    pub files: Tally,
    pub started_at: Millis,
    pub ended_at: Millis,
}

impl Catalog {
    /// Rules out a return to the location that a move left, unless the table is moving or is back there.
    pub async fn abandon_source(&self, moved: &Move) -> Result<bool> {
        let mut session = self.write().await?;
        let moves = session.moves_of(&moved.table_id).await?;
        let mut later = moves.iter().skip_while(|other| other.id != moved.id).skip(1);
        let returns = |later: &Move| later.destination == moved.source && later.phase.fence().is_some();
        if later.any(|later| later.phase.is_active() || returns(later)) {
            return Ok(false);
        }
        session.begin_cleanup(&moved.id, &moved.source).await?;
        session.commit().await.map(|()| true)
    }

    /// Rules out `UNDROP`, unless the table has been brought back since it was dropped `at` that time.
    pub async fn abandon_dropped(&self, table: &TableEntry, at: Millis) -> Result<bool> {
        let mut session = self.write().await?;
        let select = "SELECT id FROM tables WHERE id = $1 AND dropped_at = $2";
        if session.one(select, &[&table.id, &at]).await?.is_none() {
            return Ok(false);
        }
        session.begin_cleanup(&table.id, &table.location).await?;
        session.commit().await.map(|()| true)
    }

    /// Deletes the record of an abandoned table, whose files are gone or were never ours.
    pub async fn forget_dropped(&self, table: &TableEntry, now: Millis) -> Result<()> {
        let mut session = self.write().await?;
        session.execute("DELETE FROM tables WHERE id = $1 AND dropped_at IS NOT NULL", &[&table.id]).await?;
        session.forget_securable(&Securable::from(table)).await?;
        if table.kind == TableKind::Managed {
            session.execute(FINISH_CLEANUP, &[&table.id, &now]).await?;
        } else {
            session.execute("DELETE FROM cleanups WHERE id = $1", &[&table.id]).await?;
        }
        session.commit().await
    }

    pub async fn finish_cleanup(&self, moved: &Move, now: Millis) -> Result<()> {
        self.change(FINISH_CLEANUP, &[&moved.id, &now]).await.map(drop)
    }

    /// Those of these moves and tables whose locations need no further look.
    pub async fn finished_cleanups(&self, ids: &[String]) -> Result<Vec<String>> {
        let select = "SELECT id FROM cleanups WHERE {id} AND finished_at IS NOT NULL";
        self.read().await?.select_each(select, ids, |_, row| row.text("id")).await
    }

    /// Whether the dropped table with this id can no longer be brought back.
    pub(crate) async fn is_given_up(&self, id: &str) -> Result<bool> {
        self.read().await?.is_abandoned(id).await
    }

    pub async fn record_maintenance(&self, record: &MaintenanceRecord) -> Result<()> {
        let insert =
            "INSERT INTO maintenance VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        let values: Values = &[
            &uuid::Uuid::new_v4().to_string(),
            &record.table,
            &record.table_id,
            &record.operation,
            &record.location,
            &record.reason,
            &record.status,
            &record.message,
            &record.files.files,
            &record.files.bytes,
            &record.started_at,
            &record.ended_at,
        ];
        self.change(insert, values).await.map(drop)
    }

    /// Oldest first.
    pub async fn maintenance(&self) -> Result<Vec<MaintenanceRecord>> {
        let mut records = Vec::new();
        let select = "SELECT * FROM maintenance ORDER BY started_at, ended_at";
        for row in self.read().await?.all(select, &[]).await? {
            records.push(MaintenanceRecord {
                table: row.table_name()?,
                table_id: row.text("table_id")?,
                operation: row.text("operation")?,
                location: row.text("location")?,
                reason: row.text("reason")?,
                status: row.text("status")?,
                message: row.optional_text("message")?,
                files: Tally { files: row.unsigned("files")?, bytes: row.unsigned("bytes")? },
                started_at: row.number("started_at")?,
                ended_at: row.number("ended_at")?,
            });
        }
        Ok(records)
    }
}

impl Session<'_> {
    pub(crate) async fn is_abandoned(&mut self, id: &str) -> Result<bool> {
        Ok(self.one("SELECT id FROM cleanups WHERE id = $1", &[&id]).await?.is_some())
    }

    pub(crate) async fn any_abandoned(&mut self, folders: &[Location]) -> Result<bool> {
        let (select, mut roots) = ("SELECT root FROM cleanups WHERE {root}", Vec::new());
        for folders in folders.chunks(PLACES_PER_QUERY) {
            let near = Among::near(self.catalog, folders);
            roots.extend(self.select_among(select, &near, |catalog, row| catalog.decode(row, "root")).await?);
        }
        Ok(roots.iter().any(|root| folders.iter().any(|folder| folder.may_overlap(root))))
    }

    pub(crate) async fn begin_cleanup(&mut self, id: &str, root: &Location) -> Result<()> {
        let insert = "INSERT INTO cleanups VALUES ($1, $2, NULL) ON CONFLICT DO NOTHING";
        self.execute(insert, &[&id, root]).await.map(drop)
    }
}
