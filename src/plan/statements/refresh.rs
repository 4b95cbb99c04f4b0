//! `REFRESH TABLE`. Each statement reads the log anew, so all that is left to do is to find the table.

use datafusion::logical_expr::LogicalPlan;

use crate::error::Result;
use crate::exec::{Answer, batch};
use crate::plan::Planner;
use crate::plan::names::Resolved;
use crate::sql::Name;

impl Planner<'_> {
    pub(crate) async fn refresh(&mut self, name: Name) -> Result<LogicalPlan> {
        if let Resolved::Delta(_) | Resolved::OtherFormat(_) | Resolved::Foreign(_, _) =
            self.resolve(&name).await?
        {
            self.table(&name).await?;
        }
        let rows = batch::<()>([])?;
        self.request(Answer { name: "RefreshTable", subject: name.to_string(), rows, keeps_names: false })
    }
}
