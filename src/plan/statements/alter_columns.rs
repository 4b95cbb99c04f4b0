//! `ALTER TABLE … ALTER COLUMN`, with the queries that some of its changes need.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use futures::TryStreamExt;
use lakeshift_core::delta::definition::column_changes::ColumnChange;
use lakeshift_core::delta::definition::identity::Identity;
use lakeshift_core::delta::schema::paths;
use lakeshift_core::delta::{Definition, TableSchema};
use lakeshift_core::error::ErrorClass;
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::alter::Alteration;
use lakeshift_core::table::Table;

use crate::error::Result;
use crate::exec::{Request, Scope, Work};
use crate::plan::Planner;
use crate::plan::dependents::refuse_dependents;
use crate::plan::table_rows::all_rows;
use crate::spark;

type Changes = Vec<(Vec<String>, ColumnChange)>;

/// Each row of the input has the index of a change, and what its query has found.
#[derive(Debug, PartialEq)]
struct AlterColumns(Table, Changes);

impl Planner<'_> {
    /// `outcome` is the table's definition after the changes.
    pub(super) fn alter_columns(
        &self,
        table: Table,
        changes: Changes,
        outcome: &Definition,
    ) -> Result<LogicalPlan> {
        let (schema, mut findings) = (outcome.schema()?, None::<LogicalPlanBuilder>);
        let before = table.snapshot.definition.schema()?;
        for (index, (path, change)) in changes.iter().enumerate() {
            let type_in = |schema: &TableSchema| {
                Some(schema.columns[schema.position(&path[0])?].field.data_type.clone())
            };
            if matches!(change, ColumnChange::Type(_, _)) && type_in(&before) != type_in(&schema) {
                refuse_dependents(outcome, path, "widened")?;
            }
            if let Some((rows, found)) = self.query_for(&table, &schema, path, change)? {
                let rows = rows.project([lit(index as i64).alias("Change"), found.alias("Found")])?;
                findings = Some(match findings {
                    Some(earlier) => earlier.union(rows.build()?)?,
                    None => rows,
                });
            }
        }
        self.request_with(AlterColumns(table, changes), findings.map(LogicalPlanBuilder::build).transpose()?)
    }

    /// What a change has to find out: some rows, and a `BIGINT` over each.
    fn query_for(
        &self,
        table: &Table,
        schema: &TableSchema,
        path: &[String],
        change: &ColumnChange,
    ) -> Result<Option<(LogicalPlanBuilder, Expr)>> {
        let (Some(fields), Some(index)) = (schema.fields_along(path), schema.position(&path[0])) else {
            return Ok(None);
        };
        let (column, mut value) = (&schema.columns[index], ident(path[0].to_lowercase()));
        Ok(Some(match change {
            ColumnChange::SetNotNull => {
                // To Spark, the fields of a NULL struct are NULL too.
                let mut is_null = value.clone().is_null();
                for field in &fields[1..] {
                    value = value.field(field.name.as_str());
                    is_null = is_null.or(value.clone().is_null());
                }
                (
                    all_rows(&table.snapshot)?.filter(is_null)?.limit(0, Some(1))?,
                    lit(ScalarValue::Int64(None)),
                )
            }
            ColumnChange::SyncIdentity(_) => {
                let counts_down = Identity::of(&column.field).is_some_and(|identity| identity.step < 0);
                let last = if counts_down { min(value) } else { max(value) };
                (
                    all_rows(&table.snapshot)?.aggregate(Vec::<Expr>::new(), [last.alias("Last")])?,
                    ident("Last"),
                )
            }
            // Working it out once shows that the column can take it.
            ColumnChange::Default(Some(text)) => {
                spark::check_portable(text)?;
                let default = self.store(self.default_value(column)?, column, &DFSchema::empty())?;
                (LogicalPlanBuilder::empty(true), cast(default.is_null(), DataType::Int64))
            }
            ColumnChange::Comment(_)
            | ColumnChange::Place(_)
            | ColumnChange::Type(_, _)
            | ColumnChange::DropNotNull
            | ColumnChange::Default(None) => return Ok(None),
        }))
    }
}

impl Request for AlterColumns {
    fn describe(&self) -> (&'static str, String) {
        ("AlterColumns", format!("{}, {:?}", self.0, self.1))
    }

    fn work<'a>(&'a self, scope: &'a Scope, mut input: RowStream) -> Work<'a> {
        Work::done(async move {
            let mut changes = self.1.clone();
            while let Some(batch) = input.try_next().await? {
                let [indices, found] = [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>());
                for (index, found) in indices.values().iter().zip(found) {
                    match &mut changes[*index as usize] {
                        (path, ColumnChange::SetNotNull) => {
                            return Err(ErrorClass::NotNullViolated.error(format_args!(
                                "{} cannot become NOT NULL, because a row has no value for it. UPDATE or DELETE \
                                 those rows first.",
                                paths::spell(path)
                            )));
                        }
                        (_, ColumnChange::SyncIdentity(last)) => *last = found,
                        _ => {}
                    }
                }
            }
            scope.warehouse.alter(self.0.clone(), &Alteration::ChangeColumns(changes)).await
        })
    }
}
