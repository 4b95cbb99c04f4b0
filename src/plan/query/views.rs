//! A stored view as a table in a query.

use std::sync::atomic::Ordering;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use futures::FutureExt;
use futures::future::BoxFuture;
use lakeshift_core::catalog::{TableName, ViewEntry, same_principal};
use lakeshift_core::delta::schema::same_name;
use lakeshift_core::table::TableRef;

use crate::error::{ErrorClass, Result, bail};
use crate::plan::Planner;
use crate::plan::column_facts::ColumnFacts;
use crate::plan::query::qualifier;

const DEEPEST_NESTING: usize = 32;
/// Views that each read the next one twice would otherwise take for ever to plan.
const MOST_USES: usize = 1000;

impl Planner<'_> {
    pub(crate) async fn view_columns(&mut self, view: &ViewEntry) -> Result<Vec<ColumnFacts>> {
        let rows = self.scan_view(view).await?;
        let mut columns = ColumnFacts::of_result(self.analyzed(rows)?.schema().as_arrow());
        for (column, (_, comment)) in columns.iter_mut().zip(&view.columns) {
            column.comment.clone_from(comment);
        }
        Ok(columns)
    }

    /// A view as a table in a query.
    pub(crate) async fn scan_view(&mut self, view: &ViewEntry) -> Result<LogicalPlan> {
        let rows = self.view_rows(view).await.map_err(|error| match error.class() {
            ErrorClass::RecursiveView | ErrorClass::LimitExceeded => error,
            _ => error.note(format_args!(
                "That is in the view {}. Its owner, {}, can mend that, or replace the view.",
                view.name, view.owner
            )),
        })?;
        let hides_rows =
            rows.exists(|node| Ok(matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_))))?;
        let mut rows = LogicalPlanBuilder::from(rows);
        // No condition is pushed through a limit. One that met a hidden row could quote it in an error.
        if hides_rows && !same_principal(self.principal(), &view.owner) {
            rows = rows.limit(0, Some(usize::MAX >> 8))?;
        }
        Ok(rows.alias(qualifier(&TableRef::Name(view.name.clone())))?.build()?)
    }

    /// Plans a view's query as its owner would have where the view was made.
    pub(crate) fn view_rows<'s>(&'s mut self, view: &'s ViewEntry) -> BoxFuture<'s, Result<LogicalPlan>> {
        async move {
            self.check_nesting(&view.name)?;
            let mut inner = Planner::new(self.host, self.scope, &view.query);
            inner.within = self.within.iter().chain([view]).cloned().collect();
            (inner.shared, inner.tables) = (self.shared.clone(), std::mem::take(&mut self.tables));
            let planned = inner.text_to_plan().await;
            self.tables = inner.tables;
            self.queried.append(&mut inner.queried);
            name_columns(planned?, view)
        }
        .boxed()
    }

    fn check_nesting(&self, name: &TableName) -> Result<()> {
        if let Some(start) = self.within.iter().position(|outer| outer.name == *name) {
            let cycle: Vec<_> = self.within[start..].iter().map(|view| view.name.to_string()).collect();
            bail!(
                RecursiveView,
                "The view {name} would read itself: {} -> {name}. Replace one of these views.",
                cycle.join(" -> ")
            );
        }
        if self.within.len() == DEEPEST_NESTING
            || self.shared.view_uses.fetch_add(1, Ordering::Relaxed) >= MOST_USES
        {
            bail!(
                LimitExceeded,
                "Views can nest {DEEPEST_NESTING} deep, and a statement can use them {MOST_USES} times. {name} is past that. Store \
                 a part as a table."
            );
        }
        Ok(())
    }
}

fn name_columns(rows: LogicalPlan, view: &ViewEntry) -> Result<LogicalPlan> {
    let columns = rows.schema().columns();
    let names: Vec<&String> = match &view.columns[..] {
        [] => columns.iter().map(|column| &column.name).collect(),
        listed if listed.len() == columns.len() => listed.iter().map(|(name, _)| name).collect(),
        listed => bail!(
            InvalidQuery,
            "{} lists {} columns, and its query gives {}. Make them agree.",
            view.name,
            listed.len(),
            columns.len()
        ),
    };
    for (index, name) in names.iter().enumerate() {
        if names[..index].iter().any(|other| same_name(other, name)) {
            bail!(InvalidQuery, "{} would have two columns named {name}. Rename one with AS.", view.name);
        }
    }
    let named = columns.iter().zip(names).map(|(column, name)| match column.name == *name {
        true => Expr::Column(column.clone()),
        false => Expr::Column(column.clone()).alias(name),
    });
    Ok(LogicalPlanBuilder::from(rows).project(named)?.build()?)
}
