//! `SET MANAGED` and `UNSET MANAGED`.

use lakeshift_core::delta::Direction;

use super::Parser;
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MoveClause {
    pub direction: Direction,
    pub truncates_uniform: bool,
    pub force: bool,
    pub copies: bool,
    pub dry_run: bool,
}

impl Parser<'_> {
    pub(super) fn move_clause(&mut self) -> Result<Option<MoveClause>> {
        let Some(direction) =
            [Direction::ToManaged, Direction::ToExternal].into_iter().find(|way| self.eat(way.operation()))
        else {
            return Ok(None);
        };
        self.refuse(&["LOCATION"], direction.operation())?;
        // `MOVE` says what a plain `SET MANAGED` does.
        let copies = direction == Direction::ToManaged && !self.eat("MOVE") && self.eat("COPY");
        if copies {
            self.refuse(&["TRUNCATE UNIFORM HISTORY"], "SET MANAGED COPY")?;
        }
        Ok(Some(MoveClause {
            direction,
            copies,
            truncates_uniform: self.eat("TRUNCATE UNIFORM HISTORY"),
            force: direction == Direction::ToExternal && self.eat("FORCE"),
            dry_run: self.eat("DRY RUN"),
        }))
    }
}
