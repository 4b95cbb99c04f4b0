//! Points at the place of a syntax error.

use crate::{Error, ErrorClass, Position};
use console::Term;

use super::screen;

/// The error's text, and for a person the line of `sql` that it is about. A program gets one line for each error.
pub fn explain(error: &Error, sql: &str) -> String {
    match (screen::columns(&Term::stderr()), error.position().and_then(|position| place(position, sql))) {
        (Some(columns), Some((before, after))) if error.class() == ErrorClass::Syntax => {
            format!("{error}\n{}", excerpt(before, after, columns))
        }
        _ => error.to_string(),
    }
}

/// The line of the error, split at its column.
fn place(position: Position, sql: &str) -> Option<(&str, &str)> {
    let Position::At { line, column } = position else {
        return sql.trim_end().lines().next_back().map(|line| (line, ""));
    };
    let index = |number: u64| usize::try_from(number).ok()?.checked_sub(1);
    let line = sql.lines().nth(index(line)?)?;
    Some(line.split_at(line.char_indices().nth(index(column)?).map_or(line.len(), |(at, _)| at)))
}

/// A line that the terminal wrapped would leave the caret under the wrong place, so a long one is cut.
fn excerpt(before: &str, after: &str, columns: usize) -> String {
    let visible = |text: &str| screen::harmless(text).replace('\t', " ");
    let (mut before, mut after) = (visible(before), visible(after));
    let room = columns.saturating_sub(3).max(8);
    let room_before = room - screen::width(&after).min(room / 3);
    if screen::width(&before) > room_before {
        let kept: Vec<_> = fitting(before.chars().rev(), room_before - 1).collect();
        before = std::iter::once('…').chain(kept.into_iter().rev()).collect();
    }
    let indent = screen::width(&before);
    if indent + screen::width(&after) > room {
        after = fitting(after.chars(), room.saturating_sub(indent + 1)).chain(['…']).collect();
    }
    format!("  {before}{after}\n  {}^", " ".repeat(indent))
}

fn fitting(characters: impl Iterator<Item = char>, room: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    characters.take_while(move |c| {
        used += screen::width(c.encode_utf8(&mut [0; 4]));
        used <= room
    })
}
