//! Dates and timestamps: their fields, their text, and their counts since 1970.

use arrow::datatypes::DataType::{self, Date32, Int32, Int64, Null, Utf8};
use chrono::{Datelike, NaiveDate};
use datafusion::functions::datetime;
use datafusion::functions::datetime::expr_fn::now;
use lakeshift_core::zone::Zone;

use super::Takes::{Any, Date, Instant, Int, Long, Number, Optional, Text, Time};
use super::call::Prepared;
use super::conversion::to;
use super::date_pattern::DatePattern;
use super::{Call, Function, function};
use crate::error::{Result, bail, error};
use crate::spark::calendar::{self, DAY, HOUR, MINUTE, SECOND, out_of_range};
use crate::spark::decimal;
use crate::spark::term::Term;
use crate::spark::types::{self, LOCAL_TIME, instant};
use crate::spark::value::Value;

const USUAL_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Function] = &[
    function("current_timestamp, now", &[], |call| current(call, instant())),
    function("current_date, curdate", &[], |call| current(call, Date32)),
    function("localtimestamp", &[], |call| current(call, LOCAL_TIME)),
    // With DataFusion's own, a filter on the year becomes one on the date, which skips files.
    function("year", &[Date], |mut call| {
        call.args.insert(0, Term::literal("year"));
        call.library(datetime::date_part(), Int32)
    }),
    function("quarter", &[Date], |call| of_date(call, |date| date.quarter())),
    function("month", &[Date], |call| of_date(call, |date| date.month())),
    function("day, dayofmonth", &[Date], |call| of_date(call, |date| date.day())),
    function("dayofyear", &[Date], |call| of_date(call, |date| date.ordinal())),
    function("dayofweek", &[Date], |call| of_date(call, |date| date.weekday().number_from_sunday())),
    function("weekday", &[Date], |call| of_date(call, |date| date.weekday().num_days_from_monday())),
    function("weekofyear", &[Date], |call| of_date(call, |date| date.iso_week().week())),
    function("hour", &[Time], |call| of_clock(call, Int32, |time| (time / HOUR).into())),
    function("minute", &[Time], |call| of_clock(call, Int32, |time| (time % HOUR / MINUTE).into())),
    function("second", &[Time], |call| of_clock(call, Int32, |time| (time % MINUTE / SECOND).into())),
    function("extract, date_part, datepart", &[Text, Any], extract),
    function("make_date", &[Int, Int, Int], |call| call.rows(Date32, |row| make_date(row).map(Value::from))),
    function("make_timestamp", &[Int, Int, Int, Int, Int, Any, Optional, Text], make_timestamp),
    function("date_format", &[Instant, Text], |call| format(call, 1)),
    function("to_char, to_varchar", &[Any, Text], |call| match types::is_time(&call.kind(0)) {
        true => call.forward("date_format"),
        false => bail!(
            Unsupported,
            "to_char takes only dates and timestamps here. For a number, use format_number."
        ),
    }),
    function("from_unixtime", &[Long, Optional, Text], |call| format(call.or(1, USUAL_PATTERN), SECOND)),
    function("to_date", &[Any, Optional, Text], |call| {
        let binder = call.binder;
        if call.args.len() == 1 { to(call, Date32) } else { binder.cast(parse(call, instant())?, &Date32) }
    }),
    function("to_timestamp, to_timestamp_ltz", &[Any, Optional, Text], |call| parse(call, instant())),
    function("try_to_timestamp", &[Any, Optional, Text], |call| parse(call, instant())),
    function("to_timestamp_ntz", &[Any, Optional, Text], |call| parse(call, LOCAL_TIME)),
    function("unix_timestamp", &[Optional, Any, Text], |call| match call.args.is_empty() {
        true => call.binder.cast(call.binder.call("now", Vec::new())?, &Int64),
        false => call.forward("to_unix_timestamp"),
    }),
    function("to_unix_timestamp", &[Any, Optional, Text], |call| {
        let (binder, kind) = (call.binder, if call.kind(0) == LOCAL_TIME { LOCAL_TIME } else { instant() });
        let time = parse(call.or(1, USUAL_PATTERN), kind)?;
        // Unlike unix_seconds, it rounds towards 1970.
        binder.call("div", vec![time.plainly_as(&Int64), Term::literal(SECOND)])
    }),
    function("unix_date", &[Date], |mut call| Ok(call.args.remove(0).plainly_as(&Int32))),
    function("date_from_unix_date", &[Int], |call| call.rows(Date32, |row| Ok(row[0].clone()))),
    function("unix_seconds", &[Instant], |call| count(call, SECOND)),
    function("unix_millis", &[Instant], |call| count(call, 1000)),
    function("unix_micros", &[Instant], |call| count(call, 1)),
    function("timestamp_seconds", &[Number], timestamp_seconds),
    function("timestamp_millis", &[Long], |call| from_count(call, 1000)),
    function("timestamp_micros", &[Long], |call| from_count(call, 1)),
    function("from_utc_timestamp", &[Instant, Text], |call| between_zones(call, Zone::to_local)),
    function("to_utc_timestamp", &[Instant, Text], |call| between_zones(call, Zone::to_instant)),
];

/// The zone whose clocks a timestamp is read on. One without a zone is a clock's reading already.
pub(super) fn clock_of(call: &Call<'_>, index: usize) -> Zone {
    if call.kind(index) == LOCAL_TIME { Zone::UTC } else { call.zone() }
}

fn zone(name: &str) -> Result<Zone> {
    Zone::parse(name).ok_or_else(|| {
        error!(InvalidArgument, "{name:?} is no time zone. Write one like 'Europe/Paris' or '+02:00'.")
    })
}

fn current(call: Call<'_>, kind: DataType) -> Result<Term> {
    call.binder.cast(Term::of(now(), call.binder.columns)?, &kind)
}

fn of_date(call: Call<'_>, field: fn(NaiveDate) -> u32) -> Result<Term> {
    call.rows(Int32, move |row| Ok(field(calendar::date(row[0].int())?).into()))
}

fn of_clock(call: Call<'_>, kind: DataType, field: fn(i64) -> Value<'static>) -> Result<Term> {
    let zone = clock_of(&call, 0);
    call.rows(kind, move |row| Ok(field(zone.to_local(row[0].int()).rem_euclid(DAY))))
}

fn extract(mut call: Call<'_>) -> Result<Term> {
    let [field] = call.take();
    let field = field.constant_text().unwrap_or_default().to_lowercase();
    if !types::is_time(&call.kind(0)) && !matches!(call.kind(0), Utf8 | Null) {
        return Err(call.wrong_types());
    }
    match field.as_str() {
        "year" | "y" | "years" | "yr" | "yrs" => call.forward("year"),
        "quarter" | "qtr" => call.forward("quarter"),
        "month" | "mon" | "mons" | "months" => call.forward("month"),
        "week" | "w" | "weeks" => call.forward("weekofyear"),
        "day" | "d" | "days" => call.forward("day"),
        "dayofweek" | "dow" => call.forward("dayofweek"),
        "doy" => call.forward("dayofyear"),
        "hour" | "h" | "hours" | "hr" | "hrs" => call.forward("hour"),
        "minute" | "m" | "min" | "mins" | "minutes" => call.forward("minute"),
        "dayofweek_iso" | "dow_iso" => of_date(Call { name: "dow_iso", ..call }.cast_all(&Date32)?, |date| {
            date.weekday().number_from_monday()
        }),
        "yearofweek" => Call { name: "yearofweek", ..call }
            .cast_all(&Date32)?
            .rows(Int32, |row| Ok(calendar::date(row[0].int())?.iso_week().year().into())),
        "second" | "s" | "sec" | "seconds" | "secs" => {
            let call = if call.kind(0) == LOCAL_TIME { call } else { call.cast_all(&instant())? };
            of_clock(call, types::decimal(8, 6), |time| Value::Digits((time % MINUTE).into()))
        }
        _ => {
            bail!(InvalidQuery, "{field:?} is no field of a time. Name one such as YEAR, WEEK, DOW or HOUR.")
        }
    }
}

fn make_date(row: &[Value<'_>]) -> Result<i64> {
    let (year, month, day) = (row[0].int(), row[1].int(), row[2].int());
    let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32);
    date.map(calendar::days)
        .ok_or_else(|| error!(QueryFailed, "There is no day {day} of month {month} in {year}."))
}

fn make_timestamp(call: Call<'_>) -> Result<Term> {
    let name = call.zone().to_string();
    let call = call.cast(5, &types::decimal(16, 6))?.or(6, name);
    let zone = Prepared::new(&call.args[6], zone)?;
    call.rows(instant(), move |row| {
        let (hour, minute, micros) = (row[3].int(), row[4].int(), row[5].digits() as i64);
        if !(0..24).contains(&hour) || !(0..60).contains(&minute) || !(0..=MINUTE).contains(&micros) {
            bail!(QueryFailed, "There is no time {hour}:{minute}:{}.", decimal::text(micros.into(), 6));
        }
        let local = calendar::midnight(make_date(row)?)? + hour * HOUR + minute * MINUTE + micros;
        zone.with(&row[6], |zone| Ok(zone.to_instant(local).into()))
    })
}

fn format(call: Call<'_>, unit: i64) -> Result<Term> {
    let (pattern, zone) = (Prepared::new(&call.args[1], DatePattern::new)?, call.zone());
    call.rows(Utf8, move |row| {
        pattern.with(&row[1], |pattern| Ok(pattern.format(row[0].int().saturating_mul(unit), zone)?.into()))
    })
}

fn parse(call: Call<'_>, kind: DataType) -> Result<Term> {
    if call.args.len() == 1 || types::is_time(&call.kind(0)) {
        return to(call, kind);
    }
    if call.kind(0).is_nested() {
        return Err(call.wrong_types());
    }
    let (pattern, zone) = (Prepared::new(&call.args[1], DatePattern::for_reading)?, call.zone());
    let name = if kind == LOCAL_TIME || call.is_lenient() { call.name } else { "to_timestamp" };
    Call { name, ..call }.cast(0, &Utf8)?.rows(kind.clone(), move |row| {
        let (local, own_zone) = pattern.with(&row[1], |pattern| pattern.parse(row[0].text()))?;
        Ok(Value::Int(if kind == LOCAL_TIME { local } else { own_zone.unwrap_or(zone).to_instant(local) }))
    })
}

fn count(call: Call<'_>, unit: i64) -> Result<Term> {
    call.rows(Int64, move |row| Ok(row[0].int().div_euclid(unit).into()))
}

fn from_count(call: Call<'_>, unit: i64) -> Result<Term> {
    call.rows(instant(), move |row| Ok(row[0].int().checked_mul(unit).ok_or_else(out_of_range)?.into()))
}

fn timestamp_seconds(call: Call<'_>) -> Result<Term> {
    let scale = types::scale(&call.kind(0));
    call.rows(instant(), move |row| {
        if let Value::Float(seconds) = row[0] {
            return Ok(seconds.is_finite().then_some((seconds * SECOND as f64) as i64).into());
        }
        let is_exact = |micros: &i128| decimal::rescale(*micros, 6, scale) == Some(row[0].digits());
        let micros = decimal::rescale(row[0].digits(), scale, 6)
            .filter(is_exact)
            .and_then(|micros| i64::try_from(micros).ok());
        micros
            .map(Value::Int)
            .ok_or_else(|| error!(QueryFailed, "timestamp_seconds got more digits than a timestamp holds."))
    })
}

fn between_zones(call: Call<'_>, convert: fn(Zone, i64) -> i64) -> Result<Term> {
    let zone = Prepared::new(&call.args[1], zone)?;
    call.rows(instant(), move |row| zone.with(&row[1], |zone| Ok(convert(*zone, row[0].int()).into())))
}
