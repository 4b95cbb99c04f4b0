//! `CREATE SCHEMA … CLONE`: every table of a schema, each at a version that is fixed before any is copied.

use futures::{StreamExt, TryStreamExt};
use uuid::Uuid;

use super::{Author, CloneMetrics, CloneRequest, CloneSource, Cloning, Depth};
use crate::catalog::{
    CatalogEntry, Excerpt, Finished, Reservation, SchemaEntry, SchemaName, Securable, Staging, TableEntry,
    TableKind, TableName, ViewEntry,
};
use crate::clock::{self, Millis};
use crate::copy::Meter;
use crate::delta::{Access, Snapshot};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::operations::TABLES_AT_ONCE;
use crate::operations::dry_run::Decision;
use crate::operations::target::{CreateMode, Destination, Target, unnamed_destination};
use crate::storage::{CONCURRENCY, Location};
use crate::table::{AsOf, Table, TableRef};
use crate::warehouse::Warehouse;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Members {
    pub tables: Vec<TableEntry>,
    pub views: Vec<ViewEntry>,
}

impl Members {
    pub fn of(directory: &Excerpt, schema: &SchemaName) -> Self {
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
    /// The same views as the source has them.
    pub source_views: Vec<ViewEntry>,
    /// What the target holds, if it is there and is to be replaced.
    pub replaced: Option<Members>,
    pub depth: Depth,
    pub time: Option<Millis>,
    /// Whether it may replace a schema that is no clone of the source, and bring back replicas that have diverged.
    pub force: bool,
    pub with_history: bool,
    pub copies_grants: bool,
}

#[derive(Debug)]
pub enum Outcome {
    Cloned(CloneMetrics),
    /// It is younger than the time that was asked for.
    Skipped,
    /// The source has no such table.
    Dropped,
    /// The source has no such table or view, and this one may be the only copy.
    Kept,
}

/// A table of the source, its name in the target, and its version unless it had none at the time.
type Fixed<'a> = (&'a TableEntry, TableName, Result<Option<Snapshot>>);

/// One that is going to be cloned.
struct Chosen {
    request: CloneRequest,
    name: TableName,
    source: Snapshot,
    /// The replica of an earlier table of that name, which has to make room.
    supersedes: Option<TableEntry>,
}

/// What is to happen to each member of one schema.
pub(super) struct SchemaPlan<'a> {
    request: &'a SchemaClone,
    /// The schema's catalog, if the statement makes that too.
    new_catalog: Option<&'a CatalogEntry>,
    chosen: Vec<Chosen>,
    /// What the target has and the source lacks, and loses.
    old_tables: Vec<TableEntry>,
    old_views: Vec<&'a ViewEntry>,
    /// The tables of the source that cannot be read.
    unreadable: Vec<(TableName, Error)>,
    pub outcomes: Vec<(TableName, Outcome)>,
}

impl<'a> SchemaPlan<'a> {
    /// Fixes the versions. It writes nothing.
    pub async fn new(
        warehouse: &Warehouse,
        request: &'a SchemaClone,
        new_catalog: Option<&'a CatalogEntry>,
        access: Access,
    ) -> Result<Self> {
        let (chosen, old_tables, old_views, unreadable, outcomes) = Default::default();
        let mut plan = Self { request, new_catalog, chosen, old_tables, old_views, unreadable, outcomes };
        for (entry, name, fixed) in request.fix_versions(warehouse, access).await? {
            match fixed {
                Ok(Some(source)) => plan.chosen.push(request.choose(entry, name, source)),
                Ok(None) => plan.outcomes.push((name, Outcome::Skipped)),
                Err(error) => {
                    plan.unreadable.push((name, error.note(format_args!("That is {}.", entry.name))))
                }
            }
        }
        let Some(Members { tables, views }) = &request.replaced else { return Ok(plan) };
        let read = |index: usize| Box::pin(request.replica_id(warehouse, &tables[index]));
        let ids: Vec<_> =
            futures::stream::iter(0..tables.len()).map(read).buffered(CONCURRENCY).collect().await;
        for (old, replica_id) in tables.iter().zip(ids) {
            match plan.chosen.iter_mut().find(|new| new.name == old.name) {
                Some(new)
                    if replica_id.as_ref().is_some_and(|id| *id != new.source.definition.metadata.id) =>
                {
                    new.supersedes = new.request.target.resolved.take();
                }
                Some(_) => {}
                None if plan.unreadable.iter().any(|(name, _)| *name == old.name) => {}
                // Somebody has made it, or written to it, after a fail-over.
                None if request.with_history && replica_id.is_none() => {
                    plan.outcomes.push((old.name.clone(), Outcome::Kept))
                }
                None => plan.old_tables.push(old.clone()),
            }
        }
        for old in views.iter().filter(|old| request.members.views.iter().all(|new| new.name != old.name)) {
            // A view cannot be brought back.
            match request.with_history
                && (request.force || !is_cloned_view(old))
                && plan.chosen.iter().all(|new| new.name != old.name)
            {
                true => plan.outcomes.push((old.name.clone(), Outcome::Kept)),
                false => plan.old_views.push(old),
            }
        }
        Ok(plan)
    }

    /// A new schema appears whole or not at all. A replaced one changes table by table, so each is checked first.
    pub async fn check(&self, warehouse: &Warehouse) -> Result<()> {
        if let Some((_, error)) = self.unreadable.first() {
            return Err(error.clone().note("Nothing was changed."));
        }
        if self.request.replaced.is_none() {
            return Ok(());
        }
        for Decision { table, blockers, .. } in Box::pin(self.decide(warehouse)).await {
            if let Some(blocker) = blockers.into_iter().next() {
                let is_named = blocker.message().contains(&table);
                let which = if is_named { String::new() } else { format!("That is {table}. ") };
                return Err(blocker.note(format_args!("{which}Nothing was changed.")));
            }
        }
        Ok(())
    }

    /// Clones the tables. It returns a new schema, which has yet to be published.
    pub async fn run(&mut self, warehouse: &Warehouse, meter: &Meter) -> Result<Option<Finished<'a>>> {
        let (request, catalog) = (self.request, &warehouse.catalog);
        if request.replaced.is_none() {
            let staging = catalog.stage_schema(&request.target, self.new_catalog, &self.keys()).await?;
            self.clone_tables(warehouse, meter, Some(&staging)).await?;
            let entry = |(table, folder): (&Chosen, &Reservation)| {
                warehouse.new_table_entry(&table.name, TableKind::Managed, &folder.location)
            };
            let tables = self.chosen.iter().zip(&staging.folders).map(entry).collect();
            return Ok(Some(Finished {
                staging,
                source: &request.source,
                tables,
                views: &request.members.views,
                source_views: &request.source_views,
            }));
        }
        let (in_the_way, old_views): (Vec<_>, Vec<_>) = self
            .old_views
            .iter()
            .copied()
            .partition(|view| self.chosen.iter().any(|table| table.name == view.name));
        for view in in_the_way {
            catalog.drop_view(view).await?;
        }
        for table in self.chosen.iter().filter_map(|table| table.supersedes.as_ref()) {
            catalog.drop_table(table, warehouse.now()).await?;
            self.outcomes.push((table.name.clone(), Outcome::Dropped));
        }
        self.clone_tables(warehouse, meter, None).await?;
        refuse_if_read(warehouse, &self.old_tables, &Vec::from_iter(&self.old_tables)).await?;
        for table in &self.old_tables {
            catalog.drop_table(table, warehouse.now()).await?;
            self.outcomes.retain(|(name, _)| *name != table.name);
            self.outcomes.push((table.name.clone(), Outcome::Dropped));
        }
        for view in old_views {
            catalog.drop_view(view).await?;
        }
        for view in &request.members.views {
            catalog.put_view(view).await?;
        }
        let views = [&request.members.views[..], &request.source_views];
        catalog.record_schema_clone(&request.target.name, &request.source, views).await.map(|()| None)
    }

    /// Each securable of the source with its clone, for `COPY GRANTS`. `tables` has the target's.
    pub fn pairs(&self, tables: &[TableEntry]) -> Vec<(Securable, Securable)> {
        let SchemaClone { source, target, members, copies_grants, .. } = self.request;
        let mut pairs = vec![(Securable::Schema(source.clone()), Securable::Schema(target.name.clone()))];
        for Chosen { request, name, .. } in &self.chosen {
            let both = request.resolved_source.iter().zip(tables.iter().find(|table| table.name == *name));
            pairs.extend(both.map(|(from, to)| (from.into(), to.into())));
        }
        pairs.extend(
            self.request.source_views.iter().zip(&members.views).map(|(from, to)| (from.into(), to.into())),
        );
        if *copies_grants { pairs } else { Vec::new() }
    }

    async fn clone_tables(
        &mut self,
        warehouse: &Warehouse,
        meter: &Meter,
        staging: Option<&Staging>,
    ) -> Result<()> {
        let clone = |index: usize| {
            let Chosen { request, name, source, .. } = &self.chosen[index];
            async move {
                let cloning = Cloning::new(warehouse, request, source, meter);
                let metrics = match staging {
                    Some(staging) => {
                        match Box::pin(cloning.stage(staging, &staging.folders[index].location)).await {
                            // The cause may be a rival that has taken over.
                            Err(error) => warehouse.catalog.check_staging(staging).await.and(Err(error)),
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
        let cloned: Vec<_> = futures::stream::iter(0..self.chosen.len())
            .map(clone)
            .buffered(TABLES_AT_ONCE)
            .try_collect()
            .await?;
        self.outcomes.extend(cloned);
        Ok(())
    }

    /// What would happen to each table. The schema itself comes first, if something stands in its way. A table that
    /// would be dropped has no destination.
    pub async fn decide(&self, warehouse: &Warehouse) -> Vec<Decision> {
        let SchemaClone { target, replaced, .. } = self.request;
        let mut of_schema = Decision::dry_run(&target.name);
        let staging = match replaced {
            Some(_) => of_schema.note(self.request.check_may_replace(warehouse).await).and(None),
            None => {
                of_schema.note(warehouse.catalog.plan_staging(target, self.new_catalog, &self.keys()).await)
            }
        };
        let mut decisions = Vec::from_iter(Some(of_schema).filter(|decision| !decision.blockers.is_empty()));
        for (name, error) in &self.unreadable {
            decisions.push_mut(Decision::dry_run(name)).blockers.push(error.clone());
        }
        // The tables that are about to be replaced may read those that are about to go.
        let leaving: Vec<_> = replaced.iter().flat_map(|old| &old.tables).collect();
        for (index, Chosen { request, name, source, supersedes }) in self.chosen.iter().enumerate() {
            let meter = Meter::default();
            let (cloning, mut decision) =
                (Cloning::new(warehouse, request, source, &meter), Decision::dry_run(name));
            if let Some(old) = supersedes {
                decision.note(check_may_drop(warehouse, old, &leaving).await);
                decision.say(Some(
                    "The source is a new table, so the replica of the old one would be dropped.".into(),
                ));
            }
            if replaced.is_some() && supersedes.is_none() {
                cloning.dry_run(&mut decision).await;
            } else {
                let mut destination = None;
                if let Some(folder) = staging.as_ref().map(|staging| &staging.folders[index]) {
                    decision.goes_to_managed(folder);
                    destination = decision.note(unnamed_destination(warehouse, &folder.location).await);
                }
                Box::pin(cloning.dry_run_at(destination, &mut decision)).await;
            }
            decisions.push(decision);
        }
        for table in &self.old_tables {
            let outcome = check_may_drop(warehouse, table, &leaving).await;
            let decision = decisions.push_mut(Decision::dry_run(&table.name));
            decision.note(outcome);
            decision.say(Some("The source lacks it, so it would be dropped.".into()));
        }
        for (name, _) in self.outcomes.iter().filter(|(_, outcome)| matches!(outcome, Outcome::Kept)) {
            decisions
                .push_mut(Decision::dry_run(name))
                .say(Some("The source lacks it, and it would be kept.".into()));
        }
        decisions
    }

    fn keys(&self) -> Vec<(TableName, String)> {
        self.chosen
            .iter()
            .map(|table| (table.name.clone(), table.request.reservation_key(&table.source)))
            .collect()
    }
}

impl SchemaClone {
    /// The id of a table in the target, if it has nothing but the commits of its source.
    async fn replica_id(&self, warehouse: &Warehouse, table: &TableEntry) -> Option<String> {
        let table = self.with_history.then_some(table)?;
        let table = Table::reopen(warehouse, table).await.ok()?.snapshot;
        table.is_replica().await.ok()?.then_some(table.definition.metadata.id)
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
            source: CloneSource::Delta(
                TableRef::Name(entry.name.clone()),
                self.time.map(|_| AsOf::Version(source.version)),
            ),
            resolved_source: Some(entry.clone()),
            target,
            depth: self.depth,
            with_history: self.with_history,
            force: self.force,
            properties: Vec::new(),
        };
        Chosen { request, name, source, supersedes: None }
    }
}

impl Cloning<'_> {
    /// Makes the table in `folder`, and gives it no name.
    async fn stage(&self, staging: &Staging, folder: &Location) -> Result<CloneMetrics> {
        let target = Target::new(TableRef::Path(folder.clone()), CreateMode::CreateOrReplace);
        let nameless = Cloning { request: &CloneRequest { target, ..self.request.clone() }, ..*self };
        let definition = self.decide_definition(&mut Decision::default()).await?;
        match unnamed_destination(self.warehouse, folder).await? {
            destination if self.request.with_history => Box::pin(nameless.replicate(destination)).await,
            Destination::New(new) => nameless.create(&new, definition).await,
            Destination::Existing(table) | Destination::Recovered(table) => {
                // Checked after the read, so the version that is replaced is not one of a published table.
                self.warehouse.catalog.check_staging(staging).await?;
                Box::pin(nameless.replace(*table, definition, Author::Staged)).await
            }
        }
    }
}

/// A view has no history to show whose it is. So a cloned one gets an id of version 5, where any other has version 4.
pub fn cloned_view_id() -> String {
    Uuid::new_v5(&Uuid::new_v4(), b"clone").to_string()
}

fn is_cloned_view(view: &ViewEntry) -> bool {
    Uuid::try_parse(&view.id).is_ok_and(|id| id.get_version_num() == 5)
}

async fn refuse_if_read(warehouse: &Warehouse, tables: &[TableEntry], ignored: &[&TableEntry]) -> Result<()> {
    Box::pin(warehouse.refuse_if_cloned(tables, ignored, "drop the table with FORCE")).await
}

async fn check_may_drop(warehouse: &Warehouse, table: &TableEntry, leaving: &[&TableEntry]) -> Result<()> {
    if warehouse.catalog.moves_of(table).await?.last().is_some_and(|last| last.phase.is_active()) {
        bail!(TableBusy, "{} is being moved. Let the move finish, or end it with CANCEL MOVE.", table.name);
    }
    refuse_if_read(warehouse, std::slice::from_ref(table), leaving).await
}
