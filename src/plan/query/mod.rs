//! Queries. DataFusion plans them, after we have found each table and version that they read.
//!
//! Inside a plan every name is in lower case, which is how names come to ignore case. The spelling comes back in
//! the result's headings.

mod as_of;
mod by_path;
mod information;
mod table_changes;
mod table_diff;
mod table_references;
mod views;

use std::collections::HashMap;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::Statement;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakeshift_core::delta::Access;
use lakeshift_core::table::TableRef;
use sqlparser::ast::{self, Query, TableFactor, VisitMut};

use self::table_references::{Found, TableReferences};
use super::Planner;
use super::names::Resolved;
use crate::error::{Result, bail};
use crate::provider::{DeltaTable, plain_files};
use crate::spark;
use crate::sql::{self, RELATION_PREFIX, TableSource};

/// An application's thread may have 2 MB. DataFusion grows that as it goes, but too late for the frames of a subquery.
const PLANNING_STACK: usize = 32 << 20;

/// How the names in a query were spelled, by their lower case.
#[derive(Default)]
pub(crate) struct Headings {
    /// With the name or alias of the column's table.
    of_columns: HashMap<(String, String), String>,
    of_names: HashMap<String, String>,
}

impl Planner<'_> {
    pub(crate) async fn query_or_copy(&mut self, statement: Statement) -> Result<LogicalPlan> {
        match statement {
            Statement::CopyTo(copy) => self.copy(copy).await,
            Statement::Statement(statement) => match *statement {
                ast::Statement::Query(query) => self.query(query).await,
                other => bail!(Unsupported, "lakeshift does not support this form of statement: {other}."),
            },
            other => bail!(Unsupported, "lakeshift does not support this form of statement: {other}."),
        }
    }

    /// A query's plan, with its columns spelled as in their tables and aliases.
    pub(crate) async fn query(&mut self, mut query: Box<Query>) -> Result<LogicalPlan> {
        let headings = self.bind(&mut query).await?;
        headings.restore(self.bound_query(query).await?)
    }

    /// The rows of a table or a subquery, with its names in lower case.
    pub(crate) async fn relation(&mut self, mut relation: TableFactor) -> Result<LogicalPlan> {
        self.bind(&mut relation).await?;
        self.bound_query(sql::select(Vec::new(), Some(relation))?).await
    }

    /// Expressions over each row of `input`. They may hold subqueries.
    pub(crate) async fn expressions_over(
        &mut self,
        input: &LogicalPlan,
        expressions: Vec<ast::Expr>,
    ) -> Result<Vec<Expr>> {
        if expressions.is_empty() {
            return Ok(Vec::new());
        }
        let table = self.relations.table_for(input.clone());
        let mut query = sql::select(expressions, None)?;
        self.bind(&mut query).await?;
        if let ast::SetExpr::Select(select) = &mut *query.body {
            select.from.push(ast::TableWithJoins { relation: table, joins: Vec::new() });
        }
        match self.unfinished(query).await? {
            // The caller knows whether each is a condition or a value, so only their subqueries are finished here.
            rows @ LogicalPlan::Projection(_) if rows.inputs() == [input] => {
                spark::subquery::check(&rows)?;
                let rows =
                    rows.map_subqueries(|inner| Ok(Transformed::yes(self.with_spark_meaning(inner)?)))?;
                Ok(rows.data.expressions().into_iter().map(Expr::unalias).collect())
            }
            _ => bail!(
                InvalidQuery,
                "An aggregate, a window function or a generator cannot stand here. Put it in a subquery."
            ),
        }
    }

    async fn bound_query(&self, query: Box<Query>) -> Result<LogicalPlan> {
        match self.whole_table(&query)? {
            Some(table) => Ok(table),
            None => self.with_spark_meaning(self.unfinished(query).await?),
        }
    }

    /// The plan of a query that is only `SELECT * FROM` a table. DataFusion's time for it grows with the square of the columns.
    fn whole_table(&self, query: &Query) -> Result<Option<LogicalPlan>> {
        let ast::SetExpr::Select(select) = &*query.body else { return Ok(None) };
        let Some(TableFactor::Table { name, alias, .. }) = select.from.first().map(|from| &from.relation)
        else {
            return Ok(None);
        };
        let mut bare = sql::table_named(name.clone());
        if let TableFactor::Table { alias: own, .. } = &mut bare {
            *own = alias.clone().filter(|alias| alias.columns.is_empty());
        }
        let stand_in =
            name.0.first().and_then(|part| self.relations.plans().get(&part.as_ident()?.value).cloned());
        let (Some(table), true) = (stand_in, *sql::select(Vec::new(), Some(bare))? == *query) else {
            return Ok(None);
        };
        Ok(Some(match alias {
            Some(alias) => {
                LogicalPlanBuilder::from(table).alias(TableReference::bare(&*alias.name.value))?.build()?
            }
            None => table,
        }))
    }

    async fn unfinished(&self, query: Box<Query>) -> Result<LogicalPlan> {
        let mut planning =
            self.state().statement_to_plan(Statement::Statement(ast::Statement::Query(query).into())).boxed();
        let plan = poll_fn(|context| {
            stacker::maybe_grow(PLANNING_STACK, PLANNING_STACK, || planning.poll_unpin(context))
        })
        .await?;
        if matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_)) {
            bail!(
                Unsupported,
                "A query cannot make or change a table. Start the statement with INSERT, MERGE or the like."
            );
        }
        Ok(plan)
    }

    pub(crate) fn with_spark_meaning(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let relations = self.relations.plans();
        spark::finish(plan, |node| relations.values().any(|relation| relation == node))
    }

    /// Only after analysis do the branches of a `UNION` or a `CASE` have their common type.
    pub(crate) fn analyzed(&self, query: LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.host.analyzer().execute_and_check(query, self.host.config_options(), |_, _| {})?)
    }

    /// An expression over `columns`, which has no subquery.
    pub(crate) fn expression(&self, mut expression: ast::Expr, columns: &DFSchema) -> Result<Expr> {
        spark::rewrite(&mut expression, self.host, &self.spellings)?;
        self.rewritten_expression(expression, columns)
    }

    pub(crate) fn rewritten_expression(&self, expression: ast::Expr, columns: &DFSchema) -> Result<Expr> {
        let expression = ast::ExprWithAlias { expr: expression, alias: None };
        Ok(self.state().create_logical_expr_from_sql_expr(expression, columns)?)
    }

    /// Replaces each table in a piece of SQL with a stand-in, and prepares the stand-in's plan.
    pub(crate) fn bind<'s>(
        &'s mut self,
        sql: &'s mut (impl VisitMut + Send),
    ) -> BoxFuture<'s, Result<Headings>> {
        async move {
            let mut references = TableReferences::new(&self.spellings);
            if let ControlFlow::Break(error) = sql.visit(&mut references) {
                return Err(error);
            }
            spark::rewrite(sql, self.host, &self.spellings)?;
            let TableReferences { found, aliases, .. } = references;
            let mut headings = Headings::default();
            for (stand_in, alias, source) in found {
                let scan = self.rows_of(source).await?;
                for (table, field) in scan.schema().iter() {
                    let table =
                        alias.clone().or(table.map(|table| table.table().to_owned())).unwrap_or_default();
                    let name = field.name();
                    headings.of_columns.insert((table, name.to_lowercase()), name.clone());
                    headings.of_names.entry(name.to_lowercase()).or_insert_with(|| name.clone());
                }
                self.relations.plans().insert(stand_in, in_lower_case(scan)?);
            }
            headings.of_names.extend(aliases);
            Ok(headings)
        }
        .boxed()
    }

    /// These futures are large. Made here, they take no stack while the views that nest below are planned.
    fn rows_of(&mut self, source: Found) -> BoxFuture<'_, Result<LogicalPlan>> {
        match source {
            Found::Table(source) => self.scan(*source).boxed(),
            Found::Changes(arguments) => self.table_changes(arguments).boxed(),
            Found::Diff(arguments) => self.table_diff(arguments).boxed(),
        }
    }

    async fn scan(&mut self, TableSource { name, version }: TableSource) -> Result<LogicalPlan> {
        let index = name.0[0].strip_prefix(RELATION_PREFIX).and_then(|index| index.parse::<usize>().ok());
        if let Some(plan) = index.and_then(|index| self.embedded.get(index)) {
            return Ok(plan.clone());
        }
        self.may_read(&name).await?;
        let (qualifier, provider): (_, Arc<dyn TableProvider>) = match self.resolve(&name).await? {
            Resolved::Host(_, _)
            | Resolved::View(_)
            | Resolved::Temporary(_)
            | Resolved::System(_)
            | Resolved::OtherFormat(_)
                if version.is_some() =>
            {
                bail!(Unsupported, "{name} is no Delta table, so it has no earlier versions.")
            }
            Resolved::Host(reference, provider) => {
                let provider = plain_files(self.host, provider, self.scope.settings().time_zone)?;
                (TableReference::parse_str(&reference.to_quoted_string().to_lowercase()), provider)
            }
            Resolved::View(view) => return self.scan_view(&view).await,
            Resolved::Temporary(view) => return self.scan_temporary(&view).await,
            Resolved::System(table) => return self.scan_system(table).await,
            Resolved::Foreign(name, entry) => return Err(super::names::not_delta(&name, &entry)),
            Resolved::OtherFormat(format) => return Box::pin(self.scan_files(&name, &format)).await,
            Resolved::Delta(reference) => {
                let (table, as_of) = (self.open(&reference).await?, self.as_of(version).await?);
                let snapshot = table.as_of(as_of, Access::Read).await?;
                let identity = match (as_of, &reference) {
                    (None, TableRef::Name(_)) => None,
                    _ => Some(format!("{reference}@v{}", snapshot.version)),
                };
                let provider = Arc::new(DeltaTable::new(snapshot)?);
                self.queried.extend(as_of.is_none().then_some(table));
                if let Some(identity) = identity {
                    return scan_as(&identity, provider, qualifier(&reference));
                }
                (qualifier(&reference), provider)
            }
        };
        Ok(LogicalPlanBuilder::scan(qualifier, provider_as_source(provider), None)?.build()?)
    }

    /// Rows that are known already, as a table.
    pub(crate) fn materialize(
        &self,
        name: &str,
        rows: RecordBatch,
        qualifier: TableReference,
    ) -> Result<LogicalPlan> {
        let number = self.shared.materialized.fetch_add(1, Ordering::Relaxed);
        let table = MemTable::try_new(rows.schema(), vec![vec![rows]])?;
        scan_as(&format!("{name} {number}"), Arc::new(table), qualifier)
    }
}

/// What a table's columns can be qualified with.
pub(crate) fn qualifier(reference: &TableRef) -> TableReference {
    match reference {
        TableRef::Name(name) => {
            TableReference::full(&*name.schema.catalog, &*name.schema.schema, &*name.table)
        }
        TableRef::Path(root) => TableReference::partial("delta", root.to_string().to_lowercase()),
    }
}

/// DataFusion takes two scans of one name for the same rows, and may run only one of them. So where `qualifier` could
/// mean other rows too, such as another version's, the scan gets a name that cannot.
pub(crate) fn scan_as(
    identity: &str,
    provider: Arc<dyn TableProvider>,
    qualifier: TableReference,
) -> Result<LogicalPlan> {
    let scan = LogicalPlanBuilder::scan(TableReference::bare(identity), provider_as_source(provider), None)?;
    Ok(scan.alias(qualifier)?.build()?)
}

/// Columns that differ only in case, which a table of the app's may have, stay as they are.
pub(crate) fn in_lower_case(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for field in plan.schema().fields() {
        *uses.entry(field.name().to_lowercase()).or_default() += 1;
    }
    rename(plan, |column| Some(column.name.to_lowercase()).filter(|lower| uses[lower] == 1))
}

fn rename(plan: LogicalPlan, new_name: impl Fn(&Column) -> Option<String>) -> Result<LogicalPlan> {
    let renamed = plan.schema().columns().into_iter().map(|column| {
        match new_name(&column).filter(|name| *name != column.name) {
            Some(name) => Expr::Column(column.clone()).alias_qualified(column.relation, name),
            None => Expr::Column(column),
        }
    });
    let renamed: Vec<_> = renamed.collect();
    if renamed.iter().all(|expression| matches!(expression, Expr::Column(_))) {
        return Ok(plan);
    }
    Ok(LogicalPlanBuilder::from(plan).project(renamed)?.build()?)
}

impl Headings {
    pub fn restore(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        rename(plan, |Column { relation, name, .. }| {
            let of_column = relation
                .as_ref()
                .and_then(|table| self.of_columns.get(&(table.table().to_owned(), name.clone())));
            of_column.or(self.of_names.get(name)).cloned()
        })
    }
}
