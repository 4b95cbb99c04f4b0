//! A rerun of a move whose fence was overwritten: it closes the old location again, and brings stray appends over.
//!
//! Each append is one commit at the table's location, with a `txn` that says how far the mending has got. So after a
//! crash, or beside a rival rerun, none is brought twice.

use std::collections::HashSet;

use super::MOST_FENCE_TRIES;
use super::old_location::{self, Mended, OldLocation};
use crate::catalog::{Move, TableEntry};
use crate::copy::{self, Job, OnFault, Tally};
use crate::delta::{
    Access, Action, Add, Fence, FileNames, Metadata, Snapshot, Txn, Version, is_data_name, respell,
};
use crate::error::{Result, bail};
use crate::retention;
use crate::storage::{Location, Spool};
use crate::table::{Reads, Table};
use crate::warehouse::Warehouse;

/// What a rerun found at the locations that a table has left.
#[derive(Debug, Default)]
pub struct Strays {
    /// Whether it found a fence overwritten.
    pub mended: bool,
    /// The number of appends that it brought over.
    pub brought: u64,
    pub copied: Tally,
    /// The commits that are not in the table.
    pub left: Vec<Location>,
}

/// The actions of one commit at the old location.
#[derive(Default)]
struct Stray {
    adds: Vec<Add>,
    txns: Vec<Txn>,
    metadata: Option<Metadata>,
    is_fence: bool,
    does_more: bool,
}

pub(super) async fn mend(warehouse: &Warehouse, table: &TableEntry) -> Result<Strays> {
    let mut strays = Strays::default();
    for moved in old_location::watched_for(warehouse, &table.location).await? {
        let left = match old_location::inspect(warehouse, &moved).await? {
            OldLocation::Closed | OldLocation::Vacated => continue,
            OldLocation::Mended { left } => left,
            OldLocation::Breached(latest) => {
                if let Some(other) = old_location::made_elsewhere(warehouse, &moved, None).await?
                    && warehouse.storage.has_files(&other).await?
                {
                    let message = format!(
                        "The fence at {} was overwritten, but that move belongs to {other}, of which this warehouse has a \
                         copy. Run the statement there.",
                        moved.source
                    );
                    return Err(moved.direction.failure("OTHER_WAREHOUSE", message));
                }
                let fenced = close(warehouse, table, &moved, *latest).await?;
                let mended =
                    Mended { left: bring_appends(warehouse, table, &moved, &fenced, &mut strays).await? };
                let mut record = Spool::default();
                record.push_json_line(&mended)?;
                warehouse.storage.put(&Mended::file(&fenced.log, fenced.version), &record).await?;
                strays.mended = true;
                mended.left
            }
        };
        strays.left.extend(left.into_iter().map(|version| warehouse.log(&moved.source).commit_file(version)));
    }
    Ok(strays)
}

/// Writes a second fence after the stray commits, unless there is one, and returns it.
async fn close(
    warehouse: &Warehouse,
    table: &TableEntry,
    moved: &Move,
    mut latest: Snapshot,
) -> Result<Snapshot> {
    for _ in 0..MOST_FENCE_TRIES {
        match latest.fence()? {
            Some(fence) if fence.move_id != moved.id => {
                let moved_on = fence.moved_error(latest.root());
                return Err(moved_on.note("Another catalog moved what was written there."));
            }
            Some(fence) if fence.version == latest.version && old_location::leads_here(&fence, moved) => {
                return Ok(latest);
            }
            _ => {}
        }
        let fence = Fence {
            table: table.name.to_string(),
            destination: moved.destination.clone(),
            move_id: moved.id.clone(),
            direction: moved.direction,
            user: warehouse.user.clone(),
            version: latest.version + 1,
            copied_through: latest.version,
            // The destination is open already, so whoever finds this fence has nothing to finish.
            opens_with: moved.done_at_version().unwrap_or_default() + 1,
            respells_paths: false,
            protocol_after: latest.definition.protocol.clone(),
            timestamps_after: latest.definition.has_in_commit_timestamps(),
        };
        fence.commit(&latest)?.try_after(&latest, warehouse.now()).await?;
        latest = latest.advance().await?;
    }
    bail!(TableBusy, "A writer keeps committing at {}. Stop it, and run the statement again.", moved.source)
}

/// Returns the versions of the other stray commits.
async fn bring_appends(
    warehouse: &Warehouse,
    entry: &TableEntry,
    moved: &Move,
    fenced: &Snapshot,
    strays: &mut Strays,
) -> Result<Vec<Version>> {
    let (first, listing) = (moved.done_at_version().unwrap_or_default(), fenced.log.list().await?);
    // Without it, nothing says under which columns a file was written.
    let mut metadata = None;
    if let Some(before) = first.checked_sub(1).filter(|before| listing.base(*before).is_some()) {
        metadata = Some(Snapshot::load(&fenced.log, &listing, before).await?.definition.metadata);
    }
    let (progress, mut left) = (format!("lakeshift-strays-{}", moved.id), Vec::new());
    let (mut batches, mut read_through) = (HashSet::new(), first);
    for version in first..fenced.version {
        let mut stray = Stray { does_more: true, ..Stray::default() };
        if listing.commits.contains_key(&version) {
            stray = Stray::read(fenced, version).await?;
        }
        if stray.is_fence {
            continue;
        }
        metadata = stray.metadata.take().or(metadata);
        let table = Table::settle(warehouse, Table::current(warehouse, entry).await?).await?;
        // Another run has brought this commit or passed over it. The log says which, for as long as it reaches.
        let is_passed =
            table.snapshot.txns.get(&progress).is_some_and(|txn| txn.version >= version.cast_signed());
        batches.extend(batches_since(&table.snapshot, read_through).await?);
        read_through = table.snapshot.version;
        // A stream that was restarted at the new location may have written the same batch again.
        let is_there = stray.txns.iter().any(|txn| batches.contains(&(txn.app_id.clone(), txn.version)))
            || batches.contains(&(progress.clone(), version.cast_signed()));
        if is_there {
            continue;
        }
        let fits =
            metadata.as_ref().is_some_and(|theirs| same_rules(theirs, &table.snapshot.definition.metadata));
        stray.txns.retain(|theirs| {
            table.snapshot.txns.get(&theirs.app_id).is_none_or(|ours| ours.version < theirs.version)
        });
        stray.txns.push(Txn { app_id: progress.clone(), version: version.cast_signed(), last_updated: None });
        let is_append = !stray.does_more && !stray.adds.is_empty();
        match is_append && fits && !is_passed {
            true if let Some(copied) = Box::pin(stray.bring(warehouse, fenced, version, table)).await? => {
                strays.brought += 1;
                strays.copied += copied;
            }
            _ => left.push(version),
        }
    }
    Ok(left)
}

/// The progress that each writer has recorded in the commits after `version`.
async fn batches_since(table: &Snapshot, version: Version) -> Result<HashSet<(String, i64)>> {
    let (commits, mut batches) = (table.log.list_from(version + 1).await?.commits, HashSet::new());
    let visit = |_, action: &Action| {
        if let Action::Txn(txn) = action {
            batches.insert((txn.app_id.clone(), txn.version));
        }
        Ok(())
    };
    let versions = commits.into_keys().filter(|later| *later <= table.version).collect();
    table.visit_commits(versions, visit).await.map(|()| batches)
}

/// Whether a file that was written for one definition is a valid part of a table with the other.
fn same_rules(theirs: &Metadata, ours: &Metadata) -> bool {
    theirs.schema_string == ours.schema_string
        && theirs.partition_columns == ours.partition_columns
        && theirs.configuration.constraints().eq(ours.configuration.constraints())
}

impl Stray {
    async fn read(fenced: &Snapshot, version: Version) -> Result<Self> {
        let mut stray = Self::default();
        let visit = |_, action: &Action| {
            match action {
                Action::CommitInfo(info) => {
                    stray.is_fence = info.move_id().is_some();
                    // Which rows it adds has depended on rows that the table may have no longer, or may have gained.
                    stray.does_more |=
                        info.is_blind_append() == Some(false) || info.text("operation") == Some("MERGE");
                }
                Action::Add(add) if add.data_change => stray.adds.push(add.clone()),
                Action::Txn(txn) => stray.txns.push(txn.clone()),
                // The commit that brings the files gives them row ids anew.
                Action::DomainMetadata(domain) if domain.domain == "delta.rowTracking" => {}
                Action::MetaData(metadata) => {
                    (stray.metadata, stray.does_more) = (Some(metadata.clone()), true)
                }
                _ => stray.does_more = true,
            }
            Ok(())
        };
        fenced.visit_commits(vec![version], visit).await.map(|()| stray)
    }

    /// Returns what it copied, or `None` if a file is gone or is not the old location's own.
    async fn bring(
        self,
        warehouse: &Warehouse,
        fenced: &Snapshot,
        version: Version,
        table: Table,
    ) -> Result<Option<Tally>> {
        table.check(Access::Commit)?;
        let (old, new) = (fenced.root(), &table.snapshot.root().clone());
        let (mut commit, mut jobs) = (warehouse.new_commit("STRAY APPEND"), Vec::new());
        for add in self.adds {
            let mut add = respell(&add, old, new)?.unwrap_or(add);
            for (path, size) in Action::Add(add.clone()).files()? {
                let from = old.resolve(&path)?;
                let name = from.below(old).filter(|name| is_data_name(name));
                let (Some(name), Some(_)) = (name, warehouse.storage.head(&from).await?) else {
                    return Ok(None);
                };
                let to = new.child(name);
                if warehouse.storage.are_equal(&from, &to).await? == Some(false) {
                    return Ok(None);
                }
                jobs.push(Job { from, to, size });
            }
            if table.snapshot.definition.counts_rows() {
                add.count_rows(&fenced.log).await?;
            }
            commit.files.push_add(&Add { base_row_id: None, default_row_commit_version: None, ..add })?;
        }
        // A copy that an interrupted run left may be one that a running VACUUM has chosen.
        retention::await_deleters(warehouse, std::slice::from_ref(new)).await?;
        let copied = copy::copy_missing(&warehouse.storage, &jobs, &warehouse.meter(), OnFault::Fail).await?;
        commit.parameter("source", old);
        commit.parameter("sourceVersion", version);
        commit.record("isBlindAppend", true);
        (commit.txns, commit.file_names) = (self.txns, FileNames::Copied);
        table.commit(warehouse, commit, &Reads::Nothing).await.map(|_| Some(copied.tally))
    }
}
