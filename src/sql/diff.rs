//! `DIFF TABLE` and `DIFF SCHEMA`.

use super::{Name, Parser, Statement, TableSource};
use crate::error::{Result, bail};

/// Each has the old side, and then the new one.
#[derive(Debug)]
pub(crate) enum Diff {
    Tables(Box<[TableSource; 2]>),
    Schemas([Name; 2]),
}

impl Parser<'_> {
    pub(super) fn diff(&mut self) -> Result<Option<Statement>> {
        if !self.eat("DIFF") {
            return Ok(None);
        }
        if self.at("CATALOG") {
            bail!(Unsupported, "lakeshift does not support DIFF CATALOG. Run DIFF SCHEMA for each schema.");
        }
        let diff = if self.eat("SCHEMA") || self.eat("DATABASE") {
            Diff::Schemas(self.sides(Self::name)?)
        } else {
            self.expect("TABLE")?;
            Diff::Tables(self.sides(Self::table_source)?.into())
        };
        Ok(Some(Statement::Diff(diff)))
    }

    fn sides<T>(&mut self, side: fn(&mut Self) -> Result<T>) -> Result<[T; 2]> {
        let old = side(self)?;
        self.expect("WITH")?;
        Ok([old, side(self)?])
    }
}
