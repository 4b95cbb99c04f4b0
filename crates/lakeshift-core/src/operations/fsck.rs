//! `FSCK REPAIR TABLE`: takes the files that are gone out of a table, and respells the paths that Spark would misread.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};

use super::respell;
use crate::copy::Inventory;
use crate::delta::{Access, Action, Add, Snapshot};
use crate::error::{Error, Result, bail};
use crate::retention::{self, Listed};
use crate::storage::{CONCURRENCY, Digest, Location};
use crate::table::{Reads, Table, markers};
use crate::warehouse::Warehouse;

/// A live file that needs repair.
#[derive(Debug)]
pub struct Repair {
    pub file: Location,
    pub is_missing: bool,
    /// The file of its deletion vector, and whether that is missing.
    pub vector: Option<(Location, bool)>,
    pub is_misspelt: bool,
    add: Add,
}

impl Repair {
    /// Without its vector, a file would bring deleted rows back. So it goes too.
    fn removes(&self) -> bool {
        self.is_missing || self.vector.as_ref().is_some_and(|(_, is_missing)| *is_missing)
    }
}

impl Warehouse {
    /// In the order of the files.
    pub async fn fsck(&self, mut table: Table, dry_run: bool) -> Result<Vec<Repair>> {
        table.check(Access::Commit)?;
        let repairs = find(self, &table.snapshot).await?;
        let removed: Vec<_> = repairs.iter().filter(|repair| repair.removes()).collect();
        if !removed.is_empty() {
            check_really_gone(self, &table.snapshot, &removed).await?;
            table.check_may_remove_rows()?;
        }
        if !repairs.is_empty() && respell::is_replica(&table.snapshot).await? && removed.is_empty() {
            bail!(
                InvalidArgument,
                "{table} is a replica, and a commit of its own would end that. Repair its source, and refresh it."
            );
        }
        if dry_run {
            return Ok(repairs);
        }
        if !removed.is_empty() {
            let mut commit = self.new_commit("FSCK");
            commit.metric("numRemovedFiles", removed.len() as u64);
            for repair in &removed {
                commit.files.push(&Action::Remove(repair.add.remove(self.now(), true)))?;
            }
            let files = removed.iter().map(|repair| repair.add.key()).collect();
            let reads = Reads::Some { files, could_match: Box::new(|_| Ok(false)) };
            table = Box::pin(table.commit(self, commit, &reads)).await?.again(self).await?;
        }
        if repairs.iter().any(|repair| repair.is_misspelt) {
            self.respell(table).await?;
        }
        Ok(repairs)
    }
}

async fn find(warehouse: &Warehouse, table: &Snapshot) -> Result<Vec<Repair>> {
    let (root, inventory) = (table.root(), &Inventory::take(&warehouse.storage, table.root()).await?);
    let is_missing = |file: Location| async move {
        Ok::<_, Error>(inventory.size(&file).is_none() && warehouse.storage.head(&file).await?.is_none())
    };
    let look = |add: Add| async move {
        let (file, mut vector) = (root.resolve(&add.path)?, None);
        if let Some(stored) = &add.deletion_vector
            && let Some(found) = stored.file(root)?
        {
            vector = Some((found.clone(), is_missing(found).await?));
        }
        let (is_missing, is_misspelt) = (is_missing(file.clone()).await?, respell::is_misspelt(&add, table));
        let repair = Repair { file, is_missing, vector, is_misspelt, add };
        Ok::<_, Error>(Some(repair).filter(|repair| repair.removes() || repair.is_misspelt))
    };
    let (mut live, mut repairs) = (table.files(), Vec::new());
    while let Some(adds) = live.next().await? {
        let found: Vec<_> = futures::stream::iter(adds).map(look).buffered(CONCURRENCY).try_collect().await?;
        repairs.extend(found.into_iter().flatten());
    }
    repairs.sort_by(|a, b| a.file.cmp(&b.file));
    Ok(repairs)
}

/// After a slip in the log or a rename, the file is still there, and the next `VACUUM` would take it for litter. And the
/// source of a shallow clone may come back.
async fn check_really_gone(warehouse: &Warehouse, table: &Snapshot, removed: &[&Repair]) -> Result<()> {
    let named = retention::named_files(table).await?;
    let listed = Listed::take(warehouse, table.root(), Some(table)).await?;
    for unnamed in listed.files().iter().filter(|file| !named.contains(&Digest::of(&file.location))) {
        let resembles =
            |lost: &Location| strsim::levenshtein(lost.name(), unnamed.location.name()) <= MOST_SLIPS;
        let lost = removed.iter().find_map(|repair| match &repair.vector {
            Some((vector, true)) if resembles(vector) => Some(vector),
            _ => Some(&repair.file)
                .filter(|file| repair.is_missing && repair.add.size == unnamed.size && resembles(file)),
        });
        if let Some(lost) = lost {
            bail!(
                DamagedLog,
                "{lost} is missing, but {} has nearly its name, and no commit names that. If it is the file, rename it \
                 or restore the log. If not, move it away. Nothing was changed.",
                unnamed.location
            );
        }
    }
    let borrowed: BTreeSet<_> = removed.iter().map(|repair| repair.file.parent()).collect();
    for folder in borrowed.into_iter().filter(|folder| !table.root().contains(folder)).collect::<Vec<_>>() {
        if markers::tables_of(warehouse, std::slice::from_ref(&folder)).await?.is_empty()
            && !warehouse.storage.has_files(&folder).await?
        {
            bail!(
                FileNotFound,
                "The table reads files in {folder}, and there is nothing there, so its disk may only be away. Nothing was \
                 changed. If the source is gone for good, clone another table over this one, or drop it."
            );
        }
    }
    Ok(())
}

/// Two files that one job has written differ in their random ids, which is far more than this.
const MOST_SLIPS: usize = 2;
