//! Decides where a move goes, and whether it may. It writes nothing, so it does not try the stores' conditional puts.

use super::old_location::{self, OldLocation};
use super::{MoveRequest, Original, checks, status};
use crate::catalog::{Move, Phase, TableEntry, TableKind, Window};
use crate::clock::Millis;
use crate::delta::{Access, Direction, Fence, Snapshot};
use crate::error::Result;
use crate::operations::dry_run::Decision;
use crate::storage::Location;
use crate::table::{MoveCopy, Table, repoint};
use crate::warehouse::Warehouse;

pub(super) struct Route {
    pub destination: Location,
    /// Set for a rollback.
    pub original: Option<Original>,
    /// A rerun is held to the rollback window by this time, so it is the one that the first run was held to.
    pub started_at: Millis,
}

impl Warehouse {
    /// Decides, and then looks at the files whose faults a real run meets as it copies.
    pub async fn dry_run_move(&self, request: &MoveRequest) -> Result<Decision> {
        if request.copies {
            return Box::pin(self.dry_run_managed_copy(request)).await;
        }
        let entry = Table::current(self, &request.table).await?;
        let mut decision = Decision::dry_run(&request.table.name);
        let outcome = async {
            let table = Table::read(self, entry).await?;
            let Some(route) = self.check_move(request, &table, &mut decision).await? else { return Ok(()) };
            if request.direction == Direction::ToManaged {
                let kept_until = self.now().saturating_add(self.catalog.window(Window::Rollback).await?);
                decision.message = Some(status::history_notice(&table.snapshot.definition, kept_until));
            }
            let meter = self.meter();
            let lift = route.original.map(|original| original.fence + 1);
            let copies = MoveCopy::new(self, &meter, &route.destination, lift).plan(&table.snapshot).await?;
            let of_history = decision.inspect(copies, &table.snapshot).await?;
            decision.say(status::archive_notice(&of_history.archived().collect()));
            Ok(())
        };
        let outcome = Box::pin(outcome).await;
        decision.note(outcome);
        Ok(decision)
    }

    /// The route that a move would take once UniForm is paused, unless the table is where it would go.
    pub(super) async fn check_move(
        &self,
        request: &MoveRequest,
        table: &Table,
        decision: &mut Decision,
    ) -> Result<Option<Route>> {
        let Some(entry) = &table.entry else { return Ok(None) };
        let moves = self.catalog.moves_of(entry).await?;
        if let Some(active) = under_way(entry, &moves) {
            decision.check(checks::check_idle(self, request, active))?;
        }
        if entry.kind != TableKind::from(request.direction) {
            let mut snapshot = table.snapshot.clone();
            snapshot.definition = request.prepared(&snapshot.definition);
            return self.decide_route(request, entry, &moves, &snapshot, decision).await.map(Some);
        }
        decision.destination = Some(entry.location.to_string());
        for moved in old_location::watched_for(self, &entry.location).await? {
            if let Some(OldLocation::Breached(_)) = decision.note(old_location::inspect(self, &moved).await) {
                decision.message = Some(old_location::breach(&moved).message().to_owned());
            }
        }
        Ok(None)
    }

    pub(super) async fn decide_route(
        &self,
        request: &MoveRequest,
        entry: &TableEntry,
        moves: &[Move],
        snapshot: &Snapshot,
        decision: &mut Decision,
    ) -> Result<Route> {
        let route = self.choose_route(request, entry, moves, snapshot, decision).await?;
        decision
            .check(Box::pin(repoint::check(self, entry, request.direction, &route.destination)).await)
            .map(|()| route)
    }

    async fn choose_route(
        &self,
        request: &MoveRequest,
        entry: &TableEntry,
        moves: &[Move],
        snapshot: &Snapshot,
        decision: &mut Decision,
    ) -> Result<Route> {
        let (name, definition) = (&request.table.name, &snapshot.definition);
        decision.check(definition.check(Access::Commit, name))?;
        decision.check(checks::check_uniform(name, definition, request.direction))?;
        decision.check(self.storage.check_writable(&entry.location))?;

        let resumed =
            under_way(entry, moves).filter(|active| !matches!(active.phase, Phase::Cancelling { .. }));
        let started_at = resumed.map_or(self.now(), |resumed| resumed.started_at);
        if request.direction == Direction::ToExternal {
            let (destination, original) =
                Box::pin(checks::check_rollback(self, request, moves, snapshot, started_at)).await?;
            decision.destination = Some(destination.to_string());
            decision
                .compare(&definition.protocol, &Fence::after_rollback(definition, &original.definition).0);
            return Ok(Route { destination, original: Some(original), started_at });
        }
        decision.compare(&definition.protocol, &Fence::after_conversion(definition).0);
        if let Some(Move { destination, .. }) = resumed {
            decision.destination = Some(destination.to_string());
            return Ok(Route { destination: destination.clone(), original: None, started_at });
        }
        let destination = self.catalog.new_managed_location(&entry.name).await?;
        decision.goes_to_new_folder(&destination);
        decision.check(checks::check_leaves_no_store(self, entry, &destination).await)?;
        Ok(Route { destination, original: None, started_at })
    }
}

/// Past its fence, a move has taken the table to the location that `entry` gives.
fn under_way<'a>(entry: &TableEntry, moves: &'a [Move]) -> Option<&'a Move> {
    moves.last().filter(|last| last.phase.is_active() && last.source == entry.location)
}
