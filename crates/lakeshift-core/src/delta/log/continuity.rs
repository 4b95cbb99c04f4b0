//! Notices that a log has changed under a statement, other than by growing.
//!
//! A clean-up frees old numbers, and a fail-back gives the newest ones to other commits. A fail-back fills the table's
//! set-aside folder before it touches the log, so one look at that folder spares every other table the comparisons here.

use futures::{StreamExt, TryStreamExt};

use super::snapshot::CommitFile;
use crate::delta::definition::features::FAILING_BACK;
use crate::delta::{Commit, Definition, Listing, Log, Snapshot, Version};
use crate::error::{Error, Result, bail, error};
use crate::storage::{CONCURRENCY, FileInfo};

/// The number of the checkpoint that keeps a table closed during a fail-back.
pub(crate) const CLOSING_VERSION: Version = 10u64.pow(18);

impl Log {
    pub(super) async fn has_set_aside(&self) -> Result<bool> {
        self.storage.has_files(&self.set_aside_folder()).await
    }

    async fn still_has(&self, file: &FileInfo) -> Result<bool> {
        Ok(self.storage.head(&file.location).await?.is_some_and(|found| found.is_same(file)))
    }

    async fn still_has_commit(&self, commit: &CommitFile) -> Result<bool> {
        match &commit.bytes {
            Some(bytes) => Ok(self.storage.read(&commit.file.location).await?.as_ref() == Some(bytes)),
            None => self.still_has(&commit.file).await,
        }
    }

    pub(super) fn replaced(&self) -> Error {
        error!(
            MetadataChanged,
            "The table at {} was replaced by another while the statement ran. Run it again.", self.root
        )
    }
}

impl Snapshot {
    /// Refuses a commit after this version if the log has changed under it. The next name may then be free although
    /// it is not the next version's, and a commit there would be acknowledged and never read.
    pub(crate) async fn check_still_in_log(&self) -> Result<()> {
        let found = self.log.storage.head(&self.log.commit_file(self.version)).await?;
        let is_other = match (found, self.known_commit(self.version)) {
            (Some(found), Some(known)) if found.is_same(&known.file) => return Ok(()),
            // Another time alone does not make it another commit.
            (Some(found), Some(known)) if known.bytes.is_none() => found.size != known.file.size,
            (Some(_), Some(known)) => !self.log.still_has_commit(known).await?,
            (found, _) => match self.was_failed_back_since(self.version).await? {
                false if found.is_some() => return Ok(()),
                was => was,
            },
        };
        let newest = Self::require(&self.log).await?;
        if is_other
            || newest.definition.metadata.id != self.definition.metadata.id
            || newest.version < self.version
        {
            return Err(self.log.replaced());
        }
        if newest.version > self.version
            && self.log.storage.head(&self.log.commit_file(self.version + 1)).await?.is_none()
        {
            bail!(
                ConcurrentAppend,
                "The log of {} was cleaned up past the version that the statement read. Nothing was changed; run it again.",
                self.root()
            );
        }
        Ok(())
    }

    /// Checks that `commit`, which has landed after this version, is part of the table. A fail-back frees that name
    /// within moments, so one slow request is enough to miss it.
    pub(crate) async fn check_was_followed_by(&self, commit: &Commit) -> Result<()> {
        // The commit has landed, and a store that fails now casts no doubt on that.
        if !matches!(self.log.has_set_aside().await, Ok(true)) {
            return Ok(());
        }
        // In this order, since a fail-back removes stray commits before it opens the table.
        let stands = async {
            Ok::<_, Error>(
                self.is_unchanged_since(self.version).await? && {
                    let found = self.log.commit_info(self.version + 1).await?;
                    found.is_some_and(|found| found.text("txnId") == commit.info.text("txnId"))
                },
            )
        };
        if matches!(stands.await, Ok(true)) {
            return Ok(());
        }
        bail!(
            CommitOutcomeUnknown,
            "A fail-back may have replaced the log of {} while version {} was being written, so that may not count, or may \
             rest on commits that were set aside. If DESCRIBE HISTORY shows it after the source's commits, run the \
             fail-back again before any refresh. Otherwise look for the change in the table that was set aside.",
            self.root(),
            self.version + 1
        )
    }

    /// Whether a fail-back is at work, or has taken away what this snapshot has read of `first` and later versions.
    pub(super) async fn was_failed_back_since(&self, first: Version) -> Result<bool> {
        Ok(self.log.has_set_aside().await? && !self.is_unchanged_since(first).await?)
    }

    async fn is_unchanged_since(&self, first: Version) -> Result<bool> {
        let log = &self.log;
        if self.is_closing_checkpoint() == log.list_from(CLOSING_VERSION).await?.is_empty() {
            return Ok(false);
        }
        if let (None, Some(checkpoint)) = (self.known_commit(first), self.checkpoint.first())
            && !log.still_has(checkpoint).await?
        {
            return Ok(false);
        }
        let commits = Vec::from_iter((first..=self.version).filter_map(|v| self.known_commit(v).cloned()));
        let looks = futures::stream::iter(commits).map(|old| async move { log.still_has_commit(&old).await });
        looks.buffered(CONCURRENCY).try_all(std::future::ready).await
    }

    pub(crate) fn is_closing_checkpoint(&self) -> bool {
        self.version >= CLOSING_VERSION
    }

    /// A rollback fills in the commits behind a fence before it lifts the fence, and a fail-back's closing commit can
    /// arrive late. Any other commit that lies beyond this version, the newest, is a sign of damage.
    pub(super) async fn check_no_gap(&self, listing: &Listing) -> Result<()> {
        for (&later, _) in listing.commits.range(self.version + 1..) {
            if !self.is_fence() && self.closed_by(later).await?.is_none() {
                let way_out = match self.log.has_set_aside().await? {
                    true => {
                        "If a writer ran during a fail-back, those are its commits, which never counted: move them out of the log. Otherwise restore"
                    }
                    false => "Restore",
                };
                bail!(
                    TruncatedLog,
                    "The log of {} lacks version {}, but has later ones. {way_out} that file from a backup.",
                    self.root(),
                    self.version + 1
                );
            }
        }
        Ok(())
    }

    /// The definition in a later commit, if that is one with which a fail-back closes the table.
    pub(crate) async fn closed_by(&self, later: Version) -> Result<Option<Definition>> {
        let after = Self { version: later - 1, ..self.clone() }.advance_to(later).await?;
        Ok(Some(after.definition).filter(|new| *new != self.definition && new.protocol.has(FAILING_BACK)))
    }
}
