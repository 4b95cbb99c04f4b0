//! The result of `DRY RUN`, which is the same for clones and moves.

use arrow::datatypes::DataType::{self, Int64, Utf8};
use datafusion::logical_expr::LogicalPlan;
use serde_json::json;

use super::Command;
use crate::error::{Error, Result};
use crate::warehouse::forecast::Forecast;

pub(super) fn dry_run(
    details: impl std::fmt::Display,
    forecasts: impl Future<Output = Result<Vec<Forecast>>> + Send + 'static,
) -> Result<LogicalPlan> {
    let columns = [
        ("table_name", Utf8),
        ("destination", Utf8),
        ("num_files_to_copy", Int64),
        ("bytes_to_copy", Int64),
        ("protocol_changes", DataType::new_list(Utf8, true)),
        ("blockers", DataType::new_list(Utf8, true)),
        ("message", Utf8),
    ];
    let row = |Forecast { table, destination, copies, protocol_changes, blockers, message }| {
        let blockers: Vec<_> = blockers.iter().map(Error::to_string).collect();
        json!([table, destination, copies.files, copies.bytes, protocol_changes, blockers, message])
    };
    Command::new(
        "DryRun",
        details,
        &columns,
        async move { Ok(forecasts.await?.into_iter().map(row).collect()) },
    )
    .failing_where(|row| row[5] != json!([]), "Tables with a blocker")
    .plan(None)
}
