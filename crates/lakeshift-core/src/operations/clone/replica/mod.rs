//! `CLONE … WITH HISTORY`: the source's own commits, under the same numbers and times.
//!
//! All files are copied first, and then the commits in their order, each with put-if-absent. So a crash leaves a
//! replica at an earlier version of its source, and a commit of anyone else's is never overwritten.
//!
//! `standing` compares the two logs, and `plan` decides what the replica lacks. `catch_up` skips commits that the source
//! no longer has, and `fail_back` sets aside those that the replica has of its own.

mod catch_up;
mod fail_back;
mod missing;
pub(super) mod paths;
mod plan;
mod standing;
mod status;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};

pub use self::fail_back::SetAside;
pub use self::missing::MissingVersions;
use self::paths::{Escapes, ReplicaPaths};
use self::plan::ReplicaPlan;
pub use self::status::{ReplicaState, ReplicaStatus};
use super::{CloneMetrics, CloneRequest, Cloning};
use crate::copy::{Copied, Meter, OnFault, Tally};
use crate::delta::definition::features::CATCHING_UP;
use crate::delta::log::checkpoint;
use crate::delta::{Access, Log, Replicated, Snapshot, Version};
use crate::error::{Error, ErrorClass, Result, error};
use crate::operations::describe;
use crate::operations::dry_run::Decision;
use crate::operations::target::{Destination, unnamed_destination};
use crate::retention::{self, PIN_LIFE};
use crate::storage::{CONCURRENCY, Location, as_plain_failure, missing};
use crate::table::{live_faults, uniform};
use crate::warehouse::Warehouse;

/// These share one record of their times, and are in memory together.
const COMMITS_PER_BATCH: usize = 64;

fn overtaken(log: &Log) -> Error {
    error!(
        TableBusy,
        "Another refresh has changed the log of {} meanwhile. Run the statement again.", log.root
    )
}

impl Warehouse {
    /// Makes or refreshes a replica at `root` that gets no name and no record, since it is to take its source's place.
    pub(in crate::operations) async fn copy_with_history(
        &self,
        request: &CloneRequest,
        root: &Location,
    ) -> Result<CloneMetrics> {
        let (source, _) = &request.open_source(self, Access::Commit).await?;
        let meter = self.meter();
        let cloning = Cloning::new(self, request, source, &meter);
        Box::pin(cloning.ship(&unnamed_destination(self, root).await?)).await
    }

    pub(in crate::operations) async fn dry_run_with_history(
        &self,
        request: &CloneRequest,
        root: &Location,
        decision: &mut Decision,
    ) -> Result<()> {
        let (source, _) = &request.open_source(self, Access::Read).await?;
        let meter = Meter::default();
        let cloning = Cloning::new(self, request, source, &meter);
        Box::pin(cloning.dry_run_at(Some(unnamed_destination(self, root).await?), decision)).await;
        Ok(())
    }
}

impl Cloning<'_> {
    pub(super) async fn replicate(&self, destination: Destination) -> Result<CloneMetrics> {
        let metrics = Box::pin(self.ship(&destination)).await?;
        self.record(&destination.log().root, &self.source.definition, self.source.version).await;
        Ok(metrics)
    }

    async fn ship(&self, destination: &Destination) -> Result<CloneMetrics> {
        let (warehouse, source, log) = (self.warehouse, self.source, destination.log());
        let (mut plan, copied) = self.bring_up_to_date(destination).await?;
        match destination {
            Destination::New(new) => new.publish(warehouse).await?,
            Destination::Existing(table) | Destination::Recovered(table) => {
                self.request.target.name_if_new(warehouse, table.entry.as_ref(), &log.root).await?
            }
        }
        if source.definition.publishes_iceberg()
            || plan.standing.newest.as_ref().is_some_and(|newest| newest.definition.publishes_iceberg())
        {
            uniform::follow_commit(warehouse, Snapshot::require(log)).await;
        }
        if let Err(error) = Box::pin(self.checkpoint_if_due(log)).await {
            tracing::warn!("no checkpoint was written for {}: {error}", self.request.target.table);
        }
        plan.inventory.sweep(&warehouse.storage).await;

        Ok(CloneMetrics {
            rewritten: 0,
            source_version: source.version,
            source: describe::tally(source, |_| true).await?,
            removed: Tally::default(),
            copied: copied.tally,
            commits: plan.commits.len() as u64,
            missing: Box::pin(plan.missing_versions(source, &copied.faults)).await?,
            set_aside: plan.standing.set_aside,
        })
    }

    pub(super) async fn dry_run_replica(
        &self,
        destination: &Destination,
        decision: &mut Decision,
    ) -> Result<()> {
        let mut plan = self.decide_replica(destination, decision).await?;
        let of_history = decision.inspect(std::mem::take(&mut plan.copies), self.source).await?;
        if let Some(set_aside) = &plan.standing.set_aside {
            decision.say(Some(format!(
                "{set_aside} would be set aside in {}, with a copy of the table.",
                set_aside.root
            )));
        }
        decision.say(plan.missing_versions(self.source, &of_history.faults).await?.notice());
        Ok(())
    }

    /// A replica that gets no name and no record. The future is boxed, since a fail-back calls this from within it.
    fn copy_history(&self, destination: Destination) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move { self.bring_up_to_date(&destination).await.map(drop) })
    }

    async fn bring_up_to_date(&self, destination: &Destination) -> Result<(Box<ReplicaPlan>, Copied)> {
        let mut copied = Copied::default();
        loop {
            let round = Box::pin(self.round(destination, &mut copied));
            let placed = match destination.table() {
                Some(table) => {
                    Box::pin(retention::pinned_whole(self.warehouse, table.snapshot.root(), round)).await
                }
                None => round.await,
            };
            if let Some(plan) = placed.map_err(as_plain_failure)? {
                return Ok((plan, copied));
            }
        }
    }

    /// `None` if the copy took so long that its pin may run out. The next round then finds what is still there.
    async fn round(
        &self,
        destination: &Destination,
        copied: &mut Copied,
    ) -> Result<Option<Box<ReplicaPlan>>> {
        let (warehouse, began) = (self.warehouse, self.warehouse.now());
        let mut plan = Box::new(self.decide_replica(destination, &mut Decision::default()).await?);
        if let Destination::New(new) = destination {
            new.claim(self.lender_of_names(), None).await?;
            new.mark(warehouse).await?;
        }
        if plan.standing.newest.is_none() {
            Escapes::record_hadoop(&plan.log).await?;
        }
        let copies = std::mem::take(&mut plan.copies).offered_to(warehouse.cluster.clone());
        let Copied { tally, mut faults } =
            copies.run(&warehouse.storage, self.meter, OnFault::Report).await?;
        live_faults(self.source, &mut faults).await?.into_iter().next().map_or(Ok(()), Err)?;
        copied.tally += tally;
        copied.faults = faults;
        Box::pin(self.set_aside(&plan.standing)).await?;

        let Some(table) = destination.table() else { return self.place_all(plan).await };
        if warehouse.now() - began > PIN_LIFE / 2 {
            return Ok(None);
        }
        Box::pin(self.finish_earlier_catch_up(&plan)).await?;
        if plan.standing.set_aside.is_some() {
            return Box::pin(self.fail_back(&table.snapshot, &plan)).await.map(|()| Some(plan));
        }
        if let Destination::Existing(_) = destination {
            let is_held = table.snapshot.definition.protocol.has(CATCHING_UP);
            table.snapshot.check_still_in_log().await.map_err(|error| match error.class() {
                // A rival that has skipped ahead replaces the commit that held the table.
                ErrorClass::MetadataChanged if is_held => overtaken(&plan.log),
                _ => error,
            })?;
        }
        self.place_all(plan).await
    }

    async fn place_all(&self, plan: Box<ReplicaPlan>) -> Result<Option<Box<ReplicaPlan>>> {
        let placed = async {
            match plan.standing.common.as_ref().filter(|_| plan.skips_ahead) {
                Some(last) => Box::pin(self.catch_up(&plan, last)).await?,
                None => self.place_base(&plan).await?,
            }
            for batch in plan.commits.chunks(COMMITS_PER_BATCH) {
                self.place(&plan, batch).await?;
            }
            self.record_tip(&plan).await
        };
        let note =
            |error: Error| error.note("The commits that were copied stay, and a rerun goes on from there.");
        Box::pin(placed).await.map_err(note).map(|()| Some(plan))
    }

    async fn place_base(&self, plan: &ReplicaPlan) -> Result<()> {
        let (Some(base), paths) = (&plan.base, self.paths(&plan.log, plan.standing.escapes)) else {
            return Ok(());
        };
        checkpoint::write_to(&plan.log, base, self.warehouse.now(), |action| paths.action(action).map(drop))
            .await
    }

    async fn place(&self, plan: &ReplicaPlan, versions: &[Version]) -> Result<()> {
        let (source, log, paths) = (self.source, &plan.log, &self.paths(&plan.log, plan.standing.escapes));
        let read = |version: Version| async move {
            let found = paths.commit(version).await?.zip(plan.times.get(&version));
            let (content, time) = found.ok_or_else(|| missing(&source.log.commit_file(version)))?;
            Ok::<_, Error>((version, *time, content))
        };
        let batch: Vec<_> =
            futures::stream::iter(versions.to_vec()).map(read).buffered(CONCURRENCY).try_collect().await?;
        let times: Vec<_> =
            batch.iter().map(|(version, time, content)| Replicated::copy(*version, *time, content)).collect();
        log.record_replicated(&source.definition.metadata.id, &times).await?;
        for (version, time, content) in batch {
            if !self.warehouse.storage.create(&log.commit_file(version), &content, Some(time)).await? {
                return Err(self.version_taken(log, version).await);
            }
        }
        Ok(())
    }

    /// The error for a version that another commit has taken: one of a rival refresh, or of the table's own.
    async fn version_taken(&self, log: &Log, version: Version) -> Error {
        let is_rivals = async {
            let through = log.replicated_through(&self.source.definition.metadata.id).await?;
            Ok(through >= Some(version) || catch_up::is_gap(log, version).await?)
        };
        match is_rivals.await {
            Ok(true) => overtaken(log),
            Ok(false) => self.diverged(log, version).await,
            Err(error) => error,
        }
    }

    /// A table whose own commits its source has taken over is a replica again, though this run has brought it none.
    async fn record_tip(&self, plan: &ReplicaPlan) -> Result<()> {
        let Some(tip) = plan.standing.common.as_ref().filter(|_| plan.commits.is_empty()) else {
            return Ok(());
        };
        let (id, version) = (&tip.definition.metadata.id, tip.version);
        if !tip.is_replica().await?
            && let Some(file) = self.warehouse.storage.head(&tip.log.commit_file(version)).await?
        {
            let time = tip.log.recorded_times(id).await?.remove(&version).unwrap_or(file.modified);
            tip.log.record_replicated(id, &[Replicated::taken(version, time, file.size)]).await?;
        }
        Ok(())
    }

    async fn checkpoint_if_due(&self, log: &Log) -> Result<()> {
        let replica = Snapshot::require(log).await?;
        let is_due = replica.commits_since_checkpoint() >= replica.properties().checkpoint_interval();
        if is_due && replica.definition.check(Access::Commit, &log.root).is_ok() {
            checkpoint::write(&replica, self.warehouse.now()).await?;
        }
        Ok(())
    }

    fn paths<'s>(&'s self, replica: &'s Log, escapes: Escapes) -> ReplicaPaths<'s> {
        ReplicaPaths { source: &self.source.log, replica: &replica.root, escapes }
    }
}
