//! `DESCRIBE` of a table or a view, and `VERIFY TABLE`.

use super::{Name, Parser, Statement};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) struct Describe {
    pub name: Name,
    pub subject: Subject,
}

#[derive(Debug)]
pub(crate) enum Subject {
    Columns {
        extended: bool,
    },
    History {
        limit: Option<u64>,
    },
    Detail,
    /// `SHOW CLONES OF`
    Clones,
    /// `VERIFY TABLE`
    Faults {
        full: bool,
    },
    /// `SHOW COLUMNS`
    ColumnNames,
    /// `SHOW CREATE TABLE`
    Definition,
    /// `SHOW TBLPROPERTIES`
    Properties {
        key: Option<String>,
    },
}

impl Parser<'_> {
    pub(super) fn describe(&mut self) -> Result<Option<Statement>> {
        if self.eat("VERIFY") {
            self.eat_before_name("TABLE");
            let name = self.name_or_path()?;
            let subject = Subject::Faults { full: self.eat("FULL") };
            return Ok(Some(Statement::Describe(Describe { name, subject })));
        }
        if !self.eat("DESCRIBE") && !self.eat("DESC") {
            return Ok(None);
        }
        if let Some(other) = ["FUNCTION", "QUERY"].into_iter().find(|word| self.eat_before_name(word)) {
            bail!(
                Unsupported,
                "lakeshift does not support DESCRIBE {other}. It describes catalogs, schemas, tables and views."
            );
        }
        let (name, subject) = if self.eat_before_name("HISTORY") {
            (self.name_or_path()?, Subject::History { limit: self.after("LIMIT", Self::number)? })
        } else if self.eat_before_name("DETAIL") {
            (self.name_or_path()?, Subject::Detail)
        } else {
            self.eat_before_name("TABLE");
            let extended = self.eat_before_name("EXTENDED") || self.eat_before_name("FORMATTED");
            (self.name_or_path()?, Subject::Columns { extended })
        };
        Ok(Some(Statement::Describe(Describe { name, subject })))
    }
}
