//! `CLONE` of a table.

use datafusion::logical_expr::LogicalPlan;
use lakeshift_core::delta::schema::StructField;
use lakeshift_core::foreign::Format;
use lakeshift_core::import::{IcebergTable, ImportSource, ParquetFolder};
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::clone::{CloneMetrics, CloneRequest, CloneSource, Depth};
use lakeshift_core::operations::target::CreateMode;
use lakeshift_core::storage::Location;

use super::dry_run::{DryRun, Step};
use crate::error::{ErrorClass, Result, bail};
use crate::exec::{Request, Scope, Work, row};
use crate::plan::Planner;
use crate::plan::names::{Resolved, not_delta};
use crate::sql::{CloneTable, TableSource, parse_partitions};

row! {
    pub(super) struct Cloned {
        source_table_size: u64, source_num_of_files: u64,
        num_removed_files: u64, num_copied_files: u64,
        removed_files_size: u64, copied_files_size: u64,
    }
    struct Imported { clone: Cloned, num_rewritten_files: u64 }
    struct Replicated {
        clone: Cloned, num_copied_commits: u64, version: u64,
        missing_versions: Option<String>, set_aside_location: Option<Location>, message: Option<String>,
    }
}

impl From<&CloneMetrics> for Cloned {
    fn from(CloneMetrics { source, removed, copied, .. }: &CloneMetrics) -> Self {
        Self {
            source_table_size: source.bytes,
            source_num_of_files: source.files,
            num_removed_files: removed.files,
            num_copied_files: copied.files,
            removed_files_size: removed.bytes,
            copied_files_size: copied.bytes,
        }
    }
}

impl Planner<'_> {
    pub(crate) async fn clone_table(&mut self, clone: CloneTable) -> Result<LogicalPlan> {
        match (clone.dry_run, self.clone_request(clone).await?) {
            (true, request) => {
                self.request(DryRun { details: request.describe().1, of: vec![Step::Clone(request.into())] })
            }
            (false, request) => self.request(request),
        }
    }

    pub(crate) async fn clone_request(&mut self, clone: CloneTable) -> Result<CloneRequest> {
        let CloneTable { target, depth, source, partitioned_by, with_history, force, properties, dry_run: _ } =
            clone;
        let target = self.target(target, ErrorClass::CloneAmbiguousTarget).await?;
        if with_history && (depth == Depth::Shallow || !properties.is_empty()) {
            bail!(
                Unsupported,
                "WITH HISTORY makes an exact and independent replica, so it cannot be SHALLOW or take TBLPROPERTIES. Choose one or the other."
            );
        }
        if force && !matches!(target.mode, CreateMode::Replace | CreateMode::CreateOrReplace) {
            bail!(Syntax, "FORCE is for REPLACE. No other clone of a table has commits to discard.");
        }
        let TableSource { name: source, version } = source;
        let source = match (self.import_source(&source)?, self.resolve(&source).await?) {
            (Some(_), _) | (_, Resolved::Foreign(_, _)) if with_history || version.is_some() => {
                bail!(
                    CloneUnsupportedSource,
                    "{source} has no versions, so it can be cloned only as it is now. For an Iceberg table's past, name an older metadata file."
                )
            }
            (Some(source), _) => CloneSource::Import(partitioned(source, partitioned_by)?),
            (None, Resolved::Foreign(_, entry)) if entry.format() == Format::Iceberg => {
                let table = ImportSource::Iceberg(IcebergTable { path: entry.iceberg_metadata()? });
                CloneSource::Import(partitioned(table, partitioned_by)?)
            }
            (None, Resolved::Foreign(name, entry)) if entry.format() == Format::Parquet => {
                let root = Box::pin(self.scope.warehouse.parquet_root(&name, &entry)).await?;
                let partitioned_by = if partitioned_by.is_empty() {
                    parse_partitions(&entry.partition_columns)?
                } else {
                    partitioned_by
                };
                CloneSource::Import(ImportSource::Parquet(ParquetFolder {
                    root,
                    partitioned_by,
                    with_statistics: true,
                }))
            }
            (None, Resolved::Foreign(name, entry)) => {
                bail!(CloneUnsupportedSource, "{}", not_delta(&name, &entry).message())
            }
            (None, Resolved::Delta(_)) if !partitioned_by.is_empty() => bail!(
                Unsupported,
                "A clone of a Delta table keeps its partition columns. For others, use CREATE TABLE … PARTITIONED BY … AS SELECT."
            ),
            (None, Resolved::Delta(table)) => CloneSource::Delta(table, self.as_of(version).await?),
            (None, Resolved::Temporary(_)) => bail!(
                CloneUnsupportedSource,
                "{source} is a temporary view, so it cannot be cloned. Use CREATE TABLE … AS SELECT, or give a table's full name."
            ),
            (None, _) => bail!(
                CloneUnsupportedSource,
                "{source} is not a Delta table, a Parquet folder or an Iceberg table, so it cannot be cloned. Use CREATE TABLE … AS SELECT."
            ),
        };
        let resolved_source = match &source {
            CloneSource::Delta(table, _) => self.entry_if_any(table).await?,
            CloneSource::Import(_) => None,
        };
        Ok(CloneRequest { source, resolved_source, target, depth, with_history, force, properties })
    }
}

pub(super) fn partitioned(source: ImportSource, partitioned_by: Vec<StructField>) -> Result<ImportSource> {
    match source {
        ImportSource::Parquet(folder) => {
            Ok(ImportSource::Parquet(ParquetFolder { partitioned_by, ..folder }))
        }
        ImportSource::Iceberg(_) if partitioned_by.is_empty() => Ok(source),
        ImportSource::Iceberg(_) => {
            bail!(Unsupported, "An Iceberg table keeps its own partitions. Leave out PARTITIONED BY.")
        }
    }
}

impl Request for CloneRequest {
    fn describe(&self) -> (&'static str, String) {
        let Self { source, target, depth, with_history, .. } = self;
        let history = if *with_history { ", with history" } else { "" };
        let details =
            format!("{} from {source}, depth={depth:?}, mode={:?}{history}", target.table, target.mode);
        ("CloneTable", details)
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let row = |done: CloneMetrics| Replicated {
            clone: (&done).into(),
            num_copied_commits: done.commits,
            version: done.source_version,
            missing_versions: (!done.missing.is_empty()).then(|| done.missing.to_string()),
            message: done.notice(),
            set_aside_location: done.set_aside.map(|set_aside| set_aside.root),
        };
        let clone = scope.warehouse.clone_table(self);
        let imported =
            |done: CloneMetrics| Imported { clone: (&done).into(), num_rewritten_files: done.rewritten };
        match self.with_history {
            _ if matches!(self.source, CloneSource::Import(_)) => {
                Work::rows(async move { Ok(Vec::from_iter(clone.await?.map(imported))) })
            }
            true => Work::rows(async move { Ok(Vec::from_iter(clone.await?.map(row))) }),
            false => Work::rows(async { Ok(Vec::from_iter(clone.await?.as_ref().map(Cloned::from))) }),
        }
    }
}
