//! `SHOW`, but for `SHOW GRANTS`.

use sqlparser::tokenizer::Token;

use super::{Describe, Name, Parser, Statement, Subject};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) enum Show {
    Catalogs { pattern: Option<String> },
    Moves,
    Schemas { catalog: Option<String>, pattern: Option<String> },
    Tables { only_views: bool, schema: Option<Name>, pattern: Option<String> },
}

impl Parser<'_> {
    pub(super) fn show(&mut self) -> Result<Option<Statement>> {
        let only_views = self.at("SHOW VIEWS");
        let show = if self.eat("SHOW MOVES") {
            Show::Moves
        } else if self.eat("SHOW CATALOGS") {
            Show::Catalogs { pattern: self.pattern()? }
        } else if self.eat("SHOW SCHEMAS") || self.eat("SHOW DATABASES") {
            let catalog = self.eat_in().then(|| self.identifier()).transpose()?;
            Show::Schemas { catalog: catalog.map(|name| name.to_lowercase()), pattern: self.pattern()? }
        } else if self.eat("SHOW TABLES DROPPED") {
            bail!(
                Unsupported,
                "lakeshift does not support SHOW TABLES DROPPED. UNDROP TABLE takes the name that a table had."
            );
        } else if self.eat("SHOW TABLES") || self.eat("SHOW VIEWS") {
            let schema = self.eat_in().then(|| self.name()).transpose()?;
            Show::Tables { only_views, schema, pattern: self.pattern()? }
        } else {
            return Ok(self.show_of_table()?.map(Statement::Describe));
        };
        Ok(Some(Statement::Show(show)))
    }

    fn show_of_table(&mut self) -> Result<Option<Describe>> {
        Ok(Some(if self.eat("SHOW CREATE TABLE") || self.eat("SHOW CREATE VIEW") {
            Describe { name: self.name()?, subject: Subject::Definition }
        } else if self.eat("SHOW CLONES") {
            self.expect("OF")?;
            Describe { name: self.name_or_path()?, subject: Subject::Clones }
        } else if self.eat("SHOW TBLPROPERTIES") {
            let name = self.name()?;
            let key = (*self.peek(0) == Token::LParen).then(|| self.parenthesized(Self::property_key));
            Describe { name, subject: Subject::Properties { key: key.transpose()? } }
        } else if self.eat("SHOW COLUMNS") {
            if !self.eat_in() {
                return self.expected("IN");
            }
            let mut name = self.name()?;
            if self.eat_in() {
                if name.0.len() > 1 {
                    bail!(Syntax, "{name} names its schema already. Give the schema once.");
                }
                name.0.splice(..0, self.name()?.0);
            }
            Describe { name, subject: Subject::ColumnNames }
        } else {
            return Ok(None);
        }))
    }

    fn eat_in(&mut self) -> bool {
        self.eat("IN") || self.eat("FROM")
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        (self.eat("LIKE") || !self.at_end()).then(|| self.string()).transpose()
    }
}
