//! Sorts a stream of any size in bounded memory, for the core, which does not know DataFusion.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::streaming::StreamingTableExec;
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::operations::{RowStream, Sorter};

use super::stream::partition;
use crate::error::{Error, Result};

/// The most that one sort takes. More would hardly make it faster.
const MEMORY: usize = 1 << 30;

/// Under a tight limit, its sorts share the session's memory. Otherwise each has its own.
pub(crate) fn sorter(session: &Arc<RuntimeEnv>) -> Sorter {
    let session = session.clone();
    Arc::new(move |schema, rows| {
        let runtime = match session.memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) if limit < 4 * MEMORY => session.clone(),
            _ => RuntimeEnv { memory_pool: Arc::new(GreedyMemoryPool::new(MEMORY)), ..(*session).clone() }
                .into(),
        };
        Ok(sort_by_last_column(schema, rows, runtime)?)
    })
}

fn sort_by_last_column(schema: SchemaRef, rows: RowStream, runtime: Arc<RuntimeEnv>) -> Result<RowStream> {
    let last = schema.fields().len() - 1;
    let key = PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(last).name(), last)));
    let input = partition(schema.clone(), rows);
    let input = StreamingTableExec::try_new(schema, vec![input], None, [], false, None)?;
    let context = Arc::new(TaskContext::default().with_runtime(runtime));
    let sorted = SortExec::new([key].into(), Arc::new(input)).execute(0, context)?;
    Ok(sorted.map_err(|error| Error::from(error).core).boxed())
}
