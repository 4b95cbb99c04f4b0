//! All that the catalog knows, read at once, so that what follows from it can be worked out without I/O.

use std::collections::{BTreeSet, HashMap};

use super::{
    Catalog, CatalogEntry, CredentialEntry, Grant, LocationEntry, Move, Phase, Privilege, SchemaEntry,
    SchemaName, Securable, TableEntry, TableKind, TableName, ViewEntry, catalog_not_found,
};
use crate::clock::Millis;
use crate::error::Result;
use crate::storage::Location;

#[derive(Debug)]
pub struct Directory {
    pub administrator: String,
    /// Where managed tables go if neither their schema nor their catalog has a place.
    pub storage_root: Location,
    /// The catalog's own files and folders.
    pub(super) own_files: Vec<Location>,
    pub catalogs: Vec<CatalogEntry>,
    pub schemas: Vec<SchemaEntry>,
    pub tables: Vec<TableEntry>,
    pub dropped: Vec<(TableEntry, Millis)>,
    pub views: Vec<ViewEntry>,
    pub moves: Vec<Move>,
    pub grants: Vec<Grant>,
    pub credentials: Vec<CredentialEntry>,
    pub locations: Vec<LocationEntry>,
    /// Both by [`Securable::key`].
    owners: HashMap<String, String>,
    optimization: HashMap<String, bool>,
}

impl Catalog {
    /// Each list is in the order of its names. They are read one after another, and not at one instant.
    pub async fn directory(&self) -> Result<Directory> {
        let mut session = self.read().await?;
        let (mut tables, mut dropped, mut grants, mut optimization) =
            (Vec::new(), Vec::new(), Vec::new(), HashMap::new());
        for row in session.all("SELECT * FROM tables", &[]).await? {
            match row.optional_number("dropped_at")? {
                Some(at) => dropped.push((self.table_entry(&row)?, at)),
                None => tables.push(self.table_entry(&row)?),
            }
        }
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        dropped.sort_by(|a, b| (&a.0.name, a.1).cmp(&(&b.0.name, b.1)));
        for row in session.all("SELECT * FROM grants", &[]).await? {
            let privilege = row.choice("privilege", &Privilege::EACH, Privilege::name)?;
            grants.push(Grant {
                securable: row.text("securable")?,
                principal: row.text("principal")?,
                privilege,
            });
        }
        grants.sort_by_cached_key(|grant| {
            (grant.principal.clone(), grant.privilege.name(), grant.securable.clone())
        });
        for row in session.all("SELECT * FROM predictive_optimization", &[]).await? {
            optimization.insert(row.text("securable")?, row.text("setting")? == "ENABLE");
        }
        let (catalogs, schemas) = (session.catalogs().await?, session.schemas().await?);
        let views = session.views().await?;
        let moves = session.moves().await?;
        let (credentials, locations) = (session.credentials().await?, session.locations().await?);

        let owned = catalogs.iter().map(|catalog| (Securable::Catalog(catalog.name.clone()), &catalog.owner));
        let owned =
            owned.chain(schemas.iter().map(|schema| (Securable::Schema(schema.name.clone()), &schema.owner)));
        let owned = owned.chain(tables.iter().map(|table| (table.into(), &table.owner)));
        let owned = owned.chain(views.iter().map(|view| (view.into(), &view.owner)));
        let owned =
            owned.chain(locations.iter().map(|one| (Securable::Location(one.name.clone()), &one.owner)));
        Ok(Directory {
            administrator: self.administrator.clone(),
            storage_root: self.managed_root(),
            own_files: self.own_files(),
            owners: owned.map(|(securable, owner)| (securable.key(), owner.clone())).collect(),
            catalogs,
            schemas,
            tables,
            dropped,
            views,
            moves,
            grants,
            credentials,
            locations,
            optimization,
        })
    }
}

impl Directory {
    pub fn catalog(&self, name: &str) -> Result<&CatalogEntry> {
        self.catalogs.iter().find(|catalog| catalog.name == name).ok_or_else(|| catalog_not_found(name))
    }

    pub fn schema(&self, name: &SchemaName) -> Result<&SchemaEntry> {
        self.catalog(&name.catalog)?;
        self.schemas.iter().find(|schema| schema.name == *name).ok_or_else(|| name.not_found())
    }

    /// A table is known to exist by having an id.
    pub fn check_exists(&self, securable: &Securable) -> Result<()> {
        match securable {
            Securable::Catalog(name) => self.catalog(name).map(drop),
            Securable::Schema(name) => self.schema(name).map(drop),
            Securable::Location(name) => self.location(name).map(drop),
            Securable::Table { .. } => Ok(()),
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

    /// Where new managed tables go, for a schema or for a catalog.
    pub fn managed_location(&self, securable: &Securable) -> &Location {
        let own = |securable| match securable {
            Securable::Catalog(name) => self.catalog(&name).ok()?.managed_location.as_ref(),
            Securable::Schema(name) => self.schema(&name).ok()?.managed_location.as_ref(),
            Securable::Table { .. } | Securable::Location(_) => None,
        };
        securable.lineage().find_map(own).unwrap_or(&self.storage_root)
    }

    /// Whether predictive optimization is on, and where that was decided. Nowhere means off.
    pub fn optimization(&self, securable: &Securable) -> Option<(bool, Securable)> {
        securable.lineage().find_map(|level| Some((*self.optimization.get(&level.key())?, level)))
    }

    pub fn describe_optimization(&self, securable: &Securable) -> String {
        let word = |enabled| if enabled { "ENABLE" } else { "DISABLE" };
        match self.optimization(securable) {
            Some((enabled, level)) if level != *securable => {
                format!("{} (inherited from {level})", word(enabled))
            }
            setting => word(setting.is_some_and(|(enabled, _)| enabled)).to_owned(),
        }
    }

    /// The table that is at `root`, or else the one that has moved away from there.
    pub fn table_at(&self, root: &Location) -> Option<&TableEntry> {
        let left = self
            .moves
            .iter()
            .rfind(|moved| moved.source == *root && matches!(moved.phase, Phase::Done { .. }));
        let is_there = self.tables.iter().find(|table| table.location == *root);
        is_there
            .or_else(|| self.tables.iter().find(|table| left.is_some_and(|moved| moved.table_id == table.id)))
    }

    /// `root`, and every other location that the table there has had.
    pub(crate) fn roots_of(&self, root: &Location) -> BTreeSet<Location> {
        let id = self.table_at(root).map(|table| &table.id);
        let moves =
            self.moves.iter().filter(|moved| Some(&moved.table_id) == id && moved.phase.fence().is_some());
        moves.flat_map(|moved| [&moved.source, &moved.destination]).chain([root]).cloned().collect()
    }

    /// Whether a conversion has brought the table to where it is.
    pub fn is_converted(&self, table: &TableEntry) -> bool {
        table.kind == TableKind::Managed
            && self.moves.iter().any(|moved| moved.table_id == table.id && moved.done_at_version().is_some())
    }

    pub fn is_moving(&self, table_id: &str) -> bool {
        self.moves.iter().any(|moved| moved.table_id == table_id && moved.phase.is_active())
    }
}
