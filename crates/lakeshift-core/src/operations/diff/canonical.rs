//! A digest of each row that is the same for rows with equal values.
//!
//! As in Spark, every NaN equals every other, and -0.0 equals 0.0. The order of a map's entries does not count.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};

use crate::delta::schema::reshape::map_children;
use crate::error::Result;
use crate::storage::Digest;

pub(in crate::operations) fn digests(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
    Ok(encode(&columns)?.iter().map(|row| Digest::of(row.data()).into()).collect())
}

fn encode(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    Ok(RowConverter::new(fields.collect())?.convert_columns(columns)?)
}

fn canonical(values: &ArrayRef) -> Result<ArrayRef> {
    let values = map_children(values, |_, child| canonical(child))?;
    Ok(match values.data_type() {
        DataType::Float32 => Arc::new(
            values
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        ),
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        DataType::Map(_, _) => {
            let map = values.as_map();
            let (keys, mut order) =
                (encode(&[map.keys().clone()])?, Vec::from_iter(0..map.keys().len() as u32));
            for ends in map.offsets().windows(2) {
                order[ends[0] as usize..ends[1] as usize].sort_by_key(|index| keys.row(*index as usize));
            }
            let entries = take(map.entries(), &UInt32Array::from(order), None)?;
            let item = Field::new_list_field(entries.data_type().clone(), true).into();
            Arc::new(ListArray::try_new(item, map.offsets().clone(), entries, map.nulls().cloned())?)
        }
        _ => values,
    })
}
