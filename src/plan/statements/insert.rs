//! `INSERT INTO` and `INSERT OVERWRITE`.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::DFSchema;
use datafusion::datasource::listing::ListingTable;
use datafusion::logical_expr::{Expr, LogicalPlan, Values, ident, lit};
use lakeshift_core::delta::definition::identity::Marks;
use lakeshift_core::delta::{Access, Column, TableSchema};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::insert::{InsertMode, Partitions};
use lakeshift_core::storage::Location;
use lakeshift_core::table::Table;
use sqlparser::ast::{self, Query, SetExpr};

use crate::error::{Result, bail, error};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::plan::identity::check_takes_values;
use crate::plan::names::Resolved;
use crate::plan::projection::without_renaming;
use crate::plan::table_rows::{Checks, Mixed, fills_itself};
use crate::sql::{self, Insert};

#[derive(Debug, PartialEq)]
struct InsertRows(Table, InsertMode, Checks, Marks);

row! {
    pub(super) struct Affected { num_affected_rows: u64 }
}

impl Planner<'_> {
    pub(crate) async fn insert(&mut self, insert: Insert) -> Result<LogicalPlan> {
        let Insert { name, overwrite, partition, columns, by_name, replace, query } = insert;
        if let Resolved::Host(_, provider) = self.resolve(&name).await? {
            let storage = &self.scope.warehouse.storage;
            if let Some(files) = provider.downcast_ref::<ListingTable>() {
                for url in files.table_paths() {
                    storage.check_writable(&Location::from_url(url.as_str())?.real())?;
                }
            }
            return Ok(self.host.statement_to_plan(sql::parse_for_datafusion(self.text)?).await?);
        }
        let table = self.table(&name).await?;
        table.check(Access::WriteRows)?;
        let schema = table.snapshot.definition.schema()?;
        let mut values = vec![None; schema.columns.len()];

        let mut fixed = Vec::new();
        for (column, value) in partition {
            let index = position(&schema, &column, &table)?;
            if !schema.columns[index].is_partition {
                bail!(InvalidArgument, "{column} is not a partition column of {table}.");
            }
            if let Some(value) = value {
                let value = self.expression(value, &DFSchema::empty())?;
                let partition = &schema.columns[index];
                fixed.push((partition.clone(), self.constant(value.clone(), partition)?));
                give(&mut values[index], value, &column)?;
            }
        }
        let targets = match columns {
            Some(columns) => {
                columns.iter().map(|column| position(&schema, column, &table)).collect::<Result<Vec<_>>>()?
            }
            None => (0..values.len()).filter(|index| values[*index].is_none()).collect(),
        };
        if let Some((_, twice)) =
            targets.iter().enumerate().find(|(at, index)| targets[..*at].contains(index))
        {
            return Err(given_twice(schema.columns[*twice].name()));
        }
        let mut mixed = Mixed::default();
        let (input, sources) = match literal_rows(&query).filter(|_| !by_name) {
            Some(rows) => {
                let columns: Vec<_> = targets.iter().map(|index| &schema.columns[*index]).collect();
                let filled = targets.iter().filter(|index| fills_itself(&schema.columns[**index]));
                mixed.generate_when =
                    filled.map(|index| (*index, ident(default_flag(&schema.columns[*index])))).collect();
                let input = self.values(&rows, &columns)?;
                let sources = input.schema().columns().into_iter().take(columns.len()).collect();
                (input, sources)
            }
            None => {
                let input = self.query(query).await?;
                let sources = input.schema().columns();
                (input, sources)
            }
        };
        let targets = match by_name {
            true => {
                sources.iter().map(|source| position(&schema, &source.name, &table)).collect::<Result<_>>()?
            }
            false => targets,
        };
        if sources.len() != targets.len() {
            return Err(wrong_count(targets.iter().map(|index| &schema.columns[*index]), sources.len()));
        }
        for (source, index) in sources.into_iter().zip(targets) {
            if !mixed.generate_when.contains_key(&index) {
                check_takes_values(&schema.columns[index])?;
            }
            give(&mut values[index], Expr::Column(source), schema.columns[index].name())?;
        }

        if let Some(predicate) = replace {
            return self.replace_where(table, *predicate, input, values, mixed).await;
        }
        let marks = mixed.marks.clone();
        let (rows, checks) = self.table_rows(&table.snapshot.definition, input, values, mixed)?;
        let reads_table = self.reads(&table);
        let table = table.rewound_to(self.queried.clone());
        let mode = if overwrite {
            // With a value for each partition column, the partition is replaced even if no row goes to it.
            let is_dynamic = fixed.len() < schema.partitions.len() && self.scope.settings().dynamic_overwrite;
            let partitions = if is_dynamic { Partitions::Dynamic } else { Partitions::Static(fixed) };
            InsertMode::Overwrite { partitions, reads_table }
        } else {
            InsertMode::Append { blind: !reads_table }
        };
        self.request_with(InsertRows(table, mode, checks, marks), Some(without_renaming(rows)))
    }

    /// Whether a query of this statement reads the newest version of `table`.
    pub(crate) fn reads(&self, table: &Table) -> bool {
        self.queried.iter().any(|queried| queried.snapshot.root() == table.snapshot.root())
    }

    /// Gives each value its column's type by itself. `VALUES` would first find one type for all of a column's values.
    /// After the values comes a [`default_flag`] for each column that fills itself.
    fn values(&self, rows: &[&[ast::Expr]], columns: &[&Column]) -> Result<LogicalPlan> {
        let none = DFSchema::empty();
        let row = |row: &[ast::Expr]| {
            if row.len() != columns.len() {
                return Err(wrong_count(columns.iter().copied(), row.len()));
            }
            let cells = row.iter().zip(columns).map(|(value, column)| match value {
                value if is_default(value) => self.store(self.default_value(column)?, column, &none),
                value => {
                    check_takes_values(column)?;
                    self.store(self.expression(value.clone(), &none)?, column, &none)
                }
            });
            let flags = row.iter().zip(columns).filter(|(_, column)| fills_itself(column));
            cells.chain(flags.map(|(value, _)| Ok(lit(is_default(value))))).collect()
        };
        let values = rows.iter().copied().map(row).collect::<Result<_>>()?;
        let fields = columns.iter().enumerate().map(|(index, column)| {
            Field::new(format!("column{index}"), column.logical.data_type().clone(), true)
        });
        let flags = columns.iter().filter(|column| fills_itself(column));
        let fields =
            fields.chain(flags.map(|column| Field::new(default_flag(column), DataType::Boolean, false)));
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields.collect::<Fields>()))?);
        Ok(LogicalPlan::Values(Values { schema, values }))
    }

    /// A partition value as an array of one element, and as the log will give it back.
    fn constant(&self, value: Expr, column: &Column) -> Result<ArrayRef> {
        let none = DFSchema::empty();
        let value = self.host.create_physical_expr(self.store(value, column, &none)?, &none)?;
        let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(1));
        let one_row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
        Ok(lakeshift_core::delta::empty_as_null(&value.evaluate(&one_row)?.into_array(1)?)?)
    }
}

impl Request for InsertRows {
    fn describe(&self) -> (&'static str, String) {
        ("Insert", format!("{}, overwrite={}", self.0, matches!(self.1, InsertMode::Overwrite { .. })))
    }

    fn work<'a>(&'a self, scope: &'a Scope, input: RowStream) -> Work<'a> {
        let Self(table, mode, checks, marks) = self;
        let insert = scope.warehouse.insert(table.clone(), mode.clone(), checks.enforce(input), marks);
        Work::row(async { Ok(Affected { num_affected_rows: insert.await? }) })
    }

    fn keeps_names(&self) -> bool {
        true
    }
}

/// The name of the column of `VALUES` that says in which rows `column` has `DEFAULT`.
fn default_flag(column: &Column) -> String {
    format!("Default {}", column.name())
}

pub(crate) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value == "default")
}

pub(crate) fn position(schema: &TableSchema, column: &str, table: &Table) -> Result<usize> {
    schema
        .position(column)
        .ok_or_else(|| error!(InvalidQuery, "{table} has no column {column}. DESCRIBE lists its columns."))
}

pub(crate) fn give(slot: &mut Option<Expr>, value: Expr, column: &str) -> Result<()> {
    if slot.replace(value).is_some() {
        return Err(given_twice(column));
    }
    Ok(())
}

pub(crate) fn given_twice(column: &str) -> crate::Error {
    error!(InvalidQuery, "The column {column} is given a value twice.")
}

pub(crate) fn wrong_count<'a>(columns: impl Iterator<Item = &'a Column>, given: usize) -> crate::Error {
    let names: Vec<_> = columns.map(Column::name).collect();
    error!(
        InvalidQuery,
        "Each row needs {} values, for {}, but has {given}. To leave columns out, list the others.",
        names.len(),
        names.join(", ")
    )
}

/// The rows of a query that is nothing but `VALUES`, with no subquery in it.
fn literal_rows(query: &Query) -> Option<Vec<&[ast::Expr]>> {
    let SetExpr::Values(values) = &*query.body else { return None };
    let bare = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none();
    let subquery = ast::visit_expressions(values, |expression| match expression {
        ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    (bare && subquery.is_continue()).then(|| values.rows.iter().map(|row| &row[..]).collect())
}
