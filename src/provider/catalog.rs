//! Lets plain DataFusion calls, such as `SessionContext::table`, read the warehouse's tables by their full names.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::datasource::TableType;
use datafusion::execution::context::SessionContext;
use lakeshift_core::catalog::{Privilege, Right, SchemaName, Securable};
use lakeshift_core::delta::Access;
use lakeshift_core::table::{Table, TableRef};
use lakeshift_core::warehouse::Warehouse;

use super::DeltaTable;
use crate::error::{Result, bail};

/// A table is looked up anew for each query. Only the lists of names are remembered, because DataFusion asks for
/// those without waiting.
#[derive(Clone, Debug)]
pub(crate) struct Catalogs {
    warehouse: Warehouse,
    names: Arc<RwLock<BTreeMap<SchemaName, Vec<String>>>>,
}

impl Catalogs {
    pub fn new(warehouse: Warehouse) -> Self {
        Self { warehouse, names: Arc::default() }
    }

    /// Reads the names again, and registers each catalog whose name the session has not taken for one of its own.
    pub async fn refresh(&self, context: &SessionContext) -> Result<()> {
        let (directory, user) = (self.warehouse.catalog.directory().await?, &self.warehouse.user);
        let schemas = directory.schemas.iter().map(|schema| &schema.name);
        let schemas = schemas.filter(|name| directory.shows(user, &Securable::Schema((*name).clone())));
        let mut names: BTreeMap<_, Vec<_>> = schemas.map(|name| (name.clone(), Vec::new())).collect();
        for table in directory.tables.iter().filter(|table| directory.shows(user, &(*table).into())) {
            names.entry(table.name.schema.clone()).or_default().push(table.name.table.clone());
        }
        *self.names.write().unwrap_or_else(PoisonError::into_inner) = names;
        for name in directory.catalogs.iter().map(|catalog| catalog.name.clone()) {
            let wanted = name == SchemaName::default().catalog
                || directory.shows(user, &Securable::Catalog(name.clone()));
            if wanted && context.catalog(&name).is_none() {
                context
                    .register_catalog(name.clone(), Arc::new(WarehouseCatalog { all: self.clone(), name }));
            }
        }
        Ok(())
    }

    fn names(&self) -> std::sync::RwLockReadGuard<'_, BTreeMap<SchemaName, Vec<String>>> {
        self.names.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// DataFusion's own planner comes this way, so the check of `plan::access` is made here too.
    async fn open(&self, schema: &SchemaName, table: &str) -> Result<Option<DeltaTable>> {
        let (warehouse, name) = (&self.warehouse, schema.table(table));
        warehouse.refresh_routes().await?;
        Box::pin(warehouse.mirror_table(&name)).await?;
        // That spares the administrator a read of the whole catalog.
        if self.warehouse.is_administrator()
            && let Some(entry) = warehouse.catalog.table(&name).await?
        {
            return DeltaTable::new(Table::read(warehouse, entry).await?.as_of(None, Access::Read).await?)
                .map(Some);
        }
        let directory = warehouse.catalog.directory().await?;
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
