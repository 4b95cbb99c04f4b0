//! The one rule for types: a file stays as it is if Spark and delta-rs read it under the table's schema. Any other is
//! written again with the table's types, provided that no value changes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use uuid::Uuid;

use super::bounds;
use super::footer::Layout;
use crate::copy::{self, Job, Meter, OnFault};
use crate::delta::data::writer::file_properties;
use crate::delta::parquet_file::ParquetFile;
use crate::delta::schema::reshape::{Matching, map_children, reshape};
use crate::delta::schema::{self, ColumnMapping};
use crate::delta::{Add, Column, DataFile, Definition, Log, Output};
use crate::error::{Result, bail, error};
use crate::storage::{Location, failure};

/// The table's columns that files store.
pub(super) struct Wanted {
    /// With their physical names, and the ids by which `matching` may find them in a source's file.
    pub found_as: Fields,
    pub matching: Matching,
    /// The same, as the table's own files have them.
    pub physical: Fields,
}

#[derive(Debug)]
pub(super) struct Rewrite {
    columns: Vec<Converted>,
    matching: Matching,
}

#[derive(Debug)]
struct Converted {
    from: Origin,
    /// Both have only the fields that the file has, so that a new one in another file changes nothing here.
    found_as: FieldRef,
    physical: FieldRef,
}

#[derive(Debug)]
enum Origin {
    /// As it is read, and with the field ids that it goes by.
    Stored(FieldRef, FieldRef),
    /// One value for every row.
    Constant(ArrayRef),
}

impl Wanted {
    /// How to rewrite a file, unless it stays as it is. `labelled` has its columns with their field ids, which it may not
    /// store itself. `constants` are for columns that it lacks, by their index.
    pub fn rewrite(
        &self,
        layout: &Layout,
        labelled: &Fields,
        constants: &[(usize, ArrayRef)],
    ) -> Option<Rewrite> {
        let (mut columns, mut is_readable) =
            (Vec::new(), !layout.is_odd && !self.is_mistaken(labelled, &self.found_as));
        for (index, (found_as, physical)) in self.found_as.iter().zip(&self.physical).enumerate() {
            if let Some(at) = self.matching.find(found_as, 0, labelled) {
                let (stored, labelled) = (&layout.stored[at], &labelled[at]);
                let [found_as, physical] = self.narrowed(labelled, [found_as, physical]);
                is_readable &= self.reads(labelled, &found_as);
                columns.push(Converted {
                    from: Origin::Stored(stored.clone(), labelled.clone()),
                    found_as,
                    physical,
                });
            } else if let Some((_, value)) = constants.iter().find(|(of, _)| *of == index) {
                is_readable = false;
                let (found_as, physical) = (found_as.clone(), physical.clone());
                columns.push(Converted { from: Origin::Constant(value.clone()), found_as, physical });
            }
        }
        // A file has to have a column.
        if let ([], Some((found_as, physical))) =
            (&columns[..], self.found_as.iter().zip(&self.physical).next())
        {
            let from = Origin::Constant(new_null_array(found_as.data_type(), 1));
            columns.push(Converted { from, found_as: found_as.clone(), physical: physical.clone() });
        }
        (!is_readable).then_some(Rewrite { columns, matching: self.matching })
    }

    /// Two forms of one field, less the fields in it that `stored` lacks.
    fn narrowed(&self, stored: &Field, forms: [&FieldRef; 2]) -> [FieldRef; 2] {
        let types = match (stored.data_type(), forms.map(|form| form.data_type())) {
            (DataType::Struct(stored), [DataType::Struct(found_as), DataType::Struct(physical)]) => {
                let children =
                    found_as.iter().zip(physical).filter_map(|(found_as, physical)| {
                        Some(self.narrowed(
                            &stored[self.matching.find(found_as, 0, stored)?],
                            [found_as, physical],
                        ))
                    });
                let children = Vec::from_iter(children);
                if children.is_empty() {
                    return forms.map(Arc::clone);
                }
                [0, 1]
                    .map(|form| DataType::Struct(children.iter().map(|child| child[form].clone()).collect()))
            }
            (DataType::List(stored), [DataType::List(a), DataType::List(b)]) => {
                self.narrowed(stored, [a, b]).map(DataType::List)
            }
            (DataType::Map(stored, _), [DataType::Map(a, _), DataType::Map(b, _)]) => {
                let [stored, a, b] = [stored, a, b].map(|entries| children(entries.data_type()));
                let sides = [0, 1].map(|side| self.narrowed(&stored[side], [&a[side], &b[side]]));
                [0, 1].map(|form| {
                    let pair = Vec::from_iter(sides.iter().map(|side| side[form].clone()));
                    DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
                })
            }
            _ => return forms.map(Arc::clone),
        };
        [0, 1].map(|form| forms[form].as_ref().clone().with_data_type(types[form].clone()).into())
    }

    /// Whether a reader that goes by names would take a field for another.
    fn is_mistaken(&self, stored: &Fields, wanted: &Fields) -> bool {
        wanted.iter().any(|wanted| {
            match (Matching::Name.find(wanted, 0, stored), self.matching.find(wanted, 0, stored)) {
                (Some(by_name), Some(at)) if by_name == at => {
                    self.is_mistaken_within(stored[at].data_type(), wanted.data_type())
                }
                (by_name, _) => by_name.is_some(),
            }
        })
    }

    fn is_mistaken_within(&self, stored: &DataType, wanted: &DataType) -> bool {
        match (stored, wanted) {
            (DataType::Struct(stored), DataType::Struct(wanted)) => self.is_mistaken(stored, wanted),
            _ => children(stored)
                .iter()
                .zip(children(wanted))
                .any(|(stored, wanted)| self.is_mistaken_within(stored.data_type(), wanted.data_type())),
        }
    }

    /// Some readers match names by their exact spelling, and would see nulls.
    fn reads(&self, stored: &Field, wanted: &Field) -> bool {
        stored.name() == wanted.name() && self.reads_type(stored.data_type(), wanted.data_type())
    }

    fn reads_type(&self, stored: &DataType, wanted: &DataType) -> bool {
        use DataType::{
            Binary, FixedSizeBinary, Int16, Int32, Int64, List, Map, Struct, Timestamp, UInt8, UInt16, UInt32,
        };

        match (stored, wanted) {
            (Struct(stored), Struct(wanted)) => wanted.iter().all(|wanted| {
                self.matching.find(wanted, 0, stored).is_some_and(|at| self.reads(&stored[at], wanted))
            }),
            (List(stored), List(wanted)) => self.reads_type(stored.data_type(), wanted.data_type()),
            (Map(stored, _), Map(wanted, _)) => {
                let [stored, wanted] = [stored, wanted].map(|entries| children(entries.data_type()));
                stored
                    .iter()
                    .zip(&wanted)
                    .all(|(stored, wanted)| self.reads_type(stored.data_type(), wanted.data_type()))
            }
            (Timestamp(unit, stored), Timestamp(_, wanted)) => {
                *unit != TimeUnit::Nanosecond && stored.is_some() == wanted.is_some()
            }
            (UInt8, Int16) | (UInt16, Int32) | (UInt32, Int64) | (FixedSizeBinary(_), Binary) => true,
            _ => stored == wanted,
        }
    }
}

/// The fields of a struct, a list's element, or a map's key and value.
pub(super) fn children(data_type: &DataType) -> Vec<FieldRef> {
    match data_type {
        DataType::Struct(fields) => fields.to_vec(),
        DataType::List(item) => vec![item.clone()],
        DataType::Map(entries, _) => children(entries.data_type()),
        _ => Vec::new(),
    }
}

impl Rewrite {
    /// It is stored, and stands for the same rows for ever.
    pub fn name(&self, source_id: &str, original: &Add) -> String {
        fn describe(field: &Field, by_id: bool) -> serde_json::Value {
            let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).filter(|_| by_id);
            let leaf = schema::from_arrow(field.data_type()).filter(|_| !field.data_type().is_nested());
            let inner =
                Vec::from_iter(children(field.data_type()).iter().map(|child| describe(child, by_id)));
            serde_json::json!([field.name(), id, leaf, inner])
        }
        let columns = self.columns.iter().map(|Converted { from, found_as, physical: _ }| {
            let constant = match from {
                Origin::Constant(value) => array_value_to_string(value, 0).ok(),
                Origin::Stored(_, _) => None,
            };
            serde_json::json!([describe(found_as, self.matching == Matching::FieldId), constant])
        });
        let (path, columns) = (original.path.identity(), Vec::from_iter(columns));
        let all = serde_json::json!([source_id, path, original.size, original.modification_time, columns]);
        format!("part-{}.parquet", Uuid::new_v5(&Uuid::NAMESPACE_URL, all.to_string().as_bytes()))
    }

    /// Reads the columns in which a value could change.
    pub async fn check(&self, log: &Log, original: &Add) -> Result<()> {
        fn has_risk(data_type: &DataType, becomes_double: bool) -> bool {
            use DataType::{Binary, Int64, Timestamp, UInt64};
            matches!(data_type, Timestamp(TimeUnit::Nanosecond, _) | UInt64 | Binary)
                || (becomes_double && *data_type == Int64)
                || children(data_type).iter().any(|child| has_risk(child.data_type(), becomes_double))
        }
        let at_risk = self.columns.iter().filter(|column| match &column.from {
            Origin::Stored(stored, _) => {
                let wanted = column.found_as.data_type();
                stored.data_type() != wanted
                    && has_risk(stored.data_type(), wanted.is_nested() || wanted.is_floating())
            }
            Origin::Constant(_) => false,
        });
        let at_risk = Vec::from_iter(at_risk);
        if at_risk.is_empty() {
            return Ok(());
        }
        self.read(log, original, at_risk).await?.try_for_each(|_| async { Ok(()) }).await
    }

    /// Makes the file at `place`, unless it is there with this `size`. The result still has the original's path.
    pub async fn carry_out(
        &self,
        log: &Log,
        table: &Definition,
        original: Add,
        place: &Location,
        size: Option<u64>,
    ) -> Result<Add> {
        let scratch = tempfile::NamedTempFile::new().map_err(|error| failure("write", place, error))?;
        let size = match size {
            Some(size) => size,
            None => {
                let failed = |error| failure("write", place, error);
                let schema = Arc::new(Schema::new(Fields::from_iter(
                    self.columns.iter().map(|column| column.physical.clone()),
                )));
                let properties = file_properties(table, &schema)?;
                let mut writer =
                    ArrowWriter::try_new(scratch.as_file(), schema, Some(properties)).map_err(failed)?;
                let mut batches = self.read(log, &original, self.columns.iter().collect()).await?;
                while let Some(batch) = batches.try_next().await? {
                    writer.write(&batch).map_err(failed)?;
                }
                writer.finish().map_err(failed)?;
                writer.bytes_written() as u64
            }
        };
        // For a file that is there, this only makes sure that its name is durable.
        let job = Job { from: Location::from_path(scratch.path())?, to: place.clone(), size: Some(size) };
        copy::copy_missing(&log.storage, &[job], &Meter::default(), OnFault::Fail).await?;
        let file = ParquetFile::open(&log.storage, place, size).await?;
        Ok(Add { size, stats: Some(bounds::statistics(file.metadata(), file.schema())), ..original })
    }

    async fn read<'a>(
        &'a self,
        log: &Log,
        original: &Add,
        columns: Vec<&'a Converted>,
    ) -> Result<BoxStream<'a, Result<RecordBatch>>> {
        let stored = columns.iter().filter_map(|column| match &column.from {
            Origin::Stored(stored, _) => Some(Output::Column(Column::unmapped(stored))),
            Origin::Constant(_) => None,
        });
        let (stored, file) = (Vec::from_iter(stored), log.root.resolve(&original.path)?);
        let schema =
            Arc::new(Schema::new(Fields::from_iter(columns.iter().map(|column| column.physical.clone()))));
        let batches = DataFile::open(log, original, ColumnMapping::None).await?.read_all(&stored)?;
        let convert = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let mut stored = batch.columns().iter();
            let converted = columns.iter().map(|Converted { from, found_as, physical }| {
                let values = match from {
                    Origin::Stored(_, labelled) if let Some(values) = stored.next() => reshape(values, labelled.data_type(), Matching::Position)?,
                    Origin::Stored(_, _) => bail!(Internal, "A column of {file} was not read."),
                    Origin::Constant(value) => take(value, &UInt32Array::from_value(0, batch.num_rows()), None)?,
                };
                let exact = exactly(&values, found_as.data_type(), self.matching).map_err(|cause| {
                    error!(
                        InvalidParquetSource,
                        "A value in the column {} of {file} would change: {} To accept that, load the files with a CAST, by \
                         way of CREATE EXTERNAL TABLE … STORED AS PARQUET.",
                        found_as.name(),
                        cause.message()
                    )
                })?;
                Ok(reshape(&reshape(&exact, found_as.data_type(), self.matching)?, physical.data_type(), Matching::Position)?)
            });
            Ok(RecordBatch::try_new(schema.clone(), converted.collect::<Result<_>>()?)?)
        };
        Ok(Box::pin(futures::StreamExt::map(batches, convert)))
    }
}

/// Gives each value its type in `to`, and leaves the structure around the values as it is.
fn exactly(values: &ArrayRef, to: &DataType, matching: Matching) -> Result<ArrayRef> {
    let from = values.data_type();
    if from.is_nested() {
        let wanted = children(to);
        return map_children(values, |index, child| {
            let wanted = match from {
                DataType::Struct(stored) => {
                    wanted.iter().find(|wanted| matching.find(wanted, 0, stored) == Some(index))
                }
                _ => wanted.get(index),
            };
            wanted.map_or(Ok(child.clone()), |wanted| exactly(child, wanted.data_type(), matching))
        });
    }
    if values.null_count() == values.len() {
        return Ok(new_null_array(to, values.len()));
    }
    if (from, to) == (&DataType::FixedSizeBinary(16), &DataType::Utf8) {
        let spell = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
        return Ok(Arc::new(values.as_fixed_size_binary().iter().map(spell).collect::<StringArray>()));
    }
    let converted = reshape(values, to, matching)?;
    if matches!(from, DataType::Timestamp(TimeUnit::Nanosecond, _)) || (from.is_integer() && to.is_floating())
    {
        let same =
            arrow::compute::kernels::cmp::not_distinct(&arrow::compute::cast(&converted, from)?, values)?;
        if let Some(row) = same.iter().position(|same| same != Some(true)) {
            let kept = if to.is_floating() {
                "a DOUBLE, which other files have, cannot hold"
            } else {
                "Delta keeps only the microseconds of"
            };
            bail!(InvalidParquetSource, "{kept} {}.", array_value_to_string(values, row)?);
        }
    }
    Ok(converted)
}
