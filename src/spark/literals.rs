//! Numbers and intervals as they are typed.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::calendar::{DAY, HOUR, MINUTE, SECOND};
use super::cast::parse::{take_fraction, take_number};
use super::decimal;
use super::term::Term;
use super::types::{DAYS, MONTHS, MOST_DIGITS, PART_OF_SPAN, SPAN};
use super::value::{Value, build};
use crate::error::{Result, error};

/// The fields of an interval in order, with their size in months or microseconds, and the sign that precedes each.
const FIELDS: [(&str, i64, char); 6] = [
    ("year", 12, ' '),
    ("month", 1, '-'),
    ("day", DAY, ' '),
    ("hour", HOUR, ' '),
    ("minute", MINUTE, ':'),
    ("second", SECOND, ':'),
];
const FIRST_OF_DAYS: usize = 2;
const SECONDS: usize = 5;

/// A number with its sign and its suffix, in lower case.
pub(super) fn number(text: &str) -> Result<Term> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let double = || digits.parse().ok().filter(|value: &f64| value.is_finite()).map(ScalarValue::from);
    let value = match &text[digits.len()..] {
        "y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "s" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "l" => digits.parse::<i64>().ok().map(ScalarValue::from),
        "f" => digits.parse().ok().filter(|value: &f32| value.is_finite()).map(ScalarValue::from),
        "d" => double(),
        "bd" => exact(digits),
        _ if digits.contains('e') => double(),
        _ => (digits.parse::<i32>().ok().map(ScalarValue::from))
            .or_else(|| digits.parse::<i64>().ok().map(ScalarValue::from))
            .or_else(|| exact(digits)),
    };
    value.map(Term::literal).ok_or_else(|| {
        error!(
            InvalidQuery,
            "The number {text} does not fit its type. A decimal has up to 38 digits, and the suffix D makes a double."
        )
    })
}

fn exact(text: &str) -> Option<ScalarValue> {
    let number = decimal::parse(text)?;
    let scale = i32::try_from(number.fractional_digit_count().max(0)).ok()?;
    let digits = decimal::digits_at(&number, scale)?;
    let precision = (digits.unsigned_abs().to_string().len() as i32).max(scale);
    (precision <= MOST_DIGITS).then_some(ScalarValue::Decimal128(Some(digits), precision as u8, scale as i8))
}

/// `'1 day 2 hours'` without fields, or `'1 02'` with the fields `day` and `hour`.
pub(super) fn interval(text: &str, fields: Option<(&str, &str)>) -> Result<Term> {
    let text = text.trim().to_lowercase();
    let read = match fields {
        Some((first, last)) => between_fields(&text, first, last),
        None => of_units(&text),
    };
    let (amount, kind) = read.ok_or_else(|| {
        error!(
            InvalidQuery,
            "'{text}' is no interval here. Write one like INTERVAL 2 DAYS 3 HOURS, with no days beside months."
        )
    })?;
    let array = build(&kind, &[&Value::Int(amount).fit(&kind)?])?;
    Ok(Term::literal(ScalarValue::try_from_array(&array, 0)?))
}

fn kind_of(first: usize, last: usize) -> Option<DataType> {
    Some(match (first, last) {
        (_, ..FIRST_OF_DAYS) => MONTHS,
        (..FIRST_OF_DAYS, _) => return None,
        (FIRST_OF_DAYS, FIRST_OF_DAYS) => DAYS,
        (FIRST_OF_DAYS, SECONDS) => SPAN,
        _ => PART_OF_SPAN,
    })
}

fn field(name: &str) -> Option<usize> {
    FIELDS.iter().position(|(known, _, _)| *known == name)
}

fn take_sign(text: &mut &str) -> i64 {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    *text = text.strip_prefix(['-', '+']).unwrap_or(text).trim_start();
    sign
}

/// The count at the start of `text`, in the smallest unit. Only seconds have a fraction.
fn take_amount(text: &mut &str, size: i64) -> Option<i64> {
    let whole = take_number(text, 1..=18)?.checked_mul(size)?;
    let Some(rest) = text.strip_prefix('.').filter(|_| size == SECOND) else { return Some(whole) };
    *text = rest;
    whole.checked_add(take_fraction(text))
}

fn of_units(text: &str) -> Option<(i64, DataType)> {
    let (mut total, mut used) = (0_i64, Vec::new());
    let mut rest = text.strip_prefix("interval").unwrap_or(text).trim_start();
    while !rest.is_empty() {
        let sign = take_sign(&mut rest);
        let (mut count, after) = rest.split_once(' ')?;
        let (unit, after) = after.trim_start().split_once(' ').unwrap_or((after.trim_start(), ""));
        let (index, size) = match unit.strip_suffix('s').unwrap_or(unit) {
            "week" => (FIRST_OF_DAYS, 7 * DAY),
            "millisecond" => (SECONDS, 1000),
            "microsecond" => (SECONDS, 1),
            unit => field(unit).map(|index| (index, FIELDS[index].1))?,
        };
        total = total.checked_add(sign * take_amount(&mut count, size).filter(|_| count.is_empty())?)?;
        used.push(index);
        rest = after.trim_start();
    }
    Some((total, kind_of(*used.iter().min()?, *used.iter().max()?)?))
}

fn between_fields(mut text: &str, first: &str, last: &str) -> Option<(i64, DataType)> {
    let (first, last) = (field(first)?, field(last)?);
    let sign = take_sign(&mut text);
    let mut total = take_amount(&mut text, FIELDS[first].1).filter(|_| first < last)?;
    for index in first + 1..=last {
        let (_, size, separator) = FIELDS[index];
        text = text.strip_prefix(separator)?;
        let amount = take_amount(&mut text, size).filter(|amount| *amount < FIELDS[index - 1].1)?;
        total = total.checked_add(amount)?;
    }
    Some((sign * total, kind_of(first, last).filter(|_| text.is_empty())?))
}
