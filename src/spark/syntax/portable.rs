//! Whether Spark can read an expression that a table is about to store.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, AccessExpr, ArrayElemTypeDef, CastKind, DataType, ExactNumberInfo, Expr, FunctionArguments,
    Subscript, TimezoneInfo, TypedString, UnaryOperator, Value,
};

use super::calls::name_of;
use crate::error::{Result, bail};
use crate::spark::binder::operator;
use crate::spark::functions;
use crate::sql;

/// The functions of ours that are missing from Delta Spark's list for generated columns.
const NEWER: &str = "array_append array_compact array_prepend array_size btrim contains curdate date_from_unix_date \
    endswith equal_null get ilike localtimestamp map_contains_key nullifzero raise_error regexp_count regexp_extract_all \
    regexp_substr session_user split_part startswith timestamp_micros timestamp_millis timestamp_seconds to_char \
    to_timestamp_ntz to_varchar unix_date unix_micros unix_millis unix_seconds url_decode url_encode user width_bucket \
    zeroifnull";

/// Spark fails each write to a table whose constraint it cannot read, and each read if that is a generated column.
pub(crate) fn check_portable(text: &str) -> Result<()> {
    let expression = sql::parse_expression(text)?;
    let foreign = ast::visit_expressions(&expression, |part| {
        foreign_part(part).map_or(ControlFlow::Continue(()), ControlFlow::Break)
    });
    if let Some(part) = foreign
        .break_value()
        .or_else(|| sql::has_doubled_quote(text).then(|| r"a doubled quote (write \')".into()))
    {
        bail!(
            Unsupported,
            "A table cannot store {text}, since Spark would not read {part} as lakeshift does."
        );
    }
    Ok(())
}

/// The same for a generated column. Delta Spark refuses each change to the definition of a table that has another.
pub(crate) fn check_generated(text: &str) -> Result<()> {
    check_portable(text)?;
    let is_newer = |name: &str| {
        name.starts_with("try_")
            || name.starts_with("current_")
            || NEWER.split_whitespace().any(|newer| newer == name)
    };
    let found = ast::visit_expressions(&sql::parse_expression(text)?, |part| match part {
        Expr::Function(function) if is_newer(name_of(function)) => {
            ControlFlow::Break(function.name.to_string())
        }
        Expr::ILike { .. } => ControlFlow::Break("ILIKE".into()),
        _ => ControlFlow::Continue(()),
    });
    if let Some(name) = found.break_value() {
        bail!(
            Unsupported,
            "Delta Spark does not allow {name} in a generated column. Write {text} without it."
        );
    }
    Ok(())
}

/// What of this one node Spark lacks, if anything.
fn foreign_part(part: &Expr) -> Option<String> {
    let is_sparks = match part {
        Expr::BinaryOp { op, .. } => return operator(op).is_none().then(|| format!("the operator {op}")),
        Expr::Function(function) => {
            let name = name_of(function);
            let is_listed = functions::names().any(|known| known == name) || name == "all";
            let is_bare = function.args == FunctionArguments::None && !name.starts_with("current_");
            return (!is_listed || is_bare).then(|| format!("the function {}", function.name));
        }
        Expr::Cast { kind, data_type, .. } if *kind != CastKind::SafeCast => {
            return (!is_sparks_type(data_type)).then(|| format!("the type {data_type}"));
        }
        Expr::TypedString(TypedString { data_type, .. }) => {
            matches!(
                data_type,
                DataType::Date | DataType::Timestamp(None, TimezoneInfo::None) | DataType::TimestampNtz(None)
            )
        }
        Expr::Value(value) => matches!(
            value.value,
            Value::Number(_, _)
                | Value::SingleQuotedString(_)
                | Value::HexStringLiteral(_)
                | Value::Boolean(_)
                | Value::Null
        ),
        Expr::UnaryOp { op, .. } => matches!(
            op,
            UnaryOperator::Plus
                | UnaryOperator::Minus
                | UnaryOperator::Not
                | UnaryOperator::BangNot
                | UnaryOperator::BitwiseNot
        ),
        Expr::CompoundFieldAccess { access_chain, .. } => {
            !access_chain.iter().any(|step| matches!(step, AccessExpr::Subscript(Subscript::Slice { .. })))
        }
        Expr::Substring { substring_from, .. } => substring_from.is_some(),
        Expr::Struct { fields, .. } => fields.is_empty(),
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Nested(_)
        | Expr::Named { .. }
        | Expr::Tuple(_)
        | Expr::Lambda(_)
        | Expr::Interval(_)
        | Expr::Case { .. }
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsUnknown(_)
        | Expr::IsNotUnknown(_)
        | Expr::IsDistinctFrom(_, _)
        | Expr::IsNotDistinctFrom(_, _)
        | Expr::InList { .. }
        | Expr::Between { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. }
        | Expr::RLike { .. }
        | Expr::Extract { .. }
        | Expr::Ceil { .. }
        | Expr::Floor { .. }
        | Expr::Position { .. }
        | Expr::Overlay { .. }
        | Expr::Trim { .. } => true,
        _ => false,
    };
    (!is_sparks).then(|| part.to_string())
}

fn is_sparks_type(data_type: &DataType) -> bool {
    match data_type {
        DataType::Array(ArrayElemTypeDef::AngleBracket(element)) => is_sparks_type(element),
        DataType::Map(key, value) => is_sparks_type(key) && is_sparks_type(value),
        DataType::Struct(fields, _) => fields.iter().all(|field| is_sparks_type(&field.field_type)),
        DataType::Bool | DataType::Text | DataType::Bytea | DataType::DoublePrecision => false,
        DataType::Varchar(length) | DataType::Char(length) => length.is_some(),
        DataType::Timestamp(precision, zone) => precision.is_none() && *zone == TimezoneInfo::None,
        DataType::Float(digits) => *digits == ExactNumberInfo::None,
        other => sql::delta_type(other, &sql::Spellings::default()).is_ok(),
    }
}
