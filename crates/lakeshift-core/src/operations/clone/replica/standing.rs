//! How the log of a replica stands to that of its source.

use super::fail_back::{Closing, SetAside};
use super::paths::{Escapes, ReplicaPaths};
use crate::delta::definition::features::CATCHING_UP;
use crate::delta::{Log, Snapshot, Version};
use crate::error::{Error, Result, bail, error};
use crate::operations::clone::{CloneSource, Cloning};
use crate::operations::target::{self, Destination};
use crate::table::refuse_unopened_destination;

pub(super) struct Standing {
    /// What the target's log ends in, if it has one.
    pub newest: Option<Snapshot>,
    /// Its newest version that is the source's too, if that can still be rebuilt.
    pub common: Option<Snapshot>,
    /// What becomes of its commits after that.
    pub set_aside: Option<SetAside>,
    /// The newest of those, unless an earlier run has copied them.
    pub diverged: Option<Snapshot>,
    pub escapes: Escapes,
}

impl Cloning<'_> {
    pub(super) async fn standing(&self, destination: &Destination) -> Result<Standing> {
        let log = destination.log();
        if log.root == *self.source.root() {
            bail!(
                InvalidArgument,
                "A table cannot be its own replica. To go back to a version, use RESTORE."
            );
        }
        let Some(newest) = self.newest(destination).await? else {
            let (newest, common, set_aside, diverged) = Default::default();
            return Ok(Standing { newest, common, set_aside, diverged, escapes: Escapes::Hadoop });
        };
        refuse_unopened_destination(self.warehouse, &log.root).await?;
        let (escapes, target) = (Escapes::of(log).await?, &self.request.target.table);
        if newest.definition.metadata.id != self.source.definition.metadata.id {
            bail!(
                ReplicaDiverged,
                "{target} is not a replica of {}: they differ from version 0. Rename or drop it first, or choose another target.",
                self.request.source
            );
        }
        let closing = Box::pin(Closing::of(&newest)).await?;
        let last = match &closing {
            Closing::Begun(begun) => begun.first.checked_sub(1),
            Closing::Open { open, .. } => {
                open.version.checked_sub(open.definition.protocol.has(CATCHING_UP).into())
            }
        };
        let first_own = match last {
            Some(last) => Box::pin(self.first_own(log, last, escapes)).await?,
            None => None,
        };
        let (set_aside, diverged) = match (closing, first_own) {
            (Closing::Begun(begun), first) => {
                (Some(SetAside { first: first.unwrap_or(begun.first), ..begun }), None)
            }
            (Closing::Open { open, .. }, Some(first)) if self.request.force => {
                (Some(self.decide_set_aside(destination, &open, first).await?), Some(*open))
            }
            (Closing::Open { .. }, Some(first)) => return Err(self.diverged(log, first).await),
            (Closing::Open { late, .. }, None) => {
                let next = last.map_or(0, |last| last + 1);
                (late.map(|late| SetAside { first: late.first.min(next), ..late }), None)
            }
        };
        let last = set_aside.as_ref().map_or(last, |set_aside| set_aside.first.checked_sub(1));
        if let (Some(last), CloneSource::Delta(_, Some(_))) = (last, &self.request.source)
            && last > self.source.version
        {
            bail!(
                InvalidArgument,
                "{target} has version {last} already, and a replica never goes back. Read it with VERSION AS OF."
            );
        }
        let common = match last {
            Some(last) if last == newest.version => Some(newest.clone()),
            Some(last) => match log.list().await? {
                listing if set_aside.is_some() && listing.base(last).is_none() => None,
                listing => Some(Snapshot::load(log, &listing, last).await?),
            },
            None => None,
        };
        Ok(Standing { newest: Some(newest), common, set_aside, diverged, escapes })
    }

    async fn newest(&self, destination: &Destination) -> Result<Option<Snapshot>> {
        let (None, log) = (destination.table(), destination.log()) else {
            return Ok(destination.table().map(|table| table.snapshot.clone()));
        };
        // The replica has to use its source's names, and a file of that name and size would be trusted.
        if self.warehouse.storage.has_files(&log.root).await?
            && target::origin(log).await?.as_deref() != self.lender_of_names()
        {
            bail!(
                NonEmptyLocation,
                "{} holds the copies of another table. Choose an empty location.",
                log.root
            );
        }
        Snapshot::latest(log).await
    }

    /// The first of the replica's commits up to `last` that the source lacks.
    async fn first_own(&self, replica: &Log, last: Version, escapes: Escapes) -> Result<Option<Version>> {
        // A rival may have copied commits that the source got after this statement read it.
        let newest = match &self.request.source {
            CloneSource::Delta(table, _) if last > self.source.version => {
                self.request.open_table(self.warehouse, table).await?.snapshot
            }
            _ => self.source.clone(),
        };
        first_own(&newest, replica, last, escapes).await
    }

    pub(super) async fn diverged(&self, replica: &Log, version: Version) -> Error {
        let info = replica.commit_info(version).await.ok().flatten().unwrap_or_default();
        let theirs = self.source.log.commit_info(version).await;
        let is_unproven = version < self.source.version && matches!(theirs, Ok(None));
        let doubt = if is_unproven { ", or one that the source has cleaned up since" } else { "" };
        let step = if self.request.force { "stop its writers and run this again" } else { "add FORCE" };
        error!(
            ReplicaDiverged,
            "{} has diverged from {} at version {version}, where it has a commit of its own ({}){doubt}. To set its own commits \
             aside and follow the source again, {step}. Or make a new replica under another name.",
            self.request.target.table,
            self.request.source,
            info.text("operation").unwrap_or("with no operation")
        )
    }
}

pub(super) async fn first_own(
    source: &Snapshot,
    replica: &Log,
    last: Version,
    escapes: Escapes,
) -> Result<Option<Version>> {
    let (storage, paths) =
        (&replica.storage, ReplicaPaths { source: &source.log, replica: &replica.root, escapes });
    let (mut first_own, mut replicated) = (None, None);
    // Each commit was added on top of one that was equal, so the newest equal one vouches for all before it.
    for version in (0..=last).rev() {
        let theirs = if version <= source.version { paths.commit(version).await? } else { None };
        let file = replica.commit_file(version);
        let equal = match theirs {
            Some(theirs) => storage.holds(&file, &theirs).await? != Some(false),
            None if version > source.version => false,
            // The source has cleaned it up.
            None => {
                if replicated.is_none() {
                    replicated = Some(replica.replicated_through(&source.definition.metadata.id).await?);
                }
                replicated.flatten() >= Some(version) || storage.head(&file).await?.is_none()
            }
        };
        if equal {
            break;
        }
        first_own = Some(version);
    }
    Ok(first_own)
}
