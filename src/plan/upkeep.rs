//! `RESTORE`, `OPTIMIZE`, `VACUUM`, `FSCK`, `MSCK`, `DROP TABLE` and `UNDROP TABLE`.

use std::sync::atomic::Ordering;

use arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use serde_json::json;
use sqlparser::ast::{self, TableVersion};

use super::insert::position;
use super::names::Resolved;
use super::node::allowing;
use super::{Command, Planner};
use crate::clock::Millis;
use crate::copy::Tally;
use crate::delta::TableSchema;
use crate::error::{ErrorClass, Result, bail};
use crate::provider::{Pruner, sort_by_last_column};
use crate::sql::{self, Name, Upkeep};
use crate::table::{FileFilter, Table};
use crate::warehouse::fsck::Repair;
use crate::warehouse::optimize::{Optimize, OptimizeMetrics, Sorter};
use crate::warehouse::restore::RestoreMetrics;
use crate::warehouse::vacuum::Retain;

impl Planner<'_> {
    pub(super) async fn upkeep(&mut self, upkeep: Upkeep) -> Result<LogicalPlan> {
        let command = match upkeep {
            Upkeep::Drop { name, if_exists, force } => {
                if let Resolved::Host(_, _) = self.resolve(&name).await? {
                    return Ok(self.host.statement_to_plan(sql::parse_for_datafusion(self.text)?).await?);
                }
                let (name, warehouse) = (self.table_name(&name).await?, self.warehouse());
                // The log is not read, so that a table whose files are gone can be dropped.
                let table = Table::entry(&warehouse.lake, &name).await;
                Command::new("DropTable", name.to_string(), &[], async move {
                    let dropped = async { warehouse.drop_table(&table?, force).await };
                    allowing(
                        dropped.await,
                        if_exists,
                        &[ErrorClass::TableNotFound, ErrorClass::SchemaNotFound],
                    )
                })
            }
            Upkeep::Fsck { name, dry_run } => self.fsck(&name, dry_run).await?,
            Upkeep::Optimize { name, predicate, zorder_by } => {
                self.optimize(&name, predicate.map(|boxed| *boxed), &zorder_by).await?
            }
            Upkeep::Restore { name, version } => self.restore(&name, *version).await?,
            Upkeep::SetRetentionCheck(checked) => {
                let scope = self.scope.clone();
                Command::new("Set", format!("lakeshift.vacuum.retention_check={checked}"), &[], async move {
                    scope.retention_check.store(checked, Ordering::Relaxed);
                    Ok(Vec::new())
                })
            }
            Upkeep::SyncMetadata(name) => {
                let (table, warehouse) = (self.open(&self.delta_ref(&name).await?).await?, self.warehouse());
                Command::new("SyncMetadata", table.to_string(), &[], async move {
                    warehouse.sync_uniform(table).await.map(|()| Vec::new())
                })
            }
            Upkeep::Undrop(name) => {
                let (name, warehouse) = (self.table_name(&name).await?, self.warehouse());
                let dropped = warehouse.lake.catalog.last_dropped(&name).await?;
                Command::new("UndropTable", name.to_string(), &[], async move {
                    let Some((table, at)) = dropped else {
                        bail!(
                            TableNotFound,
                            "There is no dropped table {name}. Check the name and the schema."
                        );
                    };
                    warehouse.undrop_table(&table, at).await.map(|()| Vec::new())
                })
            }
            Upkeep::Vacuum { name, retain, dry_run } => self.vacuum(&name, retain, dry_run).await?,
        };
        command.plan(None)
    }

    async fn restore(&mut self, name: &Name, version: TableVersion) -> Result<Command> {
        let table = self.open(&self.delta_ref(name).await?).await?;
        let Some(as_of) = self.as_of(Some(version)).await? else {
            bail!(Internal, "RESTORE has no version.")
        };
        let columns = [
            ("table_size_after_restore", Int64),
            ("num_of_files_after_restore", Int64),
            ("num_removed_files", Int64),
            ("num_restored_files", Int64),
            ("removed_files_size", Int64),
            ("restored_files_size", Int64),
        ];
        let warehouse = self.warehouse();
        Ok(Command::new("Restore", format!("{table} to {as_of:?}"), &columns, async move {
            let RestoreMetrics { after, removed, restored } = warehouse.restore(table, as_of).await?;
            Ok(vec![json!([
                after.bytes,
                after.files,
                removed.files,
                restored.files,
                removed.bytes,
                restored.bytes
            ])])
        }))
    }

    /// The first four columns are Databricks'.
    async fn fsck(&mut self, name: &Name, dry_run: bool) -> Result<Command> {
        let (table, warehouse) = (self.open(&self.delta_ref(name).await?).await?, self.warehouse());
        let columns = [
            ("dataFilePath", Utf8),
            ("dataFileMissing", Boolean),
            ("deletionVectorPath", Utf8),
            ("deletionVectorFileMissing", Boolean),
            ("misspelt", Boolean),
        ];
        let row = |repair: Repair| {
            let (vector, is_missing) =
                repair.vector.map(|(file, is_missing)| (file.to_string(), is_missing)).unzip();
            json!([
                repair.file.to_string(),
                repair.is_missing,
                vector,
                is_missing == Some(true),
                repair.is_misspelt
            ])
        };
        Ok(Command::new("Fsck", format!("{table}, dry_run={dry_run}"), &columns, async move {
            Ok(warehouse.fsck(table, dry_run).await?.into_iter().map(row).collect())
        }))
    }

    async fn vacuum(&mut self, name: &Name, span: Option<Millis>, dry_run: bool) -> Result<Command> {
        let table = self.open(&self.delta_ref(name).await?).await?;
        let retain = Retain {
            span,
            checked: self.scope.retention_check.load(Ordering::Relaxed),
            history_through: None,
        };
        let (warehouse, details) = (self.warehouse(), format!("{table}, dry_run={dry_run}"));
        if dry_run {
            return Ok(Command::new("Vacuum", details, &[("path", Utf8)], async move {
                let files = warehouse.vacuum_dry_run(&table, retain).await?;
                Ok(files.iter().map(|file| json!([file.location.to_string()])).collect())
            }));
        }
        let columns = [("path", Utf8), ("num_deleted_files", Int64), ("deleted_files_size", Int64)];
        Ok(Command::new("Vacuum", details, &columns, async move {
            let root = table.snapshot.root().to_string();
            let Tally { files, bytes } = warehouse.vacuum(table, retain).await?;
            Ok(vec![json!([root, files, bytes])])
        }))
    }

    async fn optimize(
        &mut self,
        name: &Name,
        predicate: Option<(ast::Expr, String)>,
        zorder_by: &[Name],
    ) -> Result<Command> {
        let table = self.open(&self.delta_ref(name).await?).await?;
        let schema = table.snapshot.definition.schema()?;
        let filter = predicate
            .map(|(predicate, text)| self.partition_filter(predicate, &schema).map(|filter| (text, filter)));
        let mut columns = Vec::new();
        for name in zorder_by {
            let index = position(&schema, &name.0[0], &table)?;
            let column = &schema.columns[index];
            if column.is_partition
                || column.logical.data_type().is_nested()
                || name.0.len() > 1
                || columns.contains(&index)
            {
                bail!(
                    InvalidArgument,
                    "ZORDER BY cannot take {name}. It takes columns that are neither nested nor partition columns, each once."
                );
            }
            columns.push(index);
        }
        let zorder = (!columns.is_empty()).then(|| (columns, Box::new(sort_by_last_column) as Sorter));
        let request = Optimize { filter: filter.transpose()?, zorder };

        let record = |fields: Vec<(&str, DataType)>| {
            DataType::Struct(
                fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect(),
            )
        };
        let sizes = record(vec![("totalFiles", Int64), ("totalSize", Int64)]);
        let metrics = record(vec![
            ("numFilesAdded", Int64),
            ("numFilesRemoved", Int64),
            ("filesAdded", sizes.clone()),
            ("filesRemoved", sizes),
            ("partitionsOptimized", Int64),
            ("totalConsideredFiles", Int64),
            ("totalFilesSkipped", Int64),
        ]);
        let warehouse = self.warehouse();
        Ok(Command::new("Optimize", table.to_string(), &[("path", Utf8), ("metrics", metrics)], async move {
            let root = table.snapshot.root().to_string();
            let OptimizeMetrics { added, removed, partitions, considered } =
                warehouse.optimize(table, request).await?;
            let sizes = |tally: Tally| json!({ "totalFiles": tally.files, "totalSize": tally.bytes });
            let metrics = json!({
                "numFilesAdded": added.files,
                "numFilesRemoved": removed.files,
                "filesAdded": sizes(added),
                "filesRemoved": sizes(removed),
                "partitionsOptimized": partitions,
                "totalConsideredFiles": considered,
                "totalFilesSkipped": considered - removed.files,
            });
            Ok(vec![json!([root, metrics])])
        }))
    }

    fn partition_filter(&self, predicate: ast::Expr, schema: &TableSchema) -> Result<FileFilter> {
        let folded = schema
            .columns
            .iter()
            .map(|column| column.logical.as_ref().clone().with_name(column.name().to_lowercase()));
        let columns = DFSchema::from_unqualified_fields(folded.collect(), Default::default())?;
        let predicate = self.expression(predicate, &columns)?;
        let is_partition = |column: &&Column| {
            schema.position(&column.name).is_some_and(|index| schema.columns[index].is_partition)
        };
        if !predicate.column_refs().iter().all(is_partition)
            || predicate.is_volatile()
            || predicate.get_type(&columns)? != Boolean
        {
            bail!(InvalidArgument, "The WHERE of OPTIMIZE has to be a condition on partition columns alone.");
        }
        let spelled = predicate.transform_up(|part| match &part {
            Expr::Column(column) if let Some(index) = schema.position(&column.name) => {
                Ok(Transformed::yes(Expr::Column(Column::new_unqualified(schema.columns[index].name()))))
            }
            _ => Ok(Transformed::no(part)),
        })?;
        // This works out functions such as `current_date()`, which exist only until a plan is optimized.
        let columns = DFSchema::try_from(schema.arrow())?;
        let context =
            SimplifyContext::builder().with_schema(columns.clone().into()).with_current_time().build();
        let simplifier = ExprSimplifier::new(context);
        let pruner = Pruner::new(
            self.host,
            schema,
            &[simplifier.simplify(simplifier.coerce(spelled.data, &columns)?)?],
        );
        Ok(Box::new(move |add| Ok(pruner.keeps(add))))
    }
}
