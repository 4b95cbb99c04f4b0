//! `SHOW` of catalogs, schemas, tables, views and moves. Each lists only what the principal may see.

use std::sync::Arc;

use arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use datafusion::logical_expr::LogicalPlan;
use serde_json::json;

use super::information::SystemTable;
use super::node::time_type;
use super::{Command, Planner};
use crate::catalog::{Directory, Move, Securable};
use crate::error::Result;
use crate::sql::Show;
use crate::warehouse::relocate::MoveStatus;

impl Planner<'_> {
    pub(super) async fn show(&mut self, show: Show) -> Result<LogicalPlan> {
        let (directory, user) = (self.directory().await?, self.principal());
        let listed = |securable: &Securable, pattern: &Option<String>, name: &str| {
            matches(pattern.as_deref(), name) && directory.shows(user, securable)
        };
        let (node, details, columns, rows): (_, _, &[_], _) = match show {
            Show::Moves => return self.show_moves(directory).plan(None),
            Show::Catalogs { pattern } => {
                let names = directory.catalogs.iter().map(|catalog| &catalog.name);
                let names =
                    names.filter(|name| listed(&Securable::Catalog(name.to_string()), &pattern, name));
                (
                    "ShowCatalogs",
                    "all".to_owned(),
                    &[("catalog", Utf8)],
                    names.map(|name| json!([name])).collect(),
                )
            }
            Show::Schemas { catalog, pattern } => {
                let catalog =
                    directory.catalog(&catalog.unwrap_or(self.current_schema().catalog))?.name.clone();
                let names = directory
                    .schemas
                    .iter()
                    .map(|schema| &schema.name)
                    .filter(|name| name.catalog == catalog);
                let names =
                    names.filter(|name| listed(&Securable::Schema((*name).clone()), &pattern, &name.schema));
                let rows = names.map(|name| json!([name.schema])).collect();
                ("ShowSchemas", catalog, &[("databaseName", Utf8)], rows)
            }
            Show::Tables { only_views, schema, pattern } => {
                let schema = self.schema_or_current(schema.as_ref())?;
                let mut names: Vec<&str> = SystemTable::names_in(&schema)
                    .filter(|name| !only_views && matches(pattern.as_deref(), name))
                    .collect();
                if SystemTable::names_in(&schema).next().is_none() {
                    directory.schema(&schema)?;
                }
                let tables = directory
                    .tables
                    .iter()
                    .filter(|_| !only_views)
                    .map(|table| (&table.name, Securable::from(table)));
                for (name, securable) in
                    tables.chain(directory.views.iter().map(|view| (&view.name, view.into())))
                {
                    names.extend(
                        (name.schema == schema && listed(&securable, &pattern, &name.table))
                            .then_some(name.table.as_str()),
                    );
                }
                names.sort_unstable();
                let rows = names.into_iter().map(|name| json!([schema.schema, name, false])).collect();
                match only_views {
                    true => (
                        "ShowViews",
                        schema.to_string(),
                        &[("namespace", Utf8), ("viewName", Utf8), ("isTemporary", Boolean)],
                        rows,
                    ),
                    false => (
                        "ShowTables",
                        schema.to_string(),
                        &[("database", Utf8), ("tableName", Utf8), ("isTemporary", Boolean)],
                        rows,
                    ),
                }
            }
        };
        Command::new(node, details, columns, async { Ok(rows) }).plan(None)
    }

    fn show_moves(&self, directory: Arc<Directory>) -> Command {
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
        let row = |MoveStatus { table, record, phase: shown_phase, running, rollback_deadline }| {
            let Move { direction, source, destination, phase, progress, started_at, .. } = record;
            json!([
                table.to_string(),
                direction.operation(),
                shown_phase,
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
        let (warehouse, user) = (self.warehouse(), self.principal().to_owned());
        let shown = move |status: &MoveStatus| {
            directory.find(&status.table).is_some_and(|table| directory.shows(&user, &table))
        };
        Command::new("ShowMoves", "all tables", &columns, async move {
            Ok(warehouse.moves().await?.into_iter().filter(shown).map(row).collect())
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
