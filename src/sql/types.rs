//! Spark's type names.

use lakeshift_core::delta::Lengths;
use lakeshift_core::delta::schema::{ArrayType, DataType, MapType, StructField, struct_of};
use sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType as Sql, ExactNumberInfo, StructField as SqlField,
    TimezoneInfo,
};

use super::Spellings;
use crate::error::{Result, bail, error};

/// The Delta type that a type name means. `CHAR` and `VARCHAR` are strings, with [`lengths`] beside them.
pub(crate) fn delta_type(sql: &Sql, spellings: &Spellings) -> Result<DataType> {
    let nested = |inner: &Sql| delta_type(inner, spellings);
    Ok(match sql {
        Sql::Boolean | Sql::Bool => DataType::BOOLEAN,
        Sql::TinyInt(None) => DataType::BYTE,
        Sql::SmallInt(None) => DataType::SHORT,
        Sql::Int(None) | Sql::Integer(None) => DataType::INTEGER,
        Sql::BigInt(None) => DataType::LONG,
        Sql::Float(ExactNumberInfo::None) | Sql::Real => DataType::FLOAT,
        Sql::Double(ExactNumberInfo::None) | Sql::DoublePrecision => DataType::DOUBLE,
        Sql::String(None) | Sql::Text | Sql::Varchar(_) | Sql::Char(_) => DataType::STRING,
        Sql::Binary(None) | Sql::Bytea => DataType::BINARY,
        Sql::Date => DataType::DATE,
        Sql::Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => {
            DataType::TIMESTAMP
        }
        Sql::Timestamp(None, TimezoneInfo::WithoutTimeZone) | Sql::TimestampNtz(None) => {
            DataType::TIMESTAMP_NTZ
        }
        Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => {
            let (precision, scale) = match *digits {
                ExactNumberInfo::None => (10, 0),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
            };
            let decimal = u8::try_from(precision).ok().zip(u8::try_from(scale).ok());
            let decimal = decimal.and_then(|(precision, scale)| DataType::decimal(precision, scale).ok());
            decimal.ok_or_else(|| {
                error!(InvalidArgument, "{sql} needs a precision from 1 to 38, and a scale from 0 to that.")
            })?
        }
        Sql::Array(ArrayElemTypeDef::AngleBracket(element)) => ArrayType::new(nested(element)?, true).into(),
        Sql::Map(key, value) => MapType::new(nested(key)?, nested(value)?, true).into(),
        Sql::Struct(fields, _) if !fields.is_empty() => {
            let field = |field: &SqlField| match field {
                SqlField { field_name: Some(name), field_type, options: None } => {
                    Ok(StructField::nullable(spellings.of(name), nested(field_type)?))
                }
                _ => bail!(Syntax, "A field of a struct is written as name: type."),
            };
            struct_of(fields.iter().map(field).collect::<Result<_>>()?)?.into()
        }
        _ => match sql.to_string().to_ascii_lowercase().as_str() {
            "byte" => DataType::BYTE,
            "short" => DataType::SHORT,
            "timestamp_ltz" => DataType::TIMESTAMP,
            "variant" => DataType::unshredded_variant(),
            _ => bail!(Unsupported, "lakeshift does not support the type {sql}. Its manual lists the types."),
        },
    })
}

/// The lengths that a column of this type holds its strings to.
pub(super) fn lengths(sql: &Sql) -> Result<Lengths> {
    let characters = |length: &Option<CharacterLength>| match length {
        Some(CharacterLength::IntegerLength { length, unit: None }) if i32::try_from(*length).is_ok() => {
            Ok(*length as usize)
        }
        _ => {
            Err(error!(InvalidArgument, "{sql} needs a length in characters, as in CHAR(3) or VARCHAR(20)."))
        }
    };
    let children: Vec<&Sql> = match sql {
        Sql::Varchar(None | Some(CharacterLength::Max)) => Vec::new(),
        Sql::Varchar(length) => return characters(length).map(Lengths::Varchar),
        Sql::Char(length) => return characters(length).map(Lengths::Char),
        Sql::Array(ArrayElemTypeDef::AngleBracket(element)) => vec![element],
        Sql::Map(key, value) => vec![key, value],
        Sql::Struct(fields, _) => fields.iter().map(|field| &field.field_type).collect(),
        _ => Vec::new(),
    };
    children.into_iter().map(lengths).collect::<Result<_>>().map(Lengths::of_children)
}
