//! `FSCK REPAIR TABLE` and `MSCK REPAIR TABLE … SYNC METADATA`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::fsck::Repair;
use lakeshift_core::storage::Location;
use lakeshift_core::table::Table;

use crate::error::Result;
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::Name;

#[derive(Debug, PartialEq)]
enum RepairTable {
    Fsck { table: Table, dry_run: bool },
    SyncMetadata(Table),
}

row! {
    /// The first four columns are Databricks'.
    struct Repaired {
        dataFilePath: Location, dataFileMissing: bool,
        deletionVectorPath: Option<Location>, deletionVectorFileMissing: bool,
        misspelt: bool,
    }
}

impl Planner<'_> {
    pub(crate) async fn fsck(&mut self, name: Name, dry_run: bool) -> Result<LogicalPlan> {
        let table = self.table(&name).await?;
        self.request(RepairTable::Fsck { table, dry_run })
    }

    pub(crate) async fn sync_metadata(&mut self, name: Name) -> Result<LogicalPlan> {
        let table = self.table(&name).await?;
        self.request(RepairTable::SyncMetadata(table))
    }
}

impl Request for RepairTable {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Fsck { table, dry_run } => ("Fsck", format!("{table}, dry_run={dry_run}")),
            Self::SyncMetadata(table) => ("SyncMetadata", table.to_string()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let row = |repair: Repair| Repaired {
            dataFilePath: repair.file,
            dataFileMissing: repair.is_missing,
            deletionVectorFileMissing: matches!(repair.vector, Some((_, true))),
            deletionVectorPath: repair.vector.map(|(file, _)| file),
            misspelt: repair.is_misspelt,
        };
        match self {
            Self::Fsck { table, dry_run } => Work::rows(async move {
                Ok(scope.warehouse.fsck(table.clone(), *dry_run).await?.into_iter().map(row).collect())
            }),
            Self::SyncMetadata(table) => Work::done(scope.warehouse.sync_metadata(table.clone())),
        }
    }
}
