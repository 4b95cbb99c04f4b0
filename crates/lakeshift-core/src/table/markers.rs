//! Holds, pins and deleters as small files beside a table's log, where those who use another catalog find them.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::{ClonedFrom, Lease, Pin};
use crate::error::{Error, Refusal, Result, error};
use crate::storage::{CONCURRENCY, FileInfo, Location, Spool};
use crate::warehouse::Warehouse;

pub trait Marker: Serialize + DeserializeOwned {
    const PREFIX: &str;

    /// What tells it from others of its kind.
    fn key(&self) -> String;
}

/// The table at `clone` has read files of the table that this lies in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldMarker {
    pub clone: Location,
    pub cloned_from: Vec<ClonedFrom>,
}

impl Marker for HoldMarker {
    const PREFIX: &str = "hold-";

    fn key(&self) -> String {
        self.clone.url()
    }
}

/// The table that this lies in has been given up, so files that its log names may be gone.
#[derive(Serialize, Deserialize)]
pub struct Abandoned {}

impl Marker for Abandoned {
    const PREFIX: &str = "abandoned-";

    fn key(&self) -> String {
        String::new()
    }
}

impl Marker for Pin {
    const PREFIX: &str = "pin-";

    fn key(&self) -> String {
        self.id.clone()
    }
}

impl Marker for Lease {
    const PREFIX: &str = "deleter-";

    fn key(&self) -> String {
        self.token.clone()
    }
}

pub async fn exists(warehouse: &Warehouse, root: &Location, marker: &impl Marker) -> Result<bool> {
    Ok(warehouse.storage.head(&file_of(warehouse, root, marker)).await?.is_some())
}

/// Like [`put`], for a deleter: one that cannot tell others of itself must not go on.
pub async fn require(warehouse: &Warehouse, root: &Location, marker: &impl Marker) -> Result<()> {
    put(warehouse, root, marker).await?.map_or(Ok(()), Err)
}

fn file_of<M: Marker>(warehouse: &Warehouse, root: &Location, marker: &M) -> Location {
    let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, marker.key().as_bytes());
    warehouse.log(root).marker_folder().child(&format!("{}{id}", M::PREFIX))
}

/// Returns the cause, and no error, if the table is read-only for us. A rehearsal leaves real tables as they are.
pub async fn put(warehouse: &Warehouse, root: &Location, marker: &impl Marker) -> Result<Option<Error>> {
    if !warehouse.storage.may_change(root) {
        return Ok(None);
    }
    let mut content = Spool::default();
    content.push_json_line(marker)?;
    unless_read_only(root, warehouse.storage.put(&file_of(warehouse, root, marker), &content).await)
}

/// A marker that we may not remove stays, and only keeps files for longer.
pub async fn remove(warehouse: &Warehouse, root: &Location, marker: &impl Marker) -> Result<()> {
    if !warehouse.storage.may_change(root) {
        return Ok(());
    }
    unless_read_only(root, warehouse.storage.delete(vec![file_of(warehouse, root, marker)]).await).map(drop)
}

/// An object store that fails in another way may answer the next time.
fn unless_read_only(root: &Location, outcome: Result<()>) -> Result<Option<Error>> {
    match outcome {
        Err(error) if root.is_local() || error.refusal == Some(Refusal::Denied) => Ok(Some(error)),
        outcome => outcome.map(|()| None),
    }
}

/// Oldest first.
pub async fn read<M: Marker>(warehouse: &Warehouse, root: &Location) -> Result<Vec<M>> {
    let mut files: Vec<_> =
        warehouse.storage.list(&warehouse.log(root).marker_folder(), "").try_collect().await?;
    files.retain(|file| file.location.name().starts_with(M::PREFIX));
    files.sort_by_key(|file| file.modified);
    let read = |FileInfo { location, .. }| async move {
        let bytes = warehouse.storage.read(&location).await?;
        bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(|cause| {
            error!(
                DamagedFile,
                "The marker {location} cannot be read: {cause}. If no shallow clone reads this table, delete that file."
            )
        })
    };
    let markers: Vec<Option<M>> =
        futures::stream::iter(files).map(read).buffered(CONCURRENCY).try_collect().await?;
    Ok(markers.into_iter().flatten().collect())
}

/// The roots of the Delta tables that `folders` are, or lie in. A plain folder of files has no place for a marker.
pub(crate) async fn tables_of(warehouse: &Warehouse, folders: &[Location]) -> Result<Vec<Location>> {
    let (mut roots, mut seen) = (Vec::new(), HashSet::new());
    for folder in folders {
        for place in std::iter::once(folder.clone()).chain(folder.ancestors()) {
            if !seen.insert(place.clone()) {
                break;
            }
            if warehouse.log(&place).is_visible().await? {
                roots.push(place);
                break;
            }
        }
    }
    Ok(roots)
}
