//! Connections, transactions and migrations, on SQLite and on PostgreSQL.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AnyConnection, Connection as _, Executor, Row as _};

use super::{SchemaName, TableName};
use crate::error::{Error, Refusal, Result, bail, error};
use crate::storage::Location;

/// Applied in order, each once. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1_catalog.sql"),
    include_str!("migrations/2_clones.sql"),
    include_str!("migrations/3_aliases.sql"),
    include_str!("migrations/4_safe_deletion.sql"),
    include_str!("migrations/5_view_zones.sql"),
    include_str!("migrations/6_locations.sql"),
    include_str!("migrations/7_tokens.sql"),
    include_str!("migrations/8_connections.sql"),
    include_str!("migrations/9_view_clones.sql"),
    include_str!("migrations/10_indexes.sql"),
    include_str!("migrations/11_more_indexes.sql"),
];

const ONLY_POSTGRES: &str = "-- PostgreSQL alone runs the rest.";

const MOST_IDLE: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub type Query<'a> = sqlx::query::Query<'a, Any, AnyArguments>;

/// Where a catalog's database is.
#[derive(Clone)]
pub enum Address {
    Sqlite(Location),
    Postgres(String),
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            if !cfg!(feature = "postgres") {
                bail!(
                    Unsupported,
                    "This build of lakeshift lacks the cargo feature `postgres`. Use an SQLite file."
                );
            }
            return Ok(Self::Postgres(text.to_owned()));
        }
        match Location::parse(text) {
            Ok(file) if file.is_local() && !resembles_server(text) => Ok(Self::Sqlite(file)),
            _ => bail!(
                InvalidLocation,
                "A catalog is a postgres:// URL, or the path of an SQLite file on a local disk."
            ),
        }
    }

    /// Whether a catalog has been set up there. It makes nothing.
    pub async fn has_catalog(&self) -> Result<bool> {
        if let Self::Sqlite(file) = self {
            return Ok(file
                .local_path()
                .is_some_and(|path| path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)));
        }
        let select = sqlx::query("SELECT 1 AS found WHERE to_regclass('migrations') IS NOT NULL");
        Ok(Database::new(self.clone()).read().await?.one(select).await?.is_some())
    }
}

/// A connection string in another tool's form would otherwise become a file, with its password in the name.
fn resembles_server(text: &str) -> bool {
    let text = text.to_lowercase();
    let first = text.split('/').next().unwrap_or_default();
    text.contains("password=")
        || (first.contains(':') && first != "file:" && (first.contains('@') || text.contains("://")))
}

/// Never shows a password.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => write!(f, "{file}"),
            Self::Postgres(_) => f.write_str("PostgreSQL"),
        }
    }
}

/// Lets a test delay or fail a call, before it starts and after it has committed.
#[async_trait::async_trait]
pub trait Faults: Send + Sync {
    async fn before(&self) -> Result<()>;
    async fn after(&self) -> Result<()>;
}

/// Keeps its own idle connections. A pool would roll a dropped transaction back some time later, and hold the
/// catalog's lock until then; here the connection closes with it.
pub struct Database {
    address: Address,
    idle: Mutex<Vec<AnyConnection>>,
    pub faults: Option<std::sync::Arc<dyn Faults>>,
}

impl Database {
    fn new(address: Address) -> Self {
        sqlx::any::install_default_drivers();
        Self { address, idle: Mutex::default(), faults: None }
    }

    pub async fn open(address: Address) -> Result<Self> {
        let database = Self::new(address);
        database.migrate().await?;
        Ok(database)
    }

    pub(super) fn with_own_connections(&self) -> Self {
        Self::new(self.address.clone())
    }

    pub fn file(&self) -> Option<&Location> {
        match &self.address {
            Address::Sqlite(file) => Some(file),
            Address::Postgres(_) => None,
        }
    }

    /// For single queries. It never waits for a writer.
    pub async fn read(&self) -> Result<Connection<'_>> {
        self.connection(None).await
    }

    /// A transaction that runs alone among all processes, so whatever it reads stays true until it commits.
    pub async fn write(&self) -> Result<Connection<'_>> {
        self.connection(Some(match self.address {
            Address::Sqlite(_) => "BEGIN IMMEDIATE",
            // The timeout frees the lock if its holder freezes. The key is the same for the whole database, because
            // clients with different search paths may reach the same tables.
            Address::Postgres(_) => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'; \
                 SELECT 1 FROM pg_advisory_xact_lock(hashtext('lakeshift'))"
            }
        }))
        .await
    }

    async fn connection(&self, begin: Option<&'static str>) -> Result<Connection<'_>> {
        if let Some(faults) = &self.faults {
            faults.before().await?;
        }
        let start = begin.unwrap_or("SELECT 1");
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let lend = |inner| Connection { database: self, inner: Some(inner), in_transaction: begin.is_some() };
        // The server may have closed an idle connection.
        if let Some(mut connection) = idle
            && self.call(connection.execute(start)).await.is_ok()
        {
            return Ok(lend(connection));
        }
        let mut connection = self.connect().await?;
        self.call(connection.execute(start)).await?;
        Ok(lend(connection))
    }

    async fn connect(&self) -> Result<AnyConnection> {
        let file = match &self.address {
            Address::Sqlite(file) => file,
            Address::Postgres(url) => {
                let connecting =
                    tokio::time::timeout(CONNECT_TIMEOUT, self.call(AnyConnection::connect(url))).await;
                return connecting.unwrap_or_else(|_| Err(self.failure("the server does not answer")));
            }
        };
        let url = format!("{}?mode=rwc", file.url().replacen("file:", "sqlite:", 1));
        let mut connection = self.call(AnyConnection::connect(&url)).await?;
        self.call(connection.execute("PRAGMA busy_timeout = 60000; PRAGMA synchronous = FULL")).await?;
        // With a write-ahead log, readers never wait. Switching to it does not honour the busy timeout.
        let mut attempt = 0;
        while let Err(error) = self.call(connection.execute("PRAGMA journal_mode = WAL")).await {
            attempt += 1;
            if attempt == 200 || !error.is_retryable() {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(connection)
    }

    async fn migrate(&self) -> Result<()> {
        let count = || sqlx::query("SELECT count(*) AS applied FROM migrations");
        if let Ok(Some(row)) = self.read().await?.one(count()).await
            && row.number("applied")? == MIGRATIONS.len() as i64
        {
            return Ok(());
        }
        let mut connection = self.write().await?;
        let create = sqlx::query("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)");
        connection.execute(create).await?;
        let applied = connection.one(count()).await?.map_or(Ok(0), |row| row.number("applied"))?;
        if applied > MIGRATIONS.len() as i64 {
            return Err(self
                .failure("a newer lakeshift has migrated it. Upgrade lakeshift")
                .refused(Refusal::Other));
        }
        for (version, script) in (1_i64..).zip(MIGRATIONS).skip(applied as usize) {
            let both = script.split_once(ONLY_POSTGRES).filter(|_| self.file().is_some());
            self.call(connection.inner()?.execute(both.map_or(*script, |(both, _)| both))).await?;
            connection.execute(sqlx::query("INSERT INTO migrations VALUES ($1)").bind(version)).await?;
        }
        connection.commit().await
    }

    async fn call<T>(&self, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let outcome = match self.faults {
            // A simulation must not take the wait for SQLite's thread for idleness, and move its clock.
            Some(_) => futures::executor::block_on(tokio::task::unconstrained(call)),
            None => call.await,
        };
        outcome.map_err(|cause| {
            let error = match cause.as_database_error() {
                // sqlx would add a line number in the server's source code.
                Some(answer) if answer.message() != "disk I/O error" => self.failure(answer.message()),
                Some(_) => self.failure("disk I/O error. Check that its disk is not full"),
                None => self.failure(&cause),
            };
            if is_passing(&cause) { error } else { error.refused(Refusal::Other) }.caused_by(cause)
        })
    }

    fn failure(&self, cause: impl fmt::Display) -> Error {
        error!(Catalog, "The catalog in {:?} failed: {cause}.", self.address)
    }
}

/// Whether the database is busy or out of reach, and has not turned the call down.
fn is_passing(cause: &sqlx::Error) -> bool {
    match cause.as_database_error().and_then(|answer| answer.code()) {
        // A SQLSTATE: of the connection, a rollback, a lack of resources, or a shutdown.
        Some(code) if code.len() == 5 => {
            ["08", "25", "40", "53", "57"].iter().any(|class| code.starts_with(class))
        }
        // The low byte is SQLITE_BUSY or SQLITE_LOCKED.
        Some(code) => matches!(code.parse::<u32>().map(|code| code & 0xff), Ok(5 | 6)),
        None => matches!(cause, sqlx::Error::Io(_)),
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

pub struct Connection<'a> {
    database: &'a Database,
    inner: Option<AnyConnection>,
    in_transaction: bool,
}

impl Connection<'_> {
    /// Returns the number of rows changed.
    pub async fn execute(&mut self, query: Query<'_>) -> Result<u64> {
        let database = self.database;
        Ok(database.call(self.inner()?.execute(query)).await?.rows_affected())
    }

    pub async fn all(&mut self, query: Query<'_>) -> Result<Vec<Row>> {
        let database = self.database;
        Ok(database.call(self.inner()?.fetch_all(query)).await?.into_iter().map(Row).collect())
    }

    pub async fn one(&mut self, query: Query<'_>) -> Result<Option<Row>> {
        Ok(self.all(query).await?.into_iter().next())
    }

    pub async fn commit(mut self) -> Result<()> {
        let database = self.database;
        database.call(self.inner()?.execute("COMMIT")).await?;
        self.in_transaction = false;
        drop(self);
        if let Some(faults) = &database.faults {
            faults.after().await?;
        }
        Ok(())
    }

    fn inner(&mut self) -> Result<&mut AnyConnection> {
        self.inner.as_mut().ok_or_else(|| error!(Internal, "The catalog's connection is gone."))
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        let mut idle = self.database.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.in_transaction && idle.len() < MOST_IDLE {
            idle.extend(self.inner.take());
        }
    }
}

pub struct Row(AnyRow);

impl Row {
    pub fn text(&self, column: &str) -> Result<String> {
        self.0.try_get(column).map_err(damaged)
    }

    pub(crate) fn optional_text(&self, column: &str) -> Result<Option<String>> {
        self.0.try_get(column).map_err(damaged)
    }

    /// The one of `choices` whose name the column holds.
    pub fn choice<T: Copy>(&self, column: &str, choices: &[T], name: fn(T) -> &'static str) -> Result<T> {
        let text = self.text(column)?;
        choices.iter().copied().find(|choice| name(*choice) == text).ok_or_else(|| damaged(&text))
    }

    pub fn schema_name(&self) -> Result<SchemaName> {
        Ok(SchemaName::new(&self.text("catalog_name")?, &self.text("schema_name")?))
    }

    pub fn table_name(&self) -> Result<TableName> {
        Ok(self.schema_name()?.table(&self.text("table_name")?))
    }

    pub(crate) fn unsigned(&self, column: &str) -> Result<u64> {
        self.number(column).map(i64::cast_unsigned)
    }

    pub fn number(&self, column: &str) -> Result<i64> {
        self.0.try_get(column).map_err(damaged)
    }

    pub(crate) fn optional_number(&self, column: &str) -> Result<Option<i64>> {
        self.0.try_get(column).map_err(damaged)
    }
}

pub fn damaged(cause: impl fmt::Display) -> Error {
    error!(Catalog, "A row of the catalog cannot be read: {cause}.").refused(Refusal::Other)
}
