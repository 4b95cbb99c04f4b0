//! A schema that is made together with its tables and views, and appears with all of them in one transaction.

use uuid::Uuid;

use super::clones::schema_clone_record;
use super::database::Session;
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
    pub async fn stage_schema(
        &self,
        schema: &SchemaEntry,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        let mut session = self.database.write().await?;
        let staging = self.staging_in(&mut session, schema, tables).await?;
        for ((name, source_id), folder) in tables.iter().zip(&staging.folders) {
            self.keep_reservation(&mut session, folder, name, (source_id, KIND), schema.created_at).await?;
        }
        let name = schema.name.to_string();
        session
            .execute(
                sqlx::query("DELETE FROM reservations WHERE full_name = $1 AND kind = 'SCHEMA'").bind(&name),
            )
            .await?;
        let insert = sqlx::query("INSERT INTO reservations VALUES ($1, $2, '', 'SCHEMA', '', $3)");
        session.execute(insert.bind(&staging.token).bind(&name).bind(schema.created_at)).await?;
        session.commit().await.map(|()| staging)
    }

    /// What [`Self::stage_schema`] would return, with no right to publish.
    pub async fn plan_staging(
        &self,
        schema: &SchemaEntry,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        self.staging_in(&mut self.database.read().await?, schema, tables).await
    }

    pub async fn check_staging(&self, staging: &Staging) -> Result<()> {
        self.check_staging_in(&mut self.database.read().await?, staging).await
    }

    pub async fn publish_schema(
        &self,
        staging: &Staging,
        source: &SchemaName,
        tables: &[TableEntry],
        views: &[ViewEntry],
    ) -> Result<()> {
        let mut session = self.database.write().await?;
        self.check_staging_in(&mut session, staging).await?;
        self.create_schema_in(&mut session, &staging.schema).await?;
        session.execute(schema_clone_record(&staging.schema.name, source)).await?;
        for table in tables {
            self.publish_in(&mut session, table).await?;
        }
        for view in views {
            self.put_view_in(&mut session, view).await?;
        }
        session.execute(sqlx::query("DELETE FROM reservations WHERE id = $1").bind(&staging.token)).await?;
        session.commit().await
    }

    async fn staging_in(
        &self,
        session: &mut Session<'_>,
        schema: &SchemaEntry,
        tables: &[(TableName, String)],
    ) -> Result<Staging> {
        self.check_new_schema(session, schema).await?;
        let (root, mut folders) = (self.managed_root_of(session, schema).await?, Vec::new());
        for (name, source_id) in tables {
            let mut earlier = self.reservations_in(session, name, (source_id, KIND)).await?.into_iter();
            let earlier = earlier.find(|earlier| earlier.location.parent() == root);
            folders.push(earlier.unwrap_or_else(|| Reservation::fresh(managed_folder(&root, name))));
        }
        Ok(Staging { schema: schema.clone(), folders, token: Uuid::new_v4().to_string() })
    }

    async fn check_staging_in(&self, session: &mut Session<'_>, staging: &Staging) -> Result<()> {
        let select = sqlx::query("SELECT id FROM reservations WHERE id = $1").bind(&staging.token);
        if session.one(select).await?.is_none() {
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
