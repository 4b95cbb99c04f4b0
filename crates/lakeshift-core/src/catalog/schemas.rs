//! Schemas, and where their managed tables go.

use super::catalogs::NamespaceEntry;
use super::database::{Row, Session};
use super::{Catalog, SchemaName, Securable, catalog_not_found, name};
use crate::clock::Millis;
use crate::error::{Result, bail};
use crate::storage::Location;

pub type SchemaEntry = NamespaceEntry<SchemaName>;

impl Catalog {
    pub async fn create_schema(&self, entry: &SchemaEntry) -> Result<()> {
        let mut session = self.database.write().await?;
        self.create_schema_in(&mut session, entry).await?;
        session.commit().await
    }

    pub(super) async fn create_schema_in(
        &self,
        session: &mut Session<'_>,
        entry: &SchemaEntry,
    ) -> Result<()> {
        let SchemaEntry { name, managed_location, comment, owner, created_at } = entry;
        self.check_new_schema(session, entry).await?;
        let insert = sqlx::query("INSERT INTO schemas VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(&name.catalog)
            .bind(&name.schema);
        let location = managed_location.as_ref().map(|location| self.encode_as_typed(location));
        session
            .execute(insert.bind(location).bind(comment.clone()).bind(owner).bind(*created_at))
            .await
            .map(drop)
    }

    pub(super) async fn check_new_schema(
        &self,
        session: &mut Session<'_>,
        entry: &SchemaEntry,
    ) -> Result<()> {
        let name = &entry.name;
        name::check_new(&name.schema)?;
        if ["delta", "parquet", "information_schema"].contains(&name.schema.as_str()) {
            bail!(InvalidArgument, "The schema name {} is reserved. Choose another.", name.schema);
        }
        if self.catalogs_in(session).await?.iter().all(|catalog| catalog.name != name.catalog) {
            return Err(catalog_not_found(&name.catalog));
        }
        if self.schemas_in(session).await?.iter().any(|schema| schema.name == *name) {
            bail!(SchemaAlreadyExists, "The schema {name} exists already. Add IF NOT EXISTS to allow that.");
        }
        match &entry.managed_location {
            Some(location) => self.check_managed_root(session, location).await,
            None => Ok(()),
        }
    }

    /// Where a schema's managed tables go.
    pub(super) async fn managed_root_of(
        &self,
        session: &mut Session<'_>,
        schema: &SchemaEntry,
    ) -> Result<Location> {
        Ok(self.managed_location_in(session, schema).await?.unwrap_or_else(|| self.managed_root()))
    }

    /// The `MANAGED LOCATION` of a schema, else that of its catalog.
    pub async fn managed_location(&self, schema: &SchemaName) -> Result<Option<Location>> {
        let session = &mut self.database.read().await?;
        let schema = self.schema_in(session, schema).await?;
        self.managed_location_in(session, &schema).await
    }

    async fn managed_location_in(
        &self,
        session: &mut Session<'_>,
        schema: &SchemaEntry,
    ) -> Result<Option<Location>> {
        let catalog =
            self.catalogs_in(session).await?.into_iter().find(|catalog| catalog.name == schema.name.catalog);
        Ok(schema.managed_location.clone().or(catalog.and_then(|catalog| catalog.managed_location)))
    }

    pub async fn drop_schema(&self, name: &SchemaName, cascade: bool, now: Millis) -> Result<()> {
        if *name == SchemaName::default() {
            bail!(InvalidArgument, "Every session starts in the schema {name}, so it cannot be dropped.");
        }
        let mut session = self.database.write().await?;
        self.drop_schema_in(&mut session, name, cascade, now).await?;
        session.commit().await
    }

    /// Its tables can be brought back into a new schema of the same name.
    pub(super) async fn drop_schema_in(
        &self,
        session: &mut Session<'_>,
        name: &SchemaName,
        cascade: bool,
        now: Millis,
    ) -> Result<()> {
        self.schema_in(session, name).await?;
        let select = sqlx::query(
            "SELECT * FROM tables WHERE catalog_name = $1 AND schema_name = $2 AND dropped_at IS NULL",
        );
        let tables = self.select_tables(session, select.bind(&name.catalog).bind(&name.schema)).await?;
        let views: Vec<_> =
            self.views_in(session).await?.into_iter().filter(|view| view.name.schema == *name).collect();
        let first = tables.iter().map(|table| &table.name).chain(views.iter().map(|view| &view.name)).min();
        if let Some(first) = first.filter(|_| !cascade) {
            bail!(NotEmpty, "The schema {name} holds {first}. Drop what is in it first, or add CASCADE.");
        }
        for table in &tables {
            self.drop_table_in(session, table, now).await?;
        }
        for view in &views {
            self.drop_view_in(session, view).await?;
        }
        for delete in [
            "DELETE FROM schemas WHERE catalog_name = $1 AND schema_name = $2",
            "DELETE FROM schema_clones WHERE catalog_name = $1 AND schema_name = $2",
        ] {
            session.execute(sqlx::query(delete).bind(&name.catalog).bind(&name.schema)).await?;
        }
        self.forget_securable(session, &Securable::Schema(name.clone())).await
    }

    /// Several schemas may share a managed location, and it may hold external tables, but it may not lie in a table.
    pub(super) async fn check_managed_root(
        &self,
        session: &mut Session<'_>,
        location: &Location,
    ) -> Result<()> {
        match self.managed_roots(session).await?.contains(location) {
            true => Ok(()),
            false => self.check_no_table_near(session, location, Location::contains).await,
        }
    }

    pub async fn schema(&self, name: &SchemaName) -> Result<SchemaEntry> {
        self.schema_in(&mut self.database.read().await?, name).await
    }

    pub(super) async fn schema_in(
        &self,
        session: &mut Session<'_>,
        name: &SchemaName,
    ) -> Result<SchemaEntry> {
        let select = sqlx::query("SELECT * FROM schemas WHERE catalog_name = $1 AND schema_name = $2");
        let row = session.one(select.bind(&name.catalog).bind(&name.schema)).await?;
        self.schema_entry(&row.ok_or_else(|| name.not_found())?)
    }

    pub(super) async fn schemas_in(&self, session: &mut Session<'_>) -> Result<Vec<SchemaEntry>> {
        let rows = session.all(sqlx::query("SELECT * FROM schemas")).await?;
        let mut schemas = rows.iter().map(|row| self.schema_entry(row)).collect::<Result<Vec<_>>>()?;
        schemas.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(schemas)
    }

    /// Every folder whose subfolders are managed tables.
    pub(super) async fn managed_roots(&self, session: &mut Session<'_>) -> Result<Vec<Location>> {
        let schemas =
            self.schemas_in(session).await?.into_iter().filter_map(|schema| schema.managed_location);
        let catalogs =
            self.catalogs_in(session).await?.into_iter().filter_map(|catalog| catalog.managed_location);
        Ok(schemas.chain(catalogs).chain([self.managed_root()]).collect())
    }

    fn schema_entry(&self, row: &Row) -> Result<SchemaEntry> {
        Ok(SchemaEntry {
            name: SchemaName::new(&row.text("catalog_name")?, &row.text("schema_name")?),
            managed_location: self.decode_optional(row, "managed_location")?,
            comment: row.optional_text("comment")?,
            owner: row.text("owner")?,
            created_at: row.number("created_at")?,
        })
    }
}
