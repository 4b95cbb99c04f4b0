//! `CREATE SCHEMA … CLONE`: every table of a schema, each at a version that is fixed before any is copied.

use futures::{StreamExt, TryStreamExt};

use super::{Author, CloneMetrics, CloneRequest, CloneSource, Cloning, Depth};
use crate::catalog::{SchemaEntry, SchemaName, Staging, TableEntry, TableKind, TableName, ViewEntry};
use crate::clock::{self, Millis};
use crate::copy::Meter;
use crate::delta::{Access, Snapshot};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::storage::{CONCURRENCY, Location};
use crate::table::{Lake, Table, TableRef};
use crate::warehouse::Warehouse;
use crate::warehouse::drop::refuse_if_cloned;
use crate::warehouse::forecast::Forecast;
use crate::warehouse::site::{CreateMode, NewSite, Site, Target, new_entry};

/// Each has a copier of its own. A few at once keep small tables from waiting for the catalog in turn.
const TABLES_AT_ONCE: usize = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct Members {
    pub tables: Vec<TableEntry>,
    pub views: Vec<ViewEntry>,
}

#[derive(Clone, Debug)]
pub(crate) struct SchemaClone {
    pub source: SchemaName,
    pub target: SchemaEntry,
    /// The source's tables, and its views as the target is to have them.
    pub members: Members,
    /// What the target holds, if it is there and is to be replaced.
    pub replaced: Option<Members>,
    pub depth: Depth,
    pub time: Option<Millis>,
    /// Whether it may replace a schema that is no clone of the source.
    pub force: bool,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Cloned(CloneMetrics),
    /// It is younger than the time that was asked for.
    Skipped,
    /// The source has no such table.
    Dropped,
}

/// A table of the source, its name in the target, and its version unless it had none at the time.
type Fixed<'a> = (&'a TableEntry, TableName, Result<Option<Snapshot>>);

/// One that is going to be cloned.
struct Chosen {
    request: CloneRequest,
    name: TableName,
    source: Snapshot,
}

impl Warehouse {
    pub(crate) async fn clone_schema(&self, request: &SchemaClone) -> Result<Vec<(TableName, Outcome)>> {
        let (lake, mut chosen, mut outcomes) = (&*self.lake, Vec::new(), Vec::new());
        for (entry, name, fixed) in request.fix_versions(lake, Access::Commit).await? {
            match fixed
                .map_err(|error| error.note(format_args!("That is {}. Nothing was changed.", entry.name)))?
            {
                Some(source) => chosen.push(request.choose(entry, name, source)),
                None => outcomes.push((name, Outcome::Skipped)),
            }
        }
        let staging = match request.replaced {
            Some(_) => None,
            None => Some(lake.catalog.stage_schema(&request.target, &keys(&chosen)).await?),
        };
        let (old_tables, old_views) = request.obsolete(&chosen);
        // A new schema appears whole or not at all. A replaced one changes table by table, so each is checked first.
        if request.replaced.is_some() {
            for Forecast { table, blockers, .. } in Box::pin(request.foresee(lake, &chosen)).await {
                if let Some(blocker) = blockers.into_iter().next() {
                    let is_named = blocker.message().contains(&table);
                    let which = if is_named { String::new() } else { format!("That is {table}. ") };
                    return Err(blocker.note(format_args!("{which}Nothing was changed.")));
                }
            }
        }
        let (in_the_way, old_views): (Vec<_>, Vec<_>) =
            old_views.into_iter().partition(|view| chosen.iter().any(|table| table.name == view.name));
        for view in in_the_way {
            lake.catalog.drop_view(view).await?;
        }

        let (meter, staging) = (&lake.meter(), staging.as_ref());
        let clone = |index: usize| {
            let Chosen { request, name, source } = &chosen[index];
            async move {
                let cloning = Cloning { lake, request, source, meter };
                let metrics = match staging {
                    Some(staging) => {
                        match Box::pin(cloning.stage(staging, &staging.folders[index].location)).await {
                            // The cause may be a rival that has taken over.
                            Err(error) => lake.catalog.check_staging(staging).await.and(Err(error)),
                            staged => staged,
                        }
                    }
                    None => Box::pin(cloning.run()).await.map(Option::unwrap_or_default),
                };
                let metrics = metrics.map_err(|error| {
                    error.note(format_args!("That is {name}. A rerun goes on from here."))
                })?;
                Ok::<_, Error>((name.clone(), Outcome::Cloned(metrics)))
            }
        };
        let cloned: Vec<_> =
            futures::stream::iter(0..chosen.len()).map(clone).buffered(TABLES_AT_ONCE).try_collect().await?;
        outcomes.extend(cloned);

        if let Some(staging) = staging {
            let entries = chosen.iter().zip(&staging.folders);
            let entries: Vec<_> = entries
                .map(|(table, folder)| new_entry(lake, &table.name, TableKind::Managed, &folder.location))
                .collect();
            lake.catalog.publish_schema(staging, &request.source, &entries, &request.members.views).await?;
        } else {
            refuse_if_read(lake, &old_tables, &old_tables.iter().collect::<Vec<_>>()).await?;
            for table in old_tables {
                lake.catalog.drop_table(&table, lake.now()).await?;
                outcomes.retain(|(name, _)| *name != table.name);
                outcomes.push((table.name, Outcome::Dropped));
            }
            for view in old_views {
                lake.catalog.drop_view(view).await?;
            }
            for view in &request.members.views {
                lake.catalog.put_view(view).await?;
            }
            lake.catalog.record_schema_clone(&request.target.name, &request.source).await?;
        }
        outcomes.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(outcomes)
    }

    /// A table that would be dropped has no destination.
    pub(crate) async fn forecast_schema_clone(&self, request: &SchemaClone) -> Result<Vec<Forecast>> {
        let (lake, mut chosen, mut forecasts) = (&*self.lake, Vec::new(), Vec::new());
        for (entry, name, fixed) in request.fix_versions(lake, Access::Read).await? {
            match fixed {
                Ok(source) => chosen.extend(source.map(|source| request.choose(entry, name, source))),
                Err(error) => forecasts.push(Forecast { blockers: vec![error], ..Forecast::of(&name) }),
            }
        }
        forecasts.extend(Box::pin(request.foresee(lake, &chosen)).await);
        forecasts.sort_by(|a, b| a.table.cmp(&b.table));
        forecasts.dedup_by(|later, earlier| later.table == earlier.table);
        Ok(forecasts)
    }
}

impl SchemaClone {
    /// What would happen to each table. The schema itself comes first, if something stands in its way.
    async fn foresee(&self, lake: &Lake, chosen: &[Chosen]) -> Vec<Forecast> {
        let mut of_schema = Forecast::of(&self.target.name);
        let staging = match self.replaced {
            Some(_) => of_schema.check(self.check_may_replace(lake).await).and(None),
            None => of_schema.check(lake.catalog.foresee_staging(&self.target, &keys(chosen)).await),
        };
        let mut forecasts = Vec::from_iter(Some(of_schema).filter(|forecast| !forecast.blockers.is_empty()));
        for (index, Chosen { request, name, source }) in chosen.iter().enumerate() {
            let (cloning, mut forecast) =
                (Cloning { lake, request, source, meter: &Meter::default() }, Forecast::of(name));
            if self.replaced.is_some() {
                cloning.foresee(&mut forecast).await;
            } else {
                let mut site = None;
                if let Some(folder) = staging.as_ref().map(|staging| &staging.folders[index]) {
                    forecast.goes_to_managed(folder);
                    site = forecast.check(staged_site(lake, &folder.location).await);
                }
                Box::pin(cloning.foresee_at(site, &mut forecast)).await;
            }
            forecasts.push(forecast);
        }
        // The tables that are about to be replaced may read those that are about to go.
        let leaving: Vec<_> = self.replaced.iter().flat_map(|old| &old.tables).collect();
        for table in self.obsolete(chosen).0 {
            let mut forecast = Forecast::of(&table.name);
            forecast.check(check_at_rest(lake, &table).await);
            forecast.check(refuse_if_read(lake, &[table], &leaving).await);
            forecasts.push(forecast);
        }
        forecasts
    }

    /// With source and target swapped by a slip, a `REPLACE` would overwrite production with its test copy.
    async fn check_may_replace(&self, lake: &Lake) -> Result<()> {
        let (target, source) = (&self.target.name, &self.source);
        let is_empty = self.replaced.iter().all(|old| old.tables.is_empty() && old.views.is_empty());
        if !self.force && !is_empty && lake.catalog.schema_source(target).await?.as_ref() != Some(source) {
            bail!(
                SchemaAlreadyExists,
                "{target} is not a clone of {source}, and would lose its tables and views. If you mean that, add FORCE."
            );
        }
        Ok(())
    }

    async fn fix_versions(&self, lake: &Lake, access: Access) -> Result<Vec<Fixed<'_>>> {
        if let Some(time) = self.time.filter(|time| *time > lake.now()) {
            bail!(TimestampTooLate, "{} is in the future. Use an earlier time.", clock::display(time));
        }
        let fix = |index: usize| async move {
            let entry = &self.members.tables[index];
            (
                entry,
                self.target.name.table(&entry.name.table),
                Box::pin(self.fix_version(lake, entry, access)).await,
            )
        };
        Ok(futures::stream::iter(0..self.members.tables.len()).map(fix).buffered(CONCURRENCY).collect().await)
    }

    async fn fix_version(&self, lake: &Lake, entry: &TableEntry, access: Access) -> Result<Option<Snapshot>> {
        let table = Table::reopen(lake, entry).await?;
        let version = match self.time {
            None => None,
            Some(time) => match table.snapshot.version_at(time).await {
                Ok(version) => Some(version),
                // Most tables of a schema have had no commit since any given time.
                Err(error) if error.class() == ErrorClass::TimestampTooLate => None,
                Err(error)
                    if error.class() == ErrorClass::TimestampTooEarly
                        && table.snapshot.log.list().await?.earliest(table.snapshot.version) == 0 =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(error),
            },
        };
        table.as_of(version.map(crate::table::AsOf::Version), access).await.map(Some)
    }

    fn choose(&self, entry: &TableEntry, name: TableName, source: Snapshot) -> Chosen {
        let request = CloneRequest {
            source: CloneSource::Delta(TableRef::Name(entry.name.clone()), None),
            resolved_source: Some(entry.clone()),
            target: Target {
                resolved: self
                    .replaced
                    .iter()
                    .flat_map(|old| &old.tables)
                    .find(|old| old.name == name)
                    .cloned(),
                ..Target::new(TableRef::Name(name.clone()), CreateMode::CreateOrReplace)
            },
            depth: self.depth,
            with_history: false,
            properties: Vec::new(),
        };
        Chosen { request, name, source }
    }

    /// What the target has and the source lacks.
    fn obsolete(&self, chosen: &[Chosen]) -> (Vec<TableEntry>, Vec<&ViewEntry>) {
        let tables = self.replaced.iter().flat_map(|old| &old.tables);
        let tables = tables.filter(|old| chosen.iter().all(|new| new.name != old.name));
        let views = self.replaced.iter().flat_map(|old| &old.views);
        (
            tables.cloned().collect(),
            views.filter(|old| self.members.views.iter().all(|new| new.name != old.name)).collect(),
        )
    }
}

impl Cloning<'_> {
    /// Makes the table in `folder`, and gives it no name.
    async fn stage(&self, staging: &Staging, folder: &Location) -> Result<CloneMetrics> {
        let target = Target::new(TableRef::Path(folder.clone()), CreateMode::CreateOrReplace);
        let nameless = Cloning { request: &CloneRequest { target, ..self.request.clone() }, ..*self };
        let definition = self.definition().await?;
        match staged_site(self.lake, folder).await? {
            Site::New(site) => nameless.create(&site, definition).await,
            Site::Existing(table) | Site::Recovered(table) => {
                // Checked after the read, so the version that is replaced is not one of a published table.
                self.lake.catalog.check_staging(staging).await?;
                Box::pin(nameless.replace(*table, definition, Author::Staged)).await
            }
            Site::Taken => Ok(CloneMetrics::default()),
        }
    }
}

async fn refuse_if_read(lake: &Lake, tables: &[TableEntry], ignored: &[&TableEntry]) -> Result<()> {
    Box::pin(refuse_if_cloned(lake, tables, ignored, "drop the table with FORCE")).await
}

async fn check_at_rest(lake: &Lake, table: &TableEntry) -> Result<()> {
    if lake.catalog.moves_of(table).await?.last().is_some_and(|last| last.phase.is_active()) {
        bail!(TableBusy, "{} is being moved. Let the move finish, or end it with CANCEL MOVE.", table.name);
    }
    Ok(())
}

async fn staged_site(lake: &Lake, folder: &Location) -> Result<Site> {
    Ok(match Snapshot::latest(&lake.log(folder)).await? {
        Some(snapshot) => Site::Existing(Table::at_path(snapshot)?.into()),
        None => Site::New(NewSite::nameless(lake.log(folder)).into()),
    })
}

fn keys(chosen: &[Chosen]) -> Vec<(TableName, String)> {
    chosen.iter().map(|table| (table.name.clone(), table.source.definition.metadata.id.clone())).collect()
}
