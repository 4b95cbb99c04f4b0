//! `INSERT INTO … REPLACE WHERE`, as one change of rows: a delete for each that matches, and an insert for each new one.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use lakeshift_core::operations::change_rows::{Change, ChangeKind, Fate, Scanned};
use lakeshift_core::table::Table;
use sqlparser::ast;

use super::change_rows::{ChangeRequest, located_rows};
use crate::error::{Result, bail};
use crate::plan::Planner;
use crate::plan::query::qualifier;
use crate::plan::table_rows::Mixed;
use crate::spark::{columns, subquery};

impl Planner<'_> {
    /// `input`, `values` and `mixed` give the new rows, as for [`Self::table_rows`].
    pub(super) async fn replace_where(
        &mut self,
        table: Table,
        (predicate, text): (ast::Expr, String),
        input: LogicalPlan,
        values: Vec<Option<Expr>>,
        mixed: Mixed,
    ) -> Result<LogicalPlan> {
        let (definition, scanned) = (&table.snapshot.definition, Arc::new(Scanned::default()));
        let target = located_rows(&table, &scanned, qualifier(&table.reference()))?;
        let predicate = self.predicate_over(&target, Some(predicate)).await?.unwrap_or(lit(true));
        if predicate.is_volatile() || predicate.exists(|part| Ok(subquery::subquery_of(part).is_some()))? {
            bail!(
                InvalidQuery,
                "The condition of REPLACE WHERE has to follow from a row's own columns. For a subquery, use MERGE."
            );
        }

        let schema = definition.schema()?;
        let locator: Vec<_> = columns(&target).skip(schema.columns.len()).collect();
        let nowhere = locator.iter().map(|_| lit(ScalarValue::Int64(None)));
        let (marks, trailer) =
            (mixed.marks.clone(), [lit(Fate::Insert as i64)].into_iter().chain(nowhere).collect());
        let demand = Some((format!("REPLACE WHERE condition ({text})"), unnormalize_col(predicate.clone())));
        let (new, checks) = self.table_rows(definition, input, values, Mixed { trailer, demand, ..mixed })?;

        // A row that goes needs no values, and passes every check.
        let no_values =
            schema.columns.iter().map(|column| self.store(lit(ScalarValue::Null), column, target.schema()));
        let outputs = no_values.collect::<Result<Vec<_>>>()?.into_iter().chain([lit(Fate::Delete as i64)]);
        let outputs = outputs.chain(locator).chain(std::iter::repeat(lit(true)));
        let named = outputs.zip(new.schema().fields()).map(|(output, field)| output.alias(field.name()));
        let old = LogicalPlanBuilder::from(target).filter(predicate)?.project(named)?;
        let rows = old.union(new)?.build()?;

        let (kind, reads_table) = (ChangeKind::ReplaceWhere, self.reads(&table));
        let change = Change {
            kind,
            predicate: Some(text),
            removes_rows: true,
            reads_table,
            scanned,
            evolved: None,
            marks,
        };
        let table = table.rewound_to(self.queried.clone());
        self.request_with(ChangeRequest::SomeRows(table, change.into(), checks), Some(rows))
    }
}
