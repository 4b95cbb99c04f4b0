//! Compacts, checkpoints and vacuums a managed table, each only when its statistics show that it pays. A replica gets
//! what needs no commit. It also respells the paths of any clone or converted folder, since Spark's `VACUUM` would
//! delete those files.

use std::collections::HashMap;

use super::MaintenanceOperation::{Checkpoint, CleanLog, Compaction, Respell, Vacuum};
use super::{Finding, Round, Subject};
use crate::catalog::{Directory, Move, TableEntry, TableKind};
use crate::clock::display_span;
use crate::copy::Tally;
use crate::delta::log::checkpoint;
use crate::delta::{Access, Add, CommitInfo, Snapshot, StringMap};
use crate::error::{Error, Result};
use crate::operations::describe;
use crate::operations::optimize::Optimize;
use crate::operations::respell::is_misspelt;
use crate::operations::target;
use crate::operations::vacuum::Retain;
use crate::table::{Table, clean_log, expired_log, windows};
use crate::warehouse::Warehouse;

/// A compaction has to save a reader at least this many files.
const FEWEST_SAVED_FILES: u64 = 10;
/// A file is worth rewriting for itself once one row in this many is deleted.
const ROWS_PER_DELETED_ROW: u64 = 5;

impl Round<'_> {
    pub(super) async fn keep_tables(&mut self, directory: &Directory) -> Result<()> {
        let (warehouse, dry_run) = (self.warehouse, self.dry_run);
        for entry in &directory.tables {
            let subject = Subject { name: &entry.name, id: &entry.id, location: &entry.location };
            let action = respell(warehouse, entry, dry_run);
            self.attempt(Respell, &subject, Box::pin(action)).await?;
            let setting = directory.optimization(&entry.into()).map(|(enabled, _)| enabled);
            // Nobody may have asked for this look, so a table that cannot be read is no failure of the round.
            let operations: &[_] = match Box::pin(warehouse.keeps_replica(entry, setting)).await {
                Ok(true) => &[CleanLog, Vacuum],
                _ if entry.kind == TableKind::Managed && setting == Some(true) => {
                    &[Compaction, Checkpoint, Vacuum]
                }
                _ => &[],
            };
            let wants_replica = operations.contains(&CleanLog);
            for operation in operations {
                let action = async {
                    let Some(table) = at_rest(warehouse, entry, wants_replica).await? else {
                        return Ok(None);
                    };
                    match operation {
                        Compaction => compact(warehouse, table, dry_run).await,
                        Checkpoint => write_checkpoint(warehouse, table, dry_run).await,
                        CleanLog => clean_expired_log(warehouse, table, dry_run).await,
                        _ => vacuum(warehouse, table, dry_run).await,
                    }
                };
                self.attempt(*operation, &subject, Box::pin(action)).await?;
            }
        }
        Ok(())
    }
}

/// The table as it is now, unless it is moving, has moved or was dropped, or `is_replica` is not true of it. A round
/// can be long.
async fn at_rest(warehouse: &Warehouse, entry: &TableEntry, is_replica: bool) -> Result<Option<Table>> {
    let moving = warehouse.catalog.moves_of(entry).await?.last().is_some_and(|last| last.phase.is_active());
    let now = warehouse.catalog.table_by_id(&entry.id).await?;
    let Some(entry) = now.filter(|now| !moving && now.location == entry.location) else { return Ok(None) };
    let table = Table::read(warehouse, entry).await?;
    Ok((table.snapshot.is_replica().await? == is_replica).then_some(table))
}

impl Warehouse {
    /// Whether upkeep vacuums a table as a replica. `setting` is that of predictive optimization. Without one, the table has
    /// to have been made as a replica: an original that was failed back to is its owner's to vacuum.
    pub async fn keeps_replica(&self, entry: &TableEntry, setting: Option<bool>) -> Result<bool> {
        let origin = target::origin(&self.log(&entry.location)).await?;
        if !setting.unwrap_or(origin.is_some()) {
            return Ok(false);
        }
        let replica = at_rest(self, entry, true).await?;
        Ok(replica.is_some_and(|table| {
            setting.is_some() || origin.as_ref() == Some(&table.snapshot.definition.metadata.id)
        }))
    }
}

/// A refresh writes the checkpoints, and deletes nothing.
async fn clean_expired_log(warehouse: &Warehouse, table: Table, dry_run: bool) -> Result<Finding> {
    let Some((listing, start)) = expired_log(warehouse, &table.snapshot).await? else { return Ok(None) };
    table.check(Access::Commit)?;
    let mut commits = Tally::default();
    listing.commits.range(..start).for_each(|(_, file)| commits.count(file.size));
    if !dry_run {
        clean_log(warehouse, &table.snapshot).await?;
    }
    Ok(Some((format!("The versions before {start} are older than the log's retention."), commits)))
}

async fn respell(warehouse: &Warehouse, entry: &TableEntry, dry_run: bool) -> Result<Finding> {
    let find = async {
        let Some(table) = at_rest(warehouse, entry, false).await? else { return Ok(None) };
        let misspelt = describe::tally(&table.snapshot, |add| is_misspelt(add, &table.snapshot)).await?;
        let is_due = misspelt.files > 0 && has_our_paths(warehouse, &table.snapshot).await?;
        Ok::<_, Error>(is_due.then_some((table, misspelt)))
    };
    // Nobody has asked for this look, so a table that cannot be read is no failure of the round.
    let warn = |error: &Error| tracing::warn!("the paths of {} were not checked: {error}", entry.name);
    let Ok(Some((table, misspelt))) = find.await.inspect_err(warn) else { return Ok(None) };
    if !dry_run {
        warehouse.respell(table).await?;
    }
    let reason = "Spark's VACUUM would not recognise these paths, and would delete their files.";
    Ok(Some((reason.to_owned(), misspelt)))
}

/// Whether the table was cloned or converted here. Another engine's own spelling is left to its owner: deltalake
/// escapes what Hadoop does not, and cannot remove a file that is spelt otherwise.
async fn has_our_paths(warehouse: &Warehouse, table: &Snapshot) -> Result<bool> {
    let is_our_conversion = |first: CommitInfo| {
        first.text("operation") == Some("CONVERT")
            && first.text("engineInfo").is_some_and(|engine| engine.starts_with("lakeshift/"))
    };
    Ok(table.log.commit_info(0).await?.is_some_and(is_our_conversion)
        || warehouse.origin_of(table).await?.is_some())
}

async fn compact(warehouse: &Warehouse, table: Table, dry_run: bool) -> Result<Finding> {
    // A table whose rows we cannot write still gets the rest.
    if table.check(Access::WriteRows).is_err() {
        return Ok(None);
    }
    // Well below the target, so that the result of one compaction is not taken up by the next.
    let small = table.snapshot.properties().target_file_size() / 4;
    let is_sparse = |add: &Add| {
        let deleted = add.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
        deleted > 0
            && add.num_records().is_some_and(|rows| deleted.saturating_mul(ROWS_PER_DELETED_ROW) >= rows)
    };
    // A shallow clone was made to share its source's files, and a compaction would copy them.
    let wanted = move |add: &Add| {
        (add.size < small || is_sparse(add)) && add.clustering_provider.is_none() && !add.path.is_absolute()
    };

    let (mut partitions, mut sparse, mut live) =
        (HashMap::<StringMap, (Tally, bool)>::new(), 0, table.snapshot.files());
    while let Some(adds) = live.next().await? {
        for add in adds.iter().filter(|add| wanted(add)) {
            let (files, has_vector) = partitions.entry(add.partition_values.clone()).or_default();
            files.count(add.size);
            *has_vector |= add.deletion_vector.is_some();
            sparse += u64::from(is_sparse(add));
        }
    }
    let (mut before, mut after) = (Tally::default(), 0);
    for (files, _) in partitions.into_values().filter(|(files, has_vector)| files.files > 1 || *has_vector) {
        before += files;
        after += files.bytes.div_ceil(small.max(1) * 4);
    }
    let reason = match before.files.saturating_sub(after) {
        FEWEST_SAVED_FILES.. => format!("{} small files fit into about {after}.", before.files),
        _ if sparse > 0 => {
            format!("In {sparse} of the files, at least one row in {ROWS_PER_DELETED_ROW} is deleted.")
        }
        _ => return Ok(None),
    };
    if !dry_run {
        let filter =
            Some(("small or sparse files".to_owned(), Box::new(move |add: &Add| Ok(wanted(add))) as _));
        before = warehouse.optimize(table, Optimize { filter, order: None }).await?.removed;
    }
    Ok(Some((reason, before)))
}

/// Our own commits write checkpoints as they go. This makes up for a writer that does not.
async fn write_checkpoint(warehouse: &Warehouse, table: Table, dry_run: bool) -> Result<Finding> {
    let snapshot = &table.snapshot;
    let (commits, interval) =
        (snapshot.commits_since_checkpoint(), snapshot.properties().checkpoint_interval());
    if commits <= interval {
        return Ok(None);
    }
    table.check(Access::Commit)?;
    if !dry_run {
        checkpoint::write(snapshot, warehouse.now()).await?;
        clean_log(warehouse, snapshot).await?;
    }
    let reason = format!("Each reader replays {commits} commits, and the checkpoint interval is {interval}.");
    Ok(Some((reason, Tally::default())))
}

async fn vacuum(warehouse: &Warehouse, table: Table, dry_run: bool) -> Result<Finding> {
    let retention = table.snapshot.properties().file_retention()?;
    // Nobody may have vacuumed the table before, and a conversion must not cost it that history by surprise.
    let moves = warehouse.catalog.moves_at(table.snapshot.root()).await?;
    let conversion = windows::open_conversion(warehouse, &moves, table.snapshot.root()).await?;
    let retain =
        Retain { span: None, checked: true, history_through: conversion.and_then(Move::done_at_version) };
    let mut files = Tally::default();
    if dry_run {
        warehouse.vacuum_dry_run(&table, retain).await?.iter().for_each(|file| files.count(file.size));
    } else {
        files = warehouse.vacuum(table, retain).await?;
    }
    let reason =
        format!("No version of the last {} and no clone reads these files.", display_span(retention));
    Ok((files.files > 0).then_some((reason, files)))
}
