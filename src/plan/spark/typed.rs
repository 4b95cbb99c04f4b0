//! The rules that need the types of a planned expression. None changes the type of a result.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, StringArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::DateTime;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions as builtin;
use datafusion::functions::expr_fn::{character_length, coalesce, floor, greatest, ln, regexp_replace};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, TryCast, Volatility, binary_expr, cast, create_udf, lit, try_cast,
    when,
};

use super::{DIVIDE, lists, padding, subquery};

const MICROSECONDS: f64 = 1e6;

/// DataFusion's `to_char` goes by way of nanoseconds, which reach only from 1677 to 2262.
static TIME_TEXT: LazyLock<ScalarUDF> = LazyLock::new(|| {
    let spell = |arguments: &[ColumnarValue]| {
        let text = |micros| {
            let time = DateTime::from_timestamp_micros(micros)
                .ok_or_else(|| ArrowError::CastError(format!("the timestamp {micros} is out of range")))?;
            let text = time.format("%Y-%m-%d %H:%M:%S%.6f").to_string();
            Ok(text.trim_end_matches('0').trim_end_matches('.').to_owned())
        };
        let times = &ColumnarValue::values_to_arrays(arguments)?[0];
        let texts =
            times.as_primitive::<TimestampMicrosecondType>().iter().map(|time| time.map(text).transpose());
        Ok(ColumnarValue::Array(Arc::new(texts.collect::<Result<StringArray, ArrowError>>()?)))
    };
    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    create_udf("time_text", vec![instant], DataType::Utf8, Volatility::Immutable, Arc::new(spell))
});

/// Applies the rules to a plan, except below the nodes that `is_done`: those are tables, or the app's own views.
pub(crate) fn in_plan(plan: LogicalPlan, is_done: impl Fn(&LogicalPlan) -> bool) -> Result<LogicalPlan> {
    let everywhere = |plan: LogicalPlan, rule: fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>| {
        plan.transform_down_with_subqueries(|node| match is_done(&node) {
            true => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
            false => rule(node),
        })
    };
    // The second pass copies expressions into subqueries, where the first would meet them again.
    Ok(everywhere(everywhere(plan, in_node)?.data, subquery::in_node)?.data)
}

fn in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (columns, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    node.map_expressions(|expression| {
        let name = names.save(&expression);
        Ok(rewrite(expression, &columns)?.update_data(|expression| name.restore(expression)))
    })
}

pub(crate) fn in_expression(expression: Expr, columns: &DFSchema) -> Result<Expr> {
    Ok(rewrite(expression, columns)?.data)
}

fn rewrite(expression: Expr, columns: &DFSchema) -> Result<Transformed<Expr>> {
    expression.transform_up(|mut part| {
        let padded = padding::pad_operands(&mut part, columns);
        Ok(rule(&part, columns).map_or(Transformed::new_transformed(part, padded), Transformed::yes))
    })
}

fn rule(part: &Expr, columns: &DFSchema) -> Option<Expr> {
    let type_of = |expression: &Expr| expression.get_type(columns).ok();
    // A date far from today overflows the nanoseconds that DataFusion would compare it in.
    let mixes_times = |sides: &[&Expr]| {
        let types: Vec<_> = sides.iter().filter_map(|side| type_of(side)).collect();
        types.contains(&DataType::Date32)
            && types.iter().any(|side| matches!(side, DataType::Timestamp(_, _)))
    };
    match part {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Plus | Operator::Minus | Operator::Multiply => {
                let result = type_of(part).filter(DataType::is_integer)?;
                let both_whole = type_of(left)?.is_integer() && type_of(right)?.is_integer();
                let operands = [left, right].map(|side| cast(*side.clone(), result.clone()));
                both_whole.then(|| checked(*op, result).call(operands.into()))
            }
            Operator::Divide if type_of(part)? == DataType::Float64 => {
                Some(DIVIDE.call([left, right].map(|side| cast(*side.clone(), DataType::Float64)).into()))
            }
            Operator::And | Operator::Or => lists::shield(part, columns),
            Operator::StringConcat => {
                let texts = [left, right].map(|side| convert(side, &type_of(side)?, &DataType::Utf8));
                let [a, b] = texts.iter().any(Option::is_some).then_some(texts)?;
                let (a, b) = (a.unwrap_or_else(|| *left.clone()), b.unwrap_or_else(|| *right.clone()));
                Some(binary_expr(a, *op, b))
            }
            Operator::Eq
            | Operator::NotEq
            | Operator::Lt
            | Operator::LtEq
            | Operator::Gt
            | Operator::GtEq => {
                mixes_times(&[left, right]).then(|| binary_expr(instant(left), *op, instant(right)))
            }
            _ => None,
        },
        Expr::Between(Between { expr, negated, low, high }) if mixes_times(&[expr, low, high]) => {
            let [expr, low, high] = [expr, low, high].map(|side| Box::new(instant(side)));
            Some(Expr::Between(Between::new(expr, *negated, low, high)))
        }
        Expr::Cast(Cast { expr, field }) => convert(expr, &type_of(expr)?, field.data_type()),
        Expr::TryCast(TryCast { expr, field }) => {
            let from = type_of(expr).filter(|from| !from.is_numeric())?;
            let Expr::Cast(exact) = convert(expr, &from, field.data_type())? else { return None };
            Some(try_cast(*exact.expr, field.data_type().clone()))
        }
        Expr::InList(_) => lists::shield(part, columns),
        Expr::ScalarFunction(ScalarFunction { func, args }) => {
            Some(cast(call(func, args, columns)?, type_of(part)?))
        }
        _ => None,
    }
}

/// Spark spells a time without `T` and zone, and counts it in seconds.
pub(crate) fn convert(value: &Expr, from: &DataType, to: &DataType) -> Option<Expr> {
    let seconds = || cast(cast(instant(value), DataType::Int64), DataType::Float64) / lit(MICROSECONDS);
    let converted = match (from, to) {
        (DataType::Timestamp(_, _), DataType::Utf8 | DataType::Utf8View) => {
            TIME_TEXT.call(vec![instant(value)])
        }
        (DataType::Timestamp(_, _), to) if to.is_integer() => floor(seconds()),
        (DataType::Timestamp(_, _), to) if to.is_numeric() => seconds(),
        (from, DataType::Timestamp(_, _)) if from.is_numeric() => {
            instant(&cast(cast(value.clone(), DataType::Float64) * lit(MICROSECONDS), DataType::Int64))
        }
        _ => return None,
    };
    Some(cast(converted, to.clone()))
}

/// A call of one of DataFusion's own functions, with Spark's meaning. An app's function of the same name is left alone.
fn call(function: &Arc<ScalarUDF>, arguments: &[Expr], columns: &DFSchema) -> Option<Expr> {
    let is = |builtin: Arc<ScalarUDF>| *function == builtin;
    let with = |arguments: &[&[Expr]]| function.call(arguments.concat());
    let whole = |value: &Expr| cast(value.clone(), DataType::Int64);
    Some(match arguments {
        [first, ..] if is(builtin::string::concat()) && !first.get_type(columns).ok()?.is_nested() => {
            let text = |part: &Expr| {
                let from = part.get_type(columns).ok()?;
                Some(convert(part, &from, &DataType::Utf8).unwrap_or_else(|| match from {
                    DataType::Binary => part.clone(),
                    _ => cast(part.clone(), DataType::Utf8),
                }))
            };
            let parts = arguments.iter().map(text).collect::<Option<Vec<_>>>()?;
            parts.into_iter().reduce(|a, b| binary_expr(a, Operator::StringConcat, b))?
        }
        [value] if is(builtin::math::log()) => ln(value.clone()),
        [text, pattern, new] if is(builtin::regex::regexp_replace()) => {
            // Java ends a group's number at the first other character. Rust would take `$1_a` for a name.
            let braced = regexp_replace(new.clone(), lit(r"\$([0-9])"), lit("$${${1}}"), Some(lit("g")));
            with(&[&[text.clone(), pattern.clone(), braced, lit("g")]])
        }
        [text, count] if is(builtin::unicode::left()) || is(builtin::unicode::right()) => with(&[&[
            text.clone(),
            when(whole(count).lt(lit(0_i64)), lit(0_i64)).otherwise(whole(count)).ok()?,
        ]]),
        [_, Expr::Literal(ScalarValue::Int64(Some(1..)), _), ..] if is(builtin::unicode::substr()) => {
            return None;
        }
        // Position 0 is the first character, and a negative one counts from the end.
        [text, start, length @ ..] if is(builtin::unicode::substr()) => {
            let from_end = whole(&character_length(text.clone())) + whole(start) + lit(1_i64);
            let start = when(whole(start).lt(lit(0_i64)), from_end)
                .when(whole(start).is_not_null(), greatest(vec![whole(start), lit(1_i64)]))
                .end();
            with(&[&[text.clone(), start.ok()?], length])
        }
        [unit, _] if is(builtin::datetime::date_part()) && is_text(unit, "dow") => {
            with(&[arguments]) + lit(1_i32)
        }
        [array, value] if function.name() == "array_position" => {
            let given = array.clone().is_not_null().and(value.clone().is_not_null());
            when(given, coalesce(vec![with(&[arguments]), lit(0_u64)])).end().ok()?
        }
        _ => return None,
    })
}

fn is_text(expression: &Expr, wanted: &str) -> bool {
    matches!(expression, Expr::Literal(value, _) if value.try_as_str().flatten().is_some_and(|text| text.eq_ignore_ascii_case(wanted)))
}

fn instant(value: &Expr) -> Expr {
    cast(value.clone(), DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
}

/// Whole-number arithmetic that fails on overflow. DataFusion's wraps around, and the result could be stored.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = ColumnarValue::values_to_arrays(&arguments.args)?;
        let kernel = match self.operator {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        Ok(ColumnarValue::Array(kernel(&operands[0], &operands[1])?))
    }
}

fn checked(operator: Operator, result: DataType) -> ScalarUDF {
    Checked { operator, signature: Signature::exact(vec![result.clone(); 2], Volatility::Immutable), result }
        .into()
}
