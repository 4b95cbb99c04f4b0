//! All that the catalog knows, read at once, so that what follows from it can be worked out without I/O.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;

use super::excerpt::grant;
use super::{
    Catalog, CredentialEntry, Excerpt, LocationEntry, Move, Phase, Securable, TableEntry, TableKind,
};
use crate::clock::Millis;
use crate::error::Result;
use crate::storage::Location;

#[derive(Debug)]
pub struct Directory {
    all: Excerpt,
    /// Where managed tables go if neither their schema nor their catalog has a place.
    pub storage_root: Location,
    /// The catalog's own files and folders.
    pub(super) own_files: Vec<Location>,
    pub dropped: Vec<(TableEntry, Millis)>,
    pub moves: Vec<Move>,
    pub credentials: Vec<CredentialEntry>,
    pub locations: Vec<LocationEntry>,
    /// By [`Securable::key`].
    optimization: HashMap<String, bool>,
}

impl Catalog {
    /// Each list is in the order of its names. They are read one after another, and not at one instant.
    pub async fn directory(&self) -> Result<Directory> {
        let mut session = self.read().await?;
        let (mut tables, mut dropped, mut optimization) = (Vec::new(), Vec::new(), HashMap::new());
        for row in session.all("SELECT * FROM tables", &[]).await? {
            match row.optional_number("dropped_at")? {
                Some(at) => dropped.push((self.table_entry(&row)?, at)),
                None => tables.push(self.table_entry(&row)?),
            }
        }
        dropped.sort_by(|a, b| (&a.0.name, a.1).cmp(&(&b.0.name, b.1)));
        for row in session.all("SELECT * FROM predictive_optimization", &[]).await? {
            optimization.insert(row.text("securable")?, row.text("setting")? == "ENABLE");
        }
        let (catalogs, schemas) = (session.catalogs().await?, session.schemas().await?);
        let (views, grants) =
            (session.views().await?, session.select("SELECT * FROM grants", &[], grant).await?);
        let moves = session.moves().await?;
        let (credentials, locations) = (session.credentials().await?, session.locations().await?);
        let mut all = Excerpt::new(self, catalogs, schemas, tables, views, grants);
        all.owners.extend(
            locations.iter().map(|one| (Securable::Location(one.name.clone()).key(), one.owner.clone())),
        );
        let (storage_root, own_files) = (self.managed_root(), self.own_files());
        Ok(Directory { all, storage_root, own_files, dropped, moves, credentials, locations, optimization })
    }
}

impl Deref for Directory {
    type Target = Excerpt;

    fn deref(&self) -> &Excerpt {
        &self.all
    }
}

impl Directory {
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
