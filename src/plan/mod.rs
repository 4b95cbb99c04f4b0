//! Statements to logical plans. Planning resolves names and reads logs. It changes nothing but our mirror of foreign catalogs.

mod access;
mod column_facts;
mod dependents;
mod foreign;
mod identity;
mod names;
mod projection;
mod query;
mod statements;
mod stored_expressions;
mod system_tables;
mod table_rows;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use datafusion::catalog::TableProvider;
use datafusion::execution::FunctionRegistry;
use datafusion::execution::session_state::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use futures::FutureExt;
use futures::future::BoxFuture;
use lakeshift_core::catalog::{Directory, Excerpt, ForeignCatalog, Part, TableEntry, TableName, ViewEntry};
use lakeshift_core::foreign::Entry;
use lakeshift_core::operations::clone::CloneRequest;
use lakeshift_core::storage::{Guard, Route};
use lakeshift_core::table::{Table, TableRef};
use tokio::sync::OnceCell;

use self::names::Sight;
use crate::error::{Result, bail};
use crate::exec::{Answer, Columns, Command, CommandNode, Request, Scope, batch};
use crate::spark::{self, StandIns};
use crate::sql::{self, CloneTable, Name, Parsed, Spellings, Statement};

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
    relations: Arc<StandIns>,
    state: OnceLock<SessionState>,
    /// The stored views whose queries are being planned, outermost first. `text` is the last one's.
    within: Vec<ViewEntry>,
    sight: Sight,
    shared: Arc<Shared>,
}

/// What the planner of a statement shares with those of the views that it reads.
#[derive(Default)]
struct Shared {
    directory: Mutex<Option<Arc<Directory>>>,
    excerpts: Mutex<HashMap<Part, Arc<Excerpt>>>,
    /// By the owner of a view.
    guards: Mutex<HashMap<String, Option<Arc<dyn Guard>>>>,
    foreign_catalogs: OnceCell<Vec<ForeignCatalog>>,
    /// The names that have been looked up in a metastore, each with its entry if that is not a Delta table's.
    mirrored: Mutex<HashMap<TableName, Option<Entry>>>,
    view_uses: AtomicUsize,
    /// Numbers the results that are held in memory as tables.
    materialized: AtomicUsize,
    /// Set while views are planned for their columns alone.
    only_columns: AtomicBool,
}

pub(crate) async fn plan(host: &SessionState, scope: &Arc<Scope>, text: &str) -> Result<LogicalPlan> {
    scope.warehouse.refresh_routes().await?;
    Planner::new(host, scope, text).text_to_plan().await
}

/// The request for a clone that was not typed as SQL, after the same checks.
pub(crate) async fn clone_request(
    host: &SessionState,
    scope: &Arc<Scope>,
    clone: CloneTable,
) -> Result<CloneRequest> {
    scope.warehouse.refresh_routes().await?;
    let mut planner = Planner::new(host, scope, "");
    planner.may_clone(&clone).await?;
    planner.clone_request(clone).await
}

/// The same for the table of a move.
pub(crate) async fn table_to_move(
    host: &SessionState,
    scope: &Arc<Scope>,
    name: &Name,
) -> Result<TableEntry> {
    scope.warehouse.refresh_routes().await?;
    let planner = Planner::new(host, scope, "");
    planner.may_move(name).await?;
    planner.entry(name).await
}

/// A temporary view that was not typed as SQL.
pub(crate) async fn give_temporary(
    host: &SessionState,
    scope: &Arc<Scope>,
    name: &Name,
    table: Arc<dyn TableProvider>,
) -> Result<()> {
    Planner::new(host, scope, "").give_temporary(name, table).await
}

impl<'a> Planner<'a> {
    fn new(host: &'a SessionState, scope: &'a Arc<Scope>, text: &'a str) -> Self {
        let (spellings, embedded, tables, queried, relations, state, within, sight, shared) =
            Default::default();
        Self {
            host,
            scope,
            text,
            spellings,
            embedded,
            tables,
            queried,
            relations,
            state,
            within,
            sight,
            shared,
        }
    }

    async fn text_to_plan(&mut self) -> Result<LogicalPlan> {
        let Parsed { statement, spellings, relations } = sql::parse(self.text)?;
        self.spellings = spellings;
        for statement in relations {
            let plan = self.statement(statement).await?;
            let Some(CommandNode { command, .. }) = CommandNode::of(&plan) else {
                bail!(Internal, "A statement inside a query was planned as something else.");
            };
            let name = command.name();
            let rows = command.run(None).await?;
            self.embedded.push(self.materialize(name, rows, name.to_lowercase().into())?);
        }
        self.statement(statement).await
    }

    fn statement(&mut self, statement: Statement) -> BoxFuture<'_, Result<LogicalPlan>> {
        async move {
            self.mirror_for(&statement).boxed().await?;
            self.authorize(&statement).boxed().await?;
            self.authorized(statement).await
        }
        .boxed()
    }

    fn authorized(&mut self, statement: Statement) -> BoxFuture<'_, Result<LogicalPlan>> {
        match statement {
            Statement::AlterTable(alter) => self.alter_table(alter).boxed(),
            Statement::Change(change) => self.change_rows(*change).boxed(),
            Statement::CreateLike(like) => self.create_like(like).boxed(),
            Statement::Clone(clone) => self.clone_table(*clone).boxed(),
            Statement::CloneNamespace(clone) => self.clone_namespace(*clone).boxed(),
            Statement::Connection(statement) => self.connection_statement(statement).boxed(),
            Statement::Convert(convert) => self.convert(convert).boxed(),
            Statement::CreateTable(create) => self.create_table(*create).boxed(),
            Statement::Describe(describe) => self.describe(describe).boxed(),
            Statement::Diff(diff) => self.diff(diff).boxed(),
            Statement::Explain { analyze, verbose, statement } => {
                self.explain(analyze, verbose, *statement).boxed()
            }
            Statement::Govern(object, action) => self.govern(object, action).boxed(),
            Statement::Insert(insert) => self.insert(insert).boxed(),
            Statement::Location(statement) => self.location_statement(statement).boxed(),
            Statement::Namespace(target, action) => self.namespace_statement(target, action).boxed(),
            Statement::SetWindows(windows) => async { self.set_windows(windows) }.boxed(),
            Statement::Show(show) => self.show(show).boxed(),
            Statement::DropTable { name, if_exists, force } => {
                self.drop_table(name, if_exists, force).boxed()
            }
            Statement::Token(statement) => self.token_statement(statement).boxed(),
            Statement::UndropTable(name) => self.undrop_table(name).boxed(),
            Statement::Fsck { name, dry_run } => self.fsck(name, dry_run).boxed(),
            Statement::SyncMetadata(name) => self.sync_metadata(name).boxed(),
            Statement::SyncSchema(sync) => self.sync_schema(sync).boxed(),
            Statement::Optimize { name, predicate, zorder_by, full } => {
                self.optimize(name, predicate, zorder_by, full).boxed()
            }
            Statement::Restore(name, version) => self.restore(name, *version).boxed(),
            Statement::Vacuum { name, retain, dry_run } => self.vacuum(name, retain, dry_run).boxed(),
            Statement::Refresh(name) => self.refresh(name).boxed(),
            Statement::Setting(setting) => self.setting(setting).boxed(),
            Statement::View(name, action) => self.view_statement(name, action).boxed(),
            Statement::Query(query) => self.query_or_copy(*query).boxed(),
            Statement::DataFusion(statement) => self.plain_files(*statement).boxed(),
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
                "EXPLAIN ANALYZE would run this statement, so it takes only queries. A plain EXPLAIN shows its plan."
            );
        }
        Ok(LogicalPlanBuilder::from(plan).explain(verbose, analyze)?.build()?)
    }

    fn request(&self, request: impl Request) -> Result<LogicalPlan> {
        Command::plan(self.scope, Box::new(request), None)
    }

    /// For a request that takes the rows of a query.
    fn request_with(&self, request: impl Request, input: Option<LogicalPlan>) -> Result<LogicalPlan> {
        Command::plan(self.scope, Box::new(request), input)
    }

    fn answer<R: Columns>(
        &self,
        name: &'static str,
        subject: impl ToString,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<LogicalPlan> {
        self.request(Answer { name, subject: subject.to_string(), rows: batch(rows)?, keeps_names: true })
    }

    /// Whose rights count: the user's, or inside a view its owner's.
    fn principal(&self) -> &str {
        self.within.last().map_or(&self.scope.warehouse.user, |view| &view.owner)
    }

    /// It is read once for a statement, and only if that lists the whole catalog.
    async fn directory(&self) -> Result<Arc<Directory>> {
        let known = || self.shared.directory.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(directory) = &*known() {
            return Ok(directory.clone());
        }
        let directory = self.scope.warehouse.catalog.directory().await?;
        Ok(known().insert(directory.into()).clone())
    }

    /// The same for the part of it that is about some names.
    async fn excerpt(&self, part: Part) -> Result<Arc<Excerpt>> {
        let known = || self.shared.excerpts.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(excerpt) = known().get(&part) {
            return Ok(excerpt.clone());
        }
        let excerpt = Arc::new(self.scope.warehouse.catalog.excerpt(&part).await?);
        known().insert(part, excerpt.clone());
        Ok(excerpt)
    }

    /// The same for where the owner of a view may use the credentials of `routes`.
    async fn guard(&self, owner: &str, routes: &[Route]) -> Result<Option<Arc<dyn Guard>>> {
        let known = || self.shared.guards.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(guard) = known().get(owner) {
            return Ok(guard.clone());
        }
        let guard = self.scope.warehouse.catalog.guard(owner, routes).await?;
        known().insert(owner.to_owned(), guard.clone());
        Ok(guard)
    }

    fn forget_directory(&self) {
        self.shared.guards.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.shared.excerpts.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.shared.directory.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// The host's state with Spark's rules added. It is only for planning SQL, and costs too much to make for nothing.
    fn state(&self) -> &SessionState {
        self.state.get_or_init(|| {
            let (user, schema) = (self.scope.warehouse.user.to_string(), self.current_schema());
            let session = spark::Session { zone: self.scope.settings().time_zone, user, schema };
            let mut state = rebuild(self.host, |builder| {
                spark::add_planners(builder, session, self.relations.clone(), self.spellings.clone())
            });
            spark::add_functions(&mut state);
            state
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
    for (name, function) in state.scalar_functions() {
        let is_displaced = rebuilt.scalar_functions().get(name).is_none_or(|found| found.name() != name);
        if name == function.name() && is_displaced {
            _ = rebuilt.register_udf(function.clone());
        }
    }
    for (name, function) in state.aggregate_functions() {
        let is_displaced = rebuilt.aggregate_functions().get(name).is_none_or(|found| found.name() != name);
        if name == function.name() && is_displaced {
            _ = rebuilt.register_udaf(function.clone());
        }
    }
    rebuilt
}
