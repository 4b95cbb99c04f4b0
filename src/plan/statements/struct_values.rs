//! The values that `UPDATE` and `MERGE` put together for a struct: with one field set, or from a struct of other fields.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::DFSchema;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    lit,
};
use lakeshift_core::delta::schema::reshape::{Matching, reshape};
use lakeshift_core::delta::schema::{is_variant, same_name};

use crate::error::{Result, error};

pub(super) fn type_at<'a>(data_type: &'a DataType, path: &[String]) -> Option<&'a DataType> {
    path.iter().try_fold(data_type, |within, name| match within {
        DataType::Struct(fields) => Some(find(fields, name)?.data_type()),
        _ => None,
    })
}

/// The struct `old` with the field at `path` replaced.
pub(super) fn with_field(old: Expr, data_type: &DataType, path: &[String], value: Expr) -> Result<Expr> {
    let Some((name, rest)) = path.split_first() else { return Ok(value) };
    let missing =
        || error!(InvalidQuery, "There is no field {name} to set. DESCRIBE shows the column's type.");
    let DataType::Struct(fields) = data_type else { return Err(missing()) };
    let chosen = fields
        .iter()
        .position(|field| same_name(field.name(), name) && !is_variant(fields))
        .ok_or_else(missing)?;
    let mut arguments = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let kept = old.clone().field(field.name().as_str());
        let new =
            if index == chosen { with_field(kept, field.data_type(), rest, value.clone())? } else { kept };
        arguments.extend([lit(field.name()), new]);
    }
    Ok(named_struct(arguments))
}

/// `value` with the struct fields of `to`, at any depth. They are matched by name, and those that it lacks are null.
pub(super) fn with_fields_of(value: Expr, to: &DataType, input: &DFSchema) -> Result<Expr> {
    let from = value.get_type(input)?;
    Ok(match shaped_like(&from, to) {
        shaped if shaped == from => value,
        to => ScalarUDF::from(ByName { to, signature: Signature::any(1, Volatility::Immutable) })
            .call(vec![value]),
    })
}

/// What `UPDATE SET *` makes of a column of type `to`: `new`, where a struct keeps the fields that only `old` has.
pub(super) fn overlaid(old: Expr, new: Expr, to: &DataType, input: &DFSchema) -> Result<Expr> {
    let (DataType::Struct(given), DataType::Struct(fields)) = (new.get_type(input)?, to) else {
        return with_fields_of(new, to, input);
    };
    if is_variant(fields) || !has_all_of(fields, &given) {
        return Ok(new);
    }
    let mut arguments = Vec::new();
    for field in fields {
        let kept = old.clone().field(field.name().as_str());
        let value = match find(&given, field.name()) {
            Some(given) => {
                overlaid(kept, new.clone().field(given.name().as_str()), field.data_type(), input)?
            }
            None => kept,
        };
        arguments.extend([lit(field.name()), value]);
    }
    Ok(named_struct(arguments))
}

/// `from` with the structs of `to`. Its other types stay, for storing to convert. So does a struct that would lose a field.
fn shaped_like(from: &DataType, to: &DataType) -> DataType {
    let shaped = |from: &FieldRef, to: &FieldRef| retyped(to, shaped_like(from.data_type(), to.data_type()));
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) if !is_variant(to) && has_all_of(to, from) => {
            let field =
                |to: &FieldRef| find(from, to.name()).map_or_else(|| to.clone(), |from| shaped(from, to));
            DataType::Struct(to.iter().map(field).collect())
        }
        (
            DataType::List(from) | DataType::LargeList(from) | DataType::FixedSizeList(from, _),
            DataType::List(to),
        ) => DataType::List(shaped(from, to)),
        (DataType::Map(from, _), DataType::Map(entries, sorted))
            if let (DataType::Struct(from), DataType::Struct(to)) =
                (from.data_type(), entries.data_type()) =>
        {
            let pair = from.iter().zip(to).map(|(from, to)| shaped(from, to)).collect();
            DataType::Map(retyped(entries, DataType::Struct(pair)), *sorted)
        }
        _ => from.clone(),
    }
}

pub(super) fn find<'a>(fields: &'a Fields, name: &str) -> Option<&'a FieldRef> {
    fields.iter().find(|field| same_name(field.name(), name))
}

fn has_all_of(fields: &Fields, others: &Fields) -> bool {
    others.iter().all(|other| find(fields, other.name()).is_some())
}

pub(super) fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ByName {
    to: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for ByName {
    fn name(&self) -> &str {
        "by_name"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.to.clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let values = arguments.args[0].to_array(arguments.number_rows)?;
        Ok(ColumnarValue::Array(reshape(&values, &self.to, Matching::Name)?))
    }
}
