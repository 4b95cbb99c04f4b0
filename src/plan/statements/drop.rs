//! `DROP TABLE` and `UNDROP TABLE`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{TableEntry, TableName};
use lakeshift_core::clock::Millis;
use lakeshift_core::operations::RowStream;

use crate::error::{ErrorClass, Result, bail};
use crate::exec::{Request, Scope, Work};
use crate::plan::Planner;
use crate::plan::names::Resolved;
use crate::sql::{self, Name};

#[derive(Debug, PartialEq)]
enum DropTable {
    Drop { name: TableName, table: Option<TableEntry>, if_exists: bool, force: bool },
    Undrop { name: TableName, dropped: Option<(TableEntry, Millis)> },
}

impl Planner<'_> {
    pub(crate) async fn drop_table(&self, name: Name, if_exists: bool, force: bool) -> Result<LogicalPlan> {
        match self.resolve(&name).await? {
            Resolved::Host(_, _) => {
                return Ok(self.host.statement_to_plan(sql::parse_for_datafusion(self.text)?).await?);
            }
            // Spark takes DROP TABLE for a temporary view too.
            Resolved::Temporary(view) => return self.drop_temporary(&view),
            _ => {}
        }
        // The log is not read, so that a table whose files are gone can be dropped.
        let name = self.table_name(&name).await?;
        self.request(DropTable::Drop { table: self.find_entry(&name).await?, name, if_exists, force })
    }

    pub(crate) async fn undrop_table(&self, name: Name) -> Result<LogicalPlan> {
        let name = self.table_name(&name).await?;
        let dropped = self.scope.warehouse.catalog.last_dropped(&name).await?;
        self.request(DropTable::Undrop { name, dropped })
    }
}

impl Request for DropTable {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Drop { name, .. } => ("DropTable", name.to_string()),
            Self::Undrop { name, .. } => ("UndropTable", name.to_string()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let warehouse = &scope.warehouse;
        match self {
            Self::Drop { name, table, if_exists, force } => {
                let missing = &[ErrorClass::TableNotFound, ErrorClass::SchemaNotFound];
                Work::allowing(*if_exists, missing, async move {
                    match table {
                        Some(table) => warehouse.drop_table(table, *force).await,
                        None => warehouse.catalog.schema(&name.schema).await.and(Err(name.not_found())),
                    }
                })
            }
            Self::Undrop { name, dropped } => Work::done(async move {
                let Some((table, at)) = dropped else {
                    bail!(TableNotFound, "There is no dropped table {name}. Check the name and the schema.");
                };
                warehouse.undrop_table(table, *at).await
            }),
        }
    }
}
