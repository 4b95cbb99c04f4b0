//! `CLONE … WITH HISTORY`: the source's own commits, under the same numbers and times.
//!
//! All files are copied first, and then the commits in their order, each with put-if-absent. So a crash leaves a
//! replica at an earlier version of its source, and a commit of anyone else's is never overwritten.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt};

use super::replica_paths::{Escapes, ReplicaPaths};
use super::{CloneMetrics, CloneSource, Cloning};
use crate::copy::{CopyPlan, Inventory, OnFault, Tally};
use crate::delta::log::checkpoint;
use crate::delta::{Access, Action, Add, Listing, Log, Snapshot, VectorLengths, Version};
use crate::error::{Error, Result, bail, error};
use crate::operations::describe;
use crate::operations::dry_run::Decision;
use crate::operations::target::{self, Destination};
use crate::retention;
use crate::storage::{CONCURRENCY, as_plain_failure, missing};
use crate::table::{live_faults, refuse_unopened_destination, uniform};

/// These share one record of their times, and are in memory together.
const COMMITS_PER_BATCH: usize = 64;

/// What a replica lacks.
pub(super) struct ReplicaPlan {
    log: Log,
    current: Option<Snapshot>,
    escapes: Escapes,
    /// The version to start with as a checkpoint, if the commits that lead to it are gone.
    base: Option<Snapshot>,
    commits: Vec<Version>,
    listing: Listing,
    pub copies: CopyPlan,
    inventory: Inventory,
}

impl Cloning<'_> {
    pub(super) async fn replicate(&self, destination: Destination) -> Result<CloneMetrics> {
        let (warehouse, source) = (self.warehouse, self.source);
        if let Some(table) = destination.table() {
            retention::await_deleters(warehouse, std::slice::from_ref(table.snapshot.root())).await?;
        }
        let ReplicaPlan { log, current, escapes, base, commits, listing, copies, mut inventory } =
            self.decide_replica(&destination, &mut Decision::default()).await?;
        if let Destination::New(new) = &destination {
            new.claim(self.lender_of_names(), None).await?;
            new.mark(warehouse).await?;
        }
        if current.is_none() {
            Escapes::record_hadoop(&log).await?;
        }
        let copies = copies.offered_to(warehouse.cluster.clone());
        let copied = copies.run(&warehouse.storage, self.meter, OnFault::Report).await?;
        live_faults(source, &copied.faults).await?.into_iter().next().map_or(Ok(()), Err)?;

        if let (Some(current), Destination::Existing(_)) = (&current, &destination) {
            current.check_still_in_log().await?;
        }
        let placed = Box::pin(self.place(&log, escapes, base.as_ref(), &commits, &listing)).await;
        placed.map_err(|error| {
            as_plain_failure(error).note("The commits that were copied stay, and a rerun goes on from there.")
        })?;
        match &destination {
            Destination::New(new) => new.publish(warehouse).await?,
            Destination::Existing(table) | Destination::Recovered(table) => {
                self.request.target.name_if_new(warehouse, table.entry.as_ref(), &log.root).await?
            }
        }
        self.record(&log.root, &source.definition, source.version).await;
        if source.definition.publishes_iceberg()
            || current.is_some_and(|current| current.definition.publishes_iceberg())
        {
            uniform::follow_commit(warehouse, Snapshot::require(&log)).await;
        }
        if let Err(error) = Box::pin(self.checkpoint_if_due(&log)).await {
            tracing::warn!("no checkpoint was written for {}: {error}", self.request.target.table);
        }
        inventory.sweep(&warehouse.storage).await;

        Ok(CloneMetrics {
            source_version: source.version,
            source: describe::tally(source, |_| true).await?,
            removed: Tally::default(),
            copied: copied.tally,
            commits: commits.len() as u64,
        })
    }

    pub(super) async fn decide_replica(
        &self,
        destination: &Destination,
        decision: &mut Decision,
    ) -> Result<ReplicaPlan> {
        let source = self.source;
        let before = destination.table().map_or(source, |table| &table.snapshot);
        decision.compare(&before.definition.protocol, &source.definition.protocol);
        let (log, current, escapes) = self.current(destination).await?;
        let listing = source.log.list().await?;
        let (earliest, paths) =
            (listing.earliest(source.version).min(source.version), self.paths(&log, escapes));
        let mut first = current.as_ref().map_or(0, |current| current.version + 1);
        let mut base = None;
        if (first..=source.version).any(|version| !listing.commits.contains_key(&version)) {
            // A checkpoint past the replica's end would hide a commit that somebody makes there meanwhile.
            if !matches!(destination, Destination::New(_)) {
                bail!(
                    TruncatedLog,
                    "The log of {} no longer has version {first}, which {} needs next. Make a new replica, and keep \
                     delta.logRetentionDuration above the time between two runs.",
                    self.request.source,
                    self.request.target.table
                );
            }
            let snapshot = source.at(earliest).await?;
            snapshot.definition.check(Access::Commit, &self.request.source)?;
            (first, base) = (earliest, Some(snapshot));
        } else if let Some(current) = &current
            && self.warehouse.storage.head(&log.commit_file(current.version)).await?.is_none()
        {
            first = current.version;
        }
        let commits: Vec<_> = (first..=source.version)
            .filter(|version| *version > first || listing.commits.contains_key(version))
            .collect();

        let inventory = Inventory::take(&self.warehouse.storage, &log.root).await?;
        let (mut copies, mut vectors) = (CopyPlan::default(), VectorLengths::default());
        let mut borrowed_again = HashMap::new();
        let mut plan = |action: &Action| -> Result<()> {
            let mut renamed = action.clone();
            let (jobs, _) = paths.action(&mut renamed)?;
            if let (Action::Add(add), Action::Add(own)) = (action, renamed) {
                vectors.note(add.deletion_vector.as_ref(), source.root())?;
                if own.path != add.path && inventory.holds(&jobs[0].to, None) {
                    borrowed_again.insert(own.path.as_str().to_owned(), add.clone());
                }
            }
            jobs.iter().try_for_each(|job| copies.add(job, &inventory).map(drop))
        };
        if let Some(mut files) = base.as_ref().map(Snapshot::files) {
            while let Some(actions) = files.next_actions().await? {
                actions.iter().try_for_each(&mut plan)?;
            }
        }
        // The change feed reads a removed file, which came with an earlier commit unless this is the oldest.
        let visit = |version, action: &Action| match action {
            Action::Remove(_) if base.is_none() || version > first => Ok(()),
            _ => plan(action),
        };
        source.visit_commits(commits.clone(), visit).await?;
        vectors.check(&self.warehouse.storage).await?;
        if let Some(current) = current.as_ref().filter(|_| !borrowed_again.is_empty()) {
            Box::pin(check_unchanged(current, &borrowed_again)).await?;
        }
        Ok(ReplicaPlan { log, current, escapes, base, commits, listing, copies, inventory })
    }

    /// The replica's log, its newest version if that is one of the source's, and its spelling.
    async fn current(&self, destination: &Destination) -> Result<(Log, Option<Snapshot>, Escapes)> {
        let log = destination.log().clone();
        let current = match destination.table() {
            Some(table) => Some(table.snapshot.clone()),
            None => {
                // The replica has to use its source's names, and a file of that name and size would be trusted.
                if self.warehouse.storage.has_files(&log.root).await?
                    && target::origin(&log).await?.as_deref() != self.lender_of_names()
                {
                    bail!(
                        NonEmptyLocation,
                        "{} holds the copies of another table. Choose an empty location.",
                        log.root
                    );
                }
                Snapshot::latest(&log).await?
            }
        };
        if log.root == *self.source.root() {
            bail!(
                InvalidArgument,
                "A table cannot be its own replica. To go back to a version, use RESTORE."
            );
        }
        let mut escapes = Escapes::Hadoop;
        if let Some(current) = &current {
            refuse_unopened_destination(self.warehouse, &log.root).await?;
            escapes = Escapes::of(&log).await?;
            Box::pin(self.check_follows(current, escapes)).await?;
        }
        Ok((log, current, escapes))
    }

    async fn check_follows(&self, replica: &Snapshot, escapes: Escapes) -> Result<()> {
        let (id, target) = (&self.source.definition.metadata.id, &self.request.target.table);
        if replica.definition.metadata.id != *id {
            bail!(
                ReplicaDiverged,
                "{target} is not a replica of {}: they differ from version 0. Give the replica a new name.",
                self.request.source
            );
        }
        // A rival may have copied commits that the source got after this statement read it.
        let newest = match &self.request.source {
            CloneSource::Delta(table, _) if replica.version > self.source.version => {
                self.request.open_table(self.warehouse, table).await?.snapshot
            }
            _ => self.source.clone(),
        };
        let paths = ReplicaPaths { source: &newest.log, replica: replica.root(), escapes };
        // Each commit was added on top of one that was equal, so the newest equal one vouches for all before it.
        let mut first_own = None;
        for version in (0..=replica.version).rev() {
            let theirs = if version <= newest.version { paths.commit(version).await? } else { None };
            let (storage, file) = (&self.warehouse.storage, replica.log.commit_file(version));
            let equal = match theirs {
                Some(theirs) => storage.holds(&file, &theirs).await? != Some(false),
                None if version > newest.version => false,
                // The source has cleaned it up.
                None => {
                    replica.log.replicated_through(id).await? >= Some(version)
                        || storage.head(&file).await?.is_none()
                }
            };
            if equal {
                break;
            }
            first_own = Some(version);
        }
        match (first_own, &self.request.source) {
            (Some(version), _) => Err(self.diverged(&replica.log, version).await),
            (None, CloneSource::Delta(_, Some(_))) if replica.version > self.source.version => bail!(
                InvalidArgument,
                "{target} has version {} already, and a replica never goes back. Read it with VERSION AS OF.",
                replica.version
            ),
            _ => Ok(()),
        }
    }

    async fn diverged(&self, replica: &Log, version: Version) -> Error {
        let info = replica.commit_info(version).await.ok().flatten().unwrap_or_default();
        error!(
            ReplicaDiverged,
            "{} has diverged from {} at version {version}, where it has a commit of its own ({}). Make a new replica \
             under another name.",
            self.request.target.table,
            self.request.source,
            info.text("operation").unwrap_or("with no operation")
        )
    }

    async fn place(
        &self,
        log: &Log,
        escapes: Escapes,
        base: Option<&Snapshot>,
        commits: &[Version],
        listing: &Listing,
    ) -> Result<()> {
        let (source, paths) = (self.source, &self.paths(log, escapes));
        if let Some(base) = base {
            checkpoint::write_to(log, base, self.warehouse.now(), |action| paths.action(action).map(drop))
                .await?;
        }
        let recorded = &source.log.recorded_times(&source.definition.metadata.id).await?;
        let read = |version: Version| async move {
            let found = paths.commit(version).await?.zip(listing.commits.get(&version));
            let (content, file) = found.ok_or_else(|| missing(&source.log.commit_file(version)))?;
            Ok::<_, Error>((version, *recorded.get(&version).unwrap_or(&file.modified), content))
        };
        for batch in commits.chunks(COMMITS_PER_BATCH) {
            let batch: Vec<_> =
                futures::stream::iter(batch.to_vec()).map(read).buffered(CONCURRENCY).try_collect().await?;
            let times: Vec<_> =
                batch.iter().map(|(version, time, content)| (*version, *time, content.len())).collect();
            log.record_replicated(&source.definition.metadata.id, &times).await?;
            for (version, time, content) in batch {
                if !self.warehouse.storage.create(&log.commit_file(version), &content, Some(time)).await? {
                    return Err(self.diverged(log, version).await);
                }
            }
        }
        Ok(())
    }

    async fn checkpoint_if_due(&self, log: &Log) -> Result<()> {
        let replica = Snapshot::require(log).await?;
        let is_due = replica.commits_since_checkpoint() >= replica.properties().checkpoint_interval();
        if is_due && replica.fence()?.is_none() {
            checkpoint::write(&replica, self.warehouse.now()).await?;
        }
        Ok(())
    }

    fn paths<'s>(&'s self, replica: &'s Log, escapes: Escapes) -> ReplicaPaths<'s> {
        ReplicaPaths { source: &self.source.log, replica: &replica.root, escapes }
    }
}

/// A shallow clone of plain Parquet files may name one path again after a job has overwritten it. The replica's copy
/// of that path has the old rows. `again` has such adds by the name of the copy.
async fn check_unchanged(replica: &Snapshot, again: &HashMap<String, Add>) -> Result<()> {
    let visit = |action: &Action| match action {
        Action::Add(old)
            if let Some(new) = again.get(old.path.as_str())
                && (new.size, new.modification_time) != (old.size, old.modification_time) =>
        {
            bail!(
                ReplicaDiverged,
                "{} has been overwritten since the replica copied it. Make a new replica, of a deep clone.",
                new.path.as_str()
            )
        }
        _ => Ok(()),
    };
    replica.visit_history(&replica.log.list().await?, visit).await
}
