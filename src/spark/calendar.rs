//! Dates as days, and times as microseconds, since the start of 1970.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime};
use lakeshift_core::zone::Zone;

use crate::error::{Error, Result, error};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

pub(crate) fn out_of_range() -> Error {
    error!(LimitExceeded, "A date or a time overflows the calendar, which has the years up to 262,000.")
}

pub(crate) fn date(days: i64) -> Result<NaiveDate> {
    i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days).ok_or_else(out_of_range)
}

pub(crate) fn days(date: NaiveDate) -> i64 {
    date.to_epoch_days().into()
}

/// The date and the time of day in a local time.
pub(crate) fn fields(local: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(local).map(|time| time.naive_utc()).ok_or_else(out_of_range)
}

pub(crate) fn midnight(days: i64) -> Result<i64> {
    days.checked_mul(DAY).ok_or_else(out_of_range)
}

/// A day past the end of the new month becomes its last.
pub(crate) fn add_months(start: i64, months: i64) -> Result<i64> {
    let count = Months::new(months.unsigned_abs().try_into().map_err(|_| out_of_range())?);
    let moved = match months < 0 {
        true => date(start)?.checked_sub_months(count),
        false => date(start)?.checked_add_months(count),
    };
    moved.map(days).ok_or_else(out_of_range)
}

pub(crate) fn month_number(date: NaiveDate) -> i64 {
    i64::from(date.year()) * 12 + i64::from(date.month0())
}

/// Changes what the zone's clocks show. If they show the new time twice, it keeps its offset.
pub(crate) fn on_the_clock(zone: Zone, instant: i64, change: impl Fn(i64) -> Result<i64>) -> Result<i64> {
    let (offset, local) = (zone.offset(instant), change(zone.to_local(instant))?);
    let same_offset = local.checked_sub(offset).ok_or_else(out_of_range)?;
    Ok(if zone.offset(same_offset) == offset { same_offset } else { zone.to_instant(local) })
}

pub(crate) fn add_months_to_time(zone: Zone, instant: i64, months: i64) -> Result<i64> {
    on_the_clock(zone, instant, |local| {
        Ok(midnight(add_months(local.div_euclid(DAY), months)?)? + local.rem_euclid(DAY))
    })
}

/// Whole days keep the time of day, also when the clocks change.
pub(crate) fn add_span(zone: Zone, instant: i64, span: i64) -> Result<i64> {
    let add = |time: i64, span| time.checked_add(span).ok_or_else(out_of_range);
    add(on_the_clock(zone, instant, |local| add(local, span - span % DAY))?, span % DAY)
}
