//! `CHAR(n)` and `VARCHAR(n)`. The schema calls them strings, and a column's metadata has its type as it was declared.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringBuilder};

use super::reshape::map_children;
use super::{
    CHAR_TYPE, DataType, MetadataValue, StructField, field_text, quote, same_name, struct_of, type_name,
};
use crate::error::{Result, bail};

/// The lengths that a type declares, in characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lengths {
    Any,
    Char(usize),
    Varchar(usize),
    /// Those of a struct's fields, of an array's element, or of a map's key and value.
    Children(Vec<Lengths>),
}

impl Lengths {
    pub fn of(field: &StructField) -> Self {
        Self::parse(&field.data_type, field_text(field, CHAR_TYPE).unwrap_or_default())
    }

    pub fn of_children(children: Vec<Self>) -> Self {
        if children.iter().all(|child| *child == Self::Any) { Self::Any } else { Self::Children(children) }
    }

    /// `declared` is text such as `struct<code:char(3),tags:array<varchar(8)>>`.
    fn parse(data_type: &DataType, declared: &str) -> Self {
        let arguments = arguments(declared);
        let argument = |index: usize| arguments.get(index).copied().unwrap_or_default();
        let length = |name: &str| declared.trim().strip_prefix(name)?.split_once(')')?.0.parse().ok();
        Self::of_children(match data_type {
            DataType::Array(array) => vec![Self::parse(&array.element_type, argument(0))],
            DataType::Map(map) => {
                vec![Self::parse(&map.key_type, argument(0)), Self::parse(&map.value_type, argument(1))]
            }
            DataType::Struct(fields) => {
                let child = |field: &StructField| {
                    let listed = arguments.iter().find_map(|text| after_name(text, &field.name));
                    Self::parse(&field.data_type, field_text(field, CHAR_TYPE).or(listed).unwrap_or_default())
                };
                fields.fields().map(child).collect()
            }
            _ if *data_type == DataType::STRING => {
                let found = length("char(").map(Self::Char).or(length("varchar(").map(Self::Varchar));
                return found.unwrap_or(Self::Any);
            }
            _ => Vec::new(),
        })
    }

    /// Records these lengths in the metadata of the column whose type has them.
    pub fn declare(&self, column: &mut StructField) {
        column.metadata.remove(CHAR_TYPE);
        if *self != Self::Any {
            column.metadata.insert(CHAR_TYPE.into(), MetadataValue::String(self.spell(&column.data_type)));
        }
    }

    /// Has each field in a column declare its own lengths, so that they follow it through a change of the column.
    pub(crate) fn spread(column: &mut StructField) -> Result<()> {
        Self::of(column).hand_to_fields(&mut column.data_type).map(|own| own.declare(column))
    }

    /// The inverse. Spark takes a column's whole type from the column's own declaration.
    pub(crate) fn gather(column: &mut StructField) -> Result<()> {
        let lengths = Self::of(column);
        Self::Any.hand_to_fields(&mut column.data_type).map(|_| lengths.declare(column))
    }

    /// Returns the lengths that lie in no struct.
    fn hand_to_fields(&self, data_type: &mut DataType) -> Result<Self> {
        let children = match data_type {
            DataType::Array(array) => vec![&mut array.element_type],
            DataType::Map(map) => vec![&mut map.key_type, &mut map.value_type],
            DataType::Struct(within) => {
                let mut fields: Vec<_> = within.fields().cloned().collect();
                for (index, field) in fields.iter_mut().enumerate() {
                    self.child(index).hand_to_fields(&mut field.data_type)?.declare(field);
                }
                **within = struct_of(fields)?;
                return Ok(Self::Any);
            }
            DataType::Primitive(_) | DataType::Variant(_) => return Ok(self.clone()),
        };
        let children = children.into_iter().enumerate();
        let kept = children.map(|(index, child)| self.child(index).hand_to_fields(child));
        kept.collect::<Result<_>>().map(Self::of_children)
    }

    /// Puts `new` where a path through arrays and maps ends, and returns what was there.
    pub(crate) fn replace(&mut self, path: &[String], new: Self) -> Self {
        let Some((step, rest)) = path.split_first() else { return std::mem::replace(self, new) };
        let mut children = vec![self.child(0).clone(), self.child(1).clone()];
        let old = children[usize::from(same_name(step, "value"))].replace(rest, new);
        *self = Self::of_children(children);
        old
    }

    /// Whether a string column can go from `old` to this with no look at its values.
    pub(crate) fn holds_all_of(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::Any, _) => true,
            (Self::Varchar(new), Self::Char(old) | Self::Varchar(old)) => new >= old,
            _ => self == old,
        }
    }

    pub(crate) fn spell(&self, data_type: &DataType) -> String {
        let child = |index, data_type| self.child(index).spell(data_type);
        match (self, data_type) {
            (Self::Char(length), _) => format!("char({length})"),
            (Self::Varchar(length), _) => format!("varchar({length})"),
            (_, DataType::Array(array)) => format!("array<{}>", child(0, &array.element_type)),
            (_, DataType::Map(map)) => {
                format!("map<{},{}>", child(0, &map.key_type), child(1, &map.value_type))
            }
            (_, DataType::Struct(fields)) => {
                let fields = fields.fields().enumerate();
                let fields = fields
                    .map(|(at, field)| format!("{}:{}", quote(&field.name), child(at, &field.data_type)));
                format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
            }
            _ => type_name(data_type),
        }
    }

    pub fn child(&self, index: usize) -> &Self {
        match self {
            Self::Children(children) => children.get(index).unwrap_or(&Self::Any),
            _ => &Self::Any,
        }
    }

    /// Gives each `CHAR` value its length, by adding or dropping spaces at its end. One that is too long stays so.
    pub fn pad(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match (self, values.as_string_opt::<i32>()) {
            (Self::Children(_), _) => map_children(values, |index, child| self.child(index).pad(child)),
            (Self::Char(length), Some(texts)) => {
                let bytes = length.saturating_mul(texts.len()).saturating_add(texts.value_data().len());
                if i32::try_from(bytes).is_err() {
                    bail!(
                        LimitExceeded,
                        "Values of CHAR({length}) are too long to pad. Declare them as VARCHAR."
                    );
                }
                let (mut padded, spaces) =
                    (StringBuilder::with_capacity(texts.len(), 0), " ".repeat(*length));
                for text in texts.iter().map(|text| text.map(|text| text.trim_end_matches(' '))) {
                    let missing = |text: &str| &spaces[..length.saturating_sub(text.chars().count())];
                    padded.append_option(text.map(|text| [text, missing(text)].concat()));
                }
                Ok(Arc::new(padded.finish()))
            }
            _ => Ok(values.clone()),
        }
    }
}

/// What stands between the outer angle brackets, split at its own commas.
fn arguments(declared: &str) -> Vec<&str> {
    let Some(inner) = declared.split_once('<').and_then(|(_, rest)| rest.trim_end().strip_suffix('>')) else {
        return Vec::new();
    };
    let (mut depth, mut quoted) = (0, false);
    let is_separator = |character| {
        match character {
            '`' => quoted = !quoted,
            '<' | '(' if !quoted => depth += 1,
            '>' | ')' if !quoted => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && !quoted
    };
    inner.split(is_separator).collect()
}

/// The type in `name:type`, if that is the name. Spark does not quote it, and we do where SQL has to.
fn after_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    [name.to_owned(), quote(name)].iter().find_map(|name| {
        let (start, rest) = text.trim_start().split_at_checked(name.len())?;
        rest.strip_prefix(':').filter(|_| same_name(start, name))
    })
}
