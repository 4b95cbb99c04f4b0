//! `CLONE` of a schema. Its members are those that it has when the statement is planned, and checked for rights.

use std::collections::HashSet;

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{SchemaEntry, SchemaName, TableName, ViewEntry};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::clone::schema::{Members, Outcome, SchemaClone};
use lakeshift_core::operations::target::CreateMode;
use lakeshift_core::storage::Location;
use lakeshift_core::table::AsOf;

use super::clone::Cloned;
use super::dry_run::{DryRun, Step};
use crate::error::{ErrorClass, Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::{self, CloneSchema};

#[derive(Debug, PartialEq)]
struct CloneSchemaRequest {
    clone: SchemaClone,
    mode: CreateMode,
    /// Whether `IF NOT EXISTS` has found the schema.
    is_skipped: bool,
}

row! {
    struct Member { table_name: TableName, status: &'static str, source_version: Option<u64>, clone: Option<Cloned> }
}

impl Planner<'_> {
    pub(crate) async fn clone_schema(&mut self, clone: CloneSchema) -> Result<LogicalPlan> {
        let CloneSchema { mode, name, depth, source, time, comment, managed_location, force, dry_run } =
            clone;
        let (name, source, directory) =
            (self.schema_name(&name)?, self.schema_name(&source)?, self.directory().await?);
        let inherited = directory.schema(&source)?.comment.clone();
        if name == source {
            bail!(InvalidArgument, "A schema cannot be its own clone. Choose another name.");
        }
        let managed_location = managed_location.as_deref().map(Location::parse).transpose()?;
        let existing = directory.schema(&name).ok();
        let replaced = existing.filter(|_| mode == CreateMode::CreateOrReplace);
        if replaced.is_some_and(|old| {
            (comment.is_some() && comment != old.comment)
                || (managed_location.is_some() && managed_location != old.managed_location)
        }) {
            bail!(
                InvalidArgument,
                "REPLACE cannot change the comment or the location of {name}. For that, drop the schema and clone it anew."
            );
        }
        let replaced = replaced.map(|_| Members::of(&directory, &name));
        let (owner, created_at) = (self.principal().to_owned(), self.scope.warehouse.now());
        let target =
            SchemaEntry { name, managed_location, comment: comment.or(inherited), owner, created_at };
        let members = retargeted(Members::of(&directory, &source), &source, &target, replaced.as_ref())?;
        let time = match self.as_of(time).await? {
            Some(AsOf::Time(time)) => Some(time),
            Some(AsOf::Version(_)) | None => None,
        };
        let clone = SchemaClone { source, target, members, replaced, depth, time, force };
        let is_skipped = mode == CreateMode::IfNotExists && existing.is_some();
        let request = CloneSchemaRequest { clone, mode, is_skipped };
        if !dry_run {
            return self.request(request);
        }
        let details = request.describe().1;
        let of = if is_skipped { Vec::new() } else { vec![Step::CloneSchema(request.clone.into())] };
        self.request(DryRun { details, of })
    }
}

/// Whoever clones a view owns the copy, since it runs with its owner's rights. One that it replaces keeps its grants.
fn retargeted(
    members: Members,
    source: &SchemaName,
    target: &SchemaEntry,
    replaced: Option<&Members>,
) -> Result<Members> {
    let names =
        members.tables.iter().map(|table| &table.name).chain(members.views.iter().map(|view| &view.name));
    let names: HashSet<_> = names.map(|name| name.table.as_str()).collect();
    let copy = |view| {
        let view = sql::retarget(view, source, &target.name, &names)?;
        let old = replaced.and_then(|old| old.views.iter().find(|old| old.name == view.name));
        let id = old.map_or_else(|| uuid::Uuid::new_v4().to_string(), |old| old.id.clone());
        Ok(ViewEntry { id, owner: target.owner.clone(), created_at: target.created_at, ..view })
    };
    let views = members.views.iter().map(copy).collect::<Result<_>>()?;
    Ok(Members { tables: members.tables, views })
}

impl Request for CloneSchemaRequest {
    fn describe(&self) -> (&'static str, String) {
        let SchemaClone { source, target, depth, .. } = &self.clone;
        ("CloneSchema", format!("{} from {source}, depth={depth:?}, mode={:?}", target.name, self.mode))
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let row = |(table_name, outcome)| {
            let (status, done) = match outcome {
                Outcome::Cloned(metrics) => ("CLONED", Some(metrics)),
                Outcome::Skipped => ("SKIPPED", None),
                Outcome::Dropped => ("DROPPED", None),
            };
            let source_version = done.map(|done| done.source_version);
            Member { table_name, status, source_version, clone: done.map(Cloned::from) }
        };
        Work::rows(async move {
            if self.is_skipped {
                return Ok(Vec::new());
            }
            match scope.warehouse.clone_schema(&self.clone).await {
                Err(error)
                    if self.mode == CreateMode::IfNotExists
                        && error.class() == ErrorClass::SchemaAlreadyExists
                        && scope.warehouse.catalog.schema(&self.clone.target.name).await.is_ok() =>
                {
                    Ok(Vec::new())
                }
                outcomes => Ok(outcomes?.into_iter().map(row).collect()),
            }
        })
    }
}
