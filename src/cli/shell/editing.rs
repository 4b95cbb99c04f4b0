//! What the line editor asks as someone types: whether the text is whole, its colours, and how it could go on.

use std::borrow::Cow;

use crate::Script;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::names::Names;
use super::tokens::{Kind, tokens};
use super::{commands, completion, keywords};
use crate::cli::Runner;

/// Every key draws the text anew, so a longer one is left plain.
const LONGEST_HIGHLIGHTED: usize = 8 << 10;

pub struct Editing<'a> {
    pub runner: &'a Runner,
}

impl Validator for Editing<'_> {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let (_, sql) = commands::split(context.input());
        let whole = Script::split(sql).rest.is_none();
        Ok(if whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Editing<'_> {
    type Candidate = Pair;

    fn complete(
        &self,
        text: &str,
        cursor: usize,
        context: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        if text[..cursor].starts_with("\\i ") {
            // An error here would end the shell.
            return Ok(FilenameCompleter::new().complete(text, cursor, context).unwrap_or_default());
        }
        Ok(completion::complete(text, cursor, &Names::new(self.runner)))
    }
}

/// rustyline asks for no colours under `NO_COLOR`, on a dumb terminal, or when the output is not a terminal.
impl Highlighter for Editing<'_> {
    fn highlight<'l>(&self, text: &'l str, _cursor: usize) -> Cow<'l, str> {
        if text.len() > LONGEST_HIGHLIGHTED || text.starts_with('\\') {
            return Cow::Borrowed(text);
        }
        let painted = tokens(text).into_iter().map(|token| {
            let style = match token.kind {
                Kind::Word if keywords::is_keyword(token.text) => "1;34",
                Kind::Text => "32",
                Kind::Number => "35",
                Kind::Comment => "2",
                _ => return token.text.to_owned(),
            };
            format!("\x1b[{style}m{}\x1b[0m", token.text)
        });
        Cow::Owned(painted.collect())
    }

    fn highlight_char(&self, text: &str, _cursor: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor && text.len() <= LONGEST_HIGHLIGHTED
    }
}

impl Hinter for Editing<'_> {
    type Hint = String;
}

impl Helper for Editing<'_> {}
