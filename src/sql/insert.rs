//! `INSERT INTO` and `INSERT OVERWRITE`.

use sqlparser::ast::{Expr, Query};
use sqlparser::tokenizer::Token;

use super::{Name, Parser, Statement};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) struct Insert {
    pub name: Name,
    pub overwrite: bool,
    /// A column without a value takes its values from the query.
    pub partition: Vec<(String, Option<Expr>)>,
    pub columns: Option<Vec<String>>,
    pub by_name: bool,
    /// `REPLACE WHERE`, with its text.
    pub replace: Option<Box<(Expr, String)>>,
    pub query: Box<Query>,
}

impl Parser<'_> {
    pub(super) fn insert(&mut self) -> Result<Option<Statement>> {
        if !self.eat("INSERT") {
            return Ok(None);
        }
        let overwrite = self.eat("OVERWRITE");
        if !overwrite {
            self.expect("INTO")?;
        }
        if self.at("DIRECTORY") && matches!(self.peek(1), Token::SingleQuotedString(_)) {
            bail!(Unsupported, "lakeshift does not support INSERT OVERWRITE DIRECTORY. Use COPY (query) TO.");
        }
        self.eat_before_name("TABLE");
        let name = self.name()?;
        let column_and_value = |parser: &mut Self| {
            let column = parser.identifier()?;
            Ok((column, parser.eat_token(&Token::Eq).then(|| parser.expression()).transpose()?))
        };
        let partition = self.after("PARTITION", |parser| parser.list(column_and_value))?.unwrap_or_default();
        let has_columns =
            *self.peek(0) == Token::LParen && matches!(self.peek(2), Token::Comma | Token::RParen);
        let columns = has_columns.then(|| self.list(Self::identifier)).transpose()?;
        let by_name = columns.is_none() && self.eat("BY NAME");
        let replace = self.after("REPLACE WHERE", Self::expression_with_text)?.map(Box::new);
        if replace.is_some() && (overwrite || !partition.is_empty()) {
            bail!(
                Syntax,
                "REPLACE WHERE goes with INSERT INTO, and its condition alone says which rows go. It takes neither \
                 OVERWRITE nor PARTITION."
            );
        }
        self.refuse(&["REPLACE USING", "REPLACE ON", "IF NOT EXISTS"], "INSERT")?;
        let query = self.query()?;
        Ok(Some(Statement::Insert(Insert { name, overwrite, partition, columns, by_name, replace, query })))
    }
}
