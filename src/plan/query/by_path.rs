//! ``parquet.`path` ``, ``csv.`path` `` and ``json.`path` `` in a query.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, TableReference};
use datafusion::logical_expr::{CreateExternalTable, LogicalPlan};
use lakeshift_core::import::ImportSource;

use super::scan_as;
use crate::error::{Result, bail};
use crate::plan::Planner;
use crate::provider::{DeltaTable, PlainFiles, plain_files};
use crate::sql::Name;

impl Planner<'_> {
    pub(super) async fn scan_files(&self, name: &Name, format: &str) -> Result<LogicalPlan> {
        let (path, format, zone) = (&name.0[1], format.to_lowercase(), self.scope.settings().time_zone);
        let provider: Arc<dyn TableProvider> = match self.import_source(name)? {
            Some(source @ ImportSource::Parquet(_)) => {
                self.may_read_files(&source.root()).await?;
                Arc::new(DeltaTable::new(self.scope.warehouse.import(&source).await?.for_query().await?)?)
            }
            Some(ImportSource::Iceberg(_)) => {
                bail!(
                    Unsupported,
                    "An Iceberg table cannot stand in a query. Query a SHALLOW CLONE of it, which copies no data."
                )
            }
            None if ["csv", "json"].contains(&format.as_str()) => {
                self.may_list(path).await?;
                self.lend_stores(std::slice::from_ref(path))?;
                let command = CreateExternalTable::builder(
                    "files",
                    path,
                    format.to_uppercase(),
                    Arc::new(DFSchema::empty()),
                );
                plain_files(self.host, PlainFiles::open(self.host, command.build(), zone).await?, zone)?
            }
            None => {
                bail!(Unsupported, "A path in a query follows delta, parquet, csv or json, and not {format}.")
            }
        };
        let number = self.shared.materialized.fetch_add(1, Ordering::Relaxed);
        scan_as(&format!("{name} {number}"), provider, TableReference::partial(format, path.to_lowercase()))
    }
}
