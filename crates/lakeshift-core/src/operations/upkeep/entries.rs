//! Makes the entries of foreign tables follow their moves. Until then, other engines cannot read those tables by name.

use super::{Finding, MaintenanceOperation, Round, Subject};
use crate::catalog::{Move, TableEntry};
use crate::copy::Tally;
use crate::delta::Snapshot;
use crate::error::Result;
use crate::table::{Table, repoint};
use crate::warehouse::Warehouse;

impl Round<'_> {
    pub(super) async fn keep_entries(&mut self) -> Result<()> {
        let (warehouse, dry_run) = (self.warehouse, self.dry_run);
        let foreign = warehouse.catalog.foreign_catalogs().await?;
        if foreign.is_empty() {
            return Ok(());
        }
        let directory = warehouse.catalog.directory().await?;
        for table in directory
            .tables
            .iter()
            .filter(|table| foreign.iter().any(|one| one.name == table.name.schema.catalog))
        {
            if let Some(last) = directory.moves.iter().rfind(|moved| moved.table_id == table.id) {
                let subject = Subject { name: &table.name, id: &table.id, location: &table.location };
                let action = follow(warehouse, table, last, dry_run);
                self.attempt(MaintenanceOperation::RepointEntry, &subject, Box::pin(action)).await?;
            }
        }
        Ok(())
    }
}

async fn follow(warehouse: &Warehouse, table: &TableEntry, last: &Move, dry_run: bool) -> Result<Finding> {
    let is_fenced =
        last.phase.is_active() && Snapshot::require(&warehouse.log(&last.source)).await?.fence()?.is_some();
    if is_fenced && !dry_run {
        Box::pin(Table::settle(warehouse, table.clone())).await?;
    }
    // That also notices an entry which an engine has set back.
    warehouse.mirror_table(&table.name).await?;
    let due = warehouse.catalog.moves_to_repoint(std::slice::from_ref(&table.id)).await?.pop();
    if let Some(due) = due.as_ref().filter(|_| !dry_run) {
        repoint::repoint(warehouse, due).await?;
    }
    let reason = "The table has left the location that its entry names, so other engines cannot read it.";
    Ok((is_fenced || due.is_some()).then(|| (reason.to_owned(), Tally::default())))
}
