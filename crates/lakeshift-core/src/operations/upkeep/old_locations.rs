//! Watches the fences at the locations that tables have left, and empties those locations once their windows have ended.
//!
//! The catalog first rules out a return, and only then do files go, under the rule of `retention`. Files that a clone
//! still reads stay, and a later round looks at them again. So does the log, whose fence goes on turning stale jobs away.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};

use super::{COMPARISONS_AT_ONCE, Finding, MaintenanceOperation, Round, Subject, delete_or_count, reason};
use crate::catalog::{Directory, Holder, Move, SchemaName};
use crate::delta::{Direction, Snapshot};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::operations::moves::old_location::{self, OldLocation};
use crate::retention::{self, Candidates, Listed, holders};
use crate::storage::{Digest, Location};
use crate::table::windows;
use crate::warehouse::Warehouse;

impl Round<'_> {
    pub(super) async fn keep_old_locations(&mut self, directory: &Directory) -> Result<()> {
        let (warehouse, dry_run) = (self.warehouse, self.dry_run);
        let tables = || directory.tables.iter().chain(directory.dropped.iter().map(|(table, _)| table));
        let mut searched = HashSet::new();
        for moved in old_location::watched(warehouse, &directory.moves).await? {
            if directory.is_moving(&moved.table_id) || tables().any(|table| table.location == moved.source) {
                continue;
            }
            // The record of a table that was dropped long ago is gone.
            let table = tables().find(|table| table.id == moved.table_id);
            let name =
                table.map_or_else(|| SchemaName::default().table("(dropped)"), |table| table.name.clone());
            let subject = Subject { name: &name, id: &moved.table_id, location: &moved.source };
            let mut found = None;
            let check = async {
                match old_location::inspect(warehouse, moved).await? {
                    OldLocation::Breached(_) => return Err(old_location::breach(moved)),
                    state => found = Some(state),
                }
                Ok(None)
            };
            self.attempt(MaintenanceOperation::CheckFence, &subject, Box::pin(check)).await?;
            if let Some(state) = found {
                let hold_foreign_clones = async {
                    let catalog = &name.schema.catalog;
                    if !dry_run && !searched.contains(catalog) {
                        Box::pin(warehouse.hold_foreign_clones(catalog)).await?;
                        searched.insert(catalog.clone());
                    }
                    Ok(())
                };
                let action = empty(warehouse, moved, state, directory, dry_run, hold_foreign_clones);
                self.attempt(MaintenanceOperation::EmptyOldLocation, &subject, Box::pin(action)).await?;
            }
        }
        Ok(())
    }
}

async fn empty(
    warehouse: &Warehouse,
    moved: &Move,
    state: OldLocation,
    directory: &Directory,
    dry_run: bool,
    hold_foreign_clones: impl Future<Output = Result<()>>,
) -> Result<Finding> {
    let span = windows::after_move(warehouse, moved).await?;
    let Some(span) = span.filter(|span| span.is_over(warehouse.now())) else { return Ok(None) };
    // Other engines are still sent here, and a rollback may be the only way to serve them again.
    if !warehouse.catalog.moves_to_repoint(std::slice::from_ref(&moved.table_id)).await?.is_empty() {
        return Ok(None);
    }
    let fenced = match state {
        // What is there is the only record of those commits.
        OldLocation::Mended { left } if !left.is_empty() => return Ok(None),
        OldLocation::Closed | OldLocation::Mended { .. } => old_location::own_fence(warehouse, moved).await?,
        OldLocation::Breached(_) | OldLocation::Vacated => None,
    };
    let Some(fenced) = fenced else {
        // Its disk may only be away, so the next round looks again.
        return Ok(None);
    };
    check_beyond_fence(warehouse, moved, &fenced).await?;

    let listed = Listed::take(warehouse, &moved.source, Some(&fenced)).await?;
    let originals = listed.files().iter().map(|file| file.location.clone()).collect();
    let (mut candidates, event) = match moved.direction {
        Direction::ToManaged => {
            let named = retention::named_files(&fenced).await?;
            (listed.candidates(|file, _| named.contains(&Digest::of(&file.location))), "converted")
        }
        Direction::ToExternal => (listed.candidates(|_, _| true), "rolled back"),
    };
    let all = candidates.tally();
    if !candidates.is_empty() {
        hold_foreign_clones.await?;
    }
    candidates.spare_others(warehouse, warehouse.now()).await?;
    if !candidates.is_empty()
        && let Some(current) = Box::pin(current(warehouse, moved, directory)).await?
    {
        // A rollback has overtaken this round.
        if *current.root() == moved.source {
            return Ok(None);
        }
        Box::pin(check_copies(warehouse, originals, &mut candidates, &current, dry_run)).await?;
    }
    if !dry_run && !warehouse.catalog.abandon_source(moved).await? {
        return Ok(None);
    }
    // `UNSET MANAGED FORCE` may have reopened it.
    let reopened = async {
        let latest = Snapshot::require(&fenced.log).await?;
        Ok(latest.fence()?.is_none().then_some(latest))
    };
    let deleted = delete_or_count(warehouse, candidates, dry_run, Box::pin(reopened)).await?;
    if deleted == all && !dry_run {
        warehouse.catalog.finish_cleanup(moved, warehouse.now()).await?;
    }
    Ok((deleted.files > 0).then(|| (reason(event, span), deleted)))
}

/// The newest version of the table that has moved, or `None` if it was dropped for good.
async fn current(warehouse: &Warehouse, moved: &Move, directory: &Directory) -> Result<Option<Snapshot>> {
    let is_its = |other: &&Move| other.table_id == moved.table_id && other.done_at_version().is_some();
    let last = directory.moves.iter().rfind(is_its).unwrap_or(moved);
    // An external table lives on as its folder, whatever has become of its name.
    if last.direction == Direction::ToManaged && warehouse.catalog.is_given_up(&moved.table_id).await? {
        return Ok(None);
    }
    let current = holders::newest(warehouse, &Holder::at(last.destination.clone())).await;
    current.map(Some).map_err(|error| {
        error.note(format_args!(
            "So {} may have the only copy. If nobody needs that, delete the folder.",
            moved.source
        ))
    })
}

/// Leaves only the candidates that equal their copies at the table's location, or that the table needs no longer.
/// `originals` has them all, in the order of their listing.
async fn check_copies(
    warehouse: &Warehouse,
    mut originals: Vec<Location>,
    candidates: &mut Candidates,
    current: &Snapshot,
    dry_run: bool,
) -> Result<()> {
    let old = &candidates.root().clone();
    let prove = async || {
        let proof =
            async { Listed::take(warehouse, current.root(), Some(current)).await?.prove(current).await };
        proof.await.map_err(|error| error.note(format_args!("{old} may have the original.")))
    };
    prove().await?;
    let cutoff = warehouse.now().saturating_sub(current.properties().file_retention()?);
    candidates.spare_retained(current, cutoff).await?;
    if dry_run {
        return Ok(());
    }
    let compare = |original: Location| async move {
        let copy = current.root().child(original.below(old).unwrap_or_default());
        let are_equal = match warehouse.storage.are_equal(&original, &copy).await {
            Err(error) if error.class() == ErrorClass::FileArchived => {
                return Ok((original, Compared::Archived));
            }
            are_equal => are_equal?,
        };
        if are_equal == Some(false) {
            bail!(
                DamagedFile,
                "{original} differs from its copy {copy}, so nothing was deleted there. Find out which of the two is \
                 damaged, and replace it with the other."
            );
        }
        Ok::<_, Error>((original, if are_equal.is_some() { Compared::Equal } else { Compared::Absent }))
    };
    // Each end has Iceberg metadata and hidden files of its own.
    let is_copied = |file: &Location| {
        file.below(old).is_some_and(|name| !name.starts_with("metadata/"))
            && !file.name().starts_with(['_', '.'])
    };
    originals.retain(|file| candidates.has(file) && is_copied(file));
    let comparisons = futures::stream::iter(originals).map(compare).buffer_unordered(COMPARISONS_AT_ONCE);
    let compared: Vec<_> = comparisons.try_collect().await?;
    let mut absent = Vec::new();
    for (original, outcome) in compared {
        match outcome {
            Compared::Equal => {}
            Compared::Archived => candidates.spare_file(&original),
            Compared::Absent => absent.push(original),
        }
    }
    if absent.is_empty() {
        return Ok(());
    }
    // A copy may be gone because the table has given it up, or because its disk has gone away meanwhile.
    prove().await?;
    // Or the move left the file behind, since it was archived then.
    let copy_of = |original: &Location| current.root().child(original.below(old).unwrap_or_default());
    let mut given_up = Candidates::among(current.root(), absent.iter().map(copy_of));
    given_up.spare_retained(current, cutoff).await?;
    absent
        .iter()
        .filter(|original| !given_up.has(&copy_of(original)))
        .for_each(|file| candidates.spare_file(file));
    Ok(())
}

enum Compared {
    Equal,
    Absent,
    Archived,
}

/// A rollback that was cancelled may have left copies of later commits. Any other commit there may hold rows.
async fn check_beyond_fence(warehouse: &Warehouse, moved: &Move, fenced: &Snapshot) -> Result<()> {
    for version in fenced.log.list_from(fenced.version + 1).await?.commits.into_keys() {
        let file = fenced.log.commit_file(version);
        let original = warehouse.log(&moved.destination).commit_file(version);
        let is_copy = match warehouse.storage.spool(&original).await? {
            Some(ours) => warehouse.storage.holds(&file, &ours).await? != Some(false),
            None => false,
        };
        if !is_copy && !moved.is_undone(&warehouse.catalog.moves_by_id(&moved.table_id).await?) {
            bail!(
                DamagedLog,
                "{file} lies past the fence, and the table's log has no such commit to compare it with. It may be left \
                 from a cancelled rollback, or hold another writer's rows, so nothing was deleted there. Check it, and \
                 delete it."
            );
        }
    }
    Ok(())
}
