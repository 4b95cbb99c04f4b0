//! A statement's result: as a stream for Arrow libraries, or as Python's values.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use futures::{StreamExt, TryStreamExt};
use lakeshift::datafusion::prelude::DataFrame;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::raise;
use crate::types::{cast, going_out};
use crate::values::{texts, values};
use crate::worker::{Owned, Worker};

#[pyclass(frozen, module = "lakeshift._native")]
pub struct Rows {
    frame: Arc<Owned<DataFrame>>,
    schema: SchemaRef,
    #[pyo3(get)]
    failure: Option<String>,
}

impl Rows {
    pub fn of(frame: DataFrame) -> lakeshift::Result<Self> {
        // DataFusion's plan can call a column free of nulls that is not.
        let fields = frame.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = going_out(&RecordBatch::new_empty(Schema::new(Vec::from_iter(fields)).into()))?.schema();
        Ok(Self {
            schema,
            failure: lakeshift::reported_failure(&frame).map(str::to_owned),
            frame: Owned::new(frame).into(),
        })
    }

    fn batches(&self, limit: Option<usize>) -> PyResult<Batches> {
        self.frame.get().map_err(raise)?;
        let (frame, schema) = (self.frame.clone(), self.schema.clone());
        Ok(Batches { frame, schema, limit, worker: None })
    }

    fn read<T>(
        &self,
        py: Python<'_>,
        limit: Option<usize>,
        convert: impl Fn(&ArrayRef) -> PyResult<Vec<T>>,
    ) -> PyResult<Vec<Vec<T>>> {
        let (mut batches, mut columns) =
            (self.batches(limit)?, Vec::from_iter(self.schema.fields().iter().map(|_| Vec::new())));
        while let Some(batch) = batches.worker().map_err(raise)?.next(py, || Ok(()))?.map_err(raise)? {
            for (column, array) in columns.iter_mut().zip(batch.columns()) {
                column.extend(convert(array)?);
            }
        }
        Ok(columns)
    }
}

#[pymethods]
impl Rows {
    #[getter]
    fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn values<'py>(&self, py: Python<'py>) -> PyResult<Vec<Vec<Bound<'py, PyAny>>>> {
        self.read(py, None, |array| values(py, array))
    }

    fn texts(&self, py: Python<'_>, limit: usize) -> PyResult<Vec<Vec<Option<String>>>> {
        self.read(py, Some(limit), texts)
    }

    fn schema_capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(
            py,
            FFI_ArrowSchema::try_from(&*self.schema).map_err(raise)?,
            c"arrow_schema",
        )
    }

    fn stream_capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let (mut batches, caller) = (self.batches(None)?, thread::current().id());
        // The interface passes an error on as a C string.
        let failed = |text: String| ArrowError::ExternalError(text.replace('\0', r"\0").into());
        let mut failure = None;
        let batches = std::iter::from_fn(move || {
            // A reader that asks again must not take the end of a broken stream for that of the rows.
            let batch = failure.clone().map_or_else(|| batches.next_for_library(caller), Err);
            batch.map_err(|text| failed(failure.insert(text).clone())).transpose()
        });
        let stream =
            FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, self.schema.clone())));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

/// One run of the query. It starts at the first read, since libraries also ask for a stream only to see its columns.
struct Batches {
    frame: Arc<Owned<DataFrame>>,
    schema: SchemaRef,
    limit: Option<usize>,
    worker: Option<Worker<RecordBatch>>,
}

impl Batches {
    fn worker(&mut self) -> lakeshift::Result<&mut Worker<RecordBatch>> {
        if let Some(worker) = self.worker.take() {
            return Ok(self.worker.insert(worker));
        }
        let (frame, schema, limit) = (self.frame.clone(), self.schema.clone(), self.limit);
        let start = async move {
            let frame = frame.get()?.clone();
            let frame = if limit.is_some() { frame.limit(0, limit)? } else { frame };
            Ok::<_, lakeshift::Error>(
                frame.execute_stream().await?.map(move |batch| conform(going_out(&batch?)?, &schema)),
            )
        };
        Ok(self.worker.insert(Worker::start(futures::stream::once(start).try_flatten())?))
    }

    /// A library's own threads must not wait for the GIL, which its caller may hold while it waits for them.
    fn next_for_library(&mut self, caller: ThreadId) -> Result<Option<RecordBatch>, String> {
        let worker = self.worker().map_err(|error| error.to_string())?;
        let with_signals = |py: Python<'_>| {
            worker.next(py, || Ok(())).map_err(|error| {
                // The library will raise an error of its own. This has Python raise Ctrl-C's as well.
                let text = error.to_string();
                if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                    _ = py.import("_thread").and_then(|threads| threads.call_method0("interrupt_main"));
                }
                text
            })
        };
        let batch = (thread::current().id() == caller).then(|| Python::try_attach(with_signals)).flatten();
        batch.unwrap_or_else(|| Ok(worker.next_blocking()))?.map_err(|error| error.to_string())
    }
}

/// The reader gets only the buffers, and trusts that they have the types that it was told.
fn conform(batch: RecordBatch, schema: &SchemaRef) -> lakeshift::Result<RecordBatch> {
    let columns =
        batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)?)
}
