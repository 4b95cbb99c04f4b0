//! `INSERT INTO` and `INSERT OVERWRITE`.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;

use super::RowStream;
use crate::copy::Tally;
use crate::delta::definition::identity::Marks;
use crate::delta::log::stats;
use crate::delta::{Access, Action, Add, Column, Commit, DataWriter, Snapshot};
use crate::error::{ErrorClass, Result};
use crate::table::{FileFilter, Reads, Table};
use crate::warehouse::Warehouse;
use crate::zone::Zone;

#[derive(Clone, Debug, PartialEq)]
pub enum InsertMode {
    /// `blind` unless the rows were worked out from the table itself.
    Append {
        blind: bool,
    },
    Overwrite {
        partitions: Partitions,
        reads_table: bool,
    },
}

/// The partitions that an overwrite replaces.
#[derive(Clone, Debug, PartialEq)]
pub enum Partitions {
    /// Those that have these values, one each. With none, that is every row.
    Static(Vec<(Column, ArrayRef)>),
    /// Those that get a new row.
    Dynamic,
}

impl Warehouse {
    /// Returns the number of rows written. `marks` has the identity values that went into them.
    pub async fn insert(
        &self,
        table: Table,
        mode: InsertMode,
        rows: RowStream,
        marks: &Marks,
    ) -> Result<u64> {
        let snapshot = table.snapshot.clone();
        table.check(Access::WriteRows)?;
        let appends = matches!(mode, InsertMode::Append { .. });
        if !appends {
            table.check_may_remove_rows()?;
        }
        let mut commit = self.new_commit("WRITE");
        commit.parameter("mode", if appends { "Append" } else { "Overwrite" });
        commit.parameter("partitionBy", serde_json::json!(snapshot.definition.metadata.partition_columns));
        let mut writer = DataWriter::new(&snapshot.log, &snapshot.definition, Some(&snapshot), &[])?;
        let result = async {
            let count = write_rows(&mut writer, rows, &mut commit).await?;
            let reads = match mode {
                InsertMode::Append { blind } => {
                    commit.record("isBlindAppend", blind);
                    if blind { Reads::Nothing } else { Reads::Everything }
                }
                InsertMode::Overwrite { partitions, reads_table } => {
                    let everything = reads_table || partitions == Partitions::Static(Vec::new());
                    let replaced = partitions.files(&snapshot, &commit)?;
                    let reads = self.remove_files(&snapshot, replaced, &mut commit).await?;
                    if everything { Reads::Everything } else { reads }
                }
            };
            commit.definition = marks.recorded_in(&snapshot.definition)?;
            if !commit.files.is_empty() {
                table.commit(self, commit, &reads).await?;
            }
            Ok(count)
        };
        let result = result.await;
        discard_unless_committed(writer, &result).await;
        result
    }

    async fn remove_files(
        &self,
        table: &Snapshot,
        replaced: FileFilter,
        commit: &mut Commit,
    ) -> Result<Reads> {
        let (mut files, mut removed) = (table.files(), HashSet::new());
        while let Some(adds) = files.next().await? {
            for add in adds {
                if replaced(&add)? {
                    removed.insert(add.key());
                    commit.files.push(&Action::Remove(add.remove(self.now(), true)))?;
                }
            }
        }
        commit.metric("numRemovedFiles", removed.len() as u64);
        Ok(Reads::Some { files: removed, could_match: replaced })
    }
}

impl Partitions {
    /// Tells the files in these partitions, given a commit with the new ones. It goes by values, since writers
    /// spell one value in several ways.
    fn files(self, table: &Snapshot, written: &Commit) -> Result<FileFilter> {
        let zone = table.log.zone;
        if let Self::Static(values) = self {
            return Ok(Box::new(move |add| {
                values.iter().try_fold(true, |all, (column, value)| {
                    Ok(all && partition_value(add, column, zone)?.as_ref() == value.as_ref())
                })
            }));
        }
        let mut columns = table.definition.schema()?.columns;
        columns.retain(|column| column.is_partition);
        let types = columns.iter().map(|column| SortField::new(column.logical.data_type().clone()));
        let converter = RowConverter::new(types.collect())?;
        let key = move |add: &Add| -> Result<Vec<u8>> {
            let values = columns
                .iter()
                .map(|column| partition_value(add, column, zone))
                .collect::<Result<Vec<_>>>()?;
            Ok(converter.convert_columns(&values)?.iter().flat_map(|row| row.data()).copied().collect())
        };
        let mut keys = HashSet::new();
        for action in written.files.iter() {
            if let Action::Add(add) = action? {
                keys.insert(key(&add)?);
            }
        }
        Ok(Box::new(move |add| Ok(keys.contains(&key(add)?))))
    }
}

fn partition_value(add: &Add, column: &Column, zone: Zone) -> Result<ArrayRef> {
    column.lengths.pad(&stats::partition_values(std::iter::once(&add.partition_values), column, zone)?)
}

/// Writes the rows durably, adds their files to `commit`, and returns their number.
pub(super) async fn write_rows(
    writer: &mut DataWriter,
    mut rows: RowStream,
    commit: &mut Commit,
) -> Result<u64> {
    let (mut count, mut files) = (0, Tally::default());
    while let Some(batch) = rows.try_next().await? {
        count += batch.num_rows() as u64;
        writer.write(&batch).await?;
    }
    for add in writer.finish().await? {
        files.count(add.size);
        commit.files.push(&Action::Add(add))?;
    }
    commit.metric("numFiles", files.files);
    commit.metric("numOutputRows", count);
    commit.metric("numOutputBytes", files.bytes);
    Ok(count)
}

/// Deletes the files of a statement that has certainly failed, and says whether it did.
pub(super) async fn discard_unless_committed<T>(writer: DataWriter, result: &Result<T>) -> bool {
    let failed = has_certainly_failed(result);
    if failed {
        writer.discard().await;
    }
    failed
}

/// Whether no commit can name the statement's files.
pub(super) fn has_certainly_failed<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.class() != ErrorClass::CommitOutcomeUnknown)
}
