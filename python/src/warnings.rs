//! Hands lakeshift's warnings to Python's `logging`. They wait in a queue, since a worker must not ask for the GIL.

use std::io;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// It gets each event in one write.
struct Queue;

impl io::Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        WAITING
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(String::from_utf8_lossy(line).trim().to_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn install() {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| Queue)
        .without_time()
        .with_level(false)
        .with_target(false);
    let ours = Targets::new().with_target("lakeshift", Level::WARN);
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours));
}

pub fn log(py: Python<'_>) -> PyResult<()> {
    // Another thread may have held the lock at a fork.
    let waiting = WAITING.try_lock().map(|mut waiting| std::mem::take(&mut *waiting)).unwrap_or_default();
    for line in waiting {
        py.import("logging")?
            .call_method1("getLogger", ("lakeshift",))?
            .call_method1("warning", ("%s", line))?;
    }
    Ok(())
}
