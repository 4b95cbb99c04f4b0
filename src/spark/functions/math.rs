//! Rounding, and the functions of doubles.

use std::f64::consts::{E, LN_2, PI};

use arrow::datatypes::DataType::{self, Float32, Float64, Int64, Utf8};
use bigdecimal::RoundingMode;
use datafusion::functions::{math, string};
use datafusion_spark::function::math as spark;

use super::Takes::{Any, Double, Int, Long, Number, Optional};
use super::{Call, Function, function};
use crate::error::Result;
use crate::spark::decimal::{self, Rounding};
use crate::spark::term::Term;
use crate::spark::types::{self, MOST_DIGITS};
use crate::spark::value::{Value, overflow};

pub(super) const FUNCTIONS: &[Function] = &[
    function("round", &[Number, Optional, Int], |call| round(call.or(1, 0), Rounding::HalfUp)),
    function("bround", &[Number, Optional, Int], |call| round(call.or(1, 0), Rounding::HalfEven)),
    function("ceil, ceiling", &[Any, Optional, Int], |call| to_whole(call, Rounding::Ceiling)),
    function("floor", &[Any, Optional, Int], |call| to_whole(call, Rounding::Floor)),
    function("rint", &[Double], |call| call.library(spark::rint(), Float64)),
    function("sign, signum", &[Double], |call| of(call, |x| if x == 0.0 { x } else { x.signum() })),
    function("factorial", &[Int], |call| call.library(spark::factorial(), Int64)),
    function("width_bucket", &[Double, Double, Double, Long], width_bucket),
    function("pi", &[], |_| Ok(Term::literal(PI))),
    function("e", &[], |_| Ok(Term::literal(E))),
    function("rand, random", &[], |call| call.library(math::random(), Float64)),
    function("uuid", &[], |call| call.library(string::uuid(), Utf8)),
    function("sqrt", &[Double], |call| of(call, f64::sqrt)),
    function("cbrt", &[Double], |call| of(call, f64::cbrt)),
    function("exp", &[Double], |call| of(call, f64::exp)),
    function("expm1", &[Double], |call| of(call, f64::exp_m1)),
    function("ln", &[Double], |call| above(call, 0.0, f64::ln)),
    function("log10", &[Double], |call| above(call, 0.0, f64::log10)),
    function("log2", &[Double], |call| above(call, 0.0, |x| x.ln() / LN_2)),
    function("log1p", &[Double], |call| above(call, -1.0, f64::ln_1p)),
    function("log", &[Double, Optional, Double], |call| match call.args.len() {
        1 => call.forward("ln"),
        _ => call.rows(Float64, |row| {
            let (base, x) = (row[0].float(), row[1].float());
            Ok(if base <= 0.0 || x <= 0.0 { Value::Null } else { (x.ln() / base.ln()).into() })
        }),
    }),
    // Unlike C, Java knows no power of 1 whose exponent is not finite.
    function("power, pow", &[Double, Double], |call| {
        of_two(call, |x, y| if x.abs() == 1.0 && !y.is_finite() { f64::NAN } else { x.powf(y) })
    }),
    function("hypot", &[Double, Double], |call| of_two(call, f64::hypot)),
    function("atan2", &[Double, Double], |call| of_two(call, |y, x| (y + 0.0).atan2(x + 0.0))),
    function("sin", &[Double], |call| of(call, f64::sin)),
    function("cos", &[Double], |call| of(call, f64::cos)),
    function("tan", &[Double], |call| of(call, f64::tan)),
    function("cot", &[Double], |call| of(call, |x| 1.0 / x.tan())),
    function("asin", &[Double], |call| of(call, f64::asin)),
    function("acos", &[Double], |call| of(call, f64::acos)),
    function("atan", &[Double], |call| of(call, f64::atan)),
    function("sinh", &[Double], |call| of(call, f64::sinh)),
    function("cosh", &[Double], |call| of(call, f64::cosh)),
    function("tanh", &[Double], |call| of(call, f64::tanh)),
    function("degrees", &[Double], |call| of(call, f64::to_degrees)),
    function("radians", &[Double], |call| of(call, f64::to_radians)),
];

/// DataFusion's versions call the same methods, but may give a `NaN` that sorts first.
fn of(call: Call<'_>, method: fn(f64) -> f64) -> Result<Term> {
    call.rows(Float64, move |row| Ok(method(row[0].float()).into()))
}

fn of_two(call: Call<'_>, method: fn(f64, f64) -> f64) -> Result<Term> {
    call.rows(Float64, move |row| Ok(method(row[0].float(), row[1].float()).into()))
}

/// `NULL` at the bound and below it.
fn above(call: Call<'_>, bound: f64, method: fn(f64) -> f64) -> Result<Term> {
    call.rows(Float64, move |row| {
        Ok(if row[0].float() <= bound { Value::Null } else { method(row[0].float()).into() })
    })
}

fn to_whole(call: Call<'_>, rounding: Rounding) -> Result<Term> {
    let kind = call.kind(0);
    match (types::digits(&kind), call.args.len()) {
        (_, 1) if kind.is_string() || kind.is_null() => to_whole(call.cast_all(&Float64)?, rounding),
        _ if !kind.is_numeric() => Err(call.wrong_types()),
        (Some((precision, scale)), 2) => round(call.cast(0, &types::decimal(precision, scale))?, rounding),
        (None, 2) if kind == Float32 => round(call.cast(0, &types::decimal(14, 7))?, rounding),
        (None, 2) => round(call.cast(0, &types::decimal(30, 15))?, rounding),
        (Some((_, 0)), _) if kind.is_decimal() => super::conversion::to(call, kind),
        (Some(_), _) if kind.is_decimal() => round(call.or(1, 0), rounding),
        (Some(_), _) => super::conversion::to(call, Int64),
        (None, _) => call.rows(Int64, move |row| {
            let value = row[0].float();
            Ok(Value::Int(if rounding == Rounding::Floor { value.floor() } else { value.ceil() } as i64))
        }),
    }
}

fn round(call: Call<'_>, rounding: Rounding) -> Result<Term> {
    // Beyond this, no type has a digit to round.
    let places = call.constant_int(1)?.unwrap_or(0).clamp(-400, 400);
    let (from, scale) = (call.kind(0), types::scale(&call.kind(0)));
    let kind = match from {
        DataType::Decimal128(precision, _) => {
            let (whole, kept) = (i32::from(precision) - scale + 1, places.clamp(0, scale));
            types::decimal((whole + kept).max(1 - places), kept)
        }
        _ => from,
    };
    call.rows(kind.clone(), move |row| {
        if let Value::Float(value) = row[0] {
            return Ok(round_double(value, places, rounding).into());
        }
        let dropped = (scale - places).clamp(0, 2 * MOST_DIGITS);
        let digits = decimal::shift(decimal::wide(row[0].digits()), -dropped, rounding)
            .and_then(|digits| decimal::shift(digits, (-places).max(0), rounding)?.to_i128());
        let value = match row[0] {
            Value::Int(_) => digits.and_then(|digits| i64::try_from(digits).ok()).map(Value::Int),
            _ => digits.map(Value::Digits),
        };
        value.ok_or_else(|| overflow(&kind))
    })
}

/// Rounds the digits that the double is written with, and not its bits.
fn round_double(value: f64, places: i32, rounding: Rounding) -> f64 {
    let mode = if rounding == Rounding::HalfEven { RoundingMode::HalfEven } else { RoundingMode::HalfUp };
    let Some(number) = decimal::of_double(value) else { return value };
    let (digits, scale) = number.with_scale_round(places.into(), mode).into_bigint_and_exponent();
    format!("{digits}e{}", -scale).parse().unwrap_or(value)
}

fn width_bucket(call: Call<'_>) -> Result<Term> {
    call.rows(Int64, |row| {
        let (value, first, last, count) = (row[0].float(), row[1].float(), row[2].float(), row[3].int());
        if count <= 0
            || count == i64::MAX
            || value.is_nan()
            || first == last
            || !first.is_finite()
            || !last.is_finite()
        {
            return Ok(Value::Null);
        }
        let [value, first, last] = [value, first, last].map(|x| if first < last { x } else { -x });
        Ok(Value::Int(match value {
            _ if value < first => 0,
            _ if value >= last => count + 1,
            _ => ((count as f64 * (value - first) / (last - first)) as i64).wrapping_add(1),
        }))
    })
}
