//! `MERGE WITH SCHEMA EVOLUTION`: which of the source's columns the table takes on.

use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::delta::schema::same_name;
use lakeshift_core::delta::{Definition, Snapshot};

use super::struct_values::{find, retyped};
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
