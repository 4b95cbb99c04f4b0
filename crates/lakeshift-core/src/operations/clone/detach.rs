//! `DETACH`: copies the files that a shallow clone borrows, and names the copies in a commit that changes no row.

use std::collections::HashSet;

use super::diff::Diff;
use super::placement::Placement;
use super::{Depth, lineage};
use crate::catalog::CloneKind;
use crate::copy::{CopyPlan, Inventory, OnFault, Tally};
use crate::delta::{Access, Action, Add, FileNames, VectorLengths, explain_broken_clone};
use crate::error::Result;
use crate::retention;
use crate::table::{Reads, Table};
use crate::warehouse::Warehouse;

#[derive(Clone, Copy, Debug, Default)]
pub struct DetachMetrics {
    pub detached: u64,
    /// Data files only, and only those that this run copied.
    pub copied: Tally,
}

impl Warehouse {
    pub async fn detach(&self, table: Table) -> Result<DetachMetrics> {
        let current = table.snapshot.clone();
        table.check(Access::Commit)?;
        // A copy that an interrupted run left may be one that a running VACUUM has chosen.
        retention::await_deleters(self, std::slice::from_ref(current.root())).await?;
        let mut inventory = Inventory::take(&self.storage, current.root()).await?;
        let placement =
            Placement { source: &current, target: current.root(), depth: Depth::Deep, keeps_names: false };

        let (mut commit, mut metrics) = (self.new_commit("DETACH"), DetachMetrics::default());
        let (mut copies, mut vectors, mut replaced) =
            (CopyPlan::default(), VectorLengths::default(), HashSet::new());
        let mut files = current.files();
        while let Some(adds) = files.next().await? {
            for add in adds {
                let placed = placement.place(add.clone(), &Diff::default(), &inventory)?;
                if placed.copies.is_empty() {
                    continue;
                }
                vectors.note(add.deletion_vector.as_ref(), current.root())?;
                for job in &placed.copies {
                    if let (true, Some(size)) = (copies.add(job, &inventory)?, job.size) {
                        metrics.copied.count(size);
                    }
                }
                let mut own = Add { data_change: false, ..placed.add };
                // Only its deletion vector was borrowed, and a live file keeps its spelling.
                if placed.in_target && !add.path.is_absolute() {
                    own.path = add.path.clone();
                }
                if current.definition.counts_rows() && own.num_records().is_none() {
                    let mut counted = add.clone();
                    counted.count_rows(&current.log).await?;
                    own.stats = counted.stats;
                }
                replaced.insert(add.key());
                commit.files.push(&Action::Remove(add.remove(self.now(), false)))?;
                commit.files.push_add(&own)?;
            }
        }
        metrics.detached = replaced.len() as u64;
        if replaced.is_empty() {
            return Ok(metrics);
        }
        let origin = self.origin_of(&current).await?;
        let copy = async {
            vectors.check(&self.storage).await?;
            copies.offered_to(self.cluster.clone()).run(&self.storage, &self.meter(), OnFault::Fail).await
        };
        copy.await.map_err(|error| explain_broken_clone(error, current.root()))?;

        commit.file_names = FileNames::Copied;
        commit.metric("numDetachedFiles", metrics.detached);
        commit.metric("numCopiedFiles", metrics.copied.files);
        commit.metric("copiedFilesSize", metrics.copied.bytes);
        // A rival may append, but not borrow more files.
        let borrows = |add: &Add| {
            let vector = add.deletion_vector.as_ref().map(|vector| vector.path()).transpose()?.flatten();
            Ok(add.path.is_absolute() || vector.is_some_and(|path| path.is_absolute()))
        };
        let reads = Reads::Some { files: replaced, could_match: Box::new(borrows) };
        let before = Box::pin(table.commit(self, commit, &reads)).await?.snapshot;
        if let Some(origin) = origin {
            let clone = lineage::end(before.root(), &before.definition, before.version + 1);
            self.record_lineage(clone, origin.source, CloneKind::Detached).await;
        }
        inventory.sweep(&self.storage).await;
        Ok(metrics)
    }
}
