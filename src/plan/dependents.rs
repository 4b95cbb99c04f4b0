//! Finds the constraints and generated columns that read a column. They are stored as text, which would not follow a
//! change of its name or its type.

use std::ops::ControlFlow;

use lakeshift_core::delta::Definition;
use lakeshift_core::delta::schema::{self, field_text, paths, same_name};
use sqlparser::ast::{self, Expr};

use super::table_rows::stored_conditions;
use crate::error::{Result, bail};
use crate::sql;

/// `change` says what would happen to the column at `path`, as in "renamed".
pub(super) fn refuse_dependents(definition: &Definition, path: &[String], change: &str) -> Result<()> {
    let schema = definition.schema()?;
    let generated = schema.columns.iter().filter_map(|column| {
        let text = field_text(&column.field, schema::GENERATED)?;
        Some((format!("generated column {}", column.name()), text.to_owned()))
    });
    let mut expressions = stored_conditions(definition, &schema).into_iter().chain(generated);
    if let Some((what, text)) = expressions.find(|(_, text)| reads(text, path)) {
        bail!(
            InvalidArgument,
            "{} cannot be {change}, because the {what} ({text}) reads it. Drop that first.",
            paths::spell(path)
        );
    }
    Ok(())
}

/// Where the text leaves a doubt, it does.
fn reads(text: &str, path: &[String]) -> bool {
    // An expression enters arrays and maps in other ways than a path does, so each counts as one value.
    let is_entry = |step: &String| ["element", "key", "value"].iter().any(|entry| same_name(step, entry));
    let path = &path[..path.iter().skip(1).position(is_entry).map_or(path.len(), |index| index + 1)];
    let Ok(expression) = sql::parse_expression(text) else {
        return path.iter().take(1).any(|column| text.to_lowercase().contains(&column.to_lowercase()));
    };
    let found = ast::visit_expressions(&expression, |part| {
        let names = match part {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(names) => names,
            _ => return ControlFlow::Continue(()),
        };
        match names.iter().zip(path).all(|(name, step)| same_name(&name.value, step)) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    found.is_break()
}
