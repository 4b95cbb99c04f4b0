//! `CREATE TEMPORARY VIEW`, and `ALTER VIEW` and `DROP VIEW` of one.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::quote;
use lakeshift_core::error as core;
use lakeshift_core::operations::RowStream;
use uuid::Uuid;

use crate::error::{Result, bail};
use crate::exec::{Request, Scope, TemporaryView, ViewRows, Work};
use crate::plan::Planner;
use crate::plan::query::scan_as;
use crate::sql::Name;

#[derive(Debug, PartialEq)]
enum TemporaryRequest {
    Create {
        view: Arc<TemporaryView>,
        replaces: bool,
    },
    /// With the old name.
    Rename(String, Arc<TemporaryView>),
    Drop(String),
}

impl Planner<'_> {
    pub(crate) async fn create_temporary(
        &mut self,
        name: &Name,
        replaces: bool,
        columns: Vec<(String, Option<String>)>,
        query: String,
    ) -> Result<LogicalPlan> {
        let view =
            Arc::new(TemporaryView { name: short_name(name)?, columns, rows: self.scope.capture(query) });
        if !replaces && self.scope.temporary_views().contains_key(&view.name) {
            return Err(name_taken(&view.name).into());
        }
        self.temporary_rows(&view).await?;
        self.request(TemporaryRequest::Create { view, replaces })
    }

    /// Makes or replaces a temporary view of a table that the application has.
    pub(crate) async fn give_temporary(&mut self, name: &Name, table: Arc<dyn TableProvider>) -> Result<()> {
        let name = short_name(name)?;
        let scan = scan_as(&format!("{name} {}", Uuid::new_v4()), table, TableReference::bare(&*name))?;
        let view = Arc::new(TemporaryView { name, columns: Vec::new(), rows: ViewRows::Given(scan.into()) });
        self.temporary_rows(&view).await?;
        self.scope.temporary_views().insert(view.name.clone(), view);
        Ok(())
    }

    pub(crate) fn rename_temporary(&self, view: &TemporaryView, to: &Name) -> Result<LogicalPlan> {
        let renamed = TemporaryView { name: short_name(to)?, ..view.clone() };
        self.request(TemporaryRequest::Rename(view.name.clone(), renamed.into()))
    }

    pub(crate) fn drop_temporary(&self, view: &TemporaryView) -> Result<LogicalPlan> {
        self.request(TemporaryRequest::Drop(view.name.clone()))
    }
}

fn short_name(name: &Name) -> Result<String> {
    match &name.0[..] {
        [only] => Ok(only.to_lowercase()),
        _ => bail!(
            InvalidArgument,
            "A temporary view is in no schema, so its name has one part, unlike {name}."
        ),
    }
}

fn name_taken(name: &str) -> core::Error {
    core::ErrorClass::TableAlreadyExists.error(format_args!(
        "There is a temporary view {} already. Use CREATE OR REPLACE, or drop it first.",
        quote(name)
    ))
}

impl Request for TemporaryRequest {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Create { view, .. } => ("CreateTemporaryView", quote(&view.name)),
            Self::Rename(name, _) => ("RenameTemporaryView", quote(name)),
            Self::Drop(name) => ("DropTemporaryView", quote(name)),
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        Work::done(async move {
            let mut views = scope.temporary_views();
            match self {
                Self::Create { view, replaces: false } | Self::Rename(_, view)
                    if views.contains_key(&view.name) =>
                {
                    return Err(name_taken(&view.name));
                }
                Self::Create { view, .. } => views.insert(view.name.clone(), view.clone()),
                Self::Rename(name, view) => {
                    views.remove(name).and(views.insert(view.name.clone(), view.clone()))
                }
                Self::Drop(name) => views.remove(name),
            };
            Ok(())
        })
    }

    fn keeps_names(&self) -> bool {
        true
    }
}
