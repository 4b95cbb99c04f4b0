//! `DIFF TABLE` and `DIFF SCHEMA`.

use std::collections::BTreeMap;

use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, stream};
use lakeshift_core::catalog::{Part, SchemaName, Securable, TableEntry, ViewEntry};
use lakeshift_core::delta::{Access, Snapshot};
use lakeshift_core::operations::clone::schema::Members;
use lakeshift_core::operations::diff::{DefinitionChanges, DiffSummary};
use lakeshift_core::operations::{RowStream, TABLES_AT_ONCE};
use lakeshift_core::table::Table;

use crate::error::Result;
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::provider::sorter;
use crate::sql::{Diff, Retargeting};

const CHANGED: &str = "CHANGED";
const FAILED: &str = "FAILED";

#[derive(Debug, PartialEq)]
struct DiffTables([Snapshot; 2]);

#[derive(Debug, PartialEq)]
struct DiffSchemas {
    schemas: [SchemaName; 2],
    /// By their short names.
    members: BTreeMap<String, [Option<Member>; 2]>,
}

#[derive(Debug, PartialEq)]
enum Member {
    Table(Box<TableEntry>),
    /// As it is stored, and as a clone of its schema into the other one would have it.
    View(Box<[ViewEntry; 2]>),
}

row! {
    struct Difference {
        num_added_rows: Option<u64>, num_removed_rows: Option<u64>, num_added_files: u64, num_removed_files: u64,
        changes: Changes,
    }
    pub(super) struct Changes { column_changes: Vec<String>, constraint_changes: Vec<String>, property_changes: Vec<String> }
    struct DifferentMember {
        name: String, kind: &'static str, status: &'static str, difference: Option<Difference>, message: Option<String>,
    }
}

impl From<DiffSummary> for Difference {
    fn from(DiffSummary { rows, files, definition }: DiffSummary) -> Self {
        Self {
            num_added_rows: rows.map(|rows| rows.added),
            num_removed_rows: rows.map(|rows| rows.removed),
            num_added_files: files.added,
            num_removed_files: files.removed,
            changes: definition.into(),
        }
    }
}

impl From<DefinitionChanges> for Changes {
    fn from(DefinitionChanges { columns, constraints, properties }: DefinitionChanges) -> Self {
        Self { column_changes: columns, constraint_changes: constraints, property_changes: properties }
    }
}

impl Planner<'_> {
    pub(crate) async fn diff(&mut self, diff: Diff) -> Result<LogicalPlan> {
        let schemas = match diff {
            Diff::Tables(sides) => {
                let [old, new] = *sides;
                let sides = [self.side(old).await?, self.side(new).await?];
                return self.request(DiffTables(sides));
            }
            Diff::Schemas([old, new]) => [self.schema_name(&old)?, self.schema_name(&new)?],
        };
        let mut members = BTreeMap::<_, [_; 2]>::new();
        let ends = schemas.clone().map(Securable::Schema);
        for (side, schema) in schemas.iter().enumerate() {
            let directory = self.excerpt(Part::Members(schema.clone())).await?;
            directory.schema(schema)?;
            let retargeting = Retargeting::new(directory.names(), &ends[side], &ends[1 - side], false);
            let Members { tables, views } = Members::of(&directory, schema);
            for table in tables {
                let slot = members.entry(table.name.table.clone()).or_default();
                slot[side] = Some(Member::Table(table.into()));
            }
            for view in views {
                let (slot, cloned) =
                    (members.entry(view.name.table.clone()).or_default(), retargeting.apply(&view)?.0);
                slot[side] = Some(Member::View([view, cloned].into()));
            }
        }
        self.request(DiffSchemas { schemas, members })
    }
}

impl Request for DiffTables {
    fn describe(&self) -> (&'static str, String) {
        (
            "DiffTable",
            self.0
                .each_ref()
                .map(|side| format!("{} at version {}", side.root(), side.version))
                .join(" with "),
        )
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        Work::row(async move {
            Ok(Difference::from(scope.warehouse.diff(self.0.each_ref(), sorter(&scope.runtime)).await?))
        })
    }

    fn keeps_names(&self) -> bool {
        true
    }
}

impl Request for DiffSchemas {
    fn describe(&self) -> (&'static str, String) {
        ("DiffSchema", format!("{} with {}", self.schemas[0], self.schemas[1]))
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let rows = async move {
            let compared =
                Vec::from_iter(self.members.iter().map(|(name, sides)| compare(scope, name, sides)));
            let rows: Vec<_> = stream::iter(compared).buffered(TABLES_AT_ONCE).collect().await;
            Ok(rows.into_iter().flatten().collect())
        };
        Work::listing_failures(
            "Tables that were not compared",
            |row: &DifferentMember| row.status == FAILED,
            rows,
        )
    }

    fn keeps_names(&self) -> bool {
        true
    }
}

/// `None` if the two are alike.
async fn compare(scope: &Scope, name: &str, sides: &[Option<Member>; 2]) -> Option<DifferentMember> {
    let (status, difference, message) = match sides {
        [None, _] => ("ADDED", None, None),
        [_, None] => ("REMOVED", None, None),
        [Some(Member::Table(old)), Some(Member::Table(new))] => {
            match Box::pin(compare_tables(scope, old, new)).await {
                Ok(summary) if summary.is_empty() => return None,
                Ok(summary) => (CHANGED, Some(summary.into()), None),
                Err(error) => (FAILED, None, Some(error.to_string())),
            }
        }
        [Some(Member::View(old)), Some(Member::View(new))] => {
            let changed = view_difference(old.each_ref(), new.each_ref())?;
            (CHANGED, None, Some(format!("They differ in their {changed}.")))
        }
        [Some(_), Some(_)] => (CHANGED, None, Some("One is a table, and the other a view.".into())),
    };
    let kind = if let Member::View(_) = sides.iter().flatten().next_back()? { "VIEW" } else { "TABLE" };
    Some(DifferentMember { name: name.to_owned(), kind, status, difference, message })
}

/// What two views differ in. Each is given as it is stored, and as a clone of its schema into the other one would have it.
pub(super) fn view_difference(
    [old, old_cloned]: [&ViewEntry; 2],
    [new, new_cloned]: [&ViewEntry; 2],
) -> Option<&'static str> {
    let reads_alike = [(old, new), (old_cloned, new), (old, new_cloned)]
        .iter()
        .any(|(a, b)| (&a.query, &a.context, a.time_zone) == (&b.query, &b.context, b.time_zone));
    let parts = [
        ("query", reads_alike),
        ("columns", old.columns == new.columns),
        ("comment", old.comment == new.comment),
    ];
    parts.into_iter().find(|(_, is_same)| !is_same).map(|(part, _)| part)
}

async fn compare_tables(scope: &Scope, old: &TableEntry, new: &TableEntry) -> Result<DiffSummary> {
    let old = Table::reopen(&scope.warehouse, old).await?.as_of(None, Access::Read).await?;
    let new = Table::reopen(&scope.warehouse, new).await?.as_of(None, Access::Read).await?;
    Ok(scope.warehouse.diff([&old, &new], sorter(&scope.runtime)).await?)
}
