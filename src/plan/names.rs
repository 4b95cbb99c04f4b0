//! What a name in a statement refers to.

use std::sync::{Arc, PoisonError};

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use lakeshift_core::catalog::{Part, SchemaName, Securable, TableEntry, TableName, ViewEntry};
use lakeshift_core::foreign::{Entry, Format};
use lakeshift_core::import::{IcebergTable, ImportSource, ParquetFolder};
use lakeshift_core::storage::Location;
use lakeshift_core::table::{Table, TableRef};

use super::Planner;
use crate::error::{Error, Result, bail, error};
use crate::exec::{TemporaryView, ViewRows};
use crate::plan::system_tables::SystemTable;
use crate::provider::WarehouseCatalog;
use crate::sql::{Name, Namespace, Object};

pub(super) enum Resolved {
    Delta(TableRef),
    View(Box<ViewEntry>),
    /// It hides whatever else has its name.
    Temporary(Arc<TemporaryView>),
    System(SystemTable),
    /// A table or view of the app's own session. It hides the warehouse's of the same name.
    Host(TableReference, Arc<dyn TableProvider>),
    /// Files that are named like ``parquet.`path` ``.
    OtherFormat(String),
    /// A table of a foreign catalog that is not a Delta table.
    Foreign(TableName, Box<Entry>),
}

/// Which temporary views the names in a text can mean.
#[derive(Default)]
pub(super) enum Sight {
    /// In a statement.
    #[default]
    All,
    /// In the query of the last of these views, each of which is read by the one before.
    Temporary(Vec<Arc<TemporaryView>>),
    /// In a stored view, which has to mean the same in every session.
    Stored,
    /// In one that is about to be stored. Its author would not expect a name to mean the table behind a temporary view.
    ToStore,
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

    pub(super) fn schema_or_current(&self, name: Option<&Name>) -> Result<SchemaName> {
        name.map_or_else(|| Ok(self.current_schema()), |name| self.schema_name(name))
    }

    /// It need not exist.
    pub(super) async fn namespace(&self, namespace: &Namespace) -> Result<Securable> {
        match namespace {
            Namespace::Catalog(name) => Ok(Securable::Catalog(name.clone())),
            Namespace::Schema(name) => self.schema_name(name).map(Securable::Schema),
            Namespace::Either(name) => {
                let schema = self.schema_name(name)?;
                let directory = self.excerpt(Part::Schema(schema.clone())).await?;
                let is_catalog = name.0.len() == 1
                    && directory.schema(&schema).is_err()
                    && directory.catalog(&schema.schema).is_ok();
                Ok(if is_catalog { Securable::Catalog(schema.schema) } else { Securable::Schema(schema) })
            }
        }
    }

    /// It has to exist.
    pub(super) async fn securable(&self, object: &Object) -> Result<Securable> {
        if let Object::Table(name) = object {
            self.resolve(name).await?;
        }
        match object {
            Object::Namespace(namespace) => {
                let securable = self.namespace(namespace).await?;
                Ok(self
                    .excerpt(Part::about(&securable))
                    .await?
                    .check_namespace(&securable)
                    .map(|()| securable)?)
            }
            Object::Location(name) => Ok(self
                .excerpt(Part::Locations)
                .await?
                .location(name)
                .map(|_| Securable::Location(name.clone()))?),
            Object::Table(name) => {
                let name = self.table_or_view_name(name).await?;
                let directory = self.excerpt(Part::Table(name.clone())).await?;
                directory.schema(&name.schema)?;
                Ok(directory.find(&name).ok_or_else(|| name.not_found())?)
            }
        }
    }

    /// The old and the new full name. As in Spark, a new name without a schema stays in the old one's.
    pub(super) async fn renaming(&self, from: &Name, to: &Name) -> Result<(TableName, TableName)> {
        let from = self.table_or_view_name(from).await?;
        let to = match &to.0[..] {
            [table] => from.schema.table(table),
            _ => self.table_or_view_name(to).await?,
        };
        Ok((from, to))
    }

    async fn table_or_view_name(&self, name: &Name) -> Result<TableName> {
        match self.resolve(name).await? {
            Resolved::View(view) => Ok(view.name),
            _ => self.table_name(name).await,
        }
    }

    pub(super) async fn resolve(&self, name: &Name) -> Result<Resolved> {
        if let Some(view) = self.temporary_view(name)? {
            return Ok(Resolved::Temporary(view));
        }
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
            (None, _) if let Some(table) = SystemTable::named(&ours) => Resolved::System(table),
            (None, _) if let Some(entry) = self.mirror_table(&ours).await? => {
                Resolved::Foreign(ours, entry.into())
            }
            (None, _) => match self.scope.warehouse.catalog.view(&ours).await? {
                Some(view) => Resolved::View(view.into()),
                None => Resolved::Delta(TableRef::Name(ours)),
            },
        })
    }

    pub(super) fn temporary_view(&self, name: &Name) -> Result<Option<Arc<TemporaryView>>> {
        let [short] = &name.0[..] else { return Ok(None) };
        let short = short.to_lowercase();
        let found = self.scope.temporary_views().get(&short).cloned();
        match &self.sight {
            Sight::All => Ok(found),
            Sight::Temporary(views)
                if let Some(ViewRows::Query(query)) = views.last().map(|view| &view.rows)
                    && query.temporary_names.contains(&short) =>
            {
                found.map(Some).ok_or_else(|| error!(TableNotFound, "The temporary view {name} is gone."))
            }
            Sight::ToStore if found.is_some() => bail!(
                InvalidQuery,
                "A stored view cannot read the temporary view {name}, which ends with this session. Make both \
                 temporary or both stored, or give the full name of a table."
            ),
            Sight::Temporary(_) | Sight::Stored | Sight::ToStore => Ok(None),
        }
    }

    /// The source, if the name is ``parquet.`path` `` or ``iceberg.`path` ``. A schema may be called `iceberg` too.
    pub(super) fn import_source(&self, name: &Name) -> Result<Option<ImportSource>> {
        Ok(match &name.0[..] {
            [format, path] if format.eq_ignore_ascii_case("parquet") => {
                let root = Location::parse(path)?;
                Some(ImportSource::Parquet(ParquetFolder {
                    root,
                    partitioned_by: Vec::new(),
                    with_statistics: true,
                }))
            }
            [format, path] if format.eq_ignore_ascii_case("iceberg") && path.contains(['/', '.']) => {
                Some(ImportSource::Iceberg(IcebergTable { path: Location::parse(path)? }))
            }
            _ => None,
        })
    }

    /// For a statement that works on Delta tables alone.
    pub(super) async fn delta_ref(&self, name: &Name) -> Result<TableRef> {
        match self.resolve(name).await? {
            Resolved::Delta(reference) => Ok(reference),
            Resolved::View(view) => bail!(
                Unsupported,
                "{} is a view, and this statement takes a table. A view has DROP VIEW and ALTER VIEW.",
                view.name
            ),
            Resolved::Temporary(_) => bail!(
                Unsupported,
                "{name} is a temporary view, which this statement cannot take. If you mean {}, give that full name.",
                self.current_schema().table(&name.0[0])
            ),
            Resolved::System(table) => {
                bail!(Unsupported, "{} is a system table, which can only be queried.", table.name)
            }
            Resolved::Host(_, _) => bail!(
                Unsupported,
                "{name} belongs to this session and is no Delta table. For the warehouse's table, give its full name."
            ),
            Resolved::Foreign(name, entry) => Err(not_delta(&name, &entry)),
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
            TableRef::Path(path) => bail!(
                Unsupported,
                "This statement takes a table's name. Give {path} one with CREATE TABLE … USING DELTA LOCATION."
            ),
        }
    }

    /// The table that a name means now. A statement keeps to it, whatever has the name by the time that it runs.
    pub(super) async fn entry(&self, name: &Name) -> Result<TableEntry> {
        Ok(Table::entry(&self.scope.warehouse, &self.table_name(name).await?).await?)
    }

    pub(super) async fn find_entry(&self, name: &TableName) -> Result<Option<TableEntry>> {
        Ok(self.scope.warehouse.catalog.table(name).await?)
    }

    /// The same for a table that may be given by its path, or be yet to make.
    pub(super) async fn entry_if_any(&self, table: &TableRef) -> Result<Option<TableEntry>> {
        match table {
            TableRef::Name(name) => self.find_entry(name).await,
            TableRef::Path(_) => Ok(None),
        }
    }

    /// The newest version of the Delta table that a name means.
    pub(super) async fn table(&mut self, name: &Name) -> Result<Table> {
        self.open(&self.delta_ref(name).await?).await
    }

    pub(super) async fn open(&mut self, reference: &TableRef) -> Result<Table> {
        if let Some(table) = self.tables.get(reference) {
            // It may have been read with the rights of a view's owner.
            let mut table = table.clone();
            table.snapshot.log.storage = self.scope.warehouse.storage.clone();
            return Ok(table);
        }
        let table = Table::open(&self.scope.warehouse, reference).await?;
        self.tables.insert(reference.clone(), table.clone());
        Ok(table)
    }

    async fn host_table(&self, name: &Name) -> Result<Option<(TableReference, Arc<dyn TableProvider>)>> {
        let defaults = &self.host.config_options().catalog;
        let (catalog, schema, table) = match &name.0[..] {
            // A view has to mean the same in every session.
            _ if !self.within.is_empty() => return Ok(None),
            [table] => (&defaults.default_catalog, &defaults.default_schema, table),
            [schema, table] => (&defaults.default_catalog, schema, table),
            [catalog, schema, table] => (catalog, schema, table),
            _ => return Ok(None),
        };
        let spelled = |names: Vec<String>, name: &String| {
            let lower = name.to_lowercase();
            match names.contains(name) {
                true => name.clone(),
                false => names.into_iter().find(|known| known.to_lowercase() == lower).unwrap_or(lower),
            }
        };
        let catalogs = self.host.catalog_list();
        let catalog = spelled(catalogs.catalog_names(), catalog);
        let Some(schemas) =
            catalogs.catalog(&catalog).filter(|found| found.downcast_ref::<WarehouseCatalog>().is_none())
        else {
            return Ok(None);
        };
        let schema = spelled(schemas.schema_names(), schema);
        let within = TableReference::full(catalog.as_str(), schema.as_str(), "");
        let Ok(tables) = self.host.schema_for_ref(within) else { return Ok(None) };
        let table = spelled(tables.table_names(), table);
        let provider = tables.table(&table).await?;
        Ok(provider.map(|provider| (TableReference::full(catalog, schema, table), provider)))
    }
}

pub(super) fn not_delta(name: &TableName, entry: &Entry) -> Error {
    match entry.format() {
        Format::Other(format) => error!(
            Unsupported,
            "{name} has the format {format}. Of a foreign catalog, lakeshift uses Delta tables and clones Parquet and Iceberg tables."
        ),
        format => {
            let kind = if format == Format::Iceberg { "an Iceberg" } else { "a Parquet" };
            error!(
                Unsupported,
                "{name} is {kind} table. lakeshift can only CLONE it, which makes a Delta table with its rows."
            )
        }
    }
}
