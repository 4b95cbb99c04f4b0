//! `CREATE SCHEMA … CLONE`: every table of a schema, each at a version that is fixed before any is copied.

use futures::{StreamExt, TryStreamExt};

use super::{Author, CloneMetrics, CloneRequest, CloneSource, Cloning, Depth};
use crate::catalog::{
    Directory, SchemaEntry, SchemaName, Staging, TableEntry, TableKind, TableName, ViewEntry,
};
use crate::clock::{self, Millis};
use crate::copy::Meter;
use crate::delta::{Access, Snapshot};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::operations::dry_run::Decision;
use crate::operations::target::{CreateMode, Destination, NewTable, Target};
use crate::storage::{CONCURRENCY, Location};
use crate::table::{AsOf, Table, TableRef};
use crate::warehouse::Warehouse;

/// Each has a copier of its own. A few at once keep small tables from waiting for the catalog in turn.
const TABLES_AT_ONCE: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Members {
    pub tables: Vec<TableEntry>,
    pub views: Vec<ViewEntry>,
}

impl Members {
    pub fn of(directory: &Directory, schema: &SchemaName) -> Self {
        Self {
            tables: directory.tables.iter().filter(|table| table.name.schema == *schema).cloned().collect(),
            views: directory.views.iter().filter(|view| view.name.schema == *schema).cloned().collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SchemaClone {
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
pub enum Outcome {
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
    pub async fn clone_schema(&self, request: &SchemaClone) -> Result<Vec<(TableName, Outcome)>> {
        let (mut chosen, mut outcomes) = (Vec::new(), Vec::new());
        for (entry, name, fixed) in request.fix_versions(self, Access::Commit).await? {
            match fixed
                .map_err(|error| error.note(format_args!("That is {}. Nothing was changed.", entry.name)))?
            {
                Some(source) => chosen.push(request.choose(entry, name, source)),
                None => outcomes.push((name, Outcome::Skipped)),
            }
        }
        let staging = match request.replaced {
            Some(_) => None,
            None => Some(self.catalog.stage_schema(&request.target, &keys(&chosen)).await?),
        };
        let (old_tables, old_views) = request.obsolete(&chosen);
        // A new schema appears whole or not at all. A replaced one changes table by table, so each is checked first.
        if request.replaced.is_some() {
            for Decision { table, blockers, .. } in Box::pin(request.decide(self, &chosen)).await {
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
            self.catalog.drop_view(view).await?;
        }

        let (meter, staging) = (&self.meter(), staging.as_ref());
        let clone = |index: usize| {
            let Chosen { request, name, source } = &chosen[index];
            async move {
                let cloning = Cloning { warehouse: self, request, source, meter };
                let metrics = match staging {
                    Some(staging) => {
                        match Box::pin(cloning.stage(staging, &staging.folders[index].location)).await {
                            // The cause may be a rival that has taken over.
                            Err(error) => self.catalog.check_staging(staging).await.and(Err(error)),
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
            let mut entries = Vec::new();
            for (table, folder) in chosen.iter().zip(&staging.folders) {
                entries.push(self.new_table_entry(&table.name, TableKind::Managed, &folder.location));
            }
            self.catalog.publish_schema(staging, &request.source, &entries, &request.members.views).await?;
        } else {
            refuse_if_read(self, &old_tables, &old_tables.iter().collect::<Vec<_>>()).await?;
            for table in old_tables {
                self.catalog.drop_table(&table, self.now()).await?;
                outcomes.retain(|(name, _)| *name != table.name);
                outcomes.push((table.name, Outcome::Dropped));
            }
            for view in old_views {
                self.catalog.drop_view(view).await?;
            }
            for view in &request.members.views {
                self.catalog.put_view(view).await?;
            }
            self.catalog.record_schema_clone(&request.target.name, &request.source).await?;
        }
        outcomes.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(outcomes)
    }

    /// A table that would be dropped has no destination.
    pub async fn dry_run_schema_clone(&self, request: &SchemaClone) -> Result<Vec<Decision>> {
        let (mut chosen, mut decisions) = (Vec::new(), Vec::new());
        for (entry, name, fixed) in request.fix_versions(self, Access::Read).await? {
            match fixed {
                Ok(source) => chosen.extend(source.map(|source| request.choose(entry, name, source))),
                Err(error) => decisions.push_mut(Decision::dry_run(&name)).blockers.push(error),
            }
        }
        decisions.extend(Box::pin(request.decide(self, &chosen)).await);
        decisions.sort_by(|a, b| a.table.cmp(&b.table));
        decisions.dedup_by(|later, earlier| later.table == earlier.table);
        Ok(decisions)
    }
}

impl SchemaClone {
    /// What would happen to each table. The schema itself comes first, if something stands in its way.
    async fn decide(&self, warehouse: &Warehouse, chosen: &[Chosen]) -> Vec<Decision> {
        let mut of_schema = Decision::dry_run(&self.target.name);
        let staging = match self.replaced {
            Some(_) => of_schema.note(self.check_may_replace(warehouse).await).and(None),
            None => of_schema.note(warehouse.catalog.plan_staging(&self.target, &keys(chosen)).await),
        };
        let mut decisions = Vec::from_iter(Some(of_schema).filter(|decision| !decision.blockers.is_empty()));
        for (index, Chosen { request, name, source }) in chosen.iter().enumerate() {
            let (cloning, mut decision) =
                (Cloning { warehouse, request, source, meter: &Meter::default() }, Decision::dry_run(name));
            if self.replaced.is_some() {
                cloning.dry_run(&mut decision).await;
            } else {
                let mut destination = None;
                if let Some(folder) = staging.as_ref().map(|staging| &staging.folders[index]) {
                    decision.goes_to_managed(folder);
                    destination = decision.note(staged_destination(warehouse, &folder.location).await);
                }
                Box::pin(cloning.dry_run_at(destination, &mut decision)).await;
            }
            decisions.push(decision);
        }
        // The tables that are about to be replaced may read those that are about to go.
        let leaving: Vec<_> = self.replaced.iter().flat_map(|old| &old.tables).collect();
        for table in self.obsolete(chosen).0 {
            let mut decision = Decision::dry_run(&table.name);
            decision.note(check_at_rest(warehouse, &table).await);
            decision.note(refuse_if_read(warehouse, &[table], &leaving).await);
            decisions.push(decision);
        }
        decisions
    }

    /// With source and target swapped by a slip, a `REPLACE` would overwrite production with its test copy.
    async fn check_may_replace(&self, warehouse: &Warehouse) -> Result<()> {
        let (target, source) = (&self.target.name, &self.source);
        let is_empty = self.replaced.iter().all(|old| old.tables.is_empty() && old.views.is_empty());
        if !self.force && !is_empty && warehouse.catalog.schema_source(target).await?.as_ref() != Some(source)
        {
            bail!(
                SchemaAlreadyExists,
                "{target} is not a clone of {source}, and would lose its tables and views. If you mean that, add FORCE."
            );
        }
        Ok(())
    }

    async fn fix_versions(&self, warehouse: &Warehouse, access: Access) -> Result<Vec<Fixed<'_>>> {
        if let Some(time) = self.time.filter(|time| *time > warehouse.now()) {
            bail!(TimestampTooLate, "{} is in the future. Use an earlier time.", clock::display(time));
        }
        let fix = |index: usize| async move {
            let entry = &self.members.tables[index];
            let name = self.target.name.table(&entry.name.table);
            (entry, name, Box::pin(self.fix_version(warehouse, entry, access)).await)
        };
        Ok(futures::stream::iter(0..self.members.tables.len()).map(fix).buffered(CONCURRENCY).collect().await)
    }

    async fn fix_version(
        &self,
        warehouse: &Warehouse,
        entry: &TableEntry,
        access: Access,
    ) -> Result<Option<Snapshot>> {
        let table = Table::reopen(warehouse, entry).await?;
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
        table.as_of(version.map(AsOf::Version), access).await.map(Some)
    }

    fn choose(&self, entry: &TableEntry, name: TableName, source: Snapshot) -> Chosen {
        let mut target = Target::new(TableRef::Name(name.clone()), CreateMode::CreateOrReplace);
        target.resolved =
            self.replaced.iter().flat_map(|old| &old.tables).find(|old| old.name == name).cloned();
        let request = CloneRequest {
            source: CloneSource::Delta(TableRef::Name(entry.name.clone()), None),
            resolved_source: Some(entry.clone()),
            target,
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
        let views = views.filter(|old| self.members.views.iter().all(|new| new.name != old.name));
        (tables.cloned().collect(), views.collect())
    }
}

impl Cloning<'_> {
    /// Makes the table in `folder`, and gives it no name.
    async fn stage(&self, staging: &Staging, folder: &Location) -> Result<CloneMetrics> {
        let target = Target::new(TableRef::Path(folder.clone()), CreateMode::CreateOrReplace);
        let nameless = Cloning { request: &CloneRequest { target, ..self.request.clone() }, ..*self };
        let definition = self.decide_definition(&mut Decision::default()).await?;
        match staged_destination(self.warehouse, folder).await? {
            Destination::New(new) => nameless.create(&new, definition).await,
            Destination::Existing(table) | Destination::Recovered(table) => {
                // Checked after the read, so the version that is replaced is not one of a published table.
                self.warehouse.catalog.check_staging(staging).await?;
                Box::pin(nameless.replace(*table, definition, Author::Staged)).await
            }
        }
    }
}

async fn refuse_if_read(warehouse: &Warehouse, tables: &[TableEntry], ignored: &[&TableEntry]) -> Result<()> {
    Box::pin(warehouse.refuse_if_cloned(tables, ignored, "drop the table with FORCE")).await
}

async fn check_at_rest(warehouse: &Warehouse, table: &TableEntry) -> Result<()> {
    if warehouse.catalog.moves_of(table).await?.last().is_some_and(|last| last.phase.is_active()) {
        bail!(TableBusy, "{} is being moved. Let the move finish, or end it with CANCEL MOVE.", table.name);
    }
    Ok(())
}

async fn staged_destination(warehouse: &Warehouse, folder: &Location) -> Result<Destination> {
    Ok(match Snapshot::latest(&warehouse.log(folder)).await? {
        Some(snapshot) => Destination::Existing(Table::at_path(snapshot)?.into()),
        None => Destination::New(NewTable::nameless(warehouse.log(folder)).into()),
    })
}

fn keys(chosen: &[Chosen]) -> Vec<(TableName, String)> {
    chosen.iter().map(|table| (table.name.clone(), table.source.definition.metadata.id.clone())).collect()
}
