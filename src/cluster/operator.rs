//! The physical operator that runs one task, and the codec that takes it to an executor.

use std::fmt;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bytes::Bytes;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use lakeshift_core::storage::Storage;
use tokio::sync::Notify;

use super::task::{Task, encode};

/// No node of Ballista's own starts with a zero, which protobuf forbids as a tag.
const TAG: &[u8] = b"\0lakeshift copy 1\n";

/// Yields one row, the task's report.
pub(super) struct CopyExec {
    /// Stays encoded until it runs, since the scheduler only passes it on.
    task: Bytes,
    storage: Arc<Storage>,
    pub stop: Arc<Notify>,
    properties: Arc<PlanProperties>,
}

/// Ballista's codec, and `CopyExec`.
#[derive(Debug, Default)]
pub(super) struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// Set up from the environment of the process that decodes.
    storage: Arc<Storage>,
}

impl Codec {
    pub fn plan(&self, task: &Task) -> crate::Result<Bytes> {
        Ok(physical_plan_to_bytes_with_extension_codec(self.operator(encode(task)?.into()), self)?)
    }

    fn operator(&self, task: Bytes) -> Arc<dyn ExecutionPlan> {
        let schema = Schema::new(vec![Field::new("report", DataType::Binary, false)]);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema.into()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let (storage, stop) = (self.storage.clone(), Arc::default());
        Arc::new(CopyExec { task, storage, stop, properties: properties.into() })
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        buffer: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match buffer.strip_prefix(TAG) {
            Some(task) => Ok(self.operator(Bytes::copy_from_slice(task))),
            None => self.ballista.try_decode(buffer, inputs, context, converter),
        }
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buffer: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(copy) = node.downcast_ref::<CopyExec>() else {
            return self.ballista.try_encode(node, buffer, converter);
        };
        buffer.extend_from_slice(TAG);
        buffer.extend_from_slice(&copy.task);
        Ok(())
    }
}

impl fmt::Debug for CopyExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for CopyExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for CopyExec {
    fn name(&self) -> &str {
        "CopyExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (task, storage, stop) = (self.task.clone(), self.storage.clone(), self.stop.clone());
        let schema = self.schema();
        let row = async move {
            let report = tokio::select! {
                biased;
                () = stop.notified() => return Err(DataFusionError::Execution("the task was cancelled".into())),
                report = Task::run(&task, &storage) => encode(&report)?,
            };
            Ok(RecordBatch::try_new(schema, vec![Arc::new(BinaryArray::from_vec(vec![&report[..]]))])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(row))))
    }
}
