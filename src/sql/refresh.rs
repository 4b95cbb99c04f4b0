//! `REFRESH TABLE`.

use super::{Parser, Statement};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn refresh(&mut self) -> Result<Option<Statement>> {
        Ok(self.after("REFRESH TABLE", Self::name)?.map(Statement::Refresh))
    }
}
