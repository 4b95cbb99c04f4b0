//! `VACUUM`.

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
struct Vacuum {
    table: Table,
    retain: Retain,
    dry_run: bool,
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
        let table = self.table(&name).await?;
        let retain = Retain { span, checked: self.scope.settings().retention_check, history_through: None };
        self.request(Vacuum { table, retain, dry_run })
    }
}

impl Request for Vacuum {
    fn describe(&self) -> (&'static str, String) {
        ("Vacuum", format!("{}, dry_run={}", self.table, self.dry_run))
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let Self { table, retain, dry_run } = self;
        if *dry_run {
            return Work::rows(async {
                let files = scope.warehouse.vacuum_dry_run(table, *retain).await?;
                Ok(files.into_iter().map(|file| FileToDelete { path: file.location }).collect())
            });
        }
        Work::row(async {
            let Tally { files, bytes } = scope.warehouse.vacuum(table.clone(), *retain).await?;
            let path = table.snapshot.root().clone();
            Ok(Vacuumed { path, num_deleted_files: files, deleted_files_size: bytes })
        })
    }
}
