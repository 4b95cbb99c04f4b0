//! `SET MANAGED` and `UNSET MANAGED` of a table, and `SET MANAGED` of a schema.

use arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use datafusion::logical_expr::LogicalPlan;
use serde_json::{Value, json};

use super::forecast::dry_run;
use super::{Command, Planner};
use crate::catalog::{SchemaName, TableKind};
use crate::delta::Direction;
use crate::error::{Result, bail};
use crate::sql::{MoveClause, Name};
use crate::storage::Location;
use crate::table::TableRef;
use crate::warehouse::Warehouse;
use crate::warehouse::relocate::{Moved, Strays};
use crate::warehouse::uniform::MoveRequest;

const COLUMNS: [(&str, DataType); 7] = [
    ("table_name", Utf8),
    ("changed", Boolean),
    ("message", Utf8),
    ("location", Utf8),
    ("version", Int64),
    ("num_copied_files", Int64),
    ("copied_files_size", Int64),
];

impl Planner<'_> {
    pub(super) async fn move_table(&self, name: &Name, clause: MoveClause) -> Result<LogicalPlan> {
        let MoveClause { direction, truncates_uniform, force, dry_run: is_dry_run } = clause;
        if let (true, TableRef::Path(root)) = (force, self.delta_ref(name).await?) {
            if is_dry_run || truncates_uniform {
                bail!(Unsupported, "UNSET MANAGED FORCE of a path takes no other clause. It copies nothing.");
            }
            return self.reopen(root);
        }
        let (warehouse, table) = (self.warehouse(), self.entry(name).await?);
        let (details, request) =
            (table.name.to_string(), MoveRequest { table, direction, truncates_uniform, force });
        if is_dry_run {
            return dry_run(details, async move { Ok(vec![warehouse.forecast_move(&request).await?]) });
        }
        let node = if direction == Direction::ToManaged { "SetManaged" } else { "UnsetManaged" };
        Command::new(
            node,
            details,
            &COLUMNS,
            async move { Ok(vec![cells(&warehouse, &request).await?.into()]) },
        )
        .plan(None)
    }

    fn reopen(&self, root: Location) -> Result<LogicalPlan> {
        let (warehouse, name) = (self.warehouse(), TableRef::Path(root.clone()).to_string());
        Command::new("UnsetManaged", format!("{name}, force"), &COLUMNS, async move {
            let (lifted, version) = Box::pin(warehouse.reopen(&root)).await?;
            let message = lifted.as_ref().map_or("The location is open; nothing changed.".to_owned(), |fence| {
                format!(
                    "The location is open again, with the rows that it had when the table left. What was written at \
                     {} is not in it. To give it a name, drop the lost table and register this location.",
                    fence.destination
                )
            });
            Ok(vec![json!([name, lifted.is_some(), message, root.to_string(), version, 0, 0])])
        })
        .plan(None)
    }

    pub(super) async fn move_tables(&self, schema: &SchemaName, clause: MoveClause) -> Result<LogicalPlan> {
        let MoveClause { direction, truncates_uniform, force, dry_run: is_dry_run } = clause;
        let (warehouse, directory) = (self.warehouse(), self.directory().await?);
        directory.schema(schema)?;
        let tables = directory.tables.iter().filter(|table| table.name.schema == *schema);
        // A managed table is not read, so a fault in it is no failure here.
        let tables = tables.filter(|table| table.kind != TableKind::from(direction));
        let requests: Vec<_> = tables
            .map(|table| MoveRequest { table: table.clone(), direction, truncates_uniform, force })
            .collect();
        if is_dry_run {
            return dry_run(schema, async move {
                let mut forecasts = Vec::new();
                for request in &requests {
                    forecasts.push(warehouse.forecast_move(request).await?);
                }
                Ok(forecasts)
            });
        }
        let columns = [&COLUMNS[..1], &[("status", Utf8)], &COLUMNS[2..]].concat();
        Command::new("SetManaged", format!("each external table of {schema}"), &columns, async move {
            let mut rows = Vec::new();
            for request in &requests {
                rows.push(match cells(&warehouse, request).await {
                    Ok(mut cells) => {
                        cells[1] = "CONVERTED".into();
                        cells.into()
                    }
                    Err(error) => json!([request.table.name.to_string(), "FAILED", error.to_string()]),
                });
            }
            Ok(rows)
        })
        .failing_where(|row| row[1] == "FAILED", "Tables that were not converted")
        .plan(None)
    }
}

/// Moves a table, and returns its value for each of [`COLUMNS`].
async fn cells(warehouse: &Warehouse, request: &MoveRequest) -> Result<Vec<Value>> {
    let Moved { changed, location, version, copied, strays } =
        Box::pin(warehouse.move_table(request)).await?;
    let (kind, source) = (TableKind::from(request.direction).as_str(), &request.table.location);
    let mut message = vec![match (changed, strays.mended) {
        (true, false) => format!("The table is now {kind}."),
        (true, true) => format!("The table is {kind}."),
        (false, _) => format!("The table is already {kind}; nothing changed."),
    }];
    if changed && source.origin() != location.origin() {
        let store =
            |at: &Location| if at.is_local() { "the local disk".to_owned() } else { at.origin().to_owned() };
        message.push(format!(
            "It left {} for {}, and transfer between stores, buckets or regions may cost money.",
            store(source),
            store(&location)
        ));
    }
    message.extend(about_strays(&strays));
    if changed && !strays.mended && request.direction == Direction::ToManaged {
        // The table has moved, so this must not make the statement look failed.
        message.extend(Box::pin(warehouse.history_notice(&request.table)).await.unwrap_or_default());
    }
    let (name, message, location) = (request.table.name.to_string(), message.join(" "), location.to_string());
    Ok(vec![
        name.into(),
        changed.into(),
        message.into(),
        location.into(),
        version.into(),
        copied.files.into(),
        copied.bytes.into(),
    ])
}

fn about_strays(Strays { mended, brought, copied: _, left }: &Strays) -> Vec<String> {
    let mut sentences = Vec::new();
    if *mended {
        sentences.push(format!(
            "A writer had got past the fence, and the old location is closed again, for good: the table cannot go back \
             there. Appends brought over: {brought}."
        ));
    }
    if !left.is_empty() {
        let files: Vec<_> = left.iter().map(Location::to_string).collect();
        sentences.push(format!(
            "These commits at the old location are not in the table, so make their changes again: {}. Upkeep leaves \
             that location as it is.",
            files.join(", ")
        ));
    }
    sentences
}
