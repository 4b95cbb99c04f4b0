//! Fits text to a terminal.

use std::borrow::Cow;

use console::Term;
pub use console::measure_text_width as width;
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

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

/// Lines of `columns` columns, which do not end at the hyphen of a name or a path.
pub fn lines_of(columns: usize) -> Options<'static> {
    Options::new(columns).word_splitter(WordSplitter::NoHyphenation)
}

/// Breaks long lines between words. A word longer than a line is left whole, so that a path can be copied.
pub fn fold(text: &str, columns: usize) -> String {
    textwrap::fill(text, lines_of(columns).break_words(false))
}

/// Cuts text into lines of at most `room` columns, after a space where there is one. No character is dropped.
pub fn wrap(text: &str, room: usize) -> Vec<Cow<'_, str>> {
    // A space counts as part of its word. textwrap would otherwise let it run past the end of the line.
    let words = WordSeparator::Custom(|line| {
        let words = line.split_inclusive(' ');
        Box::new(words.map(|word| Word { word, whitespace: "", penalty: "", width: width(word) }))
    });
    textwrap::wrap(text, lines_of(room).word_separator(words).preserve_trailing_space(true))
}
