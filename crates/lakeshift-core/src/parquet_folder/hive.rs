//! Hive's layout: folders named `column=value`, and files that are not data.

use percent_encoding::percent_decode_str;

use crate::delta::log::stats::{partition_texts_from, partition_values};
use crate::delta::schema::{DataType, StructField, same_name, type_name};
use crate::delta::{StringMap, TableSchema};
use crate::error::{ErrorClass, Result, bail, error};
use crate::storage::{FileInfo, Location};
use crate::zone::Zone;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Markers, checksums, and the work in progress of a job. A partition column's name may start with `_`.
pub(super) fn is_hidden(name: &str) -> bool {
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
    let hides = |folder: &str| folder.starts_with('.') || (folder.starts_with('_') && !folder.contains('='));
    folders.split('/').any(hides)
        || file.starts_with(['.', '_'])
        || ["_$folder$", "._COPYING_", ".crc"].iter().any(|ending| file.ends_with(ending))
}

pub(super) struct Partitions {
    names: Vec<String>,
    /// For each file.
    values: Vec<StringMap>,
}

impl Partitions {
    pub fn of(root: &Location, files: &[FileInfo]) -> Result<Self> {
        let mut partitions = Self { names: Vec::new(), values: Vec::new() };
        for FileInfo { location, .. } in files {
            let not_utf8 =
                |_| error!(InvalidParquetSource, "The escapes in the path of {location} are not UTF-8.");
            let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(not_utf8);
            let (folder, mut names, mut values) = (location.parent(), Vec::new(), StringMap::new());
            let folders = folder.below(root).unwrap_or_default().split('/');
            for (name, value) in folders.filter_map(|folder| folder.split_once('=')) {
                names.push(decode(name)?);
                let value = Some(decode(value)?).filter(|value| !value.is_empty() && value != NULL);
                values.insert(decode(name)?, value);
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

    /// The partition columns. One that the files store too is taken out of `stored`, and keeps that type.
    pub fn columns(
        &self,
        declared: &[StructField],
        stored: &mut Vec<StructField>,
    ) -> Result<Vec<StructField>> {
        let find = |name: &String| declared.iter().find(|field| same_name(&field.name, name));
        if !declared.is_empty()
            && (declared.len() != self.names.len() || self.names.iter().any(|name| find(name).is_none()))
        {
            bail!(
                InvalidParquetSource,
                "The folders are partitioned by ({}). Name exactly those columns in PARTITIONED BY.",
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
        let texts = || self.values.iter().filter_map(|values| values.get(name)?.as_deref());
        match texts().next() {
            Some(_) if all_are::<i32>(texts()) => DataType::INTEGER,
            Some(_) if all_are::<i64>(texts()) => DataType::LONG,
            Some(_) if all_are::<chrono::NaiveDate>(texts()) => DataType::DATE,
            _ => DataType::STRING,
        }
    }

    /// Each file's values, as a log spells those of their types.
    pub fn values(mut self, schema: &TableSchema) -> Result<Vec<StringMap>> {
        for column in schema.partitions.iter().map(|index| &schema.columns[*index]) {
            // A timestamp without a zone keeps its spelling, so any zone will do.
            let typed = partition_values(self.values.iter(), column, Zone::UTC).map_err(|e| {
                e.into_class(ErrorClass::InvalidParquetSource).note("Give it another type in PARTITIONED BY.")
            })?;
            let texts = partition_texts_from(&typed, self.values.iter(), column, Zone::UTC)?;
            for (values, text) in self.values.iter_mut().zip(texts) {
                values.insert(column.name().to_owned(), text);
            }
        }
        Ok(self.values)
    }
}

#[cfg(test)]
mod tests {
    use super::is_hidden;

    #[test]
    fn markers_and_work_in_progress_are_hidden_but_a_partition_with_an_underscore_is_not() {
        for name in
            ["_SUCCESS", "a=1/.x.crc", "_temporary/0/x.parquet", "a=1_$folder$", "x._COPYING_", "a=1/_x=1"]
        {
            assert!(is_hidden(name), "{name}");
        }
        for name in ["x.parquet", "000000_0", "_day=1/x.parquet", "a=_/b/x.parquet"] {
            assert!(!is_hidden(name), "{name}");
        }
    }
}
