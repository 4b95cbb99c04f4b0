//! Names, locations, moves, holds, views, grants and external locations, in SQLite or PostgreSQL.
//!
//! Each method is one query or one transaction, so each is atomic among all processes. The tests check
//! the same contract on both databases.

mod among;
mod catalogs;
mod clones;
mod connections;
pub mod database;
mod directory;
mod dropped;
mod entry;
mod excerpt;
mod holds;
mod locations;
mod maintenance;
mod mirror;
mod moves;
mod name;
mod nearby;
mod permits;
mod reservations;
mod rights;
mod schemas;
mod securables;
mod session;
mod staging;
mod tables;
mod tokens;
mod views;
mod windows;

pub use self::catalogs::{CatalogEntry, NamespaceEntry};
pub use self::clones::{CloneKind, CloneRecord, TableVersion, ViewClone};
pub use self::connections::{ConnectionEntry, ForeignCatalog};
pub use self::database::Address;
use self::database::{Database, Row};
pub use self::directory::Directory;
pub use self::entry::{TableEntry, TableKind};
pub use self::excerpt::{Excerpt, Part};
pub use self::holds::{ClonedFrom, Holder, Pin, Readers};
pub use self::locations::{CredentialEntry, LocationEntry};
pub use self::maintenance::MaintenanceRecord;
pub use self::moves::{Lease, Move, Phase};
pub use self::name::{SchemaName, TableName, catalog_not_found, literal};
pub use self::nearby::{Nearby, Occupancy};
pub use self::reservations::Unfinished;
pub use self::rights::{Right, check_principal, same_principal};
pub use self::schemas::SchemaEntry;
pub use self::securables::{EVERYONE, Grant, Privilege, Securable};
pub(crate) use self::staging::Finished;
pub use self::staging::Staging;
pub use self::tables::{Reservation, is_managed_folder};
pub use self::tokens::{TokenEntry, holds_token};
pub use self::views::ViewEntry;
pub use self::windows::Window;
use crate::clock::Millis;
pub use crate::delta::schema::quote;
use crate::error::{Result, bail};
use crate::storage::{Location, LogPath};

/// The name of an SQLite catalog in its warehouse's folder.
pub(crate) const CATALOG_FILE: &str = "catalog.db";

#[derive(Debug)]
pub struct Catalog {
    pub database: Database,
    /// The warehouse's folder.
    root: Location,
    /// Where that folder was when the catalog was made. A copy of it, or a move, makes the two differ.
    first_root: Location,
    /// Whoever made the warehouse.
    administrator: String,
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
        let select = "SELECT value, (SELECT value FROM settings WHERE name = 'administrator') AS administrator \
             FROM settings WHERE name = 'warehouse'";
        let stored = || sqlx::query(select);
        let mut known = database.read().await?.one(stored()).await?;
        if let (None, Some(root)) = (&known, &root) {
            let mut connection = database.write().await?;
            if connection.one(stored()).await?.is_none() {
                let insert = "INSERT INTO settings VALUES ('warehouse', $1), ('administrator', $2)";
                connection.execute(sqlx::query(insert).bind(root.typed_url()).bind(user)).await?;
                let (name, owner) = (SchemaName::default().catalog, user.to_owned());
                let main =
                    CatalogEntry { name, managed_location: None, comment: None, owner, created_at: now };
                catalogs::insert_catalog(&mut connection, &main, None).await?;
            }
            known = connection.one(stored()).await?;
            connection.commit().await?;
        }
        let Some(known) = known else {
            bail!(
                InvalidArgument,
                "This catalog is new, so it needs a warehouse: the place for managed tables."
            );
        };
        let (administrator, known) =
            (known.text("administrator")?, Location::from_url(&known.text("value")?)?);
        let root = root.unwrap_or_else(|| known.clone());
        if !inside && root != known {
            bail!(
                InvalidArgument,
                "This catalog belongs to the warehouse {known}, not {root}. Check that it is the catalog you mean."
            );
        }
        Ok(Self { database, root, first_root: known, administrator })
    }

    /// For use on another runtime. A connection is served by the one that opened it.
    pub fn with_own_connections(&self) -> Self {
        let (root, first_root) = (self.root.clone(), self.first_root.clone());
        Self {
            database: self.database.with_own_connections(),
            root,
            first_root,
            administrator: self.administrator.clone(),
        }
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub(crate) fn first_root(&self) -> &Location {
        &self.first_root
    }

    pub fn administrator(&self) -> &str {
        &self.administrator
    }

    /// Where the processes of one machine show that they are alive, if the warehouse is local.
    pub fn lease_folder(&self) -> Location {
        self.root.child("leases")
    }

    /// What no table and no export may overwrite or hold.
    pub(crate) fn own_files(&self) -> Vec<Location> {
        let files = self.database.file().into_iter().flat_map(|file| {
            ["", "-wal", "-shm", "-journal"]
                .map(|ending| file.parent().child(&format!("{}{ending}", file.name())))
        });
        files.chain([self.lease_folder()]).collect()
    }

    /// Where managed tables go unless their schema or their catalog has a place of its own.
    pub fn managed_root(&self) -> Location {
        self.root.child("managed")
    }

    /// Relative inside the warehouse, so that a copy of a warehouse does not write to the original's tables.
    fn encode(&self, location: &Location) -> String {
        location
            .below(&self.root)
            .map_or_else(|| location.url(), |name| LogPath::fully_escaped(name).as_str().to_owned())
    }

    /// Keeps a scheme such as `s3a:`, so a query may compare such a column only through [`among::Among`].
    fn encode_as_typed(&self, location: &Location) -> String {
        if location.below(&self.root).is_some() { self.encode(location) } else { location.typed_url() }
    }

    pub fn decode(&self, row: &Row, column: &str) -> Result<Location> {
        self.root.resolve(&LogPath::verbatim(row.text(column)?))
    }
}
