//! Schemas, and where their managed tables go.

use std::collections::BTreeSet;

use super::catalogs::NamespaceEntry;
use super::database::Row;
use super::session::Session;
use super::{Catalog, SchemaName, Securable, catalog_not_found, name};
use crate::clock::Millis;
use crate::error::{Result, bail};
use crate::storage::Location;

pub type SchemaEntry = NamespaceEntry<SchemaName>;

impl Catalog {
    pub async fn create_schema(&self, entry: &SchemaEntry) -> Result<()> {
        let mut session = self.write().await?;
        session.create_schema(entry).await?;
        session.commit().await
    }

    /// The `MANAGED LOCATION` of a schema, else that of its catalog.
    pub async fn managed_location(&self, schema: &SchemaName) -> Result<Option<Location>> {
        let mut session = self.read().await?;
        let schema = session.schema(schema).await?;
        session.managed_location(&schema).await
    }

    pub async fn drop_schema(&self, name: &SchemaName, cascade: bool, now: Millis) -> Result<()> {
        if *name == SchemaName::default() {
            bail!(InvalidArgument, "Every session starts in the schema {name}, so it cannot be dropped.");
        }
        let mut session = self.write().await?;
        session.refuse_foreign(&name.catalog, "drop a schema").await?;
        session.drop_schema(name, cascade, now).await?;
        session.commit().await
    }

    pub async fn schema(&self, name: &SchemaName) -> Result<SchemaEntry> {
        self.read().await?.schema(name).await
    }

    fn schema_entry(&self, row: &Row) -> Result<SchemaEntry> {
        self.namespace_entry(row.schema_name()?, row)
    }
}

impl Session<'_> {
    pub async fn create_schema(&mut self, entry: &SchemaEntry) -> Result<()> {
        let SchemaEntry { name, managed_location, comment, owner, created_at } = entry;
        self.check_new_schema(entry).await?;
        let insert = "INSERT INTO schemas VALUES ($1, $2, $3, $4, $5, $6)";
        let location = managed_location.as_ref().map(|location| self.catalog.encode_as_typed(location));
        self.execute(insert, &[name, &location, comment, owner, created_at]).await.map(drop)
    }

    pub(crate) async fn check_new_schema(&mut self, entry: &SchemaEntry) -> Result<()> {
        let name = &entry.name;
        check_name(&name.schema)?;
        if self.catalogs().await?.iter().all(|catalog| catalog.name != name.catalog) {
            return Err(catalog_not_found(&name.catalog));
        }
        if !self.schemas_named(&[name.clone()].into()).await?.is_empty() {
            bail!(SchemaAlreadyExists, "The schema {name} exists already. Add IF NOT EXISTS to allow that.");
        }
        self.refuse_foreign(&name.catalog, "make a schema").await?;
        match &entry.managed_location {
            Some(location) => self.check_managed_root(location).await,
            None => Ok(()),
        }
    }

    /// Where a schema's managed tables go.
    pub(crate) async fn managed_root_of(&mut self, schema: &SchemaEntry) -> Result<Location> {
        Ok(self.managed_location(schema).await?.unwrap_or_else(|| self.catalog.managed_root()))
    }

    async fn managed_location(&mut self, schema: &SchemaEntry) -> Result<Option<Location>> {
        let catalog = self.catalogs().await?.into_iter().find(|catalog| catalog.name == schema.name.catalog);
        Ok(schema.managed_location.clone().or(catalog.and_then(|catalog| catalog.managed_location)))
    }

    /// Its tables can be brought back into a new schema of the same name.
    pub async fn drop_schema(&mut self, name: &SchemaName, cascade: bool, now: Millis) -> Result<()> {
        self.schema(name).await?;
        let (tables, views) = (self.tables_in(name).await?, self.views_in(name).await?);
        let first = tables.iter().map(|table| &table.name).chain(views.iter().map(|view| &view.name)).min();
        if let Some(first) = first.filter(|_| !cascade) {
            bail!(NotEmpty, "The schema {name} holds {first}. Drop what is in it first, or add CASCADE.");
        }
        for table in &tables {
            self.drop_table(table, now).await?;
        }
        for view in &views {
            self.drop_view(view).await?;
        }
        for delete in [
            "DELETE FROM schemas WHERE catalog_name = $1 AND schema_name = $2",
            "DELETE FROM schema_clones WHERE catalog_name = $1 AND schema_name = $2",
            "DELETE FROM view_clones WHERE catalog_name = $1 AND schema_name = $2",
        ] {
            self.execute(delete, &[name]).await?;
        }
        self.forget_securable(&Securable::Schema(name.clone())).await
    }

    /// Several schemas may share a managed location, and it may hold external tables, but it may not lie in a table.
    pub(crate) async fn check_managed_root(&mut self, location: &Location) -> Result<()> {
        match self.managed_roots().await?.contains(location) {
            true => Ok(()),
            false => self.check_no_table_near(location, Location::contains).await,
        }
    }

    pub async fn schema(&mut self, name: &SchemaName) -> Result<SchemaEntry> {
        let select = "SELECT * FROM schemas WHERE catalog_name = $1 AND schema_name = $2";
        let row = self.one(select, &[name]).await?;
        self.catalog.schema_entry(&row.ok_or_else(|| name.not_found())?)
    }

    pub async fn schemas(&mut self) -> Result<Vec<SchemaEntry>> {
        self.select("SELECT * FROM schemas", &[], Catalog::schema_entry).await
    }

    /// In the order of their names.
    pub async fn schemas_in(&mut self, catalog: &str) -> Result<Vec<SchemaEntry>> {
        let select = "SELECT * FROM schemas WHERE catalog_name = $1";
        let mut schemas = self.select(select, &[&catalog], Catalog::schema_entry).await?;
        schemas.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(schemas)
    }

    /// Those of them that exist.
    pub async fn schemas_named(&mut self, names: &BTreeSet<SchemaName>) -> Result<Vec<SchemaEntry>> {
        // The index starts with the catalog.
        let select = "SELECT * FROM schemas WHERE catalog_name IN (SELECT catalog_name FROM catalogs) AND {schema_name}";
        let keys = Vec::from_iter(BTreeSet::from_iter(names.iter().map(|name| name.schema.clone())));
        let mut schemas = self.select_each(select, &keys, Catalog::schema_entry).await?;
        schemas.retain(|schema| names.contains(&schema.name));
        Ok(schemas)
    }

    pub async fn schemas_with_location(&mut self) -> Result<Vec<SchemaEntry>> {
        self.select("SELECT * FROM schemas WHERE managed_location IS NOT NULL", &[], Catalog::schema_entry)
            .await
    }

    /// Every folder whose subfolders are managed tables.
    pub(crate) async fn managed_roots(&mut self) -> Result<Vec<Location>> {
        let schemas =
            self.schemas_with_location().await?.into_iter().filter_map(|schema| schema.managed_location);
        let catalogs = self.catalogs().await?.into_iter().filter_map(|catalog| catalog.managed_location);
        Ok(schemas.chain(catalogs).chain([self.catalog.managed_root()]).collect())
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if ["delta", "parquet", "information_schema"].contains(&name) {
        bail!(InvalidArgument, "The schema name {name} is reserved. Choose another.");
    }
    name::check_new(name)
}
