//! Empties the locations that tables have moved away from, and those of dropped tables, once their windows have ended.
//!
//! The catalog first rules out a return, and only then do files go, under the rule of `retention`. Files that a clone
//! still reads stay, and a later round looks at them again.

use std::collections::HashSet;

use futures::TryStreamExt;

use super::{Finding, MaintenanceOperation, Round, Subject, tally};
use crate::catalog::{Directory, Move, Phase, SchemaName, TableEntry, TableKind, Window};
use crate::clock::{self, Millis};
use crate::copy::Tally;
use crate::delta::{Action, Direction, Snapshot, is_data_name};
use crate::error::{Result, bail};
use crate::storage::{Digest, FileInfo, Location};
use crate::table::Lake;
use crate::warehouse::retention::{self, Candidates};

impl Round<'_> {
    pub(super) async fn empty_old_locations(&mut self, directory: &Directory) -> Result<()> {
        let (lake, dry_run) = (&*self.warehouse.lake, self.dry_run);
        let finished: HashSet<_> = lake.catalog.finished_cleanups().await?.into_iter().collect();
        let windows =
            (lake.catalog.window(Window::Rollback).await?, lake.catalog.window(Window::RolledBack).await?);
        let tables = || directory.tables.iter().chain(directory.dropped.iter().map(|(table, _)| table));
        for (index, moved) in directory.moves.iter().enumerate() {
            let Phase::Done { at, .. } = moved.phase else { continue };
            let (window, event) = match moved.direction {
                Direction::ToManaged => (windows.0, "converted"),
                Direction::ToExternal => (windows.1, "rolled back"),
            };
            let returns =
                |later: &Move| later.destination == moved.source && matches!(later.phase, Phase::Done { .. });
            let in_use = directory.moves[index + 1..].iter().any(returns)
                || tables().any(|table| table.location == moved.source);
            if lake.now() <= at.saturating_add(window)
                || in_use
                || directory.is_moving(&moved.table_id)
                || finished.contains(&moved.id)
            {
                continue;
            }
            // The record of a table that was dropped long ago is gone.
            let name = tables().find(|table| table.id == moved.table_id).map(|table| table.name.clone());
            let name = name.unwrap_or_else(|| SchemaName::default().table("(dropped)"));
            let subject = Subject { name: &name, id: &moved.table_id, location: &moved.source };
            let action = empty_source(lake, moved, reason(event, at, window), dry_run);
            self.attempt(MaintenanceOperation::EmptyOldLocation, &subject, Box::pin(action)).await?;
        }
        Ok(())
    }

    pub(super) async fn purge_dropped_tables(&mut self, directory: &Directory) -> Result<()> {
        let (lake, dry_run) = (&*self.warehouse.lake, self.dry_run);
        let window = lake.catalog.window(Window::Undrop).await?;
        for (table, at) in directory.dropped.iter().filter(|(_, at)| lake.now() > at.saturating_add(window)) {
            let subject = Subject { name: &table.name, id: &table.id, location: &table.location };
            let action = purge(lake, table, *at, reason("dropped", *at, window), dry_run);
            self.attempt(MaintenanceOperation::PurgeDroppedTable, &subject, Box::pin(action)).await?;
        }
        Ok(())
    }
}

fn reason(event: &str, at: Millis, window: Millis) -> String {
    format!("The table was {event} at {}, more than {} ago.", clock::display(at), clock::display_span(window))
}

/// The log stays, so that its fence goes on turning stale jobs away.
async fn empty_source(lake: &Lake, moved: &Move, reason: String, dry_run: bool) -> Result<Finding> {
    let old = lake.log(&moved.source);
    let mut files = data_files(lake, &moved.source).await?;
    match Snapshot::latest(&old).await? {
        // Its owner has cleared it out, and nothing says which of the remaining files were the table's.
        None => files.clear(),
        Some(fenced) => {
            if let Err(error) = check_fence(lake, moved, &fenced).await {
                return if has_begun_to_return(lake, moved).await? { Ok(None) } else { Err(error) };
            }
            if moved.direction == Direction::ToManaged {
                let named = named_files(&fenced).await?;
                files.retain(|file| named.contains(&Digest::of(&file.location)));
            }
        }
    }
    if !dry_run && !lake.catalog.abandon_source(moved).await? {
        return Ok(None);
    }
    let (deleted, all_gone) = delete_unread(lake, &moved.source, files, dry_run).await?;
    if all_gone && !dry_run {
        lake.catalog.finish_cleanup(moved, lake.now()).await?;
    }
    Ok((deleted.files > 0).then_some((reason, deleted)))
}

/// A rollback since the round began has lifted the fence itself, and that folder is then the table.
async fn has_begun_to_return(lake: &Lake, moved: &Move) -> Result<bool> {
    let moves = lake.catalog.moves().await?;
    let mut later = moves.iter().skip_while(|other| other.id != moved.id);
    Ok(later.any(|later| later.destination == moved.source && later.phase.fence().is_some()))
}

/// A writer that lists and then overwrites may have got past the fence. Its rows would then be here and nowhere else.
async fn check_fence(lake: &Lake, moved: &Move, latest: &Snapshot) -> Result<()> {
    let mut intact = latest.fence()?.is_some_and(|fence| fence.move_id == moved.id);
    // A rollback that was cancelled may have left copies of later commits.
    for version in latest.log.list_from(latest.version + 1).await?.commits.into_keys() {
        let ours = lake.storage.spool(&lake.log(&moved.destination).commit_file(version)).await?;
        intact &= match ours {
            Some(ours) => lake.storage.holds(&latest.log.commit_file(version), &ours).await? != Some(false),
            None if intact => bail!(
                DamagedLog,
                "{} lies past the fence, and the table's log has no such commit to compare it with. It may be left from \
                 a cancelled rollback, or hold another writer's rows, so nothing was deleted there. Check it, and delete it.",
                latest.log.commit_file(version)
            ),
            None => false,
        };
    }
    if !intact {
        bail!(
            DamagedLog,
            "Something has overwritten the fence at {}, or committed past it, so nothing was deleted there. Save any \
             rows that it wrote, and then delete that folder yourself.",
            moved.source
        );
    }
    Ok(())
}

async fn named_files(table: &Snapshot) -> Result<HashSet<Digest>> {
    let mut named = HashSet::new();
    let visit = |action: &Action| {
        action.files()?.iter().try_for_each(|(path, _)| {
            table.root().resolve(path).map(|file| _ = named.insert(Digest::of(&file)))
        })
    };
    table.visit_history(&table.log.list().await?, visit).await.map(|()| named)
}

async fn purge(
    lake: &Lake,
    table: &TableEntry,
    dropped_at: Millis,
    reason: String,
    dry_run: bool,
) -> Result<Finding> {
    if !dry_run && !lake.catalog.abandon_dropped(table, dropped_at).await? {
        return Ok(None);
    }
    let is_managed = table.kind == TableKind::Managed;
    let (deleted, all_gone) = match is_managed {
        true => {
            delete_unread(lake, &table.location, data_files(lake, &table.location).await?, dry_run).await?
        }
        false => (Tally::default(), true),
    };
    if all_gone && !dry_run {
        if is_managed {
            lake.storage.delete_folder(&table.location).await?;
        }
        lake.catalog.forget_dropped(table, lake.now()).await?;
    }
    Ok((is_managed && (all_gone || deleted.files > 0)).then_some((reason, deleted)))
}

async fn data_files(lake: &Lake, root: &Location) -> Result<Vec<FileInfo>> {
    let is_data = |file: &FileInfo| std::future::ready(file.location.below(root).is_some_and(is_data_name));
    lake.storage.list(root, "").try_filter(is_data).try_collect().await
}

/// Deletes those of `files` that no table reads, and says whether that was all of them.
async fn delete_unread(
    lake: &Lake,
    root: &Location,
    files: Vec<FileInfo>,
    dry_run: bool,
) -> Result<(Tally, bool)> {
    let count = files.len() as u64;
    let mut candidates = Candidates::new(root, files.into_iter());
    candidates.spare_held(lake, lake.now()).await?;
    let deleted = match dry_run || candidates.is_empty() {
        true => tally(&candidates.into_files()),
        false => retention::delete(lake, candidates, async { Ok(None) }).await?,
    };
    Ok((deleted, deleted.files == count))
}
