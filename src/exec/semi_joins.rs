//! Applies an `IN` or an `EXISTS` to the table that it is about, before that is joined with others. So does Spark.
//!
//! DataFusion would first join all rows, and might then hold them in memory to look for the few that are wanted.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};

pub(super) fn push_down(plan: LogicalPlan) -> Result<LogicalPlan> {
    let pushed = plan.transform_up_with_subqueries(|node| {
        // Anything but a column could fail for a row that the other joins leave out.
        if let LogicalPlan::Join(semi @ Join { join_type: JoinType::LeftSemi, filter: None, .. }) = &node
            && let Some(keys) = semi.on.iter().map(|(key, _)| key.try_as_col()).collect::<Option<Vec<_>>>()
            && let Some(pushed) = below_joins(&semi.left, semi, &keys)
        {
            return Ok(Transformed::yes(pushed));
        }
        Ok(Transformed::no(node))
    });
    Ok(pushed?.data)
}

/// `plan` with `semi` applied to the side of an inner join that has all the keys. No schema changes.
fn below_joins(plan: &LogicalPlan, semi: &Join, keys: &[&Column]) -> Option<LogicalPlan> {
    let mut plan = plan.clone();
    match &mut plan {
        LogicalPlan::Projection(projection)
            if projection.expr.iter().all(|item| matches!(item, Expr::Column(_))) =>
        {
            projection.input = below_joins(&projection.input, semi, keys)?.into();
        }
        LogicalPlan::Join(Join { join_type: JoinType::Inner, left, right, .. }) => {
            let count = |side: &LogicalPlan| keys.iter().filter(|key| side.schema().has_column(key)).count();
            let side = match (count(left), count(right)) {
                (all @ 1.., 0) if all == keys.len() => left,
                (0, all @ 1..) if all == keys.len() => right,
                _ => return None,
            };
            let here = || {
                LogicalPlan::Join(Join { left: side.clone(), schema: side.schema().clone(), ..semi.clone() })
            };
            *side = Arc::new(below_joins(side, semi, keys).unwrap_or_else(here));
        }
        _ => return None,
    }
    Some(plan)
}
