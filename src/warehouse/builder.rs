//! Opens a warehouse.

use std::sync::Arc;

use object_store::ObjectStore;

use super::Warehouse;
use crate::catalog::{Address, CATALOG_FILE, Catalog, EVERYONE, check_principal, same_principal};
use crate::clock::{Clock, SystemClock};
use crate::copy::{Delegate, Observer, Progress};
use crate::error::{Result, bail};
use crate::storage::{Location, Storage, failure};
use crate::table::Lake;

/// The options of a [`Warehouse`]. A mistake in one is reported by [`open`](Self::open).
#[must_use]
pub struct WarehouseBuilder {
    root: Option<Result<Location>>,
    catalog: Option<Result<Address>>,
    user: Option<String>,
    observer: Option<Observer>,
    pub(crate) cluster: Option<Result<Arc<dyn Delegate>>>,
    stores: Vec<(String, Arc<dyn ObjectStore>)>,
    writable: Vec<Result<Location>>,
    must_exist: bool,
    pub(crate) clock: Arc<dyn Clock>,
}

impl WarehouseBuilder {
    pub(super) fn new(root: Option<Result<Location>>) -> Self {
        Self {
            root,
            catalog: None,
            user: None,
            observer: None,
            cluster: None,
            stores: Vec::new(),
            writable: Vec::new(),
            must_exist: false,
            clock: Arc::new(SystemClock),
        }
    }

    /// The folder or URL that holds managed tables. A catalog remembers it, so it may be left out once a
    /// [`catalog`](Self::catalog) has been used with it.
    pub fn location(self, location: &str) -> Self {
        Self { root: Some(Location::parse(location)), ..self }
    }

    /// A `postgres://` URL or the path of an SQLite file. The default is `catalog.db` in a local warehouse.
    pub fn catalog(self, catalog: &str) -> Self {
        Self { catalog: Some(Address::parse(catalog)), ..self }
    }

    /// The principal that statements run as, and that shows in a table's history. The default is the name in the
    /// `USER` variable. Whoever first opens a warehouse is its administrator.
    ///
    /// This is not authentication: lakeshift believes the name that it is given.
    pub fn user(self, user: &str) -> Self {
        Self { user: Some(user.to_owned()), ..self }
    }

    /// Has `observer` called as clones and moves copy files. It is called often and from any thread, and the copy
    /// waits for it.
    pub fn on_progress(self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Observer(Arc::new(observer))), ..self }
    }

    /// Serves a bucket, such as `s3://sales`, from `store` in place of a client set up from the environment.
    pub fn object_store(mut self, bucket: &str, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((bucket.to_owned(), store));
        self
    }

    /// Refuses every statement that would change a table or a file outside this folder, and any others that are
    /// given so. Tables elsewhere can still be read and cloned. This is for rehearsals: it is no sandbox.
    pub fn write_only_below(mut self, folder: &str) -> Self {
        self.writable.push(Location::parse(folder));
        self
    }

    /// Refuses to make a warehouse, for a program that would have nothing to do in a new one.
    pub fn must_exist(self) -> Self {
        Self { must_exist: true, ..self }
    }

    /// Opens the warehouse, and makes it on first use.
    pub async fn open(self) -> Result<Warehouse> {
        Ok(Warehouse { lake: Arc::new(self.open_lake().await?) })
    }

    pub(crate) async fn open_lake(self) -> Result<Lake> {
        let Self { root, catalog, user, observer, cluster, stores, writable, must_exist, clock } = self;
        let cluster = cluster.transpose()?;
        let from_system = || {
            ["USER", "LOGNAME", "USERNAME"]
                .iter()
                .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()))
        };
        let user = user.or_else(from_system).unwrap_or_else(|| "unknown".into());
        check_principal(&user)?;
        if same_principal(&user, EVERYONE) {
            bail!(InvalidArgument, "{EVERYONE:?} stands for everybody. Give the name of one user.");
        }
        let storage = Storage::writing_only_below(writable.into_iter().collect::<Result<_>>()?);
        for (bucket, store) in stores {
            match Location::parse(&bucket)? {
                bucket if !bucket.is_local() => storage.register(&bucket, store),
                _ => bail!(
                    InvalidLocation,
                    "An object store is registered for a URL such as s3://bucket, not for a local path."
                ),
            }
        }
        let root = root.transpose()?;
        let address = match (catalog.transpose()?, &root) {
            (Some(address), _) => address,
            (None, Some(root)) if root.is_local() => Address::Sqlite(root.child(CATALOG_FILE)),
            (None, Some(_)) => bail!(
                InvalidArgument,
                "A warehouse in an object store needs a catalog: a postgres:// URL or a local file."
            ),
            (None, None) => bail!(InvalidArgument, "A warehouse needs a location or a catalog."),
        };
        if let Some(root) = &root {
            storage.store(root)?;
        }
        if must_exist && !address.has_catalog().await? {
            bail!(
                InvalidArgument,
                "There is no warehouse here: {address:?} has no catalog. Check the place that was given."
            );
        }
        if let Address::Sqlite(file) = &address
            && let Some(folder) = file.parent().local_path()
        {
            std::fs::create_dir_all(folder)
                .map_err(|error| failure("make the folder", &file.parent(), error))?;
        }
        let catalog = Catalog::open(address, root, &user, clock.now()).await?;
        let lease_folder = catalog.lease_folder().local_path().unwrap_or_else(std::env::temp_dir);
        Ok(Lake {
            storage: Arc::new(storage),
            catalog: Arc::new(catalog),
            clock,
            user,
            observer,
            cluster,
            lease_folder,
        })
    }
}
