//! The original times of commits that were copied, since an object store gives each copy a new one.
//!
//! A record is written before its commits. In a replica, another writer may take one of those versions first, so
//! there a time counts only for a commit of the recorded size, and a commit is the source's only if it starts as recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::clock::Millis;
use crate::delta::{Log, Snapshot, Version};
use crate::error::{ErrorClass, Result, error};
use crate::storage::{FileInfo, Location, Spool};

const FOLDER: &str = "commit-times";
const VACUUMED: &str = "vacuumed-until";

/// The start of a commit has its time and its id, or the name of a new file.
const START: u64 = 1024;

pub type Times = BTreeMap<Version, Millis>;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    /// So that the record of a deleted table does not date the next one in its folder.
    table_id: String,
    times: Times,
    /// Empty in a move's record.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    sizes: BTreeMap<Version, u64>,
    /// The CRC-32 of each commit's start, where that was known.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    starts: BTreeMap<Version, u32>,
}

/// A commit that a replica has, or is about to get.
pub(crate) struct Replicated {
    version: Version,
    time: Millis,
    size: u64,
    start: Option<u32>,
}

impl Replicated {
    pub fn copy(version: Version, time: Millis, content: &Spool) -> Self {
        let mut start = Vec::new();
        let read = content.reader().take(START).read_to_end(&mut start);
        Self { version, time, size: content.len(), start: read.ok().map(|_| crc32fast::hash(&start)) }
    }

    /// For a version that no writer can take any more.
    pub fn taken(version: Version, time: Millis, size: u64) -> Self {
        Self { version, time, size, start: None }
    }
}

impl Snapshot {
    /// Whether this version came by `CLONE … WITH HISTORY`. A commit of its own on top would make the table diverge.
    pub async fn is_replica(&self) -> Result<bool> {
        // A refresh that skips ahead writes the checkpoint of a version, then its record, and then copies the commit.
        let has_commit = self.commit_file(self.version).await?.is_some();
        let through = self.log.replicated_through(&self.definition.metadata.id).await?;
        Ok(through.is_some_and(|through| through >= self.version || !has_commit))
    }
}

impl Log {
    /// The files that a replica removed until then have been vacuumed, and a refresh must not bring them back.
    pub(crate) async fn vacuumed_until(&self) -> Result<Millis> {
        let record = self.storage.read(&self.own_file(VACUUMED)).await?;
        Ok(record.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or(Millis::MIN))
    }

    pub(crate) async fn record_vacuumed(&self, cutoff: Millis) -> Result<()> {
        let cutoff = cutoff.max(self.vacuumed_until().await?);
        self.storage.put(&self.own_file(VACUUMED), &cutoff.to_string().into_bytes().into()).await
    }

    pub(crate) async fn recorded_times(&self, table_id: &str) -> Result<Times> {
        Ok(self.valid_records(table_id).await?.into_iter().flat_map(|record| record.times).collect())
    }

    /// The newest version that `CLONE … WITH HISTORY` has brought here.
    pub(crate) async fn replicated_through(&self, table_id: &str) -> Result<Option<Version>> {
        let mut claims = BTreeSet::new();
        for Record { times, sizes, starts, .. } in self.valid_records(table_id).await? {
            let dated = sizes.into_iter().filter(|(version, _)| times.contains_key(version));
            claims.extend(dated.map(|(version, size)| (version, size, starts.get(&version).copied())));
        }
        for (version, size, start) in claims.into_iter().rev() {
            let Some(start) = start else { return Ok(Some(version)) };
            match self
                .storage
                .read_ranges(&self.commit_file(version), std::slice::from_ref(&(0..size.min(START))))
                .await
            {
                Ok(found) if crc32fast::hash(&found.concat()) == start => return Ok(Some(version)),
                Err(error) if error.class() != ErrorClass::FileNotFound => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    pub(crate) async fn record_times(&self, table_id: &str, times: &Times) -> Result<()> {
        let record = Record { table_id: table_id.to_owned(), times: times.clone(), ..Record::default() };
        self.put_record("", &record).await.map(drop)
    }

    /// A replica's records are merged, as it may get one each minute.
    pub(crate) async fn record_replicated(&self, table_id: &str, commits: &[Replicated]) -> Result<()> {
        self.merge_replicated(table_id, commits, 0).await
    }

    /// Forgets the times of the commits that a clean-up has deleted.
    pub(crate) async fn forget_times_before(&self, table_id: &str, start: Version) -> Result<()> {
        self.merge_replicated(table_id, &[], start).await
    }

    async fn merge_replicated(&self, table_id: &str, commits: &[Replicated], start: Version) -> Result<()> {
        let mut merged = Record { table_id: table_id.to_owned(), ..Record::default() };
        for Replicated { version, time, size, start } in commits {
            merged.starts.extend(start.map(|start| (*version, start)));
            merged.times.insert(*version, *time);
            merged.sizes.insert(*version, *size);
        }
        let mut replaced = Vec::new();
        for (file, record) in self.records(table_id).await? {
            for (version, size) in record.sizes.range(start..) {
                if !merged.sizes.contains_key(version) {
                    merged.starts.extend(record.starts.get(version).map(|start| (*version, *start)));
                }
                if merged.sizes.entry(*version).or_insert(*size) == size {
                    merged.times.extend(record.times.get(version).map(|time| (*version, *time)));
                }
            }
            replaced.extend((!record.sizes.is_empty()).then_some(file));
        }
        let written = self.put_record("replica-", &merged).await?;
        replaced.retain(|file| Some(file) != written.as_ref());
        self.storage.delete(replaced).await
    }

    async fn put_record(&self, prefix: &str, record: &Record) -> Result<Option<Location>> {
        let (Some(first), Some(last)) = (record.times.keys().next(), record.times.keys().next_back()) else {
            return Ok(None);
        };
        let (file, mut content) =
            (self.own_file(FOLDER).child(&format!("{prefix}{first:020}-{last:020}")), Spool::default());
        content.push_json_line(record)?;
        self.storage.put(&file, &content).await.map(|()| Some(file))
    }

    async fn valid_records(&self, table_id: &str) -> Result<Vec<Record>> {
        let mut records: Vec<_> =
            self.records(table_id).await?.into_iter().map(|(_, record)| record).collect();
        if records.iter().any(|record| !record.sizes.is_empty()) {
            let commits = self.list().await?.commits;
            for Record { times, sizes, .. } in records.iter_mut().filter(|record| !record.sizes.is_empty()) {
                times.retain(|version, _| {
                    commits.get(version).is_some_and(|file| Some(&file.size) == sizes.get(version))
                });
            }
        }
        Ok(records)
    }

    async fn records(&self, table_id: &str) -> Result<Vec<(Location, Record)>> {
        let mut lists_left = 5;
        'listing: loop {
            let mut files: Vec<_> = self.storage.list(&self.own_file(FOLDER), "").try_collect().await?;
            files.sort_by(|a, b| a.location.cmp(&b.location));
            lists_left -= 1;
            let mut records = Vec::new();
            for FileInfo { location, .. } in files.into_iter().filter(|file| !file.is_temporary()) {
                let bytes = match self.storage.read(&location).await? {
                    Some(bytes) => bytes,
                    // It has been merged into one that the listing lacks.
                    None if lists_left > 0 => continue 'listing,
                    None => continue,
                };
                let record: Record = serde_json::from_slice(&bytes).map_err(|e| {
                    error!(DamagedLog, "The record of commit times {location} is damaged: {e}.").caused_by(e)
                })?;
                records.extend((record.table_id == table_id).then_some((location, record)));
            }
            return Ok(records);
        }
    }
}
