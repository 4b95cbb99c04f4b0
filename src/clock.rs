//! Time that tests can move.

use std::fmt::Debug;

use chrono::{DateTime, Utc};

/// Milliseconds since the Unix epoch, the unit of every time in a Delta log, or a span of them.
pub(crate) type Millis = i64;

pub(crate) const SECOND: Millis = 1000;
pub(crate) const HOUR: Millis = 3600 * SECOND;
pub(crate) const DAY: Millis = 24 * HOUR;

pub(crate) trait Clock: Debug + Send + Sync {
    fn now(&self) -> Millis;
}

#[derive(Debug)]
pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Millis {
        Utc::now().timestamp_millis()
    }
}

/// A time in UTC, spelled so that `TIMESTAMP AS OF` takes it back.
pub(crate) fn display(time: Millis) -> String {
    match DateTime::from_timestamp_millis(time) {
        Some(time) => time.format("%Y-%m-%d %H:%M:%S%.3f").to_string(),
        None => format!("{time} ms after 1970"),
    }
}
