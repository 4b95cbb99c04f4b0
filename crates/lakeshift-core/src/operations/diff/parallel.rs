//! Reads several files at once, on as many cores.

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

use crate::error::{Result, error};

/// Enough to hide a store's latency.
const FILES_AT_ONCE: usize = 8;

/// The items of all streams, in no order. Each stream is a task of its own, which ends when nobody listens.
pub(in crate::operations) fn read_in_parallel<T: Send + 'static>(
    files: impl Iterator<Item = BoxStream<'static, Result<T>>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let start = |file: BoxStream<'static, Result<T>>| {
        let (sender, items) = mpsc::channel(1);
        let task = tokio::spawn(file.map(Ok).forward(sender));
        // A task that was cut off must not pass for a short file.
        let failure = async {
            task.await.err().map(|cause| Err(error!(Internal, "A file was not read to its end: {cause}.")))
        };
        items.chain(stream::once(failure).filter_map(std::future::ready)).boxed()
    };
    stream::iter(files).map(start).flatten_unordered(FILES_AT_ONCE).boxed()
}
