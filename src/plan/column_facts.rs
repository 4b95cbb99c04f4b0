//! What `DESCRIBE`, `SHOW CREATE TABLE` and `information_schema` say about a column.

use arrow::datatypes::{DataType, Schema};
use lakeshift_core::delta::schema::{self, field_text};
use lakeshift_core::delta::{Column, Definition};

use crate::error::Result;

#[derive(Default)]
pub(crate) struct ColumnFacts {
    pub name: String,
    pub data_type: String,
    pub nullable: bool,
    pub comment: Option<String>,
    pub default: Option<String>,
    pub generated: Option<String>,
    pub partition_index: Option<usize>,
}

impl ColumnFacts {
    pub fn of_table(definition: &Definition) -> Result<Vec<Self>> {
        let schema = definition.schema()?;
        let facts = |(index, Column { field, .. }): (usize, &Column)| {
            let text = |key| field_text(field, key).map(str::to_owned);
            Self {
                name: field.name.clone(),
                data_type: text(schema::CHAR_TYPE).unwrap_or_else(|| schema::type_name(&field.data_type)),
                nullable: field.nullable,
                comment: text(schema::COMMENT),
                default: text(schema::DEFAULT),
                generated: text(schema::GENERATED),
                partition_index: schema.partitions.iter().position(|partition| *partition == index),
            }
        };
        Ok(schema.columns.iter().enumerate().map(facts).collect())
    }

    pub fn of_result(result: &Schema) -> Vec<Self> {
        result.fields().iter().map(|field| Self::of_field(field.name(), field.data_type())).collect()
    }

    fn of_field(name: &str, data_type: &DataType) -> Self {
        let data_type =
            schema::from_arrow(data_type).as_ref().map_or_else(|| data_type.to_string(), schema::type_name);
        Self { name: name.to_owned(), data_type, nullable: true, ..Self::default() }
    }
}
