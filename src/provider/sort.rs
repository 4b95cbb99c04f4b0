//! Sorts a stream of any size in bounded memory, for the core, which does not know DataFusion.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::streaming::StreamingTableExec;
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::operations::{RowStream, Sorter};

use super::stream::partition;
use crate::error::{Error, Result};

/// Beyond this, sorted runs go to temporary files.
const MEMORY: usize = 1 << 30;

pub(crate) const SORTER: Sorter = |schema, rows| Ok(sort_by_last_column(schema, rows)?);

fn sort_by_last_column(schema: SchemaRef, rows: RowStream) -> Result<RowStream> {
    let last = schema.fields().len() - 1;
    let key = PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(last).name(), last)));
    let input = partition(schema.clone(), rows);
    let input = StreamingTableExec::try_new(schema, vec![input], None, [], false, None)?;
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(MEMORY, 1.0).build_arc()?;
    let context = Arc::new(TaskContext::default().with_runtime(runtime));
    let sorted = SortExec::new([key].into(), Arc::new(input)).execute(0, context)?;
    Ok(sorted.map_err(|error| Error::from(error).core).boxed())
}
