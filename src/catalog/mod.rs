//! Names, locations, moves and holds, in SQLite or PostgreSQL.
//!
//! Each method is one query or one transaction, so each is atomic among all processes. `conformance` checks
//! the same contract on both databases.

#[cfg(test)]
mod conformance;
mod database;
mod dropped;
mod holds;
mod moves;
mod name;
mod schemas;
mod tables;

pub(crate) use self::database::Address;
use self::database::{Database, Row};
pub(crate) use self::dropped::UNDROP_WINDOW;
pub(crate) use self::holds::{Holder, Pin, Readers};
pub(crate) use self::moves::{Lease, Move, Phase};
pub(crate) use self::name::{SchemaName, TableName, quote};
pub(crate) use self::schemas::SchemaEntry;
pub(crate) use self::tables::{Reservation, TableEntry, TableKind};
use crate::clock::Millis;
use crate::error::{Result, bail};
use crate::storage::{Location, LogPath};

#[derive(Debug)]
pub(crate) struct Catalog {
    database: Database,
    /// The warehouse's folder.
    root: Location,
}

/// Lets a test delay or fail a call, before it starts and after it has committed.
#[cfg(test)]
#[async_trait::async_trait]
pub(crate) trait Faults: Send + Sync {
    async fn before(&self) -> Result<()>;
    async fn after(&self) -> Result<()>;
}

impl Catalog {
    /// Opens a catalog, and sets it up on first use.
    ///
    /// One that lives outside its warehouse remembers the warehouse, so that a team agrees on it: `root` is then
    /// needed only the first time.
    pub async fn open(address: Address, root: Option<Location>, user: &str, now: Millis) -> Result<Self> {
        let inside =
            matches!((&address, &root), (Address::Sqlite(file), Some(root)) if file.parent() == *root);
        let database = Database::open(address).await?;
        let stored = || sqlx::query("SELECT value FROM settings WHERE name = 'warehouse'");
        let mut known = database.read().await?.one(stored()).await?;
        if let (None, Some(root)) = (&known, &root) {
            let mut session = database.write().await?;
            if session.one(stored()).await?.is_none() {
                let SchemaName { catalog, schema } = SchemaName::default();
                session
                    .execute(sqlx::query("INSERT INTO settings VALUES ('warehouse', $1)").bind(root.url()))
                    .await?;
                let insert = sqlx::query("INSERT INTO schemas VALUES ($1, $2, NULL, NULL, $3, $4)");
                session.execute(insert.bind(catalog).bind(schema).bind(user).bind(now)).await?;
            }
            known = session.one(stored()).await?;
            session.commit().await?;
        }
        let Some(known) = known else {
            bail!(
                InvalidArgument,
                "This catalog is new, so it needs a warehouse: the place for managed tables."
            );
        };
        let known = Location::from_url(&known.text("value")?)?;
        match root {
            Some(root) if !inside && root != known => {
                bail!(
                    InvalidArgument,
                    "This catalog belongs to the warehouse {known}, not {root}. Leave the warehouse out."
                )
            }
            root => Ok(Self { database, root: root.unwrap_or(known) }),
        }
    }

    #[cfg(test)]
    pub fn inject(&mut self, faults: std::sync::Arc<dyn Faults>) {
        self.database.faults = Some(faults);
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    /// Where managed tables go unless their schema has a place of its own.
    pub fn managed_root(&self) -> Location {
        self.root.child("managed")
    }

    /// Relative inside the warehouse, so that a copy of a warehouse does not write to the original's tables.
    fn encode(&self, location: &Location) -> String {
        location
            .below(&self.root)
            .map_or_else(|| location.url(), |name| LogPath::relative(name).as_str().to_owned())
    }

    fn decode(&self, row: &Row, column: &str) -> Result<Location> {
        self.root.resolve(&LogPath::verbatim(row.text(column)?))
    }
}
