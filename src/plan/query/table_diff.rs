//! `table_diff('old', 'new' [, 'key, …'])`.

use std::sync::atomic::Ordering;

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::delta::schema::same_name;
use lakeshift_core::delta::{Access, Snapshot};
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Value, ValueWithSpan};

use super::scan_as;
use crate::error::{Result, bail, error};
use crate::plan::Planner;
use crate::provider::diff_table;
use crate::sql::{self, TableSource};

impl Planner<'_> {
    pub(crate) async fn table_diff(&mut self, arguments: Vec<FunctionArg>) -> Result<LogicalPlan> {
        let text = |argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(ValueWithSpan {
                value: Value::SingleQuotedString(text),
                ..
            }))) => Some(text),
            _ => None,
        };
        let arguments: Vec<_> = arguments.into_iter().map(text).collect::<Option<_>>().unwrap_or_default();
        let unfit = |text: &str, wanted: &str| {
            error!(InvalidArgument, "In place of {text:?}, table_diff takes {wanted}.")
        };
        let (old, new, keys) = match &arguments[..] {
            [old, new] => (old, new, Vec::new()),
            [old, new, keys] => (
                old,
                new,
                sql::parse_columns(keys).map_err(|_| unfit(keys, "columns with commas between them"))?,
            ),
            _ => bail!(
                InvalidArgument,
                "Write table_diff('table', 'table') or table_diff('table', 'table', 'key, …')."
            ),
        };
        let [old, new] = [old, new].map(|side| {
            sql::parse_source(side).map_err(|_| unfit(side, "a table, perhaps with its version"))
        });
        let (old, new) = (self.side(old?).await?, self.side(new?).await?);
        let diff = Box::pin(self.scope.warehouse.diff_rows([&old, &new], &keys)).await?;
        if let Some((label, columns)) = diff.schema().fields().split_last()
            && columns.iter().any(|column| same_name(column.name(), label.name()))
        {
            bail!(
                Unsupported,
                "table_diff needs the column name {} for itself. Rename that column in a shallow clone.",
                label.name()
            );
        }
        let number = self.shared.materialized.fetch_add(1, Ordering::Relaxed);
        scan_as(&format!("diff {number} of {} files", diff.files()), diff_table(diff)?, "table_diff".into())
    }

    /// One of the two tables of a diff.
    pub(crate) async fn side(&mut self, TableSource { name, version }: TableSource) -> Result<Snapshot> {
        self.may_read(&name).await?;
        let (table, as_of) = (self.table(&name).await?, self.as_of(version).await?);
        let snapshot = table.as_of(as_of, Access::Read).await?;
        self.queried.extend(as_of.is_none().then_some(table));
        Ok(snapshot)
    }
}
