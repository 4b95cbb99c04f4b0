//! `ALTER TABLE`: moves, and changes of definition.

use arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use serde_json::json;

use super::{Command, Planner};
use crate::catalog::{TableKind, TableName};
use crate::delta::Direction;
use crate::error::Result;
use crate::sql::{AlterAction, AlterTable};
use crate::storage::Location;
use crate::table::Table;
use crate::warehouse::alter::Alteration;
use crate::warehouse::relocate::Moved;

impl Planner<'_> {
    pub(super) async fn alter_table(
        &mut self,
        AlterTable { name, action }: AlterTable,
    ) -> Result<LogicalPlan> {
        let warehouse = self.warehouse();
        match action {
            AlterAction::Move(direction) => self.relocate(self.table_name(&name).await?, direction),
            AlterAction::CancelMove => {
                let name = self.table_name(&name).await?;
                let details = name.to_string();
                let work = async move {
                    let cancelled = warehouse.cancel_move(&name).await?;
                    Ok(vec![json!([
                        name.to_string(),
                        format!(
                            "{} was cancelled, and its copies are removed.",
                            cancelled.direction.operation()
                        )
                    ])])
                };
                Command::new("CancelMove", details, &[("table_name", Utf8), ("message", Utf8)], work)
                    .plan(None)
            }
            AlterAction::Rename(to) => {
                let (from, lake) = (self.table_name(&name).await?, warehouse.lake);
                let (_, to) = self.renaming(&name, &to).await?;
                Command::new("RenameTable", format!("{from} to {to}"), &[], async move {
                    lake.catalog.rename(&Table::entry(&lake, &from).await?, &to).await.map(|()| Vec::new())
                })
                .plan(None)
            }
            AlterAction::Define(alteration) => {
                let table = self.open(&self.delta_ref(&name).await?).await?;
                let (violations, checks) = match &alteration {
                    Alteration::AddConstraint { name, condition } => {
                        alteration.apply(&mut table.snapshot.definition.clone())?;
                        let (rows, checks) = self.violations(&table.snapshot, name, condition)?;
                        (Some(rows), checks)
                    }
                    _ => Default::default(),
                };
                let details = format!("{table}, {alteration:?}");
                let work = move |rows| async move {
                    checks.enforce(rows).try_for_each(|_| async { Ok(()) }).await?;
                    warehouse.alter(table, &alteration).await.map(|()| Vec::new())
                };
                Command::with_input("AlterTable", details, &[], work).plan(violations)
            }
        }
    }

    fn relocate(&self, name: TableName, direction: Direction) -> Result<LogicalPlan> {
        let columns = [
            ("table_name", Utf8),
            ("changed", Boolean),
            ("message", Utf8),
            ("location", Utf8),
            ("version", Int64),
            ("num_copied_files", Int64),
            ("copied_files_size", Int64),
        ];
        let (warehouse, details) = (self.warehouse(), name.to_string());
        let work = async move {
            let source = Table::entry(&warehouse.lake, &name).await?.location;
            let Moved { changed, location, version, copied } = warehouse.relocate(&name, direction).await?;
            let kind = TableKind::from(direction).as_str();
            let message = if changed && source.origin() != location.origin() {
                let store = |at: &Location| {
                    if at.is_local() { "the local disk".to_owned() } else { at.origin().to_owned() }
                };
                format!(
                    "The table is now {kind}. It left {} for {}, and transfer between stores, buckets or regions may cost money.",
                    store(&source),
                    store(&location)
                )
            } else if changed {
                format!("The table is now {kind}.")
            } else {
                format!("The table is already {kind}; nothing changed.")
            };
            Ok(vec![json!([
                name.to_string(),
                changed,
                message,
                location.to_string(),
                version,
                copied.files,
                copied.bytes
            ])])
        };
        let node = if direction == Direction::ToManaged { "SetManaged" } else { "UnsetManaged" };
        Command::new(node, details, &columns, work).plan(None)
    }
}
