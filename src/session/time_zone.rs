//! The time zone of a session, for an application that shows timestamps.

use std::fmt;

use lakeshift_core::zone::Zone;

/// What `SET TIME ZONE` chose. It prints as its name, and the default is UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeZone(pub(super) Zone);

impl TimeZone {
    /// How many seconds its clocks are ahead of UTC at an instant, given in microseconds since the start of 1970.
    pub fn offset_at(self, instant: i64) -> i32 {
        (self.0.offset(instant) / 1_000_000) as i32
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
