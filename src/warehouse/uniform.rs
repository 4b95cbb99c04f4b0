//! The statements about UniForm itself, and a move that switches it off and on again.

use super::Warehouse;
use super::relocate::Moved;
use crate::catalog::{TableEntry, TableKind};
use crate::delta::features::ICEBERG_COMPAT;
use crate::delta::properties::{ICEBERG_COMPAT_V2, UNIFORM, UNIFORM_PAUSED};
use crate::delta::{Access, Definition, Direction};
use crate::error::{Result, bail};
use crate::iceberg;
use crate::table::{Reads, Table, uniform};

#[derive(Clone, Debug)]
pub(crate) struct MoveRequest {
    pub table: TableEntry,
    pub direction: Direction,
    /// Whether UniForm may be switched off for the time of the move.
    pub truncates_uniform: bool,
    /// Whether a rollback may lift a fence that leads to where this warehouse was before it was moved.
    pub force: bool,
}

impl MoveRequest {
    /// The definition that the move itself will meet.
    pub(super) fn prepared(&self, table: &Definition) -> Definition {
        let mut prepared = table.clone();
        if self.truncates_uniform && table.publishes_iceberg() {
            prepared.metadata.configuration.remove(UNIFORM);
            prepared.metadata.configuration.set(UNIFORM_PAUSED, true);
        }
        prepared
    }
}

/// Undoes [`MoveRequest::prepared`].
pub(super) fn resume(definition: &mut Definition) {
    if definition.metadata.configuration.remove(UNIFORM_PAUSED).is_some() && definition.has_iceberg_compat() {
        definition.metadata.configuration.set(UNIFORM, "iceberg");
    }
}

impl Warehouse {
    /// Brings the Iceberg metadata up to date with what other engines have committed.
    pub(crate) async fn sync_uniform(&self, table: Table) -> Result<()> {
        table.check(Access::Commit)?;
        if !table.snapshot.definition.publishes_iceberg() {
            bail!(
                InvalidArgument,
                "{table} has no Iceberg metadata to sync. Set '{ICEBERG_COMPAT_V2}' = 'true' and '{UNIFORM}' = 'iceberg'."
            );
        }
        uniform::sync(&self.lake, table.snapshot).await
    }

    /// A move that leaves no Iceberg metadata of ours behind.
    #[tracing::instrument(name = "move", skip_all, fields(table = %request.table.name, operation = request.direction.operation()))]
    pub(crate) async fn move_table(&self, request: &MoveRequest) -> Result<Moved> {
        let (direction, table) = (&request.direction, Table::reopen(&self.lake, &request.table).await?);
        if !table.snapshot.definition.protocol.has(ICEBERG_COMPAT) {
            return self.relocate(request).await;
        }
        let prepared = request.prepared(&table.snapshot.definition);
        if table.entry.as_ref().is_some_and(|entry| entry.kind != TableKind::from(*direction)) {
            if prepared != table.snapshot.definition {
                // A move that is refused has to leave UniForm as it was.
                self.check_move(request, &table).await?;
                self.redefine(table.clone(), prepared.clone()).await?;
            }
            if !prepared.properties().has_uniform() {
                iceberg::withdraw(&table.snapshot.log).await?;
            }
        }
        let moved = self.relocate(request).await;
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
        let table = Table::reopen(&self.lake, entry).await?;
        let mut resumed = table.snapshot.definition.clone();
        resume(&mut resumed);
        if resumed == table.snapshot.definition {
            Ok(None)
        } else {
            self.redefine(table, resumed).await.map(Some)
        }
    }

    async fn redefine(&self, table: Table, definition: Definition) -> Result<u64> {
        let mut commit = self.lake.new_commit("SET TBLPROPERTIES");
        commit.parameter(
            "properties",
            serde_json::json!({ UNIFORM: definition.properties().text(UNIFORM).unwrap_or_default() }),
        );
        commit.definition = Some(definition);
        Ok(Box::pin(table.commit(&self.lake, commit, &Reads::Nothing)).await?.snapshot.version + 1)
    }
}
