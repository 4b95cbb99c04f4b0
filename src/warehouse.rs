//! A warehouse as an application holds it. The core's own has no check of rights, so it stays out of reach.

use std::sync::Arc;

use lakeshift_core::catalog::Address;
use lakeshift_core::copy::{Observer, Progress};
use lakeshift_core::operations::upkeep;
use lakeshift_core::storage::Location;
use lakeshift_core::warehouse::{self, Options};
use object_store::ObjectStore;

use crate::error::{Error, Result};

/// One thing that upkeep did, or would do.
pub type MaintenanceAction = upkeep::MaintenanceAction<Error>;

/// How an action of upkeep ended.
pub type MaintenanceOutcome = upkeep::MaintenanceOutcome<Error>;

/// A catalog of Delta tables, and the storage for those that it manages.
///
/// Clones of it are cheap and share their connections. Any number of processes can open the same warehouse.
#[derive(Clone, Debug)]
pub struct Warehouse(pub(crate) warehouse::Warehouse);

impl Warehouse {
    /// Opens the warehouse in a local folder, and makes it on first use.
    pub async fn open(folder: impl AsRef<std::path::Path>) -> Result<Self> {
        let root = Some(Location::from_path(folder.as_ref()));
        WarehouseBuilder(Options { root, ..Options::default() }).open().await
    }

    /// Starts to open a warehouse that has another catalog, lies in an object store, or reports progress.
    pub fn builder() -> WarehouseBuilder {
        WarehouseBuilder(Options::default())
    }

    /// The folder or URL of the warehouse.
    pub fn location(&self) -> String {
        self.0.catalog.root().to_string()
    }

    /// The principal that statements run as.
    pub fn user(&self) -> &str {
        &self.0.user
    }

    /// Whether that principal made the warehouse, and so may do anything in it.
    pub fn is_administrator(&self) -> bool {
        self.0.is_administrator()
    }

    /// Does one round of upkeep, as the administrator, and returns its actions.
    ///
    /// It compacts, checkpoints and vacuums the managed tables that have predictive optimization on, where that pays.
    /// It also empties old locations and deletes dropped tables whose windows have ended, less what a clone reads.
    pub async fn maintain(&self) -> Result<Vec<MaintenanceAction>> {
        Ok(self.0.upkeep(false).await?)
    }

    /// The actions that [`maintain`](Self::maintain) would take now. It changes nothing.
    pub async fn plan_maintenance(&self) -> Result<Vec<MaintenanceAction>> {
        Ok(self.0.upkeep(true).await?)
    }
}

/// For tests that bring their own clock.
#[doc(hidden)]
impl From<warehouse::Warehouse> for Warehouse {
    fn from(core: warehouse::Warehouse) -> Self {
        Self(core)
    }
}

/// The options of a [`Warehouse`]. A mistake in one is reported by [`open`](Self::open).
#[must_use]
pub struct WarehouseBuilder(pub(crate) Options);

impl WarehouseBuilder {
    /// The folder or URL that holds managed tables. A catalog remembers it, so it may be left out once a
    /// [`catalog`](Self::catalog) has been used with it.
    pub fn location(self, location: &str) -> Self {
        Self(Options { root: Some(Location::parse(location)), ..self.0 })
    }

    /// A `postgres://` URL or the path of an SQLite file. The default is `catalog.db` in a local warehouse.
    pub fn catalog(self, catalog: &str) -> Self {
        Self(Options { catalog: Some(Address::parse(catalog)), ..self.0 })
    }

    /// The principal that statements run as, and that shows in a table's history. The default is the name in the
    /// `USER` variable. Whoever first opens a warehouse is its administrator.
    ///
    /// This is not authentication: lakeshift believes the name that it is given.
    pub fn user(self, user: &str) -> Self {
        Self(Options { user: Some(user.to_owned()), ..self.0 })
    }

    /// Has `observer` called as clones and moves copy files. It is called often and from any thread, and the copy
    /// waits for it.
    pub fn on_progress(self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Options { observer: Some(Observer(Arc::new(observer))), ..self.0 })
    }

    /// Serves a bucket, such as `s3://sales`, from `store` in place of a client set up from the environment.
    pub fn object_store(mut self, bucket: &str, store: Arc<dyn ObjectStore>) -> Self {
        self.0.stores.push((bucket.to_owned(), store));
        self
    }

    /// Refuses every statement that would change a table or a file outside this folder, and any others that are
    /// given so. Tables elsewhere can still be read and cloned. This is for rehearsals: it is no sandbox.
    pub fn write_only_below(mut self, folder: &str) -> Self {
        self.0.writable.push(Location::parse(folder));
        self
    }

    /// Refuses to make a warehouse, for a program that would have nothing to do in a new one.
    pub fn must_exist(self) -> Self {
        Self(Options { must_exist: true, ..self.0 })
    }

    /// Opens the warehouse, and makes it on first use.
    pub async fn open(self) -> Result<Warehouse> {
        Ok(Warehouse(warehouse::Warehouse::open(self.0).await?))
    }
}
