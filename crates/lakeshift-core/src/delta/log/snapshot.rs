//! One version of a table.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::action::Sidecar;
use super::listing::Listing;
use super::reader::{ActionReader, Wanted};
use crate::clock::Millis;
use crate::delta::definition::features::{REPLICA_GAP, TABLE_MOVED};
use crate::delta::{Action, Definition, Domain, Log, Metadata, Properties, Protocol, Txn, Version};
use crate::error::ErrorClass::{DamagedFile, DamagedLog, FileNotFound, MetadataChanged, TruncatedLog};
use crate::error::{Result, bail, error};
use crate::storage::{CONCURRENCY, FileInfo, Location, missing};

/// The domain that names the clustering columns, and its early name.
pub const CLUSTERING_DOMAINS: [&str; 2] = ["delta.clustering", "delta.liquid"];

/// Commits up to this size stay in memory, so that listing the files costs no second request.
const LARGEST_CACHED_COMMIT: u64 = 256 << 10;
const CACHE_PER_SNAPSHOT: u64 = 64 << 20;

/// A listing is not atomic, and a clean-up or a fail-back may change the log while we read it.
const LOAD_ATTEMPTS: u32 = 4;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub log: Log,
    pub version: Version,
    pub definition: Definition,
    pub domains: BTreeMap<String, Domain>,
    pub txns: BTreeMap<String, Txn>,
    /// The newest commit's in-commit timestamp, else its file's time. Unknown if a checkpoint is all there is.
    pub last_commit_time: Option<Millis>,

    /// The parts and sidecars of the checkpoint that replay starts from.
    pub checkpoint: Vec<FileInfo>,
    /// The commits after it, oldest first.
    pub commits: Vec<CommitFile>,
}

/// The rest follows from the log.
impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        (self.root(), self.version, &self.definition) == (other.root(), other.version, &other.definition)
    }
}

#[derive(Clone, Debug)]
pub struct CommitFile {
    pub file: FileInfo,
    pub(super) bytes: Option<Bytes>,
}

impl CommitFile {
    async fn fetch(log: &Log, file: FileInfo, cache: bool) -> Result<Self> {
        if !cache || file.size > LARGEST_CACHED_COMMIT {
            return Ok(Self { file, bytes: None });
        }
        let (found, bytes) =
            log.storage.read_with_info(&file.location).await?.ok_or_else(|| missing(&file.location))?;
        if !found.is_same(&file) && log.has_set_aside().await? {
            return Err(missing(&file.location));
        }
        Ok(Self { file, bytes: Some(bytes) })
    }

    pub async fn read(&self, log: &Log, wanted: Wanted) -> Result<ActionReader> {
        let Some(bytes) = self.bytes.clone() else {
            return ActionReader::open(&log.storage, &self.file, wanted).await;
        };
        Ok(ActionReader::json(&self.file, futures::stream::iter([Ok(bytes)]).boxed(), wanted))
    }
}

impl Snapshot {
    /// The newest version, which may be a fence, or `None` if there is no table.
    pub async fn latest(log: &Log) -> Result<Option<Self>> {
        for _ in 1..LOAD_ATTEMPTS {
            match Self::try_latest(log).await {
                Err(error) if matches!(error.class(), FileNotFound | TruncatedLog | MetadataChanged) => {}
                // A replica has skipped ahead since the listing.
                Ok(Some(found)) if found.definition.protocol.has(REPLICA_GAP) => {}
                result => return result,
            }
        }
        Self::try_latest(log).await
    }

    async fn try_latest(log: &Log) -> Result<Option<Self>> {
        let listing = log.list_recent().await?;
        if listing.is_empty() {
            return Ok(None);
        }
        let Some(head) = listing.head() else {
            bail!(
                TruncatedLog,
                "The log of {} has neither version 0 nor a checkpoint. Restore it from a backup.",
                log.root
            );
        };
        // Asking for the next commit by name finds any that the listing missed.
        let snapshot = Self::load(log, &listing, head).await?.advance().await?;
        snapshot.check_no_gap(&listing).await.map(|()| Some(snapshot))
    }

    /// Version 0 of a table that has no log. `commits` hold its adds, as lines of JSON.
    pub(crate) fn unlogged(log: &Log, definition: Definition, commits: Vec<Bytes>) -> Self {
        let commit = |bytes: Bytes| CommitFile {
            file: FileInfo { location: log.commit_file(0), size: bytes.len() as u64, modified: 0 },
            bytes: Some(bytes),
        };
        let (domains, txns, checkpoint) = Default::default();
        let commits = commits.into_iter().rev().map(commit).collect();
        Self {
            log: log.clone(),
            version: 0,
            definition,
            domains,
            txns,
            last_commit_time: None,
            checkpoint,
            commits,
        }
    }

    /// The newest version of a table that has to be there.
    pub async fn require(log: &Log) -> Result<Self> {
        let snapshot = Self::latest(log).await?;
        snapshot.ok_or_else(|| {
            error!(MissingDeltaTable, "There is no Delta table at {}: it has no _delta_log.", log.root)
        })
    }

    /// An earlier version. A fence, which changes no file, stands for the version before it.
    pub async fn at(&self, version: Version) -> Result<Self> {
        if version == self.version && !self.is_fence() {
            return Ok(self.clone());
        }
        let listing = self.log.list().await?;
        let range = format!("Versions {} to {} can be read.", listing.earliest(self.version), self.version);
        if version > self.version {
            bail!(VersionNotFound, "The table at {} has no version {version}. {range}", self.log.root);
        }
        let load = async |version| Self::load(&self.log, &listing, version).await;
        let snapshot =
            load(version).await.map_err(|e| if e.class() == TruncatedLog { e.note(&range) } else { e })?;
        match version.checked_sub(1).filter(|_| snapshot.is_fence()) {
            Some(before) => Ok(Self { version, ..load(before).await? }),
            None => Ok(snapshot),
        }
    }

    /// A checkpoint only repeats what came before it. So one that its writer left unfinished is passed over, as long
    /// as an older one or the commits suffice.
    pub async fn load(log: &Log, listing: &Listing, version: Version) -> Result<Self> {
        let (mut listing, mut damage) = (Cow::Borrowed(listing), None);
        while let Some(base) = listing.base(version) {
            match State::at_checkpoint(log, &listing, base).await {
                Ok(state) => {
                    if let Some(damage) = damage {
                        tracing::warn!("a checkpoint of {} is passed over: {damage}", log.root);
                    }
                    return Self::replay(log, &listing, state, version).await;
                }
                Err(error) if matches!(error.class(), DamagedFile | DamagedLog | FileNotFound) => {
                    // The caller's listing may start at this checkpoint.
                    if damage.is_none() {
                        (listing, damage) = (Cow::Owned(log.list().await?), Some(error));
                    }
                    listing.to_mut().checkpoints.retain(|older, _| Some(*older) < base);
                }
                Err(error) => return Err(error),
            }
        }
        Err(damage.unwrap_or_else(|| {
            error!(
                TruncatedLog,
                "Version {version} of {} can no longer be rebuilt: its log was cleaned up.", log.root
            )
        }))
    }

    /// The version of a checkpoint in `listing`, from that checkpoint and nothing older.
    pub(crate) async fn of_checkpoint(log: &Log, listing: &Listing, version: Version) -> Result<Self> {
        Self::replay(log, listing, State::at_checkpoint(log, listing, Some(version)).await?, version).await
    }

    async fn replay(log: &Log, listing: &Listing, mut state: State, version: Version) -> Result<Self> {
        let first = state.first_commit;
        let files: Vec<_> = (first..=version).map(|version| listing.commits[&version].clone()).collect();
        let cache =
            files.iter().map(|file| file.size.min(LARGEST_CACHED_COMMIT)).sum::<u64>() <= CACHE_PER_SNAPSHOT;
        let fetches = futures::stream::iter(files).map(|file| CommitFile::fetch(log, file, cache));
        let commits: Vec<_> = fetches.buffered(CONCURRENCY).try_collect().await?;
        for commit in &commits {
            state.apply_commit(log, commit).await?;
        }
        let (Some(protocol), Some(metadata)) = (state.protocol, state.metadata) else {
            bail!(DamagedLog, "The log of {} has no protocol or no metadata at version {version}.", log.root);
        };
        Ok(Self {
            log: log.clone(),
            version,
            definition: Definition { protocol, metadata },
            domains: state.domains,
            txns: state.txns,
            last_commit_time: state.last_commit_time,
            checkpoint: state.checkpoint,
            commits,
        })
    }

    /// Takes in the commits that have arrived since, with one request for each and no listing of the log.
    pub async fn advance(self) -> Result<Self> {
        let known = self.version;
        let newest = self.advance_to(Version::MAX).await?;
        // No fail-back brings a fence.
        if newest.version > known && !newest.is_fence() && newest.was_failed_back_since(known).await? {
            return Err(newest.log.replaced());
        }
        Ok(newest)
    }

    pub(crate) async fn advance_to(mut self, last: Version) -> Result<Self> {
        while self.version < last
            && let Some((file, bytes)) =
                self.log.storage.open(&self.log.commit_file(self.version + 1)).await?
        {
            let bytes = match file.size {
                ..=LARGEST_CACHED_COMMIT => Some(bytes.try_collect::<Vec<_>>().await?.concat().into()),
                _ => None,
            };
            let commit = CommitFile { file, bytes };
            let mut state = State { domains: self.domains, txns: self.txns, ..State::default() };
            state.apply_commit(&self.log, &commit).await?;
            self.definition.protocol = state.protocol.unwrap_or(self.definition.protocol);
            self.definition.metadata = state.metadata.unwrap_or(self.definition.metadata);
            (self.domains, self.txns, self.last_commit_time) =
                (state.domains, state.txns, state.last_commit_time);
            self.commits.push(commit);
            self.version += 1;
        }
        Ok(self)
    }

    pub(super) fn known_commit(&self, version: Version) -> Option<&CommitFile> {
        let file = self.log.commit_file(version);
        self.commits
            .binary_search_by(|commit| commit.file.location.cmp(&file))
            .ok()
            .map(|index| &self.commits[index])
    }

    /// The size and the time of a commit of this table, from memory if this snapshot has it.
    pub(crate) async fn commit_file(&self, version: Version) -> Result<Option<FileInfo>> {
        match self.known_commit(version) {
            Some(commit) => Ok(Some(commit.file.clone())),
            None => self.log.storage.head(&self.log.commit_file(version)).await,
        }
    }

    /// The same for its actions.
    pub(crate) async fn read_commit(&self, version: Version, wanted: Wanted) -> Result<ActionReader> {
        if let Some(commit) = self.known_commit(version) {
            return commit.read(&self.log, wanted).await;
        }
        let found = self.log.read_commit(version, wanted).await?;
        Ok(found.ok_or_else(|| missing(&self.log.commit_file(version)))?.1)
    }

    pub fn root(&self) -> &Location {
        &self.log.root
    }

    pub fn properties(&self) -> &Properties {
        self.definition.properties()
    }

    /// How many commits a reader replays on top of the checkpoint, or from the start.
    pub(crate) fn commits_since_checkpoint(&self) -> u64 {
        self.commits.len() as u64
    }

    /// The physical path of each column that the table is clustered by.
    pub fn clustering_columns(&self) -> Vec<Vec<String>> {
        let domain = CLUSTERING_DOMAINS.iter().find_map(|name| self.domains.get(*name));
        let configuration: Value =
            domain.and_then(|domain| serde_json::from_str(&domain.configuration).ok()).unwrap_or_default();
        let columns = configuration["clusteringColumns"].as_array().into_iter().flatten();
        // The protocol shows a name, Spark writes a path, and the early feature wraps the path in an object.
        let path = |column: &Value| match column.get("physicalName").unwrap_or(column) {
            Value::String(name) => Some(vec![name.clone()]),
            path => serde_json::from_value(path.clone()).ok(),
        };
        columns.filter_map(path).collect()
    }

    pub fn is_fence(&self) -> bool {
        self.definition.protocol.has(TABLE_MOVED)
    }

    /// The files and commits of a fence, under the number of the version before it. Only for copying them: the
    /// definition is still the fence's.
    pub(crate) fn before_fence(self) -> Self {
        Self { version: self.version.saturating_sub(1), ..self }
    }

    /// The time that the next in-commit timestamp has to exceed.
    pub async fn last_commit_time(&self) -> Result<Millis> {
        if let Some(time) = self.last_commit_time {
            return Ok(time);
        }
        let stamp = self.log.commit_info(self.version).await?.and_then(|info| info.in_commit_timestamp());
        if let Some(stamp) = stamp {
            return Ok(stamp);
        }
        let file = self.log.storage.head(&self.log.commit_file(self.version)).await?;
        Ok(file.map_or(0, |file| file.modified))
    }
}

/// What replay has seen so far, apart from files.
#[derive(Default)]
struct State {
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    domains: BTreeMap<String, Domain>,
    txns: BTreeMap<String, Txn>,
    sidecars: Vec<Sidecar>,
    /// The parts and sidecars of the checkpoint that replay started from, and the version after it.
    checkpoint: Vec<FileInfo>,
    first_commit: Version,
    last_commit_time: Option<Millis>,
}

impl State {
    /// Without a checkpoint, it is the state before version 0.
    async fn at_checkpoint(log: &Log, listing: &Listing, version: Option<Version>) -> Result<Self> {
        let mut state = Self::default();
        let Some((version, parts)) = version.and_then(|version| listing.checkpoints.get_key_value(&version))
        else {
            return Ok(state);
        };
        for part in parts {
            state.apply(ActionReader::open(&log.storage, part, Wanted::State).await?).await?;
        }
        if state.protocol.is_none() || state.metadata.is_none() {
            bail!(
                DamagedLog,
                "The checkpoint of {} has no protocol or no metadata at version {version}.",
                log.root
            );
        }
        (state.checkpoint, state.first_commit) = (parts.clone(), version + 1);
        for Sidecar { path, size } in std::mem::take(&mut state.sidecars) {
            let location = log.folder().child("_sidecars").resolve(&path)?;
            // The protocol keeps sidecars in the table's own folder, so an absolute path is good only for its name.
            let location = log.folder().child("_sidecars").child(location.name());
            let file = match listing.sidecars.iter().find(|file| file.location == location) {
                Some(file) => file.clone(),
                None => log.storage.head(&location).await?.ok_or_else(|| missing(&location))?,
            };
            if size.is_some_and(|size| file.size < size) {
                bail!(
                    DamagedFile,
                    "The file {location} is shorter than its checkpoint says. Restore it from a backup."
                );
            }
            state.checkpoint.push(file);
        }
        Ok(state)
    }

    async fn apply_commit(&mut self, log: &Log, commit: &CommitFile) -> Result<()> {
        self.last_commit_time = Some(commit.file.modified);
        self.apply(commit.read(log, Wanted::State).await?).await
    }

    async fn apply(&mut self, mut reader: ActionReader) -> Result<()> {
        while let Some(actions) = reader.next().await? {
            for action in actions {
                match action {
                    Action::Protocol(protocol) => self.protocol = Some(protocol),
                    Action::MetaData(metadata) => self.metadata = Some(metadata),
                    Action::Txn(txn) => _ = self.txns.insert(txn.app_id.clone(), txn),
                    Action::DomainMetadata(domain) if domain.removed => {
                        _ = self.domains.remove(&domain.domain)
                    }
                    Action::DomainMetadata(domain) => _ = self.domains.insert(domain.domain.clone(), domain),
                    Action::Sidecar(sidecar) => self.sidecars.push(sidecar),
                    Action::CommitInfo(info) => {
                        self.last_commit_time = info.in_commit_timestamp().or(self.last_commit_time)
                    }
                    Action::Add(_) | Action::Remove(_) | Action::Cdc(_) => {}
                }
            }
        }
        Ok(())
    }
}
