//! The pieces that our statements are parsed from, on top of sqlparser's and DataFusion's parsers.

use std::sync::Arc;

use datafusion::sql::parser::{DFParser, DFParserBuilder};
use sqlparser::ast::{Expr, Ident, Query, TableVersion};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::dialect::LakeshiftDialect;
use super::tokens::{DEEPEST_NESTING, Spellings};
use super::{Name, TableSource};
use crate::error::{Position, Result, bail, error};

pub(super) struct Parser<'a> {
    pub datafusion: DFParser<'static>,
    pub spellings: Arc<Spellings>,
    text: &'a str,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, tokens: Vec<TokenWithSpan>, spellings: Arc<Spellings>) -> Result<Self> {
        // A subquery takes the parser several levels.
        let builder = DFParserBuilder::new(tokens)
            .with_dialect(&LakeshiftDialect)
            .with_recursion_limit(DEEPEST_NESTING * 3);
        Ok(Self { datafusion: builder.build()?, spellings, text })
    }

    pub fn sql(&mut self) -> &mut sqlparser::parser::Parser<'static> {
        &mut self.datafusion.parser
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.datafusion.parser.peek_nth_token_ref(ahead).token
    }

    /// Whether these words, given in one string, come next. Many of ours are not among sqlparser's keywords.
    pub fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, expected)| {
            matches!(self.peek(ahead), Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
        })
    }

    pub fn eat(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            words.split(' ').for_each(|_| self.sql().advance_token());
        }
        found
    }

    /// Takes a word that could also be a table's name, but only if a name follows it.
    pub fn eat_before_name(&mut self, word: &str) -> bool {
        matches!(self.peek(1), Token::Word(_) | Token::SingleQuotedString(_)) && self.eat(word)
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { self.expected(words) }
    }

    /// What `parse` takes after these words, if they come next.
    pub fn after<T>(&mut self, words: &str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(words).then(|| parse(self)).transpose()
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        match self.datafusion.parser.peek_token_ref() {
            TokenWithSpan { token: Token::EOF | Token::SemiColon, .. } => {
                Err(error!(Syntax, "Expected {what}, but the statement ends.").at(Position::End))
            }
            TokenWithSpan { token, span } => {
                Err(error!(Syntax, "Expected {what}, found {token}{}.", span.start).at(span.start))
            }
        }
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.sql().consume_token(token)
    }

    /// Refuses the first of these clauses that comes next.
    pub fn refuse(&self, clauses: &[&str], context: &str) -> Result<()> {
        match clauses.iter().find(|clause| self.at(clause)) {
            Some(clause) => {
                bail!(Unsupported, "lakeshift does not support {clause} in {context}. {}", way_out(clause))
            }
            None => Ok(()),
        }
    }

    pub fn at_query(&self) -> bool {
        ["SELECT", "WITH", "VALUES"].iter().any(|word| self.at(word)) || *self.peek(0) == Token::LParen
    }

    pub fn at_end(&self) -> bool {
        matches!(self.peek(0), Token::EOF | Token::SemiColon)
    }

    pub fn finish(&mut self) -> Result<()> {
        if !self.at_end() {
            return self.expected("the end of the statement");
        }
        while self.eat_token(&Token::SemiColon) {}
        if *self.peek(0) != Token::EOF {
            bail!(Syntax, "This takes one statement, and got more. Run them one by one.");
        }
        Ok(())
    }

    /// One identifier, as it was spelled.
    pub fn identifier(&mut self) -> Result<String> {
        if !matches!(self.peek(0), Token::Word(_)) {
            return self.expected("a name");
        }
        let ident: Ident = self.sql().parse_identifier()?;
        Ok(self.spellings.of(&ident))
    }

    pub fn name(&mut self) -> Result<Name> {
        let mut parts = vec![self.identifier()?];
        while self.eat_token(&Token::Period) {
            parts.push(self.identifier()?);
        }
        Ok(Name(parts))
    }

    /// Some statements also take a table's path as a string.
    pub fn name_or_path(&mut self) -> Result<Name> {
        match self.peek(0) {
            Token::SingleQuotedString(_) => Ok(Name(vec!["delta".into(), self.string()?])),
            _ => self.name(),
        }
    }

    pub fn table_source(&mut self) -> Result<TableSource> {
        Ok(TableSource { name: self.name()?, version: self.version()? })
    }

    pub fn version(&mut self) -> Result<Option<TableVersion>> {
        Ok(self.sql().maybe_parse_table_version()?)
    }

    pub fn string(&mut self) -> Result<String> {
        let Token::SingleQuotedString(text) = self.peek(0).clone() else {
            return self.expected("a string in quotes");
        };
        self.sql().advance_token();
        Ok(text)
    }

    pub fn number(&mut self) -> Result<u64> {
        Ok(self.sql().parse_literal_uint()?)
    }

    pub fn expression(&mut self) -> Result<Expr> {
        Ok(self.sql().parse_expr()?)
    }

    /// An expression as it was typed, to be stored where other engines read it.
    pub fn expression_text(&mut self) -> Result<String> {
        Ok(self.expression_with_text()?.1)
    }

    pub fn expression_with_text(&mut self) -> Result<(Expr, String)> {
        self.with_text(Self::expression)
    }

    /// The same for a column's default, which must not take a `NOT NULL` after it for an operator.
    pub fn default_text(&mut self) -> Result<String> {
        let precedence = LakeshiftDialect.prec_value(Precedence::Between);
        Ok(self.with_text(|parser| Ok(parser.sql().parse_subexpr(precedence)?))?.1)
    }

    fn with_text(&mut self, parse: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<(Expr, String)> {
        let start = self.sql().peek_token_ref().span.start;
        let expression = parse(self)?;
        let end = self.sql().get_current_token().span.end;
        let text = self.text.get(offset(self.text, start)..offset(self.text, end));
        Ok((expression, text.unwrap_or_default().to_owned()))
    }

    pub fn query(&mut self) -> Result<Box<Query>> {
        Ok(self.sql().parse_query()?)
    }

    /// The query that ends the statement, as it was typed.
    pub fn last_query_text(&mut self) -> Result<String> {
        // sqlparser would take an `INSERT` for a query.
        if !self.at_query() {
            return self.expected("a query");
        }
        let start = self.sql().peek_token_ref().span.start;
        self.query()?;
        let next = self.sql().peek_token();
        let end = if next.token == Token::EOF { self.text.len() } else { offset(self.text, next.span.start) };
        Ok(self.text.get(offset(self.text, start)..end).unwrap_or_default().trim_end().to_owned())
    }

    pub fn parenthesized<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.sql().expect_token(&Token::LParen)?;
        let value = inside(self)?;
        self.sql().expect_token(&Token::RParen)?;
        Ok(value)
    }

    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(a, b, …)`
    pub fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.separated(item))
    }

    /// The same, where the parentheses may be left out.
    pub fn loose_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if *self.peek(0) == Token::LParen { self.list(item) } else { self.separated(item) }
    }

    pub fn property_key(&mut self) -> Result<String> {
        match self.peek(0) {
            Token::SingleQuotedString(_) => self.string(),
            _ => Ok(self.name()?.0.join(".")),
        }
    }

    /// `(key [=] value, …)`. With `keys_only`, a value may be left out.
    pub fn properties(&mut self, keys_only: bool) -> Result<Vec<(String, String)>> {
        let entries = self.list(|parser| {
            let key = parser.property_key()?;
            if !parser.eat_token(&Token::Eq) && keys_only {
                return Ok((key, String::new()));
            }
            let sign = if parser.eat_token(&Token::Minus) { "-" } else { "" };
            let value = match parser.peek(0) {
                Token::SingleQuotedString(text) if sign.is_empty() => text.clone(),
                Token::Number(digits, _) => format!("{sign}{digits}"),
                Token::Word(word) if sign.is_empty() && (parser.at("true") || parser.at("false")) => {
                    word.value.clone()
                }
                _ => return parser.expected("a property's value in quotes"),
            };
            parser.sql().advance_token();
            Ok((key, value))
        })?;
        let mut keys = std::collections::HashSet::new();
        if let Some((key, _)) = entries.iter().find(|(key, _)| !keys.insert(key)) {
            bail!(Syntax, "The property {key:?} is given twice.");
        }
        Ok(entries)
    }

    /// Stores a clause that may come in any order, but only once.
    pub fn once<T>(slot: &mut Option<T>, clause: &str, value: T) -> Result<()> {
        if slot.replace(value).is_some() {
            bail!(Syntax, "{clause} is given twice.");
        }
        Ok(())
    }
}

/// Most clauses change what a statement does, so that running it without them would be another statement.
fn way_out(clause: &str) -> &'static str {
    match clause {
        "DRY RUN" => "Without it the statement takes effect. EXPLAIN shows its plan, and changes nothing.",
        "REPLACE USING" | "REPLACE ON" => "Use MERGE, or REPLACE WHERE.",
        "USING" | "FROM" => "Use MERGE, or a subquery in WHERE.",
        "LIMIT" | "ORDER BY" => "Choose the rows with a subquery in WHERE.",
        "PURGE" => "Upkeep deletes a dropped managed table after the undrop window.",
        "LOCATION" => "A table moves to the MANAGED LOCATION of its schema.",
        _ => "Its manual gives the clauses that it has.",
    }
}

/// Where a token's line and column are in the text, in bytes.
pub(super) fn offset(text: &str, location: Location) -> usize {
    let line: usize =
        text.split_inclusive('\n').take(location.line.saturating_sub(1) as usize).map(str::len).sum();
    let before = text[line..].chars().take(location.column.saturating_sub(1) as usize);
    line + before.map(char::len_utf8).sum::<usize>()
}
