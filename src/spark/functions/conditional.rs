//! `CASE`, the functions that choose a value, and those that stop a statement.

use arrow::array::{Array, ArrayRef, Scalar};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};
use arrow::datatypes::DataType::{self, Boolean, Float32, Float64, Null};
use datafusion::logical_expr::{Case, Expr};

use super::Takes::{Any, Bool, Double, More, Optional, Text};
use super::{Binder, Call, Function, function};
use crate::error::{Result, bail};
use crate::spark::kernel::Kernel;
use crate::spark::term::Term;
use crate::spark::value::Value;
use crate::spark::{guards, padding, types};

pub(super) const OPERATORS: &[Function] = &[
    // Conditions and values in turn, and perhaps the value for ELSE.
    function("case", &[Any, Any, More], |call| case(call.binder, call.args)),
    function("case of", &[Any, Any, Any, More], |call| case_of(call, "=")),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("if", &[Bool, Any, Any], |call| case(call.binder, call.args)),
    function("coalesce", &[Any, More], coalesce),
    function("nvl, ifnull", &[Any, Any], coalesce),
    function("zeroifnull", &[Any], |call| call.or(1, 0).forward("coalesce")),
    function("nvl2", &[Any, Any, Any], |mut call| {
        let tested = call.take::<1>().into();
        call.args.insert(0, call.binder.call("isnotnull", tested)?);
        call.forward("if")
    }),
    function("nullif", &[Any, Any], null_if),
    function("nullifzero", &[Any], |call| null_if(call.or(1, 0))),
    function("decode", &[Any, Any, More], |call| match call.args.len() {
        2 => super::bytes::decode(call),
        _ => case_of(call, "equal_null"),
    }),
    function("isnan", &[Double], |call| {
        call.rows_with_nulls(Boolean, |row| Ok(row[0].float().is_nan().into()))
    }),
    function("nanvl", &[Any, Any], |call| {
        let kind = match (call.kind(0), call.kind(1)) {
            (Float32, Float32 | Null) => Float32,
            (a, b) if [&a, &b].iter().all(|kind| kind.is_numeric() || kind.is_string() || kind.is_null()) => {
                Float64
            }
            _ => return Err(call.wrong_types()),
        };
        let call = call.cast_all(&kind)?;
        call.rows_with_nulls(kind, |row| Ok(row[usize::from(row[0].float().is_nan())].clone()))
    }),
    function("raise_error", &[Text], |call| call.rows_with_nulls(Null, |row| raise(&row[0]))),
    function("assert_true", &[Bool, Optional, Text], |call| {
        let call = call.or(1, "The condition of assert_true does not hold.");
        call.rows_with_nulls(Null, |row| if row[0].bool() { Ok(Value::Null) } else { raise(&row[1]) })
    }),
];

fn raise<'a>(message: &Value<'a>) -> Result<Value<'a>> {
    bail!(QueryFailed, "{}", if message.is_null() { "null" } else { message.text() })
}

fn case(binder: Binder<'_>, mut parts: Vec<Term>) -> Result<Term> {
    let otherwise = if parts.len() % 2 == 1 { parts.pop() } else { None };
    let values = parts.iter().skip(1).step_by(2).chain(&otherwise);
    let kind = types::widest("A choice between values", values.map(|value| &value.kind))?;
    let cast = |term, kind: &DataType| binder.cast(term, kind).map(|term| Box::new(term.expr));
    let (mut branches, mut parts) = (Vec::new(), parts.into_iter());
    while let (Some(condition), Some(value)) = (parts.next(), parts.next()) {
        if condition.kind != Boolean {
            bail!(InvalidQuery, "WHEN needs true or false, and not {}.", types::name(&condition.kind));
        }
        branches.push((condition.expr.into(), cast(value, &kind)?));
    }
    let otherwise = otherwise.map(|value| cast(value, &kind)).transpose()?;
    Ok(Term { expr: Expr::Case(Case::new(None, branches, otherwise)), kind })
}

fn case_of(mut call: Call<'_>, comparison: &str) -> Result<Term> {
    let ([subject], count) = (call.take(), call.args.len());
    let parts =
        call.args.into_iter().enumerate().map(|(index, part)| match index % 2 == 0 && index + 1 < count {
            true if count < 4 => call.binder.call(comparison, vec![subject.clone(), part]),
            true => call.binder.call(comparison, vec![subject.again("CASE")?, part]),
            false => Ok(part),
        });
    case(call.binder, parts.collect::<Result<_>>()?)
}

fn null_if(mut call: Call<'_>) -> Result<Term> {
    let [value, other] = call.take().map(|side| padding::as_string(side, call.binder.columns));
    let is_equal = call.binder.call("=", vec![value.again(call.name)?, other])?;
    case(call.binder, vec![is_equal, Term::null(&value.kind)?, value])
}

/// DataFusion's writes each argument twice, which doubles the plan at each level of nesting.
fn coalesce(call: Call<'_>) -> Result<Term> {
    let Call { args, binder, name, clauses: _ } = call.unify()?;
    let kind = args[0].kind.clone();
    if args.len() == 1 || kind.is_null() {
        return Ok(args[0].clone());
    }
    // What may fail must be computed only for the rows that need it.
    let is_harmless = |argument: &Term| guards::cannot_fail(&argument.expr);
    if args[1..].iter().all(is_harmless) {
        return Ok(Kernel::of_arrays(name, kind, first_known).harmless().call(args));
    }
    let (mut parts, last) = (Vec::new(), args.len() - 1);
    for (index, argument) in args.into_iter().enumerate() {
        if index < last {
            parts.push(binder.call("isnotnull", vec![argument.again(name)?])?);
        }
        parts.push(argument);
    }
    case(binder, parts)
}

fn first_known(arrays: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
    let mut known = match arrays[0].len() == rows {
        true => arrays[0].clone(),
        false => take(&arrays[0], &arrow::array::UInt32Array::from_value(0, rows), None)?,
    };
    for next in &arrays[1..] {
        known = match (known.logical_null_count(), next.len() == rows) {
            (0, _) => break,
            (_, true) => zip(&is_null(&known)?, next, &known)?,
            (_, false) => zip(&is_null(&known)?, &Scalar::new(next), &known)?,
        };
    }
    Ok(known)
}
