//! Files on local disks and in object stores.
//!
//! Everything above this module sees one contract, which the tests check on each back end: a write is
//! atomic and durable when it returns, and of several [`Storage::create`] calls for one name, one wins.

pub mod aws;
mod checksum;
mod connection;
mod credential;
mod deleting;
mod digest;
mod failure;
mod folders;
pub mod hive_layout;
mod listing;
pub mod local;
mod location;
mod log_path;
mod reading;
mod relay;
mod router;
mod server_copy;
mod settings;
mod spool;
pub mod stores;
mod temporary;

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

pub(crate) use self::checksum::Unchecked;
pub use self::credential::{Credential, Guard, Route, Routes, Use};
pub use self::digest::Digest;
pub use self::failure::{archived, failure, keep_cause, redact};
pub(crate) use self::folders::Children;
pub use self::location::Location;
pub(crate) use self::location::{ALIASES, AZURE};
pub use self::log_path::LogPath;
pub(crate) use self::relay::Relayed;
pub use self::spool::{Spool, SpooledList};
pub use self::stores::Lender;
use self::stores::{Store, Stores};
pub use self::temporary::Temporary;
use crate::clock::{Millis, SECOND};
use crate::error::{Error, ErrorClass, Result, bail, error};

/// How many small requests one statement keeps in flight.
pub const CONCURRENCY: usize = 32;

const CREATE_ATTEMPTS: u32 = 5;

#[derive(Clone, Debug)]
pub struct FileInfo {
    pub location: Location,
    pub size: u64,
    pub modified: Millis,
}

impl FileInfo {
    fn new(store: &Location, meta: &ObjectMeta) -> Self {
        let location = store.with_key(meta.location.to_string());
        Self { location, size: meta.size, modified: meta.last_modified.timestamp_millis() }
    }

    /// Whether a second look has found the same file. Some stores give a time in seconds, and in milliseconds in a listing.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.size == other.size && (self.modified - other.modified).abs() < SECOND
    }

    /// Consoles and Hadoop stand in for a folder with an empty object, which a client may list without its slash.
    pub(crate) fn may_be_marker(&self) -> bool {
        self.size == 0 && !self.location.is_local()
    }

    /// Whether this is a part-written file of ours, in use or left by a crash.
    pub(crate) fn is_temporary(&self) -> bool {
        self.location.name().starts_with(local::TEMPORARY_PREFIX)
    }
}

pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// Clones of it share their stores and their routes.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub stores: Arc<Stores>,
    /// The stores of the application's own session.
    lender: Option<Arc<dyn Lender>>,
    /// If there are any, nothing outside these folders may change.
    writable: Vec<Location>,
    routes: Arc<RwLock<Arc<Routes>>>,
}

impl Storage {
    /// `writable` is empty unless nothing outside some folders may change.
    pub fn new(stores: Stores, writable: Vec<Location>) -> Self {
        Self { stores: stores.into(), writable, ..Self::default() }
    }

    /// The same storage, which asks `lender` for a store before it sets one up from the environment.
    pub fn borrowing_from(&self, lender: Arc<dyn Lender>) -> Self {
        Self { lender: Some(lender), ..self.clone() }
    }

    /// The same stores, with routes of its own.
    pub fn with_routes(&self, routes: Routes) -> Self {
        Self { routes: Arc::new(Arc::new(routes).into()), ..self.clone() }
    }

    pub fn set_routes(&self, routes: Routes) {
        *self.routes.write().unwrap_or_else(PoisonError::into_inner) = routes.into();
    }

    pub fn routes(&self) -> Arc<Routes> {
        self.routes.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_confined(&self) -> bool {
        !self.writable.is_empty()
    }

    /// False outside the folders that it is confined to.
    pub(crate) fn may_change(&self, location: &Location) -> bool {
        !self.is_confined() || self.writable.iter().any(|folder| folder.contains(location))
    }

    pub fn check_writable(&self, location: &Location) -> Result<()> {
        if !self.may_change(location) {
            bail!(
                PermissionDenied,
                "{location} is outside the folders that this warehouse may change. Work on a copy inside them, made \
                 with DEEP CLONE … WITH HISTORY LOCATION '…'."
            );
        }
        self.routes().check(location, Use::Write)
    }

    pub(crate) fn check_readable(&self, location: &Location) -> Result<()> {
        self.routes().check(location, Use::Read)
    }

    /// Every request goes this way, so no path gets past the guard, wherever it came from.
    fn find(&self, location: &Location) -> Result<Store> {
        let routes = self.routes();
        routes.check(location, Use::Read)?;
        self.stores.get(location, routes.to(location), self.lender.as_deref())
    }

    /// Serves every location in the bucket of `location` from `store`.
    pub fn register(&self, location: &Location, store: Arc<dyn ObjectStore>) {
        self.stores.insert(location, Store::plain(store));
    }

    /// The store that holds a location, for libraries that drive one themselves.
    pub fn store(&self, location: &Location) -> Result<Arc<dyn ObjectStore>> {
        Ok(self.find(location)?.objects)
    }

    /// What gets temporary keys for a location, if its store has such a thing.
    pub(crate) fn vendor(&self, location: &Location) -> Result<Option<Arc<aws::Vendor>>> {
        Ok(self.find(location)?.vendor)
    }

    pub async fn head(&self, location: &Location) -> Result<Option<FileInfo>> {
        let meta = self.store(location)?.head(&location.object_path()?).await;
        Ok(found(meta, location)?.map(|meta| FileInfo::new(location, &meta)))
    }

    pub async fn open(&self, location: &Location) -> Result<Option<(FileInfo, ByteStream)>> {
        self.open_with(location, GetOptions::default()).await
    }

    async fn open_with(
        &self,
        location: &Location,
        options: GetOptions,
    ) -> Result<Option<(FileInfo, ByteStream)>> {
        let store = self.store(location)?;
        let Some(opened) = found(store.get_opts(&location.object_path()?, options).await, location)? else {
            return Ok(None);
        };
        let info = FileInfo::new(location, &opened.meta);
        let bytes = reading::stream(store, opened);
        let location = location.clone();
        Ok(Some((info, bytes.map_err(move |error| failure("read", &location, error)).boxed())))
    }

    /// The file itself if it is on a disk, else a copy in a temporary file that has no name.
    pub async fn download(&self, file: &FileInfo) -> Result<std::fs::File> {
        let opened = self.open(&file.location).await?.filter(|(found, _)| found.size == file.size);
        let (_, mut bytes) = opened.ok_or_else(|| missing(&file.location))?;
        if let Some(path) = file.location.local_path() {
            let own = local::if_exists(std::fs::File::open(path))
                .map_err(|error| failure("read", &file.location, error))?;
            return own.ok_or_else(|| missing(&file.location));
        }
        let mut copy = tempfile::tempfile().map_err(spool::spool_error)?;
        while let Some(chunk) = bytes.try_next().await? {
            copy.write_all(&chunk).map_err(spool::spool_error)?;
        }
        Ok(copy)
    }

    pub async fn read(&self, location: &Location) -> Result<Option<Bytes>> {
        Ok(self.read_with_info(location).await?.map(|(_, bytes)| bytes))
    }

    pub(crate) async fn read_with_info(&self, location: &Location) -> Result<Option<(FileInfo, Bytes)>> {
        let Some(opened) = found(self.store(location)?.get(&location.object_path()?).await, location)? else {
            return Ok(None);
        };
        let info = FileInfo::new(location, &opened.meta);
        Ok(found(opened.bytes().await, location)?.map(|bytes| (info, bytes)))
    }

    pub async fn read_ranges(&self, location: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let parts = self.store(location)?.get_ranges(&location.object_path()?, ranges).await;
        found(parts, location)?.ok_or_else(|| missing(location))
    }

    /// Writes a file, replacing any that has its name.
    pub async fn put(&self, location: &Location, content: &Spool) -> Result<()> {
        self.put_dated(location, content, None).await
    }

    /// The same, where a local disk gives the file the time `modified`.
    pub(crate) async fn put_dated(
        &self,
        location: &Location,
        content: &Spool,
        modified: Option<Millis>,
    ) -> Result<()> {
        self.check_writable(location)?;
        let Some(path) = location.local_path() else {
            let put = self.store(location)?.put(&location.object_path()?, content.to_bytes()?.into()).await;
            return put.map(drop).map_err(|error| failure("write", location, error));
        };
        let mut shared = Spool::default();
        shared.append(content);
        let write = blocking(move || {
            local::despite_rivals(|| {
                local::stage(&path, shared.reader(), modified)?.rename(&path)?;
                local::sync_parent(&path)
            })
        });
        write.await.map_err(|error| failure("write", location, error))
    }

    /// Writes a file only if none has its name, and says whether the name now holds these very bytes.
    ///
    /// That answer makes a put that took effect but lost its reply ours, and makes copying a commit twice
    /// harmless. After an error of class `CommitOutcomeUnknown` the file may exist; after any other it does
    /// not. A local disk gives the file the time `modified`.
    pub async fn create(
        &self,
        location: &Location,
        content: &Spool,
        modified: Option<Millis>,
    ) -> Result<bool> {
        self.check_writable(location)?;
        let Some(path) = location.local_path() else {
            return self.create_object(location, content).await;
        };
        let (reader, target) = (content.reader(), path.clone());
        let link =
            blocking(move || std::fs::hard_link(local::stage(&target, reader, modified)?.path(), &target));
        match link.await {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                if self.holds(location, content).await? != Some(true) {
                    return Ok(false);
                }
            }
            Err(error) => return Err(failure("write", location, error)),
        }
        let synced = blocking(move || local::sync_parent(&path)).await;
        synced.map(|()| true).map_err(|error| outcome_unknown(failure("sync", location, error)))
    }

    /// [`Self::create`] for a new commit, which also holds against a writer that renames.
    ///
    /// On a disk, Spark writes a hidden file, sees that the version is free, and renames over whatever came since. Such
    /// a file is older than ours. So once those are gone, ours has either been replaced already or never will be.
    pub async fn commit(&self, location: &Location, content: &Spool) -> Result<bool> {
        if !self.create(location, content, None).await? {
            return Ok(false);
        }
        if !location.is_local() {
            return Ok(true);
        }
        let stands = async {
            self.stop_renames(location).await?;
            let Some((found, mut chunks)) = self.open(location).await? else { return Ok(true) };
            // A commit starts with an id of its own, so a large one need not be read again.
            let (start, mut ours) = (chunks.try_next().await?.unwrap_or_default(), Vec::new());
            content.reader().take(start.len() as u64).read_to_end(&mut ours).map_err(spool::spool_error)?;
            Ok(found.size == content.len() && start == ours)
        };
        stands.await.map_err(outcome_unknown)
    }

    /// Deletes the hidden files that a writer may be about to rename over `location`, so that it fails instead.
    pub(crate) async fn stop_renames(&self, location: &Location) -> Result<()> {
        let Some(path) = location.local_path() else { return Ok(()) };
        let removed = blocking(move || local::remove_pending_renames(&path)).await;
        removed.map_err(|error| failure("delete a rival's temporary file beside", location, error))
    }

    async fn create_object(&self, location: &Location, content: &Spool) -> Result<bool> {
        use object_store::Error::{NotFound, NotImplemented, PermissionDenied, Unauthenticated};

        let (store, path, bytes) = (self.store(location)?, location.object_path()?, content.to_bytes()?);
        let mut attempt = 0;
        loop {
            let mut error = match store.put_opts(&path, bytes.clone().into(), PutMode::Create.into()).await {
                Ok(_) => return Ok(true),
                Err(
                    refusal @ (NotFound { .. }
                    | NotImplemented { .. }
                    | PermissionDenied { .. }
                    | Unauthenticated { .. }),
                ) if attempt == 0 => {
                    return Err(failure("write", location, refusal));
                }
                // Even "already exists" may be the answer to the client's own retry of a put that landed.
                Err(error) => failure("write", location, error),
            };
            // The client's own retry may have been refused after an earlier try had landed, so this still looks.
            let is_refused = attempt == 0 && !error.is_retryable();
            match self.holds(location, content).await {
                Ok(Some(ours)) => return Ok(ours),
                Ok(None) if is_refused => return Err(error),
                // The put may still be on its way, so only another one can settle the matter.
                Ok(None) => {}
                Err(unread) => error = unread,
            }
            attempt += 1;
            if attempt == CREATE_ATTEMPTS {
                return Err(outcome_unknown(error));
            }
            tokio::time::sleep(Duration::from_millis(25 << attempt)).await;
        }
    }

    /// Whether a file holds exactly these bytes, or `None` if there is no file.
    pub async fn holds(&self, location: &Location, content: &Spool) -> Result<Option<bool>> {
        let Some((info, mut stream)) = self.open(location).await? else { return Ok(None) };
        if info.size != content.len() {
            return Ok(Some(false));
        }
        let (mut ours, mut expected) = (content.reader(), Vec::new());
        while let Some(chunk) = stream.try_next().await? {
            expected.resize(chunk.len(), 0);
            ours.read_exact(&mut expected).map_err(spool::spool_error)?;
            if chunk != expected {
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }

    /// Whether two files have the same bytes, or `None` if one is not there.
    pub(crate) async fn are_equal(&self, first: &Location, second: &Location) -> Result<Option<bool>> {
        let (Some(first), Some(second)) = futures::try_join!(self.open(first), self.open(second))? else {
            return Ok(None);
        };
        let mut equal = first.0.size == second.0.size;
        let (mut first, mut second, mut unmatched) = (first.1, second.1, Bytes::new());
        while equal && let Some(mut chunk) = first.try_next().await? {
            while equal && !chunk.is_empty() {
                if unmatched.is_empty() {
                    let Some(more) = second.try_next().await? else { return Ok(Some(false)) };
                    unmatched = more;
                }
                let length = chunk.len().min(unmatched.len());
                equal = chunk.split_to(length) == unmatched.split_to(length);
            }
        }
        Ok(Some(equal))
    }

    /// A whole file of any size, ready for [`Self::create`].
    pub async fn spool(&self, location: &Location) -> Result<Option<Spool>> {
        let Some(opened) = self.open_unchecked(location).await? else { return Ok(None) };
        let (mut stream, mut spool) = (opened.checked(), Spool::default());
        while let Some(chunk) = stream.try_next().await? {
            spool.write_all(&chunk).map_err(spool::spool_error)?;
        }
        Ok(Some(spool))
    }

    /// Whether the store really refuses a second conditional put below `folder`. Some accept the
    /// condition and ignore it.
    pub async fn honours_create(&self, folder: &Location) -> Result<bool> {
        if folder.is_local() {
            return Ok(true);
        }
        let probe = folder.child(&format!("{}{}", local::TEMPORARY_PREFIX, uuid::Uuid::new_v4().simple()));
        self.create(&probe, &vec![1].into(), None).await?;
        let overwritten = self.create(&probe, &vec![2].into(), None).await?;
        // Write access without the right to delete is enough for a move.
        _ = self.delete(vec![probe]).await;
        Ok(!overwritten)
    }

    /// Makes files durable that a library wrote through [`Self::store`].
    pub async fn flush(&self, files: &[Location]) -> Result<()> {
        let paths: Vec<_> = files.iter().filter_map(Location::local_path).collect();
        let Some(first) = files.first().filter(|_| !paths.is_empty()) else { return Ok(()) };
        let sync = blocking(move || {
            let paths: Vec<_> = paths.iter().map(AsRef::as_ref).collect();
            local::sync_contents(&paths)?;
            local::sync_names(&paths)
        });
        sync.await.map_err(|error| failure("sync", first, error))
    }
}

/// Runs disk work away from the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}

fn found<T>(result: object_store::Result<T>, location: &Location) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(failure("read", location, error)),
    }
}

pub fn missing(location: &Location) -> Error {
    error!(FileNotFound, "The file {location} does not exist.")
}

fn outcome_unknown(cause: Error) -> Error {
    let note = "The write may have taken effect. Check DESCRIBE HISTORY before you run the statement again.";
    ErrorClass::CommitOutcomeUnknown.error(cause.message()).note(note).caused_by(cause)
}

/// For the put of a copy, which a rerun repeats. It must not pass for the outcome of a writer's own commit.
pub(crate) fn as_plain_failure(error: Error) -> Error {
    let cause = std::error::Error::source(&error).and_then(Error::within);
    cause.filter(|_| error.class() == ErrorClass::CommitOutcomeUnknown).unwrap_or(error)
}
