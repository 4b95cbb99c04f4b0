//! A stored or a temporary view as a table in a query.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use futures::FutureExt;
use futures::future::BoxFuture;
use lakeshift_core::catalog::{ViewEntry, quote, same_principal};
use lakeshift_core::delta::schema::same_name;
use lakeshift_core::storage::Routes;
use lakeshift_core::table::TableRef;

use crate::error::{Error, ErrorClass, Result, bail};
use crate::exec::{Scope, TemporaryView, ViewRows};
use crate::plan::Planner;
use crate::plan::column_facts::ColumnFacts;
use crate::plan::names::Sight;
use crate::plan::query::qualifier;

const DEEPEST_NESTING: usize = 32;
/// Views that each read the next one twice would otherwise take for ever to plan.
const MOST_USES: usize = 1000;

impl Planner<'_> {
    pub(crate) async fn view_columns(&mut self, view: &ViewEntry) -> Result<Vec<ColumnFacts>> {
        let rows = self.scan_view(view).await?;
        self.column_facts(rows, &view.columns)
    }

    pub(crate) async fn temporary_columns(&mut self, view: &Arc<TemporaryView>) -> Result<Vec<ColumnFacts>> {
        let rows = self.scan_temporary(view).await?;
        self.column_facts(rows, &view.columns)
    }

    fn column_facts(
        &self,
        rows: LogicalPlan,
        listed: &[(String, Option<String>)],
    ) -> Result<Vec<ColumnFacts>> {
        let mut columns = ColumnFacts::of_result(self.analyzed(rows)?.schema().as_arrow());
        for (column, (_, comment)) in columns.iter_mut().zip(listed) {
            column.comment.clone_from(comment);
        }
        Ok(columns)
    }

    /// A view as a table in a query.
    pub(crate) async fn scan_view(&mut self, view: &ViewEntry) -> Result<LogicalPlan> {
        let rows = self.view_rows(view, Sight::Stored).await.map_err(|error| match error.class() {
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

    pub(crate) async fn scan_temporary(&mut self, view: &Arc<TemporaryView>) -> Result<LogicalPlan> {
        let rows = self.temporary_rows(view).await.map_err(|error| match error.class() {
            ErrorClass::RecursiveView | ErrorClass::LimitExceeded => error,
            _ => error.note(format_args!("That is in the temporary view {}.", quote(&view.name))),
        })?;
        Ok(LogicalPlanBuilder::from(rows).alias(TableReference::bare(&*view.name))?.build()?)
    }

    /// Plans a view's query as its owner would have where the view was made.
    pub(in crate::plan) async fn view_rows(&mut self, view: &ViewEntry, sight: Sight) -> Result<LogicalPlan> {
        self.check_nesting(self.within.iter().map(|outer| outer.name.to_string()), view.name.to_string())?;
        let within = self.within.iter().chain([view]).cloned().collect();
        let mut scope = self.scope.for_view(&view.context, view.time_zone);
        let (storage, all) = (&scope.warehouse.storage, scope.warehouse.storage.routes().all.clone());
        if !all.is_empty() {
            let guard = Box::pin(self.guard(&view.owner, &all)).await?;
            scope.warehouse.storage = storage.with_routes(Routes { all, guard }).into();
        }
        let rows = self.inner_query(scope, &view.query, within, sight).await?;
        name_columns(rows, &view.name, &view.columns)
    }

    /// Plans a temporary view's query with the user's rights, in the session as it was when the view was made.
    pub(crate) async fn temporary_rows(&mut self, view: &Arc<TemporaryView>) -> Result<LogicalPlan> {
        let outer = if let Sight::Temporary(views) = &self.sight { &views[..] } else { &[] };
        self.check_nesting(outer.iter().map(|outer| quote(&outer.name)), quote(&view.name))?;
        let sight = Sight::Temporary(outer.iter().chain([view]).cloned().collect());
        let rows = match &view.rows {
            ViewRows::Query(query) => {
                let scope = self.scope.for_view(&query.schema, query.time_zone);
                self.inner_query(scope, &query.text, Vec::new(), sight).await?
            }
            ViewRows::Given(scan) => scan.as_ref().clone(),
        };
        name_columns(rows, &quote(&view.name), &view.columns)
    }

    fn inner_query<'s>(
        &'s mut self,
        scope: Scope,
        text: &'s str,
        within: Vec<ViewEntry>,
        sight: Sight,
    ) -> BoxFuture<'s, Result<LogicalPlan>> {
        async move {
            let scope = Arc::new(scope);
            let mut inner = Planner::new(self.host, &scope, text);
            (inner.within, inner.sight) = (within, sight);
            (inner.shared, inner.tables) = (self.shared.clone(), std::mem::take(&mut self.tables));
            let planned = inner.text_to_plan().await;
            self.tables = inner.tables;
            self.queried.append(&mut inner.queried);
            planned.map_err(Error::without_position)
        }
        .boxed()
    }

    /// `outer` has the names of the views that are being planned already.
    fn check_nesting(&self, outer: impl Iterator<Item = String>, name: String) -> Result<()> {
        let outer: Vec<_> = outer.collect();
        if let Some(start) = outer.iter().position(|outer| *outer == name) {
            bail!(
                RecursiveView,
                "The view {name} would read itself: {} -> {name}. Replace one of these views.",
                outer[start..].join(" -> ")
            );
        }
        if outer.len() == DEEPEST_NESTING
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

fn name_columns(
    rows: LogicalPlan,
    view: &dyn Display,
    listed: &[(String, Option<String>)],
) -> Result<LogicalPlan> {
    let columns = rows.schema().columns();
    let names: Vec<&String> = match listed {
        [] => columns.iter().map(|column| &column.name).collect(),
        listed if listed.len() == columns.len() => listed.iter().map(|(name, _)| name).collect(),
        listed => bail!(
            InvalidQuery,
            "{view} lists {} columns, and its query gives {}. Make them agree.",
            listed.len(),
            columns.len()
        ),
    };
    for (index, name) in names.iter().enumerate() {
        if names[..index].iter().any(|other| same_name(other, name)) {
            bail!(InvalidQuery, "{view} would have two columns named {name}. Rename one with AS.");
        }
    }
    let named = columns.iter().zip(names).map(|(column, name)| match column.name == *name {
        true => Expr::Column(column.clone()),
        false => Expr::Column(column.clone()).alias(name),
    });
    Ok(LogicalPlanBuilder::from(rows).project(named)?.build()?)
}
