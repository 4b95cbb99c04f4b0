//! A stream of rows from the core, as something that DataFusion can scan once.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::TryStreamExt;
use lakeshift_core::operations::RowStream;

use crate::error::{Error, ErrorClass, Result};

pub(crate) fn stream_table(schema: SchemaRef, rows: RowStream) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(StreamingTable::try_new(schema.clone(), vec![partition(schema, rows)])?))
}

pub(super) fn partition(schema: SchemaRef, rows: RowStream) -> Arc<dyn PartitionStream> {
    Arc::new(Once { schema, rows: Mutex::new(Some(rows)) })
}

struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<RowStream>>,
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.schema.fmt(f)
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner).take();
        let again = || {
            Err(ErrorClass::LimitExceeded
                .error("The rows cannot be read again to save memory. Raise the memory limit."))
        };
        let rows = futures::stream::iter([rows.map_or_else(again, Ok)]).try_flatten().err_into::<Error>();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows.err_into()))
    }
}
