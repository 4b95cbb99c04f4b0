//! Statements to logical plans. Planning resolves names and reads logs, and changes nothing.

mod alter;
mod change;
mod changes;
mod clone;
mod create;
mod describe;
mod finder;
mod insert;
mod names;
mod node;
mod query;
mod rows;
mod schemas;
mod spark;
mod subquery;
mod upkeep;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use datafusion::execution::FunctionRegistry;
use datafusion::execution::session_state::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::FutureExt;
use futures::future::BoxFuture;

pub(crate) use self::node::{Command, CommandNode};
use self::query::Relations;
use crate::catalog::SchemaName;
use crate::error::{Result, bail};
use crate::sql::{self, Parsed, Spellings, Statement};
use crate::table::{Table, TableRef};
use crate::warehouse::Warehouse;

/// What lakeshift keeps in a session.
#[derive(Debug)]
pub(crate) struct Scope {
    pub warehouse: Warehouse,
    /// The schema that `USE` chose.
    pub current_schema: Mutex<SchemaName>,
    /// Whether `VACUUM` refuses less than a table's retention.
    pub retention_check: AtomicBool,
}

/// Plans one statement.
struct Planner<'a> {
    /// The app's state, with its tables, functions and planners.
    host: &'a SessionState,
    scope: &'a Arc<Scope>,
    text: &'a str,
    spellings: Arc<Spellings>,
    /// The results of the statements that the query uses as tables.
    embedded: Vec<LogicalPlan>,
    /// Each table is read once, so that all of a statement sees one version of it.
    tables: HashMap<TableRef, Table>,
    /// The tables that the statement's queries read.
    queried: Vec<Table>,
    relations: Arc<Relations>,
    state: OnceLock<SessionState>,
}

pub(crate) async fn plan(host: &SessionState, scope: &Arc<Scope>, text: &str) -> Result<LogicalPlan> {
    let Parsed { statement, spellings, relations: embedded } = sql::parse(text)?;
    let (tables, queried, relations, state) = Default::default();
    let mut planner =
        Planner { host, scope, text, spellings, embedded: Vec::new(), tables, queried, relations, state };
    for statement in embedded {
        let plan = planner.statement(statement).await?;
        planner.embedded.push(query::materialize(&plan, planner.embedded.len()).await?);
    }
    planner.statement(statement).await
}

impl Planner<'_> {
    fn statement(&mut self, statement: Statement) -> BoxFuture<'_, Result<LogicalPlan>> {
        match statement {
            Statement::AlterTable(alter) => self.alter_table(alter).boxed(),
            Statement::Change(change) => self.change_rows(*change).boxed(),
            Statement::CreateLike(like) => self.create_like(like).boxed(),
            Statement::Clone(clone) => self.clone_table(*clone).boxed(),
            Statement::CreateSchema(create) => async { self.create_schema(create) }.boxed(),
            Statement::CreateTable(create) => self.create_table(*create).boxed(),
            Statement::Describe(describe) => self.describe(describe).boxed(),
            Statement::Explain { analyze, verbose, statement } => {
                self.explain(analyze, verbose, *statement).boxed()
            }
            Statement::Insert(insert) => self.insert(insert).boxed(),
            Statement::Show(show) => async { self.show(show) }.boxed(),
            Statement::Upkeep(upkeep) => self.upkeep(*upkeep).boxed(),
            Statement::Use(target) => async { self.use_schema(target) }.boxed(),
            Statement::Query(query) => self.query_or_copy(*query).boxed(),
            Statement::DataFusion(statement) => {
                async { Ok(self.host.statement_to_plan(*statement).await?) }.boxed()
            }
        }
    }

    async fn explain(&mut self, analyze: bool, verbose: bool, statement: Statement) -> Result<LogicalPlan> {
        let plan = self.statement(statement).await?;
        // A statement that was handed to DataFusion whole comes back explained.
        if matches!(plan, LogicalPlan::Explain(_)) {
            return Ok(plan);
        }
        let has_effects = matches!(plan, LogicalPlan::Analyze(_) | LogicalPlan::Copy(_))
            || CommandNode::of(&plan).is_some();
        if analyze && has_effects {
            bail!(
                Unsupported,
                "EXPLAIN ANALYZE would run this statement, so it takes only queries. Leave ANALYZE out."
            );
        }
        Ok(LogicalPlanBuilder::from(plan).explain(verbose, analyze)?.build()?)
    }

    fn warehouse(&self) -> Warehouse {
        self.scope.warehouse.clone()
    }

    /// The host's state with Spark's rules added. It is only for planning SQL, and costs too much to make for nothing.
    fn state(&self) -> &SessionState {
        self.state.get_or_init(|| {
            rebuild(self.host, |builder| spark::add_rules(builder, &self.relations, &self.spellings))
        })
    }
}

/// A copy of `state` with some of its planners changed.
pub(crate) fn rebuild(
    state: &SessionState,
    change: impl FnOnce(SessionStateBuilder) -> SessionStateBuilder,
) -> SessionState {
    let builder =
        SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().to_owned());
    let mut rebuilt = change(builder).build();
    // The builder registers functions in no order, so a built-in's alias may have displaced the app's own function.
    for (name, function) in
        state.scalar_functions().iter().filter(|(name, function)| *name == function.name())
    {
        if rebuilt.scalar_functions().get(name).is_none_or(|found| found.name() != name) {
            _ = rebuilt.register_udf(function.clone());
        }
    }
    for (name, function) in
        state.aggregate_functions().iter().filter(|(name, function)| *name == function.name())
    {
        if rebuilt.aggregate_functions().get(name).is_none_or(|found| found.name() != name) {
            _ = rebuilt.register_udaf(function.clone());
        }
    }
    rebuilt
}
