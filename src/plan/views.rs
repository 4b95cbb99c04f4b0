//! Stored views: their statements, and the plan of a view's query.

use std::sync::atomic::Ordering;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use futures::FutureExt;
use futures::future::BoxFuture;
use uuid::Uuid;

use super::names::Resolved;
use super::node::allowing;
use super::query::qualifier;
use super::{Command, Planner};
use crate::catalog::{TableName, ViewEntry, same_principal};
use crate::delta::schema::same_name;
use crate::error::{ErrorClass, Result, bail, error};
use crate::sql::{Name, ViewAction};
use crate::table::TableRef;
use crate::warehouse::site::CreateMode;

const DEEPEST_NESTING: usize = 32;
/// Views that each read the next one twice would otherwise take for ever to plan.
const MOST_USES: usize = 1000;

impl Planner<'_> {
    pub(super) async fn view_statement(&mut self, name: Name, action: ViewAction) -> Result<LogicalPlan> {
        let (full_name, existing) = match self.resolve(&name).await? {
            Resolved::View(view) => (view.name.clone(), Some(*view)),
            _ => (self.table_name(&name).await?, None),
        };
        let lake = self.warehouse().lake;
        let is_table = existing.is_none() && lake.catalog.table(&full_name).await?.is_some();
        let missing = || match is_table {
            true => {
                error!(InvalidArgument, "{full_name} is a table, not a view. Use DROP TABLE or ALTER TABLE.")
            }
            false => {
                error!(TableNotFound, "There is no view {full_name}. SHOW VIEWS lists the views of a schema.")
            }
        };
        // Whoever writes the query becomes the owner, since it runs with the owner's rights.
        let (owner, context) = (self.principal().to_owned(), self.current_schema());
        let (node, view, if_not_exists) = match action {
            ViewAction::Drop { if_exists } => {
                if existing.is_none() && (is_table || !if_exists) {
                    return Err(missing());
                }
                let work = async move {
                    if let Some(view) = existing {
                        lake.catalog.drop_view(&view).await?;
                    }
                    Ok(Vec::new())
                };
                return Command::new("DropView", full_name, &[], work).plan(None);
            }
            ViewAction::Rename(to) => {
                let view = existing.ok_or_else(missing)?;
                ("RenameView", ViewEntry { name: self.renaming(&name, &to).await?.1, ..view }, false)
            }
            ViewAction::Redefine { query } => {
                let view =
                    ViewEntry { query, context, owner, columns: Vec::new(), ..existing.ok_or_else(missing)? };
                self.view_rows(&view).await?;
                ("AlterView", view, false)
            }
            ViewAction::Create { mode, columns, comment, query } => {
                let replaced = existing.filter(|_| mode == CreateMode::CreateOrReplace);
                let (id, created_at) = replaced
                    .map_or_else(|| (Uuid::new_v4().to_string(), lake.now()), |old| (old.id, old.created_at));
                let view = ViewEntry {
                    id,
                    name: full_name.clone(),
                    query,
                    context,
                    columns,
                    comment,
                    owner,
                    created_at,
                };
                self.view_rows(&view).await?;
                ("CreateView", view, mode == CreateMode::IfNotExists)
            }
        };
        Command::new(node, full_name, &[], async move {
            allowing(lake.catalog.put_view(&view).await, if_not_exists, &[ErrorClass::TableAlreadyExists])
        })
        .plan(None)
    }

    /// A view as a table in a query.
    pub(super) async fn scan_view(&mut self, view: &ViewEntry) -> Result<LogicalPlan> {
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
    pub(super) fn view_rows<'s>(&'s mut self, view: &'s ViewEntry) -> BoxFuture<'s, Result<LogicalPlan>> {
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
    if let Some((_, twice)) = names
        .iter()
        .enumerate()
        .find(|(index, name)| names[..*index].iter().any(|other| same_name(other, name)))
    {
        bail!(InvalidQuery, "{} would have two columns named {twice}. Rename one with AS.", view.name);
    }
    let named: Vec<_> = columns
        .iter()
        .zip(names)
        .map(|(column, name)| match column.name == *name {
            true => Expr::Column(column.clone()),
            false => Expr::Column(column.clone()).alias(name),
        })
        .collect();
    Ok(LogicalPlanBuilder::from(rows).project(named)?.build()?)
}
