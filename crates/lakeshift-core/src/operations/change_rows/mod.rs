//! `DELETE`, `UPDATE`, `MERGE`, `TRUNCATE` and `INSERT … REPLACE WHERE`.
//!
//! One query says what happens to each row, and names a row of the table by its file and its position. So a
//! predicate is evaluated once, and a row that the query does not name cannot be touched. `rewrite` then takes the
//! named rows out of their files.

mod rewrite;
mod writers;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;

pub(super) use self::rewrite::{Rewrite, Touched};
use super::RowStream;
use super::insert::has_certainly_failed;
use crate::delta::definition::identity::Marks;
use crate::delta::schema::ColumnMapping;
use crate::delta::{Access, Action, Add, DataFile, Definition, StringMap};
use crate::error::{Result, bail};
use crate::storage::Digest;
use crate::table::{FileFilter, Reads, Table};
use crate::warehouse::Warehouse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Delete,
    Update,
    Merge,
    Truncate,
    ReplaceWhere,
}

impl ChangeKind {
    /// As the table's history spells it. So does SQL, but for `REPLACE WHERE`.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Delete => "DELETE",
            Self::Update => "UPDATE",
            Self::Merge => "MERGE",
            Self::Truncate => "TRUNCATE",
            Self::ReplaceWhere => "WRITE",
        }
    }
}

/// What happens to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Delete,
    Update,
    Insert,
}

/// The columns that follow a row's new values, all `Int64`: its [`Fate`], and for a row of the table its file's number
/// in [`Scanned`], its position and its row id. A statement that only deletes gives no values.
pub(crate) const TRAILER: usize = 4;

/// The files that a statement's query looks at, which it learns only when it is optimized.
#[derive(Default)]
pub struct Scanned(Mutex<ScannedFiles>);

#[derive(Default)]
struct ScannedFiles {
    files: Vec<Add>,
    numbers: HashMap<Digest, usize>,
    filters: Vec<FileFilter>,
}

impl Scanned {
    /// Records a scan of `files`, which are those that `could_match`, and returns their numbers.
    pub fn record(&self, files: &[Add], could_match: FileFilter) -> Vec<i64> {
        let ScannedFiles { files: known, numbers, filters } = &mut *self.lock();
        filters.push(could_match);
        let number = |add: &Add| {
            *numbers.entry(add.key()).or_insert_with(|| {
                known.push(add.clone());
                known.len() - 1
            }) as i64
        };
        files.iter().map(number).collect()
    }

    fn lock(&self) -> MutexGuard<'_, ScannedFiles> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Scanned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} files", self.lock().files.len())
    }
}

/// It is the state of one run, and no part of what a statement asks for.
impl PartialEq for Scanned {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: ChangeKind,
    pub predicate: Option<String>,
    /// Whether any clause updates or deletes.
    pub removes_rows: bool,
    /// Whether a subquery or the source reads the table too, so that every row of it matters.
    pub reads_table: bool,
    pub scanned: Arc<Scanned>,
    /// The definition that the rows have, if the schema evolves.
    pub evolved: Option<Definition>,
    pub marks: Marks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub deleted: u64,
    pub updated: u64,
    pub inserted: u64,
}

impl Warehouse {
    pub async fn change(&self, table: Table, change: Change, rows: RowStream) -> Result<Counts> {
        table.check(Access::WriteRows)?;
        if change.removes_rows {
            table.check_may_remove_rows()?;
        }
        let mut written = table.snapshot.clone();
        if let Some(evolved) = &change.evolved {
            written.definition = evolved.clone();
        }
        let mut rewrite = Rewrite::new(&written, change.removes_rows)?;
        let result = async {
            let (counts, touched) = take_in(&mut rewrite, &change.scanned, rows).await?;
            if counts == Counts::default() && change.evolved.is_none() {
                return Ok(counts);
            }
            let ScannedFiles { files, numbers, filters } = std::mem::take(&mut *change.scanned.lock());
            let mut commit = self.new_commit(change.kind.keyword());
            commit.parameter("predicate", serde_json::json!(change.predicate.as_slice()));
            if change.kind == ChangeKind::ReplaceWhere {
                commit.parameter("mode", "Overwrite");
            }
            commit.definition = change.marks.recorded_in(&written.definition)?.or(change.evolved);
            let touched = touched.into_iter().map(|(number, rows)| (files[number].clone(), rows)).collect();
            rewrite.finish(self, touched, counts, &mut commit).await?;

            let could_match =
                move |add: &Add| filters.iter().try_fold(false, |any, filter| Ok(any || filter(add)?));
            let matching =
                Reads::Some { files: numbers.into_keys().collect(), could_match: Box::new(could_match) };
            let reads = if change.reads_table { Reads::Everything } else { matching };
            table.commit(self, commit, &reads).await.map(|_| counts)
        };
        let result = result.await;
        if has_certainly_failed(&result) {
            rewrite.discard().await;
        }
        result
    }

    /// Removes every file, and returns the number of rows. It reads none, so it works on a broken clone too.
    pub async fn delete_all(&self, table: Table, kind: ChangeKind) -> Result<u64> {
        table.check(Access::WriteRows)?;
        table.check_may_remove_rows()?;
        let mut commit = self.new_commit(kind.keyword());
        let (mut files, mut rows, mut live) = (0, 0, table.snapshot.files());
        while let Some(adds) = live.next().await? {
            for add in adds {
                let stored = match add.num_records() {
                    Some(stored) => stored,
                    None => DataFile::open(&table.snapshot.log, &add, ColumnMapping::None).await?.row_count(),
                };
                rows += stored
                    .saturating_sub(add.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality));
                files += 1;
                commit.files.push(&Action::Remove(add.remove(self.now(), true)))?;
            }
        }
        commit.metric("numRemovedFiles", files);
        commit.metric("numDeletedRows", rows);
        if files > 0 {
            table.commit(self, commit, &Reads::Everything).await?;
        }
        Ok(rows)
    }
}

/// Writes the new values, and notes which rows of which files give way.
async fn take_in(
    rewrite: &mut Rewrite,
    scanned: &Scanned,
    mut rows: RowStream,
) -> Result<(Counts, BTreeMap<usize, Touched>)> {
    let (mut counts, mut touched) = (Counts::default(), BTreeMap::<usize, Touched>::new());
    let mut partitions = HashMap::<i64, StringMap>::new();
    while let Some(batch) = rows.try_next().await? {
        let width = batch.num_columns() - TRAILER;
        let [fates, files, positions] =
            [0, 1, 2].map(|index| batch.column(width + index).as_primitive::<Int64Type>());
        for (row, fate) in fates.values().iter().enumerate().filter(|(_, fate)| **fate != Fate::Insert as i64)
        {
            let (file, position) =
                (touched.entry(files.value(row) as usize).or_default(), positions.value(row) as u64);
            let deletes = *fate == Fate::Delete as i64;
            // Deleting a row twice is deleting it.
            if file.updated.contains(position) || (!deletes && file.deleted.contains(position)) {
                bail!(
                    AmbiguousMerge,
                    "Several source rows would change the same row of the target. Nothing was changed; leave one \
                     source row for each key."
                );
            }
            if deletes { &mut file.deleted } else { &mut file.updated }.insert(position);
        }
        for fate in [Fate::Update, Fate::Insert] {
            let chosen: BooleanArray =
                fates.values().iter().map(|found| Some(*found == fate as i64)).collect();
            if chosen.true_count() > 0 {
                let rows: RecordBatch = filter_record_batch(&batch, &chosen)?;
                let row_ids: &ArrayRef = rows.column(width + 3);
                let files = rows.column(width + 1).as_primitive::<Int64Type>().values();
                let files = if fate == Fate::Update { &files[..] } else { &[] };
                for file in files {
                    partitions
                        .entry(*file)
                        .or_insert_with(|| scanned.lock().files[*file as usize].partition_values.clone());
                }
                let origins: Vec<_> = files.iter().map(|file| &partitions[file]).collect();
                let values = rows.project(&(0..width).collect::<Vec<_>>())?;
                rewrite.add_rows(&values, row_ids, &origins, fate).await?;
                counts.inserted += if fate == Fate::Insert { rows.num_rows() as u64 } else { 0 };
            }
        }
    }
    counts.deleted = touched.values().map(|file| file.deleted.len()).sum();
    counts.updated = touched.values().map(|file| file.updated.len()).sum();
    Ok((counts, touched))
}
