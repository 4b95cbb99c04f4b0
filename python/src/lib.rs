//! `lakeshift._native`, which carries calls from Python to lakeshift's public API, and Arrow in both directions.
//! The package's own API is in `../lakeshift`, and `_native.pyi` there describes this module.

mod error;
mod parameters;
mod rows;
mod session;
mod types;
mod values;
mod warnings;
mod worker;

use std::ffi::OsString;
use std::io::Write;

use pyo3::prelude::*;

#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| {
        let status = lakeshift::run_command(arguments);
        // Python's exit does not know Rust's buffer.
        _ = std::io::stdout().flush();
        status
    })
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<session::Session>()?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
