//! A `CHAR` column is compared with a constant, or with another such column, as if both had the same length.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::{
    Between, BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, cast,
};
use lakeshift_core::delta::Lengths;
use lakeshift_core::delta::schema::CHAR_LENGTH;

use super::subquery::subquery_of;

/// Pads the operands, if `part` is such a comparison, and says whether it did.
pub(super) fn pad_operands(part: &mut Expr, columns: &DFSchema) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};

    let operands: Vec<&mut Expr> = match part {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => vec![left, right],
        Expr::Between(Between { expr, low, high, negated: _ }) => vec![expr, low, high],
        Expr::InList(list) => std::iter::once(&mut *list.expr).chain(&mut list.list).collect(),
        Expr::Case(case) => {
            let candidates = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
            case.expr.as_deref_mut().into_iter().chain(candidates).collect()
        }
        _ => return false,
    };
    let Some(length) = operands.iter().filter_map(|operand| char_length(operand, columns)).max() else {
        return false;
    };
    if !operands.iter().all(|side| char_length(side, columns).is_some() || is_constant_text(side, columns)) {
        return false;
    }
    let signature = Signature::exact(vec![DataType::Utf8], Volatility::Immutable);
    let pad = ScalarUDF::from(Pad { length, signature });
    for operand in operands {
        *operand = pad.call(vec![cast(std::mem::take(operand), DataType::Utf8)]);
    }
    true
}

fn char_length(operand: &Expr, columns: &DFSchema) -> Option<usize> {
    let field = match operand {
        Expr::Column(column) => columns.qualified_field_from_column(column).ok()?.1,
        Expr::OuterReferenceColumn(field, _) => field,
        _ => return None,
    };
    field.metadata().get(CHAR_LENGTH).filter(|_| field.data_type().is_string())?.parse().ok()
}

fn is_constant_text(operand: &Expr, columns: &DFSchema) -> bool {
    let varies = |part: &Expr| {
        Ok(matches!(part, Expr::Column(_) | Expr::OuterReferenceColumn(_, _)) || subquery_of(part).is_some())
    };
    matches!(operand.exists(varies), Ok(false))
        && operand.get_type(columns).is_ok_and(|data_type| data_type.is_string() || data_type.is_null())
}

/// Unlike `rpad`, it cuts nothing off but spaces.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Pad {
    length: usize,
    signature: Signature,
}

impl ScalarUDFImpl for Pad {
    fn name(&self) -> &str {
        "pad"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = arguments.args[0].to_array(arguments.number_rows)?;
        Ok(ColumnarValue::Array(Lengths::Char(self.length).pad(&texts).map_err(crate::Error::from)?))
    }
}
