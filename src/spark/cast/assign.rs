//! The cast of a value that is stored in a column.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType::{self, List, Map, Struct};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use lakeshift_core::delta::schema::is_variant;
use lakeshift_core::delta::schema::reshape::{Matching, reshape};
use lakeshift_core::delta::{Column, Lengths};
use lakeshift_core::zone::Zone;

use super::Caster;
use crate::error::{Result, bail, error};
use crate::spark::kernel::Kernel;
use crate::spark::term::Term;
use crate::spark::types;

/// Unlike `CAST`, this matches the fields of a struct by name where it can, and names the column in an error.
pub(crate) fn assign(value: Expr, input: &DFSchema, column: &Column, zone: Zone) -> Result<Expr> {
    let (value, to) = (Term::of(value, input)?, column.logical.data_type().clone());
    // A call for each column of a wide table costs the optimizer dearly.
    if value.kind == to
        && !to.is_nested()
        && column.lengths == Lengths::Any
        && matches!(value.expr, Expr::Column(_))
    {
        return Ok(value.expr);
    }
    // A number is no time here, since that hides columns that are in the wrong order.
    let family = |kind: &DataType| {
        let traits = (kind.is_numeric(), kind.is_temporal(), kind.is_nested(), *kind == DataType::Boolean);
        (!matches!(kind, DataType::Null | DataType::Utf8)).then_some(traits)
    };
    let (name, lengths) = (column.name().to_owned(), column.lengths.clone());
    if family(&value.kind).zip(family(&to)).is_some_and(|(from, to)| from != to) {
        let (from, to) = (types::name(&value.kind), types::name(&to));
        bail!(
            InvalidQuery,
            "The column {name} is {to}, and cannot take a value of type {from}. Check the order of the values, or use CAST."
        );
    }
    let cast = Caster { zone, lenient: false }.kernel(&value.kind, &with_leaves_of(&value.kind, &to))?;
    let kernel = Kernel::of_arrays(&format!("store in {name}"), to.clone(), move |given, rows| {
        let unfit = |cause: &str| {
            error!(QueryFailed, "A value does not fit the column {name}: {}.", cause.trim_end_matches('.'))
        };
        let values: ArrayRef = match &cast {
            Some(cast) => cast.run(given, rows).map_err(|cause| unfit(cause.message()))?,
            None => given[0].clone(),
        };
        if to.is_null() && values.logical_null_count() < values.len() {
            bail!(QueryFailed, "The column {name} is void, and takes only NULL.");
        }
        if values.logical_null_count() > given[0].logical_null_count() {
            return Err(unfit("it is not a finite number"));
        }
        let stored =
            reshape(&values, &to, Matching::Assignment).map_err(|cause| unfit(&cause.to_string()))?;
        Ok(lengths.pad(&stored)?)
    });
    Ok(kernel.call(vec![value]).expr)
}

/// `from`, with each simple type in it replaced by the one that it is stored as. What has no counterpart stays, for
/// [`reshape`] to refuse.
fn with_leaves_of(from: &DataType, to: &DataType) -> DataType {
    let targets = match (from, to) {
        (Struct(given), Struct(wanted)) if !is_variant(given) && given.len() == wanted.len() => {
            let by_name = given.iter().map(|field| Matching::Name.find(field, 0, wanted));
            let places = by_name.collect::<Option<Vec<_>>>().unwrap_or_else(|| (0..given.len()).collect());
            places.into_iter().map(|place| wanted[place].data_type().clone()).collect()
        }
        (List(_), List(_)) | (Map(_, _), Map(_, _)) => types::children(to),
        _ if from.is_nested() || to.is_nested() || to.is_null() => return from.clone(),
        _ if (from.is_numeric() && to.is_temporal()) || (from.is_temporal() && to.is_numeric()) => {
            return from.clone();
        }
        _ => return to.clone(),
    };
    let children =
        types::children(from).into_iter().zip(targets).map(|(from, to)| with_leaves_of(&from, &to));
    types::with_children(from, children.collect())
}
