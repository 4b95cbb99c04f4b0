//! The `ALTER TABLE` statements that change a table's definition and none of its files.

use serde_json::json;

use crate::delta::definition::evolution::NewColumn;
use crate::delta::{Access, Definition, OldFiles};
use crate::error::Result;
use crate::table::{Reads, Table};
use crate::warehouse::Warehouse;

#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    SetProperties(Vec<(String, String)>),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    AddColumns(Vec<NewColumn>),
    CommentOnTable(Option<String>),
    CommentOnColumn {
        path: Vec<String>,
        comment: Option<String>,
    },
    /// The caller has checked every row of the table's version against it.
    AddConstraint {
        name: String,
        condition: String,
    },
    DropConstraint {
        name: String,
        if_exists: bool,
    },
    DropFeature(String),
}

impl Alteration {
    /// Changes `definition`, and returns the operation and the parameters for the table's history.
    pub fn apply(&self, definition: &mut Definition) -> Result<(&'static str, Vec<(&'static str, String)>)> {
        Ok(match self {
            Self::SetProperties(entries) => {
                definition.set_properties(entries, OldFiles::Kept)?;
                let entries: std::collections::BTreeMap<_, _> = entries.iter().cloned().collect();
                ("SET TBLPROPERTIES", vec![("properties", json!(entries).to_string())])
            }
            Self::UnsetProperties { keys, if_exists } => {
                definition.unset_properties(keys, *if_exists)?;
                ("UNSET TBLPROPERTIES", vec![("properties", json!(keys).to_string())])
            }
            Self::AddColumns(columns) => {
                definition.add_columns(columns)?;
                let columns: Vec<_> = columns.iter().map(|new| json!({ "column": new.field })).collect();
                ("ADD COLUMNS", vec![("columns", json!(columns).to_string())])
            }
            Self::CommentOnTable(comment) => {
                definition.metadata.description.clone_from(comment);
                ("SET TBLPROPERTIES", vec![("properties", json!({ "comment": comment }).to_string())])
            }
            Self::CommentOnColumn { path, comment } => {
                definition.comment_on_column(path, comment.as_deref())?;
                let column = json!({ "name": path.join("."), "comment": comment });
                ("CHANGE COLUMN", vec![("column", column.to_string())])
            }
            Self::AddConstraint { name, condition } => {
                definition.add_constraint(name, condition)?;
                ("ADD CONSTRAINT", vec![("name", name.clone()), ("expr", condition.clone())])
            }
            Self::DropConstraint { name, if_exists } => {
                definition.drop_constraint(name, *if_exists)?;
                ("DROP CONSTRAINT", vec![("name", name.clone())])
            }
            Self::DropFeature(name) => {
                definition.drop_feature(name)?;
                ("DROP FEATURE", vec![("featureName", name.clone())])
            }
        })
    }
}

impl Warehouse {
    pub async fn alter(&self, table: Table, alteration: &Alteration) -> Result<()> {
        table.check(Access::Commit)?;
        let mut definition = table.snapshot.definition.clone();
        let (operation, parameters) = alteration.apply(&mut definition)?;
        // A change of metadata fails every other writer that it races with, so none is made for nothing.
        if definition == table.snapshot.definition {
            return Ok(());
        }
        // Iceberg metadata and the like would have to follow a new schema, as they do new rows.
        if matches!(alteration, Alteration::AddColumns(_)) {
            table.check(Access::WriteRows)?;
        }
        table.snapshot.check_files_suit(&definition).await?;
        let opens_to_iceberg =
            definition.has_iceberg_compat() && !table.snapshot.definition.has_iceberg_compat();
        let checked_rows = opens_to_iceberg || matches!(alteration, Alteration::AddConstraint { .. });
        let reads = if checked_rows { Reads::Everything } else { Reads::Nothing };
        let mut commit = self.new_commit(operation);
        parameters.into_iter().for_each(|(key, value)| commit.parameter(key, value));
        commit.definition = Some(definition);
        table.commit(self, commit, &reads).await.map(drop)
    }
}
