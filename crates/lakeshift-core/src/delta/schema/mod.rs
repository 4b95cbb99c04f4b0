//! Delta's types: as JSON in the log, as Arrow, and as SQL.

pub(super) mod columns;
pub(super) mod lengths;
pub(crate) mod nested_ids;
pub mod paths;
pub mod reshape;
pub(crate) mod row_checks;
pub(super) mod user_types;

use std::collections::HashMap;

use arrow::datatypes::{DataType as Arrow, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
pub use deltalake::kernel::{
    ArrayType, DataType, MapType, MetadataValue, PrimitiveType, StructField, StructType,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use uuid::Uuid;

use crate::error::{Result, bail, error};

pub const CHAR_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
pub const COMMENT: &str = "comment";
pub const DEFAULT: &str = "CURRENT_DEFAULT";
pub const GENERATED: &str = "delta.generationExpression";
pub const INVARIANT: &str = "delta.invariants";
pub(crate) const COLUMN_ID: &str = "delta.columnMapping.id";
pub(crate) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// The length of a `CHAR` column, on its Arrow field, so that a query knows to compare it with padding.
pub const CHAR_LENGTH: &str = "lakeshift.charLength";

/// Marks a struct as a variant. It sits on a child, so that it travels with the type through a query.
const VARIANT_MARK: &str = "lakeshift.variant";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnMapping {
    None,
    Name,
    Id,
}

/// Column names ignore case, as in Spark.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}

/// An identifier as SQL reads it back.
pub fn quote(name: &str) -> String {
    let plain =
        name.chars().all(|c| c.is_alphanumeric() || c == '_') && name.starts_with(|c: char| !c.is_numeric());
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

pub(crate) fn from_json(text: &str) -> Result<StructType> {
    let text = if text.is_empty() { r#"{"type":"struct","fields":[]}"# } else { text };
    let parsed = match text.contains("\"udt\"") {
        true => serde_json::from_str(text).and_then(|mut schema| {
            user_types::take_out(&mut schema);
            serde_json::from_str(&schema.to_string())
        }),
        false => serde_json::from_str(text),
    };
    parsed.map_err(|e| error!(UnsupportedForRead, "lakeshift cannot read the table's schema: {e}."))
}

pub(crate) fn to_json(columns: &StructType) -> Result<String> {
    let mut schema =
        serde_json::to_value(columns).map_err(|e| error!(Internal, "Cannot encode a schema: {e}."))?;
    user_types::put_back(&mut schema);
    Ok(schema.to_string())
}

pub fn struct_of(fields: Vec<StructField>) -> Result<StructType> {
    let mut names = std::collections::HashSet::new();
    if let Some(twin) = fields.iter().find(|field| !names.insert(field.name.to_lowercase())) {
        bail!(InvalidArgument, "The column name {} is used twice. Names ignore case; rename one.", twin.name);
    }
    StructType::try_new(fields).map_err(|e| error!(InvalidArgument, "{e}"))
}

pub fn field_text<'a>(field: &'a StructField, key: &str) -> Option<&'a str> {
    match field.metadata.get(key)? {
        MetadataValue::String(text) => Some(text),
        _ => None,
    }
}

/// A type and every type inside it, each before those that it holds.
pub(crate) fn types_in(data_type: &DataType) -> Vec<&DataType> {
    let inner = match data_type {
        DataType::Array(array) => types_in(&array.element_type),
        DataType::Map(map) => [types_in(&map.key_type), types_in(&map.value_type)].concat(),
        DataType::Struct(fields) => fields.fields().flat_map(|field| types_in(&field.data_type)).collect(),
        DataType::Primitive(_) | DataType::Variant(_) => Vec::new(),
    };
    [vec![data_type], inner].concat()
}

/// The fields of every struct in a type, at any depth.
pub(super) fn fields_in(data_type: &DataType) -> impl Iterator<Item = &StructField> {
    types_in(data_type).into_iter().flat_map(|inner| match inner {
        DataType::Struct(fields) => fields.fields().collect::<Vec<_>>(),
        _ => Vec::new(),
    })
}

#[derive(Clone, Copy)]
pub enum PhysicalNames {
    Fresh,
    FreshIfMissing,
    Logical,
}

/// Gives an id and a physical name to each field, at any depth.
pub(crate) fn assign_column_mapping(
    fields: &StructType,
    names: PhysicalNames,
    last_id: &mut i64,
) -> Result<StructType> {
    fn within(data_type: &mut DataType, names: PhysicalNames, last_id: &mut i64) -> Result<()> {
        match data_type {
            DataType::Array(array) => within(&mut array.element_type, names, last_id),
            DataType::Map(map) => {
                within(&mut map.key_type, names, last_id)?;
                within(&mut map.value_type, names, last_id)
            }
            DataType::Struct(fields) => {
                assign_column_mapping(fields, names, last_id).map(|mapped| **fields = mapped)
            }
            DataType::Primitive(_) | DataType::Variant(_) => Ok(()),
        }
    }
    let mapped = fields.fields().cloned().map(|mut field| {
        if user_types::is_inside(&field) {
            return Ok(field);
        }
        if !field.metadata.contains_key(COLUMN_ID) || !matches!(names, PhysicalNames::FreshIfMissing) {
            *last_id += 1;
            let name = match names {
                PhysicalNames::Fresh | PhysicalNames::FreshIfMissing => format!("col-{}", Uuid::new_v4()),
                PhysicalNames::Logical => field.name.clone(),
            };
            field.metadata.insert(COLUMN_ID.into(), MetadataValue::Number(*last_id));
            field.metadata.insert(PHYSICAL_NAME.into(), MetadataValue::String(name));
        }
        within(&mut field.data_type, names, last_id).map(|()| field)
    });
    struct_of(mapped.collect::<Result<_>>()?)
}

/// `stored` is `None` for the logical form.
fn to_arrow_field(field: &StructField, stored: Option<ColumnMapping>) -> Result<Field> {
    let arrow = Field::new(&field.name, to_arrow(&field.data_type, stored)?, true);
    if stored.is_none_or(|mapping| mapping == ColumnMapping::None) || user_types::is_inside(field) {
        return Ok(arrow);
    }
    let (Some(name), Some(id)) = (field_text(field, PHYSICAL_NAME), field.column_mapping_id()) else {
        bail!(DamagedLog, "The table maps its columns, but {} has no physical name or no id.", field.name);
    };
    let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.into(), id.to_string())]);
    Ok(nested_ids::put_on_arrow(arrow.with_name(name).with_metadata(id), field))
}

pub fn to_arrow(data_type: &DataType, stored: Option<ColumnMapping>) -> Result<Arrow> {
    // Parquet's specification and DataFusion's functions expect different names inside lists and maps.
    let (element, entries) = if stored.is_some() { ("element", "key_value") } else { ("item", "entries") };
    Ok(match data_type {
        DataType::Array(array) => {
            Arrow::List(Field::new(element, to_arrow(&array.element_type, stored)?, true).into())
        }
        DataType::Map(map) => {
            let key = Field::new("key", to_arrow(&map.key_type, stored)?, false);
            let value = Field::new("value", to_arrow(&map.value_type, stored)?, true);
            Arrow::Map(Field::new_struct(entries, vec![key, value], false).into(), false)
        }
        DataType::Struct(fields) => {
            Arrow::Struct(fields.fields().map(|field| to_arrow_field(field, stored)).collect::<Result<_>>()?)
        }
        DataType::Variant(_) => {
            let mark = HashMap::from([(VARIANT_MARK.to_owned(), String::new())]);
            let metadata = Field::new("metadata", Arrow::Binary, false).with_metadata(mark);
            Arrow::Struct(vec![metadata, Field::new("value", Arrow::Binary, false)].into())
        }
        DataType::Primitive(primitive) => match primitive {
            PrimitiveType::String => Arrow::Utf8,
            PrimitiveType::Long => Arrow::Int64,
            PrimitiveType::Integer => Arrow::Int32,
            PrimitiveType::Short => Arrow::Int16,
            PrimitiveType::Byte => Arrow::Int8,
            PrimitiveType::Float => Arrow::Float32,
            PrimitiveType::Double => Arrow::Float64,
            PrimitiveType::Boolean => Arrow::Boolean,
            PrimitiveType::Binary => Arrow::Binary,
            PrimitiveType::Date => Arrow::Date32,
            PrimitiveType::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            PrimitiveType::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
            PrimitiveType::Decimal(decimal) => Arrow::Decimal128(decimal.precision(), decimal.scale() as i8),
            PrimitiveType::Void => Arrow::Null,
            PrimitiveType::IntervalYearMonth if stored.is_some() => Arrow::Int32,
            PrimitiveType::IntervalYearMonth => Arrow::Interval(IntervalUnit::YearMonth),
            PrimitiveType::IntervalDayTime if stored.is_some() => Arrow::Int64,
            PrimitiveType::IntervalDayTime => Arrow::Duration(TimeUnit::Microsecond),
            #[allow(unreachable_patterns, reason = "an app may switch on more of the kernel's types")]
            other => bail!(UnsupportedForRead, "lakeshift cannot read columns of type {other}."),
        },
    })
}

pub fn is_variant(fields: &Fields) -> bool {
    fields.first().is_some_and(|field| field.metadata().contains_key(VARIANT_MARK))
}

/// The Delta type that stores a query's result, if there is one.
pub fn from_arrow(data_type: &Arrow) -> Option<DataType> {
    Some(match data_type {
        Arrow::Boolean => DataType::BOOLEAN,
        Arrow::Int8 => DataType::BYTE,
        Arrow::Int16 | Arrow::UInt8 => DataType::SHORT,
        Arrow::Int32 | Arrow::UInt16 => DataType::INTEGER,
        // DataFusion counts and ranks in unsigned integers. One too large for a long fails its cast.
        Arrow::Int64 | Arrow::UInt32 | Arrow::UInt64 => DataType::LONG,
        Arrow::Float16 | Arrow::Float32 => DataType::FLOAT,
        Arrow::Float64 => DataType::DOUBLE,
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => DataType::STRING,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
            DataType::BINARY
        }
        Arrow::Date32 | Arrow::Date64 => DataType::DATE,
        Arrow::Timestamp(TimeUnit::Microsecond, None) => DataType::TIMESTAMP_NTZ,
        // DataFusion's own functions, such as now(), return instants in other units and without a zone.
        Arrow::Timestamp(_, _) => DataType::TIMESTAMP,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale) => {
            DataType::decimal(*precision, u8::try_from(*scale).ok()?).ok()?
        }
        Arrow::Dictionary(_, values) => from_arrow(values)?,
        Arrow::List(item) | Arrow::LargeList(item) | Arrow::FixedSizeList(item, _) => {
            ArrayType::new(from_arrow(item.data_type())?, true).into()
        }
        Arrow::Map(entries, _) => match entries.data_type() {
            Arrow::Struct(pair) if pair.len() == 2 => {
                MapType::new(from_arrow(pair[0].data_type())?, from_arrow(pair[1].data_type())?, true).into()
            }
            _ => return None,
        },
        Arrow::Struct(fields) if is_variant(fields) => DataType::unshredded_variant(),
        Arrow::Struct(fields) => {
            let field =
                |field: &FieldRef| Some(StructField::nullable(field.name(), from_arrow(field.data_type())?));
            struct_of(fields.iter().map(field).collect::<Option<_>>()?).ok()?.into()
        }
        _ => return None,
    })
}

/// A type as Spark's `DESCRIBE` spells it.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Array(array) => format!("array<{}>", type_name(&array.element_type)),
        DataType::Map(map) => format!("map<{},{}>", type_name(&map.key_type), type_name(&map.value_type)),
        DataType::Struct(fields) => {
            let spell =
                |field: &StructField| format!("{}:{}", quote(&field.name), type_name(&field.data_type));
            format!("struct<{}>", fields.fields().map(spell).collect::<Vec<_>>().join(","))
        }
        DataType::Variant(_) => "variant".into(),
        DataType::Primitive(PrimitiveType::Long) => "bigint".into(),
        DataType::Primitive(PrimitiveType::Integer) => "int".into(),
        DataType::Primitive(PrimitiveType::Short) => "smallint".into(),
        DataType::Primitive(PrimitiveType::Byte) => "tinyint".into(),
        DataType::Primitive(other) => other.to_string(),
    }
}
