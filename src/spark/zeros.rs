//! To Spark, -0.0 and 0.0 are one key. DataFusion tells them apart when it sorts, and inside arrays and structs.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder};

use super::kernel::Kernel;
use super::term::{Term, columns};
use super::types;
use super::value::Value;

fn has_floats(kind: &DataType) -> bool {
    kind.is_floating() || types::children(kind).iter().any(has_floats)
}

fn without_sign<'a>(value: &Value<'a>) -> Value<'a> {
    match value {
        Value::Float(value) => Value::Float(value + 0.0),
        Value::List(items) => items.iter().map(without_sign).collect(),
        other => other.clone(),
    }
}

/// A key whose zeros are all the same.
pub(super) fn key(expression: Expr, columns: &DFSchema) -> Result<Expr> {
    key_if(has_floats, expression, columns)
}

fn key_if(is_needed: fn(&DataType) -> bool, expression: Expr, columns: &DFSchema) -> Result<Expr> {
    let term = Term::of(expression.clone(), columns)?;
    if !is_needed(&term.kind) {
        return Ok(expression);
    }
    let kernel = Kernel::of_rows("key", term.kind.clone(), false, |row| Ok(without_sign(&row[0])));
    Ok(kernel.harmless().call(vec![term]).expr)
}

pub(super) fn in_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let has_inner_floats = |kind: &DataType| kind.is_nested() && has_floats(kind);
    let grouped = |key: Expr, columns: &DFSchema| -> Result<Expr> {
        let name = NamePreserver::new_for_projection().save(&key);
        Ok(name.restore(key_if(has_inner_floats, key, columns)?))
    };
    match &mut node {
        // Which of two equal rows comes first matters only if a further key should decide that.
        LogicalPlan::Sort(sort) => {
            for order in sort.expr.iter_mut().rev().skip(1) {
                order.expr = key(std::mem::take(&mut order.expr), sort.input.schema())?;
            }
        }
        LogicalPlan::Aggregate(all) => {
            for key in all.group_expr.iter_mut().filter(|key| !matches!(key, Expr::GroupingSet(_))) {
                *key = grouped(std::mem::take(key), all.input.schema())?;
            }
        }
        LogicalPlan::Distinct(Distinct::All(rows))
            if rows.schema().fields().iter().any(|field| has_inner_floats(field.data_type())) =>
        {
            let keys = columns(rows).map(|column| grouped(column, rows.schema()));
            *rows = LogicalPlanBuilder::from(rows.clone())
                .project(keys.collect::<Result<Vec<_>>>()?)?
                .build()?
                .into();
        }
        _ => return Ok(Transformed::no(node)),
    }
    Ok(Transformed::yes(node))
}
