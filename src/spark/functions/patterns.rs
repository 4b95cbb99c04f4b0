//! `LIKE`, and Java's regular expressions.

use arrow::datatypes::DataType::{self, Boolean, Int32, Utf8};
use datafusion::logical_expr::{Expr, Like, lit};
use regex::{Captures, Regex};

use super::Takes::{Int, More, Optional, Text};
use super::call::Prepared;
use super::{Call, Function, function};
use crate::error::{Result, bail, error};
use crate::spark::term::Term;
use crate::spark::types;
use crate::spark::value::Value;

/// What Java's `.` does not match.
const LINE_ENDS: &str = "\n\r\u{85}\u{2028}\u{2029}";

pub(super) const OPERATORS: &[Function] = &[
    function("like any", &[Text, Text, More], |call| like_many(call, "like", "or")),
    function("like all", &[Text, Text, More], |call| like_many(call, "like", "and")),
    function("ilike any", &[Text, Text, More], |call| like_many(call, "ilike", "or")),
    function("ilike all", &[Text, Text, More], |call| like_many(call, "ilike", "and")),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("like", &[Text, Text, Optional, Text], like),
    function("ilike", &[Text, Text, Optional, Text], |mut call| {
        for side in &mut call.args[..2] {
            *side = match side.constant_text() {
                Some(text) => Term::literal(text.to_lowercase()),
                None => call.binder.call("lower", vec![side.clone()])?,
            };
        }
        like(call)
    }),
    function("regexp_like, regexp, rlike", &[Text, Text], |call| {
        // For a mere test, it does no harm that this end takes the line break with it.
        let pattern =
            Prepared::new(&call.args[1], |java| compile(java, &format!(r"(?:(?:\r\n|[{LINE_ENDS}])?\z)")))?;
        call.rows(Boolean, move |row| pattern.with(&row[1], |regex| Ok(regex.is_match(row[0].text()).into())))
    }),
    function("regexp_count", &[Text, Text], |call| {
        search(call, Int32, |_, matches| Ok(matches.count().into()))
    }),
    function("regexp_substr", &[Text, Text], |call| {
        search(call, Utf8, |_, matches| {
            Ok(matches.next().filter(|found| !found[0].is_empty()).map(|found| found[0].to_owned()).into())
        })
    }),
    function("regexp_extract", &[Text, Text, Optional, Int], |call| {
        search(call.or(2, 1), Utf8, |row, matches| {
            Ok(matches.next().map_or(Ok(""), |found| group(&found, row[2].int()))?.into())
        })
    }),
    function("regexp_extract_all", &[Text, Text, Optional, Int], |call| {
        search(call.or(2, 1), types::list_of(Utf8), |row, matches| {
            matches.map(|found| group(&found, row[2].int())).collect()
        })
    }),
    function("regexp_replace", &[Text, Text, Text], |call| search(call, Utf8, replace)),
    function("split", &[Text, Text, Optional, Int], |call| {
        search(call.or(2, -1), types::list_of(Utf8), split)
    }),
];

fn like_many(call: Call<'_>, test: &str, joint: &str) -> Result<Term> {
    let Call { args, binder, name, clauses: _ } = call;
    if let [_, pattern] = &args[..] {
        return binder.call(test, vec![args[0].clone(), pattern.clone()]);
    }
    // In halves, so that a long list makes no deep tree.
    let (first, second) = args[1..].split_at(args.len() / 2);
    let half = |patterns: &[Term]| binder.call(name, [&[args[0].again(name)?], patterns].concat());
    binder.call(joint, vec![half(first)?, half(second)?])
}

fn like(call: Call<'_>) -> Result<Term> {
    let mut call = call.or(2, "\\");
    let mut escapes = call.args[2].constant_text().unwrap_or_default().chars();
    let (Some(escape), None) = (escapes.next(), escapes.next()) else {
        bail!(InvalidQuery, "The ESCAPE of LIKE must be one character.");
    };
    // Arrow knows only the backslash, and lets it stand before any character.
    let for_arrow = move |pattern: &str| {
        let (mut plain, mut characters) = (String::new(), pattern.chars());
        while let Some(next) = characters.next() {
            let (literal, is_escaped) = match next == escape {
                true => (characters.next().filter(|next| ['%', '_', escape].contains(next)), true),
                false => (Some(next), false),
            };
            let Some(literal) = literal else {
                bail!(InvalidQuery, "In the pattern {pattern:?}, {escape} must precede %, _ or itself.");
            };
            plain.extend((literal == '\\' || (is_escaped && "%_".contains(literal))).then_some('\\'));
            plain.push(literal);
        }
        Ok::<_, crate::Error>(plain)
    };
    let [text] = call.take();
    let pattern = match call.args[0].constant_text() {
        Some(pattern) => lit(for_arrow(pattern)?),
        None => call.rows(Utf8, move |row| Ok(for_arrow(row[0].text())?.into()))?.expr,
    };
    Ok(Term::condition(Expr::Like(Like::new(false, text.expr.into(), pattern.into(), None, false))))
}

/// Rewrites a pattern of Java's for Rust, with `end` in the place of `$`.
fn compile(java: &str, end: &str) -> Result<Regex> {
    let refuse = |part: &str| {
        error!(Unsupported, "lakeshift does not support {part} in the regular expression {java:?}.")
    };
    let flags = java.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    let flags = flags.map(|(flags, _)| flags).filter(|flags| flags.chars().all(|flag| "is".contains(flag)));
    let has_flag = |flag| flags.is_some_and(|flags| flags.contains(flag));
    if has_flag('i') && !java.is_ascii() {
        return Err(refuse("(?i) beside letters that are not ASCII"));
    }
    let (mut rust, mut rest, mut class_depth) = (String::new(), java, 0);
    let mut follows_count = false;
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        let is_count = class_depth == 0 && "*+?}".contains(next);
        match next {
            '\\' => {
                let Some(letter) = rest.chars().next() else { return Err(refuse("a backslash at the end")) };
                rest = &rest[letter.len_utf8()..];
                rust += &match letter {
                    // Java's classes hold only ASCII.
                    'd' | 'D' | 's' | 'S' | 'w' | 'W' => {
                        let class = if "dD".contains(letter) {
                            "digit"
                        } else if "sS".contains(letter) {
                            "space"
                        } else {
                            "word"
                        };
                        format!("[[:{}{class}:]]", if letter.is_uppercase() { "^" } else { "" })
                    }
                    'Q' => {
                        let quoted;
                        (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
                        regex::escape(quoted)
                    }
                    'p' | 'P' => {
                        let category = rest
                            .strip_prefix('{')
                            .and_then(|rest| rest.split_once('}'))
                            .filter(|(name, _)| name.len() <= 2);
                        let name;
                        (name, rest) = category.ok_or_else(|| refuse(r"this \p"))?;
                        format!(r"\{letter}{{{name}}}")
                    }
                    'A' | 'b' | 'B' | 'f' | 'n' | 'r' | 't' | 'u' | 'x' | 'z' => format!(r"\{letter}"),
                    _ if letter.is_ascii_alphanumeric() => return Err(refuse(&format!(r"\{letter}"))),
                    _ => regex::escape(&letter.to_string()),
                };
            }
            '[' if class_depth > 0 && rest.starts_with(':') => return Err(refuse("[: inside a class")),
            '-' | '~' if class_depth > 0 && rest.starts_with(next) => {
                return Err(refuse(&format!("{next}{next}")));
            }
            '+' if follows_count => return Err(refuse("a possessive count")),
            '(' if class_depth == 0 && rest.starts_with('?') => {
                let is_first_flags = flags.is_some() && rust.is_empty();
                let is_named = rest.starts_with("?<") && rest[2..].starts_with(char::is_alphabetic);
                if !is_first_flags && !is_named && !rest.starts_with("?:") {
                    return Err(refuse("a look-around, or flags other than (?i) and (?s) at the start"));
                }
                rust.push(next);
            }
            '.' if class_depth == 0 && !has_flag('s') => rust += &format!("[^{LINE_ENDS}]"),
            '$' if class_depth == 0 => rust += end,
            _ => {
                class_depth = (class_depth + i32::from(next == '[') - i32::from(next == ']')).max(0);
                rust.push(next);
            }
        }
        follows_count = is_count;
    }
    Regex::new(&rust)
        .map_err(|_| error!(InvalidQuery, "{java:?} is not a regular expression that lakeshift can read."))
}

type Matches<'m, 't> = &'m mut dyn Iterator<Item = Captures<'t>>;

/// For a function of a text and a pattern, in that order.
fn search(
    call: Call<'_>,
    kind: DataType,
    function: for<'a> fn(&[Value<'a>], Matches<'_, '_>) -> Result<Value<'a>>,
) -> Result<Term> {
    let pattern = Prepared::new(&call.args[1], |java| compile(java, r"(?:\z)"))?;
    call.rows(kind, move |row| {
        let text = row[0].text();
        pattern.with(&row[1], |regex| {
            // Java's `$` also matches before a last line break, and Rust cannot look ahead for one.
            if text.ends_with(|last| LINE_ENDS.contains(last)) && regex.as_str().contains(r"(?:\z)") {
                bail!(Unsupported, r"lakeshift cannot match $ in a text that ends in a line break. Use \\z.");
            }
            // Unlike Rust, Java finds an empty match right after another match.
            let mut start = Some(0);
            let mut matches = std::iter::from_fn(|| {
                let found = regex.captures_at(text, start?)?;
                let whole = found.get_match();
                start = match whole.is_empty() {
                    true => text[whole.end()..].chars().next().map(|next| whole.end() + next.len_utf8()),
                    false => Some(whole.end()),
                };
                Some(found)
            });
            function(row, &mut matches)
        })
    })
}

fn group<'t>(found: &Captures<'t>, index: i64) -> Result<&'t str> {
    match usize::try_from(index).ok().filter(|index| *index < found.len()) {
        Some(index) => Ok(found.get(index).map_or("", |group| group.as_str())),
        None => {
            bail!(QueryFailed, "The regular expression has no group {index}. The whole match is group 0.")
        }
    }
}

fn replace<'a>(row: &[Value<'a>], matches: Matches<'_, '_>) -> Result<Value<'a>> {
    let (text, mut replaced, mut copied) = (row[0].text(), String::new(), 0);
    for found in matches {
        replaced += &text[copied..found.get_match().start()];
        copied = found.get_match().end();
        let mut new = row[2].text().chars().peekable();
        while let Some(next) = new.next() {
            match (next, new.next_if(|_| next == '\\' || next == '$')) {
                ('\\', Some(literal)) => replaced.push(literal),
                ('$', Some(digit)) if let Some(mut index) = digit.to_digit(10) => {
                    // A further digit counts if there is such a group.
                    let longer = |index: u32, digit: &char| {
                        Some(index * 10 + digit.to_digit(10)?).filter(|index| (*index as usize) < found.len())
                    };
                    while let Some(further) = new.peek().and_then(|digit| longer(index, digit)) {
                        (index, _) = (further, new.next());
                    }
                    replaced += group(&found, index.into())?;
                }
                ('\\' | '$', _) => {
                    bail!(
                        QueryFailed,
                        r"In a replacement, $ takes a group's number. Write \\$ or \\\\ for the signs."
                    )
                }
                _ => replaced.push(next),
            }
        }
    }
    Ok((replaced + &text[copied..]).into())
}

fn split<'a>(row: &[Value<'a>], matches: Matches<'_, '_>) -> Result<Value<'a>> {
    let (text, limit) = (row[0].text(), if row[2].int() > 0 { row[2].int() as usize } else { usize::MAX });
    if row[1].text().is_empty() && !text.is_empty() {
        return Ok(text.chars().take(limit).map(String::from).collect());
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    for found in matches.map(|found| found.get_match()).filter(|found| found.end() > 0).take(limit - 1) {
        parts.push(&text[start..found.start()]);
        start = found.end();
    }
    Ok(parts.into_iter().chain([&text[start..]]).collect())
}
