//! What upkeep has begun to empty, and the record of what it did.

use super::database::Session;
use super::{Catalog, Move, Securable, TableEntry, TableKind, TableName};
use crate::clock::Millis;
use crate::copy::Tally;
use crate::error::Result;
use crate::storage::Location;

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
        let mut session = self.database.write().await?;
        let moves = self.moves_of_in(&mut session, &moved.table_id).await?;
        let mut later = moves.iter().skip_while(|other| other.id != moved.id).skip(1);
        let returns = |later: &Move| later.destination == moved.source && later.phase.fence().is_some();
        if later.any(|later| later.phase.is_active() || returns(later)) {
            return Ok(false);
        }
        self.begin_cleanup(&mut session, &moved.id, &moved.source).await?;
        session.commit().await.map(|()| true)
    }

    /// Rules out `UNDROP`, unless the table has been brought back since it was dropped `at` that time.
    pub async fn abandon_dropped(&self, table: &TableEntry, at: Millis) -> Result<bool> {
        let mut session = self.database.write().await?;
        let select = sqlx::query("SELECT id FROM tables WHERE id = $1 AND dropped_at = $2");
        if session.one(select.bind(&table.id).bind(at)).await?.is_none() {
            return Ok(false);
        }
        self.begin_cleanup(&mut session, &table.id, &table.location).await?;
        session.commit().await.map(|()| true)
    }

    /// Deletes the record of an abandoned table, whose files are gone or were never ours.
    pub async fn forget_dropped(&self, table: &TableEntry, now: Millis) -> Result<()> {
        let mut session = self.database.write().await?;
        session
            .execute(
                sqlx::query("DELETE FROM tables WHERE id = $1 AND dropped_at IS NOT NULL").bind(&table.id),
            )
            .await?;
        self.forget_securable(&mut session, &Securable::from(table)).await?;
        let end = match table.kind {
            TableKind::Managed => {
                sqlx::query("UPDATE cleanups SET finished_at = $2 WHERE id = $1").bind(&table.id).bind(now)
            }
            TableKind::External => sqlx::query("DELETE FROM cleanups WHERE id = $1").bind(&table.id),
        };
        session.execute(end).await?;
        session.commit().await
    }

    pub async fn finish_cleanup(&self, moved: &Move, now: Millis) -> Result<()> {
        self.change(
            sqlx::query("UPDATE cleanups SET finished_at = $2 WHERE id = $1").bind(&moved.id).bind(now),
        )
        .await
        .map(drop)
    }

    /// The ids of the moves and the tables whose locations need no further look.
    pub async fn finished_cleanups(&self) -> Result<Vec<String>> {
        let select = sqlx::query("SELECT id FROM cleanups WHERE finished_at IS NOT NULL");
        self.database.read().await?.all(select).await?.iter().map(|row| row.text("id")).collect()
    }

    /// Whether the dropped table with this id can no longer be brought back.
    pub async fn is_given_up(&self, id: &str) -> Result<bool> {
        self.is_abandoned(&mut self.database.read().await?, id).await
    }

    pub(super) async fn is_abandoned(&self, session: &mut Session<'_>, id: &str) -> Result<bool> {
        Ok(session.one(sqlx::query("SELECT id FROM cleanups WHERE id = $1").bind(id)).await?.is_some())
    }

    pub(super) async fn any_abandoned(
        &self,
        session: &mut Session<'_>,
        folders: &[Location],
    ) -> Result<bool> {
        let rows = session.all(sqlx::query("SELECT root FROM cleanups")).await?;
        let roots = rows.iter().map(|row| self.decode(row, "root")).collect::<Result<Vec<_>>>()?;
        Ok(roots.iter().any(|root| folders.iter().any(|folder| folder.may_overlap(root))))
    }

    pub(super) async fn begin_cleanup(
        &self,
        session: &mut Session<'_>,
        id: &str,
        root: &Location,
    ) -> Result<()> {
        let insert = sqlx::query("INSERT INTO cleanups VALUES ($1, $2, NULL) ON CONFLICT DO NOTHING");
        session.execute(insert.bind(id).bind(self.encode(root))).await.map(drop)
    }

    pub async fn record_maintenance(&self, record: &MaintenanceRecord) -> Result<()> {
        let MaintenanceRecord {
            table,
            table_id,
            operation,
            location,
            reason,
            status,
            message,
            files,
            started_at,
            ended_at,
        } = record;
        let insert = sqlx::query(
            "INSERT INTO maintenance VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
        );
        let id = uuid::Uuid::new_v4().to_string();
        let texts = [
            &id,
            &table.schema.catalog,
            &table.schema.schema,
            &table.table,
            table_id,
            operation,
            location,
            reason,
            status,
        ];
        let insert = texts.into_iter().fold(insert, |insert, text| insert.bind(text)).bind(message.clone());
        let numbers = [files.files.cast_signed(), files.bytes.cast_signed(), *started_at, *ended_at];
        self.change(numbers.into_iter().fold(insert, |insert, number| insert.bind(number))).await.map(drop)
    }

    /// Oldest first.
    pub async fn maintenance(&self) -> Result<Vec<MaintenanceRecord>> {
        let mut records = Vec::new();
        for row in self
            .database
            .read()
            .await?
            .all(sqlx::query("SELECT * FROM maintenance ORDER BY started_at, ended_at"))
            .await?
        {
            records.push(MaintenanceRecord {
                table: row.table_name()?,
                table_id: row.text("table_id")?,
                operation: row.text("operation")?,
                location: row.text("location")?,
                reason: row.text("reason")?,
                status: row.text("status")?,
                message: row.optional_text("message")?,
                files: Tally {
                    files: row.number("files")?.cast_unsigned(),
                    bytes: row.number("bytes")?.cast_unsigned(),
                },
                started_at: row.number("started_at")?,
                ended_at: row.number("ended_at")?,
            });
        }
        Ok(records)
    }
}
