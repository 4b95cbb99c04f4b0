//! The parts of a query's `FROM` that DataFusion would plan otherwise than Spark, or not at all.

mod joins;
mod sets;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, TableReference};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};
use sqlparser::ast::{FunctionArg, FunctionArgExpr, Ident, SetExpr, TableFactor};

use super::Session;
use super::functions::Binder;
use super::limits::check_repeats;
use super::syntax::has_our_joins;
use super::term::Term;
use crate::error::{Result, bail};
use crate::sql;

/// Plans, under the names that a query has in their place.
#[derive(Debug, Default)]
pub(crate) struct StandIns(Mutex<HashMap<String, LogicalPlan>>);

impl StandIns {
    pub fn plans(&self) -> MutexGuard<'_, HashMap<String, LogicalPlan>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn table_for(&self, plan: LogicalPlan) -> TableFactor {
        let name = uuid::Uuid::new_v4().simple().to_string();
        self.plans().insert(name.clone(), plan);
        sql::table_named(vec![Ident::with_quote('`', name)].into())
    }
}

impl RelationPlanner for StandIns {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, .. } = &relation
            && let Some(ident) = name.0.first().and_then(|part| part.as_ident())
            && let Some(plan) = self.plans().get(&ident.value)
        {
            return Ok(RelationPlanning::Planned(PlannedRelation::new(plan.clone(), alias.clone()).into()));
        }
        Ok(RelationPlanning::Original(relation.into()))
    }
}

#[derive(Debug)]
pub(super) struct Relations {
    session: Arc<Session>,
    /// The tables of joins, which are planned ahead of their query.
    planned: StandIns,
}

type Context<'a> = &'a mut dyn RelationPlannerContext;

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: Context<'_>,
    ) -> datafusion::error::Result<RelationPlanning> {
        let relation = match self.planned.plan_relation(relation, context)? {
            RelationPlanning::Original(relation) => *relation,
            planned => return Ok(planned),
        };
        let (plan, alias) = match relation {
            TableFactor::Derived { lateral: false, mut subquery, alias, sample: None }
                if is_ours(&subquery.body) =>
            {
                let plan = match &mut *subquery.body {
                    SetExpr::Select(select) => {
                        self.plan_tables(select, &mut subquery.order_by, context)?;
                        context.plan(TableFactor::Derived {
                            lateral: false,
                            subquery,
                            alias: None,
                            sample: None,
                        })?
                    }
                    SetExpr::Values(values) => self.values(std::mem::take(&mut values.rows), context)?,
                    _ => self.set_operation(*subquery.body, context)?,
                };
                (plan, alias)
            }
            TableFactor::Table { name, alias, args: Some(arguments), .. } if name.to_string() == "range" => {
                (self.range(arguments.args, context)?, alias)
            }
            // Only a WITH table is still named. DataFusion ignores the flag, which keeps this from asking itself again.
            mut named @ TableFactor::Table { args: None, with_ordinality: false, .. } => {
                if let TableFactor::Table { with_ordinality, .. } = &mut named {
                    *with_ordinality = true;
                }
                let plan = context.plan(named)?;
                check_repeats(&plan)?;
                (plan, None)
            }
            other => return Ok(RelationPlanning::Original(other.into())),
        };
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
    }
}

fn is_ours(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => has_our_joins(select),
        other => matches!(other, SetExpr::SetOperation { .. } | SetExpr::Values(_)),
    }
}

impl Relations {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, planned: StandIns::default() }
    }

    fn binder<'a>(&'a self, columns: &'a DFSchema) -> Binder<'a> {
        Binder { session: &self.session, columns }
    }

    fn range(&self, arguments: Vec<FunctionArg>, context: Context<'_>) -> Result<LogicalPlan> {
        let (none, mut bounds) = (DFSchema::empty(), Vec::new());
        for argument in arguments {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument else {
                bail!(InvalidQuery, "range takes its arguments without names.");
            };
            let value = Term::of(context.sql_to_expr(value, &none)?, &none)?;
            match self
                .binder(&none)
                .cast(value, &DataType::Int64)?
                .constant()
                .filter(|bound| !bound.is_null())
            {
                Some(bound) => bounds.push(lit(bound.clone())),
                None => bail!(InvalidQuery, "range takes constant whole numbers."),
            }
        }
        // Spark's fourth argument only says how to split the work.
        bounds.truncate(if bounds.len() == 4 { 3 } else { bounds.len() });
        let rows = context.context_provider().get_table_function_source("range", bounds.clone())?;
        let name =
            format!("range({})", bounds.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
        let scan = LogicalPlanBuilder::scan(TableReference::bare(name), rows, None)?;
        Ok(scan.project([ident("value").alias("id")])?.build()?)
    }
}
