//! `RESTORE`, `OPTIMIZE`, `VACUUM`, `FSCK`, `MSCK`, `DROP TABLE` and `UNDROP TABLE`, and the setting that `VACUUM` reads.

use sqlparser::ast::{Expr, TableVersion};
use sqlparser::tokenizer::Token;

use super::{Name, Parser, Statement};
use crate::clock::{HOUR, Millis};
use crate::error::{Result, bail};

/// Ours, and the one that Spark scripts use.
const RETENTION_CHECK: [&str; 2] =
    ["lakeshift.vacuum.retention_check", "spark.databricks.delta.retentionDurationCheck.enabled"];

#[derive(Debug)]
pub(crate) enum Upkeep {
    Drop { name: Name, if_exists: bool, force: bool },
    Fsck { name: Name, dry_run: bool },
    Optimize { name: Name, predicate: Option<Box<(Expr, String)>>, zorder_by: Vec<Name> },
    Restore { name: Name, version: Box<TableVersion> },
    SetRetentionCheck(bool),
    SyncMetadata(Name),
    Undrop(Name),
    Vacuum { name: Name, retain: Option<Millis>, dry_run: bool },
}

impl Parser<'_> {
    pub(super) fn upkeep(&mut self) -> Result<Option<Statement>> {
        let upkeep = if self.eat("DROP TABLE") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
            self.refuse(&["PURGE", "CASCADE"], "DROP TABLE")?;
            Upkeep::Drop { name, if_exists, force: self.eat("FORCE") }
        } else if self.eat("UNDROP TABLE") {
            self.refuse(&["WITH ID"], "UNDROP TABLE")?;
            Upkeep::Undrop(self.name()?)
        } else if self.eat("RESTORE") {
            self.eat_before_name("TABLE");
            let name = self.name_or_path()?;
            self.eat("TO");
            let Some(version) = self.version()? else {
                return self.expected("VERSION AS OF or TIMESTAMP AS OF");
            };
            Upkeep::Restore { name, version: version.into() }
        } else if self.eat("OPTIMIZE") {
            let name = self.name_or_path()?;
            self.refuse(&["FULL"], "OPTIMIZE")?;
            let predicate =
                self.eat("WHERE").then(|| self.expression_with_text().map(Box::new)).transpose()?;
            let zorder_by = match self.eat("ZORDER BY") {
                true if *self.peek(0) == Token::LParen => self.list(Self::name)?,
                true => self.separated(Self::name)?,
                false => Vec::new(),
            };
            Upkeep::Optimize { name, predicate, zorder_by }
        } else if self.eat("FSCK") {
            self.expect("REPAIR TABLE")?;
            let name = self.name_or_path()?;
            self.refuse(&["METADATA ONLY", "VERIFY ALL FILES"], "FSCK")?;
            Upkeep::Fsck { name, dry_run: self.eat("DRY RUN") }
        } else if self.eat("MSCK REPAIR TABLE") {
            let name = self.name()?;
            if !self.eat("SYNC METADATA") {
                bail!(
                    Unsupported,
                    "lakeshift has MSCK REPAIR TABLE only with SYNC METADATA. A Delta log lists its partitions."
                );
            }
            Upkeep::SyncMetadata(name)
        } else if self.eat("VACUUM") {
            self.vacuum()?
        } else if (self.at("SET") || self.at("RESET")) && self.names_our_setting() {
            self.setting()?
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Upkeep(upkeep.into())))
    }

    fn vacuum(&mut self) -> Result<Upkeep> {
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
                return Ok(Upkeep::Vacuum { name, retain, dry_run: dry_run.is_some() });
            }
        }
    }

    fn names_our_setting(&self) -> bool {
        matches!(self.peek(1), Token::Word(word) if ["lakeshift", "spark"].contains(&word.value.as_str()))
    }

    fn setting(&mut self) -> Result<Upkeep> {
        let (resets, _) = (self.eat("RESET"), self.eat("SET"));
        let key = self.name()?.0.join(".");
        if !RETENTION_CHECK.iter().any(|known| known.eq_ignore_ascii_case(&key)) {
            bail!(Unsupported, "lakeshift has no setting {key}. Its own is {}.", RETENTION_CHECK[0]);
        }
        if resets {
            return Ok(Upkeep::SetRetentionCheck(true));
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
        Ok(Upkeep::SetRetentionCheck(value))
    }
}
