//! The files that a promotion takes out of the source and puts in.
//!
//! There are two edits that give the same rows. One touches only the promoted rows. The other takes the clone's files
//! in place of those that the clone has rewritten, and so saves writing their other rows again.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use roaring::RoaringTreemap;

use super::branch::Versions;
use super::parts::{Part, Role};
use super::rows::{Merged, RowMerge};
use crate::copy::{self, Job, OnFault, Tally};
use crate::delta::definition::properties::{APPEND_ONLY, ROW_ID_COLUMN};
use crate::delta::{Action, Add, Commit, Definition, FileNames, Snapshot};
use crate::error::Result;
use crate::operations::change_rows::{self, Rewrite, Touched};
use crate::operations::clone::placement::Namer;
use crate::operations::diff::Counts;
use crate::retention;
use crate::storage::{Digest, LogPath};
use crate::warehouse::Warehouse;

/// Writing a row takes about this many times as long as copying its bytes.
const WRITING: u64 = 10;

#[derive(Default)]
pub(super) struct Edit {
    counts: Counts,
    pub replaces_all: bool,
    /// The source's files that lose rows.
    removed: Vec<(Part, Touched)>,
    /// The clone's files that are copied, with their new names. A deletion vector hides the rows that are not wanted.
    copied: Vec<(Part, String)>,
    /// The clone's rows that go into new files.
    written: Vec<Part>,
    /// The rows that the change feed shows as inserted.
    inserted: Vec<Part>,
}

impl Edit {
    pub async fn cheapest(rows: RowMerge, versions: &Versions, merged: &Definition) -> Result<Self> {
        let names = copy_names(&rows, versions, merged).await?;
        let has_vectors = merged.writes_deletion_vectors();
        let exact = Self::new(&rows, &names, has_vectors, |merged| merged.promoted.clone());
        // A row that only changes files would lose its id, and its old file's removal would stop a stream.
        let is_append_only = merged.properties().is_true(APPEND_ONLY);
        if rows.promoted.removed == 0
            || rows.replaces_all
            || is_append_only
            || !merged.row_tracking_fields().is_empty()
        {
            return Ok(exact);
        }
        let by_files =
            Self::new(&rows, &names, has_vectors, |Merged { part, surplus, .. }| match part.role {
                Role::AddedByClone => &part.rows - surplus,
                Role::AddedBySource => surplus.clone(),
                Role::RemovedByClone => part.rows.clone(),
                Role::RemovedBySource | Role::RemovedByBoth => RoaringTreemap::new(),
            });
        Ok(if by_files.cost(has_vectors) < exact.cost(has_vectors) { by_files } else { exact })
    }

    /// `choose` gives the rows of a part that come into the source or leave it.
    fn new(
        rows: &RowMerge,
        names: &[Option<String>],
        has_vectors: bool,
        choose: fn(&Merged) -> RoaringTreemap,
    ) -> Self {
        let inserted = rows.chosen(Role::AddedByClone, |merged| &merged.promoted);
        let mut edit =
            Self { counts: rows.promoted, replaces_all: rows.replaces_all, inserted, ..Self::default() };
        let mut indices = HashMap::new();
        for (merged, name) in rows.parts.iter().zip(names) {
            let part = merged.part.with(choose(merged));
            let is_worth_copying =
                part.rows.len() == part.stored || (has_vectors && part.rows.len() * 2 >= part.stored);
            match (part.role, name) {
                // A file whose rows are all deleted has to go too, if its columns do.
                _ if part.rows.is_empty() && !(rows.replaces_all && part.role == Role::RemovedByClone) => {}
                (Role::AddedByClone, Some(name)) if is_worth_copying => {
                    edit.copied.push((part, name.clone()))
                }
                (Role::AddedByClone, _) => edit.written.push(part),
                _ => {
                    let index = *indices.entry(part.add.key()).or_insert_with(|| {
                        edit.removed.push((part.clone(), Touched::default()));
                        edit.removed.len() - 1
                    });
                    let touched = &mut edit.removed[index].1;
                    touched.deleted |= &merged.promoted;
                    touched.moved |= part.rows - &merged.promoted;
                }
            }
        }
        edit
    }

    fn cost(&self, has_vectors: bool) -> u64 {
        let left = self
            .removed
            .iter()
            .map(|(part, touched)| part.live - touched.all().len())
            .filter(|_| !has_vectors);
        let written: u64 = left.chain(self.written.iter().map(|part| part.rows.len())).sum();
        written * WRITING + self.copied.iter().map(|(part, _)| part.stored).sum::<u64>()
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.copied.is_empty() && self.written.is_empty()
    }

    pub fn copies(&self) -> Tally {
        let mut tally = Tally::default();
        self.copied.iter().for_each(|(part, _)| tally.count(part.add.size));
        tally
    }

    pub fn touched(&self) -> HashSet<Digest> {
        self.removed.iter().map(|(part, _)| part.add.key()).collect()
    }

    pub fn rewrite(&self, merged: &Snapshot) -> Result<Rewrite> {
        Rewrite::new(merged, self.counts.removed > 0 && !self.replaces_all)
    }

    /// Makes every file durable, and adds the actions to `commit`.
    pub async fn write(
        &self,
        warehouse: &Warehouse,
        merged: &Snapshot,
        rewrite: &mut Rewrite,
        commit: &mut Commit,
    ) -> Result<()> {
        let (schema, root, mut jobs) = (merged.definition.schema()?, merged.root(), Vec::new());
        for (Part { log, add, rows, stored, .. }, name) in &self.copied {
            jobs.push(Job { from: log.root.resolve(&add.path)?, to: root.child(name), size: Some(add.size) });
            let mut copy = Add {
                path: LogPath::relative(name),
                data_change: true,
                deletion_vector: None,
                base_row_id: None,
                default_row_commit_version: None,
                ..add.clone()
            };
            if rows.len() < *stored {
                let mut hidden = RoaringTreemap::new();
                hidden.insert_range(0..*stored);
                copy = copy.with_vector(rewrite.vector(hidden - rows)?, *stored);
            } else if copy.num_records().is_none() {
                copy.stats = Some(serde_json::json!({ "numRecords": stored }).to_string());
            }
            commit.files.push_add(&copy)?;
        }
        if !jobs.is_empty() {
            commit.file_names = FileNames::Copied;
            // A copy that an interrupted run left may be one that a running VACUUM has chosen.
            retention::await_deleters(warehouse, std::slice::from_ref(root)).await?;
            copy::copy_missing(&warehouse.storage, &jobs, &warehouse.meter(), OnFault::Fail).await?;
        }
        for part in &self.written {
            let mut batches = part.clone().read(&schema, None);
            while let Some(batch) = batches.try_next().await? {
                rewrite.adopt_rows(&batch, &part.add.partition_values).await?;
            }
        }
        for part in if rewrite.writes_change_data() { &self.inserted[..] } else { &[] } {
            let mut batches = part.clone().read(&schema, None);
            while let Some(batch) = batches.try_next().await? {
                rewrite.record_inserts(&batch, &part.add.partition_values).await?;
            }
        }
        let mut touched =
            Vec::from_iter(self.removed.iter().map(|(part, touched)| (part.add.clone(), touched.clone())));
        // The new columns could not open them.
        for (add, _) in touched.extract_if(.., |_| self.replaces_all) {
            commit.files.push(&Action::Remove(add.remove(warehouse.now(), true)))?;
        }
        let counts =
            change_rows::Counts { deleted: self.counts.removed, updated: 0, inserted: self.counts.added };
        rewrite.finish(warehouse, touched, counts, commit).await?;
        let Tally { files, bytes } = self.copies();
        commit.metric("numCopiedFiles", files);
        commit.metric("copiedFilesSize", bytes);
        Ok(())
    }
}

/// For each part, the name in the source of its file's copy, if the source could take that.
async fn copy_names(
    rows: &RowMerge,
    versions: &Versions,
    merged: &Definition,
) -> Result<Vec<Option<String>>> {
    let Versions { clone, source, .. } = versions;
    let suits = (clone.definition.stores_partitions() || !merged.stores_partitions())
        && (clone.definition.has_iceberg_compat() || !merged.has_iceberg_compat());
    let namer = Namer { root: clone.root(), id: &clone.definition.metadata.id };
    let name = |Merged { part, .. }: &Merged| {
        // A file that has come from the source may have ids that other rows have there by now.
        let has_ids =
            part.id_columns.iter().any(|name| merged.properties().text(ROW_ID_COLUMN) == Some(name));
        let file = clone
            .root()
            .resolve(&part.add.path)
            .ok()
            .filter(|_| suits && !has_ids && part.role == Role::AddedByClone)?;
        Some(namer.data_file(&file, part.add.size, part.add.modification_time))
    };
    let mut names = Vec::from_iter(rows.parts.iter().map(name));
    let mut free: HashSet<_> = names.iter().flatten().map(|name| source.root().child(name)).collect();
    let mut files = source.files();
    while !free.is_empty()
        && let Some(adds) = files.next().await?
    {
        for add in adds {
            free.remove(&source.root().resolve(&add.path)?);
        }
    }
    for name in &mut names {
        name.take_if(|name| !free.contains(&source.root().child(name)));
    }
    Ok(names)
}
