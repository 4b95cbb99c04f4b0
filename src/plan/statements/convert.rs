//! `CONVERT TO DELTA`.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::copy::Tally;
use lakeshift_core::operations::RowStream;
use lakeshift_core::parquet_folder::ParquetFolder;

use crate::error::{Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::plan::names::Resolved;
use crate::sql::Convert;

/// With no folder, the name is a Delta table's already.
#[derive(Debug, PartialEq)]
struct ConvertToDelta(String, Option<ParquetFolder>);

row! {
    struct Converted { num_converted_files: u64, converted_files_size: u64 }
}

impl Planner<'_> {
    pub(crate) async fn convert(&mut self, convert: Convert) -> Result<LogicalPlan> {
        let Convert { name, partitioned_by, with_statistics } = convert;
        let folder =
            self.parquet_root(&name)?.map(|root| ParquetFolder { root, partitioned_by, with_statistics });
        // As in Spark, a Delta table is left as it is.
        if folder.is_none() {
            let Resolved::Delta(table) = self.resolve(&name).await? else {
                bail!(
                    Unsupported,
                    "CONVERT TO DELTA takes a folder of Parquet files, named as parquet.`path`."
                );
            };
            self.open(&table).await?;
        }
        self.request(ConvertToDelta(name.to_string(), folder))
    }
}

impl Request for ConvertToDelta {
    fn describe(&self) -> (&'static str, String) {
        ("ConvertToDelta", self.0.clone())
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        Work::row(async {
            let Tally { files, bytes } = match &self.1 {
                Some(folder) => scope.warehouse.convert(folder).await?,
                None => Tally::default(),
            };
            Ok(Converted { num_converted_files: files, converted_files_size: bytes })
        })
    }
}
