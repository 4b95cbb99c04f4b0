//! `FORCE`: gives a table that has diverged the log of its source again.
//!
//! 1. The table is copied, with its history, to a folder below its own. That keeps its commits readable.
//! 2. A commit closes it to every engine. It follows the version that was copied, or else fails.
//! 3. A checkpoint with a number above all others keeps it closed, whatever the log below holds.
//! 4. The table's own commits go, and the source's come.
//! 5. The checkpoint goes, which opens the table at the source's version.
//!
//! After a crash the table is as it was or closed, and never a mix of the two. What closes it says how to go on.
//!
//! A put of step 2 that timed out may land after step 4 has freed its version. That commit is *late*: what it says of
//! the table's own commits no longer holds, so they are compared anew, and the steps are taken again to remove it.

use std::fmt;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::plan::ReplicaPlan;
use super::standing::Standing;
use super::{COMMITS_PER_BATCH, overtaken};
use crate::catalog::Move;
use crate::delta::definition::features::FAILING_BACK;
use crate::delta::log::checkpoint;
use crate::delta::log::continuity::CLOSING_VERSION;
use crate::delta::{Access, Commit, Definition, Listing, Log, LogFileKind, Snapshot, Version};
use crate::error::{ErrorClass, Result, bail, error};
use crate::iceberg;
use crate::operations::clone::{CloneRequest, CloneSource, Cloning};
use crate::operations::target::{CreateMode, Destination, Target, unnamed_destination};
use crate::retention::Deleter;
use crate::storage::{FileInfo, Location};
use crate::table::TableRef;

const OPERATION: &str = "FAIL BACK";
const PROPERTY: &str = "lakeshift.failingBack";

/// The commits that a table had of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetAside {
    pub first: Version,
    pub last: Version,
    /// The table that has them now.
    pub root: Location,
}

impl fmt::Display for SetAside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.first == self.last {
            true => write!(f, "The table's own version {}", self.first),
            false => write!(f, "The table's own versions {} to {}", self.first, self.last),
        }
    }
}

impl SetAside {
    pub fn notice(&self) -> String {
        format!(
            "{self} can be read at {}. Delete that folder when you no longer need it.",
            TableRef::Path(self.root.clone())
        )
    }

    fn recorded_in(closed: &Definition, log: &Log) -> Result<Option<Self>> {
        let record = closed.properties().text(PROPERTY).filter(|_| closed.protocol.has(FAILING_BACK));
        record.map(serde_json::from_str).transpose().map_err(|e| {
            error!(DamagedLog, "The table at {} is closed, but {PROPERTY} cannot be read: {e}.", log.root)
        })
    }

    /// The folder is the same for each rerun, and another each time that the table diverges.
    async fn of(log: &Log, first: Version, last: Version) -> Result<Self> {
        let commit = log.storage.read(&log.commit_file(first)).await?.unwrap_or_default();
        Ok(Self { first, last, root: log.set_aside_folder().child(&commit_name(first, &commit)) })
    }
}

/// What an earlier fail-back has left in a log.
pub(super) enum Closing {
    /// It has set these commits aside and closed the table.
    Begun(SetAside),
    /// The table takes commits up to `open`. `late` is the record in a closing commit above that.
    Open { open: Box<Snapshot>, late: Option<SetAside> },
}

impl Closing {
    pub async fn of(newest: &Snapshot) -> Result<Self> {
        let log = &newest.log;
        let Some(record) = SetAside::recorded_in(&newest.definition, log)? else {
            let mut late = None;
            if let Some(later) = log.list_from(newest.version + 2).await?.commits.keys().next_back()
                && let Some(closed) = newest.closed_by(*later).await?
            {
                late = SetAside::recorded_in(&closed, log)?;
            }
            return Ok(Self::Open { open: Box::new(newest.clone()), late });
        };
        let last = newest.version.saturating_sub(1);
        if newest.is_closing_checkpoint() || record == SetAside::of(log, record.first, last).await? {
            return Ok(Self::Begun(record));
        }
        match Snapshot::load(log, &log.list().await?, last).await {
            Err(error) if error.class() == ErrorClass::TruncatedLog => Err(overtaken(log)),
            open => Ok(Self::Open { open: Box::new(open?), late: Some(record) }),
        }
    }
}

impl Cloning<'_> {
    pub(super) async fn decide_set_aside(
        &self,
        destination: &Destination,
        table: &Snapshot,
        first: Version,
    ) -> Result<SetAside> {
        let (target, log) = (&self.request.target.table, &table.log);
        if destination.table().is_none() {
            return Err(self.diverged(log, first).await);
        }
        table.definition.check(Access::Commit, target)?;
        // The other location's log goes on in this one, and a rollback would mix the two histories.
        let involves = |moved: &&Move| [&moved.source, &moved.destination].contains(&&log.root);
        let moves = self.warehouse.catalog.moves_at(&log.root).await?;
        let is_in_the_way = |moved: &Move| {
            moved.phase.is_active() || moved.done_at_version().is_some_and(|fence| fence + 1 >= first)
        };
        if let Some(moved) = moves.iter().filter(involves).find(|moved| is_in_the_way(moved)) {
            bail!(
                ReplicaDiverged,
                "{target} has had a {} since it left {} at version {first}, and a move cannot be set aside. Make a new \
                 replica under another name.",
                moved.direction.operation(),
                self.request.source
            );
        }
        SetAside::of(log, first, table.version).await
    }

    /// Step 1.
    pub(super) async fn set_aside(&self, standing: &Standing) -> Result<()> {
        let (Some(SetAside { root, .. }), Some(source)) = (&standing.set_aside, &standing.diverged) else {
            return Ok(());
        };
        let request = CloneRequest {
            source: CloneSource::Delta(TableRef::Path(source.root().clone()), None),
            resolved_source: None,
            target: Target::new(TableRef::Path(root.clone()), CreateMode::CreateOrReplace),
            force: false,
            ..self.request.clone()
        };
        let (cloning, destination) = (
            Cloning { request: &request, source, ..*self },
            unnamed_destination(self.warehouse, root).await?,
        );
        let copied = cloning.copy_history(destination).await;
        if copied.is_err()
            && source.check_still_in_log().await.is_err_and(|error| error.class() != ErrorClass::Storage)
        {
            return Err(overtaken(&source.log));
        }
        copied.map_err(|error| {
            let is_lost = error.class() == ErrorClass::FileNotFound;
            let way_out = if is_lost {
                " If that file is lost for good, run FSCK REPAIR TABLE on the table first."
            } else {
                ""
            };
            error.note(format_args!(
                "That was the copy of the table's own commits, so the table is unchanged.{way_out}"
            ))
        })
    }

    /// Steps 2 to 5. They run under a deleter's lease, so that a stalled run cannot delete what came after its rival.
    pub(super) async fn fail_back(&self, table: &Snapshot, plan: &ReplicaPlan) -> Result<()> {
        let mut deleter = Deleter::new(self.warehouse, table.root());
        let rebuild = async {
            deleter.announce().await?;
            deleter.check_is_alone().await?;
            Box::pin(self.close(table, plan)).await?;
            let reopen = Box::pin(self.rebuild_log(plan, &mut deleter)).await;
            reopen.map_err(|error| error.note("The table may be closed until you run the statement again."))
        };
        let rebuilt = rebuild.await;
        deleter.stop().await;
        rebuilt
    }

    async fn close(&self, table: &Snapshot, plan: &ReplicaPlan) -> Result<()> {
        let mut closed = Snapshot::require(&table.log).await?;
        let mut is_as_planned = closed == *table;
        let record = serde_json::to_string(&plan.standing.set_aside);
        let record = record.map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
        closed.definition.metadata.configuration.set(PROPERTY, record);
        if is_as_planned && !closed.is_closing_checkpoint() {
            table.check_still_in_log().await?;
        }
        if is_as_planned && !table.definition.protocol.has(FAILING_BACK) {
            closed.definition.protocol = closed.definition.protocol.with(FAILING_BACK);
            let commit = Commit {
                definition: Some(closed.definition.clone()),
                ..self.warehouse.new_commit(OPERATION)
            };
            is_as_planned = commit.try_after(table, self.warehouse.now()).await?;
        }
        if !is_as_planned {
            bail!(
                ConcurrentAppend,
                "{} was written to while the statement ran, and has lost nothing. Stop its writers, and run this again.",
                self.request.target.table
            );
        }
        if !closed.is_closing_checkpoint() {
            checkpoint::write_without_files(&Snapshot { version: CLOSING_VERSION, ..closed }).await?;
        }
        Ok(())
    }

    async fn rebuild_log(&self, plan: &ReplicaPlan, deleter: &mut Deleter<'_>) -> Result<()> {
        let first = plan.standing.common.as_ref().map_or(0, |common| common.version + 1);
        let (closing, own): (Vec<_>, Vec<_>) = log_files_from(&plan.log, first)
            .await?
            .into_iter()
            .partition(|(version, _)| *version == CLOSING_VERSION);
        let files = |found: Vec<(Version, Location)>| Vec::from_iter(found.into_iter().map(|(_, file)| file));
        // An earlier run has freed versions, which a writer may have taken.
        if plan.standing.diverged.is_none() {
            self.keep_strays(plan, &plan.log.list_from(first).await?).await?;
        }
        deleter.delete(&files(own)).await?;
        iceberg::withdraw(&plan.log).await?;
        self.place_base(plan).await?;
        for batch in plan.commits.chunks(COMMITS_PER_BATCH) {
            deleter.renew().await?;
            self.place(plan, batch).await?;
        }
        self.record_tip(plan).await?;
        let ends = [&plan.base, &plan.standing.common].into_iter().flatten().map(|end| end.version);
        let tip = ends.chain(plan.commits.last().copied()).max().unwrap_or(self.source.version);
        let strays = plan.log.list_from(tip + 1).await?;
        self.keep_strays(plan, &strays).await?;
        deleter.delete(&Vec::from_iter(strays.commits.into_values().map(|stray| stray.location))).await?;
        deleter.delete(&files(closing)).await
    }

    /// Copies the commits of writers that read the table before step 2, and took a version that step 4 had freed. They
    /// follow neither history, but another engine has told its user that they are done.
    async fn keep_strays(&self, plan: &ReplicaPlan, listing: &Listing) -> Result<()> {
        let Some(SetAside { root, .. }) = &plan.standing.set_aside else { return Ok(()) };
        let (storage, aside) = (&self.warehouse.storage, self.warehouse.log(root));
        for (&version, file) in &listing.commits {
            let logs = [&plan.log, &aside, &self.source.log];
            let infos = futures::future::try_join_all(logs.map(|log| log.commit_info(version))).await?;
            let Some(info) = &infos[0] else { continue };
            if info.text("operation") == Some(OPERATION)
                || infos[1..].iter().flatten().any(|known| known.0 == info.0)
            {
                continue;
            }
            let Some(commit) = storage.read(&file.location).await? else { continue };
            let kept = aside.own_file(&format!("stray-{}.json", commit_name(version, &commit)));
            storage.put(&kept, &commit.to_vec().into()).await?;
            tracing::warn!(
                "a writer committed to {} while it was closed. That commit is not in the table, and is kept as {kept}",
                self.request.target.table
            );
        }
        Ok(())
    }
}

fn commit_name(version: Version, commit: &[u8]) -> String {
    format!("{version}-{:08x}", crc32fast::hash(commit))
}

/// The files that tell of `first` or a later version, each with the last version that it does. Hadoop's checksums of them
/// count too, since it would refuse the new files.
async fn log_files_from(log: &Log, first: Version) -> Result<Vec<(Version, Location)>> {
    let folder = log.folder();
    let last_version = |file: &Location| {
        let name = file.below(&folder)?;
        let name = name.strip_prefix('.').and_then(|name| name.strip_suffix(".crc")).unwrap_or(name);
        match LogFileKind::of(name) {
            Some((_, LogFileKind::Compaction { end })) => Some(end),
            Some((version, _)) => Some(version),
            None => (name == log.last_checkpoint_file().name()).then_some(first),
        }
    };
    let files: Vec<FileInfo> = log.storage.list(&folder, "").try_collect().await?;
    let versioned = files.into_iter().filter_map(|file| Some((last_version(&file.location)?, file.location)));
    Ok(versioned.filter(|(version, _)| *version >= first).collect())
}
