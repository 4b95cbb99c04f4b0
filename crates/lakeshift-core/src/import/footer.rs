//! What a Parquet file's footer says about its columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, TimeUnit};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use parquet::basic::{Compression, ConvertedType, LogicalType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::delta::parquet_file::{ParquetBuilder, ParquetFile, calendar, map_leaves, was_recounted};
use crate::error::{Error, ErrorClass, Result, error};
use crate::storage::{CONCURRENCY, Location, Storage};

/// Files that have the same one are treated alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    /// As Arrow reads them.
    pub stored: Fields,
    /// With the types that the values are to have.
    pub meant: Fields,
    /// Whether Spark or delta-rs would fail on the file or misread it, whatever the table's types.
    pub is_odd: bool,
}

impl Layout {
    pub fn of(file: &ParquetBuilder) -> Self {
        let (footer, stored) = (file.metadata(), file.schema().fields().clone());
        let (leaves, mut is_odd) = (footer.file_metadata().schema_descr().columns(), was_recounted(footer));
        let meant = map_leaves(&stored, &mut |index, data_type| {
            let leaf = &leaves[index];
            is_odd |= matches!(leaf.logical_type_ref(), Some(LogicalType::Uuid))
                || chunks(footer, index).any(|chunk| matches!(chunk.compression(), Compression::BROTLI(_)))
                // INT96 has no statistics, so that each old file would count.
                || (leaf.physical_type() != Type::INT96 && calendar::moves_values(footer, index));
            match data_type {
                DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                    DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
                }
                DataType::UInt64 if chunks(footer, index).all(fits_a_long) => DataType::Int64,
                DataType::UInt64 => DataType::Decimal128(20, 0),
                DataType::Binary if leaf.converted_type() == ConvertedType::ENUM => DataType::Utf8,
                DataType::Binary if matches!(leaf.logical_type_ref(), Some(LogicalType::Enum)) => {
                    DataType::Utf8
                }
                other => other.clone(),
            }
        });
        Self { stored, meant, is_odd }
    }
}

/// For each leaf, whether the file may have a value there.
pub(super) fn has_values(footer: &ParquetMetaData) -> Vec<bool> {
    let leaves = 0..footer.file_metadata().schema_descr().num_columns();
    leaves.map(|leaf| !chunks(footer, leaf).all(has_only_nulls)).collect()
}

fn has_only_nulls(chunk: &ColumnChunkMetaData) -> bool {
    chunk.statistics().and_then(Statistics::null_count_opt).unwrap_or(0) == chunk.num_values().unsigned_abs()
}

fn chunks(footer: &ParquetMetaData, leaf: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
    footer.row_groups().iter().map(move |group| group.column(leaf))
}

/// The bounds of an unsigned column are stored as signed numbers.
fn fits_a_long(chunk: &ColumnChunkMetaData) -> bool {
    let Some(Statistics::Int64(bounds)) = chunk.statistics() else { return chunk.num_values() == 0 };
    has_only_nulls(chunk)
        || [bounds.min_opt(), bounds.max_opt()].iter().all(|bound| bound.is_some_and(|bound| *bound >= 0))
}

/// What `describe` makes of each file, in their order. Decoding a footer takes longer than fetching a local one, so
/// each is a task of its own.
pub(super) fn read_all<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
    storage: &Arc<Storage>,
    files: Vec<(Location, u64)>,
    describe: impl Fn(Location, u64, ParquetBuilder) -> F + Clone + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let storage = storage.clone();
    let read = move |(location, size): (Location, u64)| {
        let (storage, describe) = (storage.clone(), describe.clone());
        in_task(async move {
            let file = ParquetFile::open(&storage, &location, size).await?;
            describe(location, size, file).await
        })
    };
    stream::iter(files).map(read).buffered(CONCURRENCY).boxed()
}

/// Lets `work` have another core. It stops when nobody waits for it.
pub(super) fn in_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    Box::pin(async move {
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(work);
        let outcome = tasks.join_next().await.and_then(Result::ok);
        // Parquet's decoders trust their input in places.
        outcome.unwrap_or_else(|| Err(error!(DamagedFile, "A Parquet file cannot be decoded.")))
    })
}

pub(super) fn not_parquet(error: Error) -> Error {
    match error.class() {
        ErrorClass::DamagedFile => error
            .into_class(ErrorClass::InvalidParquetSource)
            .note("If it is not data, move it away or start its name with an underscore."),
        _ => error,
    }
}
