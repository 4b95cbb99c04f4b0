//! What happened in a run, and how often.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use lakeshift_core::clock::Millis;

use super::world::DAWN;

/// Hexadecimal text of this length or more is a random id.
const SHORTEST_ID: usize = 24;

#[derive(Default)]
pub(super) struct Trace {
    lines: Vec<Line>,
    pub counts: BTreeMap<String, u64>,
    /// The first broken promise. The trace ends there.
    pub violation: Option<String>,
}

struct Line {
    time: Millis,
    text: String,
    /// A call that changed nothing and met no fault.
    routine: bool,
}

impl Trace {
    pub fn push(&mut self, time: Millis, text: String) {
        self.push_call(time, text, false);
    }

    pub fn push_call(&mut self, time: Millis, text: String, routine: bool) {
        if self.violation.is_none() {
            self.lines.push(Line { time, text, routine });
        }
    }

    pub fn violate(&mut self, time: Millis, violation: String) {
        self.push(time, format!("VIOLATION: {violation}"));
        self.violation.get_or_insert(violation);
    }

    pub fn count(&mut self, event: impl Into<String>) {
        *self.counts.entry(event.into()).or_default() += 1;
    }

    /// Random ids are numbered as they appear, so that a replay reads the same.
    pub fn render(&self, every_call: bool) -> String {
        let (mut text, mut ids) = (String::new(), HashMap::new());
        let in_id = |c: char| c.is_ascii_hexdigit() || c == '-';
        for line in self.lines.iter().filter(|line| every_call || !line.routine) {
            let time = line.time - DAWN;
            write!(text, "{:>7}.{:03} ", time / 1000, time % 1000).unwrap();
            for piece in line.text.replace("0000000000000000", "").split_inclusive(|c| !in_id(c)) {
                let (word, rest) = piece.split_at(piece.trim_end_matches(|c| !in_id(c)).len());
                if word.len() < SHORTEST_ID && !text.ends_with("set-aside/") {
                    text.push_str(piece);
                } else {
                    let next = ids.len();
                    write!(text, "#{}{rest}", ids.entry(word.to_owned()).or_insert(next)).unwrap();
                }
            }
            text.push('\n');
        }
        text
    }
}
