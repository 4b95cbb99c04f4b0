//! The one logical node that carries every statement of ours.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use arrow::json::ReaderBuilder;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use serde_json::Value;

use crate::error::{ErrorClass, Result, error};
use crate::warehouse::RowStream;

/// A statement's result: for each row, a JSON array with one value for each column.
pub(super) type Rows = Vec<Value>;

type Work = Box<dyn FnOnce(RowStream) -> BoxFuture<'static, Result<Rows>> + Send>;

/// A planned statement. Planning has no effects: they all wait in `work`, which runs at most once.
pub(crate) struct Command {
    name: &'static str,
    details: String,
    pub schema: SchemaRef,
    work: Mutex<Option<Work>>,
    /// Which rows tell of a failure, and what those are called.
    failing: Option<(RowTest, &'static str)>,
    failure: OnceLock<String>,
}

type RowTest = fn(&Value) -> bool;

impl Command {
    /// A command that takes no rows.
    pub(super) fn new(
        name: &'static str,
        details: impl fmt::Display,
        columns: &[(&str, DataType)],
        work: impl Future<Output = Result<Rows>> + Send + 'static,
    ) -> Self {
        Self::with_input(name, details, columns, |_| work)
    }

    pub(super) fn with_input<F: Future<Output = Result<Rows>> + Send + 'static>(
        name: &'static str,
        details: impl fmt::Display,
        columns: &[(&str, DataType)],
        work: impl FnOnce(RowStream) -> F + Send + 'static,
    ) -> Self {
        let fields: Fields =
            columns.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)).collect();
        let work: Work = Box::new(|input| work(input).boxed());
        Self {
            name,
            details: details.to_string(),
            schema: Arc::new(Schema::new(fields)),
            work: Mutex::new(Some(work)),
            failing: None,
            failure: OnceLock::new(),
        }
    }

    /// For a statement that reports failures as rows. `what` names them, as in "Files with a fault".
    pub(super) fn failing_where(self, fails: RowTest, what: &'static str) -> Self {
        Self { failing: Some((fails, what)), ..self }
    }

    /// A summary of the failures among its rows, once it has run.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    pub(super) fn plan(self, input: Option<LogicalPlan>) -> Result<LogicalPlan> {
        let schema = Arc::new(DFSchema::try_from(self.schema.clone())?);
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(CommandNode { command: self.into(), input, schema }),
        }))
    }

    pub async fn run(&self, input: Option<RowStream>) -> Result<RecordBatch> {
        let work = self.work.lock().unwrap_or_else(PoisonError::into_inner).take();
        let work = work.ok_or_else(|| {
            error!(InvalidQuery, "This plan of {} has run already. Plan the statement again.", self.name)
        })?;
        let rows = work(input.unwrap_or_else(|| futures::stream::empty().boxed())).await?;
        if let Some((fails, what)) = self.failing
            && let count @ 1.. = rows.iter().filter(|row| fails(row)).count()
        {
            _ = self.failure.set(format!("{what}: {count}. The rows say why."));
        }
        let object = |row: &Value| {
            let values = row.as_array().into_iter().flatten().cloned();
            self.schema
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .zip(values)
                .collect::<serde_json::Map<_, _>>()
        };
        let mut decoder = ReaderBuilder::new(self.schema.clone()).build_decoder()?;
        decoder.serialize(&rows.iter().map(object).collect::<Vec<_>>())?;
        Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(self.schema.clone())))
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn details(&self) -> &str {
        &self.details
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.details)
    }
}

/// The empty result of a statement whose `IF [NOT] EXISTS`, if it has that `clause`, allows for these errors.
pub(super) fn allowing(outcome: Result<()>, clause: bool, classes: &[ErrorClass]) -> Result<Rows> {
    match outcome {
        Err(error) if !(clause && classes.contains(&error.class())) => Err(error),
        _ => Ok(Vec::new()),
    }
}

/// The type of a result's time, which a row gives in milliseconds.
pub(super) fn time_type() -> DataType {
    DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()))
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

    /// Two commands are the same only if they are one: running a statement twice is not running it once.
    fn identity(&self) -> (*const Command, &Option<LogicalPlan>) {
        (Arc::as_ptr(&self.command), &self.input)
    }
}

impl PartialEq for CommandNode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for CommandNode {}

impl PartialOrd for CommandNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for CommandNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for CommandNode {
    fn name(&self) -> &str {
        self.command.name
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
        write!(f, "{:?}", self.command)
    }

    fn with_exprs_and_inputs(
        &self,
        _: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> datafusion::error::Result<Self> {
        Ok(Self { input: inputs.pop(), ..self.clone() })
    }
}
