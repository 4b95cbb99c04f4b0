//! `OPTIMIZE`.

use sqlparser::tokenizer::Token;

use super::{Parser, Statement};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn optimize(&mut self) -> Result<Option<Statement>> {
        if !self.eat("OPTIMIZE") {
            return Ok(None);
        }
        let name = self.name_or_path()?;
        self.refuse(&["FULL"], "OPTIMIZE")?;
        let predicate = self.eat("WHERE").then(|| self.expression_with_text().map(Box::new)).transpose()?;
        let zorder_by = match self.eat("ZORDER BY") {
            true if *self.peek(0) == Token::LParen => self.list(Self::name)?,
            true => self.separated(Self::name)?,
            false => Vec::new(),
        };
        Ok(Some(Statement::Optimize { name, predicate, zorder_by }))
    }
}
