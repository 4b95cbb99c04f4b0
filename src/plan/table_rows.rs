//! Makes a query's rows into a table's rows: its types, defaults and generated columns, and its checks.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, binary_expr, ident, lit, when,
};
use futures::StreamExt;
use lakeshift_core::catalog::quote;
use lakeshift_core::delta::schema::reshape::{Matching, reshape};
use lakeshift_core::delta::schema::{self, field_text};
use lakeshift_core::delta::{Column, Definition, Lengths, Snapshot, TableSchema};
use lakeshift_core::operations::RowStream;

use super::query::in_lower_case;
use super::{Planner, spark};
use crate::error::{Result, bail, error};
use crate::provider::DeltaTable;
use crate::sql;

/// What must be true of every row. Each check's outcome travels in a column after the table's own.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Checks(Vec<Check>);

#[derive(Clone, Debug, PartialEq)]
struct Check {
    description: String,
    /// The names and positions of the columns that an error shows.
    columns: Vec<(String, usize)>,
}

/// What a statement needs of [`Planner::table_rows`] when its rows are not all alike. Each expression is over
/// the input.
#[derive(Default)]
pub(super) struct Mixed {
    /// Columns to put after the table's own.
    pub trailer: Vec<Expr>,
    /// For a generated column that has a value, by its index: the rows that have none after all.
    pub generate_when: BTreeMap<usize, Expr>,
    /// The rows that will not be stored, and so are not checked.
    pub exempt: Option<Expr>,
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
        Mixed { trailer, generate_when, exempt }: Mixed,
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
        let generate_when: BTreeMap<_, _> =
            generate_when.into_iter().map(|(index, when)| (index, carry(when))).collect();
        let exempt = exempt.map(carry);

        let stored = schema.columns.iter().zip(values).map(|(column, value)| {
            let value = value.map_or_else(|| self.default_value(column), Ok)?;
            // The table's own expressions compare a CHAR column as a query does.
            let marks = Some(FieldMetadata::from(&*column.logical)).filter(|marks| !marks.is_empty());
            Ok(store(value, column, input.schema())?.alias_with_metadata(name(column), marks))
        });
        let stored =
            stored.chain(carried.iter().map(|(expression, name)| Ok(expression.clone().alias(name))));
        let stored = LogicalPlanBuilder::from(input.clone()).project(stored.collect::<Result<Vec<_>>>()?)?;

        let (mut complete, mut conditions) = (Vec::new(), Vec::new());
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
            let generated = store(generated, column, stored.schema())?;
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
        let complete =
            stored.project(complete.into_iter().chain(carried.iter().map(|(_, name)| ident(name))))?;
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
        Ok((complete.project(outputs)?.build()?, Checks(checks)))
    }

    /// A query for a row of the table that fails a new constraint, and the check that reports it.
    pub(super) fn violations(
        &self,
        table: &Snapshot,
        name: &str,
        text: &str,
    ) -> Result<(LogicalPlan, Checks)> {
        let source = provider_as_source(Arc::new(DeltaTable::new(table.clone())?));
        let scan = LogicalPlanBuilder::scan("table", source, None)?;
        let (rows, what) = (in_lower_case(scan.build()?)?, format!("CHECK constraint {name}"));
        let condition = self.condition(text, &what, rows.schema())?;
        let mut check = Check::new(format!("{what} ({text})"), &condition, &table.definition.schema()?);
        let shown: Vec<_> = check.columns.iter().map(|(name, _)| ident(name.to_lowercase())).collect();
        check.columns.iter_mut().enumerate().for_each(|(index, (_, position))| *position = index);
        let failing = LogicalPlanBuilder::from(rows).filter(condition.is_not_true())?.limit(0, Some(1))?;
        let outputs = shown.into_iter().chain([lit(false).alias("Check")]);
        Ok((failing.project(outputs)?.build()?, Checks(vec![check])))
    }

    pub(super) fn default_value(&self, column: &Column) -> Result<Expr> {
        let Some(text) = field_text(&column.field, schema::DEFAULT) else {
            return Ok(lit(ScalarValue::Null));
        };
        self.stored_expression(text, &format!("default of the column {}", column.name()), &DFSchema::empty())
    }

    pub(super) fn condition(&self, text: &str, what: &str, columns: &DFSchema) -> Result<Expr> {
        let condition = self.stored_expression(text, what, columns)?;
        if condition.get_type(columns)? != DataType::Boolean || condition.is_volatile() {
            bail!(
                InvalidArgument,
                "The {what} must be true or false, and the same each time, but is: {text}."
            );
        }
        Ok(condition)
    }

    fn stored_expression(&self, text: &str, what: &str, columns: &DFSchema) -> Result<Expr> {
        let plan = || -> Result<Expr> {
            let expression = sql::parse_expression(text)?;
            if let Some(name) = spark::doubtful_function(&expression) {
                bail!(Unsupported, "Its function {name} may not give here what it gives in Spark.");
            }
            let expression = self.expression(expression, columns)?;
            let spans_rows = |part: &Expr| {
                matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::ScalarSubquery(_))
            };
            if expression.exists(|part| Ok(spans_rows(part)))? {
                bail!(InvalidQuery, "It looks at more than one row.");
            }
            Ok(expression)
        };
        plan().map_err(|cause| {
            error!(UnsupportedForWrite, "lakeshift cannot evaluate the {what} ({text}). {}", cause.message())
        })
    }
}

/// Each condition that a table's metadata holds, with what it is.
fn stored_conditions(definition: &Definition, schema: &TableSchema) -> Vec<(String, String)> {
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
                bail!(
                    CheckViolated,
                    "The {} does not hold for a row with {values}. Nothing was changed.",
                    check.description
                );
            }
        }
        Ok(batch.project(&(0..first).collect::<Vec<_>>())?)
    }
}

pub(super) fn is_generated(column: &Column) -> bool {
    column.field.metadata.contains_key(schema::GENERATED)
}

/// `value` as the type of `column`. A value that does not fit fails the statement.
pub(super) fn store(value: Expr, column: &Column, input: &DFSchema) -> Result<Expr> {
    let (from, to) = (value.get_type(input)?, column.logical.data_type());
    // Arrow would read a number as days or microseconds, which hides columns that are in the wrong order.
    let family = |data_type: &DataType| match data_type {
        DataType::Null
        | DataType::Utf8
        | DataType::LargeUtf8
        | DataType::Utf8View
        | DataType::Dictionary(_, _) => None,
        other => {
            Some((other.is_numeric(), other.is_temporal(), other.is_nested(), *other == DataType::Boolean))
        }
    };
    if family(&from).zip(family(to)).is_some_and(|(from, to)| from != to) {
        let to = schema::type_name(&column.field.data_type);
        bail!(
            InvalidQuery,
            "The column {} is {to}, and cannot take a value of type {from}. Check the order of the values, or use CAST.",
            column.name()
        );
    }
    let value = spark::typed::convert(&value, &from, to).unwrap_or(value);
    let function = Store {
        column: column.name().to_owned(),
        to: to.clone(),
        lengths: column.lengths.clone(),
        signature: Signature::any(1, Volatility::Immutable),
    };
    Ok(ScalarUDF::from(function).call(vec![value]))
}

/// `CAST` would match struct fields by name alone, round floats into decimals, and not name the column.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Store {
    column: String,
    to: DataType,
    lengths: Lengths,
    signature: Signature,
}

impl ScalarUDFImpl for Store {
    fn name(&self) -> &str {
        "store"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.to.clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let values: Arc<dyn Array> = arguments.args[0].to_array(arguments.number_rows)?;
        if self.to.is_null() && values.logical_null_count() < values.len() {
            bail!(QueryFailed, "The column {} is void, and takes only NULL.", self.column);
        }
        let stored = reshape(&values, &self.to, Matching::Assignment).map_err(|cause| {
            error!(QueryFailed, "A value does not fit the column {}: {cause}.", self.column)
        })?;
        Ok(ColumnarValue::Array(self.lengths.pad(&stored).map_err(crate::Error::from)?))
    }
}
