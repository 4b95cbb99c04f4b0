//! Reads a value from text, as a cast does.

use arrow::datatypes::DataType;
use chrono::NaiveDate;
use lakeshift_core::zone::Zone;

use crate::spark::calendar::{self, HOUR, MINUTE, SECOND};
use crate::spark::decimal;
use crate::spark::value::Value;

type Parser = Box<dyn Fn(&str) -> Option<Value<'static>> + Send + Sync>;

/// `None` if text cannot be cast to the type.
pub(super) fn parser(to: &DataType, zone: Zone) -> Option<Parser> {
    Some(match *to {
        DataType::Binary => Box::new(|text| Some(text.as_bytes().to_vec().into())),
        DataType::Boolean => Box::new(|text| match trim(text).to_ascii_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "1" => Some(true.into()),
            "f" | "false" | "n" | "no" | "0" => Some(false.into()),
            _ => None,
        }),
        DataType::Float32 => Box::new(|text| Some(f64::from(float(text).parse::<f32>().ok()?).into())),
        DataType::Float64 => Box::new(|text| Some(Value::Float(float(text).parse().ok()?))),
        DataType::Decimal128(_, scale) => {
            Box::new(move |text| Some(decimal::digits_at(&decimal::parse(trim(text))?, scale.into())?.into()))
        }
        DataType::Date32 => Box::new(|text| Some(date(trim(text))?.0.into())),
        DataType::Timestamp(_, None) => Box::new(|text| Some(time(text)?.0.into())),
        DataType::Timestamp(_, Some(_)) => Box::new(move |text| {
            let (local, own_zone) = time(text)?;
            Some(own_zone.unwrap_or(zone).to_instant(local).into())
        }),
        _ if to.is_integer() => Box::new(|text| Some(Value::Int(trim(text).parse().ok()?))),
        _ => return None,
    })
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c == ' ' || c.is_ascii_control())
}

/// Java takes a literal's suffix here too.
fn float(text: &str) -> &str {
    let bare = trim(text).strip_suffix(['d', 'D', 'f', 'F']);
    bare.filter(|bare| bare.ends_with(|c: char| c.is_ascii_digit() || c == '.')).unwrap_or(trim(text))
}

/// Takes the digits off the start of `text`, if their count is in the range.
pub(crate) fn take_number(text: &mut &str, count: std::ops::RangeInclusive<usize>) -> Option<i64> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    count.contains(&digits.len()).then(|| digits.parse().ok())?
}

/// Takes the digits after a point off the start of `text`, as microseconds.
pub(crate) fn take_fraction(text: &mut &str) -> i64 {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits.bytes().chain([b'0'; 6]).take(6).fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'))
}

fn eat(text: &mut &str, wanted: char) -> bool {
    text.strip_prefix(wanted).map(|rest| *text = rest).is_some()
}

/// The date that `text` starts with, and what follows the space or the `T` after it.
fn date(mut text: &str) -> Option<(i64, Option<&str>)> {
    let sign = if eat(&mut text, '-') { -1 } else { 1 };
    _ = sign == 1 && eat(&mut text, '+');
    let (year, mut month_and_day) = (take_number(&mut text, 4..=7)?, [1, 1]);
    for field in &mut month_and_day {
        if text.is_empty() {
            break;
        }
        *field = eat(&mut text, '-').then(|| take_number(&mut text, 1..=2))??;
    }
    let date = NaiveDate::from_ymd_opt(sign * year as i32, month_and_day[0] as u32, month_and_day[1] as u32)?;
    let rest = if text.is_empty() { None } else { Some(text.strip_prefix([' ', 'T'])?) };
    Some((calendar::days(date), rest))
}

/// A local time, and the zone that it names.
pub(crate) fn time(text: &str) -> Option<(i64, Option<Zone>)> {
    let (days, rest) = date(trim(text))?;
    let mut local = calendar::midnight(days).ok()?;
    let Some(mut rest) = rest else { return Some((local, None)) };
    for (unit, end) in [(HOUR, 24), (MINUTE, 60), (SECOND, 60)] {
        if unit != HOUR && !eat(&mut rest, ':') {
            return rest.is_empty().then_some((local, None));
        }
        local += unit * take_number(&mut rest, 1..=2).filter(|count| *count < end)?;
    }
    if eat(&mut rest, '.') {
        local += take_fraction(&mut rest);
    }
    Some((local, if rest.is_empty() { None } else { Some(Zone::parse(rest.trim())?) }))
}
