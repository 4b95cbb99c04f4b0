//! Java's patterns for dates and times, such as `yyyy-MM-dd`.

use std::collections::HashMap;
use std::fmt::Write;

use chrono::{Datelike, Month, NaiveDate, Timelike};
use lakeshift_core::zone::Zone;

use crate::error::{Result, bail, error};
use crate::spark::calendar::{self, HOUR, MINUTE, SECOND};
use crate::spark::cast::parse::take_fraction;

pub(super) struct DatePattern {
    text: String,
    parts: Vec<Part>,
}

enum Part {
    Literal(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl DatePattern {
    pub fn new(text: &str) -> Result<Self> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some(first) = rest.chars().next() {
            let count = rest.chars().take_while(|letter| *letter == first).count();
            let (part, length) = match (first, count) {
                ('y', 1..=6)
                | ('M' | 'L' | 'E' | 'Q' | 'q', 1..=4)
                | ('D' | 'X' | 'x' | 'Z', 1..=3)
                | ('a', 1)
                | ('S', 1..=9)
                | ('d' | 'H' | 'h' | 'k' | 'K' | 'm' | 's', 1..=2) => (Part::Field(first, count), count),
                ('\'', _) if let Some((quoted, after)) = rest[1..].split_once('\'') => {
                    // Two quotes stand for one, also inside quotes.
                    let quote = if quoted.is_empty() || after.starts_with('\'') { "'" } else { "" };
                    (Part::Literal(format!("{quoted}{quote}")), quoted.len() + 2)
                }
                _ if first.is_ascii_alphabetic() || "'[]{}#".contains(first) => {
                    bail!(
                        Unsupported,
                        "lakeshift does not know {:?} in the date pattern {text:?}.",
                        &rest[..count]
                    )
                }
                _ => (Part::Literal(first.into()), first.len_utf8()),
            };
            parts.push(part);
            rest = &rest[length..];
        }
        Ok(Self { text: text.to_owned(), parts })
    }

    pub fn for_reading(text: &str) -> Result<Self> {
        let pattern = Self::new(text)?;
        if let Some(Part::Field(letter, _)) =
            pattern.parts.iter().find(|part| matches!(part, Part::Field('E' | 'Q' | 'q' | 'k' | 'K', _)))
        {
            bail!(
                Unsupported,
                "The letter {letter} of the date pattern {text:?} is only for writing a time."
            );
        }
        Ok(pattern)
    }

    pub fn format(&self, instant: i64, zone: Zone) -> Result<String> {
        let (time, mut text) = (calendar::fields(zone.to_local(instant))?, String::new());
        for part in &self.parts {
            let (letter, count) = match *part {
                Part::Literal(ref literal) => {
                    text += literal;
                    continue;
                }
                Part::Field(letter, count) => (letter, count),
            };
            _ = match (letter, count) {
                ('y', 2) => write!(text, "{:02}", time.year().abs() % 100),
                ('y', _) if time.year() < 0 => write!(text, "-{:0count$}", -time.year()),
                ('y', 4..) if time.year() >= 10_i32.pow(count as u32) => write!(text, "+{}", time.year()),
                ('y', _) => write!(text, "{:0count$}", time.year()),
                ('M' | 'L', 3..) => write!(text, "{}", time.format(if count == 3 { "%b" } else { "%B" })),
                ('E', _) => write!(text, "{}", time.format(if count < 4 { "%a" } else { "%A" })),
                ('Q' | 'q', 3) => write!(text, "Q{}", time.quarter()),
                ('Q' | 'q', 4) => {
                    write!(text, "{} quarter", ["1st", "2nd", "3rd", "4th"][time.month0() as usize / 3])
                }
                ('a', _) => write!(text, "{}", time.format("%p")),
                ('S', _) => text.write_str(&format!("{:09}", time.nanosecond())[..count]),
                ('X' | 'x' | 'Z', _) => text.write_str(&offset(zone.offset(instant), letter, count)),
                _ => {
                    let number = match letter {
                        'M' | 'L' => time.month(),
                        'Q' | 'q' => time.quarter(),
                        'D' => time.ordinal(),
                        'd' => time.day(),
                        'H' => time.hour(),
                        'h' => time.hour12().1,
                        'k' => (time.hour() + 23) % 24 + 1,
                        'K' => time.hour() % 12,
                        'm' => time.minute(),
                        _ => time.second(),
                    };
                    write!(text, "{number:0count$}")
                }
            };
        }
        Ok(text)
    }

    /// The local time in `text`, and the zone that it names.
    pub fn parse(&self, text: &str) -> Result<(i64, Option<Zone>)> {
        self.read(text).ok_or_else(|| {
            error!(
                QueryFailed,
                "The text {text:?} is no time of the pattern {:?}. Use try_to_timestamp to get NULL for it.",
                self.text
            )
        })
    }

    fn read(&self, mut text: &str) -> Option<(i64, Option<Zone>)> {
        let (mut fields, mut zone) = (HashMap::new(), None);
        for (index, part) in self.parts.iter().enumerate() {
            let (letter, count) = match *part {
                Part::Literal(ref literal) => {
                    take_word(&mut text, [literal.as_str()])?;
                    continue;
                }
                Part::Field(letter, count) => (if letter == 'L' { 'M' } else { letter }, count),
            };
            let value = match (letter, count) {
                ('M', 3..) => {
                    let names =
                        (1..=12).filter_map(|month| Month::try_from(month).ok()).map(|month| month.name());
                    take_word(&mut text, names.map(|name| if count == 3 { &name[..3] } else { name }))? + 1
                }
                ('a', _) => take_word(&mut text, ["AM", "PM"])?,
                ('X' | 'x' | 'Z', _) => {
                    zone = Some(take_offset(&mut text, letter, count)?);
                    continue;
                }
                _ => {
                    // A field of any length leaves the digits that the fields right after it need.
                    let following = self.parts[index + 1..].iter().map_while(|part| match part {
                        Part::Field('y' | 'M' | 'd' | 'H' | 'h' | 'm' | 's', count @ 2..) => Some(count),
                        _ => None,
                    });
                    let there = text.bytes().take_while(u8::is_ascii_digit).count();
                    let length = match (letter, count) {
                        ('S', _) => there.clamp(1, count),
                        ('D', 2) => there.clamp(2, 3),
                        (_, 1) | ('y', 3) => there.saturating_sub(following.sum()).max(count),
                        _ => count,
                    };
                    let digits;
                    (digits, text) = text.split_at_checked(length).filter(|_| length <= there)?;
                    match (letter, count) {
                        ('S', _) => take_fraction(&mut &*digits),
                        ('y', 2) => 2000 + digits.parse::<i64>().ok()?,
                        _ => digits.parse::<i32>().ok()?.into(),
                    }
                }
            };
            if fields.insert(letter, value).is_some_and(|earlier| earlier != value) {
                return None;
            }
        }
        let field = |letter, default, range: std::ops::Range<i64>| {
            Some(*fields.get(&letter).unwrap_or(&default)).filter(|value| range.contains(value))
        };
        let year = field('y', 1970, 0..262_000)? as i32;
        let date = match fields.get(&'D') {
            Some(day) => NaiveDate::from_yo_opt(year, *day as u32)?,
            None => {
                NaiveDate::from_ymd_opt(year, field('M', 1, 1..13)? as u32, field('d', 1, 1..32)? as u32)?
            }
        };
        let hour = field('H', field('h', 12, 1..13)? % 12 + 12 * field('a', 0, 0..2)?, 0..24)?;
        let time = hour * HOUR
            + field('m', 0, 0..60)? * MINUTE
            + field('s', 0, 0..60)? * SECOND
            + field('S', 0, 0..SECOND)?;
        let is_consistent = fields.get(&'a').is_none_or(|half| *half == hour / 12);
        (text.is_empty() && is_consistent)
            .then_some((calendar::midnight(calendar::days(date)).ok()? + time, zone))
    }
}

fn offset(micros: i64, letter: char, count: usize) -> String {
    let (sign, hours, minutes) =
        (if micros < 0 { '-' } else { '+' }, micros.abs() / HOUR, micros.abs() % HOUR / MINUTE);
    match (letter, count) {
        ('X', _) if hours + minutes == 0 => "Z".into(),
        ('X' | 'x', 1) if minutes == 0 => format!("{sign}{hours:02}"),
        ('X' | 'x', 3) => format!("{sign}{hours:02}:{minutes:02}"),
        _ => format!("{sign}{hours:02}{minutes:02}"),
    }
}

/// An offset is read only as it would be written.
fn take_offset(text: &mut &str, letter: char, count: usize) -> Option<Zone> {
    [6, 5, 3, 1].into_iter().find_map(|length| {
        let (written, rest) = text.split_at_checked(length)?;
        let zone = Zone::parse(written).filter(|_| written.starts_with(['+', '-', 'Z']))?;
        let spelled = |micros| offset(micros, letter, count);
        let is_alike = spelled(zone.offset(0)) == written || spelled(MINUTE).len() == length;
        is_alike.then(|| *text = rest).map(|()| zone)
    })
}

/// Takes one of the words off the start of `text`, in any case, and gives its index.
fn take_word<'w>(text: &mut &str, words: impl IntoIterator<Item = &'w str>) -> Option<i64> {
    words.into_iter().zip(0..).find_map(|(word, index)| {
        let (_, rest) =
            text.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word))?;
        *text = rest;
        Some(index)
    })
}
