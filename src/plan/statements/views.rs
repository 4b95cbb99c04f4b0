//! `CREATE VIEW`, `ALTER VIEW` and `DROP VIEW`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{TableName, ViewEntry};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::target::CreateMode;
use uuid::Uuid;

use crate::error::{ErrorClass, Result, bail, error};
use crate::exec::{Request, Scope, Work};
use crate::plan::Planner;
use crate::plan::names::{Resolved, Sight};
use crate::sql::{Name, ViewAction};

#[derive(Debug, PartialEq)]
enum ViewRequest {
    Create {
        view: ViewEntry,
        if_not_exists: bool,
    },
    Redefine(ViewEntry),
    /// With the old name.
    Rename(TableName, ViewEntry),
    Drop(TableName, Option<ViewEntry>),
}

impl Planner<'_> {
    pub(crate) async fn view_statement(&mut self, name: Name, action: ViewAction) -> Result<LogicalPlan> {
        match (self.temporary_view(&name)?, action) {
            (_, ViewAction::CreateTemporary { replaces, columns, query }) => {
                self.create_temporary(&name, replaces, columns, query).await
            }
            (Some(_), ViewAction::Redefine { query }) => {
                self.create_temporary(&name, true, Vec::new(), query).await
            }
            (Some(view), ViewAction::Rename(to)) => self.rename_temporary(&view, &to),
            (Some(view), ViewAction::Drop { if_exists: _ }) => self.drop_temporary(&view),
            (_, action) => self.stored_view_statement(name, action).await,
        }
    }

    async fn stored_view_statement(&mut self, name: Name, action: ViewAction) -> Result<LogicalPlan> {
        let (full_name, existing) = match self.resolve(&name).await? {
            Resolved::View(view) => (view.name.clone(), Some(*view)),
            _ => (self.table_name(&name).await?, None),
        };
        let is_table = existing.is_none() && self.find_entry(&full_name).await?.is_some();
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
        let time_zone = self.scope.settings().time_zone;
        let request = match action {
            ViewAction::CreateTemporary { .. } => {
                bail!(Internal, "A temporary view was planned as a stored one.")
            }
            ViewAction::Drop { if_exists } => {
                if existing.is_none() && (is_table || !if_exists) {
                    return Err(missing());
                }
                ViewRequest::Drop(full_name, existing)
            }
            ViewAction::Rename(to) => {
                let view = existing.ok_or_else(missing)?;
                ViewRequest::Rename(full_name, ViewEntry { name: self.renaming(&name, &to).await?.1, ..view })
            }
            ViewAction::Redefine { query } => {
                let view = ViewEntry {
                    query,
                    context,
                    time_zone,
                    owner,
                    columns: Vec::new(),
                    ..existing.ok_or_else(missing)?
                };
                self.view_rows(&view, Sight::ToStore).await?;
                ViewRequest::Redefine(view)
            }
            ViewAction::Create { mode, columns, comment, query } => {
                let replaced = existing.filter(|_| mode == CreateMode::CreateOrReplace);
                let (id, created_at) = replaced.map_or_else(
                    || (Uuid::new_v4().to_string(), self.scope.warehouse.now()),
                    |old| (old.id, old.created_at),
                );
                let view = ViewEntry {
                    id,
                    name: full_name,
                    query,
                    context,
                    time_zone,
                    columns,
                    comment,
                    owner,
                    created_at,
                };
                self.view_rows(&view, Sight::ToStore).await?;
                ViewRequest::Create { view, if_not_exists: mode == CreateMode::IfNotExists }
            }
        };
        self.request(request)
    }
}

impl Request for ViewRequest {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Create { view, .. } => ("CreateView", view.name.to_string()),
            Self::Redefine(view) => ("AlterView", view.name.to_string()),
            Self::Rename(name, _) => ("RenameView", name.to_string()),
            Self::Drop(name, _) => ("DropView", name.to_string()),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let catalog = &scope.warehouse.catalog;
        match self {
            Self::Create { view, if_not_exists } => {
                Work::allowing(*if_not_exists, &[ErrorClass::TableAlreadyExists], catalog.put_view(view))
            }
            Self::Redefine(view) | Self::Rename(_, view) => Work::done(catalog.put_view(view)),
            Self::Drop(_, Some(view)) => Work::done(catalog.drop_view(view)),
            Self::Drop(_, None) => Work::done(async { Ok(()) }),
        }
    }
}
