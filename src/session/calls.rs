//! Clones and moves as typed calls. They pass the same checks as the statements do.

use std::sync::Arc;
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use datafusion::execution::context::SessionContext;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakeshift_core::copy::{Observer, Progress};
use lakeshift_core::delta::Direction;
use lakeshift_core::operations::clone::{CloneMetrics, Depth};
use lakeshift_core::operations::moves::{MoveRequest, Moved};
use lakeshift_core::operations::target::CreateMode;
use lakeshift_core::warehouse::Warehouse;
use sqlparser::ast::{Expr, TableVersion, Value};

use super::{Installed, installed};
use crate::error::{Result, bail};
use crate::plan;
use crate::sql::{CloneTable, TableSource, TableTarget, parse_name};

/// A clone that has not run yet. It is deep, of the newest version, and fails if the target exists.
///
/// ```
/// use lakeshift::datafusion::prelude::SessionContext;
/// use lakeshift::{ErrorClass, SessionExt, Warehouse};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let context = SessionContext::new();
/// context.install_lakeshift(Warehouse::open(&folder).await?).await?;
/// context.lakeshift_sql("CREATE TABLE orders AS SELECT 1 AS id").await?;
///
/// let (_stop, stopped) = tokio::sync::oneshot::channel::<()>();
/// let report = context
///     .lakeshift_clone("orders", "backup")
///     .or_replace()
///     .on_progress(|progress| println!("{} of {} bytes", progress.bytes_done, progress.bytes_total))
///     .cancel_on(stopped)
///     .run()
///     .await?;
/// assert_eq!(report.copied_files, 1);
///
/// let refusal = context.lakeshift_unset_managed("backup").run().await.unwrap_err();
/// assert_eq!((refusal.class(), refusal.subclass()), (ErrorClass::UnsetManagedFailed, Some("NOT_CONVERTED")));
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct CloneCall {
    control: Control,
    source: String,
    target: String,
    mode: CreateMode,
    depth: Depth,
    version: Option<TableVersion>,
    with_history: bool,
    force: bool,
    location: Option<String>,
    properties: Vec<(String, String)>,
}

/// What a clone did. The counts are of data files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloneReport {
    /// The version of the source that the target now equals.
    pub source_version: u64,
    /// The files of that version.
    pub source_files: u64,
    /// The size of those files.
    pub source_bytes: u64,
    /// The files that this run copied.
    pub copied_files: u64,
    /// The size of those files.
    pub copied_bytes: u64,
    /// The files of a Parquet folder or an Iceberg table that this run wrote again, with the target's types.
    pub rewritten_files: u64,
    /// The files that left the target's newest version.
    pub removed_files: u64,
    /// The size of those files.
    pub removed_bytes: u64,
    /// The old versions that a replica could not get, or not with all their files.
    pub missing_versions: Vec<u64>,
    /// The table that has the commits which [`force`](CloneCall::force) set aside.
    pub set_aside_location: Option<String>,
}

/// A move that has not run yet. See [`CloneCall`] for an example.
#[must_use]
pub struct MoveCall {
    control: Control,
    table: String,
    direction: Direction,
    truncates_uniform: bool,
}

/// What a move did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MoveReport {
    /// False if the table was already of the kind that was asked for.
    pub changed: bool,
    /// Where the table is now.
    pub location: String,
    /// Its newest version.
    pub version: u64,
    /// The files that this run copied, without the log.
    pub copied_files: u64,
    /// The size of those files.
    pub copied_bytes: u64,
    /// The commit files that a writer made at the old location by overwriting the fence, and that are not in the table.
    pub stray_commits: Vec<String>,
}

impl CloneCall {
    pub(super) fn new(context: &SessionContext, source: &str, target: &str) -> Self {
        Self {
            control: Control::new(context),
            source: source.to_owned(),
            target: target.to_owned(),
            mode: CreateMode::Create,
            depth: Depth::Deep,
            version: None,
            with_history: false,
            force: false,
            location: None,
            properties: Vec::new(),
        }
    }

    /// Reads the source's files where they are, and copies none.
    pub fn shallow(self) -> Self {
        Self { depth: Depth::Shallow, ..self }
    }

    /// Makes a replica, with every version that the source retains. It cannot be shallow, or take a property.
    pub fn with_history(self) -> Self {
        Self { with_history: true, ..self }
    }

    /// Brings a replica that has diverged back to its source, and sets its own commits aside. Without
    /// [`with_history`](Self::with_history), it lets a clone replace its own source, although that has newer commits. It
    /// needs [`or_replace`](Self::or_replace).
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    /// Replaces the target if it exists, and copies only what it lacks.
    pub fn or_replace(self) -> Self {
        Self { mode: CreateMode::CreateOrReplace, ..self }
    }

    /// Takes this version of the source.
    pub fn version_as_of(self, version: u64) -> Self {
        let version = Expr::value(Value::Number(version.to_string(), false));
        Self { version: Some(TableVersion::VersionAsOf(version)), ..self }
    }

    /// Takes the version of the source that was current at this time.
    pub fn timestamp_as_of(self, time: SystemTime) -> Self {
        let time = Expr::value(Value::SingleQuotedString(DateTime::<Utc>::from(time).to_rfc3339()));
        Self { version: Some(TableVersion::TimestampAsOf(time)), ..self }
    }

    /// Makes the target an external table there.
    pub fn location(self, location: &str) -> Self {
        Self { location: Some(location.to_owned()), ..self }
    }

    /// Sets a table property of the target, over the source's.
    pub fn property(mut self, key: &str, value: &str) -> Self {
        self.properties.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Has `observer` called as files are copied: often, and from any thread.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.control.observer = Some(Observer(Arc::new(observer)));
        self
    }

    /// Stops when `signal` completes, with an error of class [`Cancelled`](crate::ErrorClass::Cancelled). That is as
    /// safe as a crash: the clone has committed whole or not at all, and a rerun keeps the copies made so far.
    pub fn cancel_on(mut self, signal: impl Future + Send + 'static) -> Self {
        self.control.cancel = signal.map(drop).boxed();
        self
    }

    /// Runs the clone.
    pub async fn run(self) -> Result<CloneReport> {
        let Self { control, source, target, mode, depth, version, with_history, force, location, properties } =
            self;
        let target = TableTarget { mode, name: parse_name(&target)?, location };
        let source = TableSource { name: parse_name(&source)?, version };
        let partitioned_by = Vec::new();
        let clone = CloneTable {
            target,
            depth,
            source,
            partitioned_by,
            with_history,
            force,
            properties,
            dry_run: false,
        };
        let (context, installed, warehouse) = control.session()?;
        let work = async {
            let request = plan::clone_request(&context.state(), &installed.scope, clone).await?;
            Ok(warehouse.clone_table(&request).await?)
        };
        let metrics = installed.with_suggestion(control.run(work.boxed()).await).await?;
        installed.refresh(&context).await;
        let CloneMetrics {
            source_version,
            source,
            removed,
            copied,
            rewritten,
            commits: _,
            missing,
            set_aside,
        } = metrics.unwrap_or_default();
        Ok(CloneReport {
            source_version,
            source_files: source.files,
            source_bytes: source.bytes,
            copied_files: copied.files,
            copied_bytes: copied.bytes,
            rewritten_files: rewritten,
            removed_files: removed.files,
            removed_bytes: removed.bytes,
            missing_versions: missing.iter().collect(),
            set_aside_location: set_aside.map(|set_aside| set_aside.root.to_string()),
        })
    }
}

impl MoveCall {
    pub(super) fn new(context: &SessionContext, table: &str, direction: Direction) -> Self {
        Self { control: Control::new(context), table: table.to_owned(), direction, truncates_uniform: false }
    }

    /// Lets the move switch UniForm off, and on again at the new location.
    pub fn truncate_uniform_history(self) -> Self {
        Self { truncates_uniform: true, ..self }
    }

    /// Has `observer` called as files are copied: often, and from any thread.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.control.observer = Some(Observer(Arc::new(observer)));
        self
    }

    /// Stops when `signal` completes, with an error of class [`Cancelled`](crate::ErrorClass::Cancelled). That is as
    /// safe as a crash: the table stays usable, and a rerun goes on from there. `CANCEL MOVE` removes the copies.
    pub fn cancel_on(mut self, signal: impl Future + Send + 'static) -> Self {
        self.control.cancel = signal.map(drop).boxed();
        self
    }

    /// Runs the move.
    pub async fn run(self) -> Result<MoveReport> {
        let Self { control, table, direction, truncates_uniform } = self;
        let (context, installed, warehouse) = control.session()?;
        let work = async {
            let table = plan::table_to_move(&context.state(), &installed.scope, &parse_name(&table)?).await?;
            let request = MoveRequest { table, direction, truncates_uniform, force: false, copies: false };
            Ok(warehouse.move_table(&request).await?)
        };
        let Moved { changed, location, version, copied, strays, notice } =
            installed.with_suggestion(control.run(work.boxed()).await).await?;
        notice.inspect(|notice| tracing::warn!("{notice}"));
        Ok(MoveReport {
            changed,
            location: location.to_string(),
            version,
            copied_files: copied.files,
            copied_bytes: copied.bytes,
            stray_commits: strays.left.iter().map(ToString::to_string).collect(),
        })
    }
}

struct Control {
    context: SessionContext,
    observer: Option<Observer>,
    cancel: BoxFuture<'static, ()>,
}

impl Control {
    fn new(context: &SessionContext) -> Self {
        Self { context: context.clone(), observer: None, cancel: std::future::pending().boxed() }
    }

    /// The warehouse reports to this call's observer, if it has one.
    fn session(&self) -> Result<(SessionContext, Arc<Installed>, Warehouse)> {
        let installed = installed(&self.context)?;
        let mut warehouse = installed.scope.warehouse.clone();
        warehouse.observer = self.observer.clone().or(warehouse.observer);
        Ok((self.context.clone(), installed, warehouse))
    }

    async fn run<T>(self, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancel => bail!(Cancelled, "The call was cancelled. Run it again to go on from where it stopped."),
            outcome = work => outcome,
        }
    }
}
