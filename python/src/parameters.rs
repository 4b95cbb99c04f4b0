//! Python's values as parameters of a statement.

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use lakeshift::datafusion::scalar::ScalarValue;
use lakeshift::{ErrorClass, Parameters};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDate, PyDateTime, PyDict, PyString, PyTzInfo};

use crate::error::{raise, refuse};

pub fn parameters(values: &Bound<'_, PyDict>) -> PyResult<Parameters> {
    values.iter().try_fold(Parameters::new(), |parameters, (name, value)| {
        let name: String = name.extract()?;
        parameters.with_typed(&name, scalar(&name, &value)?).map_err(raise)
    })
}

fn scalar(name: &str, value: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    let py = value.py();
    // pandas' missing time is a datetime that differs from itself.
    Ok(if value.is_none() || (value.is_instance_of::<PyDateTime>() && value.ne(value)?) {
        ScalarValue::Null
    } else if value.is_instance_of::<PyString>() {
        value.extract::<String>()?.into()
    } else if let Ok(truth) = value.extract::<bool>() {
        truth.into()
    } else if value.hasattr("__index__")? {
        decimal(name, &value.call_method0("__index__")?.to_string())
            .map(|decimal| value.extract::<i64>().map_or(decimal, Into::into))?
    } else if value.is_instance(&py.import("decimal")?.getattr("Decimal")?)? {
        decimal(name, &value.call_method1("__format__", ("f",))?.to_string())?
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        ScalarValue::Binary(Some(bytes.as_bytes().to_vec()))
    } else if value.is_instance_of::<PyDateTime>() && value.call_method0("utcoffset")?.is_none() {
        ScalarValue::TimestampMicrosecond(
            Some(value.extract::<NaiveDateTime>()?.and_utc().timestamp_micros()),
            None,
        )
    } else if value.is_instance_of::<PyDateTime>() {
        let instant: DateTime<Utc> = value.call_method1("astimezone", (PyTzInfo::utc(py)?,))?.extract()?;
        ScalarValue::TimestampMicrosecond(Some(instant.timestamp_micros()), Some("+00:00".into()))
    } else if value.is_instance_of::<PyDate>() {
        ScalarValue::Date32(Some(value.extract::<NaiveDate>()?.to_epoch_days()))
    } else if value.is_instance(&py.import("numbers")?.getattr("Real")?)? {
        value.extract::<f64>()?.into()
    } else if value.hasattr("__fspath__")? {
        py.import("os")?.call_method1("fsdecode", (value,))?.extract::<String>()?.into()
    } else {
        return Err(PyTypeError::new_err(format!(
            ":{name} cannot take a {}. Give a str, path, number, bool, bytes, date, datetime or None.",
            value.get_type().name()?
        )));
    })
}

fn decimal(name: &str, text: &str) -> PyResult<ScalarValue> {
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let unscaled = text.replace('.', "").parse::<i128>().ok();
    match unscaled.map(|unscaled| unscaled.unsigned_abs().to_string().len().max(scale)) {
        Some(precision @ ..=38) => Ok(ScalarValue::Decimal128(unscaled, precision as u8, scale as i8)),
        _ => Err(refuse(
            ErrorClass::InvalidArgument,
            &format!(":{name} is no number of up to 38 digits. Round it, or give a float."),
        )),
    }
}
