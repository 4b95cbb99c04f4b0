//! `CREATE TABLE` and `REPLACE TABLE`, with columns or a query.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use serde_json::json;

use super::insert::{AFFECTED_ROWS, wrong_count};
use super::names::Resolved;
use super::{Command, Planner};
use crate::delta::properties::CONSTRAINT_PREFIX;
use crate::delta::schema::{self, StructField, StructType};
use crate::error::{ErrorClass, Result, bail};
use crate::sql::{CreateTable, Name};
use crate::storage::Location;
use crate::table::TableRef;
use crate::warehouse::create::TableSpec;
use crate::warehouse::site::{CreateMode, Target};

impl Planner<'_> {
    pub(super) async fn create_table(&mut self, create: CreateTable) -> Result<LogicalPlan> {
        let CreateTable {
            mode,
            name,
            columns,
            checks,
            partitioned_by,
            location,
            comment,
            mut properties,
            query,
        } = create;
        let target = self.target(&name, location, mode, ErrorClass::InvalidLocation).await?;
        for (index, (name, text)) in checks.into_iter().enumerate() {
            let key = format!(
                "{CONSTRAINT_PREFIX}{}",
                name.map_or_else(|| format!("check_{}", index + 1), |name| name.to_lowercase())
            );
            if properties.iter().any(|(other, _)| other.eq_ignore_ascii_case(&key)) {
                bail!(InvalidArgument, "Two constraints have the name {}.", &key[CONSTRAINT_PREFIX.len()..]);
            }
            properties.push((key, text));
        }
        let query = match query {
            Some(query) => Some(self.query(query).await?),
            None => None,
        };
        let columns = match &query {
            Some(query) if columns.is_empty() => Some(self.columns_of(query)?),
            _ if columns.is_empty() => None,
            _ => Some(schema::struct_of(columns)?),
        };
        let spec = TableSpec { columns, partition_columns: partitioned_by, comment, properties };
        // A statement that may only register a table is checked against that table instead.
        let definition = match (&spec.columns, &query, &target.location) {
            (Some(columns), None, Some(_)) => spec.definition(columns, 0).ok(),
            (columns, _, _) => columns.as_ref().map(|columns| spec.definition(columns, 0)).transpose()?,
        };
        let (warehouse, details) = (self.warehouse(), format!("{}, mode={mode:?}", target.table));

        let (Some(definition), Some(query)) = (&definition, query) else {
            if let Some(definition) = definition {
                // Planning a row shows now whether the table's expressions make sense.
                let values = vec![None; definition.schema()?.columns.len()];
                self.table_rows(&definition, LogicalPlanBuilder::empty(false).build()?, values)?;
            }
            let work = async move {
                warehouse.create_table(&target, &spec, None, Vec::new()).await.map(|_| Vec::new())
            };
            return Command::new("CreateTable", details, &[], work).plan(None);
        };
        let (schema, sources) = (definition.schema()?, query.schema().columns());
        if sources.len() != schema.columns.len() {
            return Err(wrong_count(schema.columns.iter(), sources.len()));
        }
        let (rows, checks) = self.table_rows(
            definition,
            query,
            sources.into_iter().map(|source| Some(Expr::Column(source))).collect(),
        )?;
        let read = self.queried.clone();
        let work = move |rows| async move {
            let written = warehouse.create_table(&target, &spec, Some(checks.enforce(rows)), read).await?;
            Ok(written.map(|count| json!([count])).into_iter().collect())
        };
        Command::with_input("CreateTableAsSelect", details, AFFECTED_ROWS, work).plan(Some(rows))
    }

    /// `ambiguous` is the class of error for a path with a different `LOCATION`.
    pub(super) async fn target(
        &self,
        name: &Name,
        location: Option<String>,
        mode: CreateMode,
        ambiguous: ErrorClass,
    ) -> Result<Target> {
        match self.resolve(name).await? {
            Resolved::Host(_, _) => bail!(
                TableAlreadyExists,
                "This session has a table {name} of its own, which would hide the new one. Give the full name."
            ),
            Resolved::View(view) => {
                bail!(TableAlreadyExists, "{} is a view. Drop it first, or choose another name.", view.name)
            }
            _ => {}
        }
        let (table, location) =
            (self.delta_ref(name).await?, location.as_deref().map(Location::parse).transpose()?);
        match (&table, location) {
            (TableRef::Path(path), Some(location)) if *path != location => Err(ambiguous.error(
                format_args!("The target is the path {path}, but LOCATION says {location}. Give one place."),
            )),
            (_, location) => Ok(Target { resolved: self.entry_if_any(&table).await?, table, location, mode }),
        }
    }

    /// Only after analysis do the branches of a `UNION` or a `CASE` have their common type.
    pub(super) fn analyzed(&self, query: LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.host.analyzer().execute_and_check(query, self.host.config_options(), |_, _| {})?)
    }

    fn columns_of(&self, query: &LogicalPlan) -> Result<StructType> {
        let analyzed = self.analyzed(query.clone())?;
        let fields =
            analyzed.schema().fields().iter().map(|field| match schema::from_arrow(field.data_type()) {
                Some(data_type) => Ok(StructField::nullable(field.name(), data_type)),
                None => bail!(
                    InvalidQuery,
                    "Delta has no type for the column {}, which is {}. Give it one with CAST.",
                    field.name(),
                    field.data_type()
                ),
            });
        schema::struct_of(fields.collect::<Result<_>>()?)
    }
}
