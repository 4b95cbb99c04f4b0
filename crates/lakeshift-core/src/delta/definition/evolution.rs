//! Changes to a table's definition that leave its data files valid.

use super::features::IN_COMMIT_TIMESTAMP;
use super::properties::{CONSTRAINT_PREFIX, TIMESTAMPS, strip_prefix};
use crate::delta::schema::{self, DataType, MetadataValue, StructField, StructType, same_name, user_types};
use crate::delta::{Definition, Lengths, OldFiles};
use crate::error::{Result, bail, error};

#[derive(Clone, Debug, PartialEq)]
pub struct NewColumn {
    /// The path of the struct that gains the field. It is empty for the table itself.
    pub parent: Vec<String>,
    pub field: StructField,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    First,
    After(String),
    Last,
}

impl Definition {
    pub(crate) fn add_columns(&mut self, columns: &[NewColumn]) -> Result<()> {
        let before = self.clone();
        for NewColumn { parent, field, place } in columns {
            let fills_rows =
                [schema::DEFAULT, schema::GENERATED].iter().any(|key| field.metadata.contains_key(*key));
            if !field.nullable || fills_rows {
                bail!(
                    Unsupported,
                    "The table's rows get NULL for {}, so it cannot be NOT NULL, generated or have a default.",
                    field.name
                );
            }
            self.edit_struct(parent, |fields| {
                let index = match place {
                    Place::First => 0,
                    Place::After(sibling) => find(fields, sibling)? + 1,
                    Place::Last => fields.len(),
                };
                fields.insert(index, field.clone());
                Ok(())
            })?;
            // Spark takes a column's type from its declaration, if it has one, so that has to list the new field.
            if let Some(name) = parent.first() {
                self.edit_struct(&[], |columns| {
                    let index = find(columns, name)?;
                    Lengths::of(&columns[index]).declare(&mut columns[index]);
                    Ok(())
                })?;
            }
        }
        self.settle(&before, OldFiles::Kept)?;
        self.check_column_names()
    }

    pub(crate) fn comment_on_column(&mut self, path: &[String], comment: Option<&str>) -> Result<()> {
        let Some((name, parent)) = path.split_last() else { return Ok(()) };
        self.edit_struct(parent, |fields| {
            let index = find(fields, name)?;
            let metadata = &mut fields[index].metadata;
            metadata.remove(schema::COMMENT);
            metadata.extend(comment.map(|text| (schema::COMMENT.into(), MetadataValue::String(text.into()))));
            Ok(())
        })
    }

    /// The caller checks the rows.
    pub(crate) fn add_constraint(&mut self, name: &str, condition: &str) -> Result<()> {
        let before = self.clone();
        if let Some((_, text)) = self.properties().constraints().find(|(known, _)| same_name(known, name)) {
            bail!(
                InvalidArgument,
                "The table has a constraint {name} already ({text}). Drop it, or choose another name."
            );
        }
        self.metadata.configuration.set(&format!("{CONSTRAINT_PREFIX}{}", name.to_lowercase()), condition);
        self.settle(&before, OldFiles::Kept)
    }

    pub(crate) fn drop_constraint(&mut self, name: &str, if_exists: bool) -> Result<()> {
        let properties = &mut self.metadata.configuration;
        let count = properties.len();
        properties.retain(|key, _| {
            !strip_prefix(key, CONSTRAINT_PREFIX).is_some_and(|known| same_name(known, name))
        });
        if properties.len() == count && !if_exists {
            bail!(
                InvalidArgument,
                "The table has no constraint {name}. Use DROP CONSTRAINT IF EXISTS to allow that."
            );
        }
        Ok(())
    }

    /// Only a feature that leaves no trace in the data files, and binds no reader, goes with one commit.
    pub(crate) fn drop_feature(&mut self, name: &str) -> Result<()> {
        if !name.eq_ignore_ascii_case(IN_COMMIT_TIMESTAMP) {
            bail!(
                Unsupported,
                "lakeshift can drop the feature {IN_COMMIT_TIMESTAMP}, but not {name}. Use another engine."
            );
        }
        if !self.protocol.has(IN_COMMIT_TIMESTAMP) {
            bail!(
                InvalidArgument,
                "The table does not have the feature {IN_COMMIT_TIMESTAMP}. DESCRIBE DETAIL lists its features."
            );
        }
        self.protocol = self.protocol.without(IN_COMMIT_TIMESTAMP);
        self.metadata.configuration.remove(TIMESTAMPS);
        Ok(())
    }

    fn edit_struct(
        &mut self,
        path: &[String],
        edit: impl FnOnce(&mut Vec<StructField>) -> Result<()>,
    ) -> Result<()> {
        let columns = schema::from_json(&self.metadata.schema_string)?;
        let edited = edited(&columns, path, edit)?;
        if edited != columns {
            self.metadata.schema_string = schema::to_json(&edited)?;
        }
        Ok(())
    }
}

fn edited(
    within: &StructType,
    path: &[String],
    edit: impl FnOnce(&mut Vec<StructField>) -> Result<()>,
) -> Result<StructType> {
    let mut fields: Vec<_> = within.fields().cloned().collect();
    match path.split_first() {
        None => edit(&mut fields)?,
        Some((name, rest)) => {
            let index = find(&fields, name)?;
            let DataType::Struct(children) = &mut fields[index].data_type else {
                bail!(InvalidQuery, "{name} is not a struct, so it has no fields.");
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
    schema::struct_of(fields)
}

fn find(fields: &[StructField], name: &str) -> Result<usize> {
    let index = fields.iter().position(|field| same_name(&field.name, name));
    index.ok_or_else(|| error!(InvalidQuery, "There is no column or field {name}. DESCRIBE lists them."))
}
