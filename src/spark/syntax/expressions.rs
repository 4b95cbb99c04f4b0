//! Writes each of SQL's forms of expression as a call of the table of functions.

use sqlparser::ast::{
    AccessExpr, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, FunctionArguments, Ident, Interval,
    LambdaFunction, Subscript, TrimWhereField, TypedString, UnaryOperator, Value, ValueWithSpan,
    visit_expressions_mut,
};

use super::calls::{arguments, call, name_of};
use super::{Rewriter, take, text};
use crate::error::{Result, bail, error};
use crate::spark::binder::IN_SUBQUERY;
use crate::sql::delta_type;

/// For the forms whose parts are no expressions of their own.
pub(super) fn before_parts(expression: &mut Expr) -> Result<()> {
    sign_number(expression);
    match expression {
        Expr::Interval(interval) => *expression = self::interval(interval)?,
        // In `t.list[0]`, `t` alone is no value.
        Expr::CompoundFieldAccess { root, access_chain } => {
            while let Some(AccessExpr::Dot(Expr::Identifier(name))) = access_chain.first() {
                match &mut **root {
                    Expr::Identifier(first) => {
                        **root = Expr::CompoundIdentifier(vec![first.clone(), name.clone()])
                    }
                    Expr::CompoundIdentifier(names) => names.push(name.clone()),
                    _ => break,
                }
                access_chain.remove(0);
            }
            for step in access_chain {
                if let AccessExpr::Dot(Expr::Identifier(name)) = step {
                    *step = AccessExpr::Subscript(Subscript::Index { index: text(&name.value) });
                }
            }
        }
        // DataFusion would look for a table.
        Expr::Lambda(LambdaFunction { params, body, syntax: _ }) => {
            _ = visit_expressions_mut(body, |part| {
                if let Expr::CompoundIdentifier(path) = part
                    && params.iter().any(|own| own.name.value == path[0].value)
                {
                    let step =
                        |name: &Ident| AccessExpr::Subscript(Subscript::Index { index: text(&name.value) });
                    let access_chain = path[1..].iter().map(step).collect();
                    *part = Expr::CompoundFieldAccess {
                        root: Expr::Identifier(path[0].clone()).into(),
                        access_chain,
                    };
                }
                std::ops::ControlFlow::<()>::Continue(())
            });
        }
        Expr::Function(function) => {
            let name = match name_of(function) {
                "timestampadd" | "dateadd" | "date_add" => "timestampadd",
                "timestampdiff" | "datediff" | "date_diff" => "timestampdiff",
                _ => return Ok(()),
            };
            if let Some([first, _, _]) = arguments(function).as_deref_mut()
                && let Expr::Identifier(unit) = first
            {
                **first = text(&unit.value);
                function.name = Ident::new(name).into();
            }
        }
        Expr::Like { negated, any, expr, pattern, escape_char: None } => {
            if let Some(test) = like_many("like", *negated, *any, expr, pattern) {
                *expression = test;
            }
        }
        Expr::ILike { negated, any, expr, pattern, escape_char: None } => {
            if let Some(test) = like_many("ilike", *negated, *any, expr, pattern) {
                *expression = test;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The sign belongs to the literal: `-2147483648` is an `INT`.
pub(super) fn sign_number(expression: &mut Expr) {
    if let Expr::UnaryOp { op: UnaryOperator::Minus, expr } = expression
        && let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = &**expr
    {
        *expression = Expr::value(Value::Number(format!("-{digits}"), false));
    }
}

fn interval(interval: &mut Interval) -> Result<Expr> {
    let typed = interval.to_string();
    let Interval {
        value,
        leading_field,
        leading_precision: None,
        last_field,
        fractional_seconds_precision: None,
    } = interval
    else {
        bail!(Unsupported, "An interval takes no precision: {typed}.");
    };
    let (value, is_negative) = match &**value {
        Expr::UnaryOp { op, expr } => (&**expr, *op == UnaryOperator::Minus),
        value => (value, false),
    };
    let Expr::Value(ValueWithSpan {
        value: Value::Number(amount, _) | Value::SingleQuotedString(amount),
        ..
    }) = value
    else {
        bail!(
            Unsupported,
            "An interval is a literal, and {typed} is none. Multiply one, as in n * INTERVAL 1 DAY."
        );
    };
    let name = |field: &DateTimeField| field.to_string().to_lowercase();
    let interval = match (leading_field, last_field) {
        (Some(first), Some(last)) => call("interval", [text(amount), text(name(first)), text(name(last))]),
        (Some(unit), None) => call("interval", [text(format!("{amount} {}", name(unit)))]),
        (None, _) => call("interval", [text(amount)]),
    };
    Ok(if is_negative { call("negative", [interval]) } else { interval })
}

/// sqlparser reads `LIKE ALL (…)` as a call.
fn like_many(
    operator: &str,
    negated: bool,
    any: bool,
    value: &mut Expr,
    patterns: &mut Expr,
) -> Option<Expr> {
    let (is_any, patterns) = match patterns {
        Expr::Tuple(patterns) if any => (true, std::mem::take(patterns)),
        _ if any => (true, vec![take(patterns)]),
        Expr::Function(list)
            if ["all", "some"].contains(&name_of(list)) && list.args != FunctionArguments::None =>
        {
            (name_of(list) == "some", arguments(list)?.into_iter().map(take).collect())
        }
        _ => return None,
    };
    // NOT applies to each pattern.
    let name = format!("{operator} {}", if is_any == negated { "all" } else { "any" });
    Some(not(negated, call(&name, [take(value)].into_iter().chain(patterns))))
}

fn not(negated: bool, test: Expr) -> Expr {
    if negated { call("not", [test]) } else { test }
}

impl Rewriter<'_> {
    /// What it gives back unchanged is DataFusion's alone, or means the same there.
    pub(super) fn after_parts(&self, expression: Expr) -> Result<Expr> {
        let is = |value: Box<Expr>, truth| call("is", [*value, Expr::value(truth)]);
        let like = |name, value: Box<Expr>, pattern: Box<Expr>, escape: Option<ValueWithSpan>| {
            call(name, [*value, *pattern].into_iter().chain(escape.map(Expr::Value)))
        };
        Ok(match expression {
            Expr::Function(function) => self.function(function)?,
            Expr::Value(ValueWithSpan { value: Value::Number(digits, false), .. }) => {
                call("number", [text(digits)])
            }
            Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => {
                bail!(InvalidQuery, "{name} has no value. Write a parameter as :name, and give it one.")
            }
            Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: _ }) => {
                self.cast(CastKind::Cast, Expr::Value(value), data_type)?
            }
            Expr::Cast { kind, expr, data_type, array: false, format: None } => {
                self.cast(kind, *expr, data_type)?
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => call("negative", [*expr]),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => call("positive", [*expr]),
            Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => call("~", [*expr]),
            Expr::UnaryOp { op: UnaryOperator::Not | UnaryOperator::BangNot, expr } => not(true, *expr),
            Expr::IsTrue(value) => is(value, Value::Boolean(true)),
            Expr::IsFalse(value) => is(value, Value::Boolean(false)),
            Expr::IsUnknown(value) => is(value, Value::Null),
            Expr::IsNotTrue(value) => not(true, is(value, Value::Boolean(true))),
            Expr::IsNotFalse(value) => not(true, is(value, Value::Boolean(false))),
            Expr::IsNotUnknown(value) => not(true, is(value, Value::Null)),
            Expr::IsDistinctFrom(a, b) => not(true, call("equal_null", [*a, *b])),
            Expr::IsNotDistinctFrom(a, b) => call("equal_null", [*a, *b]),
            Expr::InList { expr, list, negated } => not(negated, call("in", [*expr].into_iter().chain(list))),
            test @ Expr::InSubquery { .. } => call(IN_SUBQUERY, [test]),
            Expr::Between { expr, negated, low, high } => not(negated, call("between", [*expr, *low, *high])),
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                not(negated, like("like", expr, pattern, escape_char))
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                not(negated, like("ilike", expr, pattern, escape_char))
            }
            Expr::RLike { negated, expr, pattern, regexp: _ } => {
                not(negated, call("rlike", [*expr, *pattern]))
            }
            Expr::Case { operand, conditions, else_result, case_token: _, end_token: _ } => {
                let name = if operand.is_some() { "case of" } else { "case" };
                let branches = conditions.into_iter().flat_map(|branch| [branch.condition, branch.result]);
                call(
                    name,
                    operand
                        .map(|value| *value)
                        .into_iter()
                        .chain(branches)
                        .chain(else_result.map(|value| *value)),
                )
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                access_chain.into_iter().try_fold(*root, |value, step| match step {
                    AccessExpr::Subscript(Subscript::Index { index }) => Ok(call("[]", [value, index])),
                    _ => Err(error!(
                        Unsupported,
                        "A subscript is one position or key. For a range, use slice."
                    )),
                })?
            }
            Expr::Tuple(values) => self.struct_of(values),
            Expr::Struct { values, fields } if fields.is_empty() => self.struct_of(values),
            Expr::Array(array) => call("array", array.elem),
            Expr::Extract { field, expr, syntax: _ } => {
                call("extract", [text(field.to_string().trim_matches('\'')), *expr])
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                call("ceil", [*expr])
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                call("floor", [*expr])
            }
            Expr::Position { expr, r#in } => call("position", [*expr, *r#in]),
            Expr::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                let from = substring_from.map_or_else(|| call("number", [text("1")]), |from| *from);
                call("substring", [*expr, from].into_iter().chain(substring_for.map(|length| *length)))
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => call(
                "overlay",
                [*expr, *overlay_what, *overlay_from].into_iter().chain(overlay_for.map(|length| *length)),
            ),
            Expr::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                call(name, trim_what.into_iter().chain([expr]).map(|part| *part))
            }
            other => other,
        })
    }

    fn cast(&self, kind: CastKind, value: Expr, data_type: DataType) -> Result<Expr> {
        let name = if matches!(kind, CastKind::TryCast | CastKind::SafeCast) { "try_cast" } else { "cast" };
        let is_sparks = delta_type(&data_type, self.spellings).is_ok();
        if matches!(data_type, DataType::Interval { .. }) {
            bail!(
                Unsupported,
                "lakeshift does not support a cast to an interval. Multiply one, as in n * INTERVAL 1 DAY."
            );
        }
        let cast =
            |value: Expr| Expr::Cast { kind, expr: value.into(), data_type, array: false, format: None };
        Ok(if is_sparks { call(name, [value, cast(Expr::value(Value::Null))]) } else { cast(value) })
    }
}
