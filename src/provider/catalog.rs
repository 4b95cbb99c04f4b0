//! Lets plain DataFusion calls, such as `SessionContext::table`, read the warehouse's tables by their full names.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::datasource::TableType;
use datafusion::execution::context::SessionContext;
use lakeshift_core::catalog::{Part, Privilege, Right, SchemaName, Securable};
use lakeshift_core::delta::Access;
use lakeshift_core::table::{Table, TableRef};
use lakeshift_core::warehouse::Warehouse;

use super::DeltaTable;
use crate::error::{Result, bail, error};

type Names = BTreeMap<SchemaName, Vec<String>>;

/// A table is looked up anew for each query. The lists of names are read when DataFusion first asks for them, and kept
/// until a statement may have changed them.
#[derive(Clone, Debug)]
pub(crate) struct Catalogs {
    warehouse: Warehouse,
    names: Arc<Mutex<Option<Arc<Names>>>>,
}

impl Catalogs {
    pub fn new(warehouse: Warehouse) -> Self {
        Self { warehouse, names: Arc::default() }
    }

    /// Forgets the names, and registers each catalog whose name the session has not taken for one of its own.
    pub async fn refresh(&self, context: &SessionContext) -> Result<()> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (known, user) = (self.warehouse.catalog.excerpt(&Part::Catalogs).await?, &self.warehouse.user);
        for name in known.catalogs.iter().map(|catalog| catalog.name.clone()) {
            let wanted =
                name == SchemaName::default().catalog || known.shows(user, &Securable::Catalog(name.clone()));
            if wanted && context.catalog(&name).is_none() {
                context
                    .register_catalog(name.clone(), Arc::new(WarehouseCatalog { all: self.clone(), name }));
            }
        }
        Ok(())
    }

    /// DataFusion neither waits for the names nor takes an error. The caller's thread may be its runtime's only one, so
    /// they are read on another.
    fn names(&self) -> Arc<Names> {
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        if names.is_none() {
            match std::thread::scope(|threads| threads.spawn(|| self.read_names()).join()) {
                Ok(Ok(read)) => *names = Some(read.into()),
                Ok(Err(error)) => tracing::warn!("the tables cannot be listed: {error}"),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        names.clone().unwrap_or_default()
    }

    fn read_names(&self) -> Result<Names> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| error!(Internal, "Cannot start a runtime: {error}."))?;
        let (catalog, user) = (&self.warehouse.catalog, &self.warehouse.user);
        let directory = runtime.block_on(async { catalog.with_own_connections().directory().await })?;
        let schemas = directory.schemas.iter().map(|schema| &schema.name);
        let schemas = schemas.filter(|name| directory.shows(user, &Securable::Schema((*name).clone())));
        let mut names: Names = schemas.map(|name| (name.clone(), Vec::new())).collect();
        for table in directory.tables.iter().filter(|table| directory.shows(user, &(*table).into())) {
            names.entry(table.name.schema.clone()).or_default().push(table.name.table.clone());
        }
        Ok(names)
    }

    /// DataFusion's own planner comes this way, so the check of `plan::access` is made here too.
    async fn open(&self, schema: &SchemaName, table: &str) -> Result<Option<DeltaTable>> {
        let (warehouse, name) = (&self.warehouse, schema.table(table));
        warehouse.refresh_routes().await?;
        Box::pin(warehouse.mirror_table(&name)).await?;
        let directory = warehouse.catalog.excerpt(&Part::Table(name.clone())).await?;
        let Some(securable) = directory.find(&name) else { return Ok(None) };
        directory.require(&warehouse.user, Right::Privilege(Privilege::Select), &securable)?;
        if matches!(securable, Securable::Table { is_view: true, .. }) {
            bail!(
                Unsupported,
                "{name} is a view, whose query only lakeshift can plan. Read it with lakeshift_sql."
            );
        }
        DeltaTable::new(Table::open(warehouse, &TableRef::Name(name)).await?.as_of(None, Access::Read).await?)
            .map(Some)
    }
}

#[derive(Debug)]
pub(crate) struct WarehouseCatalog {
    all: Catalogs,
    name: String,
}

impl CatalogProvider for WarehouseCatalog {
    fn schema_names(&self) -> Vec<String> {
        let names = self.all.names();
        names.keys().filter(|name| name.catalog == self.name).map(|name| name.schema.clone()).collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(WarehouseSchema { all: self.all.clone(), name: SchemaName::new(&self.name, name) }))
    }
}

#[derive(Debug)]
struct WarehouseSchema {
    all: Catalogs,
    name: SchemaName,
}

#[async_trait]
impl SchemaProvider for WarehouseSchema {
    fn table_names(&self) -> Vec<String> {
        self.all.names().get(&self.name).cloned().unwrap_or_default()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().contains(&name.to_lowercase())
    }

    async fn table_type(&self, name: &str) -> datafusion::error::Result<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        Ok(self.all.open(&self.name, name).await?.map(|table| Arc::new(table) as _))
    }
}
