//! `VACUUM`: deletes the files below a table's root that nothing reads any more. `retention` has the rule.
//!
//! It commits before and after, but not in a replica, which would then have diverged.

use crate::clock::{HOUR, Millis};
use crate::copy::Tally;
use crate::delta::{Access, Snapshot, Version};
use crate::error::{Error, Result, bail, error};
use crate::retention::{self, Candidates, Listed};
use crate::storage::{Digest, FileInfo};
use crate::table::{Reads, Table, VACUUM_CUTOFF};
use crate::warehouse::Warehouse;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retain {
    /// The table's own retention, if absent.
    pub span: Option<Millis>,
    /// Whether less than the table's own retention is refused.
    pub checked: bool,
    /// The versions up to this one stay, however old they are.
    pub history_through: Option<Version>,
}

impl Warehouse {
    /// The files that `VACUUM` would delete.
    pub async fn vacuum_dry_run(&self, table: &Table, retain: Retain) -> Result<Vec<FileInfo>> {
        let is_replica = table.snapshot.is_replica().await?;
        let (candidates, _) = self.plan_vacuum(table, retain, is_replica, self.now()).await?;
        Ok(candidates.into_files())
    }

    pub async fn vacuum(&self, table: Table, retain: Retain) -> Result<Tally> {
        let now = self.now();
        let root = table.snapshot.root().clone();
        let is_replica = table.snapshot.is_replica().await?;
        let (candidates, cutoff) = self.plan_vacuum(&table, retain, is_replica, now).await?;
        self.catalog.give_up_history(&root, cutoff).await?;
        if candidates.is_empty() {
            return Ok(Tally::default());
        }
        if is_replica {
            table.snapshot.log.record_vacuumed(cutoff).await?;
            let newest = async {
                table.snapshot.check_still_in_log().await?;
                let newest = table.again(self).await?;
                if *newest.snapshot.root() != root {
                    return Err(moved(&table));
                }
                let since = table.snapshot.log.list_from(table.snapshot.version).await?.commits;
                if (table.snapshot.version..newest.snapshot.version)
                    .any(|last| !since.contains_key(&(last + 1)))
                {
                    bail!(
                        TableBusy,
                        "{table} skipped ahead while VACUUM ran. Nothing was deleted; run it again."
                    );
                }
                newest.check(Access::Commit).map(|()| Some(newest.snapshot))
            };
            return retention::delete(self, candidates, Box::pin(newest)).await;
        }

        // The files were listed before this commit. So a writer of ours that has one of them on its way meets the
        // commit, and fails if the file is old enough to go.
        let mut start = self.new_commit("VACUUM START");
        start.record(VACUUM_CUTOFF, cutoff);
        start.record("isBlindAppend", true);
        start.parameter("retentionCheckEnabled", retain.checked);
        start.parameter("specifiedRetentionMillis", now.saturating_sub(cutoff));
        let announce = async {
            let before = table.clone().commit(self, start, &Reads::Nothing).await?;
            if *before.snapshot.root() != root {
                return Err(moved(&table));
            }
            Ok(Some(before.snapshot))
        };
        let deleted = retention::delete(self, candidates, announce).await?;

        let mut end = self.new_commit("VACUUM END");
        end.record("isBlindAppend", true);
        end.parameter("status", "COMPLETED");
        end.metric("numDeletedFiles", deleted.files);
        end.metric("sizeOfDeletedFiles", deleted.bytes);
        let recorded = async {
            let newest = table.again(self).await?;
            // A fail-back may have made it a replica again.
            if newest.snapshot.is_replica().await? {
                return Ok(());
            }
            newest.commit(self, end, &Reads::Nothing).await.map(drop)
        };
        if let Err(error) = recorded.await {
            tracing::warn!("the end of VACUUM is missing from the history of {table}: {error}");
        }
        Ok(deleted)
    }

    /// The files to delete, and the cutoff that they were chosen by.
    async fn plan_vacuum(
        &self,
        table: &Table,
        retain: Retain,
        is_replica: bool,
        now: Millis,
    ) -> Result<(Candidates, Millis)> {
        let cutoff = cutoff(table, retain, now)?;
        let table = &table.snapshot;
        let listed = Listed::take(self, table.root(), Some(table)).await?;
        listed.prove(table).await?;
        let remembers = remembers_removals_since(table, cutoff).await?;
        // No commit warns a writer who fails over meanwhile, so a young file goes only if the log has had it.
        let settled = now.saturating_sub(table.properties().file_retention()?);
        let named =
            if is_replica && cutoff > settled { Some(retention::named_files(table).await?) } else { None };
        let may_be_on_its_way = |file: &FileInfo| {
            file.modified > settled
                && named.as_ref().is_some_and(|named| !named.contains(&Digest::of(&file.location)))
        };
        let mut candidates = listed.candidates(|file, name| {
            remembers && file.modified <= cutoff && !is_hidden(file, name) && !may_be_on_its_way(file)
        });
        candidates.spare_retained(table, cutoff).await?;
        if let Some(last) = retain.history_through.filter(|_| !candidates.is_empty()) {
            candidates.spare_history(table, last).await?;
        }
        candidates.spare_others(self, now).await?;
        Ok((candidates, cutoff))
    }
}

fn moved(table: &Table) -> Error {
    error!(TableBusy, "{table} moved while VACUUM ran. Nothing was deleted; run it again.")
}

fn cutoff(table: &Table, retain: Retain, now: Millis) -> Result<Millis> {
    table.check(Access::Commit)?;
    let least = table.snapshot.properties().file_retention()?;
    if retain.checked && retain.span.is_some_and(|span| span < least) {
        bail!(
            RetentionTooShort,
            "{table} keeps removed files for {} hours. With less, VACUUM can delete files that a running query reads \
             or that a writer has yet to commit. If there is none, SET lakeshift.vacuum.retention_check = false.",
            least as f64 / HOUR as f64
        );
    }
    Ok(now.saturating_sub(retain.span.unwrap_or(least)))
}

/// A checkpoint forgets old tombstones. Once the commits before it are gone too, a file that the log does not name
/// may have been removed at any time up to then.
async fn remembers_removals_since(table: &Snapshot, cutoff: Millis) -> Result<bool> {
    let listing = table.log.list().await?;
    if (0..=table.version).all(|version| listing.commits.contains_key(&version)) {
        return Ok(true);
    }
    let oldest = listing.earliest(table.version);
    let parts = listing.checkpoints.get(&oldest).into_iter().flatten();
    let Some(written) = parts.map(|part| part.modified).max() else { return Ok(false) };
    let remembered = Snapshot::load(&table.log, &listing, oldest).await?.properties().file_retention()?;
    Ok(written.saturating_sub(remembered) <= cutoff)
}

/// Hadoop keeps its checksums in hidden files, and UniForm its Iceberg log in `metadata`.
fn is_hidden(file: &FileInfo, name: &str) -> bool {
    file.may_be_marker()
        || name.starts_with("metadata/")
        || (file.location.name().starts_with(['_', '.']) && !file.is_temporary())
}
