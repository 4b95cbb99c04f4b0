//! The `ALTER TABLE` statements that change a table's definition and none of its files.

use super::Warehouse;
use crate::delta::{Access, Rows};
use crate::error::Result;
use crate::table::{Reads, Table};

#[derive(Clone, Debug)]
pub(crate) enum Alteration {
    SetProperties(Vec<(String, String)>),
    UnsetProperties { keys: Vec<String>, if_exists: bool },
}

impl Warehouse {
    pub(crate) async fn alter(&self, table: Table, alteration: &Alteration) -> Result<()> {
        table.check(Access::Commit)?;
        let mut definition = table.snapshot.definition.clone();
        let (operation, key, value) = match alteration {
            Alteration::SetProperties(entries) => {
                definition.set_properties(entries, Rows::Kept)?;
                let entries: std::collections::BTreeMap<_, _> = entries.iter().cloned().collect();
                ("SET TBLPROPERTIES", "properties", serde_json::json!(entries))
            }
            Alteration::UnsetProperties { keys, if_exists } => {
                definition.unset_properties(keys, *if_exists)?;
                ("UNSET TBLPROPERTIES", "properties", serde_json::json!(keys))
            }
        };
        // A change of metadata fails every other writer that it races with, so none is made for nothing.
        if definition == table.snapshot.definition {
            return Ok(());
        }
        let mut commit = self.lake.new_commit(operation);
        commit.parameter(key, value);
        commit.definition = Some(definition);
        table.commit(&self.lake, commit, &Reads::Nothing).await.map(drop)
    }
}
