//! A checkpoint's columns, and actions as rows of them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, MapArray, RecordBatch, StringArray, StructArray,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use serde::Serialize;

use crate::delta::log::stats::{Stats, partition_values, struct_of_arrays};
use crate::delta::schema::user_types;
use crate::delta::{Add, StringMap, TableSchema};
use crate::error::{Result, bail};
use crate::zone::Zone;

pub(super) fn any_rows(schema: &SchemaRef, rows: &[impl Serialize]) -> Result<RecordBatch> {
    let mut decoder = ReaderBuilder::new(schema.clone()).build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema.clone())))
}

/// Adds are nearly all of a checkpoint, so their columns are built directly.
pub(super) fn add_rows(schema: &SchemaRef, adds: &[Add]) -> Result<RecordBatch> {
    let texts =
        |text: fn(&Add) -> Option<&str>| Arc::new(adds.iter().map(text).collect::<StringArray>()) as ArrayRef;
    let numbers = |number: fn(&Add) -> Option<i64>| {
        Arc::new(adds.iter().map(number).collect::<Int64Array>()) as ArrayRef
    };
    let column = |field: &FieldRef| {
        Ok(match (field.name().as_str(), field.data_type()) {
            ("path", _) => texts(|add| Some(add.path.as_str())),
            ("stats", _) => texts(|add| add.stats.as_deref()),
            ("clusteringProvider", _) => texts(|add| add.clustering_provider.as_deref()),
            ("size", _) => numbers(|add| add.size.try_into().ok()),
            ("modificationTime", _) => numbers(|add| Some(add.modification_time)),
            ("baseRowId", _) => numbers(|add| add.base_row_id),
            ("defaultRowCommitVersion", _) => numbers(|add| add.default_row_commit_version),
            ("dataChange", _) => Arc::new(BooleanArray::from(vec![false; adds.len()])),
            ("partitionValues", DataType::Map(entries, _)) => {
                maps(entries, adds.iter().map(|add| Some(&add.partition_values)))?
            }
            ("tags", DataType::Map(entries, _)) => maps(entries, adds.iter().map(|add| add.tags.as_ref()))?,
            ("deletionVector", data_type) if adds.iter().all(|add| add.deletion_vector.is_none()) => {
                new_null_array(data_type, adds.len())
            }
            ("deletionVector", _) => {
                let mut decoder = ReaderBuilder::new_with_field(field.clone()).build_decoder()?;
                decoder.serialize(&adds.iter().map(|add| &add.deletion_vector).collect::<Vec<_>>())?;
                decoder
                    .flush()?
                    .map_or_else(|| new_null_array(field.data_type(), 0), |batch| batch.column(0).clone())
            }
            (name, _) => bail!(Internal, "An add has no field {name}."),
        })
    };
    let action = |field: &FieldRef| match field.data_type() {
        DataType::Struct(fields) if field.name() == "add" => {
            let columns = fields.iter().map(column).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?) as ArrayRef)
        }
        other => Ok(new_null_array(other, adds.len())),
    };
    Ok(RecordBatch::try_new(schema.clone(), schema.fields().iter().map(action).collect::<Result<_>>()?)?)
}

fn maps<'a>(
    entries: &FieldRef,
    maps: impl Iterator<Item = Option<&'a StringMap>> + Clone,
) -> Result<ArrayRef> {
    let DataType::Struct(pair) = entries.data_type() else { bail!(Internal, "A map has no pairs.") };
    let all = maps.clone().flatten().flatten();
    let keys: StringArray = all.clone().map(|(key, _)| Some(key.as_str())).collect::<Vec<_>>().into();
    let values: StringArray = all.map(|(_, value)| value.as_deref()).collect::<Vec<_>>().into();
    let pairs = StructArray::try_new(pair.clone(), vec![Arc::new(keys), Arc::new(values)], None)?;
    let offsets = OffsetBuffer::from_lengths(maps.clone().map(|map| map.map_or(0, StringMap::len)));
    let nulls = maps.map(|map| map.is_some()).collect();
    Ok(Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, Some(nulls), false)?))
}

/// `adds` is empty, or holds the add of each row.
pub(super) fn with_parsed_columns(
    batch: RecordBatch,
    adds: &[Add],
    table: &TableSchema,
) -> Result<RecordBatch> {
    let stored =
        table.columns.iter().filter(|column| !column.is_partition && !user_types::occur_in(&column.field));
    let stored = stored.map(|column| column.physical.clone());
    let mut parsed = vec![("stats_parsed", Stats::of(adds.iter()).to_struct(&stored.collect())?)];
    if !table.partitions.is_empty() {
        let values = table.partitions.iter().map(|index| {
            let column = &table.columns[*index];
            // A checkpoint serves every session, so it must not depend on the one that happens to write it.
            let values = partition_values(adds.iter().map(|add| &add.partition_values), column, Zone::UTC)?;
            Ok((column.physical.name().as_str(), values))
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        parsed.push(("partitionValues_parsed", struct_of_arrays(values.into_iter())?));
    }
    let (fields, mut children, nulls) = batch.column(0).as_struct().clone().into_parts();
    let mut fields = fields.to_vec();
    for (name, array) in parsed {
        fields.push(Field::new(name, array.data_type().clone(), true).into());
        children.push(match adds {
            [] => new_null_array(array.data_type(), batch.num_rows()),
            _ => Arc::new(array),
        });
    }
    let add: ArrayRef = Arc::new(StructArray::try_new(fields.into(), children, nulls)?);
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
    Ok(struct_of_arrays(names.zip(std::iter::once(add).chain(batch.columns()[1..].iter().cloned())))?.into())
}

pub(super) fn schema(v2: bool) -> SchemaRef {
    use DataType::{Boolean, Int32, Int64, Utf8};

    let nullable = |fields: &[(&str, DataType)]| -> Fields {
        fields.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)).collect()
    };
    let record = |fields: &[(&str, DataType)]| DataType::Struct(nullable(fields));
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
    let metadata = [
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", record(&[("provider", Utf8), ("options", map.clone())])),
        ("schemaString", Utf8),
        ("partitionColumns", list.clone()),
        ("configuration", map.clone()),
        ("createdTime", Int64),
    ];
    let versions = [("minReaderVersion", Int32), ("minWriterVersion", Int32)];
    let features = [("readerFeatures", list.clone()), ("writerFeatures", list)];
    let mut actions = vec![
        ("add", record(&[&file[..], &add].concat())),
        ("remove", record(&[&file[..], &remove].concat())),
        ("metaData", record(&metadata)),
        ("protocol", record(&[versions, features].concat())),
        ("txn", record(&[("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        ("domainMetadata", record(&[("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)])),
    ];
    if v2 {
        actions.push(("checkpointMetadata", record(&[("version", Int64), ("tags", map.clone())])));
        let sidecar = [("path", Utf8), ("sizeInBytes", Int64), ("modificationTime", Int64), ("tags", map)];
        actions.push(("sidecar", record(&sidecar)));
    }
    Arc::new(Schema::new(nullable(&actions)))
}
