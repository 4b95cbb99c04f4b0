//! The one physical operator that runs every statement of ours.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::{StreamExt, TryStreamExt};

use super::node::Command;
use crate::error::Error;

#[derive(Debug)]
pub(super) struct CommandExec {
    command: Arc<Command>,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl CommandExec {
    pub fn new(command: Arc<Command>, input: Option<Arc<dyn ExecutionPlan>>) -> Self {
        let equivalences = EquivalenceProperties::new(command.columns.clone());
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self { command, input, properties: properties.into() }
    }
}

impl DisplayAs for CommandExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, details) = self.command.request.describe();
        write!(f, "{name}Exec: {details}")
    }
}

impl ExecutionPlan for CommandExec {
    fn name(&self) -> &str {
        self.command.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.input.iter().map(|_| false).collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.command.clone(), children.pop())))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// Nothing happens until the stream is polled.
    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (command, input) = (self.command.clone(), self.input.clone());
        let result = async move {
            // The query starts only if the command asks for its rows, which `IF NOT EXISTS` may not.
            let rows = input.map(|input| {
                futures::stream::once(async { execute_stream(input, context) })
                    .try_flatten()
                    .map_err(|error| Error::from(error).core)
                    .boxed()
            });
            Ok(command.run(rows).await?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(result))))
    }
}
