//! Connections to metastores, and the foreign catalogs that use them.

use super::database::Row;
use super::locations::{exists, options};
use super::session::Session;
use super::{Catalog, CatalogEntry, name, quote};
use crate::clock::Millis;
use crate::error::{Error, Result, bail, error};
use crate::foreign::Connection;
use crate::storage::Credential;

#[derive(Clone, Debug, PartialEq)]
pub struct ConnectionEntry {
    pub name: String,
    pub connection: Connection,
    pub comment: Option<String>,
    pub owner: String,
    pub created_at: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignCatalog {
    pub name: String,
    pub connection: String,
}

impl Catalog {
    pub async fn create_connection(&self, entry: &ConnectionEntry) -> Result<()> {
        let ConnectionEntry { name, connection, comment, owner, created_at } = entry;
        name::check_new(name)?;
        let mut session = self.write().await?;
        if let Some(credential) = connection.credential() {
            session.credential(credential).await?;
        }
        let options =
            serde_json::to_string(connection).map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
        let insert = "INSERT INTO connections VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        match session.execute(insert, &[name, &options, comment, owner, created_at]).await? {
            0 => Err(exists("connection", name)),
            _ => session.commit().await,
        }
    }

    pub async fn drop_connection(&self, name: &str) -> Result<()> {
        let mut session = self.write().await?;
        if let Some(user) =
            session.foreign_catalogs().await?.iter().find(|catalog| catalog.connection == name)
        {
            bail!(
                ObjectInUse,
                "The catalog {} uses the connection {}. Drop that first.",
                quote(&user.name),
                quote(name)
            );
        }
        match session.execute("DELETE FROM connections WHERE name = $1", &[&name]).await? {
            0 => Err(not_found(name)),
            _ => session.commit().await,
        }
    }

    /// In the order of their names.
    pub async fn connections(&self) -> Result<Vec<ConnectionEntry>> {
        self.read().await?.connections().await
    }

    /// With the storage credential that it names, or else the environment's.
    pub async fn connection(&self, name: &str) -> Result<(ConnectionEntry, Credential)> {
        let mut session = self.read().await?;
        let entry = session.connection_named(name).await?;
        let credential = match entry.connection.credential() {
            Some(credential) => session.credential(credential).await?,
            None => Credential::default(),
        };
        Ok((entry, credential))
    }

    pub async fn create_foreign_catalog(&self, entry: &CatalogEntry, connection: &str) -> Result<()> {
        let mut session = self.write().await?;
        session.connection_named(connection).await?;
        session.create_catalog(entry).await?;
        session.execute("INSERT INTO foreign_catalogs VALUES ($1, $2)", &[&entry.name, &connection]).await?;
        session.commit().await
    }

    pub async fn foreign_catalogs(&self) -> Result<Vec<ForeignCatalog>> {
        self.read().await?.foreign_catalogs().await
    }
}

impl Session<'_> {
    pub async fn connections(&mut self) -> Result<Vec<ConnectionEntry>> {
        let entry = |_: &Catalog, row: &Row| {
            Ok(ConnectionEntry {
                name: row.text("name")?,
                connection: options(row)?,
                comment: row.optional_text("comment")?,
                owner: row.text("owner")?,
                created_at: row.number("created_at")?,
            })
        };
        let mut connections = self.select("SELECT * FROM connections", &[], entry).await?;
        connections.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(connections)
    }

    async fn connection_named(&mut self, name: &str) -> Result<ConnectionEntry> {
        self.connections().await?.into_iter().find(|known| known.name == name).ok_or_else(|| not_found(name))
    }

    async fn foreign_catalogs(&mut self) -> Result<Vec<ForeignCatalog>> {
        let entry = |_: &Catalog, row: &Row| {
            Ok(ForeignCatalog { name: row.text("catalog_name")?, connection: row.text("connection")? })
        };
        self.select("SELECT * FROM foreign_catalogs", &[], entry).await
    }

    pub async fn is_foreign(&mut self, catalog: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM foreign_catalogs WHERE catalog_name = $1", &[&catalog]).await?.is_some())
    }

    /// For what only a metastore's own engines do, such as `rename a table`.
    pub async fn refuse_foreign(&mut self, catalog: &str, what: &str) -> Result<()> {
        if self.is_foreign(catalog).await? {
            bail!(
                Unsupported,
                "{} is a foreign catalog, where lakeshift does not {what}. Do that with Spark or Trino, or in another catalog.",
                quote(catalog)
            );
        }
        Ok(())
    }
}

fn not_found(name: &str) -> Error {
    error!(ObjectNotFound, "There is no connection {}. SHOW CONNECTIONS lists them.", quote(name))
}
