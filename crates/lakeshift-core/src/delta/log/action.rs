//! The actions of a Delta log, with paths and statistics kept exactly as they are spelled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::clock::Millis;
use crate::delta::definition::metadata::or_default;
use crate::delta::{DeletionVector, Metadata, Protocol, StringMap, Version};
use crate::error::Result;
use crate::storage::{Digest, LogPath, SpooledList};

/// The last second of the year 9999, as the time of an action that must not expire.
pub(super) const NEVER: Millis = 253_402_300_799_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    CommitInfo(CommitInfo),
    Protocol(Protocol),
    MetaData(Metadata),
    Txn(Txn),
    DomainMetadata(Domain),
    Add(Add),
    Remove(Remove),
    Cdc(Cdc),
    Sidecar(Sidecar),
}

impl Action {
    /// Reads one line of a log. An action that we do not know is skipped, as the protocol allows: one that
    /// matters comes with a table feature.
    pub fn parse(line: &[u8], into: &mut Vec<Self>) -> serde_json::Result<()> {
        /// Some writers spell out every other action as `null`.
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Line {
            commit_info: Option<Value>,
            protocol: Option<Protocol>,
            meta_data: Option<Metadata>,
            txn: Option<Txn>,
            domain_metadata: Option<Domain>,
            add: Option<Add>,
            remove: Option<Remove>,
            cdc: Option<Cdc>,
            sidecar: Option<Sidecar>,
        }
        let Line { commit_info, protocol, meta_data, txn, domain_metadata, add, remove, cdc, sidecar } =
            serde_json::from_slice(line)?;
        if let Some(Value::Object(info)) = commit_info {
            into.push(Self::CommitInfo(CommitInfo(info)));
        }
        into.extend(protocol.map(Self::Protocol));
        into.extend(meta_data.map(Self::MetaData));
        into.extend(txn.map(Self::Txn));
        into.extend(domain_metadata.map(Self::DomainMetadata));
        into.extend(add.map(Self::Add));
        into.extend(remove.map(Self::Remove));
        into.extend(cdc.map(Self::Cdc));
        into.extend(sidecar.map(Self::Sidecar));
        Ok(())
    }

    /// The files that the action names, a deletion vector's among them, each with its size if the log has it.
    pub fn files(&self) -> Result<Vec<(LogPath, Option<u64>)>> {
        let (path, size, vector) = match self {
            Self::Add(add) => (&add.path, Some(add.size), add.deletion_vector.as_ref()),
            // Some writers put 0 in a remove when they do not know.
            Self::Remove(remove) => {
                (&remove.path, remove.size.filter(|size| *size > 0), remove.deletion_vector.as_ref())
            }
            Self::Cdc(cdc) => (&cdc.path, Some(cdc.size), None),
            _ => return Ok(Vec::new()),
        };
        let vector = vector.map(DeletionVector::path).transpose()?.flatten();
        Ok(std::iter::once((path.clone(), size)).chain(vector.map(|path| (path, None))).collect())
    }
}

impl SpooledList<Action> {
    /// Takes an add that the caller still needs.
    pub(crate) fn push_add(&mut self, add: &Add) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            add: &'a Add,
        }
        self.push_alike(&Line { add })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Add {
    pub path: LogPath,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_values: StringMap,
    pub size: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub modification_time: Millis,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<StringMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
}

impl Add {
    /// A file that changes data, and of which nothing more is known.
    pub fn new(path: LogPath, partition_values: StringMap, size: u64) -> Self {
        Self {
            path,
            partition_values,
            size,
            modification_time: 0,
            data_change: true,
            stats: None,
            tags: None,
            deletion_vector: None,
            base_row_id: None,
            default_row_commit_version: None,
            clustering_provider: None,
        }
    }

    pub fn key(&self) -> Digest {
        file_key(&self.path, self.deletion_vector.as_ref())
    }

    /// Like [`Self::key`], but also the same for two spellings of the deletion vector's URL.
    pub fn identity(&self) -> Digest {
        match self.deletion_vector.as_ref().and_then(|vector| Some((vector.url()?, vector.offset))) {
            Some(vector) => Digest::of(&(self.path.identity(), vector)),
            None => self.key(),
        }
    }

    /// The rows in the file, deleted ones included.
    pub fn num_records(&self) -> Option<u64> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Count {
            num_records: Option<u64>,
        }
        serde_json::from_str::<Count>(self.stats.as_deref()?).ok()?.num_records
    }

    /// The same file of `rows` rows with more of them deleted. Its statistics still bound the rest, but not tightly.
    pub fn with_vector(&self, vector: DeletionVector, rows: u64) -> Self {
        let parsed = self.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok());
        let mut stats: BTreeMap<String, Box<RawValue>> = parsed.unwrap_or_default();
        for (key, value) in [("numRecords", rows.to_string()), ("tightBounds", "false".to_owned())] {
            stats.extend(RawValue::from_string(value).map(|value| (key.to_owned(), value)));
        }
        Self {
            deletion_vector: Some(vector),
            stats: serde_json::to_string(&stats).ok(),
            data_change: true,
            ..self.clone()
        }
    }

    /// The remove that cancels this add. It repeats the path's spelling and the deletion vector, or other
    /// readers would not match the two.
    pub fn remove(&self, now: Millis, data_change: bool) -> Remove {
        Remove {
            path: self.path.clone(),
            deletion_timestamp: Some(now),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.partition_values.clone()),
            size: Some(self.size),
            tags: self.tags.clone(),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
        }
    }

    /// The remove that cancels this spelling of a file that stays in the table as `path`.
    ///
    /// Spark's `VACUUM LITE` deletes the file of an expired tombstone unless a live path has the same text, so inside
    /// the table it never expires. Outside, where no `VACUUM` reaches, it has expired already. That keeps it out of
    /// checkpoints, in which Spark could take `file:///x` for the end of `file:/x`.
    pub(crate) fn remove_spelling(&self, path: &LogPath) -> Remove {
        self.remove(if path.is_absolute() { 0 } else { NEVER }, false)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remove {
    pub path: LogPath,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Millis>,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<StringMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<StringMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
}

impl Remove {
    /// Whether this only ends a spelling, and has to stay in the log: see [`Add::remove_spelling`].
    pub fn is_permanent(&self) -> bool {
        self.deletion_timestamp == Some(NEVER)
    }

    /// Whether a version that was current after `cutoff` needs the file on account of this tombstone. The end of a
    /// spelling says nothing of that: the file has another tombstone once it leaves the table.
    pub(crate) fn retains_after(&self, cutoff: Millis, committed: Millis) -> bool {
        !self.is_permanent() && self.deletion_timestamp.unwrap_or(committed) > cutoff
    }

    pub fn key(&self) -> Digest {
        file_key(&self.path, self.deletion_vector.as_ref())
    }
}

/// The protocol's primary key of a file action: its path and its deletion vector.
fn file_key(path: &LogPath, vector: Option<&DeletionVector>) -> Digest {
    Digest::of(&(path.identity(), vector.map(DeletionVector::unique_id)))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cdc {
    pub path: LogPath,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_values: StringMap,
    pub size: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Txn {
    pub app_id: String,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    pub domain: String,
    pub configuration: String,
    pub removed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sidecar {
    pub path: LogPath,
    #[serde(rename = "sizeInBytes", skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

/// Free-form by the protocol, so every accessor is lenient.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitInfo(pub Map<String, Value>);

impl CommitInfo {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub fn in_commit_timestamp(&self) -> Option<Millis> {
        self.0.get("inCommitTimestamp")?.as_i64()
    }

    pub fn read_version(&self) -> Option<Version> {
        self.0.get("readVersion")?.as_u64()
    }

    pub fn is_blind_append(&self) -> Option<bool> {
        self.0.get("isBlindAppend")?.as_bool()
    }

    pub fn parameter(&self, key: &str) -> Option<String> {
        self.entries("operationParameters")?.into_iter().find(|(found, _)| found == key)?.1
    }

    /// An object's entries as text. Writers other than Spark put numbers and lists in them.
    pub fn entries(&self, key: &str) -> Option<Vec<(String, Option<String>)>> {
        let text = |value: &Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        Some(self.0.get(key)?.as_object()?.iter().map(|(key, value)| (key.clone(), text(value))).collect())
    }
}
