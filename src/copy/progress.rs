//! How far a copy has come.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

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
pub(crate) struct Observer(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

/// One statement's progress, shared by its workers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter {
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

    pub(super) fn expect(&self, files: u64, bytes: u64) {
        self.update(|progress| {
            progress.files_total += files;
            progress.bytes_total += bytes;
        });
    }

    pub(super) fn advance(&self, files: u64, bytes: u64) {
        self.update(|progress| {
            progress.files_done += files;
            progress.bytes_done += bytes;
        });
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut progress);
        if let Some(Observer(observer)) = &self.observer {
            observer(*progress);
        }
    }
}
