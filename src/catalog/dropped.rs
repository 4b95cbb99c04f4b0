//! Dropped tables. A drop deletes no file, so the row is all that `UNDROP` needs.

use super::database::Session;
use super::{Catalog, TableEntry, TableKind, TableName};
use crate::clock::{self, DAY, Millis};
use crate::error::{Result, bail};
use crate::storage::Location;

/// How long a dropped table can be brought back.
pub(crate) const UNDROP_WINDOW: Millis = 7 * DAY;

impl Catalog {
    pub async fn drop_table(&self, table: &TableEntry, now: Millis) -> Result<()> {
        let mut session = self.database.write().await?;
        if self.moves_of_in(&mut session, &table.id).await?.last().is_some_and(|last| last.phase.is_active())
        {
            bail!(
                TableBusy,
                "{} is being moved. Let the move finish, or end it with CANCEL MOVE.",
                table.name
            );
        }
        // Each drop of a name gets a later time, so that the last one is known within a millisecond too.
        let after = self.dropped_in(&mut session, &table.name).await?.map_or(now, |(_, at)| at + 1);
        let update = sqlx::query("UPDATE tables SET dropped_at = $2 WHERE id = $1 AND dropped_at IS NULL");
        if session.execute(update.bind(&table.id).bind(now.max(after))).await? == 0 {
            return Err(table.name.not_found());
        }
        session.commit().await
    }

    /// Brings back the table that was dropped last under this name.
    pub async fn undrop_table(&self, name: &TableName, now: Millis) -> Result<()> {
        let mut session = self.database.write().await?;
        self.schema_in(&mut session, &name.schema).await?;
        if self.table_in(&mut session, name).await?.is_some() {
            bail!(
                TableAlreadyExists,
                "The table {name} exists. Rename it, to bring back a dropped one of that name."
            );
        }
        let Some((table, at)) = self.dropped_in(&mut session, name).await? else {
            bail!(TableNotFound, "There is no dropped table {name}. Check the name and the schema.");
        };
        if now > at + UNDROP_WINDOW {
            let (at, days) = (clock::display(at), UNDROP_WINDOW / DAY);
            bail!(
                TableNotFound,
                "{name} was dropped at {at}, and a table can be brought back for {days} days."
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

    /// An external table that gets a new name, or new holds, is in use again and no longer counts as dropped.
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
