//! Schemas that are made together with their tables and views, and perhaps their catalog. All appear in one transaction.

use uuid::Uuid;

use super::session::Session;
use super::tables::{Reservation, managed_folder};
use super::{
    Catalog, CatalogEntry, Excerpt, SchemaEntry, SchemaName, Securable, TableEntry, TableName, ViewEntry,
};
use crate::error::{Result, bail};

/// The right to publish a schema. Whoever asks for it next takes it over, with the folders of the tables.
#[derive(Debug)]
pub struct Staging {
    pub schema: SchemaEntry,
    pub folders: Vec<Reservation>,
    token: String,
}

/// A staged schema whose tables are ready.
pub(crate) struct Finished<'a> {
    pub staging: Staging,
    pub source: &'a SchemaName,
    pub tables: Vec<TableEntry>,
    pub views: &'a [ViewEntry],
    /// The same views as the source has them.
    pub source_views: &'a [ViewEntry],
}

impl Catalog {
    /// Each table comes with the id of its source, by which a rerun finds the same folder. `new_catalog` is the
    /// schema's, if that is yet to be made.
    pub(crate) async fn stage_schema(
        &self,
        schema: &SchemaEntry,
        new_catalog: Option<&CatalogEntry>,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        let mut session = self.write().await?;
        let staging = session.plan_staging(schema, new_catalog, tables).await?;
        for ((name, source_id), folder) in tables.iter().zip(&staging.folders) {
            session.keep_reservation(folder, name, (source_id, KIND), schema.created_at).await?;
        }
        let name = schema.name.to_string();
        let delete = "DELETE FROM reservations WHERE full_name = $1 AND kind = 'SCHEMA'";
        session.execute(delete, &[&name]).await?;
        let insert = "INSERT INTO reservations VALUES ($1, $2, '', 'SCHEMA', '', $3)";
        session.execute(insert, &[&staging.token, &name, &schema.created_at]).await?;
        session.commit().await.map(|()| staging)
    }

    /// What [`Self::stage_schema`] would return, with no right to publish.
    pub(crate) async fn plan_staging(
        &self,
        schema: &SchemaEntry,
        new_catalog: Option<&CatalogEntry>,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        self.read().await?.plan_staging(schema, new_catalog, tables).await
    }

    pub(crate) async fn check_staging(&self, staging: &Staging) -> Result<()> {
        self.read().await?.check_staging(staging).await
    }

    /// `rights` are as for [`Self::copy_rights`].
    pub(crate) async fn publish_schemas(
        &self,
        new_catalog: Option<&CatalogEntry>,
        schemas: &[Finished<'_>],
        rights: (&Excerpt, &[(Securable, Securable)]),
    ) -> Result<()> {
        let mut session = self.write().await?;
        if let Some(catalog) = new_catalog {
            session.create_catalog(catalog).await?;
        }
        for Finished { staging, source, tables, views, source_views } in schemas {
            session.check_staging(staging).await?;
            if new_catalog.is_some() {
                // It may be the empty `default` that each catalog starts with.
                let delete = "DELETE FROM schemas WHERE catalog_name = $1 AND schema_name = $2";
                session.execute(delete, &[&staging.schema.name]).await?;
            }
            session.create_schema(&staging.schema).await?;
            session.record_schema_clone(&staging.schema.name, source, [views, source_views]).await?;
            for table in tables {
                session.publish(table).await?;
            }
            for view in *views {
                session.put_view(view).await?;
            }
            session.execute("DELETE FROM reservations WHERE id = $1", &[&staging.token]).await?;
        }
        for (from, to) in rights.1 {
            session.copy_rights(rights.0, from, to).await?;
        }
        session.commit().await
    }
}

impl Session<'_> {
    async fn plan_staging(
        &mut self,
        schema: &SchemaEntry,
        new_catalog: Option<&CatalogEntry>,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        match new_catalog {
            Some(catalog) => self.check_new_catalog(catalog).await?,
            None => self.check_new_schema(schema).await?,
        }
        let root = match new_catalog.and_then(|catalog| catalog.managed_location.clone()) {
            Some(root) => root,
            None => self.managed_root_of(schema).await?,
        };
        let mut folders = Vec::new();
        for (name, source_id) in tables {
            let mut earlier = self.reservations(name, (source_id, KIND)).await?.into_iter();
            let earlier = earlier.find(|earlier| earlier.location.parent() == root);
            folders.push(earlier.unwrap_or_else(|| Reservation::fresh(managed_folder(&root, name))));
        }
        Ok(Staging { schema: schema.clone(), folders, token: Uuid::new_v4().to_string() })
    }

    async fn check_staging(&mut self, staging: &Staging) -> Result<()> {
        let select = "SELECT id FROM reservations WHERE id = $1";
        if self.one(select, &[&staging.token]).await?.is_none() {
            bail!(
                SchemaAlreadyExists,
                "A later statement has taken over the clone into {}. If that has stopped, run this one again.",
                staging.schema.name
            );
        }
        Ok(())
    }
}

/// Keeps these folders apart from those of statements that make one table.
const KIND: &str = "STAGED";
