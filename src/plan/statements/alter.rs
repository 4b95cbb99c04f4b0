//! `ALTER TABLE`.

use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use lakeshift_core::catalog::{TableEntry, TableName};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::alter::Alteration;
use lakeshift_core::operations::clone::DetachMetrics;
use lakeshift_core::storage::Location;
use lakeshift_core::table::{Table, TableRef};

use super::moves::MoveTables;
use crate::error::Result;
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::plan::dependents::refuse_dependents;
use crate::plan::table_rows::Checks;
use crate::spark;
use crate::sql::{AlterAction, AlterTable};

#[derive(Debug, PartialEq)]
enum Alter {
    /// The input has the rows that fail the checks.
    Define(Table, Alteration, Checks),
    Detach(Table),
    ReleaseClone {
        name: String,
        source: Location,
        clone: TableRef,
        force: bool,
    },
    Rename(TableEntry, TableName),
}

row! {
    struct Detached { num_detached_files: u64, num_copied_files: u64, copied_files_size: u64 }
    struct Released { clone_name: String, location: Location }
}

impl Planner<'_> {
    pub(crate) async fn alter_table(&mut self, alter: AlterTable) -> Result<LogicalPlan> {
        let AlterTable { name, action } = alter;
        let request = match action {
            AlterAction::Move(clause) => return self.move_table(&name, clause).await,
            AlterAction::CancelMove => return self.request(MoveTables::Cancel(self.entry(&name).await?)),
            AlterAction::Promote { dry_run } => return Box::pin(self.promote_table(&name, dry_run)).await,
            AlterAction::Detach => Alter::Detach(self.table(&name).await?),
            AlterAction::ReleaseClone { clone, force } => {
                // The source's log is not read: it may be dropped, or have moved away from a path.
                let source = match self.delta_ref(&name).await? {
                    TableRef::Name(_) => self.entry(&name).await?.location,
                    TableRef::Path(root) => root,
                };
                let clone = self.delta_ref(&clone).await?;
                Alter::ReleaseClone { name: name.to_string(), source, clone, force }
            }
            AlterAction::Rename(to) => {
                Alter::Rename(self.entry(&name).await?, self.renaming(&name, &to).await?.1)
            }
            AlterAction::Define(alteration) => {
                let table = self.table(&name).await?;
                table.check(alteration.access())?;
                let outcome = alteration.outcome(&table.snapshot)?;
                match &alteration {
                    Alteration::AddConstraint { name, condition } => {
                        spark::check_portable(condition)?;
                        let (rows, checks) = self.violations(&table.snapshot, name, condition)?;
                        return self.request_with(Alter::Define(table, alteration, checks), Some(rows));
                    }
                    Alteration::ChangeColumns(changes) => {
                        return self.alter_columns(table, changes.clone(), &outcome);
                    }
                    Alteration::RenameColumn { path, to: _ } => refuse_dependents(&outcome, path, "renamed")?,
                    Alteration::DropColumns { paths, if_exists: _ } => {
                        for path in paths {
                            if table.snapshot.definition.has_field(path)? {
                                refuse_dependents(&outcome, path, "dropped")?;
                            }
                        }
                    }
                    _ => {}
                }
                Alter::Define(table, alteration, Checks::default())
            }
        };
        self.request(request)
    }
}

impl Request for Alter {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Define(table, alteration, _) => ("AlterTable", format!("{table}, {alteration:?}")),
            Self::Detach(table) => ("Detach", table.to_string()),
            Self::ReleaseClone { name, clone, .. } => ("ReleaseClone", format!("{clone} of {name}")),
            Self::Rename(from, to) => ("RenameTable", format!("{} to {to}", from.name)),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, input: RowStream) -> Work<'a> {
        let warehouse = &scope.warehouse;
        match self {
            Self::Define(table, alteration, checks) => Work::done(async {
                checks.enforce(input).try_for_each(|_| async { Ok(()) }).await?;
                warehouse.alter(table.clone(), alteration).await
            }),
            Self::Detach(table) => Work::row(async {
                let DetachMetrics { detached, copied } = warehouse.detach(table.clone()).await?;
                Ok(Detached {
                    num_detached_files: detached,
                    num_copied_files: copied.files,
                    copied_files_size: copied.bytes,
                })
            }),
            Self::ReleaseClone { source, clone, force, .. } => Work::row(async {
                let location = warehouse.release_clone(source, clone, *force).await?;
                Ok(Released { clone_name: clone.to_string(), location })
            }),
            Self::Rename(from, to) => Work::done(warehouse.catalog.rename(from, to)),
        }
    }
}
