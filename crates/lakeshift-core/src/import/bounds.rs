//! A file's statistics, from its footer or from bounds that a manifest has. A bound that may not hold is left out, since it would hide rows.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Schema, TimeUnit};
use chrono::{DateTime, Datelike};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics as OfChunk;

use crate::delta::parquet_file::calendar;

/// Delta's default for `dataSkippingNumIndexedCols`.
pub(super) const INDEXED_COLUMNS: usize = 32;
const LONGEST_TEXT: usize = 64;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bound {
    Number(i128),
    Text(String),
}

/// JSON that keeps every digit of a decimal.
#[derive(Default)]
struct Tree {
    leaf: Option<String>,
    children: BTreeMap<String, Tree>,
}

impl Tree {
    fn insert(&mut self, kind: &str, path: &[String], json: String) {
        let kind = self.children.entry(kind.to_owned()).or_default();
        path.iter().fold(kind, |tree, name| tree.children.entry(name.clone()).or_default()).leaf = Some(json);
    }

    fn json(&self) -> String {
        let entries = self.children.iter().map(|(name, child)| format!("{}:{}", quoted(name), child.json()));
        self.leaf.clone().unwrap_or_else(|| format!("{{{}}}", entries.collect::<Vec<_>>().join(",")))
    }
}

pub(super) struct Statistics(Tree);

impl Statistics {
    pub fn new(rows: u64) -> Self {
        let mut tree = Tree::default();
        tree.insert("numRecords", &[], rows.to_string());
        Self(tree)
    }

    pub fn count_nulls(&mut self, path: &[String], nulls: u64) {
        self.0.insert("nullCount", path, nulls.to_string());
    }

    pub fn bound(&mut self, path: &[String], data_type: &DataType, (least, most): (Bound, Bound)) {
        if let (Some(least), Some(most)) = (spell(least, data_type, false), spell(most, data_type, true)) {
            self.0.insert("minValues", path, least);
            self.0.insert("maxValues", path, most);
        }
    }

    pub fn json(&self) -> String {
        self.0.json()
    }
}

pub(super) fn statistics(footer: &ParquetMetaData, schema: &Schema) -> String {
    let mut stats = Statistics::new(footer.file_metadata().num_rows().unsigned_abs());
    let leaves = footer.file_metadata().schema_descr().columns().iter().enumerate();
    for (index, leaf) in leaves.filter(|(_, leaf)| leaf.max_rep_level() == 0).take(INDEXED_COLUMNS) {
        let path = leaf.path().parts();
        let chunks = || {
            footer.row_groups().iter().filter(|group| group.num_rows() > 0).map(|group| group.column(index))
        };
        if let Some(nulls) = chunks().map(null_count).sum() {
            stats.count_nulls(path, nulls);
        }
        if calendar::moves_values(footer, index) {
            continue;
        }
        let with_values =
            chunks().filter(|chunk| null_count(chunk) != Some(chunk.num_values().unsigned_abs()));
        let ranges = with_values
            .map(|chunk| range(chunk.statistics()?, type_at(schema, path)?))
            .collect::<Option<Vec<_>>>();
        let range = ranges.into_iter().flatten().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        if let (Some(range), Some(data_type)) = (range, type_at(schema, path)) {
            stats.bound(path, data_type, range);
        }
    }
    stats.json()
}

fn null_count(chunk: &ColumnChunkMetaData) -> Option<u64> {
    chunk.statistics()?.null_count_opt()
}

fn type_at<'a>(schema: &'a Schema, path: &[String]) -> Option<&'a DataType> {
    let top = schema.fields().find(path.first()?)?.1.data_type();
    path[1..].iter().try_fold(top, |parent, name| match parent {
        DataType::Struct(fields) => Some(fields.find(name)?.1.data_type()),
        _ => None,
    })
}

/// Floats have none: a footer does not say whether there is a NaN, which Spark orders above every number.
fn range(statistics: &OfChunk, data_type: &DataType) -> Option<(Bound, Bound)> {
    let of_bytes = |bytes: &[u8]| match data_type {
        DataType::Utf8 => Some(Bound::Text(str::from_utf8(bytes).ok()?.to_owned())),
        DataType::Decimal128(_, _) => big_endian(bytes).map(Bound::Number),
        _ => None,
    };
    let numbers = |least: i128, most: i128| Some((Bound::Number(least), Bound::Number(most)));
    match statistics {
        OfChunk::Int32(values) => numbers((*values.min_opt()?).into(), (*values.max_opt()?).into()),
        OfChunk::Int64(values) => numbers((*values.min_opt()?).into(), (*values.max_opt()?).into()),
        // Old writers compared bytes as signed.
        OfChunk::ByteArray(_) | OfChunk::FixedLenByteArray(_) if !statistics.is_min_max_deprecated() => {
            of_bytes(statistics.min_bytes_opt()?).zip(of_bytes(statistics.max_bytes_opt()?))
        }
        _ => None,
    }
}

/// In two's complement.
pub(super) fn big_endian(bytes: &[u8]) -> Option<i128> {
    let sign = -i128::from(*bytes.first().filter(|_| bytes.len() <= 16)? >> 7);
    Some(bytes.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)))
}

fn spell(bound: Bound, data_type: &DataType, is_upper: bool) -> Option<String> {
    let number = match bound {
        Bound::Text(text) => return (text.len() <= LONGEST_TEXT).then(|| quoted(&text)),
        Bound::Number(number) => number,
    };
    let time = |millis: i128, format: &str| {
        let time = DateTime::from_timestamp_millis(millis.try_into().ok()?)?;
        (1..=9999).contains(&time.year()).then(|| quoted(&time.format(format).to_string()))
    };
    match data_type {
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => Some(number.to_string()),
        DataType::Decimal128(_, scale) => {
            let scale = usize::try_from(*scale).ok()?;
            let digits = format!("{:0width$}", number.unsigned_abs(), width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            let sign = if number < 0 { "-" } else { "" };
            let point = if scale > 0 { "." } else { "" };
            Some(format!("{sign}{whole}{point}{fraction}"))
        }
        DataType::Date32 => time(number * 86_400_000, "%Y-%m-%d"),
        DataType::Timestamp(unit, zone) => {
            // Delta keeps milliseconds, so each bound is rounded outwards.
            let millis = match unit {
                TimeUnit::Millisecond => number,
                TimeUnit::Microsecond => (number + if is_upper { 999 } else { 0 }).div_euclid(1000),
                TimeUnit::Second | TimeUnit::Nanosecond => return None,
            };
            time(millis, if zone.is_some() { "%Y-%m-%dT%H:%M:%S%.3fZ" } else { "%Y-%m-%dT%H:%M:%S%.3f" })
        }
        _ => None,
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_exact_or_rounded_outwards() {
        let spelled = |number, data_type: &DataType| {
            [false, true].map(|upper| spell(Bound::Number(number), data_type, upper).unwrap())
        };
        assert_eq!(spelled(-5, &DataType::Decimal128(9, 3)), ["-0.005"; 2]);
        assert_eq!(spelled(-1, &DataType::Date32), ["\"1969-12-31\""; 2]);
        assert_eq!(
            spelled(-1, &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
            ["\"1969-12-31T23:59:59.999Z\"", "\"1970-01-01T00:00:00.000Z\""]
        );
        assert!(spell(Bound::Number(-1), &DataType::UInt32, true).is_none());
    }
}
