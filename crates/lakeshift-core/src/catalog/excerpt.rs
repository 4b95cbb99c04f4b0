//! The rows that it takes to know who may use some names. Their number does not grow with the rest of the catalog.
//!
//! A path may touch any table, so the rules for paths need the whole [`Directory`](super::Directory).

use std::collections::HashMap;

use super::database::Row;
use super::{
    Catalog, CatalogEntry, Grant, Privilege, SchemaEntry, SchemaName, Securable, TableEntry, TableName,
    ViewEntry, catalog_not_found,
};
use crate::error::{ErrorClass, Result};

/// Each has all catalogs too, and whatever lies above what it names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Catalogs,
    Schemas,
    Schema(SchemaName),
    /// The tables and views of a schema.
    Members(SchemaName),
    /// A table or a view.
    Table(TableName),
}

impl Part {
    /// The one that has a securable. None has an external location.
    pub fn about(securable: &Securable) -> Self {
        match securable {
            Securable::Catalog(_) | Securable::Location(_) => Self::Catalogs,
            Securable::Schema(name) => Self::Schema(name.clone()),
            Securable::Table { name, .. } => Self::Table(name.clone()),
        }
    }
}

/// Each list is in the order of its names.
#[derive(Debug)]
pub struct Excerpt {
    pub administrator: String,
    pub catalogs: Vec<CatalogEntry>,
    pub schemas: Vec<SchemaEntry>,
    pub tables: Vec<TableEntry>,
    pub views: Vec<ViewEntry>,
    pub grants: Vec<Grant>,
    /// By [`Securable::key`].
    pub(super) owners: HashMap<String, String>,
}

impl Catalog {
    pub async fn excerpt(&self, part: &Part) -> Result<Excerpt> {
        let mut session = self.read().await?;
        let catalogs = session.catalogs().await?;
        let select =
            "SELECT * FROM grants WHERE securable IN (SELECT 'catalog:' || catalog_name FROM catalogs)";
        let mut grants = session.select(select, &[], grant).await?;
        let (mut tables, mut views, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        let schemas = match part {
            Part::Catalogs => Vec::new(),
            Part::Schemas => {
                let select = "SELECT * FROM grants WHERE securable IN (SELECT 'schema:' || catalog_name || '.' || schema_name FROM schemas)";
                grants.extend(session.select(select, &[], grant).await?);
                session.schemas().await?
            }
            Part::Schema(name) | Part::Members(name) | Part::Table(TableName { schema: name, .. }) => {
                keys.push(Securable::Schema(name.clone()).key());
                match session.schema(name).await {
                    Err(error) if error.class() == ErrorClass::SchemaNotFound => Vec::new(),
                    schema => vec![schema?],
                }
            }
        };
        if let Part::Members(schema) = part {
            (tables, views) = (session.tables_in(schema).await?, session.views_in(schema).await?);
            let select = "SELECT * FROM grants WHERE securable IN (\
                 SELECT 'table:' || id FROM tables WHERE catalog_name = $1 AND schema_name = $2 AND dropped_at IS NULL \
                 UNION ALL SELECT 'table:' || id FROM views WHERE catalog_name = $1 AND schema_name = $2)";
            grants.extend(session.select(select, &[schema], grant).await?);
        } else if let Part::Table(name) = part {
            (tables, views) =
                (Vec::from_iter(session.table(name).await?), Vec::from_iter(session.view(name).await?));
            keys.extend(
                tables
                    .iter()
                    .map(Securable::from)
                    .chain(views.iter().map(Securable::from))
                    .map(|on| on.key()),
            );
        }
        for key in &keys {
            grants.extend(session.select("SELECT * FROM grants WHERE securable = $1", &[key], grant).await?);
        }
        Ok(Excerpt::new(self, catalogs, schemas, tables, views, grants))
    }
}

pub(super) fn grant(_: &Catalog, row: &Row) -> Result<Grant> {
    let privilege = row.choice("privilege", &Privilege::EACH, Privilege::name)?;
    Ok(Grant { securable: row.text("securable")?, principal: row.text("principal")?, privilege })
}

impl Excerpt {
    pub(super) fn new(
        catalog: &Catalog,
        catalogs: Vec<CatalogEntry>,
        schemas: Vec<SchemaEntry>,
        mut tables: Vec<TableEntry>,
        views: Vec<ViewEntry>,
        mut grants: Vec<Grant>,
    ) -> Self {
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        grants.sort_by_cached_key(|grant| {
            (grant.principal.clone(), grant.privilege.name(), grant.securable.clone())
        });
        let owned = catalogs.iter().map(|catalog| (Securable::Catalog(catalog.name.clone()), &catalog.owner));
        let owned =
            owned.chain(schemas.iter().map(|schema| (Securable::Schema(schema.name.clone()), &schema.owner)));
        let owned = owned.chain(tables.iter().map(|table| (table.into(), &table.owner)));
        let owned = owned.chain(views.iter().map(|view| (view.into(), &view.owner)));
        let owners = owned.map(|(securable, owner)| (securable.key(), owner.clone())).collect();
        Self {
            administrator: catalog.administrator.clone(),
            catalogs,
            schemas,
            tables,
            views,
            grants,
            owners,
        }
    }

    pub fn catalog(&self, name: &str) -> Result<&CatalogEntry> {
        self.catalogs.iter().find(|catalog| catalog.name == name).ok_or_else(|| catalog_not_found(name))
    }

    pub fn schema(&self, name: &SchemaName) -> Result<&SchemaEntry> {
        self.catalog(&name.catalog)?;
        self.schemas.iter().find(|schema| schema.name == *name).ok_or_else(|| name.not_found())
    }

    /// Refuses a catalog or a schema that does not exist.
    pub fn check_namespace(&self, securable: &Securable) -> Result<()> {
        match securable {
            Securable::Catalog(name) => self.catalog(name).map(drop),
            Securable::Schema(name) => self.schema(name).map(drop),
            Securable::Location(_) | Securable::Table { .. } => Ok(()),
        }
    }

    /// The table or the view that has a name.
    pub fn find(&self, name: &TableName) -> Option<Securable> {
        let table = self.tables.iter().find(|table| table.name == *name).map(Securable::from);
        table.or_else(|| self.views.iter().find(|view| view.name == *name).map(Securable::from))
    }

    /// `None` if there is no such thing.
    pub fn owner(&self, securable: &Securable) -> Option<&str> {
        self.owners.get(&securable.key()).map(String::as_str)
    }
}
