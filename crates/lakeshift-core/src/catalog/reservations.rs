//! The folders of tables that never got their names.

use super::database::{Row, damaged};
use super::maintenance::FINISH_CLEANUP;
use super::{Catalog, TableName};
use crate::clock::Millis;
use crate::error::Result;
use crate::storage::Location;

/// A reservation that no statement has finished.
#[derive(Clone, Debug, PartialEq)]
pub struct Unfinished {
    pub id: String,
    pub name: TableName,
    pub location: Location,
    /// False for a `LOCATION`, which is its user's folder.
    pub is_managed: bool,
    /// When a statement last began to work there.
    pub started_at: Millis,
}

impl Catalog {
    /// Oldest first.
    pub async fn unfinished(&self) -> Result<Vec<Unfinished>> {
        let select = "SELECT * FROM reservations WHERE kind <> 'SCHEMA' ORDER BY created_at, full_name";
        let read = |row: &Row| {
            let name = row.text("full_name")?;
            Ok(Unfinished {
                id: row.text("id")?,
                name: TableName::displayed_as(&name).ok_or_else(|| damaged(&name))?,
                location: self.decode(row, "location")?,
                is_managed: row.text("kind")? != "EXTERNAL",
                started_at: row.number("created_at")?,
            })
        };
        self.read().await?.all(select, &[]).await?.iter().map(read).collect()
    }

    /// Rules out that the folder becomes a table, unless it has, or a rerun has taken it up since it was read.
    pub async fn abandon_unfinished(&self, unfinished: &Unfinished) -> Result<bool> {
        let mut session = self.write().await?;
        let update = "UPDATE reservations SET kind = 'ABANDONED' \
             WHERE id = $1 AND created_at = $2 AND location NOT IN (SELECT location FROM tables)";
        if session.execute(update, &[&unfinished.id, &unfinished.started_at]).await? == 0 {
            return Ok(false);
        }
        session.begin_cleanup(&unfinished.id, &unfinished.location).await?;
        session.commit().await.map(|()| true)
    }

    /// Deletes the record of an abandoned folder that has been emptied, unless a rerun has taken it up.
    pub async fn forget_unfinished(&self, unfinished: &Unfinished, now: Millis) -> Result<()> {
        let mut session = self.write().await?;
        let delete = "DELETE FROM reservations WHERE id = $1 AND created_at = $2";
        session.execute(delete, &[&unfinished.id, &unfinished.started_at]).await?;
        session.execute(FINISH_CLEANUP, &[&unfinished.id, &now]).await?;
        session.commit().await
    }
}
