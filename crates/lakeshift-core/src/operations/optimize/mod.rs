//! `OPTIMIZE`: rewrites small files as large ones, or in Z-order. It changes no row.

mod zorder;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use self::zorder::Curve;
use super::RowStream;
use super::insert::discard_unless_committed;
use crate::copy::Tally;
use crate::delta::{Access, Action, Add, DataFile, DataWriter, Output, Snapshot, StringMap};
use crate::error::{Result, bail};
use crate::table::{FileFilter, Reads, Table};
use crate::warehouse::Warehouse;

const READ_AHEAD: usize = 8;

/// Sorts rows by their last column, however many there are.
pub type Sorter = fn(arrow::datatypes::SchemaRef, RowStream) -> Result<RowStream>;

pub struct Optimize {
    /// Chooses the partitions.
    pub filter: Option<(String, FileFilter)>,
    /// The indices of the columns to order by, and how to sort.
    pub zorder: Option<(Vec<usize>, Sorter)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct OptimizeMetrics {
    pub added: Tally,
    pub removed: Tally,
    pub partitions: u64,
    pub considered: u64,
}

impl Warehouse {
    pub async fn optimize(&self, table: Table, request: Optimize) -> Result<OptimizeMetrics> {
        table.check(Access::WriteRows)?;
        let snapshot = table.snapshot.clone();
        let definition = &snapshot.definition;
        if request.zorder.is_some() && !snapshot.clustering_columns().is_empty() {
            bail!(
                InvalidArgument,
                "{table} has clustering columns, which ZORDER BY would work against. OPTIMIZE alone compacts its files."
            );
        }
        let mut metrics = OptimizeMetrics::default();
        let partitions = choose(&snapshot, &request, &mut metrics).await?;
        if partitions.is_empty() {
            return Ok(metrics);
        }

        let (schema, whole_row) = (definition.schema()?, definition.whole_row()?);
        let mut commit = self.new_commit("OPTIMIZE");
        let names =
            request.zorder.iter().flat_map(|(columns, _)| columns).map(|index| schema.columns[*index].name());
        commit.parameter("zOrderBy", serde_json::json!(names.collect::<Vec<_>>()));
        let predicate = request.filter.as_ref().map(|(text, _)| text);
        commit.parameter("predicate", serde_json::json!(predicate.as_slice()));
        commit.record("isolationLevel", "SnapshotIsolation");
        let mut writer =
            DataWriter::new(&snapshot.log, definition, Some(&snapshot), &definition.row_tracking_fields())?;
        let result = async {
            for (values, files) in &partitions {
                let mut rows = read(&snapshot, files, whole_row.clone())?;
                if let Some((columns, sorter)) = &request.zorder {
                    let keys = columns.iter().map(|index| whole_row[*index].clone()).collect();
                    let curve = Curve::fit(columns, read(&snapshot, files, keys)?).await?;
                    rows = curve.sort(&whole_row, rows, sorter)?;
                }
                while let Some(batch) = rows.try_next().await? {
                    writer.copy(&batch, values).await?;
                }
                writer.close_files().await?;
            }
            for add in writer.finish().await? {
                metrics.added.count(add.size);
                commit.files.push(&Action::Add(Add { data_change: false, ..add }))?;
            }
            for add in partitions.values().flatten() {
                metrics.removed.count(add.size);
                commit.files.push(&Action::Remove(add.remove(self.now(), false)))?;
            }
            metrics.partitions = partitions.len() as u64;
            commit.metric("numAddedFiles", metrics.added.files);
            commit.metric("numAddedBytes", metrics.added.bytes);
            commit.metric("numRemovedFiles", metrics.removed.files);
            commit.metric("numRemovedBytes", metrics.removed.bytes);
            // Rows that arrive meanwhile are no concern of a compaction.
            let files = partitions.values().flatten().map(Add::key).collect();
            table.commit(self, commit, &Reads::Some { files, could_match: Box::new(|_| Ok(false)) }).await
        };
        let result = result.await;
        discard_unless_committed(writer, &result).await;
        result.map(|_| metrics)
    }
}

/// The files to rewrite, by partition, oldest first.
async fn choose(
    table: &Snapshot,
    request: &Optimize,
    metrics: &mut OptimizeMetrics,
) -> Result<BTreeMap<StringMap, Vec<Add>>> {
    // A writer stops near the target, so a file somewhat below it is as good as it gets.
    let large = table.properties().target_file_size() / 4 * 3;
    let (mut partitions, mut live) = (BTreeMap::<_, Vec<_>>::new(), table.files());
    while let Some(adds) = live.next().await? {
        for add in adds {
            if let Some((_, filter)) = &request.filter
                && !filter(&add)?
            {
                continue;
            }
            metrics.considered += 1;
            // The protocol leaves a clustered file to whatever clustered it.
            let wanted = request.zorder.is_some() || add.size < large || add.deletion_vector.is_some();
            if wanted && add.clustering_provider.is_none() {
                partitions.entry(add.partition_values.clone()).or_default().push(add);
            }
        }
    }
    partitions
        .retain(|_, files| request.zorder.is_some() || files.len() > 1 || files[0].deletion_vector.is_some());
    partitions.values_mut().for_each(|files| files.sort_by_key(|add| add.modification_time));
    Ok(partitions)
}

fn read(table: &Snapshot, files: &[Add], outputs: Vec<Output>) -> Result<RowStream> {
    let (log, mapping, outputs) = (table.log.clone(), table.definition.schema()?.mapping, Arc::new(outputs));
    let open = move |add: Add| {
        let (log, outputs) = (log.clone(), outputs.clone());
        async move { DataFile::open(&log, &add, mapping).await?.read_all(&outputs) }
    };
    Ok(futures::stream::iter(files.to_vec()).map(open).buffered(READ_AHEAD).try_flatten().boxed())
}
