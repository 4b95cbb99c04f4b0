//! `CLONE`: one commit, built from one snapshot of the source.
//!
//! Add actions keep their statistics, partition values, tags and deletion vectors, so no table feature has to be
//! understood row by row. `plan` decides the commit and the copies: `placement` picks where each file goes, and `diff`
//! what a `REPLACE` can leave alone, among the files that `refresh` names. `schema` and `catalog` do that for many tables, and `replica` copies the source's
//! own commits.

pub mod catalog;
mod detach;
mod diff;
mod like;
pub mod lineage;
mod own_clone;
pub(super) mod placement;
mod plan;
mod refresh;
mod release;
pub mod replica;
pub mod schema;

use std::fmt;

pub use self::detach::DetachMetrics;
use self::plan::{Borrowed, ClonePlan};
use self::replica::{MissingVersions, SetAside};
use super::dry_run::Decision;
use super::respell;
use super::target::{Destination, NewTable, Target};
use crate::catalog::{CloneKind, TableEntry};
use crate::copy::{Fault, Meter, Tally};
use crate::delta::definition::properties::{APPEND_ONLY, PROTECTED_BEFORE, ROW_ID_COLUMN};
use crate::delta::{Access, Definition, Log, OldFiles, Snapshot, Version};
use crate::error::{ErrorClass, Result, error};
use crate::import::{Import, ImportSource};
use crate::retention;
use crate::storage::Location;
use crate::table::{AsOf, Reads, Table, TableRef};
use crate::warehouse::Warehouse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Deep,
    Shallow,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CloneSource {
    Delta(TableRef, Option<AsOf>),
    Import(ImportSource),
}

impl fmt::Display for CloneSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delta(table, _) => table.fmt(f),
            Self::Import(source) => source.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CloneRequest {
    pub source: CloneSource,
    /// The table that the source's name meant when the statement was planned.
    pub resolved_source: Option<TableEntry>,
    pub target: Target,
    pub depth: Depth,
    /// Only for a deep clone of a Delta table, with no properties of its own.
    pub with_history: bool,
    /// Whether a replica that has diverged is brought back to its source, and whether a clone may replace its own source
    /// although that has changed.
    pub force: bool,
    pub properties: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct CloneMetrics {
    pub source_version: Version,
    pub source: Tally,
    pub removed: Tally,
    /// Data files only, and only those that this run copied.
    pub copied: Tally,
    /// The files of a Parquet folder or an Iceberg table that this run wrote again.
    pub rewritten: u64,
    /// The source's commits that this run added to a replica.
    pub commits: u64,
    pub missing: MissingVersions,
    pub set_aside: Option<SetAside>,
}

impl CloneMetrics {
    /// What one should know about a replica after this run.
    pub fn notice(&self) -> Option<String> {
        let sentences = self.set_aside.iter().map(SetAside::notice).chain(self.missing.notice());
        sentences.reduce(|first, next| format!("{first} {next}"))
    }
}

impl Warehouse {
    /// Returns `None` if `IF NOT EXISTS` found a table.
    #[tracing::instrument(name = "clone", skip_all, fields(source = %request.source, target = %request.target.table))]
    pub async fn clone_table(&self, request: &CloneRequest) -> Result<Option<CloneMetrics>> {
        let clone = async {
            let (source, import) = request.open_source(self, Access::Commit).await?;
            Cloning { import: import.as_ref(), ..Cloning::new(self, request, &source, &self.meter()) }
                .run()
                .await
        };
        request.target.tolerate(Box::pin(clone).await)
    }

    /// Makes a table that is no clone of the request's source, but one that the source can be promoted to.
    pub(super) async fn create_promoted(&self, request: &CloneRequest) -> Result<CloneMetrics> {
        let ((source, _), meter) = (request.open_source(self, Access::Commit).await?, self.meter());
        let cloning = Cloning { is_promotion: true, ..Cloning::new(self, request, &source, &meter) };
        Box::pin(cloning.run()).await.map(Option::unwrap_or_default)
    }

    pub async fn dry_run_clone(&self, request: &CloneRequest) -> Decision {
        let mut decision = Decision::dry_run(&request.target.table);
        match decision.note(request.open_source(self, Access::Read).await) {
            Some((source, import)) => {
                let meter = Meter::default();
                Cloning { import: import.as_ref(), ..Cloning::new(self, request, &source, &meter) }
                    .dry_run(&mut decision)
                    .await
            }
            None => _ = decision.note(request.target.destination(self, "", false).await),
        }
        decision
    }
}

impl CloneRequest {
    fn reservation_key(&self, source: &Snapshot) -> String {
        let prefix = if self.with_history { "history " } else { "" };
        format!("{prefix}{}", source.definition.metadata.id)
    }

    async fn open_table(&self, warehouse: &Warehouse, source: &TableRef) -> Result<Table> {
        match &self.resolved_source {
            Some(entry) => Table::reopen(warehouse, entry).await,
            None => Table::open(warehouse, source).await,
        }
    }

    async fn open_source(&self, warehouse: &Warehouse, access: Access) -> Result<(Snapshot, Option<Import>)> {
        match &self.source {
            CloneSource::Delta(table, as_of) => {
                Ok((self.open_table(warehouse, table).await?.as_of(*as_of, access).await?, None))
            }
            CloneSource::Import(source) => {
                let import = warehouse.import(source).await?;
                Ok((import.as_stored()?, Some(import)))
            }
        }
    }
}

/// A request, and the version of its source that it takes.
struct Cloning<'a> {
    warehouse: &'a Warehouse,
    request: &'a CloneRequest,
    source: &'a Snapshot,
    meter: &'a Meter,
    /// Then `source` has only the files that stay as they are, until [`Self::complete`] has written the others.
    import: Option<&'a Import>,
    is_promotion: bool,
}

/// Who committed the table that a clone replaces.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    Anyone,
    /// An interrupted run of this statement.
    Recovered,
    /// A run of this clone of a schema, which may still be at work.
    Staged,
}

impl<'c> Cloning<'c> {
    fn new(
        warehouse: &'c Warehouse,
        request: &'c CloneRequest,
        source: &'c Snapshot,
        meter: &'c Meter,
    ) -> Self {
        Self { warehouse, request, source, meter, import: None, is_promotion: false }
    }

    async fn run(&self) -> Result<Option<CloneMetrics>> {
        let definition = self.decide_definition(&mut Decision::default()).await?;
        let Some(destination) =
            self.request.target.reserve(self.warehouse, &self.request.reservation_key(self.source)).await?
        else {
            return Ok(None);
        };
        let metrics = match destination {
            destination if self.request.with_history => Box::pin(self.replicate(destination)).await?,
            Destination::Existing(table)
                if self.request.depth == Depth::Deep && table.snapshot.is_replica().await? =>
            {
                let root = table.snapshot.root().clone();
                let replace = Box::pin(self.replace(*table, definition, Author::Anyone));
                Box::pin(retention::pinned_whole(self.warehouse, &root, replace)).await?
            }
            Destination::Existing(table) => {
                Box::pin(self.replace(*table, definition, Author::Anyone)).await?
            }
            Destination::Recovered(table) => {
                Box::pin(self.replace(*table, definition, Author::Recovered)).await?
            }
            Destination::New(new)
                if self.request.depth == Depth::Deep && self.request.target.explicit_location().is_some() =>
            {
                Box::pin(self.create_at_location(&new, definition)).await?
            }
            Destination::New(new) => Box::pin(self.create(&new, definition)).await?,
        };
        Ok(Some(metrics))
    }

    /// Upkeep may take the copies of an earlier run for abandoned. A managed folder is safe from that by its reservation.
    async fn create_at_location(&self, new: &NewTable, definition: Definition) -> Result<CloneMetrics> {
        let folders = std::slice::from_ref(&new.log.root);
        let create = async |_| {
            retention::await_deleters(self.warehouse, folders).await?;
            Box::pin(self.create(new, definition)).await
        };
        retention::pinned(self.warehouse, (&new.log.root, 0), folders, create).await
    }

    async fn create(&self, new: &NewTable, definition: Definition) -> Result<CloneMetrics> {
        let warehouse = self.warehouse;
        let claim = async {
            match self.request.depth {
                Depth::Deep => new.claim(self.lender_of_names(), Some(self.source.root())).await,
                // A location that cannot be written must fail before it has a hold, which nothing would end.
                Depth::Shallow if self.request.target.explicit_location().is_some() => {
                    new.claim(None, None).await
                }
                Depth::Shallow => Ok(()),
            }
        };
        let (source, rewritten) = Box::pin(self.complete(&new.log.root, claim)).await?;
        let complete = Cloning { source: &source, ..*self };
        let mut plan = complete.decide_files(&new.log, None, definition, &mut Decision::default()).await?;
        plan.metrics.rewritten = rewritten;
        let borrowed = plan.copy(&new.log).await?;
        let committed = self.borrowing(&borrowed, new.commit(warehouse, &mut plan.commit)).await;
        if committed.as_ref().is_err_and(|error| error.class() == ErrorClass::FileNotFound) {
            new.abandon().await;
        }
        committed?;
        new.publish(warehouse).await?;
        self.record(&new.log.root, &plan.definition, 0).await;
        new.checkpoint(warehouse, plan.checkpoint).await;
        plan.inventory.sweep(&warehouse.storage).await;
        Ok(plan.metrics)
    }

    async fn replace(&self, table: Table, definition: Definition, author: Author) -> Result<CloneMetrics> {
        let (warehouse, current) = (self.warehouse, &table.snapshot);
        // A file that is there already may be one that a running VACUUM has chosen. A later one shows in the log.
        if self.request.depth == Depth::Deep {
            retention::await_deleters(warehouse, std::slice::from_ref(current.root())).await?;
        }
        let (source, rewritten) = Box::pin(self.complete(current.root(), async { Ok(()) })).await?;
        let complete = Cloning { source: &source, ..*self };
        let mut plan =
            complete.decide_files(&current.log, Some(&table), definition, &mut Decision::default()).await?;
        plan.metrics.rewritten = rewritten;
        let borrowed = plan.copy(&current.log).await?;
        let ClonePlan { definition, mut commit, metrics, mut inventory, respells, .. } = plan;
        if author == Author::Recovered && commit.files.is_empty() && commit.definition.is_none() {
            self.record(table.snapshot.root(), &definition, table.snapshot.version).await;
            return Ok(metrics);
        }
        // The metadata conflicts with any commit that the earlier run has yet to make.
        if author == Author::Staged {
            commit.definition = Some(definition.clone());
        }
        let entry = table.entry.clone();
        let table = self.borrowing(&borrowed, table.commit(warehouse, commit, &Reads::Everything)).await?;
        let before = &table.snapshot;
        self.request.target.name_if_new(warehouse, entry.as_ref(), before.root()).await?;
        self.record(before.root(), &definition, before.version + 1).await;
        inventory.sweep(&warehouse.storage).await;
        if respells {
            Box::pin(self.respell(table)).await;
        }
        Ok(metrics)
    }

    /// The source with all its rows, and the number of files that were rewritten at `root` for that. `claim` runs before
    /// the first write, once nothing can be refused.
    async fn complete(
        &self,
        root: &Location,
        claim: impl Future<Output = Result<()>>,
    ) -> Result<(Snapshot, u64)> {
        let Some(import) = self.import.filter(|import| import.writes_files()) else {
            return claim.await.map(|()| (self.source.clone(), 0));
        };
        // A file that is there already may be one that a running VACUUM has chosen.
        retention::await_deleters(self.warehouse, std::slice::from_ref(root)).await?;
        let pending = import.pending(root, root).await?;
        claim.await?;
        Ok((pending.write().await?, pending.count()))
    }

    /// The clone stands without this, and upkeep tries again, so a failure is only logged.
    async fn respell(&self, before: Table) {
        let respell =
            async { respell::run(self.warehouse, before.committed().await?, Some(self.source.root())).await };
        if let Err(error) = respell.await {
            let table = &self.request.target.table;
            tracing::warn!("{table} still has misspelt paths, which FSCK REPAIR TABLE mends: {error}");
        }
    }

    async fn dry_run(&self, decision: &mut Decision) {
        let found = self
            .request
            .target
            .destination(self.warehouse, &self.request.reservation_key(self.source), false)
            .await;
        match decision.note(found) {
            Some(None) => {}
            found => {
                found.iter().flatten().for_each(|destination| destination.describe(decision));
                Box::pin(self.dry_run_at(found.flatten(), decision)).await
            }
        }
    }

    /// Decides, and then looks at the files whose faults a real run meets as it copies. With no destination, the copies
    /// are those that an empty one would need.
    async fn dry_run_at(&self, destination: Option<Destination>, decision: &mut Decision) {
        let (warehouse, source) = (self.warehouse, self.source);
        let destination = destination.unwrap_or_else(|| {
            let empty = warehouse.catalog.managed_root().child(&uuid::Uuid::new_v4().to_string());
            Destination::New(NewTable::nameless(warehouse.log(&empty)).into())
        });
        let outcome = async {
            let definition = self.decide_definition(decision).await?;
            decision.check(warehouse.storage.check_writable(&destination.log().root))?;
            if self.request.with_history {
                return Box::pin(self.dry_run_replica(&destination, decision)).await;
            }
            let plan =
                self.decide_files(destination.log(), destination.table(), definition, decision).await?;
            if let Some(import) = self.import {
                let root = &destination.log().root;
                let count = decision.note(import.pending(root, root).await).map(|pending| pending.count());
                decision
                    .say(count.filter(|count| *count > 0).map(|count| format!("Files to rewrite: {count}.")));
            }
            let faults = plan.copies.inspect(&warehouse.storage).await?.faults;
            decision.blockers.extend(faults.iter().map(Fault::error));
            if self.request.depth == Depth::Shallow {
                retention::check_exist(warehouse, retention::Pinned::default().in_doubt(source).await?)
                    .await?;
            }
            Ok(())
        };
        let outcome = outcome.await;
        decision.note(outcome);
    }

    /// What can be decided before the destination is reserved.
    async fn decide_definition(&self, decision: &mut Decision) -> Result<Definition> {
        let (source, request) = (self.source, self.request);
        decision.check(source.definition.check(Access::Commit, &request.source))?;
        if let Some(inside) =
            request.target.explicit_location().filter(|at| at.below(source.root()).is_some())
        {
            decision.check(Err(error!(
                LocationOverlap,
                "{inside} is inside the source, whose VACUUM would delete the clone. Choose another location."
            )))?;
        }
        let mut definition = source.definition.clone();
        let cloned = cloned_definition(source, &request.properties, OldFiles::Readded, self.warehouse);
        decision.check(cloned.map(|cloned| definition = cloned))?;
        decision.check(source.check_files_suit(&definition).await).map(|()| definition)
    }

    async fn decide_files<'a>(
        &'a self,
        log: &Log,
        replaced: Option<&'a Table>,
        definition: Definition,
        decision: &mut Decision,
    ) -> Result<ClonePlan<'a>> {
        decision.check(replaced.map_or(Ok(()), |table| table.check(Access::Commit)))?;
        let current = replaced.map(|table| &table.snapshot);
        let mut plan = ClonePlan::new(self, definition, current);
        if let Some(table) = replaced
            && let Some(made) = Box::pin(self.made_from(table)).await?
        {
            if !self.request.force {
                decision.check(Box::pin(self.check_discards_nothing(table, &made)).await)?;
            }
            // Or a later PROMOTE would apply the same changes again.
            if made.0.kind != CloneKind::Replica && made.1 {
                plan.commit.record_promotion(self.source);
            }
        }
        decision.compare(&current.unwrap_or(self.source).definition.protocol, &plan.definition.protocol);
        let plan = plan.add_files(log).await?;
        decision.copies = plan.metrics.copied;
        if let Some(table) = replaced {
            // A copy of an append-only table has to follow its source's compactions.
            if plan.metrics.removed.files > 0 && !self.source.properties().is_true(APPEND_ONLY) {
                decision.check(table.check_may_remove_rows())?;
            }
            decision.check(plan.definition.check_iceberg_partitions(&table.snapshot.definition))?;
        }
        Ok(plan)
    }

    /// A folder of Parquet files may reuse a name for other bytes, so the names of an import never carry over.
    fn lender_of_names(&self) -> Option<&str> {
        matches!(self.request.source, CloneSource::Delta(_, _)).then_some(&self.source.definition.metadata.id)
    }

    async fn record(&self, root: &Location, definition: &Definition, version: Version) {
        let kind = match self.request.depth {
            _ if self.is_promotion => return,
            _ if self.request.with_history => CloneKind::Replica,
            Depth::Deep => CloneKind::Deep,
            Depth::Shallow => CloneKind::Shallow,
        };
        let clone = lineage::end(root, definition, version);
        let source = lineage::end(self.source.root(), &self.source.definition, self.source.version);
        self.warehouse.record_lineage(clone, source, kind).await;
    }

    /// Runs a commit that names the source's files where they are, so that no clean-up takes them first, or later.
    async fn borrowing<T>(&self, borrowed: &Borrowed, commit: impl Future<Output = Result<T>>) -> Result<T> {
        let (warehouse, source) = (self.warehouse, self.source);
        let Borrowed { folders, holds, holder, cloned_from } = borrowed;
        if folders.is_empty() {
            return commit.await;
        }
        let commit = async |pinned: retention::Pinned| {
            retention::check_present(warehouse, folders, pinned.in_doubt(source).await?).await?;
            holds.take(warehouse, holder, Some(cloned_from)).await?;
            commit.await
        };
        Box::pin(retention::pinned(warehouse, (source.root(), source.version), folders, commit)).await
    }
}

fn cloned_definition(
    source: &Snapshot,
    properties: &[(String, String)],
    rows: OldFiles,
    warehouse: &Warehouse,
) -> Result<Definition> {
    let mut definition = source.definition.clone();
    definition.metadata.id = uuid::Uuid::new_v4().to_string();
    definition.metadata.name = None;
    definition.metadata.created_time = Some(warehouse.now());
    // It names a version of the source.
    definition.metadata.configuration.remove(PROTECTED_BEFORE);
    definition.resume_uniform();
    if definition.properties().contains_key(ROW_ID_COLUMN) {
        definition.rename_row_tracking_columns();
    }
    if !properties.is_empty() {
        definition.set_properties(properties, rows)?;
    }
    Ok(definition)
}
