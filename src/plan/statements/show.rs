//! `SHOW` of catalogs, schemas, tables, views and moves. Each lists only what the principal may see.

use std::collections::HashSet;

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{Excerpt, Part, Securable, TableName};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::clone::schema::Members;
use lakeshift_core::operations::moves::MoveStatus;
use lakeshift_core::storage::Location;

use crate::error::Result;
use crate::exec::{Answer, Request, Scope, Time, Work, batch, row};
use crate::plan::Planner;
use crate::plan::system_tables::SystemTable;
use crate::sql::Show;

/// With the tables that the principal may see.
#[derive(Debug, PartialEq)]
struct ShowMoves(HashSet<TableName>);

row! {
    struct ShownCatalog { catalog: String }
    struct ShownSchema { databaseName: String }
    struct ShownTable { database: String, tableName: String, isTemporary: bool }
    struct ShownView { namespace: String, viewName: String, isTemporary: bool }
    struct ShownMove {
        table_name: TableName, operation: &'static str, phase: &'static str, running: bool,
        files_done: u64, files_total: u64, bytes_done: u64, bytes_total: u64,
        source: Location, destination: Location,
        started_at: Time, ended_at: Option<Time>, rollback_deadline: Option<Time>,
    }
}

impl Planner<'_> {
    pub(crate) async fn show(&mut self, show: Show) -> Result<LogicalPlan> {
        let user = self.principal();
        let listed = |excerpt: &Excerpt, securable: Securable, pattern: &Option<String>, name: &str| {
            (matches(pattern.as_deref(), name) && excerpt.shows(user, &securable)).then(|| name.to_owned())
        };
        let (name, subject, rows) = match show {
            Show::Moves => {
                let directory = self.directory().await?;
                let shown = directory.tables.iter().filter(|table| directory.shows(user, &(*table).into()));
                return self.request(ShowMoves(shown.map(|table| table.name.clone()).collect()));
            }
            Show::Catalogs { pattern } => {
                let excerpt = self.excerpt(Part::Catalogs).await?;
                let names = excerpt.catalogs.iter().map(|catalog| &catalog.name);
                let names = names
                    .filter_map(|name| listed(&excerpt, Securable::Catalog(name.clone()), &pattern, name));
                ("ShowCatalogs", "all".to_owned(), batch(names.map(|catalog| ShownCatalog { catalog }))?)
            }
            Show::Schemas { catalog, pattern } => {
                let catalog = catalog.unwrap_or(self.current_schema().catalog);
                let excerpt = self.excerpt(Part::Schemas(catalog.clone())).await?;
                excerpt.catalog(&catalog)?;
                let names = excerpt.schemas.iter().map(|schema| &schema.name);
                let names = names.filter_map(|name| {
                    listed(&excerpt, Securable::Schema(name.clone()), &pattern, &name.schema)
                });
                ("ShowSchemas", catalog, batch(names.map(|name| ShownSchema { databaseName: name }))?)
            }
            Show::Tables { only_views, schema, pattern } => {
                let schema = self.schema_or_current(schema.as_ref())?;
                let excerpt = self.excerpt(Part::Members(schema.clone())).await?;
                if SystemTable::names_in(&schema).next().is_none() {
                    excerpt.schema(&schema)?;
                }
                let Members { tables, views } = Members::of(&excerpt, &schema);
                let mut names: Vec<_> = views
                    .iter()
                    .filter_map(|view| listed(&excerpt, view.into(), &pattern, &view.name.table))
                    .collect();
                if !only_views {
                    names.extend(
                        tables
                            .iter()
                            .filter_map(|table| listed(&excerpt, table.into(), &pattern, &table.name.table)),
                    );
                    let system =
                        SystemTable::names_in(&schema).filter(|name| matches(pattern.as_deref(), name));
                    names.extend(system.map(str::to_owned));
                }
                names.sort_unstable();
                let mut names: Vec<_> =
                    names.into_iter().map(|name| (schema.schema.clone(), name, false)).collect();
                // As in Spark, they are listed with every schema.
                if self.within.is_empty() {
                    let views = self.scope.temporary_views();
                    let temporary = views.keys().filter(|name| matches(pattern.as_deref(), name));
                    names.extend(temporary.map(|name| (String::new(), name.clone(), true)));
                }
                let names = names.into_iter();
                let view = |(of, name, temporary)| ShownView {
                    namespace: of,
                    viewName: name,
                    isTemporary: temporary,
                };
                let table = |(of, name, temporary)| ShownTable {
                    database: of,
                    tableName: name,
                    isTemporary: temporary,
                };
                match only_views {
                    true => ("ShowViews", schema.to_string(), batch(names.map(view))?),
                    false => ("ShowTables", schema.to_string(), batch(names.map(table))?),
                }
            }
        };
        // Whoever sees a name that another process has made expects the session to know it too.
        self.request(Answer { name, subject, rows, keeps_names: false })
    }
}

impl Request for ShowMoves {
    fn describe(&self) -> (&'static str, String) {
        ("ShowMoves", "all tables".to_owned())
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let row = |MoveStatus { table, record, phase, running, rollback_deadline }| ShownMove {
            table_name: table,
            operation: record.direction.operation(),
            phase,
            running,
            files_done: record.progress.files_done,
            files_total: record.progress.files_total,
            bytes_done: record.progress.bytes_done,
            bytes_total: record.progress.bytes_total,
            source: record.source,
            destination: record.destination,
            started_at: Time(record.started_at),
            ended_at: record.phase.ended_at().map(Time),
            rollback_deadline: rollback_deadline.map(Time),
        };
        Work::rows(async move {
            let shown = |status: &MoveStatus| self.0.contains(&status.table);
            Ok(scope.warehouse.moves().await?.into_iter().filter(shown).map(row).collect())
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
