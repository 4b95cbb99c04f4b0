//! Arithmetic. An overflow and a division by zero are errors.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Scalar};
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType::{self, Float64, Int32, Int64, Null, Utf8};
use arrow::datatypes::{Decimal128Type, Float64Type, i256};
use datafusion::logical_expr::ScalarUDF;
use datafusion_spark::function::bitwise;

use super::Takes::{Any, Int};
use super::{Call, Function, function, time_arithmetic};
use crate::error::{Error, Result, error};
use crate::spark::decimal::{self, Rounding, wide};
use crate::spark::kernel::Kernel;
use crate::spark::term::Term;
use crate::spark::types::{self, MOST_DIGITS};
use crate::spark::value::{Value, one_nan, overflow};

pub(super) const OPERATORS: &[Function] = &[
    function("+", &[Any, Any], |call| arithmetic(call, Operation::Add)),
    function("-", &[Any, Any], |call| arithmetic(call, Operation::Subtract)),
    function("*", &[Any, Any], |call| arithmetic(call, Operation::Multiply)),
    function("/", &[Any, Any], |call| arithmetic(call, Operation::Divide)),
    function("div", &[Any, Any], |call| arithmetic(call, Operation::Quotient)),
    function("&", &[Any, Any], |call| bits(call, |a, b| a & b)),
    function("|", &[Any, Any], |call| bits(call, |a, b| a | b)),
    function("^", &[Any, Any], |call| bits(call, |a, b| a ^ b)),
    function("~", &[Any], |call| match call.kind(0) {
        kind if kind.is_integer() => call.library(bitwise::bitwise_not(), kind),
        _ => Err(call.wrong_types()),
    }),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("mod", &[Any, Any], |call| arithmetic(call, Operation::Remainder)),
    function("pmod", &[Any, Any], |call| arithmetic(call, Operation::PositiveRemainder)),
    function("try_add", &[Any, Any], |call| arithmetic(call, Operation::Add)),
    function("try_subtract", &[Any, Any], |call| arithmetic(call, Operation::Subtract)),
    function("try_multiply", &[Any, Any], |call| arithmetic(call, Operation::Multiply)),
    function("try_divide", &[Any, Any], |call| arithmetic(call, Operation::Divide)),
    function("try_mod", &[Any, Any], |call| arithmetic(call, Operation::Remainder)),
    function("positive", &[Any], |call| Ok(signed(call)?.args.remove(0))),
    function("negative", &[Any], |call| change_sign(call, |_| true)),
    function("abs", &[Any], |call| change_sign(call, |is_negative| is_negative)),
    function("shiftleft", &[Any, Int], |call| shift(call, bitwise::shiftleft())),
    function("shiftright", &[Any, Int], |call| shift(call, bitwise::shiftright())),
    function("shiftrightunsigned", &[Any, Int], |call| shift(call, bitwise::shiftrightunsigned())),
    function("bit_count", &[Any], |call| match call.kind(0) {
        DataType::Boolean => call.binder.cast(call.args[0].clone(), &Int32),
        kind if kind.is_integer() => call.rows(Int32, |row| Ok(row[0].int().count_ones().into())),
        _ => Err(call.wrong_types()),
    }),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
    PositiveRemainder,
}

use Operation::{Add, Divide, Multiply, PositiveRemainder, Quotient, Remainder, Subtract};

pub(super) fn by_zero() -> Error {
    error!(QueryFailed, "Divide by zero. Use try_divide or try_mod to get NULL for it.")
}

fn arithmetic(call: Call<'_>, operation: Operation) -> Result<Term> {
    let (a, b) = (call.args[0].kind_beside(&call.args[1]), call.args[1].kind_beside(&call.args[0]));
    if [&a, &b].iter().any(|kind| types::is_time(kind) || types::is_interval(kind)) {
        return time_arithmetic::operate(call, operation);
    }
    match (types::wider(&a, &b), operation) {
        (Some(kind), Divide) if kind.is_decimal() && a.is_null() => {
            of_floats(call.cast_all(&Float64)?, Divide)
        }
        (Some(kind), _) if kind.is_decimal() => {
            let own = |side: DataType| if side.is_null() { kind.clone() } else { side };
            of_decimals(call, operation, &own(a), &own(b))
        }
        (Some(kind), Quotient) if kind.is_integer() || kind.is_null() => {
            of_integers(call.cast_all(&Int64)?, Quotient)
        }
        (_, Quotient) => Err(call.wrong_types()),
        (Some(kind), Divide) if kind.is_numeric() => {
            of_floats(call.cast_all(&kind)?.cast_all(&Float64)?, Divide)
        }
        (Some(kind), _) if kind.is_integer() => of_integers(call.cast_all(&kind)?, operation),
        (Some(kind), _) if kind.is_floating() => of_floats(call.cast_all(&kind)?, operation),
        (Some(Null), _) => of_floats(call.cast_all(&Float64)?, operation),
        _ => Err(call.wrong_types()),
    }
}

/// Arrow's own kernels, which are much faster than a row at a time.
fn by_arrow(call: Call<'_>, operation: Operation, kind: DataType) -> Term {
    let compute = match operation {
        Add => numeric::add,
        Subtract => numeric::sub,
        _ => numeric::mul,
    };
    let kernel = Kernel::of_arrays(call.name, kind.clone(), move |sides, rows| {
        if let Some(result) = of_short_decimals(sides, rows, operation, &kind) {
            return Ok(result);
        }
        let result = match (sides[0].len() == rows, sides[1].len() == rows) {
            (true, false) => compute(&sides[0], &Scalar::new(&sides[1])),
            (false, true) => compute(&Scalar::new(&sides[0]), &sides[1]),
            _ => compute(&sides[0], &sides[1]),
        };
        let result = result.map_err(|_| overflow(&kind))?;
        // Arrow only checks that it fits into 128 bits.
        if let (DataType::Decimal128(38, _), Some(decimals)) =
            (&kind, result.as_primitive_opt::<Decimal128Type>())
        {
            decimals.validate_decimal_precision(38).map_err(|_| overflow(&kind))?;
        }
        Ok(match result.as_primitive_opt::<Float64Type>() {
            Some(doubles) => Arc::new(doubles.unary::<_, Float64Type>(one_nan)) as ArrayRef,
            None => result,
        })
    });
    kernel.call(call.args)
}

/// Most decimals have at most 18 digits. Their sums and products cannot overflow, and Arrow's checks take longer than those.
fn of_short_decimals(
    sides: &[ArrayRef],
    rows: usize,
    operation: Operation,
    kind: &DataType,
) -> Option<ArrayRef> {
    let (a, b) =
        (sides[0].as_primitive_opt::<Decimal128Type>()?, sides[1].as_primitive_opt::<Decimal128Type>()?);
    let short = |digits: i128| i128::from(digits as i64);
    let is_short = |side: &Decimal128Array| {
        side.values().iter().fold(true, |all, digits| all & (short(*digits) == *digits))
    };
    let factor = |side: &Decimal128Array| {
        10_i64.checked_pow((a.scale().max(b.scale()) - side.scale()).try_into().ok()?)
    };
    let (left, right) =
        (i128::from(factor(a)?), i128::from(factor(b)?) * if operation == Subtract { -1 } else { 1 });
    let compute =
        |a, b| if operation == Multiply { short(a) * short(b) } else { short(a) * left + short(b) * right };
    let result: Decimal128Array = match (a.len() == rows, b.len() == rows) {
        _ if !is_short(a) || !is_short(b) => return None,
        (true, false) => b.iter().next()?.map(|b| a.unary(|a| compute(a, b)))?,
        (false, true) => a.iter().next()?.map(|a| b.unary(|b| compute(a, b)))?,
        _ => arrow::compute::binary(a, b, compute).ok()?,
    };
    Some(Arc::new(result.with_data_type(kind.clone())))
}

fn of_integers(call: Call<'_>, operation: Operation) -> Result<Term> {
    let kind = call.kind(0);
    if matches!(operation, Add | Subtract | Multiply) && !call.is_lenient() {
        return Ok(by_arrow(call, operation, kind));
    }
    call.rows(kind.clone(), move |row| {
        let (a, b) = (row[0].int(), row[1].int());
        let result = match operation {
            Add => a.checked_add(b),
            Subtract => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            _ if b == 0 => return Err(by_zero()),
            Divide | Quotient => a.checked_div(b),
            PositiveRemainder if a.wrapping_rem(b) < 0 => {
                // Java's sum wraps here, and Spark lets it.
                let sum = (a % b).wrapping_add(b);
                Some(if kind == Int32 { i64::from(sum as i32) } else { sum }.wrapping_rem(b))
            }
            Remainder | PositiveRemainder => Some(a.wrapping_rem(b)),
        };
        result.map(Value::from).ok_or_else(|| overflow(&kind))
    })
}

fn of_floats(call: Call<'_>, operation: Operation) -> Result<Term> {
    let kind = call.kind(0);
    if matches!(operation, Add | Subtract | Multiply) && kind == Float64 {
        return Ok(by_arrow(call, operation, kind));
    }
    call.rows(kind.clone(), move |row| {
        let (a, b) = (row[0].float(), row[1].float());
        Ok(Value::Float(match operation {
            Add => a + b,
            Subtract => a - b,
            Multiply => a * b,
            _ if b == 0.0 => return Err(by_zero()),
            Divide | Quotient => a / b,
            PositiveRemainder if a % b < 0.0 && kind == Float64 => (a % b + b) % b,
            PositiveRemainder if a % b < 0.0 => f64::from((a % b + b) as f32) % b,
            Remainder | PositiveRemainder => a % b,
        }))
    })
}

fn of_decimals(call: Call<'_>, operation: Operation, a: &DataType, b: &DataType) -> Result<Term> {
    let Some(((p1, s1), (p2, s2))) = types::digits(a).zip(types::digits(b)) else {
        return Err(call.wrong_types());
    };
    let (precision, exact) = match operation {
        Add | Subtract => ((p1 - s1).max(p2 - s2) + s1.max(s2) + 1, s1.max(s2)),
        Multiply => (p1 + p2 + 1, s1 + s2),
        Divide => (p1 - s1 + s2 + (s1 + p2 + 1).max(6), (s1 + p2 + 1).max(6)),
        Quotient => (MOST_DIGITS, 0),
        Remainder | PositiveRemainder => ((p1 - s1).min(p2 - s2) + s1.max(s2), s1.max(s2)),
    };
    // Past 38 digits, Spark gives up digits after the point, but keeps 6 of them.
    let scale = exact.min((MOST_DIGITS - (precision - exact)).max(6));
    let kind = if operation == Quotient { Int64 } else { types::decimal(precision, scale) };
    let is_exact_product = operation == Multiply && scale == exact && !call.is_lenient();
    if is_exact_product || (matches!(operation, Add | Subtract | Multiply) && precision <= MOST_DIGITS) {
        let call = call.cast(0, &types::decimal(p1, s1))?.cast(1, &types::decimal(p2, s2))?;
        return Ok(by_arrow(call, operation, kind));
    }
    let shift = |digits, more| decimal::shift(digits, more, Rounding::HalfUp);
    let aligned = move |digits, own| shift(digits, s1.max(s2) - own);
    let compute = move |a: i256, b: i256| match operation {
        Add => shift(aligned(a, s1)?.checked_add(aligned(b, s2)?)?, scale - exact),
        Subtract => shift(aligned(a, s1)?.checked_sub(aligned(b, s2)?)?, scale - exact),
        Multiply => shift(a.checked_mul(b)?, scale - exact),
        Divide => {
            let more = scale + s2 - s1;
            decimal::divide(shift(a, more.max(0))?, shift(b, (-more).max(0))?, Rounding::HalfUp)
        }
        Quotient => aligned(a, s1)?.checked_div(aligned(b, s2)?),
        Remainder | PositiveRemainder => {
            let (a, b) = (aligned(a, s1)?, aligned(b, s2)?);
            let rest = a.checked_rem(b)?;
            Some(if operation == PositiveRemainder && rest.is_negative() { (rest + b) % b } else { rest })
        }
    };
    call.rows(kind.clone(), move |row| {
        if row[1].digits() == 0 && !matches!(operation, Add | Subtract | Multiply) {
            return Err(by_zero());
        }
        let digits = compute(wide(row[0].digits()), wide(row[1].digits())).and_then(i256::to_i128);
        let value = match operation {
            Quotient => digits.and_then(|digits| i64::try_from(digits).ok()).map(Value::Int),
            _ => digits.map(Value::Digits),
        };
        value.ok_or_else(|| overflow(&kind))
    })
}

fn signed(call: Call<'_>) -> Result<Call<'_>> {
    match call.kind(0) {
        Null | Utf8 => call.cast_all(&Float64),
        kind if kind.is_numeric() || types::is_interval(&kind) => Ok(call),
        _ => Err(call.wrong_types()),
    }
}

/// `flips` says of a value, by whether it is negative, if it changes its sign.
fn change_sign(call: Call<'_>, flips: fn(bool) -> bool) -> Result<Term> {
    let call = signed(call)?;
    let kind = call.kind(0);
    call.rows(kind.clone(), move |row| {
        Ok(match row[0] {
            Value::Float(value) if flips(value.is_sign_negative()) => Value::Float(-value),
            Value::Digits(digits) if flips(digits < 0) => Value::Digits(-digits),
            Value::Int(value) if flips(value < 0) => {
                value.checked_neg().ok_or_else(|| overflow(&kind))?.into()
            }
            _ => row[0].clone(),
        })
    })
}

/// DataFusion's optimizer takes `x ^ x` for 0, also where x is `NULL`.
fn bits(call: Call<'_>, combine: fn(i64, i64) -> i64) -> Result<Term> {
    let Some(kind) = types::wider(&call.kind(0), &call.kind(1)).filter(DataType::is_integer) else {
        return Err(call.wrong_types());
    };
    call.cast_all(&kind)?.rows(kind, move |row| Ok(combine(row[0].int(), row[1].int()).into()))
}

fn shift(call: Call<'_>, function: Arc<ScalarUDF>) -> Result<Term> {
    let kind = match call.kind(0) {
        Int64 => Int64,
        kind if kind.is_numeric() || matches!(kind, Null | Utf8) => Int32,
        _ => return Err(call.wrong_types()),
    };
    call.cast(0, &kind)?.library(function, kind)
}
