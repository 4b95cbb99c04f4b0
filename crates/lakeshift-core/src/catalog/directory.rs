//! All that the catalog knows. It is only for what lists the whole catalog, or works on all of it.

use std::collections::HashMap;
use std::ops::Deref;

use super::excerpt::grant;
use super::{Catalog, Excerpt, Move, Securable, TableEntry, nearby};
use crate::clock::Millis;
use crate::error::Result;
use crate::storage::Location;

#[derive(Debug)]
pub struct Directory {
    all: Excerpt,
    pub dropped: Vec<(TableEntry, Millis)>,
    pub moves: Vec<Move>,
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
        let locations = session.locations().await?;
        let all = Excerpt::new(self, catalogs, schemas, tables, views, locations).with_grants(grants);
        Ok(Directory { all, dropped, moves, optimization })
    }
}

impl Deref for Directory {
    type Target = Excerpt;

    fn deref(&self) -> &Excerpt {
        &self.all
    }
}

impl Directory {
    /// Whether predictive optimization is on, and where that was decided. Nowhere means off.
    pub fn optimization(&self, securable: &Securable) -> Option<(bool, Securable)> {
        securable.lineage().find_map(|level| Some((*self.optimization.get(&level.key())?, level)))
    }

    /// The table that is at `root`, or else the one that has moved away from there.
    pub fn table_at(&self, root: &Location) -> Option<&TableEntry> {
        nearby::table_at(&self.tables, &self.moves, root)
    }

    pub fn is_moving(&self, table_id: &str) -> bool {
        self.moves.iter().any(|moved| moved.table_id == table_id && moved.phase.is_active())
    }
}
