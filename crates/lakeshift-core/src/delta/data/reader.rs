//! Reads the rows of one data file as the table means them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, take};
use arrow::datatypes::{DataType, FieldRef, Fields, Float32Type, Float64Type, Schema};
use arrow::error::ArrowError;
use futures::StreamExt;
use futures::stream::BoxStream;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, RowSelection, RowSelectionPolicy,
};
use parquet::arrow::{PARQUET_FIELD_ID_META_KEY, ProjectionMask};
use parquet::bloom_filter::Sbbf;
use roaring::RoaringTreemap;

use crate::delta::log::stats::partition_values;
use crate::delta::parquet_file::calendar::Rebase;
use crate::delta::parquet_file::{ParquetBuilder, ParquetFile, leaves, unreadable};
use crate::delta::schema::ColumnMapping;
use crate::delta::schema::reshape::{Matching, reshape};
use crate::delta::{Add, Column, Definition, Log};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::storage::Location;
use crate::zone::Zone;

const BATCH_SIZE: usize = 8192;

/// A column of what a file's reader returns.
#[derive(Clone, Debug)]
pub enum Output {
    Column(Column),
    /// A column of strings as a dictionary, which is the file's own where it has one.
    Dictionary(Column),
    /// Each row's position in its file, deleted rows counted.
    Position(FieldRef),
    /// One value, as an array of one element, for every row.
    Constant(FieldRef, ArrayRef),
    /// The stable row id: the one in this stored column, else the one that the row's position gives.
    RowId(FieldRef),
    /// The version that last changed the row: the one in this stored column, else the file's.
    RowVersion(FieldRef),
}

impl Output {
    pub fn field(&self) -> FieldRef {
        match self {
            Self::Column(column) => column.logical.clone(),
            Self::Dictionary(column) => as_dictionary(&column.logical),
            Self::Position(field)
            | Self::Constant(field, _)
            | Self::RowId(field)
            | Self::RowVersion(field) => field.clone(),
        }
    }

    /// The column to look for in the file.
    fn stored(&self) -> Option<Column> {
        match self {
            Self::Column(column) | Self::Dictionary(column) => Some(column.clone()),
            Self::RowId(field) | Self::RowVersion(field) => Some(Column::unmapped(field)),
            Self::Position(_) | Self::Constant(_, _) => None,
        }
    }
}

fn dictionary_type() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
}

fn as_dictionary(field: &FieldRef) -> FieldRef {
    field.as_ref().clone().with_data_type(dictionary_type()).into()
}

/// Where an output's values come from in one file.
enum Source {
    /// The column at this index among those that are read, and how its fields are found.
    Stored(usize, Column, Matching),
    Dictionary(usize),
    Repeated(ArrayRef),
    /// The row's position, plus this.
    Position(i64),
    /// The first where it is not null, else the second.
    Either(Box<[Source; 2]>),
}

#[derive(Clone)]
pub struct DataFile {
    location: Location,
    add: Add,
    zone: Zone,
    matching: Matching,
    deleted: RoaringTreemap,
    /// The positions that may be read, in ascending order.
    within: Vec<Range<u64>>,
    limit: Option<usize>,
    file: ParquetFile,
    pub parquet: ArrowReaderMetadata,
}

impl DataFile {
    pub async fn open(log: &Log, add: &Add, mapping: ColumnMapping) -> Result<Self> {
        let location = log.root.resolve(&add.path)?;
        let opened = futures::try_join!(
            ParquetFile::with_footer(&log.storage, &location, add.size),
            add.deleted_rows(log)
        );
        let ((file, parquet), deleted) = opened.map_err(|error| match error.class() {
            _ if add.path.is_absolute() => explain_broken_clone(error, &log.root),
            ErrorClass::FileNotFound => {
                error.note("If this is an old version, VACUUM has removed it. Read a newer one.")
            }
            _ => error,
        })?;
        if deleted.max().is_some_and(|last| last as i64 >= parquet.metadata().file_metadata().num_rows()) {
            bail!(DamagedFile, "The deletion vector of {location} names rows that the file does not have.");
        }
        let matching = if mapping == ColumnMapping::Id { Matching::FieldId } else { Matching::Name };
        let has_id = |field: &FieldRef| field.metadata().contains_key(PARQUET_FIELD_ID_META_KEY);
        if matching == Matching::FieldId && !parquet.schema().fields().iter().any(has_id) {
            bail!(DamagedFile, "The table finds its columns by id, but {location} has no field ids.");
        }
        let within = std::iter::once(0..u64::MAX).collect();
        Ok(Self {
            location,
            add: add.clone(),
            zone: log.zone,
            matching,
            deleted,
            within,
            limit: None,
            file,
            parquet,
        })
    }

    /// Has the bytes that are fetched from now on added to `counter`.
    pub fn count_bytes(&mut self, counter: &Arc<AtomicU64>) {
        self.file.fetched = counter.clone();
    }

    /// Lets a read fetch only the pages of its rows. A file whose index cannot be read does without.
    pub async fn load_page_index(&mut self) {
        if self.parquet.metadata().offset_index().is_none()
            && let Ok(indexed) = self.file.with_page_index(&self.parquet).await
        {
            self.parquet = indexed;
        }
    }

    /// That of a leaf column in one row group, if there is one that can be read.
    pub async fn bloom_filter(&self, group: usize, leaf: usize) -> Option<Sbbf> {
        self.builder().get_row_group_column_bloom_filter(group, leaf).await.ok()?
    }

    fn builder(&self) -> ParquetBuilder {
        ParquetBuilder::new_with_metadata(self.file.clone(), self.parquet.clone())
    }

    /// One that does not spell out the dictionaries of these outputs, if there are any.
    fn builder_with_dictionaries(&self, outputs: &[Output]) -> Option<ParquetBuilder> {
        let mut fields = self.parquet.schema().fields().to_vec();
        for output in outputs {
            if let Output::Dictionary(column) = output
                && let Some(index) =
                    self.find(column).filter(|index| *fields[*index].data_type() == DataType::Utf8)
            {
                fields[index] = as_dictionary(&fields[index]);
            }
        }
        let hint = (fields[..] != self.parquet.schema().fields()[..]).then(|| Schema::new(fields))?;
        let options = ArrowReaderOptions::new().with_schema(hint.into());
        let footer = ArrowReaderMetadata::try_new(self.parquet.metadata().clone(), options).ok()?;
        Some(ParquetBuilder::new_with_metadata(self.file.clone(), footer))
    }

    /// The file's leaf columns that hold these outputs, in ascending order.
    pub fn leaves(&self, outputs: &[Output]) -> Vec<usize> {
        let (all, fields) = (leaves::by_column(&self.parquet), self.parquet.schema().fields());
        let of = |column: Column| {
            let index = self.find(&column)?;
            Some(leaves::needed(
                &all[index],
                fields[index].data_type(),
                column.physical.data_type(),
                self.matching,
            ))
        };
        BTreeSet::from_iter(outputs.iter().filter_map(|output| of(output.stored()?)).flatten())
            .into_iter()
            .collect()
    }

    /// The index of a column among the file's top-level fields.
    pub fn find(&self, column: &Column) -> Option<usize> {
        let index = self.matching.find(&column.physical, 0, self.parquet.schema().fields());
        index.filter(|_| !column.is_partition)
    }

    pub fn row_count(&self) -> u64 {
        self.parquet.metadata().file_metadata().num_rows().unsigned_abs()
    }

    /// The positions of the rows that are not read.
    pub fn deleted(&self) -> &RoaringTreemap {
        &self.deleted
    }

    /// Leaves these rows out as well.
    pub fn without(mut self, rows: &RoaringTreemap) -> Self {
        self.deleted |= rows;
        self
    }

    /// Leaves out all rows but these.
    pub fn only(self, rows: &RoaringTreemap) -> Self {
        let mut others = RoaringTreemap::new();
        others.insert_range(0..self.row_count());
        self.without(&(others - rows))
    }

    /// Reads only from these positions, given in ascending order.
    pub fn within(self, positions: Vec<Range<u64>>) -> Self {
        Self { within: positions, ..self }
    }

    /// Reads no more than this many rows.
    pub fn at_most(self, limit: Option<usize>) -> Self {
        Self { limit, ..self }
    }

    pub fn read_all(self, outputs: &[Output]) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let row_groups = (0..self.parquet.metadata().num_row_groups()).collect();
        self.read(outputs, row_groups, BATCH_SIZE)
    }

    /// The live rows of some row groups, given in ascending order.
    pub fn read(
        self,
        outputs: &[Output],
        row_groups: Vec<usize>,
        batch_size: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut stored: Vec<_> = outputs.iter().filter_map(|output| self.find(&output.stored()?)).collect();
        stored.sort_unstable();
        stored.dedup();
        let sources =
            outputs.iter().map(|output| self.source(output, &stored)).collect::<Result<Vec<_>>>()?;
        let schema = Arc::new(Schema::new(outputs.iter().map(Output::field).collect::<Fields>()));

        let (selection, positions) = self.live_rows(&row_groups);
        let mut positions = positions.into_iter().flatten();
        let footer = self.parquet.metadata().file_metadata();
        let rebases: Vec<_> = stored.iter().map(|index| Rebase::of(&self.location, footer, *index)).collect();
        let mask = ProjectionMask::leaves(self.parquet.parquet_schema(), self.leaves(outputs));
        let builder = self.builder_with_dictionaries(outputs).unwrap_or_else(|| self.builder());
        let mut builder =
            builder.with_projection(mask).with_row_groups(row_groups).with_batch_size(batch_size);
        // Left to itself, the reader may decode all rows between a few, and then drop them.
        if selection.row_count() < selection.skipped_row_count() / 32 {
            builder = builder.with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        if selection.skipped_row_count() > 0 {
            builder = builder.with_row_selection(selection);
        }
        if let Some(limit) = self.limit {
            builder = builder.with_limit(limit);
        }
        let counts = sources.iter().any(|source| matches!(source, Source::Position(_) | Source::Either(_)));
        let location = self.location;
        let batches = builder.build().map_err(|error| unreadable(&location, error))?;
        let batches = batches.map(move |batch| {
            let batch = batch.map_err(|error| unreadable(&location, error))?;
            let stored = batch.columns().iter().zip(&rebases).map(|(values, rebase)| match rebase {
                Some(rebase) => rebase.apply(values),
                None => Ok(values.clone()),
            });
            let stored = stored.collect::<Result<Vec<_>>>()?;
            let rows = batch.num_rows();
            let positions: Vec<_> = positions.by_ref().take(if counts { rows } else { 0 }).collect();
            let arrays = sources.iter().map(|source| source.values(&stored, rows, &positions));
            let arrays = arrays.collect::<Result<_, _>>().map_err(|error| unreadable(&location, error))?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(schema.clone(), arrays, &options)
                .map_err(|error| unreadable(&location, error))
        });
        Ok(batches.boxed())
    }

    fn source(&self, output: &Output, stored: &[usize]) -> Result<Source> {
        Ok(match output {
            Output::Position(_) => Source::Position(0),
            Output::RowId(field) | Output::RowVersion(field) => {
                let repeated = |value| Source::Repeated(Arc::new(Int64Array::from(vec![value])));
                let fresh = match output {
                    Output::RowId(_) => self.add.base_row_id.map_or(repeated(None), Source::Position),
                    _ => repeated(self.add.default_row_commit_version),
                };
                Source::Either([self.source(&Output::Column(Column::unmapped(field)), stored)?, fresh].into())
            }
            Output::Constant(_, value) => Source::Repeated(value.clone()),
            Output::Dictionary(column) => match self.source(&Output::Column(column.clone()), stored)? {
                Source::Stored(index, _, _) => Source::Dictionary(index),
                one => {
                    Source::Repeated(reshape(&one.values(&[], 1, &[])?, &dictionary_type(), Matching::Name)?)
                }
            },
            Output::Column(column) if column.is_partition => Source::Repeated(partition_values(
                std::iter::once(&self.add.partition_values),
                column,
                self.zone,
            )?),
            Output::Column(column) => {
                match self.find(column).and_then(|index| stored.binary_search(&index).ok()) {
                    Some(index) => Source::Stored(index, column.clone(), self.matching),
                    // The column was added after the file was written.
                    None => Source::Repeated(new_null_array(column.logical.data_type(), 1)),
                }
            }
        })
    }

    /// The positions of the rows that a read of these row groups gives.
    pub fn live_positions(&self, row_groups: &[usize]) -> Vec<Range<i64>> {
        self.live_rows(row_groups).1
    }

    /// The rows to read, counted within the chosen row groups, and their positions in the whole file.
    fn live_rows(&self, row_groups: &[usize]) -> (RowSelection, Vec<Range<i64>>) {
        let (mut selected, mut positions) = (Vec::new(), Vec::new());
        let (mut start, mut skipped) = (0, 0);
        for (index, group) in self.parquet.metadata().row_groups().iter().enumerate() {
            let end = start + group.num_rows().unsigned_abs();
            if row_groups.binary_search(&index).is_ok() {
                let mut deleted = self.deleted.iter();
                deleted.advance_to(start);
                let mut deleted = deleted.peekable();
                for range in &self.within {
                    let (mut from, until) = (range.start.max(start), range.end.min(end));
                    while from < until {
                        let to = deleted.next_if(|row| *row < until).unwrap_or(until);
                        if from < to {
                            selected.push((from - skipped) as usize..(to - skipped) as usize);
                            positions.push(from as i64..to as i64);
                        }
                        from = from.max(to + 1);
                    }
                }
            } else {
                skipped += end - start;
            }
            start = end;
        }
        let rows = (start - skipped) as usize;
        (RowSelection::from_consecutive_ranges(selected.into_iter(), rows), positions)
    }
}

impl Add {
    /// The positions that its deletion vector names.
    pub(crate) async fn deleted_rows(&self, log: &Log) -> Result<RoaringTreemap> {
        match &self.deletion_vector {
            Some(vector) => vector.read(&log.storage, &log.root).await,
            None => Ok(RoaringTreemap::new()),
        }
    }

    /// Takes the number of rows from the file, if an old writer has not recorded it.
    pub(crate) async fn count_rows(&mut self, log: &Log) -> Result<()> {
        if self.num_records().is_none() {
            let rows = DataFile::open(log, self, ColumnMapping::None).await?.row_count();
            self.stats = Some(serde_json::json!({ "numRecords": rows }).to_string());
        }
        Ok(())
    }
}

/// Adds the likely cause and the remedy, if a file is missing that the table at `clone` reads elsewhere.
pub fn explain_broken_clone(error: Error, clone: &Location) -> Error {
    match error.class() {
        ErrorClass::FileNotFound => error.note(format_args!(
            "The table at {clone} is a shallow clone, and reads its source's files. Another engine's VACUUM knows \
             nothing of clones. Restore the file, or clone the source again with CREATE OR REPLACE TABLE … CLONE."
        )),
        _ => error,
    }
}

impl Source {
    fn values(&self, stored: &[ArrayRef], rows: usize, positions: &[i64]) -> Result<ArrayRef, ArrowError> {
        match self {
            Self::Stored(index, column, matching) => {
                let physical = reshape(&stored[*index], column.physical.data_type(), *matching)?;
                reshape(&physical, column.logical.data_type(), Matching::Position).map(with_one_nan)
            }
            Self::Dictionary(index) => reshape(&stored[*index], &dictionary_type(), Matching::Name),
            Self::Repeated(value) => take(value, &UInt32Array::from_value(0, rows), None),
            Self::Position(base) => Ok(Arc::new(Int64Array::from_iter_values(
                positions.iter().map(|at| at.saturating_add(*base)),
            ))),
            Self::Either(sources) => {
                let first = sources[0].values(stored, rows, positions)?;
                zip(&is_not_null(&first)?, &first, &sources[1].values(stored, rows, positions)?)
            }
        }
    }
}

/// Arrow sorts a NaN with a minus sign, such as NumPy makes of 0 / 0, below all numbers. To Spark each NaN is above them.
fn with_one_nan(values: ArrayRef) -> ArrayRef {
    fn of<T: ArrowPrimitiveType>(values: &ArrayRef, nan: T::Native) -> Option<ArrayRef> {
        let floats = values.as_primitive_opt::<T>()?;
        let is_nan = |value: &T::Native| value.partial_cmp(value).is_none();
        let unsigned = || floats.unary::<_, T>(|value| if is_nan(&value) { nan } else { value });
        floats.values().iter().any(is_nan).then(|| Arc::new(unsigned()) as ArrayRef)
    }
    of::<Float64Type>(&values, f64::NAN).or_else(|| of::<Float32Type>(&values, f32::NAN)).unwrap_or(values)
}

impl Definition {
    /// Everything that a row takes along when it is rewritten: the table's columns, then those for row tracking.
    pub(crate) fn whole_row(&self) -> Result<Vec<Output>> {
        let tracking = [Output::RowId, Output::RowVersion].into_iter().zip(self.row_tracking_fields());
        let columns = self.schema()?.columns.into_iter().map(Output::Column);
        Ok(columns.chain(tracking.map(|(output, field)| output(field))).collect())
    }
}
