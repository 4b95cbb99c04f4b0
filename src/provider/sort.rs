//! Sorts a stream of any size in bounded memory, for the core, which does not know DataFusion.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::operations::{RowStream, Sorter};

use crate::error::{Error, Result};

/// Beyond this, sorted runs go to temporary files.
const MEMORY: usize = 1 << 30;

pub(crate) const SORTER: Sorter = |schema, rows| Ok(sort_by_last_column(schema, rows)?);

fn sort_by_last_column(schema: SchemaRef, rows: RowStream) -> Result<RowStream> {
    let last = schema.fields().len() - 1;
    let key = PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(last).name(), last)));
    let input = Arc::new(Once { schema: schema.clone(), rows: Mutex::new(Some(rows)) });
    let input = StreamingTableExec::try_new(schema, vec![input], None, [], false, None)?;
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(MEMORY, 1.0).build_arc()?;
    let context = Arc::new(TaskContext::default().with_runtime(runtime));
    let sorted = SortExec::new([key].into(), Arc::new(input)).execute(0, context)?;
    Ok(sorted.map_err(|error| Error::from(error).core).boxed())
}

struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<RowStream>>,
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.schema.fmt(f)
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner).take();
        let rows = futures::stream::iter(rows).flatten().err_into::<Error>();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows.err_into()))
    }
}
