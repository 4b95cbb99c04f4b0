//! What `DESCRIBE`, `SHOW CREATE TABLE` and `information_schema` say about a column.

use arrow::datatypes::{FieldRef, Schema};
use lakeshift_core::delta::definition::identity::Identity;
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
    pub identity: Option<Identity>,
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
                identity: Identity::of(field),
                partition_index: schema.partitions.iter().position(|partition| *partition == index),
            }
        };
        Ok(schema.columns.iter().enumerate().map(facts).collect())
    }

    pub fn of_result(result: &Schema) -> Vec<Self> {
        let facts = |field: &FieldRef| {
            let delta = schema::from_arrow(field.data_type());
            let data_type = delta.as_ref().map_or_else(|| field.data_type().to_string(), schema::type_name);
            Self { name: field.name().clone(), data_type, nullable: true, ..Self::default() }
        };
        result.fields().iter().map(facts).collect()
    }
}
