//! Compares a clone's files with those that its target has, so that `REPLACE` touches only what changed.

use std::collections::{HashMap, HashSet};

use crate::clock::Millis;
use crate::copy::Tally;
use crate::delta::{Add, Snapshot};
use crate::error::Result;
use crate::operations::respell::Spellings;
use crate::storage::{Digest, LogPath};

/// What is kept in memory of each of the target's files.
struct Live {
    key: Digest,
    identity: Digest,
    size: u64,
    modification_time: Millis,
    partition: Digest,
    stats: Digest,
    row_ids: Option<(i64, Option<i64>)>,
}

#[derive(Default)]
pub(super) struct Diff {
    by_path: HashMap<Digest, Live>,
    survivors: HashSet<Digest>,
    needs_row_ids: bool,
    /// An import's columns may get other physical names from one run to the next, by which its statistics go.
    pub compares_stats: bool,
    spellings: Spellings,
    /// The target's files that it compares with.
    pub compared: Tally,
    /// Whether a file stays in the target under another spelling than a new clone would give it.
    pub keeps_other_spelling: bool,
}

impl Diff {
    pub async fn against(target: Option<&Snapshot>, needs_row_ids: bool) -> Result<Self> {
        let mut diff = Self { needs_row_ids, ..Self::default() };
        let Some(mut files) = target.map(Snapshot::files) else { return Ok(diff) };
        while let Some(adds) = files.next().await? {
            for add in &adds {
                diff.spellings.note(&add.path);
                diff.compared.count(add.size);
            }
            diff.by_path.extend(adds.iter().map(|add| {
                let live = Live {
                    key: add.key(),
                    identity: add.identity(),
                    size: add.size,
                    modification_time: add.modification_time,
                    partition: Digest::of(&add.partition_values),
                    stats: Digest::of(&add.stats),
                    row_ids: add.base_row_id.map(|id| (id, add.default_row_commit_version)),
                };
                (Digest::of(&add.path.identity()), live)
            }));
        }
        Ok(diff)
    }

    /// Whether the target's live file at `path` looks like `add`'s, or `None` if it has none there.
    pub fn resembles(&self, path: &LogPath, add: &Add) -> Option<bool> {
        self.live(path).map(|live| (live.size, live.modification_time) == (add.size, add.modification_time))
    }

    /// The add to commit for one of the clone's files, or `None` if the target has it as it is.
    pub fn admit(&mut self, add: Add) -> Option<Add> {
        // The source's row ids mean nothing here, and a checkpoint's adds say that they change no data.
        let mut add = Add { data_change: true, base_row_id: None, default_row_commit_version: None, ..add };
        let same_file = self.resembles(&add.path, &add) == Some(true);
        let Some(&Live { key, identity, partition, stats, row_ids, .. }) = self.live(&add.path) else {
            return Some(add);
        };
        if let Some(spelling) = self.spellings.of(&add.path).filter(|spelling| **spelling != add.path) {
            (add.path, self.keeps_other_spelling) = (spelling.clone(), true);
        }
        let unchanged = same_file
            && identity == add.identity()
            && partition == Digest::of(&add.partition_values)
            && (!self.compares_stats || stats == Digest::of(&add.stats))
            && (row_ids.is_some() || !self.needs_row_ids);
        // A second add of a key replaces the first, and a commit may not hold a remove of it as well.
        if unchanged || key == add.key() {
            self.survivors.insert(key);
        }
        if unchanged {
            return None;
        }
        if let Some((id, version)) = row_ids.filter(|_| same_file) {
            (add.base_row_id, add.default_row_commit_version) = (Some(id), version);
        }
        Some(add)
    }

    /// Whether one of the target's files is among those admitted.
    pub fn survives(&self, add: &Add) -> bool {
        self.survivors.contains(&add.key())
    }

    pub fn all_survive(&self) -> bool {
        self.survivors.len() as u64 == self.compared.files
    }

    fn live(&self, path: &LogPath) -> Option<&Live> {
        if self.by_path.is_empty() { None } else { self.by_path.get(&Digest::of(&path.identity())) }
    }
}
