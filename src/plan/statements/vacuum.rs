//! `VACUUM`, and the setting that it reads.

use std::sync::atomic::Ordering;

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::clock::Millis;
use lakeshift_core::copy::Tally;
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::vacuum::Retain;
use lakeshift_core::storage::Location;
use lakeshift_core::table::Table;

use crate::error::Result;
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::Name;

#[derive(Debug, PartialEq)]
enum Vacuum {
    Table { table: Box<Table>, retain: Retain, dry_run: bool },
    SetRetentionCheck(bool),
}

row! {
    struct Vacuumed { path: Location, num_deleted_files: u64, deleted_files_size: u64 }
    struct FileToDelete { path: Location }
}

impl Planner<'_> {
    pub(crate) async fn vacuum(
        &mut self,
        name: Name,
        span: Option<Millis>,
        dry_run: bool,
    ) -> Result<LogicalPlan> {
        let table = self.table(&name).await?.into();
        let checked = self.scope.retention_check.load(Ordering::Relaxed);
        let retain = Retain { span, checked, history_through: None };
        self.request(Vacuum::Table { table, retain, dry_run })
    }

    pub(crate) fn set_retention_check(&self, checked: bool) -> Result<LogicalPlan> {
        self.request(Vacuum::SetRetentionCheck(checked))
    }
}

impl Request for Vacuum {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Table { table, dry_run, .. } => ("Vacuum", format!("{table}, dry_run={dry_run}")),
            Self::SetRetentionCheck(checked) => {
                ("Set", format!("lakeshift.vacuum.retention_check={checked}"))
            }
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        match self {
            Self::Table { table, retain, dry_run: true } => Work::rows(async {
                let files = scope.warehouse.vacuum_dry_run(table, *retain).await?;
                Ok(files.into_iter().map(|file| FileToDelete { path: file.location }).collect())
            }),
            Self::Table { table, retain, dry_run: false } => Work::row(async {
                let Tally { files, bytes } = scope.warehouse.vacuum(Table::clone(table), *retain).await?;
                let path = table.snapshot.root().clone();
                Ok(Vacuumed { path, num_deleted_files: files, deleted_files_size: bytes })
            }),
            Self::SetRetentionCheck(checked) => Work::done(async {
                scope.retention_check.store(*checked, Ordering::Relaxed);
                Ok(())
            }),
        }
    }
}
