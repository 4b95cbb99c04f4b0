//! Which warehouse made a managed folder that lies outside it.
//!
//! Several catalogs can name one managed location, and a copy of a warehouse has the same rows as its original. Only
//! the one that made a folder may take it for managed, and delete it.

use serde::{Deserialize, Serialize};

use crate::catalog::is_managed_folder;
use crate::error::{Result, bail};
use crate::storage::{Location, Spool, as_plain_failure};
use crate::warehouse::Warehouse;

const FILE: &str = "warehouse";

#[derive(Serialize, Deserialize)]
struct Maker {
    warehouse: Location,
}

fn is_shared(warehouse: &Warehouse, root: &Location) -> bool {
    is_managed_folder(root.name()) && !warehouse.catalog.root().contains(root)
}

/// Records that this warehouse has made the folder.
pub async fn claim(warehouse: &Warehouse, root: &Location) -> Result<()> {
    if !is_shared(warehouse, root) {
        return Ok(());
    }
    let mut content = Spool::default();
    content.push_json_line(&Maker { warehouse: warehouse.catalog.root().clone() })?;
    let file = warehouse.log(root).own_file(FILE);
    warehouse.storage.create(&file, &content, None).await.map(drop).map_err(as_plain_failure)
}

/// The warehouse that made the folder, if that is known to be another.
pub(crate) async fn other_maker(warehouse: &Warehouse, root: &Location) -> Result<Option<Location>> {
    if !is_shared(warehouse, root) {
        return Ok(None);
    }
    let file = warehouse.log(root).own_file(FILE);
    let maker = match warehouse.storage.read(&file).await? {
        Some(bytes) => match serde_json::from_slice(&bytes) {
            Ok(Maker { warehouse }) => warehouse,
            Err(cause) => bail!(
                DamagedFile,
                "{file} cannot be read: {cause}. If this warehouse made the folder, delete that file."
            ),
        },
        // The folder is older than that record, and may be older than a copy of the warehouse too.
        None if warehouse.log(root).is_visible().await? => warehouse.catalog.first_root().clone(),
        None => return Ok(None),
    };
    Ok(Some(maker).filter(|maker| maker.real() != warehouse.catalog.root().real()))
}
