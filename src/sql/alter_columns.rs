//! The clauses of `ALTER TABLE` that add, rename, drop or alter columns.

use lakeshift_core::delta::definition::column_changes::ColumnChange;
use lakeshift_core::delta::definition::evolution::{NewColumn, Place};
use lakeshift_core::operations::alter::Alteration;
use sqlparser::tokenizer::Token;

use super::{Parser, delta_type, types};
use crate::error::{Result, bail};

impl Parser<'_> {
    pub(super) fn column_alteration(&mut self) -> Result<Option<Alteration>> {
        Ok(Some(if self.eat("ADD COLUMNS") || self.eat("ADD COLUMN") {
            Alteration::AddColumns(self.loose_list(Self::new_column)?)
        } else if self.eat("RENAME COLUMN") {
            let path = self.column_path()?;
            self.expect("TO")?;
            Alteration::RenameColumn { path, to: self.identifier()? }
        } else if self.eat("DROP COLUMNS") || self.eat("DROP COLUMN") {
            let if_exists = self.eat("IF EXISTS");
            Alteration::DropColumns { paths: self.loose_list(Self::column_path)?, if_exists }
        } else if self.eat("ALTER") || self.eat("CHANGE") {
            self.eat_before_name("COLUMN");
            Alteration::ChangeColumns(
                self.separated(|parser| Ok((parser.column_path()?, parser.column_change()?)))?,
            )
        } else {
            return Ok(None);
        }))
    }

    pub(super) fn column_path(&mut self) -> Result<Vec<String>> {
        Ok(self.name()?.0)
    }

    fn new_column(&mut self) -> Result<NewColumn> {
        let (mut parent, mut checks) = (Vec::new(), Vec::new());
        while *self.peek(1) == Token::Period {
            parent.push(self.identifier()?);
            self.eat_token(&Token::Period);
        }
        let field = self.column(&mut checks)?;
        if !checks.is_empty() {
            bail!(Unsupported, "Add the column first, and then its CHECK with ADD CONSTRAINT.");
        }
        Ok(NewColumn { parent, field, place: self.place()?.unwrap_or(Place::Last) })
    }

    fn place(&mut self) -> Result<Option<Place>> {
        match self.eat("FIRST") {
            true => Ok(Some(Place::First)),
            false => Ok(self.after("AFTER", Self::identifier)?.map(Place::After)),
        }
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        self.refuse(&["SET MASK", "DROP MASK", "SET TAGS", "UNSET TAGS"], "ALTER COLUMN")?;
        Ok(if self.eat("COMMENT") {
            ColumnChange::Comment(Some(self.string()?))
        } else if self.eat("TYPE") {
            let sql_type = self.sql().parse_data_type()?;
            self.refuse(&["COLLATE"], "a column")?;
            ColumnChange::Type(delta_type(&sql_type, &self.spellings)?, types::lengths(&sql_type)?)
        } else if self.eat("SET NOT NULL") {
            ColumnChange::SetNotNull
        } else if self.eat("DROP NOT NULL") {
            ColumnChange::DropNotNull
        } else if self.eat("SET DEFAULT") {
            ColumnChange::Default(Some(self.expression_text()?))
        } else if self.eat("DROP DEFAULT") {
            ColumnChange::Default(None)
        } else if self.eat("SYNC IDENTITY") {
            ColumnChange::SyncIdentity(None)
        } else if let Some(place) = self.place()? {
            ColumnChange::Place(place)
        } else {
            return self.expected(
                "TYPE, COMMENT, FIRST, AFTER, SET or DROP NOT NULL, SET or DROP DEFAULT, or SYNC IDENTITY",
            );
        })
    }
}
