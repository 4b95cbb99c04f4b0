//! `ALTER TABLE`.

use arrow::datatypes::DataType::Utf8;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use serde_json::json;

use super::{Command, Planner};

use crate::error::Result;
use crate::sql::{AlterAction, AlterTable};

use crate::table::TableRef;
use crate::warehouse::alter::Alteration;

impl Planner<'_> {
    pub(super) async fn alter_table(
        &mut self,
        AlterTable { name, action }: AlterTable,
    ) -> Result<LogicalPlan> {
        let warehouse = self.warehouse();
        match action {
            AlterAction::Move(clause) => self.move_table(&name, clause).await,
            AlterAction::Detach => self.detach(&name).await,
            AlterAction::ReleaseClone { clone, force } => {
                // The source's log is not read: it may be dropped, or have moved away from a path.
                let source = match self.delta_ref(&name).await? {
                    TableRef::Name(_) => self.entry(&name).await?.location,
                    TableRef::Path(root) => root,
                };
                let clone = self.delta_ref(&clone).await?;
                let columns = [("clone_name", Utf8), ("location", Utf8)];
                Command::new("ReleaseClone", format!("{clone} of {name}"), &columns, async move {
                    let root = warehouse.release_clone(&source, &clone, force).await?;
                    Ok(vec![json!([clone.to_string(), root.to_string()])])
                })
                .plan(None)
            }
            AlterAction::CancelMove => {
                let table = self.entry(&name).await?;
                let details = table.name.to_string();
                let work = async move {
                    let cancelled = warehouse.cancel_move(&table).await?;
                    Ok(vec![json!([
                        table.name.to_string(),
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
                let (from, lake) = (self.entry(&name).await?, warehouse.lake);
                let (_, to) = self.renaming(&name, &to).await?;
                Command::new("RenameTable", format!("{} to {to}", from.name), &[], async move {
                    lake.catalog.rename(&from, &to).await.map(|()| Vec::new())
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
}
