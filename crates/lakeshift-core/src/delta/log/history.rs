//! When each version was committed.
//!
//! A commit's time is its in-commit timestamp, else its recorded original time, else its file's time. `times`
//! has the records.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt};

use super::listing::Listing;
use crate::clock::{self, Millis};
use crate::delta::{CommitInfo, Snapshot, Version};
use crate::error::{Result, bail};
use crate::storage::CONCURRENCY;

/// A search for a time ends by reading this many commits on each side at once.
const NEIGHBOURS: usize = 16;

#[derive(Debug)]
pub struct HistoryEntry {
    pub version: Version,
    pub time: Millis,
    pub info: CommitInfo,
}

impl Snapshot {
    /// The newest `limit` commits up to this version that are still in the log, oldest first.
    pub async fn history(&self, listing: &Listing, limit: usize) -> Result<Vec<HistoryEntry>> {
        let fallback = self.file_times(listing).await?;
        self.entries(&fallback, fallback.len().saturating_sub(limit)..fallback.len()).await
    }

    /// For each commit up to this version, the time that it has unless it has an in-commit timestamp.
    async fn file_times(&self, listing: &Listing) -> Result<Vec<(Version, Millis)>> {
        let recorded = self.log.recorded_times(&self.definition.metadata.id).await?;
        // A put that was given up can land after a fail-back, below the new log. Its time would push the later ones on.
        let is_stray = |version: Version, time: Millis| {
            recorded.range(version..).next().is_some_and(|(_, next)| *next < time)
                && listing.base(version).is_none()
        };
        let commits = listing.commits.range(..=self.version);
        let times =
            commits.map(|(version, file)| (*version, *recorded.get(version).unwrap_or(&file.modified)));
        Ok(times.filter(|(version, time)| !is_stray(*version, *time)).collect())
    }

    /// Enough of the history from version `first` on to place `time` in it: a commit on each side, or its end on that side.
    async fn history_around(
        &self,
        listing: &Listing,
        first: Version,
        time: Millis,
    ) -> Result<Vec<HistoryEntry>> {
        let fallback = self.file_times(listing).await?;
        let (start, end) = (fallback.partition_point(|(version, _)| *version < first), fallback.len());
        let (mut low, mut high) = (start, end);
        while high - low > NEIGHBOURS {
            let middle = low.midpoint(high);
            match self.entries(&fallback, middle..middle + 1).await?.pop() {
                Some(entry) if entry.time > time => high = middle,
                _ => low = middle,
            }
        }
        let near = low.saturating_sub(NEIGHBOURS)..end.min(high + NEIGHBOURS);
        let mut history = self.entries(&fallback, near.clone()).await?;
        // A time that was counted on from a commit that was not read may be wrong.
        let is_anchor = |entry: &HistoryEntry| {
            let is_own = entry.info.in_commit_timestamp().is_some()
                || fallback[near.clone()].contains(&(entry.version, entry.time));
            is_own && (entry.time < time || entry.version <= first)
        };
        let reaches = (near.start == 0 || history.iter().any(is_anchor))
            && (near.end == end || history.last().is_some_and(|last| last.time > time));
        if !reaches {
            history = self.entries(&fallback, 0..end).await?;
        }
        history.retain(|entry| entry.version >= first);
        Ok(history)
    }

    async fn entries(
        &self,
        fallback: &[(Version, Millis)],
        wanted: Range<usize>,
    ) -> Result<Vec<HistoryEntry>> {
        let (skipped, wanted) = (&fallback[..wanted.start], &fallback[wanted]);
        let mut previous =
            skipped.iter().fold(Millis::MIN, |previous, (_, time)| (*time).max(previous.saturating_add(1)));
        let infos = futures::stream::iter(wanted.to_vec()).map(|(version, time)| async move {
            Ok::<_, crate::error::Error>((version, time, self.log.commit_info(version).await?))
        });
        let mut infos = infos.buffered(CONCURRENCY);
        let mut entries = Vec::new();
        while let Some((version, time, info)) = infos.try_next().await? {
            // Cleaned up since the listing.
            let Some(info) = info else { continue };
            // File times can run backwards. Like Spark, we then count on from the commit before.
            previous = info.in_commit_timestamp().unwrap_or(time.max(previous.saturating_add(1)));
            entries.push(HistoryEntry { version, time: previous, info });
        }
        Ok(entries)
    }

    /// The first version that was committed at `time` or later.
    pub async fn version_since(&self, time: Millis) -> Result<Version> {
        let history = self.history_around(&self.log.list().await?, 0, time).await?;
        match history.iter().find(|entry| entry.time >= time) {
            // Unless the log starts at 0, a commit that is gone may have been the first.
            Some(entry) if entry.time == time || entry.version == 0 => Ok(entry.version),
            _ => Ok(self.version_at(time).await? + 1),
        }
    }

    /// The version that was current at `time`. A time outside the history is an error, never clamped.
    pub async fn version_at(&self, time: Millis) -> Result<Version> {
        let listing = self.log.list().await?;
        let history = self.history_around(&listing, listing.earliest(self.version), time).await?;
        let asked = clock::display(time);
        let (Some(first), Some(last)) = (history.first(), history.last()) else {
            bail!(
                TruncatedLog,
                "The log of {} has no commit left to take a time from. Use VERSION AS OF.",
                self.root()
            );
        };
        match history.iter().rfind(|entry| entry.time <= time) {
            None => bail!(
                TimestampTooEarly,
                "{asked} is before the oldest version that can be read, {} of {}. Use that time or a later one.",
                first.version,
                clock::display(first.time)
            ),
            Some(entry) if entry.version == last.version && time > last.time => bail!(
                TimestampTooLate,
                "{asked} is after the newest version, {} of {}. Use that time or an earlier one.",
                last.version,
                clock::display(last.time)
            ),
            Some(entry) => Ok(entry.version),
        }
    }
}
