//! What `CREATE TABLE` says about a table.

use super::clustering;
use crate::clock::Millis;
use crate::delta::definition::identity::is_identity;
use crate::delta::schema::{self, DataType, StructType};
use crate::delta::{Definition, OldFiles};
use crate::error::{Result, bail};

/// What a statement says about a table. With no columns, it asks for the table that is at the location.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableSpec {
    pub columns: Option<StructType>,
    pub partition_columns: Vec<String>,
    pub clustering_columns: Vec<Vec<String>>,
    pub comment: Option<String>,
    pub properties: Vec<(String, String)>,
}

impl TableSpec {
    pub fn definition(&self, columns: &StructType, now: Millis) -> Result<Definition> {
        let mut partition_columns = Vec::new();
        for name in &self.partition_columns {
            let Some(column) = columns.fields().find(|column| schema::same_name(&column.name, name)) else {
                bail!(InvalidArgument, "The partition column {name} is not a column of the table.")
            };
            if partition_columns.contains(&column.name) {
                bail!(InvalidArgument, "The partition column {name} is named twice.");
            }
            if !matches!(column.data_type, DataType::Primitive(_)) || column.data_type == DataType::VOID {
                let data_type = schema::type_name(&column.data_type);
                bail!(InvalidArgument, "A table cannot be partitioned by {name}, of type {data_type}.");
            }
            if is_identity(column) {
                bail!(InvalidArgument, "A table cannot be partitioned by the identity column {name}.");
            }
            partition_columns.push(column.name.clone());
        }
        if partition_columns.len() == columns.num_fields() {
            bail!(InvalidArgument, "A table needs a column that is not a partition column.");
        }
        let mut definition = Definition::new(columns, partition_columns, now)?;
        definition.metadata.description.clone_from(&self.comment);
        definition.set_properties(&self.properties, OldFiles::None)?;
        definition.check_column_names()?;
        clustering::allow(&mut definition, &self.clustering_columns)?;
        Ok(definition)
    }
}
