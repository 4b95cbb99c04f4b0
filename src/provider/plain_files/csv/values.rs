//! Gives a column of text the type that keeps each of its values, and converts it.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, TimeUnit};
use lakeshift_core::delta::log::stats::{in_zone, would_be_cut};
use lakeshift_core::zone::Zone;
use regex::Regex;

use crate::error::Result;

/// Every decimal number with so many digits comes back from a double.
const SAFE_DIGITS: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Null,
    Boolean,
    Integer,
    /// One that a double does not hold.
    LongInteger,
    Double,
    /// It would be a number if the comma were the decimal separator.
    CommaNumber,
    Date,
    Timestamp,
    Text,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap_or_else(|error| unreachable!("{error}"))
}

impl Kind {
    /// A leading zero or plus belongs to a code or a telephone number, which is text.
    pub fn of(text: &str, decimal_separator: Option<char>) -> Self {
        static NUMBER: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^-?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$"));
        static WITH_COMMA: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+),[0-9]+$"));
        static TIME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}"));

        let digits = text.strip_prefix('-').unwrap_or(text);
        if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return match text.parse::<i64>() {
                _ if digits.len() > 1 && digits.starts_with('0') => Self::Text,
                Ok(number) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Self::Integer,
                Ok(_) => Self::LongInteger,
                Err(_) => Self::Text,
            };
        }
        match () {
            () if WITH_COMMA.is_match(text) => match decimal_separator {
                Some(',') => Self::of(&with_point(text), None),
                Some(_) => Self::Text,
                None => Self::CommaNumber,
            },
            () if NUMBER.is_match(text) && decimal_separator != Some(',') && fits_a_double(text) => {
                Self::Double
            }
            () if ["NaN", "nan", "inf", "-inf"].contains(&text) => Self::Double,
            () if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) => Self::Boolean,
            () if text.len() == 10 && text.parse::<chrono::NaiveDate>().is_ok() => Self::Date,
            () if TIME.is_match(text) && is_whole_microseconds(text) => Self::Timestamp,
            () => Self::Text,
        }
    }

    pub fn and(self, other: Self) -> Self {
        use Kind::{CommaNumber, Date, Double, Integer, LongInteger, Null, Text, Timestamp};
        match (self, other) {
            _ if self == other => self,
            (Null, kind) | (kind, Null) => kind,
            (Integer, kind @ (LongInteger | Double | CommaNumber))
            | (kind @ (LongInteger | Double | CommaNumber), Integer) => kind,
            (Date, Timestamp) | (Timestamp, Date) => Timestamp,
            _ => Text,
        }
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer | Self::LongInteger => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => timestamp(),
            Self::Null | Self::CommaNumber | Self::Text => DataType::Utf8,
        }
    }
}

pub(super) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// Nanoseconds reach only from 1677 to 2262, and 9999-12-31 is a common end.
fn is_whole_microseconds(text: &str) -> bool {
    match string_to_timestamp_nanos(text) {
        Ok(time) => time % 1000 == 0,
        Err(_) => arrow::compute::kernels::cast_utils::string_to_datetime(&chrono::Utc, text).is_ok(),
    }
}

/// Whether the double prints as the same digits.
fn fits_a_double(text: &str) -> bool {
    let digits = |number: &str| {
        let digits = number.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
        digits.trim_matches('0').to_owned()
    };
    let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) else { return false };
    if text.len() <= SAFE_DIGITS && number.is_normal() {
        return true;
    }
    let given = digits(text);
    given == digits(&format!("{number:.*e}", given.len().saturating_sub(1)))
}

/// `1.234,5` as `1234.5`.
fn with_point(text: &str) -> String {
    text.replace('.', "").replace(',', ".")
}

/// A value that the type does not hold becomes null. A time without a zone is in `zone`.
pub(super) fn convert(
    texts: &ArrayRef,
    to: &DataType,
    decimal_separator: Option<char>,
    zone: Zone,
) -> Result<ArrayRef> {
    let mut texts = texts.clone();
    if to.is_numeric() && decimal_separator == Some(',') {
        // Without a comma, a point may have been meant either way.
        let number = |text: Option<&str>| {
            text.filter(|text| text.contains(',') || !text.contains('.')).map(with_point)
        };
        texts = Arc::new(texts.as_string::<i32>().iter().map(number).collect::<StringArray>());
    }
    let is_cut = BooleanArray::from_unary(texts.as_string::<i32>(), |text| would_be_cut(text, to));
    Ok(in_zone(nullif(&cast(&texts, to)?, &is_cut)?, &texts, zone)?)
}

#[cfg(test)]
mod tests {
    use super::Kind::{self, *};

    #[test]
    fn a_text_has_a_type_only_if_that_keeps_it() {
        for (kind, texts) in [
            (Integer, "0 -7 1234"),
            (LongInteger, "9007199254740993"),
            (Double, "1.5 -.5 1e-7 0.10000000000000001 0.30000000000000004 NaN 0.0"),
            (CommaNumber, "1,5 -1.234,56"),
            (Date, "2024-02-29"),
            (Timestamp, "2024-02-29T10:00:00Z 9999-12-31T23:59:59"),
            (
                Text,
                "01234 +4930 007.5 - 99999999999999999999 12345678901234567.89 1e999 2023-02-29 2024-02-29T10:00:00.123456789",
            ),
        ] {
            texts.split(' ').for_each(|text| assert_eq!(Kind::of(text, None), kind, "{text}"));
        }
        assert_eq!(
            [Kind::of("1.234,5", Some(',')), Kind::of("1.234", Some(',')), LongInteger.and(Double)],
            [Double, Text, Text]
        );
    }
}
