//! Dropped tables. A drop deletes no file, so the row is all that `UNDROP` needs.

use super::session::Session;
use super::{Catalog, TableEntry, TableKind, TableName};
use crate::clock::Millis;
use crate::error::{ErrorClass, Result, bail, error};
use crate::storage::Location;

impl Catalog {
    pub async fn drop_table(&self, table: &TableEntry, now: Millis) -> Result<()> {
        let mut session = self.write().await?;
        session.drop_table(table, now).await?;
        session.commit().await
    }

    /// The table that was dropped last under this name, and when.
    pub async fn last_dropped(&self, name: &TableName) -> Result<Option<(TableEntry, Millis)>> {
        self.read().await?.last_dropped(name).await
    }

    /// Gives a dropped table its name again, unless a clean-up has given it up.
    pub async fn undrop_table(&self, table: &TableEntry) -> Result<()> {
        let (name, mut session) = (&table.name, self.write().await?);
        session.check_name_is_free(name).await.map_err(|error| match error.class() {
            ErrorClass::TableAlreadyExists => error!(
                TableAlreadyExists,
                "{name} exists. Rename it, to bring back a dropped table of that name."
            ),
            _ => error,
        })?;
        let select = "SELECT * FROM tables WHERE id = $1 AND dropped_at IS NOT NULL";
        let dropped = session.select(select, &[&table.id], Catalog::table_entry).await?.pop();
        let Some(table) = dropped.filter(|dropped| dropped.name == *name) else {
            bail!(TableNotFound, "There is no dropped table {name}. Check the name and the schema.");
        };
        if session.is_abandoned(&table.id).await? {
            bail!(
                TableNotFound,
                "{name} cannot be brought back: a clean-up or RELEASE CLONE has given it up."
            );
        }
        if table.kind == TableKind::External {
            session.check_no_table_at(&table.location, Location::overlaps).await?;
        }
        session.execute("UPDATE tables SET dropped_at = NULL WHERE id = $1", &[&table.id]).await?;
        session.commit().await
    }
}

impl Session<'_> {
    pub async fn drop_table(&mut self, table: &TableEntry, now: Millis) -> Result<()> {
        if self.moves_of(&table.id).await?.last().is_some_and(|last| last.phase.is_active()) {
            bail!(
                TableBusy,
                "{} is being moved. Let the move finish, or end it with CANCEL MOVE.",
                table.name
            );
        }
        // Each drop of a name gets a later time, so that the last one is known within a millisecond too.
        let after = self.last_dropped(&table.name).await?.map_or(now, |(_, at)| at + 1);
        let update = "UPDATE tables SET dropped_at = $2 WHERE id = $1 AND dropped_at IS NULL";
        match self.execute(update, &[&table.id, &now.max(after)]).await? {
            0 => Err(table.name.not_found()),
            _ => Ok(()),
        }
    }

    /// An external table that gets a new name no longer counts as dropped.
    pub(crate) async fn forget_dropped_at(&mut self, location: &Location) -> Result<()> {
        let delete =
            "DELETE FROM tables WHERE location = $1 AND kind = 'EXTERNAL' AND dropped_at IS NOT NULL";
        self.execute(delete, &[location]).await.map(drop)
    }

    async fn last_dropped(&mut self, name: &TableName) -> Result<Option<(TableEntry, Millis)>> {
        let select = "SELECT * FROM tables WHERE catalog_name = $1 AND schema_name = $2 AND table_name = $3 \
             AND dropped_at IS NOT NULL ORDER BY dropped_at DESC LIMIT 1";
        let row = self.one(select, &[name]).await?;
        row.map(|row| Ok((self.catalog.table_entry(&row)?, row.number("dropped_at")?))).transpose()
    }
}
