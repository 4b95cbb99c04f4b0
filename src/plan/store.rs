//! Gives a value the type of the column that it is stored in.

use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakeshift_core::delta::schema;
use lakeshift_core::delta::schema::reshape::{Matching, reshape};
use lakeshift_core::delta::{Column, Lengths};

use super::{Planner, spark};
use crate::error::{Result, bail, error};

impl Planner<'_> {
    /// `value` as the type of `column`. A value that does not fit fails the statement.
    pub(super) fn store(&self, value: Expr, column: &Column, input: &DFSchema) -> Result<Expr> {
        let (from, to) = (value.get_type(input)?, column.logical.data_type());
        // Arrow would read a number as days or microseconds, which hides columns that are in the wrong order.
        let family = |data_type: &DataType| match data_type {
            DataType::Null
            | DataType::Utf8
            | DataType::LargeUtf8
            | DataType::Utf8View
            | DataType::Dictionary(_, _) => None,
            other => Some((
                other.is_numeric(),
                other.is_temporal(),
                other.is_nested(),
                *other == DataType::Boolean,
            )),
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
