//! `VACUUM`, and the setting that it reads.

use lakeshift_core::clock::{HOUR, Millis};
use sqlparser::tokenizer::Token;

use super::{Parser, Statement};
use crate::error::{Result, bail};

/// Ours, and the one that Spark scripts use.
const RETENTION_CHECK: [&str; 2] =
    ["lakeshift.vacuum.retention_check", "spark.databricks.delta.retentionDurationCheck.enabled"];

impl Parser<'_> {
    pub(super) fn vacuum(&mut self) -> Result<Option<Statement>> {
        if !self.eat("VACUUM") {
            let is_ours = (self.at("SET") || self.at("RESET")) && self.names_our_setting();
            return is_ours.then(|| self.setting()).transpose();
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

    fn names_our_setting(&self) -> bool {
        matches!(self.peek(1), Token::Word(word) if ["lakeshift", "spark"].contains(&word.value.as_str()))
    }

    fn setting(&mut self) -> Result<Statement> {
        let (resets, _) = (self.eat("RESET"), self.eat("SET"));
        let key = self.name()?.0.join(".");
        if !RETENTION_CHECK.iter().any(|known| known.eq_ignore_ascii_case(&key)) {
            bail!(Unsupported, "lakeshift has no setting {key}. Its own is {}.", RETENTION_CHECK[0]);
        }
        if resets {
            return Ok(Statement::SetRetentionCheck(true));
        }
        if !self.eat_token(&Token::Eq) && !self.eat("TO") {
            return self.expected("=");
        }
        let value = match self.peek(0) {
            Token::Word(word) => word.value.parse(),
            Token::SingleQuotedString(text) => text.to_ascii_lowercase().parse(),
            _ => "".parse(),
        };
        let Ok(value) = value else { return self.expected("true or false") };
        self.sql().advance_token();
        Ok(Statement::SetRetentionCheck(value))
    }
}
