//! `${name}`: in a string, in backticks, and outside quotes.

use std::sync::LazyLock;

use regex::Regex;
use sqlparser::tokenizer::Location;

use super::Parameters;
use super::quoting::{escape, is_number, name, string};
use crate::error::{Error, Result, error};
use crate::sql::script::Piece;

/// `${name}`, or `$${name}` for that text itself. It takes more than a name can be, so that Spark's `${hivevar:x}` is
/// reported and does not pass for text.
#[allow(clippy::unwrap_used, reason = "the pattern is fixed")]
pub(super) static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$?\$\{ *([\p{L}_][\w.:-]*) *\}").unwrap());

impl Parameters {
    pub(super) fn in_string(&self, piece: &Piece<'_>) -> Result<String> {
        let quote = if piece.text.starts_with('"') { '"' } else { '\'' };
        replace_variables(piece, |variable, done| {
            // A backslash would escape the value's first character. It escapes the `$` instead.
            let is_escaped = done.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
            match variable.name {
                _ if is_escaped => Ok(variable.text.to_owned()),
                None => Ok(escape(&variable.text[1..], quote)),
                Some(name) => Ok(escape(self.value(name, variable.text, variable.start)?, quote)),
            }
        })
    }

    pub(super) fn in_backticks(&self, piece: &Piece<'_>) -> Result<String> {
        replace_variables(piece, |Variable { text, name, start }, _| {
            let Some(name) = name else { return Ok(text[1..].to_owned()) };
            let value = self.value(name, text, start)?;
            if value.contains(char::is_control) {
                let message =
                    "is part of a name, so its value cannot hold a line break or a control character";
                return Err(error!(InvalidArgument, "{text} {message}.").at(start));
            }
            Ok(value.replace('`', "``"))
        })
    }

    /// Outside quotes, a variable and the words and periods that touch it make one number, truth value or name.
    pub(super) fn bare(&self, run: &Piece<'_>, is_string: bool) -> Result<String> {
        let inner = run.text.trim_matches('.');
        let (head, tail) = run.text.split_once(inner).unwrap_or_default();
        let value =
            replace_variables(&Piece { text: inner, token: None, start: run.start }, |variable, _| {
                let name = variable.name.ok_or_else(|| misplaced(run))?;
                self.value(name, variable.text, variable.start).map(str::to_owned)
            })?;
        let is_data =
            is_number(&value) || ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(&value));
        match name(&value) {
            _ if is_string && inner == run.text => Ok(string(&value)),
            _ if is_data && inner == run.text => Ok(value),
            Some(name) => Ok(format!("{head}{name}{tail}")),
            None => Err(error!(
                InvalidArgument,
                "Outside quotes, {inner} has to be one name or one number, and is not. Write '{inner}' for a string, \
                 or `{inner}` for a name with other characters."
            )
            .at(run.start)),
        }
    }
}

struct Variable<'a> {
    text: &'a str,
    /// None for `$${name}`.
    name: Option<&'a str>,
    start: Location,
}

/// `replace` also gets the result so far.
fn replace_variables(
    piece: &Piece<'_>,
    replace: impl Fn(Variable<'_>, &str) -> Result<String>,
) -> Result<String> {
    let (mut done, mut end) = (String::new(), 0);
    for (whole, variable) in variables(piece) {
        done.push_str(&piece.text[end..whole.start]);
        done.push_str(&replace(variable, &done)?);
        end = whole.end;
    }
    Ok(done + &piece.text[end..])
}

fn variables<'a>(piece: &Piece<'a>) -> impl Iterator<Item = (std::ops::Range<usize>, Variable<'a>)> {
    let (all, mut start, mut counted) = (piece.text, piece.start, 0);
    VARIABLE.captures_iter(all).map(move |found| {
        let (range, (text, [name])) = (found.get_match().range(), found.extract());
        for c in all[counted..range.start].chars() {
            start = if c == '\n' {
                Location::new(start.line + 1, 1)
            } else {
                Location::new(start.line, start.column + 1)
            };
        }
        counted = range.start;
        (range, Variable { text, name: (!text.starts_with("$$")).then_some(name), start })
    })
}

pub(super) fn misplaced(piece: &Piece<'_>) -> Error {
    let (text, start) =
        variables(piece).next().map_or(("A variable", piece.start), |(_, found)| (found.text, found.start));
    error!(
        Syntax,
        "{text} cannot stand here. It can be a name or a number, or be inside a plain string or backticks."
    )
    .at(start)
}
