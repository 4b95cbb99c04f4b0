//! The physical operator that reads a Delta table's files.
//!
//! `reader` reads one file, `row_filter` finds its few matching rows first, and `fields` which fields of a struct are used.

mod fields;
mod reader;
mod row_filter;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::conjunction_opt;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, apply_expression_roots};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
    replace_children_if_necessary,
};
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::delta::{Snapshot, Version};

use self::fields::UsedFields;
pub(super) use self::fields::uses_any;
pub(super) use self::reader::ScanFile;
use self::reader::{Counters, LateFilter, Piece, Reader};
use super::pruning::Pruner;

/// Below this much work, a file is not split and a table is read in one piece, in the order of its writes.
const SMALLEST_SHARE: u64 = 16 << 20;

/// What opening a file costs, in bytes of reading.
const OPENING_COST: u64 = 256 << 10;

/// Files that are opened ahead of the one being read, to hide a store's latency.
const READ_AHEAD: usize = 8;

/// Beyond these, estimating the range of each column would cost more than it is worth.
const MOST_FILES_FOR_RANGES: usize = 1000;
const MOST_COLUMNS_FOR_RANGES: usize = 32;

/// What a query asks of a table.
pub(super) struct Wanted {
    pub schema: SchemaRef,
    /// Each column's index among the table's own and the extra ones.
    pub projection: Vec<usize>,
    /// Over `schema`.
    pub filters: Vec<Arc<dyn PhysicalExpr>>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct DeltaScanExec {
    reader: Arc<Reader>,
    version: Version,
    files: usize,
    skipped: usize,
    rows: Option<u64>,
    partitions: Arc<[Vec<Piece>]>,
    ranges: Option<Vec<ColumnStatistics>>,
    metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
}

impl DeltaScanExec {
    pub fn new(
        snapshot: &Snapshot,
        mut files: Vec<ScanFile>,
        skipped: usize,
        wanted: Wanted,
        pruner: Arc<Pruner>,
        most_partitions: usize,
    ) -> Self {
        files.sort_by_key(|file| file.add.modification_time);
        let rows = files.iter().try_fold(0_u64, |sum, file| sum.checked_add(file.add.num_records()?));
        let is_small =
            files.len() <= MOST_FILES_FOR_RANGES && wanted.projection.len() <= MOST_COLUMNS_FOR_RANGES;
        let ranges = is_small.then(|| {
            pruner.ranges(&Vec::from_iter(files.iter().map(|file| file.add.clone())), &wanted.projection)
        });
        let work = files
            .iter()
            .fold(0_u64, |sum, file| sum.saturating_add(file.add.size).saturating_add(OPENING_COST));
        let count = (work.div_ceil(SMALLEST_SHARE) as usize).clamp(1, most_partitions.max(1));
        let share = work.div_ceil(count as u64).max(1);

        let (mut partitions, mut loads) = (vec![Vec::new(); count], vec![0_u64; count]);
        let file_count = files.len();
        for file in files.into_iter().map(Arc::new) {
            let (size, parts) = (file.add.size, (file.add.size.div_ceil(share) as usize).clamp(1, count));
            for part in 0..parts {
                let lightest = (0..count).min_by_key(|index| loads[*index]).unwrap_or(0);
                loads[lightest] =
                    loads[lightest].saturating_add(size / parts as u64).saturating_add(OPENING_COST);
                partitions[lightest].push(Piece { file: file.clone(), part, parts });
            }
        }

        let properties = PlanProperties::new(
            EquivalenceProperties::new(wanted.schema.clone()),
            Partitioning::UnknownPartitioning(count),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            reader: Reader::new(snapshot.log.clone(), wanted, pruner).into(),
            version: snapshot.version,
            files: file_count,
            skipped,
            rows,
            partitions: partitions.into(),
            ranges,
            metrics: ExecutionPlanMetricsSet::new(),
            properties: properties.into(),
        }
    }

    /// The same scan, which gives these columns of strings as dictionaries, if it can.
    pub fn with_dictionaries(&self, columns: &[usize]) -> Option<Self> {
        let reader = self.reader.with_dictionaries(columns)?;
        let properties = PlanProperties::clone(&self.properties)
            .with_eq_properties(EquivalenceProperties::new(reader.schema.clone()));
        Some(Self { reader: reader.into(), ranges: None, properties: properties.into(), ..self.clone() })
    }

    fn with_reader(&self, change: impl FnOnce(&mut Reader)) -> Arc<dyn ExecutionPlan> {
        let mut scan = self.clone();
        change(Arc::make_mut(&mut scan.reader));
        Arc::new(scan)
    }
}

impl DisplayAs for DeltaScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeltaScanExec: version={}, files={}, skipped={}", self.version, self.files, self.skipped)
    }
}

impl ExecutionPlan for DeltaScanExec {
    fn name(&self) -> &str {
        "DeltaScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.reader.late_filter.iter().map(|late| &late.filter), visit)
    }

    /// Takes the filters that change at run time. They skip only what is cheap to skip, so none counts as applied.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = offered.parent_filters.iter().map(|offer| offer.filter.clone());
        let late: Vec<_> = filters.filter(|filter| snapshot_generation(filter) != 0).collect();
        let result = FilterPushdownPropagation::all_unsupported(offered);
        let earlier =
            self.reader.late_filter.iter().filter(|_| !late.is_empty()).map(|late| late.filter.clone());
        Ok(match conjunction_opt(earlier.chain(late.clone())) {
            Some(filter) => result.with_updated_node(
                self.with_reader(|reader| reader.late_filter = Some(LateFilter::new(filter).into())),
            ),
            None => result,
        })
    }

    /// The projection stays. A struct that it takes only some fields of gets nulls in the others, which are not read.
    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let fields = UsedFields::of(projection.expr().iter().map(|column| &column.expr));
        if fields == self.reader.fields {
            return Ok(None);
        }
        let scan = self.with_reader(|reader| reader.fields = fields);
        replace_children_if_necessary(Arc::new(projection.clone()), vec![scan]).map(Some)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// Never exact, so that no answer comes from the log's counts in place of the files.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let share = arguments.partition().map_or(1, |_| self.partitions.len());
        let rows = self.rows.map_or(Precision::Absent, |rows| Precision::Inexact(rows as usize / share));
        let mut statistics = Statistics::new_unknown(&self.schema()).with_num_rows(rows);
        if let Some(ranges) = &self.ranges {
            statistics.column_statistics.clone_from(ranges);
        }
        Ok(statistics.into())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (reader, batch_size) = (self.reader.clone(), context.session_config().batch_size());
        let (counters, baseline) =
            (Counters::new(&self.metrics, partition), BaselineMetrics::new(&self.metrics, partition));
        let ahead = if reader.limit.is_some_and(|limit| limit <= batch_size) { 1 } else { READ_AHEAD };
        let pieces = futures::stream::iter(self.partitions.get(partition).cloned().unwrap_or_default());
        let batches = pieces
            .map(move |piece| reader.clone().open(piece, batch_size, counters.clone()))
            .buffered(ahead)
            .try_flatten()
            .map_ok(move |batch| batch.record_output(&baseline));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.err_into())))
    }
}
