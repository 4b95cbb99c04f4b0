//! What the catalog records about one table.

use super::TableName;
use crate::clock::Millis;
use crate::storage::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Managed,
    External,
}

impl TableKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Managed => "MANAGED",
            Self::External => "EXTERNAL",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableEntry {
    /// The catalog's own id, which outlives a rename and a move.
    pub id: String,
    pub name: TableName,
    pub kind: TableKind,
    pub location: Location,
    pub owner: String,
    pub created_at: Millis,
}
