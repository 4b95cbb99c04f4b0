//! The rows of a diff, as a table that DataFusion can scan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{TryStreamExt, stream};
use lakeshift_core::operations::diff::RowDiff;

use super::sort::sorter;
use crate::error::{Error, Result};

pub(crate) fn diff_table(diff: Arc<RowDiff>) -> Result<Arc<dyn TableProvider>> {
    let schema = diff.schema();
    Ok(Arc::new(StreamingTable::try_new(schema.clone(), vec![Arc::new(DiffRows { schema, diff })])?))
}

#[derive(Debug)]
struct DiffRows {
    schema: SchemaRef,
    diff: Arc<RowDiff>,
}

impl PartitionStream for DiffRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = stream::iter([self.diff.clone().read(sorter(&context.runtime_env()))])
            .try_flatten()
            .err_into::<Error>();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows.err_into()))
    }
}
