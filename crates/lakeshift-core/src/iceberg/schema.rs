//! A Delta schema in Iceberg's words.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::delta::definition::iceberg_compat::iceberg_type;
use crate::delta::definition::properties::{MAX_COLUMN_ID, ROW_ID_COLUMN, ROW_VERSION_COLUMN};
use crate::delta::schema::nested_ids::nested_ids;
use crate::delta::schema::{self, DataType, StructField};
use crate::delta::{Column, Snapshot, TableSchema};
use crate::error::{Result, error};

pub(super) struct Layout {
    pub schema: Value,
    /// The physical names, by which readers find the columns of a file that has no field ids.
    pub name_mapping: Value,
    pub last_column_id: i64,
    pub partitions: Vec<Column>,
    pub spec_id: i32,
}

/// A type or a field, and its part of the name mapping.
type Described = (Value, Value);

impl Layout {
    /// Readers keep schemas and partition specs by their ids. So each keeps the id that it has in `before`, the
    /// metadata of the version before, only while it stays the same. Else its id is the version, which none has had.
    pub fn of(snapshot: &Snapshot, before: &Value) -> Result<Self> {
        let (table, properties) = (snapshot.definition.schema()?, snapshot.properties());
        let id = |known: &Value, key: &str, fields: &Value| {
            let id = known[key].as_u64().filter(|_| known["fields"] == *fields).unwrap_or(snapshot.version);
            i32::try_from(id)
                .map_err(|_| error!(IcebergIncompatible, "Iceberg's ids do not go up to version {id}."))
        };
        let (mut schema, mut name_mapping) =
            record(&table, table.columns.iter().map(|column| &column.field))?;
        schema["schema-id"] = id(&before["schemas"][0], "schema-id", &schema["fields"])?.into();
        // Files may hold these beside the table's columns. Iceberg has reserved ids for them.
        let hidden = [
            (properties.text(ROW_ID_COLUMN), 107),
            (properties.text(ROW_VERSION_COLUMN), 108),
            (Some("_change_type"), 104),
        ];
        for (name, below_most) in hidden {
            if let (Some(name), Some(mapping)) = (name, name_mapping.as_array_mut())
                && table.position(name).is_none()
            {
                mapping.push(json!({ "field-id": i32::MAX - below_most, "names": [name] }));
            }
        }
        let mut layout = Self {
            schema,
            name_mapping,
            last_column_id: properties.number(MAX_COLUMN_ID).unwrap_or(0),
            partitions: table.partitions.iter().map(|index| table.columns[*index].clone()).collect(),
            spec_id: 0,
        };
        layout.spec_id = id(&before["partition-specs"][0], "spec-id", &layout.partition_spec())?;
        Ok(layout)
    }

    pub fn partition_spec(&self) -> Value {
        let field = |(index, column): (usize, &Column)| {
            json!({
                "name": column.name(),
                "transform": "identity",
                "source-id": column.field.column_mapping_id(),
                "field-id": partition_id(index),
            })
        };
        self.partitions.iter().enumerate().map(field).collect()
    }
}

pub(super) fn partition_id(index: usize) -> usize {
    1000 + index
}

/// Every field is optional, as it is in our data files.
fn record<'a>(table: &TableSchema, fields: impl Iterator<Item = &'a StructField>) -> Result<Described> {
    let (mut described, mut mapping) = (Vec::new(), Vec::new());
    for field in fields {
        let (id, physical) = (field.column_mapping_id(), table.physical_name(field));
        let (data_type, inner) = describe(table, &field.data_type, physical, &nested_ids(field))?;
        let mut column = json!({ "id": id, "name": field.name, "required": false, "type": data_type });
        if let Some(comment) = schema::field_text(field, schema::COMMENT) {
            column["doc"] = comment.into();
        }
        described.push(column);
        mapping.push(json!({ "field-id": id, "names": [physical], "fields": inner }));
    }
    Ok((json!({ "type": "struct", "fields": described }), mapping.into()))
}

fn describe(
    table: &TableSchema,
    data_type: &DataType,
    path: &str,
    ids: &HashMap<String, i64>,
) -> Result<Described> {
    let foreign =
        || error!(IcebergIncompatible, "Iceberg has no type, or the table no field id, for {path}.");
    let child = |name: &str, data_type: &DataType| -> Result<(i64, Value, Value)> {
        let path = format!("{path}.{name}");
        let (id, (data_type, inner)) =
            (*ids.get(&path).ok_or_else(foreign)?, describe(table, data_type, &path, ids)?);
        Ok((id, data_type, json!({ "field-id": id, "names": [name], "fields": inner })))
    };
    Ok(match data_type {
        DataType::Primitive(primitive) => (iceberg_type(primitive).ok_or_else(foreign)?.into(), json!([])),
        DataType::Variant(_) => return Err(foreign()),
        DataType::Struct(fields) => record(table, fields.fields())?,
        DataType::Array(array) => {
            let (id, element, mapping) = child("element", &array.element_type)?;
            let list =
                json!({ "type": "list", "element-id": id, "element": element, "element-required": false });
            (list, json!([mapping]))
        }
        DataType::Map(map) => {
            let (key_id, key, keys) = child("key", &map.key_type)?;
            let (value_id, value, values) = child("value", &map.value_type)?;
            let described = json!({
                "type": "map", "key-id": key_id, "key": key, "value-id": value_id, "value": value, "value-required": false,
            });
            (described, json!([keys, values]))
        }
    })
}
