//! `CREATE TOKEN`, `DROP TOKEN` and `SHOW TOKENS`.

use lakeshift_core::clock::{self, DAY, Millis};

use super::{Parser, Statement};
use crate::error::{Result, bail};

const LONGEST_LIFETIME: Millis = 36_500 * DAY;

#[derive(Debug)]
pub(crate) enum TokenStatement {
    Create { name: String, principal: String, lifetime: Option<Millis>, comment: Option<String> },
    Drop { name: String, if_exists: bool },
    Show,
}

impl Parser<'_> {
    pub(super) fn token_statement(&mut self) -> Result<Option<Statement>> {
        let statement = if self.eat("CREATE TOKEN") {
            // A script would go on without the token, which an existing one cannot tell again.
            self.refuse(&["IF NOT EXISTS"], "CREATE TOKEN")?;
            let name = self.object_name()?;
            self.expect("FOR")?;
            let principal = self.principal()?;
            let lifetime = self.after("EXPIRES IN", Self::lifetime)?;
            TokenStatement::Create {
                name,
                principal,
                lifetime,
                comment: self.after("COMMENT", Self::string)?,
            }
        } else if self.eat("DROP TOKEN") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.word_or_string()?.to_lowercase());
            TokenStatement::Drop { name, if_exists }
        } else if self.eat("SHOW TOKENS") {
            TokenStatement::Show
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Token(statement)))
    }

    fn lifetime(&mut self) -> Result<Millis> {
        match clock::parse_span(&self.string()?) {
            Some(span @ 1..=LONGEST_LIFETIME) => Ok(span),
            _ => bail!(
                InvalidArgument,
                "EXPIRES IN takes a span such as '90 days' or '12 hours', of more than nothing and at most 36500 days."
            ),
        }
    }
}
