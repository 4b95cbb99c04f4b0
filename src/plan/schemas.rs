//! `CREATE SCHEMA`, `USE` and `SHOW`.

use std::sync::PoisonError;

use arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use datafusion::logical_expr::LogicalPlan;
use serde_json::json;

use super::node::time_type;
use super::{Command, Planner};
use crate::catalog::{Move, SchemaEntry, SchemaName};
use crate::error::{ErrorClass, Result};
use crate::sql::{CreateSchema, Show, Use};
use crate::storage::Location;
use crate::warehouse::relocate::MoveStatus;

impl Planner<'_> {
    pub(super) fn create_schema(&self, create: CreateSchema) -> Result<LogicalPlan> {
        let CreateSchema { name, if_not_exists, comment, managed_location } = create;
        let (name, lake) = (self.schema_name(&name)?, self.warehouse().lake);
        let managed_location = managed_location.as_deref().map(Location::parse).transpose()?;
        if let Some(location) = &managed_location {
            lake.storage.store(location)?;
        }
        Command::new("CreateSchema", name.to_string(), &[], async move {
            let entry = SchemaEntry {
                name,
                managed_location,
                comment,
                owner: lake.user.clone(),
                created_at: lake.now(),
            };
            match lake.catalog.create_schema(&entry).await {
                Err(error) if !(if_not_exists && error.class() == ErrorClass::SchemaAlreadyExists) => {
                    Err(error)
                }
                _ => Ok(Vec::new()),
            }
        })
        .plan(None)
    }

    pub(super) fn use_schema(&self, target: Use) -> Result<LogicalPlan> {
        let name = match target {
            Use::Catalog(catalog) => SchemaName::new(&catalog, &SchemaName::default().schema),
            Use::Schema(name) => self.schema_name(&name)?,
        };
        let scope = self.scope.clone();
        Command::new("Use", name.to_string(), &[], async move {
            scope.warehouse.lake.catalog.schema(&name).await?;
            *scope.current_schema.lock().unwrap_or_else(PoisonError::into_inner) = name;
            Ok(Vec::new())
        })
        .plan(None)
    }

    pub(super) fn show(&self, show: Show) -> Result<LogicalPlan> {
        let lake = self.warehouse().lake;
        match show {
            Show::Moves => self.show_moves(),
            Show::Schemas { pattern } => Command::new(
                "ShowSchemas",
                self.current_schema().catalog,
                &[("databaseName", Utf8)],
                async move {
                    let names = lake.catalog.schemas().await?.into_iter().map(|schema| schema.name.schema);
                    Ok(names
                        .filter(|name| matches(pattern.as_deref(), name))
                        .map(|name| json!([name]))
                        .collect())
                },
            ),
            Show::Tables { schema, pattern } => {
                let schema =
                    schema.map_or_else(|| Ok(self.current_schema()), |name| self.schema_name(&name))?;
                let columns = [("database", Utf8), ("tableName", Utf8), ("isTemporary", Boolean)];
                Command::new("ShowTables", schema.to_string(), &columns, async move {
                    lake.catalog.schema(&schema).await?;
                    let names = lake.catalog.tables().await?.into_iter().map(|table| table.name);
                    let names = names
                        .filter(|name| name.schema == schema && matches(pattern.as_deref(), &name.table));
                    Ok(names.map(|name| json!([name.schema.schema, name.table, false])).collect())
                })
            }
        }
        .plan(None)
    }

    fn show_moves(&self) -> Command {
        let columns = [
            ("table_name", Utf8),
            ("operation", Utf8),
            ("phase", Utf8),
            ("running", Boolean),
            ("files_done", Int64),
            ("files_total", Int64),
            ("bytes_done", Int64),
            ("bytes_total", Int64),
            ("source", Utf8),
            ("destination", Utf8),
            ("started_at", time_type()),
            ("ended_at", time_type()),
            ("rollback_deadline", time_type()),
        ];
        let row = |MoveStatus { table, record, running, rollback_deadline }| {
            let Move { direction, source, destination, phase, progress, started_at, .. } = record;
            json!([
                table.to_string(),
                direction.operation(),
                phase.name(),
                running,
                progress.files_done,
                progress.files_total,
                progress.bytes_done,
                progress.bytes_total,
                source.to_string(),
                destination.to_string(),
                started_at,
                phase.ended_at(),
                rollback_deadline,
            ])
        };
        let warehouse = self.warehouse();
        Command::new("ShowMoves", "all tables", &columns, async move {
            Ok(warehouse.moves().await?.into_iter().map(row).collect())
        })
    }
}

/// Spark's patterns for `SHOW`: `*` is any text, and `|` separates alternatives.
fn matches(pattern: Option<&str>, name: &str) -> bool {
    let fits = |alternative: &str| {
        let mut pieces = alternative.trim().split('*');
        let Some(mut rest) = name.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        pieces.all(|piece| rest.split_once(piece).map(|(_, after)| rest = after).is_some())
            && rest.ends_with(last)
    };
    pattern.is_none_or(|pattern| pattern.to_lowercase().split('|').any(fits))
}
