//! `CREATE SCHEMA`, `USE` and `SHOW`.

use super::{Name, Parser, Statement};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct CreateSchema {
    pub name: Name,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub managed_location: Option<String>,
}

#[derive(Debug)]
pub(crate) enum Use {
    Catalog(String),
    Schema(Name),
}

#[derive(Debug)]
pub(crate) enum Show {
    Moves,
    Schemas { pattern: Option<String> },
    Tables { schema: Option<Name>, pattern: Option<String> },
}

impl Parser<'_> {
    pub(super) fn create_schema(&mut self) -> Result<Option<Statement>> {
        if !self.eat("CREATE SCHEMA") && !self.eat("CREATE DATABASE") {
            return Ok(None);
        }
        let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.name()?);
        let (mut comment, mut managed_location) = (None, None);
        loop {
            self.refuse(
                &["WITH DBPROPERTIES", "WITH PROPERTIES", "DEEP", "SHALLOW", "CLONE"],
                "CREATE SCHEMA",
            )?;
            if self.eat("COMMENT") {
                Self::once(&mut comment, "COMMENT", self.string()?)?;
            // Spark's LOCATION means for a schema what Unity Catalog's MANAGED LOCATION does.
            } else if self.eat("MANAGED LOCATION") || self.eat("LOCATION") {
                Self::once(&mut managed_location, "MANAGED LOCATION", self.string()?)?;
            } else {
                return Ok(Some(Statement::CreateSchema(CreateSchema {
                    name,
                    if_not_exists,
                    comment,
                    managed_location,
                })));
            }
        }
    }

    pub(super) fn use_schema(&mut self) -> Result<Option<Statement>> {
        if !self.eat("USE") {
            return Ok(None);
        }
        if self.eat_before_name("CATALOG") {
            return Ok(Some(Statement::Use(Use::Catalog(self.identifier()?))));
        }
        _ = self.eat_before_name("SCHEMA") || self.eat_before_name("DATABASE");
        Ok(Some(Statement::Use(Use::Schema(self.name()?))))
    }

    pub(super) fn show(&mut self) -> Result<Option<Statement>> {
        let show = if self.eat("SHOW MOVES") {
            Show::Moves
        } else if self.eat("SHOW SCHEMAS") || self.eat("SHOW DATABASES") {
            Show::Schemas { pattern: self.pattern()? }
        } else if self.eat("SHOW TABLES") {
            let schema = (self.eat("IN") || self.eat("FROM")).then(|| self.name()).transpose()?;
            Show::Tables { schema, pattern: self.pattern()? }
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Show(show)))
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        (self.eat("LIKE") || !self.at_end()).then(|| self.string()).transpose()
    }
}
