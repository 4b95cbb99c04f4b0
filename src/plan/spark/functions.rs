//! Spark's functions that DataFusion lacks or reads differently, spelled out in the ones that it has.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::execution::SessionStateDefaults;
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value};

use crate::sql;

/// Each uses an argument once, so that nested calls do not multiply.
const SPELLED_OUT: &[(&str, usize, &str)] = &[
    ("date", 1, "CAST(_0 AS DATE)"),
    ("date_add", 2, "CAST(CAST(CAST(CAST(_0 AS DATE) AS INT) + _1 AS INT) AS DATE)"),
    ("date_sub", 2, "CAST(CAST(CAST(CAST(_0 AS DATE) AS INT) - _1 AS INT) AS DATE)"),
    ("datediff", 2, "CAST(CAST(_0 AS DATE) AS INT) - CAST(CAST(_1 AS DATE) AS INT)"),
    ("day", 1, "date_part('day', _0)"),
    ("dayofmonth", 1, "date_part('day', _0)"),
    ("dayofweek", 1, "date_part('dow', _0)"),
    ("dayofyear", 1, "date_part('doy', _0)"),
    ("hour", 1, "date_part('hour', CAST(_0 AS TIMESTAMP))"),
    ("if", 3, "CASE WHEN _0 THEN _1 ELSE _2 END"),
    ("isnotnull", 1, "_0 IS NOT NULL"),
    ("isnull", 1, "_0 IS NULL"),
    ("minute", 1, "date_part('minute', CAST(_0 AS TIMESTAMP))"),
    ("month", 1, "date_part('month', _0)"),
    ("quarter", 1, "date_part('quarter', _0)"),
    ("size", 1, "CAST(cardinality(_0) AS INT)"),
    ("weekofyear", 1, "date_part('week', _0)"),
    ("year", 1, "date_part('year', _0)"),
];

/// DataFusion's functions that give what Spark's of the same name do, by themselves or through this module.
const AGREEING: &str = "abs array_contains ascii btrim ceil char_length character_length coalesce concat concat_ws \
    contains current_date current_timestamp date_format date_part date_trunc exp floor greatest ifnull instr isnan least \
    left length ln log log10 log2 lower lpad ltrim make_date md5 named_struct now nullif nvl nvl2 octet_length pow power \
    rand random regexp_like regexp_replace repeat replace reverse right round rpad rtrim split_part sqrt struct substr \
    substring substring_index to_date to_timestamp translate trim upper uuid";

/// The letters of Java's date patterns, longest first, and what `strftime` has for them.
const PATTERNS: &[(&str, &str)] = &[
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSSSSS", "%6f"),
    ("SSS", "%3f"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("E", "%a"),
    ("a", "%p"),
];

/// What a call means in DataFusion's functions, if that is not the call itself. `is_known` says whether the session
/// has a function of a name, which then wins over one that is spelled out here.
pub(super) fn spell_out(
    call: &ast::Function,
    is_known: impl Fn(&str) -> bool,
) -> Result<Option<Expr>, String> {
    let (name, Some(mut arguments)) = (call.name.to_string(), plain_arguments(call)) else { return Ok(None) };
    let template = match (name.as_str(), &mut arguments[..]) {
        ("date_format" | "to_date" | "to_timestamp", [_, Expr::Value(pattern)]) => {
            let Value::SingleQuotedString(pattern) = &mut pattern.value else { return Ok(None) };
            if pattern.contains('%') {
                return Ok(None);
            }
            *pattern = strftime(pattern)?;
            match name.as_str() {
                "date_format" => "to_char(CAST(_0 AS TIMESTAMP), _1)".to_owned(),
                _ => format!("{name}(_0, _1)"),
            }
        }
        // Spark takes the characters first.
        ("ltrim", [_, _]) => "TRIM(LEADING _0 FROM _1)".to_owned(),
        ("rtrim", [_, _]) => "TRIM(TRAILING _0 FROM _1)".to_owned(),
        ("date_format", _) => {
            return Err("date_format takes a time, and its pattern as a string in quotes.".into());
        }
        _ => match SPELLED_OUT.iter().find(|(known, count, _)| *known == name && *count == arguments.len()) {
            Some((_, _, template)) if !is_known(&name) => (*template).to_owned(),
            _ => return Ok(None),
        },
    };
    fill(&template, arguments).map(Some)
}

/// `template` with `_0`, `_1` and so on replaced.
pub(super) fn fill(template: &str, arguments: Vec<Expr>) -> Result<Expr, String> {
    let mut filled = sql::parse_expression(template).map_err(|error| error.message().to_owned())?;
    let mut arguments: Vec<_> = arguments.into_iter().map(Some).collect();
    _ = ast::visit_expressions_mut(&mut filled, |part| {
        if let Expr::Identifier(name) = part
            && let Some(index) = name.value.strip_prefix('_').and_then(|index| index.parse::<usize>().ok())
            && let Some(argument) = arguments.get_mut(index).and_then(Option::take)
        {
            *part = Expr::Nested(argument.into());
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(Expr::Nested(filled.into()))
}

/// A function in `expression` that DataFusion has, but not surely with Spark's meaning. A table's stored expressions
/// were written for Spark, and another result would be written into its rows.
pub(crate) fn doubtful_function(expression: &Expr) -> Option<String> {
    static DOUBTFUL: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let functions = SessionStateDefaults::default_scalar_functions();
        let names = functions
            .iter()
            .flat_map(|function| function.aliases().iter().map(String::as_str).chain([function.name()]));
        names
            .filter(|name| *name != "map" && !AGREEING.split_whitespace().any(|known| known == *name))
            .map(str::to_owned)
            .collect()
    });
    let found = ast::visit_expressions(expression, |part| match part {
        Expr::Function(call) if DOUBTFUL.contains(&call.name.to_string()) => {
            ControlFlow::Break(call.name.to_string())
        }
        _ => ControlFlow::Continue(()),
    });
    found.break_value()
}

fn plain_arguments(call: &ast::Function) -> Option<Vec<Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    let bare = call.filter.is_none()
        && call.over.is_none()
        && list.duplicate_treatment.is_none()
        && list.clauses.is_empty();
    list.args.iter().map(plain).collect::<Option<_>>().filter(|_| bare)
}

fn strftime(pattern: &str) -> Result<String, String> {
    let (mut converted, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let run = &rest[..rest.len() - rest.trim_start_matches(first).len()];
        let (text, length) = match (first, PATTERNS.iter().find(|(letters, _)| *letters == run)) {
            (_, Some((_, code))) => (*code, run.len()),
            ('\'', _) if let Some((quoted, _)) = rest[1..].split_once('\'') => {
                (if quoted.is_empty() { "'" } else { quoted }, quoted.len() + 2)
            }
            _ if first.is_ascii_alphabetic() || "'[]".contains(first) => {
                return Err(format!("lakeshift does not know {run:?} in the date pattern {pattern:?}."));
            }
            _ => (run, run.len()),
        };
        converted.push_str(text);
        rest = &rest[length..];
    }
    Ok(converted)
}
