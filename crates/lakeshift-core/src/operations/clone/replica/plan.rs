//! What a replica lacks: the source's new commits with their files, and any file of a retained version that is gone.

use std::collections::HashMap;

use futures::TryStreamExt;

use super::standing::Standing;
use crate::clock::Millis;
use crate::copy::{CopyPlan, Inventory, Job};
use crate::delta::data::change_feed::CHANGE_DATA_FOLDER;
use crate::delta::definition::features::{CATCHING_UP, REPLICA_GAP};
use crate::delta::{Access, Action, Add, Listing, Log, Snapshot, Times, VectorLengths, Version};
use crate::error::{Result, bail};
use crate::operations::clone::Cloning;
use crate::operations::dry_run::Decision;
use crate::operations::target::Destination;

pub(super) struct ReplicaPlan {
    pub log: Log,
    pub standing: Standing,
    /// The version to start with as a checkpoint, if the commits that lead to it are gone.
    pub base: Option<Snapshot>,
    /// Whether that checkpoint lies past the end of a table that others can write to.
    pub skips_ahead: bool,
    pub commits: Vec<Version>,
    /// Of each commit in the source's log.
    pub times: Times,
    pub copies: CopyPlan,
    pub inventory: Inventory,
}

impl Cloning<'_> {
    pub(super) async fn decide_replica(
        &self,
        destination: &Destination,
        decision: &mut Decision,
    ) -> Result<ReplicaPlan> {
        let (source, log) = (self.source, destination.log());
        let before = destination.table().map_or(source, |table| &table.snapshot);
        decision.compare(&before.definition.protocol, &source.definition.protocol);
        let standing = Box::pin(self.standing(destination)).await?;
        let mut listing = source.log.list().await?;
        let mut plan = ReplicaPlan {
            log: log.clone(),
            standing,
            base: None,
            skips_ahead: false,
            commits: Vec::new(),
            times: source.log.recorded_times(&source.definition.metadata.id).await?,
            copies: CopyPlan::default(),
            inventory: Inventory::take(&self.warehouse.storage, &log.root).await?,
        };
        // The source may be a replica that has skipped ahead itself.
        loop {
            Box::pin(self.choose_commits(&mut plan, &listing, destination.table().is_some())).await?;
            match Box::pin(self.add_new_files(&mut plan)).await? {
                Some(gap) if listing.commits.remove(&gap).is_some() => plan.copies = CopyPlan::default(),
                _ => break,
            }
        }
        let time = |version, modified| *plan.times.get(&version).unwrap_or(&modified);
        plan.times =
            listing.commits.iter().map(|(version, file)| (*version, time(*version, file.modified))).collect();
        if plan.standing.newest.is_some() {
            Box::pin(self.add_lost_files(&mut plan)).await?;
        }
        Ok(plan)
    }

    async fn choose_commits(&self, plan: &mut ReplicaPlan, listing: &Listing, is_in_use: bool) -> Result<()> {
        let (source, Standing { newest, common, set_aside, .. }) = (self.source, &mut plan.standing);
        let has_all_from =
            |first: Version| (first..=source.version).all(|version| listing.commits.contains_key(&version));
        // A log that is closed can simply start anew.
        common.take_if(|common| set_aside.is_some() && !has_all_from(common.version + 1));
        let mut first = common.as_ref().map_or(0, |common| common.version + 1);
        let is_held =
            set_aside.is_none() && newest.iter().any(|newest| newest.definition.protocol.has(CATCHING_UP));
        if is_held || !has_all_from(first) {
            plan.skips_ahead = is_in_use && common.is_some();
            // `catch_up` needs the version `first` for itself.
            let least = if plan.skips_ahead { first + 1 } else { 0 };
            first = listing.earliest(source.version).min(source.version).max(least);
            if first > source.version {
                bail!(
                    TruncatedLog,
                    "{} has a checkpoint of version {}, but not its commit. Refresh {} after its next commit.",
                    self.request.source,
                    source.version,
                    self.request.target.table
                );
            }
            let base = source.at(first).await?;
            base.definition.check(Access::Commit, &self.request.source)?;
            plan.base = Some(base);
        } else if let Some(common) = common
            && self.warehouse.storage.head(&plan.log.commit_file(common.version)).await?.is_none()
        {
            first = common.version;
        }
        plan.commits =
            (first..=source.version).filter(|version| listing.commits.contains_key(version)).collect();
        Ok(())
    }

    /// Returns the version of a commit that only stands for a gap, if it meets one.
    async fn add_new_files(&self, plan: &mut ReplicaPlan) -> Result<Option<Version>> {
        let ReplicaPlan { log, standing, base, commits, copies, inventory, .. } = plan;
        let (source, paths) = (self.source, self.paths(log, standing.escapes));
        let (mut vectors, mut borrowed_again, mut gap) = (VectorLengths::default(), HashMap::new(), None);
        let mut add = |action: &Action| -> Result<()> {
            let mut renamed = action.clone();
            let (jobs, _) = paths.action(&mut renamed)?;
            if let (Action::Add(add), Action::Add(own)) = (action, renamed) {
                vectors.note(add.deletion_vector.as_ref(), source.root())?;
                if own.path != add.path && inventory.holds(&jobs[0].to, None) {
                    borrowed_again.insert(own.path.as_str().to_owned(), add.clone());
                }
            }
            jobs.iter().try_for_each(|job| copies.add(job, inventory).map(drop))
        };
        if let Some(mut files) = base.as_ref().map(Snapshot::files) {
            while let Some(actions) = files.next_actions().await? {
                actions.iter().try_for_each(&mut add)?;
            }
        }
        let visit = |version, action: &Action| match action {
            Action::Protocol(protocol) if protocol.has(REPLICA_GAP) || protocol.has(CATCHING_UP) => {
                gap = Some(version);
                Ok(())
            }
            // The change feed reads a removed file, which came with an earlier commit unless this is the oldest.
            Action::Remove(_) if base.as_ref().is_none_or(|base| version > base.version) => Ok(()),
            _ => add(action),
        };
        source.visit_commits(commits.clone(), visit).await?;
        vectors.check(&self.warehouse.storage).await?;
        if let Some(common) = standing.common.as_ref().filter(|_| !borrowed_again.is_empty()) {
            Box::pin(check_unchanged(common, &borrowed_again)).await?;
        }
        Ok(gap)
    }

    /// What the replica's own `VACUUM` may have deleted stays deleted.
    async fn add_lost_files(&self, plan: &mut ReplicaPlan) -> Result<()> {
        let ReplicaPlan { log, standing, copies, inventory, .. } = plan;
        let (source, paths) = (self.source, self.paths(log, standing.escapes));
        let retained_since = self.warehouse.now().saturating_sub(source.properties().file_retention()?);
        let cutoff = retained_since.max(log.vacuumed_until().await?);
        let mut restore = |job: &Job| match inventory.holds(&job.to, job.size) {
            true => Ok(()),
            false => copies.add(job, inventory).map(drop),
        };
        let mut files = source.files_and_tombstones();
        while let Some(actions) = files.next_actions().await? {
            for mut action in actions {
                if !matches!(&action, Action::Remove(remove) if !remove.retains_after(cutoff, Millis::MIN)) {
                    paths.action(&mut action)?.0.iter().try_for_each(&mut restore)?;
                }
            }
        }
        // Only its own commit names a change data file, and a listing is quicker than a week of those.
        if source.definition.protocol.has("changeDataFeed") {
            let mut changes = source.log.storage.list(&source.root().child(CHANGE_DATA_FOLDER), "");
            while let Some(file) = changes.try_next().await? {
                let is_settled =
                    plan.times.get(&source.version).is_some_and(|newest| file.modified <= *newest);
                let name = file.location.below(source.root()).filter(|name| name.ends_with(".parquet"));
                if let Some(name) = name.filter(|_| is_settled && file.modified > cutoff) {
                    restore(&Job {
                        to: log.root.child(name),
                        from: file.location.clone(),
                        size: Some(file.size),
                    })?;
                }
            }
        }
        Ok(())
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
