//! Paths into a schema, such as `orders.element.price`. A step is a field's name, an array's `element`, or a map's
//! `key` or `value`.

use super::{DataType, StructField, StructType, quote, same_name, struct_of, user_types};
use crate::error::{Error, Result, bail, error};

/// A path as SQL reads it back.
pub fn spell(path: &[impl AsRef<str>]) -> String {
    path.iter().map(|step| quote(step.as_ref())).collect::<Vec<_>>().join(".")
}

/// Whether `path` is `start`, or leads into it.
pub fn starts_with(path: &[String], start: &[String]) -> bool {
    start.len() <= path.len() && path.iter().zip(start).all(|(a, b)| same_name(a, b))
}

pub(crate) fn find(fields: &[StructField], name: &str) -> Result<usize> {
    let index = fields.iter().position(|field| same_name(&field.name, name));
    index.ok_or_else(|| error!(InvalidQuery, "There is no column or field {name}. DESCRIBE lists them."))
}

/// Follows `path` through arrays and maps. Returns the type that it gets to, and the steps that are left.
pub(crate) fn enter<'a, 'p>(
    data_type: &'a mut DataType,
    path: &'p [String],
) -> (&'a mut DataType, &'p [String]) {
    match (data_type, path.first().map(|step| step.to_lowercase()).as_deref()) {
        (DataType::Array(array), Some("element")) => enter(&mut array.element_type, &path[1..]),
        (DataType::Map(map), Some("key")) => enter(&mut map.key_type, &path[1..]),
        (DataType::Map(map), Some("value")) => enter(&mut map.value_type, &path[1..]),
        (other, _) => (other, path),
    }
}

/// The index of the last step that names a field. Those after it lead into the field's arrays and maps.
pub(crate) fn last_field(within: &StructType, path: &[String]) -> Result<usize> {
    let Some((name, rest)) = path.split_first() else { bail!(Internal, "A column's path is empty.") };
    let mut fields: Vec<_> = within.fields().cloned().collect();
    let index = find(&fields, name)?;
    match enter(&mut fields[index].data_type, rest) {
        (_, []) => Ok(0),
        (DataType::Struct(children), rest) => Ok(path.len() - rest.len() + last_field(children, rest)?),
        _ => Err(no_struct(name)),
    }
}

/// `within`, after `edit` has changed the fields of the struct at `path`.
pub(crate) fn edited(
    within: &StructType,
    path: &[String],
    edit: impl FnOnce(&mut Vec<StructField>) -> Result<()>,
) -> Result<StructType> {
    let mut fields: Vec<_> = within.fields().cloned().collect();
    match path.split_first() {
        None => edit(&mut fields)?,
        Some((name, rest)) => {
            let index = find(&fields, name)?;
            let (DataType::Struct(children), rest) = enter(&mut fields[index].data_type, rest) else {
                return Err(no_struct(name));
            };
            if children.fields().any(user_types::is_inside) {
                bail!(
                    InvalidQuery,
                    "{name} has a user-defined type, whose fields only its class can change."
                );
            }
            **children = edited(children, rest, edit)?;
        }
    }
    struct_of(fields)
}

fn no_struct(name: &str) -> Error {
    error!(
        InvalidQuery,
        "{name} is not a struct, so it has no fields. A path enters an array with .element, and a map with .key or \
         .value."
    )
}
