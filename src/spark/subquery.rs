//! Subqueries whose answer DataFusion would get wrong. For a `DELETE` that is the difference between keeping a row and
//! losing it.
//!
//! It runs `IN` and `EXISTS` only in a filter, and takes an unknown `IN` for false even under `NOT`. Counting gives the
//! exact answer anywhere.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{merge_schema, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, Subquery, binary_expr,
    lit, scalar_subquery, when,
};

use super::functions::Binder;
use super::kernel::Kernel;
use super::term::Term;
use super::types;
use crate::error::bail;

/// Counting copies a subquery three times, with all the subqueries in it.
const DEEPEST_COPIED: usize = 2;

/// Gives a value and the subquery that it is looked for in one type.
pub(super) fn in_one_type(binder: Binder<'_>, test: InSubquery) -> crate::Result<Expr> {
    let InSubquery { expr, mut subquery, negated } = test;
    let columns = subquery.subquery.schema().clone();
    let (value, item) =
        (Term::of(*expr, binder.columns)?, Term::of(columns.qualified_field(0).into(), &columns)?);
    let kind = types::widest("IN", [&value.kind, &item.kind])?;
    if *columns.field(0).data_type() != kind {
        let item = binder.cast(item, &kind)?.expr.alias("Item");
        subquery.subquery = LogicalPlanBuilder::from(subquery.subquery).project([item])?.build()?.into();
    }
    Ok(Expr::InSubquery(InSubquery { expr: binder.cast(value, &kind)?.expr.into(), subquery, negated }))
}

/// Makes the subqueries of one node exact.
pub(super) fn in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    check(&node)?;
    let (columns, alone) = match &node {
        LogicalPlan::Filter(_) => (merge_schema(&node.inputs()), true),
        LogicalPlan::Join(_) => (merge_schema(&node.inputs()), false),
        LogicalPlan::Projection(projection) => {
            let (columns, names) = (projection.input.schema().clone(), NamePreserver::new(&node));
            return node.map_expressions(|value| {
                match value.exists(|part| Ok(subquery_of(part).is_some()))? {
                    true => {
                        Ok(Transformed::yes(names.save(&value).restore(in_select_list(value, &columns)?)))
                    }
                    false => Ok(Transformed::no(value)),
                }
            });
        }
        _ => return Ok(Transformed::no(node)),
    };
    node.map_expressions(|condition| match condition.exists(|part| Ok(subquery_of(part).is_some()))? {
        true => where_unknown_is_false(condition, &columns, alone).map(Transformed::yes),
        false => Ok(Transformed::no(condition)),
    })
}

/// In the list of a `SELECT`, Spark gives false for an `IN` or a `NOT IN` that is unknown.
fn in_select_list(value: Expr, outer: &DFSchema) -> Result<Expr> {
    let known = value.transform_up(|part| match part {
        Expr::InSubquery(_) => Ok(Transformed::yes(part.is_true())),
        other => Ok(Transformed::no(other)),
    });
    as_value(known?.data, outer)
}

pub(crate) fn in_filter(predicate: Expr, outer: &DFSchema) -> Result<Expr> {
    where_unknown_is_false(predicate, outer, true)
}

pub(crate) fn as_value(expression: Expr, outer: &DFSchema) -> Result<Expr> {
    rewrite(expression, outer, true)
}

/// Leaves to DataFusion what it makes a plain join of. `alone` says that only `AND`s lie between `part` and a filter.
fn where_unknown_is_false(part: Expr, outer: &DFSchema, alone: bool) -> Result<Expr> {
    match part {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let side = |side: Box<Expr>| where_unknown_is_false(*side, outer, alone && op == Operator::And);
            Ok(binary_expr(side(left)?, op, side(right)?))
        }
        // Its join for NOT IN heeds NULL only if a column is the one key.
        Expr::InSubquery(InSubquery { ref expr, ref subquery, negated })
            if !negated || (alone && subquery.outer_ref_columns.is_empty() && expr.any_column_refs()) =>
        {
            Ok(part)
        }
        // EXISTS is never unknown.
        _ => rewrite(part, outer, false),
    }
}

fn rewrite(expression: Expr, outer: &DFSchema, exists_too: bool) -> Result<Expr> {
    let rewritten = expression.transform_up(|part| {
        let (value, negated) = match part {
            Expr::Exists(Exists { subquery, negated }) if exists_too => {
                (counted(&subquery, lit(1), None)?.gt(lit(0_i64)), negated)
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                (contains(&renamed(subquery)?, *expr, outer)?, negated)
            }
            Expr::SetComparison(comparison) => {
                let subquery = renamed(comparison.subquery)?;
                (Expr::SetComparison(SetComparison { subquery, ..comparison }), false)
            }
            other => return Ok(Transformed::no(other)),
        };
        Ok(Transformed::yes(if negated { !value } else { value }))
    });
    Ok(rewritten?.data)
}

/// A subquery may read the outer table under the same name, and the join would then compare a column with itself.
fn renamed(subquery: Subquery) -> Result<Subquery> {
    let item = Expr::from(subquery.subquery.schema().qualified_field(0)).alias("Item");
    let plan = LogicalPlanBuilder::from(subquery.subquery).project([item])?.build()?;
    Ok(Subquery { subquery: plan.into(), ..subquery })
}

fn contains(subquery: &Subquery, value: Expr, outer: &DFSchema) -> Result<Expr> {
    if nesting(&subquery.subquery) > DEEPEST_COPIED {
        bail!(
            LimitExceeded,
            "An IN subquery under OR or NOT, or as a value, can hold others {DEEPEST_COPIED} deep. Use EXISTS or a join."
        );
    }
    let item = Expr::from(subquery.subquery.schema().qualified_field(0));
    let from_inside = value.clone().transform_up(|part| match part {
        Expr::Column(column) => Ok(Transformed::yes(Expr::OuterReferenceColumn(
            outer.qualified_field_from_column(&column)?.1.clone(),
            column,
        ))),
        other => Ok(Transformed::no(other)),
    })?;
    let equal = counted(subquery, lit(1), Some(item.clone().eq(from_inside.data)))?;
    let (all, known) = (counted(subquery, lit(1), None)?, counted(subquery, item, None)?);
    when(equal.gt(lit(0_i64)), lit(true))
        .when(all.clone().eq(lit(0_i64)), lit(false))
        .when(value.is_null().or(known.lt(all)), lit(ScalarValue::Boolean(None)))
        .otherwise(lit(false))
}

/// How deep the `IN` subqueries in a plan go.
fn nesting(rows: &LogicalPlan) -> usize {
    let mut deepest = 0;
    _ = rows.apply(|step| {
        step.apply_expressions(|expression| {
            expression.apply(|part| {
                let own = usize::from(matches!(part, Expr::InSubquery(_)));
                deepest = deepest.max(subquery_of(part).map_or(0, |inner| own + nesting(&inner.subquery)));
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    deepest
}

fn counted(subquery: &Subquery, what: Expr, filter: Option<Expr>) -> Result<Expr> {
    let mut rows = LogicalPlanBuilder::from(subquery.subquery.clone());
    if let Some(filter) = filter {
        rows = rows.filter(filter)?;
    }
    Ok(scalar_subquery(rows.aggregate(Vec::<Expr>::new(), [count(what)])?.build()?.into()))
}

pub(crate) fn subquery_of(part: &Expr) -> Option<&Subquery> {
    match part {
        Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. })
        | Expr::ScalarSubquery(subquery) => Some(subquery),
        _ => None,
    }
}

/// Refuses a subquery of the node that cannot be made exact.
pub(crate) fn check(node: &LogicalPlan) -> Result<()> {
    for input in node.inputs() {
        if let LogicalPlan::Subquery(lateral) = input {
            check_steps(lateral, false)?;
        }
    }
    let check_part = |part: &Expr| match subquery_of(part) {
        Some(subquery) => check_steps(subquery, !matches!(part, Expr::ScalarSubquery(_))),
        None => Ok(TreeNodeRecursion::Continue),
    };
    node.apply_expressions(|expression| expression.apply(check_part)).map(drop)
}

/// DataFusion lifts a condition on the outer row to the top of its subquery, also past steps that it must come before.
fn check_steps(subquery: &Subquery, is_test: bool) -> Result<TreeNodeRecursion> {
    subquery.subquery.apply(|node| {
        let step = match node {
            _ if node.all_out_ref_exprs().is_empty() => return Ok(TreeNodeRecursion::Jump),
            LogicalPlan::Window(_) => "a window function",
            LogicalPlan::Join(join) if join.join_type != JoinType::Inner => "an outer, semi or anti join",
            LogicalPlan::Limit(limit) if !matches!(limit.get_skip_type()?, SkipType::Literal(0)) => "OFFSET",
            LogicalPlan::Aggregate(all) if all.group_expr.is_empty() && is_test => {
                "an aggregate without GROUP BY under IN, EXISTS, ANY or ALL"
            }
            LogicalPlan::Aggregate(all) if all.input.exists(|inner| Ok(is_correlated_total(inner)))? => {
                "two aggregates in a row"
            }
            LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_)
                if !is_test && node.exists(|inner| Ok(compares_unequally(inner)))? =>
            {
                "an aggregate or DISTINCT, other than with ="
            }
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        not_impl_err!(
            "A subquery cannot use a column of the outer query before {step}. Use a join, or compare with a \
             subquery that gives one value."
        )
    })
}

fn is_correlated_total(step: &LogicalPlan) -> bool {
    matches!(step, LogicalPlan::Aggregate(all) if all.group_expr.is_empty())
        && !step.all_out_ref_exprs().is_empty()
}

/// Whether it is a filter that relates the two queries in another way than by a column that equals an outer value.
fn compares_unequally(step: &LogicalPlan) -> bool {
    let LogicalPlan::Filter(filter) = step else { return false };
    let is_column = |side: &Expr| match side {
        Expr::ScalarFunction(cast) => {
            Kernel::of(side).is_some_and(|kernel| kernel.is_plain_cast)
                && matches!(cast.args[..], [Expr::Column(_)])
        }
        _ => matches!(side, Expr::Column(_)),
    };
    split_conjunction(&filter.predicate).into_iter().filter(|test| test.contains_outer() && test.any_column_refs()).any(|test| {
        !matches!(test, Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
            if [(left, right), (right, left)].iter().any(|(inner, outer)| is_column(inner) && !outer.any_column_refs()))
    })
}
