//! The field ids that Iceberg needs on the elements of arrays, and on the keys and values of maps.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field, FieldRef, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::{Map, Value};

use super::{DataType, MetadataValue, PHYSICAL_NAME, StructField, StructType, field_text, struct_of};
use crate::error::Result;

/// The protocol's key, and the one that early writers used.
pub(crate) const NESTED_IDS: [&str; 2] = ["delta.columnMapping.nested.ids", "parquet.field.nested.ids"];

/// The ids of the elements, keys and values in a field, by paths such as `col-1.value.element`.
pub(crate) fn nested_ids(field: &StructField) -> HashMap<String, i64> {
    match NESTED_IDS.iter().find_map(|key| field.metadata.get(*key)) {
        Some(MetadataValue::Other(ids)) => serde_json::from_value(ids.clone()).unwrap_or_default(),
        _ => HashMap::new(),
    }
}

/// Puts the ids of `field`'s elements, keys and values on its Arrow type, from where they go into the files.
pub(crate) fn put_on_arrow(arrow: Field, field: &StructField) -> Field {
    fn within(data_type: &Arrow, path: &str, ids: &HashMap<String, i64>) -> Arrow {
        let child = |field: &FieldRef| {
            let path = format!("{path}.{}", field.name());
            let id = ids.get(&path).map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
            let field = Field::new(field.name(), within(field.data_type(), &path, ids), field.is_nullable());
            Arc::new(field.with_metadata(id.into_iter().collect()))
        };
        match data_type {
            Arrow::List(element) => Arrow::List(child(element)),
            Arrow::Map(entries, sorted) if let Arrow::Struct(pair) = entries.data_type() => {
                let pair: Fields = pair.iter().map(child).collect();
                Arrow::Map(Field::new_struct(entries.name(), pair, false).into(), *sorted)
            }
            other => other.clone(),
        }
    }
    let data_type = within(arrow.data_type(), arrow.name(), &nested_ids(field));
    arrow.with_data_type(data_type)
}

pub(crate) fn assign_nested_ids(fields: &StructType, last_id: &mut i64) -> Result<StructType> {
    fn within(
        data_type: &mut DataType,
        path: &str,
        paths: &mut Vec<String>,
        last_id: &mut i64,
    ) -> Result<()> {
        let children = match data_type {
            DataType::Array(array) => vec![("element", &mut array.element_type)],
            DataType::Map(map) => vec![("key", &mut map.key_type), ("value", &mut map.value_type)],
            DataType::Struct(fields) => return assign_nested_ids(fields, last_id).map(|new| **fields = new),
            DataType::Primitive(_) | DataType::Variant(_) => Vec::new(),
        };
        children.into_iter().try_for_each(|(name, child)| {
            let path = format!("{path}.{name}");
            paths.push(path.clone());
            within(child, &path, paths, last_id)
        })
    }
    let numbered = fields.fields().cloned().map(|mut field| {
        let (known, mut paths) = (nested_ids(&field), Vec::new());
        let name = field_text(&field, PHYSICAL_NAME).unwrap_or(&field.name).to_owned();
        within(&mut field.data_type, &name, &mut paths, last_id)?;
        if !paths.iter().all(|path| known.contains_key(path)) {
            let mut ids = Map::new();
            for path in paths {
                *last_id += 1;
                ids.insert(path, (*last_id).into());
            }
            field.metadata.insert(NESTED_IDS[0].into(), MetadataValue::Other(Value::Object(ids)));
        }
        Ok(field)
    });
    struct_of(numbered.collect::<Result<_>>()?)
}
