//! How far a copy has come.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt};

use crate::storage::ByteStream;

/// The state of the copy that a clone or a move is making.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Files that are in place, among them those that an interrupted run had finished.
    pub files_done: u64,
    /// Files in all. It grows when a move finds new commits.
    pub files_total: u64,
    /// Bytes that are in place.
    pub bytes_done: u64,
    /// Bytes in all.
    pub bytes_total: u64,
}

/// Told of each step, from any thread.
#[derive(Clone)]
pub struct Observer(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

/// One statement's progress, shared by its workers.
#[derive(Clone, Debug, Default)]
pub struct Meter {
    progress: Arc<Mutex<Progress>>,
    observer: Option<Observer>,
}

impl Meter {
    pub fn new(observer: Option<Observer>) -> Self {
        Self { progress: Arc::default(), observer }
    }

    pub fn progress(&self) -> Progress {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An observer for one of several copies that have meters of their own. This meter then shows their sum.
    pub fn part(&self) -> Observer {
        let (whole, counted) = (self.clone(), Mutex::new(Progress::default()));
        Observer(Arc::new(move |now| {
            whole.update(|sum| {
                let before =
                    std::mem::replace(&mut *counted.lock().unwrap_or_else(PoisonError::into_inner), now);
                sum.files_done = sum.files_done - before.files_done + now.files_done;
                sum.files_total = sum.files_total - before.files_total + now.files_total;
                sum.bytes_done = sum.bytes_done - before.bytes_done + now.bytes_done;
                sum.bytes_total = sum.bytes_total - before.bytes_total + now.bytes_total;
            });
        }))
    }

    pub(super) fn expect(&self, files: u64, bytes: u64) {
        self.update(|progress| {
            progress.files_total += files;
            progress.bytes_total += bytes;
        });
    }

    pub fn advance(&self, files: u64, bytes: u64) {
        self.update(|progress| {
            progress.files_done += files;
            progress.bytes_done += bytes;
        });
    }

    pub(super) fn file(&self, size: u64) -> FileGauge {
        FileGauge { meter: self.clone(), size, counted: Arc::default() }
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut progress);
        if let Some(Observer(observer)) = &self.observer {
            observer(*progress);
        }
    }
}

/// One file's share of a meter. Each byte counts once, however often the file's copy starts again.
#[derive(Clone)]
pub(super) struct FileGauge {
    meter: Meter,
    size: u64,
    counted: Arc<AtomicU64>,
}

impl FileGauge {
    /// Counts the file's bytes as they pass.
    pub fn follow(&self, bytes: ByteStream) -> ByteStream {
        let (gauge, mut position) = (self.clone(), 0);
        let count = move |chunk: &bytes::Bytes| {
            position += chunk.len() as u64;
            gauge.meter.advance(0, gauge.reach(position));
        };
        bytes.inspect_ok(count).boxed()
    }

    pub fn finish(self) {
        self.meter.advance(1, self.reach(self.size));
    }

    /// Returns how many of the bytes before `position` had not been counted.
    fn reach(&self, position: u64) -> u64 {
        let position = position.min(self.size);
        position.saturating_sub(self.counted.fetch_max(position, Ordering::Relaxed))
    }
}
