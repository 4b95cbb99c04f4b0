//! Arrow's values as Python's, for programs that have no Arrow library.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, UInt64Type,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, Datelike, NaiveDate, TimeDelta};
use lakeshift::ErrorClass;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{raise, refuse};
use crate::types::cast;

type Values<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

/// A type that Python lacks becomes text.
pub fn values<'py>(py: Python<'py>, array: &ArrayRef) -> Values<'py> {
    let to = |kind: &DataType| cast(array, kind).map_err(raise);
    let too_far = || {
        refuse(
            ErrorClass::QueryFailed,
            "A date or a time is too far away for Python. Read the result as Arrow.",
        )
    };
    match array.data_type() {
        DataType::Null => Ok(vec![py.None().into_bound(py); array.len()]),
        DataType::Dictionary(_, kind) => values(py, &to(kind)?),
        DataType::Boolean => each(py, array.as_boolean(), Ok),
        DataType::UInt64 => each(py, array.as_primitive::<UInt64Type>(), Ok),
        kind if kind.is_integer() => each(py, to(&DataType::Int64)?.as_primitive::<Int64Type>(), Ok),
        kind if kind.is_floating() => each(py, to(&DataType::Float64)?.as_primitive::<Float64Type>(), Ok),
        kind if kind.is_binary() => each(py, to(&DataType::LargeBinary)?.as_binary::<i64>(), Ok),
        kind if kind.is_decimal() => {
            let decimal = py.import("decimal")?.getattr("Decimal")?;
            each(py, texts(array)?, |text| decimal.call1((text,)))
        }
        DataType::Date32 | DataType::Date64 => {
            each(py, to(&DataType::Date32)?.as_primitive::<Date32Type>(), |days| {
                NaiveDate::from_epoch_days(days).filter(has_python_year).ok_or_else(too_far)
            })
        }
        DataType::Timestamp(_, zone) => {
            let micros = to(&DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            each(py, micros.as_primitive::<TimestampMicrosecondType>(), |micros| {
                let time =
                    DateTime::from_timestamp_micros(micros).filter(has_python_year).ok_or_else(too_far)?;
                if zone.is_some() {
                    time.into_bound_py_any(py)
                } else {
                    time.naive_utc().into_bound_py_any(py)
                }
            })
        }
        DataType::Duration(_) => {
            let micros = to(&DataType::Duration(TimeUnit::Microsecond))?;
            each(py, micros.as_primitive::<DurationMicrosecondType>(), |micros| {
                Ok(TimeDelta::microseconds(micros))
            })
        }
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => {
            each(py, to(&DataType::LargeList(item.clone()))?.as_list::<i64>().iter(), |items| {
                values(py, &items)
            })
        }
        DataType::Struct(fields) => {
            let columns = array
                .as_struct()
                .columns()
                .iter()
                .map(|column| values(py, column))
                .collect::<PyResult<Vec<_>>>()?;
            each(py, (0..array.len()).map(|row| array.is_valid(row).then_some(row)), |row| {
                dict(py, fields.iter().zip(&columns).map(|(field, column)| (field.name(), &column[row])))
            })
        }
        DataType::Map(_, _) => each(py, array.as_map().iter(), |entries| {
            dict(py, values(py, entries.column(0))?.iter().zip(&values(py, entries.column(1))?))
        }),
        _ => each(py, texts(array)?, Ok),
    }
}

fn has_python_year(day: &impl Datelike) -> bool {
    (1..=9999).contains(&day.year())
}

/// Each value as Arrow spells it.
pub fn texts(array: &ArrayRef) -> PyResult<Vec<Option<String>>> {
    let (options, nulls) = (FormatOptions::new().with_null("NULL"), array.logical_nulls());
    let formatter = ArrayFormatter::try_new(array, &options).map_err(raise)?;
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    (0..array.len())
        .map(|row| is_valid(row).then(|| formatter.value(row).try_to_string().map_err(raise)).transpose())
        .collect()
}

fn each<'py, T, U: IntoPyObject<'py>>(
    py: Python<'py>,
    items: impl IntoIterator<Item = Option<T>>,
    convert: impl Fn(T) -> PyResult<U>,
) -> Values<'py> {
    items.into_iter().map(|item| item.map(&convert).transpose()?.into_bound_py_any(py)).collect()
}

fn dict<'a, 'py: 'a, K: IntoPyObject<'py>>(
    py: Python<'py>,
    entries: impl Iterator<Item = (K, &'a Bound<'py, PyAny>)>,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (count, (key, value)) in (1..).zip(entries) {
        if dict.set_item(key, value).is_err() || dict.len() != count {
            return Err(refuse(
                ErrorClass::QueryFailed,
                "A struct or a map has keys that a dict cannot hold. Read the result as Arrow.",
            ));
        }
    }
    Ok(dict)
}
