//! The facts behind `DESCRIBE HISTORY` and `DESCRIBE DETAIL`.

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
    Ok(Detail { live, last_modified, clustering_columns: clustering_columns(snapshot)? })
}

/// Counts the live files that are `wanted`.
pub(super) async fn tally(snapshot: &Snapshot, wanted: impl Fn(&Add) -> bool) -> Result<Tally> {
    let (mut tally, mut files) = (Tally::default(), snapshot.files());
    while let Some(adds) = files.next().await? {
        adds.iter().filter(|add| wanted(add)).for_each(|add| tally.count(add.size));
    }
    Ok(tally)
}

pub fn clustering_columns(snapshot: &Snapshot) -> Result<Vec<String>> {
    let schema = snapshot.definition.schema()?;
    let fields = schema.nested_fields();
    let logical = |physical: Vec<String>| {
        let (path, _) = fields
            .iter()
            .find(|(path, _)| path.iter().map(|field| schema.physical_name(field)).eq(&physical))?;
        Some(path.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join("."))
    };
    Ok(snapshot.clustering_columns().into_iter().filter_map(logical).collect())
}
