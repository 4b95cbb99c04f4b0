//! `VACUUM`: deletes the files below a table's root that nothing reads any more. `retention` has the rule.

use std::collections::BTreeSet;

use futures::TryStreamExt;

use super::Warehouse;
use super::retention::{self, Candidates};
use crate::clock::{HOUR, Millis};
use crate::copy::Tally;
use crate::delta::changes::CHANGE_DATA_FOLDER;
use crate::delta::{Access, Snapshot, is_data_name};
use crate::error::{Result, bail};
use crate::storage::FileInfo;
use crate::table::{Lake, Reads, Table, VACUUM_CUTOFF};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retain {
    /// The table's own retention, if absent.
    pub span: Option<Millis>,
    /// Whether less than the table's own retention is refused.
    pub checked: bool,
}

impl Warehouse {
    /// The files that `VACUUM` would delete.
    pub(crate) async fn vacuum_dry_run(&self, table: &Table, retain: Retain) -> Result<Vec<FileInfo>> {
        let now = self.lake.now();
        Ok(choose(&self.lake, &table.snapshot, now, cutoff(table, retain, now)?).await?.into_files())
    }

    pub(crate) async fn vacuum(&self, table: Table, retain: Retain) -> Result<Tally> {
        let (lake, now) = (&*self.lake, self.lake.now());
        let (cutoff, root) = (cutoff(&table, retain, now)?, table.snapshot.root().clone());
        let candidates = choose(lake, &table.snapshot, now, cutoff).await?;
        lake.catalog.give_up_history(&root, cutoff).await?;
        if candidates.is_empty() {
            return Ok(Tally::default());
        }

        // The files were listed before this commit. So a writer of ours that has one of them on its way meets the
        // commit, and fails if the file is old enough to go.
        let mut start = lake.new_commit("VACUUM START");
        start.record(VACUUM_CUTOFF, cutoff);
        start.record("isBlindAppend", true);
        start.parameter("retentionCheckEnabled", retain.checked);
        start.parameter("specifiedRetentionMillis", now.saturating_sub(cutoff));
        let announce = async {
            let before = table.clone().commit(lake, start, &Reads::Nothing).await?;
            if *before.snapshot.root() != root {
                bail!(TableBusy, "{table} moved while VACUUM ran. Nothing was deleted; run it again.");
            }
            Ok(Some(before.snapshot))
        };
        let deleted = retention::delete(lake, candidates, announce).await?;

        let mut end = lake.new_commit("VACUUM END");
        end.record("isBlindAppend", true);
        end.parameter("status", "COMPLETED");
        end.metric("numDeletedFiles", deleted.files);
        end.metric("sizeOfDeletedFiles", deleted.bytes);
        let recorded =
            async { Table::open(lake, &table.reference()).await?.commit(lake, end, &Reads::Nothing).await };
        if let Err(error) = recorded.await {
            tracing::warn!("the end of VACUUM is missing from the history of {table}: {error}");
        }
        Ok(deleted)
    }
}

fn cutoff(table: &Table, Retain { span, checked }: Retain, now: Millis) -> Result<Millis> {
    table.check(Access::Commit)?;
    let least = table.snapshot.properties().file_retention()?;
    if checked && span.is_some_and(|span| span < least) {
        bail!(
            RetentionTooShort,
            "{table} keeps removed files for {} hours. With less, VACUUM can delete files that a running query reads \
             or that a writer has yet to commit. If there is none, SET lakeshift.vacuum.retention_check = false.",
            least as f64 / HOUR as f64
        );
    }
    Ok(now.saturating_sub(span.unwrap_or(least)))
}

async fn choose(lake: &Lake, table: &Snapshot, now: Millis, cutoff: Millis) -> Result<Candidates> {
    let files = if remembers_removals_since(table, cutoff).await? {
        old_files(lake, table, cutoff).await?
    } else {
        Vec::new()
    };
    let mut candidates = Candidates::new(table.root(), files.into_iter());
    candidates.spare_retained(table, cutoff).await?;
    candidates.spare_held(lake, now).await?;
    Ok(candidates)
}

/// A checkpoint forgets old tombstones. Once the commits before it are gone too, a file that the log does not name
/// may have been removed at any time up to then.
async fn remembers_removals_since(table: &Snapshot, cutoff: Millis) -> Result<bool> {
    let listing = table.log.list().await?;
    if (0..=table.version).all(|version| listing.commits.contains_key(&version)) {
        return Ok(true);
    }
    let oldest = listing.earliest(table.version);
    let Some(written) =
        listing.checkpoints.get(&oldest).and_then(|parts| parts.iter().map(|part| part.modified).max())
    else {
        return Ok(false);
    };
    let remembered = Snapshot::load(&table.log, &listing, oldest).await?.properties().file_retention()?;
    Ok(written.saturating_sub(remembered) <= cutoff)
}

/// The files that could be the table's, and that nobody has written since `cutoff`.
async fn old_files(lake: &Lake, table: &Snapshot, cutoff: Millis) -> Result<Vec<FileInfo>> {
    let root = table.root();
    let (mut listing, mut files) = (lake.storage.list(root, ""), Vec::new());
    // A table or a warehouse that someone has put inside this table is not this table's litter.
    let mut others: BTreeSet<_> =
        [lake.catalog.root().clone()].into_iter().filter(|other| other.below(root).is_some()).collect();
    while let Some(file) = listing.try_next().await? {
        let Some(name) = file.location.below(root) else { continue };
        let segments: Vec<_> = name.split('/').collect();
        if let Some(depth) = segments.iter().position(|segment| !is_data_name(segment)) {
            others.extend((depth > 0).then(|| root.child(&segments[..depth].join("/"))));
        } else if file.modified <= cutoff && !is_hidden(&segments, file.is_temporary()) {
            files.push(file);
        }
    }
    files.retain(|file| !others.iter().any(|other| other.contains(&file.location)));
    Ok(files)
}

/// Streams keep their checkpoints in folders that start with `_`, and UniForm its Iceberg log in `metadata`.
fn is_hidden(segments: &[&str], is_our_litter: bool) -> bool {
    let Some((name, folders)) = segments.split_last() else { return true };
    let hidden = |segment: &str| segment.starts_with(['_', '.']);
    folders.first() == Some(&"metadata")
        || folders
            .iter()
            .any(|folder| hidden(folder) && !folder.contains('=') && *folder != CHANGE_DATA_FOLDER)
        || (hidden(name) && !is_our_litter)
}
