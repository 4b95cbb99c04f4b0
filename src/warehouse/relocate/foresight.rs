//! What a move would do, found out with no write. So it does not try whether the stores honour conditional puts.

use super::super::forecast::Forecast;
use super::super::uniform::MoveRequest;
use super::super::{Warehouse, lease};
use super::checks;
use super::old_location::{self, OldLocation};
use crate::catalog::{Phase, TableKind, Window};
use crate::delta::{Access, Direction, Fence, Version};
use crate::error::Result;
use crate::storage::Location;
use crate::table::{Mirror, Table};

impl Warehouse {
    pub(crate) async fn forecast_move(&self, request: &MoveRequest) -> Result<Forecast> {
        let (lake, mut forecast) = (&*self.lake, Forecast::of(&request.table.name));
        let entry = Table::current(lake, &request.table).await?;
        let Some(table) = forecast.check(Table::read(lake, entry).await) else {
            return Ok(forecast);
        };
        if let Some((destination, lift)) = self.foresee_route(request, &table, &mut forecast).await? {
            let survey =
                Box::pin(Mirror::new(lake, &lake.meter(), &destination, lift).survey(&table.snapshot)).await;
            let (copies, faults) = forecast.check(survey).unwrap_or_default();
            forecast.copies = copies;
            forecast.blockers.extend(faults);
        }
        Ok(forecast)
    }

    /// The first reason against a move, among those that take no look at the data files.
    pub(in crate::warehouse) async fn check_move(&self, request: &MoveRequest, table: &Table) -> Result<()> {
        let mut forecast = Forecast::default();
        self.foresee_route(request, table, &mut forecast).await?;
        forecast.blockers.into_iter().next().map_or(Ok(()), Err)
    }

    /// Returns the destination, and for a rollback the version that lifts the old fence, if there is a way to go.
    async fn foresee_route(
        &self,
        request: &MoveRequest,
        table: &Table,
        forecast: &mut Forecast,
    ) -> Result<Option<(Location, Option<Version>)>> {
        let (lake, name, direction) = (&*self.lake, &request.table.name, request.direction);
        let Some(entry) = &table.entry else { return Ok(None) };
        let moves = lake.catalog.moves_of(entry).await?;
        // Past its fence, a move has taken the table to the location that `entry` gives.
        let active = moves.last().filter(|last| last.phase.is_active() && last.source == entry.location);
        let is_running = |lease| lease::is_alive(lake, lease);
        if let Some(active) =
            active.filter(|active| active.direction != direction || active.lease.iter().any(is_running))
        {
            forecast.blockers.push(checks::busy(name, active, direction));
        }
        if entry.kind == TableKind::from(direction) {
            forecast.destination = Some(entry.location.to_string());
            for moved in old_location::watched_for(lake, &entry.location).await? {
                if let Some(OldLocation::Breached(_)) =
                    forecast.check(old_location::inspect(lake, &moved).await)
                {
                    forecast.message = Some(old_location::breach(&moved).message().to_owned());
                }
            }
            return Ok(None);
        }
        let definition = request.prepared(&table.snapshot.definition);
        forecast.check(definition.check(Access::Commit, name));
        forecast.check(checks::check_uniform(name, &definition, direction));
        forecast.check(lake.storage.check_writable(&entry.location));

        let resumed = active.filter(|active| !matches!(active.phase, Phase::Cancelling { .. }));
        if direction == Direction::ToManaged {
            forecast.compare(&definition.protocol, &Fence::after_conversion(&definition).0);
            let kept_until = lake.now().saturating_add(lake.catalog.window(Window::Rollback).await?);
            forecast.message = Some(super::status::history_notice(&definition, kept_until));
            if let Some(resumed) = resumed {
                forecast.destination = Some(resumed.destination.to_string());
                return Ok(Some((resumed.destination.clone(), None)));
            }
            let folder = lake.catalog.new_managed_location(&entry.name).await?;
            forecast.check(checks::check_leaves_no_store(lake, entry, &folder).await);
            forecast.goes_to_new_folder(&folder);
            return Ok(Some((folder, None)));
        }
        let started_at = resumed.map_or(lake.now(), |resumed| resumed.started_at);
        let found =
            Box::pin(checks::check_rollback(lake, request, &moves, &table.snapshot, started_at)).await;
        Ok(forecast.check(found).map(|(location, original)| {
            forecast.destination = Some(location.to_string());
            forecast
                .compare(&definition.protocol, &Fence::after_rollback(&definition, &original.definition).0);
            (location, Some(original.fence + 1))
        }))
    }
}
