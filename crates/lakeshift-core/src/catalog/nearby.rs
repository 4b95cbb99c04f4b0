//! The rows that bear on a location, found through indexes.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use super::among::{Among, PLACES_PER_QUERY};
use super::session::Session;
use super::{Catalog, Excerpt, Move, Part, Phase, TableEntry};
use crate::error::Result;
use crate::storage::Location;

/// A path, with all that the rules for it need. They take no other path, so none can run on rows that were read for another.
#[derive(Debug)]
pub struct Nearby {
    pub(super) path: Location,
    pub(super) rows: Arc<Rows>,
}

/// Each table that is, was or will be near some places, with its moves and its grants. Also every external location, and
/// every schema that has a managed location.
#[derive(Debug)]
pub(super) struct Rows {
    pub excerpt: Excerpt,
    pub dropped: Vec<TableEntry>,
    pub moves: Vec<Move>,
    /// The catalog's own files and folders.
    pub own_files: Vec<Location>,
}

/// What is at one root, or has been.
#[derive(Debug)]
pub struct Occupancy {
    /// The table that is there, or else the one that has moved away from there.
    pub table: Option<TableEntry>,
    /// The root, and every other location that this table has had.
    pub roots: BTreeSet<Location>,
    pub has_dropped_table: bool,
    /// Whether a move away from there has got as far as its fence.
    pub is_fenced: bool,
}

impl Catalog {
    pub async fn nearby(&self, path: &Location) -> Result<Nearby> {
        let rows = self.read().await?.rows_near(std::slice::from_ref(path), Vec::new()).await?;
        Ok(Nearby { path: path.clone(), rows: rows.into() })
    }

    pub async fn occupancy(&self, root: &Location) -> Result<Occupancy> {
        let mut session = self.read().await?;
        let ids = session.ids_among(&Among::at(self, [root])).await?;
        let ((tables, dropped), moves) =
            (session.tables_by_ids(&ids).await?, session.moves_by_ids(&ids).await?);
        let table = table_at(&tables, &moves, root).cloned();
        let fenced = moves.iter().filter(|moved| moved.phase.fence().is_some());
        let own =
            fenced.clone().filter(|moved| table.as_ref().is_some_and(|table| table.id == moved.table_id));
        Ok(Occupancy {
            roots: own.flat_map(|moved| [&moved.source, &moved.destination]).chain([root]).cloned().collect(),
            has_dropped_table: dropped.iter().any(|table| table.location == *root),
            is_fenced: fenced.clone().any(|moved| moved.source == *root),
            table,
        })
    }

    /// Every move of each table that has come to `root` or has left it, in the order of [`Self::moves`].
    pub(crate) async fn moves_at(&self, root: &Location) -> Result<Vec<Move>> {
        let select = "SELECT * FROM moves WHERE table_id IN (SELECT table_id FROM moves WHERE {source} \
             UNION SELECT table_id FROM moves WHERE {destination}) ORDER BY table_id, ordinal";
        self.read().await?.select_among(select, &Among::at(self, [root]), Self::move_entry).await
    }
}

impl Nearby {
    /// The same for another path. One that lies in this needs no other rows.
    pub(crate) async fn at(&self, catalog: &Catalog, path: &Location) -> Result<Self> {
        match self.path.contains(path) {
            true => Ok(Self { path: path.clone(), rows: self.rows.clone() }),
            false => catalog.nearby(path).await,
        }
    }

    /// The table whose root is the path.
    pub fn table(&self) -> Option<&TableEntry> {
        self.tables.iter().find(|table| table.location == self.path)
    }

    /// That, or else the one that has moved away from there.
    pub(crate) fn last_table(&self) -> Option<&TableEntry> {
        table_at(&self.tables, &self.rows.moves, &self.path)
    }

    /// Whether the path is or lies in a table's root, or in one that a table has left.
    pub(crate) fn is_in_table(&self) -> bool {
        self.tables.iter().any(|table| {
            let moves = self.rows.moves.iter().filter(|moved| moved.table_id == table.id);
            moves.map(|moved| &moved.source).chain([&table.location]).any(|root| root.contains(&self.path))
        })
    }
}

impl Deref for Nearby {
    type Target = Excerpt;

    fn deref(&self) -> &Excerpt {
        &self.rows.excerpt
    }
}

pub(super) fn table_at<'a>(
    tables: &'a [TableEntry],
    moves: &[Move],
    root: &Location,
) -> Option<&'a TableEntry> {
    let left = moves.iter().rfind(|moved| moved.source == *root && matches!(moved.phase, Phase::Done { .. }));
    let is_there = tables.iter().find(|table| table.location == *root);
    is_there.or_else(|| tables.iter().find(|table| left.is_some_and(|moved| moved.table_id == table.id)))
}

impl Session<'_> {
    pub(super) async fn rows_near(&mut self, places: &[Location], mut parts: Vec<Part>) -> Result<Rows> {
        let mut ids = BTreeSet::new();
        for places in places.chunks(PLACES_PER_QUERY) {
            ids.extend(self.ids_among(&Among::near(self.catalog, places)).await?);
        }
        let ids = Vec::from_iter(ids);
        // The moves come last, so they include each that has brought a table to where it was read.
        let ((tables, dropped), moves) = (self.tables_by_ids(&ids).await?, self.moves_by_ids(&ids).await?);
        parts.extend([Part::Locations, Part::SchemasWithLocation]);
        let excerpt = self.excerpt(&parts, tables).await?;
        Ok(Rows { excerpt, dropped, moves, own_files: self.catalog.own_files() })
    }

    /// The files of a dropped external table are its owner's again, so that is left out.
    pub(super) async fn tables_near(&mut self, location: &Location) -> Result<Vec<TableEntry>> {
        let select = "SELECT * FROM tables WHERE {location} AND (dropped_at IS NULL OR kind = 'MANAGED')";
        let near = Among::near(self.catalog, std::slice::from_ref(location));
        self.select_among(select, &near, Catalog::table_entry).await
    }

    pub(super) async fn moves_near(&mut self, location: &Location) -> Result<Vec<Move>> {
        let select = "SELECT * FROM moves WHERE {source} UNION ALL SELECT * FROM moves WHERE {destination}";
        let near = Among::near(self.catalog, std::slice::from_ref(location));
        self.select_among(select, &near, Catalog::move_entry).await
    }

    /// The tables that are at one of `places`, or have a move from or to one.
    async fn ids_among(&mut self, places: &Among) -> Result<Vec<String>> {
        let select = "SELECT id FROM tables WHERE {location} UNION SELECT table_id FROM moves WHERE {source} \
             UNION SELECT table_id FROM moves WHERE {destination}";
        self.select_among(select, places, |_, row| row.text("id")).await
    }

    /// Those that have their names, and those that are dropped.
    async fn tables_by_ids(&mut self, ids: &[String]) -> Result<(Vec<TableEntry>, Vec<TableEntry>)> {
        let select = "SELECT * FROM tables WHERE {id}";
        let mut rows = self
            .select_each(select, ids, |catalog, row| {
                Ok((catalog.table_entry(row)?, row.optional_number("dropped_at")?))
            })
            .await?;
        rows.sort_by(|a, b| (&a.0.name, a.1).cmp(&(&b.0.name, b.1)));
        let (mut tables, mut dropped) = (Vec::new(), Vec::new());
        for (table, dropped_at) in rows {
            if dropped_at.is_some() { dropped.push(table) } else { tables.push(table) }
        }
        Ok((tables, dropped))
    }
}
