//! Dropped tables. A drop deletes no file, so the row is all that `UNDROP` needs.

use super::database::Session;
use super::{Catalog, TableEntry, TableKind, TableName, Window};
use crate::clock::{self, Millis};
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

    /// Brings back the table that was dropped last under this name.
    pub async fn undrop_table(&self, name: &TableName, now: Millis) -> Result<()> {
        let mut session = self.database.write().await?;
        self.check_name_is_free(&mut session, name).await.map_err(|error| match error.class() {
            ErrorClass::TableAlreadyExists => error!(
                TableAlreadyExists,
                "{name} exists. Rename it, to bring back a dropped table of that name."
            ),
            _ => error,
        })?;
        let Some((table, at)) = self.dropped_in(&mut session, name).await? else {
            bail!(TableNotFound, "There is no dropped table {name}. Check the name and the schema.");
        };
        let window = self.window_in(&mut session, Window::Undrop).await?;
        if now > at.saturating_add(window) || self.is_abandoned(&mut session, &table.id).await? {
            let (at, window) = (clock::display(at), clock::display_span(window));
            bail!(
                TableNotFound,
                "{name} was dropped at {at}, which is too long ago. A table can be brought back for {window}."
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

    /// An external table that gets a new name, or new holds by its path, no longer counts as dropped.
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
