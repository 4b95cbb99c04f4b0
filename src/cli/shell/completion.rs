//! Decides what can stand at the cursor: a command, a keyword, a table or a column.

use std::collections::BTreeMap;

use rustyline::completion::Pair;

use super::names::{self, Names};
use super::tokens::{Kind, Token, tokens};
use super::{commands, keywords};

/// The name of a table, a schema or a catalog comes after each of these.
const BEFORE_TABLE: &str = "CATALOG CLONE DESC DESCRIBE DETAIL EXISTS EXTENDED FROM HISTORY IN INTO JOIN OF OPTIMIZE \
    OVERWRITE RESTORE SCHEMA TABLE UPDATE USE USING VACUUM VIEW";

/// A table that the statement names.
struct Mention {
    table: Vec<String>,
    alias: Option<String>,
}

/// Where the word at the cursor starts, and what could replace it.
pub fn complete(text: &str, cursor: usize, names: &Names<'_>) -> (usize, Vec<Pair>) {
    let typed = &text[..cursor];
    if typed.starts_with('\\') && !typed.contains(char::is_whitespace) {
        return (0, pairs(commands::NAMES.map(str::to_owned).into(), typed, str::to_owned));
    }
    let mut before = tokens(typed);
    // A comment's token includes the end of its line, after which the cursor is outside it.
    let last = before.last().filter(|last| !(last.text.starts_with("--") && last.text.ends_with('\n')));
    if last.is_some_and(|last| matches!(last.kind, Kind::Text | Kind::Comment | Kind::Number)) {
        return (cursor, Vec::new());
    }
    let word = before.pop_if(|last| matches!(last.kind, Kind::Word | Kind::Quoted));
    let start = word.map_or(cursor, |word| word.start);
    let prefix = word.and_then(|word| word.name()).unwrap_or_default();
    let is_quoted = word.is_some_and(|word| word.kind == Kind::Quoted);

    before.retain(is_code);
    let mut qualifier = Vec::new();
    while let [.., part, dot] = before[..]
        && dot.text == "."
        && let Some(name) = part.name()
    {
        qualifier.insert(0, name);
        before.truncate(before.len() - 2);
    }
    let wants_table = match before[..] {
        [slash, command] if slash.text == "\\" => command.is_any("d"),
        [.., previous] => previous.is_any(BEFORE_TABLE),
        [] => false,
    };

    let mut found =
        if wants_table { Vec::new() } else { columns(&mentions(text, cursor), &qualifier, names) };
    if wants_table || (found.is_empty() && !qualifier.is_empty()) {
        found = names.below(&qualifier);
    }
    let mut candidates = pairs(found, &prefix, if is_quoted { names::quote } else { names::spell });
    let is_bare_word = !prefix.is_empty() && !is_quoted && qualifier.is_empty();
    if is_bare_word && (!wants_table || candidates.is_empty()) {
        let lower = prefix.contains(char::is_lowercase);
        let words = keywords::all().map(|word| if lower { word.to_lowercase() } else { word.to_owned() });
        let mut words = pairs(words.collect(), &prefix, str::to_owned);
        words.retain(|word| {
            !candidates.iter().any(|name| name.replacement.eq_ignore_ascii_case(&word.display))
        });
        candidates.extend(words);
    }
    (start, candidates)
}

/// The words that start with `prefix`, in order and each once.
fn pairs(words: Vec<String>, prefix: &str, spell: fn(&str) -> String) -> Vec<Pair> {
    let prefix = prefix.to_lowercase();
    let words: BTreeMap<_, _> = words.into_iter().map(|word| (word.to_lowercase(), word)).collect();
    // The editor would send a name's control characters to the terminal.
    let fitting = words
        .into_iter()
        .filter(|(lower, _)| lower.starts_with(&prefix) && !lower.contains(char::is_control));
    fitting.map(|(_, word)| Pair { replacement: spell(&word), display: word }).collect()
}

fn columns(mentions: &[Mention], qualifier: &[String], names: &Names<'_>) -> Vec<String> {
    let is_meant = |mention: &&Mention| {
        qualifier.last().is_none_or(|wanted| {
            mention.alias.iter().chain(mention.table.last()).any(|name| name.eq_ignore_ascii_case(wanted))
        })
    };
    mentions.iter().filter(is_meant).flat_map(|mention| names.columns(&mention.table)).collect()
}

/// The tables of the statement that the cursor is in, those after the cursor included.
fn mentions(text: &str, cursor: usize) -> Vec<Mention> {
    let mut all = tokens(text);
    all.retain(is_code);
    let mut statements = all.split_inclusive(|token| token.text == ";");
    let statement =
        statements.find(|tokens| tokens.last().is_some_and(|end| end.text != ";" || end.start >= cursor));
    let statement = statement.unwrap_or_default();
    let mut mentions = Vec::new();
    for (at, _) in statement.iter().enumerate().filter(|(_, token)| token.is_any(BEFORE_TABLE)) {
        let mut rest = &statement[at + 1..];
        while let Some(mention) = take_mention(&mut rest) {
            mentions.push(mention);
            if !take(&mut rest, ",") {
                break;
            }
        }
    }
    mentions
}

fn take_mention(rest: &mut &[Token<'_>]) -> Option<Mention> {
    let mut table = vec![take_name(rest)?];
    while take(rest, ".") {
        table.push(rest.split_off_first()?.name()?);
    }
    take(rest, "AS");
    Some(Mention { table, alias: take_name(rest) })
}

fn take_name(rest: &mut &[Token<'_>]) -> Option<String> {
    let name = rest.first().filter(|token| !keywords::is_reserved(token.text))?.name()?;
    *rest = &rest[1..];
    Some(name)
}

fn take(rest: &mut &[Token<'_>], text: &str) -> bool {
    let is_there = rest.first().is_some_and(|token| token.is_any(text));
    *rest = &rest[usize::from(is_there)..];
    is_there
}

fn is_code(token: &Token<'_>) -> bool {
    !matches!(token.kind, Kind::Space | Kind::Comment)
}
