//! Writing and listing on a local disk. `object_store` never syncs, and cannot set a file's time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{FileInfo, Location, Temporary, blocking, failure};
use crate::clock::Millis;
use crate::error::Result;

/// Hidden from every Delta reader, and recognisable as ours when a crash leaves one behind.
pub const TEMPORARY_PREFIX: &str = ".lakeshift-tmp-";

/// Up to this many files, syncing each is cheaper than syncing a file system that others write to.
const SYNC_EACH: usize = 16;

/// Each lost race takes another step by a rival, and a purge has few.
const RACES: usize = 20;

/// Whether one call can make any number of files durable.
pub(crate) const HAS_BARRIER: bool = cfg!(target_os = "linux");

/// The names that any number of copies got on a local disk, to be made durable in one step at the end.
#[derive(Debug, Default)]
pub struct NewNames {
    /// One file of each folder, until there are too many to sync one by one.
    by_folder: BTreeMap<Location, Location>,
}

impl NewNames {
    pub fn note(&mut self, file: &Location) {
        if file.is_local() && !(HAS_BARRIER && self.by_folder.len() > SYNC_EACH) {
            self.by_folder.entry(file.parent()).or_insert_with(|| file.clone());
        }
    }

    pub async fn sync(self) -> Result<()> {
        let Some(first) = self.by_folder.keys().next() else { return Ok(()) };
        let files: Vec<_> = self.by_folder.values().filter_map(Location::local_path).collect();
        let synced = blocking(move || sync_names(&files.iter().map(AsRef::as_ref).collect::<Vec<_>>()));
        synced.await.map_err(|error| failure("sync", first, error))
    }
}

/// Writes a whole file under a temporary name and syncs it, so that no crash can expose a part of it.
pub(super) fn stage(
    path: &Path,
    mut content: impl BufRead,
    modified: Option<Millis>,
) -> io::Result<Temporary> {
    let new_folder = !path.parent().is_some_and(Path::exists);
    let (temporary, mut file) = Temporary::beside(path)?;
    // `io::copy` would pass a log of any size through a buffer of 8 KB.
    while let chunk @ [_, ..] = content.fill_buf()? {
        let length = chunk.len();
        file.write_all(chunk)?;
        content.consume(length);
    }
    if let Some(time) = modified.and_then(|time| u64::try_from(time).ok()) {
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_millis(time))?;
    }
    file.sync_all()?;
    if new_folder {
        sync_folders([path])?;
    }
    Ok(temporary)
}

/// Repeats a step whose folder a rival has removed or refilled under it, as two purges of one table do. An object
/// store has no folders, so callers do not expect such a failure.
pub(super) fn despite_rivals<T>(step: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let is_race = |error: &io::Error| {
        matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty)
    };
    (0..RACES).map(|_| step()).find(|outcome| !outcome.as_ref().is_err_and(is_race)).unwrap_or_else(step)
}

pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

/// Makes the bytes of these files durable.
pub(crate) fn sync_contents(files: &[&Path]) -> io::Result<()> {
    if sync_file_system(files)? {
        return Ok(());
    }
    files.iter().try_for_each(|file| File::open(file)?.sync_all())
}

/// Makes the names of these files durable.
pub(super) fn sync_names(files: &[&Path]) -> io::Result<()> {
    if sync_file_system(files)? {
        return Ok(());
    }
    sync_folders(files.iter().copied())
}

/// Any folder on the way to a file may be new, so each is synced. One that we may not open is not ours, and one
/// that is not there was for a source that is missing.
fn sync_folders<'a>(files: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
    let folders: BTreeSet<_> = files.into_iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let harmless = [ErrorKind::PermissionDenied, ErrorKind::InvalidInput, ErrorKind::NotFound];
    for folder in folders {
        match File::open(folder).and_then(|folder| folder.sync_all()) {
            Err(error) if harmless.contains(&error.kind()) => {}
            synced => synced?,
        }
    }
    Ok(())
}

/// One barrier for many files of one table, where the system has one and it pays.
fn sync_file_system(files: &[&Path]) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    if files.len() > SYNC_EACH {
        // A copy whose source is missing leaves no file, and maybe no folder.
        let existing = files[0].ancestors().find(|path| path.exists()).unwrap_or(files[0]);
        rustix::fs::syncfs(File::open(existing)?)?;
        return Ok(true);
    }
    Ok(false)
}

/// Every file below a folder whose relative name sorts after `after`.
///
/// A link to a folder is not followed: what lies behind it is not the table's to delete.
pub(super) fn list(root: &Location, path: &Path, after: &str) -> io::Result<Vec<FileInfo>> {
    let mut files = Vec::new();
    let mut folders = vec![String::new()];
    while let Some(prefix) = folders.pop() {
        let entries = match fs::read_dir(path.join(&prefix)) {
            // As in an object store, a file has nothing below it.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            // No log can name a file whose name is not text.
            let Some(name) = entry.file_name().to_str().map(|name| format!("{prefix}{name}")) else {
                continue;
            };
            if entry.file_type()?.is_dir() {
                folders.push(name + "/");
            } else if name.as_str() > after
                && let Some(metadata) = if_exists(fs::metadata(entry.path()))?.filter(fs::Metadata::is_file)
            {
                let modified = chrono::DateTime::<chrono::Utc>::from(metadata.modified()?).timestamp_millis();
                files.push(FileInfo { location: root.child(&name), size: metadata.len(), modified });
            }
        }
    }
    Ok(files)
}

/// Whether there is any file below a folder, other than a temporary one of ours. Stops at the first.
pub(super) fn has_files(path: &Path) -> io::Result<bool> {
    for entry in if_exists(fs::read_dir(path))?.into_iter().flatten() {
        let entry = entry?;
        let ours = entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX);
        if if entry.file_type()?.is_dir() { has_files(&entry.path())? } else { !ours } {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Deletes a file, and then each folder below `root` that this leaves empty.
pub(super) fn delete(path: &Path, prune_below: Option<&Path>) -> io::Result<()> {
    if_exists(fs::remove_file(path))?;
    if let Some(root) = prune_below {
        let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
        _ = folders.try_for_each(fs::remove_dir);
    }
    Ok(())
}

pub(super) fn prune(folder: &Path) -> io::Result<()> {
    for entry in if_exists(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            prune(&entry.path())?;
        }
    }
    _ = fs::remove_dir(folder);
    Ok(())
}

/// Hadoop's writers call such a file `.<name>.<UUID>.tmp`.
pub(super) fn remove_pending_renames(path: &Path) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let prefix = format!(".{}.", name.display());
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(|name| name.starts_with(&prefix) && name.ends_with(".tmp"))
        {
            if_exists(fs::remove_file(entry.path()))?;
        }
    }
    Ok(())
}

/// What all the names of one file share, through a link or a second mount of its disk: its number and its size.
pub fn identity(path: &Path) -> io::Result<(u64, u64)> {
    let metadata = fs::metadata(path)?;
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let number = 0;
    Ok((number, metadata.len()))
}

/// Whether something is mounted at a folder. A bind mount shares its device number, so only the kernel can say.
#[cfg(target_os = "linux")]
pub(crate) fn is_mount_point(folder: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    statx(CWD, folder, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_mount_point(_folder: &Path) -> bool {
    false
}

pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
