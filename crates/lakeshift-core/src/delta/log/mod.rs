//! A table's `_delta_log` folder.

pub(super) mod action;
pub mod checkpoint;
mod checksum;
mod cleanup;
pub(super) mod commit;
pub(crate) mod continuity;
pub(super) mod deletion_vector;
pub(super) mod fence;
pub(super) mod history;
pub(super) mod listing;
mod promotions;
mod reader;
pub(super) mod replay;
pub(super) mod snapshot;
pub mod stats;
pub(super) mod times;

use std::sync::Arc;

use futures::TryStreamExt;

use self::listing::Listing;
pub(crate) use self::reader::PathFilter;
use self::reader::{ActionReader, Wanted};
use super::{Action, CommitInfo, Version};
use crate::clock::Millis;
use crate::error::{Refusal, Result};
use crate::storage::{FileInfo, Location, Storage};
use crate::zone::Zone;

const LOG_FOLDER: &str = "_delta_log";

/// What lakeshift keeps beside the log. Every engine's `VACUUM` skips a folder that starts with `_`.
const OWN_FOLDER: &str = "_lakeshift";

/// Whether a name below a table's root can be a data file's, and is not in the log or among our records.
pub fn is_data_name(name: &str) -> bool {
    ![LOG_FOLDER, OWN_FOLDER].contains(&name.split('/').next().unwrap_or_default())
}

/// Where those who only read a table leave their holds and pins.
pub(crate) fn marker_folder(root: &Location) -> Location {
    root.child(OWN_FOLDER).child("markers")
}

#[derive(Clone, Debug)]
pub struct Log {
    pub storage: Arc<Storage>,
    /// The table's root, not the log's folder.
    pub root: Location,
    /// The zone in which its reader takes partition timestamps that name none.
    pub zone: Zone,
    /// The limit of that reader's session, in bytes.
    pub memory: usize,
}

impl Log {
    pub fn new(storage: &Arc<Storage>, root: &Location) -> Self {
        Self { storage: storage.clone(), root: root.clone(), zone: Zone::UTC, memory: usize::MAX }
    }

    pub fn folder(&self) -> Location {
        self.root.child(LOG_FOLDER)
    }

    pub(crate) fn own_folder(&self) -> Location {
        self.root.child(OWN_FOLDER)
    }

    pub(crate) fn own_file(&self, name: &str) -> Location {
        self.own_folder().child(name)
    }

    /// It holds a whole table for each fail-back, which only its owner deletes.
    pub(crate) fn set_aside_folder(&self) -> Location {
        self.own_file("set-aside")
    }

    pub(crate) fn marker_folder(&self) -> Location {
        marker_folder(&self.root)
    }

    /// Whether there is a log here. One that we may not look at counts as none, since one may be allowed to use a
    /// folder and not those above it.
    pub(crate) async fn is_visible(&self) -> Result<bool> {
        // An external location's credential is not for what lies above it, and the environment may have none.
        let routes = self.storage.routes();
        if routes.to(&self.root).is_none() && routes.all.iter().any(|route| self.root.contains(&route.url)) {
            return Ok(false);
        }
        match self.storage.has_files(&self.folder()).await {
            Err(error) if error.refusal == Some(Refusal::Denied) => Ok(false),
            found => found,
        }
    }

    /// The latest time that a commit gives for itself or that the store gives it, or `None` if there is no such commit.
    pub(crate) async fn latest_time_of(&self, version: Version) -> Result<Option<Millis>> {
        let Some((file, info)) = self.read_commit_info(version).await? else { return Ok(None) };
        Ok(stated_time(&info).max(Some(file.modified)))
    }

    /// The time that a commit gives for itself, which a copy of it keeps, or else the store's.
    pub(crate) async fn own_time_of(&self, version: Version) -> Result<Option<Millis>> {
        Ok(self
            .read_commit_info(version)
            .await?
            .map(|(file, info)| stated_time(&info).unwrap_or(file.modified)))
    }

    /// Where a deep clone names the source whose file names it uses.
    pub(crate) fn origin_file(&self) -> Location {
        self.own_file("origin")
    }

    pub fn commit_file(&self, version: Version) -> Location {
        self.folder().child(&format!("{version:020}.json"))
    }

    pub(crate) fn last_checkpoint_file(&self) -> Location {
        self.folder().child("_last_checkpoint")
    }

    pub async fn list(&self) -> Result<Listing> {
        self.list_from(0).await
    }

    /// The files of `version` and later.
    pub(crate) async fn list_from(&self, version: Version) -> Result<Listing> {
        let after = if version == 0 { String::new() } else { format!("{version:020}") };
        let files = self.storage.list(&self.folder(), &after).try_collect().await?;
        Ok(Listing::new(&self.folder(), files))
    }

    /// Enough of the log for its latest version, which on an old table is far less than all of it.
    pub(crate) async fn list_recent(&self) -> Result<Listing> {
        #[derive(serde::Deserialize)]
        struct LastCheckpoint {
            version: Version,
        }
        // The hint is overwritten in place, so it may be torn, stale or wrong.
        let hint = self.storage.read(&self.last_checkpoint_file()).await?;
        if let Some(LastCheckpoint { version }) = hint.and_then(|hint| serde_json::from_slice(&hint).ok()) {
            let recent = self.list_from(version).await?;
            if !recent.checkpoints.is_empty() {
                return Ok(recent);
            }
        }
        self.list().await
    }

    /// The actions of one commit, or `None` if there is no such commit.
    pub(crate) async fn read_commit(
        &self,
        version: Version,
        wanted: Wanted,
    ) -> Result<Option<(FileInfo, ActionReader)>> {
        let Some((file, bytes)) = self.storage.open(&self.commit_file(version)).await? else {
            return Ok(None);
        };
        let reader = ActionReader::json(&file, bytes, wanted);
        Ok(Some((file, reader)))
    }

    /// A commit's provenance, which is empty if its writer gave none, or `None` if there is no such commit.
    pub(crate) async fn commit_info(&self, version: Version) -> Result<Option<CommitInfo>> {
        Ok(self.read_commit_info(version).await?.map(|(_, info)| info))
    }

    async fn read_commit_info(&self, version: Version) -> Result<Option<(FileInfo, CommitInfo)>> {
        let Some((file, mut reader)) = self.read_commit(version, Wanted::State).await? else {
            return Ok(None);
        };
        while let Some(actions) = reader.next().await? {
            for action in actions {
                if let Action::CommitInfo(info) = action {
                    return Ok(Some((file, info)));
                }
            }
        }
        Ok(Some((file, CommitInfo::default())))
    }
}

fn stated_time(info: &CommitInfo) -> Option<Millis> {
    info.in_commit_timestamp().or_else(|| info.0.get("timestamp")?.as_i64())
}
