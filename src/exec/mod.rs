//! Carries out requests: their logical node, their physical operator, their results, and the session's state.

mod node;
mod operator;
mod request;
mod result;
mod scope;
mod semi_joins;
mod settings;
mod spilling_joins;
mod whole_copy;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Extension, LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

pub(crate) use self::node::{Command, CommandNode};
use self::operator::CommandExec;
pub(crate) use self::request::{Answer, Request, Work};
pub(crate) use self::result::{Columns, Nested, TextMap, Time, batch, row, schema};
pub(crate) use self::scope::{Scope, TemporaryView, ViewRows};
pub(crate) use self::settings::Key;
use self::spilling_joins::with_spilling_joins;
use crate::provider::group_by_dictionaries;
use crate::spark::guard;

/// A session has one slot for a query planner, so this one wraps the app's and hands it all that is not ours.
#[derive(Clone, Debug)]
pub(crate) struct CommandPlanner {
    pub host: Arc<dyn QueryPlanner + Send + Sync>,
}

impl CommandPlanner {
    async fn by_host(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = semi_joins::push_down(guard(plan.clone())?)?;
        let planned = group_by_dictionaries(self.host.create_physical_plan(&plan, session).await?)?;
        // Only a query can be run a second time, and not what takes its rows.
        match (&plan, &planned.children()[..]) {
            (LogicalPlan::Copy(copy), [rows]) => {
                let rows = with_spilling_joins(Arc::clone(rows), &copy.input, &self.host, session)?;
                whole_copy::whole(replace_children_if_necessary(planned, vec![rows])?, &copy.output_url)
            }
            _ if plan.exists(|node| Ok(matches!(node, LogicalPlan::Copy(_) | LogicalPlan::Dml(_))))? => {
                Ok(planned)
            }
            _ => with_spilling_joins(planned, &plan, &self.host, session),
        }
    }
}

#[async_trait]
impl QueryPlanner for CommandPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(CommandNode { command, input, .. }) = CommandNode::of(plan) {
            let input = match input {
                Some(input) => Some(self.by_host(input, session).await?),
                None => None,
            };
            return Ok(Arc::new(CommandExec::new(command.clone(), input)));
        }
        if !plan.exists(|node| Ok(CommandNode::of(node).is_some()))? {
            return self.by_host(plan, session).await;
        }
        // A command under EXPLAIN, or under a DataFrame's own operators.
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(self.clone())])
            .create_physical_plan(plan, session)
            .await
    }
}

#[async_trait]
impl ExtensionPlanner for CommandPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        physical_inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        if let Some(CommandNode { command, .. }) = node.as_any().downcast_ref() {
            return Ok(Some(Arc::new(CommandExec::new(command.clone(), physical_inputs.first().cloned()))));
        }
        let node = node
            .with_exprs_and_inputs(node.expressions(), logical_inputs.iter().copied().cloned().collect())?;
        self.host.create_physical_plan(&LogicalPlan::Extension(Extension { node }), session).await.map(Some)
    }
}
