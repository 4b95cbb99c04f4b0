//! One schema for many Parquet files: the columns that any of them has, each with a type that holds all its values.

use arrow::datatypes::{DataType as Arrow, Fields};

use crate::delta::parquet_file::map_leaves;
use crate::delta::schema::{
    self, ArrayType, DataType, MapType, PrimitiveType, StructField, same_name, struct_of, type_name,
};
use crate::error::{Result, bail, error};
use crate::storage::Location;

#[derive(Default)]
pub(super) struct Columns {
    merged: Vec<StructField>,
    /// Each distinct schema, with the first file that has it.
    seen: Vec<(Vec<StructField>, Location)>,
    /// The same with the types of the columns that have only nulls.
    declared: Vec<Vec<StructField>>,
}

impl Columns {
    /// The type of a leaf without values says little: pandas writes an empty column of text as doubles.
    pub fn merge(&mut self, file: &Location, meant: &Fields, has_values: &[bool]) -> Result<()> {
        self.declared.push(delta_fields(file, meant)?);
        let proven = map_leaves(meant, &mut |leaf, data_type| {
            if has_values[leaf] { data_type.clone() } else { Arrow::Null }
        });
        let fields = delta_fields(file, &proven)?;
        self.merged = union(&self.merged, &fields).map_err(|conflict| {
            let mut others =
                self.seen.iter().filter_map(|(known, other)| Some((other, union(known, &fields).err()?)));
            let (other, conflict) = others.next().unwrap_or((file, conflict));
            error!(
                InvalidParquetSource,
                "The schemas of {other} and {file} conflict: {conflict}. Rewrite one of them."
            )
        })?;
        self.seen.push((fields, file.clone()));
        Ok(())
    }

    /// What no file gives a type is text, since few engines take a column without one.
    pub fn finish(mut self) -> Result<Vec<StructField>> {
        fn typed(data_type: &DataType) -> Result<DataType> {
            Ok(match data_type {
                DataType::Struct(fields) => struct_of(all(fields.fields())?)?.into(),
                DataType::Array(array) => ArrayType::new(typed(&array.element_type)?, true).into(),
                DataType::Map(map) => {
                    MapType::new(typed(&map.key_type)?, typed(&map.value_type)?, true).into()
                }
                _ if *data_type == DataType::VOID => DataType::STRING,
                other => other.clone(),
            })
        }
        fn all<'a>(fields: impl Iterator<Item = &'a StructField>) -> Result<Vec<StructField>> {
            fields.map(|field| Ok(StructField::nullable(&field.name, typed(&field.data_type)?))).collect()
        }
        for field in &mut self.merged {
            if typed(&field.data_type)? != field.data_type {
                for other in
                    self.declared.iter().flatten().filter(|other| same_name(&other.name, &field.name))
                {
                    if let Ok(common) = common_type(&field.name, &field.data_type, &other.data_type) {
                        field.data_type = common;
                    }
                }
            }
        }
        all(self.merged.iter())
    }
}

fn delta_fields(file: &Location, meant: &Fields) -> Result<Vec<StructField>> {
    let mut fields = Vec::new();
    for field in meant {
        let Some(data_type) = delta_type(field.data_type()) else {
            bail!(
                InvalidParquetSource,
                "Delta has no type for the column {} of {file}, which is {}. Load the files with a CAST, by way of \
                 CREATE EXTERNAL TABLE.",
                field.name(),
                field.data_type()
            );
        };
        fields.push(StructField::nullable(field.name(), data_type));
    }
    struct_of(fields.clone())
        .map_err(|cause| error!(InvalidParquetSource, "In {file}: {}", cause.message()))?;
    Ok(fields)
}

/// Unlike a query's result, a timestamp without a zone stays one in any unit.
fn delta_type(meant: &Arrow) -> Option<DataType> {
    Some(match meant {
        Arrow::Null => DataType::VOID,
        Arrow::Timestamp(_, None) => DataType::TIMESTAMP_NTZ,
        Arrow::List(item) => ArrayType::new(delta_type(item.data_type())?, true).into(),
        Arrow::Map(entries, _) if let Arrow::Struct(pair) = entries.data_type() => {
            MapType::new(delta_type(pair.first()?.data_type())?, delta_type(pair.get(1)?.data_type())?, true)
                .into()
        }
        Arrow::Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| Some(StructField::nullable(field.name(), delta_type(field.data_type())?)));
            struct_of(fields.collect::<Option<_>>()?).ok()?.into()
        }
        other => schema::from_arrow(other)?,
    })
}

/// A name keeps its first spelling.
fn union(known: &[StructField], new: &[StructField]) -> Result<Vec<StructField>, String> {
    let mut merged = known.to_vec();
    for field in new {
        match merged.iter_mut().find(|known| same_name(&known.name, &field.name)) {
            None => merged.push(field.clone()),
            Some(known) => known.data_type = common_type(&field.name, &known.data_type, &field.data_type)?,
        }
    }
    Ok(merged)
}

fn common_type(name: &str, known: &DataType, new: &DataType) -> Result<DataType, String> {
    Ok(match (known, new) {
        (DataType::Struct(known), DataType::Struct(new)) => {
            let [known, new] = [known, new].map(|fields| fields.fields().cloned().collect::<Vec<_>>());
            struct_of(union(&known, &new)?).map_err(|error| error.message().to_owned())?.into()
        }
        (DataType::Array(known), DataType::Array(new)) => {
            ArrayType::new(common_type(name, &known.element_type, &new.element_type)?, true).into()
        }
        (DataType::Map(known), DataType::Map(new)) => {
            let key = common_type(name, &known.key_type, &new.key_type)?;
            MapType::new(key, common_type(name, &known.value_type, &new.value_type)?, true).into()
        }
        _ if known == new || *new == DataType::VOID => known.clone(),
        _ if *known == DataType::VOID => new.clone(),
        (DataType::Primitive(a), DataType::Primitive(b)) if let Some(wider) = wider(a, b) => wider,
        _ => {
            let [known, new] = [known, new].map(type_name);
            return Err(format!("{name} is {known} in the first and {new} in the second"));
        }
    })
}

/// pandas writes whole numbers as doubles when one is missing. Whether a double holds them is checked value by value.
fn wider(a: &PrimitiveType, b: &PrimitiveType) -> Option<DataType> {
    use PrimitiveType::{Byte, Date, Decimal, Double, Float, Integer, Long, Short, TimestampNtz};

    // Before and after the point.
    let digits = |number: &PrimitiveType| match number {
        Byte => Some((3, 0)),
        Short => Some((5, 0)),
        Integer => Some((10, 0)),
        Long => Some((19, 0)),
        Decimal(decimal) => Some((decimal.precision() - decimal.scale(), decimal.scale())),
        _ => None,
    };
    match (a, b) {
        (Date, TimestampNtz) | (TimestampNtz, Date) => Some(DataType::TIMESTAMP_NTZ),
        (Decimal(_), _) | (_, Decimal(_)) => {
            let (a, b) = digits(a).zip(digits(b))?;
            let (whole, scale) = (a.0.max(b.0), a.1.max(b.1));
            DataType::decimal(whole + scale, scale).ok()
        }
        (Float | Double, other) | (other, Float | Double) => {
            (matches!(other, Float | Double) || digits(other).is_some()).then_some(DataType::DOUBLE)
        }
        _ => Some(DataType::Primitive(if digits(a)? > digits(b)? { a } else { b }.clone())),
    }
}
