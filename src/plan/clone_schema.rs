//! `CLONE` of a schema. Its members are those that it has when the statement is planned, and checked for rights.

use std::collections::HashSet;

use arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::logical_expr::LogicalPlan;
use serde_json::{Value, json};

use super::clone::{METRICS, metric_cells};
use super::forecast::dry_run;
use super::{Command, Planner};
use crate::catalog::{Directory, SchemaEntry, SchemaName, TableName, ViewEntry};
use crate::error::{ErrorClass, Result, bail};
use crate::sql::{self, CloneSchema};
use crate::storage::Location;
use crate::table::AsOf;
use crate::warehouse::clone::schema::{Members, Outcome, SchemaClone};
use crate::warehouse::site::CreateMode;

pub(super) fn members(directory: &Directory, schema: &SchemaName) -> Members {
    Members {
        tables: directory.tables.iter().filter(|table| table.name.schema == *schema).cloned().collect(),
        views: directory.views.iter().filter(|view| view.name.schema == *schema).cloned().collect(),
    }
}

impl Planner<'_> {
    pub(super) async fn clone_schema(&mut self, clone: CloneSchema) -> Result<LogicalPlan> {
        let CloneSchema {
            mode,
            name,
            depth,
            source,
            time,
            comment,
            managed_location,
            force,
            dry_run: is_dry_run,
        } = clone;
        let (name, source, directory) =
            (self.schema_name(&name)?, self.schema_name(&source)?, self.directory().await?);
        let (warehouse, details) =
            (self.warehouse(), format!("{name} from {source}, depth={depth:?}, mode={mode:?}"));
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
        let replaced = replaced.map(|_| members(&directory, &name));
        let (owner, created_at) = (self.principal().to_owned(), warehouse.lake.now());
        let target =
            SchemaEntry { name, managed_location, comment: comment.or(inherited), owner, created_at };
        let members = retargeted(members(&directory, &source), &source, &target, replaced.as_ref())?;
        let time = match self.as_of(time).await? {
            Some(AsOf::Time(time)) => Some(time),
            Some(AsOf::Version(_)) | None => None,
        };
        let allows_existing = mode == CreateMode::IfNotExists;
        let request = Some(SchemaClone { source, target, members, replaced, depth, time, force })
            .filter(|_| !allows_existing || existing.is_none());
        if is_dry_run {
            return dry_run(details, async move {
                let Some(request) = request else { return Ok(Vec::new()) };
                warehouse.forecast_schema_clone(&request).await
            });
        }
        let columns =
            [&[("table_name", Utf8), ("status", Utf8), ("source_version", Int64)][..], &METRICS].concat();
        Command::new("CloneSchema", details, &columns, async move {
            let Some(request) = request else { return Ok(Vec::new()) };
            match warehouse.clone_schema(&request).await {
                Err(error)
                    if allows_existing
                        && error.class() == ErrorClass::SchemaAlreadyExists
                        && warehouse.lake.catalog.schema(&request.target.name).await.is_ok() =>
                {
                    Ok(Vec::new())
                }
                outcomes => Ok(outcomes?.into_iter().map(row).collect()),
            }
        })
        .plan(None)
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

fn row((name, outcome): (TableName, Outcome)) -> Value {
    match outcome {
        Outcome::Cloned(metrics) => [name.to_string().into(), "CLONED".into(), metrics.source_version.into()]
            .into_iter()
            .chain(metric_cells(metrics))
            .collect(),
        Outcome::Skipped => json!([name.to_string(), "SKIPPED"]),
        Outcome::Dropped => json!([name.to_string(), "DROPPED"]),
    }
}
