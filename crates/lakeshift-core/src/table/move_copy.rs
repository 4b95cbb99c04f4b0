//! Copies a table's log, and every file that any version in it needs, to the destination of a move.
//!
//! Nothing that is already at the destination is taken as proof of anything else: a commit is compared with its
//! original, and a data file with its size. So a run can follow any mix of crashes, cancels and stalled rivals.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt};

use super::{Holds, Table};
use crate::clock::Millis;
use crate::copy::{self, Copied, CopyPlan, Fault, Inventory, Job, Meter, OnFault, Tally};
use crate::delta::log::checkpoint;
use crate::delta::{
    Action, Direction, Listing, Log, LogFileKind, Snapshot, Times, VectorLengths, Version, is_data_name,
    respell,
};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::storage::{CONCURRENCY, FileInfo, Location, Spool, as_plain_failure, missing};
use crate::warehouse::Warehouse;

/// How often a round starts again because another engine cleaned up what it was copying.
const MOST_RESTARTS: u32 = 3;

pub struct MoveCopy<'a> {
    pub(super) warehouse: &'a Warehouse,
    meter: &'a Meter,
    pub destination: Log,
    /// In a rollback, the version whose arrival lifts the old fence. The destination has the ones before it.
    lift: Option<Version>,
    /// The last version that is at the destination with all of its files.
    pub through: Option<Version>,
    /// The time of that version.
    pub last_time: Millis,
    pub copied: Tally,
    /// The files that only history needs, and that stay behind because they are archived.
    pub archived: BTreeSet<Location>,
    /// Whether a file has been seen whose path must change with the root.
    pub respells_paths: bool,
    /// Whether commits that a rollback needed had been cleaned up.
    pub has_gap: bool,
}

/// After the fence there is no way back, so what is missing at the source can only stay missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    BeforeFence,
    AfterFence,
}

impl<'a> MoveCopy<'a> {
    pub fn new(
        warehouse: &'a Warehouse,
        meter: &'a Meter,
        destination: &Location,
        lift: Option<Version>,
    ) -> Self {
        Self {
            warehouse,
            meter,
            destination: warehouse.log(destination),
            lift,
            through: None,
            last_time: 0,
            copied: Tally::default(),
            archived: BTreeSet::new(),
            respells_paths: false,
            has_gap: false,
        }
    }

    /// Where a rollback keeps the commit that lifts the old fence, until it may.
    pub(crate) fn parked_lift(destination: &Log, version: Version) -> Location {
        destination.own_file(&format!("lift-{version:020}"))
    }

    /// Copies up to `source`'s version. Before the fence it may go further, and returns how far it went.
    pub async fn catch_up(&mut self, mut source: Snapshot, stage: Stage) -> Result<Snapshot> {
        let mut restarts = 0;
        loop {
            if stage == Stage::BeforeFence && self.through.is_none_or(|through| through < source.version) {
                self.check_still_converting().await?;
            }
            let round = match self.through {
                Some(through) if through >= source.version => Ok(()),
                Some(through) => self.copy_tail(&source, through, stage).await,
                None => self.copy_all(&source, stage).await,
            };
            match round {
                Ok(()) => {
                    self.through = Some(source.version);
                    return Ok(source);
                }
                // Another engine's OPTIMIZE, VACUUM or log clean-up. A newer version may not need what is gone.
                Err(error)
                    if restarts < MOST_RESTARTS
                        && matches!(error.class(), ErrorClass::FileNotFound | ErrorClass::TruncatedLog) =>
                {
                    (restarts, self.through) = (restarts + 1, None);
                    source = match stage {
                        Stage::BeforeFence => Table::at_path(Snapshot::require(&source.log).await?)?.snapshot,
                        Stage::AfterFence => {
                            Snapshot::load(&source.log, &source.log.list().await?, source.version).await?
                        }
                    };
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// An owner that stalled may wake after its conversion and a rollback, and find the source open again. Copying what
    /// it then reads would lift the fence at the managed location. A version that was read before this check is safe.
    async fn check_still_converting(&self) -> Result<()> {
        let root = &self.destination.root;
        if self.lift.is_some() || self.warehouse.catalog.is_moving_to(root).await? {
            return Ok(());
        }
        Err(Direction::ToManaged
            .failure("CONCURRENT_MOVE", format_args!("Another process has ended the move to {root}.")))
    }

    /// The copies of a first round. It writes nothing.
    pub async fn plan(&mut self, source: &Snapshot) -> Result<CopyPlan> {
        self.plan_all(source, Stage::BeforeFence).await.map(|(_, _, plan, _)| plan)
    }

    async fn plan_all(
        &mut self,
        source: &Snapshot,
        stage: Stage,
    ) -> Result<(Listing, Inventory, CopyPlan, Holds)> {
        let storage = &self.warehouse.storage;
        let mut listing = source.log.list().await?;
        // The listing is not atomic, so it may lack the newest commits of a snapshot that has read them.
        let last_listed = listing.commits.range(..=source.version).next_back();
        let newest = last_listed.map_or(source.version, |(version, _)| version + 1);
        listing.commits.extend(self.commit_files(source, newest).await.unwrap_or_default());
        let inventory = Inventory::take(storage, &self.destination.root).await?;
        if let Some(lift) = self.lift {
            let held = |version| inventory.holds(&self.target(version), None);
            self.has_gap = (lift..=source.version)
                .any(|version| !listing.commits.contains_key(&version) && !held(version));
            if self.has_gap && stage == Stage::BeforeFence {
                let message = format!(
                    "The log no longer has every commit since the conversion, version {lift}. Use DEEP CLONE … LOCATION to get an external copy."
                );
                return Err(Direction::ToExternal.failure("TRUNCATED_HISTORY", message));
            }
        }

        let (mut plan, mut holds) = (CopyPlan::default(), Holds::default());
        // Live files go first, because an add always has the size that a remove may lack.
        let (mut live, mut vectors) = (source.files(), VectorLengths::default());
        while let Some(actions) = live.next_actions().await? {
            for action in &actions {
                if let (Action::Add(add), Stage::BeforeFence) = (action, stage) {
                    vectors.note(add.deletion_vector.as_ref(), source.root())?;
                }
                self.note_spelling(source, action)?;
                for job in self.jobs(source, action, stage)? {
                    plan.add(&job, &inventory)?;
                }
            }
        }
        let visit = |action: &Action| {
            holds.note_action(action, source.root())?;
            self.jobs(source, action, stage)?.iter().try_for_each(|job| plan.add(job, &inventory).map(drop))
        };
        source.visit_history(&listing, visit).await?;
        vectors.check(storage).await?;
        Ok((listing, inventory, plan, holds))
    }

    async fn copy_all(&mut self, source: &Snapshot, stage: Stage) -> Result<()> {
        let storage = &self.warehouse.storage;
        let (listing, mut inventory, plan, holds) = self.plan_all(source, stage).await?;
        if stage == Stage::BeforeFence {
            inventory.sweep(storage).await;
        }
        holds.take(self.warehouse, source.root(), None).await?;
        // Writers wait for what follows the fence, so that must not depend on a cluster.
        let cluster = self.warehouse.cluster.clone().filter(|_| stage == Stage::BeforeFence);
        let copied = plan.offered_to(cluster).run(storage, self.meter, OnFault::Report).await?;
        self.accept(source, copied, stage).await?;

        let recorded = source.log.recorded_times(&source.definition.metadata.id).await?;
        let commits = listing.commits.into_iter().filter(|(version, _)| *version <= source.version).collect();
        self.last_time = 0;
        self.copy_commits(source, commits, &recorded, &inventory).await?;
        if let Some(origin) = storage.spool(&source.log.origin_file()).await? {
            storage.put(&self.destination.origin_file(), &origin).await?;
        }
        if self.lift.is_none() {
            self.copy_checkpoints(&source.log, source.version).await?;
            Snapshot::load(&self.destination, &self.destination.list().await?, source.version).await?;
        }
        Ok(())
    }

    /// The work here grows with the new commits only.
    async fn copy_tail(&mut self, source: &Snapshot, through: Version, stage: Stage) -> Result<()> {
        let commits = self.commit_files(source, through + 1).await?;
        let (mut jobs, mut holds) = (Vec::new(), Holds::default());
        let visit = |_, action: &Action| {
            // A removed file was added, and so copied, before.
            if !matches!(action, Action::Remove(_)) {
                holds.note_action(action, source.root())?;
                self.note_spelling(source, action)?;
                jobs.extend(self.jobs(source, action, stage)?);
            }
            Ok(())
        };
        source.visit_commits((through + 1..=source.version).collect(), visit).await?;
        holds.take(self.warehouse, source.root(), None).await?;
        let copied = copy::copy_missing(&self.warehouse.storage, &jobs, self.meter, OnFault::Report).await?;
        self.accept(source, copied, stage).await?;
        self.copy_commits(source, commits, &Times::new(), &Inventory::default()).await
    }

    /// Checks commits that will be copied only after the fence, for what would stop the move or change the fence.
    pub async fn preview(&mut self, source: &Snapshot, after: Version) -> Result<()> {
        let visit = |_, action: &Action| {
            self.note_spelling(source, action).and(self.jobs(source, action, Stage::BeforeFence).map(drop))
        };
        source.visit_commits((after + 1..=source.version).collect(), visit).await
    }

    /// The checkpoints, checksums and compactions up to a version. They repeat what the commits say, so one that
    /// is cleaned up meanwhile is no loss.
    pub(crate) async fn copy_checkpoints(&self, source: &Log, last: Version) -> Result<()> {
        let storage = &self.warehouse.storage;
        let hint = storage.read(&source.last_checkpoint_file()).await?;
        let first = self.lift.unwrap_or(0);
        let Listing { others, mut checkpoints, .. } = source.list_from(first).await?;
        checkpoints.retain(|version, _| (first..=last).contains(version));
        // Listed after the checkpoints, so that none of those can name a sidecar that this misses.
        let sidecars: Vec<_> = storage.list(&source.folder().child("_sidecars"), "").try_collect().await?;
        let wanted = |(version, kind, _): &(Version, LogFileKind, FileInfo)| match kind {
            LogFileKind::Checkpoint { .. } => checkpoints.contains_key(version),
            LogFileKind::Compaction { end } => *version >= first && *end <= last,
            LogFileKind::Checksum | LogFileKind::Commit => (first..=last).contains(version),
        };
        let sidecars = sidecars.into_iter().filter(|file| !file.location.name().starts_with('.')).collect();
        let newest = checkpoints.values().next_back().cloned().unwrap_or_default();
        let others: Vec<_> = others.into_iter().filter(wanted).map(|(_, _, file)| file).collect();
        // In a log with a gap, any but the newest checkpoint would pass for the whole table if it came first.
        for files in [sidecars, newest, others] {
            let job = |file: FileInfo| {
                let to = self.destination.root.child(file.location.below(&source.root)?);
                Some(Job { from: file.location, to, size: None })
            };
            let jobs: Vec<_> = files.into_iter().filter_map(job).collect();
            copy::copy_missing(storage, &jobs, &Meter::default(), OnFault::Report).await?;
        }
        let hinted = hint
            .as_ref()
            .and_then(|hint| serde_json::from_slice::<serde_json::Value>(hint).ok()?["version"].as_u64());
        match hint.filter(|_| hinted.is_some_and(|version| checkpoints.contains_key(&version))) {
            Some(hint) => checkpoint::write_hint(&self.destination, &hint.to_vec().into()).await,
            None => Ok(()),
        }
    }

    async fn commit_files(&self, source: &Snapshot, first: Version) -> Result<Vec<(Version, FileInfo)>> {
        let head = |version| async move {
            Ok((
                version,
                source
                    .commit_file(version)
                    .await?
                    .ok_or_else(|| missing(&source.log.commit_file(version)))?,
            ))
        };
        futures::stream::iter(first..=source.version).map(head).buffered(CONCURRENCY).try_collect().await
    }

    fn note_spelling(&mut self, source: &Snapshot, action: &Action) -> Result<()> {
        if let Action::Add(add) = action {
            self.respells_paths |= respell(add, source.root(), &self.destination.root)?.is_some();
        }
        Ok(())
    }

    /// The copies that an action needs. A file outside the root stays where it is.
    fn jobs(&self, source: &Snapshot, action: &Action, stage: Stage) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for (path, size) in action.files()? {
            let from = source.root().resolve(&path)?;
            match from.below(source.root()).filter(|name| is_data_name(name)) {
                Some(name) => jobs.push(Job { to: self.destination.root.child(name), from, size }),
                None if path.is_absolute() || stage == Stage::AfterFence => {}
                None => bail!(
                    Unsupported,
                    "The log names the file {:?}, which is not among the table's data and would mean another file \
                     after a move. Use DEEP CLONE instead.",
                    path.as_str()
                ),
            }
        }
        Ok(jobs)
    }

    async fn accept(&mut self, source: &Snapshot, mut copied: Copied, stage: Stage) -> Result<()> {
        self.copied += copied.tally;
        self.archived.extend(copied.archived());
        if stage == Stage::AfterFence {
            return Ok(());
        }
        live_faults(source, &mut copied.faults).await?.into_iter().next().map_or(Ok(()), Err)
    }

    async fn copy_commits(
        &mut self,
        source: &Snapshot,
        commits: Vec<(Version, FileInfo)>,
        recorded: &Times,
        inventory: &Inventory,
    ) -> Result<()> {
        // A copy gets a new file time. Without its record it would push the times of all later versions forward, and
        // a rerun cannot make up for that once the original has been cleaned up. So the record comes first.
        let original = |(version, file): &(Version, FileInfo)| {
            (*version, *recorded.get(version).unwrap_or(&file.modified))
        };
        let originals: &Times = &commits.iter().map(original).collect();
        self.destination.record_times(&source.definition.metadata.id, originals).await?;
        let this = &*self;
        let copy = |(version, file): (Version, FileInfo)| async move {
            let content =
                source.log.storage.spool(&file.location).await?.ok_or_else(|| missing(&file.location))?;
            let time = in_commit_timestamp(&content).unwrap_or(originals[&version]);
            if this.lift.is_none_or(|lift| version >= lift) {
                this.place(version, &content, time, inventory).await?;
            }
            Ok::<_, Error>((version, time))
        };
        let times: Times =
            futures::stream::iter(commits).map(copy).buffer_unordered(CONCURRENCY).try_collect().await?;
        self.last_time =
            times.values().fold(self.last_time, |last, time| (*time).max(last.saturating_add(1)));
        Ok(())
    }

    async fn place(
        &self,
        version: Version,
        content: &Spool,
        time: Millis,
        inventory: &Inventory,
    ) -> Result<()> {
        let (storage, target) = (&self.warehouse.storage, self.target(version));
        let there =
            if inventory.holds(&target, None) { storage.holds(&target, content).await? } else { None };
        let same = match there {
            Some(same) => same,
            None => storage.create(&target, content, Some(time)).await.map_err(as_plain_failure)?,
        };
        if !same {
            let direction = if self.lift.is_some() { Direction::ToExternal } else { Direction::ToManaged };
            let message = format!(
                "{target} is not our copy of version {version}: something else has written there. Look into it before you go on."
            );
            return Err(direction.failure("DESTINATION_CHANGED", message));
        }
        Ok(())
    }

    fn target(&self, version: Version) -> Location {
        match self.lift {
            Some(lift) if lift == version => Self::parked_lift(&self.destination, lift),
            _ => self.destination.commit_file(version),
        }
    }
}

/// A file that only history needs may have been vacuumed. This takes the faults of the files that `source` still reads
/// out of `all`.
pub async fn live_faults(source: &Snapshot, all: &mut Vec<Fault>) -> Result<Vec<Error>> {
    let mut faults: HashMap<_, _> = all.drain(..).map(|fault| (fault.file().clone(), fault)).collect();
    let (mut live, mut errors) = (source.files(), Vec::new());
    while !faults.is_empty()
        && let Some(actions) = live.next_actions().await?
    {
        for (path, _) in actions.iter().map(Action::files).collect::<Result<Vec<_>>>()?.concat() {
            if let Some(fault) = faults.remove(&source.root().resolve(&path)?) {
                let advice = match fault {
                    Fault::Archived(_) => "The table needs it, so run the statement again after that.",
                    _ => "The table needs it. Restore the file and run the statement again.",
                };
                errors.push(fault.error().note(advice));
            }
        }
    }
    all.extend(faults.into_values());
    Ok(errors)
}

/// The protocol puts it in a commit's first line.
fn in_commit_timestamp(content: &Spool) -> Option<Millis> {
    let line = std::io::BufRead::lines(content.reader()).next()?.ok()?;
    serde_json::from_str::<serde_json::Value>(&line).ok()?["commitInfo"]["inCommitTimestamp"].as_i64()
}
