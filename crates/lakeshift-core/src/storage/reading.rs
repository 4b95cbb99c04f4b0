//! The bytes of one file, as a stream in bounded memory.

use std::io::{self, Read, Seek};
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::{GetOptions, GetRange, GetResult, GetResultPayload, ObjectMeta, ObjectStore};

use super::blocking;

const CHUNK: u64 = 1 << 20;

pub(super) fn stream(
    store: Arc<dyn ObjectStore>,
    opened: GetResult,
) -> BoxStream<'static, io::Result<Bytes>> {
    match opened.payload {
        GetResultPayload::File(file, _) => futures::stream::try_unfold(file, next_chunk).boxed(),
        GetResultPayload::Stream(body) => {
            let download = Download { store, object: opened.meta, body, started_at: 0, position: 0 };
            futures::stream::try_unfold(download, Download::next).map_err(io::Error::other).boxed()
        }
    }
}

async fn next_chunk(mut file: std::fs::File) -> io::Result<Option<(Bytes, std::fs::File)>> {
    blocking(move || {
        let left = file.metadata()?.len().saturating_sub(file.stream_position()?);
        let mut chunk = Vec::with_capacity(left.min(CHUNK) as usize);
        (&mut file).take(CHUNK).read_to_end(&mut chunk)?;
        Ok((!chunk.is_empty()).then(|| (Bytes::from(chunk), file)))
    })
    .await
}

/// The client gives a download three minutes in all, however well it is going. A large file on a slow link
/// needs longer, so this asks for the rest for as long as each request brings something.
struct Download {
    store: Arc<dyn ObjectStore>,
    object: ObjectMeta,
    body: BoxStream<'static, object_store::Result<Bytes>>,
    /// Where `body` began in the object.
    started_at: u64,
    position: u64,
}

impl Download {
    async fn next(mut self) -> object_store::Result<Option<(Bytes, Self)>> {
        loop {
            match self.body.try_next().await {
                Ok(Some(chunk)) => {
                    self.position += chunk.len() as u64;
                    return Ok(Some((chunk, self)));
                }
                Err(_) if self.can_resume() => {
                    // The tag keeps the halves of two different objects apart.
                    let rest = GetOptions {
                        range: Some(GetRange::Offset(self.position)),
                        if_match: self.object.e_tag.clone(),
                        ..GetOptions::default()
                    };
                    self.body = self.store.get_opts(&self.object.location, rest).await?.into_stream();
                    self.started_at = self.position;
                }
                end => return end.map(|_| None),
            }
        }
    }

    fn can_resume(&self) -> bool {
        self.started_at < self.position && self.position < self.object.size && self.object.e_tag.is_some()
    }
}
