//! Where Spark and DataFusion give the same SQL different meanings, this gives it Spark's.
//!
//! It matters beyond habit: a table's constraints and generated columns were written for Spark.

mod functions;
mod lists;
mod padding;
pub(super) mod subquery;
pub(super) mod typed;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, Float64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::execution::session_state::{SessionState, SessionStateBuilder};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RelationPlanner, TypePlanner,
};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, GetFieldAccess, ScalarUDF, Volatility, cast, create_udf, lit, when,
};
use lakeshift_core::catalog::SchemaName;
use lakeshift_core::delta::schema::{same_name, to_arrow};
use sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, Value, VisitorMut};

pub(super) use self::functions::doubtful_function;
use crate::sql::{Spellings, delta_type};

pub(super) fn add_rules(
    mut builder: SessionStateBuilder,
    relations: Arc<dyn RelationPlanner>,
    spellings: &Arc<Spellings>,
) -> SessionStateBuilder {
    if let Some(config) = builder.config() {
        let parser = &mut config.options_mut().sql_parser;
        parser.enable_ident_normalization = false;
        parser.default_null_ordering = "nulls_min".into();
    }
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(Operators));
    builder.relation_planners().get_or_insert_default().insert(0, relations);
    let host = builder.type_planner().take();
    builder.with_type_planner(Arc::new(Types { host, spellings: spellings.clone() }))
}

/// The functions of datafusion-spark, but for those whose names the session has: those keep their meaning.
pub(super) fn add_functions(state: &mut SessionState) {
    fn is_free<T>(known: &HashMap<String, T>, name: &str, aliases: &[String]) -> bool {
        !known.contains_key(name) && !aliases.iter().any(|alias| known.contains_key(alias))
    }
    for function in datafusion_spark::all_default_scalar_functions() {
        if is_free(state.scalar_functions(), function.name(), function.aliases()) {
            _ = state.register_udf(function);
        }
    }
    for function in datafusion_spark::all_default_aggregate_functions() {
        if is_free(state.aggregate_functions(), function.name(), function.aliases()) {
            _ = state.register_udaf(function);
        }
    }
}

/// `current_user()` and its kin, unless the app has functions of those names.
pub(super) fn add_session_functions(state: &mut SessionState, user: &str, schema: &SchemaName) {
    let SchemaName { catalog, schema } = schema;
    for (name, value) in [
        ("current_user", user),
        ("current_catalog", catalog),
        ("current_schema", schema),
        ("current_database", schema),
    ] {
        let value = ColumnarValue::Scalar(value.into());
        if !state.scalar_functions().contains_key(name) {
            let constant = Arc::new(move |_: &[ColumnarValue]| Ok(value.clone()));
            let function = create_udf(name, Vec::new(), DataType::Utf8, Volatility::Stable, constant);
            _ = state.register_udf(function.into());
        }
    }
}

#[derive(Debug)]
struct Types {
    host: Option<Arc<dyn TypePlanner>>,
    spellings: Arc<Spellings>,
}

impl TypePlanner for Types {
    fn plan_type_field(&self, sql: &ast::DataType) -> Result<Option<FieldRef>> {
        if let Some(field) = self.host.as_ref().map(|host| host.plan_type_field(sql)).transpose()?.flatten() {
            return Ok(Some(field));
        }
        // A type that Delta lacks may still be one of DataFusion's.
        let data_type = delta_type(sql, &self.spellings).and_then(|delta| Ok(to_arrow(&delta, None)?));
        Ok(data_type.ok().map(|data_type| Field::new("", data_type, true).into()))
    }
}

/// Division of doubles that fails on zero, as division of whole numbers does.
static DIVIDE: LazyLock<ScalarUDF> = LazyLock::new(|| {
    let divide = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let [left, right] = [0, 1].map(|side| arrays[side].as_primitive::<Float64Type>());
        let quotient = |left: f64, right: f64| {
            if right == 0.0 { Err(ArrowError::DivideByZero) } else { Ok(left / right) }
        };
        let quotients: Float64Array = arrow::compute::try_binary(left, right, quotient)?;
        Ok(ColumnarValue::Array(Arc::new(quotients)))
    };
    let operands = vec![DataType::Float64; 2];
    create_udf("divide", operands, DataType::Float64, Volatility::Immutable, Arc::new(divide))
});

#[derive(Debug)]
struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{And, Divide, MyIntegerDivide, Or};

        let RawBinaryExpr { op, mut left, mut right } = raw;
        // Finding a type walks the whole operand, and these chains can be long.
        if matches!(op, And | Or) {
            return Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }));
        }
        if op == MyIntegerDivide {
            return Ok(PlannerResult::Planned(cast(left / right, DataType::Int64)));
        }
        match (left.get_type(schema), right.get_type(schema)) {
            (Ok(a), Ok(b)) if op == Divide && a.is_integer() && b.is_integer() => {
                let operands = vec![cast(left, DataType::Float64), cast(right, DataType::Float64)];
                return Ok(PlannerResult::Planned(DIVIDE.call(operands)));
            }
            (Ok(a), Ok(b)) if a.is_decimal() && b.is_floating() => (left, right) = reconcile(left, right),
            (Ok(a), Ok(b)) if a.is_floating() && b.is_decimal() => (right, left) = reconcile(right, left),
            _ => {}
        }
        Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }))
    }

    fn plan_field_access(
        &self,
        mut raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        match (&mut raw.field_access, raw.expr.get_type(schema)) {
            (GetFieldAccess::NamedStructField { name: ScalarValue::Utf8(Some(name)) }, Ok(data_type)) => {
                *name = child(&data_type, name).map_or(name.clone(), |field| field.name().clone());
            }
            // Spark counts from 0, and DataFusion from 1, with 0 for no element.
            (
                GetFieldAccess::ListIndex { key },
                Ok(DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(_, _)),
            ) => {
                **key = match &**key {
                    Expr::Literal(ScalarValue::Int64(Some(index)), _) => lit(index.saturating_add(1).max(0)),
                    index => when(index.clone().lt(lit(0)), lit(0_i64))
                        .otherwise(cast(index.clone(), DataType::Int64) + lit(1_i64))?,
                };
            }
            _ => {}
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        table: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expression, mut data_type) = (Expr::Column(Column::from((table, field))), field.data_type());
        for name in path {
            let found = child(data_type, name);
            expression = expression.field(found.map_or(name, |field| field.name()).as_str());
            data_type = found.map_or(&DataType::Null, |field| field.data_type());
        }
        Ok(PlannerResult::Planned(expression))
    }
}

fn child<'a>(data_type: &'a DataType, name: &str) -> Option<&'a FieldRef> {
    let DataType::Struct(fields) = data_type else { return None };
    let exact = fields.iter().find(|field| field.name() == name);
    exact.or_else(|| fields.iter().find(|field| same_name(field.name(), name)))
}

/// DataFusion would turn the float into a decimal of 15 places, and not exactly. In Spark a literal such as `1.1` is
/// a decimal to begin with, and any other float makes the decimal a double.
fn reconcile(decimal: Expr, float: Expr) -> (Expr, Expr) {
    if let Expr::Literal(ScalarValue::Float64(Some(value)), _) = &float
        && let Some((precision, scale)) = decimal_digits(&value.to_string())
        && let Ok(exact) =
            ScalarValue::try_from_string(value.to_string(), &DataType::Decimal128(precision, scale as i8))
    {
        return (decimal, lit(exact));
    }
    (cast(decimal, DataType::Float64), float)
}

/// The precision and scale of a number without an exponent, if a decimal can hold it.
fn decimal_digits(number: &str) -> Option<(u8, u8)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let whole = whole.trim_start_matches(['-', '0']);
    let plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (plain && whole.len() + fraction.len() <= 38)
        .then(|| ((whole.len() + fraction.len()).max(1) as u8, fraction.len() as u8))
}

/// The rules that need no types.
pub(super) struct Rewriter<'a>(pub &'a SessionState);

/// Longer lists of fractions are left to DataFusion, since each item would add a level to the tree.
const LONGEST_UNROLLED_LIST: usize = 64;

impl Rewriter<'_> {
    pub fn apply(mut self, sql: &mut impl ast::VisitMut) -> crate::Result<()> {
        sql.visit(&mut self)
            .break_value()
            .map_or(Ok(()), |cause| Err(crate::ErrorClass::Unsupported.error(cause).into()))
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = String;

    fn post_visit_expr(&mut self, expression: &mut ast::Expr) -> ControlFlow<String> {
        let spelled_out = match &*expression {
            ast::Expr::Function(call) => {
                functions::spell_out(call, |name| self.0.scalar_functions().contains_key(name))
            }
            ast::Expr::RLike { negated, expr, pattern, regexp: _ } => {
                let template = if *negated { "NOT regexp_like(_0, _1)" } else { "regexp_like(_0, _1)" };
                functions::fill(template, vec![*expr.clone(), *pattern.clone()]).map(Some)
            }
            _ => Ok(None),
        };
        match spelled_out {
            Ok(Some(plain)) => *expression = plain,
            Ok(None) => {}
            Err(cause) => return ControlFlow::Break(cause),
        }

        use ast::Expr::{Between, BinaryOp, Cast, Function, InList, Nested, UnaryOp};

        let binary = |left: &ast::Expr, op, right: &ast::Expr| BinaryOp {
            left: left.clone().into(),
            op,
            right: right.clone().into(),
        };
        let negate = |negated: bool, inner: ast::Expr| match negated {
            true => UnaryOp { op: ast::UnaryOperator::Not, expr: Nested(inner.into()).into() },
            false => Nested(inner.into()),
        };
        let is_fraction = |item: &ast::Expr| number(item).is_some_and(|number| number.contains('.'));
        // Copying anything larger than a column could double the tree at each level.
        let is_column =
            |item: &ast::Expr| matches!(item, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_));
        match expression {
            // A literal with more digits than a double holds is a decimal.
            ast::Expr::Value(_) => {
                if let Some(text) = number(expression).filter(|text| loses_digits(text))
                    && let Some((precision, scale)) = decimal_digits(&text)
                {
                    let digits = ExactNumberInfo::PrecisionAndScale(precision.into(), scale.into());
                    let data_type = ast::DataType::Decimal(digits);
                    let expr = ast::Expr::value(Value::SingleQuotedString(text)).into();
                    *expression =
                        Cast { kind: ast::CastKind::Cast, expr, data_type, array: false, format: None };
                }
            }
            Cast {
                expr,
                data_type: ast::DataType::Decimal(_) | ast::DataType::Dec(_) | ast::DataType::Numeric(_),
                ..
            } => {
                if let Some(text) = number(expr).filter(|text| decimal_digits(text).is_some()) {
                    **expr = ast::Expr::value(Value::SingleQuotedString(text));
                }
            }
            ast::Expr::TypedString(ast::TypedString {
                data_type: ast::DataType::Timestamp(_, _) | ast::DataType::TimestampNtz(_),
                value,
                ..
            }) => {
                spell_time(&mut value.value);
            }
            Cast {
                expr, data_type: ast::DataType::Timestamp(_, _) | ast::DataType::TimestampNtz(_), ..
            } => {
                if let ast::Expr::Value(value) = &mut **expr {
                    spell_time(&mut value.value);
                }
            }
            // As comparisons, these two reach the rule for decimals.
            Between { expr, negated, low, high }
                if is_column(expr) && (is_fraction(low) || is_fraction(high)) =>
            {
                let (above, below) =
                    (binary(expr, BinaryOperator::GtEq, low), binary(expr, BinaryOperator::LtEq, high));
                *expression = negate(*negated, binary(&above, BinaryOperator::And, &below));
            }
            InList { expr, list, negated }
                if is_column(expr) && list.len() <= LONGEST_UNROLLED_LIST && list.iter().any(is_fraction) =>
            {
                let tests = list.iter().map(|item| binary(expr, BinaryOperator::Eq, item));
                let any = tests.reduce(|a, b| binary(&a, BinaryOperator::Or, &b));
                if let Some(any) = any {
                    *expression = negate(*negated, any);
                }
            }
            Function(function) => match function.name.to_string().as_str() {
                "array" => function.name = ast::Ident::new("make_array").into(),
                "map" => function.name = ast::Ident::new("make_map").into(),
                _ => {}
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Gives a time in quotes the one spelling that Arrow reads.
pub(super) fn spell_time(value: &mut Value) {
    if let Value::SingleQuotedString(text) = value
        && let Some(spelled) = lakeshift_core::clock::spell_in_full(text)
    {
        *text = spelled;
    }
}

fn number(expression: &ast::Expr) -> Option<String> {
    match expression {
        ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => Some(digits.clone()),
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr }
            if matches!(**expr, ast::Expr::Value(_)) =>
        {
            Some(format!("-{}", number(expr)?))
        }
        _ => None,
    }
}

fn loses_digits(number: &str) -> bool {
    let significant = |text: &str| text.replace('.', "").trim_matches('0').to_owned();
    number.parse::<u64>().is_err()
        && number.parse::<f64>().is_ok_and(|double| {
            !number.contains('.') || significant(&double.to_string()) != significant(number)
        })
}
