//! Changes to a table's definition that leave its data files valid.

use serde_json::json;

use super::features::IN_COMMIT_TIMESTAMP;
use super::identity::is_identity;
use super::properties::{CONSTRAINT_PREFIX, TIMESTAMPS, strip_prefix};
use crate::delta::schema::paths::{self, find};
use crate::delta::schema::{self, StructField, same_name};
use crate::delta::{Definition, Lengths, OldFiles};
use crate::error::{Result, bail};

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

impl Place {
    fn index_in(&self, fields: &[StructField]) -> Result<usize> {
        Ok(match self {
            Self::First => 0,
            Self::After(sibling) => find(fields, sibling)? + 1,
            Self::Last => fields.len(),
        })
    }

    pub(super) fn move_field(&self, fields: &mut Vec<StructField>, from: usize) -> Result<()> {
        let to = self.index_in(fields)?;
        let field = fields.remove(from);
        fields.insert(if to > from { to - 1 } else { to }, field);
        Ok(())
    }
}

impl Definition {
    pub(crate) fn add_columns(&mut self, columns: &[NewColumn]) -> Result<()> {
        let before = self.clone();
        for NewColumn { parent, field, place } in columns {
            let fills_rows =
                [schema::DEFAULT, schema::GENERATED].iter().any(|key| field.metadata.contains_key(*key));
            if !field.nullable || fills_rows || is_identity(field) {
                bail!(
                    Unsupported,
                    "The table's rows get NULL for {}, so it cannot be NOT NULL, generated or have a default.",
                    field.name
                );
            }
            self.edit_struct(parent, |fields| {
                fields.insert(place.index_in(fields)?, field.clone());
                Ok(())
            })?;
        }
        self.settle(&before, OldFiles::Kept)?;
        self.check_column_names()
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

    /// Changes the fields of the struct at `path`, or with an empty one the table's columns.
    pub(super) fn edit_struct(
        &mut self,
        path: &[String],
        edit: impl FnOnce(&mut Vec<StructField>) -> Result<()>,
    ) -> Result<()> {
        let columns = schema::from_json(&self.metadata.schema_string)?;
        let spread =
            paths::edited(&columns, &[], |columns| columns.iter_mut().try_for_each(Lengths::spread))?;
        let edited = paths::edited(&spread, path, edit)?;
        // As JSON, since two structs count as equal whatever the order of their fields.
        if json!(edited) == json!(spread) {
            return Ok(());
        }
        // A column that has not changed keeps the spelling of its declaration.
        let gather = |column: &mut StructField| {
            match columns.field(&column.name).filter(|_| json!(spread.field(&column.name)) == json!(column)) {
                Some(original) => column.clone_from(original),
                None => Lengths::gather(column)?,
            }
            Ok(())
        };
        let gathered = paths::edited(&edited, &[], |columns| columns.iter_mut().try_for_each(gather))?;
        self.metadata.schema_string = schema::to_json(&gathered)?;
        Ok(())
    }
}
