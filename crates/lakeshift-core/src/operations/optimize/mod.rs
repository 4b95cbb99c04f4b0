//! `OPTIMIZE`: rewrites small files as large ones, or along a Z-curve for `ZORDER BY` and clustering. It changes no row.

mod zorder;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use self::zorder::{Curve, Key};
use super::clustering::clustering_columns;
use super::insert::discard_unless_committed;
use super::{RowStream, Sorter};
use crate::copy::Tally;
use crate::delta::{Access, Action, Add, DataFile, DataWriter, Output, Snapshot, StringMap};
use crate::error::{Result, bail};
use crate::table::{FileFilter, Reads, Table};
use crate::warehouse::Warehouse;

const READ_AHEAD: usize = 8;

/// Marks the files that we have clustered. Spark's own follow another curve, so each leaves the other's alone.
const CLUSTERING_PROVIDER: &str = "lakeshift";

pub struct Optimize {
    /// Chooses the partitions.
    pub filter: Option<(String, FileFilter)>,
    /// Without one, files are only compacted.
    pub order: Option<(Order, Sorter)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// By the columns with these names.
    ZOrder(Vec<String>),
    /// By the table's clustering columns. `full` takes the files that are clustered already too.
    Clustering { full: bool },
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
        let order = request.order.as_ref().map(|(order, _)| order);
        let (clustering, clusters) =
            (clustering_columns(&snapshot)?, matches!(order, Some(Order::Clustering { .. })));
        let keys = match order {
            None => Vec::new(),
            Some(Order::ZOrder(names)) if clustering.is_empty() => {
                names.iter().map(|name| vec![name.clone()]).collect()
            }
            Some(Order::ZOrder(_)) => bail!(
                InvalidArgument,
                "{table} has clustering columns, which ZORDER BY would work against. OPTIMIZE alone clusters its files."
            ),
            Some(Order::Clustering { .. }) if clustering.is_empty() => bail!(
                InvalidArgument,
                "{table} has no clustering columns for OPTIMIZE FULL. Choose some with ALTER TABLE … CLUSTER BY."
            ),
            Some(Order::Clustering { .. }) => clustering,
        };
        let mut metrics = OptimizeMetrics::default();
        let partitions = choose(&snapshot, &request, &mut metrics).await?;
        if partitions.is_empty() {
            return Ok(metrics);
        }

        let (schema, whole_row) = (definition.schema()?, definition.whole_row()?);
        let mut commit = self.new_commit("OPTIMIZE");
        let names: Vec<_> = keys.iter().map(|path| path.join(".")).collect();
        commit.parameter(if clusters { "clusterBy" } else { "zOrderBy" }, serde_json::json!(names));
        let keys = keys.iter().map(|path| Key::at(&schema, path)).collect::<Result<Vec<_>>>()?;
        let predicate = request.filter.as_ref().map(|(text, _)| text);
        commit.parameter("predicate", serde_json::json!(predicate.as_slice()));
        commit.record("isolationLevel", "SnapshotIsolation");
        let mut writer =
            DataWriter::new(&snapshot.log, definition, Some(&snapshot), &definition.row_tracking_fields())?;
        let result = async {
            for (values, files) in &partitions {
                let mut rows = read(&snapshot, files, whole_row.clone())?;
                if let Some((_, sorter)) = &request.order {
                    let columns = keys.iter().map(|key| whole_row[key.column].clone()).collect();
                    let curve = Curve::fit(&keys, read(&snapshot, files, columns)?).await?;
                    rows = curve.sort(&whole_row, rows, sorter)?;
                }
                while let Some(batch) = rows.try_next().await? {
                    writer.copy(&batch, values).await?;
                }
                writer.close_files().await?;
            }
            for add in writer.finish().await? {
                metrics.added.count(add.size);
                let clustering_provider = clusters.then(|| CLUSTERING_PROVIDER.to_owned());
                commit.files.push(&Action::Add(Add { data_change: false, clustering_provider, ..add }))?;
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
    let order = request.order.as_ref().map(|(order, _)| order);
    let (mut partitions, mut live) = (BTreeMap::<_, Vec<_>>::new(), table.files());
    while let Some(adds) = live.next().await? {
        for add in adds {
            if let Some((_, filter)) = &request.filter
                && !filter(&add)?
            {
                continue;
            }
            metrics.considered += 1;
            // The protocol leaves a clustered file to whatever clustered it, unless the user asks otherwise.
            let may_take =
                add.clustering_provider.as_ref().is_none_or(|provider| provider == CLUSTERING_PROVIDER);
            let is_untidy = add.size < large || add.deletion_vector.is_some();
            let wanted = match order {
                None => may_take && is_untidy,
                Some(Order::ZOrder(_)) => may_take,
                Some(Order::Clustering { full }) => {
                    *full || add.clustering_provider.is_none() || (may_take && is_untidy)
                }
            };
            if wanted {
                partitions.entry(add.partition_values.clone()).or_default().push(add);
            }
        }
    }
    partitions.retain(|_, files| match order {
        None => files.len() > 1 || files[0].deletion_vector.is_some(),
        // Small files that are clustered only go along with others, so that a second run finds nothing to do.
        Some(Order::Clustering { full: false }) => {
            files.iter().any(|add| add.clustering_provider.is_none() || add.deletion_vector.is_some())
        }
        Some(Order::ZOrder(_) | Order::Clustering { full: true }) => true,
    });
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
