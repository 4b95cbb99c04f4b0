//! Copies to, from and between object stores: on the server if it can, else streamed in bounded memory.

use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectStoreExt, PutPayloadMut, WriteMultipart};
use tokio::sync::Semaphore;

use super::pace::Pace;
use super::progress::FileGauge;
use super::sources::SourceSizes;
use super::{Copied, Fault, Job, Meter, OnFault};
use crate::error::{Result, error};
use crate::storage::{
    ByteStream, CONCURRENCY, FileInfo, Location, Relayed, SpooledList, Storage, Temporary, blocking, failure,
};

const PART_SIZE: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 2;

/// Files above one part are streamed a few at a time, since each holds several parts in memory.
const LARGE_STREAMS: usize = 8;

/// A copy that the server makes costs this machine only a connection.
const SERVER_COPIES: usize = 128;

/// Up to this size, all files take a server about the same time.
const LARGEST_PACED: u64 = 1 << 20;

/// After this many refusals in a row, the server is asked for only one copy in this many.
const REFUSALS: u32 = 16;

/// On top of the client's own retries, which cannot restart an upload whose source broke off.
const ATTEMPTS: u32 = 3;

/// What the jobs of one copy share.
struct Shared<'a> {
    storage: &'a Storage,
    sizes: SourceSizes,
    streams: Semaphore,
    large_streams: Semaphore,
    small_copies: Pace,
    server_copies: Refusals,
    relays: Refusals,
}

/// How often the server has refused one way to copy, since that last worked.
#[derive(Default)]
struct Refusals(AtomicU32);

impl Refusals {
    fn is_worth_asking(&self) -> bool {
        self.0.load(Ordering::Relaxed) < REFUSALS
            || self.0.fetch_add(1, Ordering::Relaxed).is_multiple_of(REFUSALS)
    }

    fn note(&self, has_worked: bool) {
        let next = |count| Some(if has_worked { 0 } else { count + u32::from(count < REFUSALS) });
        _ = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next);
    }
}

pub(super) async fn copy(
    storage: &Storage,
    jobs: &SpooledList<Job>,
    meter: &Meter,
    on_fault: OnFault,
) -> Result<Copied> {
    let (streams, large_streams) = (Semaphore::new(CONCURRENCY), Semaphore::new(LARGE_STREAMS));
    let sizes = SourceSizes::list(jobs.iter(), |folder| storage.list(folder, "")).await?;
    let (small_copies, (server_copies, relays)) = (Pace::new(SERVER_COPIES), Default::default());
    let shared = &Shared { storage, sizes, streams, large_streams, small_copies, server_copies, relays };
    let mut outcomes = futures::stream::iter(jobs.iter())
        .map(|job| async move {
            let job = job?;
            let gauge = meter.file(job.size.unwrap_or(0));
            let outcome = copy_with_retries(shared, &job, &gauge).await?;
            gauge.finish();
            Ok::<_, crate::error::Error>(outcome)
        })
        .buffer_unordered(SERVER_COPIES);
    let mut copied = Copied::default();
    while let Some(outcome) = outcomes.try_next().await? {
        copied.record(outcome, on_fault)?;
    }
    Ok(copied)
}

async fn copy_with_retries(shared: &Shared<'_>, job: &Job, gauge: &FileGauge) -> Result<Result<u64, Fault>> {
    let mut attempt = 1;
    loop {
        match copy_once(shared, job, gauge).await {
            Err(error) if error.is_retryable() && attempt < ATTEMPTS => {
                tokio::time::sleep(Duration::from_millis(100 << attempt)).await;
                attempt += 1;
            }
            outcome => return outcome.or_else(|error| job.blame(error)),
        }
    }
}

async fn copy_once(shared: &Shared<'_>, job: &Job, gauge: &FileGauge) -> Result<Result<u64, Fault>> {
    let Shared { storage, sizes, streams, large_streams, small_copies, server_copies, relays } = shared;
    let missing = || crate::storage::missing(&job.from);
    if !job.from.is_local() && !job.to.is_local() && server_copies.is_worth_asking() {
        let source = match sizes.of(&job.from) {
            Some(size) => FileInfo { location: job.from.clone(), size, modified: 0 },
            None => storage.head(&job.from).await?.ok_or_else(missing)?,
        };
        if let Err(fault) = job.check_size(source.size) {
            return Ok(Err(fault));
        }
        let copy = Box::pin(storage.copy_on_server(&source, &job.to));
        let is_copied =
            if source.size <= LARGEST_PACED { small_copies.run(copy).await? } else { copy.await? };
        server_copies.note(is_copied);
        if is_copied {
            return Ok(Ok(source.size));
        }
    }
    let _permit = match job.size {
        Some(size) if size > PART_SIZE => large_streams.acquire().await.ok(),
        _ => streams.acquire().await.ok(),
    };
    let mut source = storage.open_unchecked(&job.from).await?.ok_or_else(missing)?;
    let size = source.file.size;
    if let Err(fault) = job.check_size(size) {
        return Ok(Err(fault));
    }
    source.bytes = exactly(size, gauge.follow(source.bytes), job.from.clone());
    if storage.can_relay(&source, &job.to)? && relays.is_worth_asking() {
        let relayed = Box::pin(storage.relay(source, &job.to)).await?;
        relays.note(matches!(relayed, Relayed::Done));
        let Relayed::Refused(again) = relayed else { return Ok(Ok(size)) };
        source = *again;
    }
    match job.to.local_path() {
        Some(path) => download(source.checked(), path, &job.to).await?,
        None => upload(storage, source.checked(), size, &job.to).await?,
    }
    Ok(Ok(size))
}

/// Ends with an error unless the stream had `size` bytes, so that a short read is never published.
fn exactly(size: u64, bytes: ByteStream, source: Location) -> ByteStream {
    let counted =
        futures::stream::try_unfold((bytes, 0, source), move |(mut bytes, seen, source)| async move {
            match bytes.try_next().await? {
                Some(chunk) => Ok(Some((chunk.clone(), (bytes, seen + chunk.len() as u64, source)))),
                None if seen == size => Ok(None),
                None => Err(error!(Storage, "Cannot read {source}: it ended after {seen} of {size} bytes.")),
            }
        });
    counted.boxed()
}

async fn download(mut bytes: ByteStream, path: std::path::PathBuf, to: &Location) -> Result<()> {
    let failed = |error| failure("write", to, error);
    let beside = path.clone();
    let (temporary, mut file) = blocking(move || Temporary::beside(&beside)).await.map_err(failed)?;
    while let Some(chunk) = bytes.try_next().await? {
        file = blocking(move || file.write_all(&chunk).map(|()| file)).await.map_err(failed)?;
    }
    let publish = blocking(move || {
        file.sync_all()?;
        temporary.rename(&path)
    });
    publish.await.map_err(failed)
}

async fn upload(storage: &Storage, mut bytes: ByteStream, size: u64, to: &Location) -> Result<()> {
    let (store, path) = (storage.store(to)?, to.object_path()?);
    let failed = |error| failure("write", to, error);
    if size <= PART_SIZE {
        let mut payload = PutPayloadMut::new();
        while let Some(chunk) = bytes.try_next().await? {
            payload.push(chunk);
        }
        return store.put(&path, payload.freeze()).await.map(drop).map_err(failed);
    }
    let part_size = PART_SIZE.max(size.div_ceil(MOST_PARTS)) as usize;
    let mut parts =
        WriteMultipart::new_with_chunk_size(store.put_multipart(&path).await.map_err(failed)?, part_size);
    let sent = async {
        while let Some(chunk) = bytes.try_next().await? {
            parts.wait_for_capacity(PARTS_IN_FLIGHT).await.map_err(failed)?;
            parts.put(chunk);
        }
        Ok(())
    };
    match sent.await {
        Ok(()) => parts.finish().await.map(drop).map_err(failed),
        Err(error) => {
            _ = parts.abort().await;
            Err(error)
        }
    }
}
