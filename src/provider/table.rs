//! One version of a Delta table, or the changes up to it, as a table that DataFusion can scan.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, not_impl_err};
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use lakeshift_core::delta::data::change_feed::{ChangedFile, change_type_field};
use lakeshift_core::delta::{Column, Output, Snapshot, TableSchema};
use lakeshift_core::operations::change_rows::Scanned;

use super::pruning::Pruner;
use super::scan::{DeltaScanExec, ScanFile, Wanted};
use crate::error::bail;

/// The columns that say where a row is: its file's number, its position and its row id.
const LOCATOR: [&str; 3] = ["lakeshift file", "lakeshift position", "lakeshift row id"];

#[derive(Debug)]
pub(crate) struct DeltaTable {
    snapshot: Snapshot,
    schema: TableSchema,
    rows: Content,
    /// The columns that follow the table's own.
    extra: Vec<FieldRef>,
}

#[derive(Debug)]
enum Content {
    Live,
    Located(Arc<Scanned>),
    Changed(Vec<ChangedFile>),
}

impl DeltaTable {
    pub fn new(snapshot: Snapshot) -> crate::Result<Self> {
        Self::with(snapshot, Content::Live, Vec::new())
    }

    /// The live rows with their [`LOCATOR`]. Each scan tells `scanned` which files it takes.
    pub fn located(snapshot: Snapshot, scanned: Arc<Scanned>) -> crate::Result<Self> {
        let extra = LOCATOR.map(|name| Field::new(name, DataType::Int64, true).into());
        Self::with(snapshot, Content::Located(scanned), extra.into())
    }

    pub fn changes(snapshot: Snapshot, files: Vec<ChangedFile>) -> crate::Result<Self> {
        let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        let commit = [
            Field::new("_commit_version", DataType::Int64, true),
            Field::new("_commit_timestamp", time, true),
        ];
        let extra = [change_type_field()].into_iter().chain(commit.map(Arc::new)).collect();
        Self::with(snapshot, Content::Changed(files), extra)
    }

    fn with(snapshot: Snapshot, rows: Content, extra: Vec<FieldRef>) -> crate::Result<Self> {
        let schema = snapshot.definition.schema()?;
        if let Some(taken) = extra.iter().find(|field| schema.position(field.name()).is_some()) {
            bail!(Unsupported, "This statement needs the column name {:?} for itself.", taken.name());
        }
        Ok(Self { snapshot, schema, rows, extra })
    }

    /// The files that may hold matching rows, and the number of the others.
    async fn files(&self, pruner: &Arc<Pruner>) -> crate::Result<(Vec<ScanFile>, usize)> {
        let constant = |index: usize, value: ArrayRef| Output::Constant(self.extra[index].clone(), value);
        let number =
            |index: usize, value: Option<i64>| constant(index, Arc::new(Int64Array::from(vec![value])));
        if let Content::Changed(files) = &self.rows {
            let file = |ChangedFile { add, within, change_type, version, time }: ChangedFile| {
                let change_type = match change_type {
                    Some(text) => constant(0, Arc::new(StringArray::from(vec![text]))),
                    None => Output::Column(Column::unmapped(&self.extra[0])),
                };
                let time =
                    TimestampMicrosecondArray::from(vec![time.saturating_mul(1000)]).with_timezone("UTC");
                let extra =
                    vec![change_type, number(1, Some(version.cast_signed())), constant(2, Arc::new(time))];
                ScanFile { add, within, extra }
            };
            let kept: Vec<_> =
                files.iter().filter(|file| pruner.keeps(&file.add)).cloned().map(file).collect();
            let skipped = files.len() - kept.len();
            return Ok((kept, skipped));
        }

        let (mut kept, mut skipped, mut files) = (Vec::new(), 0, self.snapshot.files());
        while let Some(mut adds) = files.next().await? {
            let before = adds.len();
            pruner.retain_files(&mut adds);
            skipped += before - adds.len();
            kept.extend(adds);
        }
        let Content::Located(scanned) = &self.rows else {
            let file = |add| ScanFile { add, within: None, extra: Vec::new() };
            return Ok((kept.into_iter().map(file).collect(), skipped));
        };
        let pruner = pruner.clone();
        let numbers = scanned.record(&kept, Box::new(move |add| Ok(pruner.keeps(add))));
        let tracking = self.snapshot.definition.row_tracking_fields();
        let row_id = tracking.first().cloned().map_or_else(|| number(2, None), Output::RowId);
        let file = |(add, file)| {
            let extra = vec![number(0, Some(file)), Output::Position(self.extra[1].clone()), row_id.clone()];
            ScanFile { add, within: None, extra }
        };
        Ok((kept.into_iter().zip(numbers).map(file).collect(), skipped))
    }
}

#[async_trait]
impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new([&self.schema.arrow().fields()[..], &self.extra].concat()))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters skip only what is cheap to skip. DataFusion applies them again.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let pruner = Arc::new(Pruner::new(session, &self.schema, self.snapshot.log.zone, filters));
        let all = self.schema();
        let (files, skipped) = self.files(&pruner).await?;
        let projection = projection.cloned().unwrap_or_else(|| (0..all.fields().len()).collect());
        let schema = Arc::new(all.project(&projection)?);
        let (columns, limit) = (DFSchema::try_from(schema.clone())?, limit.filter(|_| filters.is_empty()));
        let filters = filters.iter().filter(|filter| !filter.is_volatile());
        let filters = filters.filter_map(|filter| {
            session.create_physical_expr(unnormalize_col(filter.clone()), &columns).ok()
        });
        let wanted = Wanted { schema, projection, filters: filters.collect(), limit };
        let partitions = session.config().target_partitions();
        Ok(Arc::new(DeltaScanExec::new(&self.snapshot, files, skipped, wanted, pruner, partitions)))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        _: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        not_impl_err!(
            "Write to a Delta table with a statement that starts with INSERT, through lakeshift_sql."
        )
    }
}
