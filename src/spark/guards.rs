//! Keeps the right side of `AND` and `OR` from the rows that the left side has decided.
//!
//! DataFusion may compute both sides for all rows, so `n <> 0 AND 10 / n > 1` would fail. This runs after the optimizer,
//! which needs the plain operators to skip files and to find the keys of joins.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, binary_expr, lit};

use super::kernel::Kernel;
use super::term::{LARGEST_COPY, size};

/// Whether it is safe to compute for a row that does not need it.
pub(super) fn cannot_fail(expression: &Expr) -> bool {
    match expression {
        Expr::Cast(constant) => constant.expr.as_literal().is_some(),
        _ if let (Some(kernel), Expr::ScalarFunction(call)) = (Kernel::of(expression), expression) => {
            kernel.cannot_fail && call.args.iter().all(cannot_fail)
        }
        Expr::Column(_) | Expr::Literal(_, _) | Expr::OuterReferenceColumn(_, _) => true,
        // These are computed before the expression that holds them.
        Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::ScalarSubquery(_) => true,
        _ => false,
    }
}

/// A plan without a function of ours stays as it is.
pub(crate) fn guard(plan: LogicalPlan) -> Result<LogicalPlan> {
    let guarded = plan.transform_up_with_subqueries(|node| {
        let is_test = match &node {
            LogicalPlan::Filter(_) => true,
            LogicalPlan::Join(join) => return guard_join(join.filter.clone(), node),
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => false,
            _ => return Ok(Transformed::no(node)),
        };
        let names = NamePreserver::new(&node);
        node.map_expressions(|expression| {
            if !may_fail(&expression) {
                return Ok(Transformed::no(expression));
            }
            let name = names.save(&expression);
            Ok(Transformed::yes(name.restore(in_turn(expression, is_test)?)))
        })
    });
    Ok(guarded?.data)
}

fn guard_join(filter: Option<Expr>, mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (LogicalPlan::Join(join), Some(filter)) = (&mut node, filter.filter(may_fail)) else {
        return Ok(Transformed::no(node));
    };
    join.filter = Some(in_turn(filter, true)?);
    Ok(Transformed::yes(node))
}

fn may_fail(expression: &Expr) -> bool {
    matches!(
        expression.exists(|part| Ok(Kernel::of(part).is_some_and(|kernel| !kernel.cannot_fail))),
        Ok(true)
    )
}

/// With `is_test`, only whether the result is true matters.
fn in_turn(expression: Expr, is_test: bool) -> Result<Expr> {
    let Expr::BinaryExpr(BinaryExpr { op: operator @ (Operator::And | Operator::Or), .. }) = expression
    else {
        return Ok(expression.map_children(|part| in_turn(part, false).map(Transformed::yes))?.data);
    };
    let parts = split_binary_owned(expression, operator).into_iter().map(|part| in_turn(part, is_test));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let joined =
        |parts: &[Expr]| parts.iter().cloned().reduce(|a, b| binary_expr(a, operator, b)).unwrap_or_default();
    let first_risk = parts.iter().skip(1).position(may_fail).map(|index| index + 1);
    let may_copy =
        || parts.iter().map(size).sum::<usize>() <= LARGEST_COPY && !parts.iter().any(Expr::is_volatile);
    let Some(first_risk) = first_risk.filter(|_| is_test || may_copy()) else { return Ok(joined(&parts)) };
    let decides = |part: Expr| match (operator, is_test) {
        (Operator::Or, _) => (Box::new(part), Box::new(lit(true))),
        (_, true) => (Box::new(part.is_not_true()), Box::new(lit(false))),
        (_, false) => (Box::new(part.is_false()), Box::new(lit(false))),
    };
    let (leading, last) = (&parts[first_risk..parts.len() - 1], &parts[parts.len() - 1..]);
    let branches = [joined(&parts[..first_risk])].into_iter().chain(leading.iter().cloned()).map(decides);
    // A part that was NULL has decided nothing, but still counts for the result.
    let otherwise = joined(if is_test { last } else { &parts });
    Ok(Expr::Case(Case::new(None, branches.collect(), Some(otherwise.into()))))
}
