//! The facts behind `DESCRIBE HISTORY` and `DESCRIBE DETAIL`.

use super::clustering::clustering_columns;
use crate::clock::Millis;
use crate::copy::Tally;
use crate::delta::{Add, HistoryEntry, Snapshot};
use crate::error::Result;

pub struct Detail {
    pub live: Tally,
    pub last_modified: Option<Millis>,
    /// By the names that users see.
    pub clustering_columns: Vec<String>,
}

/// Newest first.
pub async fn history(snapshot: &Snapshot, limit: usize) -> Result<Vec<HistoryEntry>> {
    let mut history = snapshot.history(&snapshot.log.list().await?, limit).await?;
    history.reverse();
    Ok(history)
}

pub async fn detail(snapshot: &Snapshot) -> Result<Detail> {
    let live = tally(snapshot, |_| true).await?;
    let last_modified = history(snapshot, 1).await?.first().map(|entry| entry.time);
    let clustering_columns = clustering_columns(snapshot)?.iter().map(|path| path.join(".")).collect();
    Ok(Detail { live, last_modified, clustering_columns })
}

/// Counts the live files that are `wanted`.
pub(super) async fn tally(snapshot: &Snapshot, wanted: impl Fn(&Add) -> bool) -> Result<Tally> {
    let (mut tally, mut files) = (Tally::default(), snapshot.files());
    while let Some(adds) = files.next().await? {
        adds.iter().filter(|add| wanted(add)).for_each(|add| tally.count(add.size));
    }
    Ok(tally)
}
