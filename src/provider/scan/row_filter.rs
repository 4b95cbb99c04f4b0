//! Finds the matching rows of a row group from the filter's own columns, so that the others are decoded only for those.
//!
//! It sees the values as the query does, after every conversion. DataFusion applies the filter again, so keeping a row
//! is always right.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::InListExpr;
use datafusion::physical_expr::utils::{
    collect_columns, conjunction_opt, reassign_expr_columns, split_conjunction,
};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::joins::HashTableLookupExpr;
use futures::TryStreamExt;

use super::fields::UsedFields;
use super::reader::Batches;
use crate::error::Result;

/// If more than one row in this many matches, skipping the others costs as much as decoding them.
const RARITY: usize = 64;

pub(super) struct RowFilter {
    /// Indices into the scan's result.
    pub columns: Vec<usize>,
    pub fields: UsedFields,
    /// Both over `columns`.
    own: Option<Arc<dyn PhysicalExpr>>,
    keys: Option<Arc<dyn PhysicalExpr>>,
}

impl RowFilter {
    /// Of the `late` filters, it takes the keys that a join has found on its other side.
    pub fn of(
        own: &[Arc<dyn PhysicalExpr>],
        late: Option<&Arc<dyn PhysicalExpr>>,
        schema: &SchemaRef,
    ) -> Option<Self> {
        let late = late.and_then(|late| snapshot_physical_expr(late.clone()).ok());
        let is_keys =
            |part: &&Arc<dyn PhysicalExpr>| part.is::<InListExpr>() || part.is::<HashTableLookupExpr>();
        let keys = conjunction_opt(late.iter().flat_map(split_conjunction).filter(is_keys).cloned());
        let own = conjunction_opt(own.iter().cloned());
        let all = conjunction_opt(own.iter().chain(&keys).cloned())?;
        let mut columns = Vec::from_iter(
            collect_columns(&all).iter().filter_map(|column| schema.index_of(column.name()).ok()),
        );
        columns.sort_unstable();
        columns.dedup();
        let narrow = schema.project(&columns).ok()?;
        let [own, keys] =
            [own, keys].map(|part| part.map(|part| reassign_expr_columns(part, &narrow)).transpose().ok());
        Some(Self { columns, fields: UsedFields::of([&all]), own: own?, keys: keys? })
    }

    /// `values` has the filter's columns for the rows at `positions`. `None` if many match, or the filter fails for one.
    pub async fn few_matches(
        &self,
        mut values: Batches,
        positions: Vec<Range<i64>>,
    ) -> Result<Option<Vec<Range<u64>>>> {
        let (mut found, mut seen, mut matches) = (Vec::<Range<u64>>::new(), 0, 0);
        // The run of positions that the next row is in or after, and the number of rows before it.
        let (mut run, mut before) = (0, 0);
        while let Some(batch) = values.try_next().await? {
            let Some(keep) = self.matches(&batch) else { return Ok(None) };
            matches += keep.true_count();
            if matches * RARITY > seen + batch.num_rows() {
                return Ok(None);
            }
            for row in keep.values().set_indices().map(|row| (seen + row) as i64) {
                while positions[run].start + row - before >= positions[run].end {
                    (run, before) = (run + 1, before + positions[run].end - positions[run].start);
                }
                let position = (positions[run].start + row - before).unsigned_abs();
                match found.last_mut() {
                    Some(last) if last.end == position => last.end += 1,
                    _ => found.push(position..position + 1),
                }
            }
            seen += batch.num_rows();
        }
        Ok(Some(found))
    }

    fn matches(&self, batch: &RecordBatch) -> Option<BooleanArray> {
        let evaluate = |filter: &Arc<dyn PhysicalExpr>| {
            let outcome = filter.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?;
            let outcome = outcome.as_boolean_opt()?;
            Some(outcome.nulls().map_or(outcome.values().clone(), |known| outcome.values() & known.inner()))
        };
        let mut keep = match &self.own {
            Some(own) => evaluate(own)?,
            None => arrow::buffer::BooleanBuffer::new_set(batch.num_rows()),
        };
        if let Some(keys) = &self.keys {
            // To some joins a null is a key like any other.
            let nulls = collect_columns(keys)
                .into_iter()
                .filter_map(|column| batch.column(column.index()).logical_nulls());
            keep = &keep & &nulls.fold(evaluate(keys)?, |keep, known| &keep | &!known.inner());
        }
        Some(BooleanArray::new(keep, None))
    }
}
