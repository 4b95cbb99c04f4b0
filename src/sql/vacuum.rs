//! `VACUUM`.

use lakeshift_core::clock::{HOUR, Millis};
use sqlparser::tokenizer::Token;

use super::{Parser, Statement};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn vacuum(&mut self) -> Result<Option<Statement>> {
        if !self.eat("VACUUM") {
            return Ok(None);
        }
        let name = self.name_or_path()?;
        let (mut retain, mut dry_run) = (None, None);
        loop {
            self.refuse(&["LITE", "USING INVENTORY"], "VACUUM")?;
            if self.eat("RETAIN") {
                let hours = match self.peek(0) {
                    Token::Number(digits, _) => digits.parse::<f64>().ok(),
                    _ => None,
                };
                let Some(hours) = hours else { return self.expected("a number of hours") };
                self.sql().advance_token();
                if !self.eat("HOUR") {
                    self.expect("HOURS")?;
                }
                Self::once(&mut retain, "RETAIN", (hours * HOUR as f64).ceil() as Millis)?;
            } else if self.eat("DRY RUN") {
                Self::once(&mut dry_run, "DRY RUN", ())?;
            } else if !self.eat("FULL") {
                return Ok(Some(Statement::Vacuum { name, retain, dry_run: dry_run.is_some() }));
            }
        }
    }
}
