//! `CREATE`, `DROP`, `DESCRIBE` and `USE` of catalogs and schemas.

use lakeshift_core::operations::target::CreateMode;
use sqlparser::tokenizer::Token;

use super::{MoveClause, Name, Parser, Statement};
use crate::error::{Result, bail};

/// A catalog or a schema, as a statement names it.
#[derive(Clone, Debug)]
pub(crate) enum Namespace {
    Catalog(String),
    Schema(Name),
    /// A schema, or else the catalog of that name.
    Either(Name),
}

#[derive(Debug)]
pub(crate) enum NamespaceAction {
    Create { if_not_exists: bool, comment: Option<String>, managed_location: Option<String> },
    Describe { extended: bool },
    Drop { if_exists: bool, cascade: bool },
    MoveTables(MoveClause),
    Use,
}

impl Parser<'_> {
    pub(super) fn namespace_statement(&mut self) -> Result<Option<Statement>> {
        if self.eat("SET CATALOG") {
            return Ok(Some(Statement::Namespace(self.namespace(true)?, NamespaceAction::Use)));
        }
        if self.eat("USE") {
            let target = match self.namespace_word() {
                Some(is_catalog) => self.namespace(is_catalog)?,
                None => Namespace::Either(self.name()?),
            };
            return Ok(Some(Statement::Namespace(target, NamespaceAction::Use)));
        }
        if let Some(mode) = self.create_mode("SCHEMA").or_else(|| self.create_mode("DATABASE")) {
            return self.create_schema(mode).map(Some);
        }
        let Some(verb) = ["CREATE", "DROP", "DESC", "DESCRIBE"].into_iter().find(|verb| self.eat(verb))
        else {
            return Ok(None);
        };
        let Some(is_catalog) = self.namespace_word() else {
            self.sql().prev_token();
            return Ok(None);
        };
        let (target, action) = match verb {
            "CREATE" => {
                let (if_not_exists, target) = (self.eat("IF NOT EXISTS"), self.namespace(is_catalog)?);
                self.refuse(&["DEEP", "SHALLOW", "CLONE"], "CREATE CATALOG")?;
                let (comment, managed_location) = self.namespace_clauses("CREATE CATALOG")?;
                (target, NamespaceAction::Create { if_not_exists, comment, managed_location })
            }
            "DROP" => {
                let (if_exists, target) = (self.eat("IF EXISTS"), self.namespace(is_catalog)?);
                let cascade = !self.eat("RESTRICT") && self.eat("CASCADE");
                (target, NamespaceAction::Drop { if_exists, cascade })
            }
            _ => {
                let extended = self.eat_before_name("EXTENDED");
                // Databricks' conversion guide describes a catalog with DESC SCHEMA.
                let target = if is_catalog { self.namespace(true)? } else { Namespace::Either(self.name()?) };
                (target, NamespaceAction::Describe { extended })
            }
        };
        Ok(Some(Statement::Namespace(target, action)))
    }

    /// Takes `CATALOG` or `SCHEMA` before a name, and says whether it was the first.
    pub(super) fn namespace_word(&mut self) -> Option<bool> {
        let word = ["CATALOG", "SCHEMA", "DATABASE"].into_iter().find(|word| self.eat_before_name(word))?;
        Some(word == "CATALOG")
    }

    pub(super) fn namespace(&mut self, is_catalog: bool) -> Result<Namespace> {
        Ok(if is_catalog {
            Namespace::Catalog(self.word_or_string()?.to_lowercase())
        } else {
            Namespace::Schema(self.name()?)
        })
    }

    pub(super) fn word_or_string(&mut self) -> Result<String> {
        if matches!(self.peek(0), Token::SingleQuotedString(_)) { self.string() } else { self.identifier() }
    }

    fn create_schema(&mut self, mode: CreateMode) -> Result<Statement> {
        let name = self.name_to_create()?;
        if let Some(clone) = self.schema_clone(mode, &name)? {
            return Ok(clone);
        }
        if mode == CreateMode::CreateOrReplace {
            bail!(
                Unsupported,
                "Only a CLONE can replace a schema. For an empty one, use DROP SCHEMA … CASCADE first."
            );
        }
        let (comment, managed_location) = self.namespace_clauses("CREATE SCHEMA")?;
        let if_not_exists = mode == CreateMode::IfNotExists;
        let action = NamespaceAction::Create { if_not_exists, comment, managed_location };
        Ok(Statement::Namespace(Namespace::Schema(name), action))
    }

    /// The comment and the managed location.
    pub(super) fn namespace_clauses(&mut self, context: &str) -> Result<(Option<String>, Option<String>)> {
        let (mut comment, mut managed_location) = (None, None);
        loop {
            self.refuse(&["WITH DBPROPERTIES", "WITH PROPERTIES", "TBLPROPERTIES"], context)?;
            self.refuse(&["WITH HISTORY", "USING SHARE", "OPTIONS"], context)?;
            if self.eat("COMMENT") {
                Self::once(&mut comment, "COMMENT", self.string()?)?;
            // Spark's LOCATION means for a schema what Unity Catalog's MANAGED LOCATION does.
            } else if self.eat("MANAGED LOCATION") || self.eat("LOCATION") {
                Self::once(&mut managed_location, "MANAGED LOCATION", self.string()?)?;
            } else {
                return Ok((comment, managed_location));
            }
        }
    }
}
