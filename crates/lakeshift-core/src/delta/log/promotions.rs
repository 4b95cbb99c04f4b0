//! How a table's log says which version of a clone it has been given.
//!
//! That is a `txn` action, as for a stream's progress. Every engine keeps those through its checkpoints, and two
//! promotions of one clone conflict over it.

use super::action::NEVER;
use crate::delta::{Commit, CommitInfo, Snapshot, Txn, Version};

const PROMOTES: &str = "lakeshiftPromotes";
const APP_PREFIX: &str = "lakeshift-promote-";

fn app_id(clone: &Snapshot) -> String {
    format!("{APP_PREFIX}{}", clone.definition.metadata.id)
}

impl Commit {
    /// Says that the table now has all that this version of `clone` has changed.
    pub(crate) fn record_promotion(&mut self, clone: &Snapshot) {
        let app_id = app_id(clone);
        self.record(PROMOTES, clone.definition.metadata.id.as_str());
        self.txns.retain(|txn| txn.app_id != app_id);
        // With an earlier time or none, `delta.setTransactionRetentionDuration` would end it.
        self.txns.push(Txn { app_id, version: clone.version as i64, last_updated: Some(NEVER) });
    }
}

impl CommitInfo {
    pub(crate) fn is_promotion(&self) -> bool {
        self.text(PROMOTES).is_some()
    }

    pub(crate) fn promotes(&self, clone: &Snapshot) -> bool {
        self.text(PROMOTES) == Some(&clone.definition.metadata.id)
    }
}

impl Snapshot {
    /// A `RESTORE` does not take it back.
    pub(crate) fn last_promotion(&self, clone: &Snapshot) -> Option<Version> {
        self.txns.get(&app_id(clone))?.version.try_into().ok()
    }

    /// Whether any clone has been promoted to it since that earlier version.
    pub(crate) fn was_promoted_to_since(&self, earlier: &Snapshot) -> bool {
        self.txns.iter().any(|(app_id, txn)| {
            app_id.starts_with(APP_PREFIX)
                && earlier.txns.get(app_id).is_none_or(|old| old.version != txn.version)
        })
    }
}
