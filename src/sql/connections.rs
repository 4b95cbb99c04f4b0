//! `CREATE`, `DROP`, `DESCRIBE` and `SHOW` of connections, and `CREATE FOREIGN CATALOG`.

use lakeshift_core::foreign::Connection;
use sqlparser::tokenizer::Token;

use super::{Parser, Statement};
use crate::error::Result;

#[derive(Debug)]
pub(crate) enum ConnectionStatement {
    Create {
        name: String,
        if_not_exists: bool,
        connection: Connection,
        comment: Option<String>,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
    /// With a name it is `DESCRIBE`, and without one `SHOW`.
    Show(Option<String>),
    CreateCatalog {
        name: String,
        if_not_exists: bool,
        connection: String,
        comment: Option<String>,
        managed_location: Option<String>,
    },
}

impl Parser<'_> {
    pub(super) fn connection_statement(&mut self) -> Result<Option<Statement>> {
        // A table may be named `connection`.
        let describes = matches!(self.peek(2), Token::Word(_));
        let statement = if self.eat("CREATE CONNECTION") {
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
            self.expect("TYPE")?;
            let kind = self.word_or_string()?;
            self.expect("OPTIONS")?;
            let connection = Connection::new(&kind, self.properties(false)?)?;
            ConnectionStatement::Create {
                name,
                if_not_exists,
                connection,
                comment: self.after("COMMENT", Self::string)?,
            }
        } else if self.eat("CREATE FOREIGN CATALOG") {
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
            self.expect("USING CONNECTION")?;
            let (connection, mut comment, mut managed_location) = (self.object_name()?, None, None);
            while self.namespace_clause("CREATE FOREIGN CATALOG", &mut comment, &mut managed_location)? {}
            ConnectionStatement::CreateCatalog { name, if_not_exists, connection, comment, managed_location }
        } else if self.eat("DROP CONNECTION") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.object_name()?);
            ConnectionStatement::Drop { name, if_exists }
        } else if describes && (self.eat("DESCRIBE CONNECTION") || self.eat("DESC CONNECTION")) {
            ConnectionStatement::Show(Some(self.object_name()?))
        } else if self.eat("SHOW CONNECTIONS") {
            ConnectionStatement::Show(None)
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Connection(statement)))
    }
}
