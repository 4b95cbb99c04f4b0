//! Spark's user-defined types, such as the vectors of its ML library.
//!
//! The schema gives each one's class, and the plain type that the files store. We work with the plain type, and put
//! the class back whenever we write the schema. Meanwhile it waits in the metadata of the field.

use serde_json::{Map, Value};

use super::{StructField, fields_in};

/// On a field: the user-defined types in its type, by JSON pointers such as `/type/elementType`.
const DECLARED: &str = "lakeshift.userTypes";
/// On each field of a plain type that stands for a user-defined one.
const INSIDE: &str = "lakeshift.inUserType";

/// The keys that lead from an array or a map to the types in it.
const WRAPPED: [&str; 3] = ["elementType", "keyType", "valueType"];

/// Replaces each user-defined type in a schema with its plain type.
pub(crate) fn take_out(schema: &mut Value) {
    within(schema, "", &mut Map::new(), false);
}

fn within(data_type: &mut Value, pointer: &str, found: &mut Map<String, Value>, inside: bool) {
    if data_type["type"] == "udt" && data_type.get("sqlType").is_some() {
        let plain = data_type["sqlType"].clone();
        found.insert(pointer.to_owned(), std::mem::replace(data_type, plain));
        return within(data_type, pointer, &mut Map::new(), true);
    }
    for key in WRAPPED {
        if let Some(inner) = data_type.get_mut(key) {
            within(inner, &format!("{pointer}/{key}"), found, inside);
        }
    }
    for field in fields(data_type) {
        let mut declared = Map::new();
        if let Some(data_type) = field.get_mut("type") {
            within(data_type, "/type", &mut declared, inside);
        }
        if (inside || !declared.is_empty())
            && let Some(field) = field.as_object_mut()
            && let Some(metadata) = field.entry("metadata").or_insert(Map::new().into()).as_object_mut()
        {
            metadata.insert(if inside { INSIDE } else { DECLARED }.into(), declared.into());
        }
    }
}

/// The inverse of [`take_out`].
pub(crate) fn put_back(data_type: &mut Value) {
    for key in WRAPPED {
        data_type.get_mut(key).into_iter().for_each(put_back);
    }
    for field in fields(data_type) {
        field.get_mut("type").into_iter().for_each(put_back);
        let metadata = field.get_mut("metadata").and_then(Value::as_object_mut);
        let Some(Value::Object(declared)) = metadata.and_then(|metadata| metadata.shift_remove(DECLARED))
        else {
            continue;
        };
        for (pointer, user_type) in declared {
            if let Some(plain) = field.pointer_mut(&pointer) {
                *plain = user_type;
            }
        }
    }
}

fn fields(data_type: &mut Value) -> impl Iterator<Item = &mut Value> {
    data_type.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten()
}

/// Whether a field is part of a user-defined type. To Spark that is one value, so its parts have no mapped names.
pub fn is_inside(field: &StructField) -> bool {
    field.metadata.contains_key(INSIDE)
}

/// Whether a field's own type is user-defined, or that of its arrays and maps.
pub(crate) fn is_declared_on(field: &StructField) -> bool {
    field.metadata.contains_key(DECLARED)
}

/// Whether a field has a user-defined type at any depth.
pub(crate) fn occur_in(field: &StructField) -> bool {
    is_declared_on(field) || fields_in(&field.data_type).any(is_declared_on)
}
