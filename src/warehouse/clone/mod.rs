//! `CLONE`: one commit, built from one snapshot of the source.
//!
//! Add actions keep their statistics, partition values, tags and deletion vectors, so no table feature has to be
//! understood row by row. `draft` builds the commit: `placement` decides where each file goes, and `diff` what a
//! `REPLACE` can leave alone. `schema` does that for many tables, and `replica` copies the source's own commits.

mod detach;
mod diff;
mod draft;
mod like;
pub(crate) mod lineage;
mod placement;
mod rehome;
mod release;
mod replica;
pub(crate) mod schema;

use std::fmt;

pub(crate) use self::detach::DetachMetrics;
use self::draft::{Borrowed, Draft};
use super::forecast::Forecast;
use super::site::{NewSite, Site, Target};
use super::{Warehouse, respell, retention};
use crate::catalog::{CloneKind, TableEntry, quote};
use crate::copy::{Fault, Meter, Tally};
use crate::delta::properties::{APPEND_ONLY, PROTECTED_BEFORE, ROW_ID_COLUMN};
use crate::delta::{Access, Definition, ParquetFolder, Rows, Snapshot, Version};
use crate::error::{ErrorClass, Result, bail};
use crate::storage::Location;
use crate::table::{AsOf, Lake, Reads, Table, TableRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    Deep,
    Shallow,
}

#[derive(Clone, Debug)]
pub(crate) enum CloneSource {
    Delta(TableRef, Option<AsOf>),
    Parquet(ParquetFolder),
}

impl fmt::Display for CloneSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delta(table, _) => table.fmt(f),
            Self::Parquet(folder) => write!(f, "parquet.{}", quote(&folder.root.to_string())),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct CloneRequest {
    pub source: CloneSource,
    /// The table that the source's name meant when the statement was planned.
    pub resolved_source: Option<TableEntry>,
    pub target: Target,
    pub depth: Depth,
    /// Only for a deep clone of a Delta table, with no properties of its own.
    pub with_history: bool,
    pub properties: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CloneMetrics {
    pub source_version: Version,
    pub source: Tally,
    pub removed: Tally,
    /// Data files only, and only those that this run copied.
    pub copied: Tally,
    /// The source's commits that this run added to a replica.
    pub commits: u64,
}

impl Warehouse {
    /// Returns `None` if `IF NOT EXISTS` found a table.
    #[tracing::instrument(name = "clone", skip_all, fields(source = %request.source, target = %request.target.table))]
    pub(crate) async fn clone_table(&self, request: &CloneRequest) -> Result<Option<CloneMetrics>> {
        let lake = &*self.lake;
        let clone = async {
            let source = request.open_source(lake, Access::Commit).await?;
            Cloning { lake, request, source: &source, meter: &lake.meter() }.run().await
        };
        request.target.tolerate(Box::pin(clone).await)
    }

    pub(crate) async fn forecast_clone(&self, request: &CloneRequest) -> Result<Forecast> {
        let (lake, mut forecast) = (&*self.lake, Forecast::of(&request.target.table));
        match forecast.check(request.open_source(lake, Access::Read).await) {
            Some(source) => {
                Cloning { lake, request, source: &source, meter: &Meter::default() }
                    .foresee(&mut forecast)
                    .await
            }
            None => _ = forecast.check(request.target.foresee_site(lake, "").await),
        }
        Ok(forecast)
    }
}

impl CloneRequest {
    async fn open_table(&self, lake: &Lake, source: &TableRef) -> Result<Table> {
        match &self.resolved_source {
            Some(entry) => Table::reopen(lake, entry).await,
            None => Table::open(lake, source).await,
        }
    }

    async fn open_source(&self, lake: &Lake, access: Access) -> Result<Snapshot> {
        match &self.source {
            CloneSource::Delta(table, as_of) => {
                self.open_table(lake, table).await?.as_of(*as_of, access).await
            }
            CloneSource::Parquet(folder) => folder.snapshot(&lake.storage, lake.now()).await,
        }
    }
}

/// A request, and the version of its source that it takes.
struct Cloning<'a> {
    lake: &'a Lake,
    request: &'a CloneRequest,
    source: &'a Snapshot,
    meter: &'a Meter,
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

impl Cloning<'_> {
    async fn run(&self) -> Result<Option<CloneMetrics>> {
        self.check_location()?;
        let definition = self.definition().await?;
        let metrics = match self.request.target.site(self.lake, &self.reservation_key()).await? {
            Site::Taken => return Ok(None),
            site if self.request.with_history => Box::pin(self.replicate(site)).await?,
            Site::Existing(table) => Box::pin(self.replace(*table, definition, Author::Anyone)).await?,
            Site::Recovered(table) => Box::pin(self.replace(*table, definition, Author::Recovered)).await?,
            Site::New(site)
                if self.request.depth == Depth::Deep && self.request.target.explicit_location().is_some() =>
            {
                Box::pin(self.create_at_location(&site, definition)).await?
            }
            Site::New(site) => Box::pin(self.create(&site, definition)).await?,
        };
        Ok(Some(metrics))
    }

    /// Upkeep may take the copies of an earlier run for abandoned. A managed folder is safe from that by its reservation.
    async fn create_at_location(&self, site: &NewSite, definition: Definition) -> Result<CloneMetrics> {
        let folders = std::slice::from_ref(&site.log.root);
        let create = async |_| {
            retention::await_deleters(self.lake, folders).await?;
            Box::pin(self.create(site, definition)).await
        };
        retention::pinned(self.lake, (&site.log.root, 0), folders, create).await
    }

    async fn create(&self, site: &NewSite, definition: Definition) -> Result<CloneMetrics> {
        let lake = self.lake;
        match self.request.depth {
            Depth::Deep => site.claim_for(self.lender_of_names(), Some(self.source.root())).await?,
            // A location that cannot be written must fail before it has a hold, which nothing would end.
            Depth::Shallow if self.request.target.explicit_location().is_some() => site.claim(None).await?,
            Depth::Shallow => {}
        }
        let mut draft = Draft::new(self, definition, None).add_files(&site.log).await?;
        let borrowed = draft.copy(&site.log).await?;
        let committed = borrowing(lake, self.source, &borrowed, site.commit(lake, &mut draft.commit)).await;
        if committed.as_ref().is_err_and(|error| error.class() == ErrorClass::FileNotFound) {
            site.abandon().await;
        }
        committed?;
        site.publish(lake).await?;
        self.record(&site.log.root, &draft.definition, 0).await;
        site.checkpoint(lake, draft.checkpoint).await;
        draft.inventory.sweep(&lake.storage).await;
        Ok(draft.metrics)
    }

    async fn replace(&self, table: Table, definition: Definition, author: Author) -> Result<CloneMetrics> {
        let (lake, current) = (self.lake, &table.snapshot);
        table.check(Access::Commit)?;
        // A file that is there already may be one that a running VACUUM has chosen. A later one shows in the log.
        if self.request.depth == Depth::Deep {
            retention::await_deleters(lake, std::slice::from_ref(current.root())).await?;
        }
        let mut draft = Draft::new(self, definition, Some(current)).add_files(&current.log).await?;
        self.check_replacement(&table, &draft)?;
        let borrowed = draft.copy(&current.log).await?;
        let Draft { definition, mut commit, metrics, mut inventory, respells, .. } = draft;
        if author == Author::Recovered && commit.files.is_empty() && commit.definition.is_none() {
            self.record(table.snapshot.root(), &definition, table.snapshot.version).await;
            return Ok(metrics);
        }
        // The metadata conflicts with any commit that the earlier run has yet to make.
        if author == Author::Staged {
            commit.definition = Some(definition.clone());
        }
        let entry = table.entry.clone();
        let table =
            borrowing(lake, self.source, &borrowed, table.commit(lake, commit, &Reads::Everything)).await?;
        let before = &table.snapshot;
        self.request.target.name_if_new(lake, entry.as_ref(), before.root()).await?;
        self.record(before.root(), &definition, before.version + 1).await;
        inventory.sweep(&lake.storage).await;
        if respells {
            Box::pin(self.respell(table)).await;
        }
        Ok(metrics)
    }

    /// The clone stands without this, and upkeep tries again, so a failure is only logged.
    async fn respell(&self, before: Table) {
        let respell =
            async { respell::run(self.lake, before.committed().await?, Some(self.source.root())).await };
        if let Err(error) = respell.await {
            tracing::warn!(
                "{} still has misspelt paths, which FSCK REPAIR TABLE mends: {error}",
                self.request.target.table
            );
        }
    }

    async fn foresee(&self, forecast: &mut Forecast) {
        let site = forecast.check(self.request.target.foresee_site(self.lake, &self.reservation_key()).await);
        match &site {
            Some(Site::Taken) => return,
            Some(Site::New(site)) => site.describe(forecast),
            Some(Site::Existing(table) | Site::Recovered(table)) => {
                forecast.destination = Some(table.snapshot.root().to_string())
            }
            None => {}
        }
        Box::pin(self.foresee_at(site, forecast)).await;
    }

    /// With no site, the copies are those that an empty one would need.
    async fn foresee_at(&self, site: Option<Site>, forecast: &mut Forecast) {
        let (lake, source) = (self.lake, self.source);
        forecast.check(source.definition.check(Access::Commit, &self.request.source));
        forecast.check(self.check_location());
        let definition = forecast.check(self.definition().await).unwrap_or_else(|| source.definition.clone());
        let site = site.unwrap_or_else(|| {
            let empty = lake.catalog.managed_root().child(&uuid::Uuid::new_v4().to_string());
            Site::New(NewSite::nameless(lake.log(&empty)).into())
        });
        let (log, table) = match &site {
            Site::Taken => return,
            Site::New(site) => (&site.log, None),
            Site::Existing(table) | Site::Recovered(table) => (&table.snapshot.log, Some(&**table)),
        };
        forecast.check(lake.storage.check_writable(&log.root));
        let current = table.map(|table| &table.snapshot);
        let before = &current.unwrap_or(source).definition.protocol;
        if self.request.with_history {
            forecast.compare(before, &source.definition.protocol);
            return self.foresee_replica(&site, forecast).await;
        }
        let draft = Draft::new(self, definition, current);
        forecast.compare(before, &draft.definition.protocol);
        let Some(draft) = forecast.check(draft.add_files(log).await) else { return };
        forecast.copies = draft.metrics.copied;
        if let Some(table) = table {
            forecast.check(table.check(Access::Commit));
            forecast.check(self.check_replacement(table, &draft));
        }
        let faults = forecast.check(draft.copies.survey(&lake.storage).await).unwrap_or_default().faults;
        forecast.blockers.extend(faults.iter().map(Fault::error));
        if self.request.depth == Depth::Shallow {
            let in_doubt = retention::Pinned::default().in_doubt(source);
            forecast.check(async { retention::check_exist(lake, in_doubt.await?).await }.await);
        }
    }

    fn check_location(&self) -> Result<()> {
        match self.request.target.explicit_location() {
            Some(location) if location.below(self.source.root()).is_some() => bail!(
                LocationOverlap,
                "{location} is inside the source, whose VACUUM would delete the clone. Choose another location."
            ),
            _ => Ok(()),
        }
    }

    fn check_replacement(&self, table: &Table, draft: &Draft<'_>) -> Result<()> {
        // A copy of an append-only table has to follow its source's compactions.
        if draft.metrics.removed.files > 0 && !self.source.properties().is_true(APPEND_ONLY) {
            table.check_may_remove_rows()?;
        }
        draft.definition.check_iceberg_partitions(&table.snapshot.definition)
    }

    async fn definition(&self) -> Result<Definition> {
        let definition = cloned_definition(self.source, &self.request.properties, Rows::Readded, self.lake)?;
        self.source.check_files_suit(&definition).await.map(|()| definition)
    }

    /// A folder of Parquet files may reuse a name for other bytes, so its names never carry over.
    fn lender_of_names(&self) -> Option<&str> {
        matches!(self.request.source, CloneSource::Delta(_, _)).then_some(&self.source.definition.metadata.id)
    }

    fn reservation_key(&self) -> String {
        format!(
            "{}{}",
            if self.request.with_history { "history " } else { "" },
            self.source.definition.metadata.id
        )
    }

    async fn record(&self, root: &Location, definition: &Definition, version: Version) {
        let kind = match self.request.depth {
            _ if self.request.with_history => CloneKind::Replica,
            Depth::Deep => CloneKind::Deep,
            Depth::Shallow => CloneKind::Shallow,
        };
        let clone = lineage::end(root, definition, version);
        let source = lineage::end(self.source.root(), &self.source.definition, self.source.version);
        lineage::record(self.lake, clone, source, kind).await;
    }
}

/// Runs a commit that names the source's files where they are, so that no clean-up takes them first, or later.
async fn borrowing<T>(
    lake: &Lake,
    source: &Snapshot,
    Borrowed { folders, holds, holder, cloned_from }: &Borrowed,
    commit: impl Future<Output = Result<T>>,
) -> Result<T> {
    if folders.is_empty() {
        return commit.await;
    }
    let commit = async |pinned: retention::Pinned| {
        retention::check_present(lake, folders, pinned.in_doubt(source).await?).await?;
        holds.take(lake, holder, Some(cloned_from)).await?;
        commit.await
    };
    Box::pin(retention::pinned(lake, (source.root(), source.version), folders, commit)).await
}

fn cloned_definition(
    source: &Snapshot,
    properties: &[(String, String)],
    rows: Rows,
    lake: &Lake,
) -> Result<Definition> {
    let mut definition = source.definition.clone();
    definition.metadata.id = uuid::Uuid::new_v4().to_string();
    definition.metadata.name = None;
    definition.metadata.created_time = Some(lake.now());
    // It names a version of the source.
    definition.metadata.configuration.remove(PROTECTED_BEFORE);
    super::uniform::resume(&mut definition);
    if definition.properties().contains_key(ROW_ID_COLUMN) {
        definition.rename_row_tracking_columns();
    }
    if !properties.is_empty() {
        definition.set_properties(properties, rows)?;
    }
    Ok(definition)
}
