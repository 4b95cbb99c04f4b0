//! The parallel, resumable, durable file copier.
//!
//! A copy gets its name only when all of its bytes are durable. So a file that has its name is whole, whatever
//! crashed, and a rerun needs no record of progress: it lists the destination and copies the rest.

mod disk;
mod pace;
mod progress;
mod remote;
mod sources;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

pub use self::progress::{Meter, Observer, Progress};
use self::sources::SourceSizes;
use crate::error::{Error, ErrorClass, Result, error};
use crate::storage::local::NewNames;
use crate::storage::{CONCURRENCY, Digest, Location, SpooledList, Storage, archived, missing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub from: Location,
    pub to: Location,
    /// What the log says. It does not say for deletion-vector files.
    pub size: Option<u64>,
}

impl Job {
    /// The fault that an error stands for, if the source is to blame.
    fn blame(&self, error: Error) -> Result<Result<u64, Fault>> {
        match error.class() {
            ErrorClass::FileNotFound => Ok(Err(Fault::Missing(self.from.clone()))),
            ErrorClass::FileArchived => Ok(Err(Fault::Archived(self.from.clone()))),
            _ => Err(error),
        }
    }

    /// The size of the source, if it is the one that the log says.
    fn check_size(&self, found: u64) -> Result<u64, Fault> {
        match self.size {
            Some(expected) if expected != found => {
                Err(Fault::WrongSize { file: self.from.clone(), expected, found })
            }
            _ => Ok(found),
        }
    }
}

/// The files that a destination holds already.
#[derive(Debug, Default)]
pub struct Inventory {
    sizes: HashMap<Digest, u64>,
    temporary: Vec<Location>,
}

impl Inventory {
    pub async fn take(storage: &Storage, root: &Location) -> Result<Self> {
        let mut inventory = Self::default();
        let mut files = storage.list(root, "");
        while let Some(file) = files.try_next().await? {
            if file.is_temporary() {
                inventory.temporary.push(file.location);
            } else {
                inventory.sizes.insert(Digest::of(&file.location), file.size);
            }
        }
        Ok(inventory)
    }

    /// Asks about a few files by name, where a listing would grow with the table.
    async fn probe(storage: &Storage, files: Vec<Location>) -> Result<Self> {
        let heads = futures::stream::iter(files).map(|file| async move { storage.head(&file).await });
        let found: Vec<_> = heads.buffer_unordered(CONCURRENCY).try_collect().await?;
        let sizes = found.into_iter().flatten().map(|file| (Digest::of(&file.location), file.size)).collect();
        Ok(Self { sizes, temporary: Vec::new() })
    }

    pub fn size(&self, file: &Location) -> Option<u64> {
        self.sizes.get(&Digest::of(file)).copied()
    }

    pub fn holds(&self, file: &Location, size: Option<u64>) -> bool {
        self.size(file).is_some_and(|held| size.is_none_or(|size| size == held))
    }

    /// Whether a copy is done. An unfinished one in Azure leaves an empty blob.
    pub(crate) fn has_whole(&self, file: &Location, size: Option<u64>) -> bool {
        self.size(file).is_some_and(|held| size.map_or(held > 0, |size| size == held))
    }

    /// Deletes the part-written files that an interrupted run left. They are only litter, so this may fail.
    pub(crate) async fn sweep(&mut self, storage: &Storage) {
        _ = storage.delete(std::mem::take(&mut self.temporary)).await;
    }
}

/// Other machines that can take over a copy.
#[async_trait::async_trait]
pub trait Delegate: std::fmt::Debug + Send + Sync {
    /// Whether a copy of this size is worth handing over.
    fn takes(&self, copy: Tally) -> bool;

    /// When this returns, every copy is durable and `storage` shows it. `total` is the tally of `jobs`.
    async fn copy(
        &self,
        storage: &Storage,
        jobs: &SpooledList<Job>,
        total: Tally,
        meter: &Meter,
        on_fault: OnFault,
    ) -> Result<Copied>;
}

/// What to copy. Each destination is copied once, however often it is asked for.
#[derive(Debug, Default)]
pub struct CopyPlan {
    jobs: SpooledList<Job>,
    destinations: HashSet<Digest>,
    wanted: Tally,
    in_place: Tally,
    between_disks: bool,
    delegate: Option<Arc<dyn Delegate>>,
    new_names: NewNames,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn count(&mut self, bytes: u64) {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// A source that cannot be copied. Whether that matters is for the caller to say.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    Missing(Location),
    Archived(Location),
    WrongSize { file: Location, expected: u64, found: u64 },
}

impl Fault {
    pub fn file(&self) -> &Location {
        match self {
            Self::Missing(file) | Self::Archived(file) | Self::WrongSize { file, .. } => file,
        }
    }

    pub fn error(&self) -> Error {
        match self {
            Self::Missing(file) => missing(file),
            Self::Archived(file) => archived(file),
            Self::WrongSize { file, expected, found } => {
                error!(DamagedFile, "The file {file} has {found} bytes, but the table's log says {expected}.")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFault {
    Fail,
    Report,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Copied {
    #[serde(flatten)]
    pub tally: Tally,
    pub faults: Vec<Fault>,
}

impl Copied {
    pub fn archived(&self) -> impl Iterator<Item = Location> {
        self.faults
            .iter()
            .filter(|fault| matches!(fault, Fault::Archived(_)))
            .map(|fault| fault.file().clone())
    }

    fn record(&mut self, outcome: Result<u64, Fault>, on_fault: OnFault) -> Result<()> {
        match outcome {
            Ok(bytes) => self.tally.count(bytes),
            Err(fault) if on_fault == OnFault::Fail => return Err(fault.error()),
            Err(fault) => self.faults.push(fault),
        }
        Ok(())
    }
}

impl CopyPlan {
    /// Plans a job unless `inventory` shows that it is done, and says whether it did.
    pub fn add(&mut self, job: &Job, inventory: &Inventory) -> Result<bool> {
        if !self.destinations.insert(Digest::of(&job.to)) {
            return Ok(false);
        }
        self.wanted.count(job.size.unwrap_or(0));
        // An interrupted run may have given a file its name, and not made that durable.
        self.new_names.note(&job.to);
        if inventory.has_whole(&job.to, job.size) {
            self.in_place.count(job.size.unwrap_or(0));
            return Ok(false);
        }
        let local = job.from.is_local() && job.to.is_local();
        self.between_disks = local && (self.between_disks || self.jobs.is_empty());
        self.jobs.push(job).map(|()| true)
    }

    pub(crate) fn offered_to(self, delegate: Option<Arc<dyn Delegate>>) -> Self {
        Self { delegate, ..self }
    }

    /// What [`Self::run`] would copy, and the faults that it would meet. It only looks at the sources.
    pub async fn inspect(&self, storage: &Storage) -> Result<Copied> {
        let sizes = &SourceSizes::list(self.jobs.iter(), |folder| storage.list_readable(folder)).await?;
        let look = |job: Result<Job>| async move {
            let job = job?;
            let size = match sizes.of(&job.from) {
                Some(size) => Ok(Some(size)),
                None => storage.head_readable(&job.from).await.map(|file| file.map(|file| file.size)),
            };
            match size.and_then(|size| size.ok_or_else(|| missing(&job.from))) {
                Ok(size) => Ok(job.check_size(size)),
                Err(error) => job.blame(error),
            }
        };
        let (mut outcomes, mut found) =
            (futures::stream::iter(self.jobs.iter()).map(look).buffered(CONCURRENCY), Copied::default());
        while let Some(outcome) = outcomes.try_next().await? {
            found.record(outcome, OnFault::Report)?;
        }
        Ok(found)
    }

    /// When this returns, every copy is durable.
    #[tracing::instrument(name = "copy", skip_all, fields(files = self.wanted.files, bytes = self.wanted.bytes))]
    pub async fn run(self, storage: &Storage, meter: &Meter, on_fault: OnFault) -> Result<Copied> {
        if self.wanted.files == 0 {
            return Ok(Copied::default());
        }
        // Neither the disk's copier nor a cluster asks `storage`.
        if storage.is_confined() || storage.routes().guard.is_some() {
            for job in self.jobs.iter() {
                let Job { from, to, size: _ } = job?;
                storage.check_readable(&from).and(storage.check_writable(&to))?;
            }
        }
        meter.expect(self.wanted.files, self.wanted.bytes);
        meter.advance(self.in_place.files, self.in_place.bytes);
        let left = Tally {
            files: self.wanted.files - self.in_place.files,
            bytes: self.wanted.bytes - self.in_place.bytes,
        };
        let copied = if let Some(delegate) = self.delegate.filter(|delegate| delegate.takes(left)) {
            delegate.copy(storage, &self.jobs, left, meter, on_fault).await?
        } else if self.between_disks {
            disk::copy(self.jobs.iter(), meter, on_fault).await?
        } else {
            remote::copy(storage, &self.jobs, meter, on_fault).await?
        };
        self.new_names.sync().await.map(|()| copied)
    }
}

/// Copies a few files unless they are there already.
pub async fn copy_missing(
    storage: &Storage,
    jobs: &[Job],
    meter: &Meter,
    on_fault: OnFault,
) -> Result<Copied> {
    let inventory = Inventory::probe(storage, jobs.iter().map(|job| job.to.clone()).collect()).await?;
    let mut plan = CopyPlan::default();
    for job in jobs {
        plan.add(job, &inventory)?;
    }
    plan.run(storage, meter, on_fault).await
}
