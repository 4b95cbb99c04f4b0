//! Queries. DataFusion plans them, after we have found each table and version that they read.
//!
//! Inside a plan every name is in lower case, which is how names come to ignore case. The spelling comes back in
//! the result's headings.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use futures::FutureExt;
use futures::future::BoxFuture;
use sqlparser::ast::{
    self, Ident, ObjectName, Query, SelectItem, TableFactor, TableVersion, VisitMut, VisitorMut,
};

use super::names::Resolved;
use super::{CommandNode, Planner, spark};
use crate::delta::Access;
use crate::delta::reshape::{Matching, reshape};
use crate::error::{Error, Result, bail, error};
use crate::provider::DeltaTable;
use crate::sql::{Name, RELATION_PREFIX, Spellings, TableSource};
use crate::storage::Location;
use crate::table::{AsOf, TableRef};

/// The plan for each table in a query, under the stand-in name that the query now has in its place.
#[derive(Debug, Default)]
pub(super) struct Relations(Mutex<HashMap<String, LogicalPlan>>);

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, .. } = &relation
            && let Some(ident) = name.0.first().and_then(|part| part.as_ident())
            && let Some(plan) = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&ident.value)
        {
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan.clone(), alias.clone()).into()));
        }
        Ok(RelationPlanning::Original(relation.into()))
    }
}

/// How the names in a query were spelled, by their lower case.
#[derive(Default)]
pub(super) struct Headings {
    /// With the name or alias of the column's table.
    of_columns: HashMap<(String, String), String>,
    of_names: HashMap<String, String>,
}

impl Planner<'_> {
    pub(super) async fn query_or_copy(&mut self, statement: Statement) -> Result<LogicalPlan> {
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
    pub(super) async fn query(&mut self, mut query: Box<Query>) -> Result<LogicalPlan> {
        let headings = self.bind(&mut query).await?;
        let plan =
            self.state().statement_to_plan(Statement::Statement(ast::Statement::Query(query).into())).await?;
        if matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_)) {
            bail!(
                Unsupported,
                "A query cannot make or change a table. Start the statement with CREATE TABLE or INSERT."
            );
        }
        headings.restore(plan)
    }

    async fn copy(&mut self, copy: CopyToStatement) -> Result<LogicalPlan> {
        let CopyToStatement { source, target, partitioned_by, stored_as, options } = copy;
        let mut query = match source {
            CopyToSource::Query(query) => query,
            CopyToSource::Relation(name) => crate::sql::select_all(name)?,
        };
        let headings = self.bind(&mut query).await?;
        let location = Location::parse(&target)?;
        let url = url::Url::parse(&location.url())
            .map_err(|e| error!(InvalidLocation, "Cannot use {location}: {e}."))?;
        if self.host.runtime_env().object_store_registry.get_store(&url).is_err() {
            self.host
                .runtime_env()
                .register_object_store(&url, self.scope.warehouse.lake.storage.store(&location)?);
        }
        // As a URL, no character of the path can be taken for a wildcard.
        let target = format!("{url}{}", if target.ends_with('/') { "/" } else { "" });
        let copy = CopyToStatement {
            source: CopyToSource::Query(query),
            target,
            partitioned_by,
            stored_as,
            options,
        };
        let LogicalPlan::Copy(mut copy) = self.state().statement_to_plan(Statement::CopyTo(copy)).await?
        else {
            bail!(Internal, "COPY was planned as something else.");
        };
        copy.input = headings.restore(Arc::unwrap_or_clone(copy.input))?.into();
        for name in &mut copy.partition_by {
            let fields = copy.input.schema().fields();
            *name = fields
                .iter()
                .map(|field| field.name())
                .find(|field| field.to_lowercase() == *name)
                .unwrap_or(name)
                .clone();
        }
        Ok(LogicalPlan::Copy(copy))
    }

    /// An expression over `columns`, which has no subquery.
    pub(super) fn expression(&self, mut expression: ast::Expr, columns: &DFSchema) -> Result<Expr> {
        _ = expression.visit(&mut spark::Rewriter);
        Ok(self.state().create_logical_expr_from_sql_expr(
            ast::ExprWithAlias { expr: expression, alias: None },
            columns,
        )?)
    }

    /// Replaces each table in a piece of SQL with a stand-in, and prepares the stand-in's plan.
    pub(super) fn bind<'s>(
        &'s mut self,
        sql: &'s mut (impl VisitMut + Send),
    ) -> BoxFuture<'s, Result<Headings>> {
        async move {
            let mut finder = TableFinder {
                spellings: &self.spellings,
                scopes: Vec::new(),
                found: Vec::new(),
                aliases: HashMap::new(),
            };
            if let ControlFlow::Break(error) = sql.visit(&mut finder) {
                return Err(error);
            }
            _ = sql.visit(&mut spark::Rewriter);
            let TableFinder { found, aliases, .. } = finder;
            let mut headings = Headings::default();
            for (stand_in, alias, source) in found {
                let scan = self.scan(source).await?;
                for (table, field) in scan.schema().iter() {
                    let table =
                        alias.clone().or(table.map(|table| table.table().to_owned())).unwrap_or_default();
                    headings.of_columns.insert((table, field.name().to_lowercase()), field.name().clone());
                    headings
                        .of_names
                        .entry(field.name().to_lowercase())
                        .or_insert_with(|| field.name().clone());
                }
                self.relations
                    .0
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(stand_in, in_lower_case(scan)?);
            }
            headings.of_names.extend(aliases);
            Ok(headings)
        }
        .boxed()
    }

    async fn scan(&mut self, TableSource { name, version }: TableSource) -> Result<LogicalPlan> {
        let index = name.0[0].strip_prefix(RELATION_PREFIX).and_then(|index| index.parse::<usize>().ok());
        if let Some(plan) = index.and_then(|index| self.embedded.get(index)) {
            return Ok(plan.clone());
        }
        let (qualifier, provider): (_, Arc<dyn TableProvider>) = match self.resolve(&name).await? {
            Resolved::Host(_, _) if version.is_some() => {
                bail!(Unsupported, "{name} is no Delta table, so it has no earlier versions.")
            }
            Resolved::Host(reference, provider) => {
                (TableReference::parse_str(&reference.to_quoted_string().to_lowercase()), provider)
            }
            Resolved::OtherFormat(format) => {
                bail!(
                    Unsupported,
                    "lakeshift reads only Delta tables by path. For {format} files, use CREATE EXTERNAL TABLE."
                )
            }
            Resolved::Delta(reference) => {
                let (table, as_of) = (self.open(&reference).await?, self.as_of(version).await?);
                let provider = DeltaTable::new(table.as_of(as_of, Access::Read).await?)?;
                self.queried.extend(as_of.is_none().then_some(table));
                (qualifier(&reference), Arc::new(provider))
            }
        };
        Ok(LogicalPlanBuilder::scan(qualifier, provider_as_source(provider), None)?.build()?)
    }

    pub(super) async fn as_of(&mut self, version: Option<TableVersion>) -> Result<Option<AsOf>> {
        match version {
            None => Ok(None),
            Some(TableVersion::VersionAsOf(number)) => match number.to_string().parse() {
                Ok(version) => Ok(Some(AsOf::Version(version))),
                Err(_) => bail!(VersionNotFound, "{number} is not a version. DESCRIBE HISTORY lists them."),
            },
            Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time)) => {
                Ok(Some(AsOf::Time(self.time(time).await?)))
            }
            Some(other) => bail!(
                Unsupported,
                "lakeshift does not support {other}. Use VERSION AS OF or TIMESTAMP AS OF."
            ),
        }
    }

    /// Runs an expression, which may hold a subquery, for a time. One without a zone is in UTC.
    async fn time(&mut self, expression: ast::Expr) -> Result<crate::clock::Millis> {
        let invalid =
            error!(InvalidArgument, "{expression} is not a time. Write one like '2024-01-31 12:00:00'.");
        let plan = self.query(crate::sql::select_one(expression)?).await?;
        let rows = datafusion::physical_plan::collect(
            self.host.create_physical_plan(&plan).await?,
            self.host.task_ctx(),
        )
        .await?;
        let value = rows.iter().find(|batch| batch.num_rows() > 0).map(|batch| batch.column(0));
        let time = value.filter(|value| !value.data_type().is_numeric()).and_then(|value| {
            reshape(value, &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), Matching::Name)
                .ok()
        });
        let time = time.filter(|time| time.is_valid(0)).ok_or(invalid)?;
        Ok(time.as_primitive::<TimestampMicrosecondType>().value(0).div_euclid(1000))
    }
}

/// What a table's columns can be qualified with.
pub(super) fn qualifier(reference: &TableRef) -> TableReference {
    match reference {
        TableRef::Name(name) => {
            TableReference::full(&*name.schema.catalog, &*name.schema.schema, &*name.table)
        }
        TableRef::Path(root) => TableReference::partial("delta", root.to_string().to_lowercase()),
    }
}

/// The result of a command that only reads, as a table.
pub(super) async fn materialize(plan: &LogicalPlan) -> Result<LogicalPlan> {
    let Some(node) = CommandNode::of(plan) else {
        bail!(Unsupported, "Only a Delta table can be described inside a query.")
    };
    let batch = node.command.run(None).await?;
    let table = MemTable::try_new(batch.schema(), vec![vec![batch]])?;
    Ok(LogicalPlanBuilder::scan(
        node.command.name().to_lowercase(),
        provider_as_source(Arc::new(table)),
        None,
    )?
    .build()?)
}

/// Columns that differ only in case, which a table of the app's may have, stay as they are.
pub(super) fn in_lower_case(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut uses: HashMap<String, usize> = HashMap::new();
    plan.schema()
        .fields()
        .iter()
        .for_each(|field| *uses.entry(field.name().to_lowercase()).or_default() += 1);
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
    fn restore(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        rename(plan, |Column { relation, name, .. }| {
            let of_column = relation
                .as_ref()
                .and_then(|table| self.of_columns.get(&(table.table().to_owned(), name.clone())));
            of_column.or(self.of_names.get(name)).cloned()
        })
    }
}

/// The `WITH` names of one query.
struct CteScope {
    visible: Vec<String>,
    /// Those whose own queries are still to come, and may mean a real table by the same name.
    pending: VecDeque<String>,
}

struct TableFinder<'a> {
    spellings: &'a Spellings,
    scopes: Vec<CteScope>,
    /// Each table's stand-in, its alias and what it names.
    found: Vec<(String, Option<String>, TableSource)>,
    aliases: HashMap<String, String>,
}

impl TableFinder<'_> {
    fn note_alias(&mut self, alias: &Ident) {
        self.aliases.insert(alias.value.clone(), self.spellings.of(alias));
    }
}

impl VisitorMut for TableFinder<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        tables.clone().flat_map(|cte| &cte.alias.columns).for_each(|column| self.note_alias(&column.name));
        let pending: VecDeque<_> = tables.map(|cte| cte.alias.name.value.clone()).collect();
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes
            .push(CteScope { visible: pending.iter().filter(|_| recursive).cloned().collect(), pending });
        ControlFlow::Continue(())
    }

    /// The first queries inside a query are those of its `WITH`, in order.
    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible.extend(outer.pending.pop_front());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.note_alias(alias);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let unsupported = |factor: &TableFactor| {
            error!(Unsupported, "lakeshift does not support the clause after the table in: {factor}.")
        };
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } = factor
        {
            alias.columns.iter().for_each(|column| self.note_alias(&column.name));
        }
        // DataFusion would ignore all of these without a word.
        let (name, alias, args, version) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                version,
                with_hints,
                with_ordinality: false,
                partitions,
                json_path: None,
                sample: None,
                index_hints,
            } if with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty() => {
                (name, alias, args, version)
            }
            TableFactor::Table { .. } | TableFactor::Derived { sample: Some(_), .. } => {
                return ControlFlow::Break(unsupported(factor));
            }
            _ => return ControlFlow::Continue(()),
        };
        let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let is_cte = matches!(parts[..], [only] if self.scopes.iter().any(|scope| scope.visible.contains(&only.value)));
        if is_cte || args.is_some() || parts.is_empty() {
            return if version.is_some() {
                ControlFlow::Break(unsupported(factor))
            } else {
                ControlFlow::Continue(())
            };
        }
        let spell = |part: &&Ident| {
            if part.value.starts_with(RELATION_PREFIX) { part.value.clone() } else { self.spellings.of(part) }
        };
        let source = TableSource { name: Name(parts.iter().map(spell).collect()), version: version.take() };
        let stand_in = uuid::Uuid::new_v4().simple().to_string();
        *name = ObjectName::from(vec![Ident::with_quote('`', &stand_in)]);
        self.found.push((stand_in, alias.as_ref().map(|alias| alias.name.value.clone()), source));
        ControlFlow::Continue(())
    }
}
