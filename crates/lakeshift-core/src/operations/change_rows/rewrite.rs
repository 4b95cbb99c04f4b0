//! The files that a change of rows writes: data, deletion vectors and change data.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::writers::Writers;
use super::{Counts, Fate};
use crate::delta::data::change_feed::{DELETE, INSERT, POSTIMAGE, PREIMAGE};
use crate::delta::{
    Action, Add, Cdc, Commit, DataFile, DataWriter, DeletionVector, Output, Snapshot, StringMap, TableSchema,
    VectorFile,
};
use crate::error::{Error, Result};
use crate::warehouse::Warehouse;

/// Files that are opened ahead of the one being rewritten, to hide a store's latency.
const READ_AHEAD: usize = 8;

/// The positions of the rows that give way in one file.
#[derive(Clone, Debug, Default)]
pub(in crate::operations) struct Touched {
    pub deleted: RoaringTreemap,
    pub updated: RoaringTreemap,
    /// The commit adds another file that has these, so they do not change.
    pub moved: RoaringTreemap,
}

impl Touched {
    pub fn all(&self) -> RoaringTreemap {
        &self.deleted | &self.updated | &self.moved
    }
}

pub(in crate::operations) struct Rewrite {
    table: Snapshot,
    schema: TableSchema,
    data: Writers,
    /// Absent if the adds and removes say all that there is to say.
    changes: Option<DataWriter>,
    vectors: VectorFile,
}

impl Rewrite {
    pub fn new(table: &Snapshot, removes_rows: bool) -> Result<Self> {
        let definition = &table.definition;
        Ok(Self {
            table: table.clone(),
            schema: definition.schema()?,
            data: Writers::new(table)?,
            changes: (removes_rows && definition.records_changes())
                .then(|| DataWriter::for_changes(table))
                .transpose()?,
            vectors: VectorFile::default(),
        })
    }

    /// An updated row keeps its id. Its commit version is left to the new file's. `origins` has the
    /// partition values of each updated row's old file.
    pub async fn add_rows(
        &mut self,
        rows: &RecordBatch,
        row_ids: &ArrayRef,
        origins: &[&StringMap],
        fate: Fate,
    ) -> Result<()> {
        let tracking = [row_ids.clone(), new_null_array(&DataType::Int64, rows.num_rows())];
        let count = self.table.definition.row_tracking_fields().len();
        self.data.idle().await?.write_from(&extended(rows, &tracking[..count])?, origins).await?;
        match &mut self.changes {
            Some(changes) => {
                let label = if fate == Fate::Insert { INSERT } else { POSTIMAGE };
                changes.write_from(&labelled(rows, label)?, origins).await
            }
            None => Ok(()),
        }
    }

    /// Writes rows from one partition of another table, which has checked them.
    pub async fn adopt_rows(&mut self, rows: &RecordBatch, partition: &StringMap) -> Result<()> {
        let count = self.table.definition.row_tracking_fields().len();
        let tracking = vec![new_null_array(&DataType::Int64, rows.num_rows()); count];
        self.data.idle().await?.copy(&extended(rows, &tracking)?, partition).await
    }

    pub fn writes_change_data(&self) -> bool {
        self.changes.is_some()
    }

    /// For rows that come in some other way than [`Self::add_rows`].
    pub async fn record_inserts(&mut self, rows: &RecordBatch, partition: &StringMap) -> Result<()> {
        match &mut self.changes {
            Some(changes) => changes.copy(&labelled(rows, INSERT)?, partition).await,
            None => Ok(()),
        }
    }

    pub fn vector(&mut self, deleted: RoaringTreemap) -> Result<DeletionVector> {
        self.vectors.push(deleted)
    }

    /// Takes the touched rows out of their files, makes every new file durable, and adds the actions to `commit`.
    pub async fn finish(
        &mut self,
        warehouse: &Warehouse,
        touched: Vec<(Add, Touched)>,
        counts: Counts,
        commit: &mut Commit,
    ) -> Result<()> {
        let (log, mapping, whole_row) =
            (self.table.log.clone(), self.schema.mapping, self.table.definition.whole_row()?);
        let open = |(add, touched): (Add, Touched)| {
            let log = log.clone();
            async move { Ok::<_, Error>((DataFile::open(&log, &add, mapping).await?, add, touched)) }
        };
        if !self.table.definition.writes_deletion_vectors() {
            self.data
                .expect(&self.table, touched.iter().fold(0, |sum, (add, _)| add.size.saturating_add(sum)))?;
        }
        let mut files = futures::stream::iter(touched).map(open).buffered(READ_AHEAD);
        let (mut gone, mut copied, mut with_vectors) = (Vec::new(), 0, 0);
        // A removed file may have columns that the new definition lacks.
        let mut all_whole = counts.updated + counts.inserted == 0 && commit.definition.is_none();
        while let Some((file, add, touched)) = files.try_next().await? {
            let (file_rows, file) = (file.row_count(), file.without(&touched.all()));
            all_whole &= touched.moved.is_empty();
            if file.deleted().len() < file_rows {
                all_whole = false;
                if self.table.definition.writes_deletion_vectors() {
                    let vector = self.vectors.push(file.deleted().clone())?;
                    commit.files.push(&Action::Add(add.with_vector(vector, file_rows)))?;
                    with_vectors += 1;
                } else {
                    copied += file_rows - file.deleted().len();
                    self.data.start_copy(file.read_all(&whole_row)?, add.partition_values.clone()).await?;
                }
            }
            gone.push((add, touched));
        }

        let (mut added, mut change_files) = (0, 0);
        // A remove alone tells a reader of the feed that all of its file's rows were deleted.
        if let Some(changes) = self.changes.as_mut().filter(|_| !all_whole) {
            let columns: Vec<_> = self.schema.columns.iter().cloned().map(Output::Column).collect();
            for (add, touched) in &gone {
                for (rows, label) in [(&touched.deleted, DELETE), (&touched.updated, PREIMAGE)] {
                    if !rows.is_empty() {
                        let mut batches =
                            DataFile::open(&log, add, mapping).await?.only(rows).read_all(&columns)?;
                        while let Some(batch) = batches.try_next().await? {
                            changes.copy(&labelled(&batch, label)?, &add.partition_values).await?;
                        }
                    }
                }
            }
            for Add { path, partition_values, size, .. } in changes.finish().await? {
                commit.files.push(&Action::Cdc(Cdc { path, partition_values, size, data_change: false }))?;
                change_files += 1;
            }
        }
        for add in self.data.finish().await? {
            commit.files.push(&Action::Add(add))?;
            added += 1;
        }
        self.vectors.write(&log.storage, &log.root).await?;
        for (add, _) in &gone {
            commit.files.push(&Action::Remove(add.remove(warehouse.now(), true)))?;
        }

        let is_merge = commit.info.text("operation") == Some("MERGE");
        for (name, name_in_merge, value) in [
            ("numDeletedRows", "numTargetRowsDeleted", counts.deleted),
            ("numUpdatedRows", "numTargetRowsUpdated", counts.updated),
            ("numInsertedRows", "numTargetRowsInserted", counts.inserted),
            ("numCopiedRows", "numTargetRowsCopied", copied),
            ("numAddedFiles", "numTargetFilesAdded", added),
            ("numRemovedFiles", "numTargetFilesRemoved", gone.len() as u64 - with_vectors),
            ("numDeletionVectorsAdded", "numTargetDeletionVectorsAdded", with_vectors),
            ("numAddedChangeFiles", "numTargetChangeFilesAdded", change_files),
        ] {
            commit.metric(if is_merge { name_in_merge } else { name }, value);
        }
        Ok(())
    }

    /// Only for files that no commit can name. They are only litter, so this may fail.
    pub async fn discard(self) {
        self.data.discard().await;
        if let Some(changes) = self.changes {
            changes.discard().await;
        }
        let vectors = self.vectors.location(self.table.root());
        _ = self.table.log.storage.delete(vectors.into_iter().collect()).await;
    }
}

fn labelled(rows: &RecordBatch, change_type: &str) -> Result<RecordBatch> {
    let labels = StringArray::from_iter_values(std::iter::repeat_n(change_type, rows.num_rows()));
    extended(rows, &[Arc::new(labels)])
}

/// A writer takes columns by position, so the new ones need no names.
fn extended(rows: &RecordBatch, more: &[ArrayRef]) -> Result<RecordBatch> {
    let columns = [rows.columns(), more].concat();
    let fields: Vec<_> =
        columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}
