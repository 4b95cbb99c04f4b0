//! `SYNC SCHEMA`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{Part, TableName};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::sync_schema::{Outcome, SyncRequest, Synced};
use lakeshift_core::storage::Location;

use crate::error::Result;
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::SyncSchema;

const NAME_CLASH: &str = "NAME CLASH";
const FAILED: &str = "FAILED";

row! {
    struct FoundTable { table_name: Option<TableName>, status: &'static str, location: Location, message: Option<String> }
}

impl Planner<'_> {
    pub(crate) async fn sync_schema(&self, sync: SyncSchema) -> Result<LogicalPlan> {
        let SyncSchema { schema, location, dry_run } = sync;
        let schema = self.schema_name(&schema)?;
        self.excerpt(Part::Schema(schema.clone())).await?.schema(&schema)?;
        self.request(SyncRequest { schema, folder: Location::parse(&location)?, dry_run })
    }
}

impl Request for SyncRequest {
    fn describe(&self) -> (&'static str, String) {
        let dry_run = if self.dry_run { ", dry run" } else { "" };
        ("SyncSchema", format!("{} from {}{dry_run}", self.schema, self.folder))
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let row = |Synced { name, location, outcome }| {
            let (status, message) = match outcome {
                Outcome::Registered if self.dry_run => ("WOULD REGISTER", None),
                Outcome::Registered => ("REGISTERED", None),
                Outcome::AlreadyRegistered => ("ALREADY REGISTERED", None),
                Outcome::NameClash(message) => (NAME_CLASH, Some(message)),
                Outcome::Skipped(message) => ("SKIPPED", Some(message)),
                Outcome::Failed(error) => (FAILED, Some(error.to_string())),
            };
            FoundTable { table_name: name, status, location, message }
        };
        let rows = async move { Ok(scope.warehouse.sync_schema(self).await?.into_iter().map(row).collect()) };
        let fails = |row: &FoundTable| [NAME_CLASH, FAILED].contains(&row.status);
        Work::listing_failures("Name clashes and failures", fails, rows)
    }

    fn keeps_names(&self) -> bool {
        self.dry_run
    }
}
