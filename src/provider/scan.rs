//! The physical operator that reads a Delta table's files.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::pruning::Pruner;
use crate::delta::{Add, DataFile, Log, Output, Snapshot, Version};
use crate::error::{Error, ErrorClass, Result};

/// Below this much work, a file is not split and a table is read in one piece, in the order of its writes.
const SMALLEST_SHARE: u64 = 16 << 20;

/// What opening a file costs, in bytes of reading.
const OPENING_COST: u64 = 256 << 10;

/// Files that are opened ahead of the one being read, to hide a store's latency.
const READ_AHEAD: usize = 8;

/// One of `parts` equal runs of a file's row groups.
#[derive(Clone, Debug)]
struct Piece {
    file: Arc<Add>,
    part: usize,
    parts: usize,
}

#[derive(Debug)]
pub(super) struct DeltaScanExec {
    reader: Arc<Reader>,
    version: Version,
    files: usize,
    skipped: usize,
    rows: Option<u64>,
    partitions: Vec<Vec<Piece>>,
    properties: Arc<PlanProperties>,
}

#[derive(Debug)]
struct Reader {
    log: Log,
    outputs: Vec<Output>,
    pruner: Pruner,
}

impl DeltaScanExec {
    pub fn new(
        snapshot: &Snapshot,
        mut files: Vec<Add>,
        skipped: usize,
        outputs: Vec<Output>,
        pruner: Pruner,
        most_partitions: usize,
    ) -> Self {
        files.sort_by_key(|add| add.modification_time);
        let rows = files.iter().try_fold(0_u64, |sum, add| sum.checked_add(add.num_records()?));
        let work =
            files.iter().fold(0_u64, |sum, add| sum.saturating_add(add.size).saturating_add(OPENING_COST));
        let count = (work.div_ceil(SMALLEST_SHARE) as usize).clamp(1, most_partitions.max(1));
        let share = work.div_ceil(count as u64).max(1);
        let (mut partitions, mut loads) = (vec![Vec::new(); count], vec![0_u64; count]);
        let file_count = files.len();
        for add in files {
            let (size, parts) = (add.size, (add.size.div_ceil(share) as usize).clamp(1, count));
            let file = Arc::new(Add { stats: None, tags: None, ..add });
            for part in 0..parts {
                let lightest = (0..count).min_by_key(|index| loads[*index]).unwrap_or(0);
                loads[lightest] =
                    loads[lightest].saturating_add(size / parts as u64).saturating_add(OPENING_COST);
                partitions[lightest].push(Piece { file: file.clone(), part, parts });
            }
        }
        let schema = Arc::new(Schema::new(outputs.iter().map(Output::field).collect::<Fields>()));
        let partitioning = Partitioning::UnknownPartitioning(count);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let reader = Arc::new(Reader { log: snapshot.log.clone(), outputs, pruner });
        Self {
            reader,
            version: snapshot.version,
            files: file_count,
            skipped,
            rows,
            partitions,
            properties: properties.into(),
        }
    }
}

impl Reader {
    async fn open(
        self: Arc<Self>,
        piece: Piece,
        batch_size: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Piece { file: add, part, parts } = piece;
        let file = DataFile::open(&self.log, &add, self.pruner.schema.mapping)
            .await
            .map_err(|error| self.explain(error, &add))?;
        let count = file.parquet.metadata().num_row_groups();
        let mut groups = (count * part / parts..count * (part + 1) / parts).collect();
        self.pruner.retain_row_groups(&file, &mut groups);
        file.read(&self.outputs, groups, batch_size)
    }

    fn explain(&self, error: Error, add: &Add) -> Error {
        match error.class() {
            ErrorClass::FileNotFound if add.path.is_absolute() => error.note(format_args!(
                "The table at {} is a shallow clone, and that file was its source's. Another engine's VACUUM knows nothing \
                 of clones. Restore the file, or clone the source again with CREATE OR REPLACE TABLE … CLONE.",
                self.log.root
            )),
            ErrorClass::FileNotFound => error.note("If this is an old version, VACUUM has removed it. Read a newer one."),
            _ => error,
        }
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

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion, DataFusionError>,
    ) -> Result<TreeNodeRecursion, DataFusionError> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// Never exact, so that no answer comes from the log's counts in place of the files.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>, DataFusionError> {
        let share = arguments.partition().map_or(1, |_| self.partitions.len());
        let rows = self.rows.map_or(Precision::Absent, |rows| Precision::Inexact(rows as usize / share));
        Ok(Statistics::new_unknown(&self.schema()).with_num_rows(rows).into())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream, DataFusionError> {
        let (reader, batch_size) = (self.reader.clone(), context.session_config().batch_size());
        let pieces = futures::stream::iter(self.partitions.get(partition).cloned().unwrap_or_default());
        let batches = pieces
            .map(move |piece| reader.clone().open(piece, batch_size))
            .buffered(READ_AHEAD)
            .try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.err_into())))
    }
}
