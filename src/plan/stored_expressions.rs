//! The expressions that a table stores: its constraints, defaults and generated columns.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use lakeshift_core::delta::Column;
use lakeshift_core::delta::schema::{self, field_text};

use super::Planner;
use crate::error::{Result, bail, error};
use crate::{spark, sql};

impl Planner<'_> {
    /// `value` as the type of `column`. A value that does not fit fails the statement.
    pub(super) fn store(&self, value: Expr, column: &Column, input: &DFSchema) -> Result<Expr> {
        spark::assign(value, input, column, self.scope.settings().time_zone)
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
            let expression = self.expression(sql::parse_expression(text)?, columns)?;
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
