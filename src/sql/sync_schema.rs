//! `SYNC SCHEMA`.

use sqlparser::tokenizer::Token;

use super::{Name, Parser, Statement};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) struct SyncSchema {
    pub schema: Name,
    pub location: String,
    pub dry_run: bool,
}

impl Parser<'_> {
    pub(super) fn sync_schema(&mut self) -> Result<Option<Statement>> {
        if !self.eat("SYNC") {
            return Ok(None);
        }
        if self.at("TABLE") {
            bail!(
                Unsupported,
                "lakeshift does not support SYNC TABLE. Register one table with CREATE TABLE name USING DELTA \
                 LOCATION 'path'."
            );
        }
        if !self.eat("DATABASE") {
            self.expect("SCHEMA")?;
        }
        let schema = self.name()?;
        self.refuse(&["AS EXTERNAL"], "SYNC SCHEMA")?;
        self.expect("FROM")?;
        if matches!(self.peek(0), Token::Word(_)) {
            bail!(
                Unsupported,
                "SYNC SCHEMA searches a folder, and not another schema. Write FROM 'location'."
            );
        }
        let location = self.string()?;
        self.refuse(&["SET OWNER"], "SYNC SCHEMA")?;
        Ok(Some(Statement::SyncSchema(SyncSchema { schema, location, dry_run: self.eat("DRY RUN") })))
    }
}
