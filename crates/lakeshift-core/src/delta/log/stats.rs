//! Partition values and per-file statistics, as Arrow arrays.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, StringArray, StructArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Field, Fields, TimestampMicrosecondType};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde_json::value::RawValue;

use crate::delta::schema::reshape::{Matching, reshape};
use crate::delta::schema::{is_variant, same_name};
use crate::delta::{Add, Column, StringMap};
use crate::error::{Result, error};
use crate::zone::Zone;

/// The text of a file's value for a partition column. An empty one means null, for every type.
fn partition_text<'a>(values: &'a StringMap, column: &Column) -> Option<&'a str> {
    let name = column.physical.name();
    let value = values
        .get(name)
        .or_else(|| values.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value));
    value?.as_deref().filter(|text| !text.is_empty())
}

/// One value of a partition column for each file. A timestamp that names no zone is in `zone`.
pub fn partition_values<'a>(
    files: impl Iterator<Item = &'a StringMap>,
    column: &Column,
    zone: Zone,
) -> Result<ArrayRef> {
    let (name, to) = (column.name(), column.logical.data_type());
    let texts = files.map(|values| partition_text(values, column));
    let texts: ArrayRef = match to {
        DataType::Decimal128(_, _) => {
            Arc::new(texts.map(|text| text.map(without_exponent)).collect::<StringArray>())
        }
        _ => Arc::new(texts.collect::<StringArray>()),
    };
    let values = reshape(&texts, to, Matching::Name).map_err(|e| {
        error!(DamagedLog, "A value of the partition column {name} cannot be read: {e}.").caused_by(e)
    })?;
    in_zone(values, &texts, zone)
}

/// Corrects the timestamps that were read from `texts` as UTC, where those name no zone.
pub fn in_zone(values: ArrayRef, texts: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let to = values.data_type();
    if zone == Zone::UTC || !matches!(to, DataType::Timestamp(_, Some(_))) {
        return Ok(values);
    }
    let has_no_zone = lack_of_zone()?;
    let times = values.as_primitive::<TimestampMicrosecondType>().iter().zip(texts.as_string::<i32>());
    let times =
        times.map(|(time, text)| if has_no_zone(text?) { Some(zone.to_instant(time?)) } else { time });
    Ok(Arc::new(times.collect::<TimestampMicrosecondArray>().with_data_type(to.clone())))
}

/// Whether a cast of the text to this type would drop digits or a time of day, of which Arrow says nothing.
pub fn would_be_cut(text: &str, to: &DataType) -> bool {
    let time = || string_to_datetime(&chrono::Utc, text).ok();
    match to {
        DataType::Decimal128(_, scale) => {
            without_exponent(text.trim()).split_once('.').is_some_and(|(_, fraction)| {
                fraction.trim_end_matches('0').len() > usize::from(scale.unsigned_abs())
            })
        }
        DataType::Date32 => {
            text.len() > 10 && time().is_some_and(|time| time.time() != chrono::NaiveTime::MIN)
        }
        DataType::Timestamp(_, _) => {
            text.len() > 26 && time().is_some_and(|time| time.timestamp_subsec_nanos() % 1000 != 0)
        }
        _ => false,
    }
}

/// A test of whether the text of a timestamp leaves its zone to the reader.
pub(crate) fn lack_of_zone() -> Result<impl Fn(&str) -> bool> {
    let zones: [Tz; 2] = ["+00:00".parse()?, "+01:00".parse()?];
    Ok(move |text: &str| {
        let [here, there] = zones.each_ref().map(|zone| string_to_datetime(zone, text).ok());
        here != there
    })
}

/// The inverse: each value as the log spells it.
pub(crate) fn partition_texts(values: &ArrayRef) -> Result<Vec<Option<String>>> {
    let options = FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
        .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));
    // Spark stores a binary value as the text that its bytes spell.
    let values = match values.data_type() {
        DataType::Binary => reshape(values, &DataType::Utf8, Matching::Name)?,
        // The format above says `Z`, whichever zone the array has.
        DataType::Timestamp(unit, Some(_)) => cast(values, &DataType::Timestamp(*unit, Some("UTC".into())))?,
        _ => values.clone(),
    };
    let formatter = ArrayFormatter::try_new(&values, &options)?;
    let text = |row| {
        let text = values.is_valid(row).then(|| formatter.value(row).to_string())?;
        Some(if values.data_type().is_floating() { text.replace("inf", "Infinity") } else { text })
    };
    Ok((0..values.len()).map(text).collect())
}

/// The same for values that were read from `files` in `zone`, one each. A timestamp that a file spells without a
/// zone is in its writer's, which nothing records. It keeps that spelling, since one with a zone would move it.
pub(crate) fn partition_texts_from<'a>(
    values: &ArrayRef,
    files: impl Iterator<Item = &'a StringMap> + Clone,
    column: &Column,
    zone: Zone,
) -> Result<Vec<Option<String>>> {
    let mut texts = partition_texts(values)?;
    if matches!(values.data_type(), DataType::Timestamp(_, Some(_))) {
        let before = partition_texts(&partition_values(files.clone(), column, zone)?)?;
        let has_no_zone = lack_of_zone()?;
        for ((text, before), file) in texts.iter_mut().zip(before).zip(files) {
            if let Some(spelled) = partition_text(file, column)
                .filter(|_| *text == before)
                .filter(|spelled| has_no_zone(spelled))
            {
                *text = Some(spelled.to_owned());
            }
        }
    }
    Ok(texts)
}

/// Java prints small decimals as `1E-8`, which Arrow's cast does not read.
fn without_exponent(number: &str) -> String {
    let shifted = number.split_once(['e', 'E']).and_then(|(mantissa, exponent)| {
        let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |rest| ("-", rest));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = isize::from(exponent.parse::<i8>().ok()?);
        let padding = "0".repeat(exponent.unsigned_abs());
        let digits = format!("{padding}{whole}{fraction}{padding}");
        let (whole, fraction) =
            digits.split_at_checked((padding.len() + whole.len()).checked_add_signed(exponent)?)?;
        Some(format!("{sign}0{whole}.{fraction}0"))
    });
    shifted.unwrap_or_else(|| number.to_owned())
}

/// One JSON object for each file, parsed one level deep so that numbers keep their digits.
pub struct Stats<'a>(Vec<HashMap<String, &'a RawValue>>);

impl<'a> Stats<'a> {
    pub fn of(files: impl Iterator<Item = &'a Add>) -> Self {
        Self::parse(files.map(|add| add.stats.as_deref()))
    }

    /// Statistics are only hints, so whatever cannot be read is unknown.
    fn parse(texts: impl Iterator<Item = Option<&'a str>>) -> Self {
        Self(texts.map(|text| serde_json::from_str(text.unwrap_or("{}")).unwrap_or_default()).collect())
    }

    pub fn object(&self, key: &str) -> Self {
        Self::parse(self.0.iter().map(|object| object.get(key).map(|value| value.get())))
    }

    pub fn values(&self, key: &str, to: &DataType) -> ArrayRef {
        let unknown = || new_null_array(to, self.0.len());
        if let DataType::Struct(fields) = to {
            let object = self.object(key);
            let children =
                fields.iter().map(|field| object.values(field.name(), field.data_type())).collect();
            return StructArray::try_new(fields.clone(), children, None)
                .map_or_else(|_| unknown(), |array| Arc::new(array));
        }
        let texts = self.0.iter().map(|object| match object.get(key)?.get() {
            "null" => None,
            quoted if quoted.starts_with('"') => serde_json::from_str::<String>(quoted).ok(),
            number if matches!(to, DataType::Decimal128(_, _)) => Some(without_exponent(number)),
            other => Some(other.to_owned()),
        });
        cast(&texts.collect::<StringArray>(), to).unwrap_or_else(|_| unknown())
    }

    /// The `stats_parsed` column of a checkpoint, for files that store `columns`.
    pub(crate) fn to_struct(&self, columns: &Fields) -> Result<StructArray> {
        fn leaves(fields: &Fields, leaf: &impl Fn(&DataType) -> Option<DataType>) -> Option<DataType> {
            let fields = fields.iter().filter_map(|field| {
                let data_type = match field.data_type() {
                    DataType::Struct(children) if !is_variant(children) => leaves(children, leaf),
                    other => leaf(other),
                };
                Some(Field::new(field.name(), data_type?, true))
            });
            Some(fields.collect::<Fields>()).filter(|fields| !fields.is_empty()).map(DataType::Struct)
        }
        let ordered =
            |leaf: &DataType| (leaf.is_primitive() || *leaf == DataType::Utf8).then(|| leaf.clone());
        let bounds = leaves(columns, &ordered);
        let parts = [
            ("numRecords", Some(DataType::Int64)),
            ("minValues", bounds.clone()),
            ("maxValues", bounds),
            ("nullCount", leaves(columns, &|_| Some(DataType::Int64))),
            ("tightBounds", Some(DataType::Boolean)),
        ];
        let arrays =
            parts.into_iter().filter_map(|(key, data_type)| Some((key, self.values(key, &data_type?))));
        struct_of_arrays(arrays)
    }
}

pub(crate) fn struct_of_arrays<'a>(arrays: impl Iterator<Item = (&'a str, ArrayRef)>) -> Result<StructArray> {
    let (fields, arrays): (Vec<_>, Vec<_>) =
        arrays.map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array)).unzip();
    Ok(StructArray::try_new(fields.into(), arrays, None)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_exponent_moves_the_point() {
        for (text, value) in
            [("1E-8", 1e-8), ("-1.25E+3", -1250.0), ("0E-18", 0.0), ("12.5", 12.5), ("3e0", 3.0)]
        {
            let plain = super::without_exponent(text);
            assert!(!plain.contains(['e', 'E']) && plain.parse() == Ok(value), "{text} became {plain}");
        }
    }
}
