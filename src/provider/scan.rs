//! The physical operator that reads a Delta table's files.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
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
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::delta::{Add, DataFile, DeletionVector, Log, Output, Snapshot, Version};

use super::pruning::Pruner;

/// Below this much work, a file is not split and a table is read in one piece, in the order of its writes.
const SMALLEST_SHARE: u64 = 16 << 20;

/// What opening a file costs, in bytes of reading.
const OPENING_COST: u64 = 256 << 10;

/// Files that are opened ahead of the one being read, to hide a store's latency.
const READ_AHEAD: usize = 8;

#[derive(Debug)]
pub(super) struct ScanFile {
    pub add: Add,
    /// If set, only the rows that this vector names are read.
    pub within: Option<DeletionVector>,
    /// The values of the columns that follow the table's own.
    pub extra: Vec<Output>,
}

/// One of `parts` equal runs of a file's row groups.
#[derive(Clone, Debug)]
struct Piece {
    file: Arc<ScanFile>,
    part: usize,
    parts: usize,
}

#[derive(Clone, Debug)]
pub(super) struct DeltaScanExec {
    reader: Arc<Reader>,
    version: Version,
    files: usize,
    skipped: usize,
    rows: Option<u64>,
    partitions: Arc<[Vec<Piece>]>,
    late_filter: Option<Arc<LateFilter>>,
    properties: Arc<PlanProperties>,
}

#[derive(Debug)]
struct Reader {
    log: Log,
    schema: SchemaRef,
    projection: Vec<usize>,
    pruner: Arc<Pruner>,
}

/// A filter that is filled in while the query runs, such as the range of the keys on a join's other side. It is how
/// a `MERGE` reads only the files that its source can match.
#[derive(Debug)]
struct LateFilter {
    filter: Arc<dyn PhysicalExpr>,
    /// With the generation of the filter that it was made from.
    pruner: Mutex<Option<(u64, Arc<Pruner>)>>,
}

impl LateFilter {
    fn pruner(&self, reader: &Reader) -> Arc<Pruner> {
        let (generation, mut cached) =
            (snapshot_generation(&self.filter), self.pruner.lock().unwrap_or_else(PoisonError::into_inner));
        cached.take_if(|(made_from, _)| *made_from != generation);
        let make = || reader.pruner.at_run_time(reader.schema.clone(), self.filter.clone());
        cached.get_or_insert_with(|| (generation, make().into())).1.clone()
    }
}

impl DeltaScanExec {
    /// `columns` is the schema of the result, and each column's index among the table's own and the extra ones.
    pub fn new(
        snapshot: &Snapshot,
        mut files: Vec<ScanFile>,
        skipped: usize,
        (schema, projection): (SchemaRef, Vec<usize>),
        pruner: Arc<Pruner>,
        most_partitions: usize,
    ) -> Self {
        files.sort_by_key(|file| file.add.modification_time);
        let rows = files.iter().try_fold(0_u64, |sum, file| sum.checked_add(file.add.num_records()?));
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
            EquivalenceProperties::new(schema.clone()),
            Partitioning::UnknownPartitioning(count),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            reader: Arc::new(Reader { log: snapshot.log.clone(), schema, projection, pruner }),
            version: snapshot.version,
            files: file_count,
            skipped,
            rows,
            partitions: partitions.into(),
            late_filter: None,
            properties: properties.into(),
        }
    }
}

impl Reader {
    async fn open(
        self: Arc<Self>,
        Piece { file: scanned, part, parts }: Piece,
        late_filter: Option<Arc<LateFilter>>,
        batch_size: usize,
    ) -> crate::Result<BoxStream<'static, crate::Result<RecordBatch>>> {
        let ScanFile { add, within, extra } = &*scanned;
        let late = late_filter.map(|filter| filter.pruner(&self));
        if late.as_ref().is_some_and(|late| !late.keeps(add)) {
            return Ok(futures::stream::empty().boxed());
        }
        let table = &self.pruner.schema;
        let mut file = DataFile::open(&self.log, add, table.mapping).await?;
        if let Some(vector) = within {
            file = file.only(&vector.read(&self.log.storage, &self.log.root).await?);
        }
        let count = file.parquet.metadata().num_row_groups();
        let mut groups = (count * part / parts..count * (part + 1) / parts).collect();
        late.iter().chain([&self.pruner]).for_each(|pruner| pruner.retain_row_groups(&file, &mut groups));

        let output = |index: &usize| match table.columns.get(*index) {
            Some(column) => Output::Column(column.clone()),
            None => extra[index - table.columns.len()].clone(),
        };
        let batches =
            file.read(&self.projection.iter().map(output).collect::<Vec<_>>(), groups, batch_size)?;
        // An extra column may be stored under another name.
        let named = move |batch: crate::Result<RecordBatch>| {
            let (_, mut columns, rows) = batch?.into_parts();
            // Delta Spark stores a CHAR value as it was given, and pads it as it is read.
            for (values, index) in columns.iter_mut().zip(&self.projection) {
                if let Some(column) = self.pruner.schema.columns.get(*index) {
                    *values = column.lengths.pad(values)?;
                }
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
        };
        Ok(batches.err_into().map(named).boxed())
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
        apply_expression_roots(self.late_filter.iter().map(|late| &late.filter), visit)
    }

    /// Takes the filters that change at run time. They only skip files and row groups, so none counts as applied.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = offered.parent_filters.iter().map(|offer| offer.filter.clone());
        let late: Vec<_> = filters.filter(|filter| snapshot_generation(filter) != 0).collect();
        let result = FilterPushdownPropagation::all_unsupported(offered);
        let earlier = self.late_filter.iter().filter(|_| !late.is_empty()).map(|late| late.filter.clone());
        Ok(match conjunction_opt(earlier.chain(late.clone())) {
            Some(filter) => {
                let late_filter = Some(Arc::new(LateFilter { filter, pruner: Mutex::default() }));
                result.with_updated_node(Arc::new(Self { late_filter, ..self.clone() }) as _)
            }
            None => result,
        })
    }

    /// Never exact, so that no answer comes from the log's counts in place of the files.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let share = arguments.partition().map_or(1, |_| self.partitions.len());
        let rows = self.rows.map_or(Precision::Absent, |rows| Precision::Inexact(rows as usize / share));
        Ok(Statistics::new_unknown(&self.schema()).with_num_rows(rows).into())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (reader, batch_size) = (self.reader.clone(), context.session_config().batch_size());
        let late_filter = self.late_filter.clone();
        let pieces = futures::stream::iter(self.partitions.get(partition).cloned().unwrap_or_default());
        let batches = pieces
            .map(move |piece| reader.clone().open(piece, late_filter.clone(), batch_size))
            .buffered(READ_AHEAD)
            .try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.err_into())))
    }
}
