//! Another engine: it knows a table by a path, commits with put-if-absent, and refuses a feature that it does not
//! know. It borrows our encoding of the log, and knows nothing of catalogs or moves.

use std::collections::HashSet;

use futures::TryStreamExt;
use lakeshift_core::clock::{DAY, Millis};
use lakeshift_core::delta::definition::features::TABLE_MOVED;
use lakeshift_core::delta::log::checkpoint;
use lakeshift_core::delta::{Action, Commit, DataWriter, Log, Snapshot};
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::storage::LogPath;

use super::audit::RowsByFile;
use super::model::{Effect, Name};
use super::operations::{batch, change, full_name};
use super::process::Process;
use super::store::is_data;

/// How long it keeps old commits and removed files. As Delta assumes, no statement runs that long.
pub(super) const RETENTION: Millis = DAY;

/// Opens the table where it is now, or like a job that nobody has told, where it once was.
async fn begin(process: &Process, name: Name, effect: Effect) -> Result<Snapshot> {
    process.declare(name, effect);
    process.amend(|statement| statement.is_foreign = true);
    process.allow(&["DELTA_UNSUPPORTED_FEATURES_FOR_READ"]);
    // Upkeep may be deleting its log.
    if process.state().model.table(name).dropped.is_some() {
        return Err(full_name(name).not_found());
    }
    let root = {
        let mut state = process.state();
        let history = &state.model.tables[state.model.names[name]];
        let (open, all) = (history.open_location(), history.locations());
        open.filter(|_| state.chance(0.8)).unwrap_or_else(|| state.pick(&all).0)
    };
    load(&process.warehouse.log(&root)).await
}

async fn load(log: &Log) -> Result<Snapshot> {
    let snapshot = Snapshot::require(log).await?;
    if snapshot.definition.protocol.has(TABLE_MOVED) {
        return Err(
            ErrorClass::UnsupportedForRead.error(format_args!("The feature {TABLE_MOVED} is unknown."))
        );
    }
    Ok(snapshot)
}

async fn write(process: &Process, snapshot: &Snapshot, rows: Vec<i64>, operation: &str) -> Result<Commit> {
    let mut writer = DataWriter::new(&snapshot.log, &snapshot.definition, None, &[])?;
    writer.write(&batch(process, rows)).await?;
    let mut commit = Commit::new(operation, "another engine");
    // The writer has no order among partitions, and a replay needs one.
    let mut adds = writer.finish().await?;
    adds.sort_by(|a, b| a.partition_values.cmp(&b.partition_values));
    for mut add in adds {
        if process.state().chance(0.15) {
            add.path = LogPath::absolute(&snapshot.root().resolve(&add.path)?);
        }
        add.data_change = operation != "OPTIMIZE";
        commit.files.push(&Action::Add(add))?;
    }
    Ok(commit)
}

pub(super) async fn append(process: &Process, name: Name) -> Result<()> {
    let (row, began) = (process.state().model.new_row(), process.warehouse.now());
    let mut snapshot = begin(process, name, change(move |table| table.rows.push(row))).await?;
    let commit = write(process, &snapshot, vec![row], "WRITE").await?;
    while !commit.try_after(&snapshot, process.warehouse.now()).await? {
        snapshot = load(&snapshot.log).await?;
        // Nothing protects another engine's uncommitted file from a short retention, so its job has to be stopped.
        if process.state().model.table(name).ledger.given_up_until >= began {
            process.allow(&["TABLE_BUSY"]);
            return Err(ErrorClass::TableBusy.error("The job was stopped for a VACUUM."));
        }
    }
    Ok(())
}

/// Rewrites all files as one. It gives up if it loses the race.
pub(super) async fn compact(process: &Process, name: Name) -> Result<()> {
    let snapshot = begin(process, name, change(|_| {})).await?;
    let (files, rows) = RowsByFile::default().of(&snapshot).await?;
    let mut commit = write(process, &snapshot, rows, "OPTIMIZE").await?;
    for add in files {
        commit.files.push(&Action::Remove(add.remove(process.warehouse.now(), false)))?;
    }
    commit.try_after(&snapshot, process.warehouse.now()).await.map(drop)
}

pub(super) async fn vacuum(process: &Process, name: Name) -> Result<()> {
    let snapshot = begin(process, name, Effect::Nothing).await?;
    let (warehouse, root) = (&process.warehouse, snapshot.root());
    let (horizon, mut needed, mut replay) =
        (warehouse.now() - RETENTION, HashSet::new(), snapshot.files_and_tombstones());
    while let Some(actions) = replay.next_actions().await? {
        for action in actions {
            if !matches!(&action, Action::Remove(remove) if remove.deletion_timestamp < Some(horizon)) {
                for (path, _) in action.files()? {
                    needed.insert(root.resolve(&path)?);
                }
            }
        }
    }
    let mut files: Vec<_> = warehouse.storage.list(root, "").try_collect().await?;
    files.retain(|file| {
        is_data(&file.location) && file.modified < horizon && !needed.contains(&file.location)
    });
    if !files.is_empty() {
        process.state().trace.count("engine: vacuumed files");
    }
    warehouse.storage.delete(files.into_iter().map(|file| file.location).collect()).await
}

/// Writes a checkpoint, and cleans up as the protocol says: all before the newest checkpoint of an expired version.
pub(super) async fn clean_log(process: &Process, name: Name) -> Result<()> {
    let snapshot = begin(process, name, Effect::Nothing).await?;
    let warehouse = &process.warehouse;
    checkpoint::write(&snapshot, warehouse.now()).await?;
    let listing = snapshot.log.list().await?;
    let horizon = warehouse.now() - RETENTION;
    let commits = listing.commits.range(..=snapshot.version);
    let expired = commits.take_while(|(_, file)| file.modified < horizon).last();
    let Some((&kept, _)) = expired.and_then(|(version, _)| listing.checkpoints.range(..=version).next_back())
    else {
        return Ok(());
    };
    let commits = listing.commits.into_iter();
    let mut files: Vec<_> =
        commits.chain(listing.others.into_iter().map(|(version, _, file)| (version, file))).collect();
    files.retain(|(version, _)| *version < kept);
    files.sort_by_key(|(version, _)| *version);
    if !files.is_empty() {
        let mut state = process.state();
        state.trace.count("engine: cleaned the log");
        let table = state.model.names[name];
        let retained_from = &mut state.model.tables[table].retained_from;
        *retained_from = kept.max(*retained_from);
    }
    warehouse.storage.delete(files.into_iter().map(|(_, file)| file.location).collect()).await
}
