//! Sorts the tokens of SQL that is still being typed into the kinds that colours and completion tell apart.

use crate::Script;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A name in backticks.
    Quoted,
    Text,
    Number,
    Comment,
    Space,
    Symbol,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    /// Whether it is one of `words`, which spaces separate.
    pub fn is_any(&self, words: &str) -> bool {
        words.split_whitespace().any(|word| word.eq_ignore_ascii_case(self.text))
    }

    /// The name that it spells, without quotes.
    pub fn name(&self) -> Option<String> {
        match self.kind {
            Kind::Word => Some(self.text.to_owned()),
            Kind::Quoted => {
                let inner = &self.text[1..];
                Some(inner.strip_suffix('`').unwrap_or(inner).replace("``", "`"))
            }
            _ => None,
        }
    }
}

/// Together, the tokens are the whole text.
pub fn tokens(sql: &str) -> Vec<Token<'_>> {
    let mut end = 0;
    let tokens = Script::tokens(sql).map(|text| {
        end += text.len();
        Token { kind: kind(text), text, start: end - text.len() }
    });
    tokens.collect()
}

fn kind(token: &str) -> Kind {
    match token.as_bytes() {
        [b'-', b'-', ..] | [b'/', b'*', ..] => Kind::Comment,
        [b'`', ..] => Kind::Quoted,
        // A letter may come before the quote, as in X'ff'.
        [b'\'' | b'"', ..] | [_, b'\'', ..] => Kind::Text,
        [b'0'..=b'9', ..] | [b'.', _, ..] => Kind::Number,
        _ if token.starts_with(|c: char| c.is_alphabetic() || c == '_') => Kind::Word,
        _ if token.trim().is_empty() => Kind::Space,
        _ => Kind::Symbol,
    }
}
