//! Lets plain DataFusion calls, such as `SessionContext::table`, read the warehouse's tables by their full names.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::datasource::TableType;

use super::DeltaTable;
use crate::catalog::SchemaName;
use crate::delta::Access;
use crate::error::Result;
use crate::table::{Table, TableRef};
use crate::warehouse::Warehouse;

/// Table names by schema.
type Names = BTreeMap<String, Vec<String>>;

/// A table is looked up anew for each query. Only the lists of names are remembered, because DataFusion asks for
/// those without waiting.
#[derive(Clone, Debug)]
pub(crate) struct WarehouseCatalog {
    warehouse: Warehouse,
    name: String,
    names: Arc<RwLock<Names>>,
}

impl WarehouseCatalog {
    pub fn new(warehouse: Warehouse, name: &str) -> Self {
        Self { warehouse, name: name.to_owned(), names: Arc::default() }
    }

    pub async fn refresh(&self) -> Result<()> {
        let catalog = &self.warehouse.lake.catalog;
        let mut names: Names =
            catalog.schemas().await?.into_iter().map(|schema| (schema.name.schema, Vec::new())).collect();
        for table in catalog.tables().await? {
            names.entry(table.name.schema.schema).or_default().push(table.name.table);
        }
        *self.names.write().unwrap_or_else(PoisonError::into_inner) = names;
        Ok(())
    }

    fn names(&self) -> std::sync::RwLockReadGuard<'_, Names> {
        self.names.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CatalogProvider for WarehouseCatalog {
    fn schema_names(&self) -> Vec<String> {
        self.names().keys().cloned().collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(WarehouseSchema { catalog: self.clone(), name: SchemaName::new(&self.name, name) }))
    }
}

#[derive(Debug)]
struct WarehouseSchema {
    catalog: WarehouseCatalog,
    name: SchemaName,
}

#[async_trait]
impl SchemaProvider for WarehouseSchema {
    fn table_names(&self) -> Vec<String> {
        self.catalog.names().get(&self.name.schema).cloned().unwrap_or_default()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().contains(&name.to_lowercase())
    }

    async fn table_type(&self, name: &str) -> datafusion::error::Result<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        let reference = TableRef::Name(self.name.table(name));
        let Some(table) = Table::find(&self.catalog.warehouse.lake, &reference).await? else {
            return Ok(None);
        };
        Ok(Some(Arc::new(DeltaTable::new(table.as_of(None, Access::Read).await?)?)))
    }
}
