//! The `ALTER TABLE` statements that change a table's definition and none of its files.

use serde_json::json;

use super::clustering::{self, clustering_columns};
use crate::delta::definition::column_changes::ColumnChange;
use crate::delta::definition::evolution::NewColumn;
use crate::delta::schema::paths::{self, spell};
use crate::delta::{Access, CLUSTERING_DOMAINS, Definition, Domain, OldFiles, Snapshot};
use crate::error::{Result, bail};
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
    RenameColumn {
        path: Vec<String>,
        to: String,
    },
    DropColumns {
        paths: Vec<Vec<String>>,
        if_exists: bool,
    },
    /// Each change with the path of its column or field.
    ChangeColumns(Vec<(Vec<String>, ColumnChange)>),
    /// With no columns, it is `CLUSTER BY NONE`.
    ClusterBy(Vec<Vec<String>>),
    CommentOnTable(Option<String>),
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

/// The operation and its parameters, as the table's history shows them.
type Record = (&'static str, Vec<(&'static str, String)>);

impl Alteration {
    /// The definition that the table would have.
    pub fn outcome(&self, table: &Snapshot) -> Result<Definition> {
        let mut definition = table.definition.clone();
        self.apply(table, &mut definition).map(|_| definition)
    }

    /// Whether it is right only for the rows that the caller has looked at.
    pub fn depends_on_rows(&self) -> bool {
        match self {
            Self::AddConstraint { .. } => true,
            Self::ChangeColumns(changes) => changes.iter().any(|(_, change)| {
                matches!(change, ColumnChange::SetNotNull | ColumnChange::SyncIdentity(_))
            }),
            _ => false,
        }
    }

    /// Iceberg metadata and the like would have to follow a new schema, as they do new rows.
    pub fn access(&self) -> Access {
        match self {
            Self::ChangeColumns(changes)
                if changes.iter().all(|(_, change)| matches!(change, ColumnChange::Comment(_))) =>
            {
                Access::Commit
            }
            Self::AddColumns(_)
            | Self::RenameColumn { .. }
            | Self::DropColumns { .. }
            | Self::ChangeColumns(_)
            | Self::ClusterBy(_) => Access::WriteRows,
            _ => Access::Commit,
        }
    }

    fn apply(&self, table: &Snapshot, definition: &mut Definition) -> Result<Record> {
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
            Self::RenameColumn { path, to } => {
                definition.rename_column(path, to)?;
                let renamed = [&path[..path.len() - 1], std::slice::from_ref(to)].concat();
                ("RENAME COLUMN", vec![("oldColumnPath", spell(path)), ("newColumnPath", spell(&renamed))])
            }
            Self::DropColumns { paths, if_exists } => {
                for path in paths {
                    if !*if_exists || definition.has_field(path)? {
                        refuse_clustering_column(table, path)?;
                        definition.drop_column(path)?;
                    }
                }
                ("DROP COLUMNS", vec![("columns", json!(spelled(paths)).to_string())])
            }
            Self::ChangeColumns(changes) => {
                let mut columns = Vec::new();
                for (path, change) in changes {
                    definition.change_column(path, change, table.version + 1)?;
                    let field =
                        definition.schema()?.fields_along(path).and_then(|mut fields| fields.pop()).cloned();
                    columns.push(field.map_or_else(|| json!({ "name": spell(path) }), |field| json!(field)));
                }
                match &columns[..] {
                    [column] => ("CHANGE COLUMN", vec![("column", column.to_string())]),
                    _ => ("CHANGE COLUMNS", vec![("columns", json!(columns).to_string())]),
                }
            }
            Self::ClusterBy(columns) => {
                if definition.protocol.has("liquid") {
                    bail!(
                        UnsupportedForWrite,
                        "lakeshift cannot change the clustering of a table with the early feature liquid. Use another engine."
                    );
                }
                clustering::allow(definition, columns)?;
                let [old, new] =
                    [&clustering_columns(table)?, columns].map(|columns| spelled(columns).join(","));
                ("CLUSTER BY", vec![("oldClusteringColumns", old), ("newClusteringColumns", new)])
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

    /// The clustering that the commit states.
    fn domain(&self, table: &Snapshot, definition: &Definition) -> Result<Option<Domain>> {
        match self {
            Self::ClusterBy(columns) => clustering::domain(definition, columns),
            // Spark's CLUSTER BY writes nothing but the domain. Only a commit that has it too conflicts with that.
            Self::DropColumns { .. } => Ok(table.domains.get(CLUSTERING_DOMAINS[0]).cloned()),
            _ => Ok(None),
        }
    }
}

impl Warehouse {
    pub async fn alter(&self, table: Table, alteration: &Alteration) -> Result<()> {
        table.check(alteration.access())?;
        let current = &table.snapshot;
        let mut definition = current.definition.clone();
        let (operation, parameters) = alteration.apply(current, &mut definition)?;
        let domain = alteration.domain(current, &definition)?;
        // A change of metadata fails every other writer that it races with, so none is made for nothing.
        if definition == current.definition
            && domain.iter().all(|new| current.domains.get(&new.domain) == Some(new))
        {
            return Ok(());
        }
        current.check_files_suit(&definition).await?;
        let opens_to_iceberg = definition.has_iceberg_compat() && !current.definition.has_iceberg_compat();
        let reads =
            if opens_to_iceberg || alteration.depends_on_rows() { Reads::Everything } else { Reads::Nothing };
        let mut commit = self.new_commit(operation);
        parameters.into_iter().for_each(|(key, value)| commit.parameter(key, value));
        commit.domains.extend(domain);
        commit.definition = Some(definition);
        table.commit(self, commit, &reads).await.map(drop)
    }
}

fn refuse_clustering_column(table: &Snapshot, dropped: &[String]) -> Result<()> {
    match clustering_columns(table)?.iter().find(|column| paths::starts_with(column, dropped)) {
        Some(column) => bail!(
            InvalidArgument,
            "The table is clustered by {}. Choose other columns first, with ALTER TABLE … CLUSTER BY.",
            spell(column)
        ),
        None => Ok(()),
    }
}

fn spelled(paths: &[Vec<String>]) -> Vec<String> {
    paths.iter().map(|path| spell(path)).collect()
}
