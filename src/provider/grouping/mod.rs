//! The first half of a `GROUP BY` of strings, on the numbers that a file's dictionary has for them.
//!
//! DataFusion would spell out each row's strings, and then hash and compare them. That is most of such a query's time.

mod groups;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, future, stream};

use self::groups::{Groups, MOST_KEYS};
use super::scan::{DeltaScanExec, uses_any};

type Plan = Arc<dyn ExecutionPlan>;

/// Their state is small, so that no memory has to be reserved for it.
const AGGREGATES: [&str; 5] = ["avg", "count", "max", "min", "sum"];

/// Groups are passed on once they would fill this many batches.
const MOST_BATCHES: usize = 16;

/// Replaces each partial aggregate whose keys come straight from a Delta table.
pub(crate) fn group_by_dictionaries(plan: Plan) -> Result<Plan> {
    let replaced =
        plan.transform_up(|node| match node.downcast_ref().and_then(GroupByDictionaryExec::replacing) {
            Some(ours) => Ok(Transformed::yes(Arc::new(ours) as Plan)),
            None => Ok(Transformed::no(node)),
        });
    Ok(replaced?.data)
}

#[derive(Clone, Debug)]
struct GroupByDictionaryExec {
    /// The one that this stands for.
    aggregate: Arc<AggregateExec>,
    /// The indices of the dictionaries in `input`.
    keys: Vec<usize>,
    input: Plan,
}

impl GroupByDictionaryExec {
    fn replacing(aggregate: &AggregateExec) -> Option<Self> {
        let keys =
            aggregate.group_expr().expr().iter().map(|(key, _)| index_of(key)).collect::<Option<Vec<_>>>()?;
        let is_plain = |call: &Arc<AggregateFunctionExpr>| {
            AGGREGATES.contains(&call.fun().name())
                && call.groups_accumulator_supported()
                && !call.is_distinct()
                && call.order_bys().is_empty()
                && !call.expressions().iter().any(|argument| uses_any(argument, &keys))
        };
        let fits = *aggregate.mode() == AggregateMode::Partial
            && (1..=MOST_KEYS).contains(&keys.len())
            && aggregate.group_expr().is_single()
            && *aggregate.input_order_mode() == InputOrderMode::Linear
            && aggregate.limit_options().is_none()
            && aggregate.filter_expr().iter().all(Option::is_none)
            && aggregate.aggr_expr().iter().all(is_plain);
        let input = fits.then(|| with_dictionaries(aggregate.input(), &keys))??;
        Some(Self { aggregate: aggregate.clone().into(), keys, input })
    }
}

fn index_of(expression: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expression.downcast_ref().map(Column::index)
}

/// The same rows with `columns` as dictionaries, if they are only handed on from a scan.
fn with_dictionaries(plan: &Plan, columns: &[usize]) -> Option<Plan> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let all = projection.expr();
        let below = columns.iter().map(|at| index_of(&all[*at].expr)).collect::<Option<Vec<_>>>()?;
        let mut others = (0..all.len()).filter(|at| !columns.contains(at));
        let input = others
            .all(|at| !uses_any(&all[at].expr, &below))
            .then(|| with_dictionaries(projection.input(), &below))??;
        Some(Arc::new(ProjectionExec::try_new(all.to_vec(), input).ok()?))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let source = |at: usize| filter.projection().as_ref().map_or(at, |kept| kept[at]);
        let below = Vec::from_iter(columns.iter().copied().map(source));
        let is_used = uses_any(filter.predicate(), &below)
            || (0..plan.schema().fields().len())
                .any(|at| !columns.contains(&at) && below.contains(&source(at)));
        let input = (!is_used).then(|| with_dictionaries(filter.input(), &below))??;
        Some(Arc::new(FilterExecBuilder::from(filter).with_input(input).build().ok()?))
    } else if let Some(deal) = plan.downcast_ref::<RepartitionExec>()
        && let turns @ Partitioning::RoundRobinBatch(_) = deal.partitioning()
    {
        Some(Arc::new(
            RepartitionExec::try_new(with_dictionaries(deal.input(), columns)?, turns.clone()).ok()?,
        ))
    } else if let Some(yielding) = plan.downcast_ref::<CooperativeExec>() {
        Some(Arc::new(CooperativeExec::new(with_dictionaries(yielding.input(), columns)?)))
    } else {
        Some(Arc::new(plan.downcast_ref::<DeltaScanExec>()?.with_dictionaries(columns)?))
    }
}

impl DisplayAs for GroupByDictionaryExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for ", self.name())?;
        self.aggregate.fmt_as(format, f)
    }
}

impl ExecutionPlan for GroupByDictionaryExec {
    fn name(&self) -> &str {
        "GroupByDictionaryExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (this, batch_size) = (self.clone(), context.session_config().batch_size());
        let mut open: Option<Groups> = None;
        // `None` is the end of the input.
        let mut step = move |batch: Option<Result<RecordBatch>>| -> Result<Option<Groups>> {
            let Some(batch) = batch.transpose()? else { return Ok(open.take()) };
            let keys = batch.project(&this.keys)?;
            let done = open.take_if(|groups| {
                groups.count() >= MOST_BATCHES * batch_size || !groups.has_dictionaries_of(keys.columns())
            });
            let groups = match &mut open {
                Some(groups) => groups,
                None => open.insert(Groups::new(&this.aggregate, keys.columns())?),
            };
            groups.add(keys.columns(), &batch)?;
            Ok(done)
        };
        let batches = self.input.execute(partition, context)?.map(Some).chain(stream::iter([None]));
        let done = batches.filter_map(move |batch| future::ready(step(batch).transpose()));
        let states = done.map(move |groups| groups?.finish(batch_size).map(stream::iter)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), states)))
    }
}
