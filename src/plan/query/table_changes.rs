//! `table_changes('t', from [, to])`.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::delta::Access;
use lakeshift_core::table::AsOf;
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Value, ValueWithSpan};

use super::scan_as;
use crate::error::{Result, bail};
use crate::plan::Planner;
use crate::provider::DeltaTable;
use crate::sql;

impl Planner<'_> {
    pub(crate) async fn table_changes(&mut self, arguments: Vec<FunctionArg>) -> Result<LogicalPlan> {
        let plain = |argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => Some(expression),
            _ => None,
        };
        let arguments: Vec<_> = arguments.into_iter().map(plain).collect::<Option<_>>().unwrap_or_default();
        let [Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(name), .. }), from, to @ ..] =
            &arguments[..]
        else {
            bail!(InvalidArgument, "Write table_changes('table', from) or table_changes('table', from, to).");
        };
        if to.len() > 1 {
            bail!(
                InvalidArgument,
                "table_changes takes a table, a first version or time, and at most a last one."
            );
        }
        let name = sql::parse_name(name)?;
        self.may_read(&name).await?;
        let table = self.table(&name).await?;
        let to = match to.first() {
            Some(to) => Some(self.version_or_time(to.clone()).await?),
            None => None,
        };
        let last = table.as_of(to, Access::Read).await?;
        let first = match self.version_or_time(from.clone()).await? {
            AsOf::Version(version) => version,
            AsOf::Time(time) => table.snapshot.version_since(time).await?,
        };
        if first > last.version {
            bail!(
                VersionNotFound,
                "The changes of {table} would start at version {first}, after their end at {}.",
                last.version
            );
        }
        let files = last.changes_since(first).await?;
        let identity = format!("changes of {table} from {first} to {}", last.version);
        self.queried.extend(to.is_none().then_some(table));
        scan_as(&identity, Arc::new(DeltaTable::changes(last, files)?), "table_changes".into())
    }
}
