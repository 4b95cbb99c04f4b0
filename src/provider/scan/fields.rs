//! The fields of a struct that some expressions use, so that the others need not be read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::physical_expr::expressions::{Column as ColumnRef, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use lakeshift_core::delta::Column;
use lakeshift_core::delta::schema::is_variant;

type Path = Vec<String>;

/// The paths in each column, by its name. A column that is used whole has no entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct UsedFields(BTreeMap<String, BTreeSet<Path>>);

impl UsedFields {
    pub fn of<'a>(expressions: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>) -> Self {
        let (mut used, mut pending) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::from_iter(expressions));
        while let Some(expression) = pending.pop() {
            match path_of(expression) {
                Some((column, path)) => _ = used.entry(column.to_owned()).or_default().insert(path),
                None => pending.extend(expression.children()),
            }
        }
        used.retain(|_, paths| !paths.contains(&Path::new()));
        Self(used)
    }

    /// The column with only those fields.
    pub fn narrow(&self, column: &Column) -> Column {
        let Some(paths) = self.0.get(column.name()) else { return column.clone() };
        let paths = Vec::from_iter(paths.iter().map(Vec::as_slice));
        let (logical, physical) = narrow(&column.logical, &column.physical, &paths);
        Column { logical, physical, ..column.clone() }
    }
}

fn path_of(expression: &Arc<dyn PhysicalExpr>) -> Option<(&str, Path)> {
    if let Some(column) = expression.downcast_ref::<ColumnRef>() {
        return Some((column.name(), Path::new()));
    }
    let (whole, names) =
        ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(&**expression)?.args().split_first()?;
    let (column, mut path) = path_of(whole)?;
    for name in names {
        path.push(name.downcast_ref::<Literal>()?.value().try_as_str()??.to_owned());
    }
    Some((column, path))
}

fn narrow(logical: &FieldRef, physical: &FieldRef, paths: &[&[String]]) -> (FieldRef, FieldRef) {
    let whole = || (logical.clone(), physical.clone());
    let (DataType::Struct(seen), DataType::Struct(stored)) = (logical.data_type(), physical.data_type())
    else {
        return whole();
    };
    if is_variant(seen) || paths.iter().any(|path| path.first().is_none_or(|name| seen.find(name).is_none()))
    {
        return whole();
    }
    let children = seen.iter().zip(stored).filter_map(|(logical, physical)| {
        let below =
            Vec::from_iter(paths.iter().filter(|path| path[0] == *logical.name()).map(|path| &path[1..]));
        (!below.is_empty()).then(|| narrow(logical, physical, &below))
    });
    let (seen, stored): (Vec<_>, Vec<_>) = children.unzip();
    let with = |field: &FieldRef, children: Vec<FieldRef>| {
        Arc::new(field.as_ref().clone().with_data_type(DataType::Struct(children.into())))
    };
    (with(logical, seen), with(physical, stored))
}

/// Whether an expression reads one of the columns at these indices.
pub(in crate::provider) fn uses_any(expression: &Arc<dyn PhysicalExpr>, columns: &[usize]) -> bool {
    collect_columns(expression).iter().any(|column| columns.contains(&column.index()))
}
