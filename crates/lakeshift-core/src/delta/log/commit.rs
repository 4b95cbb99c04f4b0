//! What one commit changes, and how that becomes a commit file at a given version.

use std::fmt::Display;

use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::clock::Millis;
use crate::delta::definition::properties::{TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION};
use crate::delta::{Action, CommitInfo, Definition, Domain, Log, Snapshot, Txn, Version};
use crate::error::{Result, bail};
use crate::storage::{Spool, SpooledList};

const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";

/// A change that has no version yet, so that it can be tried at one after another.
#[derive(Debug)]
pub struct Commit {
    pub info: CommitInfo,
    /// The new protocol and metadata, if either changes.
    pub definition: Option<Definition>,
    pub domains: Vec<Domain>,
    pub txns: Vec<Txn>,
    pub files: SpooledList<Action>,
    pub file_names: FileNames,
}

/// Whether a table can have had the files that a commit adds before. A clean-up may then have chosen them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileNames {
    New,
    /// Those of an earlier version, whose files have stayed in place.
    Restored,
    /// Those of copies, which are the same each time that they are made.
    Copied,
}

/// The version that a commit follows.
pub struct Parent<'a> {
    pub version: Version,
    pub definition: &'a Definition,
    pub time: Millis,
    pub row_id_domain: Option<&'a Domain>,
}

impl Commit {
    pub fn new(operation: &str, user: &str) -> Self {
        let mut commit = Self {
            info: CommitInfo::default(),
            definition: None,
            domains: Vec::new(),
            txns: Vec::new(),
            files: SpooledList::default(),
            file_names: FileNames::New,
        };
        commit.record("userName", user);
        commit.record("operation", operation);
        commit.record("operationParameters", Map::new());
        commit.record("isolationLevel", "Serializable");
        commit.record("isBlindAppend", false);
        commit.record("engineInfo", concat!("lakeshift/", env!("CARGO_PKG_VERSION")));
        // Makes the bytes unique, which is how a put that lost its reply is recognised.
        commit.record("txnId", Uuid::new_v4().to_string());
        commit
    }

    pub fn record(&mut self, key: &str, value: impl Into<Value>) {
        self.info.0.insert(key.to_owned(), value.into());
    }

    pub(crate) fn parameter(&mut self, key: &str, value: impl Display) {
        self.entry("operationParameters", key, value);
    }

    pub(crate) fn metric(&mut self, key: &str, value: u64) {
        self.entry("operationMetrics", key, value);
    }

    /// Spark reads these objects as maps of strings.
    pub fn entry(&mut self, object: &str, key: &str, value: impl Display) {
        self.info.0.entry(object).or_insert_with(|| json!({}))[key] = value.to_string().into();
    }

    /// Gives the table the clustering of `source`, which may be none.
    pub(crate) fn adopt_clustering(&mut self, source: &Snapshot, current: Option<&Snapshot>) {
        for name in super::snapshot::CLUSTERING_DOMAINS {
            match (source.domains.get(name), current.and_then(|current| current.domains.get(name))) {
                (Some(new), old) if Some(new) != old => self.domains.push(new.clone()),
                (None, Some(old)) => self.domains.push(Domain { removed: true, ..old.clone() }),
                _ => {}
            }
        }
    }

    /// Tries to be the version after `parent`, and says whether it won.
    pub async fn try_after(&self, parent: &Snapshot, now: Millis) -> Result<bool> {
        let content = self.encode_after(parent, now).await?;
        parent.log.storage.commit(&parent.log.commit_file(parent.version + 1), &content).await
    }

    pub(crate) async fn encode_after(&self, parent: &Snapshot, now: Millis) -> Result<Spool> {
        let stamped = self.definition.as_ref().unwrap_or(&parent.definition).has_in_commit_timestamps();
        let time = if stamped { parent.last_commit_time().await? } else { 0 };
        let row_id_domain = parent.domains.get(ROW_TRACKING_DOMAIN);
        let after = Parent { version: parent.version, definition: &parent.definition, time, row_id_domain };
        self.encode(Some(&after), now)
    }

    /// Tries to be version 0, and says whether it won.
    pub(crate) async fn try_first(&self, log: &Log, now: Millis) -> Result<bool> {
        log.storage.commit(&log.commit_file(0), &self.encode(None, now)?).await
    }

    /// Meets the duties that depend on the version: in-commit timestamps and row ids.
    pub fn encode(&self, parent: Option<&Parent<'_>>, now: Millis) -> Result<Spool> {
        let version = parent.map_or(0, |parent| parent.version + 1);
        let Some(mut definition) =
            self.definition.as_ref().or(parent.map(|parent| parent.definition)).cloned()
        else {
            bail!(Internal, "The first commit of a table has no definition.");
        };
        let stamp = definition
            .has_in_commit_timestamps()
            .then(|| now.max(parent.map_or(0, |p| p.time.saturating_add(1))));
        let properties = &mut definition.metadata.configuration;
        match (stamp, parent) {
            (Some(_), Some(parent)) if parent.definition.has_in_commit_timestamps() => {
                properties.adopt(TIMESTAMPS_SINCE_VERSION, parent.definition.properties());
                properties.adopt(TIMESTAMPS_SINCE_TIME, parent.definition.properties());
            }
            (Some(stamp), Some(_)) => {
                properties.set(TIMESTAMPS_SINCE_VERSION, version);
                properties.set(TIMESTAMPS_SINCE_TIME, stamp);
            }
            _ => properties.retain(|key, _| key != TIMESTAMPS_SINCE_VERSION && key != TIMESTAMPS_SINCE_TIME),
        }

        let mut info = Map::new();
        info.extend(stamp.map(|stamp| ("inCommitTimestamp".to_owned(), stamp.into())));
        info.insert("timestamp".into(), stamp.unwrap_or(now).into());
        info.extend(parent.map(|parent| ("readVersion".to_owned(), parent.version.into())));
        info.extend(self.info.0.clone());
        if !definition.row_tracking_fields().is_empty() {
            info.insert("tags".into(), json!({ "delta.rowTracking.preserved": "true" }));
        }
        let mut content = Spool::default();
        content.push_json_line(&Action::CommitInfo(CommitInfo(info)))?;
        let is_move = self.info.move_id().is_some();
        if self.definition.is_some() {
            // Other writers fail on any protocol action that they race with, so none is repeated without need.
            // A move's last commit needs one: copied back by a rollback, it is what lifts the fence.
            if parent.is_none_or(|parent| parent.definition.protocol != definition.protocol) || is_move {
                content.push_json_line(&Action::Protocol(definition.protocol.clone()))?;
            }
            content.push_json_line(&Action::MetaData(definition.metadata.clone()))?;
        }
        let txns = self.txns.iter().cloned().map(Action::Txn);
        for action in txns.chain(self.domains.iter().cloned().map(Action::DomainMetadata)) {
            content.push_json_line(&action)?;
        }
        if definition.tracks_rows() && !is_move {
            self.encode_with_row_ids(version, parent.and_then(|parent| parent.row_id_domain), &mut content)?;
        } else {
            content.append(self.files.lines());
        }
        Ok(content)
    }

    fn encode_with_row_ids(
        &self,
        version: Version,
        domain: Option<&Domain>,
        content: &mut Spool,
    ) -> Result<()> {
        let mark_of = |domain: &Domain| {
            serde_json::from_str::<Value>(&domain.configuration).ok()?["rowIdHighWaterMark"].as_i64()
        };
        let Some(before) = domain.map_or(Some(-1), mark_of) else {
            bail!(DamagedLog, "The table's {ROW_TRACKING_DOMAIN} domain has no high water mark.");
        };
        let mut mark = before;
        for action in self.files.iter() {
            let mut action = action?;
            if let Action::Add(add) = &mut action
                && add.base_row_id.is_none()
            {
                let Some(rows) = add.num_records() else {
                    bail!(
                        UnsupportedForWrite,
                        "rowTracking needs a row count, and the log has none for {}.",
                        add.path.as_str()
                    );
                };
                add.base_row_id = Some(mark.saturating_add(1));
                add.default_row_commit_version = Some(version as i64);
                mark = mark.saturating_add_unsigned(rows);
            }
            content.push_json_line(&action)?;
        }
        if mark == before {
            return Ok(());
        }
        let configuration = json!({ "rowIdHighWaterMark": mark }).to_string();
        let domain = Domain { domain: ROW_TRACKING_DOMAIN.into(), configuration, removed: false };
        content.push_json_line(&Action::DomainMetadata(domain))
    }
}
