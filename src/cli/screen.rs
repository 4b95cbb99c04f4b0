//! Fits text to a terminal.

use console::Term;
pub use console::measure_text_width as width;

/// For a terminal that does not tell its size.
pub const USUAL_COLUMNS: usize = 80;

/// How wide a stream's terminal is, if it has one.
pub fn columns(stream: &Term) -> Option<usize> {
    stream.is_term().then(|| stream.size_checked().map_or(USUAL_COLUMNS, |(_, columns)| columns.into()))
}

/// Replaces the characters with which a value could steer the terminal.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Adds spaces up to `room` columns. `format!` would count characters, and some take two columns.
pub fn pad(line: &str, room: usize) -> String {
    format!("{line}{}", " ".repeat(room.saturating_sub(width(line))))
}

/// Breaks long lines between words. A word longer than a line is left whole, so that a path can be copied.
pub fn fold(text: &str, columns: usize) -> String {
    let options = textwrap::Options::new(columns).break_words(false);
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// Cuts a line into pieces of at most `room` columns, after a space where there is one. No character is dropped.
pub fn wrap(line: &str, room: usize) -> Vec<&str> {
    let (mut pieces, mut start, mut used, mut gap) = (Vec::new(), 0, 0, None);
    for (at, c) in line.char_indices() {
        let end = at + c.len_utf8();
        let size = width(&line[at..end]);
        while used + size > room && at > start {
            let cut: usize = gap.take().unwrap_or(at);
            pieces.push(&line[start..cut]);
            (start, used) = (cut, width(&line[cut..at]));
        }
        used += size;
        if c == ' ' {
            gap = Some(end);
        }
    }
    pieces.push(&line[start..]);
    pieces
}
