//! Manifests and manifest lists, in version 2 of Iceberg's format, with their required fields alone.

use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Decimal, DeflateSettings, Reader, Schema, Writer};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use serde_json::{Value, json};

use super::schema::{Layout, partition_id};
use crate::delta::log::stats::partition_values;
use crate::delta::{Add, Log};
use crate::error::{Error, Result, bail, error};
use crate::storage::Location;

const ADDED: i32 = 1;

/// A manifest's entry in a list.
pub(super) struct Manifest(Avro);

pub(super) struct ManifestWriter<'a> {
    layout: &'a Layout,
    log: &'a Log,
    /// Also the sequence number.
    snapshot_id: i64,
    entry: Value,
}

impl<'a> ManifestWriter<'a> {
    pub fn new(layout: &'a Layout, log: &'a Log, snapshot_id: i64) -> Self {
        // Readers go by the ids, and a column's own name need not be one that Avro allows.
        let partition = layout.partitions.iter().enumerate().map(|(index, column)| {
            let data_type = json!(["null", avro_type(column.logical.data_type(), index)]);
            json!({ "name": format!("p{index}"), "type": data_type, "default": null, "field-id": partition_id(index) })
        });
        let partition = json!({ "type": "record", "name": "r102", "fields": partition.collect::<Vec<_>>() });
        let file = record(
            "r2",
            [
                ("content", 134, json!("int")),
                ("file_path", 100, json!("string")),
                ("file_format", 101, json!("string")),
                ("partition", 102, partition),
                ("record_count", 103, json!("long")),
                ("file_size_in_bytes", 104, json!("long")),
            ],
        );
        let entry = record(
            "manifest_entry",
            [
                ("status", 0, json!("int")),
                ("snapshot_id", 1, json!(["null", "long"])),
                ("sequence_number", 3, json!(["null", "long"])),
                ("file_sequence_number", 4, json!(["null", "long"])),
                ("data_file", 2, file),
            ],
        );
        Self { layout, log, snapshot_id, entry }
    }

    pub async fn write(&self, file: &Location, mut adds: Vec<Add>) -> Result<Manifest> {
        for add in &mut adds {
            if add.deletion_vector.is_some() {
                bail!(
                    IcebergIncompatible,
                    "Iceberg would read the deleted rows of {}, which has a deletion vector. Run OPTIMIZE.",
                    add.path.as_str()
                );
            }
            add.count_rows(self.log).await?;
        }
        let counts: Vec<_> = adds.iter().map(|add| add.num_records().unwrap_or(0).cast_signed()).collect();
        let bytes = self.encode_entries(&adds, &counts)?;
        let length = bytes.len() as i64;
        self.log.storage.put(file, &bytes.into()).await?;
        let id = || Avro::Long(self.snapshot_id);
        let values = [
            Avro::String(file.to_string()),
            Avro::Long(length),
            Avro::Int(self.layout.spec_id),
            Avro::Int(0),
            id(),
            id(),
            id(),
            Avro::Int(adds.len() as i32),
            Avro::Int(0),
            Avro::Int(0),
            Avro::Long(counts.iter().sum()),
            Avro::Long(0),
            Avro::Long(0),
        ];
        Ok(Manifest(row(LIST_FIELDS.iter().map(|(name, _, _)| *name).zip(values))))
    }

    pub async fn write_list(&self, file: &Location, manifests: &[Manifest]) -> Result<()> {
        let schema =
            record("manifest_file", LIST_FIELDS.map(|(name, id, data_type)| (name, id, json!(data_type))));
        let header = ["snapshot-id", "sequence-number"].map(|key| (key, self.snapshot_id.to_string()));
        let rows = manifests.iter().map(|manifest| Ok(manifest.0.clone()));
        let bytes = encode(&schema, &header, rows)?;
        self.log.storage.put(file, &bytes.into()).await
    }

    fn encode_entries(&self, adds: &[Add], counts: &[i64]) -> Result<Vec<u8>> {
        let columns = self.layout.partitions.iter();
        let columns = columns.map(|column| {
            partition_values(adds.iter().map(|add| &add.partition_values), column, self.log.zone)
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let entry = |(index, add): (usize, &Add)| {
            let partition = columns.iter().enumerate();
            let partition = partition.map(|(at, values)| Ok((format!("p{at}"), avro_value(values, index)?)));
            let file = row([
                ("content", Avro::Int(0)),
                // Iceberg takes a location as it stands, with no escapes.
                ("file_path", Avro::String(self.log.root.resolve(&add.path)?.to_string())),
                ("file_format", Avro::String("PARQUET".into())),
                ("partition", Avro::Record(partition.collect::<Result<_>>()?)),
                ("record_count", Avro::Long(counts[index])),
                ("file_size_in_bytes", Avro::Long(add.size.cast_signed())),
            ]);
            let id = || Avro::Union(1, Avro::Long(self.snapshot_id).into());
            Ok(row([
                ("status", Avro::Int(ADDED)),
                ("snapshot_id", id()),
                ("sequence_number", id()),
                ("file_sequence_number", id()),
                ("data_file", file),
            ]))
        };
        let header = [
            ("schema", self.layout.schema.to_string()),
            ("schema-id", self.layout.schema["schema-id"].to_string()),
            ("partition-spec", self.layout.partition_spec().to_string()),
            ("partition-spec-id", self.layout.spec_id.to_string()),
            ("content", "data".into()),
        ];
        encode(&self.entry, &header, adds.iter().enumerate().map(entry))
    }
}

const LIST_FIELDS: [(&str, usize, &str); 13] = [
    ("manifest_path", 500, "string"),
    ("manifest_length", 501, "long"),
    ("partition_spec_id", 502, "int"),
    ("content", 517, "int"),
    ("sequence_number", 515, "long"),
    ("min_sequence_number", 516, "long"),
    ("added_snapshot_id", 503, "long"),
    ("added_files_count", 504, "int"),
    ("existing_files_count", 505, "int"),
    ("deleted_files_count", 506, "int"),
    ("added_rows_count", 512, "long"),
    ("existing_rows_count", 513, "long"),
    ("deleted_rows_count", 514, "long"),
];

/// The manifests in a list of ours, unless that is damaged.
pub(super) fn read_list(bytes: &[u8]) -> Option<Vec<Manifest>> {
    Reader::new(bytes).ok()?.map(|entry| entry.ok().map(Manifest)).collect()
}

/// We write the file's header, since the library's would lack what it does not know of a schema: `adjust-to-utc`.
fn encode(
    schema: &Value,
    header: &[(&str, String)],
    rows: impl Iterator<Item = Result<Avro>>,
) -> Result<Vec<u8>> {
    let own = [
        ("avro.schema", schema.to_string()),
        ("avro.codec", "deflate".into()),
        ("format-version", "2".into()),
    ];
    let entries = header.iter().chain(&own);
    let entries =
        entries.map(|(key, value)| ((*key).to_owned(), Avro::Bytes(value.clone().into()))).collect();
    let entries = GenericDatumWriter::builder(&Schema::map(Schema::Bytes).build())
        .build()
        .and_then(|writer| writer.write_value_to_vec(Avro::Map(entries)))
        .map_err(failed)?;
    let marker = uuid::Uuid::new_v4().into_bytes();
    let start = [b"Obj\x01", &entries[..], &marker].concat();

    let (schema, codec) =
        (Schema::parse(schema.clone()).map_err(failed)?, Codec::Deflate(DeflateSettings::default()));
    let mut writer = Writer::append_to_with_codec(&schema, start, codec, marker).map_err(failed)?;
    for row in rows {
        writer.append_value(row?).map_err(failed)?;
    }
    writer.into_inner().map_err(failed)
}

fn record<const N: usize>(name: &str, fields: [(&str, usize, Value); N]) -> Value {
    let fields =
        fields.map(|(name, id, data_type)| json!({ "name": name, "type": data_type, "field-id": id }));
    json!({ "type": "record", "name": name, "fields": fields.to_vec() })
}

fn row<'a>(values: impl IntoIterator<Item = (&'a str, Avro)>) -> Avro {
    Avro::Record(values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn avro_type(data_type: &DataType, index: usize) -> Value {
    match data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Int8 | DataType::Int16 | DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Binary => json!("bytes"),
        DataType::Date32 => json!({ "type": "int", "logicalType": "date" }),
        DataType::Timestamp(_, zone) => {
            json!({ "type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": zone.is_some() })
        }
        DataType::Decimal128(precision, scale) => json!({
            "type": "fixed", "name": format!("decimal{index}"), "size": decimal_bytes(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        _ => json!("string"),
    }
}

fn avro_value(values: &ArrayRef, row: usize) -> Result<Avro> {
    let value = match values.data_type() {
        _ if values.is_null(row) => return Ok(Avro::Union(0, Avro::Null.into())),
        DataType::Boolean => Avro::Boolean(values.as_boolean().value(row)),
        DataType::Int8 => Avro::Int(values.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => Avro::Int(values.as_primitive::<Int16Type>().value(row).into()),
        DataType::Int32 => Avro::Int(values.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => Avro::Long(values.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => Avro::Float(values.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => Avro::Double(values.as_primitive::<Float64Type>().value(row)),
        DataType::Binary => Avro::Bytes(values.as_binary::<i32>().value(row).to_vec()),
        DataType::Utf8 => Avro::String(values.as_string::<i32>().value(row).to_owned()),
        DataType::Date32 => Avro::Date(values.as_primitive::<Date32Type>().value(row)),
        DataType::Timestamp(_, _) => {
            Avro::TimestampMicros(values.as_primitive::<TimestampMicrosecondType>().value(row))
        }
        DataType::Decimal128(precision, _) => {
            let bytes = values.as_primitive::<Decimal128Type>().value(row).to_be_bytes();
            Avro::Decimal(Decimal::new(&bytes[16 - decimal_bytes(*precision)..]).map_err(failed)?)
        }
        other => bail!(IcebergIncompatible, "Iceberg cannot partition by a column of type {other}."),
    };
    Ok(Avro::Union(1, value.into()))
}

/// The fewest bytes that hold a signed number of so many digits.
fn decimal_bytes(precision: u8) -> usize {
    (10_u128.pow(precision.into()).ilog2() as usize + 2).div_ceil(8)
}

fn failed(error: apache_avro::Error) -> Error {
    error!(Internal, "Cannot encode an Iceberg manifest: {error}.")
}
