//! The public way in: lakeshift, installed into a DataFusion session.

mod calls;
mod memory;
mod pool;
mod stores;
mod time_zone;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::dataframe::DataFrame;
use datafusion::execution::context::SessionContext;
use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::SchemaName;
use lakeshift_core::copy::{Observer, Progress};
use lakeshift_core::delta::Direction;
use tracing::Instrument;

pub use self::calls::{CloneCall, CloneReport, MoveCall, MoveReport};
pub use self::memory::limited_session;
use self::stores::SessionStores;
pub use self::time_zone::TimeZone;
use crate::error::{Error, Result, bail, error};
use crate::exec::{CommandNode, CommandPlanner, Scope};
use crate::provider::{Catalogs, PlainFiles};
use crate::sql::parse_name;
use crate::{Parameters, Warehouse, plan};

const FAILURE_KEY: &str = "lakeshift.failure";

/// A summary of the failures that a result of [`SessionExt::lakeshift_sql`] lists as rows, if it lists any.
///
/// Those are the faults of `VERIFY`, the blockers of `DRY RUN`, and the `FAILED` rows of a statement on many tables. A query
/// that reads such a statement as a relation reports none.
pub fn reported_failure(result: &DataFrame) -> Option<&str> {
    result.schema().metadata().get(FAILURE_KEY).map(String::as_str)
}

/// What a session's configuration carries once lakeshift is installed.
#[derive(Clone)]
struct Installed {
    scope: Arc<Scope>,
    catalogs: Catalogs,
}

/// Adds lakeshift's statements to a [`SessionContext`], whose own `sql` method cannot take new ones.
#[async_trait]
pub trait SessionExt: sealed::Sealed {
    /// Connects the session to a warehouse, whose catalogs, such as `main`, appear beside its own.
    ///
    /// The session keeps its tables, functions, rules and query planner. Set those up first: a query planner that
    /// is set later replaces lakeshift's. An object store that is registered with the session serves lakeshift too.
    async fn install_lakeshift(&self, warehouse: Warehouse) -> Result<()>;

    /// Runs one statement. [`Parameters::bind`] gives it values.
    ///
    /// A statement that changes something has taken effect when this returns, and the frame holds its result. A
    /// query runs when the frame is collected; [`Error::from`](crate::Error) gives the class of an error there.
    /// Dropping the future stops a statement as safely as a crash would.
    async fn lakeshift_sql(&self, sql: &str) -> Result<DataFrame>;

    /// The same, and has `observer` called as this statement copies files: often, and from any thread.
    async fn lakeshift_sql_with_progress(
        &self,
        sql: &str,
        observer: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<DataFrame>;

    /// Makes or replaces a temporary view that has the rows of `table`. `DROP VIEW` lets go of it.
    async fn lakeshift_temporary_view(&self, name: &str, table: Arc<dyn TableProvider>) -> Result<()>;

    /// Plans one statement, and changes nothing. A plan that changes something can be executed once.
    async fn lakeshift_plan(&self, sql: &str) -> Result<LogicalPlan>;

    /// The session's time zone. A `TIMESTAMP` in a result is an instant, which is meant to be shown in this zone.
    fn lakeshift_time_zone(&self) -> Result<TimeZone>;

    /// Starts a `CLONE`. Each name is spelled as in SQL, or is the absolute path or the URL of a Delta table.
    fn lakeshift_clone(&self, source: &str, target: &str) -> CloneCall;

    /// Starts an `ALTER TABLE … SET MANAGED`.
    fn lakeshift_set_managed(&self, table: &str) -> MoveCall;

    /// Starts an `ALTER TABLE … UNSET MANAGED`.
    fn lakeshift_unset_managed(&self, table: &str) -> MoveCall;
}

#[async_trait]
impl SessionExt for SessionContext {
    async fn install_lakeshift(&self, warehouse: Warehouse) -> Result<()> {
        if self.catalog(&SchemaName::default().catalog).is_some() {
            bail!(
                InvalidArgument,
                "The session has a catalog named main already. Install lakeshift once, or rename that catalog."
            );
        }
        let stores = Arc::new(SessionStores(self.runtime_env().object_store_registry.clone()));
        let Warehouse(mut warehouse) = warehouse;
        warehouse.storage = warehouse.storage.borrowing_from(stores).into();
        let scope = Scope::new(warehouse, self.runtime_env());
        let catalogs = Catalogs::new(scope.warehouse.clone());
        catalogs.refresh(self).await?;
        let state = self.state_ref();
        let mut state = state.write();
        let planner = Arc::new(CommandPlanner { host: state.query_planner().clone() });
        *state = plan::rebuild(&state, |builder| builder.with_query_planner(planner));
        state.table_factories_mut().insert(PlainFiles::NAME.into(), Arc::new(PlainFiles));
        state.config_mut().set_extension(Arc::new(Installed { scope: scope.into(), catalogs }));
        Ok(())
    }

    async fn lakeshift_sql(&self, sql: &str) -> Result<DataFrame> {
        installed(self)?.run(self, sql).await
    }

    async fn lakeshift_sql_with_progress(
        &self,
        sql: &str,
        observer: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<DataFrame> {
        let mut installed = Arc::unwrap_or_clone(installed(self)?);
        Arc::make_mut(&mut installed.scope).warehouse.observer = Some(Observer(Arc::new(observer)));
        installed.run(self, sql).await
    }

    async fn lakeshift_temporary_view(&self, name: &str, table: Arc<dyn TableProvider>) -> Result<()> {
        plan::give_temporary(&self.state(), &installed(self)?.scope, &parse_name(name)?, table).await
    }

    async fn lakeshift_plan(&self, sql: &str) -> Result<LogicalPlan> {
        installed(self)?.plan(self, sql).await
    }

    fn lakeshift_time_zone(&self) -> Result<TimeZone> {
        Ok(TimeZone(installed(self)?.scope.settings().time_zone))
    }

    fn lakeshift_clone(&self, source: &str, target: &str) -> CloneCall {
        CloneCall::new(self, source, target)
    }

    fn lakeshift_set_managed(&self, table: &str) -> MoveCall {
        MoveCall::new(self, table, Direction::ToManaged)
    }

    fn lakeshift_unset_managed(&self, table: &str) -> MoveCall {
        MoveCall::new(self, table, Direction::ToExternal)
    }
}

impl Installed {
    async fn run(&self, context: &SessionContext, sql: &str) -> Result<DataFrame> {
        let plan = self.plan(context, sql).await?;
        let planned_command = CommandNode::of(&plan).map(|node| node.command.clone());
        let command = planned_command.as_ref().map(|command| command.name());
        let has_effects = command.is_some() || matches!(plan, LogicalPlan::Copy(_) | LogicalPlan::Dml(_));
        let frame = context.execute_logical_plan(plan).await?;
        if !has_effects {
            return Ok(frame);
        }
        let planned = frame.schema().inner().clone();
        // The text may hold secrets, so the span has only the kind of statement.
        let batches = frame.collect().instrument(tracing::info_span!("statement", kind = command)).await;
        let batches = self.with_suggestion(batches.map_err(Error::from)).await?;
        if planned_command.as_ref().is_some_and(|command| !command.request.keeps_names()) {
            self.refresh(context).await;
        }
        let mut schema = batches.first().map_or(planned, |batch| batch.schema());
        if let Some(failure) = planned_command.as_ref().and_then(|command| command.failure.get()) {
            Arc::make_mut(&mut schema).metadata.insert(FAILURE_KEY.to_owned(), failure.to_owned());
        }
        Ok(context.read_table(Arc::new(MemTable::try_new(schema, vec![batches])?))?)
    }

    async fn plan(&self, context: &SessionContext, sql: &str) -> Result<LogicalPlan> {
        // This spells out each `IDENTIFIER('name')`, and reports a parameter that has no value.
        let sql = Parameters::new().bind(sql)?;
        let planned =
            plan::plan(&context.state(), &self.scope, &sql).instrument(tracing::info_span!("plan")).await;
        self.with_suggestion(planned).await
    }

    /// The statement has taken effect, so a stale list of names must not make it look failed.
    async fn refresh(&self, context: &SessionContext) {
        if let Err(error) = self.catalogs.refresh(context).await {
            tracing::warn!("the list of tables is out of date: {error}");
        }
    }

    async fn with_suggestion<T>(&self, outcome: Result<T>) -> Result<T> {
        let warehouse = &self.scope.warehouse;
        match outcome {
            Err(error) if error.core.unknown_name.is_some() => {
                Err(match warehouse.catalog.directory().await {
                    Ok(directory) => directory.suggest(&warehouse.user, error.core).into(),
                    Err(_) => error,
                })
            }
            other => other,
        }
    }
}

fn installed(context: &SessionContext) -> Result<Arc<Installed>> {
    let installed = context.state_ref().read().config().get_extension();
    installed.ok_or_else(|| {
        error!(InvalidArgument, "lakeshift is not installed in this session. Call install_lakeshift first.")
    })
}

mod sealed {
    /// Lets the trait gain methods.
    pub trait Sealed {}

    impl Sealed for datafusion::execution::context::SessionContext {}
}
