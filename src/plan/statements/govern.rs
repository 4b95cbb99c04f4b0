//! `GRANT`, `REVOKE`, `SHOW GRANTS`, `OWNER TO`, `PREDICTIVE OPTIMIZATION` and `ALTER METASTORE`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::catalog::{Part, Privilege, Securable, Window, same_principal};
use lakeshift_core::clock::{self, Millis};
use lakeshift_core::operations::RowStream;

use crate::error::{Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::sql::{Govern, Object};

#[derive(Debug, PartialEq)]
enum GovernRequest {
    Grant(Securable, String, Vec<Privilege>),
    Revoke(Securable, String, Vec<Privilege>),
    SetOptimization(Securable, Option<bool>),
    SetOwner(Securable, String),
    SetWindows(Vec<(Window, Millis)>),
}

row! {
    struct ShownGrant { Principal: String, ActionType: &'static str, ObjectType: &'static str, ObjectKey: String }
}

impl Planner<'_> {
    pub(crate) async fn govern(&mut self, object: Object, action: Govern) -> Result<LogicalPlan> {
        let on = self.securable(&object).await?;
        if let Govern::Grant { privileges, .. } | Govern::Revoke { privileges, .. } = &action {
            check_apply(privileges, &on)?;
        }
        self.request(match action {
            Govern::Grant { privileges, principal } => GovernRequest::Grant(on, principal, privileges),
            Govern::Revoke { privileges, principal } => GovernRequest::Revoke(on, principal, privileges),
            Govern::SetOptimization(_) if matches!(on, Securable::Table { is_view: true, .. }) => {
                bail!(
                    InvalidArgument,
                    "{} is a view, and has no files to optimize. Name its tables.",
                    on.name()
                )
            }
            Govern::SetOptimization(enabled) => GovernRequest::SetOptimization(on, enabled),
            Govern::SetOwner(owner) => GovernRequest::SetOwner(on, owner),
            Govern::ShowGrants { principal } => {
                let directory = self.excerpt(Part::about(&on)).await?;
                let mut grants = directory.grants_shown(self.principal(), &on);
                grants.retain(|(grant, _)| {
                    principal.iter().all(|wanted| same_principal(wanted, &grant.principal))
                });
                let rows = grants.into_iter().map(|(grant, level)| ShownGrant {
                    Principal: grant.principal.clone(),
                    ActionType: grant.privilege.name(),
                    ObjectType: level.kind(),
                    ObjectKey: level.name(),
                });
                return self.answer("ShowGrants", &on, rows);
            }
        })
    }

    pub(crate) fn set_windows(&self, windows: Vec<(Window, Millis)>) -> Result<LogicalPlan> {
        self.request(GovernRequest::SetWindows(windows))
    }
}

impl Request for GovernRequest {
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Grant(on, to, privileges) => ("Grant", format!("{} on {on} to {to}", list(privileges))),
            Self::Revoke(on, from, privileges) => {
                ("Revoke", format!("{} on {on} from {from}", list(privileges)))
            }
            Self::SetOptimization(on, _) => ("SetPredictiveOptimization", on.to_string()),
            Self::SetOwner(on, owner) => ("SetOwner", format!("{on} to {owner}")),
            Self::SetWindows(windows) => {
                let each = windows
                    .iter()
                    .map(|(window, span)| format!("{}={}", window.name(), clock::display_span(*span)));
                ("AlterMetastore", Vec::from_iter(each).join(", "))
            }
        }
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let catalog = &scope.warehouse.catalog;
        match self {
            Self::Grant(on, to, privileges) => Work::done(catalog.grant(on, to, privileges)),
            Self::Revoke(on, from, privileges) => Work::done(catalog.revoke(on, from, privileges)),
            Self::SetOptimization(on, enabled) => Work::done(catalog.set_optimization(on, *enabled)),
            Self::SetOwner(on, owner) => Work::done(catalog.set_owner(on, owner)),
            Self::SetWindows(windows) => Work::done(catalog.set_windows(windows)),
        }
    }
}

fn list(privileges: &[Privilege]) -> String {
    Vec::from_iter(privileges.iter().map(|one| one.name())).join(", ")
}

fn check_apply(privileges: &[Privilege], on: &Securable) -> Result<()> {
    if let Some(misplaced) = privileges.iter().find(|privilege| !privilege.applies_to(on)) {
        let fitting: Vec<_> = Privilege::EACH.into_iter().filter(|one| one.applies_to(on)).collect();
        bail!(
            InvalidArgument,
            "{} is no privilege on {on}. That takes {}.",
            misplaced.name(),
            list(&fitting)
        );
    }
    Ok(())
}
