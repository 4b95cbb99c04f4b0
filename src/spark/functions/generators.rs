//! The functions that make several rows of one.

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Unnest;

use super::Takes::{Any, List, Text};
use super::{Call, Function, function};
use crate::error::{Result, bail};
use crate::spark::term::Term;
use crate::spark::types;
use crate::spark::value::Value;

pub(super) const OPERATORS: &[Function] = &[function("lateral view", &[Text, Any], lateral_view)];

pub(super) const FUNCTIONS: &[Function] = &[
    function("explode", &[List], |call| explode(call, false)),
    function("explode_outer", &[List], |call| explode(call, true)),
];

fn explode(mut call: Call<'_>, outer: bool) -> Result<Term> {
    let [list] = call.take();
    let kind = types::children(&list.kind).remove(0);
    Ok(Term { expr: Expr::Unnest(Unnest { expr: list.expr.into(), outer }), kind })
}

/// The rows that a generator makes, as an array of structs. The first argument is its name.
fn lateral_view(call: Call<'_>) -> Result<Term> {
    let name = call.args[0].constant_text().unwrap_or_default();
    let (is_outer, is_numbered) = (name.ends_with("_outer"), name.starts_with("pos"));
    let names: &[&str] = match (name.trim_end_matches("_outer"), call.kind(1)) {
        ("explode" | "posexplode", DataType::List(_)) => &["col"],
        ("explode" | "posexplode", DataType::Map(_, _)) => &["key", "value"],
        _ => bail!(Unsupported, "LATERAL VIEW takes explode or posexplode, of an array or a map."),
    };
    let own = names.iter().copied().zip(types::children(&call.kind(1)));
    let fields = is_numbered.then_some(("pos", DataType::Int32)).into_iter().chain(own);
    let kind = DataType::Struct(fields.map(|(name, kind)| Field::new(name, kind, true)).collect());
    call.rows_with_nulls(types::list_of(kind), move |row| {
        let rows = row[1].items().iter().enumerate().map(|(position, item)| {
            let own = if names.len() == 1 { std::slice::from_ref(item) } else { item.items() };
            is_numbered.then(|| position.into()).into_iter().chain(own.iter().cloned()).collect()
        });
        Ok(rows.chain((is_outer && row[1].items().is_empty()).then_some(Value::Null)).collect())
    })
}
