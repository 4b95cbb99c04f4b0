//! The rows that stand for the schemas and the Delta tables of a foreign catalog, so that grants and moves work on those too.
//!
//! The metastore decides what a name means. A row that it no longer backs is forgotten, and not dropped: nothing then deletes
//! a file of that table, even in a managed folder.

use std::collections::HashSet;

use super::session::Session;
use super::{Catalog, Move, SchemaName, Securable, TableEntry, TableKind, TableName, name, schemas};
use crate::clock::Millis;
use crate::error::{ErrorClass, Result, bail};
use crate::storage::Location;

impl Catalog {
    /// Gives each of these schemas a row, if its name can be one of ours.
    pub(crate) async fn mirror_schemas(&self, names: &[SchemaName], now: Millis) -> Result<()> {
        let mut session = self.write().await?;
        let insert = "INSERT INTO schemas SELECT catalog_name, $2, NULL, NULL, owner, $3 FROM catalogs WHERE catalog_name = $1 \
             ON CONFLICT DO NOTHING";
        for name in names.iter().filter(|name| schemas::check_name(&name.schema).is_ok()) {
            if session.is_foreign(&name.catalog).await? {
                session.execute(insert, &[name, &now]).await?;
            }
        }
        session.commit().await
    }

    /// Unless a managed copy or a move still needs it.
    pub(crate) async fn forget_schema(&self, name: &SchemaName, now: Millis) -> Result<()> {
        let mut session = self.write().await?;
        match session.drop_schema(name, false, now).await {
            Ok(()) => session.commit().await,
            Err(error) if [ErrorClass::NotEmpty, ErrorClass::SchemaNotFound].contains(&error.class()) => {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Gives many external tables their rows at once. It returns those that need a closer look: their names or their folders
    /// are taken, or hold an external location, or they lie where managed tables do.
    pub(crate) async fn mirror_tables(&self, tables: Vec<TableEntry>) -> Result<Vec<TableEntry>> {
        let mut session = self.write().await?;
        let (mut roots, mut others) = (session.managed_roots().await?, Vec::new());
        roots.extend(session.locations().await?.into_iter().map(|location| location.url));
        for table in tables.into_iter().filter(|table| name::check_new(&table.name.table).is_ok()) {
            let root = &table.location;
            let mut taken = self.own_files();
            taken.extend(session.tables_near(root).await?.into_iter().map(|other| other.location));
            taken.extend(
                session
                    .moves_near(root)
                    .await?
                    .into_iter()
                    .flat_map(|moved| [moved.source, moved.destination]),
            );
            let is_plain = !super::is_managed_folder(root.name())
                && !taken.iter().any(|other| other.overlaps(root))
                && !roots.iter().any(|other| root.contains(other));
            if is_plain && session.check_name_is_free(&table.name).await.is_ok() {
                session.insert_table(&table).await?;
            } else {
                others.push(table);
            }
        }
        session.commit().await.map(|()| others)
    }

    /// Says whether the name is free now. It stays if the table has moved since `table` was read, or is moving.
    pub(crate) async fn forget_table(&self, table: &TableEntry) -> Result<bool> {
        let mut session = self.write().await?;
        let is_at_rest =
            session.table_by_id(&table.id).await?.is_some_and(|now| now.location == table.location)
                && session.moves_of(&table.id).await?.last().is_none_or(|last| !last.phase.is_active());
        if is_at_rest {
            session.forget_table(table).await?;
        }
        session.commit().await.map(|()| is_at_rest)
    }

    /// Lets go of a table that was dropped from `schema`, so that an entry there can name its folder again.
    pub(crate) async fn forget_dropped_in(&self, schema: &SchemaName, root: &Location) -> Result<()> {
        let mut session = self.write().await?;
        let select = "SELECT * FROM tables WHERE location = $1 AND dropped_at IS NOT NULL";
        for table in session.select(select, &[root], Catalog::table_entry).await? {
            if table.name.schema == *schema && !session.is_abandoned(&table.id).await? {
                session.forget_table(&table).await?;
            }
        }
        session.commit().await
    }

    /// The ids of the tables that `SET MANAGED COPY` has made.
    pub async fn managed_copies(&self) -> Result<HashSet<String>> {
        let ids = self
            .read()
            .await?
            .select("SELECT * FROM managed_copies", &[], |_, row| row.text("table_id"))
            .await?;
        Ok(ids.into_iter().collect())
    }

    /// Makes a table's name mean the finished copy at `root`. It keeps its owner and its grants.
    pub(crate) async fn switch_to_copy(&self, table: &TableEntry, root: &Location) -> Result<()> {
        let mut session = self.write().await?;
        let now = session.table_by_id(&table.id).await?.ok_or_else(|| table.name.not_found())?;
        if now.location == *root {
            return Ok(());
        }
        let is_moving = session.moves_of(&table.id).await?.last().is_some_and(|last| last.phase.is_active());
        let was_abandoned = session.one("SELECT id FROM cleanups WHERE root = $1", &[root]).await?.is_some();
        if now.location != table.location || is_moving || was_abandoned {
            bail!(
                TableBusy,
                "A move or upkeep came between {} and its copy. Run the statement again.",
                table.name
            );
        }
        let switch = "UPDATE tables SET kind = $1, location = $2, alias = $3 WHERE id = $4";
        session.execute(switch, &[&TableKind::Managed.as_str(), root, &root.alias(), &table.id]).await?;
        session.execute("INSERT INTO managed_copies VALUES ($1)", &[&table.id]).await?;
        session.execute("DELETE FROM reservations WHERE location = $1", &[root]).await?;
        session.enable_optimization_by_default(table).await?;
        session.commit().await
    }

    /// The name under which a table has an entry in a metastore, and the connection to that.
    pub(crate) async fn foreign_entry_of(&self, table_id: &str) -> Result<Option<(TableName, String)>> {
        let select = "SELECT tables.*, connection FROM tables JOIN foreign_catalogs USING (catalog_name) \
             WHERE id = $1 AND id NOT IN (SELECT table_id FROM managed_copies)";
        let found = self
            .read()
            .await?
            .select(select, &[&table_id], |_, row| Ok((row.table_name()?, row.text("connection")?)))
            .await?;
        Ok(found.into_iter().next())
    }

    /// The last move of each of these tables that has an entry in a metastore, if that is done and the entry may not have
    /// followed.
    pub async fn moves_to_repoint(&self, table_ids: &[String]) -> Result<Vec<Move>> {
        self.read().await?.moves_to_repoint(table_ids).await
    }

    pub(crate) async fn set_repointed(&self, move_id: &str, is_repointed: bool) -> Result<()> {
        let change = match is_repointed {
            true => "INSERT INTO repointed_moves VALUES ($1) ON CONFLICT DO NOTHING",
            false => "DELETE FROM repointed_moves WHERE move_id = $1",
        };
        self.change(change, &[&move_id]).await.map(drop)
    }
}

impl Session<'_> {
    async fn moves_to_repoint(&mut self, table_ids: &[String]) -> Result<Vec<Move>> {
        let select = "SELECT moves.* FROM foreign_catalogs JOIN tables USING (catalog_name) JOIN moves ON table_id = tables.id \
             WHERE {tables.id} AND dropped_at IS NULL \
             AND NOT EXISTS (SELECT 1 FROM repointed_moves WHERE move_id = moves.id) \
             AND NOT EXISTS (SELECT 1 FROM managed_copies WHERE managed_copies.table_id = tables.id) \
             AND ordinal = (SELECT max(ordinal) FROM moves WHERE table_id = tables.id AND phase = 'DONE')";
        self.select_each(select, table_ids, Catalog::move_entry).await
    }

    /// Without the records of its moves, upkeep leaves its old locations alone too.
    async fn forget_table(&mut self, table: &TableEntry) -> Result<()> {
        for delete in [
            "DELETE FROM repointed_moves WHERE move_id IN (SELECT id FROM moves WHERE table_id = $1)",
            "DELETE FROM moves WHERE table_id = $1",
            "DELETE FROM tables WHERE id = $1",
        ] {
            self.execute(delete, &[&table.id]).await?;
        }
        self.forget_securable(&Securable::from(table)).await
    }

    /// Forgets all that mirrors the metastore of a catalog, if it is a foreign one. That leaves its managed copies.
    pub async fn forget_foreign_catalog(&mut self, catalog: &str, cascade: bool, now: Millis) -> Result<()> {
        if !self.is_foreign(catalog).await? {
            return Ok(());
        }
        let select = "SELECT * FROM tables WHERE catalog_name = $1 AND dropped_at IS NULL \
             AND id NOT IN (SELECT table_id FROM managed_copies)";
        let tables = self.select(select, &[&catalog], Catalog::table_entry).await?;
        let ids = Vec::from_iter(tables.iter().map(|table| table.id.clone()));
        let (to_repoint, moves) = (self.moves_to_repoint(&ids).await?, self.moves_by_ids(&ids).await?);
        for table in tables {
            if moves.iter().any(|moved| moved.table_id == table.id && moved.phase.is_active()) {
                bail!(
                    TableBusy,
                    "{} is being moved. Let the move finish, or end it with CANCEL MOVE.",
                    table.name
                );
            }
            if !cascade && to_repoint.iter().any(|moved| moved.table_id == table.id) {
                bail!(
                    TableBusy,
                    "The entry of {} has not followed its move. Run upkeep. If the metastore is gone for good, add CASCADE.",
                    table.name
                );
            }
            self.forget_table(&table).await?;
        }
        for schema in self.schemas_in(catalog).await? {
            match self.drop_schema(&schema.name, false, now).await {
                Err(error) if error.class() == ErrorClass::NotEmpty && cascade => {}
                Err(error) if error.class() == ErrorClass::NotEmpty => bail!(
                    NotEmpty,
                    "{} holds a managed copy, which the metastore does not know. Rename it into another catalog, or add CASCADE to drop it.",
                    schema.name
                ),
                dropped => dropped?,
            }
        }
        self.execute("DELETE FROM foreign_catalogs WHERE catalog_name = $1", &[&catalog]).await.map(drop)
    }
}
