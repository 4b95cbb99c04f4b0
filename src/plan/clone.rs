//! `CLONE` of a table, `DETACH`, `CONVERT TO DELTA` and `LIKE`.

use arrow::datatypes::DataType::{self, Int64};
use datafusion::logical_expr::LogicalPlan;
use serde_json::{Value, json};

use super::forecast::dry_run;
use super::names::Resolved;
use super::{Command, Planner};
use crate::copy::Tally;
use crate::delta::ParquetFolder;
use crate::error::{ErrorClass, Result, bail};
use crate::sql::{CloneTable, Convert, CreateLike, Name, TableSource};
use crate::warehouse::clone::{CloneMetrics, CloneRequest, CloneSource, Depth, DetachMetrics};

pub(super) const METRICS: [(&str, DataType); 6] = [
    ("source_table_size", Int64),
    ("source_num_of_files", Int64),
    ("num_removed_files", Int64),
    ("num_copied_files", Int64),
    ("removed_files_size", Int64),
    ("copied_files_size", Int64),
];

pub(super) fn metric_cells(CloneMetrics { source, removed, copied, .. }: CloneMetrics) -> [Value; 6] {
    [source.bytes, source.files, removed.files, copied.files, removed.bytes, copied.bytes].map(Value::from)
}

impl Planner<'_> {
    pub(super) async fn clone_table(&mut self, clone: CloneTable) -> Result<LogicalPlan> {
        let (is_dry_run, request, warehouse) =
            (clone.dry_run, self.clone_request(clone).await?, self.warehouse());
        let CloneRequest { source, target, depth, with_history, .. } = &request;
        let history = if *with_history { ", with history" } else { "" };
        let details =
            format!("{} from {source}, depth={depth:?}, mode={:?}{history}", target.table, target.mode);
        if is_dry_run {
            return dry_run(details, async move { Ok(vec![warehouse.forecast_clone(&request).await?]) });
        }
        let mut columns = METRICS.to_vec();
        if *with_history {
            columns.extend([("num_copied_commits", Int64), ("version", Int64)]);
        }
        let row = |metrics: CloneMetrics| -> Value {
            metric_cells(metrics)
                .into_iter()
                .chain([metrics.commits.into(), metrics.source_version.into()])
                .collect()
        };
        let work = async move { Ok(warehouse.clone_table(&request).await?.map(row).into_iter().collect()) };
        Command::new("CloneTable", details, &columns, work).plan(None)
    }

    pub(super) async fn clone_request(&mut self, clone: CloneTable) -> Result<CloneRequest> {
        let CloneTable {
            mode,
            name,
            depth,
            source,
            partitioned_by,
            with_history,
            location,
            properties,
            dry_run: _,
        } = clone;
        let target = self.target(&name, location, mode, ErrorClass::CloneAmbiguousTarget).await?;
        if with_history && (depth == Depth::Shallow || !properties.is_empty()) {
            bail!(
                Unsupported,
                "WITH HISTORY makes an exact and independent replica, so it cannot be SHALLOW or take TBLPROPERTIES. Choose one or the other."
            );
        }
        let TableSource { name: source, version } = source;
        let source = match (self.parquet_root(&source)?, self.resolve(&source).await?) {
            (Some(_), _) if with_history || version.is_some() => {
                bail!(
                    CloneUnsupportedSource,
                    "{source} has no versions, so it can be cloned only as it is now."
                )
            }
            (Some(root), _) => {
                CloneSource::Parquet(ParquetFolder { root, partitioned_by, with_statistics: true })
            }
            (None, Resolved::Delta(_)) if !partitioned_by.is_empty() => {
                bail!(
                    Unsupported,
                    "A clone of a Delta table keeps its partition columns. For others, use CREATE TABLE … PARTITIONED BY … AS SELECT."
                )
            }
            (None, Resolved::Delta(table)) => CloneSource::Delta(table, self.as_of(version).await?),
            (None, _) => bail!(
                CloneUnsupportedSource,
                "{source} is not a Delta table or a Parquet folder, so it cannot be cloned. Use CREATE TABLE … AS SELECT."
            ),
        };
        let resolved_source = match &source {
            CloneSource::Delta(table, _) => self.entry_if_any(table).await?,
            CloneSource::Parquet(_) => None,
        };
        Ok(CloneRequest { source, resolved_source, target, depth, with_history, properties })
    }

    pub(super) async fn detach(&mut self, name: &Name) -> Result<LogicalPlan> {
        let (table, warehouse) = (self.open(&self.delta_ref(name).await?).await?, self.warehouse());
        let columns =
            [("num_detached_files", Int64), ("num_copied_files", Int64), ("copied_files_size", Int64)];
        Command::new("Detach", table.to_string(), &columns, async move {
            let DetachMetrics { detached, copied } = warehouse.detach(table).await?;
            Ok(vec![json!([detached, copied.files, copied.bytes])])
        })
        .plan(None)
    }

    pub(super) async fn convert(
        &mut self,
        Convert { name, partitioned_by, with_statistics }: Convert,
    ) -> Result<LogicalPlan> {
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
        let warehouse = self.warehouse();
        Command::new(
            "ConvertToDelta",
            name,
            &[("num_converted_files", Int64), ("converted_files_size", Int64)],
            async move {
                let Tally { files, bytes } = match folder {
                    Some(folder) => warehouse.convert(&folder).await?,
                    None => Tally::default(),
                };
                Ok(vec![json!([files, bytes])])
            },
        )
        .plan(None)
    }

    pub(super) async fn create_like(&mut self, like: CreateLike) -> Result<LogicalPlan> {
        let CreateLike { mode, name, source, location, properties } = like;
        let target = self.target(&name, location, mode, ErrorClass::InvalidLocation).await?;
        let source = self.open(&self.delta_ref(&source).await?).await?;
        let (warehouse, details) =
            (self.warehouse(), format!("{} like {source}, mode={mode:?}", target.table));
        let work =
            async move { warehouse.create_like(&target, &source, &properties).await.map(|()| Vec::new()) };
        Command::new("CreateTableLike", details, &[], work).plan(None)
    }
}
