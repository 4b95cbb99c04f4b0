//! A manifest's partition values and bounds, as Delta has them.

use std::sync::Arc;

use apache_avro::types::Value as Avro;
use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    StringArray, new_null_array,
};
use arrow::datatypes::{DataType, FieldRef};

use super::manifests::Entry;
use super::schema::id;
use crate::delta::schema::reshape::{Matching, reshape};
use crate::import::bounds::{Bound, INDEXED_COLUMNS, Statistics, big_endian};

/// As an array of one element.
pub(super) fn partition_value(value: &Avro, data_type: &DataType) -> Option<ArrayRef> {
    let decimal = |bytes: &[u8]| {
        Some(Arc::new(Decimal128Array::from(vec![big_endian(bytes)?]).with_data_type(data_type.clone()))
            as ArrayRef)
    };
    let array: ArrayRef = match (value, data_type) {
        (Avro::Null, _) => new_null_array(data_type, 1),
        (Avro::Decimal(number), DataType::Decimal128(_, _)) => decimal(&Vec::try_from(number).ok()?)?,
        (Avro::Fixed(_, bytes) | Avro::Bytes(bytes), DataType::Decimal128(_, _)) => decimal(bytes)?,
        (Avro::Fixed(_, bytes), DataType::Utf8) => {
            Arc::new(StringArray::from(vec![uuid::Uuid::from_slice(bytes).ok()?.to_string()]))
        }
        (Avro::Fixed(_, bytes) | Avro::Bytes(bytes), _) => Arc::new(BinaryArray::from(vec![&bytes[..]])),
        (Avro::Uuid(id), _) => Arc::new(StringArray::from(vec![id.to_string()])),
        (Avro::String(text), _) => Arc::new(StringArray::from(vec![text.as_str()])),
        (Avro::Boolean(value), _) => Arc::new(BooleanArray::from(vec![*value])),
        (Avro::Int(number) | Avro::Date(number), _) => Arc::new(Int32Array::from(vec![*number])),
        (Avro::Long(number) | Avro::TimestampMicros(number) | Avro::LocalTimestampMicros(number), _) => {
            Arc::new(Int64Array::from(vec![*number]))
        }
        (Avro::Float(number), _) => Arc::new(Float32Array::from(vec![*number])),
        (Avro::Double(number), _) => Arc::new(Float64Array::from(vec![*number])),
        _ => return None,
    };
    reshape(&array, data_type, Matching::Name).ok()
}

/// `columns` has those that files store, with their ids and physical names.
pub(super) fn statistics(entry: &Entry, columns: &[FieldRef]) -> String {
    fn leaves<'a>(fields: &'a [FieldRef], parent: &[String], found: &mut Vec<(Vec<String>, &'a FieldRef)>) {
        for field in fields {
            let path = [parent, &[field.name().clone()]].concat();
            match field.data_type() {
                DataType::Struct(fields) => leaves(fields, &path, found),
                other if other.is_nested() => {}
                _ => found.push((path, field)),
            }
        }
    }
    let (mut statistics, mut found) = (Statistics::new(entry.rows), Vec::new());
    leaves(columns, &[], &mut found);
    for (path, field) in found.into_iter().take(INDEXED_COLUMNS) {
        let (Some(id), data_type) = (id(field), field.data_type()) else { continue };
        // Writers differ in whether a field of a null struct counts.
        if let (Some(Avro::Long(nulls @ 0..)), 1) = (entry.null_counts.get(&id), path.len()) {
            statistics.count_nulls(&path, nulls.unsigned_abs());
        }
        if let [Some(least), Some(most)] =
            entry.bounds.each_ref().map(|bounds| bound(bounds.get(&id)?, data_type))
        {
            statistics.bound(&path, data_type, (least, most));
        }
    }
    statistics.json()
}

/// A column that was widened has the narrow bounds of its old files.
fn bound(value: &Avro, data_type: &DataType) -> Option<Bound> {
    let Avro::Bytes(bytes) = value else { return None };
    match data_type {
        DataType::Utf8 => Some(Bound::Text(str::from_utf8(bytes).ok()?.to_owned())),
        DataType::Decimal128(_, _) => big_endian(bytes).map(Bound::Number),
        DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(_, _) => {
            big_endian(&Vec::from_iter(bytes.iter().rev().copied())).map(Bound::Number)
        }
        _ => None,
    }
}
