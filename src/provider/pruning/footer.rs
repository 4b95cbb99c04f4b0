//! Skips the row groups and pages of a file that cannot hold a matching row, by their bounds and bloom filters.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column as ColumnRef, ScalarValue};
use datafusion::physical_expr::utils::{Guarantee, collect_columns};
use lakeshift_core::delta::parquet_file::calendar;
use lakeshift_core::delta::{DataFile, TableSchema};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::RowGroupMetaData;

use super::{Pruner, find, has_trusted_bounds};

impl Pruner {
    pub(in crate::provider) fn has_bounds(&self) -> bool {
        self.on_bounds.is_some()
    }

    pub(in crate::provider) async fn retain_row_groups(&self, file: &DataFile, groups: &mut Vec<usize>) {
        let Some(predicate) = &self.on_bounds else { return };
        let bounds = RowGroupBounds { schema: &self.schema, file };
        if bounds.groups().len() > 1 {
            let keep = predicate.prune(&bounds).ok();
            groups.retain(|group| keep.as_ref().is_none_or(|keep| keep[*group]));
        }
        for wanted in predicate.literal_guarantees().iter().filter(|wanted| wanted.guarantee == Guarantee::In)
        {
            let leaf =
                bounds.converter(&wanted.column).and_then(|converter| converter.parquet_column_index());
            let Some(leaf) = leaf else { continue };
            for group in std::mem::take(groups) {
                let filter = file.bloom_filter(group, leaf).await;
                if filter.is_none_or(|filter| wanted.literals.iter().any(|value| may_hold(&filter, value))) {
                    groups.push(group);
                }
            }
        }
    }

    /// The rows of a row group, counted from its start, in the pages that may match. Each column has pages of its
    /// own, so this goes by the one that leaves the fewest rows.
    pub(in crate::provider) fn matching_pages(
        &self,
        file: &DataFile,
        group: usize,
    ) -> Option<Vec<Range<u64>>> {
        let (predicate, footer) = (self.on_bounds.as_ref()?, file.parquet.metadata());
        let (bounds, index, places) =
            (RowGroupBounds { schema: &self.schema, file }, footer.column_index()?, footer.offset_index()?);
        let by_column = collect_columns(predicate.orig_expr()).into_iter().filter_map(|column| {
            let converter = bounds.converter(&ColumnRef::new_unqualified(column.name()))?;
            let leaf = converter.parquet_column_index()?;
            let pages = index.get(group)?.get(leaf).and(places.get(group)?.get(leaf))?.page_locations();
            let starts =
                pages.iter().map(|page| page.first_row_index).chain([footer.row_group(group).num_rows()]);
            let starts = Vec::from_iter(starts.map(i64::unsigned_abs));
            if starts[0] != 0 || !starts.is_sorted() {
                return None;
            }
            let pages = PageBounds {
                column: column.name(),
                min: converter.data_page_mins(index, places, [&group]).ok()?,
                max: converter.data_page_maxes(index, places, [&group]).ok()?,
                nulls: converter.data_page_null_counts(index, places, [&group]).ok()?,
                rows: starts.windows(2).map(|page| page[1] - page[0]).collect(),
            };
            let keep = predicate.prune(&pages).ok().filter(|keep| keep.len() == pages.rows.len())?;
            Some(Vec::from_iter(
                starts.windows(2).zip(keep).filter(|(_, keep)| *keep).map(|(page, _)| page[0]..page[1]),
            ))
        });
        by_column.min_by_key(|pages| pages.iter().map(|page| page.end - page.start).sum::<u64>())
    }
}

fn may_hold(filter: &Sbbf, value: &ScalarValue) -> bool {
    match value {
        ScalarValue::Int32(Some(number)) | ScalarValue::Date32(Some(number)) => filter.check(number),
        ScalarValue::Int64(Some(number)) => filter.check(number),
        ScalarValue::Utf8(Some(text)) => filter.check(text.as_str()),
        _ => true,
    }
}

/// Those of one column in one row group.
struct PageBounds<'a> {
    column: &'a str,
    min: ArrayRef,
    max: ArrayRef,
    nulls: UInt64Array,
    rows: UInt64Array,
}

impl PruningStatistics for PageBounds<'_> {
    fn min_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        (column.name == self.column).then(|| self.min.clone())
    }

    fn max_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        (column.name == self.column).then(|| self.max.clone())
    }

    fn null_counts(&self, column: &ColumnRef) -> Option<ArrayRef> {
        (column.name == self.column).then(|| Arc::new(self.nulls.clone()) as _)
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows.clone()))
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn contained(&self, _: &ColumnRef, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

struct RowGroupBounds<'a> {
    schema: &'a TableSchema,
    file: &'a DataFile,
}

impl RowGroupBounds<'_> {
    fn converter(&self, column: &ColumnRef) -> Option<StatisticsConverter<'_>> {
        let (column, parquet) = (find(self.schema, column)?, &self.file.parquet);
        let stored = parquet.schema().field(self.file.find(column)?);
        let converter =
            StatisticsConverter::try_new(stored.name(), parquet.schema(), parquet.parquet_schema()).ok()?;
        let leaf = converter.parquet_column_index()?;
        // Very old writers ordered bytes as signed numbers.
        let old = |group: &RowGroupMetaData| {
            group.column(leaf).statistics().is_some_and(|stats| stats.is_min_max_deprecated())
        };
        let trusted = stored.data_type() == column.logical.data_type()
            && has_trusted_bounds(stored.data_type())
            && !self.groups().any(old)
            && !calendar::moves_values(parquet.metadata(), leaf);
        trusted.then(|| converter.with_missing_null_counts_as_zero(false))
    }

    fn groups(&self) -> std::slice::Iter<'_, RowGroupMetaData> {
        self.file.parquet.metadata().row_groups().iter()
    }
}

impl PruningStatistics for RowGroupBounds<'_> {
    fn min_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        self.converter(column)?.row_group_mins(self.groups()).ok()
    }

    fn max_values(&self, column: &ColumnRef) -> Option<ArrayRef> {
        self.converter(column)?.row_group_maxes(self.groups()).ok()
    }

    fn null_counts(&self, column: &ColumnRef) -> Option<ArrayRef> {
        Some(Arc::new(self.converter(column)?.row_group_null_counts(self.groups()).ok()?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.groups().map(|group| group.num_rows().unsigned_abs()).collect::<UInt64Array>()))
    }

    fn num_containers(&self) -> usize {
        self.groups().len()
    }

    fn contained(&self, _: &ColumnRef, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
