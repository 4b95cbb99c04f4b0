//! The one rule for deleting a data file: it goes only with proof that no table reads it, now or in a version within
//! its retention.
//!
//! `listed` proves that the log and the folder agree, and sets aside what is never the table's. `candidates` spares
//! what the logs name, under any of its `aliases`, for the table and for its `holders`. The rest is about commits that
//! are still to come. Each pin and deleter is in the catalog, and in a marker for those who use another catalog.
//!
//! - A deleter notes each table's version, announces itself, and then spares whatever was committed or pinned since.
//! - So a file that is live in a table's newest version is always safe to name, once it is pinned.
//! - Any other file is safe if, after the pin, no deleter is at work and the file is there.

mod aliases;
mod candidates;
mod deleter;
pub mod holders;
mod listed;

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};

pub use self::aliases::RealPaths;
pub use self::candidates::Candidates;
pub(crate) use self::deleter::Deleter;
pub use self::listed::Listed;
use crate::catalog::Pin;
use crate::clock::{self, DAY, Millis};
use crate::copy::{Fault, Tally};
use crate::delta::definition::features::TABLE_MOVED;
use crate::delta::{Action, Snapshot, Version};
use crate::error::{ErrorClass, Result, bail};
use crate::storage::{CONCURRENCY, Digest, Location};
use crate::table::markers::{self, Abandoned};
use crate::warehouse::Warehouse;

/// A crashed statement's pin only keeps files for longer, so it can outlast any commit by far.
pub(crate) const PIN_LIFE: Millis = DAY;
/// The version of a pin on a whole table.
const EVERY_VERSION: Version = i64::MAX.unsigned_abs();

const POLL: Duration = Duration::from_millis(100);
const MOST_POLLS: u32 = 100;

/// Files in the order of the log, each once, and with its size if the log has it.
#[derive(Default)]
pub struct Files {
    list: Vec<(Location, Option<u64>)>,
    seen: HashSet<Digest>,
}

impl Files {
    pub fn insert(&mut self, file: Location, size: Option<u64>) {
        if self.seen.insert(Digest::of(&file)) {
            self.list.push((file, size));
        }
    }
}

#[derive(Default)]
pub struct Pinned {
    /// Whether one of the folders, or the source itself, has been given up. Its log then says nothing about its files.
    abandoned: bool,
}

/// Runs `commit` while the files that one version of the table at `source` reads in `folders` are safe from every
/// deleter that starts meanwhile. If the log has no such version, that is all the files there.
pub async fn pinned<T>(
    warehouse: &Warehouse,
    (source, version): (&Location, Version),
    folders: &[Location],
    commit: impl AsyncFnOnce(Pinned) -> Result<T>,
) -> Result<T> {
    let id = uuid::Uuid::new_v4().to_string();
    let pin = Pin { id, root: source.clone(), version, expires_at: warehouse.now() + PIN_LIFE };
    let mut abandoned = warehouse.catalog.pin(&pin, folders).await?;
    let mut marked = Vec::new();
    let result = async {
        marked = markers::tables_of(warehouse, folders).await?;
        for root in &marked {
            markers::put(warehouse, root, &pin).await?;
        }
        for root in marked.iter().chain(Some(source).filter(|root| !marked.contains(root))) {
            abandoned = match markers::exists(warehouse, root, &Abandoned {}).await {
                Ok(exists) => abandoned || exists,
                // Looking at each file instead is always safe.
                Err(_) => true,
            };
        }
        commit(Pinned { abandoned }).await
    };
    let result = result.await;
    if !result.as_ref().is_err_and(|error| error.class() == ErrorClass::CommitOutcomeUnknown) {
        // It expires by itself.
        _ = warehouse.catalog.unpin(&pin).await;
        for root in &marked {
            _ = markers::remove(warehouse, root, &pin).await;
        }
    }
    result
}

impl Pinned {
    /// The files of `source` that can have been deleted: as a rule, those that a later version has removed.
    pub async fn in_doubt(self, source: &Snapshot) -> Result<Files> {
        let (mut removed, mut files) = (HashSet::new(), Files::default());
        let later = source.log.list_from(source.version + 1).await?;
        // A rollback leaves a gap behind the fence until its last step. A gap below a checkpoint is a clean-up.
        let last_checkpoint = later.checkpoints.keys().next_back().copied().unwrap_or(0);
        let cleaned =
            (source.version + 1..=last_checkpoint).any(|version| !later.commits.contains_key(&version));
        let mut all = self.abandoned || cleaned;
        let versions = later.commits.into_keys().filter(|_| !all).collect();
        let visit = |_, action: &Action| {
            match action {
                Action::Remove(remove) => _ = removed.insert(Digest::of(&remove.path.identity())),
                // What a table removes after a move is in another log.
                Action::Protocol(protocol) => all |= protocol.has(TABLE_MOVED),
                _ => {}
            }
            Ok(())
        };
        source.visit_commits(versions, visit).await?;
        let mut live = source.files();
        while (all || !removed.is_empty())
            && let Some(adds) = live.next().await?
        {
            for add in
                adds.into_iter().filter(|add| all || removed.contains(&Digest::of(&add.path.identity())))
            {
                for (path, size) in Action::Add(add).files()? {
                    files.insert(source.root().resolve(&path)?, size);
                }
            }
        }
        Ok(files)
    }
}

/// Every file that a version in the table's log names.
pub async fn named_files(table: &Snapshot) -> Result<HashSet<Digest>> {
    let mut named = HashSet::new();
    let visit = |action: &Action| {
        for (path, _) in action.files()? {
            named.insert(Digest::of(&table.root().resolve(&path)?));
        }
        Ok(())
    };
    table.visit_history(&table.log.list().await?, visit).await.map(|()| named)
}

/// Makes sure that pinned files which a deleter may have chosen before the pin are there, and stay.
pub async fn check_present(warehouse: &Warehouse, folders: &[Location], files: Files) -> Result<()> {
    if files.list.is_empty() {
        return Ok(());
    }
    await_deleters(warehouse, folders).await?;
    check_exist(warehouse, files).await
}

/// Refuses unless the files are there at this moment.
pub async fn check_exist(warehouse: &Warehouse, files: Files) -> Result<()> {
    let check = |(file, size): (Location, Option<u64>)| async move {
        let fault = match (warehouse.storage.head(&file).await?, size) {
            (None, _) => Fault::Missing(file),
            (Some(found), Some(expected)) if found.size != expected => {
                Fault::WrongSize { file, expected, found: found.size }
            }
            _ => return Ok(()),
        };
        Err(fault.error().note("That version needs it, and VACUUM may have deleted it. Nothing was changed; choose a later version."))
    };
    futures::stream::iter(files.list).map(check).buffered(CONCURRENCY).try_collect().await
}

/// Runs `commit` while every file in the table at `root` is safe from deleters, for up to [`PIN_LIFE`].
///
/// That is for a statement that builds on files which are there already, in a replica. Its `VACUUM` makes no commit
/// for the statement to conflict with.
pub(crate) async fn pinned_whole<T>(
    warehouse: &Warehouse,
    root: &Location,
    commit: impl Future<Output = Result<T>>,
) -> Result<T> {
    let folders = std::slice::from_ref(root);
    let commit = async |_| {
        await_deleters(warehouse, folders).await?;
        commit.await
    };
    pinned(warehouse, (root, EVERY_VERSION), folders, commit).await
}

/// Waits a little for those who are deleting in `folders`.
pub async fn await_deleters(warehouse: &Warehouse, folders: &[Location]) -> Result<()> {
    let (tables, mut polls) = (markers::tables_of(warehouse, folders).await?, 0);
    loop {
        let Some((root, lease)) = deleter::at_work(warehouse, folders, &tables).await?.pop() else {
            return Ok(());
        };
        polls += 1;
        if polls == MOST_POLLS {
            bail!(
                TableBusy,
                "A VACUUM is deleting files in {root} that this statement may need. Run it again when that has ended, \
                 or after {} if it was cut off.",
                clock::display(lease.expires_at)
            );
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Deletes those of `candidates` that nothing has come to need since they were chosen.
///
/// `announce` runs once other statements can see the deleter, and gives the newest version of the table that lives
/// at the root, if one does.
pub async fn delete(
    warehouse: &Warehouse,
    mut candidates: Candidates,
    announce: impl Future<Output = Result<Option<Snapshot>>>,
) -> Result<Tally> {
    let root = candidates.root().clone();
    let mut deleter = Deleter::new(warehouse, &root);
    let deleting = async {
        for holder in &candidates.lapsed {
            holders::give_up(warehouse, holder).await?;
        }
        let readers = deleter.announce().await?;
        if let Some(table) = announce.await? {
            candidates.spare_new(&table).await?;
        }
        candidates.spare_readers(warehouse, &readers).await?;
        let mut deleted = Tally::default();
        let files = candidates.into_files().into_iter().inspect(|file| deleted.count(file.size));
        let files: Vec<_> = files.map(|file| file.location).collect();
        deleter.delete(&files).await?;
        warehouse.storage.remove_emptied_folders(&files, &root).await;
        Ok(deleted)
    };
    let deleted = deleting.await;
    deleter.stop().await;
    deleted
}
