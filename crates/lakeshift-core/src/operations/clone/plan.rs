//! A clone's one commit, and the copies that must come before it.

use super::diff::Diff;
use super::placement::Placement;
use super::refresh::{Base, Refresh};
use super::{CloneMetrics, Cloning, Depth};
use crate::catalog::ClonedFrom;
use crate::clock::Millis;
use crate::copy::{CopyPlan, Inventory, OnFault};
use crate::delta::definition::properties::{ROW_ID_COLUMN, ROW_VERSION_COLUMN};
use crate::delta::log::checkpoint;
use crate::delta::{
    Action, Commit, Definition, FileNames, Log, Snapshot, Txn, VectorLengths, explain_broken_clone,
};
use crate::error::{Error, Result};
use crate::operations::target;
use crate::storage::Location;
use crate::table::Holds;

pub(super) struct ClonePlan<'a> {
    cloning: &'a Cloning<'a>,
    source: &'a Snapshot,
    current: Option<&'a Snapshot>,
    pub definition: Definition,
    pub commit: Commit,
    /// Absent for a `REPLACE`, and where the commit has yet to give the files row ids.
    pub checkpoint: Option<checkpoint::Builder>,
    pub metrics: CloneMetrics,
    pub copies: CopyPlan,
    pub inventory: Inventory,
    holds: Holds,
    /// The latest modification time among the source's files.
    newest_file: Millis,
    /// Whether the commit leaves files that may need respelling.
    pub respells: bool,
    /// Whether the source reads files of the target itself.
    reads_target: bool,
    source_is_shallow: bool,
}

/// The files that a clone's commit names and that were not copied for it.
pub(super) struct Borrowed {
    pub folders: Vec<Location>,
    /// Those outside the clone, which is at `holder`.
    pub holds: Holds,
    pub holder: Location,
    pub cloned_from: ClonedFrom,
}

impl<'a> ClonePlan<'a> {
    pub fn new(cloning: &'a Cloning<'a>, mut definition: Definition, current: Option<&'a Snapshot>) -> Self {
        let (request, source) = (cloning.request, cloning.source);
        let mut commit = cloning.warehouse.new_commit(if cloning.is_promotion { "PROMOTE" } else { "CLONE" });
        commit.file_names = FileNames::Copied;
        commit.adopt_clustering(source, current);
        // A stream that is pointed at a full copy can go on where it was.
        if request.depth == Depth::Deep {
            let is_new =
                |txn: &&Txn| current.is_none_or(|current| current.txns.get(&txn.app_id) != Some(txn));
            commit.txns = source.txns.values().filter(is_new).cloned().collect();
        }
        if cloning.is_promotion {
            commit.parameter("clone", &request.source);
            commit.parameter("cloneVersion", source.version);
            commit.record_promotion(source);
        } else {
            commit.parameter("source", &request.source);
            commit.parameter("sourceVersion", source.version);
            commit.parameter("isShallow", request.depth == Depth::Shallow);
        }
        if let Some(current) = current {
            definition.succeed(&current.definition, &request.properties);
            let properties = &mut definition.metadata.configuration;
            properties.keep_longer_retention(current.properties(), &request.properties);
            let ours = current.properties().text(ROW_ID_COLUMN);
            if definition.properties().contains_key(ROW_ID_COLUMN)
                && ours.is_some()
                && ours != source.properties().text(ROW_ID_COLUMN)
            {
                definition.metadata.configuration.adopt(ROW_ID_COLUMN, current.properties());
                definition.metadata.configuration.adopt(ROW_VERSION_COLUMN, current.properties());
            }
        }
        let checkpoint = (current.is_none() && !definition.tracks_rows())
            .then(|| checkpoint::Builder::for_first_commit(&definition));
        // A change of metadata stops the target's streams and fails its writers, so none is made for nothing.
        commit.definition =
            current.is_none_or(|current| definition != current.definition).then(|| definition.clone());
        let (copies, inventory, holds) = Default::default();
        let metrics = CloneMetrics { source_version: source.version, ..CloneMetrics::default() };
        Self {
            cloning,
            source,
            current,
            definition,
            commit,
            checkpoint,
            metrics,
            copies,
            inventory,
            holds,
            newest_file: 0,
            respells: false,
            reads_target: false,
            source_is_shallow: false,
        }
    }

    /// Works out the file actions and the copies. It writes nothing.
    pub async fn add_files(mut self, target: &Log) -> Result<Self> {
        let (warehouse, depth, counts_rows) =
            (self.cloning.warehouse, self.cloning.request.depth, self.definition.counts_rows());
        let mut keeps_names = false;
        if depth == Depth::Deep {
            self.inventory = Inventory::take(&warehouse.storage, &target.root).await?;
            let origin = target::origin(target).await?;
            keeps_names = origin.is_some_and(|id| Some(id.as_str()) == self.cloning.lender_of_names());
        }
        let fingerprint =
            self.cloning.fingerprint(self.source.version, &target.root, &self.definition).await?;
        let refresh = match self.current {
            Some(current) => {
                Box::pin(self.cloning.refresh_of(current, &self.definition, &self.inventory)).await?
            }
            None => None,
        };
        let (source, current) = refresh
            .as_ref()
            .map_or((self.source, self.current), |changed| (&changed.source, Some(&changed.target)));
        let mut diff = Diff::against(current, self.definition.tracks_rows()).await?;
        diff.compares_stats = self.cloning.import.is_some();
        if let Some(Refresh { base, .. }) = &refresh {
            self.metrics.source.files = base.files.files.saturating_sub(diff.compared.files);
            self.metrics.source.bytes = base.files.bytes.saturating_sub(diff.compared.bytes);
            (self.newest_file, self.holds) = (base.newest_file, Holds(base.holds.clone()));
        }
        let placement = Placement { source: self.source, target: &target.root, depth, keeps_names };
        let (mut files, mut vectors) = (source.files(), VectorLengths::default());
        while let Some(adds) = files.next().await? {
            let mut admitted = Vec::with_capacity(adds.len());
            for mut add in adds {
                self.metrics.source.count(add.size);
                self.newest_file = self.newest_file.max(add.modification_time);
                self.source_is_shallow |= add.path.is_absolute();
                if counts_rows {
                    add.count_rows(&self.source.log).await?;
                }
                if depth == Depth::Deep {
                    vectors.note(add.deletion_vector.as_ref(), self.source.root())?;
                }
                let placed = placement.place(add, &diff, &self.inventory)?;
                self.reads_target |= placed.in_target;
                placed.outside.iter().for_each(|file| self.holds.note(file, Some(self.source.root())));
                for job in &placed.copies {
                    if let (true, Some(size)) = (self.copies.add(job, &self.inventory)?, job.size) {
                        self.metrics.copied.count(size);
                    }
                }
                admitted.extend(diff.admit(placed.add));
            }
            admitted.iter().try_for_each(|add| self.commit.files.push_add(add))?;
            if let Some(checkpoint) = self.checkpoint.take() {
                self.checkpoint = Some(checkpoint.push(admitted, Vec::new()).await);
            }
        }
        vectors.check(&warehouse.storage).await.map_err(|error| self.explain(error))?;
        self.respells = diff.keeps_other_spelling;
        if let Some(current) = current.filter(|_| !diff.all_survive()) {
            let mut files = current.files();
            while let Some(adds) = files.next().await? {
                for add in adds.iter().filter(|add| !diff.survives(add)) {
                    self.metrics.removed.count(add.size);
                    self.commit.files.push(&Action::Remove(add.remove(warehouse.now(), true)))?;
                }
            }
        }
        let CloneMetrics { source, removed, copied, .. } = self.metrics;
        if let Some(fingerprint) = fingerprint.filter(|_| !self.respells) {
            let (version, newest_file, holds) = (self.source.version, self.newest_file, self.holds.0.clone());
            Base { version, fingerprint, files: source, newest_file, holds }.record_in(&mut self.commit);
        }
        for (key, value) in [
            ("sourceTableSize", source.bytes),
            ("sourceNumOfFiles", source.files),
            ("numRemovedFiles", removed.files),
            ("numCopiedFiles", copied.files),
            ("removedFilesSize", removed.bytes),
            ("copiedFilesSize", copied.bytes),
        ] {
            self.commit.metric(key, value);
        }
        Ok(self)
    }

    fn explain(&self, error: Error) -> Error {
        if self.source_is_shallow { explain_broken_clone(error, self.source.root()) } else { error }
    }

    /// Makes sure of every copy before the commit names it.
    pub async fn copy(&mut self, target: &Log) -> Result<Borrowed> {
        let warehouse = self.cloning.warehouse;
        let plan = std::mem::take(&mut self.copies).offered_to(warehouse.cluster.clone());
        let copies = plan.run(&warehouse.storage, self.cloning.meter, OnFault::Fail).await;
        copies.map_err(|error| {
            self.explain(error).note("Nothing was committed, and a rerun keeps the copies made so far.")
        })?;
        let mut folders = self.holds.folders();
        folders.extend(self.reads_target.then(|| target.root.clone()));
        let cloned_from = ClonedFrom {
            root: self.source.root().clone(),
            table_id: self.source.definition.metadata.id.clone(),
            first: self.source.version,
            last: self.source.version,
            newest_file: self.newest_file,
        };
        let holds = std::mem::take(&mut self.holds);
        Ok(Borrowed { folders, holds, holder: target.root.clone(), cloned_from })
    }
}
