//! Errors as instances of `lakeshift.Error`.

use lakeshift::{Error, ErrorClass};
use pyo3::prelude::*;

mod python {
    pyo3::import_exception!(lakeshift.errors, Error);
}

pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let (class, message) = (error.class(), error.message().to_owned());
    python::Error::new_err((message, class.name(), class.sqlstate(), error.subclass(), error.is_retryable()))
}

pub fn refuse(class: ErrorClass, message: &str) -> PyErr {
    raise(class.error(message))
}
