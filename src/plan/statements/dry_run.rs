//! `DRY RUN` of a clone or a move, which prints what that has decided.

use futures::{StreamExt, TryStreamExt, stream};
use lakeshift_core::catalog::TableName;
use lakeshift_core::operations::clone::CloneRequest;
use lakeshift_core::operations::clone::catalog::SchemaClones;
use lakeshift_core::operations::dry_run::Decision;
use lakeshift_core::operations::moves::MoveRequest;
use lakeshift_core::operations::{RowStream, TABLES_AT_ONCE};
use lakeshift_core::warehouse::Warehouse;

use crate::error::Result;
use crate::exec::{Request, Scope, Work, row};

#[derive(Debug, PartialEq)]
pub(super) struct DryRun {
    /// As the statement itself would have them.
    pub details: String,
    pub of: Vec<Step>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Clone(Box<CloneRequest>),
    /// With what there is to say about views.
    CloneSchemas(Box<SchemaClones>, Vec<(TableName, String)>),
    Move(MoveRequest),
}

row! {
    struct Decided {
        table_name: String, destination: Option<String>,
        num_files_to_copy: u64, bytes_to_copy: u64,
        protocol_changes: Vec<String>, blockers: Vec<String>, message: Option<String>,
    }
}

impl Step {
    async fn decide(&self, warehouse: &Warehouse) -> Result<Vec<Decision>> {
        Ok(match self {
            Self::Clone(request) => vec![warehouse.dry_run_clone(request).await],
            Self::CloneSchemas(request, views) => {
                let mut decisions = warehouse.dry_run_schema_clones(request).await?;
                for (view, message) in views {
                    decisions.push_mut(Decision::dry_run(view)).message = Some(message.clone());
                }
                decisions
            }
            Self::Move(request) => vec![warehouse.dry_run_move(request).await?],
        })
    }
}

impl Request for DryRun {
    fn describe(&self) -> (&'static str, String) {
        ("DryRun", self.details.clone())
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let row = |decision: Decision| Decided {
            table_name: decision.table,
            destination: decision.destination,
            num_files_to_copy: decision.copies.files,
            bytes_to_copy: decision.copies.bytes,
            protocol_changes: decision.protocol_changes,
            blockers: decision.blockers.iter().map(ToString::to_string).collect(),
            message: decision.message,
        };
        let rows = async move {
            let decide = |index: usize| Box::pin(self.of[index].decide(&scope.warehouse));
            let decisions = stream::iter(0..self.of.len()).map(decide).buffered(TABLES_AT_ONCE);
            Ok(decisions.try_concat().await?.into_iter().map(row).collect())
        };
        Work::listing_failures("Tables with a blocker", |row: &Decided| !row.blockers.is_empty(), rows)
    }
}
