//! The catalog as a request's principal may see it. What is hidden gets the same error as what is not there.

use std::fmt;

use lakeshift_core::catalog::{
    CatalogEntry, Excerpt, Part, Privilege, Right, SchemaEntry, SchemaName, Securable, TableEntry, TableName,
    ViewEntry, quote,
};

use super::caller::Caller;
use super::failure::{Code, Failure};
use crate::error::{ErrorClass, Result};

pub(super) struct Visible {
    pub directory: Excerpt,
    user: String,
}

/// The API calls both of these a table.
#[derive(Clone, Copy)]
pub(super) enum Relation<'a> {
    Table(&'a TableEntry),
    View(&'a ViewEntry),
}

impl Relation<'_> {
    pub fn name(&self) -> &TableName {
        match self {
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
        }
    }

    fn securable(&self) -> Securable {
        match *self {
            Self::Table(table) => table.into(),
            Self::View(view) => view.into(),
        }
    }
}

impl Visible {
    /// Each request reads anew, so that a `REVOKE` or a move holds from the next one on.
    pub async fn read(caller: &Caller, part: &Part) -> Result<Self> {
        Ok(Self { directory: caller.warehouse.catalog.excerpt(part).await?, user: caller.principal.clone() })
    }

    /// The same, after `mirror` if the principal may see `catalog` and that is a foreign one.
    pub async fn read_after(
        caller: &Caller,
        catalog: &str,
        part: &Part,
        mirror: impl Future<Output = lakeshift_core::error::Result<()>>,
    ) -> Result<Self> {
        let (visible, foreign) =
            (Self::read(caller, part).await?, caller.warehouse.catalog.foreign_catalogs().await?);
        if !visible.catalog(catalog).is_ok_and(|entry| foreign.iter().any(|one| one.name == entry.name)) {
            return Ok(visible);
        }
        match Box::pin(mirror).await {
            Err(error) if error.class() != ErrorClass::SchemaNotFound => Err(error.into()),
            _ => Self::read(caller, part).await,
        }
    }

    pub fn catalogs(&self) -> Vec<&CatalogEntry> {
        let catalogs = self.directory.catalogs.iter();
        catalogs.filter(|entry| self.shows(&Securable::Catalog(entry.name.clone()))).collect()
    }

    pub fn catalog(&self, name: &str) -> Result<&CatalogEntry, Failure> {
        let name = name.to_lowercase();
        let found = self.catalogs().into_iter().find(|entry| entry.name == name);
        found.ok_or_else(|| absent(&self.user, Code::CatalogNotFound, "catalog", &quote(&name)))
    }

    pub fn schemas(&self, catalog: &str) -> Result<Vec<&SchemaEntry>, Failure> {
        let catalog = self.catalog(catalog)?;
        let schemas = self.directory.schemas.iter().filter(|entry| entry.name.catalog == catalog.name);
        Ok(schemas.filter(|entry| self.shows(&Securable::Schema(entry.name.clone()))).collect())
    }

    pub fn schema(&self, name: &SchemaName) -> Result<&SchemaEntry, Failure> {
        let found = self.schemas(&name.catalog)?.into_iter().find(|entry| entry.name == *name);
        found.ok_or_else(|| absent(&self.user, Code::SchemaNotFound, "schema", name))
    }

    pub fn relations(&self, schema: &SchemaName) -> Result<Vec<Relation<'_>>, Failure> {
        self.schema(schema)?;
        Ok(self.relations_named(|name| name.schema == *schema))
    }

    pub fn relation(&self, name: &TableName) -> Result<Relation<'_>, Failure> {
        self.schema(&name.schema)?;
        let found = self.relations_named(|other| other == name).pop();
        found.ok_or_else(|| absent(&self.user, Code::TableNotFound, "table", name))
    }

    pub fn table_by_id(&self, id: &str) -> Result<&TableEntry, Failure> {
        let found = self.directory.tables.iter().find(|table| table.id == id);
        let found = found.filter(|table| self.shows(&Securable::from(*table)));
        found.ok_or_else(|| absent(&self.user, Code::TableNotFound, "table with the id", &id))
    }

    /// `SELECT` or `MODIFY` is enough to see a table, and neither implies the other.
    pub fn require(&self, privilege: Privilege, table: &TableEntry) -> Result<()> {
        Ok(self.directory.require(&self.user, Right::Privilege(privilege), &Securable::from(table))?)
    }

    fn relations_named(&self, wanted: impl Fn(&TableName) -> bool) -> Vec<Relation<'_>> {
        let tables = self.directory.tables.iter().map(Relation::Table);
        let all = tables.chain(self.directory.views.iter().map(Relation::View));
        all.filter(|relation| wanted(relation.name()) && self.shows(&relation.securable())).collect()
    }

    fn shows(&self, securable: &Securable) -> bool {
        self.directory.shows(&self.user, securable)
    }
}

pub(super) fn absent(user: &str, code: Code, kind: &str, name: &dyn fmt::Display) -> Failure {
    code.failure(format!("There is no {kind} {name} that {user} may see. Check the spelling and the grants."))
}
