//! Opens a warehouse.

use std::sync::Arc;

use object_store::ObjectStore;

use super::Warehouse;
use crate::catalog::{Address, CATALOG_FILE, Catalog, EVERYONE, check_principal, same_principal};
use crate::clock::{Clock, SystemClock};
use crate::copy::{Delegate, Observer};
use crate::error::{Result, bail};
use crate::storage::stores::Stores;
use crate::storage::{Credential, Location, Storage, failure};

/// What `lakeshift::WarehouseBuilder` collects and documents. A mistake in one is reported on opening.
#[derive(Default)]
pub struct Options {
    pub root: Option<Result<Location>>,
    pub catalog: Option<Result<Address>>,
    pub user: Option<String>,
    pub observer: Option<Observer>,
    pub cluster: Option<Result<Arc<dyn Delegate>>>,
    pub stores: Vec<(String, Arc<dyn ObjectStore>)>,
    pub writable: Vec<Result<Location>>,
    pub must_exist: bool,
    pub clock: Option<Arc<dyn Clock>>,
}

impl Warehouse {
    pub async fn open(options: Options) -> Result<Self> {
        let Options { root, catalog, user, observer, cluster, stores, writable, must_exist, clock } = options;
        let (cluster, clock) = (cluster.transpose()?, clock.unwrap_or(Arc::new(SystemClock)));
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
        let storage = Storage::new(Stores::default(), writable.into_iter().collect::<Result<_>>()?);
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
        // One in a known kind of store may have an external location, which only the catalog can tell.
        if let Some(root) = root.as_ref().filter(|root| Credential::default().check_serves(root).is_err()) {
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
        storage.set_routes(catalog.routes(&user).await?);
        let lease_folder = catalog.lease_folder().local_path().unwrap_or_else(std::env::temp_dir);
        Ok(Self {
            storage: Arc::new(storage),
            catalog: Arc::new(catalog),
            metastores: Default::default(),
            clock,
            user,
            observer,
            memory: usize::MAX,
            cluster,
            lease_folder,
            zone: Arc::default(),
        })
    }
}
