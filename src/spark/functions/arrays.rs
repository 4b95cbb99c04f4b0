//! Arrays. DataFusion's functions for them differ from Spark's wherever a `NULL` is involved.

use std::cmp::Ordering;

use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Null, Utf8};
use datafusion::logical_expr::Expr;

use super::Takes::{Any, Bool, Int, List, More, Optional, Text};
use super::comparison::first_extreme;
use super::{Binder, Call, Function, function};
use crate::error::{Result, bail};
use crate::spark::calendar::{self, DAY};
use crate::spark::term::Term;
use crate::spark::types::{self, list_of, map_of};
use crate::spark::value::Value;

/// The most elements that a function makes out of a count.
const LONGEST_LIST: i128 = 10_000_000;

/// Spark's functions that take a lambda, and DataFusion's for them.
pub(crate) const LAMBDAS: [(&str, &str); 3] =
    [("transform", "array_transform"), ("filter", "array_filter"), ("exists", "array_any_match")];

pub(super) const FUNCTIONS: &[Function] = &[
    function("array", &[Optional, Any, More], |call| {
        let call = call.unify()?;
        let item = call.args.first().map_or(Null, |first| first.kind.clone());
        call.rows_with_nulls(list_of(item), |row| Ok(row.to_vec().into()))
    }),
    function("size, cardinality", &[Any], |call| match call.kind(0) {
        DataType::List(_) | DataType::Map(_, _) => call.rows(Int32, |row| Ok(row[0].items().len().into())),
        _ => Err(call.wrong_types()),
    }),
    function("array_size", &[List], |call| call.forward("size")),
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
];

/// The type of the first argument's elements or keys.
pub(super) fn item(call: &Call<'_>) -> DataType {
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
pub(super) fn with_item(call: Call<'_>) -> Result<Call<'_>> {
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
pub(super) fn distinct<'v, 'a: 'v>(items: impl Iterator<Item = &'v Value<'a>>) -> Value<'a> {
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
pub(super) fn index(list: &Value<'_>, position: &Value<'_>) -> Result<usize> {
    Ok(match position.int() {
        0 => bail!(QueryFailed, "There is no position 0 in an array. The first is 1, and the last is -1."),
        position @ 1.. => position - 1,
        position => list.items().len() as i64 + position,
    } as usize)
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
