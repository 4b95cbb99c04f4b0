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
    Promote { dry_run: bool },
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
            let name = self.name_to_create()?;
            return self.create_namespace(mode, Namespace::Schema(name)).map(Some);
        }
        if let Some(mode) = self.create_mode("CATALOG") {
            self.refuse(&["IF NOT EXISTS"], "CREATE OR REPLACE CATALOG")?;
            let catalog = self.namespace(true)?;
            return self.create_namespace(mode, catalog).map(Some);
        }
        let Some(verb) = ["DROP", "DESC", "DESCRIBE"].into_iter().find(|verb| self.eat(verb)) else {
            return Ok(None);
        };
        if verb == "DROP" && self.at("FOREIGN CATALOG") {
            self.eat("FOREIGN");
        }
        let Some(is_catalog) = self.namespace_word() else {
            self.sql().prev_token();
            return Ok(None);
        };
        let (target, action) = match verb {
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

    fn create_namespace(&mut self, mode: CreateMode, target: Namespace) -> Result<Statement> {
        if let Some(clone) = self.namespace_clone(mode, &target)? {
            return Ok(clone);
        }
        let kind = if matches!(target, Namespace::Catalog(_)) { "CATALOG" } else { "SCHEMA" };
        if mode == CreateMode::CreateOrReplace {
            bail!(
                Unsupported,
                "Only a CLONE can replace a {}. For an empty one, use DROP {kind} … CASCADE first.",
                kind.to_lowercase()
            );
        }
        let (mut comment, mut managed_location) = (None, None);
        while self.namespace_clause(&format!("CREATE {kind}"), &mut comment, &mut managed_location)? {}
        let if_not_exists = mode == CreateMode::IfNotExists;
        Ok(Statement::Namespace(target, NamespaceAction::Create { if_not_exists, comment, managed_location }))
    }

    /// Takes a comment or a managed location, and says whether there was one.
    pub(super) fn namespace_clause(
        &mut self,
        context: &str,
        comment: &mut Option<String>,
        managed_location: &mut Option<String>,
    ) -> Result<bool> {
        self.refuse(&["WITH DBPROPERTIES", "WITH PROPERTIES", "TBLPROPERTIES"], context)?;
        self.refuse(&["WITH HISTORY", "USING SHARE", "OPTIONS"], context)?;
        if self.eat("COMMENT") {
            Self::once(comment, "COMMENT", self.string()?)?;
        // Spark's LOCATION means for a schema what Unity Catalog's MANAGED LOCATION does.
        } else if self.eat("MANAGED LOCATION") || self.eat("LOCATION") {
            Self::once(managed_location, "MANAGED LOCATION", self.string()?)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
