//! Finds the rows whose locations may overlap a given one, through an index. The caller decides which of them do.

use std::collections::BTreeSet;

use super::session::Session;
use super::{Catalog, Move, TableEntry};
use crate::error::Result;
use crate::storage::Location;

impl Catalog {
    /// Ranges of text that hold the location, each one above it and each one below it. A location in the warehouse is
    /// stored by its URL if the warehouse was elsewhere then.
    fn ranges_near(&self, location: &Location) -> BTreeSet<(String, String)> {
        // Every stored character comes before this one.
        const END: char = '\u{7f}';
        if location.contains(&self.root) {
            return BTreeSet::from([(String::new(), END.into())]);
        }
        let spellings = |location: &Location| [self.encode(location), location.url()];
        let above = location.ancestors().chain([location.clone()]).flat_map(|above| spellings(&above));
        let below = spellings(location).map(|own| format!("{}/", own.trim_end_matches('/')));
        above
            .map(|one| (one.clone(), one))
            .chain(below.map(|start| (start.clone(), format!("{start}{END}"))))
            .collect()
    }

    /// Every move of each table that has come to `root` or has left it, in the order of [`Self::moves`].
    pub(crate) async fn moves_at(&self, root: &Location) -> Result<Vec<Move>> {
        let select = "SELECT * FROM moves WHERE table_id IN (SELECT table_id FROM moves WHERE source IN ($1, $2) \
             UNION SELECT table_id FROM moves WHERE destination IN ($1, $2)) ORDER BY table_id, ordinal";
        self.read().await?.select(select, &[root, &root.url()], Self::move_entry).await
    }
}

impl Session<'_> {
    /// The files of a dropped external table are its owner's again, so that is left out.
    pub(super) async fn tables_near(&mut self, location: &Location) -> Result<Vec<TableEntry>> {
        let select = "SELECT * FROM tables WHERE location BETWEEN $1 AND $2 AND (dropped_at IS NULL OR kind = 'MANAGED')";
        let mut tables = Vec::new();
        for (first, last) in &self.catalog.ranges_near(location) {
            tables.extend(self.select(select, &[first, last], Catalog::table_entry).await?);
        }
        Ok(tables)
    }

    pub(super) async fn moves_near(&mut self, location: &Location) -> Result<Vec<Move>> {
        let select = "SELECT * FROM moves WHERE source BETWEEN $1 AND $2 UNION ALL SELECT * FROM moves WHERE destination BETWEEN $1 AND $2";
        let mut moves = Vec::new();
        for (first, last) in &self.catalog.ranges_near(location) {
            moves.extend(self.select(select, &[first, last], Catalog::move_entry).await?);
        }
        Ok(moves)
    }
}
