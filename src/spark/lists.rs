//! Keeps `IN` lists from DataFusion's simplifier where it would change their answer.
//!
//! It combines two lists about one value as if they were sets of known values. So `k IN (1) AND k NOT IN (2, NULL)`
//! would hold for 1, and `k NOT IN (1) OR k NOT IN (2)` for `NULL`.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarUDF, Volatility, binary_expr, create_udf,
};

/// Gives its argument back. The simplifier cannot see through it, and neither can the skipping of files.
static AS_WRITTEN: LazyLock<ScalarUDF> = LazyLock::new(|| {
    let same = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
    create_udf("as_written", vec![DataType::Boolean], DataType::Boolean, Volatility::Immutable, same)
});

pub(super) fn shield(part: &Expr, columns: &DFSchema) -> Option<Expr> {
    match part {
        Expr::InList(InList { list, .. }) => {
            let is_known =
                |item: &Expr| !item.any_column_refs() && item.nullable(columns).is_ok_and(|may| !may);
            (!list.iter().all(is_known)).then(|| AS_WRITTEN.call(vec![part.clone()]))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            // The lists under a plain OR are only joined end to end, which is exact.
            let later = subjects(right, *op == Operator::And);
            let clash = !later.is_empty()
                && subjects(left, *op == Operator::And).iter().any(|subject| later.contains(subject));
            clash.then(|| binary_expr(*left.clone(), *op, AS_WRITTEN.call(vec![*right.clone()])))
        }
        _ => None,
    }
}

/// The values that a condition looks for in lists, `k = 1 OR k = 2` included. Without `all`, only in negated ones.
fn subjects(condition: &Expr, all: bool) -> Vec<&Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![(condition, all, false)]);
    while let Some((part, counts, under_or)) = pending.pop() {
        match part {
            Expr::InList(InList { expr, negated, .. }) if counts || *negated => found.push(&**expr),
            Expr::Not(inner) => pending.push((inner, true, under_or)),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                pending.extend([left, right].map(|side| (&**side, counts, *op == Operator::Or)));
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if counts && under_or => {
                found.extend([&**left, &**right].into_iter().filter(|side| side.any_column_refs()));
            }
            _ => {}
        }
    }
    found
}
