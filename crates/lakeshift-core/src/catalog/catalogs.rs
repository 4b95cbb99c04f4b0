//! Catalogs: the first part of a name. The database as a whole is what Unity Catalog calls a metastore.

use super::database::{Connection, Row};
use super::session::Session;
use super::{Catalog, SchemaName, Securable, catalog_not_found, name};
use crate::clock::Millis;
use crate::error::{Result, bail};
use crate::storage::Location;

/// `system` is ours, and `datafusion` holds a session's own tables.
const RESERVED: [&str; 2] = ["system", "datafusion"];

pub type CatalogEntry = NamespaceEntry<String>;

/// A catalog or a schema.
#[derive(Clone, Debug, PartialEq)]
pub struct NamespaceEntry<Name> {
    pub name: Name,
    pub managed_location: Option<Location>,
    pub comment: Option<String>,
    pub owner: String,
    pub created_at: Millis,
}

impl<Name> NamespaceEntry<Name> {
    /// The same facts under another name.
    pub fn named<Other>(&self, name: Other) -> NamespaceEntry<Other> {
        let Self { name: _, managed_location, comment, owner, created_at } = self;
        let (managed_location, comment, owner) = (managed_location.clone(), comment.clone(), owner.clone());
        NamespaceEntry { name, managed_location, comment, owner, created_at: *created_at }
    }
}

impl Catalog {
    /// A catalog starts with the schema `default`.
    pub async fn create_catalog(&self, entry: &CatalogEntry) -> Result<()> {
        let mut session = self.write().await?;
        session.create_catalog(entry).await?;
        session.commit().await
    }

    /// Drops a catalog with its schemas. Without `cascade`, it may hold nothing but an empty `default`.
    pub async fn drop_catalog(&self, name: &str, cascade: bool, now: Millis) -> Result<()> {
        if name == SchemaName::default().catalog {
            bail!(InvalidArgument, "Every session starts in the catalog {name}, so it cannot be dropped.");
        }
        let mut session = self.write().await?;
        if session.execute("DELETE FROM catalogs WHERE catalog_name = $1", &[&name]).await? == 0 {
            return Err(catalog_not_found(name));
        }
        session.forget_foreign_catalog(name, cascade, now).await?;
        for schema in session.schemas_in(name).await? {
            if !cascade && schema.name.schema != SchemaName::default().schema {
                bail!(
                    NotEmpty,
                    "The catalog {name} holds the schema {}. Drop that first, or add CASCADE.",
                    schema.name
                );
            }
            session.drop_schema(&schema.name, cascade, now).await?;
        }
        session.forget_securable(&Securable::Catalog(name.to_owned())).await?;
        session.commit().await
    }

    fn catalog_entry(&self, row: &Row) -> Result<CatalogEntry> {
        self.namespace_entry(row.text("catalog_name")?, row)
    }

    pub(super) fn namespace_entry<Name>(&self, name: Name, row: &Row) -> Result<NamespaceEntry<Name>> {
        let location = row.optional_text("managed_location")?;
        Ok(NamespaceEntry {
            name,
            managed_location: location.map(|_| self.decode(row, "managed_location")).transpose()?,
            comment: row.optional_text("comment")?,
            owner: row.text("owner")?,
            created_at: row.number("created_at")?,
        })
    }
}

impl Session<'_> {
    pub(super) async fn create_catalog(&mut self, entry: &CatalogEntry) -> Result<()> {
        self.check_new_catalog(entry).await?;
        let location = entry.managed_location.as_ref().map(|location| self.catalog.encode_as_typed(location));
        insert_catalog(&mut self.connection, entry, location).await
    }

    pub(super) async fn check_new_catalog(&mut self, entry: &CatalogEntry) -> Result<()> {
        name::check_new(&entry.name)?;
        if RESERVED.contains(&entry.name.as_str()) {
            bail!(InvalidArgument, "The catalog name {} is reserved. Choose another.", entry.name);
        }
        if self.catalogs().await?.iter().any(|known| known.name == entry.name) {
            bail!(
                CatalogAlreadyExists,
                "The catalog {} exists already. Add IF NOT EXISTS to allow that.",
                entry.name
            );
        }
        match &entry.managed_location {
            Some(location) => self.check_managed_root(location).await,
            None => Ok(()),
        }
    }

    pub async fn catalogs(&mut self) -> Result<Vec<CatalogEntry>> {
        let mut catalogs = self.select("SELECT * FROM catalogs", &[], Catalog::catalog_entry).await?;
        catalogs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(catalogs)
    }
}

/// `location` is the entry's, as it is stored.
pub(super) async fn insert_catalog(
    connection: &mut Connection<'_>,
    entry: &CatalogEntry,
    location: Option<String>,
) -> Result<()> {
    let CatalogEntry { name, managed_location: _, comment, owner, created_at } = entry;
    let insert = sqlx::query("INSERT INTO catalogs VALUES ($1, $2, $3, $4, $5)").bind(name).bind(location);
    connection.execute(insert.bind(comment.clone()).bind(owner).bind(*created_at)).await?;
    let insert = sqlx::query("INSERT INTO schemas VALUES ($1, $2, NULL, NULL, $3, $4)").bind(name);
    let insert = insert.bind(SchemaName::default().schema).bind(owner).bind(*created_at);
    connection.execute(insert).await.map(drop)
}
