//! Time zones, with the names and the rules that Spark takes from Java.

use std::fmt;

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use chrono_tz::Tz;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// The library lists each zone's changes up to this year. Java goes on applying the last rule.
const LAST_LISTED_YEAR: i32 = 2099;

/// The abbreviations that Java reads otherwise than the zone database, or that the database lacks.
const ABBREVIATIONS: [(&str, &str); 10] = [
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MST", "-07:00"),
    ("PST", "America/Los_Angeles"),
    ("Z", "UTC"),
];

/// A time zone. Its instants and local times are microseconds since the start of 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Zone {
    /// Seconds ahead of UTC.
    Fixed(i32),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Reads `Europe/Paris`, `UTC`, `+02:00`, `-0530` or `GMT+2`.
    pub fn parse(name: &str) -> Option<Self> {
        let name = ABBREVIATIONS.iter().find(|(short, _)| *short == name).map_or(name, |(_, full)| full);
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let (sign, digits) = match offset.unwrap_or(name).split_at_checked(1) {
            None if offset.is_some() => return Some(Self::UTC),
            Some(("+", digits)) => (1, digits),
            Some(("-", digits)) => (-1, digits),
            _ => return name.parse().ok().map(Self::Region),
        };
        let parts: Vec<&str> = match digits.len() {
            4 | 6 if !digits.contains(':') => {
                (0..digits.len()).step_by(2).map(|at| digits.get(at..at + 2)).collect::<Option<_>>()?
            }
            _ => digits.split(':').collect(),
        };
        let mut seconds = 0;
        for (index, part) in parts.iter().enumerate() {
            let is_number = part.len() <= 2 && part.bytes().all(|byte| byte.is_ascii_digit());
            let number = part.parse::<i32>().ok().filter(|number| is_number && *number < 60)?;
            seconds += number * [3600, 60, 1].get(index)?;
        }
        (seconds <= 18 * 3600).then_some(Self::Fixed(sign * seconds))
    }

    /// How many microseconds the zone's clocks are ahead of UTC at an instant.
    pub fn offset(self, instant: i64) -> i64 {
        let seconds = match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => {
                let time = DateTime::from_timestamp_micros(instant).unwrap_or_default().naive_utc();
                let time = time.with_year(listed_year(time.year())).unwrap_or(time);
                region.offset_from_utc_datetime(&time).fix().local_minus_utc()
            }
        };
        i64::from(seconds) * SECOND
    }

    /// What the zone's clocks show at an instant.
    pub fn to_local(self, instant: i64) -> i64 {
        instant.saturating_add(self.offset(instant))
    }

    /// The instant of a local time. One that a change of the clocks skips or repeats has the offset from before it.
    pub fn to_instant(self, local: i64) -> i64 {
        let [before, after] = [-DAY, DAY].map(|step| self.offset(local.saturating_add(step)));
        let fits = |offset: i64| self.offset(local.saturating_sub(offset)) == offset;
        local.saturating_sub(if fits(before) || !fits(after) { before } else { after })
    }
}

/// A year whose changes are listed, and whose dates fall on the same weekdays.
fn listed_year(year: i32) -> i32 {
    let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
    let mut listed = (LAST_LISTED_YEAR - 27..=LAST_LISTED_YEAR).rev();
    match year {
        ..=LAST_LISTED_YEAR => year,
        _ => listed.find(|listed| calendar(*listed) == calendar(year)).unwrap_or(year),
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UTC => f.write_str("UTC"),
            Self::Fixed(seconds) => chrono::FixedOffset::east_opt(seconds).ok_or(fmt::Error)?.fmt(f),
            Self::Region(region) => region.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(time: &str) -> i64 {
        time.parse::<chrono::NaiveDateTime>().unwrap().and_utc().timestamp_micros()
    }

    #[test]
    fn a_zone_has_javas_names() {
        for (name, seconds) in
            [("Z", 0), ("GMT+2", 7200), ("-0530", -19_800), ("+5:30", 19_800), ("EST", -18_000)]
        {
            assert_eq!(Zone::parse(name), Some(Zone::Fixed(seconds)), "{name}");
        }
        for name in ["", "+", "+19", "+1:60", "++1", "+é0é", "europe/paris", "Mars/Olympus"] {
            assert_eq!(Zone::parse(name), None, "{name}");
        }
    }

    #[test]
    fn a_skipped_or_repeated_time_has_the_earlier_offset_and_the_rules_go_on_for_ever() {
        let paris = Zone::parse("Europe/Paris").unwrap();
        for (local, utc) in [
            ("2024-03-31T02:30:00", "2024-03-31T01:30:00"),
            ("2024-03-31T03:30:00", "2024-03-31T01:30:00"),
            ("2024-10-27T02:30:00", "2024-10-27T00:30:00"),
            ("9999-07-01T12:00:00", "9999-07-01T10:00:00"),
        ] {
            assert_eq!(paris.to_instant(micros(local)), micros(utc), "{local}");
        }
    }
}
