//! One schema for many Parquet files: the columns that any of them has, provided that they agree on each.

use arrow::datatypes::{DataType as Arrow, SchemaRef, TimeUnit};

use crate::delta::schema::{
    self, ArrayType, DataType, MapType, StructField, same_name, struct_of, type_name,
};
use crate::error::{Result, bail, error};
use crate::storage::Location;

#[derive(Default)]
pub(super) struct Columns {
    pub merged: Vec<StructField>,
    /// Each distinct schema, with the first file that has it.
    seen: Vec<(SchemaRef, Vec<StructField>, Location)>,
}

impl Columns {
    pub fn merge(&mut self, file: &Location, stored: SchemaRef) -> Result<()> {
        if self.seen.iter().any(|(known, _, _)| known.fields() == stored.fields()) {
            return Ok(());
        }
        let mut fields = Vec::new();
        for field in stored.fields() {
            let Some(data_type) = delta_type(field.data_type()) else {
                bail!(
                    InvalidParquetSource,
                    "Delta has no type for the column {} of {file}, which is {}. Rewrite the files with a CAST, by \
                     way of CREATE EXTERNAL TABLE.",
                    field.name(),
                    field.data_type()
                );
            };
            fields.push(StructField::nullable(field.name(), data_type));
        }
        self.merged = union(&self.merged, &fields).map_err(|conflict| {
            let mut others =
                self.seen.iter().filter_map(|(_, known, other)| Some((other, union(known, &fields).err()?)));
            let (other, conflict) = others.next().unwrap_or((file, conflict));
            error!(
                InvalidParquetSource,
                "The schemas of {other} and {file} conflict: {conflict}. Rewrite one of them."
            )
        })?;
        self.seen.push((stored, fields, file.clone()));
        Ok(())
    }
}

/// The type in which readers get the stored values as they are, unlike a query's result, which is cast.
fn delta_type(stored: &Arrow) -> Option<DataType> {
    Some(match stored {
        Arrow::Timestamp(TimeUnit::Nanosecond, _) | Arrow::UInt64 | Arrow::Float16 => return None,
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

fn union(known: &[StructField], new: &[StructField]) -> Result<Vec<StructField>, String> {
    let mut merged = known.to_vec();
    for field in new {
        match merged.iter_mut().find(|known| same_name(&known.name, &field.name)) {
            None => merged.push(field.clone()),
            // Some readers match a file's columns by their exact names, and would see nulls.
            Some(known) if known.name != field.name => {
                return Err(format!("{} is also spelled {}", known.name, field.name));
            }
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
        _ if known == new => known.clone(),
        _ => {
            let [known, new] = [known, new].map(type_name);
            return Err(format!("{name} is {known} in the first and {new} in the second"));
        }
    })
}
