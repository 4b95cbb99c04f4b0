//! The rows in which the base, the clone and the source differ, by file and position. No value is looked at yet.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use roaring::RoaringTreemap;

use crate::catalog::Catalog;
use crate::delta::schema::{ColumnMapping, row_checks};
use crate::delta::{Add, DataFile, Log, Output, Snapshot, TableSchema};
use crate::error::Result;
use crate::operations::RowStream;
use crate::operations::diff::{Files, read_in_parallel};
use crate::storage::{CONCURRENCY, Digest};

/// What has become of a row's place since the base. An update or a compaction removes one place and adds another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Its file is the source's, where the row is still live.
    RemovedByClone,
    /// Its file is the clone's.
    RemovedBySource,
    RemovedByBoth,
    AddedByClone,
    AddedBySource,
}

/// Some live rows of one file.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub role: Role,
    pub log: Log,
    pub add: Add,
    pub rows: RoaringTreemap,
    /// The number of the file's rows, and of its live ones.
    pub stored: u64,
    pub live: u64,
    /// The top-level columns in the file that keep row ids.
    pub id_columns: Vec<String>,
}

impl Part {
    /// All live rows of a file.
    async fn open(log: &Log, add: Add, role: Role) -> Result<Self> {
        let (file, mut rows) = (DataFile::open(log, &add, ColumnMapping::None).await?, RoaringTreemap::new());
        rows.insert_range(0..file.row_count());
        rows -= file.deleted();
        let names = file.parquet.schema().fields().iter().map(|field| field.name());
        let id_columns = names.filter(|name| name.starts_with("_row-id-col")).cloned().collect();
        Ok(Self { role, log: log.clone(), add, stored: file.row_count(), live: rows.len(), rows, id_columns })
    }

    pub fn with(&self, rows: RoaringTreemap) -> Self {
        Self { rows, ..self.clone() }
    }

    /// The rows as `schema` reads them, followed by `more`.
    pub fn read(self, schema: &TableSchema, more: Option<Output>) -> RowStream {
        let outputs = Vec::from_iter(schema.columns.iter().cloned().map(Output::Column).chain(more));
        let mapping = schema.mapping;
        let open = async move {
            DataFile::open(&self.log, &self.add, mapping).await?.only(&self.rows).read_all(&outputs)
        };
        stream::once(open).try_flatten().boxed()
    }
}

pub(super) async fn whole(table: &Snapshot, adds: Vec<Add>, role: Role) -> Result<Vec<Part>> {
    stream::iter(adds).map(|add| Part::open(&table.log, add, role)).buffered(CONCURRENCY).try_collect().await
}

pub(super) async fn all(table: &Snapshot, role: Role) -> Result<Vec<Part>> {
    let (mut parts, mut files) = (Vec::new(), table.files());
    while let Some(adds) = files.next().await? {
        parts.extend(whole(table, adds, role).await?);
    }
    Ok(parts)
}

/// Whether two versions of one table have other files or deletion vectors.
pub(super) async fn have_changed(catalog: &Catalog, versions: [&Snapshot; 2]) -> Result<bool> {
    if versions[0].version == versions[1].version {
        return Ok(false);
    }
    let Files { own, shared } = Files::of(catalog, versions).await?;
    Ok(own.iter().any(|adds| !adds.is_empty()) || shared.iter().any(|[old, new]| vector(old) != vector(new)))
}

fn vector(add: &Add) -> Digest {
    Digest::of(&add.deletion_vector.as_ref().map(|vector| vector.unique_id()))
}

pub(super) async fn between(catalog: &Catalog, [base, clone, source]: [&Snapshot; 3]) -> Result<Vec<Part>> {
    let (mut parts, mut by_key) = (Vec::new(), IndexMap::<_, (Add, [Option<Add>; 2])>::new());
    for (index, (side, role)) in
        [(clone, Role::AddedByClone), (source, Role::AddedBySource)].into_iter().enumerate()
    {
        let Files { own: [gone, added], shared } = Files::of(catalog, [base, side]).await?;
        parts.extend(whole(side, added, role).await?);
        let shared = shared.into_iter().map(|[old, new]| (old, Some(new)));
        for (old, new) in shared.chain(gone.into_iter().map(|old| (old, None))) {
            by_key.entry(old.key()).or_insert((old, [None, None])).1[index] = new;
        }
    }
    let logs = [base, clone, source].map(|side| &side.log);
    let files = Vec::from_iter(by_key.into_values());
    let split = stream::iter(files).map(|(old, new)| split(logs, old, new)).buffered(CONCURRENCY);
    parts.extend(split.try_concat().await?);
    parts.retain(|part| !part.rows.is_empty());
    Ok(parts)
}

/// One file of the base, and the same file in the clone and in the source. Rows are read from a table that still has
/// them, since a `VACUUM` may have taken the base's copy.
async fn split(logs: [&Log; 3], base: Add, [clone, source]: [Option<Add>; 2]) -> Result<Vec<Part>> {
    if let (Some(clone), Some(source)) = (&clone, &source)
        && vector(clone) == vector(&base)
        && (vector(source) == vector(&base)
            || source.deleted_rows(logs[2]).await? == base.deleted_rows(logs[0]).await?)
    {
        return Ok(Vec::new());
    }
    let open = async |index: usize, add: Option<Add>, role| match add {
        Some(add) => Part::open(logs[index], add, role).await.map(Some),
        None => Ok(None),
    };
    let (clone, source) =
        (open(1, clone, Role::AddedByClone).await?, open(2, source, Role::AddedBySource).await?);
    let Some(known) = clone.as_ref().or(source.as_ref()) else {
        return Ok(vec![Part::open(logs[0], base, Role::RemovedByBoth).await?]);
    };
    let mut was = RoaringTreemap::new();
    was.insert_range(0..known.stored);
    was -= base.deleted_rows(logs[0]).await?;
    let [in_clone, in_source] =
        [&clone, &source].map(|side| side.as_ref().map(|side| side.rows.clone()).unwrap_or_default());
    let mut parts = Vec::new();
    for (side, other, role) in
        [(&clone, &in_source, Role::RemovedBySource), (&source, &in_clone, Role::RemovedByClone)]
    {
        if let Some(side) = side {
            parts.extend([
                side.with(&side.rows - &was),
                Part { role, ..side.with(&(&side.rows & &was) - other) },
            ]);
        }
    }
    let add = Add { deletion_vector: None, ..known.add.clone() };
    parts.push(Part { role: Role::RemovedByBoth, add, ..known.with(was - in_clone - in_source) });
    Ok(parts)
}

/// The rows of `parts` as a query would see them. The stream fails at a null or a length that `schema` forbids.
pub(super) fn checked_rows(parts: Vec<Part>, schema: TableSchema) -> RowStream {
    read_in_parallel(parts.into_iter().map(move |part| {
        let (rows, schema) = (part.read(&schema, None), schema.clone());
        let check = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let padded = schema.padded(batch.columns())?;
            row_checks::check_rows(&schema, &padded)?;
            Ok(RecordBatch::try_new(batch.schema(), padded)?)
        };
        rows.map(check).boxed()
    }))
}
