//! An Iceberg table of format 1 or 2, at its current snapshot.
//!
//! Iceberg finds a column by its field id. The Delta table gets column mapping if a file has a column that was since renamed
//! or dropped, and otherwise none, since not every engine can read that.

mod manifests;
mod metadata;
mod names;
mod schema;
mod values;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use arrow::datatypes::{FieldRef, Fields};
use futures::TryStreamExt;
use serde_json::Value;
use uuid::Uuid;

use self::manifests::{Entry, Manifests};
use self::metadata::Metadata;
use self::schema::Naming;
use super::footer::{self, Layout};
use super::parquet::is_iceberg_metadata;
use super::rewrite::Wanted;
use super::{File, FolderRights, Import, relative_or_absolute};
use crate::clock::Millis;
use crate::delta::definition::features::COLUMN_MAPPING;
use crate::delta::definition::properties::{MAPPING_MODE, MAX_COLUMN_ID};
use crate::delta::log::stats::partition_texts;
use crate::delta::schema::reshape::Matching;
use crate::delta::schema::{ColumnMapping, DataType, struct_of, to_arrow};
use crate::delta::{Add, Definition, Log, OldFiles, StringMap};
use crate::error::{Error, Result, bail, error};
use crate::storage::{Location, Storage};

const NAME_MAPPING: &str = "schema.name-mapping.default";

#[derive(Clone, Debug, PartialEq)]
pub struct IcebergTable {
    /// A metadata file, or the table's folder.
    pub path: Location,
}

/// What has been read of a table.
struct Described {
    file: Location,
    metadata: Metadata,
    /// The columns with their field ids, and with their physical names once those are chosen.
    current: Fields,
    entries: Vec<Entry>,
}

impl IcebergTable {
    pub fn root(&self) -> Location {
        let folder = self.path.parent();
        match is_iceberg_metadata(self.path.name()) {
            true if folder.name() == "metadata" => folder.parent(),
            true => folder,
            false => self.path.clone(),
        }
    }

    pub(super) async fn read(
        &self,
        storage: &Arc<Storage>,
        rights: &dyn FolderRights,
        now: Millis,
    ) -> Result<Import> {
        let log = Log::new(storage, &self.root());
        let file = if self.path == log.root {
            Metadata::current(storage, &log.root).await?
        } else {
            self.path.clone()
        };
        let metadata = Metadata::read(storage, &file).await?;
        let described =
            &metadata.schema().ok_or_else(|| invalid(&file, "it lacks its current schema"))?.clone();
        let current = with_ids(described, &|_, name| name.to_owned())?;
        let entries = match metadata.snapshot(&file)? {
            Some(snapshot) => Manifests { log: &log, rights }.data_files(snapshot).await?,
            None => Vec::new(),
        };
        let places = entries.iter().map(|entry| (entry.location.clone(), entry.size)).collect();
        let footers = footer::read_all(storage, places, |_, _, file| {
            std::future::ready(Ok((Layout::of(&file), file.metadata().file_metadata().num_rows())))
        });
        let (mut footers, mut numbers, mut layouts, mut of_files) =
            (footers, HashMap::new(), Vec::new(), Vec::new());
        let mut bytes = Vec::new();
        let mut table = Described { file, metadata, current, entries };
        while let Some((layout, rows)) = footers.try_next().await? {
            let entry = &table.entries[of_files.len()];
            if rows.unsigned_abs() != entry.rows {
                bail!(
                    DamagedFile,
                    "{} has {rows} rows, and its manifest says {}.",
                    entry.location,
                    entry.rows
                );
            }
            if !numbers.contains_key(&layout) {
                numbers.insert(layout.clone(), layouts.len());
                layouts.push((table.labelled(&layout, &entry.location)?, layout.clone()));
                bytes.push(0);
            }
            bytes[numbers[&layout]] += entry.size;
            of_files.push(numbers[&layout]);
        }
        let stored = layouts.iter().map(|(labelled, _)| labelled).zip(bytes).collect();
        let (partitions, chosen) = (table.partitions()?, names::physical(stored, &table.current));
        let physical = |id: i64, name: &str| {
            chosen.as_ref().and_then(|chosen| chosen.get(&id).cloned()).unwrap_or(name.to_owned())
        };
        table.current = with_ids(described, &physical)?;
        let mut definition = table.definition(described, &partitions, None, now)?;
        if chosen.is_some() || definition.check_column_names().is_err() {
            definition = table.definition(described, &partitions, Some(&physical), now)?;
        }
        definition.metadata.id = table.id(&log.root).to_string();
        let files = table.files(&log, &definition, of_files.iter().map(|number| &layouts[*number]))?;
        Ok(Import { log, definition, files })
    }
}

impl Described {
    /// It is not the table's own, which a Delta table with UniForm would have too.
    fn id(&self, root: &Location) -> Uuid {
        let name = format!("iceberg {}", self.metadata.table_uuid.clone().unwrap_or_else(|| root.url()));
        Uuid::new_v5(&Uuid::NAMESPACE_URL, name.as_bytes())
    }

    /// A file's columns with their field ids.
    fn labelled(&self, layout: &Layout, file: &Location) -> Result<Fields> {
        if layout.stored.iter().any(|field| schema::id(field).is_some()) {
            return Ok(layout.stored.clone());
        }
        match self
            .metadata
            .properties
            .get(NAME_MAPPING)
            .and_then(|text| serde_json::from_str::<Value>(text).ok())
        {
            Some(mapping) => Ok(schema::labelled(&layout.stored, &mapping)),
            None => bail!(
                InvalidIcebergSource,
                "{file} has no field ids, and the table has no {NAME_MAPPING}. Set that property."
            ),
        }
    }

    /// What the manifest says that a file has in the column with this index, if it is partitioned by that.
    fn identity<'a>(&self, entry: &'a Entry, column: usize) -> Result<Option<&'a Avro>> {
        let spec = self
            .metadata
            .spec(entry.spec_id)
            .ok_or_else(|| invalid(&self.file, "it lacks a partition spec"))?;
        let id = schema::id(&self.current[column]);
        let at = spec.iter().position(|field| field.transform == "identity" && Some(field.source_id) == id);
        Ok(at.and_then(|at| entry.partition.get(at)))
    }

    /// The indices of the columns by which the table and all its files are partitioned, as far as Delta can spell them.
    fn partitions(&self) -> Result<Vec<usize>> {
        let mut partitions = Vec::new();
        for field in self.metadata.spec(self.metadata.default_spec_id).unwrap_or_default() {
            let found = self.current.iter().position(|column| schema::id(column) == Some(field.source_id));
            let Some(index) =
                found.filter(|index| field.transform == "identity" && !partitions.contains(index))
            else {
                continue;
            };
            let data_type = self.current[index].data_type();
            let mut fits = !data_type.is_floating() && *data_type != to_arrow(&DataType::BINARY, None)?;
            for entry in &self.entries {
                // To Delta, an empty value is null.
                fits &=
                    self.identity(entry, index)?.is_some_and(|value| *value != Avro::String(String::new()));
            }
            partitions.extend((fits && partitions.len() + 1 < self.current.len()).then_some(index));
        }
        Ok(partitions)
    }

    fn definition(
        &self,
        described: &Value,
        partitions: &[usize],
        naming: Naming<'_>,
        now: Millis,
    ) -> Result<Definition> {
        let (Metadata { properties, last_column_id, .. }, columns) =
            (&self.metadata, schema::columns(described, naming, "")?);
        let names = partitions.iter().map(|index| columns[*index].name.clone()).collect();
        let mut definition = Definition::new(&struct_of(columns)?, names, now)?;
        definition.metadata.description = properties.get("comment").cloned();
        if naming.is_some() {
            definition.require(COLUMN_MAPPING);
            definition.metadata.configuration.set(MAPPING_MODE, "name");
            definition.metadata.configuration.set(MAX_COLUMN_ID, last_column_id);
        }
        let has_deletes = self.entries.iter().any(|entry| !entry.deleted.is_empty());
        let vectors = has_deletes.then(|| ("delta.enableDeletionVectors".to_owned(), "true".to_owned()));
        definition.set_properties(vectors.as_slice(), OldFiles::Readded).map(|()| definition)
    }

    fn files<'a>(
        &self,
        log: &Log,
        definition: &Definition,
        layouts: impl Iterator<Item = &'a (Fields, Layout)>,
    ) -> Result<Vec<File>> {
        let schema = definition.schema()?;
        let stored =
            Vec::from_iter((0..schema.columns.len()).filter(|index| !schema.columns[*index].is_partition));
        let pick =
            |field: &dyn Fn(usize) -> FieldRef| Fields::from_iter(stored.iter().map(|index| field(*index)));
        let wanted = Wanted {
            found_as: pick(&|index| self.current[index].clone()),
            matching: Matching::FieldId,
            physical: pick(&|index| schema.columns[index].physical.clone()),
        };
        let specs = BTreeSet::from_iter(self.entries.iter().map(|entry| entry.spec_id));
        let in_specs = BTreeSet::from_iter(
            specs
                .iter()
                .filter_map(|id| self.metadata.spec(*id))
                .flatten()
                .map(|field| Some(field.source_id)),
        );
        let mut files = Vec::new();
        for (entry, (labelled, layout)) in self.entries.iter().zip(layouts) {
            let value = |column: usize| -> Result<_> {
                let Some(value) = self.identity(entry, column)? else { return Ok(None) };
                let unfit = || {
                    invalid(
                        &self.file,
                        format_args!("a partition value of {} has another type", entry.location),
                    )
                };
                values::partition_value(value, self.current[column].data_type()).map(Some).ok_or_else(unfit)
            };
            let mut partition_values = StringMap::new();
            for index in &schema.partitions {
                let texts = value(*index)?.map(|value| partition_texts(&value)).transpose()?;
                partition_values.insert(
                    schema.columns[*index].physical.name().clone(),
                    texts.and_then(|mut texts| texts.pop()?),
                );
            }
            // A file that came from Hive has its partition only in the manifest.
            let mut constants = Vec::new();
            for (at, index) in stored
                .iter()
                .enumerate()
                .filter(|(_, index)| in_specs.contains(&schema::id(&self.current[**index])))
            {
                constants.extend(value(*index)?.map(|value| (at, value)));
            }
            let stats = Some(values::statistics(entry, &wanted.found_as));
            let add = Add {
                stats,
                ..Add::new(relative_or_absolute(&log.root, &entry.location), partition_values, entry.size)
            };
            let rewrite = wanted.rewrite(layout, labelled, &constants).map(Arc::new);
            files.push(File { add, rewrite, deleted: entry.deleted.clone() });
        }
        Ok(files)
    }
}

fn with_ids(described: &Value, physical: &dyn Fn(i64, &str) -> String) -> Result<Fields> {
    let columns = struct_of(schema::columns(described, Some(physical), "")?)?;
    Ok(super::rewrite::children(&to_arrow(&columns.into(), Some(ColumnMapping::Name))?).into())
}

fn invalid(file: &Location, cause: impl Display) -> Error {
    error!(
        InvalidIcebergSource,
        "{file} is not sound Iceberg metadata: {cause}. Check the path, or restore the file."
    )
}
