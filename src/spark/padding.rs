//! A `CHAR` column is compared with a constant, or with another such column, as if both had the same length.

use arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use lakeshift_core::delta::Lengths;
use lakeshift_core::delta::schema::CHAR_LENGTH;

use super::kernel::Kernel;
use super::subquery::subquery_of;
use super::term::Term;

/// Pads the operands of a comparison, if it is such a one.
pub(super) fn pad(operands: &mut Vec<Term>, columns: &DFSchema) {
    let Some(length) = operands.iter().filter_map(|operand| char_length(operand, columns)).max() else {
        return;
    };
    if operands.iter().all(|side| char_length(side, columns).is_some() || is_constant_text(side)) {
        // Unlike `rpad`, it cuts nothing off but spaces.
        let pad = || {
            Kernel::of_arrays(&format!("pad to {length}"), DataType::Utf8, move |texts, _| {
                Ok(Lengths::Char(length).pad(&texts[0])?)
            })
        };
        *operands = operands
            .drain(..)
            .map(|side| pad().harmless().call(vec![side.plainly_as(&DataType::Utf8)]))
            .collect();
    }
}

fn char_length(operand: &Term, columns: &DFSchema) -> Option<usize> {
    let field = match &operand.expr {
        Expr::Column(column) => columns.qualified_field_from_column(column).ok()?.1,
        Expr::OuterReferenceColumn(field, _) => field,
        _ => return None,
    };
    declared_length(field)
}

/// The `n` of a `CHAR(n)` column.
pub(crate) fn declared_length(field: &Field) -> Option<usize> {
    field.metadata().get(CHAR_LENGTH).filter(|_| field.data_type().is_string())?.parse().ok()
}

fn is_constant_text(operand: &Term) -> bool {
    let varies = |part: &Expr| {
        Ok(matches!(part, Expr::Column(_) | Expr::OuterReferenceColumn(_, _)) || subquery_of(part).is_some())
    };
    matches!(operand.kind, DataType::Utf8 | DataType::Null)
        && matches!(operand.expr.exists(varies), Ok(false))
}

/// The same value, as the plain string that it is to a cast, `BETWEEN` and `nullif`.
pub(super) fn as_string(value: Term, columns: &DFSchema) -> Term {
    match char_length(&value, columns) {
        Some(_) => Kernel::of_arrays("as string", DataType::Utf8, |texts, _| Ok(texts[0].clone()))
            .harmless()
            .call(vec![value]),
        None => value,
    }
}
