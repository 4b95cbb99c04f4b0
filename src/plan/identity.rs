//! Gives new rows the values of their identity columns.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use lakeshift_core::delta::Column;
use lakeshift_core::delta::definition::identity::{Identity, Marks, is_identity};
use lakeshift_core::delta::schema::StructField;

use crate::error::{Result, bail};

/// The column's next value in the rows that `want` one, and `given` in the others.
pub(super) fn counted(column: &Column, marks: &Marks, given: Expr, want: Expr) -> Expr {
    let signature = Signature::exact(vec![DataType::Int64, DataType::Boolean], Volatility::Volatile);
    ScalarUDF::from(Count { column: column.field.clone(), marks: marks.clone(), signature })
        .call(vec![given, want])
}

/// Refuses a new row's own value for a column that is `GENERATED ALWAYS AS IDENTITY`.
pub(super) fn check_takes_values(column: &Column) -> Result<()> {
    if is_identity(&column.field)
        && !Identity::of(&column.field).is_some_and(|identity| identity.takes_values)
    {
        bail!(
            UnsupportedForWrite,
            "The identity column {} is GENERATED ALWAYS, and takes no value. List the other columns, or give it DEFAULT.",
            column.name()
        );
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
struct Count {
    column: StructField,
    marks: Marks,
    signature: Signature,
}

impl Eq for Count {}

impl Hash for Count {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.name.hash(state);
    }
}

impl ScalarUDFImpl for Count {
    fn name(&self) -> &str {
        "identity"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let given = arguments.args[0].to_array(arguments.number_rows)?;
        let want = arguments.args[1].to_array(arguments.number_rows)?;
        let (given, want) = (given.as_primitive::<Int64Type>(), want.as_boolean());
        let mut next =
            self.marks.hand_out(&self.column, want.true_count()).map_err(crate::Error::from)?.into_iter();
        let values =
            given.iter().zip(want).map(|(given, want)| if want == Some(true) { next.next() } else { given });
        Ok(ColumnarValue::Array(Arc::new(values.collect::<Int64Array>())))
    }
}
