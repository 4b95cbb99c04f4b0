//! The full names of schemas and tables. They ignore case, so they are kept in lower case.

use std::fmt;

use crate::delta::schema::quote;
use crate::error::{Error, Result, bail, error};

const LONGEST_NAME: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SchemaName {
    pub catalog: String,
    pub schema: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub schema: SchemaName,
    pub table: String,
}

impl SchemaName {
    pub fn new(catalog: &str, schema: &str) -> Self {
        Self { catalog: catalog.to_lowercase(), schema: schema.to_lowercase() }
    }

    pub fn not_found(&self) -> Error {
        error!(SchemaNotFound, "There is no schema {self}. SHOW SCHEMAS lists them.").about(self)
    }

    pub fn table(&self, table: &str) -> TableName {
        TableName { schema: self.clone(), table: table.to_lowercase() }
    }
}

impl TableName {
    /// The name that is displayed as `text`. No part of one holds a period.
    pub(crate) fn displayed_as(text: &str) -> Option<Self> {
        let unquote = |part: &str| {
            let inner = part.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
            inner.unwrap_or(part).replace("``", "`")
        };
        let [catalog, schema, table] = &Vec::from_iter(text.split('.').map(unquote))[..] else { return None };
        Some(SchemaName::new(catalog, schema).table(table))
    }

    /// Refuses a name that no new table may have.
    pub(crate) fn check_new(&self) -> Result<()> {
        check_new(&self.table)
    }
}

impl Default for SchemaName {
    fn default() -> Self {
        Self::new("main", "default")
    }
}

/// Unity Catalog's rule, so that a name can be served to its clients and can never be taken for a path.
pub(super) fn check_new(name: &str) -> Result<()> {
    if name.is_empty() || name.chars().count() > LONGEST_NAME {
        bail!(InvalidArgument, "A name has 1 to {LONGEST_NAME} characters.");
    }
    if name.contains(|c: char| c.is_control() || ". /".contains(c)) {
        bail!(
            InvalidArgument,
            "The name {name:?} holds a period, space, slash or control character. Choose another."
        );
    }
    Ok(())
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", quote(&self.catalog), quote(&self.schema))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, quote(&self.table))
    }
}

pub fn catalog_not_found(name: &str) -> Error {
    if name == "system" {
        return error!(
            SchemaNotFound,
            "system holds only tables to query, such as system.information_schema.tables."
        );
    }
    error!(SchemaNotFound, "There is no catalog {}. SHOW CATALOGS lists them.", quote(name))
}

/// A string as SQL reads it back.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
