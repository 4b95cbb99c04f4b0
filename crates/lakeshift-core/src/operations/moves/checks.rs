//! What stops a move before it has changed anything.

use super::{MoveRequest, Original, old_location};
use crate::catalog::{Move, TableEntry, TableName};
use crate::clock::{self, Millis};
use crate::delta::definition::properties::UNIFORM;
use crate::delta::{Definition, Direction, Log, Snapshot, Version};
use crate::error::{Error, Result};
use crate::storage::Location;
use crate::table::{MoveCopy, windows};
use crate::warehouse::{Warehouse, lease};

/// A move that was interrupted is no obstacle to its own rerun.
pub(super) fn check_idle(warehouse: &Warehouse, request: &MoveRequest, active: &Move) -> Result<()> {
    match active.direction != request.direction
        || active.lease.iter().any(|lease| lease::is_alive(warehouse, lease))
    {
        true => Err(busy(&request.table.name, active, request.direction)),
        false => Ok(()),
    }
}

pub(super) fn check_uniform(name: &TableName, definition: &Definition, direction: Direction) -> Result<()> {
    if definition.properties().has_uniform() {
        let in_one_step =
            if definition.publishes_iceberg() { "Add TRUNCATE UNIFORM HISTORY, or switch" } else { "Switch" };
        let message = format!(
            "{name} has UniForm on, and its Iceberg metadata would point at the old location. {in_one_step} it off \
             first: ALTER TABLE {name} UNSET TBLPROPERTIES ('{UNIFORM}')."
        );
        return Err(direction.failure("UNIFORM_ENABLED", message));
    }
    Ok(())
}

pub(super) async fn check_store(warehouse: &Warehouse, root: &Location, direction: Direction) -> Result<()> {
    warehouse.storage.check_writable(root)?;
    let probes = warehouse.log(root).own_file("probes");
    // A rival that sweeps up temporary files can take the first probe away.
    if !warehouse.storage.honours_create(&probes).await? && !warehouse.storage.honours_create(&probes).await?
    {
        let message = format!(
            "The store at {} ignores conditional puts, so a fence could not keep other writers out. \
             Use a store that honours them, or stop the writers and use DEEP CLONE.",
            root.origin()
        );
        return Err(direction.failure("NO_CONDITIONAL_PUT", message));
    }
    Ok(())
}

/// A table in an object store goes to a local disk only if somebody has chosen that place for it.
pub(super) async fn check_leaves_no_store(
    warehouse: &Warehouse,
    table: &TableEntry,
    destination: &Location,
) -> Result<()> {
    if table.location.is_local()
        || !destination.is_local()
        || warehouse.catalog.managed_location(&table.name.schema).await?.is_some()
    {
        return Ok(());
    }
    let message = format!(
        "{} is in {}, and would move to this machine's disk, {}. Rename it into a schema or a catalog that has a \
         MANAGED LOCATION, in a bucket or on a disk that you name, or make its foreign catalog anew with one.",
        table.name,
        table.location.origin(),
        destination.parent()
    );
    Err(Direction::ToManaged.failure("LOCAL_DESTINATION", message))
}

/// Finds the location that a rollback returns to, and makes sure that it is as the conversion left it.
pub(super) async fn check_rollback(
    warehouse: &Warehouse,
    request: &MoveRequest,
    moves: &[Move],
    managed: &Snapshot,
    started_at: Millis,
) -> Result<(Location, Original)> {
    let name = &request.table.name;
    let refuse = |subclass, cause: String| {
        let message = format!("{name} {cause}. For an external copy, use DEEP CLONE with a LOCATION.");
        Err(Direction::ToExternal.failure(subclass, message))
    };
    let last_done = moves.iter().rev().find_map(|moved| Some((moved, moved.done_at_version()?)));
    let Some((conversion, fence)) = last_done.filter(|(moved, _)| moved.direction == Direction::ToManaged)
    else {
        let cause = "was created or copied as a managed table, so it has no location to go back to";
        return refuse("NOT_CONVERTED", cause.into());
    };
    let span = windows::after_move(warehouse, conversion).await?;
    if let Some(span) = span.filter(|span| span.is_over(started_at)) {
        let (converted, window) = (clock::display(span.start), clock::display_span(span.length));
        let cause = format!("was converted at {converted}, and a rollback is possible for {window}");
        return refuse("TIME_WINDOW_EXCEEDED", cause);
    }
    let old = warehouse.log(&conversion.source);
    let changed =
        |what: &str| refuse("DESTINATION_CHANGED", format!("cannot go back to {}: {what}", old.root));
    let listing = old.list_from(fence).await?;
    let fenced = match Snapshot::latest(&old).await? {
        Some(snapshot) if snapshot.fence()?.is_some_and(|found| found.move_id == conversion.id) => snapshot,
        Some(other) if other.definition.metadata.id != managed.definition.metadata.id => {
            return changed("another table is there now");
        }
        Some(_) => return changed("something has overwritten the fence there, or committed past it"),
        None => return changed("its log is gone"),
    };
    if let Some(other) = old_location::made_elsewhere(warehouse, conversion, fenced.fence()?.as_ref()).await?
    {
        if !request.force {
            let cause = format!(
                "cannot go back to {}: its conversion belongs to {other}, so this warehouse is a copy or has been \
                 moved. If it has been moved, add FORCE",
                old.root
            );
            return refuse("OTHER_WAREHOUSE", cause);
        }
        old_location::check_is_lost(warehouse, name, &other).await?;
    }
    if fenced.version != fence {
        return changed("something has overwritten the fence there, or committed past it");
    }
    // The copy compares the commits that it places. The one that lifts the fence is not among them.
    if listing.commits.contains_key(&(fence + 1))
        || listing.commits.keys().next_back() > Some(&managed.clone().advance().await?.version)
    {
        return changed("something has committed there since the conversion");
    }
    let managed_log = managed.log.list_from(fence + 1).await?;
    let parked = MoveCopy::parked_lift(&old, fence + 1);
    if !managed_log.commits.contains_key(&(fence + 1)) && warehouse.storage.head(&parked).await?.is_none() {
        let cause = format!("no longer has the commits since its conversion, version {}", fence + 1);
        return refuse("TRUNCATED_HISTORY", cause);
    }
    let definition = fenced.at(fence).await?.definition;
    Ok((conversion.source.clone(), Original { fence, definition }))
}

/// The last look before a rollback's fence: the version that will lift the old fence is still free.
pub(super) async fn check_lift_is_free(old: &Log, lift: Version) -> Result<()> {
    let file = old.commit_file(lift);
    if old.storage.head(&file).await?.is_some() {
        let message =
            format!("Something has committed {file}, past the fence. Look into it before you go on.");
        return Err(Direction::ToExternal.failure("DESTINATION_CHANGED", message));
    }
    Ok(())
}

pub(super) fn busy(name: &TableName, active: &Move, direction: Direction) -> Error {
    let (operation, phase) = (active.direction.operation(), active.phase.name());
    let message = format!(
        "{operation} of {name} is under way, in phase {phase}. Follow it with SHOW MOVES, or end it with CANCEL MOVE. \
         If its process has died, that same statement finishes it."
    );
    direction.failure("CONCURRENT_MOVE", message)
}
