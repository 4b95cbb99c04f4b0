//! Writes rows into new data files. delta-rs encodes each file and its statistics; we split and name them.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use delta_kernel::table_properties::DataSkippingNumIndexedCols;
use deltalake::datafile::writer::{PartitionWriter, PartitionWriterConfig};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Type;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::change_feed::{CHANGE_DATA_FOLDER, change_type_field};
use super::float_stats::FloatStats;
use crate::delta::log::stats::partition_texts_from;
use crate::delta::parquet_file::writer_properties;
use crate::delta::schema::reshape::{Matching, reshape};
use crate::delta::schema::{ColumnMapping, row_checks, same_name, user_types};
use crate::delta::{Add, Column, Definition, Log, Snapshot, StringMap, TableSchema};
use crate::error::{Result, bail, error};
use crate::storage::{Location, LogPath, failure, hive_layout};

const IN_FOLDER_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Below the 255 bytes that file systems allow. The log, not the folder's name, holds the value.
const LONGEST_FOLDER_NAME: usize = 200;

/// Rows that wait in memory, over all partitions, before the files are finished early.
const MOST_BUFFERED: usize = 1 << 30;

/// The most rows that a partition's writer gets at once. It would split more, and might end a file among them.
const BATCH_SIZE: usize = 8192;

pub struct DataWriter {
    log: Log,
    /// The folder that the files go to.
    folder: Location,
    schema: TableSchema,
    /// The indices of the columns that the files store.
    stored: Vec<usize>,
    file_schema: SchemaRef,
    file_properties: WriterProperties,
    target_size: u64,
    stats_columns: Vec<String>,
    open: BTreeMap<StringMap, OpenPartition>,
    buffered: usize,
    written: Vec<Add>,
}

struct OpenPartition {
    writer: PartitionWriter,
    floats: FloatStats,
}

impl DataWriter {
    /// Batches hold the table's columns, and then `extra`, which are stored as they are.
    pub fn new(
        log: &Log,
        definition: &Definition,
        current: Option<&Snapshot>,
        extra: &[FieldRef],
    ) -> Result<Self> {
        log.storage.check_writable(&log.root)?;
        let mut schema = definition.schema()?;
        row_checks::check_writable(&schema)?;
        let stats_columns = stats_columns(definition, &schema, current);
        schema.columns.extend(extra.iter().map(Column::unmapped));
        let stored: Vec<_> = (0..schema.columns.len())
            .filter(|index| definition.stores_partitions() || !schema.columns[*index].is_partition)
            .filter(|index| !schema.columns[*index].physical.data_type().is_null())
            .collect();
        let fields: Fields =
            stored.iter().map(|index| without_void(&schema.columns[*index].physical)).collect();
        if fields.len() <= extra.len() {
            bail!(
                UnsupportedForWrite,
                "The table has only partition columns and void columns, so a file would hold nothing."
            );
        }
        let file_schema = Arc::new(Schema::new(fields));
        Ok(Self {
            log: log.clone(),
            folder: log.root.clone(),
            schema,
            stored,
            // A row group waits in memory until it is whole, and is then copied twice on its way out.
            file_properties: file_properties(definition, &file_schema)?
                .into_builder()
                .set_max_row_group_bytes(Some(log.memory / 8))
                .build(),
            file_schema,
            target_size: definition.properties().target_file_size(),
            stats_columns,
            open: BTreeMap::new(),
            buffered: 0,
            written: Vec::new(),
        })
    }

    /// A writer of change data. Batches hold the table's columns, and then the kind of each change.
    pub(crate) fn for_changes(snapshot: &Snapshot) -> Result<Self> {
        let writer = Self::new(&snapshot.log, &snapshot.definition, None, &[change_type_field()])?;
        Ok(Self { folder: snapshot.root().child(CHANGE_DATA_FOLDER), stats_columns: Vec::new(), ..writer })
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_from(batch, &[]).await
    }

    /// `origins` is empty for new rows. For updated ones it has the partition values of each row's old file.
    pub(crate) async fn write_from(&mut self, batch: &RecordBatch, origins: &[&StringMap]) -> Result<()> {
        let mut columns = batch.columns().to_vec();
        for index in &self.schema.partitions {
            columns[*index] = empty_as_null(&columns[*index])?;
        }
        row_checks::check_rows(&self.schema, &columns)?;
        let stored = self.as_stored(&columns)?;
        for (values, rows) in self.split(&columns, batch.num_rows(), origins)? {
            let part = match rows.len() == stored.num_rows() {
                true => stored.clone(),
                false => take_record_batch(&stored, &UInt32Array::from(rows))?,
            };
            self.append(values, &part).await?;
        }
        self.bound_memory(&stored).await
    }

    /// Writes rows that the table has already. They are not checked again, and their partition keeps its spelling,
    /// which another engine may read in its own time zone.
    pub async fn copy(&mut self, batch: &RecordBatch, partition: &StringMap) -> Result<()> {
        let stored = self.as_stored(batch.columns())?;
        self.append(partition.clone(), &stored).await?;
        self.bound_memory(&stored).await
    }

    fn as_stored(&self, columns: &[ArrayRef]) -> Result<RecordBatch> {
        let arrays = self.stored.iter().zip(self.file_schema.fields()).map(|(index, field)| {
            let physical = self.schema.columns[*index].physical.data_type();
            let renamed = reshape(&columns[*index], physical, Matching::Position)?;
            reshape(&renamed, field.data_type(), Matching::Name)
        });
        Ok(RecordBatch::try_new(self.file_schema.clone(), arrays.collect::<Result<_, _>>()?)?)
    }

    async fn append(&mut self, values: StringMap, rows: &RecordBatch) -> Result<()> {
        let mut partition = match self.open.remove(&values) {
            Some(partition) => partition,
            None => OpenPartition { writer: self.open_partition(&values)?, floats: FloatStats::default() },
        };
        let written = async {
            for start in (0..rows.num_rows()).step_by(BATCH_SIZE) {
                let batch = rows.slice(start, BATCH_SIZE.min(rows.num_rows() - start));
                partition.floats.record(&batch, &self.stats_columns)?;
                let written = partition.writer.write(&batch).await;
                written.map_err(|error| failure("write data files in", &self.folder, error))?;
            }
            Ok(())
        };
        let written = written.await;
        self.open.insert(values, partition);
        written
    }

    /// One partition rolls over by itself. Many could each hold nearly a whole file.
    async fn bound_memory(&mut self, written: &RecordBatch) -> Result<()> {
        self.buffered += written.get_array_memory_size();
        if self.buffered > MOST_BUFFERED.min(self.log.memory / 2) && self.open.len() > 4 {
            self.close_files().await?;
        }
        Ok(())
    }

    /// The new files, which are durable when this returns.
    pub async fn finish(&mut self) -> Result<Vec<Add>> {
        self.close_files().await?;
        self.log.storage.flush(&self.locations()?).await?;
        Ok(self.written.clone())
    }

    /// Deletes what was written. Only for files that no commit can name. They are only litter, so this may fail.
    pub(crate) async fn discard(mut self) {
        for partition in std::mem::take(&mut self.open).into_values() {
            _ = partition.writer.abort().await;
        }
        _ = self.log.storage.delete(self.locations().unwrap_or_default()).await;
    }

    fn locations(&self) -> Result<Vec<Location>> {
        self.written.iter().map(|add| self.log.root.resolve(&add.path)).collect()
    }

    /// Groups row numbers by their partition values, as the log spells them.
    fn split(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        origins: &[&StringMap],
    ) -> Result<BTreeMap<StringMap, Vec<u32>>> {
        if self.schema.partitions.is_empty() {
            return Ok(BTreeMap::from_iter(
                (rows > 0).then(|| (StringMap::new(), (0..rows as u32).collect())),
            ));
        }
        let texts = self.schema.partitions.iter().map(|index| {
            let column = &self.schema.columns[*index];
            partition_texts_from(&columns[*index], origins.iter().copied(), column, self.log.zone)
        });
        let mut texts = texts.collect::<Result<Vec<_>>>()?;
        let mut groups: BTreeMap<Vec<Option<String>>, Vec<u32>> = BTreeMap::new();
        for row in 0..rows {
            let values = texts.iter_mut().map(|column| column[row].take()).collect();
            groups.entry(values).or_default().push(row as u32);
        }
        let names =
            self.schema.partitions.iter().map(|index| self.schema.columns[*index].physical.name().clone());
        Ok(groups.into_iter().map(|(values, rows)| (names.clone().zip(values).collect(), rows)).collect())
    }

    fn open_partition(&self, values: &StringMap) -> Result<PartitionWriter> {
        let mut folder = self.folder.clone();
        for index in self.schema.partitions.iter().filter(|_| self.schema.mapping == ColumnMapping::None) {
            let name = self.schema.columns[*index].physical.name();
            let value = values.get(name).and_then(Option::as_deref).unwrap_or(hive_layout::NULL);
            let [name, value] = [name.as_str(), value].map(|text| utf8_percent_encode(text, IN_FOLDER_NAMES));
            let mut segment = format!("{name}={value}");
            segment.truncate(LONGEST_FOLDER_NAME);
            folder = folder.child(&segment);
        }
        self.log.storage.check_writable(&folder)?;
        let (store, prefix) = (self.log.storage.store(&folder)?, Some(folder.object_path()?));
        let size = NonZeroU64::new(self.target_size);
        // delta-rs parses each name as SQL.
        let names = self.stats_columns.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
        let indexed = DataSkippingNumIndexedCols::AllColumns;
        PartitionWriterConfig::try_new(
            self.file_schema.clone(),
            Default::default(),
            Some(self.file_properties.clone()),
            size,
            Some(BATCH_SIZE),
            None,
            prefix,
        )
        .and_then(|config| PartitionWriter::try_with_config(store, config, indexed, Some(names.collect())))
        .map_err(|error| failure("write data files in", &folder, error))
    }

    /// Ends the open files, so that later rows go to new ones.
    pub(crate) async fn close_files(&mut self) -> Result<()> {
        self.buffered = 0;
        while let Some((values, OpenPartition { writer, mut floats })) = self.open.pop_first() {
            let mut files =
                writer.close().await.map_err(|error| failure("write data files in", &self.folder, error))?;
            // The names count up in the order of the rows.
            files.sort_by(|a, b| (a.path.len(), &a.path).cmp(&(b.path.len(), &b.path)));
            for file in files {
                let location = self.log.root.with_key(file.path);
                let outside = || error!(Internal, "{location} is outside its table.");
                let name = location.below(&self.log.root).ok_or_else(outside)?;
                let mut add = Add {
                    modification_time: file.modification_time,
                    stats: file.stats,
                    ..Add::new(LogPath::relative(name), values.clone(), file.size.unsigned_abs())
                };
                floats.complete(&mut add);
                self.written.push(add);
            }
        }
        Ok(())
    }
}

/// Spark skips a row group by its bounds, which would hide a NaN, and by its dictionary, in which it would not take
/// -0.0 for 0.0. So floats get neither.
pub(crate) fn file_properties(definition: &Definition, file_schema: &Schema) -> Result<WriterProperties> {
    let stored = ArrowSchemaConverter::new().convert(file_schema);
    let stored =
        stored.map_err(|e| error!(UnsupportedForWrite, "Parquet cannot store the table's columns: {e}."))?;
    let floats =
        stored.columns().iter().filter(|leaf| matches!(leaf.physical_type(), Type::FLOAT | Type::DOUBLE));
    let properties = floats.fold(writer_properties(definition.properties()), |properties, leaf| {
        properties
            .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None)
            .set_column_dictionary_enabled(leaf.path().clone(), false)
    });
    Ok(properties.build())
}

/// The physical names of the top-level columns that get statistics.
fn stats_columns(definition: &Definition, schema: &TableSchema, current: Option<&Snapshot>) -> Vec<String> {
    let properties = definition.properties();
    let (count, named) = (properties.stats_column_count(), properties.stats_columns());
    let clustering = current.map(Snapshot::clustering_columns).unwrap_or_default();
    let data_columns = schema.columns.iter().filter(|column| !column.is_partition).enumerate();
    let chosen = data_columns.filter(|(index, column)| {
        let is_listed = |path: &Vec<String>| path.first().is_some_and(|name| same_name(name, column.name()));
        // Clustering obliges us to keep statistics for its columns.
        named.as_ref().map_or(*index < count, |named| named.iter().any(is_listed))
            || clustering.iter().any(|path| path.first() == Some(column.physical.name()))
    });
    // Spark expects one count for a user-defined type, and could not parse those of its fields.
    let chosen = chosen.filter(|(_, column)| !user_types::occur_in(&column.field));
    chosen.map(|(_, column)| column.physical.name().clone()).collect()
}

/// The protocol keeps void columns out of data files.
fn without_void(field: &FieldRef) -> FieldRef {
    let DataType::Struct(children) = field.data_type() else { return field.clone() };
    let children = children.iter().filter(|child| !child.data_type().is_null()).map(without_void).collect();
    Arc::new(field.as_ref().clone().with_data_type(DataType::Struct(children)))
}

/// The log cannot tell an empty partition value from null.
pub fn empty_as_null(values: &ArrayRef) -> Result<ArrayRef> {
    if !matches!(values.data_type(), DataType::Utf8 | DataType::Binary) {
        return Ok(values.clone());
    }
    let lengths = arrow::compute::kernels::length::length(values)?;
    let empty = arrow::compute::kernels::cmp::eq(&lengths, &arrow::array::Int32Array::new_scalar(0))?;
    Ok(arrow::compute::nullif(values, &empty)?)
}
