//! Dropped tables. A drop deletes no file, so the row is all that `UNDROP` needs.

use super::database::Session;
use super::{Catalog, TableEntry, TableKind, TableName};
use crate::clock::Millis;
use crate::error::{ErrorClass, Result, bail, error};
use crate::storage::Location;

impl Catalog {
    pub async fn drop_table(&self, table: &TableEntry, now: Millis) -> Result<()> {
        let mut session = self.database.write().await?;
        self.drop_table_in(&mut session, table, now).await?;
        session.commit().await
    }

    pub(super) async fn drop_table_in(
        &self,
        session: &mut Session<'_>,
        table: &TableEntry,
        now: Millis,
    ) -> Result<()> {
        if self.moves_of_in(session, &table.id).await?.last().is_some_and(|last| last.phase.is_active()) {
            bail!(
                TableBusy,
                "{} is being moved. Let the move finish, or end it with CANCEL MOVE.",
                table.name
            );
        }
        // Each drop of a name gets a later time, so that the last one is known within a millisecond too.
        let after = self.dropped_in(session, &table.name).await?.map_or(now, |(_, at)| at + 1);
        let update = sqlx::query("UPDATE tables SET dropped_at = $2 WHERE id = $1 AND dropped_at IS NULL");
        match session.execute(update.bind(&table.id).bind(now.max(after))).await? {
            0 => Err(table.name.not_found()),
            _ => Ok(()),
        }
    }

    /// The table that was dropped last under this name, and when.
    pub async fn last_dropped(&self, name: &TableName) -> Result<Option<(TableEntry, Millis)>> {
        self.dropped_in(&mut self.database.read().await?, name).await
    }

    /// Gives a dropped table its name again, unless a clean-up has given it up.
    pub async fn undrop_table(&self, table: &TableEntry) -> Result<()> {
        let (name, mut session) = (&table.name, self.database.write().await?);
        self.check_name_is_free(&mut session, name).await.map_err(|error| match error.class() {
            ErrorClass::TableAlreadyExists => error!(
                TableAlreadyExists,
                "{name} exists. Rename it, to bring back a dropped table of that name."
            ),
            _ => error,
        })?;
        let select = sqlx::query("SELECT * FROM tables WHERE id = $1 AND dropped_at IS NOT NULL");
        let dropped = self.select_tables(&mut session, select.bind(&table.id)).await?.pop();
        let Some(table) = dropped.filter(|dropped| dropped.name == *name) else {
            bail!(TableNotFound, "There is no dropped table {name}. Check the name and the schema.");
        };
        if self.is_abandoned(&mut session, &table.id).await? {
            bail!(
                TableNotFound,
                "{name} cannot be brought back: a clean-up or RELEASE CLONE has given it up."
            );
        }
        if table.kind == TableKind::External {
            self.check_no_table_at(&mut session, &table.location).await?;
        }
        session
            .execute(sqlx::query("UPDATE tables SET dropped_at = NULL WHERE id = $1").bind(&table.id))
            .await?;
        session.commit().await
    }

    /// An external table that gets a new name no longer counts as dropped.
    pub(super) async fn forget_dropped_at(
        &self,
        session: &mut Session<'_>,
        location: &Location,
    ) -> Result<()> {
        let delete = sqlx::query(
            "DELETE FROM tables WHERE location = $1 AND kind = 'EXTERNAL' AND dropped_at IS NOT NULL",
        );
        session.execute(delete.bind(self.encode(location))).await.map(drop)
    }

    async fn dropped_in(
        &self,
        session: &mut Session<'_>,
        name: &TableName,
    ) -> Result<Option<(TableEntry, Millis)>> {
        let select = sqlx::query(
            "SELECT * FROM tables WHERE catalog_name = $1 AND schema_name = $2 AND table_name = $3 \
             AND dropped_at IS NOT NULL ORDER BY dropped_at DESC LIMIT 1",
        );
        let row = session
            .one(select.bind(&name.schema.catalog).bind(&name.schema.schema).bind(&name.table))
            .await?;
        row.map(|row| Ok((self.table_entry(&row)?, row.number("dropped_at")?))).transpose()
    }
}
