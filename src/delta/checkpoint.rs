//! Writes a checkpoint: one Parquet file under the classic name, which readers of both specifications find.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use serde_json::json;

use super::stats::{Stats, partition_values, struct_of_arrays};
use super::{Action, Add, Snapshot, TableSchema};
use crate::clock::Millis;
use crate::error::{Error, Result, error};
use crate::storage::Spool;

/// Small row groups bound the memory of both the writer and the readers.
const ROW_GROUP: usize = 50_000;

pub(crate) async fn write(snapshot: &Snapshot, now: Millis) -> Result<()> {
    let Snapshot { log, version, definition, .. } = snapshot;
    let properties = definition.properties();
    let as_struct =
        properties.is_true("delta.checkpoint.writeStatsAsStruct").then(|| definition.schema()).transpose()?;
    let v2 = definition.protocol.has("v2Checkpoint");
    let mut file = CheckpointFile { schema: schema(v2), as_struct, writer: None, rows: 0, adds: 0 };

    let mut state =
        vec![Action::Protocol(definition.protocol.clone()), Action::MetaData(definition.metadata.clone())];
    state.extend(snapshot.txns.values().cloned().map(Action::Txn));
    state.extend(snapshot.domains.values().cloned().map(Action::DomainMetadata));
    file.write(&state, &[])?;
    if v2 {
        file.write(&[json!({ "checkpointMetadata": { "version": version } })], &[])?;
    }
    let expired = now.saturating_sub(properties.file_retention()?);
    let mut files = snapshot.files_and_tombstones();
    while let Some(actions) = files.next_actions().await? {
        let (mut adds, mut tombstones) = (Vec::new(), Vec::new());
        for action in actions {
            match action {
                Action::Add(add) => adds.push(Add { data_change: false, ..add }),
                Action::Remove(mut remove) if remove.deletion_timestamp.unwrap_or(0) > expired => {
                    remove.data_change = false;
                    tombstones.push(Action::Remove(remove));
                }
                _ => {}
            }
        }
        file.write(&adds.iter().map(|add| AddRow { add }).collect::<Vec<_>>(), &adds)?;
        file.write(&tombstones, &[])?;
    }

    let Some(writer) = file.writer else { return Ok(()) };
    let content = writer.into_inner().map_err(failed)?;
    let location = log.folder().child(&format!("{version:020}.checkpoint.parquet"));
    if log.storage.create(&location, &content, None).await? {
        let hint = json!({ "version": version, "size": file.rows, "sizeInBytes": content.len(), "numOfAddFiles": file.adds });
        write_hint(log, &hint.to_string().into_bytes().into()).await?;
    }
    Ok(())
}

pub(crate) async fn write_hint(log: &super::Log, hint: &Spool) -> Result<()> {
    // Hadoop would check the new hint against its checksum of the old one, and fail.
    if log.root.is_local() {
        log.storage.delete(vec![log.folder().child("._last_checkpoint.crc")]).await?;
    }
    log.storage.put(&log.last_checkpoint_file(), hint).await
}

#[derive(Serialize)]
struct AddRow<'a> {
    add: &'a Add,
}

struct CheckpointFile {
    schema: SchemaRef,
    /// Set if the table asks for typed statistics. The JSON ones are always written too, since they lose nothing.
    as_struct: Option<TableSchema>,
    writer: Option<ArrowWriter<Spool>>,
    rows: usize,
    adds: usize,
}

impl CheckpointFile {
    /// `adds` is empty, or holds the add of each row.
    fn write(&mut self, rows: &[impl Serialize], adds: &[Add]) -> Result<()> {
        let mut decoder = ReaderBuilder::new(self.schema.clone()).build_decoder()?;
        decoder.serialize(rows)?;
        let Some(mut batch) = decoder.flush()? else { return Ok(()) };
        if let Some(table) = &self.as_struct {
            batch = with_parsed_columns(batch, adds, table)?;
        }
        let writer = match &mut self.writer {
            Some(writer) => writer,
            empty => {
                let options = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_dictionary_enabled(false)
                    .set_max_row_group_row_count(Some(ROW_GROUP));
                empty.insert(
                    ArrowWriter::try_new(Spool::default(), batch.schema(), Some(options.build()))
                        .map_err(failed)?,
                )
            }
        };
        self.rows += batch.num_rows();
        self.adds += adds.len();
        writer.write(&batch).map_err(failed)
    }
}

fn with_parsed_columns(batch: RecordBatch, adds: &[Add], table: &TableSchema) -> Result<RecordBatch> {
    let stored =
        table.columns.iter().filter(|column| !column.is_partition).map(|column| column.physical.clone());
    let mut parsed = vec![("stats_parsed", Stats::of(adds.iter()).to_struct(&stored.collect())?)];
    if !table.partitions.is_empty() {
        let values = table.partitions.iter().map(|index| {
            let column = &table.columns[*index];
            Ok((
                column.physical.name().as_str(),
                partition_values(adds.iter().map(|add| &add.partition_values), column)?,
            ))
        });
        parsed.push((
            "partitionValues_parsed",
            struct_of_arrays(values.collect::<Result<Vec<_>>>()?.into_iter())?,
        ));
    }
    let (fields, mut children, nulls) = batch.column(0).as_struct().clone().into_parts();
    let mut fields = fields.to_vec();
    for (name, array) in parsed {
        fields.push(Field::new(name, array.data_type().clone(), true).into());
        children.push(match adds {
            [] => arrow::array::new_null_array(array.data_type(), batch.num_rows()),
            _ => Arc::new(array),
        });
    }
    let add: ArrayRef = Arc::new(StructArray::try_new(fields.into(), children, nulls)?);
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
    Ok(struct_of_arrays(names.zip(std::iter::once(add).chain(batch.columns()[1..].iter().cloned())))?.into())
}

fn failed(error: parquet::errors::ParquetError) -> Error {
    error!(Storage, "Cannot write a checkpoint: {error}.")
}

fn schema(v2: bool) -> SchemaRef {
    use DataType::{Boolean, Int32, Int64, Utf8};

    let record = |fields: &[(&str, DataType)]| {
        DataType::Struct(
            fields
                .iter()
                .map(|(name, data_type)| Field::new(*name, data_type.clone(), true))
                .collect::<Fields>(),
        )
    };
    let pair = vec![Field::new("key", Utf8, false), Field::new("value", Utf8, true)];
    let map = DataType::Map(Field::new_struct("key_value", pair, false).into(), false);
    let list = DataType::List(Field::new("element", Utf8, true).into());
    let vector = record(&[
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ]);
    let file = [
        ("path", Utf8),
        ("partitionValues", map.clone()),
        ("size", Int64),
        ("dataChange", Boolean),
        ("tags", map.clone()),
        ("deletionVector", vector),
        ("baseRowId", Int64),
        ("defaultRowCommitVersion", Int64),
    ];
    let add = [("modificationTime", Int64), ("stats", Utf8), ("clusteringProvider", Utf8)];
    let remove = [("deletionTimestamp", Int64), ("extendedFileMetadata", Boolean)];
    let mut actions = vec![
        ("add", record(&[&file[..], &add].concat())),
        ("remove", record(&[&file[..], &remove].concat())),
        (
            "metaData",
            record(&[
                ("id", Utf8),
                ("name", Utf8),
                ("description", Utf8),
                ("format", record(&[("provider", Utf8), ("options", map.clone())])),
                ("schemaString", Utf8),
                ("partitionColumns", list.clone()),
                ("configuration", map.clone()),
                ("createdTime", Int64),
            ]),
        ),
        (
            "protocol",
            record(&[
                ("minReaderVersion", Int32),
                ("minWriterVersion", Int32),
                ("readerFeatures", list.clone()),
                ("writerFeatures", list),
            ]),
        ),
        ("txn", record(&[("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        ("domainMetadata", record(&[("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)])),
    ];
    if v2 {
        actions.push(("checkpointMetadata", record(&[("version", Int64), ("tags", map.clone())])));
        actions.push((
            "sidecar",
            record(&[("path", Utf8), ("sizeInBytes", Int64), ("modificationTime", Int64), ("tags", map)]),
        ));
    }
    Arc::new(Schema::new(
        actions.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect::<Fields>(),
    ))
}
