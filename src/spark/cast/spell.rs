//! Writes a value as text, as a cast does.

use std::fmt::LowerExp;

use arrow::datatypes::DataType;
use lakeshift_core::delta::schema::is_variant;
use lakeshift_core::zone::Zone;

use crate::error::{Result, error};
use crate::spark::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use crate::spark::decimal;
use crate::spark::types::{self, DAYS, SPAN};
use crate::spark::value::Value;

type Speller = Box<dyn Fn(&Value<'_>) -> Result<String> + Send + Sync>;

/// `None` for a type whose text we cannot know, such as an interval whose fields the type does not keep.
pub(crate) fn speller(kind: &DataType, zone: Zone) -> Option<Speller> {
    let parts = types::children(kind).iter().map(|child| speller(child, zone)).collect::<Option<Vec<_>>>()?;
    let spell: Speller = match *kind {
        DataType::Null | DataType::Utf8 => Box::new(|value| Ok(value.text().to_owned())),
        DataType::Boolean => Box::new(|value| Ok(value.bool().to_string())),
        DataType::Float32 => Box::new(|value| Ok(float(value.float() as f32))),
        DataType::Float64 => Box::new(|value| Ok(float(value.float()))),
        DataType::Decimal128(_, scale) => {
            Box::new(move |value| Ok(decimal::text(value.digits(), scale.into())))
        }
        DataType::Binary => Box::new(|value| {
            String::from_utf8(value.bytes().to_vec()).map_err(|_| {
                error!(Unsupported, "Some bytes are not UTF-8, so they cannot be a string. Use hex.")
            })
        }),
        DataType::Date32 => Box::new(|value| Ok(calendar::date(value.int())?.to_string())),
        DataType::Timestamp(_, None) => Box::new(|value| time(value.int())),
        DataType::Timestamp(_, Some(_)) => Box::new(move |value| time(zone.to_local(value.int()))),
        DataType::List(_) => Box::new(move |list| Ok(format!("[{}]", joined(list, &parts, ", ")?))),
        DataType::Struct(ref fields) if is_variant(fields) => return None,
        DataType::Struct(_) => Box::new(move |fields| Ok(format!("{{{}}}", joined(fields, &parts, ", ")?))),
        DataType::Map(_, _) => Box::new(move |map| {
            let pairs = map.items().iter().map(|pair| joined(pair, &parts, " -> "));
            Ok(format!("{{{}}}", pairs.collect::<Result<Vec<_>>>()?.join(", ")))
        }),
        _ if kind.is_integer() => Box::new(|value| Ok(value.int().to_string())),
        _ if *kind == DAYS => Box::new(|value| Ok(format!("INTERVAL '{}' DAY", value.int() / DAY))),
        _ if *kind == SPAN => Box::new(|value| Ok(span(value.int()))),
        _ => return None,
    };
    Some(Box::new(move |value| if value.is_null() { Ok("null".into()) } else { spell(value) }))
}

fn joined(value: &Value<'_>, parts: &[Speller], separator: &str) -> Result<String> {
    let texts = value.items().iter().zip(parts.iter().cycle()).map(|(item, spell)| spell(item));
    Ok(texts.collect::<Result<Vec<_>>>()?.join(separator))
}

/// Java's spelling: plain from 0.001 up to 10 million, and with an exponent beyond.
pub(crate) fn float<T: Copy + LowerExp + ToString>(value: T) -> String {
    let with_point =
        |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    match format!("{value:e}").split_once('e') {
        None => value.to_string().replace("inf", "Infinity"),
        Some((_, exponent)) if matches!(exponent.parse(), Ok(-3..=6)) => with_point(&value.to_string()),
        // Java gives at least two digits, and the second is not always 0.
        Some((digits, _)) if !digits.contains('.') => format!("{value:.1e}").replace('e', "E"),
        Some((digits, exponent)) => format!("{digits}E{exponent}"),
    }
}

fn without_idle_zeros(text: &str) -> &str {
    text.trim_end_matches('0').trim_end_matches('.')
}

fn time(local: i64) -> Result<String> {
    Ok(without_idle_zeros(&calendar::fields(local)?.format("%Y-%m-%d %H:%M:%S%.6f").to_string()).to_owned())
}

fn span(micros: i64) -> String {
    let part = |unit: i64, of: i64| (micros % of / unit).abs();
    let (sign, days) = (if micros < 0 { "-" } else { "" }, (micros / DAY).abs());
    let (hours, minutes, seconds) = (part(HOUR, DAY), part(MINUTE, HOUR), part(SECOND, MINUTE));
    let text = format!("{sign}{days} {hours:02}:{minutes:02}:{seconds:02}.{:06}", part(1, SECOND));
    format!("INTERVAL '{}' DAY TO SECOND", without_idle_zeros(&text))
}
