//! Views. Each is stored as SQL, so it finds its tables by name, wherever they have moved and whatever they hold.

use super::database::{Row, damaged};
use super::session::Session;
use super::{Catalog, SchemaName, Securable, TableName, name};
use crate::clock::Millis;
use crate::error::{Result, bail, error};
use crate::zone::Zone;

#[derive(Clone, Debug, PartialEq)]
pub struct ViewEntry {
    pub id: String,
    pub name: TableName,
    pub query: String,
    /// The schema in which the query's short names are meant.
    pub context: SchemaName,
    /// The zone in which its times are meant.
    pub time_zone: Zone,
    /// Each column's name and comment, unless the query names its own.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub owner: String,
    pub created_at: Millis,
}

impl ViewEntry {
    /// Stands for all that the view means, but its name and its owner. It is stored.
    pub fn fingerprint(&self) -> String {
        let Self { query, context, time_zone, columns, comment, id: _, name: _, owner: _, created_at: _ } =
            self;
        let meaning = serde_json::json!([
            query,
            context.catalog,
            context.schema,
            time_zone.to_string(),
            columns,
            comment
        ]);
        uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, meaning.to_string().as_bytes()).to_string()
    }
}

impl Catalog {
    pub async fn view(&self, name: &TableName) -> Result<Option<ViewEntry>> {
        self.read().await?.view(name).await
    }

    /// Stores a view. It replaces the one that has its id, which so keeps its grants.
    pub async fn put_view(&self, view: &ViewEntry) -> Result<()> {
        let mut session = self.write().await?;
        session.put_view(view).await?;
        session.commit().await
    }

    pub async fn drop_view(&self, view: &ViewEntry) -> Result<()> {
        let mut session = self.write().await?;
        session.drop_view(view).await?;
        session.commit().await
    }
}

impl Session<'_> {
    pub async fn put_view(&mut self, view: &ViewEntry) -> Result<()> {
        let ViewEntry { id, name, query, context, time_zone, columns, comment, owner, created_at } = view;
        name::check_new(&name.table)?;
        self.refuse_foreign(&name.schema.catalog, "make a view").await?;
        let columns =
            serde_json::to_string(columns).map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
        self.execute("DELETE FROM views WHERE id = $1", &[id]).await?;
        self.check_name_is_free(name).await?;
        let insert = "INSERT INTO views VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
        self.execute(
            insert,
            &[id, name, query, context, &columns, comment, owner, created_at, &time_zone.to_string()],
        )
        .await
        .map(drop)
    }

    pub async fn drop_view(&mut self, view: &ViewEntry) -> Result<()> {
        self.execute("DELETE FROM views WHERE id = $1", &[&view.id]).await?;
        self.forget_securable(&Securable::from(view)).await
    }

    /// Tables and views share their names.
    pub(crate) async fn check_name_is_free(&mut self, name: &TableName) -> Result<()> {
        self.schema(&name.schema).await?;
        if self.view(name).await?.is_some() {
            bail!(TableAlreadyExists, "The view {name} exists already. Drop it, or choose another name.");
        }
        match self.table(name).await? {
            Some(_) => Err(name.already_exists()),
            None => Ok(()),
        }
    }

    pub async fn views(&mut self) -> Result<Vec<ViewEntry>> {
        self.select("SELECT * FROM views", &[], |_, row| view_entry(row)).await
    }

    pub async fn views_in_catalog(&mut self, catalog: &str) -> Result<Vec<ViewEntry>> {
        self.select("SELECT * FROM views WHERE catalog_name = $1", &[&catalog], |_, row| view_entry(row))
            .await
    }

    /// In the order of their names.
    pub async fn views_in(&mut self, schema: &SchemaName) -> Result<Vec<ViewEntry>> {
        let select = "SELECT * FROM views WHERE catalog_name = $1 AND schema_name = $2";
        let mut views = self.select(select, &[schema], |_, row| view_entry(row)).await?;
        views.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(views)
    }

    pub async fn view(&mut self, name: &TableName) -> Result<Option<ViewEntry>> {
        let select = "SELECT * FROM views WHERE catalog_name = $1 AND schema_name = $2 AND table_name = $3";
        Ok(self.select(select, &[name], |_, row| view_entry(row)).await?.pop())
    }
}

fn view_entry(row: &Row) -> Result<ViewEntry> {
    Ok(ViewEntry {
        id: row.text("id")?,
        name: row.table_name()?,
        query: row.text("query")?,
        context: SchemaName::new(&row.text("context_catalog")?, &row.text("context_schema")?),
        time_zone: Zone::parse(&row.text("time_zone")?)
            .ok_or_else(|| damaged("a view has an unknown time zone"))?,
        columns: serde_json::from_str(&row.text("columns")?).map_err(damaged)?,
        comment: row.optional_text("comment")?,
        owner: row.text("owner")?,
        created_at: row.number("created_at")?,
    })
}

impl From<&ViewEntry> for Securable {
    fn from(view: &ViewEntry) -> Self {
        Self::Table { id: view.id.clone(), name: view.name.clone(), is_view: true }
    }
}
