//! Moving a date or a timestamp, and measuring between two.

use arrow::datatypes::DataType::{self, Date32, Float64, Int8, Int16, Int32, Int64, Null, Timestamp, Utf8};
use chrono::{Datelike, Weekday};
use lakeshift_core::zone::Zone;

use super::Takes::{Any, Bool, Date, Instant, Int, Long, Optional, Text, Time};
use super::arithmetic::Operation::{self, Add, Divide, Multiply, Subtract};
use super::arithmetic::by_zero;
use super::time::clock_of;
use super::{Call, Function, function};
use crate::error::{Result, bail};
use crate::spark::calendar::{self, DAY, HOUR, MINUTE, SECOND, out_of_range};
use crate::spark::decimal::{self, Rounding, wide};
use crate::spark::term::Term;
use crate::spark::types::{self, DAYS, MONTHS, SPAN, instant, is_interval, is_span, is_time};
use crate::spark::value::{Value, overflow};

pub(super) const FUNCTIONS: &[Function] = &[
    function("date_add, dateadd", &[Date, Any], |call| add_days(call, 1)),
    function("date_sub", &[Date, Any], |call| add_days(call, -1)),
    function("datediff, date_diff", &[Date, Date], |call| {
        call.rows(Int32, |row| Ok((row[0].int() - row[1].int()).into()))
    }),
    function("add_months", &[Date, Int], |call| {
        call.rows(Date32, |row| calendar::add_months(row[0].int(), row[1].int()).map(Value::from))
    }),
    function("months_between", &[Instant, Instant, Optional, Bool], months_between),
    function("timestampadd", &[Text, Long, Time], timestamp_add),
    function("timestampdiff", &[Text, Instant, Instant], timestamp_difference),
    function("last_day", &[Date], |call| {
        call.library(datafusion_spark::function::datetime::last_day(), Date32)
    }),
    function("next_day", &[Date, Text], |call| {
        call.rows(Date32, |row| next_day(row[0].int(), row[1].text()))
    }),
    function("trunc", &[Date, Text], |call| {
        call.rows(Date32, |row| Ok(first_day(row[0].int(), row[1].text())?.into()))
    }),
    function("date_trunc", &[Text, Instant], |call| {
        let zone = call.zone();
        call.rows(instant(), move |row| truncate(zone, row[1].int(), row[0].text()))
    }),
];

/// An arithmetic operator, one of whose sides is a time or an interval.
pub(super) fn operate(mut call: Call<'_>, operation: Operation) -> Result<Term> {
    let is_first = |kind: &DataType| if operation == Add { is_time(kind) } else { is_interval(kind) };
    if matches!(operation, Add | Multiply) && !is_first(&call.kind(0)) && is_first(&call.kind(1)) {
        call.args.reverse();
    }
    let (a, b, sign) = (call.kind(0), call.kind(1), if operation == Add { 1 } else { -1 });
    match (operation, &a, &b) {
        (Add | Subtract, Date32, Int8 | Int16 | Int32 | Null) => add_days(call, sign),
        (Add | Subtract, Date32, _) if b == DAYS => {
            call.rows(Date32, move |row| Ok((row[0].int() + sign * (row[1].int() / DAY)).into()))
        }
        (Add | Subtract, Date32, _) if b == MONTHS => call.rows(Date32, move |row| {
            calendar::add_months(row[0].int(), sign * row[1].int()).map(Value::from)
        }),
        (Add | Subtract, Date32, _) if is_span(&b) => operate(call.cast(0, &instant())?, operation),
        (Add | Subtract, Timestamp(_, _), _) if is_interval(&b) => {
            let zone = clock_of(&call, 0);
            let add = if b == MONTHS { calendar::add_months_to_time } else { calendar::add_span };
            call.rows(a, move |row| {
                add(zone, row[0].int(), row[1].int().saturating_mul(sign)).map(Value::from)
            })
        }
        (Subtract, _, _)
            if !is_interval(&a) && !is_interval(&b) && (a.clone(), b.clone()) != (Date32, Utf8) =>
        {
            let call = call.unify()?;
            let (kind, zone) = (call.kind(0), clock_of(&call, 0));
            call.rows(if kind == Date32 { DAYS } else { SPAN }, move |row| {
                let local = |time: &Value<'_>| {
                    if kind == Date32 {
                        calendar::midnight(time.int())
                    } else {
                        Ok(zone.to_local(time.int()))
                    }
                };
                Ok(local(&row[0])?.checked_sub(local(&row[1])?).ok_or_else(out_of_range)?.into())
            })
        }
        (Add | Subtract, _, _) if is_interval(&a) && is_interval(&b) => {
            let call = call.unify()?;
            let kind = call.kind(0);
            call.rows(kind.clone(), move |row| {
                let sum = row[1].int().checked_mul(sign).and_then(|other| other.checked_add(row[0].int()));
                sum.map(Value::Int).ok_or_else(|| overflow(&kind))
            })
        }
        (Multiply | Divide, _, Utf8 | Null) if is_interval(&a) => scale(call.cast(1, &Float64)?, operation),
        (Multiply | Divide, _, _) if is_interval(&a) && b.is_numeric() => scale(call, operation),
        _ => Err(call.wrong_types()),
    }
}

fn scale(call: Call<'_>, operation: Operation) -> Result<Term> {
    let kind = if call.kind(0) == MONTHS { MONTHS } else { SPAN };
    let one = wide(10_i128.pow(types::scale(&call.kind(1)) as u32));
    call.rows(kind.clone(), move |row| {
        let (amount, factor) = (row[0].int(), &row[1]);
        if operation == Divide && factor.digits() == 0 && factor.float() == 0.0 {
            return Err(by_zero());
        }
        let scaled = if let Value::Float(factor) = factor {
            let scaled = if operation == Divide { amount as f64 / factor } else { amount as f64 * factor };
            (scaled.abs() < i64::MAX as f64).then_some(scaled.round() as i64)
        } else {
            let (above, below) =
                if operation == Divide { (one, wide(factor.digits())) } else { (wide(factor.digits()), one) };
            decimal::divide(wide(amount.into()) * above, below, Rounding::HalfUp)
                .and_then(|scaled| scaled.to_i128()?.try_into().ok())
        };
        scaled.map(Value::Int).ok_or_else(|| overflow(&kind))
    })
}

fn add_days(call: Call<'_>, sign: i64) -> Result<Term> {
    if !matches!(call.kind(1), Int8 | Int16 | Int32 | Null | Utf8) {
        bail!(
            InvalidQuery,
            "Days are added to a date as an INT, and not as {}. Use CAST.",
            types::name(&call.kind(1))
        );
    }
    call.cast(1, &Int32)?.rows(Date32, move |row| Ok((row[0].int() + sign * row[1].int()).into()))
}

enum Unit {
    Months(i64),
    Micros(i64),
}

fn unit(call: &Call<'_>) -> Result<Unit> {
    Ok(match call.args[0].constant_text().unwrap_or_default() {
        "year" => Unit::Months(12),
        "quarter" => Unit::Months(3),
        "month" => Unit::Months(1),
        "week" => Unit::Micros(7 * DAY),
        "day" => Unit::Micros(DAY),
        "dayofyear" if call.name == "timestampadd" => Unit::Micros(DAY),
        "hour" => Unit::Micros(HOUR),
        "minute" => Unit::Micros(MINUTE),
        "second" => Unit::Micros(SECOND),
        "millisecond" => Unit::Micros(1000),
        "microsecond" => Unit::Micros(1),
        _ => bail!(InvalidQuery, "{} takes a unit such as DAY or HOUR first, without quotes.", call.name),
    })
}

fn timestamp_add(call: Call<'_>) -> Result<Term> {
    let (unit, zone, kind) = (unit(&call)?, clock_of(&call, 2), call.kind(2));
    call.rows(kind, move |row| {
        let amount = |size: i64| size.checked_mul(row[1].int()).ok_or_else(out_of_range);
        Ok(Value::Int(match unit {
            Unit::Months(size) => calendar::add_months_to_time(zone, row[2].int(), amount(size)?)?,
            Unit::Micros(size) => calendar::add_span(zone, row[2].int(), amount(size)?)?,
        }))
    })
}

fn timestamp_difference(call: Call<'_>) -> Result<Term> {
    let (unit, zone) = (unit(&call)?, call.zone());
    call.rows(Int64, move |row| {
        let (start, end) = (zone.to_local(row[1].int()), zone.to_local(row[2].int()));
        Ok(Value::Int(match unit {
            Unit::Micros(size) => end.checked_sub(start).ok_or_else(out_of_range)? / size,
            Unit::Months(size) => {
                // Only whole days count, and then only whole months.
                let last = start.div_euclid(DAY) + end.saturating_sub(start) / DAY;
                let place = |days| {
                    calendar::date(days).map(|date| 32 * calendar::month_number(date) + i64::from(date.day()))
                };
                (place(last)? - place(start.div_euclid(DAY))?) / 32 / size
            }
        }))
    })
}

fn months_between(call: Call<'_>) -> Result<Term> {
    let zone = call.zone();
    call.or(2, true).rows(Float64, move |row| {
        let split = |time: i64| -> Result<_> {
            let days = zone.to_local(time).div_euclid(DAY);
            let date = calendar::date(days)?;
            let seconds = (i64::from(date.day()) * DAY + time - zone.to_instant(days * DAY)) / SECOND;
            Ok((date, seconds, date.day() == u32::from(date.num_days_in_month())))
        };
        let ((a, a_seconds, a_is_last), (b, b_seconds, b_is_last)) =
            (split(row[0].int())?, split(row[1].int())?);
        let whole = (calendar::month_number(a) - calendar::month_number(b)) as f64;
        if a.day() == b.day() || (a_is_last && b_is_last) {
            return Ok(whole.into());
        }
        let months = whole + (a_seconds - b_seconds) as f64 / (31 * DAY / SECOND) as f64;
        Ok(Value::Float(if row[2].bool() { (months * 1e8 + 0.5).floor() / 1e8 + 0.0 } else { months }))
    })
}

fn next_day<'a>(start: i64, name: &str) -> Result<Value<'a>> {
    let names = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"];
    let is_named = |full: &&str| [&full[..2], &full[..3], full].contains(&name.to_uppercase().as_str());
    let Some(wanted) = names.iter().position(is_named) else {
        bail!(QueryFailed, "{name:?} is no day of the week. Write one like 'MON'.");
    };
    let today = calendar::date(start)?.weekday().days_since(Weekday::Mon);
    Ok((start + 1 + (wanted as i64 - i64::from(today) - 1).rem_euclid(7)).into())
}

/// Of the year, quarter, month or week. `None` for another unit.
fn first_day(days: i64, unit: &str) -> Result<Option<i64>> {
    let date = calendar::date(days)?;
    let months = match unit.to_lowercase().as_str() {
        "year" | "yyyy" | "yy" => date.month0(),
        "quarter" => date.month0() % 3,
        "month" | "mon" | "mm" => 0,
        "week" => return Ok(Some(days - i64::from(date.weekday().num_days_from_monday()))),
        _ => return Ok(None),
    };
    calendar::add_months(days - i64::from(date.day0()), -i64::from(months)).map(Some)
}

fn truncate<'a>(zone: Zone, time: i64, unit: &str) -> Result<Value<'a>> {
    let size = match unit.to_lowercase().as_str() {
        "microsecond" => 1,
        "millisecond" => 1000,
        "second" => SECOND,
        "minute" => MINUTE,
        "hour" => HOUR,
        "day" | "dd" => DAY,
        _ => {
            return Ok(first_day(zone.to_local(time).div_euclid(DAY), unit)?
                .map(|days| zone.to_instant(days * DAY))
                .into());
        }
    };
    calendar::on_the_clock(zone, time, |local| Ok(local.saturating_sub(local.rem_euclid(size))))
        .map(Value::from)
}
