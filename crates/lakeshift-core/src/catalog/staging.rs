//! A schema that is made together with its tables and views, and appears with all of them in one transaction.

use uuid::Uuid;

use super::clones::RECORD_SCHEMA_CLONE;
use super::session::Session;
use super::tables::{Reservation, managed_folder};
use super::{Catalog, SchemaEntry, SchemaName, TableEntry, TableName, ViewEntry};
use crate::error::{Result, bail};

/// The right to publish a schema. Whoever asks for it next takes it over, with the folders of the tables.
#[derive(Debug)]
pub struct Staging {
    pub schema: SchemaEntry,
    pub folders: Vec<Reservation>,
    token: String,
}

impl Catalog {
    /// Each table comes with the id of its source, by which a rerun finds the same folder.
    pub(crate) async fn stage_schema(
        &self,
        schema: &SchemaEntry,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        let mut session = self.write().await?;
        let staging = session.plan_staging(schema, tables).await?;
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
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        self.read().await?.plan_staging(schema, tables).await
    }

    pub(crate) async fn check_staging(&self, staging: &Staging) -> Result<()> {
        self.read().await?.check_staging(staging).await
    }

    pub(crate) async fn publish_schema(
        &self,
        staging: &Staging,
        source: &SchemaName,
        tables: &[TableEntry],
        views: &[ViewEntry],
    ) -> Result<()> {
        let mut session = self.write().await?;
        session.check_staging(staging).await?;
        session.create_schema(&staging.schema).await?;
        session.execute(RECORD_SCHEMA_CLONE, &[&staging.schema.name, source]).await?;
        for table in tables {
            session.publish(table).await?;
        }
        for view in views {
            session.put_view(view).await?;
        }
        session.execute("DELETE FROM reservations WHERE id = $1", &[&staging.token]).await?;
        session.commit().await
    }
}

impl Session<'_> {
    async fn plan_staging(
        &mut self,
        schema: &SchemaEntry,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        self.check_new_schema(schema).await?;
        let (root, mut folders) = (self.managed_root_of(schema).await?, Vec::new());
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
