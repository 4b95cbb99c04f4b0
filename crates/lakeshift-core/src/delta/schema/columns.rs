//! A table's columns, as users see them and as the data files store them.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};

use super::lengths::Lengths;
use super::{
    CHAR_LENGTH, ColumnMapping, DataType, PHYSICAL_NAME, StructField, field_text, from_arrow, from_json,
    same_name, to_arrow_field,
};
use crate::error::{Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub field: StructField,
    /// With the names that users see.
    pub logical: FieldRef,
    /// With the names and field ids that files, partition values and statistics use.
    pub physical: FieldRef,
    pub lengths: Lengths,
    pub is_partition: bool,
}

impl Column {
    /// A column that files store beside the table's own, under its plain name.
    pub fn unmapped(field: &FieldRef) -> Self {
        let data_type = from_arrow(field.data_type()).unwrap_or(DataType::VOID);
        Self {
            field: StructField::nullable(field.name(), data_type),
            logical: field.clone(),
            physical: field.clone(),
            lengths: Lengths::Any,
            is_partition: false,
        }
    }

    pub fn name(&self) -> &str {
        &self.field.name
    }
}

#[derive(Clone, Debug)]
pub struct TableSchema {
    pub columns: Vec<Column>,
    /// Indices into `columns`, in the order of the folders.
    pub partitions: Vec<usize>,
    pub mapping: ColumnMapping,
}

impl TableSchema {
    pub fn new(schema: &str, partition_columns: &[String], mapping: ColumnMapping) -> Result<Self> {
        let fields = from_json(schema)?.into_fields();
        let columns = fields.map(|field| {
            let (mut logical, lengths) = (to_arrow_field(&field, None)?, Lengths::of(&field));
            if let Lengths::Char(length) = lengths {
                logical.metadata_mut().insert(CHAR_LENGTH.into(), length.to_string());
            }
            let physical = Arc::new(to_arrow_field(&field, Some(mapping))?);
            Ok(Column { field, logical: logical.into(), physical, lengths, is_partition: false })
        });
        let mut schema = Self { columns: columns.collect::<Result<_>>()?, partitions: Vec::new(), mapping };
        for name in partition_columns {
            let Some(index) = schema.position(name) else {
                bail!(DamagedLog, "The table is partitioned by {name}, which is not one of its columns.");
            };
            schema.columns[index].is_partition = true;
            schema.partitions.push(index);
        }
        Ok(schema)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(column.name(), name))
    }

    /// Every field is nullable. Real tables hold nulls that their schemas deny, and a reader must return them.
    pub fn arrow(&self) -> SchemaRef {
        Arc::new(Schema::new(self.columns.iter().map(|column| column.logical.clone()).collect::<Fields>()))
    }

    /// The values of the table's columns, with each `CHAR` as long as a query sees it.
    pub(crate) fn padded(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        self.columns.iter().zip(values).map(|(column, values)| column.lengths.pad(values)).collect()
    }

    /// Every column and every field of a struct, with the path that leads to it. Lists and maps are not entered.
    pub fn nested_fields(&self) -> Vec<(Vec<&StructField>, &StructField)> {
        let mut found = Vec::new();
        let mut pending: Vec<_> =
            self.columns.iter().rev().map(|column| (vec![&column.field], &column.field)).collect();
        while let Some((path, field)) = pending.pop() {
            if let DataType::Struct(children) = &field.data_type {
                pending.extend(children.fields().rev().map(|child| ([&path[..], &[child]].concat(), child)));
            }
            found.push((path, field));
        }
        found
    }

    /// The column and the fields that a path names, one for each step. Lists and maps are not entered.
    pub fn fields_along(&self, path: &[String]) -> Option<Vec<&StructField>> {
        let (name, rest) = path.split_first()?;
        let mut fields = vec![&self.columns[self.position(name)?].field];
        for name in rest {
            let DataType::Struct(children) = &fields.last()?.data_type else { return None };
            fields.push(children.fields().find(|child| same_name(&child.name, name))?);
        }
        Some(fields)
    }

    pub(crate) fn physical_name<'a>(&self, field: &'a StructField) -> &'a str {
        field_text(field, PHYSICAL_NAME)
            .filter(|_| self.mapping != ColumnMapping::None)
            .unwrap_or(&field.name)
    }
}
