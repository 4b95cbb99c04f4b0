//! One process's client of a simulated bucket. File times come from the simulated clock.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::clock::Millis;
use lakeshift_core::delta::{LogFileKind, Version};
use lakeshift_core::storage::Location;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::link::{Call, Link};
use super::model::{StatementId, is_fence};
use super::world::State;

#[derive(Clone)]
pub(super) struct File {
    bytes: Bytes,
    modified: Millis,
}

/// Has the store or the catalog act as if the core had a fault, to show that the simulation would find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sabotage {
    /// A fence replaces a commit that took its version first.
    UnconditionalFence,
    /// A move copies no data file after its fence.
    SkippedTail,
    /// The catalog and the store forget each hold, pin or deleter as soon as it is recorded.
    IgnoredHolds,
    IgnoredPins,
    IgnoredDeleters,
    /// The store alone forgets all three.
    IgnoredMarkers,
}

#[derive(Clone, Debug)]
pub(super) struct Bucket {
    pub link: Arc<Link>,
    pub root: Location,
}

fn in_log(file: &Location) -> bool {
    file.parent().name() == "_delta_log"
}

pub(super) fn is_data(file: &Location) -> bool {
    !in_log(file) && file.name().ends_with(".parquet")
}

pub(super) fn commit_version(file: &Location) -> Option<Version> {
    let (version, kind) = LogFileKind::of(file.name())?;
    (in_log(file) && kind == LogFileKind::Commit).then_some(version)
}

fn meta(location: &Location, file: &File) -> ObjectMeta {
    ObjectMeta {
        location: location.object_path().unwrap(),
        last_modified: chrono::DateTime::from_timestamp_millis(file.modified).unwrap(),
        size: file.bytes.len() as u64,
        e_tag: None,
        version: None,
    }
}

impl State {
    fn read(&self, location: &Location) -> Result<File> {
        let missing = || Error::NotFound { path: location.to_string(), source: "no such key".into() };
        self.files.get(location).cloned().ok_or_else(missing)
    }

    fn write(&mut self, sender: StatementId, location: Location, bytes: Bytes, mode: &PutMode) -> Result<()> {
        let forgotten = match self.sabotage {
            Some(Sabotage::IgnoredHolds) => Some("hold-"),
            Some(Sabotage::IgnoredPins) => Some("pin-"),
            Some(Sabotage::IgnoredDeleters) => Some("deleter-"),
            Some(Sabotage::IgnoredMarkers) => Some(""),
            _ => None,
        };
        if location.parent().name() == "markers"
            && forgotten.is_some_and(|kind| location.name().starts_with(kind))
        {
            return Ok(());
        }
        let version = commit_version(&location);
        let conditional = *mode == PutMode::Create
            && !(self.sabotage == Some(Sabotage::UnconditionalFence) && is_fence(&bytes));
        if conditional && self.files.contains_key(&location) {
            return Err(Error::AlreadyExists { path: location.to_string(), source: "key exists".into() });
        }
        if is_data(&location) {
            if self.model.is_tail_copy(sender) {
                self.trace.count("move: file copied after the fence");
                if self.sabotage == Some(Sabotage::SkippedTail) {
                    return Ok(());
                }
            }
            self.data_writes.push(location.clone());
        }
        if let Some(version) = version {
            let root = location.parent().parent();
            let landed = self.model.land(sender, &root, version, &bytes, self.now, &mut self.trace);
            self.check(landed);
        }
        self.plant(location, bytes);
        Ok(())
    }

    /// Stores a file without telling the model.
    pub fn plant(&mut self, location: Location, bytes: impl Into<Bytes>) {
        if !self.ranks.contains_key(&location) {
            let rank = self.between(0..i64::MAX);
            self.ranks.insert(location.clone(), rank);
        }
        self.model.deleted.remove(&location);
        self.files.insert(location, File { bytes: bytes.into(), modified: self.now });
    }

    /// The files below `folder` that sort after `offset` and come after `cursor`, perhaps not all of them.
    fn page(&mut self, folder: &Location, offset: &Location, cursor: Option<Cursor>) -> Page {
        let (start, end) = (folder.child(""), folder.child("\u{10ffff}"));
        let place = |location: &Location| (in_log(location).then(|| location.clone()), self.ranks[location]);
        let files = self.files.range(start..end).filter(|(location, _)| *location > offset);
        let mut files: Vec<_> = files
            .map(|(location, file)| (Some(place(location)), meta(location, file)))
            .filter(|(place, _)| *place > cursor)
            .collect();
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let mut next = None;
        if cursor.is_none() && files.len() > 1 && self.chance(0.25) {
            files.truncate(self.between(1..files.len() as i64) as usize);
            next = files.last().and_then(|(place, _)| place.clone());
        }
        (files.into_iter().map(|(_, meta)| meta).collect(), next)
    }
}

type Cursor = (Option<Location>, i64);
type Page = (Vec<ObjectMeta>, Option<Cursor>);

impl Bucket {
    fn locate(&self, path: &Path) -> Location {
        self.root.with_key(path.to_string())
    }

    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        what: String,
        effect: impl FnOnce(&mut State, StatementId) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let broken = || Err(Error::Generic { store: "simulated", source: "the connection broke".into() });
        self.link.call(call, what, effect).await.unwrap_or_else(broken)
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}

#[async_trait::async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let (file, bytes) = (self.locate(path), Bytes::from(payload));
        let call = match commit_version(&file) {
            Some(_) if is_fence(&bytes) => Call::Fence,
            Some(_) => Call::Decisive,
            None => Call::Write,
        };
        let what = format!("put {file}");
        self.call(call, what, move |state, sender| state.write(sender, file, bytes, &options.mode)).await?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let location = self.locate(path);
        let read = self.call(Call::Read, format!("get {location}"), move |state, _| {
            state.read(&location).map(|file| (meta(&location, &file), file.bytes))
        });
        let (meta, bytes) = read.await?;
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|error| Error::Generic { store: "simulated", source: error.into() })?;
        let part = bytes.slice(range.start as usize..range.end as usize);
        let payload = GetResultPayload::Stream(stream::iter([Ok(part)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        let (from, to) = (self.locate(from), self.locate(to));
        let copy = self.call(Call::Write, format!("copy to {to}"), move |state, sender| {
            let bytes = state.read(&from)?.bytes;
            state.write(sender, to, bytes, &PutMode::Overwrite)
        });
        copy.await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let bucket = self.clone();
        let delete = move |path: Path| {
            let (bucket, file) = (bucket.clone(), bucket.locate(&path));
            async move {
                let delete = bucket.call(Call::Decisive, format!("delete {file}"), move |state, sender| {
                    if state.files.remove(&file).is_some() {
                        state.model.lose_in_replica(sender, &file);
                        let lost = state.model.lose(sender, &file, state.now);
                        state.check(lost);
                    }
                    Ok(path)
                });
                delete.await
            }
        };
        let bucket = self.clone();
        let in_order = async move {
            let mut paths: Vec<_> = paths.try_collect().await?;
            let state = bucket.link.world.state();
            let rank = |file: Location| state.ranks.get(&file).copied().filter(|_| !in_log(&file));
            paths.sort_by_key(|path| rank(bucket.locate(path)));
            Ok::<_, Error>(stream::iter(paths).map(Ok))
        };
        stream::once(in_order).try_flatten().and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(prefix, &Path::default())
    }

    /// Comes in pages, so it is not atomic.
    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let listing = (self.clone(), self.locate(prefix.unwrap()), self.locate(offset));
        let pages = stream::try_unfold(Some(None), move |cursor| {
            let (bucket, folder, offset) = listing.clone();
            async move {
                let Some(cursor) = cursor else { return Ok::<_, Error>(None) };
                let what = format!("list {folder}");
                let page = move |state: &mut State, _| Ok(state.page(&folder, &offset, cursor));
                let (files, next) = bucket.call(Call::Read, what, page).await?;
                Ok(Some((stream::iter(files).map(Ok), next.map(Some))))
            }
        });
        pages.try_flatten().boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(Error::NotSupported { source: "simulated files are small".into() })
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(Error::NotSupported { source: "the core lists without a delimiter".into() })
    }
}
