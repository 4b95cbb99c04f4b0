//! Functions of strings. Positions count characters, from 1.

use arrow::datatypes::DataType::{self, Binary, Boolean, Int32, Utf8};
use datafusion::functions::{string, unicode};
use datafusion_spark::function::{string as spark, url};

use super::Takes::{Any, Int, Long, More, Optional, Text, TextOrBytes};
use super::{Call, Function, function};
use crate::error::{Result, bail};
use crate::spark::term::Term;
use crate::spark::types;
use crate::spark::value::Value;

/// The most characters that a function makes out of a count.
const LONGEST_FILLING: i64 = 100_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    function("length, len, char_length, character_length", &[TextOrBytes], |call| {
        call.library(spark::length(), Int32)
    }),
    function("octet_length", &[TextOrBytes], |call| call.rows(Int32, |row| Ok(row[0].bytes().len().into()))),
    function("bit_length", &[TextOrBytes], |call| {
        call.rows(Int32, |row| Ok((8 * row[0].bytes().len()).into()))
    }),
    function("upper, ucase", &[Text], |call| call.library(string::upper(), Utf8)),
    function("lower, lcase", &[Text], |call| call.library(string::lower(), Utf8)),
    function("initcap", &[Text], |call| call.rows(Utf8, |row| Ok(capitalized(row[0].text()).into()))),
    function("btrim", &[Text, Optional, Text], |call| call.library(string::btrim(), Utf8)),
    function("trim", &[Text, Optional, Text], |call| backwards(call).library(string::btrim(), Utf8)),
    function("ltrim", &[Text, Optional, Text], |call| backwards(call).library(string::ltrim(), Utf8)),
    function("rtrim", &[Text, Optional, Text], |call| backwards(call).library(string::rtrim(), Utf8)),
    function("lpad", &[TextOrBytes, Int, Optional, Text], |call| pad(call, |filling, text| filling + text)),
    function("rpad", &[TextOrBytes, Int, Optional, Text], |call| {
        pad(call, |filling, text| text.to_owned() + &filling)
    }),
    function("substring, substr", &[TextOrBytes, Int, Optional, Int], |call| {
        part(call.or(2, i32::MAX), |row| (row[1].int(), row[2].int()))
    }),
    function("left", &[TextOrBytes, Int], |call| part(call, |row| (1, row[1].int()))),
    function("right", &[Text, Int], |call| {
        part(call, |row| (-row[1].int(), if row[1].int() > 0 { i32::MAX.into() } else { 0 }))
    }),
    function("overlay", &[TextOrBytes, Text, Int, Optional, Int], |call| {
        only_text(call)?.or(3, -1).rows(Utf8, |row| {
            let (text, new, at) = (row[0].text(), row[1].text(), row[2].int());
            let replaced = if row[3].int() < 0 { new.chars().count() as i64 } else { row[3].int() };
            // Java's sums wrap here, and Spark lets them.
            let [before, after] = [at - 1, at + replaced].map(|position| i64::from(position as i32));
            Ok([substring(text, 1, before), new, substring(text, after, i32::MAX.into())].concat().into())
        })
    }),
    function("substring_index", &[Text, Text, Int], |call| call.library(unicode::substr_index(), Utf8)),
    function("split_part", &[Text, Text, Int], |call| call.library(string::split_part(), Utf8)),
    function("instr", &[Text, Text], |call| call.library(unicode::strpos(), Int32)),
    function("locate, position", &[Text, Text, Optional, Int], locate),
    function("find_in_set", &[Text, Text], |call| call.library(unicode::find_in_set(), Int32)),
    function("contains", &[Text, Text], |call| call.library(string::contains(), Boolean)),
    function("startswith", &[Text, Text], |call| {
        call.rows(Boolean, |row| Ok(row[0].text().starts_with(row[1].text()).into()))
    }),
    function("endswith", &[Text, Text], |call| call.library(string::ends_with(), Boolean)),
    function("replace", &[Text, Text, Optional, Text], |call| {
        call.or(2, "").library(string::replace(), Utf8)
    }),
    function("translate", &[Text, Text, Text], |call| call.library(unicode::translate(), Utf8)),
    function("reverse", &[Any], |call| match call.kind(0) {
        kind @ DataType::List(_) => call.rows(kind, |row| Ok(row[0].items().iter().rev().cloned().collect())),
        kind if kind.is_nested() => Err(call.wrong_types()),
        _ => call.cast_all(&Utf8)?.library(unicode::reverse(), Utf8),
    }),
    function("repeat", &[Text, Int], |call| {
        call.rows(Utf8, |row| {
            let length = (row[0].text().chars().count() as i64).saturating_mul(row[1].int());
            Ok(filling(row[0].text(), length)?.into())
        })
    }),
    function("space", &[Int], |call| call.rows(Utf8, |row| Ok(filling(" ", row[0].int())?.into()))),
    function("concat", &[Optional, Any, More], concat),
    function("concat_ws", &[Text, Optional, Any, More], concat_ws),
    function("elt", &[Int, TextOrBytes, More], |call| {
        let kind = if call.args[1..].iter().all(|argument| argument.kind == Binary) { Binary } else { Utf8 };
        let call = (1..call.args.len()).try_fold(call, |call, index| call.cast(index, &kind))?;
        call.rows_with_nulls(kind, |row| match row.get(row[0].int() as usize) {
            _ if row[0].is_null() => Ok(Value::Null),
            Some(chosen) if row[0].int() > 0 => Ok(chosen.clone()),
            _ => bail!(QueryFailed, "elt has no value at the position {}.", row[0].int()),
        })
    }),
    function("ascii", &[Text], |call| call.library(spark::ascii(), Int32)),
    function("chr, char", &[Long], |call| {
        call.rows(Utf8, |row| {
            Ok(if row[0].int() < 0 { "".into() } else { char::from(row[0].int() as u8).to_string().into() })
        })
    }),
    function("levenshtein", &[Text, Text], |call| call.library(string::levenshtein(), Int32)),
    function("soundex", &[Text], |call| call.library(spark::soundex(), Utf8)),
    function("parse_url", &[Text, Text, Optional, Text], parse_url),
    function("url_encode", &[Text], |call| call.library(url::url_encode(), Utf8)),
    function("url_decode", &[Text], |call| call.library(url::url_decode(), Utf8)),
];

/// Spark takes the characters to trim first.
fn backwards(mut call: Call<'_>) -> Call<'_> {
    call.args.reverse();
    call
}

/// For a function that Spark also has for bytes, with another meaning.
fn only_text(call: Call<'_>) -> Result<Call<'_>> {
    if call.kind(0) == Binary { Err(call.wrong_types()) } else { Ok(call) }
}

fn capitalized(text: &str) -> String {
    let word = |word: &str| {
        let Some(first) = word.chars().next() else { return String::new() };
        // The capital of ß is SS, but a word starts with Ss.
        let mut capital = first.to_uppercase();
        let start = capital.next().into_iter().chain(capital.flat_map(char::to_lowercase));
        start.chain(word.to_lowercase().chars().skip(first.to_lowercase().len())).collect()
    };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

fn filling(pattern: &str, length: i64) -> Result<String> {
    if length > LONGEST_FILLING && !pattern.is_empty() {
        bail!(LimitExceeded, "A function can make a string of up to {LONGEST_FILLING} characters.");
    }
    Ok(pattern.chars().cycle().take(length.max(0) as usize).collect())
}

fn pad(call: Call<'_>, join: fn(String, &str) -> String) -> Result<Term> {
    only_text(call)?.or(2, " ").rows(Utf8, move |row| {
        let kept = substring(row[0].text(), 1, row[1].int());
        Ok(join(filling(row[2].text(), row[1].int() - kept.chars().count() as i64)?, kept).into())
    })
}

/// Position 0 is the first, and a negative one counts from the end.
fn range(count: impl Fn() -> usize, position: i64, length: i64) -> (usize, usize) {
    let start = if position < 0 { count() as i64 + position } else { (position - 1).max(0) };
    (start.max(0) as usize, ((start + length).min(i32::MAX.into()) - start.max(0)).max(0) as usize)
}

fn substring(text: &str, position: i64, length: i64) -> &str {
    let offset =
        |text: &str, characters| text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at);
    let (start, length) = range(|| text.chars().count(), position, length);
    let rest = &text[offset(text, start)..];
    &rest[..offset(rest, length)]
}

fn part(call: Call<'_>, position_and_length: fn(&[Value<'_>]) -> (i64, i64)) -> Result<Term> {
    let kind = call.kind(0);
    call.rows(kind, move |row| {
        let (position, length) = position_and_length(row);
        let Value::Bytes(bytes) = &row[0] else {
            return Ok(substring(row[0].text(), position, length).into());
        };
        let (start, length) = range(|| bytes.len(), position, length);
        Ok(bytes.iter().skip(start).take(length).copied().collect::<Vec<u8>>().into())
    })
}

fn locate(call: Call<'_>) -> Result<Term> {
    call.or(2, 1).rows_with_nulls(Int32, |row| {
        Ok(match row[2].int() {
            _ if row[2].is_null() => 0.into(),
            _ if row.iter().any(Value::is_null) => Value::Null,
            ..1 => 0.into(),
            _ if row[0].text().is_empty() => 1.into(),
            start => {
                let rest = substring(row[1].text(), start, i32::MAX.into());
                rest.find(row[0].text()).map_or(0, |at| start + rest[..at].chars().count() as i64).into()
            }
        })
    })
}

fn concat(call: Call<'_>) -> Result<Term> {
    if call.args.iter().any(|argument| argument.kind.is_nested()) {
        let call = call.unify()?;
        let kind @ DataType::List(_) = call.kind(0) else { return Err(call.wrong_types()) };
        return call.rows(kind, |row| Ok(row.iter().flat_map(Value::items).cloned().collect()));
    }
    if !call.args.is_empty() && call.args.iter().all(|argument| argument.kind == Binary) {
        return call.rows(Binary, |row| Ok(row.iter().map(Value::bytes).collect::<Vec<_>>().concat().into()));
    }
    call.cast_all(&Utf8)?.rows(Utf8, |row| Ok(row.iter().map(Value::text).collect::<String>().into()))
}

fn concat_ws(mut call: Call<'_>) -> Result<Term> {
    for index in 1..call.args.len() {
        call = match call.kind(index) {
            DataType::List(item) if !item.data_type().is_nested() => {
                call.cast(index, &types::list_of(Utf8))?
            }
            kind if kind.is_nested() => return Err(call.wrong_types()),
            _ => call.cast(index, &Utf8)?,
        };
    }
    call.library(spark::concat_ws(), Utf8)
}

/// datafusion-spark's reads addresses that Java does not.
fn parse_url(mut call: Call<'_>) -> Result<Term> {
    let address =
        Call { name: "url", args: call.take::<1>().into(), clauses: Default::default(), binder: call.binder };
    let checked = address.rows(Utf8, |row| {
        let is_foreign = |c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c);
        let is_escape = |rest: &str| {
            rest.get(..2).is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
        };
        if row[0].text().contains(is_foreign) || !row[0].text().split('%').skip(1).all(is_escape) {
            bail!(QueryFailed, "parse_url met a text that is no URL, such as one with a space.");
        }
        Ok(row[0].clone())
    });
    call.args.insert(0, checked?);
    call.library(url::parse_url(), Utf8)
}
