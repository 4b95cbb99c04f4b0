//! The core: what each statement does, with no SQL and no DataFusion.

pub(crate) mod alter;
mod builder;
pub(crate) mod change;
pub(crate) mod clone;
mod convert;
pub(crate) mod create;
pub(crate) mod describe;
mod drop;
pub(crate) mod forecast;
pub(crate) mod fsck;
pub(crate) mod insert;
mod lease;
mod maintain;
pub(crate) mod optimize;
mod register;
pub(crate) mod relocate;
pub(crate) mod respell;
pub(crate) mod restore;
mod retention;
pub(crate) mod site;
pub(crate) mod uniform;
pub(crate) mod vacuum;
pub(crate) mod verify;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;

pub use self::builder::WarehouseBuilder;
pub use self::maintain::{MaintenanceAction, MaintenanceOperation, MaintenanceOutcome};
use crate::catalog::same_principal;
use crate::error::{Result, bail};
use crate::storage::Location;
use crate::table::Lake;

/// Rows on their way into a table, with its columns in its order and types.
pub(crate) type RowStream = BoxStream<'static, Result<RecordBatch>>;

/// A catalog of Delta tables, and the storage for those that it manages.
///
/// Clones of it are cheap and share their connections. Any number of processes can open the same warehouse.
#[derive(Clone, Debug)]
pub struct Warehouse {
    pub(crate) lake: Arc<Lake>,
}

impl Warehouse {
    /// Opens the warehouse in a local folder, and makes it on first use.
    pub async fn open(folder: impl AsRef<std::path::Path>) -> Result<Self> {
        WarehouseBuilder::new(Some(Location::from_path(folder.as_ref()))).open().await
    }

    /// Starts to open a warehouse that has another catalog, lies in an object store, or reports progress.
    pub fn builder() -> WarehouseBuilder {
        WarehouseBuilder::new(None)
    }

    /// The folder or URL of the warehouse.
    pub fn location(&self) -> String {
        self.lake.catalog.root().to_string()
    }

    /// The principal that statements run as.
    pub fn user(&self) -> &str {
        &self.lake.user
    }

    /// Whether that principal made the warehouse, and so may do anything in it.
    pub fn is_administrator(&self) -> bool {
        same_principal(self.user(), self.lake.catalog.administrator())
    }

    /// The same warehouse, with a change to what it runs on.
    pub(crate) fn with(&self, change: impl FnOnce(&mut Lake)) -> Self {
        let mut lake = Lake::clone(&self.lake);
        change(&mut lake);
        Self { lake: Arc::new(lake) }
    }

    /// For a plain file: inside a table it could replace a commit or a data file, and `VACUUM` would delete it.
    pub(crate) async fn check_outside_tables(&self, file: &Location) -> Result<()> {
        let inside = |root: &Location| -> Result<()> {
            bail!(
                LocationOverlap,
                "{file} is inside {root}, which holds a Delta table. Choose a place outside it."
            )
        };
        let Lake { catalog, storage, .. } = &*self.lake;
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
            if folder.name() == "_delta_log"
                || storage.has_files(&self.lake.log(&folder).folder()).await.unwrap_or(false)
            {
                return inside(&folder);
            }
            folder = folder.parent();
        }
        Ok(())
    }
}
