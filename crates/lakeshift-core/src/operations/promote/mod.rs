//! `PROMOTE`: one commit that gives a source what its clone has changed, beside what the source has changed meanwhile.
//!
//! It is a three-way merge. `branch` finds the base, which is the version of the clone that the source last had all of.
//! `definition` and `rows` compare both tables with that, and `edit` picks and writes the files. `schema` does this for
//! many tables.

mod branch;
mod definition;
mod edit;
mod parts;
mod rows;
pub mod schema;

use std::collections::HashSet;

pub use self::branch::Branch;
use self::branch::Versions;
use self::edit::Edit;
use self::parts::{Part, Role};
use self::rows::RowMerge;
use super::diff::{Counts, DefinitionChanges};
use super::dry_run::protocol_changes;
use super::insert::has_certainly_failed;
use super::{RowStream, Sorter};
use crate::copy::Tally;
use crate::delta::{Access, Action, Add, Definition, Snapshot, Version};
use crate::error::{Error, ErrorClass, Result};
use crate::retention;
use crate::table::{Reads, Table};
use crate::warehouse::Warehouse;

/// Each try merges anew. A rival that only appends needs none.
const MOST_TRIES: u32 = 10;

/// What a promotion needs of a query engine.
#[async_trait::async_trait]
pub trait Engine: Sync {
    fn sorter(&self) -> Sorter;

    /// Fails at a row that breaks a constraint which only the second definition has. The rows have that one's columns.
    async fn check(&self, definitions: [&Definition; 2], rows: RowStream) -> Result<()>;
}

#[derive(Debug, Default)]
pub struct PromoteMetrics {
    /// The source's new version, if there is one.
    pub version: Option<Version>,
    pub rows: Option<Counts>,
    /// What the source has changed by itself. It is not worked out if the clone has nothing to promote.
    pub source_rows: Option<Counts>,
    pub copied: Tally,
    pub definition: DefinitionChanges,
    pub protocol: Vec<String>,
}

/// All that has been decided about one table. Making it writes nothing.
struct Promotion<'a> {
    warehouse: &'a Warehouse,
    engine: &'a dyn Engine,
    branch: Branch,
    base: Version,
    /// The source, with the definition and the clustering that it is to have.
    merged: Snapshot,
    edit: Edit,
    metrics: PromoteMetrics,
}

impl Warehouse {
    #[tracing::instrument(name = "promote", skip_all, fields(clone = %branch.clone, source = %branch.source))]
    pub async fn promote(&self, branch: Branch, engine: &dyn Engine) -> Result<PromoteMetrics> {
        Promotion::decide(self, branch, engine).await?.carry_out().await
    }

    pub async fn dry_run_promote(&self, branch: Branch, engine: &dyn Engine) -> Result<PromoteMetrics> {
        Ok(Promotion::decide(self, branch, engine).await?.metrics)
    }
}

impl<'a> Promotion<'a> {
    async fn decide(warehouse: &'a Warehouse, branch: Branch, engine: &'a dyn Engine) -> Result<Box<Self>> {
        // Its files could need a feature that we cannot give the source.
        branch.clone.check(Access::WriteRows)?;
        let versions = Box::pin(branch.versions(warehouse)).await?;
        let merged = definition::merge(&versions).map_err(|error| branch.explain(error, &versions))?;
        let source = &versions.source;
        let metrics = PromoteMetrics {
            rows: Some(Counts::default()),
            definition: DefinitionChanges::between([source, &merged])?,
            protocol: protocol_changes(&source.definition.protocol, &merged.definition.protocol),
            ..PromoteMetrics::default()
        };
        let (base, edit) = (versions.base.version, Edit::default());
        let mut promotion = Box::new(Self { warehouse, engine, branch, base, merged, edit, metrics });
        let decided = Box::pin(promotion.decide_rows(&versions)).await;
        decided.map_err(|error| promotion.branch.explain(error, &versions))?;
        Ok(promotion)
    }

    async fn decide_rows(&mut self, versions: &Versions) -> Result<()> {
        let (Versions { clone, source, .. }, merged) = (versions, &self.merged.definition);
        if self.is_empty() && !parts::have_changed(&self.warehouse.catalog, [&versions.base, clone]).await? {
            return Ok(());
        }
        merged.check(Access::WriteRows, &self.branch.source)?;
        let rows = RowMerge::of(&self.warehouse.catalog, versions, merged, self.engine.sorter()).await?;
        self.branch.refuse_conflicts(rows.conflicts, versions)?;
        if rows.promoted.removed > 0 {
            self.branch.source.check_may_remove_rows()?;
        }
        self.check(&source.definition, rows.chosen(Role::AddedBySource, |part| &part.gained)).await?;
        self.check(&clone.definition, rows.chosen(Role::AddedByClone, |part| &part.promoted)).await?;
        if !rows.replaces_all {
            source.check_files_suit(merged).await?;
        }
        merged.check_iceberg_partitions(&source.definition)?;
        (self.metrics.rows, self.metrics.source_rows) = (Some(rows.promoted), Some(rows.of_source));
        self.edit = Edit::cheapest(rows, versions, merged).await?;
        self.metrics.copied = self.edit.copies();
        if !self.is_empty() {
            self.warehouse.storage.check_writable(source.root())?;
        }
        Ok(())
    }

    /// Checks rows that were written under the definition `old`, if the merged one asks more of them.
    async fn check(&self, old: &Definition, parts: Vec<Part>) -> Result<()> {
        let merged = &self.merged.definition;
        if parts.is_empty() || !definition::asks_more(old, merged)? {
            return Ok(());
        }
        definition::refuse_new_expressions(old, merged)?;
        self.engine.check([old, merged], parts::checked_rows(parts, merged.schema()?)).await
    }

    fn is_empty(&self) -> bool {
        let source = &self.branch.source.snapshot;
        self.edit.is_empty()
            && (&self.merged.definition, &self.merged.domains) == (&source.definition, &source.domains)
    }

    async fn carry_out(mut self: Box<Self>) -> Result<PromoteMetrics> {
        let (warehouse, mut tries) = (self.warehouse, 0);
        while !self.is_empty() {
            let source = &self.branch.source.snapshot;
            let committed = match source.is_replica().await? {
                true => retention::pinned_whole(warehouse, source.root(), Box::pin(self.commit())).await,
                false => Box::pin(self.commit()).await,
            };
            tries += 1;
            match committed {
                Ok(version) => return Ok(PromoteMetrics { version: Some(version), ..self.metrics }),
                Err(error) if is_race(&error) && tries < MOST_TRIES => {}
                Err(error) => return Err(error),
            }
            self.branch.source = self.branch.source.again(warehouse).await?;
            self = Self::decide(warehouse, self.branch, self.engine).await?;
        }
        Ok(self.metrics)
    }

    async fn commit(&self) -> Result<Version> {
        let (warehouse, Branch { clone, source, .. }) = (self.warehouse, &self.branch);
        let mut commit = warehouse.new_commit("PROMOTE");
        commit.parameter("clone", clone);
        commit.parameter("cloneVersion", clone.snapshot.version);
        commit.parameter("baseVersion", self.base);
        commit.record_promotion(&clone.snapshot);
        commit.adopt_clustering(&self.merged, Some(&source.snapshot));
        commit.definition =
            Some(self.merged.definition.clone()).filter(|new| *new != source.snapshot.definition);
        let mut rewrite = self.edit.rewrite(&self.merged)?;
        let committed = async {
            self.edit.write(warehouse, &self.merged, &mut rewrite, &mut commit).await?;
            let reads = self.reads(source).await?;
            Ok(source.clone().commit(warehouse, commit, &reads).await?.snapshot.version + 1)
        };
        let committed = committed.await;
        // The copies stay, since a rival promotion gives its own the same names.
        if has_certainly_failed(&committed) {
            rewrite.discard().await;
        }
        committed
    }

    /// A stream may append more often than a merge ends. So its newest rows are checked here, just before the commit.
    async fn reads(&self, source: &Table) -> Result<Reads> {
        let (read, merged) = (&source.snapshot, &self.merged.definition);
        if self.edit.replaces_all || (merged.has_iceberg_compat() && merged != &read.definition) {
            return Ok(Reads::Everything);
        }
        let files = self.edit.touched();
        if !definition::asks_more(&read.definition, merged)? {
            return Ok(Reads::Some { files, could_match: Box::new(|_| Ok(false)) });
        }
        let (newest, mut added) = (read.clone().advance().await?, Vec::new());
        // Otherwise the commit finds a conflict anyway.
        if newest.definition == read.definition {
            let visit = |_, action: &Action| {
                if let Action::Add(add @ Add { data_change: true, .. }) = action {
                    added.push(add.clone());
                }
                Ok(())
            };
            newest.visit_commits((read.version + 1..=newest.version).collect(), visit).await?;
        }
        let checked: HashSet<_> = added.iter().map(Add::key).collect();
        self.check(&read.definition, parts::whole(read, added, Role::AddedBySource).await?).await?;
        Ok(Reads::Some { files, could_match: Box::new(move |add| Ok(!checked.contains(&add.key()))) })
    }
}

fn is_race(error: &Error) -> bool {
    use ErrorClass::{ConcurrentAppend, ConcurrentDelete, MetadataChanged, ProtocolChanged};
    matches!(error.class(), ConcurrentAppend | ConcurrentDelete | MetadataChanged | ProtocolChanged)
}
