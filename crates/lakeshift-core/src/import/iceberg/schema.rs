//! An Iceberg schema in Delta's words, and a data file's columns in Iceberg's.

use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, FieldRef, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::Value;

use crate::delta::schema::{
    ArrayType, COLUMN_ID, COMMENT, DataType, MapType, MetadataValue, PHYSICAL_NAME, StructField, struct_of,
};
use crate::error::{Result, bail, error};
use crate::import::rewrite::children;

/// Gives each field its id and a physical name, if there is a way to name it.
pub(super) type Naming<'a> = Option<&'a dyn Fn(i64, &str) -> String>;

/// Spark refuses `NOT NULL` inside arrays and maps, so only a column keeps that.
pub(super) fn columns(record: &Value, naming: Naming<'_>, parent: &str) -> Result<Vec<StructField>> {
    let malformed =
        || error!(InvalidIcebergSource, "The Iceberg table's schema is malformed. Check the path.");
    let field = |field: &Value| {
        let (id, name) = field["id"].as_i64().zip(field["name"].as_str()).ok_or_else(malformed)?;
        let path = format!("{parent}{name}");
        if !field["initial-default"].is_null() {
            bail!(
                Unsupported,
                "The column {path} has an initial default, which Delta cannot give to old files. Export the rows as Parquet."
            );
        }
        let is_required = parent.is_empty() && field["required"] == true;
        let mut column = StructField::new(name, data_type(&field["type"], naming, &path)?, !is_required);
        column
            .metadata
            .extend(field["doc"].as_str().map(|doc| (COMMENT.into(), MetadataValue::String(doc.into()))));
        if let Some(physical) = naming {
            column.metadata.insert(COLUMN_ID.into(), MetadataValue::Number(id));
            column.metadata.insert(PHYSICAL_NAME.into(), MetadataValue::String(physical(id, name)));
        }
        Ok(column)
    };
    record["fields"].as_array().ok_or_else(malformed)?.iter().map(field).collect()
}

fn data_type(described: &Value, naming: Naming<'_>, path: &str) -> Result<DataType> {
    let inner = |key: &str| data_type(&described[key], naming, path);
    let name = described.as_str().or(described["type"].as_str()).unwrap_or_default();
    let digits = name.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')?.split_once(','));
    let decimal = digits.and_then(|(all, scale)| {
        DataType::decimal(all.trim().parse().ok()?, scale.trim().parse().ok()?).ok()
    });
    Ok(match name {
        "struct" => struct_of(columns(described, naming, &format!("{path}."))?)?.into(),
        "list" => ArrayType::new(inner("element")?, true).into(),
        "map" => MapType::new(inner("key")?, inner("value")?, true).into(),
        "boolean" => DataType::BOOLEAN,
        "int" => DataType::INTEGER,
        "long" => DataType::LONG,
        "float" => DataType::FLOAT,
        "double" => DataType::DOUBLE,
        "date" => DataType::DATE,
        "timestamp" => DataType::TIMESTAMP_NTZ,
        "timestamptz" => DataType::TIMESTAMP,
        "string" | "uuid" => DataType::STRING,
        _ if name == "binary" || name.starts_with("fixed[") => DataType::BINARY,
        _ if let Some(decimal) = decimal => decimal,
        _ => bail!(
            Unsupported,
            "Delta has no type for the column {path}, which is Iceberg's {name}. Drop it, or export the rows with a CAST."
        ),
    })
}

pub(super) fn id(field: &Field) -> Option<i64> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// The columns of a file that has no field ids, with those that the table's name mapping gives them.
pub(super) fn labelled(fields: &[FieldRef], mapping: &Value) -> Fields {
    fn label(field: &Field, name: &str, mapping: &Value) -> FieldRef {
        let is_it = |entry: &&Value| {
            entry["names"].as_array().is_some_and(|names| names.iter().any(|known| known == name))
        };
        let entry = mapping.as_array().and_then(|entries| entries.iter().find(is_it)).unwrap_or(&Value::Null);
        let (inner, fields) = (&entry["fields"], children(field.data_type()));
        let data_type = match (field.data_type(), &fields[..]) {
            (Arrow::Struct(_), fields) => Arrow::Struct(labelled(fields, inner)),
            (Arrow::List(_), [element]) => Arrow::List(label(element, "element", inner)),
            (Arrow::Map(entries, sorted), [key, value]) => {
                let pair = vec![label(key, "key", inner), label(value, "value", inner)];
                Arrow::Map(Field::new_struct(entries.name(), pair, false).into(), *sorted)
            }
            (other, _) => other.clone(),
        };
        let id = entry["field-id"].as_i64().map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
        Arc::new(field.clone().with_data_type(data_type).with_metadata(id.into_iter().collect()))
    }
    fields.iter().map(|field| label(field, field.name(), mapping)).collect()
}
