//! `INSERT INTO` and `INSERT OVERWRITE`.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use futures::TryStreamExt;

use super::RowStream;
use crate::copy::Tally;
use crate::delta::log::stats;
use crate::delta::{Access, Action, Add, Column, Commit, DataWriter};
use crate::error::{ErrorClass, Result};
use crate::table::{Reads, Table};
use crate::warehouse::Warehouse;

#[derive(Clone, Debug, PartialEq)]
pub enum InsertMode {
    /// `blind` unless the rows were worked out from the table itself.
    Append { blind: bool },
    /// Replaces the partitions that have these values, one each. With none, it replaces every row.
    Overwrite { partition: Vec<(Column, ArrayRef)>, reads_table: bool },
}

impl Warehouse {
    /// Returns the number of rows written.
    pub async fn insert(&self, table: Table, mode: InsertMode, rows: RowStream) -> Result<u64> {
        let snapshot = &table.snapshot;
        table.check(Access::InsertRows)?;
        let mut commit = self.new_commit("WRITE");
        let appends = matches!(mode, InsertMode::Append { .. });
        commit.parameter("mode", if appends { "Append" } else { "Overwrite" });
        commit.parameter("partitionBy", serde_json::json!(snapshot.definition.metadata.partition_columns));
        let reads = match mode {
            InsertMode::Append { blind } => {
                commit.record("isBlindAppend", blind);
                if blind { Reads::Nothing } else { Reads::Everything }
            }
            InsertMode::Overwrite { partition, reads_table } => {
                table.check_may_remove_rows()?;
                let everything = reads_table || partition.is_empty();
                let zone = snapshot.log.zone;
                let in_partition = move |add: &Add| {
                    partition.iter().try_fold(true, |all, (column, value)| {
                        let stored =
                            stats::partition_values(std::iter::once(&add.partition_values), column, zone)?;
                        Ok(all && column.lengths.pad(&stored)?.as_ref() == value.as_ref())
                    })
                };
                let (mut files, mut removed) = (snapshot.files(), HashSet::new());
                while let Some(adds) = files.next().await? {
                    for add in adds {
                        if in_partition(&add)? {
                            removed.insert(add.key());
                            commit.files.push(&Action::Remove(add.remove(self.now(), true)))?;
                        }
                    }
                }
                commit.metric("numRemovedFiles", removed.len() as u64);
                if everything {
                    Reads::Everything
                } else {
                    Reads::Some { files: removed, could_match: Box::new(in_partition) }
                }
            }
        };
        let writer = DataWriter::new(&snapshot.log, &snapshot.definition, Some(snapshot), &[])?;
        write_and_commit(self, table, writer, rows, commit, &reads).await
    }
}

pub(super) async fn write_and_commit(
    warehouse: &Warehouse,
    table: Table,
    mut writer: DataWriter,
    rows: RowStream,
    mut commit: Commit,
    reads: &Reads,
) -> Result<u64> {
    let result = async {
        let rows = write_rows(&mut writer, rows, &mut commit).await?;
        if !commit.files.is_empty() || commit.definition.is_some() {
            table.commit(warehouse, commit, reads).await?;
        }
        Ok(rows)
    };
    let result = result.await;
    discard_unless_committed(writer, &result).await;
    result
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
