//! A Parquet file, a data file or a checkpoint: opens one with the types that Delta means, and sets up a new one.

pub mod calendar;
pub(crate) mod leaves;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, KeyValue, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader,
};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use super::Properties;
use crate::error::{Error, Result, bail, error};
use crate::storage::{Location, Storage};

/// Enough for most footers, and for the whole of a small file, in one request.
const FOOTER_GUESS: u64 = 64 << 10;

/// Only ever in a footer in memory.
const RECOUNTED: &str = "lakeshift.recounted";

#[derive(Clone)]
pub struct ParquetFile {
    storage: Arc<Storage>,
    location: Location,
    size: u64,
    /// The end of the file, which the first request fetched.
    tail: Bytes,
    /// The bytes that it and its clones have fetched besides.
    pub fetched: Arc<AtomicU64>,
}

pub type ParquetBuilder = ParquetRecordBatchStreamBuilder<ParquetFile>;

impl ParquetFile {
    pub async fn open(storage: &Arc<Storage>, location: &Location, size: u64) -> Result<ParquetBuilder> {
        let (file, footer) = Self::with_footer(storage, location, size).await?;
        Ok(ParquetBuilder::new_with_metadata(file, footer))
    }

    pub async fn with_footer(
        storage: &Arc<Storage>,
        location: &Location,
        size: u64,
    ) -> Result<(Self, ArrowReaderMetadata)> {
        let range = size.saturating_sub(FOOTER_GUESS)..size;
        let tail = match storage.read_ranges(location, std::slice::from_ref(&range)).await {
            Ok(mut parts) => parts.pop().filter(|tail| tail.len() as u64 == range.end - range.start),
            Err(error) => match storage.head(location).await {
                Ok(Some(file)) if file.size != size => None,
                _ => return Err(error),
            },
        };
        let Some(tail) = tail else {
            bail!(DamagedFile, "The file {location} does not have the {size} bytes that the log says.");
        };
        let mut file = Self {
            storage: storage.clone(),
            location: location.clone(),
            size,
            tail,
            fetched: Arc::default(),
        };
        // A writer's embedded Arrow schema would bring dictionaries and views, which Delta does not know.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata =
            ArrowReaderMetadata::load_async(&mut file, options).await.and_then(int96_as_microseconds);
        Ok((file, metadata.map_err(|error| unreadable(location, error))?))
    }

    /// The footer with the bounds and the places of the pages, where the file has them.
    pub async fn with_page_index(
        &mut self,
        footer: &ArrowReaderMetadata,
    ) -> Result<ArrowReaderMetadata, ParquetError> {
        let mut reader = ParquetMetaDataReader::new_with_metadata(footer.metadata().as_ref().clone())
            .with_page_index_policy(PageIndexPolicy::Optional);
        reader.load_page_index(self).await?;
        ArrowReaderMetadata::try_new(
            reader.finish()?.into(),
            ArrowReaderOptions::new().with_schema(footer.schema().clone()),
        )
    }

    fn cached(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.size - self.tail.len() as u64)?;
        (range.start <= range.end && range.end <= self.size)
            .then(|| self.tail.slice(start as usize..(start + range.end - range.start) as usize))
    }
}

impl AsyncFileReader for ParquetFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.get_byte_ranges(vec![range]).map(|parts| Ok(parts?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move {
            if let Some(parts) = ranges.iter().map(|range| self.cached(range)).collect() {
                return Ok(parts);
            }
            self.fetched.fetch_add(
                ranges.iter().map(|range| range.end.saturating_sub(range.start)).sum(),
                Ordering::Relaxed,
            );
            let parts = self.storage.read_ranges(&self.location, &ranges).await;
            parts.map_err(|e| ParquetError::External(e.into()))
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let size = self.size;
        async move { Ok(Arc::new(recounted(ParquetMetaDataReader::new().load_and_finish(self, size).await?)?)) }
            .boxed()
    }
}

/// What all Parquet files that we write for a table have in common.
pub(crate) fn writer_properties(table: &Properties) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(table.compression())
        .set_key_value_metadata(Some(vec![calendar::footer_entry()]))
}

/// Some writers get a file's number of rows wrong. Other readers go by its row groups, but Arrow's would read no row
/// of a file that counts none.
fn recounted(footer: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let rows = footer.row_groups().iter().try_fold(0_i64, |sum, group| {
        let mut flat = group.columns().iter().filter(|chunk| chunk.column_descr().max_rep_level() == 0);
        let is_sound = group.num_rows() >= 0 && flat.all(|chunk| chunk.num_values() <= group.num_rows());
        sum.checked_add(group.num_rows()).filter(|_| is_sound)
    });
    let rows = rows.ok_or_else(|| ParquetError::General("a row group's count of rows is wrong".into()))?;
    let file = footer.file_metadata();
    if rows == file.num_rows() {
        return Ok(footer);
    }
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        Some(
            file.key_value_metadata()
                .into_iter()
                .flatten()
                .cloned()
                .chain([KeyValue::new(RECOUNTED.into(), None)])
                .collect(),
        ),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, footer.row_groups().to_vec()))
}

/// Whether the file itself has another number of rows than its footer now says.
pub(crate) fn was_recounted(footer: &ParquetMetaData) -> bool {
    footer.file_metadata().key_value_metadata().into_iter().flatten().any(|entry| entry.key == RECOUNTED)
}

/// Gives each of a file's leaf columns the type that `change` has for its index and its old type.
pub(crate) fn map_leaves(fields: &Fields, change: &mut dyn FnMut(usize, &DataType) -> DataType) -> Fields {
    fn convert(field: &FieldRef, change: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(children) => {
                DataType::Struct(children.iter().map(|child| convert(child, change)).collect())
            }
            DataType::List(item) => DataType::List(convert(item, change)),
            DataType::Map(entries, sorted) => DataType::Map(convert(entries, change), *sorted),
            leaf => change(leaf),
        };
        Arc::new(field.as_ref().clone().with_data_type(data_type))
    }
    let mut indices = 0..;
    let mut numbered = |leaf: &DataType| change(indices.next().unwrap_or_default(), leaf);
    fields.iter().map(|field| convert(field, &mut numbered)).collect()
}

/// Spark's INT96 timestamps are read as nanoseconds by default, which silently overflow outside 1677 to 2262.
fn int96_as_microseconds(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let leaves = metadata.parquet_schema().columns();
    if leaves.iter().all(|leaf| leaf.physical_type() != Type::INT96) {
        return Ok(metadata);
    }
    let fields =
        map_leaves(metadata.schema().fields(), &mut |index, data_type| match leaves[index].physical_type() {
            Type::INT96 => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => data_type.clone(),
        });
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

pub fn unreadable(location: &Location, error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::within(&error)
        .unwrap_or_else(|| error!(DamagedFile, "Cannot read {location}: {error}.").caused_by(error))
}
