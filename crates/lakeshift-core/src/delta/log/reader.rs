//! Reads the actions of one commit or checkpoint file, a batch at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{EncoderOptions, make_encoder};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowPredicateFn, ArrowReaderBuilder, ArrowReaderMetadata, ArrowReaderOptions,
    ParquetRecordBatchReaderBuilder, RowFilter,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;

use crate::delta::parquet_file::{ParquetFile, unreadable};
use crate::delta::{Action, Add, StringMap};
use crate::error::{Error, Result, bail, error};
use crate::storage::{ByteStream, FileInfo, Location, LogPath, Storage, missing};

/// The longest line of a commit that is read.
pub(crate) const LONGEST_ENTRY: usize = 64 << 20;

/// A row group is fetched whole, and some writers put a million actions in one. A checkpoint with a larger one than
/// this goes to a temporary file, which is read a page at a time.
const LARGEST_ROW_GROUP: i64 = 16 << 20;

/// Which actions the caller needs. It may get others too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Everything but file actions.
    State,
    /// File actions, less the tombstones of a checkpoint, which cancel no add.
    LiveFiles,
    AllFiles,
}

/// Chooses files by their paths, as the log spells them.
pub type PathFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

pub struct ActionReader {
    file: Location,
    source: Source,
}

enum Source {
    Json(JsonLines),
    Parquet(BoxStream<'static, Result<RecordBatch, ParquetError>>),
}

impl ActionReader {
    pub fn json(file: &FileInfo, bytes: ByteStream, wanted: Wanted) -> Self {
        let lines = JsonLines { bytes: Some(bytes), partial: Vec::new(), wanted, count: 0 };
        Self { file: file.location.clone(), source: Source::Json(lines) }
    }

    pub async fn open(storage: &Arc<Storage>, file: &FileInfo, wanted: Wanted) -> Result<Self> {
        Self::open_some(storage, file, wanted, None).await
    }

    /// With `paths`, it may leave out the other adds of a checkpoint, and then decodes only their paths.
    pub async fn open_some(
        storage: &Arc<Storage>,
        file: &FileInfo,
        wanted: Wanted,
        paths: Option<&PathFilter>,
    ) -> Result<Self> {
        if file.location.name().ends_with(".json") {
            let (file, bytes) = storage.open(&file.location).await?.ok_or_else(|| missing(&file.location))?;
            return Ok(Self::json(&file, bytes, wanted));
        }
        let builder = ParquetFile::open(storage, &file.location, file.size).await?;
        let leaves = builder.parquet_schema().columns().iter().enumerate().filter(|(_, leaf)| {
            let path = leaf.path().parts();
            match (path[0].as_str(), path.get(1).map_or("", String::as_str)) {
                (_, "partitionValues_parsed") | ("remove", "stats" | "stats_parsed") => false,
                ("add", _) => wanted != Wanted::State,
                ("remove", _) => wanted == Wanted::AllFiles,
                ("protocol" | "metaData" | "txn" | "domainMetadata" | "sidecar", _) => {
                    wanted == Wanted::State
                }
                _ => false,
            }
        });
        let leaves: Vec<_> = leaves.map(|(index, _)| index).collect();
        // The state is a few rows among any number of files.
        let is_all_null = |group: &RowGroupMetaData, leaf: &usize| {
            let column = group.column(*leaf);
            let nulls = column.statistics().and_then(|statistics| statistics.null_count_opt());
            nulls.is_some_and(|nulls| i64::try_from(nulls) == Ok(column.num_values()))
        };
        let groups = builder.metadata().row_groups().iter().enumerate();
        let groups = groups.filter(|(_, group)| {
            wanted != Wanted::State || !leaves.iter().all(|leaf| is_all_null(group, leaf))
        });
        let (groups, sizes): (Vec<_>, Vec<_>) = groups
            .map(|(index, group)| {
                let sizes = leaves.iter().map(|leaf| group.column(*leaf).compressed_size());
                (index, sizes.fold(0, i64::saturating_add))
            })
            .unzip();
        let batches = if sizes.iter().all(|size| *size <= LARGEST_ROW_GROUP) {
            select(builder, groups, leaves, paths).build().map(StreamExt::boxed)
        } else {
            let copy = storage.download(file).await?;
            let options = ArrowReaderOptions::new().with_schema(builder.schema().clone());
            ArrowReaderMetadata::try_new(builder.metadata().clone(), options)
                .map(|metadata| ParquetRecordBatchReaderBuilder::new_with_metadata(copy, metadata))
                .and_then(|builder| select(builder, groups, leaves, paths).build())
                .map(|batches| futures::stream::iter(batches).err_into().boxed())
        };
        let source = Source::Parquet(batches.map_err(|error| unreadable(&file.location, error))?);
        Ok(Self { file: file.location.clone(), source })
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Action>>> {
        match &mut self.source {
            Source::Json(lines) => lines.next(&self.file).await,
            Source::Parquet(batches) => {
                let batch = batches.try_next().await.map_err(|e| unreadable(&self.file, e))?;
                let actions = batch.as_ref().map(checkpoint_rows).transpose();
                actions.map_err(|e| damaged(&self.file, &e).caused_by(e))
            }
        }
    }
}

fn select<T>(
    mut builder: ArrowReaderBuilder<T>,
    groups: Vec<usize>,
    leaves: Vec<usize>,
    paths: Option<&PathFilter>,
) -> ArrowReaderBuilder<T> {
    let path =
        builder.parquet_schema().columns().iter().position(|leaf| leaf.path().parts() == ["add", "path"]);
    if let (Some(wants), Some(path)) = (paths.cloned(), path) {
        let mask = ProjectionMask::leaves(builder.parquet_schema(), [path]);
        let chosen = ArrowPredicateFn::new(mask, move |adds: RecordBatch| {
            let paths = cast(adds.column(0).as_struct().column(0), &DataType::Utf8)?;
            Ok(BooleanArray::from_unary(paths.as_string::<i32>(), &*wants))
        });
        builder = builder.with_row_filter(RowFilter::new(vec![Box::new(chosen)]));
    }
    let mask = ProjectionMask::leaves(builder.parquet_schema(), leaves);
    builder.with_projection(mask).with_row_groups(groups).with_batch_size(4096)
}

struct JsonLines {
    bytes: Option<ByteStream>,
    /// The start of a line whose end is in a later chunk.
    partial: Vec<u8>,
    wanted: Wanted,
    count: usize,
}

impl JsonLines {
    async fn next(&mut self, file: &Location) -> Result<Option<Vec<Action>>> {
        let Some(bytes) = &mut self.bytes else { return Ok(None) };
        let complete = match bytes.try_next().await? {
            Some(chunk) => {
                let end = chunk.iter().rposition(|byte| *byte == b'\n');
                let complete = end.map_or(0, |end| self.partial.len() + end + 1);
                self.partial.extend_from_slice(&chunk);
                complete
            }
            None => {
                self.bytes = None;
                self.partial.len()
            }
        };
        if self.partial.len() - complete > LONGEST_ENTRY {
            bail!(
                LimitExceeded,
                "A line of {file} is longer than the {} MB that lakeshift reads.",
                LONGEST_ENTRY >> 20
            );
        }
        let mut actions = Vec::new();
        let text = std::str::from_utf8(&self.partial[..complete]).map_err(|error| damaged(file, error))?;
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            self.count += 1;
            let is_file =
                ["{\"add\":{", "{\"remove\":{", "{\"cdc\":{"].iter().any(|start| line.starts_with(start));
            // A last line that a crash cut short is always parsed, so that it is noticed.
            if self.wanted != Wanted::State || !is_file || self.bytes.is_none() {
                Action::parse(line.as_bytes(), &mut actions).map_err(|e| {
                    damaged(file, format_args!("entry {} is not an action ({e})", self.count)).caused_by(e)
                })?;
            }
        }
        self.partial.drain(..complete);
        if self.bytes.is_none() && self.count == 0 {
            return Err(damaged(file, "it is empty"));
        }
        Ok(Some(actions))
    }
}

fn damaged(file: &Location, cause: impl std::fmt::Display) -> Error {
    error!(DamagedLog, "The log file {file} is damaged: {cause}. Restore it from a backup.")
}

fn checkpoint_rows(batch: &RecordBatch) -> Result<Vec<Action>, ArrowError> {
    let mut actions = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if column.logical_null_count() == column.len() {
            continue;
        }
        match column.as_struct_opt().filter(|_| field.name() == "add") {
            Some(adds) => read_adds(adds, &mut actions)?,
            None => {
                for json in to_json(field, column, true)?.into_iter().flatten() {
                    let line = format!("{{\"{}\":{json}}}", field.name());
                    Action::parse(line.as_bytes(), &mut actions)
                        .map_err(|e| ArrowError::JsonError(e.to_string()))?;
                }
            }
        }
    }
    Ok(actions)
}

/// Adds are nearly all of a checkpoint, so they skip the detour through JSON.
fn read_adds(adds: &StructArray, actions: &mut Vec<Action>) -> Result<(), ArrowError> {
    let column = |name: &str, data_type: &DataType| match adds.column_by_name(name) {
        Some(column) => cast(column, data_type),
        None => Ok(arrow::array::new_null_array(data_type, adds.len())),
    };
    let [path, stats, provider] =
        ["path", "stats", "clusteringProvider"].map(|name| column(name, &DataType::Utf8));
    let (path, stats, provider) = (path?, stats?, provider?);
    let [size, time, row_id, row_version] =
        ["size", "modificationTime", "baseRowId", "defaultRowCommitVersion"]
            .map(|name| column(name, &DataType::Int64));
    let (size, time, row_id, row_version) = (size?, time?, row_id?, row_version?);
    let json = |name: &str, needed: bool| match adds.fields().find(name).filter(|_| needed) {
        Some((index, field)) => to_json(field, adds.column(index), false),
        None => Ok(Vec::new()),
    };
    let vectors = json("deletionVector", true)?;
    let mut parsed_stats = json("stats_parsed", stats.null_count() > adds.null_count())?;

    let text = |column: &ArrayRef, row| {
        column.is_valid(row).then(|| column.as_string::<i32>().value(row).to_owned())
    };
    let number =
        |column: &ArrayRef, row| column.is_valid(row).then(|| column.as_primitive::<Int64Type>().value(row));
    let (partition_values, tags) = (adds.column_by_name("partitionValues"), adds.column_by_name("tags"));
    let invalid = |what: &str| ArrowError::ParseError(format!("an add action has no valid {what}"));
    for row in (0..adds.len()).filter(|row| adds.is_valid(*row)) {
        let vector = vectors.get(row).and_then(Option::as_deref).map(serde_json::from_str).transpose();
        actions.push(Action::Add(Add {
            path: LogPath::verbatim(text(&path, row).ok_or_else(|| invalid("path"))?),
            partition_values: string_map(partition_values, row)?.unwrap_or_default(),
            size: number(&size, row).and_then(|size| size.try_into().ok()).ok_or_else(|| invalid("size"))?,
            modification_time: number(&time, row).unwrap_or(0),
            data_change: false,
            stats: text(&stats, row).or_else(|| parsed_stats.get_mut(row)?.take()),
            tags: string_map(tags, row)?,
            deletion_vector: vector.map_err(|_| invalid("deletion vector"))?,
            base_row_id: number(&row_id, row),
            default_row_commit_version: number(&row_version, row),
            clustering_provider: text(&provider, row),
        }));
    }
    Ok(())
}

fn string_map(column: Option<&ArrayRef>, row: usize) -> Result<Option<StringMap>, ArrowError> {
    let Some(column) = column.filter(|column| !column.data_type().is_null() && column.is_valid(row)) else {
        return Ok(None);
    };
    let invalid = || ArrowError::ParseError(format!("{} is not a map of strings", column.data_type()));
    let map = column.as_map_opt().ok_or_else(invalid)?;
    let keys = map.keys().as_string_opt::<i32>().ok_or_else(invalid)?;
    let values = map.values().as_string_opt::<i32>().ok_or_else(invalid)?;
    let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
    let entry = |i: usize| (keys.value(i).to_owned(), values.is_valid(i).then(|| values.value(i).to_owned()));
    Ok(Some(entries.map(entry).collect()))
}

fn to_json(
    field: &FieldRef,
    column: &ArrayRef,
    explicit_nulls: bool,
) -> Result<Vec<Option<String>>, ArrowError> {
    let options = EncoderOptions::default().with_explicit_nulls(explicit_nulls);
    let mut encoder = make_encoder(field, column, &options)?;
    let rows = (0..column.len()).map(|row| {
        (!encoder.is_null(row)).then(|| {
            let mut json = Vec::new();
            encoder.encode(row, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        })
    });
    Ok(rows.collect())
}
