//! `RESTORE`.

use super::{Parser, Statement};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn restore(&mut self) -> Result<Option<Statement>> {
        if !self.eat("RESTORE") {
            return Ok(None);
        }
        self.eat_before_name("TABLE");
        let name = self.name_or_path()?;
        self.eat("TO");
        let Some(version) = self.version()? else {
            return self.expected("VERSION AS OF or TIMESTAMP AS OF");
        };
        Ok(Some(Statement::Restore(name, version.into())))
    }
}
