//! `IN` and `EXISTS` subqueries as values.
//!
//! DataFusion runs them only in a filter, and under `OR` or `NOT` takes an unknown `IN` for false. For a `DELETE` that
//! is the difference between keeping a row and losing it. Counting gives the exact answer anywhere.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, Subquery, lit, scalar_subquery, when};

/// For a filter. What stands directly under its `AND`s is left to DataFusion, which makes a plain join of it.
pub(super) fn in_filter(predicate: Expr, outer: &DFSchema) -> Result<Expr> {
    let exact = |part: Expr| match &part {
        Expr::InSubquery(InSubquery { negated, subquery, .. })
            if !negated || subquery.outer_ref_columns.is_empty() =>
        {
            Ok(part)
        }
        // EXISTS is never unknown.
        _ => rewrite(part, outer, false),
    };
    let parts = split_conjunction_owned(predicate).into_iter().map(exact).collect::<Result<Vec<_>>>()?;
    Ok(conjunction(parts).unwrap_or(lit(true)))
}

pub(super) fn as_value(expression: Expr, outer: &DFSchema) -> Result<Expr> {
    rewrite(expression, outer, true)
}

fn rewrite(expression: Expr, outer: &DFSchema, exists_too: bool) -> Result<Expr> {
    let rewritten = expression.transform_up(|part| {
        let (value, negated) = match part {
            Expr::Exists(Exists { subquery, negated }) if exists_too => {
                (counted(&subquery, lit(1), None)?.gt(lit(0_i64)), negated)
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                (contains(&subquery, *expr, outer)?, negated)
            }
            other => return Ok(Transformed::no(other)),
        };
        Ok(Transformed::yes(if negated { !value } else { value }))
    });
    Ok(rewritten?.data)
}

fn contains(subquery: &Subquery, value: Expr, outer: &DFSchema) -> Result<Expr> {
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

fn counted(subquery: &Subquery, what: Expr, filter: Option<Expr>) -> Result<Expr> {
    let mut rows = LogicalPlanBuilder::from(subquery.subquery.clone());
    if let Some(filter) = filter {
        rows = rows.filter(filter)?;
    }
    Ok(scalar_subquery(rows.aggregate(Vec::<Expr>::new(), [count(what)])?.build()?.into()))
}
