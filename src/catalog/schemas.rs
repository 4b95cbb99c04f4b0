//! Schemas, and where their managed tables go.

use super::database::{Row, Session};
use super::{Catalog, SchemaName, name};
use crate::clock::Millis;
use crate::error::{Result, bail, error};
use crate::storage::Location;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SchemaEntry {
    pub name: SchemaName,
    pub managed_location: Option<Location>,
    pub comment: Option<String>,
    pub owner: String,
    pub created_at: Millis,
}

impl Catalog {
    pub async fn create_schema(&self, entry: &SchemaEntry) -> Result<()> {
        let SchemaEntry { name, managed_location, comment, owner, created_at } = entry;
        name::check_new(&name.schema)?;
        if ["delta", "parquet", "information_schema"].contains(&name.schema.as_str()) {
            bail!(InvalidArgument, "The schema name {} is reserved. Choose another.", name.schema);
        }
        let mut session = self.database.write().await?;
        let schemas = self.schemas_in(&mut session).await?;
        if !schemas.iter().any(|schema| schema.name.catalog == name.catalog) {
            bail!(SchemaNotFound, "There is no catalog {}. The warehouse's catalog is main.", name.catalog);
        }
        if schemas.iter().any(|schema| schema.name == *name) {
            bail!(SchemaAlreadyExists, "The schema {name} exists already. Add IF NOT EXISTS to allow that.");
        }
        if let Some(location) = managed_location {
            self.check_no_table_near(&mut session, location).await?;
        }
        let insert = sqlx::query("INSERT INTO schemas VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(&name.catalog)
            .bind(&name.schema);
        let location = managed_location.as_ref().map(|location| self.encode(location));
        session.execute(insert.bind(location).bind(comment.clone()).bind(owner).bind(*created_at)).await?;
        session.commit().await
    }

    /// In the order of their names.
    pub async fn schemas(&self) -> Result<Vec<SchemaEntry>> {
        self.schemas_in(&mut self.database.read().await?).await
    }

    pub async fn schema(&self, name: &SchemaName) -> Result<SchemaEntry> {
        self.schema_in(&mut self.database.read().await?, name).await
    }

    pub(super) async fn schema_in(
        &self,
        session: &mut Session<'_>,
        name: &SchemaName,
    ) -> Result<SchemaEntry> {
        let select = sqlx::query("SELECT * FROM schemas WHERE catalog_name = $1 AND schema_name = $2");
        let row = session.one(select.bind(&name.catalog).bind(&name.schema)).await?;
        self.schema_entry(
            &row.ok_or_else(|| {
                error!(SchemaNotFound, "There is no schema {name}. SHOW SCHEMAS lists them.")
            })?,
        )
    }

    async fn schemas_in(&self, session: &mut Session<'_>) -> Result<Vec<SchemaEntry>> {
        let rows = session.all(sqlx::query("SELECT * FROM schemas")).await?;
        let mut schemas = rows.iter().map(|row| self.schema_entry(row)).collect::<Result<Vec<_>>>()?;
        schemas.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(schemas)
    }

    /// Every folder whose subfolders are managed tables.
    pub(super) async fn managed_roots(&self, session: &mut Session<'_>) -> Result<Vec<Location>> {
        let schemas =
            self.schemas_in(session).await?.into_iter().filter_map(|schema| schema.managed_location);
        Ok(schemas.chain([self.managed_root()]).collect())
    }

    fn schema_entry(&self, row: &Row) -> Result<SchemaEntry> {
        let managed_location =
            row.optional_text("managed_location")?.map(|_| self.decode(row, "managed_location"));
        Ok(SchemaEntry {
            name: SchemaName::new(&row.text("catalog_name")?, &row.text("schema_name")?),
            managed_location: managed_location.transpose()?,
            comment: row.optional_text("comment")?,
            owner: row.text("owner")?,
            created_at: row.number("created_at")?,
        })
    }
}
