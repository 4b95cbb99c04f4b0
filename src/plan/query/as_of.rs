//! `VERSION AS OF` and `TIMESTAMP AS OF`.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::physical_plan::collect;
use lakeshift_core::clock::{Millis, spell_in_full};
use lakeshift_core::delta::schema::reshape::{Matching, reshape};
use lakeshift_core::table::AsOf;
use sqlparser::ast::{self, TableVersion};

use crate::error::{Result, bail, error};
use crate::plan::Planner;
use crate::{spark, sql};

impl Planner<'_> {
    pub(crate) async fn as_of(&mut self, version: Option<TableVersion>) -> Result<Option<AsOf>> {
        match version {
            None => Ok(None),
            Some(TableVersion::VersionAsOf(number)) => match number.to_string().trim_matches('\'').parse() {
                Ok(version) => Ok(Some(AsOf::Version(version))),
                Err(_) => bail!(VersionNotFound, "{number} is not a version. DESCRIBE HISTORY lists them."),
            },
            Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time)) => {
                Ok(Some(AsOf::Time(self.time(time).await?)))
            }
            Some(other) => bail!(
                Unsupported,
                "lakeshift does not support {other}. Use VERSION AS OF or TIMESTAMP AS OF."
            ),
        }
    }

    /// Runs an expression, which may hold a subquery, for a time. One without a zone is in the session's.
    async fn time(&mut self, expression: ast::Expr) -> Result<Millis> {
        let invalid =
            error!(InvalidArgument, "{expression} is not a time. Write one like '2024-01-31 12:00:00'.");
        let zone = self.scope.settings().time_zone;
        self.evaluate(expression)
            .await?
            .and_then(|value| spark::instant_of(&value, zone))
            .map(millis)
            .ok_or(invalid)
    }

    /// The same, except that a whole number is a version.
    pub(crate) async fn version_or_time(&mut self, expression: ast::Expr) -> Result<AsOf> {
        let invalid = error!(
            InvalidArgument,
            "{expression} is neither a version nor a time like '2024-01-31 12:00:00'."
        );
        let zone = self.scope.settings().time_zone;
        let as_of = self.evaluate(expression).await?.and_then(|value| match value.data_type().is_integer() {
            true => {
                let version = reshape(&value, &DataType::UInt64, Matching::Name).ok()?;
                Some(AsOf::Version(version.as_primitive::<UInt64Type>().value(0)))
            }
            false => spark::instant_of(&value, zone).map(millis).map(AsOf::Time),
        });
        as_of.ok_or(invalid)
    }

    /// An array of the one value, unless it is null.
    async fn evaluate(&mut self, mut expression: ast::Expr) -> Result<Option<ArrayRef>> {
        // Here a zone may also follow the minutes, which a cast does not allow.
        if let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(text), .. }) =
            &mut expression
            && let Some(spelled) = spell_in_full(text)
        {
            *text = spelled;
        }
        let plan = self.query(sql::select(vec![expression], None)?).await?;
        let rows = collect(self.host.create_physical_plan(&plan).await?, self.host.task_ctx()).await?;
        let value = rows.iter().find(|batch| batch.num_rows() > 0).map(|batch| batch.column(0).clone());
        Ok(value.filter(|value| value.logical_null_count() == 0))
    }
}

fn millis(micros: i64) -> Millis {
    micros.div_euclid(1000)
}
