//! Spark's legacy calendar, which is Julian before 15 October 1582.
//!
//! Spark 2 wrote it always, and later versions do on request. The stored number of an ancient day then differs from
//! ours, by up to ten days, and only the file's footer says so.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use chrono::{DateTime, NaiveDate, Offset, TimeZone};
use parquet::basic::{ConvertedType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::delta::schema::reshape::{Matching, map_children, reshape};
use crate::error::{Result, error};
use crate::storage::Location;

const VERSION: &str = "org.apache.spark.version";

/// 15 October 1582. From this day on the calendars agree.
pub const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// The start of 1900 in UTC, in microseconds. Before it, the calendars also disagree about a zone's offset.
pub const FIRST_COMMON_INSTANT: i64 = -2_208_988_800 * SECOND;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// Spark rebases with a table of its own, which differs from today's time zone database for these.
const DISPUTED_ZONES: &str = "Africa/Blantyre Africa/Bujumbura Africa/Casablanca Africa/El_Aaiun Africa/Gaborone \
    Africa/Harare Africa/Kigali Africa/Lubumbashi Africa/Lusaka Africa/Maputo America/Ciudad_Juarez \
    America/Coyhaique America/Matamoros America/Nipigon America/Rainy_River America/Thunder_Bay America/Yellowknife \
    Antarctica/Casey Antarctica/Vostok Asia/Choibalsan Asia/Manila Europe/Uzhgorod Europe/Zaporozhye";

/// The footer entry by which Spark knows that a file has today's calendar. Without it, Spark goes by its session's
/// settings, and so refuses an ancient date or moves it.
pub(crate) fn footer_entry() -> KeyValue {
    KeyValue::new(VERSION.into(), "4.0.0".to_owned())
}

/// Whether reading may change a stored value of a leaf column, so that the footer's bounds do not hold.
pub fn moves_values(footer: &ParquetMetaData, leaf: usize) -> bool {
    let column = footer.file_metadata().schema_descr().column(leaf);
    let is_int96 = column.physical_type() == Type::INT96;
    let first_common = match column.converted_type() {
        ConvertedType::DATE => FIRST_GREGORIAN_DAY.into(),
        ConvertedType::TIMESTAMP_MILLIS => FIRST_COMMON_INSTANT / 1000,
        ConvertedType::TIMESTAMP_MICROS => FIRST_COMMON_INSTANT,
        _ if is_int96 => i64::MAX,
        _ => return false,
    };
    let is_modern = |chunk: &ColumnChunkMetaData| {
        let least = match chunk.statistics() {
            Some(all) if all.null_count_opt() == Some(chunk.num_values().unsigned_abs()) => return true,
            Some(Statistics::Int32(days)) => days.min_opt().map(|day| i64::from(*day)),
            Some(Statistics::Int64(times)) => times.min_opt().copied(),
            _ => None,
        };
        least.is_some_and(|least| least >= first_common)
    };
    is_legacy(footer.file_metadata(), is_int96)
        && !footer.row_groups().iter().all(|group| is_modern(group.column(leaf)))
}

fn entry<'a>(footer: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let found = footer.key_value_metadata()?.iter().find(|entry| entry.key == key)?;
    Some(found.value.as_deref().unwrap_or_default())
}

fn is_legacy(footer: &FileMetaData, is_int96: bool) -> bool {
    let (modern_since, on_request) = match is_int96 {
        true => ("3.1.0", "org.apache.spark.legacyINT96"),
        false => ("3.0.0", "org.apache.spark.legacyDateTime"),
    };
    match entry(footer, VERSION) {
        // As text, which is how Spark compares them.
        Some(version) => version < modern_since || entry(footer, on_request).is_some(),
        // Early releases of Spark 2 left their schema, but no version.
        None => {
            entry(footer, "org.apache.spark.sql.parquet.row.metadata").is_some()
                && footer.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"))
        }
    }
}

/// How one column of a file gets from the legacy calendar to ours.
pub struct Rebase {
    file: Location,
    dates: bool,
    timestamps: bool,
    zone_name: Option<String>,
    zone: Option<Zone>,
}

impl Rebase {
    /// For the top-level column with this index, unless it has today's calendar.
    pub fn of(file: &Location, footer: &FileMetaData, column: usize) -> Option<Self> {
        let (dates, int96) = (is_legacy(footer, false), is_legacy(footer, true));
        if !dates && !int96 {
            return None;
        }
        // Spark stores all timestamps of a file in one way.
        let has_int96 = footer.schema_descr().columns().iter().enumerate().any(|(index, leaf)| {
            leaf.physical_type() == Type::INT96 && footer.schema_descr().get_column_root_idx(index) == column
        });
        let zone_name = entry(footer, "org.apache.spark.timeZone");
        Some(Self {
            file: file.clone(),
            dates,
            timestamps: if has_int96 { int96 } else { dates },
            zone_name: zone_name.map(str::to_owned),
            zone: zone_name.and_then(Zone::named),
        })
    }

    pub fn apply(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(match values.data_type() {
            DataType::Date32 if self.dates => {
                let days = values.as_primitive::<Date32Type>();
                // The result lies nearer to 1970 than an extreme day, so it fits.
                Arc::new(days.unary::<_, Date32Type>(|day| gregorian_day(day.into()) as i32))
            }
            // A timestamp without a zone is younger than the legacy calendar, and never has it.
            DataType::Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, Some(zone))
                if self.timestamps =>
            {
                let micros = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone()));
                let times = reshape(values, &micros, Matching::Name)?;
                let times = times.as_primitive::<TimestampMicrosecondType>();
                let times = times.try_unary::<_, TimestampMicrosecondType, _>(|time| self.instant(time))?;
                Arc::new(times.with_timezone(zone.clone()))
            }
            _ => map_children(values, |_, child| self.apply(child))?,
        })
    }

    fn instant(&self, stored: i64) -> Result<i64> {
        if stored >= FIRST_COMMON_INSTANT {
            return Ok(stored);
        }
        self.zone.as_ref().and_then(|zone| zone.instant(stored)).ok_or_else(|| {
            let doubt = match &self.zone_name {
                Some(name) => format!("lakeshift cannot be sure of it in {name}"),
                None => "the file does not name that zone".to_owned(),
            };
            error!(
                UnsupportedForRead,
                "{} has a timestamp from before 1900 in Spark's legacy calendar. Its value depends on the writer's \
                 time zone, and {doubt}. Rewrite the table with Spark 3.2 or later in that zone, with \
                 spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED.",
                self.file
            )
        })
    }
}

/// The time zone of a file's writer. Offsets are in microseconds.
enum Zone {
    Fixed(i64),
    /// With the offset of its standard time, which the legacy calendar assumes for all time before 1900.
    Region(Tz, i64),
}

impl Zone {
    fn named(name: &str) -> Option<Self> {
        let offset = |zone: &Tz, month| {
            let day = NaiveDate::from_ymd_opt(2022, month, 1)?;
            Some(i64::from(zone.offset_from_utc_date(&day).fix().local_minus_utc()) * SECOND)
        };
        match name.strip_prefix("UTC").or(name.strip_prefix("GMT")).unwrap_or(name) {
            "" | "Z" if !name.is_empty() => Some(Self::Fixed(0)),
            fixed if fixed.starts_with(['+', '-']) => offset(&fixed.parse().ok()?, 1).map(Self::Fixed),
            // Java gives a short name such as CET a history of its own.
            _ if !name.contains('/') || DISPUTED_ZONES.split(' ').any(|disputed| disputed == name) => None,
            _ => {
                let zone = name.parse().ok()?;
                Some(Self::Region(zone, offset(&zone, 1)?.min(offset(&zone, 7)?)))
            }
        }
    }

    /// The instant at which this zone's clocks show today what they showed at `stored` in the legacy calendar.
    fn instant(&self, stored: i64) -> Option<i64> {
        let wall_clock = |offset: i64| {
            let local = stored.checked_add(offset)?;
            gregorian_day(local.div_euclid(DAY)).checked_mul(DAY)?.checked_add(local.rem_euclid(DAY))
        };
        match self {
            // Java takes some spellings of an offset for UTC, which matters near a leap day of the Julian calendar.
            Self::Fixed(offset) => {
                wall_clock(*offset)?.checked_sub(*offset).filter(|at| wall_clock(0) == Some(*at))
            }
            Self::Region(zone, standard) => {
                let local = DateTime::from_timestamp_micros(wall_clock(*standard)?)?.naive_utc();
                Some(zone.from_local_datetime(&local).single()?.timestamp_micros())
            }
        }
    }
}

/// The day that has the same year, month and day as `day` has in the legacy calendar. Both count from 1970. A
/// 29 February that only the Julian calendar has becomes 1 March.
fn gregorian_day(day: i64) -> i64 {
    // 1 March of the year 0 in each calendar. A year that starts in March has its leap day at the end.
    const JULIAN_ORIGIN: i64 = -719_470;
    const GREGORIAN_ORIGIN: i64 = -719_468;
    const FOUR_YEARS: i64 = 4 * 365 + 1;

    if day >= FIRST_GREGORIAN_DAY.into() {
        return day;
    }
    let year = (4 * (day - JULIAN_ORIGIN) + 3).div_euclid(FOUR_YEARS);
    let skipped_leap_days = year.div_euclid(100) - year.div_euclid(400);
    day - JULIAN_ORIGIN + GREGORIAN_ORIGIN - skipped_leap_days
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_julian_day_keeps_its_year_month_and_day() {
        let (mut day, epoch) = (i64::from(FIRST_GREGORIAN_DAY), NaiveDate::from_ymd_opt(1970, 1, 1).unwrap());
        for year in (-500..=1582).rev() {
            let lengths = [31, if year % 4 == 0 { 29 } else { 28 }, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
            let dates =
                (1..=12).zip(lengths).flat_map(|(month, days)| (1..=days).map(move |day| (month, day)));
            let dates: Vec<_> = dates.filter(|date| year < 1582 || *date <= (10, 4)).collect();
            for (month, of_month) in dates.into_iter().rev() {
                day -= 1;
                let date =
                    NaiveDate::from_ymd_opt(year, month, of_month).or(NaiveDate::from_ymd_opt(year, 3, 1));
                assert_eq!(
                    gregorian_day(day),
                    (date.unwrap() - epoch).num_days(),
                    "{year}-{month}-{of_month}"
                );
            }
        }
    }

    #[test]
    fn a_timestamp_keeps_the_wall_clock_of_its_writers_zone() {
        // 1500-06-15 12:00 UTC and 1890-01-01 00:00 UTC, with how many seconds Spark 4.0.1 moves each.
        let (julian, gregorian) = (-14_816_606_400, -2_524_521_600);
        for (zone, shifts) in [
            ("UTC", [-864_000, 0]),
            ("GMT+08:00", [-864_000, 0]),
            ("Europe/Paris", [-860_961, 3039]),
            ("America/Los_Angeles", [-864_422, 0]),
        ] {
            let moved = |at: i64| Zone::named(zone).unwrap().instant(at * SECOND).unwrap() / SECOND - at;
            assert_eq!([moved(julian), moved(gregorian)], shifts, "{zone}");
        }
        for zone in ["Asia/Manila", "Europe/Zaporozhye", "CET", "PST", "Mars/Olympus", ""] {
            assert!(Zone::named(zone).is_none(), "{zone}");
        }
    }
}
