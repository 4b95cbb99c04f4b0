//! Numbers and strings in Java's formats.

use arrow::datatypes::DataType::{self, Boolean, Int32, Null, Utf8};
use bigdecimal::{BigDecimal, RoundingMode};

use super::Takes::{Any, More, Number, Optional, Text};
use super::{Call, Function, function};
use crate::error::{Result, bail, error};
use crate::spark::cast::parse::take_number;
use crate::spark::cast::spell;
use crate::spark::term::Term;
use crate::spark::value::Value;
use crate::spark::{decimal, types};

pub(super) const FUNCTIONS: &[Function] = &[
    function("format_number", &[Number, Any], format_number),
    // datafusion-spark's cuts strings by bytes, and drops the point of a decimal.
    function("format_string, printf", &[Text, Optional, Any, More], |call| {
        let kinds: Vec<_> = call.args.iter().map(|argument| argument.kind.clone()).collect();
        if !kinds.iter().all(|kind| kind.is_numeric() || matches!(kind, Utf8 | Boolean | Null)) {
            return Err(call.wrong_types());
        }
        call.rows_with_nulls(Utf8, move |row| match row[0] {
            Value::Null => Ok(Value::Null),
            _ => format_string(row, &kinds).map(Value::from),
        })
    }),
];

/// A number that has no sign, with a comma before each three digits of its whole part.
fn grouped(number: &str) -> String {
    let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",") + fraction
}

fn format_string(row: &[Value<'_>], kinds: &[DataType]) -> Result<String> {
    let (mut text, mut rest, mut next) = (String::new(), row[0].text(), 1..);
    while let Some((before, after)) = rest.split_once('%') {
        let length =
            after.find(|c: char| c.is_alphabetic() || c == '%').filter(|at| after.is_char_boundary(at + 1));
        let (format, following) = after.split_at(length.map_or(after.len(), |at| at + 1));
        let (place, own) = format.split_once('$').map_or((None, format), |(place, own)| (Some(place), own));
        let formatted = match format {
            "%" => Some("%".into()),
            "n" => Some("\n".into()),
            _ => {
                let place =
                    place.map_or_else(|| next.next(), |place| place.parse().ok().filter(|place| *place > 0));
                place.and_then(|place| one_value(own, row.get(place)?, &kinds[place]))
            }
        };
        text += before;
        text += &formatted.ok_or_else(|| {
            error!(
                Unsupported,
                "format_string has no value that it can write as %{format}. It knows %s, %d, %x and %f."
            )
        })?;
        rest = following;
    }
    Ok(text + rest)
}

/// `format` is like `-10.2f`.
fn one_value(format: &str, value: &Value<'_>, kind: &DataType) -> Option<String> {
    let mut rest = format.trim_start_matches(['-', '+', '0', ',']);
    let flags = &format[..format.len() - rest.len()];
    let width = take_number(&mut rest, 1..=4)
        .or(flags.chars().all(|flag| "+,".contains(flag)).then_some(0))? as usize;
    let mut precision = None;
    if let Some(digits) = rest.strip_prefix('.') {
        rest = digits;
        precision = Some(take_number(&mut rest, 1..=3)?);
    }
    let signed = |is_negative: bool, digits: String| {
        let sign = if is_negative {
            "-"
        } else if flags.contains('+') {
            "+"
        } else {
            ""
        };
        let digits = if flags.contains(',') { grouped(&digits) } else { digits };
        let width = if flags.contains('0') { width.saturating_sub(sign.len()) } else { 0 };
        format!("{sign}{digits:0>width$}")
    };
    // Java counts in UTF-16, where an emoji is two.
    let cut = |text: String| {
        let units = text.encode_utf16().take(precision.map_or(usize::MAX, |most| most as usize));
        String::from_utf16(&units.collect::<Vec<_>>()).ok()
    };
    let text: String = match (rest, value) {
        ("s" | "d" | "x" | "f", Value::Null) => cut("null".into())?,
        ("s", _) if !flags.contains(['+', '0', ',']) => cut(match value {
            Value::Digits(digits) => decimal::java_text(*digits, types::scale(kind)),
            _ => spell::speller(kind, Default::default())?(value).ok()?,
        })?,
        ("d", Value::Int(value)) if precision.is_none() => {
            signed(*value < 0, value.unsigned_abs().to_string())
        }
        ("x", Value::Int(value)) if precision.is_none() && !flags.contains(['+', ',']) => {
            signed(false, format!("{:x}", *value as u64 & u64::MAX >> (64 - 8 * kind.primitive_width()?)))
        }
        ("f", Value::Float(value)) if !value.is_finite() && !flags.contains('+') => spell::float(*value),
        ("f", Value::Float(value)) => {
            let rounded = decimal::of_double(value.abs())?
                .with_scale_round(precision.unwrap_or(6), RoundingMode::HalfUp);
            signed(value.is_sign_negative(), rounded.to_plain_string())
        }
        _ => return None,
    };
    let spaces = " ".repeat(width.saturating_sub(text.encode_utf16().count()));
    Some(if flags.contains('-') { text + &spaces } else { spaces + &text })
}

fn format_number(call: Call<'_>) -> Result<Term> {
    if !call.kind(1).is_integer() && !call.kind(1).is_null() {
        bail!(Unsupported, "format_number takes a count of decimal places here, and no pattern.");
    }
    let scale = types::scale(&call.kind(0));
    call.cast(1, &Int32)?.rows(Utf8, move |row| {
        let places = match row[1].int() {
            ..0 => return Ok(Value::Null),
            places @ 0..=100 => places,
            _ => bail!(LimitExceeded, "format_number gives up to 100 decimal places."),
        };
        let (number, is_negative) = match row[0] {
            Value::Float(value) if value.is_nan() => return Ok("NaN".into()),
            Value::Float(value) if value.is_infinite() => {
                return Ok(if value < 0.0 { "-∞" } else { "∞" }.into());
            }
            Value::Float(value) => (digits_to_round(value, places), value.is_sign_negative()),
            _ => (BigDecimal::new(row[0].digits().into(), scale.into()), row[0].digits() < 0),
        };
        let text = number.abs().with_scale_round(places, RoundingMode::HalfEven).to_plain_string();
        Ok(format!("{}{}", if is_negative { "-" } else { "" }, grouped(&text)).into())
    })
}

/// Java prints a double's shortest digits, but decides a tie by its exact value.
fn digits_to_round(value: f64, places: i64) -> BigDecimal {
    let shortest = decimal::of_double(value).unwrap_or_default();
    if shortest.fractional_digit_count() <= places { shortest } else { value.try_into().unwrap_or(shortest) }
}
