//! Runs async work on a thread of its own, while Python's thread waits without the GIL and looks out for signals.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::Duration;

use futures::channel::oneshot;
use futures::{Stream, StreamExt};
use lakeshift::ErrorClass;
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::error::{raise, refuse};
use crate::warnings;

/// Planning recurses deeper than a Python thread has room for. Only the pages that are touched cost memory.
const STACK: usize = 256 << 20;
const PAUSE: Duration = Duration::from_millis(50);

/// With the id of the process that started it.
static RUNTIME: OnceLock<(u32, Runtime)> = OnceLock::new();

/// A forked child has none of the runtime's threads, and SQLite there would believe that it holds its parent's locks. So
/// a new connection would be no safer than an inherited one.
fn runtime() -> lakeshift::Result<&'static Runtime> {
    match RUNTIME.get() {
        Some((process, runtime)) if *process == std::process::id() => Ok(runtime),
        _ => Err(ErrorClass::Unsupported
            .error(
                "This process was forked from one that had connected to lakeshift, and cannot use it. Start processes \
                 with multiprocessing's \"spawn\" or \"forkserver\" method, or connect only after the fork.",
            )
            .into()),
    }
}

/// Needs the GIL, so that no other thread can fork or start a second one meanwhile.
pub fn start(_: Python<'_>) -> PyResult<()> {
    if RUNTIME.get().is_none() {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK / 4).enable_all().build()?;
        _ = RUNTIME.set((std::process::id(), runtime));
        warnings::install();
    }
    Ok(())
}

/// A value that is dropped within the runtime, and never in a forked child, where its locks may be held for good.
pub struct Owned<T>(Option<T>);

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> lakeshift::Result<&T> {
        runtime()?;
        Ok(self
            .0
            .as_ref()
            .ok_or_else(|| ErrorClass::InvalidArgument.error("This lake is closed. Connect again."))?)
    }

    /// Leaves this one closed.
    pub fn take(&mut self) -> Self {
        Self(self.0.take())
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        match runtime().map(Runtime::enter) {
            Ok(_within) => self.0 = None,
            Err(_) => std::mem::forget(self.0.take()),
        }
    }
}

/// Gives the items of a stream one by one. Dropping it drops the stream.
pub struct Worker<T>(Owned<Thread<T>>);

struct Thread<T> {
    items: Receiver<lakeshift::Result<T>>,
    cancel: Option<oneshot::Sender<()>>,
    handle: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    pub fn start(
        stream: impl Stream<Item = lakeshift::Result<T>> + Send + 'static,
    ) -> lakeshift::Result<Self> {
        let (runtime, (sender, items), (cancel, cancelled)) =
            (runtime()?, mpsc::sync_channel(1), oneshot::channel());
        let mut stream = stream.take_until(cancelled).boxed();
        let work = move || {
            let _within = runtime.enter();
            while runtime.block_on(stream.next()).is_some_and(|item| sender.send(item).is_ok()) {}
            // Whoever sees the channel close takes the work for over.
            drop(stream);
        };
        let handle = std::thread::Builder::new().stack_size(STACK).spawn(work);
        let handle = handle
            .map_err(|error| ErrorClass::Internal.error(format_args!("Cannot start a thread: {error}.")))?;
        Ok(Self(Owned::new(Thread { items, cancel: Some(cancel), handle: Some(handle) })))
    }

    /// For a thread that is not Python's.
    pub fn next_blocking(&mut self) -> lakeshift::Result<Option<T>> {
        loop {
            if let Poll::Ready(item) = self.wait() {
                return item;
            }
        }
    }

    /// Calls `meanwhile` now and then. If that or a signal's handler raises, the work has stopped by the time this returns.
    pub fn next(
        &mut self,
        py: Python<'_>,
        mut meanwhile: impl FnMut() -> PyResult<()>,
    ) -> PyResult<lakeshift::Result<Option<T>>> {
        loop {
            let item = py.detach(|| self.wait());
            if let Err(error) = warnings::log(py).and_then(|()| py.check_signals()).and_then(|()| meanwhile())
            {
                self.stop(py)?;
                return Err(error);
            }
            if let Poll::Ready(item) = item {
                return Ok(item);
            }
        }
    }

    /// A second Ctrl-C does not wait.
    fn stop(&mut self, py: Python<'_>) -> PyResult<()> {
        self.0.0.iter_mut().for_each(|thread| thread.cancel = None);
        while !matches!(py.detach(|| self.wait()), Poll::Ready(Ok(None) | Err(_))) {
            py.check_signals()?;
        }
        Ok(())
    }

    fn wait(&mut self) -> Poll<lakeshift::Result<Option<T>>> {
        runtime()?;
        let Some(Thread { items, handle, .. }) = &mut self.0.0 else { return Poll::Ready(Ok(None)) };
        match items.recv_timeout(PAUSE) {
            Ok(item) => Poll::Ready(item.map(Some)),
            Err(RecvTimeoutError::Timeout) => Poll::Pending,
            // A panic closes the channel too, and must not pass for the end of the rows.
            Err(RecvTimeoutError::Disconnected) => Poll::Ready(match handle.take().map(JoinHandle::join) {
                Some(Err(_)) => {
                    Err(ErrorClass::Internal.error("The work ended in a panic. Please report it.").into())
                }
                _ => Ok(None),
            }),
        }
    }
}

/// Waits for `work`. See [`Worker::next`].
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = lakeshift::Result<T>> + Send + 'static,
    meanwhile: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    let done = Worker::start(futures::stream::once(work)).map_err(raise)?.next(py, meanwhile)?;
    done.map_err(raise)?.ok_or_else(|| refuse(ErrorClass::Internal, "The work ended without a result."))
}
