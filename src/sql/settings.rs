//! `SET` and `RESET`.
//!
//! They are read from the text, since Spark takes all that follows `=` for the value, as in `128m` or `Europe/Paris`.
//! A value may be a secret, so no error quotes one.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Script, Statement, tokens};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) enum Setting {
    Set {
        key: String,
        value: String,
    },
    /// Without a key, these are about all that were set.
    Show(Option<String>),
    Reset(Option<String>),
}

/// `None` for any other statement.
pub(super) fn parse(text: &str) -> Result<Option<Statement>> {
    let Some(mut rest) = after_word(text, "EXPLAIN") else { return parse_plain(text) };
    let mut eat = |word| after_word(rest, word).map(|after| rest = after).is_some();
    let (analyze, verbose) = (eat("ANALYZE"), eat("VERBOSE") || eat("EXTENDED"));
    Ok(parse_plain(rest)?.map(|inner| Statement::Explain { analyze, verbose, statement: inner.into() }))
}

fn parse_plain(text: &str) -> Result<Option<Statement>> {
    let (rest, resets) = match (after_word(text, "SET"), after_word(text, "RESET")) {
        (Some(rest), _) if after_word(rest, "CATALOG").is_none() => (rest, false),
        (_, Some(rest)) => (rest, true),
        _ => return Ok(None),
    };
    if Script::split(text).all().count() > 1 {
        bail!(Syntax, "This takes one statement, and got more. Run them one by one.");
    }
    let rest = Script::code(Script::split(rest).all().next().unwrap_or_default());
    if let Some(zone) = after_word(rest, "TIME").and_then(|rest| after_word(rest, "ZONE")).filter(|_| !resets)
    {
        let Some(value) = unquoted(zone) else {
            bail!(Unsupported, "SET TIME ZONE takes a zone in quotes, such as 'Europe/Paris' or '+02:00'.");
        };
        return Ok(Some(Statement::Setting(Setting::Set { key: "timezone".into(), value })));
    }
    let (key, rest) = split_key(rest);
    let rest = Script::code(rest);
    let value = rest.strip_prefix('=').or_else(|| after_word(rest, "TO")).map(Script::code);
    Ok(Some(Statement::Setting(match (key, value) {
        (key, None) if rest.is_empty() && resets => Setting::Reset(key),
        (key, None) if rest.is_empty() => Setting::Show(key),
        (Some(key), Some(value)) if !resets && !value.is_empty() => {
            // The next statement must not pass for the value of a key that has no effect.
            let is_one_word = !value.contains(|c: char| c.is_whitespace() || c == ';');
            let Some(value) = unquoted(value).or(is_one_word.then(|| value.to_owned())) else {
                bail!(
                    Syntax,
                    "The value of {key} goes on after a space. End the statement with a semicolon, or put the value in quotes."
                );
            };
            Setting::Set { key, value }
        }
        _ => bail!(Syntax, "Write SET key = value, SET key, SET TIME ZONE 'zone' or RESET key."),
    })))
}

/// What follows `word`, if the code in `text` starts with it.
fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (first, rest) = Script::skip_comments(text).split_at_checked(word.len())?;
    let goes_on = rest.starts_with(|c: char| c.is_alphanumeric() || "_.".contains(c));
    (first.eq_ignore_ascii_case(word) && !goes_on).then_some(rest)
}

fn split_key(text: &str) -> (Option<String>, &str) {
    let quoted = text.strip_prefix('`').and_then(|inside| inside.split_once('`'));
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c)).unwrap_or(text.len());
    let (key, rest) = quoted.unwrap_or(text.split_at(end));
    ((!key.is_empty()).then(|| key.to_owned()), rest)
}

/// What is inside, if `text` is one string or one name in backticks.
fn unquoted(text: &str) -> Option<String> {
    let [TokenWithSpan { token, span: _ }] = tokens::tokenize(text, false).ok()?.0.try_into().ok()?;
    match token {
        Token::SingleQuotedString(value) => Some(value),
        Token::Word(word) if word.quote_style.is_some() => Some(word.value),
        _ => None,
    }
}
