//! Views. Each is stored as SQL, so it finds its tables by name, wherever they have moved and whatever they hold.

use super::database::{Query, Session, damaged};
use super::{Catalog, SchemaName, Securable, TableName, name};
use crate::clock::Millis;
use crate::error::{Result, bail, error};

#[derive(Clone, Debug, PartialEq)]
pub struct ViewEntry {
    pub id: String,
    pub name: TableName,
    pub query: String,
    /// The schema in which the query's short names are meant.
    pub context: SchemaName,
    /// Each column's name and comment, unless the query names its own.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub owner: String,
    pub created_at: Millis,
}

impl Catalog {
    pub async fn view(&self, name: &TableName) -> Result<Option<ViewEntry>> {
        self.view_in(&mut self.database.read().await?, name).await
    }

    /// Stores a view. It replaces the one that has its id, which so keeps its grants.
    pub async fn put_view(&self, view: &ViewEntry) -> Result<()> {
        let mut session = self.database.write().await?;
        self.put_view_in(&mut session, view).await?;
        session.commit().await
    }

    pub(super) async fn put_view_in(&self, session: &mut Session<'_>, view: &ViewEntry) -> Result<()> {
        let ViewEntry { id, name, query, context, columns, comment, owner, created_at } = view;
        name::check_new(&name.table)?;
        let columns =
            serde_json::to_string(columns).map_err(|e| error!(Internal, "Cannot encode JSON: {e}."))?;
        session.execute(sqlx::query("DELETE FROM views WHERE id = $1").bind(id)).await?;
        self.check_name_is_free(session, name).await?;
        let insert =
            sqlx::query("INSERT INTO views VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)").bind(id);
        let insert =
            insert.bind(&name.schema.catalog).bind(&name.schema.schema).bind(&name.table).bind(query);
        let insert = insert.bind(&context.catalog).bind(&context.schema).bind(columns).bind(comment.clone());
        session.execute(insert.bind(owner).bind(*created_at)).await.map(drop)
    }

    pub async fn drop_view(&self, view: &ViewEntry) -> Result<()> {
        let mut session = self.database.write().await?;
        self.drop_view_in(&mut session, view).await?;
        session.commit().await
    }

    pub(super) async fn drop_view_in(&self, session: &mut Session<'_>, view: &ViewEntry) -> Result<()> {
        session.execute(sqlx::query("DELETE FROM views WHERE id = $1").bind(&view.id)).await?;
        self.forget_securable(session, &Securable::from(view)).await
    }

    /// Tables and views share their names.
    pub(super) async fn check_name_is_free(&self, session: &mut Session<'_>, name: &TableName) -> Result<()> {
        self.schema_in(session, &name.schema).await?;
        if self.view_in(session, name).await?.is_some() {
            bail!(TableAlreadyExists, "The view {name} exists already. Drop it, or choose another name.");
        }
        match self.table_in(session, name).await? {
            Some(_) => Err(name.already_exists()),
            None => Ok(()),
        }
    }

    /// In the order of their names.
    pub(super) async fn views_in(&self, session: &mut Session<'_>) -> Result<Vec<ViewEntry>> {
        let mut views = select_views(session, sqlx::query("SELECT * FROM views")).await?;
        views.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(views)
    }

    async fn view_in(&self, session: &mut Session<'_>, name: &TableName) -> Result<Option<ViewEntry>> {
        let select = sqlx::query(
            "SELECT * FROM views WHERE catalog_name = $1 AND schema_name = $2 AND table_name = $3",
        );
        Ok(select_views(
            session,
            select.bind(&name.schema.catalog).bind(&name.schema.schema).bind(&name.table),
        )
        .await?
        .pop())
    }
}

async fn select_views(session: &mut Session<'_>, select: Query<'_>) -> Result<Vec<ViewEntry>> {
    let mut views = Vec::new();
    for row in session.all(select).await? {
        views.push(ViewEntry {
            id: row.text("id")?,
            name: row.table_name()?,
            query: row.text("query")?,
            context: SchemaName::new(&row.text("context_catalog")?, &row.text("context_schema")?),
            columns: serde_json::from_str(&row.text("columns")?).map_err(damaged)?,
            comment: row.optional_text("comment")?,
            owner: row.text("owner")?,
            created_at: row.number("created_at")?,
        });
    }
    Ok(views)
}

impl From<&ViewEntry> for Securable {
    fn from(view: &ViewEntry) -> Self {
        Self::Table { id: view.id.clone(), name: view.name.clone(), is_view: true }
    }
}
