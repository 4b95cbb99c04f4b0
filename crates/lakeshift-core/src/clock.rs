//! Time that tests can move.

use std::fmt::Debug;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

/// Milliseconds since the Unix epoch, the unit of every time in a Delta log, or a span of them.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const HOUR: Millis = 3600 * SECOND;
pub const DAY: Millis = 24 * HOUR;

pub trait Clock: Debug + Send + Sync {
    fn now(&self) -> Millis;
}

#[derive(Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Millis {
        Utc::now().timestamp_millis()
    }
}

/// A time in UTC, spelled so that `TIMESTAMP AS OF` takes it back.
pub fn display(time: Millis) -> String {
    match DateTime::from_timestamp_millis(time) {
        Some(time) => time.format("%Y-%m-%d %H:%M:%S%.3f").to_string(),
        None => format!("{time} ms after 1970"),
    }
}

/// A time as people write one, with every field in two digits and the seconds there. `None` if it is no such time.
pub fn spell_in_full(text: &str) -> Option<String> {
    // A year of two digits would be taken for one in the first century.
    let text = Some(text.trim()).filter(|text| text.find('-') == Some(4))?;
    let (date, rest) = NaiveDate::parse_and_remainder(text, "%Y-%m-%d").ok()?;
    if rest.is_empty() {
        return Some(date.to_string());
    }
    let rest = rest.strip_prefix(['T', 't', ' '])?.trim_start();
    let (time, zone) = ["%H:%M:%S%.f", "%H:%M"]
        .iter()
        .find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?;
    let zone = match zone.trim() {
        zone if ["Z", "UTC", "GMT"].iter().any(|utc| utc.eq_ignore_ascii_case(zone)) => "Z".to_owned(),
        zone if zone.is_empty() || zone.starts_with(['+', '-']) => zone.to_owned(),
        zone if zone.contains('/') => format!(" {zone}"),
        _ => return None,
    };
    Some(format!("{date} {time}{zone}"))
}

const UNITS: [(&str, Millis); 6] = [
    ("week", 7 * DAY),
    ("day", DAY),
    ("hour", HOUR),
    ("minute", 60 * SECOND),
    ("second", SECOND),
    ("millisecond", 1),
];

/// Reads a span as Spark writes one, such as `interval 1 week 12 hours`.
pub fn parse_span(text: &str) -> Option<Millis> {
    let text = text.trim().to_ascii_lowercase();
    let words: Vec<_> = text.strip_prefix("interval").unwrap_or(&text).split_whitespace().collect();
    let spans = words.chunks(2).map(|pair| {
        let (_, unit) = UNITS
            .iter()
            .find(|(name, _)| Some(*name) == pair.get(1).map(|unit| unit.trim_end_matches('s')))?;
        unit.checked_mul(pair[0].parse::<u32>().ok()?.into())
    });
    spans.reduce(|sum, span| sum?.checked_add(span?))?
}

pub fn display_span(span: Millis) -> String {
    let (name, unit) = UNITS[1..].iter().find(|(_, unit)| span % unit == 0).copied().unwrap_or(UNITS[5]);
    format!("{} {name}s", span / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_read_as_spark_writes_them() {
        assert_eq!(parse_span("interval 1 week"), Some(7 * DAY));
        assert_eq!(parse_span("2 Days 3 HOURS"), Some(2 * DAY + 3 * HOUR));
        for bad in ["", "interval", "7", "-1 days", "1 month", "days 1"] {
            assert_eq!(parse_span(bad), None, "{bad}");
        }
        assert_eq!(display_span(2 * DAY + 3 * HOUR), "51 hours");
    }
}
