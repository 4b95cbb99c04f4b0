//! One listing of a table's folder: which of its files could ever be taken, and whether it bears out the log.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;

use futures::TryStreamExt;

use super::Candidates;
use super::aliases::{RealPaths, Root};
use crate::catalog::CATALOG_FILE;
use crate::delta::data::change_feed::CHANGE_DATA_FOLDER;
use crate::delta::{Snapshot, is_data_name};
use crate::error::{Result, bail};
use crate::import::REWRITTEN_FOLDER;
use crate::storage::{Digest, FileInfo, Location, local};
use crate::warehouse::Warehouse;

pub struct Listed {
    root: Root,
    /// Every file, by its name below the root.
    names: HashSet<Digest>,
    /// Those that are not the log's, a catalog's, an inner table's, a mount's or a hidden folder's.
    files: Vec<FileInfo>,
}

impl Listed {
    /// With no `table` to say which columns there are, any folder `name=value` counts as a partition's.
    pub async fn take(warehouse: &Warehouse, root: &Location, table: Option<&Snapshot>) -> Result<Self> {
        let partitions = table.map(|table| &table.definition.metadata.partition_columns[..]);
        let mut listed = Self { root: Root::new(root), names: HashSet::new(), files: Vec::new() };
        let catalog = &warehouse.catalog;
        let catalogs = [catalog.own_files(), vec![catalog.root().clone(), catalog.managed_root()]];
        let mut others: HashSet<String> =
            catalogs.iter().flatten().filter_map(|own| listed.root.name_of(own)).map(str::to_owned).collect();
        let mut listing = warehouse.storage.list(root, "");
        while let Some(file) = listing.try_next().await? {
            let Some(name) = file.location.below(root) else { continue };
            listed.names.insert(Digest::of(name));
            let segments: Vec<_> = name.split('/').collect();
            let folders = &segments[..segments.len() - 1];
            if let Some(depth) = segments.iter().position(|segment| !is_data_name(segment)) {
                others.extend((depth > 0).then(|| segments[..depth].join("/")));
            } else if file.location.name().starts_with(CATALOG_FILE) {
                // Another warehouse, as running the shell in a table's folder makes one.
                match folders {
                    [] => others.extend(["managed", "leases"].map(str::to_owned)),
                    folders => _ = others.insert(folders.join("/")),
                }
            } else if is_database(&file.location) {
                others.extend(["", "-wal", "-shm", "-journal"].map(|ending| format!("{name}{ending}")));
            } else if !folders.iter().any(|folder| is_hidden_folder(folder, partitions)) {
                listed.files.push(file);
            }
        }
        others.extend(mounts(root, &listed.files));
        listed.files.retain(|file| {
            let name = file.location.below(root).unwrap_or_default();
            !others.contains(name) && !folders_above(name).any(|folder| others.contains(folder))
        });
        Ok(listed)
    }

    pub fn files(&self) -> &[FileInfo] {
        &self.files
    }

    /// Refuses unless the log agrees with its checksum, and this listing has each file that is live in the folder.
    /// If it does not, a file that looks like litter may be that very file, under a name that we fail to recognise.
    pub async fn prove(&self, table: &Snapshot) -> Result<()> {
        table.check_checksum().await?;
        let mut lost = self.unrecognised(table).await?;
        if !lost.is_empty() {
            // Others may have removed and vacuumed a file since `table` was read.
            let still: HashSet<_> =
                self.unrecognised(&table.clone().advance().await?).await?.into_iter().collect();
            lost.retain(|file| still.contains(file));
        }
        let Some(first) = lost.first() else { return Ok(()) };
        let others = match lost.len() - 1 {
            0 => String::new(),
            more => format!(" So are {more} more."),
        };
        bail!(
            FileNotFound,
            "The table reads {first}, which is missing from its folder, so nothing was deleted.{others} Restore the \
             file, or the log if that is damaged. If the file is really gone, run FSCK REPAIR TABLE."
        )
    }

    async fn unrecognised(&self, table: &Snapshot) -> Result<Vec<Location>> {
        let (mut live, mut real_paths, mut lost) = (table.files(), RealPaths::default(), Vec::new());
        while let Some(actions) = live.next_actions().await? {
            for action in actions {
                for (path, _) in action.files()? {
                    let file = table.root().resolve(&path)?;
                    // A listing follows no link to a folder, so a file behind one is known by its real path.
                    let real = real_paths.of(file.clone())?;
                    let is_there = match (self.root.name_of(&real), self.root.name_of(&file)) {
                        (Some(name), _) => self.names.contains(&Digest::of(name)),
                        (None, Some(_)) => table.log.storage.head(&real).await?.is_some(),
                        (None, None) => true,
                    };
                    lost.extend((!is_there).then_some(file));
                }
            }
        }
        Ok(lost)
    }

    /// `wanted` takes a file and its name below the root.
    pub fn candidates(self, wanted: impl Fn(&FileInfo, &str) -> bool) -> Candidates {
        let Self { root, files, names: _ } = self;
        let named = root.named.clone();
        let wanted = |file: &FileInfo| file.location.below(&named).is_some_and(|name| wanted(file, name));
        Candidates::new(root, files.into_iter().filter(wanted))
    }
}

/// The folders above `files` that are mounted from elsewhere. Like what lies behind a link, they may be another table's.
fn mounts(root: &Location, files: &[FileInfo]) -> Vec<String> {
    let Some(path) = root.local_path() else { return Vec::new() };
    let names = files.iter().filter_map(|file| file.location.below(root));
    let mut folders: HashSet<_> = names.flat_map(folders_above).collect();
    folders.retain(|folder| local::is_mount_point(&path.join(folder)));
    folders.into_iter().map(str::to_owned).collect()
}

/// `a` and `a/b` for `a/b/c`.
fn folders_above(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(move |(end, _)| &name[..end])
}

/// A catalog can have any name, so an SQLite file is known by its first bytes.
fn is_database(file: &Location) -> bool {
    let is_known = [".parquet", ".bin", ".crc"].iter().any(|ending| file.name().ends_with(ending));
    let Some(path) = file.local_path().filter(|_| !is_known) else { return false };
    let mut start = [0; 16];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"SQLite format 3\0"
}

/// Spark's rule. Streams keep their checkpoints in such folders.
fn is_hidden_folder(name: &str, partitions: Option<&[String]>) -> bool {
    let is_partition = name.split_once('=').is_some_and(|(column, _)| {
        partitions.is_none_or(|partitions| partitions.iter().any(|partition| partition == column))
    });
    name.starts_with(['_', '.']) && ![CHANGE_DATA_FOLDER, REWRITTEN_FOLDER].contains(&name) && !is_partition
}
