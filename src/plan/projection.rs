//! A projection of many columns.

use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use crate::error::Result;

/// For expressions with different names. DataFusion's builder would walk the whole plan for each column in them.
pub(super) fn project(
    input: LogicalPlan,
    expressions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let mut by_name = HashMap::<_, Option<Column>>::new();
    for column in input.schema().columns() {
        by_name.entry(column.name.clone()).and_modify(|shared| *shared = None).or_insert(Some(column));
    }
    let qualify = |part: Expr| match &part {
        Expr::Column(bare) if let (None, Some(Some(column))) = (&bare.relation, by_name.get(&bare.name)) => {
            Ok(Transformed::yes(Expr::Column(column.clone())))
        }
        _ => Ok(Transformed::no(part)),
    };
    let qualified = expressions.into_iter().map(|expression| Ok(expression.transform_up(qualify)?.data));
    Ok(LogicalPlan::Projection(Projection::try_new(qualified.collect::<Result<_>>()?, input.into())?))
}

/// For rows that are taken by position. Each layer of a wide table costs the optimizer dearly.
pub(super) fn without_renaming(mut plan: LogicalPlan) -> LogicalPlan {
    while let LogicalPlan::Projection(Projection { expr, input, .. }) = &plan
        && expr.iter().map(|item| item.clone().unalias()).eq(input
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column))
    {
        plan = LogicalPlan::clone(input);
    }
    plan
}
