//! Turns text into the tokens that the parser sees.
//!
//! Names ignore case, and DataFusion's do not. So every word is put in lower case here, and its spelling is kept
//! on the side for where it matters: a path, a new column, a result's heading.

use std::collections::HashMap;

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::dialect::LakeshiftDialect;
use crate::error::{Result, bail, error};

pub(crate) const LONGEST_STATEMENT: usize = 16 << 20;
pub(super) const DEEPEST_NESTING: usize = 50;

/// `a + b + …` and `… UNION …` nest one level for each operator, and every pass over the tree recurses as deep.
const LONGEST_CHAIN: usize = 1000;

/// The spelling of each word that was not typed in lower case, by its place in the text.
#[derive(Debug, Default)]
pub(crate) struct Spellings(HashMap<Location, String>);

impl Spellings {
    pub fn of(&self, ident: &Ident) -> String {
        // A table's stored expression has places of its own.
        self.0
            .get(&ident.span.start)
            .filter(|typed| typed.to_lowercase() == ident.value)
            .unwrap_or(&ident.value)
            .clone()
    }
}

pub(super) fn tokenize(text: &str, fold_case: bool) -> Result<(Vec<TokenWithSpan>, Spellings)> {
    if text.len() > LONGEST_STATEMENT {
        bail!(
            LimitExceeded,
            "A statement can be {} MB long. Split it, or load the rows from a file.",
            LONGEST_STATEMENT >> 20
        );
    }
    let tokens = Tokenizer::new(&LakeshiftDialect, text).with_unescape(false).tokenize_with_location();
    let mut tokens = tokens.map_err(|e| error!(Syntax, "{e}.").at(e.location))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut spellings = Spellings::default();
    let mut raw_at = None;
    for TokenWithSpan { token, span } in &mut tokens {
        let is_raw = raw_at == Some(span.start);
        raw_at = is_raw_mark(token).then_some(span.end);
        match token {
            Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) if is_raw => {
                // For Spark, such a string has ended at that quote.
                if text.contains("\\'") || text.contains("\\\"") || text.contains("''") {
                    let cause = error!(
                        Syntax,
                        "The raw string{} has a backslash or a quote before a quote. Write it without r.",
                        span.start
                    );
                    return Err(cause.at(span.start));
                }
                *token = Token::SingleQuotedRawStringLiteral(std::mem::take(text));
            }
            Token::Number(digits, is_long) => {
                *digits = digits.to_lowercase() + if std::mem::take(is_long) { "l" } else { "" };
            }
            Token::Word(word) => {
                if word.quote_style.is_some() {
                    word.value = word.value.replace("``", "`");
                }
                let lower = word.value.to_lowercase();
                if fold_case && lower != word.value {
                    spellings.0.insert(span.start, std::mem::replace(&mut word.value, lower));
                }
            }
            Token::SingleQuotedString(text) => *text = unescape(text, '\''),
            Token::DoubleQuotedString(text) => *token = Token::SingleQuotedString(unescape(text, '"')),
            Token::Char(quote @ ('‘' | '’' | '“' | '”')) => {
                return Err(error!(
                    Syntax,
                    "The curly quote {quote}{} is not SQL. Replace it with a straight one.", span.start
                )
                .at(span.start));
            }
            _ => {}
        }
    }
    let tokens = join_literals(tokens)?;
    check_shape(&tokens)?;
    Ok((spell_out_time_travel(tokens), spellings))
}

fn is_raw_mark(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("r"))
}

/// Whether a string has `''` for a quote. Before Spark 4.1, that is the end of one string and the start of the next.
pub(crate) fn has_doubled_quote(text: &str) -> bool {
    let tokens = Tokenizer::new(&LakeshiftDialect, text).with_unescape(false).tokenize().unwrap_or_default();
    let has_bare =
        |text: &str, quote: char| text.replace(r"\\", "").replace(&format!(r"\{quote}"), "").contains(quote);
    tokens.iter().any(|token| match token {
        Token::SingleQuotedString(text) => has_bare(text, '\''),
        Token::DoubleQuotedString(text) => has_bare(text, '"'),
        _ => false,
    })
}

/// sqlparser would take the second half of `'a' 'b'` or of `1.5D` for an alias, and drop it from the value.
fn join_literals(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (mut joined, mut in_pairs) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), false);
    for mut next in tokens {
        if let Token::SingleQuotedRawStringLiteral(text) = next.token {
            next.span.start = joined.pop().map_or(next.span.start, |mark| mark.span.start);
            next.token = Token::SingleQuotedString(text);
        }
        match (joined.last_mut(), &next.token) {
            (
                Some(TokenWithSpan { token: Token::SingleQuotedString(text), span }),
                Token::SingleQuotedString(more),
            ) if !in_pairs => {
                text.push_str(more);
                span.end = next.span.end;
                continue;
            }
            (Some(TokenWithSpan { token: Token::Number(digits, _), span }), Token::Word(suffix))
                if span.end == next.span.start =>
            {
                let letters = suffix.value.to_lowercase();
                if !["y", "s", "l", "f", "d", "bd"].contains(&letters.as_str()) || digits.ends_with('l') {
                    let cause = error!(
                        Syntax,
                        "{digits}{suffix}{} is not a number. Its suffix can be Y, S, L, F, D or BD.",
                        span.start
                    );
                    return Err(cause.at(span.start));
                }
                digits.push_str(&letters);
                span.end = next.span.end;
                continue;
            }
            (_, Token::Word(word)) if matches!(word.keyword, Keyword::TBLPROPERTIES | Keyword::OPTIONS) => {
                in_pairs = true
            }
            (_, Token::RParen) => in_pairs = false,
            _ => {}
        }
        joined.push(next);
    }
    Ok(joined)
}

/// Spark's escapes. sqlparser's differ, and lack `\u`.
fn unescape(text: &str, quote: char) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            plain.push(c);
            // Inside the string, a quote can only be the first of two.
            if c == quote {
                chars.next();
            }
            continue;
        }
        if let Some((c, length)) = numeric_escape(chars.as_str()) {
            plain.push(c);
            chars = chars.as_str()[length..].chars();
            continue;
        }
        match chars.next() {
            Some('0') => plain.push('\0'),
            Some('b') => plain.push('\u{8}'),
            Some('n') => plain.push('\n'),
            Some('r') => plain.push('\r'),
            Some('t') => plain.push('\t'),
            Some('Z') => plain.push('\u{1a}'),
            // LIKE needs these whole.
            Some(wildcard @ ('%' | '_')) => plain.extend(['\\', wildcard]),
            other => plain.extend(other),
        }
    }
    plain
}

/// The character that `text`, which follows a backslash, spells by number, and how many bytes that takes.
fn numeric_escape(text: &str) -> Option<(char, usize)> {
    let number = |range, radix| {
        text.get(range)
            .filter(|digits: &&str| !digits.starts_with('+'))
            .and_then(|digits| u32::from_str_radix(digits, radix).ok())
    };
    match text.as_bytes().first()? {
        b'U' => Some((char::from_u32(number(1..9, 16)?)?, 9)),
        b'u' => char::from_u32(number(1..5, 16)?).map(|c| (c, 5)).or_else(|| {
            let pair = [
                number(1..5, 16)? as u16,
                number(7..11, 16).filter(|_| text.get(5..7) == Some("\\u"))? as u16,
            ];
            Some((char::decode_utf16(pair).next()?.ok()?, 11))
        }),
        b'0' | b'1' => Some((char::from_u32(number(0..3, 8)?)?, 3)),
        _ => None,
    }
}

/// Bounds the depth of the tree before it is built.
fn check_shape(tokens: &[TokenWithSpan]) -> Result<()> {
    #[derive(Default)]
    struct Level {
        operators: usize,
        joins: usize,
        /// The longest chain in any parentheses that closed at this level.
        inner: usize,
        longest: usize,
    }
    let mut levels = vec![Level::default()];
    for TokenWithSpan { token, span } in tokens {
        let depth = levels.len();
        let Some(level) = levels.last_mut() else { break };
        match token {
            Token::LParen | Token::LBracket if depth > DEEPEST_NESTING => return Err(error!(
                LimitExceeded,
                "Parentheses can nest {DEEPEST_NESTING} deep, and go deeper{}. Use WITH to name the parts.",
                span.start
            )
            .at(span.start)),
            Token::LParen | Token::LBracket => {
                level.operators += usize::from(*token == Token::LBracket);
                levels.push(Level::default());
                continue;
            }
            Token::RParen | Token::RBracket if depth > 1 => {
                let longest = level.longest;
                levels.pop();
                levels.last_mut().into_iter().for_each(|outer| outer.inner = outer.inner.max(longest));
            }
            Token::Comma => level.operators = 0,
            Token::Word(word) => match word.keyword {
                Keyword::WHEN | Keyword::THEN => level.operators = 0,
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS | Keyword::JOIN => {
                    (level.joins, level.operators) = (level.joins + 1, 0);
                }
                Keyword::AND
                | Keyword::OR
                | Keyword::XOR
                | Keyword::DIV
                | Keyword::IS
                | Keyword::IN
                | Keyword::AT => level.operators += 1,
                Keyword::LIKE | Keyword::ILIKE | Keyword::RLIKE | Keyword::REGEXP | Keyword::SIMILAR => {
                    level.operators += 1
                }
                _ => {}
            },
            Token::Number(_, _) | Token::SingleQuotedString(_) | Token::Period => {}
            _ => level.operators += 1,
        }
        let Some(level) = levels.last_mut() else { break };
        level.longest = level.longest.max(level.operators + level.joins + level.inner);
        if level.longest > LONGEST_CHAIN {
            return Err(error!(
                LimitExceeded,
                "A statement can chain {LONGEST_CHAIN} operators, and chains more{}. Use IN or VALUES for a list.",
                span.start
            ).at(span.start));
        }
    }
    Ok(())
}

/// Rewrites `t@v3`, `t@20240131000000000`, `FOR VERSION AS OF` and the `SYSTEM_` forms to the two that sqlparser knows.
fn spell_out_time_travel(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let word = |index: usize| match tokens.get(index).map(|token| &token.token) {
        Some(Token::Word(word)) if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
        _ => String::new(),
    };
    let as_of = |index: usize| match word(index).as_str() {
        "version" | "system_version" if word(index + 1) == "as" && word(index + 2) == "of" => Some("VERSION"),
        "timestamp" | "system_time" if word(index + 1) == "as" && word(index + 2) == "of" => {
            Some("TIMESTAMP")
        }
        _ => None,
    };
    let mut spelled = Vec::with_capacity(tokens.len());
    let mut remaining = tokens.iter().enumerate();
    while let Some((index, TokenWithSpan { token, span })) = remaining.next() {
        let mut emit = |token: Token| spelled.push(TokenWithSpan { token, span: *span });
        let suffix = match (token, tokens.get(index + 1).map(|next| &next.token)) {
            (Token::AtSign, Some(Token::Word(_))) => word(index + 1)
                .strip_prefix('v')
                .filter(|digits| digits.parse::<u64>().is_ok())
                .map(|digits| ("VERSION", Token::Number(digits.into(), false))),
            (Token::AtSign, Some(Token::Number(digits, _))) => {
                chrono::NaiveDateTime::parse_from_str(digits, "%Y%m%d%H%M%S%3f")
                    .ok()
                    .map(|time| ("TIMESTAMP", Token::SingleQuotedString(time.to_string())))
            }
            _ => None,
        };
        match (token, suffix) {
            (_, Some((kind, value))) => {
                [kind, "AS", "OF"].map(Token::make_keyword).into_iter().chain([value]).for_each(emit);
                remaining.next();
            }
            (Token::Word(word), _) if word.keyword == Keyword::FOR && as_of(index + 1).is_some() => {}
            (Token::Word(_), _) => emit(as_of(index).map_or_else(|| token.clone(), Token::make_keyword)),
            _ => emit(token.clone()),
        }
    }
    spelled
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_mean_what_they_do_in_spark() {
        let text = r"it''s \'a\' \\d \q \% \u00e9 \uD83D\uDE00 \101 \uZZ";
        assert_eq!(super::unescape(text, '\''), r"it's 'a' \d q \% é 😀 A uZZ");
    }
}
