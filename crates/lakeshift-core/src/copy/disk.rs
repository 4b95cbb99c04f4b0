//! Copies between local disks, in the kernel, with one barrier for many files.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use futures::StreamExt;

use super::{Copied, Fault, Job, Meter, OnFault};
use crate::error::{Result, error};
use crate::storage::local::{HAS_BARRIER, if_exists, sync_contents};
use crate::storage::{Location, Temporary, blocking, failure};

/// A worker copies a batch before it turns to the barrier.
const BATCH_FILES: usize = 256;
const BATCH_BYTES: u64 = 64 << 20;

/// A worker waits for the disk once this many batches do, which bounds what a crash makes a rerun copy again.
const MOST_WAITING_BATCHES: usize = 8;

/// How much is copied between looks at the stop flag and reports of progress.
const STRIDE: u64 = 16 << 20;

/// Smaller pieces are better written together, by the barrier.
const FEWEST_EARLY_BYTES: u64 = 1 << 20;

/// Tells the workers to stop when the statement fails or is dropped.
struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(super) async fn copy(
    mut jobs: impl Iterator<Item = Result<Job>> + Send,
    meter: &Meter,
    on_fault: OnFault,
) -> Result<Copied> {
    let stop = StopOnDrop(Arc::default());
    // A worker mostly waits for the disk, so there are more of them than cores.
    let workers = std::thread::available_parallelism().map_or(4, |cores| (cores.get() * 2).clamp(4, 32));
    let barrier = Barrier::default();
    let worker = Arc::new(Worker { meter: meter.clone(), stop: stop.0.clone(), on_fault, barrier });
    let going = || !stop.0.load(Ordering::Relaxed);
    let batches = std::iter::from_fn(|| going().then(|| next_batch(&mut jobs).transpose()).flatten());
    let mut results = futures::stream::iter(batches)
        .map(|batch| on_thread(worker.clone(), move |worker| worker.copy_batch(&batch?)))
        .buffer_unordered(workers);
    let mut all = Ok(Copied::default());
    // Waiting for every worker means that no temporary file is left when an error is seen.
    while let Some(result) = results.next().await {
        all = all.and_then(|mut all| {
            let batch = result?;
            all.tally += batch.tally;
            all.faults.extend(batch.faults);
            Ok(all)
        });
        stop.0.store(all.is_err(), Ordering::Relaxed);
    }
    let published = on_thread(worker.clone(), |worker| worker.barrier.publish(Vec::new(), true)).await;
    all.and_then(|all| published.map(|()| all))
}

async fn on_thread<T: Send + 'static>(
    worker: Arc<Worker>,
    work: impl FnOnce(&Worker) -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking(move || Ok(work(&worker))).await.map_err(|error| error!(Internal, "{error}"))?
}

fn next_batch(jobs: &mut impl Iterator<Item = Result<Job>>) -> Result<Option<Vec<Job>>> {
    let (mut batch, mut bytes) = (Vec::new(), 0_u64);
    while batch.len() < BATCH_FILES && bytes < BATCH_BYTES {
        let Some(job) = jobs.next().transpose()? else { break };
        bytes = bytes.saturating_add(job.size.unwrap_or(0));
        batch.push(job);
    }
    Ok(Some(batch).filter(|batch| !batch.is_empty()))
}

struct Worker {
    meter: Meter,
    stop: Arc<AtomicBool>,
    on_fault: OnFault,
    barrier: Barrier,
}

impl Worker {
    fn copy_batch(&self, batch: &[Job]) -> Result<Copied> {
        let (mut copied, mut staged) = (Copied::default(), Vec::new());
        let outcome = batch.iter().try_for_each(|job| {
            let outcome = self
                .stage(job, &mut staged)
                .map_err(|error| failure(&format!("copy {} to", job.from), &job.to, error))?;
            copied.record(outcome, self.on_fault)
        });
        // What was copied before a failure is kept for the rerun.
        let published = self.barrier.publish(staged, outcome.is_err());
        outcome.and(published).map(|()| copied)
    }

    fn stage(&self, job: &Job, staged: &mut Vec<Staged>) -> io::Result<Result<u64, Fault>> {
        let (Some(from), Some(to)) = (job.from.local_path(), job.to.local_path()) else {
            return Err(ErrorKind::Unsupported.into());
        };
        self.carry_on()?;
        let source = if_exists(File::open(from))?;
        let checked = match &source {
            Some(source) => job.check_size(source.metadata()?.len()),
            None => Err(Fault::Missing(job.from.clone())),
        };
        let (Some(mut source), &Ok(size)) = (source, &checked) else {
            self.meter.advance(1, job.size.unwrap_or(0));
            return Ok(checked);
        };
        let (temporary, target) = Temporary::unnamed_beside(&to)?;
        let mut left = size;
        while left > 0 {
            self.carry_on()?;
            // `io::copy` uses `copy_file_range`, which makes a reflink where the file system can.
            let count = io::copy(&mut (&mut source).take(left.min(STRIDE)), &mut &*target)?;
            if count == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the source shrank during the copy"));
            }
            start_write_back(&target, size - left, count);
            left -= count;
            self.meter.advance(0, if job.size.is_some() { count } else { 0 });
        }
        self.meter.advance(1, 0);
        staged.push(Staged { temporary, path: to, location: job.to.clone() });
        Ok(Ok(size))
    }

    fn carry_on(&self) -> io::Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(io::Error::other("the copy was stopped")) } else { Ok(()) }
    }
}

/// Has the disk write while the rest is copied, so that the barrier finds little left to do.
fn start_write_back(file: &File, offset: u64, length: u64) {
    // Linux answers this advice by writing the dirty pages, and does not wait for that.
    #[cfg(target_os = "linux")]
    if length >= FEWEST_EARLY_BYTES {
        _ = rustix::fs::fadvise(file, offset, length.try_into().ok(), rustix::fs::Advice::DontNeed);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, length < FEWEST_EARLY_BYTES);
}

/// A whole copy that is not durable yet.
struct Staged {
    temporary: Temporary,
    path: PathBuf,
    location: Location,
}

/// Gives copies their names. Bytes come first: after a power cut, a name must never lead to bytes that did not reach
/// the disk.
///
/// If every worker waited for the disk, the cores and the disk would take turns at being idle. So one waits, for all
/// the batches that are ready, and the others go on copying.
#[derive(Default)]
struct Barrier {
    waiting: Mutex<Vec<Vec<Staged>>>,
    turn: Mutex<()>,
}

impl Barrier {
    /// Unless it is `urgent`, the batch may be left to a later call.
    fn publish(&self, batch: Vec<Staged>, urgent: bool) -> Result<()> {
        let waiting = || self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting().push(batch);
        let turn = if !HAS_BARRIER {
            // Files that are synced one by one are best synced by all workers at once.
            None
        } else if urgent || waiting().len() >= MOST_WAITING_BATCHES {
            self.turn.lock().ok()
        } else {
            let Ok(turn) = self.turn.try_lock() else { return Ok(()) };
            Some(turn)
        };
        let copies: Vec<_> = waiting().drain(..).flatten().collect();
        let Some(first) = copies.first() else { return Ok(()) };
        sync_contents(&copies.iter().map(|copy| copy.temporary.path()).collect::<Vec<_>>())
            .map_err(|error| failure("sync the copies beside", &first.location, error))?;
        drop(turn);
        copies.into_iter().try_for_each(|Staged { temporary, path, location }| {
            temporary.rename(&path).map_err(|error| failure("write", &location, error))
        })
    }
}
