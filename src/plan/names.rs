//! What a name in a statement refers to.

use std::sync::{Arc, PoisonError};

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;

use super::Planner;
use crate::catalog::{SchemaName, TableName};
use crate::error::{Result, bail};
use crate::sql::Name;
use crate::storage::Location;
use crate::table::{Table, TableRef};

pub(super) enum Resolved {
    Delta(TableRef),
    /// A table or view of the app's own session. Like a temporary view in Spark, it hides ours of the same name.
    Host(TableReference, Arc<dyn TableProvider>),
    /// Files that are named like ``parquet.`path` ``.
    OtherFormat(String),
}

impl Planner<'_> {
    pub(super) fn current_schema(&self) -> SchemaName {
        self.scope.current_schema.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn schema_name(&self, name: &Name) -> Result<SchemaName> {
        match &name.0[..] {
            [schema] => Ok(SchemaName::new(&self.current_schema().catalog, schema)),
            [catalog, schema] => Ok(SchemaName::new(catalog, schema)),
            _ => bail!(Syntax, "{name} has too many parts. A schema is named as schema or catalog.schema."),
        }
    }

    pub(super) async fn resolve(&self, name: &Name) -> Result<Resolved> {
        let ours = match &name.0[..] {
            [format, path] if format.eq_ignore_ascii_case("delta") => {
                return Ok(Resolved::Delta(TableRef::Path(Location::parse(path)?)));
            }
            [table] => self.current_schema().table(table),
            [schema, table] => SchemaName::new(&self.current_schema().catalog, schema).table(table),
            [catalog, schema, table] => SchemaName::new(catalog, schema).table(table),
            _ => bail!(
                Syntax,
                "{name} has too many parts. A table is named as table, schema.table or catalog.schema.table."
            ),
        };
        Ok(match (self.host_table(name).await?, &name.0[..]) {
            (Some((reference, provider)), _) => Resolved::Host(reference, provider),
            (None, [format, path]) if path.contains(['/', '.']) || format.eq_ignore_ascii_case("parquet") => {
                Resolved::OtherFormat(format.clone())
            }
            (None, _) => Resolved::Delta(TableRef::Name(ours)),
        })
    }

    /// For a statement that works on Delta tables alone.
    pub(super) async fn delta_ref(&self, name: &Name) -> Result<TableRef> {
        match self.resolve(name).await? {
            Resolved::Delta(reference) => Ok(reference),
            Resolved::Host(_, _) => {
                bail!(
                    Unsupported,
                    "{name} belongs to this session and is no Delta table. For the warehouse's table, give its full name."
                )
            }
            Resolved::OtherFormat(format) => bail!(
                Unsupported,
                "{name} is in the format {format}, and this statement takes a Delta table."
            ),
        }
    }

    /// For a statement that changes the catalog's record of a table.
    pub(super) async fn table_name(&self, name: &Name) -> Result<TableName> {
        match self.delta_ref(name).await? {
            TableRef::Name(name) => Ok(name),
            TableRef::Path(path) => {
                bail!(
                    Unsupported,
                    "This statement takes a table's name. Give {path} one with CREATE TABLE … USING DELTA LOCATION."
                )
            }
        }
    }

    pub(super) async fn open(&mut self, reference: &TableRef) -> Result<Table> {
        if let Some(table) = self.tables.get(reference) {
            return Ok(table.clone());
        }
        let table = Table::open(&self.scope.warehouse.lake, reference).await?;
        self.tables.insert(reference.clone(), table.clone());
        Ok(table)
    }

    async fn host_table(&self, name: &Name) -> Result<Option<(TableReference, Arc<dyn TableProvider>)>> {
        let defaults = &self.host.config_options().catalog;
        let (catalog, schema, table) = match &name.0[..] {
            [table] => (&defaults.default_catalog, &defaults.default_schema, table),
            [schema, table] => (&defaults.default_catalog, schema, table),
            [catalog, schema, table] => (catalog, schema, table),
            _ => return Ok(None),
        };
        let spelled = |names: Vec<String>, name: &String| match names.contains(name) {
            true => name.clone(),
            false => names
                .into_iter()
                .find(|known| known.to_lowercase() == name.to_lowercase())
                .unwrap_or_else(|| name.to_lowercase()),
        };
        let catalogs = self.host.catalog_list();
        let catalog = spelled(catalogs.catalog_names(), catalog);
        let Some(schemas) = catalogs.catalog(&catalog).filter(|_| catalog != SchemaName::default().catalog)
        else {
            return Ok(None);
        };
        let schema = spelled(schemas.schema_names(), schema);
        let Ok(tables) =
            self.host.schema_for_ref(TableReference::full(catalog.as_str(), schema.as_str(), ""))
        else {
            return Ok(None);
        };
        let table = spelled(tables.table_names(), table);
        Ok(tables
            .table(&table)
            .await?
            .map(|provider| (TableReference::full(catalog, schema, table), provider)))
    }
}
