//! `RESTORE`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::restore::RestoreMetrics;
use lakeshift_core::table::{AsOf, Table};
use sqlparser::ast::TableVersion;

use crate::error::{Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::Name;

#[derive(Debug, PartialEq)]
struct Restore(Table, AsOf);

row! {
    struct Restored {
        table_size_after_restore: u64, num_of_files_after_restore: u64,
        num_removed_files: u64, num_restored_files: u64,
        removed_files_size: u64, restored_files_size: u64,
    }
}

impl Planner<'_> {
    pub(crate) async fn restore(&mut self, name: Name, version: TableVersion) -> Result<LogicalPlan> {
        let table = self.table(&name).await?;
        let Some(as_of) = self.as_of(Some(version)).await? else {
            bail!(Internal, "RESTORE has no version.")
        };
        self.request(Restore(table, as_of))
    }
}

impl Request for Restore {
    fn describe(&self) -> (&'static str, String) {
        ("Restore", format!("{} to {:?}", self.0, self.1))
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        Work::row(async {
            let RestoreMetrics { after, removed, restored } =
                scope.warehouse.restore(self.0.clone(), self.1).await?;
            Ok(Restored {
                table_size_after_restore: after.bytes,
                num_of_files_after_restore: after.files,
                num_removed_files: removed.files,
                num_restored_files: restored.files,
                removed_files_size: removed.bytes,
                restored_files_size: restored.bytes,
            })
        })
    }
}
