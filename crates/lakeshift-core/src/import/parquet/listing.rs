//! Which files of a folder count.
//!
//! Some writers leave files that are not yet, or no longer, part of their table, and keep a record of those that are. A
//! folder with such a record is read by it or refused, and never read whole.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use crate::catalog::quote;
use crate::delta::Log;
use crate::error::{Error, Result, bail, error};
use crate::storage::hive_layout::is_hidden;
use crate::storage::{CONCURRENCY, FileInfo, Location, Storage, missing};

const STREAM_LOG: &str = "_spark_metadata";

/// What keeps a record of its files, other than the stream whose folder was named.
#[derive(Clone, Copy)]
enum Owner {
    Delta,
    Iceberg,
    Hudi,
    HiveAcid,
    Stream,
}

impl Owner {
    fn refuse<T>(self, root: &Location, at: &Location) -> Result<T> {
        let path = quote(&at.to_string());
        let (what, way_on) = match self {
            Self::Delta => ("a Delta table", format!("Name it as delta.{path}.")),
            Self::Iceberg => ("an Iceberg table", format!("Clone it as iceberg.{path}.")),
            Self::Hudi => ("a Hudi table", "Export its rows with Spark.".into()),
            Self::HiveAcid => ("a transactional table of Hive", "Export its rows with Hive.".into()),
            Self::Stream => ("the output of a stream", format!("Name it as parquet.{path}.")),
        };
        let place = match () {
            () if root == at => "is".to_owned(),
            () if root.contains(at) => format!("holds {at}, which is"),
            () => format!("lies in {at}, which is"),
        };
        bail!(
            InvalidParquetSource,
            "{root} {place} {what}. Not all of its files count, so it cannot be read as a folder. {way_on}"
        )
    }

    /// The owner that a name below the root gives away, with the number of folders that lead to that.
    fn shown_by(name: &str) -> Option<(Self, usize)> {
        let parts = Vec::from_iter(name.split('/'));
        let numbered = |folder: &str, prefix: &str| {
            let number = folder.strip_prefix(prefix).and_then(|rest| rest.split('_').next());
            number.is_some_and(|number| {
                number.len() >= 7
                    && number.bytes().all(|digit| digit.is_ascii_digit())
                    && number.starts_with('0')
            })
        };
        parts.windows(2).enumerate().find_map(|(depth, pair)| match pair[0] {
            "_delta_log" => Some((Self::Delta, depth)),
            ".hoodie" => Some((Self::Hudi, depth)),
            STREAM_LOG if depth > 0 => Some((Self::Stream, depth)),
            "metadata" if is_iceberg_metadata(pair[1]) => Some((Self::Iceberg, depth)),
            folder if numbered(folder, "base_") || numbered(folder, "delta_") => {
                Some((Self::HiveAcid, depth))
            }
            _ => None,
        })
    }

    /// One may be allowed to read a folder and not to look above it.
    async fn of(storage: &Arc<Storage>, folder: &Location, root: &Location) -> Option<Self> {
        let has = async |name: &str| storage.has_files(&folder.child(name)).await.unwrap_or(false);
        let is_iceberg = async {
            let files = storage.list(&folder.child("metadata"), "");
            let found = files.try_any(|file| std::future::ready(is_iceberg_metadata(file.location.name())));
            folder.child("data").contains(root) && found.await.unwrap_or(false)
        };
        let log = Log::new(storage, folder);
        let found = futures::join!(
            async { log.is_visible().await.unwrap_or(false) },
            has(".hoodie"),
            has(STREAM_LOG),
            is_iceberg
        );
        let found: [bool; 4] = found.into();
        [Self::Delta, Self::Hudi, Self::Stream, Self::Iceberg]
            .into_iter()
            .zip(found)
            .find_map(|(owner, is)| is.then_some(owner))
    }
}

pub(in crate::import) fn is_iceberg_metadata(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

/// In the order of their names.
pub(super) async fn data_files(storage: &Arc<Storage>, root: &Location) -> Result<Vec<FileInfo>> {
    let mut all = storage.list_every_object(root).await?;
    all.retain(|file| !file.is_temporary());
    all.sort_by(|a, b| a.location.cmp(&b.location));
    let name = |file: &FileInfo| file.location.below(root).unwrap_or_default().to_owned();
    for name in all.iter().map(name) {
        if let Some((owner, depth)) = Owner::shown_by(&name) {
            return owner
                .refuse(root, &name.split('/').take(depth).fold(root.clone(), |at, part| at.child(part)));
        }
    }
    for folder in root.ancestors().filter(|_| !all.is_empty()) {
        if let Some(owner) = Owner::of(storage, &folder, root).await {
            return owner.refuse(root, &folder);
        }
    }
    let (mut data, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|file| !is_hidden(&name(file)));
    data.retain(|file| file.size > 0);
    let stream_log =
        Vec::from_iter(others.iter().filter(|file| file.location.parent() == root.child(STREAM_LOG)));
    match stream_log.is_empty() {
        true => by_markers(storage, data, &others).await,
        false => by_stream_log(storage, root, data, &stream_log).await,
    }
}

async fn read_all(storage: &Storage, files: Vec<Location>) -> Result<Vec<(Location, bytes::Bytes)>> {
    let read = |file: Location| async move {
        let bytes = storage.read(&file).await?.ok_or_else(|| missing(&file))?;
        Ok::<_, Error>((file, bytes))
    };
    stream::iter(files).map(read).buffered(CONCURRENCY).try_collect().await
}

fn damaged(file: &Location) -> Error {
    error!(
        InvalidParquetSource,
        "{file} says which files count, and cannot be read. Restore it, or export the rows with Spark."
    )
}

/// Spark's file sink writes `N` for each batch, and now and then `N.compact`, which has the earlier batches too.
async fn by_stream_log(
    storage: &Storage,
    root: &Location,
    data: Vec<FileInfo>,
    log: &[&FileInfo],
) -> Result<Vec<FileInfo>> {
    #[derive(Deserialize)]
    struct Entry {
        path: String,
        size: u64,
        action: String,
    }

    let number = |file: &&FileInfo| {
        Some((file.location.name().trim_end_matches(".compact").parse::<u64>().ok()?, file.location.clone()))
    };
    let batches = BTreeMap::from_iter(log.iter().filter_map(number));
    let first =
        batches.iter().rfind(|(_, file)| file.name().ends_with(".compact")).map_or(0, |(number, _)| *number);
    let mut needed = Vec::new();
    for (expected, (number, file)) in (first..).zip(batches.range(first..)) {
        if *number != expected {
            return Err(damaged(&root.child(STREAM_LOG).child(&expected.to_string())));
        }
        needed.push(file.clone());
    }
    let mut listed = HashMap::new();
    for (file, bytes) in read_all(storage, needed).await? {
        let entries = bytes.strip_prefix(b"v1").ok_or_else(|| damaged(&file))?;
        for entry in serde_json::Deserializer::from_slice(entries).into_iter() {
            let Entry { path, size, action } = entry.map_err(|_| damaged(&file))?;
            let path = percent_encoding::percent_decode_str(&path).decode_utf8_lossy().into_owned();
            _ = if action == "delete" { listed.remove(&path) } else { listed.insert(path, size) };
        }
    }
    // The paths are those of where the stream wrote, and the folder may have been copied since.
    let mut by_name: HashMap<_, _> = data
        .iter()
        .enumerate()
        .map(|(index, file)| (file.location.below(root).unwrap_or_default(), index))
        .collect();
    let mut counts = vec![false; data.len()];
    for (path, size) in listed {
        let found = path.match_indices('/').find_map(|(slash, _)| by_name.remove(&path[slash + 1..]));
        match found.filter(|index| data[*index].size == size) {
            Some(index) => counts[index] = true,
            None => bail!(
                InvalidParquetSource,
                "The stream's log in {root} has the file {path}, which is not there or has another size. Restore it."
            ),
        }
    }
    Ok(data.into_iter().zip(counts).filter_map(|(file, counts)| counts.then_some(file)).collect())
}

/// On Databricks, a job puts `_started_<id>` into each folder, and `tid-<id>-` into the names of its files. When it
/// succeeds, `_committed_<id>` lists those that it adds and removes there.
async fn by_markers(
    storage: &Storage,
    mut data: Vec<FileInfo>,
    others: &[FileInfo],
) -> Result<Vec<FileInfo>> {
    #[derive(Deserialize)]
    struct Committed {
        added: Vec<String>,
        removed: Vec<String>,
    }

    let job = |marker: &Location| {
        let id = marker.name().strip_prefix("_started_").or(marker.name().strip_prefix("_committed_"))?;
        Some((marker.parent(), id.to_owned()))
    };
    let known: HashSet<_> = others.iter().filter_map(|file| job(&file.location)).collect();
    let markers =
        others.iter().map(|file| &file.location).filter(|file| file.name().starts_with("_committed_"));
    let (mut added, mut removed) = (HashSet::new(), HashSet::new());
    for (marker, bytes) in read_all(storage, markers.cloned().collect()).await? {
        let committed: Committed = serde_json::from_slice(&bytes).map_err(|_| damaged(&marker))?;
        added.extend(committed.added.iter().map(|name| marker.parent().child(name)));
        removed.extend(committed.removed.iter().map(|name| marker.parent().child(name)));
    }
    data.retain(|FileInfo { location, .. }| {
        let id = location.name().split_once("tid-").and_then(|(_, rest)| rest.split('-').next());
        let is_marked = id.is_some_and(|id| known.contains(&(location.parent(), id.to_owned())));
        (!is_marked || added.contains(location)) && !removed.contains(location)
    });
    Ok(data)
}
