//! The groups of a run of batches whose keys share their dictionaries.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::Int32Type;
use datafusion::common::HashMap;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

/// The numbers of this many keys fit into one code.
pub(super) const MOST_KEYS: usize = 2;

/// With more possible codes than this, a table of all would be slower than hashing those that occur.
const MOST_SLOTS: u64 = 1 << 18;

/// A *code* has a digit for each key: its index in the dictionary, or for null the dictionary's length.
pub(super) struct Groups {
    aggregate: Arc<AggregateExec>,
    dictionaries: Vec<ArrayRef>,
    /// That of each group.
    codes: Vec<u64>,
    /// By code, one more than the group's index. The map serves if the table is empty.
    table: Vec<u32>,
    map: HashMap<u64, u32>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

fn dictionary(key: &ArrayRef) -> &ArrayRef {
    key.as_any_dictionary().values()
}

fn base(dictionary: &ArrayRef) -> u64 {
    dictionary.len() as u64 + 1
}

impl Groups {
    pub fn new(aggregate: &Arc<AggregateExec>, keys: &[ArrayRef]) -> Result<Self> {
        let dictionaries = Vec::from_iter(keys.iter().map(dictionary).cloned());
        let slots: u64 = dictionaries.iter().map(base).product();
        let accumulators = aggregate.aggr_expr().iter().map(|call| call.create_groups_accumulator());
        Ok(Self {
            aggregate: aggregate.clone(),
            dictionaries,
            codes: Vec::new(),
            table: vec![0; if slots <= MOST_SLOTS { slots as usize } else { 0 }],
            map: HashMap::default(),
            accumulators: accumulators.collect::<Result<_>>()?,
        })
    }

    pub fn count(&self) -> usize {
        self.codes.len()
    }

    pub fn has_dictionaries_of(&self, keys: &[ArrayRef]) -> bool {
        keys.iter().zip(&self.dictionaries).all(|(key, own)| dictionary(key).to_data().ptr_eq(&own.to_data()))
    }

    pub fn add(&mut self, keys: &[ArrayRef], batch: &RecordBatch) -> Result<()> {
        let mut codes = vec![0_u64; batch.num_rows()];
        for (key, base) in keys.iter().zip(self.dictionaries.iter().map(base)) {
            let indices = key.as_dictionary::<Int32Type>().keys();
            let digit = |index: i32| u64::from(index.cast_unsigned());
            if indices.null_count() == 0 {
                codes
                    .iter_mut()
                    .zip(indices.values())
                    .for_each(|(code, index)| *code = *code * base + digit(*index));
            } else {
                codes
                    .iter_mut()
                    .zip(indices)
                    .for_each(|(code, index)| *code = *code * base + index.map_or(base - 1, digit));
            }
        }
        let groups = Vec::from_iter(codes.into_iter().map(|code| {
            let slot = match self.table.get_mut(code as usize) {
                Some(slot) => slot,
                None => self.map.entry(code).or_default(),
            };
            if *slot == 0 {
                self.codes.push(code);
                *slot = self.codes.len() as u32;
            }
            *slot as usize - 1
        }));
        for (accumulator, call) in self.accumulators.iter_mut().zip(self.aggregate.aggr_expr()) {
            let arguments = evaluate_expressions_to_arrays(&call.expressions(), batch)?;
            accumulator.update_batch(&arguments, &groups, None, self.codes.len())?;
        }
        Ok(())
    }

    /// The keys as strings, and then the state of each aggregate. Long strings are spelled out only a batch at a time.
    pub fn finish(mut self, batch_size: usize) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let states = self.accumulators.iter_mut().map(|accumulator| accumulator.state(EmitTo::All));
        let states = states.collect::<Result<Vec<_>>>()?.concat();
        Ok((0..self.count()).step_by(batch_size).map(move |start| {
            let codes = &self.codes[start..self.count().min(start + batch_size)];
            let (mut columns, mut place) =
                (Vec::from_iter(states.iter().map(|state| state.slice(start, codes.len()))), 1);
            for dictionary in self.dictionaries.iter().rev() {
                let base = base(dictionary);
                let indices: UInt64Array = codes
                    .iter()
                    .map(|code| Some(code / place % base).filter(|digit| *digit < base - 1))
                    .collect();
                columns.insert(0, take(dictionary, &indices, None)?);
                place *= base;
            }
            Ok(RecordBatch::try_new(self.aggregate.schema(), columns)?)
        }))
    }
}
