//! `VERIFY TABLE`: looks at every file that the newest version reads, and lists each fault.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, TryStreamExt};

use super::clone::lineage;
use super::moves::old_location::{self, OldLocation};
use super::respell;
use crate::copy::Inventory;
use crate::delta::{Add, DataFile, Output, Snapshot, TableSchema};
use crate::error::{ErrorClass, Result, error};
use crate::import::ParquetFolder;
use crate::storage::{CONCURRENCY, Location};
use crate::warehouse::Warehouse;

/// Each holds a row group in memory.
const READS_AT_ONCE: usize = 4;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub file: Location,
    pub fault: &'static str,
    pub detail: String,
}

struct Verifier<'a> {
    table: &'a Snapshot,
    inventory: Inventory,
    /// Set for `FULL`, with the file that each copy was made from.
    full: Option<(TableSchema, HashMap<Location, Location>)>,
    /// The locations that the table has left, and that still have the originals of its files.
    old_roots: Vec<Location>,
    /// The folder of Parquet files that the table borrows from. A job may write a file there again, under its old name.
    lender: Option<Location>,
}

impl Warehouse {
    /// In the order of the files, each with its first fault.
    pub async fn verify(&self, table: &Snapshot, full: bool) -> Result<Vec<Finding>> {
        let inventory = Inventory::take(&self.storage, table.root()).await?;
        let full = match full {
            true => Some((table.definition.schema()?, Box::pin(lineage::originals(self, table)).await?)),
            false => None,
        };
        let at_once = if full.is_some() { READS_AT_ONCE } else { CONCURRENCY };
        let (old_roots, mut findings) = Box::pin(self.check_old_locations(table)).await?;
        let source = Box::pin(self.origin_of(table)).await?.map(|record| record.source);
        let lender =
            source.filter(|source| source.id == ParquetFolder::id(&source.root)).map(|source| source.root);
        let (verifier, mut files) = (&Verifier { table, inventory, full, old_roots, lender }, table.files());
        while let Some(adds) = files.next().await? {
            let found = futures::stream::iter(adds).map(|add| verifier.check(add)).buffer_unordered(at_once);
            findings.extend(found.try_concat().await?);
        }
        // Several files may have their vectors in one.
        findings.sort();
        findings.dedup_by(|a, b| a.file == b.file);
        Ok(findings)
    }

    /// The old locations that are still the table's, and a finding for each whose fence was overwritten.
    async fn check_old_locations(&self, table: &Snapshot) -> Result<(Vec<Location>, Vec<Finding>)> {
        let (mut roots, mut findings) = (Vec::new(), Vec::new());
        for moved in old_location::watched_for(self, table.root()).await? {
            let state = old_location::inspect(self, &moved).await;
            let why = "The table has left that location, whose fence is checked too.";
            match state.map_err(|error| error.note(why))? {
                OldLocation::Vacated => continue,
                OldLocation::Closed | OldLocation::Mended { .. } => {}
                OldLocation::Breached(_) => findings.push(Finding {
                    file: self.log(&moved.source).commit_file(moved.done_at_version().unwrap_or_default()),
                    fault: crate::table::move_finish::OVERWRITTEN,
                    detail: old_location::breach(&moved).message().to_owned(),
                }),
            }
            roots.push(moved.source);
        }
        Ok((roots, findings))
    }
}

impl Verifier<'_> {
    async fn check(&self, mut add: Add) -> Result<Vec<Finding>> {
        let (storage, root, mut findings) = (&self.table.log.storage, self.table.root(), Vec::new());
        // Without its vector, the data file can be judged by itself.
        if let Some(vector) = add.deletion_vector.take() {
            let read = async { vector.read(storage, root).await.map(drop) };
            findings.extend(match vector.file(root)? {
                Some(file) => self.check_file(file, vector.end()..=u64::MAX, read).await?,
                None => unreadable(&root.resolve(&add.path)?, read.await)?,
            });
        }
        let file = root.resolve(&add.path)?;
        let misspelt = respell::is_misspelt(&add, self.table).then(|| Finding {
            file: file.clone(),
            fault: "MISSPELT",
            detail: format!(
                "The log spells it {}, which Spark's VACUUM and DML do not recognise. Run FSCK REPAIR TABLE; for a \
                 replica, run it on the source and refresh.",
                add.path.as_str()
            ),
        });
        let fault =
            match self.check_file(file.clone(), add.size..=add.size, Box::pin(self.read(&add))).await? {
                None => self.check_time(file, &add).await?,
                fault => fault,
            };
        findings.extend(fault.or(misspelt));
        Ok(findings)
    }

    async fn check_time(&self, file: Location, add: &Add) -> Result<Option<Finding>> {
        if !self.lender.as_ref().is_some_and(|folder| folder.contains(&file)) || !add.path.is_absolute() {
            return Ok(None);
        }
        // The log has a listing's time, and a store's reply about one object has whole seconds.
        let leeway = if file.is_local() { 0 } else { 999 };
        let found = self
            .table
            .log
            .storage
            .head(&file)
            .await?
            .filter(|found| found.modified.abs_diff(add.modification_time) > leeway);
        Ok(found.map(|found| Finding {
            file,
            fault: "OVERWRITTEN",
            detail: format!(
                "It was written at {}, after it was cloned. Refresh the clone.",
                crate::clock::display(found.modified)
            ),
        }))
    }

    async fn check_file(
        &self,
        file: Location,
        sizes: std::ops::RangeInclusive<u64>,
        read: impl Future<Output = Result<()>>,
    ) -> Result<Option<Finding>> {
        let storage = &self.table.log.storage;
        let size = match self.inventory.size(&file) {
            Some(size) => Some(size),
            None => storage.head(&file).await?.map(|found| found.size),
        };
        let (fault, detail) = match (size, &self.full) {
            (None, _) => ("MISSING", "The file does not exist.".to_owned()),
            (Some(size), _) if !sizes.contains(&size) => {
                ("WRONG_SIZE", format!("It has {size} bytes, and the log needs {}.", sizes.start()))
            }
            (_, None) => return Ok(None),
            (_, Some((_, originals))) => match unreadable(&file, read.await)? {
                None if let Some(original) = self.other_bytes(&file, originals.get(&file)).await? => {
                    ("DIFFERS", format!("It is a copy of {original}, and one of the two has changed."))
                }
                finding => return Ok(finding),
            },
        };
        Ok(Some(Finding { file, fault, detail }))
    }

    /// A file that this one was cloned or moved from, and that it differs from.
    async fn other_bytes(&self, file: &Location, cloned_from: Option<&Location>) -> Result<Option<Location>> {
        let name = file.below(self.table.root());
        let moved_from: Vec<_> = self.old_roots.iter().filter_map(|root| Some(root.child(name?))).collect();
        for original in cloned_from.into_iter().chain(&moved_from) {
            if self.table.log.storage.are_equal(file, original).await? == Some(false) {
                return Ok(Some(original.clone()));
            }
        }
        Ok(None)
    }

    async fn read(&self, add: &Add) -> Result<()> {
        let Some((schema, _)) = &self.full else { return Ok(()) };
        let read = async {
            let file = DataFile::open(&self.table.log, add, schema.mapping).await?;
            let outputs: Vec<_> = schema.columns.iter().cloned().map(Output::Column).collect();
            let rows = file
                .read_all(&outputs)?
                .try_fold(0, |rows, batch| async move { Ok(rows + batch.num_rows() as u64) })
                .await?;
            match add.num_records() {
                Some(expected) if expected != rows => {
                    Err(error!(DamagedFile, "It has {rows} rows, and the log says {expected}."))
                }
                _ => Ok(()),
            }
        };
        // Parquet's decoders trust their input in places.
        let outcome = AssertUnwindSafe(read).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(error!(DamagedFile, "Its pages cannot be decoded.")))
    }
}

/// A store that fails says nothing about the file.
fn unreadable(file: &Location, read: Result<()>) -> Result<Option<Finding>> {
    match read {
        Ok(()) => Ok(None),
        Err(error) if error.class() == ErrorClass::Storage => Err(error),
        Err(error) => {
            Ok(Some(Finding { file: file.clone(), fault: "UNREADABLE", detail: error.message().to_owned() }))
        }
    }
}
