//! Switches UniForm off for the time of a move, and on again.

use super::{MoveRequest, Moved};
use crate::catalog::{TableEntry, TableKind};
use crate::delta::Definition;
use crate::delta::definition::properties::UNIFORM;
use crate::error::Result;
use crate::iceberg;
use crate::operations::dry_run::Decision;
use crate::table::{Reads, Table};
use crate::warehouse::Warehouse;

impl Warehouse {
    pub(super) async fn move_with_uniform_paused(
        &self,
        request: &MoveRequest,
        table: Table,
    ) -> Result<Moved> {
        let prepared = request.prepared(&table.snapshot.definition);
        if table.entry.as_ref().is_some_and(|entry| entry.kind != TableKind::from(request.direction)) {
            if prepared != table.snapshot.definition {
                // A move that is refused has to leave UniForm as it was.
                self.check_move(request, &table, &mut Decision::default()).await?;
                self.redefine(table.clone(), prepared.clone()).await?;
            }
            if !prepared.properties().has_uniform() {
                iceberg::withdraw(&table.snapshot.log).await?;
            }
        }
        let moved = self.move_files(request).await;
        if moved.as_ref().is_err_and(|error| error.subclass() == Some("CONCURRENT_MOVE")) {
            return moved;
        }
        let resumed = self.resume_uniform(&request.table).await;
        let mut moved = moved?;
        let resumed = resumed.map_err(|error| {
            error.note("The table has moved. Run the statement again to switch UniForm on.")
        })?;
        moved.version = resumed.unwrap_or(moved.version);
        Ok(moved)
    }

    /// Switches UniForm on again if a move has switched it off, and returns the version that did.
    pub(super) async fn resume_uniform(&self, entry: &TableEntry) -> Result<Option<u64>> {
        let table = Table::reopen(self, entry).await?;
        let mut resumed = table.snapshot.definition.clone();
        resumed.resume_uniform();
        if resumed == table.snapshot.definition {
            return Ok(None);
        }
        self.redefine(table, resumed).await.map(Some)
    }

    async fn redefine(&self, table: Table, definition: Definition) -> Result<u64> {
        let mut commit = self.new_commit("SET TBLPROPERTIES");
        let formats = definition.properties().text(UNIFORM).unwrap_or_default();
        commit.parameter("properties", serde_json::json!({ UNIFORM: formats }));
        commit.definition = Some(definition);
        Ok(Box::pin(table.commit(self, commit, &Reads::Nothing)).await?.snapshot.version + 1)
    }
}
