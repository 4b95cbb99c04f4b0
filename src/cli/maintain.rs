//! `lakeshift maintain`.

use std::sync::Arc;
use std::time::Duration;

use crate::{Error, MaintenanceAction, MaintenanceOutcome};
use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};

use super::flags::duration;
use super::{Failure, Runner};

#[derive(clap::Args)]
pub struct Flags {
    /// List the actions that are due, and take none
    #[arg(long)]
    dry_run: bool,

    /// Keep running, and wait this long between rounds, such as 90s, 15m, 6h or 1d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    every: Option<Duration>,
}

pub fn run(runner: &Runner, Flags { dry_run, every }: Flags) -> Result<(), Failure> {
    let Some(pause) = every else { return round(runner, dry_run) };
    loop {
        // A store or a catalog that is down now may be back for the next round.
        match round(runner, dry_run) {
            Err(failure @ Failure::Message(_)) if runner.warehouse.is_administrator() => _ = failure.report(),
            other => other?,
        }
        runner.runtime.interruptible(async {
            tokio::time::sleep(pause).await;
            Ok(())
        })?;
    }
}

fn round(runner: &Runner, dry_run: bool) -> Result<(), Failure> {
    runner.runtime.interruptible(async {
        let actions = if dry_run {
            runner.warehouse.plan_maintenance().await?
        } else {
            runner.warehouse.maintain().await?
        };
        runner.print(runner.context.read_batch(rows(&actions)?).map_err(Error::from)?).await?;
        match actions.iter().filter(|action| matches!(action.outcome, MaintenanceOutcome::Failed(_))).count()
        {
            0 => Ok(()),
            failed => Err(Failure::Message(format!(
                "{failed} of {} actions failed. The column message says why.",
                actions.len()
            ))),
        }
    })
}

fn rows(actions: &[MaintenanceAction]) -> Result<RecordBatch, Error> {
    let text = |cell: fn(&MaintenanceAction) -> Option<String>| {
        Arc::new(actions.iter().map(cell).collect::<StringArray>()) as ArrayRef
    };
    let number = |cell: fn(&MaintenanceAction) -> u64| {
        Arc::new(actions.iter().map(cell).collect::<UInt64Array>()) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter([
        ("table_name", text(|action| Some(action.table.clone()))),
        ("operation", text(|action| Some(action.operation.name().into()))),
        ("status", text(|action| Some(action.outcome.name().into()))),
        ("reason", text(|action| Some(action.reason.clone()))),
        ("num_files", number(|action| action.files)),
        ("num_bytes", number(|action| action.bytes)),
        ("location", text(|action| Some(action.location.clone()))),
        ("message", text(|action| action.outcome.error().map(Error::to_string))),
    ])?)
}
