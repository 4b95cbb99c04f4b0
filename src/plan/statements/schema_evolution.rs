//! `MERGE WITH SCHEMA EVOLUTION`: which of the source's columns the table takes on, and how structs that differ meet.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::DFSchema;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use lakeshift_core::delta::schema::reshape::{Matching, reshape};
use lakeshift_core::delta::schema::{is_variant, same_name};
use lakeshift_core::delta::{Definition, Snapshot};

use crate::error::Result;
use crate::plan::Planner;
use crate::plan::dependents::refuse_dependents;
use crate::sql::{Assignments, Clause, Name, When};

impl Planner<'_> {
    /// The table's definition with room for what the clauses assign from `source`, whose names are as they were spelled.
    /// `label` is what the table's columns may be qualified with.
    pub(super) fn evolved(
        &self,
        table: &Snapshot,
        label: &str,
        source: &LogicalPlan,
        clauses: &[Clause],
    ) -> Result<Definition> {
        let (schema, source) = (table.definition.schema()?, self.analyzed(source.clone())?);
        let offered = source.schema().fields();
        let mut assigned: Vec<&[String]> = Vec::new();
        for clause in clauses.iter().filter(|clause| clause.when != When::NotMatchedBySource) {
            match &clause.values {
                Some(Assignments::Star { except }) => {
                    let names = offered.iter().map(|field| field.name());
                    let names = names.filter(|name| !except.iter().any(|other| same_name(name, other)));
                    assigned.extend(names.map(std::slice::from_ref));
                }
                Some(Assignments::Named(pairs)) => {
                    let is_column =
                        |name: &str| schema.position(name).is_some() || find(offered, name).is_some();
                    assigned.extend(pairs.iter().map(|(Name(parts), _)| match &parts[..] {
                        [first, second, ..] if same_name(first, label) && is_column(second) => &parts[1..],
                        whole => whole,
                    }));
                }
                Some(Assignments::InOrder(_)) | None => {}
            }
        }
        let mut definition = table.definition.clone();
        for path in definition.evolve(&assigned_part(offered, &assigned), table.version + 1)? {
            refuse_dependents(&definition, &path, "widened")?;
        }
        Ok(definition)
    }
}

/// The fields that these paths name or lead into.
fn assigned_part(fields: &Fields, paths: &[&[String]]) -> Fields {
    let part = |field: &FieldRef| {
        let rests = paths.iter().filter_map(|path| path.split_first());
        let rests: Vec<_> =
            rests.filter(|(name, _)| same_name(name, field.name())).map(|(_, rest)| rest).collect();
        match field.data_type() {
            _ if rests.iter().any(|rest| rest.is_empty()) => Some(field.clone()),
            DataType::Struct(children) => {
                let children =
                    Some(assigned_part(children, &rests)).filter(|children| !children.is_empty())?;
                Some(retyped(field, DataType::Struct(children)))
            }
            _ => None,
        }
    };
    fields.iter().filter_map(part).collect()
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

fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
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
