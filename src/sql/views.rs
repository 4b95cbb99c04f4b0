//! `CREATE [TEMPORARY] VIEW`, `ALTER VIEW` and `DROP VIEW`.

use lakeshift_core::operations::target::CreateMode;
use sqlparser::tokenizer::Token;

use super::{Name, Object, Parser, Statement};
use crate::error::{Result, bail};

/// A query is kept as it was typed, since a tree does not always print that way.
#[derive(Debug)]
pub(crate) enum ViewAction {
    Create {
        mode: CreateMode,
        columns: Vec<(String, Option<String>)>,
        comment: Option<String>,
        query: String,
    },
    CreateTemporary {
        replaces: bool,
        columns: Vec<(String, Option<String>)>,
        query: String,
    },
    Drop {
        if_exists: bool,
    },
    Redefine {
        query: String,
    },
    Rename(Name),
}

impl Parser<'_> {
    pub(super) fn view(&mut self) -> Result<Option<Statement>> {
        if self.eat("DROP VIEW") {
            let if_exists = self.eat("IF EXISTS");
            return Ok(Some(Statement::View(self.name()?, ViewAction::Drop { if_exists })));
        }
        if self.eat("ALTER VIEW") {
            let name = self.name()?;
            return Ok(Some(if let Some(action) = self.owner_or_optimization()? {
                Statement::Govern(Object::Table(name), action)
            } else if self.eat("RENAME TO") {
                Statement::View(name, ViewAction::Rename(self.name()?))
            } else if self.eat("AS") {
                Statement::View(name, ViewAction::Redefine { query: self.last_query_text()? })
            } else {
                bail!(
                    Unsupported,
                    "ALTER VIEW takes AS, RENAME TO or OWNER TO. Use CREATE OR REPLACE VIEW for the rest."
                );
            }));
        }
        if ["GLOBAL TEMPORARY VIEW", "GLOBAL TEMP VIEW"].iter().any(|kind| self.create_mode(kind).is_some()) {
            bail!(
                Unsupported,
                "lakeshift has no GLOBAL TEMPORARY VIEW. Use a temporary view, or a stored one."
            );
        }
        let temporary = self.create_mode("TEMPORARY VIEW").or_else(|| self.create_mode("TEMP VIEW"));
        let Some(mode) = temporary.or_else(|| self.create_mode("VIEW")) else { return Ok(None) };
        if temporary == Some(CreateMode::IfNotExists) {
            bail!(Syntax, "A temporary view takes no IF NOT EXISTS. Use CREATE OR REPLACE.");
        }
        let name = self.name_to_create()?;
        let column = |parser: &mut Self| Ok((parser.identifier()?, parser.after("COMMENT", Self::string)?));
        let columns =
            (*self.peek(0) == Token::LParen).then(|| self.list(column)).transpose()?.unwrap_or_default();
        let comment = self.after("COMMENT", Self::string)?;
        self.refuse(&["TBLPROPERTIES", "WITH SCHEMA", "WITH METRICS"], "CREATE VIEW")?;
        if self.at("USING") {
            bail!(
                Unsupported,
                "A view takes a query, and no USING. For plain files, use CREATE EXTERNAL TABLE."
            );
        }
        self.expect("AS")?;
        let query = self.last_query_text()?;
        let action = match temporary {
            // As in Spark, no statement shows the comment of a temporary view.
            Some(_) => {
                ViewAction::CreateTemporary { replaces: mode == CreateMode::CreateOrReplace, columns, query }
            }
            None => ViewAction::Create { mode, columns, comment, query },
        };
        Ok(Some(Statement::View(name, action)))
    }
}
