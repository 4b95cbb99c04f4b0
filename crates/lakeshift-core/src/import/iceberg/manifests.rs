//! The live files of an Iceberg snapshot, and the rows that its position deletes take from them.

use std::collections::HashMap;
use std::sync::Arc;

use apache_avro::Reader;
use apache_avro::types::Value as Avro;
use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Int64Type};
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use super::invalid;
use super::metadata::IcebergSnapshot;
use crate::delta::schema::ColumnMapping;
use crate::delta::{Add, Column, DataFile, Log, Output};
use crate::error::{Error, Result, bail};
use crate::foreign::parse_location;
use crate::import::{FolderRights, relative_or_absolute};
use crate::storage::{CONCURRENCY, Location, missing};

const DELETED: i64 = 2;
const DATA: i64 = 0;
const POSITION_DELETES: i64 = 1;

pub(super) struct Entry {
    pub location: Location,
    pub size: u64,
    pub rows: u64,
    pub spec_id: i64,
    /// In the order of the spec's fields.
    pub partition: Vec<Avro>,
    /// Each by its field id.
    pub null_counts: HashMap<i64, Avro>,
    pub bounds: [HashMap<i64, Avro>; 2],
    pub deleted: RoaringTreemap,
    /// As delete files spell it.
    path: String,
    content: i64,
    sequence: i64,
}

pub(super) struct Manifests<'a> {
    pub log: &'a Log,
    pub rights: &'a dyn FolderRights,
}

impl Manifests<'_> {
    pub async fn data_files(&self, snapshot: &IcebergSnapshot) -> Result<Vec<Entry>> {
        let mut manifests = Vec::from_iter(snapshot.manifests.iter().map(|path| (path.clone(), 0)));
        if let Some(list) = &snapshot.manifest_list {
            let list = self.locate(list).await?;
            let listed = self.records(&list).await?.1.into_iter().map(|manifest| {
                Some((
                    text(&manifest, "manifest_path")?.to_owned(),
                    number(&manifest, "sequence_number").unwrap_or(0),
                ))
            });
            manifests =
                listed.collect::<Option<_>>().ok_or_else(|| invalid(&list, "a manifest has no path"))?;
        }
        let entries = stream::iter(manifests)
            .map(|(path, sequence)| self.entries(path, sequence))
            .buffered(CONCURRENCY);
        let (mut data, deletes): (Vec<_>, Vec<_>) =
            entries.try_concat().await?.into_iter().partition(|entry| entry.content == DATA);
        data.sort_by(|a, b| a.location.cmp(&b.location));
        if let Some([twice, _]) = data.array_windows().find(|[a, b]| a.location == b.location) {
            bail!(
                Unsupported,
                "The Iceberg table lists {} twice, which a Delta table cannot. Rewrite its files first.",
                twice.location
            );
        }
        let indices: HashMap<_, _> =
            data.iter().enumerate().map(|(index, entry)| (entry.path.clone(), index)).collect();
        let mut deletes = stream::iter(deletes).map(|entry| self.positions(entry)).buffered(CONCURRENCY);
        while let Some((file, by_path)) = deletes.try_next().await? {
            for (path, mut rows) in by_path {
                if let Some(entry) = indices
                    .get(&path)
                    .map(|index| &mut data[*index])
                    .filter(|entry| entry.sequence <= file.sequence)
                {
                    rows.remove_range(entry.rows..);
                    entry.deleted |= rows;
                }
            }
        }
        Ok(data)
    }

    /// A location is spelled as it is, with no escapes.
    async fn locate(&self, path: &str) -> Result<Location> {
        let file =
            parse_location(path).map_err(|error| error.note("The Iceberg table's metadata names it."))?;
        if !self.log.root.contains(&file) {
            self.rights.require(file.parent()).await?;
        }
        Ok(file)
    }

    /// With the id of the partition spec that the file's header has.
    async fn records(&self, file: &Location) -> Result<(i64, Vec<Avro>)> {
        let bytes = self.log.storage.read(file).await?;
        let bytes = bytes.ok_or_else(|| {
            missing(file).note("If its snapshot has expired, name the table's current metadata. Iceberg's paths are absolute, so a table that was moved has to go back.")
        })?;
        let reader = Reader::new(&bytes[..]).map_err(|e| invalid(file, e))?;
        let spec_id = reader
            .user_metadata()
            .get("partition-spec-id")
            .and_then(|id| str::from_utf8(id).ok()?.parse().ok());
        Ok((spec_id.unwrap_or(0), reader.collect::<Result<_, _>>().map_err(|e| invalid(file, e))?))
    }

    /// An entry without a sequence number has its manifest's.
    async fn entries(&self, manifest: String, sequence: i64) -> Result<Vec<Entry>> {
        let (manifest, mut entries) = (self.locate(&manifest).await?, Vec::new());
        let (spec_id, records) = self.records(&manifest).await?;
        for record in records.iter().filter(|record| number(record, "status") != Some(DELETED)) {
            let incomplete = || invalid(&manifest, "an entry lacks its file's path, size or number of rows");
            let file = field(record, "data_file").ok_or_else(incomplete)?;
            let count =
                |name| number(file, name).and_then(|count| u64::try_from(count).ok()).ok_or_else(incomplete);
            let (path, content) =
                (text(file, "file_path").ok_or_else(incomplete)?, number(file, "content").unwrap_or(DATA));
            if ![DATA, POSITION_DELETES].contains(&content) {
                bail!(
                    Unsupported,
                    "The Iceberg table has equality deletes, such as {path}. Apply them first, with Trino's optimize or Spark's rewrite_data_files."
                );
            }
            if let Some(format) =
                text(file, "file_format").filter(|format| !format.eq_ignore_ascii_case("parquet"))
            {
                bail!(
                    Unsupported,
                    "The Iceberg table has {format} files, such as {path}, and Delta has only Parquet. Rewrite them first."
                );
            }
            let partition = match field(file, "partition") {
                Some(Avro::Record(values)) => values.iter().map(|(_, value)| plain(value).clone()).collect(),
                _ => Vec::new(),
            };
            entries.push(Entry {
                location: self.locate(path).await?,
                size: count("file_size_in_bytes")?,
                rows: count("record_count")?,
                spec_id,
                partition,
                null_counts: by_id(file, "null_value_counts"),
                bounds: ["lower_bounds", "upper_bounds"].map(|name| by_id(file, name)),
                deleted: RoaringTreemap::new(),
                path: path.to_owned(),
                content,
                sequence: number(record, "sequence_number").unwrap_or(sequence),
            });
        }
        Ok(entries)
    }

    async fn positions(&self, file: Entry) -> Result<(Entry, HashMap<String, RoaringTreemap>)> {
        let columns = [("file_path", DataType::Utf8), ("pos", DataType::Int64)];
        let columns = columns.map(|(name, data_type)| {
            Output::Column(Column::unmapped(&Arc::new(Field::new(name, data_type, true))))
        });
        let add =
            Add::new(relative_or_absolute(&self.log.root, &file.location), Default::default(), file.size);
        let mut batches = DataFile::open(self.log, &add, ColumnMapping::None).await?.read_all(&columns)?;
        let mut by_path = HashMap::<String, RoaringTreemap>::new();
        while let Some(batch) = batches.try_next().await? {
            for (path, position) in
                batch.column(0).as_string::<i32>().iter().zip(batch.column(1).as_primitive::<Int64Type>())
            {
                let Some((path, position)) =
                    path.zip(position.and_then(|position| u64::try_from(position).ok()))
                else {
                    return Err::<_, Error>(invalid(
                        &file.location,
                        "a deleted row has no path or no position",
                    ));
                };
                match by_path.get_mut(path) {
                    Some(rows) => _ = rows.insert(position),
                    None => _ = by_path.insert(path.to_owned(), [position].into()),
                }
            }
        }
        Ok((file, by_path))
    }
}

fn plain(value: &Avro) -> &Avro {
    if let Avro::Union(_, inner) = value { inner } else { value }
}

fn field<'a>(record: &'a Avro, name: &str) -> Option<&'a Avro> {
    let Avro::Record(fields) = record else { return None };
    fields.iter().find(|(found, _)| found == name).map(|(_, value)| plain(value))
}

fn text<'a>(record: &'a Avro, name: &str) -> Option<&'a str> {
    if let Avro::String(text) = field(record, name)? { Some(text) } else { None }
}

fn number(record: &Avro, name: &str) -> Option<i64> {
    match field(record, name)? {
        Avro::Int(number) => Some((*number).into()),
        Avro::Long(number) => Some(*number),
        _ => None,
    }
}

/// Avro's maps have only text for keys, so Iceberg writes a list of pairs.
fn by_id(record: &Avro, name: &str) -> HashMap<i64, Avro> {
    let Some(Avro::Array(pairs)) = field(record, name) else { return HashMap::new() };
    pairs.iter().filter_map(|pair| Some((number(pair, "key")?, field(pair, "value")?.clone()))).collect()
}
