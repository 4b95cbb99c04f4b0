//! Renaming, dropping and altering the columns that a table has. None of it touches a data file.
//!
//! The caller makes sure that no constraint or generated column depends on a column that changes, since that takes SQL.

use super::evolution::Place;
use super::identity::{self, is_identity};
use super::properties::{MAPPING_MODE, TYPE_WIDENING};
use super::widening::{Widening, widens};
use crate::delta::schema::paths::{self, enter, find, spell};
use crate::delta::schema::{
    self, ColumnMapping, DataType, MetadataValue, StructField, same_name, type_name, user_types,
};
use crate::delta::{Definition, Lengths, OldFiles, Version};
use crate::error::{Result, bail};

/// What `ALTER COLUMN` does to one column or field.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnChange {
    Comment(Option<String>),
    Place(Place),
    Type(DataType, Lengths),
    /// The caller has checked that every row of the table's version has a value.
    SetNotNull,
    DropNotNull,
    Default(Option<String>),
    /// With the value among the table's rows that is furthest along the column's sequence, which the caller finds.
    SyncIdentity(Option<i64>),
}

impl Definition {
    pub(crate) fn rename_column(&mut self, path: &[String], to: &str) -> Result<()> {
        let before = self.clone();
        self.require_mapping("renamed")?;
        self.edit_field(path, |fields, index| {
            to.clone_into(&mut fields[index].name);
            Ok(())
        })?;
        if let Some(partition) = self.partition_at(path) {
            to.clone_into(&mut self.metadata.partition_columns[partition]);
        }
        self.metadata.configuration.rename_stats_column(path, Some(to));
        self.check_iceberg_partitions(&before)?;
        self.settle(&before, OldFiles::Kept)?;
        self.check_column_names()
    }

    pub(crate) fn drop_column(&mut self, path: &[String]) -> Result<()> {
        self.require_mapping("dropped")?;
        let name = spell(path);
        if self.partition_at(path).is_some() {
            bail!(
                InvalidArgument,
                "{name} is a partition column. To do without it, rewrite the table with REPLACE TABLE … AS SELECT."
            );
        }
        let not_in_files = if path.len() == 1 { self.metadata.partition_columns.len() } else { 0 };
        self.edit_field(path, |fields, index| {
            fields.remove(index);
            if fields.len() <= not_in_files {
                bail!(
                    InvalidArgument,
                    "Without {name}, its table or struct would have nothing to store. Add another column first."
                );
            }
            Ok(())
        })?;
        self.metadata.configuration.rename_stats_column(path, None);
        Ok(())
    }

    pub fn has_field(&self, path: &[String]) -> Result<bool> {
        Ok(paths::last_field(&schema::from_json(&self.metadata.schema_string)?, path).is_ok())
    }

    /// `version` is the one that will make the change.
    pub(crate) fn change_column(
        &mut self,
        path: &[String],
        change: &ColumnChange,
        version: Version,
    ) -> Result<()> {
        let before = self.clone();
        match change {
            ColumnChange::Comment(text) => {
                return self.edit_field(path, |fields, index| {
                    set_text(&mut fields[index], schema::COMMENT, text.as_deref());
                    Ok(())
                });
            }
            ColumnChange::Place(place) => {
                self.edit_field(path, |fields, index| place.move_field(fields, index))?
            }
            ColumnChange::Type(to, lengths) => self.change_type(path, to, lengths, self.widening(version))?,
            ColumnChange::SetNotNull => self.set_nullable(path, false)?,
            ColumnChange::DropNotNull => self.set_nullable(path, true)?,
            ColumnChange::Default(text) => self.edit_field(path, |fields, index| {
                refuse_identity(&fields[index])?;
                if path.len() > 1 || fields[index].metadata.contains_key(schema::GENERATED) {
                    bail!(
                        InvalidArgument,
                        "{} cannot have a default. Only a whole column that is not generated can.",
                        spell(path)
                    );
                }
                set_text(&mut fields[index], schema::DEFAULT, text.as_deref());
                Ok(())
            })?,
            ColumnChange::SyncIdentity(used) => self.edit_field(path, |fields, index| {
                if !is_identity(&fields[index]) {
                    bail!(
                        InvalidArgument,
                        "{} is not an identity column, so it has nothing to sync.",
                        spell(path)
                    );
                }
                used.iter().for_each(|used| identity::advance_mark(&mut fields[index], *used));
                Ok(())
            })?,
        }
        self.settle(&before, OldFiles::Kept)
    }

    fn set_nullable(&mut self, path: &[String], nullable: bool) -> Result<()> {
        if !nullable && self.has_field(path)? && self.schema()?.fields_along(path).is_none() {
            bail!(
                InvalidArgument,
                "{} is inside an array or a map, where Spark cannot enforce NOT NULL. Use a CHECK constraint.",
                spell(path)
            );
        }
        self.edit_field(path, |fields, index| {
            fields[index].nullable = nullable;
            refuse_identity(&fields[index])
        })?;
        if !nullable {
            // To Spark, NOT NULL is an invariant, and a table that has one without the feature is corrupt.
            self.require("invariants");
        }
        Ok(())
    }

    fn change_type(
        &mut self,
        path: &[String],
        to: &DataType,
        lengths: &Lengths,
        widening: Option<Widening>,
    ) -> Result<()> {
        let last = paths::last_field(&schema::from_json(&self.metadata.schema_string)?, path)?;
        let ((field, inner), name) = (path.split_at(last + 1), spell(path));
        self.edit_field(field, |fields, index| {
            let field = &mut fields[index];
            refuse_identity(field)?;
            let mut declared = Lengths::of(field);
            let from = std::mem::replace(enter(&mut field.data_type, inner).0, to.clone());
            let old_lengths = declared.replace(inner, lengths.clone());
            let (old, new) = (old_lengths.spell(&from), lengths.spell(to));
            if !matches!(from, DataType::Primitive(_)) || user_types::occur_in(field) {
                bail!(
                    InvalidArgument,
                    "{name} is {}, which cannot change as a whole. Name a field in it, an array's .element, or a \
                     map's .key or .value.",
                    type_name(&from)
                );
            }
            if !(widens(&from, to) || (from == *to && lengths.holds_all_of(&old_lengths))) {
                bail!(
                    InvalidArgument,
                    "{name} cannot go from {old} to {new}, which is no widening. Add a column of that type and fill \
                     it with UPDATE, or rewrite the table with REPLACE TABLE … AS SELECT."
                );
            }
            declared.declare(field);
            if from == *to {
                return Ok(());
            }
            if field.metadata.contains_key(schema::GENERATED) {
                bail!(InvalidArgument, "{name} is generated, so it keeps the type of its expression.");
            }
            let Some(widening) = widening else {
                bail!(
                    InvalidArgument,
                    "{name} can go from {old} to {new} only with type widening. First run ALTER TABLE … SET \
                     TBLPROPERTIES ('{TYPE_WIDENING}' = 'true'), after which every reader has to know that feature."
                );
            };
            widening.record(field, inner, &from, to);
            Ok(())
        })
    }

    fn require_mapping(&self, done: &str) -> Result<()> {
        if self.mapping()? == ColumnMapping::None {
            bail!(
                InvalidArgument,
                "A column can be {done} only with column mapping. First run ALTER TABLE … SET TBLPROPERTIES \
                 ('{MAPPING_MODE}' = 'name'), after which every reader has to know that feature."
            );
        }
        Ok(())
    }

    fn partition_at(&self, path: &[String]) -> Option<usize> {
        let [name] = path else { return None };
        self.metadata.partition_columns.iter().position(|partition| same_name(partition, name))
    }

    /// `edit` gets the field's siblings, and its index among them.
    fn edit_field(
        &mut self,
        path: &[String],
        edit: impl FnOnce(&mut Vec<StructField>, usize) -> Result<()>,
    ) -> Result<()> {
        let last = paths::last_field(&schema::from_json(&self.metadata.schema_string)?, path)?;
        if last + 1 < path.len() {
            bail!(
                InvalidArgument,
                "{} is part of an array or a map, so only its TYPE can change.",
                spell(path)
            );
        }
        self.edit_struct(&path[..last], |fields| {
            let index = find(fields, &path[last])?;
            edit(fields, index)
        })
    }
}

fn set_text(field: &mut StructField, key: &str, text: Option<&str>) {
    field.metadata.remove(key);
    field.metadata.extend(text.map(|text| (key.to_owned(), MetadataValue::String(text.into()))));
}

fn refuse_identity(field: &StructField) -> Result<()> {
    if is_identity(field) {
        bail!(
            InvalidArgument,
            "{} is an identity column. Only its name, its comment and its place can change.",
            field.name
        );
    }
    Ok(())
}
