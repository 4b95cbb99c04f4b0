//! The one logical node that carries every request.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{self, AtomicBool};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use futures::{StreamExt, stream};
use lakeshift_core::operations::RowStream;

use super::request::Request;
use super::scope::Scope;
use crate::error::{Result, bail};

/// A request in its session. It runs at most once, since it holds the versions that planning has read.
#[derive(Debug)]
pub(crate) struct Command {
    pub request: Box<dyn Request>,
    pub columns: SchemaRef,
    scope: Arc<Scope>,
    has_run: AtomicBool,
    /// A summary of the failures among its rows, once it has run.
    pub failure: OnceLock<String>,
}

impl Command {
    pub fn plan(
        scope: &Arc<Scope>,
        request: Box<dyn Request>,
        input: Option<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let columns = request.work(scope, stream::empty().boxed()).columns;
        let schema = Arc::new(DFSchema::try_from(columns.clone())?);
        let command =
            Self { request, columns, scope: scope.clone(), has_run: false.into(), failure: OnceLock::new() };
        let node = Arc::new(CommandNode { command: command.into(), input, schema });
        Ok(LogicalPlan::Extension(Extension { node }))
    }

    pub async fn run(&self, input: Option<RowStream>) -> Result<RecordBatch> {
        if self.has_run.swap(true, atomic::Ordering::Relaxed) {
            bail!(InvalidQuery, "This plan of {} has run already. Plan the statement again.", self.name());
        }
        let (rows, failure) =
            self.request.work(&self.scope, input.unwrap_or(stream::empty().boxed())).run.await?;
        failure.into_iter().for_each(|failure| _ = self.failure.set(failure));
        Ok(rows)
    }

    pub fn name(&self) -> &'static str {
        self.request.describe().0
    }
}

#[derive(Clone, Debug)]
pub(crate) struct CommandNode {
    pub command: Arc<Command>,
    /// The query whose rows the command writes.
    pub input: Option<LogicalPlan>,
    schema: DFSchemaRef,
}

impl CommandNode {
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

impl PartialEq for CommandNode {
    fn eq(&self, other: &Self) -> bool {
        (*self.command.request).equals(&*other.command.request) && self.input == other.input
    }
}

impl Eq for CommandNode {}

impl PartialOrd for CommandNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for CommandNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.command.name(), &self.input).hash(state);
    }
}

impl UserDefinedLogicalNodeCore for CommandNode {
    fn name(&self) -> &str {
        self.command.name()
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.input.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    /// The command takes every column of its input, whatever is asked of its result. Saying so lets the optimizer
    /// go on below it.
    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(self.input.iter().map(|input| (0..input.schema().fields().len()).collect()).collect())
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, details) = self.command.request.describe();
        write!(f, "{name}: {details}")
    }

    fn with_exprs_and_inputs(
        &self,
        _: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> datafusion::error::Result<Self> {
        Ok(Self { input: inputs.pop(), ..self.clone() })
    }
}
