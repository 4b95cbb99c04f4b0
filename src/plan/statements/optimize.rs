//! `OPTIMIZE`.

use std::sync::Arc;

use arrow::datatypes::DataType::Boolean;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use lakeshift_core::copy::Tally;
use lakeshift_core::delta::TableSchema;
use lakeshift_core::operations::RowStream;
use lakeshift_core::operations::clustering::clustering_columns;
use lakeshift_core::operations::optimize::{Optimize, OptimizeMetrics, Order};
use lakeshift_core::storage::Location;
use lakeshift_core::table::{FileFilter, Table};
use sqlparser::ast;

use super::insert::position;
use crate::error::{Result, bail};
use crate::exec::{Nested, Request, Scope, Work, row};
use crate::plan::Planner;
use crate::provider::{Pruner, sorter};
use crate::sql::Name;

#[derive(Debug, PartialEq)]
struct OptimizeTable {
    table: Table,
    partitions: Option<Partitions>,
    order: Option<Order>,
}

/// A `WHERE`, and the files that it keeps.
#[derive(Debug)]
struct Partitions(String, Arc<Pruner>);

impl PartialEq for Partitions {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

row! {
    struct Optimized { path: Location, metrics: Nested<Metrics> }
    struct Metrics {
        numFilesAdded: u64, numFilesRemoved: u64,
        filesAdded: Nested<Sizes>, filesRemoved: Nested<Sizes>,
        partitionsOptimized: u64, totalConsideredFiles: u64, totalFilesSkipped: u64,
    }
    struct Sizes { totalFiles: u64, totalSize: u64 }
}

impl Planner<'_> {
    pub(crate) async fn optimize(
        &mut self,
        name: Name,
        predicate: Option<Box<(ast::Expr, String)>>,
        zorder_by: Vec<Name>,
        full: bool,
    ) -> Result<LogicalPlan> {
        let table = self.table(&name).await?;
        let schema = table.snapshot.definition.schema()?;
        let mut columns = Vec::new();
        for name in zorder_by {
            let index = position(&schema, &name.0[0], &table)?;
            let column = &schema.columns[index];
            if column.is_partition
                || column.logical.data_type().is_nested()
                || name.0.len() > 1
                || columns.contains(&column.field.name)
            {
                bail!(
                    InvalidArgument,
                    "ZORDER BY cannot take {name}. It takes columns that are neither nested nor partition columns, each once."
                );
            }
            columns.push(column.field.name.clone());
        }
        let partitions = predicate.map(|predicate| self.partitions(*predicate, &schema)).transpose()?;
        let clusters = full || !clustering_columns(&table.snapshot)?.is_empty();
        let order = if columns.is_empty() {
            clusters.then_some(Order::Clustering { full })
        } else {
            Some(Order::ZOrder(columns))
        };
        self.request(OptimizeTable { table, partitions, order })
    }

    fn partitions(&self, (predicate, text): (ast::Expr, String), schema: &TableSchema) -> Result<Partitions> {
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
        let simplified = simplifier.simplify(simplifier.coerce(spelled.data, &columns)?)?;
        Ok(Partitions(
            text,
            Pruner::new(self.host, schema, self.scope.settings().time_zone, &[simplified]).into(),
        ))
    }
}

impl Request for OptimizeTable {
    fn describe(&self) -> (&'static str, String) {
        ("Optimize", self.table.to_string())
    }

    fn work<'a>(&'a self, scope: &'a Scope, _: RowStream) -> Work<'a> {
        let filter = self.partitions.as_ref().map(|Partitions(text, pruner)| {
            let pruner = pruner.clone();
            (text.clone(), Box::new(move |add: &_| Ok(pruner.keeps(add))) as FileFilter)
        });
        let order = self.order.clone().map(|order| (order, sorter(&scope.runtime)));
        Work::row(async {
            let OptimizeMetrics { added, removed, partitions, considered } =
                scope.warehouse.optimize(self.table.clone(), Optimize { filter, order }).await?;
            let sizes = |tally: Tally| Nested(Sizes { totalFiles: tally.files, totalSize: tally.bytes });
            let metrics = Nested(Metrics {
                numFilesAdded: added.files,
                numFilesRemoved: removed.files,
                filesAdded: sizes(added),
                filesRemoved: sizes(removed),
                partitionsOptimized: partitions,
                totalConsideredFiles: considered,
                totalFilesSkipped: considered - removed.files,
            });
            Ok(Optimized { path: self.table.snapshot.root().clone(), metrics })
        })
    }
}
