//! Maps, which are lists of pairs.

use arrow::datatypes::DataType::{Struct, Utf8};
use arrow::datatypes::Field;

use super::Takes::{Any, List, Map, More, Optional, Text};
use super::arrays::{distinct, item};
use super::{Call, Function, function};
use crate::error::{Result, bail};
use crate::spark::term::Term;
use crate::spark::types::{self, list_of, map_of};
use crate::spark::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    function("map", &[Optional, Any, More], map),
    function("map_keys", &[Map], |call| side_of_map(call, 0)),
    function("map_values", &[Map], |call| side_of_map(call, 1)),
    function("map_entries", &[Map], |call| {
        let fields = ["key", "value"].into_iter().zip(types::children(&call.kind(0)));
        let kind = list_of(Struct(fields.map(|(name, kind)| Field::new(name, kind, true)).collect()));
        call.rows(kind, |row| Ok(row[0].clone()))
    }),
    function("map_contains_key", &[Map, Any], |mut call| {
        let keys = call.take::<1>().into();
        call.args.insert(0, call.binder.call("map_keys", keys)?);
        call.forward("array_contains")
    }),
    function("str_to_map", &[Text, Optional, Text, Text], |call| {
        // Spark's separators are regular expressions, and datafusion-spark's are not.
        let is_plain = |separator: &Term| {
            separator
                .constant_text()
                .is_some_and(|text| !text.is_empty() && !text.contains(|c| r"\^$.|?*+()[]{}".contains(c)))
        };
        if !call.args[1..].iter().all(is_plain) {
            bail!(
                Unsupported,
                "str_to_map takes constant separators here, with none of a regular expression's signs."
            );
        }
        call.or(1, ",").or(2, ":").library(datafusion_spark::function::map::str_to_map(), map_of(Utf8, Utf8))
    }),
    function("map_from_arrays", &[List, List], |call| {
        let kind = map_of(item(&call), types::children(&call.kind(1)).remove(0));
        call.needs_order(&item(&call))?;
        call.rows(kind, |row| match (row[0].items(), row[1].items()) {
            (keys, values) if keys.len() == values.len() => pairs(keys.iter().zip(values)),
            _ => bail!(QueryFailed, "map_from_arrays needs as many values as keys."),
        })
    }),
];

fn pairs<'v, 'a: 'v>(
    pairs: impl Iterator<Item = (&'v Value<'a>, &'v Value<'a>)> + Clone,
) -> Result<Value<'a>> {
    let keys = pairs.clone().map(|(key, _)| key);
    if keys.clone().any(Value::is_null) || distinct(keys.clone()).items().len() < keys.count() {
        bail!(QueryFailed, "A map's keys must all differ, and none can be NULL.");
    }
    Ok(pairs.map(|(key, value)| vec![key.clone(), value.clone()]).collect())
}

fn map(mut call: Call<'_>) -> Result<Term> {
    if call.args.len() % 2 == 1 {
        bail!(InvalidQuery, "map takes keys and values in turn, but has an odd number of arguments.");
    }
    let side = |first| {
        types::widest(call.name, call.args.iter().skip(first).step_by(2).map(|argument| &argument.kind))
    };
    let sides = [side(0)?, side(1)?];
    call.needs_order(&sides[0])?;
    let arguments = call
        .args
        .drain(..)
        .zip(sides.iter().cycle())
        .map(|(argument, kind)| call.binder.cast(argument, kind));
    call.args = arguments.collect::<Result<_>>()?;
    let [key, value] = sides;
    call.rows_with_nulls(map_of(key, value), |row| pairs(row.chunks(2).map(|pair| (&pair[0], &pair[1]))))
}

fn side_of_map(call: Call<'_>, side: usize) -> Result<Term> {
    let kind = list_of(types::children(&call.kind(0)).remove(side));
    call.rows(kind, move |row| Ok(row[0].items().iter().map(|pair| pair.items()[side].clone()).collect()))
}
