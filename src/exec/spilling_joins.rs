//! Runs a query again with joins that sort, and so can spill, if its hash joins run out of memory.
//!
//! Estimates of size are too rough to choose beforehand. A hash join fills its table before it gives a row, so it fails
//! early, and the time that is lost is that of filling the memory once.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use datafusion::catalog::Session;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, displayable, execute_stream,
};
use futures::{StreamExt, TryStreamExt, stream};

/// `hashing` is what `planner` has made of `query`. Without a limit or a hash join it stays as it is.
pub(super) fn with_spilling_joins(
    hashing: Arc<dyn ExecutionPlan>,
    query: &LogicalPlan,
    planner: &Arc<dyn QueryPlanner + Send + Sync>,
    session: &dyn Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    let is_limited = matches!(session.runtime_env().memory_pool.memory_limit(), MemoryLimit::Finite(_));
    let session = session.as_any().downcast_ref::<SessionState>().filter(|_| is_limited);
    let (Some(session), true) = (session, hashing.exists(|node| Ok(node.is::<HashJoinExec>()))?) else {
        return Ok(hashing);
    };
    let mut session = session.clone();
    session.config_mut().options_mut().optimizer.prefer_hash_join = false;
    let (own, equivalences) = (hashing.properties(), EquivalenceProperties::new(hashing.schema()));
    let properties = PlanProperties::new(
        equivalences,
        Partitioning::UnknownPartitioning(1),
        own.emission_type,
        own.boundedness,
    );
    let sorting = Sorting { query: query.clone(), planner: planner.clone(), session };
    Ok(Arc::new(SpillingJoinsExec {
        hashing: Some(hashing).into(),
        sorting: sorting.into(),
        properties: properties.into(),
    }))
}

#[derive(Debug)]
struct SpillingJoinsExec {
    /// It is no child, since a plan keeps its hash tables for as long as it is held.
    hashing: Mutex<Option<Arc<dyn ExecutionPlan>>>,
    sorting: Arc<Sorting>,
    properties: Arc<PlanProperties>,
}

#[derive(Debug)]
struct Sorting {
    query: LogicalPlan,
    planner: Arc<dyn QueryPlanner + Send + Sync>,
    session: SessionState,
}

async fn start(
    hashing: Option<Arc<dyn ExecutionPlan>>,
    sorting: Arc<Sorting>,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let (pool, in_use) = (context.memory_pool().clone(), context.memory_pool().reserved());
    if let Some(hashing) = hashing {
        let (schema, mut rows) = (hashing.schema(), execute_stream(hashing, context.clone())?);
        match rows.next().await {
            Some(Err(error)) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {}
            first => {
                let rest = stream::iter(first.is_some().then_some(rows)).flatten();
                return Ok(Box::pin(RecordBatchStreamAdapter::new(schema, stream::iter(first).chain(rest))));
            }
        }
    }
    // Its tasks give their memory back only as they notice that they were dropped.
    for _ in (0..100).take_while(|_| pool.reserved() > in_use) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    execute_stream(sorting.planner.create_physical_plan(&sorting.query, &sorting.session).await?, context)
}

impl DisplayAs for SpillingJoinsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hashing = self.hashing.lock().unwrap_or_else(PoisonError::into_inner);
        f.write_str(self.name())?;
        hashing.iter().try_for_each(|plan| write!(f, "\n{}", displayable(plan.as_ref()).indent(false)))
    }
}

impl ExecutionPlan for SpillingJoinsExec {
    fn name(&self) -> &str {
        "SpillingJoinsExec"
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
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let hashing = self.hashing.lock().unwrap_or_else(PoisonError::into_inner).take();
        let rows = stream::once(start(hashing, self.sorting.clone(), context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
