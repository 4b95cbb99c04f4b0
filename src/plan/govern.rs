//! `GRANT`, `REVOKE`, `SHOW GRANTS`, `OWNER TO`, `PREDICTIVE OPTIMIZATION` and `ALTER METASTORE`.

use arrow::datatypes::DataType::Utf8;
use datafusion::logical_expr::LogicalPlan;
use serde_json::json;

use super::{Command, Planner};
use crate::catalog::{Privilege, Securable, Window, same_principal};
use crate::clock::{self, Millis};
use crate::error::{Result, bail};
use crate::sql::{Govern, Object};

impl Planner<'_> {
    pub(super) async fn govern(&mut self, object: Object, action: Govern) -> Result<LogicalPlan> {
        let (on, lake) = (self.securable(&object).await?, self.warehouse().lake);
        let done = |result: Result<()>| result.map(|()| Vec::new());
        match action {
            Govern::Grant { privileges, principal } => Command::new(
                "Grant",
                format!("{} on {on} to {principal}", list(&privileges, &on)?),
                &[],
                async move { done(lake.catalog.grant(&on, &principal, &privileges).await) },
            ),
            Govern::Revoke { privileges, principal } => Command::new(
                "Revoke",
                format!("{} on {on} from {principal}", list(&privileges, &on)?),
                &[],
                async move { done(lake.catalog.revoke(&on, &principal, &privileges).await) },
            ),
            Govern::SetOptimization(_) if matches!(on, Securable::Table { is_view: true, .. }) => {
                bail!(
                    InvalidArgument,
                    "{} is a view, and has no files to optimize. Name its tables.",
                    on.name()
                )
            }
            Govern::SetOptimization(enabled) => {
                Command::new("SetPredictiveOptimization", on.to_string(), &[], async move {
                    done(lake.catalog.set_optimization(&on, enabled).await)
                })
            }
            Govern::SetOwner(owner) => {
                Command::new("SetOwner", format!("{on} to {owner}"), &[], async move {
                    done(lake.catalog.set_owner(&on, &owner).await)
                })
            }
            Govern::ShowGrants { principal } => {
                let directory = self.directory().await?;
                let grants = directory.grants_shown(self.principal(), &on).into_iter();
                let rows = grants
                    .filter(|(grant, _)| {
                        principal.as_ref().is_none_or(|wanted| same_principal(wanted, &grant.principal))
                    })
                    .map(|(grant, level)| {
                        json!([grant.principal, grant.privilege.name(), level.kind(), level.name()])
                    })
                    .collect();
                let columns = ["Principal", "ActionType", "ObjectType", "ObjectKey"].map(|name| (name, Utf8));
                Command::new("ShowGrants", on, &columns, async { Ok(rows) })
            }
        }
        .plan(None)
    }

    pub(super) fn set_windows(&self, windows: Vec<(Window, Millis)>) -> Result<LogicalPlan> {
        let details: Vec<_> = windows
            .iter()
            .map(|(window, span)| format!("{}={}", window.name(), clock::display_span(*span)))
            .collect();
        let lake = self.warehouse().lake;
        let work = async move { lake.catalog.set_windows(&windows).await.map(|()| Vec::new()) };
        Command::new("AlterMetastore", details.join(", "), &[], work).plan(None)
    }
}

/// The privileges' names, provided that each means something for `on`.
fn list(privileges: &[Privilege], on: &Securable) -> Result<String> {
    if let Some(misplaced) = privileges.iter().find(|privilege| !privilege.applies_to(on)) {
        let fitting: Vec<_> = Privilege::EACH
            .into_iter()
            .filter(|privilege| privilege.applies_to(on))
            .map(Privilege::name)
            .collect();
        bail!(
            InvalidArgument,
            "{} is no privilege on {on}. That takes {}.",
            misplaced.name(),
            fitting.join(", ")
        );
    }
    Ok(privileges.iter().map(|privilege| privilege.name()).collect::<Vec<_>>().join(", "))
}
