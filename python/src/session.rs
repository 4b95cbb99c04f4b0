//! A DataFusion session with lakeshift installed.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::ffi_stream::ArrowArrayStreamReader;
use arrow_pyarrow::FromPyArrow;
use lakeshift::datafusion::catalog::MemTable;
use lakeshift::datafusion::prelude::SessionContext;
use lakeshift::{ErrorClass, Progress, SessionExt, Warehouse, WarehouseBuilder, limited_session};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{raise, refuse};
use crate::parameters::parameters;
use crate::rows::Rows;
use crate::types::{coming_in, refuse_private};
use crate::worker::{self, Owned};

/// The columns of `lakeshift maintain`.
type Action = (String, &'static str, &'static str, String, u64, u64, String, Option<String>);

#[pyclass(frozen, module = "lakeshift._native")]
pub struct Session {
    /// It is locked only with the GIL held, so never at a fork.
    open: Mutex<Owned<(SessionContext, Warehouse)>>,
    #[pyo3(get)]
    location: String,
    #[pyo3(get)]
    user: String,
}

impl Session {
    fn open(&self) -> PyResult<(SessionContext, Warehouse)> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).get().cloned().map_err(raise)
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python<'_>,
        location: Option<&str>,
        catalog: Option<&str>,
        user: Option<&str>,
        cluster: Option<&str>,
        memory_limit: Option<&str>,
    ) -> PyResult<Self> {
        worker::start(py)?;
        let memory_limit = memory_limit.map(str::to_owned);
        let options: [(_, fn(_, &str) -> _); 4] = [
            (location, WarehouseBuilder::location),
            (catalog, WarehouseBuilder::catalog),
            (user, WarehouseBuilder::user),
            (cluster, WarehouseBuilder::cluster),
        ];
        let builder = options.into_iter().fold(Warehouse::builder(), |builder, (value, set)| match value {
            Some(value) => set(builder, value),
            None => builder,
        });
        let open = async move {
            let (context, warehouse) = (limited_session(memory_limit.as_deref())?, builder.open().await?);
            context.install_lakeshift(warehouse.clone()).await?;
            let (location, user) = (warehouse.location(), warehouse.user().to_owned());
            Ok(Self { open: Owned::new((context, warehouse)).into(), location, user })
        };
        worker::run(py, open, || Ok(()))
    }

    /// `progress` is called on this thread, with the newest figures. The copy never waits for it.
    fn sql(
        &self,
        py: Python<'_>,
        sql: String,
        values: &Bound<'_, PyDict>,
        progress: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Rows> {
        let ((context, _), parameters) = (self.open()?, parameters(values)?);
        let (report, mut newest) = tokio::sync::watch::channel(Progress::default());
        let work = async move {
            let observer = move |progress| _ = report.send(progress);
            Rows::of(context.lakeshift_sql_with_progress(&parameters.bind(&sql)?, observer).await?)
        };
        worker::run(py, work, || {
            let news =
                Some(newest.borrow_and_update()).filter(|newest| newest.has_changed()).map(|newest| *newest);
            let (Some(progress), Some(news)) = (progress, news) else { return Ok(()) };
            progress.call1((news.files_done, news.files_total, news.bytes_done, news.bytes_total)).map(drop)
        })
    }

    fn register(&self, py: Python<'_>, name: String, frame: &Bound<'_, PyAny>) -> PyResult<()> {
        let unreadable = |cause: &dyn Display| {
            let advice = "Cast a column of nulls or of 128-bit integers to a type that SQL has, and copy a slice of nested structs.";
            refuse(ErrorClass::InvalidArgument, &format!("Cannot read the frame: {cause}. {advice}"))
        };
        let (context, _) = self.open()?;
        let mut reader = ArrowArrayStreamReader::from_pyarrow_bound(frame).map_err(|cause| {
            if cause.is_instance_of::<PyValueError>(py) { unreadable(&cause) } else { cause }
        })?;
        refuse_private(&reader.schema()).map_err(raise)?;
        let (schema, mut batches) =
            (coming_in(&RecordBatch::new_empty(reader.schema())).map_err(raise)?.schema(), Vec::new());
        // Arrow panics at a slice of a struct within a struct.
        while let Some(batch) = py
            .detach(|| catch_unwind(AssertUnwindSafe(|| reader.next())))
            .map_err(|_| unreadable(&"Arrow fails at it"))?
        {
            py.check_signals()?;
            batches.push(coming_in(&batch.map_err(|cause| unreadable(&cause))?).map_err(raise)?);
        }
        let table = Arc::new(MemTable::try_new(schema, vec![batches]).map_err(raise)?);
        worker::run(py, async move { context.lakeshift_temporary_view(&name, table).await }, || Ok(()))
    }

    fn maintain(&self, py: Python<'_>, dry_run: bool) -> PyResult<Vec<Action>> {
        let (_, warehouse) = self.open()?;
        let work = async move {
            if dry_run { warehouse.plan_maintenance().await } else { warehouse.maintain().await }
        };
        let actions = worker::run(py, work, || Ok(()))?.into_iter().map(|action| {
            let (operation, status, message) = (
                action.operation.name(),
                action.outcome.name(),
                action.outcome.error().map(ToString::to_string),
            );
            (
                action.table,
                operation,
                status,
                action.reason,
                action.files,
                action.bytes,
                action.location,
                message,
            )
        });
        Ok(actions.collect())
    }

    fn close(&self) {
        // Dropping a frame's buffers can run Python, and so let another thread in.
        let open = self.open.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(open);
    }
}
