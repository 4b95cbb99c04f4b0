//! Makes a struct, and takes a part out of a struct, an array or a map.

use arrow::datatypes::DataType::{self, Int32, Struct, Utf8};
use arrow::datatypes::{Field, FieldRef, Fields};
use datafusion::functions::core::expr_ext::FieldAccessor;
use lakeshift_core::delta::schema::same_name;

use super::Takes::{Any, More};
use super::arrays::{index, item, with_item};
use super::{Call, Function, function};
use crate::error::{Result, bail, error};
use crate::spark::term::Term;
use crate::spark::types::{self, list_of};
use crate::spark::value::Value;

pub(super) const OPERATORS: &[Function] = &[function("[]", &[Any, Any], subscript)];

pub(super) const FUNCTIONS: &[Function] = &[
    function("named_struct, struct", &[Any, Any, More], named_struct),
    function("element_at", &[Any, Any], element_at),
    function("try_element_at", &[Any, Any], element_at),
];

fn named_struct(call: Call<'_>) -> Result<Term> {
    let fields = call
        .args
        .chunks(2)
        .map(|pair| Some(Field::new(pair[0].constant_text()?, pair.get(1)?.kind.clone(), true)));
    let Some(fields) = fields.collect::<Option<Fields>>() else {
        bail!(InvalidQuery, "named_struct takes names in quotes and values in turn.");
    };
    call.rows_with_nulls(Struct(fields), |row| Ok(row.iter().skip(1).step_by(2).cloned().collect()))
}

fn no_element(list: &Value<'_>, position: &Value<'_>) -> crate::Error {
    let (count, position) = (list.items().len(), position.int());
    error!(
        QueryFailed,
        "An array of {count} elements has none at {position}. Use get or try_element_at to get NULL for it."
    )
}

fn element_at(call: Call<'_>) -> Result<Term> {
    match call.kind(0) {
        DataType::Map(_, _) => look_up(with_item(call)?),
        DataType::List(_) if call.kind(1).is_integer() || call.kind(1).is_null() => {
            let (kind, is_lenient) = (item(&call), call.is_lenient());
            // Even the lenient one fails for position 0.
            let name = if is_lenient { "element_or_null" } else { call.name };
            Call { name, ..call }.cast(1, &Int32)?.rows(kind, move |row| {
                match row[0].items().get(index(&row[0], &row[1])?) {
                    None if !is_lenient => Err(no_element(&row[0], &row[1])),
                    found => Ok(found.cloned().into()),
                }
            })
        }
        _ => Err(call.wrong_types()),
    }
}

fn look_up(call: Call<'_>) -> Result<Term> {
    let kind = types::children(&call.kind(0)).remove(1);
    call.rows(kind, |row| {
        let found = row[0].items().iter().map(Value::items).find(|pair| pair[0] == row[1]);
        Ok(found.map(|pair| pair[1].clone()).into())
    })
}

fn field<'f>(fields: &'f Fields, name: &Term) -> Result<(usize, &'f FieldRef)> {
    let name = name.constant_text().unwrap_or_default();
    let found = fields
        .find(name)
        .or_else(|| fields.iter().enumerate().find(|(_, field)| same_name(field.name(), name)));
    found.ok_or_else(|| {
        error!(InvalidQuery, "There is no field {name} in {}.", types::name(&Struct(fields.clone())))
    })
}

/// `value[key]` and `value.name`.
fn subscript(mut call: Call<'_>) -> Result<Term> {
    match (call.kind(0), types::children(&call.kind(0)).first()) {
        (Struct(fields), _) => {
            let [value, name] = call.take();
            let (_, field) = field(&fields, &name)?;
            Ok(Term { expr: value.expr.field(field.name().as_str()), kind: field.data_type().clone() })
        }
        (DataType::List(_), Some(Struct(fields))) if call.kind(1) == Utf8 => {
            let (index, field) = field(fields, &call.args[1])?;
            call.rows(list_of(field.data_type().clone()), move |row| {
                Ok(row[0].items().iter().map(|item| item.items().get(index).cloned()).collect())
            })
        }
        (DataType::List(_), Some(item)) if call.kind(1).is_integer() || call.kind(1).is_null() => {
            call.rows(item.clone(), |row| {
                row[0].items().get(row[1].int() as usize).cloned().ok_or_else(|| no_element(&row[0], &row[1]))
            })
        }
        (DataType::Map(_, _), Some(key)) => {
            let is_assignable = [key, &call.kind(1)].iter().all(|kind| kind.is_numeric())
                || types::wider(key, &call.kind(1)).is_some()
                || *key == Utf8;
            if is_assignable { look_up(call.cast(1, key)?) } else { Err(call.wrong_types()) }
        }
        _ => Err(call.wrong_types()),
    }
}
