//! A warehouse: the catalog, the storage and the clock that every operation runs on.

pub(crate) mod lease;
mod metastores;
mod open;

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

pub use self::metastores::Metastores;
pub use self::open::Options;
use crate::catalog::{Catalog, same_principal};
use crate::clock::{Clock, Millis};
use crate::copy::{Delegate, Meter, Observer};
use crate::delta::{Commit, Log};
use crate::error::{Result, bail};
use crate::storage::{Location, Storage};
use crate::zone::Zone;

/// Clones of it are cheap and share their connections. Tests swap in their own storage and clock.
#[derive(Clone, Debug)]
pub struct Warehouse {
    pub storage: Arc<Storage>,
    pub catalog: Arc<Catalog>,
    pub metastores: Metastores,
    pub clock: Arc<dyn Clock>,
    /// The principal that statements run as.
    pub user: String,
    pub observer: Option<Observer>,
    /// Takes the bulk copies of clones and moves.
    pub cluster: Option<Arc<dyn Delegate>>,
    /// Where this machine's processes show that they are alive.
    pub lease_folder: PathBuf,
    /// The time zone of the session that uses it. A log keeps the one that it was opened with.
    pub zone: Arc<RwLock<Zone>>,
    /// That session's limit in bytes, which the buffers of writers go by.
    pub memory: usize,
}

impl Warehouse {
    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    pub fn log(&self, root: &Location) -> Log {
        Log {
            zone: *self.zone.read().unwrap_or_else(PoisonError::into_inner),
            memory: self.memory,
            ..Log::new(&self.storage, root)
        }
    }

    pub fn meter(&self) -> Meter {
        Meter::new(self.observer.clone())
    }

    pub(crate) fn new_commit(&self, operation: &str) -> Commit {
        Commit::new(operation, &self.user)
    }

    pub fn is_administrator(&self) -> bool {
        same_principal(&self.user, self.catalog.administrator())
    }

    /// Reads the external locations again, with the user's rights to them. Each statement starts with this.
    pub async fn refresh_routes(&self) -> Result<()> {
        self.catalog.routes(&self.user).await.map(|routes| self.storage.set_routes(routes))
    }

    /// For a plain file: inside a table it could replace a commit or a data file, and `VACUUM` would delete it.
    pub async fn check_outside_tables(&self, file: &Location) -> Result<()> {
        let inside = |root: &Location| -> Result<()> {
            bail!(
                LocationOverlap,
                "{file} is inside {root}, which holds a Delta table. Choose a place outside it."
            )
        };
        let Self { catalog, storage, .. } = self;
        storage.check_writable(file)?;
        if catalog.managed_root().contains(file) {
            return inside(&catalog.managed_root());
        }
        if catalog.own_files().iter().any(|own| own.contains(file)) {
            bail!(LocationOverlap, "{file} belongs to the catalog. Choose another place.");
        }
        let mut folder = file.clone();
        while !folder.key().is_empty() {
            // One may be allowed to write a file and not to look above it.
            if folder.name() == "_delta_log" || self.log(&folder).is_visible().await.unwrap_or(false) {
                return inside(&folder);
            }
            folder = folder.parent();
        }
        Ok(())
    }
}
