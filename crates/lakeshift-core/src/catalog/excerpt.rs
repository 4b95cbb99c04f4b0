//! The rows that it takes to know who may use some names. Their number does not grow with the rest of the catalog.
//!
//! A path may touch any table, so the rules for a path need what is [`Nearby`](super::Nearby).

use std::collections::{BTreeSet, HashMap};

use super::database::Row;
use super::session::Session;
use super::{
    Catalog, CatalogEntry, Grant, LocationEntry, Privilege, SchemaEntry, SchemaName, Securable, TableEntry,
    TableName, ViewEntry, catalog_not_found,
};
use crate::error::Result;
use crate::storage::Location;

/// Each has all catalogs too, and whatever lies above what it names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Catalogs,
    /// The external locations.
    Locations,
    /// Those of one catalog.
    Schemas(String),
    /// Those that have a managed location.
    SchemasWithLocation,
    Schema(SchemaName),
    /// The schemas, tables and views of a catalog.
    CatalogMembers(String),
    /// The tables and views of a schema.
    Members(SchemaName),
    /// A table or a view.
    Table(TableName),
}

impl Part {
    /// The one that has a securable.
    pub fn about(securable: &Securable) -> Self {
        match securable {
            Securable::Catalog(_) => Self::Catalogs,
            Securable::Location(_) => Self::Locations,
            Securable::Schema(name) => Self::Schema(name.clone()),
            Securable::Table { name, .. } => Self::Table(name.clone()),
        }
    }

    /// The one that also has all that is in it.
    pub fn within(securable: &Securable) -> Self {
        match securable {
            Securable::Catalog(name) => Self::CatalogMembers(name.clone()),
            Securable::Schema(name) => Self::Members(name.clone()),
            Securable::Table { .. } | Securable::Location(_) => Self::about(securable),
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
    pub locations: Vec<LocationEntry>,
    pub grants: Vec<Grant>,
    /// Where managed tables go if neither their schema nor their catalog has a place.
    pub storage_root: Location,
    /// By [`Securable::key`].
    owners: HashMap<String, String>,
}

impl Catalog {
    pub async fn excerpt(&self, part: &Part) -> Result<Excerpt> {
        self.excerpt_of(std::slice::from_ref(part)).await
    }

    pub(crate) async fn excerpt_of(&self, parts: &[Part]) -> Result<Excerpt> {
        self.read().await?.excerpt(parts, Vec::new()).await
    }
}

impl Session<'_> {
    /// It also has `tables`, with whatever lies above them.
    pub(super) async fn excerpt(&mut self, parts: &[Part], mut tables: Vec<TableEntry>) -> Result<Excerpt> {
        let (mut schemas, mut views, mut locations) = (Vec::new(), Vec::new(), Vec::new());
        let mut named = BTreeSet::from_iter(tables.iter().map(|table| table.name.schema.clone()));
        for part in parts {
            match part {
                Part::Catalogs => {}
                Part::Locations => locations = self.locations().await?,
                Part::Schemas(catalog) => schemas.extend(self.schemas_in(catalog).await?),
                Part::SchemasWithLocation => schemas.extend(self.schemas_with_location().await?),
                Part::Schema(schema) => _ = named.insert(schema.clone()),
                Part::CatalogMembers(catalog) => {
                    schemas.extend(self.schemas_in(catalog).await?);
                    tables.extend(self.tables_in_catalog(catalog).await?);
                    views.extend(self.views_in_catalog(catalog).await?);
                }
                Part::Members(schema) => {
                    named.insert(schema.clone());
                    tables.extend(self.tables_in(schema).await?);
                    views.extend(self.views_in(schema).await?);
                }
                Part::Table(name) => {
                    named.insert(name.schema.clone());
                    tables.extend(self.table(name).await?);
                    views.extend(self.view(name).await?);
                }
            }
        }
        schemas.extend(self.schemas_named(&named).await?);
        let excerpt = Excerpt::new(self.catalog, self.catalogs().await?, schemas, tables, views, locations);
        let keys = Vec::from_iter(excerpt.owners.keys().cloned());
        Ok(excerpt
            .with_grants(self.select_each("SELECT * FROM grants WHERE {securable}", &keys, grant).await?))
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
        mut schemas: Vec<SchemaEntry>,
        mut tables: Vec<TableEntry>,
        mut views: Vec<ViewEntry>,
        locations: Vec<LocationEntry>,
    ) -> Self {
        // Two parts may have the same row.
        schemas.sort_by(|a, b| a.name.cmp(&b.name));
        schemas.dedup();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        tables.dedup();
        views.sort_by(|a, b| a.name.cmp(&b.name));
        views.dedup();
        let owned = catalogs.iter().map(|catalog| (Securable::Catalog(catalog.name.clone()), &catalog.owner));
        let owned =
            owned.chain(schemas.iter().map(|schema| (Securable::Schema(schema.name.clone()), &schema.owner)));
        let owned = owned.chain(tables.iter().map(|table| (table.into(), &table.owner)));
        let owned = owned.chain(views.iter().map(|view| (view.into(), &view.owner)));
        let owned =
            owned.chain(locations.iter().map(|one| (Securable::Location(one.name.clone()), &one.owner)));
        let owners = owned.map(|(securable, owner)| (securable.key(), owner.clone())).collect();
        Self {
            administrator: catalog.administrator.clone(),
            catalogs,
            schemas,
            tables,
            views,
            locations,
            grants: Vec::new(),
            storage_root: catalog.managed_root(),
            owners,
        }
    }

    pub(super) fn with_grants(self, mut grants: Vec<Grant>) -> Self {
        grants.sort_by_cached_key(|grant| {
            (grant.principal.clone(), grant.privilege.name(), grant.securable.clone())
        });
        Self { grants, ..self }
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

    /// Where new managed tables go, for a schema or for a catalog.
    pub fn managed_location(&self, securable: &Securable) -> &Location {
        let own = |securable| match securable {
            Securable::Catalog(name) => self.catalog(&name).ok()?.managed_location.as_ref(),
            Securable::Schema(name) => self.schema(&name).ok()?.managed_location.as_ref(),
            Securable::Table { .. } | Securable::Location(_) => None,
        };
        securable.lineage().find_map(own).unwrap_or(&self.storage_root)
    }

    /// Those of its tables and views.
    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.tables.iter().map(|table| &table.name).chain(self.views.iter().map(|view| &view.name))
    }

    /// `None` if there is no such thing.
    pub fn owner(&self, securable: &Securable) -> Option<&str> {
        self.owners.get(&securable.key()).map(String::as_str)
    }
}
