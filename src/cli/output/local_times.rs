//! Spells each `TIMESTAMP` as the session's clocks show it.
//!
//! Arrow could, but it knows no summer time after 2099, and rounds the offsets that zones once had to minutes.

use std::sync::Arc;

use crate::{Result, TimeZone};
use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, make_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Int64Type, Schema, TimeUnit};
use arrow::error::ArrowError;
use chrono::{DateTime, FixedOffset};

use super::text;

/// Timestamps become text, at any depth. In UTC they are left to Arrow, which spells them the same.
pub fn spell(batch: RecordBatch, zone: TimeZone) -> Result<RecordBatch> {
    if zone == TimeZone::default() {
        return Ok(batch);
    }
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let spelled = in_array(values.to_data(), zone).map_err(|_| text::too_far(field.name()))?;
        fields.push(retyped(field, &spelled));
        columns.push(make_array(spelled));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
}

fn in_array(values: ArrayData, zone: TimeZone) -> Result<ArrayData, ArrowError> {
    let children = values.child_data().iter().map(|child| in_array(child.clone(), zone));
    let children = children.collect::<Result<Vec<_>, _>>()?;
    let data_type = match (values.data_type(), &children[..]) {
        (DataType::Timestamp(unit, Some(_)), _) => {
            let counts = cast(&make_array(values.clone()), &DataType::Int64)?;
            let too_far = || ArrowError::CastError("out of range".into());
            let texts = counts.as_primitive::<Int64Type>().iter();
            let texts = texts.map(|count| {
                count.map(|count| local_time(count, *unit, zone).ok_or_else(too_far)).transpose()
            });
            return Ok(texts.collect::<Result<StringArray, _>>()?.into_data());
        }
        (DataType::Struct(fields), _) => DataType::Struct(
            fields.iter().zip(&children).map(|(field, child)| retyped(field, child)).collect(),
        ),
        (DataType::List(item), [child]) => DataType::List(retyped(item, child)),
        (DataType::LargeList(item), [child]) => DataType::LargeList(retyped(item, child)),
        (DataType::FixedSizeList(item, size), [child]) => {
            DataType::FixedSizeList(retyped(item, child), *size)
        }
        (DataType::Map(entries, sorted), [child]) => DataType::Map(retyped(entries, child), *sorted),
        (DataType::Dictionary(keys, _), [child]) => {
            DataType::Dictionary(keys.clone(), child.data_type().clone().into())
        }
        _ => return Ok(values),
    };
    values.into_builder().data_type(data_type).child_data(children).build()
}

fn retyped(field: &FieldRef, values: &ArrayData) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()))
}

fn local_time(count: i64, unit: TimeUnit, zone: TimeZone) -> Option<String> {
    let instant = match unit {
        TimeUnit::Second => DateTime::from_timestamp(count, 0)?,
        TimeUnit::Millisecond => DateTime::from_timestamp_millis(count)?,
        TimeUnit::Microsecond => DateTime::from_timestamp_micros(count)?,
        TimeUnit::Nanosecond => DateTime::from_timestamp_nanos(count),
    };
    let offset = FixedOffset::east_opt(zone.offset_at(instant.timestamp_micros()))?;
    let local = instant.naive_utc().checked_add_offset(offset)?;
    Some(if offset.local_minus_utc() == 0 { format!("{local:?}Z") } else { format!("{local:?}{offset}") })
}
