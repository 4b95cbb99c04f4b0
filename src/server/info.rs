//! Catalogs, schemas, tables, columns and credentials as the API spells them.
//!
//! Its specification requires no field. Polars fails without `updated_at`, and delta-rs without `properties`.

use lakeshift_core::catalog::{
    CatalogEntry, SchemaEntry, SchemaName, Securable, TableEntry, TableName, ViewEntry,
};
use lakeshift_core::clock::{HOUR, Millis};
use lakeshift_core::delta::Definition;
use lakeshift_core::delta::schema::{COMMENT, DataType, PrimitiveType, StructField, field_text, type_name};
use lakeshift_core::storage::aws::TemporaryKeys;
use serde_json::{Value, json};
use uuid::Uuid;

use super::paging::Page;
use super::spelling::Spelling;
use crate::error::Result;

pub(super) fn list<T>(key: &str, page: &Page<T>, infos: Vec<Value>) -> Value {
    without_nulls(json!({ key: infos, "next_page_token": page.next_token }))
}

pub(super) fn catalog(entry: &CatalogEntry, spelling: Spelling) -> Value {
    let CatalogEntry { name, managed_location, comment, owner, created_at } = entry;
    let info = json!({
        "name": name,
        "id": derived_id(&Securable::Catalog(name.clone()), *created_at),
        "storage_root": managed_location.as_ref().map(|root| spelling.spell(root)),
        "comment": comment,
    });
    without_nulls(with_common_fields(info, owner, *created_at))
}

pub(super) fn schema(entry: &SchemaEntry, spelling: Spelling) -> Value {
    let SchemaEntry { name, managed_location, comment, owner, created_at } = entry;
    let SchemaName { catalog, schema } = name;
    let info = json!({
        "name": schema,
        "catalog_name": catalog,
        "full_name": format!("{catalog}.{schema}"),
        "schema_id": derived_id(&Securable::Schema(name.clone()), *created_at),
        "storage_root": managed_location.as_ref().map(|root| spelling.spell(root)),
        "comment": comment,
    });
    without_nulls(with_common_fields(info, owner, *created_at))
}

/// It has no columns, since only planning its query would tell them.
pub(super) fn view(entry: &ViewEntry) -> Value {
    let mut info = relation(&entry.name, &entry.id, "VIEW", &entry.owner, entry.created_at);
    info["view_definition"] = json!(entry.query);
    info["comment"] = json!(entry.comment);
    without_nulls(info)
}

/// What the catalog alone knows of a table.
pub(super) fn unread_table(entry: &TableEntry, spelling: Spelling) -> Value {
    let TableEntry { id, name, kind, location, owner, created_at } = entry;
    let mut info = relation(name, id, kind.as_str(), owner, *created_at);
    info["data_source_format"] = json!("DELTA");
    info["storage_location"] = json!(spelling.spell(location));
    info
}

pub(super) fn table(
    entry: &TableEntry,
    definition: &Definition,
    last_commit: Millis,
    spelling: Spelling,
) -> Result<Value> {
    let schema = definition.schema()?;
    let columns = schema.columns.iter().enumerate().map(|(position, each)| {
        column(&each.field, position, schema.partitions.iter().position(|index| *index == position))
    });
    let mut info = unread_table(entry, spelling);
    info["columns"] = Value::Array(columns.collect());
    info["comment"] = json!(definition.metadata.description);
    info["properties"] = json!(definition.properties());
    // A table can be older than its name.
    info["updated_at"] = json!(last_commit.max(entry.created_at));
    Ok(without_nulls(info))
}

/// Without keys, this is enough for a client to go on with its own.
pub(super) fn credentials(url: &str, keys: Option<TemporaryKeys>, now: Millis) -> Value {
    let Some(TemporaryKeys { key_id, secret, session_token, expires_at }) = keys else {
        return json!({ "url": url, "expiration_time": now + HOUR });
    };
    let keys =
        json!({ "access_key_id": key_id, "secret_access_key": secret, "session_token": session_token });
    json!({ "url": url, "expiration_time": expires_at, "aws_temp_credentials": keys })
}

fn relation(name: &TableName, id: &str, table_type: &str, owner: &str, created_at: Millis) -> Value {
    let info = json!({
        "name": name.table,
        "catalog_name": name.schema.catalog,
        "schema_name": name.schema.schema,
        "table_id": id,
        "table_type": table_type,
        "columns": [],
    });
    with_common_fields(info, owner, created_at)
}

fn with_common_fields(mut info: Value, owner: &str, created_at: Millis) -> Value {
    info["properties"] = json!({});
    info["owner"] = json!(owner);
    info["created_at"] = json!(created_at);
    info["updated_at"] = json!(created_at);
    info
}

fn column(field: &StructField, position: usize, partition_index: Option<usize>) -> Value {
    let decimal = match &field.data_type {
        DataType::Primitive(PrimitiveType::Decimal(decimal)) => Some((decimal.precision(), decimal.scale())),
        _ => None,
    };
    let mut type_json = json!(field);
    clear_metadata(&mut type_json);
    without_nulls(json!({
        "name": field.name,
        "type_text": type_name(&field.data_type),
        "type_json": type_json.to_string(),
        "type_name": type_family(&field.data_type),
        "type_precision": decimal.map(|(precision, _)| precision),
        "type_scale": decimal.map(|(_, scale)| scale),
        "position": position,
        "comment": field_text(field, COMMENT),
        "nullable": field.nullable,
        "partition_index": partition_index,
    }))
}

/// Polars refuses a field whose metadata holds anything but strings, as that of every mapped column does.
fn clear_metadata(value: &mut Value) {
    match value {
        Value::Array(fields) => fields.iter_mut().for_each(clear_metadata),
        Value::Object(members) => {
            if let Some(metadata) = members.get_mut("metadata") {
                *metadata = json!({});
            }
            members.values_mut().for_each(clear_metadata);
        }
        _ => {}
    }
}

fn type_family(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Array(_) => "ARRAY",
        DataType::Map(_) => "MAP",
        DataType::Struct(_) => "STRUCT",
        DataType::Variant(_) => "VARIANT",
        DataType::Primitive(primitive) => match primitive {
            PrimitiveType::Boolean => "BOOLEAN",
            PrimitiveType::Byte => "BYTE",
            PrimitiveType::Short => "SHORT",
            PrimitiveType::Integer => "INT",
            PrimitiveType::Long => "LONG",
            PrimitiveType::Float => "FLOAT",
            PrimitiveType::Double => "DOUBLE",
            PrimitiveType::Decimal(_) => "DECIMAL",
            PrimitiveType::String => "STRING",
            PrimitiveType::Binary => "BINARY",
            PrimitiveType::Date => "DATE",
            PrimitiveType::Timestamp => "TIMESTAMP",
            PrimitiveType::TimestampNtz => "TIMESTAMP_NTZ",
            PrimitiveType::IntervalYearMonth | PrimitiveType::IntervalDayTime => "INTERVAL",
            PrimitiveType::Void => "NULL",
            #[allow(unreachable_patterns, reason = "an app may switch on more of the kernel's types")]
            _ => "USER_DEFINED_TYPE",
        },
    }
}

/// Catalogs and schemas have no id of their own. This one changes when a name is dropped and made again.
fn derived_id(securable: &Securable, created_at: Millis) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("{}@{created_at}", securable.key()).as_bytes()).to_string()
}

/// The specification lets a field be absent, and not null.
fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null());
    }
    object
}
