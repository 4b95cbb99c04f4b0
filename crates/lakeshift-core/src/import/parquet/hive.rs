//! The partition columns that folders named `column=value` give.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::DataType as Arrow;
use futures::TryStreamExt;
use percent_encoding::percent_decode_str;

use crate::delta::log::stats::{lack_of_zone, partition_texts, partition_values, would_be_cut};
use crate::delta::schema::reshape::{Matching, reshape};
use crate::delta::schema::{ColumnMapping, DataType, StructField, same_name, type_name};
use crate::delta::{Add, Column, DataFile, Log, Output, StringMap, TableSchema};
use crate::error::{ErrorClass, Result, bail, error};
use crate::import::footer::Layout;
use crate::import::relative_or_absolute;
use crate::storage::hive_layout::{DUCKDB_NULL, NULL};
use crate::storage::{FileInfo, Location};
use crate::zone::Zone;

/// What a file stores in a column that one of its folders is named after.
pub(super) enum Twin {
    Absent,
    /// No value, or only nulls.
    Null,
    One(ArrayRef),
    Several,
}

impl Twin {
    /// One for each of `names`.
    pub async fn read(
        log: &Log,
        file: &Location,
        size: u64,
        layout: &Layout,
        names: &[String],
    ) -> Result<Vec<Self>> {
        let mut twins = Vec::new();
        for name in names {
            let twin = twins.push_mut(Self::Absent);
            let Some(field) = layout.stored.iter().find(|field| same_name(field.name(), name)) else {
                continue;
            };
            let add = Add::new(relative_or_absolute(&log.root, file), StringMap::new(), size);
            let file = DataFile::open(log, &add, ColumnMapping::None).await?;
            let (mut batches, mut first) = (file.read_all(&[Output::Column(Column::unmapped(field))])?, None);
            *twin = Self::Null;
            while let Some(batch) = batches.try_next().await? {
                let values = batch.column(0);
                let first: &ArrayRef = first.get_or_insert_with(|| values.slice(0, 1));
                if values.data_type().is_nested()
                    || distinct(values, &arrow::array::Scalar::new(first))?.true_count() > 0
                {
                    *twin = Self::Several;
                    break;
                } else if first.logical_null_count() == 0 {
                    // A slice would keep the whole batch in memory.
                    *twin = Self::One(arrow::compute::take(
                        first,
                        &arrow::array::UInt32Array::from(vec![0]),
                        None,
                    )?);
                }
            }
        }
        Ok(twins)
    }
}

pub(super) struct Partitions {
    pub names: Vec<String>,
    /// For each file.
    values: Vec<StringMap>,
    /// By the index of a name: a file that stores other values than its folder says, and one that stores none.
    finer: BTreeMap<usize, Location>,
    lacking: BTreeMap<usize, Location>,
}

impl Partitions {
    /// A folder that is only a value stands for the column that is `declared` at its depth.
    pub fn of(root: &Location, files: &[FileInfo], declared: &[StructField]) -> Result<Self> {
        let (names, values, finer, lacking) = Default::default();
        let mut partitions = Self { names, values, finer, lacking };
        for FileInfo { location, .. } in files {
            let not_utf8 =
                |_| error!(InvalidParquetSource, "The escapes in the path of {location} are not UTF-8.");
            let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(not_utf8);
            let (folder, mut names, mut values) = (location.parent(), Vec::new(), StringMap::new());
            let folders = Vec::from_iter(folder.below(root).into_iter().flat_map(|below| below.split('/')));
            for (depth, folder) in folders.iter().enumerate() {
                let (name, value) = match folder.split_once('=') {
                    Some((name, value)) => (decode(name)?, value),
                    None if folders.len() == declared.len() => (declared[depth].name.clone(), *folder),
                    None => continue,
                };
                names.push(name.clone());
                values.insert(name, Some(decode(value)?).filter(|value| !value.is_empty() && value != NULL));
            }
            if partitions.values.is_empty() {
                partitions.names = names;
            } else if names != partitions.names {
                bail!(
                    InvalidParquetSource,
                    "{location} is partitioned by ({}), but {} by ({}). Move one of them away.",
                    names.join(", "),
                    files[0].location,
                    partitions.names.join(", ")
                );
            }
            partitions.values.push(values);
        }
        Ok(partitions)
    }

    /// Notes whether the file with this index stores what its folders say.
    pub fn compare(&mut self, index: usize, file: &Location, twins: Vec<Twin>) {
        for (at, (name, twin)) in self.names.iter().zip(twins).enumerate() {
            let Some(text) = self.values[index].get_mut(name) else { continue };
            let agrees = match twin {
                Twin::Absent => {
                    self.lacking.entry(at).or_insert_with(|| file.clone());
                    true
                }
                Twin::Null => {
                    text.take_if(|text| text == DUCKDB_NULL);
                    text.is_none()
                }
                Twin::One(value) => {
                    let folder: ArrayRef = Arc::new(StringArray::from(vec![text.clone()]));
                    let agrees = reshape(&folder, value.data_type(), Matching::Name)
                        .is_ok_and(|folder| *folder == *value);
                    // Without a zone, each reader would take it for a time in its own.
                    if let (true, Arrow::Timestamp(_, Some(_))) = (agrees, value.data_type()) {
                        *text = partition_texts(&value).ok().and_then(|mut texts| texts.pop()?);
                    }
                    agrees
                }
                Twin::Several => false,
            };
            if !agrees {
                self.finer.entry(at).or_insert_with(|| file.clone());
            }
        }
    }

    /// The partition columns. One that the files store too is taken out of `stored`, and keeps that type. If they store
    /// other values than their folders say, it stays a plain column.
    pub fn columns(
        &mut self,
        declared: &[StructField],
        stored: &mut Vec<StructField>,
    ) -> Result<Vec<StructField>> {
        let find = |name: &String| declared.iter().find(|field| same_name(&field.name, name));
        for (at, file) in std::mem::take(&mut self.finer).into_iter().rev() {
            let name = self.names.remove(at);
            let way_on = match self.lacking.get(&at) {
                Some(other) => format!("{other} does not store it. Rewrite one of them."),
                None if find(&name).is_some() => {
                    "Leave it out of PARTITIONED BY, to keep the stored ones.".into()
                }
                None => {
                    self.values.iter_mut().for_each(|values| _ = values.remove(&name));
                    continue;
                }
            };
            bail!(
                InvalidParquetSource,
                "{file} stores other values of {name} than its folder says. {way_on}"
            );
        }
        if !declared.is_empty()
            && (declared.len() != self.names.len() || self.names.iter().any(|name| find(name).is_none()))
        {
            bail!(
                InvalidParquetSource,
                "The folders are partitioned by ({}). Name exactly those columns in PARTITIONED BY, or one for each level of \
                 folders that are only values.",
                self.names.join(", ")
            );
        }
        let column = |name: &String| {
            let twin = stored.iter().position(|field| same_name(&field.name, name));
            let twin = twin.map(|index| stored.remove(index));
            let given = find(name).or(twin.as_ref()).map(|field| field.data_type.clone());
            match given.unwrap_or_else(|| self.infer(name)) {
                data_type @ DataType::Primitive(_) => Ok(StructField::nullable(name, data_type)),
                other => bail!(
                    InvalidArgument,
                    "A table cannot be partitioned by {name}, of type {}.",
                    type_name(&other)
                ),
            }
        };
        self.names.iter().map(column).collect()
    }

    /// Only a type that gives every value back as it is spelled, so that `007` stays text.
    fn infer(&self, name: &str) -> DataType {
        fn all_are<'a, T: std::str::FromStr + ToString>(mut texts: impl Iterator<Item = &'a str>) -> bool {
            texts.all(|text| text.parse::<T>().is_ok_and(|value| value.to_string() == text))
        }
        let texts = || {
            self.values
                .iter()
                .filter_map(|values| values.get(name)?.as_deref())
                .filter(|text| *text != DUCKDB_NULL)
        };
        let is_time = |text: &str| {
            text.get(16..17) == Some(":")
                && string_to_timestamp_nanos(text).is_ok_and(|time| time % 1000 == 0)
        };
        match texts().next() {
            Some(_) if all_are::<i32>(texts()) => DataType::INTEGER,
            Some(_) if all_are::<i64>(texts()) => DataType::LONG,
            Some(_) if all_are::<chrono::NaiveDate>(texts()) => DataType::DATE,
            Some(_) if texts().all(is_time) => DataType::TIMESTAMP,
            _ => DataType::STRING,
        }
    }

    /// Each file's values, as a log spells those of their types.
    pub fn values(mut self, schema: &TableSchema) -> Result<Vec<StringMap>> {
        let has_no_zone = lack_of_zone()?;
        for column in schema.partitions.iter().map(|index| &schema.columns[*index]) {
            let (name, data_type) = (column.name(), &column.field.data_type);
            let refuse = |error: crate::error::Error| {
                error
                    .into_class(ErrorClass::InvalidParquetSource)
                    .note("Give it another type in PARTITIONED BY.")
            };
            for text in self.values.iter_mut().filter_map(|values| values.get_mut(name)) {
                text.take_if(|text| {
                    text == DUCKDB_NULL && ![DataType::STRING, DataType::BINARY].contains(data_type)
                });
                if let Some(text) =
                    text.as_ref().filter(|text| would_be_cut(text, column.logical.data_type()))
                {
                    let kind = type_name(data_type);
                    return Err(refuse(error!(
                        InvalidParquetSource,
                        "A {kind} does not keep all of {name}={text}."
                    )));
                }
            }
            let typed = partition_values(self.values.iter(), column, Zone::UTC).map_err(refuse)?;
            for (values, mut text) in self.values.iter_mut().zip(partition_texts(&typed)?) {
                // A time without a zone is in its writer's, which nothing records. So it stays without one.
                if *data_type == DataType::TIMESTAMP && values[name].as_deref().is_some_and(&has_no_zone) {
                    text = text.map(|text| text.replace('T', " ").replace(".000000", "").replace('Z', ""));
                }
                values.insert(name.to_owned(), text);
            }
        }
        Ok(self.values)
    }
}
