//! `CONVERT TO DELTA`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::import::ImportSource;
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::convert::ConvertMetrics;

use super::clone::partitioned;
use crate::error::{Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::plan::names::Resolved;
use crate::sql::Convert;

/// With no source, the name is a Delta table's already.
#[derive(Debug, PartialEq)]
struct ConvertToDelta(String, Option<ImportSource>);

row! {
    struct Converted { num_converted_files: u64, converted_files_size: u64, num_rewritten_files: u64 }
}

impl Planner<'_> {
    pub(crate) async fn convert(&mut self, convert: Convert) -> Result<LogicalPlan> {
        let Convert { name, partitioned_by, with_statistics } = convert;
        let mut source =
            self.import_source(&name)?.map(|source| partitioned(source, partitioned_by)).transpose()?;
        match &mut source {
            Some(ImportSource::Parquet(folder)) => folder.with_statistics = with_statistics,
            Some(ImportSource::Iceberg(_)) if !with_statistics => {
                bail!(
                    Unsupported,
                    "An Iceberg table's statistics come from its manifests, at no cost. Leave out NO STATISTICS."
                )
            }
            _ => {}
        }
        // As in Spark, a Delta table is left as it is.
        if source.is_none() {
            let Resolved::Delta(table) = self.resolve(&name).await? else {
                bail!(Unsupported, "CONVERT TO DELTA takes parquet.`path` or iceberg.`path`.");
            };
            self.open(&table).await?;
        }
        self.request(ConvertToDelta(name.to_string(), source))
    }
}

impl Request for ConvertToDelta {
    fn describe(&self) -> (&'static str, String) {
        ("ConvertToDelta", self.0.clone())
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        Work::row(async {
            let ConvertMetrics { converted, rewritten } = match &self.1 {
                Some(source) => Box::pin(scope.warehouse.convert(source)).await?,
                None => ConvertMetrics::default(),
            };
            Ok(Converted {
                num_converted_files: converted.files,
                converted_files_size: converted.bytes,
                num_rewritten_files: rewritten,
            })
        })
    }
}
