//! `ALTER TABLE`.

use super::{Name, Parser, Statement};
use crate::delta::Direction;
use crate::error::{Result, bail};
use crate::warehouse::alter::Alteration;

#[derive(Debug)]
pub(crate) struct AlterTable {
    pub name: Name,
    pub action: AlterAction,
}

#[derive(Debug)]
pub(crate) enum AlterAction {
    Move(Direction),
    CancelMove,
    Define(Alteration),
}

impl Parser<'_> {
    pub(super) fn alter(&mut self) -> Result<Option<Statement>> {
        if !self.eat("ALTER TABLE") {
            return Ok(None);
        }
        let name = self.name()?;
        let action = if self.eat("SET MANAGED") {
            // A table with UniForm on is refused, so one that moves has no UniForm history to truncate.
            self.eat("TRUNCATE UNIFORM HISTORY");
            AlterAction::Move(Direction::ToManaged)
        } else if self.eat("UNSET MANAGED") {
            AlterAction::Move(Direction::ToExternal)
        } else if self.eat("CANCEL MOVE") {
            AlterAction::CancelMove
        } else if self.eat("SET TBLPROPERTIES") {
            AlterAction::Define(Alteration::SetProperties(self.properties(false)?))
        } else if self.eat("UNSET TBLPROPERTIES") {
            let if_exists = self.eat("IF EXISTS");
            // Databricks' conversion guide gives a value with the key.
            let keys = self.properties(true)?.into_iter().map(|(key, _)| key).collect();
            AlterAction::Define(Alteration::UnsetProperties { keys, if_exists })
        } else if self.at_end() {
            return self.expected("what to alter");
        } else {
            let clause = format!("{} {}", self.peek(0), self.peek(1)).to_uppercase();
            bail!(
                Unsupported,
                "lakeshift does not support ALTER TABLE … {}. Its manual lists the statements.",
                clause.trim_end_matches(" EOF")
            );
        };
        self.refuse(&["DRY RUN", "MOVE", "COPY"], "ALTER TABLE")?;
        Ok(Some(Statement::AlterTable(AlterTable { name, action })))
    }
}
