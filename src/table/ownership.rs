//! Which warehouse made a managed folder that lies outside it.
//!
//! Several catalogs can name one managed location, and a copy of a warehouse has the same rows as its original. Only
//! the one that made a folder may take it for managed, and delete it.

use serde::{Deserialize, Serialize};

use super::Lake;
use crate::catalog::is_managed_folder;
use crate::error::{Result, error};
use crate::storage::{Location, Spool, as_plain_failure};

const FILE: &str = "warehouse";

#[derive(Serialize, Deserialize)]
struct Maker {
    warehouse: Location,
}

fn is_shared(lake: &Lake, root: &Location) -> bool {
    is_managed_folder(root.name()) && !lake.catalog.root().contains(root)
}

/// Records that this warehouse has made the folder.
pub(crate) async fn claim(lake: &Lake, root: &Location) -> Result<()> {
    if !is_shared(lake, root) {
        return Ok(());
    }
    let mut content = Spool::default();
    content.push_json_line(&Maker { warehouse: lake.catalog.root().clone() })?;
    lake.storage
        .create(&lake.log(root).own_file(FILE), &content, None)
        .await
        .map(drop)
        .map_err(as_plain_failure)
}

/// The warehouse that made the folder, if that is known to be another.
pub(crate) async fn other_maker(lake: &Lake, root: &Location) -> Result<Option<Location>> {
    if !is_shared(lake, root) {
        return Ok(None);
    }
    let file = lake.log(root).own_file(FILE);
    let Some(bytes) = lake.storage.read(&file).await? else { return Ok(None) };
    let Maker { warehouse } = serde_json::from_slice(&bytes).map_err(|cause| {
        error!(
            DamagedFile,
            "{file} cannot be read: {cause}. If this warehouse made the folder, delete that file."
        )
    })?;
    Ok(Some(warehouse).filter(|maker| maker.real() != lake.catalog.root().real()))
}
