//! `OPTIMIZE`.

use super::{Parser, Statement};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn optimize(&mut self) -> Result<Option<Statement>> {
        if !self.eat("OPTIMIZE") {
            return Ok(None);
        }
        let name = self.name_or_path()?;
        let full = self.eat("FULL");
        if full {
            self.refuse(&["WHERE", "ZORDER BY"], "OPTIMIZE FULL")?;
        }
        let predicate = self.after("WHERE", Self::expression_with_text)?.map(Box::new);
        let zorder_by = self.after("ZORDER BY", |parser| parser.loose_list(Self::name))?.unwrap_or_default();
        Ok(Some(Statement::Optimize { name, predicate, zorder_by, full }))
    }
}
