//! Arrays, maps and structs. DataFusion's functions for them differ from Spark's wherever a `NULL` is involved.

use std::cmp::Ordering;

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Null, Struct, Utf8};
use arrow::datatypes::{Field, FieldRef, Fields};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::Expr;
use lakeshift_core::delta::schema::same_name;

use super::Takes::{Any, Bool, Int, List, Map, More, Optional, Text};
use super::comparison::first_extreme;
use super::{Binder, Call, Function, function};
use crate::error::{Result, bail, error};
use crate::spark::calendar::{self, DAY};
use crate::spark::term::Term;
use crate::spark::types::{self, list_of, map_of};
use crate::spark::value::Value;

/// The most elements that a function makes out of a count.
const LONGEST_LIST: i128 = 10_000_000;

/// Spark's functions that take a lambda, and DataFusion's for them.
pub(crate) const LAMBDAS: [(&str, &str); 3] =
    [("transform", "array_transform"), ("filter", "array_filter"), ("exists", "array_any_match")];

pub(super) const OPERATORS: &[Function] = &[function("[]", &[Any, Any], subscript)];

pub(super) const FUNCTIONS: &[Function] = &[
    function("array", &[Optional, Any, More], |call| {
        let call = call.unify()?;
        let item = call.args.first().map_or(Null, |first| first.kind.clone());
        call.rows_with_nulls(list_of(item), |row| Ok(row.to_vec().into()))
    }),
    function("map", &[Optional, Any, More], map),
    function("named_struct, struct", &[Any, Any, More], named_struct),
    function("size, cardinality", &[Any], |call| match call.kind(0) {
        DataType::List(_) | DataType::Map(_, _) => call.rows(Int32, |row| Ok(row[0].items().len().into())),
        _ => Err(call.wrong_types()),
    }),
    function("array_size", &[List], |call| call.forward("size")),
    function("element_at", &[Any, Any], element_at),
    function("try_element_at", &[Any, Any], element_at),
    function("get", &[List, Int], |call| {
        let kind = item(&call);
        call.rows(kind, |row| Ok(row[0].items().get(row[1].int() as usize).cloned().into()))
    }),
    function("array_contains", &[List, Any], |call| {
        with_item(call)?
            .rows(Boolean, |row| Ok(found_or_unknown(row[0].items().contains(&row[1]), &row[..1])))
    }),
    function("arrays_overlap", &[List, List], |call| {
        two_lists(call)?.rows(Boolean, |row| {
            let is_shared = known(&row[0]).any(|item| row[1].items().contains(item));
            Ok(found_or_unknown(
                is_shared,
                if row.iter().any(|list| list.items().is_empty()) { &[] } else { row },
            ))
        })
    }),
    function("array_position", &[List, Any], |call| {
        with_item(call)?.rows(Int64, |row| {
            Ok(row[0].items().iter().position(|item| *item == row[1]).map_or(0, |at| at + 1).into())
        })
    }),
    function("array_remove", &[List, Any], |call| {
        alike(with_item(call)?, |row| {
            Ok(row[0].items().iter().filter(|item| **item != row[1]).cloned().collect())
        })
    }),
    function("array_compact", &[List], |call| alike(call, |row| Ok(known(&row[0]).cloned().collect()))),
    function("array_append", &[List, Any], |call| insert(call, |items| items.len())),
    function("array_prepend", &[List, Any], |call| insert(call, |_| 0)),
    function("array_distinct", &[List], |call| {
        alike(two_lists(call)?, |row| Ok(distinct(row[0].items().iter())))
    }),
    function("array_union", &[List, List], |call| {
        alike(two_lists(call)?, |row| Ok(distinct(row.iter().flat_map(Value::items))))
    }),
    function("array_intersect", &[List, List], |call| {
        alike(two_lists(call)?, |row| {
            Ok(distinct(row[0].items().iter().filter(|item| row[1].items().contains(item))))
        })
    }),
    function("array_except", &[List, List], |call| {
        alike(two_lists(call)?, |row| {
            Ok(distinct(row[0].items().iter().filter(|item| !row[1].items().contains(item))))
        })
    }),
    function("array_min", &[List], |call| extreme(call, Ordering::Less)),
    function("array_max", &[List], |call| extreme(call, Ordering::Greater)),
    function("sort_array", &[List, Optional, Bool], |call| {
        sort(call.or(1, true), |row, a, b| if row[1].bool() { a.compare(b) } else { b.compare(a) })
    }),
    function("array_sort", &[List], |call| {
        sort(call, |_, a, b| a.is_null().cmp(&b.is_null()).then(a.compare(b)))
    }),
    function("array_join", &[List, Text, Optional, Text], |call| {
        if item(&call).is_nested() {
            return Err(call.wrong_types());
        }
        call.cast(0, &list_of(Utf8))?.rows(Utf8, |row| {
            let items =
                row[0].items().iter().filter_map(|item| if item.is_null() { row.get(2) } else { Some(item) });
            Ok(items.map(Value::text).collect::<Vec<_>>().join(row[1].text()).into())
        })
    }),
    function("array_repeat", &[Any, Int], |call| {
        let kind = list_of(call.kind(0));
        call.rows_with_nulls(kind, |row| match row[1] {
            Value::Int(count) => Ok(vec![row[0].clone(); length(count.into())?].into()),
            _ => Ok(Value::Null),
        })
    }),
    function("slice", &[List, Int, Int], |call| {
        alike(call, |row| {
            let (start, count) = (index(&row[0], &row[1])?, row[2].int());
            if count < 0 {
                bail!(QueryFailed, "slice cannot take {count} elements.");
            }
            Ok(row[0].items().iter().skip(start).take(count as usize).cloned().collect())
        })
    }),
    function("flatten", &[List], |call| {
        let kind @ DataType::List(_) = item(&call) else { return Err(call.wrong_types()) };
        call.rows(kind, |row| {
            let lists = Some(row[0].items()).filter(|lists| !lists.iter().any(Value::is_null));
            Ok(lists.map(|lists| lists.iter().flat_map(Value::items).cloned().collect::<Value<'_>>()).into())
        })
    }),
    function("sequence", &[Any, Any, Optional, Any], sequence),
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

/// The type of the first argument's elements or keys.
fn item(call: &Call<'_>) -> DataType {
    types::children(&call.kind(0)).remove(0)
}

fn known<'v, 'a>(list: &'v Value<'a>) -> impl Iterator<Item = &'v Value<'a>> {
    list.items().iter().filter(|item| !item.is_null())
}

fn found_or_unknown<'a>(is_found: bool, searched: &[Value<'a>]) -> Value<'a> {
    (is_found || !searched.iter().flat_map(Value::items).any(Value::is_null)).then_some(is_found).into()
}

fn shared<'k>(call: &Call<'_>, kinds: impl IntoIterator<Item = &'k DataType>) -> Result<DataType> {
    types::widest_by(|a, b| types::wider_as_of_old(a, b, call.name != "array_contains"), call.name, kinds)
}

/// Gives the elements of a list, or the keys of a map, the type of the second argument, or the reverse.
fn with_item(call: Call<'_>) -> Result<Call<'_>> {
    let mut inner = types::children(&call.kind(0));
    inner[0] = shared(&call, [&inner[0], &call.kind(1)])?;
    call.needs_order(&inner[0])?;
    let kind = if let [key, value] = &inner[..] {
        map_of(key.clone(), value.clone())
    } else {
        list_of(inner[0].clone())
    };
    call.cast(0, &kind)?.cast(1, &inner[0])
}

fn two_lists(call: Call<'_>) -> Result<Call<'_>> {
    let kind = shared(&call, call.args.iter().map(|list| &list.kind))?;
    call.needs_order(&kind)?;
    call.cast_all(&kind)
}

/// For a function that gives the type of its first argument.
fn alike(call: Call<'_>, function: for<'a> fn(&[Value<'a>]) -> Result<Value<'a>>) -> Result<Term> {
    let kind = call.kind(0);
    call.rows(kind, function)
}

fn length(count: i128) -> Result<usize> {
    if count > LONGEST_LIST {
        bail!(
            LimitExceeded,
            "A function can make an array of up to {LONGEST_LIST} elements. Use range for rows."
        );
    }
    Ok(count.max(0) as usize)
}

/// The first of each value, in their order.
fn distinct<'v, 'a: 'v>(items: impl Iterator<Item = &'v Value<'a>>) -> Value<'a> {
    let mut placed: Vec<_> = items.enumerate().collect();
    placed.sort_by(|(_, a), (_, b)| a.compare(b));
    placed.dedup_by(|(_, a), (_, b)| a == b);
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, item)| item.clone()).collect()
}

fn insert(call: Call<'_>, place: fn(&[Value<'_>]) -> usize) -> Result<Term> {
    let item = shared(&call, [&item(&call), &call.kind(1)])?;
    call.cast(0, &list_of(item.clone()))?.cast(1, &item)?.rows_with_nulls(list_of(item), move |row| {
        let mut items = row[0].items().to_vec();
        items.insert(place(&items), row[1].clone());
        Ok((!row[0].is_null()).then_some(items).into())
    })
}

fn extreme(call: Call<'_>, wanted: Ordering) -> Result<Term> {
    let kind = item(&call);
    call.needs_order(&kind)?;
    call.rows(kind, move |row| Ok(first_extreme(row[0].items(), wanted)))
}

fn sort(call: Call<'_>, order: fn(&[Value<'_>], &Value<'_>, &Value<'_>) -> Ordering) -> Result<Term> {
    let kind = call.kind(0);
    call.needs_order(&kind)?;
    call.rows(kind, move |row| {
        let mut items = row[0].items().to_vec();
        items.sort_by(|a, b| order(row, a, b));
        Ok(items.into())
    })
}

/// For a position that counts from 1, or from the end if it is negative. One before the start comes out huge.
fn index(list: &Value<'_>, position: &Value<'_>) -> Result<usize> {
    Ok(match position.int() {
        0 => bail!(QueryFailed, "There is no position 0 in an array. The first is 1, and the last is -1."),
        position @ 1.. => position - 1,
        position => list.items().len() as i64 + position,
    } as usize)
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

fn sequence(call: Call<'_>) -> Result<Term> {
    let is_dates = call.args[..2].iter().all(|bound| bound.kind == DataType::Date32);
    let step = call.args.get(2).map(|step| step.kind.clone());
    let call = match step {
        None if is_dates => call,
        Some(ref step) if is_dates && [types::DAYS, types::MONTHS].contains(step) => call,
        _ if call.args.iter().all(|argument| argument.kind.is_integer()) => call.unify()?,
        _ => return Err(call.wrong_types()),
    };
    let kind = list_of(call.kind(0));
    call.rows(kind, move |row| {
        let (first, last) = (row[0].int(), row[1].int());
        let unit = if step == Some(types::DAYS) { DAY } else { 1 };
        let by = row.get(2).map_or(if first <= last { 1 } else { -1 }, |step| step.int() / unit);
        let distance = i128::from(last) - i128::from(first);
        if distance != 0 && distance.signum() != i128::from(by.signum()) {
            bail!(QueryFailed, "A sequence cannot get from its start to its end by that step.");
        }
        let offsets = (0..=length(distance.checked_div(by.into()).unwrap_or(0))? as i64)
            .map(|count| count.wrapping_mul(by));
        if step != Some(types::MONTHS) {
            return Ok(offsets.map(|offset| first.wrapping_add(offset)).collect());
        }
        let dates = offsets.map_while(|months| calendar::add_months(first, months).ok());
        Ok(dates.take_while(|date| (first.min(last)..=first.max(last)).contains(date)).collect())
    })
}

/// Checks a call that DataFusion has planned with one of the [`LAMBDAS`].
pub(crate) fn with_lambda(binder: Binder<'_>, call: Expr) -> Result<Expr> {
    let Expr::HigherOrderFunction(planned) = &call else { return Ok(call) };
    if planned.args.iter().any(|argument| matches!(argument, Expr::Lambda(lambda) if lambda.params.len() > 1))
    {
        bail!(Unsupported, "lakeshift does not support a lambda that takes an element's index.");
    }
    Ok(Term::of(call, binder.columns)?.expr)
}
