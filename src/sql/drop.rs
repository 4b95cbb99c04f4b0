//! `DROP TABLE` and `UNDROP TABLE`.

use super::{Parser, Statement};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn drop_table(&mut self) -> Result<Option<Statement>> {
        if self.eat("DROP TABLE") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
            self.refuse(&["PURGE", "CASCADE"], "DROP TABLE")?;
            return Ok(Some(Statement::DropTable { name, if_exists, force: self.eat("FORCE") }));
        }
        if !self.eat("UNDROP TABLE") {
            return Ok(None);
        }
        self.refuse(&["WITH ID"], "UNDROP TABLE")?;
        Ok(Some(Statement::UndropTable(self.name()?)))
    }
}
