//! Comparisons and logic. They become DataFusion's own where they can, since files are skipped and joins keyed by those.

use std::cmp::Ordering;

use arrow::datatypes::DataType::{self, Boolean};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::Takes::{Any, Bool, More};
use super::{Call, Function, function};
use crate::error::Result;
use crate::spark::term::Term;
use crate::spark::value::Value;
use crate::spark::{lists, padding, types};

pub(super) const OPERATORS: &[Function] = &[
    function("=", &[Any, Any], |call| compare(call, Operator::Eq, Ordering::is_eq)),
    function("<>", &[Any, Any], |call| compare(call, Operator::NotEq, Ordering::is_ne)),
    function("<", &[Any, Any], |call| compare(call, Operator::Lt, Ordering::is_lt)),
    function("<=", &[Any, Any], |call| compare(call, Operator::LtEq, Ordering::is_le)),
    function(">", &[Any, Any], |call| compare(call, Operator::Gt, Ordering::is_gt)),
    function(">=", &[Any, Any], |call| compare(call, Operator::GtEq, Ordering::is_ge)),
    function("in", &[Any, Any, More], in_list),
    function("between", &[Any, Any, Any], |mut call| {
        let binder = call.binder;
        let [value, low, high] = call.take().map(|part| padding::as_string(part, binder.columns));
        let above = binder.call(">=", vec![value.again("BETWEEN")?, low])?;
        binder.call("and", vec![above, binder.call("<=", vec![value, high])?])
    }),
    function("and", &[Bool, Bool], |call| Ok(shielded(call.binder.columns, operate(call, Operator::And)))),
    function("or", &[Bool, Bool], |call| Ok(shielded(call.binder.columns, operate(call, Operator::Or)))),
    function("not", &[Bool], |mut call| {
        Ok(Term::condition(match call.args.remove(0).expr {
            Expr::InSubquery(test) => Expr::InSubquery(InSubquery { negated: !test.negated, ..test }),
            other => !other,
        }))
    }),
    function("is", &[Bool, Bool], |call| Ok(operate(call, Operator::IsNotDistinctFrom))),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("equal_null", &[Any, Any], |call| compare(call, Operator::IsNotDistinctFrom, Ordering::is_eq)),
    function("isnull", &[Any], |mut call| Ok(Term::condition(call.args.remove(0).expr.is_null()))),
    function("isnotnull", &[Any], |mut call| Ok(Term::condition(call.args.remove(0).expr.is_not_null()))),
    function("greatest", &[Any, Any, More], |call| extreme(call, Ordering::Greater)),
    function("least", &[Any, Any, More], |call| extreme(call, Ordering::Less)),
];

fn operate(mut call: Call<'_>, operator: Operator) -> Term {
    let [a, b] = call.take();
    Term::condition(binary_expr(a.expr, operator, b.expr))
}

fn shielded(columns: &DFSchema, test: Term) -> Term {
    lists::shield(&test.expr, columns).map_or(test, Term::condition)
}

fn comparable(mut call: Call<'_>) -> Result<Call<'_>> {
    padding::pad(&mut call.args, call.binder.columns);
    let call = call.unify()?;
    call.needs_order(&call.kind(0))?;
    if call.kind(0).is_null() { call.cast_all(&Boolean) } else { Ok(call) }
}

fn compare(mut call: Call<'_>, operator: Operator, holds: fn(Ordering) -> bool) -> Result<Term> {
    for (side, other) in [(0, 1), (1, 0)] {
        let kind = call.args[side].kind_beside(&call.args[other]);
        call = call.cast(side, &kind)?;
    }
    let call = comparable(call)?;
    // Arrow orders an interval by its parts, and tells the zeros apart inside a list.
    if !call.kind(0).is_nested() && call.kind(0) != types::PART_OF_SPAN {
        return Ok(operate(call, operator));
    }
    call.rows_with_nulls(Boolean, move |row| {
        let is_known = operator == Operator::IsNotDistinctFrom || !row.iter().any(Value::is_null);
        Ok(is_known.then(|| holds(row[0].compare(&row[1]))).into())
    })
}

fn in_list(call: Call<'_>) -> Result<Term> {
    let mut call = comparable(call)?;
    // DataFusion looks a float up by its bits, and zero has two patterns.
    let may_be_zero = |item: &Term| {
        let double = item.constant().and_then(|value| value.cast_to(&DataType::Float64).ok());
        !matches!(double, Some(ScalarValue::Float64(value)) if value != Some(0.0))
    };
    if call.kind(0).is_nested() || (call.kind(0).is_floating() && call.args[1..].iter().any(may_be_zero)) {
        return call.rows_with_nulls(Boolean, |row| {
            let is_found = !row[0].is_null() && row[1..].contains(&row[0]);
            Ok((is_found || !row.iter().any(Value::is_null)).then_some(is_found).into())
        });
    }
    let [value] = call.take();
    let list = call.args.into_iter().map(|item| item.expr).collect();
    Ok(shielded(call.binder.columns, Term::condition(value.expr.in_list(list, false))))
}

fn extreme(call: Call<'_>, wanted: Ordering) -> Result<Term> {
    let is_text = |argument: &Term| argument.kind == DataType::Utf8;
    if call.args.iter().any(is_text) && !call.args.iter().all(|other| is_text(other) || other.kind.is_null())
    {
        return Err(call.wrong_types());
    }
    let call = call.unify()?;
    let kind = call.kind(0);
    call.needs_order(&kind)?;
    call.rows_with_nulls(kind, move |row| Ok(first_extreme(row, wanted)))
}

/// Of those that are not `NULL`.
pub(super) fn first_extreme<'a>(values: &[Value<'a>], wanted: Ordering) -> Value<'a> {
    let known = values.iter().filter(|value| !value.is_null());
    known.reduce(|best, next| if next.compare(best) == wanted { next } else { best }).cloned().into()
}
