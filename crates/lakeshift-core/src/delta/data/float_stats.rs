//! The log's statistics of the float columns in new files.
//!
//! Other columns' statistics come from the footer. A footer's bounds leave NaN out, while Spark orders it above
//! every number and skips row groups by those bounds. So our footers have none for floats, and we count here.

use std::collections::{BTreeMap, VecDeque};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Float64Type};
use serde_json::value::{RawValue, to_raw_value};

use crate::delta::Add;
use crate::error::Result;

/// Each float column of some rows, by its path.
type Summaries = BTreeMap<Vec<String>, Summary>;

/// Raw values keep the digits of the other columns' bounds.
type Object = BTreeMap<String, Box<RawValue>>;

#[derive(Default)]
struct Summary {
    nulls: usize,
    /// The least and the greatest value of each batch.
    extremes: Vec<f64>,
}

/// The batches that one writer has got, with their numbers of rows. It ends a file only between two of them.
#[derive(Default)]
pub struct FloatStats(VecDeque<(u64, Summaries)>);

impl FloatStats {
    /// Takes note of the floats in the top-level columns with these names.
    pub fn record(&mut self, batch: &RecordBatch, columns: &[String]) -> Result<()> {
        let mut summaries = Summaries::new();
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if columns.contains(field.name()) {
                summarize(values, None, &[field.name()], &mut summaries)?;
            }
        }
        if !summaries.is_empty() {
            self.0.push_back((batch.num_rows() as u64, summaries));
        }
        Ok(())
    }

    /// Completes the statistics of the writer's next file.
    pub fn complete(&mut self, file: &mut Add) {
        let (mut rows, mut whole) = (file.num_records().unwrap_or(0), Summaries::new());
        while let Some((count, summaries)) = self.0.pop_front_if(|(count, _)| *count <= rows) {
            rows -= count;
            for (path, Summary { nulls, extremes }) in summaries {
                let sum = whole.entry(path).or_default();
                sum.nulls += nulls;
                sum.extremes.extend(extremes);
            }
        }
        if rows > 0 {
            // With a batch in two files, no later file's rows are known either.
            self.0.clear();
        } else if let Some(stats) = file.stats.as_deref().and_then(|stats| extended(stats, whole)) {
            file.stats = Some(stats);
        }
    }
}

fn summarize(
    values: &ArrayRef,
    parents: Option<&NullBuffer>,
    path: &[&String],
    summaries: &mut Summaries,
) -> Result<()> {
    let nulls = || NullBuffer::union(parents, values.nulls());
    match values.data_type() {
        DataType::Float32 | DataType::Float64 => {
            let doubles = cast(values, &DataType::Float64)?;
            let doubles = Float64Array::new(doubles.as_primitive::<Float64Type>().values().clone(), nulls());
            let extremes = [min(&doubles), max(&doubles)].into_iter().flatten().collect();
            let path = path.iter().map(|name| (*name).clone()).collect();
            summaries.insert(path, Summary { nulls: doubles.null_count(), extremes });
        }
        DataType::Struct(fields) => {
            let nulls = nulls();
            for (field, child) in fields.iter().zip(values.as_struct().columns()) {
                summarize(child, nulls.as_ref(), &[path, &[field.name()]].concat(), summaries)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn extended(stats: &str, floats: Summaries) -> Option<String> {
    let (mut stats, mut has_bounds): (Object, _) = (serde_json::from_str(stats).ok()?, true);
    for (path, Summary { nulls, extremes }) in floats {
        insert(&mut stats, "nullCount", &path, to_raw_value(&nulls).ok()?)?;
        has_bounds &= extremes.iter().all(|value| value.is_finite());
        // Readers disagree on whether the two zeros are equal, so a bound of zero takes in both.
        for (key, bound, zero) in [
            ("minValues", extremes.iter().copied().reduce(f64::min), -0.0),
            ("maxValues", extremes.iter().copied().reduce(f64::max), 0.0),
        ] {
            if let Some(bound) = bound.map(|bound| if bound == 0.0 { zero } else { bound }) {
                insert(&mut stats, key, &path, to_raw_value(&bound).ok()?)?;
            }
        }
    }
    // JSON has no number for NaN or an infinity.
    stats.retain(|key, _| has_bounds || (key != "minValues" && key != "maxValues"));
    serde_json::to_string(&stats).ok()
}

fn insert(object: &mut Object, key: &str, path: &[String], mut value: Box<RawValue>) -> Option<()> {
    if let Some((next, rest)) = path.split_first() {
        let mut inner = serde_json::from_str(object.get(key).map_or("{}", |inner| inner.get())).ok()?;
        insert(&mut inner, next, rest, value)?;
        value = to_raw_value(&inner).ok()?;
    }
    object.insert(key.to_owned(), value);
    Some(())
}
