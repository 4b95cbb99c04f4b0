//! The expressions that a table stores: its constraints, defaults and generated columns.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use lakeshift_core::delta::schema::{self, field_text, same_name};
use lakeshift_core::delta::{Column, Definition};

use super::Planner;
use crate::error::{Result, bail, error};
use crate::{spark, sql};

impl Planner<'_> {
    /// `value` as the type of `column`. A value that does not fit fails the statement.
    pub(super) fn store(&self, value: Expr, column: &Column, input: &DFSchema) -> Result<Expr> {
        spark::assign(value, input, column, self.scope.settings().time_zone)
    }

    /// Refuses a new table whose expressions would keep Spark from it. Those of a table that exists are taken as they are.
    pub(super) fn check_for_spark(&self, definition: &Definition) -> Result<()> {
        definition.properties().constraints().try_for_each(|(_, text)| spark::check_portable(text))?;
        let schema = definition.schema()?;
        let fields = schema
            .columns
            .iter()
            .map(|column| column.logical.as_ref().clone().with_name(column.name().to_lowercase()));
        let columns = DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))?;
        for column in &schema.columns {
            field_text(&column.field, schema::DEFAULT).map(spark::check_portable).transpose()?;
            let Some(text) = field_text(&column.field, schema::GENERATED) else { continue };
            spark::check_generated(text)?;
            let what = format!("generated column {}", column.name());
            let derived =
                spark::type_name(&self.stored_expression(text, &what, &columns)?.get_type(&columns)?);
            // Spark writes the expression's type into its files, and can then not read them as the column's.
            let declared = spark::type_name(column.logical.data_type());
            if !same_name(&derived, &declared) {
                bail!(
                    InvalidArgument,
                    "The {what} is {declared}, but {text} is {derived}. Write GENERATED ALWAYS AS (CAST({text} AS {declared}))."
                );
            }
        }
        Ok(())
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

    pub(super) fn stored_expression(&self, text: &str, what: &str, columns: &DFSchema) -> Result<Expr> {
        let plan = || -> Result<Expr> {
            let mut expression = sql::parse_expression(text)?;
            spark::rewrite_stored(&mut expression, self.host)?;
            let expression = self.rewritten_expression(expression, columns)?;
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
