//! `CREATE TABLE` and `REPLACE TABLE`, with columns, a query or `LIKE`.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use lakeshift_core::delta::Lengths;
use lakeshift_core::delta::definition::properties::CONSTRAINT_PREFIX;
use lakeshift_core::delta::schema::{self, StructField, StructType};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::table_spec::TableSpec;
use lakeshift_core::operations::target::Target;
use lakeshift_core::storage::Location;
use lakeshift_core::table::{Table, TableRef};

use super::insert::{Affected, wrong_count};
use crate::error::{ErrorClass, Result, bail};
use crate::exec::{Request, Scope, Work};
use crate::plan::Planner;
use crate::plan::identity::check_takes_values;
use crate::plan::names::Resolved;
use crate::plan::table_rows::{Checks, Mixed};
use crate::spark::declared_length;
use crate::sql::{CreateLike, CreateTable, TableTarget};

#[derive(Debug, PartialEq)]
struct Create(Target, Contents);

#[derive(Debug, PartialEq)]
enum Contents {
    Empty(TableSpec),
    /// The input has the rows, which were worked out from these tables.
    Query(TableSpec, Checks, Vec<Table>),
    Like(Box<Table>, Vec<(String, String)>),
}

impl Planner<'_> {
    pub(crate) async fn create_table(&mut self, create: CreateTable) -> Result<LogicalPlan> {
        let CreateTable {
            target,
            columns,
            checks,
            partitioned_by,
            cluster_by,
            comment,
            mut properties,
            query,
        } = create;
        let target = self.target(target, ErrorClass::InvalidLocation).await?;
        for (index, (name, text)) in checks.into_iter().enumerate() {
            let name = name.map_or_else(|| format!("check_{}", index + 1), |name| name.to_lowercase());
            let key = format!("{CONSTRAINT_PREFIX}{name}");
            if properties.iter().any(|(other, _)| other.eq_ignore_ascii_case(&key)) {
                bail!(InvalidArgument, "Two constraints have the name {name}.");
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
        let spec = TableSpec {
            columns,
            partition_columns: partitioned_by,
            clustering_columns: cluster_by,
            comment,
            properties,
        };
        // A statement that may only register a table is checked against that table instead.
        let definition = match (&spec.columns, &query, &target.location) {
            (Some(columns), None, Some(_)) => spec.definition(columns, 0).ok(),
            (columns, _, _) => columns.as_ref().map(|columns| spec.definition(columns, 0)).transpose()?,
        };

        definition.iter().try_for_each(|definition| self.check_for_spark(definition))?;

        let (Some(definition), Some(query)) = (&definition, query) else {
            if let Some(definition) = definition {
                // Planning a row shows now whether the table's expressions make sense.
                let values = vec![None; definition.schema()?.columns.len()];
                let empty = LogicalPlanBuilder::empty(false).build()?;
                self.table_rows(&definition, empty, values, Mixed::default())?;
            }
            return self.request(Create(target, Contents::Empty(spec)));
        };
        let (schema, sources) = (definition.schema()?, query.schema().columns());
        if sources.len() != schema.columns.len() {
            return Err(wrong_count(schema.columns.iter(), sources.len()));
        }
        schema.columns.iter().try_for_each(check_takes_values)?;
        let values = sources.into_iter().map(|source| Some(Expr::Column(source))).collect();
        let (rows, checks) = self.table_rows(definition, query, values, Mixed::default())?;
        self.request_with(Create(target, Contents::Query(spec, checks, self.queried.clone())), Some(rows))
    }

    pub(crate) async fn create_like(&mut self, like: CreateLike) -> Result<LogicalPlan> {
        let CreateLike { target, source, properties } = like;
        let target = self.target(target, ErrorClass::InvalidLocation).await?;
        let source = self.table(&source).await?;
        self.request(Create(target, Contents::Like(source.into(), properties)))
    }

    /// `ambiguous` is the class of error for a path with a different `LOCATION`.
    pub(crate) async fn target(&self, target: TableTarget, ambiguous: ErrorClass) -> Result<Target> {
        let TableTarget { mode, name, location } = target;
        match self.resolve(&name).await? {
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
            (self.delta_ref(&name).await?, location.as_deref().map(Location::parse).transpose()?);
        match (&table, location) {
            (TableRef::Path(path), Some(location)) if *path != location => Err(ambiguous
                .error(format_args!(
                    "The target is the path {path}, but LOCATION says {location}. Give one place."
                ))
                .into()),
            (_, location) => Ok(Target { resolved: self.entry_if_any(&table).await?, table, location, mode }),
        }
    }

    fn columns_of(&self, query: &LogicalPlan) -> Result<StructType> {
        let analyzed = self.analyzed(query.clone())?;
        let fields =
            analyzed.schema().fields().iter().map(|field| match schema::from_arrow(field.data_type()) {
                Some(data_type) => {
                    let mut column = StructField::nullable(field.name(), data_type);
                    // A CHAR column stays one, or it would no longer equal its values without their padding.
                    if let Some(length) = declared_length(field) {
                        Lengths::Char(length).declare(&mut column);
                    }
                    Ok(column)
                }
                None => bail!(
                    InvalidQuery,
                    "Delta has no type for the column {}, which is {}. Give it one with CAST.",
                    field.name(),
                    field.data_type()
                ),
            });
        Ok(schema::struct_of(fields.collect::<Result<_>>()?)?)
    }
}

impl Request for Create {
    fn describe(&self) -> (&'static str, String) {
        let Target { table, mode, .. } = &self.0;
        match &self.1 {
            Contents::Empty(_) => ("CreateTable", format!("{table}, mode={mode:?}")),
            Contents::Query(..) => ("CreateTableAsSelect", format!("{table}, mode={mode:?}")),
            Contents::Like(source, _) => ("CreateTableLike", format!("{table} like {source}, mode={mode:?}")),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, input: RowStream) -> Work<'a> {
        let (warehouse, target) = (&scope.warehouse, &self.0);
        match &self.1 {
            Contents::Empty(spec) => {
                Work::done(async { warehouse.create_table(target, spec, None, Vec::new()).await.map(drop) })
            }
            Contents::Query(spec, checks, read) => Work::rows(async {
                let written =
                    warehouse.create_table(target, spec, Some(checks.enforce(input)), read.clone()).await?;
                Ok(Vec::from_iter(written.map(|num_affected_rows| Affected { num_affected_rows })))
            }),
            Contents::Like(source, properties) => {
                Work::done(warehouse.create_like(target, source, properties))
            }
        }
    }
}
