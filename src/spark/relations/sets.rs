//! `VALUES` and the set operations, whose rows meet in one type for each column.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::DFSchema;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, Values, ident};
use sqlparser::ast::{self, Parens, SetExpr, SetOperator, SetQuantifier};

use super::{Context, Relations};
use crate::error::{Result, bail};
use crate::spark::syntax::derived;
use crate::spark::term::{Term, columns};
use crate::spark::types;

impl Relations {
    pub(super) fn values(
        &self,
        rows: Vec<Parens<Vec<ast::Expr>>>,
        context: Context<'_>,
    ) -> Result<LogicalPlan> {
        let (none, mut planned) = (DFSchema::empty(), Vec::<Vec<Term>>::new());
        for row in rows {
            let terms =
                row.content.into_iter().map(|value| Term::of(context.sql_to_expr(value, &none)?, &none));
            planned.push(terms.collect::<Result<_>>()?);
        }
        let width = planned.first().map_or(0, Vec::len);
        if width == 0 || planned.iter().any(|row| row.len() != width) {
            bail!(InvalidQuery, "The rows of VALUES must all have the same number of values.");
        }
        let kinds = (0..width).map(|index| {
            types::widest_by(
                |a, b| types::wider_as_of_old(a, b, false),
                "A column of VALUES",
                planned.iter().map(|row| &row[index].kind),
            )
        });
        let kinds = kinds.collect::<Result<Vec<_>>>()?;
        let cast = |(value, kind)| Ok(self.binder(&none).cast(value, kind)?.expr);
        let values = planned
            .into_iter()
            .map(|row| row.into_iter().zip(&kinds).map(cast).collect())
            .collect::<Result<_>>()?;
        let fields =
            kinds.iter().zip(1..).map(|(kind, place)| Field::new(format!("col{place}"), kind.clone(), true));
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields.collect::<Fields>()))?);
        Ok(LogicalPlan::Values(Values { schema, values }))
    }

    pub(super) fn set_operation(&self, mut first: SetExpr, context: Context<'_>) -> Result<LogicalPlan> {
        // A chain can be too long to recurse through.
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = first {
            steps.push((op, set_quantifier, *right));
            first = *left;
        }
        let mut rows = context.plan(derived(first)?)?;
        for (operator, quantifier, other) in steps.into_iter().rev() {
            rows = self.combine(rows, operator, quantifier, context.plan(derived(other)?)?)?;
        }
        Ok(rows)
    }

    fn combine(
        &self,
        left: LogicalPlan,
        operator: SetOperator,
        quantifier: SetQuantifier,
        right: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let keeps_repeats = match (operator, quantifier) {
            (_, SetQuantifier::All) => true,
            (_, SetQuantifier::None | SetQuantifier::Distinct) => false,
            _ => bail!(
                Unsupported,
                "lakeshift does not support {operator} {quantifier}. List the columns in one order."
            ),
        };
        let [ours, theirs] = [&left, &right].map(|side| self.binder(side.schema()).terms(columns(side)));
        let (ours, theirs) = (ours?, theirs?);
        if ours.len() != theirs.len() {
            bail!(
                InvalidQuery,
                "The sides of {operator} have {} and {} columns. Make them agree.",
                ours.len(),
                theirs.len()
            );
        }
        let kinds =
            ours.iter().zip(&theirs).map(|(a, b)| types::widest(&operator.to_string(), [&a.kind, &b.kind]));
        let kinds = kinds.collect::<Result<Vec<_>>>()?;
        if (operator, keeps_repeats) != (SetOperator::Union, true) && !kinds.iter().all(types::has_order) {
            bail!(InvalidQuery, "{operator} cannot compare maps or variants. Only UNION ALL takes them.");
        }
        let mut names: Vec<String> = Vec::new();
        for (field, place) in left.schema().fields().iter().zip(1..) {
            names.push(if names.contains(field.name()) {
                format!("col{place}")
            } else {
                field.name().clone()
            });
        }
        let (left, right) =
            (self.retyped(left, ours, &kinds, &names)?, self.retyped(right, theirs, &kinds, &names)?);
        let subtract = if operator == SetOperator::Intersect {
            LogicalPlanBuilder::intersect
        } else {
            LogicalPlanBuilder::except
        };
        let combined = match (operator, keeps_repeats) {
            (SetOperator::Union, true) => return Ok(LogicalPlanBuilder::from(left).union(right)?.build()?),
            (SetOperator::Union, false) => {
                return Ok(LogicalPlanBuilder::from(left).union_distinct(right)?.build()?);
            }
            (_, false) => subtract(left, right, false)?,
            // DataFusion's ALL drops or keeps every copy of a row. Numbered, each copy counts by itself.
            (_, true) => subtract(numbered(left)?, numbered(right)?, true)?,
        };
        let named: Vec<_> = columns(&combined).zip(names).map(|(column, name)| column.alias(name)).collect();
        Ok(LogicalPlanBuilder::from(combined).project(named)?.build()?)
    }

    fn retyped(
        &self,
        rows: LogicalPlan,
        values: Vec<Term>,
        kinds: &[DataType],
        names: &[String],
    ) -> Result<LogicalPlan> {
        let wanted = || kinds.iter().zip(names);
        let is_ready = |((table, field), (kind, name)): ((Option<_>, &Arc<Field>), (&DataType, &String))| {
            table.is_none() && field.data_type() == kind && field.name() == name
        };
        if rows.schema().iter().zip(wanted()).all(is_ready) {
            return Ok(rows);
        }
        let binder = self.binder(rows.schema());
        let values = values
            .into_iter()
            .zip(wanted())
            .map(|(value, (kind, name))| Ok(binder.cast(value, kind)?.expr.alias(name)));
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok(LogicalPlanBuilder::from(rows).project(values)?.build()?)
    }
}

fn numbered(rows: LogicalPlan) -> Result<LogicalPlan> {
    let (all, name): (Vec<_>, _) = (columns(&rows).collect(), "Copy of the row");
    let number = row_number().partition_by(all.clone()).build()?.alias(name);
    Ok(LogicalPlanBuilder::from(rows)
        .window([number])?
        .project(all.into_iter().chain([ident(name)]))?
        .build()?)
}
