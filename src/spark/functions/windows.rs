//! The functions that need an `OVER` clause.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Float64, Int32, Int64};
use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits, WindowUDF, lit};

use super::Takes::{Any, Int, Optional};
use super::{Binder, Call, Function, Window, function};
use crate::error::{Result, bail};
use crate::spark::term::Term;
use crate::spark::zeros;

pub(super) const FUNCTIONS: &[Function] = &[
    function("row_number", &[], |call| ordered(call, row_number::row_number_udwf(), Int32)),
    function("rank", &[], |call| ordered(call, rank::rank_udwf(), Int32)),
    function("dense_rank", &[], |call| ordered(call, rank::dense_rank_udwf(), Int32)),
    function("percent_rank", &[], |call| ordered(call, rank::percent_rank_udwf(), Float64)),
    function("cume_dist", &[], |call| ordered(call, cume_dist::cume_dist_udwf(), Float64)),
    function("ntile", &[Optional, Int], |call| {
        ordered(counted(call.or(0, 1), 0, 1)?, ntile::ntile_udwf(), Int32)
    }),
    function("lag", &[Any, Optional, Int, Any], |call| neighbour(call, lead_lag::lag_udwf())),
    function("lead", &[Any, Optional, Int, Any], |call| neighbour(call, lead_lag::lead_udwf())),
    function("nth_value", &[Any, Int], |call| {
        let kind = call.kind(0);
        ordered(counted(call, 1, 1)?, nth_value::nth_value_udwf(), kind)
    }),
];

fn ordered(call: Call<'_>, function: Arc<WindowUDF>, kind: DataType) -> Result<Term> {
    if call.clauses.window.as_ref().is_some_and(|window| window.order_by.is_empty()) {
        bail!(InvalidQuery, "{} needs an ORDER BY in its OVER clause.", call.name);
    }
    let binder = call.binder;
    Ok(Term::of(call.over_window(function.into())?, binder.columns)?.plainly_as(&kind))
}

/// DataFusion wants a count as a bare literal.
fn counted(mut call: Call<'_>, index: usize, least: i32) -> Result<Call<'_>> {
    let Some(count) = call.constant_int(index)?.filter(|count| *count >= least) else {
        bail!(InvalidQuery, "The count of {} is NULL or too small.", call.name);
    };
    call.args[index] = Term { expr: lit(i64::from(count)), kind: Int64 };
    Ok(call)
}

fn neighbour(call: Call<'_>, function: Arc<WindowUDF>) -> Result<Term> {
    let kind = call.kind(0);
    let mut call = counted(call.or(1, 1), 1, i32::MIN)?;
    if call.args.len() == 3 {
        call = call.cast(2, &kind)?;
        let Some(default) = call.args[2].constant() else {
            bail!(
                Unsupported,
                "The default of {} must be a constant here. Use coalesce around the call.",
                call.name
            );
        };
        call.args[2] = Term::literal(default.clone());
    }
    ordered(call, function, kind)
}

/// Gives the keys and the frame Spark's meaning.
pub(super) fn checked(binder: Binder<'_>, mut window: Window) -> Result<Window> {
    for key in window.partition_by.iter_mut().chain(window.order_by.iter_mut().map(|key| &mut key.expr)) {
        *key = zeros::key(std::mem::take(key), binder.columns)?;
    }
    let (WindowFrameUnits::Range, Some(key)) = (window.frame.units, window.order_by.first()) else {
        return Ok(window);
    };
    let kind = Term::of(key.expr.clone(), binder.columns)?.kind;
    for bound in [&mut window.frame.start_bound, &mut window.frame.end_bound] {
        // Beside a time, DataFusion takes a bare number for seconds.
        if let WindowFrameBound::Preceding(ScalarValue::Utf8(Some(offset)))
        | WindowFrameBound::Following(ScalarValue::Utf8(Some(offset))) = bound
            && offset.parse::<f64>().is_ok()
            && kind.is_temporal()
        {
            if kind != DataType::Date32 {
                bail!(
                    InvalidQuery,
                    "A RANGE over timestamps is measured with an INTERVAL, and not with {offset}."
                );
            }
            offset.push_str(" days");
        }
    }
    Ok(window)
}
