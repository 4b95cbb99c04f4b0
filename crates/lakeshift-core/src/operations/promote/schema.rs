//! `ALTER SCHEMA … PROMOTE`: each table and view of a cloned schema, after all have been checked.

use futures::{StreamExt, TryStreamExt, stream};

use super::{Branch, Engine, PromoteMetrics, Promotion, branch, parts};
use crate::catalog::{
    Excerpt, Part, Privilege, Right, SchemaName, Securable, TableEntry, TableName, ViewClone, ViewEntry,
};
use crate::error::{Error, Result, bail, error};
use crate::operations::TABLES_AT_ONCE;
use crate::operations::clone::lineage::Making;
use crate::operations::clone::schema::Members;
use crate::operations::clone::{CloneRequest, CloneSource, Depth};
use crate::operations::target::{CreateMode, Target};
use crate::table::{AsOf, Table, TableRef};
use crate::warehouse::Warehouse;

#[derive(Clone, Debug, PartialEq)]
pub struct SchemaBranch {
    pub clone: SchemaName,
    pub source: SchemaName,
    /// The clone's.
    pub tables: Vec<TableEntry>,
    pub views: Vec<BranchView>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BranchView {
    pub clone: ViewEntry,
    /// As the source is to have it. It has the id of the view that it would replace.
    pub promoted: ViewEntry,
    /// Whether the source has it so already, but for the spelling of names.
    pub is_alike: bool,
    /// The source's names for the tables and views of the clone that it reads.
    pub needs: Vec<TableName>,
    /// Why it would not work in the source.
    pub obstacle: Option<String>,
}

/// A table or a view, by its name in the source.
#[derive(Debug)]
pub struct Member {
    pub name: TableName,
    pub is_view: bool,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub enum Outcome {
    /// A view has no metrics.
    Promoted(Option<Box<PromoteMetrics>>),
    Created(Option<Box<PromoteMetrics>>),
    Unchanged,
    /// The source has dropped it, and the clone has not changed it.
    Skipped,
    /// The clone lacks it.
    Kept,
    /// Only in a dry run.
    Blocked(Error),
}

enum Step<'a> {
    Promote(Box<Promotion<'a>>),
    Create(Box<CloneRequest>, Box<PromoteMetrics>),
    /// With the view that it replaces.
    PutView(&'a BranchView, Option<Box<ViewEntry>>),
    Leave(Outcome),
}

struct Planning<'a> {
    warehouse: &'a Warehouse,
    engine: &'a dyn Engine,
    request: &'a SchemaBranch,
    /// The members of the source.
    source: Excerpt,
    view_clones: Vec<ViewClone>,
}

impl Warehouse {
    pub async fn promote_schema(
        &self,
        request: &SchemaBranch,
        engine: &dyn Engine,
        dry_run: bool,
    ) -> Result<Vec<Member>> {
        let source = self.catalog.excerpt(&Part::Members(request.source.clone())).await?;
        source.schema(&request.source)?;
        let view_clones = self.catalog.view_clones(&request.clone).await?;
        let steps = Planning { warehouse: self, engine, request, source, view_clones }.steps().await;
        for (name, _, step) in steps.iter().filter(|_| !dry_run) {
            if let Step::Leave(Outcome::Blocked(error)) = step {
                return Err(error.clone().note(format_args!(
                    "That is {name}. No table was promoted, and DRY RUN lists every blocker."
                )));
            }
        }
        let take = async |(name, is_view, step): (TableName, bool, Step<'_>)| {
            let outcome = if dry_run { Ok(step.outcome()) } else { Box::pin(step.take(self)).await };
            let outcome = outcome
                .map_err(|error| error.note(format_args!("That is {name}. A rerun goes on from here.")))?;
            Ok::<_, Error>(Member { name, is_view, outcome })
        };
        // A view may read a new table.
        let (views, tables): (Vec<_>, Vec<_>) = steps.into_iter().partition(|(_, is_view, _)| *is_view);
        let mut members = Vec::new();
        for steps in [tables, views] {
            let steps = Vec::from_iter(steps.into_iter().map(take));
            members.extend(stream::iter(steps).buffered(TABLES_AT_ONCE).try_collect::<Vec<_>>().await?);
        }
        members.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(members)
    }
}

impl Step<'_> {
    fn outcome(self) -> Outcome {
        match self {
            Self::Promote(promotion) => Outcome::Promoted(Some(promotion.metrics.into())),
            Self::Create(_, metrics) => Outcome::Created(Some(metrics)),
            Self::PutView(_, Some(_)) => Outcome::Promoted(None),
            Self::PutView(_, None) => Outcome::Created(None),
            Self::Leave(outcome) => outcome,
        }
    }

    async fn take(mut self, warehouse: &Warehouse) -> Result<Outcome> {
        match &mut self {
            Self::Promote(_) | Self::Leave(_) => {}
            Self::Create(request, metrics) => {
                (metrics.copied, metrics.version) =
                    (warehouse.create_promoted(request).await?.copied, Some(0))
            }
            Self::PutView(view, old) => {
                warehouse.catalog.promote_view(&view.clone, &view.promoted, old.as_deref()).await?
            }
        }
        match self {
            Self::Promote(promotion) => Ok(Outcome::Promoted(Some(promotion.carry_out().await?.into()))),
            step => Ok(step.outcome()),
        }
    }
}

impl<'a> Planning<'a> {
    /// Each with its name in the source, and whether it is a view.
    async fn steps(&self) -> Vec<(TableName, bool, Step<'a>)> {
        let SchemaBranch { source, tables, views, clone: _ } = self.request;
        let blocked = |error| Step::Leave(Outcome::Blocked(error));
        let of_tables = Vec::from_iter(tables.iter().map(|entry| async move {
            let mut name = source.table(&entry.name.table);
            let step = Box::pin(self.table_step(entry, &mut name)).await.unwrap_or_else(blocked);
            (name, false, step)
        }));
        let mut steps: Vec<_> = stream::iter(of_tables).buffered(TABLES_AT_ONCE).collect().await;
        for view in views {
            steps.push((
                view.promoted.name.clone(),
                true,
                self.view_step(view).await.unwrap_or_else(blocked),
            ));
        }
        let made =
            steps.iter().filter(|(_, _, step)| matches!(step, Step::Create(_, _) | Step::PutView(_, _)));
        let made = Vec::from_iter(made.map(|(name, _, _)| name.clone()));
        for (name, _, step) in &mut steps {
            if let Step::PutView(view, _) = step
                && let Some(missing) =
                    view.needs.iter().find(|need| !made.contains(need) && self.source.find(need).is_none())
            {
                *step = blocked(error!(
                    PromoteConflict,
                    "The view {name} would read {missing}, which the source has renamed or dropped."
                ));
            }
        }
        let Members { tables, views } = Members::of(&self.source, source);
        let others = tables.iter().map(|table| (&table.name, false, Securable::from(table)));
        for (name, is_view, on) in others.chain(views.iter().map(|view| (&view.name, true, view.into()))) {
            if steps.iter().all(|(known, _, _)| known != name) && self.source.shows(&self.warehouse.user, &on)
            {
                steps.push((name.clone(), is_view, Step::Leave(Outcome::Kept)));
            }
        }
        steps
    }

    /// It changes `name` if the source has renamed the table.
    async fn table_step(&self, entry: &TableEntry, name: &mut TableName) -> Result<Step<'a>> {
        let warehouse = self.warehouse;
        let clone = Table::reopen(warehouse, entry).await?;
        let mut made = warehouse.last_cloning(&clone.snapshot).await?;
        // A clone of the source's table under another name, such as a backup, is a new table.
        if let Some(Making { record, source_name }) = &made
            && source_name.as_ref() != Some(&name.to_string())
            && warehouse
                .catalog
                .occupancy(&record.source.root)
                .await?
                .table
                .is_none_or(|table| table.name != *name)
        {
            made = None;
        }
        let mut branch = None;
        if let Some(made) = &made
            && let Some(source) = branch::source_of(warehouse, &clone.snapshot, made).await?
            && let Some(entry) = &source.entry
        {
            *name = entry.name.clone();
            branch = Some(Branch::new(clone.clone(), source, Some(made.record.clone()))?);
        } else if let Some(source) = self.created_from(&clone, name).await?
            && let Some(entry) = &source.entry
        {
            *name = entry.name.clone();
            branch = Some(Branch::new(clone.clone(), source, None)?);
        }
        // Its new name may be in another schema.
        let elsewhere = match name.schema == self.request.source {
            true => None,
            false => Some(warehouse.catalog.excerpt(&Part::Table(name.clone())).await?),
        };
        let known = elsewhere.as_ref().unwrap_or(&self.source);
        if let Some((branch, on)) = branch.zip(known.find(name)) {
            let require = |privilege| known.require(&warehouse.user, Right::Privilege(privilege), &on);
            require(Privilege::Select)?;
            let promotion = Promotion::decide(warehouse, branch, self.engine).await?;
            if promotion.is_empty() {
                return Ok(Step::Leave(Outcome::Unchanged));
            }
            return require(Privilege::Modify).map(|()| Step::Promote(promotion));
        }
        if let Some(Making { record, source_name: _ }) = made {
            let base = clone.snapshot.at(record.clone.version).await?;
            if base.definition != clone.snapshot.definition
                || parts::have_changed(&warehouse.catalog, [&base, &clone.snapshot]).await?
            {
                bail!(
                    PromoteConflict,
                    "{clone} has changed, and its source has been dropped. UNDROP that, or drop {clone}."
                );
            }
            return Ok(Step::Leave(Outcome::Skipped));
        }
        self.check_may_create(&entry.name, name)?;
        let request = CloneRequest {
            source: CloneSource::Delta(clone.reference(), Some(AsOf::Version(clone.snapshot.version))),
            resolved_source: Some(entry.clone()),
            target: Target::new(TableRef::Name(name.clone()), CreateMode::Create),
            depth: Depth::Deep,
            with_history: false,
            force: false,
            properties: Vec::new(),
        };
        let decision = warehouse.dry_run_clone(&request).await;
        let metrics = PromoteMetrics { copied: decision.copies, ..PromoteMetrics::default() };
        decision.blockers.into_iter().next().map_or(Ok(Step::Create(request.into(), metrics.into())), Err)
    }

    /// The table that an earlier promotion has made of `clone`, under `name` or whichever it has been given since.
    async fn created_from(&self, clone: &Table, name: &TableName) -> Result<Option<Table>> {
        let is_unpaired =
            |table: &&TableEntry| self.request.tables.iter().all(|own| own.name.table != table.name.table);
        let tables = self.source.tables.iter();
        // It was made after the clone.
        let is_younger = |table: &&TableEntry| {
            clone.entry.as_ref().is_some_and(|clone| table.created_at >= clone.created_at)
        };
        for entry in tables
            .clone()
            .filter(|table| table.name == *name)
            .chain(tables.filter(is_unpaired).filter(is_younger))
        {
            // A deep clone of that table has its record of promotions too.
            let first = self.warehouse.log(&entry.location).commit_info(0).await?;
            if entry.name == *name || first.is_some_and(|first| first.promotes(&clone.snapshot)) {
                let table = Table::reopen(self.warehouse, entry).await?;
                if table.snapshot.last_promotion(&clone.snapshot).is_some() {
                    return Ok(Some(table));
                }
            }
        }
        Ok(None)
    }

    async fn view_step(&self, view: &'a BranchView) -> Result<Step<'a>> {
        let BranchView { clone, promoted, is_alike, obstacle, needs: _ } = view;
        let old = self.source.views.iter().find(|old| old.name == promoted.name);
        let base = self.view_clones.iter().find(|base| base.name == clone.name);
        if *is_alike || base.is_some_and(|base| base.clone == clone.fingerprint()) {
            return Ok(Step::Leave(if old.is_some() { Outcome::Unchanged } else { Outcome::Skipped }));
        }
        match (base, old) {
            (None, None) => self.check_may_create(&clone.name, &promoted.name)?,
            (Some(base), Some(old)) if base.source == old.fingerprint() => {
                self.source.require(&self.warehouse.user, Right::Ownership, &old.into())?
            }
            _ => bail!(
                PromoteConflict,
                "The views {} and {} differ, and the second is not as it was cloned. Make them alike, or drop the first.",
                clone.name,
                promoted.name
            ),
        }
        if let Some(obstacle) = obstacle {
            bail!(PromoteConflict, "The view {} would not work as {}. {obstacle}", clone.name, promoted.name);
        }
        if self
            .warehouse
            .catalog
            .foreign_catalogs()
            .await?
            .iter()
            .any(|foreign| foreign.name == promoted.name.schema.catalog)
        {
            bail!(Unsupported, "A foreign catalog cannot have the view {}. Drop it first.", clone.name);
        }
        Ok(Step::PutView(view, old.cloned().map(Box::new)))
    }

    fn check_may_create(&self, clone: &TableName, name: &TableName) -> Result<()> {
        if self.source.find(name).is_some() {
            return Err(error!(
                PromoteConflict,
                "{clone} was not cloned from {name}, so the two have no changes to merge. Rename or drop one of them."
            ));
        }
        let schema = Securable::Schema(name.schema.clone());
        self.source.require(&self.warehouse.user, Right::Privilege(Privilege::CreateTable), &schema)
    }
}
