//! One version of a Delta table, as a table that DataFusion can scan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::not_impl_err;
use datafusion::datasource::TableType;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;

use super::pruning::Pruner;
use super::scan::DeltaScanExec;
use crate::delta::{Output, Snapshot, TableSchema};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct DeltaTable {
    snapshot: Snapshot,
    schema: TableSchema,
}

impl DeltaTable {
    pub fn new(snapshot: Snapshot) -> Result<Self> {
        Ok(Self { schema: snapshot.definition.schema()?, snapshot })
    }
}

#[async_trait]
impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        self.schema.arrow()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters only skip files and row groups. DataFusion applies them again to the rows.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let pruner = Pruner::new(session, &self.schema, filters);
        let (mut kept, mut skipped, mut files) = (Vec::new(), 0, self.snapshot.files());
        while let Some(mut adds) = files.next().await? {
            let before = adds.len();
            pruner.retain_files(&mut adds);
            skipped += before - adds.len();
            kept.extend(adds);
        }
        let all = || (0..self.schema.columns.len()).collect();
        let outputs = projection
            .cloned()
            .unwrap_or_else(all)
            .into_iter()
            .map(|index| Output::Column(self.schema.columns[index].clone()));
        let partitions = session.config().target_partitions();
        Ok(Arc::new(DeltaScanExec::new(&self.snapshot, kept, skipped, outputs.collect(), pruner, partitions)))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        _: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!(
            "Write to a Delta table with a statement that starts with INSERT, through lakeshift_sql."
        )
    }
}
