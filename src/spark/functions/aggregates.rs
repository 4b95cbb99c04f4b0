//! Aggregates. Most are one of DataFusion's, between casts that give it Spark's types and its check for overflow.

use std::sync::Arc;

use arrow::array::{AsArray, Decimal128Array};
use arrow::datatypes::DataType::{self, Decimal256, Float64, Int8, Int64, Utf8};
use arrow::datatypes::Field;
use arrow::datatypes::{Decimal256Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{
    array_agg, average, bit_and_or_xor as bits, bool_and_or, correlation, count, covariance, first_last,
    grouping, min_max, stddev, sum, variance,
};
use datafusion::functions_window::nth_value;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, Sort, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFrame, WindowFunctionDefinition};

use super::Takes::{Any, Bool, Double, More, Number, Optional, Text, TextOrBytes};
use super::arithmetic::by_zero;
use super::frames::Afresh;
use super::{Call, Function, function, ranks};
use crate::error::{Result, bail};
use crate::spark::decimal::{self, Rounding, wide};
use crate::spark::kernel::Kernel;
use crate::spark::term::Term;
use crate::spark::types::{self, MOST_DIGITS};
use crate::spark::value::{Value, one_nan, overflow};

#[derive(Clone, Default)]
pub(crate) struct Clauses {
    pub distinct: bool,
    pub filter: Option<Box<Expr>>,
    pub order_by: Vec<Sort>,
    pub null_treatment: Option<NullTreatment>,
    pub window: Option<Window>,
}

#[derive(Clone)]
pub(crate) struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<Sort>,
    pub frame: WindowFrame,
}

pub(super) const FUNCTIONS: &[Function] = &[
    function("count", &[Any, More], |call| {
        if call.args.len() == 1 {
            return call.over_rows(count::count_udaf());
        }
        let fields = call
            .args
            .iter()
            .zip(0..)
            .map(|(argument, index)| Field::new(index.to_string(), argument.kind.clone(), true));
        let whole_row = call
            .on(call.args.clone())
            .rows(DataType::Struct(fields.collect()), |row| Ok(row.to_vec().into()))?;
        call.on(vec![whole_row]).over_rows(count::count_udaf())
    }),
    function("count_if", &[Bool], |call| {
        let holds = call.binder.call("nullif", vec![call.args[0].clone(), Term::literal(false)])?;
        call.on(vec![holds]).over_rows(count::count_udaf())
    }),
    function("sum", &[Number], total),
    function("try_sum", &[Number], total),
    function("avg, mean", &[Number], mean),
    function("min", &[Any], |call| extreme(call, min_max::min_udaf())),
    function("max", &[Any], |call| extreme(call, min_max::max_udaf())),
    function("min_by", &[Any, Any], |call| by_extreme(call, true)),
    function("max_by", &[Any, Any], |call| by_extreme(call, false)),
    function("first, first_value, any_value", &[Any, Optional, Bool], |call| one_of(call, true)),
    function("last, last_value", &[Any, Optional, Bool], |call| one_of(call, false)),
    function("bool_and, every", &[Bool], |call| call.over_rows(bool_and_or::bool_and_udaf())),
    function("bool_or, any, some", &[Bool], |call| call.over_rows(bool_and_or::bool_or_udaf())),
    function("bit_and", &[Any], |call| of_bits(call, bits::bit_and_udaf())),
    function("bit_or", &[Any], |call| of_bits(call, bits::bit_or_udaf())),
    function("bit_xor", &[Any], |call| of_bits(call, bits::bit_xor_udaf())),
    function("stddev, stddev_samp, std", &[Double], |call| spread(call, stddev::stddev_udaf())),
    function("stddev_pop", &[Double], |call| of_population(call, stddev::stddev_pop_udaf())),
    function("variance, var_samp", &[Double], |call| spread(call, variance::var_samp_udaf())),
    function("var_pop", &[Double], |call| of_population(call, variance::var_pop_udaf())),
    function("covar_samp", &[Double, Double], |call| spread(call, covariance::covar_samp_udaf())),
    function("covar_pop", &[Double, Double], |call| spread(call, covariance::covar_pop_udaf())),
    function("corr", &[Double, Double], |call| {
        let pairs = call.binder.call_with("count", call.args.clone(), call.clauses.clone())?;
        let ratio = call.on(call.args.clone()).over_rows(correlation::corr_udaf())?;
        call.on(vec![ratio, pairs]).rows_with_nulls(Float64, |row| {
            match row[0].is_null() && row[1].int() > 1 {
                true => Err(by_zero()),
                false => Ok(row[0].clone()),
            }
        })
    }),
    function("median", &[Double], |call| percentile(call.or(1, 0.5))),
    function("percentile", &[Double, Double], percentile),
    function("collect_list, array_agg", &[Any], collect),
    function("collect_set", &[Any], |mut call| {
        call.needs_order(&call.kind(0))?;
        call.clauses.distinct = call.clauses.window.is_none();
        call.binder.call("array_distinct", vec![collect(call)?])
    }),
    function("listagg, string_agg", &[TextOrBytes, Optional, Text], |call| {
        let mut call = call.or(1, "");
        let (separator, after) = (call.args.remove(1), call.on(Vec::new()));
        if call.kind(0) != Utf8 || separator.constant().is_none() {
            bail!(Unsupported, "listagg takes strings and a constant separator here.");
        }
        Call { args: vec![collect(call)?, separator], ..after }.rows_with_nulls(Utf8, |row| {
            let texts: Vec<_> = row[0].items().iter().map(Value::text).collect();
            Ok((!texts.is_empty()).then(|| texts.join(row[1].text())).into())
        })
    }),
    function("grouping", &[Any], |call| Ok(call.over_rows(grouping::grouping_udaf())?.plainly_as(&Int8))),
    function("grouping_id", &[Any, More], |call| {
        Ok(call.over_rows(grouping::grouping_udaf())?.plainly_as(&Int64))
    }),
];

impl<'a> Call<'a> {
    /// The same call, of other arguments.
    fn on(&self, args: Vec<Term>) -> Call<'a> {
        Call { name: self.name, args, clauses: self.clauses.clone(), binder: self.binder }
    }

    fn over_rows(self, function: Arc<AggregateUDF>) -> Result<Term> {
        if self.clauses.null_treatment.is_some() {
            bail!(InvalidQuery, "{} takes no IGNORE NULLS or RESPECT NULLS.", self.name);
        }
        let binder = self.binder;
        Term::of(self.planned(function)?, binder.columns)
    }

    fn planned(self, function: Arc<AggregateUDF>) -> Result<Expr> {
        if let Some(window) = &self.clauses.window {
            let subtracts_exactly = ["count", "min", "max"].contains(&function.name())
                || (function.name() == "sum" && self.kind(0).is_decimal());
            let is_safe = subtracts_exactly || window.frame.is_ever_expanding();
            return self.over_window(
                if is_safe { function } else { AggregateUDF::from(Afresh(function)).into() }.into(),
            );
        }
        let Clauses { distinct, filter, order_by, null_treatment, window: _ } = self.clauses;
        let arguments = self.args.into_iter().map(|argument| argument.expr).collect();
        Ok(Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            arguments,
            distinct,
            filter,
            order_by,
            null_treatment,
        )))
    }

    pub(super) fn over_window(self, fun: WindowFunctionDefinition) -> Result<Expr> {
        let Clauses { distinct, filter, order_by: _, null_treatment, window: Some(window) } = self.clauses
        else {
            bail!(InvalidQuery, "{} needs an OVER clause.", self.name);
        };
        if filter.is_some() && matches!(fun, WindowFunctionDefinition::WindowUDF(_)) || distinct {
            bail!(Unsupported, "{} takes no DISTINCT or FILTER beside OVER.", self.name);
        }
        let Window { partition_by, order_by, frame } = super::windows::checked(self.binder, window)?;
        let args = self.args.into_iter().map(|argument| argument.expr).collect();
        let params = WindowFunctionParams {
            args,
            partition_by,
            order_by,
            window_frame: frame,
            filter,
            null_treatment,
            distinct,
        };
        Ok(WindowFunction { fun, params }.into())
    }

    /// Takes a last argument that says whether to skip `NULL`s as the clause.
    pub(super) fn nulls_by_argument(mut self, index: usize) -> Result<Self> {
        match self.args.get(index).map(Term::constant) {
            None => return Ok(self),
            Some(Some(ScalarValue::Boolean(Some(skips)))) => {
                self.clauses.null_treatment =
                    self.clauses.null_treatment.or(skips.then_some(NullTreatment::IgnoreNulls));
            }
            Some(_) => bail!(InvalidQuery, "The last argument of {} must be true or false.", self.name),
        }
        self.args.pop();
        Ok(self)
    }
}

/// DataFusion's sums wrap around. This one is of a type so wide that it cannot, and then fits into `kind` or fails.
fn exact_total(call: &Call<'_>, kind: DataType) -> Result<Term> {
    let (precision, scale) = types::digits(&call.kind(0)).unwrap_or_default();
    let wider =
        if precision <= 26 { types::decimal(MOST_DIGITS, scale) } else { Decimal256(76, scale as i8) };
    let widened = widened(call.args[0].clone(), wider);
    let options = arrow::compute::CastOptions { safe: call.is_lenient(), ..Default::default() };
    let narrow = Kernel::of_arrays(call.name, kind.clone(), move |sums, _| {
        arrow::compute::cast_with_options(&sums[0], &kind, &options).map_err(|_| overflow(&kind))
    });
    Ok(narrow.call(vec![call.on(vec![widened]).over_rows(sum::sum_udaf())?]))
}

/// A number as a wider decimal of the same scale. A cast would check each value, which takes longer than the sum.
fn widened(number: Term, kind: DataType) -> Term {
    let kernel = Kernel::of_arrays(&format!("as {kind}"), kind.clone(), move |arrays, _| {
        let digits: Decimal128Array = match arrays[0].as_primitive_opt() {
            Some(decimals) => decimals.clone(),
            None => arrow::compute::cast(&arrays[0], &Int64)?.as_primitive::<Int64Type>().unary(i128::from),
        };
        Ok(match kind {
            Decimal256(_, _) => {
                Arc::new(digits.unary::<_, Decimal256Type>(wide).with_data_type(kind.clone()))
            }
            _ => Arc::new(digits.with_data_type(kind.clone())),
        })
    });
    kernel.harmless().call(vec![number])
}

fn total(call: Call<'_>) -> Result<Term> {
    let Some((precision, scale)) = types::digits(&call.kind(0)) else {
        return of_doubles(call.cast_all(&Float64)?, sum::sum_udaf());
    };
    let kind = if call.kind(0).is_integer() { Int64 } else { types::decimal(precision + 10, scale) };
    exact_total(&call, kind)
}

fn mean(call: Call<'_>) -> Result<Term> {
    let DataType::Decimal128(precision, scale) = call.kind(0) else {
        return of_doubles(call.cast_all(&Float64)?, average::avg_udaf());
    };
    let kind = types::decimal(i32::from(precision) + 4, i32::from(scale) + 4);
    let more = types::scale(&kind) - i32::from(scale);
    let count = call.on(vec![call.args[0].again(call.name)?]).over_rows(count::count_udaf())?;
    call.on(vec![exact_total(&call, types::decimal(MOST_DIGITS, scale.into()))?, count]).rows(
        kind.clone(),
        move |row| {
            let total = decimal::shift(wide(row[0].digits()), more, Rounding::HalfUp);
            let mean = total
                .and_then(|total| decimal::divide(total, wide(row[1].digits()), Rounding::HalfUp)?.to_i128());
            mean.map(Value::Digits).ok_or_else(|| overflow(&kind))
        },
    )
}

/// An aggregate can make a `NaN` of either sign. The kernel after it leaves one.
fn of_doubles(call: Call<'_>, function: Arc<AggregateUDF>) -> Result<Term> {
    let after = call.on(Vec::new());
    Call { args: vec![call.over_rows(function)?], ..after }.rows(Float64, |row| Ok(row[0].clone()))
}

/// Where the squares overflow, Spark gives an infinity or `NaN`, depending on how it has split the rows.
fn spread(call: Call<'_>, function: Arc<AggregateUDF>) -> Result<Term> {
    call.on(vec![call.on(call.args.clone()).over_rows(function)?]).rows(Float64, |row| {
        match row[0].float().is_infinite() {
            true => Err(overflow(&Float64)),
            false => Ok(row[0].clone()),
        }
    })
}

/// DataFusion gives 0 for a single value, even one that is not finite.
fn of_population(call: Call<'_>, function: Arc<AggregateUDF>) -> Result<Term> {
    let mean = call.on(vec![call.args[0].again(call.name)?]).over_rows(average::avg_udaf())?;
    let spread = spread(call.on(call.args.clone()), function)?;
    call.on(vec![spread, mean]).rows(Float64, |row| {
        Ok(if row[0].float() == 0.0 && !row[1].float().is_finite() {
            f64::NAN.into()
        } else {
            row[0].clone()
        })
    })
}

fn of_bits(call: Call<'_>, function: Arc<AggregateUDF>) -> Result<Term> {
    if call.kind(0).is_integer() { call.over_rows(function) } else { Err(call.wrong_types()) }
}

fn extreme(call: Call<'_>, function: Arc<AggregateUDF>) -> Result<Term> {
    let kind = call.kind(0);
    call.needs_order(&kind)?;
    if kind.is_nested() {
        let extreme = call.on(vec![ranks::of(call.args[0].clone())]).over_rows(function)?;
        return Ok(ranks::value_of(extreme, kind));
    }
    if !kind.is_floating() {
        return call.over_rows(function);
    }
    // DataFusion passes over NaN in some of its accumulators. These whole numbers have the floats' order.
    let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
    let rank = call
        .on(call.args.clone())
        .rows(Int64, move |row| Ok(flip(one_nan(row[0].float()).to_bits() as i64).into()))?;
    let extreme = call.on(vec![rank]).over_rows(function)?;
    call.on(vec![extreme]).rows(kind, move |row| Ok(f64::from_bits(flip(row[0].int()) as u64).into()))
}

fn by_extreme(mut call: Call<'_>, is_least: bool) -> Result<Term> {
    call.needs_order(&call.kind(1))?;
    if call.clauses.window.is_some() {
        bail!(
            Unsupported,
            "lakeshift does not support {} with OVER. Use first_value with ORDER BY.",
            call.name
        );
    }
    let (key, kind) = (call.args.remove(1), call.kind(0));
    let has_key = key.again(call.name)?.expr.is_not_null();
    let key = if key.kind.is_nested() { ranks::of(key) } else { key };
    call.clauses.filter =
        Some(call.clauses.filter.take().into_iter().fold(has_key, |both, own| own.and(both)).into());
    call.clauses.distinct = false;
    call.clauses.order_by.insert(0, key.expr.sort(is_least, false));
    Ok(Term { expr: call.planned(first_last::first_value_udaf())?, kind })
}

fn one_of(call: Call<'_>, is_first: bool) -> Result<Term> {
    let (kind, mut call) = (call.kind(0), call.nulls_by_argument(1)?);
    let expr = match (call.clauses.window.is_some(), is_first) {
        (true, true) => call.over_window(nth_value::first_value_udwf().into())?,
        (true, false) => call.over_window(nth_value::last_value_udwf().into())?,
        (false, _) => {
            call.clauses.distinct = false;
            call.planned(if is_first {
                first_last::first_value_udaf()
            } else {
                first_last::last_value_udaf()
            })?
        }
    };
    Ok(Term { expr, kind })
}

/// It leaves out `NULL`s, and gives an empty array for no rows.
fn collect(call: Call<'_>) -> Result<Term> {
    let after = call.on(Vec::new());
    let all = call.over_rows(array_agg::array_agg_udaf())?;
    let kind = all.kind.clone();
    Call { name: "collect_list", args: vec![all], ..after }.rows_with_nulls(kind, |row| {
        Ok(row[0].items().iter().filter(|item| !item.is_null()).cloned().collect())
    })
}

fn percentile(mut call: Call<'_>) -> Result<Term> {
    let fraction = call.args.remove(1);
    if !matches!(fraction.constant(), Some(ScalarValue::Float64(Some(0.0..=1.0)))) {
        bail!(InvalidQuery, "percentile takes a constant from 0 to 1.");
    }
    let after = call.on(Vec::new());
    let sorted = call.binder.call("sort_array", vec![collect(call)?])?;
    Call { args: vec![sorted, fraction], ..after }.rows(Float64, |row| {
        let Some(last) = row[0].items().len().checked_sub(1) else { return Ok(Value::Null) };
        let place = last as f64 * row[1].float();
        let [low, high] = [place.floor(), place.ceil()].map(|index| row[0].items()[index as usize].float());
        let is_exact = place.fract() == 0.0 || low == high;
        Ok(Value::Float(if is_exact { low } else { (place.ceil() - place) * low + place.fract() * high }))
    })
}
