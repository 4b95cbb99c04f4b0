//! Makes a query's rows into a table's rows: its types, defaults, generated and identity columns, and its checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::metadata::FieldMetadata;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, ident, lit, when,
};
use futures::StreamExt;
use lakeshift_core::catalog::quote;
use lakeshift_core::delta::definition::identity::{Marks, is_identity};
use lakeshift_core::delta::schema::{self, field_text};
use lakeshift_core::delta::{Column, Definition, Snapshot, TableSchema};
use lakeshift_core::operations::RowStream;

use super::query::in_lower_case;
use super::{Planner, identity};
use crate::error::{Result, bail};
use crate::plan::projection::project;
use crate::provider::DeltaTable;

/// What must be true of every row. Each check's outcome travels in a column after the table's own.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Checks(Vec<Check>);

#[derive(Clone, Debug, PartialEq)]
struct Check {
    description: String,
    /// The names and positions of the columns that an error shows.
    columns: Vec<(String, usize)>,
}

/// What a statement needs of [`Planner::table_rows`] beyond a value for each column. Each expression is over
/// the input, unless it says otherwise.
#[derive(Default)]
pub(super) struct Mixed {
    /// Columns to put after the table's own.
    pub trailer: Vec<Expr>,
    /// For a generated or identity column that has a value, by its index: the rows that have none after all.
    pub generate_when: BTreeMap<usize, Expr>,
    /// The rows that will not be stored, and so are not checked.
    pub exempt: Option<Expr>,
    /// One more check, with its description. It is over the table's columns.
    pub demand: Option<(String, Expr)>,
    /// Where the identity values that the rows get are noted.
    pub marks: Marks,
}

impl Planner<'_> {
    /// Projects `input` to the table's columns, and then the outcomes of its checks.
    ///
    /// `values` has an entry for each column: an expression over `input`, or `None` if the statement gives none.
    pub(super) fn table_rows(
        &self,
        definition: &Definition,
        input: LogicalPlan,
        values: Vec<Option<Expr>>,
        Mixed { trailer, generate_when, exempt, demand, marks }: Mixed,
    ) -> Result<(LogicalPlan, Checks)> {
        let schema = definition.schema()?;
        let name = |column: &Column| column.name().to_lowercase();
        let given: Vec<_> = values.iter().map(Option::is_some).collect();

        // No column of a table has a capital letter here, so these names are free.
        let mut carried = Vec::new();
        let mut carry = |expression: Expr| {
            let name = format!("Carried {}", carried.len());
            carried.push((expression, name.clone()));
            ident(name)
        };
        let trailer: Vec<_> = trailer.into_iter().map(&mut carry).collect();
        let (count_when, generate_when): (BTreeMap<_, _>, _) =
            generate_when.into_iter().partition(|(index, _)| is_identity(&schema.columns[*index].field));
        let generate_when: BTreeMap<_, _> =
            generate_when.into_iter().map(|(index, when)| (index, carry(when))).collect();
        let exempt = exempt.map(carry);

        let stored = schema.columns.iter().zip(values).enumerate().map(|(index, (column, value))| {
            let value = value.map_or_else(|| self.default_value(column), Ok)?;
            let mut value = self.store(value, column, input.schema())?;
            if is_identity(&column.field) {
                let want = count_when.get(&index).cloned().unwrap_or(lit(!given[index]));
                value = identity::counted(column, &marks, value, want);
            }
            // The table's own expressions compare a CHAR column as a query does.
            let metadata =
                Some(FieldMetadata::from(&*column.logical)).filter(|metadata| !metadata.is_empty());
            Ok(value.alias_with_metadata(name(column), metadata))
        });
        let stored =
            stored.chain(carried.iter().map(|(expression, name)| Ok(expression.clone().alias(name))));
        let stored = project(input.clone(), stored.collect::<Result<Vec<_>>>()?)?;

        let (mut complete, mut conditions) = (Vec::new(), Vec::from_iter(demand));
        for (index, column) in schema.columns.iter().enumerate() {
            let Some(text) = field_text(&column.field, schema::GENERATED) else {
                complete.push(ident(name(column)));
                continue;
            };
            let what = format!("generated column {}", column.name());
            let generated = self.stored_expression(text, &what, stored.schema())?;
            let is_derived =
                |name: &str| schema.position(name).is_some_and(|at| is_generated(&schema.columns[at]));
            if generated.is_volatile() || generated.column_refs().iter().any(|other| is_derived(&other.name))
            {
                bail!(
                    InvalidArgument,
                    "The {what} ({text}) must follow from the columns that are not generated."
                );
            }
            let generated = self.store(generated, column, stored.schema())?;
            if given[index] {
                let condition =
                    binary_expr(ident(name(column)), Operator::IsNotDistinctFrom, generated.clone());
                conditions.push((format!("{what} ({text})"), condition));
            }
            complete.push(match (given[index], generate_when.get(&index)) {
                (true, None) => ident(name(column)),
                (true, Some(rows)) => {
                    when(rows.clone(), generated).otherwise(ident(name(column)))?.alias(name(column))
                }
                (false, _) => generated.alias(name(column)),
            });
        }
        let complete = match schema.columns.iter().any(is_generated) {
            true => project(stored, complete.into_iter().chain(carried.iter().map(|(_, name)| ident(name))))?,
            false => stored,
        };
        for (what, text) in stored_conditions(definition, &schema) {
            conditions.push((format!("{what} ({text})"), self.condition(&text, &what, complete.schema())?));
        }

        let mut outputs: Vec<_> =
            schema.columns.iter().map(|column| ident(name(column))).chain(trailer).collect();
        let mut checks = Vec::new();
        for (index, (description, condition)) in conditions.into_iter().enumerate() {
            checks.push(Check::new(description, &condition, &schema));
            let outcome = match &exempt {
                Some(rows) => when(rows.clone(), lit(true)).otherwise(condition)?,
                None => condition,
            };
            outputs.push(outcome.alias(format!("Check {index}")));
        }
        // Each layer of a wide table costs the optimizer dearly.
        let is_complete = checks.is_empty() && outputs.len() == complete.schema().fields().len();
        Ok((if is_complete { complete } else { project(complete, outputs)? }, Checks(checks)))
    }

    /// `rows`, which have the columns of `new`, with the outcomes of the conditions that `old` lacks.
    pub(super) fn new_conditions(
        &self,
        [old, new]: [&Definition; 2],
        rows: LogicalPlan,
    ) -> Result<(LogicalPlan, Checks)> {
        let (schema, known, mut checks) = (new.schema()?, stored_conditions(old, &old.schema()?), Vec::new());
        let mut outputs = Vec::from_iter(rows.schema().columns().into_iter().map(Expr::Column));
        for (what, text) in stored_conditions(new, &schema) {
            if known.iter().all(|(_, known)| *known != text) {
                let condition = self.condition(&text, &what, rows.schema())?;
                checks.push(Check::new(format!("{what} ({text})"), &condition, &schema));
                outputs.push(condition.alias(format!("Check {}", checks.len())));
            }
        }
        Ok((LogicalPlanBuilder::from(rows).project(outputs)?.build()?, Checks(checks)))
    }

    /// A query for a row of the table that fails a new constraint, and the check that reports it.
    pub(super) fn violations(
        &self,
        table: &Snapshot,
        name: &str,
        text: &str,
    ) -> Result<(LogicalPlan, Checks)> {
        let (rows, what) = (all_rows(table)?, format!("CHECK constraint {name}"));
        let condition = self.condition(text, &what, rows.schema())?;
        let mut check = Check::new(format!("{what} ({text})"), &condition, &table.definition.schema()?);
        let shown: Vec<_> = check.columns.iter().map(|(name, _)| ident(name.to_lowercase())).collect();
        check.columns.iter_mut().enumerate().for_each(|(index, (_, position))| *position = index);
        let failing = rows.filter(condition.is_not_true())?.limit(0, Some(1))?;
        let outputs = shown.into_iter().chain([lit(false).alias("Check")]);
        Ok((failing.project(outputs)?.build()?, Checks(vec![check])))
    }
}

/// The rows that a table has, with its names in lower case.
pub(super) fn all_rows(table: &Snapshot) -> Result<LogicalPlanBuilder> {
    let source = provider_as_source(Arc::new(DeltaTable::new(table.clone())?));
    Ok(in_lower_case(LogicalPlanBuilder::scan("table", source, None)?.build()?)?.into())
}

/// Each condition that a table's metadata holds, with what it is.
pub(super) fn stored_conditions(definition: &Definition, schema: &TableSchema) -> Vec<(String, String)> {
    let constraints = definition.properties().constraints();
    let mut conditions: Vec<_> =
        constraints.map(|(name, text)| (format!("CHECK constraint {name}"), text.to_owned())).collect();
    for (_, field) in schema.nested_fields() {
        if let Some(json) = field_text(field, schema::INVARIANT) {
            let invariant: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
            let text = invariant["expression"]["expression"].as_str().unwrap_or(json);
            conditions.push((format!("invariant of {}", quote(&field.name)), text.to_owned()));
        }
    }
    conditions
}

impl Check {
    fn new(description: String, condition: &Expr, schema: &TableSchema) -> Self {
        let mut positions: Vec<_> =
            condition.column_refs().iter().filter_map(|column| schema.position(&column.name)).collect();
        positions.sort_unstable();
        let named = |position: usize| (schema.columns[position].name().to_owned(), position);
        Self { description, columns: positions.into_iter().map(named).collect() }
    }
}

impl Checks {
    /// Stops at the first row that fails a check, and takes the outcomes off the others.
    pub fn enforce(&self, rows: RowStream) -> RowStream {
        let checks = self.clone();
        rows.map(move |batch| Ok(checks.verify(&batch?)?)).boxed()
    }

    fn verify(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let first = batch.num_columns() - self.0.len();
        for (check, outcomes) in self.0.iter().zip(&batch.columns()[first..]) {
            // In Delta, unlike in standard SQL, a condition that is NULL fails.
            if let Some(row) = outcomes.as_boolean().iter().position(|outcome| outcome != Some(true)) {
                let options = FormatOptions::new().with_null("NULL");
                let values = check.columns.iter().map(|(name, position)| {
                    let formatter = ArrayFormatter::try_new(batch.column(*position), &options)?;
                    Ok(format!("{name} = {}", formatter.value(row)))
                });
                let values = values.collect::<Result<Vec<_>>>()?.join(", ");
                let row =
                    if values.is_empty() { "any row".to_owned() } else { format!("a row with {values}") };
                bail!(
                    CheckViolated,
                    "The {} does not hold for {row}. Nothing was changed.",
                    check.description
                );
            }
        }
        Ok(batch.project(&(0..first).collect::<Vec<_>>())?)
    }
}

/// Whether a row that gives the column no value gets one that only [`Planner::table_rows`] can work out.
pub(super) fn fills_itself(column: &Column) -> bool {
    is_generated(column) || is_identity(&column.field)
}

pub(super) fn is_generated(column: &Column) -> bool {
    column.field.metadata.contains_key(schema::GENERATED)
}
