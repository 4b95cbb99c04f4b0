//! `ALTER TABLE` and `COMMENT ON`.

use lakeshift_core::delta::definition::column_changes::ColumnChange;
use lakeshift_core::operations::alter::Alteration;
use sqlparser::tokenizer::Token;

use super::{MoveClause, Name, Object, Parser, Statement};
use crate::error::{Result, bail, error};

/// What a clause that we do not know may be a slip for.
const CLAUSES: [&str; 16] = [
    "SET MANAGED",
    "UNSET MANAGED",
    "CANCEL MOVE",
    "DETACH",
    "PROMOTE",
    "RELEASE CLONE",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "RENAME TO",
    "ADD COLUMNS",
    "ALTER COLUMN",
    "RENAME COLUMN",
    "DROP COLUMNS",
    "CLUSTER BY",
    "ADD CONSTRAINT",
    "DROP CONSTRAINT",
];

#[derive(Debug)]
pub(crate) struct AlterTable {
    pub name: Name,
    pub action: AlterAction,
}

#[derive(Debug)]
pub(crate) enum AlterAction {
    Move(MoveClause),
    CancelMove,
    Detach,
    Promote { dry_run: bool },
    ReleaseClone { clone: Name, force: bool },
    Rename(Name),
    Define(Alteration),
}

impl Parser<'_> {
    pub(super) fn alter(&mut self) -> Result<Option<Statement>> {
        if !self.eat("ALTER TABLE") {
            return Ok(None);
        }
        let name = self.name()?;
        if let Some(action) = self.owner_or_optimization()? {
            return Ok(Some(Statement::Govern(Object::Table(name), action)));
        }
        let action = if let Some(clause) = self.move_clause()? {
            AlterAction::Move(clause)
        } else if self.eat("DETACH") {
            AlterAction::Detach
        } else if let Some(dry_run) = self.promote_clause()? {
            AlterAction::Promote { dry_run }
        } else if self.eat("RELEASE CLONE") {
            AlterAction::ReleaseClone { clone: self.name_or_path()?, force: self.eat("FORCE") }
        } else if self.eat("CANCEL MOVE") {
            AlterAction::CancelMove
        } else if self.eat("SET TBLPROPERTIES") {
            AlterAction::Define(Alteration::SetProperties(self.properties(false)?))
        } else if self.eat("UNSET TBLPROPERTIES") {
            let if_exists = self.eat("IF EXISTS");
            // Databricks' conversion guide gives a value with the key.
            let keys = self.properties(true)?.into_iter().map(|(key, _)| key).collect();
            AlterAction::Define(Alteration::UnsetProperties { keys, if_exists })
        } else if self.eat("RENAME TO") {
            AlterAction::Rename(self.name()?)
        } else if let Some(alteration) = self.alteration()? {
            AlterAction::Define(alteration)
        } else if self.at_end() {
            return self.expected("what to alter");
        } else {
            let clause = format!("{} {}", self.peek(0), self.peek(1)).to_uppercase();
            let clause = clause.trim_end_matches(" EOF");
            let refusal = error!(
                Unsupported,
                "lakeshift does not support ALTER TABLE … {clause}. Its manual lists the statements."
            );
            return Err(refusal.suggest(clause, CLAUSES.into_iter()));
        };
        self.refuse(&["DRY RUN", "MOVE", "COPY"], "ALTER TABLE")?;
        Ok(Some(Statement::AlterTable(AlterTable { name, action })))
    }

    /// Says whether it has `DRY RUN`.
    pub(super) fn promote_clause(&mut self) -> Result<Option<bool>> {
        if !self.eat("PROMOTE") {
            return Ok(None);
        }
        self.refuse(&["FORCE", "TO", "INTO"], "PROMOTE")?;
        Ok(Some(self.eat("DRY RUN")))
    }

    fn alteration(&mut self) -> Result<Option<Alteration>> {
        Ok(Some(if self.eat("CLUSTER BY") {
            Alteration::ClusterBy(self.clustering_columns()?)
        } else if self.eat("ADD CONSTRAINT") {
            let name = self.identifier()?;
            self.refuse(&["PRIMARY KEY", "FOREIGN KEY", "UNIQUE"], "a table")?;
            self.expect("CHECK")?;
            let condition = self.parenthesized(Self::expression_text)?;
            self.eat("ENFORCED");
            Alteration::AddConstraint { name, condition }
        } else if self.eat("DROP CONSTRAINT") {
            let if_exists = self.eat("IF EXISTS");
            Alteration::DropConstraint { name: self.identifier()?, if_exists }
        } else if self.eat("DROP FEATURE") {
            let name =
                if matches!(self.peek(0), Token::Word(_)) { self.identifier()? } else { self.string()? };
            self.refuse(&["TRUNCATE HISTORY"], "DROP FEATURE")?;
            Alteration::DropFeature(name)
        } else {
            return self.column_alteration();
        }))
    }

    pub(super) fn comment(&mut self) -> Result<Option<Statement>> {
        let on_column = self.eat("COMMENT ON COLUMN");
        if !on_column && !self.eat("COMMENT ON TABLE") {
            return Ok(None);
        }
        let mut name = self.name()?;
        if on_column && name.0.len() == 1 {
            bail!(Syntax, "Name the column with its table, as in table.{name}.");
        }
        self.expect("IS")?;
        let comment = (!self.eat("NULL")).then(|| self.string()).transpose()?;
        let alteration = match name.0.pop_if(|_| on_column) {
            Some(column) => Alteration::ChangeColumns(vec![(vec![column], ColumnChange::Comment(comment))]),
            None => Alteration::CommentOnTable(comment),
        };
        Ok(Some(Statement::AlterTable(AlterTable { name, action: AlterAction::Define(alteration) })))
    }
}
