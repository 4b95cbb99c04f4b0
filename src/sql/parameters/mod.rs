//! Puts the values of parameters into a statement.
//!
//! The statement is cut into tokens first, and a value only ever becomes one literal, one name, or a part of one.
//! The result is text again, because a view, a constraint and a default are stored as text that Spark has to parse.

mod identifier;
mod quoting;
mod variables;

use std::borrow::Cow;
use std::collections::BTreeMap;

use datafusion::scalar::ScalarValue;
use regex::Captures;
use sqlparser::tokenizer::{Location, Token};

use self::identifier::spell_identifiers;
use self::quoting::{is_digits, literal, push_apart, string};
use self::variables::{VARIABLE, misplaced};
use super::script::{Piece, pieces};
use super::tokens::LONGEST_STATEMENT;
use crate::error::{Result, error};

/// After these words the grammar takes a number, and no string.
const BEFORE_NUMBER: [&[&str]; 5] =
    [&["limit"], &["offset"], &["retain"], &["version", "as", "of"], &["system_version", "as", "of"]];

/// Values for `:name`, `IDENTIFIER(:name)` and `${name}`.
///
/// A value becomes a string, a number or a name, and never more SQL.
///
/// ```
/// # fn main() -> lakeshift::Result<()> {
/// let parameters = lakeshift::Parameters::new().with("table", "sales.orders").with("city", "O'Hare");
/// let sql = parameters.bind("DELETE FROM IDENTIFIER(:table) WHERE city = :city")?;
/// assert_eq!(sql, r"DELETE FROM `sales`.`orders` WHERE city = 'O\'Hare'");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Parameters(BTreeMap<String, Value>);

#[derive(Clone)]
struct Value {
    text: String,
    /// How SQL spells it, unless it is a string.
    literal: Option<String>,
}

/// It leaves out the values, which may be secrets.
impl std::fmt::Debug for Parameters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Parameters {
    /// No values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives `name` a value. Names are case-sensitive.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.insert(name.into(), Value { text: value.into(), literal: None });
        self
    }

    /// Gives `name` a value that keeps its type in `:name`: a null, a boolean, a number, bytes, a date or a timestamp.
    pub fn with_typed(mut self, name: impl Into<String>, value: impl Into<ScalarValue>) -> Result<Self> {
        let (name, value) = (name.into(), value.into());
        if let Some(Some(text)) = value.try_as_str() {
            return Ok(self.with(name, text));
        }
        let (text, literal) = literal(&value).ok_or_else(|| {
            error!(
                InvalidArgument,
                "SQL has no literal for the {} value of :{name}. Give a string, and cast it.",
                value.data_type()
            )
        })?;
        self.0.insert(name, Value { text, literal: Some(literal) });
        Ok(self)
    }

    /// One statement with its values in place, for [`lakeshift_sql`](crate::SessionExt::lakeshift_sql).
    ///
    /// `:name` becomes a string, and `IDENTIFIER(:name)` a name. Every line keeps its number. A name without a value
    /// is an error of class [`UnboundParameter`](crate::ErrorClass::UnboundParameter).
    pub fn bind<'a>(&self, sql: &'a str) -> Result<Cow<'a, str>> {
        self.bind_all(sql, Cow::Borrowed(sql))
    }

    /// The same for a statement of a script, in which `${name}` is replaced too, inside strings and backticks as well.
    /// `$${name}` stands for the text `${name}`.
    pub fn bind_with_variables<'a>(&self, sql: &'a str) -> Result<Cow<'a, str>> {
        // As letters, a variable is part of the word or the string that it stands in.
        self.bind_all(
            sql,
            VARIABLE.replace_all(sql, |found: &Captures<'_>| "z".repeat(found[0].chars().count())),
        )
    }

    fn bind_all<'a>(&self, sql: &'a str, masked: Cow<'_, str>) -> Result<Cow<'a, str>> {
        let has_identifier = sql.as_bytes().windows(10).any(|word| word.eq_ignore_ascii_case(b"identifier"));
        // The parser refuses a statement that is too long, before its tokens have taken all memory.
        if sql.len() > LONGEST_STATEMENT || !(has_identifier || sql.contains(':') || masked != sql) {
            return Ok(Cow::Borrowed(sql));
        }
        let bound = self.bind_values(&pieces(sql, &masked), masked != sql)?;
        Ok(Cow::Owned(if has_identifier { spell_identifiers(&bound)? } else { bound }))
    }

    fn bind_values(&self, pieces: &[Piece<'_>], has_variables: bool) -> Result<String> {
        let (mut bound, mut before, mut index) = (String::new(), Before::default(), 0);
        while let Some(piece) = pieces.get(index) {
            let previous = index.checked_sub(1).map(|index| &pieces[index]);
            let run = pieces[index..].iter().take_while(|piece| is_in_run(piece)).count();
            let taken = &pieces[index..index + run.max(1)];
            index += taken.len();
            let next = pieces.get(index);
            let has_variable = has_variables && taken.iter().any(|piece| VARIABLE.is_match(piece.text));
            match &piece.token {
                Some(Token::Whitespace(_)) => bound.push_str(piece.text),
                Some(Token::Colon)
                    if let Some(name) = next.filter(|next| is_bare_word(next))
                        && !previous.is_some_and(ends_operand)
                        && !before.is_field_of_type() =>
                {
                    let value = self.value(name.text, &format!(":{}", name.text), piece.start)?;
                    let spelled = match &self.0[name.text].literal {
                        _ if before.wants_number() && is_digits(value) => value.to_owned(),
                        // A cast binds more tightly than a minus sign.
                        Some(literal)
                            if literal.starts_with('-') && starts_with_cast(&pieces[index + 1..]) =>
                        {
                            format!("({literal})")
                        }
                        Some(literal) => literal.clone(),
                        None => string(value),
                    };
                    index += 1;
                    push_apart(&mut bound, &spelled, pieces.get(index));
                }
                _ if !has_variable => bound.extend(taken.iter().map(|piece| piece.text)),
                Some(Token::SingleQuotedString(_) | Token::DoubleQuotedString(_))
                    if !previous.is_some_and(|word| is_bare_word(word) && word.text.len() == 1) =>
                {
                    bound.push_str(&self.in_string(piece)?);
                }
                Some(Token::Word(word)) if word.quote_style.is_some() => {
                    bound.push_str(&self.in_backticks(piece)?)
                }
                _ if run > 0 => {
                    let text: String = taken.iter().map(|piece| piece.text).collect();
                    let run = Piece { text: &text, token: None, start: piece.start };
                    let touches_quote = (previous.is_some_and(is_quoted) && !text.starts_with('.'))
                        || (next.is_some_and(is_quoted) && !text.ends_with('.'));
                    if touches_quote {
                        return Err(misplaced(&run));
                    }
                    push_apart(&mut bound, &self.bare(&run, before.is_value_of_setting())?, next);
                }
                _ => return Err(misplaced(piece)),
            }
            taken.iter().for_each(|piece| before.note(piece));
        }
        Ok(bound)
    }

    fn value(&self, name: &str, typed: &str, at: Location) -> Result<&str> {
        self.0.get(name).map(|value| value.text.as_str()).ok_or_else(|| {
            let literally = if typed.starts_with('$') { format!(" For that text itself, write ${typed}.") } else { String::new() };
            error!(
                UnboundParameter,
                "{typed} has no value. Give it one with --param {name}=value, or from a program as a parameter.{literally}"
            )
            .suggest(name, self.0.keys())
            .at(at)
        })
    }
}

/// The code that comes before a token.
#[derive(Default)]
struct Before<'a> {
    first: Option<&'a str>,
    /// The nearest first.
    last: [&'a str; 3],
    /// How many angle brackets of a `STRUCT<…>` are open.
    type_depth: usize,
}

impl<'a> Before<'a> {
    fn note(&mut self, piece: &Piece<'a>) {
        self.type_depth = match piece.token {
            Some(Token::Whitespace(_)) => return,
            Some(Token::Lt) if self.type_depth > 0 || self.ends_with(&["struct"]) => self.type_depth + 1,
            Some(Token::Gt | Token::ShiftRight) => self.type_depth.saturating_sub(piece.text.len()),
            _ => self.type_depth,
        };
        self.first.get_or_insert(piece.text);
        self.last = [piece.text, self.last[0], self.last[1]];
    }

    fn ends_with(&self, words: &[&str]) -> bool {
        words.iter().rev().zip(self.last).all(|(word, text)| word.eq_ignore_ascii_case(text))
    }

    fn wants_number(&self) -> bool {
        BEFORE_NUMBER.iter().any(|words| self.ends_with(words))
    }

    /// As in `STRUCT<a :INT>`.
    fn is_field_of_type(&self) -> bool {
        self.type_depth > 0 && ["<", ","].contains(&self.last[1])
    }

    fn is_value_of_setting(&self) -> bool {
        self.first.is_some_and(|first| first.eq_ignore_ascii_case("set")) && self.ends_with(&["="])
    }
}

fn is_bare_word(piece: &Piece<'_>) -> bool {
    matches!(&piece.token, Some(Token::Word(word)) if word.quote_style.is_none())
}

fn starts_with_cast(pieces: &[Piece<'_>]) -> bool {
    let first = pieces.iter().find(|piece| !matches!(piece.token, Some(Token::Whitespace(_))));
    first.is_some_and(|first| matches!(first.token, Some(Token::DoubleColon)))
}

fn is_in_run(piece: &Piece<'_>) -> bool {
    is_bare_word(piece) || matches!(piece.token, Some(Token::Number(_, _) | Token::Period))
}

fn is_quoted(piece: &Piece<'_>) -> bool {
    piece.text.starts_with(['`', '\'', '"'])
}

/// A colon that touches one of these separates two things, as in `STRUCT<a:INT>`.
fn ends_operand(piece: &Piece<'_>) -> bool {
    is_in_run(piece) || is_quoted(piece) || matches!(piece.token, Some(Token::RParen | Token::RBracket))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorClass, Position};

    fn bound(sql: &str, value: &str) -> Result<String> {
        Parameters::new().with("x", value).bind_with_variables(sql).map(Cow::into_owned)
    }

    #[test]
    fn a_value_becomes_a_string_a_number_or_a_name() {
        for (sql, value, expected) in [
            ("a=:x::int", "1", "a='1' ::int"),
            ("f(:x)||:x", "a\\'\n${y}", r"f('a\\\'\n$\{y}')|| 'a\\\'\n$\{y}'"),
            ("t VERSION AS OF :x LIMIT :x", "3", "t VERSION AS OF 3 LIMIT 3"),
            ("LIMIT :x", "3 OR", "LIMIT '3 OR'"),
            ("'<${x}>' \"${ x }\"", "'\"", r#"'<\'">' "'\"""#),
            (r"'\\${x}'", "'", r"'\\\''"),
            ("delta.`${x}/t`", "/a`b", "delta.`/a``b/t`"),
            ("${x}", "delta.`/a.``b`", "`delta`.`/a.``b`"),
            ("${x}.t_${x}.*, `a`.${x}.`b`", "2024", "`2024`.`t_2024`.*, `a`.`2024`.`b`"),
            ("DROP TABLE t ${x}", "FORCE", "DROP TABLE t `FORCE`"),
            ("1-${x}", "-1.5", "1- -1.5"),
            ("WHERE ${x}", "false", "WHERE false"),
            ("SET a.b = ${x}", "Europe/Paris", "SET a.b = 'Europe/Paris'"),
            ("identifier(:x ||\n'.t').a", "é", "`é`.`t`\n.a"),
            ("IDENTIFIER('${x}_old')", "select", "`select_old`"),
            ("'$${x}' `$${x}`", "", r"'$\{x}' `${x}`"),
        ] {
            assert_eq!(bound(sql, value).unwrap(), expected, "{sql}");
        }
    }

    #[test]
    fn other_colons_and_dollars_stay() {
        for sql in [
            "a::int, ':y', `:y`, \":y\" -- :y ${y}\n/* /* */ :y ${y} */",
            "struct<a:int, b :array<struct<c :int>>, `d`:int>, a[1:n], f(a):b",
            r"'${1}' '\${y}' '$y' '${' $1",
            "INSERT INTO identifier (a) VALUES ('a')",
        ] {
            assert_eq!(bound(sql, "").unwrap(), sql);
        }
    }

    #[test]
    fn a_value_that_would_be_more_sql_is_refused_and_not_quoted() {
        for value in
            ["", "t WHERE secret", "t;secret", "t--secret", "'secret'", "`secret", "`a`b`", "a.", "1-1"]
        {
            for sql in ["DELETE FROM ${x}", "DELETE FROM IDENTIFIER(:x)"] {
                let error = bound(sql, value).unwrap_err();
                assert_eq!(error.class(), ErrorClass::InvalidArgument, "{value}");
                assert!(!error.to_string().contains("secret"));
            }
        }
        for sql in ["`t`${x}", "x'${x}'", "r'${x}'", "$$ ${x} $$", "'open ${x}", "$${x}"] {
            assert_eq!(bound(sql, "a").unwrap_err().class(), ErrorClass::Syntax, "{sql}");
        }
    }

    #[test]
    fn a_missing_value_is_reported_at_its_place() {
        for (sql, line, column) in [("é\n :y", 2, 2), ("'é\n${x} ${hivevar:x}'", 2, 6), ("a.${y}", 1, 3)] {
            let error = bound(sql, "").unwrap_err();
            assert_eq!(error.class(), ErrorClass::UnboundParameter, "{sql}");
            assert_eq!(error.position(), Some(Position::At { line, column }), "{sql}");
        }
    }
}
