//! Skips the files that cannot hold a matching row, by what the log says. `footer` does that within a file.
//!
//! Skipping is only an optimisation, so anything that is unknown, unreadable or doubtful keeps the rows.

mod footer;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray, UInt64Array, new_null_array,
};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Date32Type, SchemaRef, TimestampMicrosecondType, UInt64Type};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{Column as ColumnRef, ColumnStatistics, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::conjunction_opt;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use lakeshift_core::delta::log::stats::{Stats, partition_values};
use lakeshift_core::delta::parquet_file::calendar::{FIRST_COMMON_INSTANT, FIRST_GREGORIAN_DAY};
use lakeshift_core::delta::{Add, Column, Lengths, TableSchema};
use lakeshift_core::zone::Zone;

/// A double holds this many digits, and some writers pass a decimal's bounds through one.
const EXACT_DIGITS: u8 = 15;

/// The start of 1973, in microseconds. Since then every zone's offset has been whole minutes.
const WHOLE_MINUTES_SINCE: i64 = 94_694_400_000_000;

/// More than Spark's legacy calendar, with a zone's offset, ever differs from ours.
const CALENDAR_DAYS: i32 = 12;

#[derive(Debug)]
pub(crate) struct Pruner {
    pub schema: TableSchema,
    /// That of partition timestamps that name none.
    zone: Zone,
    /// The filters that name only partition columns. They are evaluated, whatever functions they use.
    on_partitions: Vec<Arc<dyn PhysicalExpr>>,
    on_bounds: Option<PruningPredicate>,
}

impl Pruner {
    pub fn new(session: &dyn Session, schema: &TableSchema, zone: Zone, filters: &[Expr]) -> Self {
        let (arrow, mut on_partitions, mut others) = (schema.arrow(), Vec::new(), Vec::new());
        let columns = DFSchema::try_from(arrow.clone()).unwrap_or_else(|_| DFSchema::empty());
        for filter in filters.iter().filter(|filter| !filter.is_volatile()) {
            let is_partition = |column: &&ColumnRef| {
                schema.position(&column.name).is_some_and(|index| schema.columns[index].is_partition)
            };
            let list =
                if filter.column_refs().iter().all(is_partition) { &mut on_partitions } else { &mut others };
            list.extend(session.create_physical_expr(unnormalize_col(filter.clone()), &columns).ok());
        }
        let on_bounds = conjunction_opt(others).and_then(|all| bounds_predicate(arrow, all));
        Self { schema: schema.clone(), zone, on_partitions, on_bounds }
    }

    /// One for the same table, and filters over `columns` that a join or a sort has worked out while the query runs.
    pub fn at_run_time(&self, columns: SchemaRef, filter: Arc<dyn PhysicalExpr>) -> Self {
        let on_bounds = bounds_predicate(columns, filter);
        Self { schema: self.schema.clone(), zone: self.zone, on_partitions: Vec::new(), on_bounds }
    }

    pub fn keeps(&self, file: &Add) -> bool {
        let mut files = vec![file.clone()];
        self.retain_files(&mut files);
        !files.is_empty()
    }

    pub fn retain_files(&self, files: &mut Vec<Add>) {
        for filter in &self.on_partitions {
            let keep = self.partitions_of(files).and_then(|batch| {
                let matches = filter.evaluate(&batch).ok()?.into_array(files.len()).ok()?;
                Some(matches.as_boolean_opt()?.iter().map(|value| value == Some(true)).collect())
            });
            retain(files, keep);
        }
        if let Some(predicate) = &self.on_bounds {
            let keep = predicate.prune(&FileBounds::of(self, files)).ok();
            retain(files, keep);
        }
    }

    /// Estimates for the optimizer: the range of each of these columns that has integers or dates.
    pub(super) fn ranges(&self, files: &[Add], columns: &[usize]) -> Vec<ColumnStatistics> {
        let bounds = FileBounds::of(self, files);
        let range = |index: &usize| {
            let column = self.schema.columns.get(*index)?;
            let kind = Some(column.logical.data_type())
                .filter(|kind| kind.is_integer() || **kind == DataType::Date32)?;
            let end = |stats, pick: fn(&Int64Array) -> Option<i64>| {
                let ends = cast(&bounds.bounds(column, stats)?, &DataType::Int64).ok()?;
                let end = pick(ends.as_primitive()).filter(|_| ends.null_count() == 0)?;
                ScalarValue::from(end).cast_to(kind).ok().map(Precision::Inexact)
            };
            Some(
                ColumnStatistics::new_unknown()
                    .with_min_value(end(&bounds.min, min)?)
                    .with_max_value(end(&bounds.max, max)?),
            )
        };
        columns.iter().map(|index| range(index).unwrap_or_default()).collect()
    }

    fn partitions_of(&self, files: &[Add]) -> Option<RecordBatch> {
        let values = self.schema.columns.iter().map(|column| match column.is_partition {
            true => {
                let stored =
                    partition_values(files.iter().map(|add| &add.partition_values), column, self.zone);
                column.lengths.pad(&stored.ok()?).ok()
            }
            false => Some(new_null_array(column.logical.data_type(), files.len())),
        });
        RecordBatch::try_new(self.schema.arrow(), values.collect::<Option<_>>()?).ok()
    }
}

fn bounds_predicate(columns: SchemaRef, filter: Arc<dyn PhysicalExpr>) -> Option<PruningPredicate> {
    let predicate = PruningPredicateBuilder::new().with_file_schema(columns).try_build(filter).ok();
    predicate.filter(|predicate| !predicate.always_true())
}

fn retain(files: &mut Vec<Add>, keep: Option<Vec<bool>>) {
    let mut keep = keep.into_iter().flatten();
    files.retain(|_| keep.next().unwrap_or(true));
}

/// Floats are left out: writers disagree about where NaN goes in their bounds.
fn has_trusted_bounds(data_type: &DataType) -> bool {
    data_type.is_integer()
        || matches!(
            data_type,
            DataType::Utf8 | DataType::Date32 | DataType::Timestamp(_, _) | DataType::Decimal128(_, _)
        )
}

/// The bounds of a `CHAR` column are those of its stored values, which may lack their padding.
fn find<'a>(schema: &'a TableSchema, column: &ColumnRef) -> Option<&'a Column> {
    Some(&schema.columns[schema.position(&column.name)?]).filter(|column| {
        !column.logical.data_type().is_nested() && !matches!(column.lengths, Lengths::Char(_))
    })
}

struct FileBounds<'a> {
    schema: &'a TableSchema,
    zone: Zone,
    files: &'a [Add],
    stats: Stats<'a>,
    min: Stats<'a>,
    max: Stats<'a>,
    nulls: Stats<'a>,
}

impl<'a> FileBounds<'a> {
    fn of(pruner: &'a Pruner, files: &'a [Add]) -> Self {
        let stats = Stats::of(files.iter());
        let [min, max, nulls] = ["minValues", "maxValues", "nullCount"].map(|key| stats.object(key));
        Self { schema: &pruner.schema, zone: pruner.zone, files, stats, min, max, nulls }
    }

    fn bounds(&self, column: &Column, stats: &Stats<'_>) -> Option<ArrayRef> {
        match column.logical.data_type() {
            data_type if !has_trusted_bounds(data_type) => None,
            _ if column.is_partition => {
                partition_values(self.files.iter().map(|add| &add.partition_values), column, self.zone).ok()
            }
            DataType::Decimal128(precision, _) if *precision > EXACT_DIGITS => None,
            data_type => Some(stats.values(column.physical.name(), data_type)),
        }
    }
}

impl PruningStatistics for FileBounds<'_> {
    fn min_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        let column = find(self.schema, column)?;
        widen(self.bounds(column, &self.min)?, column, -1)
    }

    fn max_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        let column = find(self.schema, column)?;
        widen(self.bounds(column, &self.max)?, column, 1)
    }

    fn null_counts(&self, column: &ColumnRef) -> Option<ArrayRef> {
        let column = find(self.schema, column).filter(|column| !column.is_partition)?;
        Some(self.nulls.values(column.physical.name(), &DataType::UInt64))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        // A count of none may come from a footer that is wrong, and would make each column look all null.
        let counts = self.stats.values("numRecords", &DataType::UInt64);
        let counts = counts.as_primitive_opt::<UInt64Type>()?.iter();
        Some(Arc::new(counts.map(|rows| rows.filter(|rows| *rows > 0)).collect::<UInt64Array>()))
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn contained(&self, _: &ColumnRef, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

/// The log cuts timestamps to milliseconds and strings to a prefix, so its bounds may lie inside the true ones.
/// Spark 3 also cut the seconds off a zone's offset, and bounds from a footer may be in the legacy calendar.
fn widen(bounds: ArrayRef, column: &Column, direction: i64) -> Option<ArrayRef> {
    Some(match bounds.data_type() {
        _ if column.is_partition => bounds,
        DataType::Timestamp(_, zone) => {
            let times = bounds.as_primitive_opt::<TimestampMicrosecondType>()?;
            let doubt = |time| match time {
                ..FIRST_COMMON_INSTANT => i64::from(CALENDAR_DAYS) * 86_400_000_000,
                FIRST_COMMON_INSTANT..WHOLE_MINUTES_SINCE => 60_000_000,
                _ => 1000,
            };
            let widened = |time: i64| time.saturating_add(direction * doubt(time));
            Arc::new(times.unary::<_, TimestampMicrosecondType>(widened).with_timezone_opt(zone.clone()))
        }
        DataType::Date32 => {
            let doubt = |day: i32| if day < FIRST_GREGORIAN_DAY { CALENDAR_DAYS } else { 0 };
            let widened = |day: i32| day.saturating_add(direction as i32 * doubt(day));
            Arc::new(bounds.as_primitive_opt::<Date32Type>()?.unary::<_, Date32Type>(widened))
        }
        DataType::Utf8 if direction > 0 => {
            // Spark ends a prefix with U+FFFD, which sorts below an emoji.
            let widened = |prefix: &str| format!("{}{}", prefix.trim_end_matches('\u{fffd}'), char::MAX);
            Arc::new(bounds.as_string::<i32>().iter().map(|text| text.map(widened)).collect::<StringArray>())
        }
        _ => bounds,
    })
}
