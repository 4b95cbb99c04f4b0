//! The folders outside a table's root that it reads. The catalog records them, and a marker in each such table does
//! too, so that no clean-up of ours empties them.

use std::collections::BTreeMap;

use super::markers::{self, HoldMarker};
use crate::catalog::ClonedFrom;
use crate::delta::{Action, Snapshot};
use crate::error::Result;
use crate::storage::Location;
use crate::warehouse::Warehouse;

/// Beyond this many, folders give way to one above them. A hold that is too wide only costs a deleter a look.
const MOST_FOLDERS: usize = 64;

/// In the order in which they were found.
#[derive(Debug, Default)]
pub struct Holds(pub(crate) Vec<Location>);

impl Holds {
    /// What any version in a table's log reads outside its root.
    pub async fn of_history(snapshot: &Snapshot) -> Result<Self> {
        let mut holds = Self::default();
        let listing = snapshot.log.list().await?;
        snapshot.visit_history(&listing, |action| holds.note_action(action, snapshot.root())).await?;
        Ok(holds)
    }

    /// A file named by an absolute path stays where it is when its table moves, even from inside the root.
    pub(crate) fn note_action(&mut self, action: &Action, root: &Location) -> Result<()> {
        for (path, _) in action.files()? {
            if path.is_absolute() || path.as_str().contains("..") {
                self.note(&root.resolve(&path)?, None);
            }
        }
        Ok(())
    }

    /// The file may lie in the table at `root`, whose other folders then need no record.
    pub fn note(&mut self, file: &Location, root: Option<&Location>) {
        if self.0.iter().any(|folder| folder.contains(file)) {
            return;
        }
        self.0.push(root.filter(|root| root.contains(file)).cloned().unwrap_or_else(|| file.parent()));
        if self.0.len() > MOST_FOLDERS {
            self.widen();
        }
    }

    /// Takes the deepest folder that has many of these below it. That stays within a table, where a marker can go.
    fn widen(&mut self) {
        let mut below = BTreeMap::<Location, usize>::new();
        self.0.iter().flat_map(Location::ancestors).for_each(|above| *below.entry(above).or_default() += 1);
        let crowded = below.into_iter().filter(|(_, count)| *count > MOST_FOLDERS / 4);
        if let Some((wide, _)) = crowded.max_by_key(|(above, _)| above.ancestors().count()) {
            self.0.retain(|folder| !wide.contains(folder));
            self.0.push(wide);
        }
    }

    /// The folders by their real paths: a deleter knows its table so, and another engine's log may go through a link.
    pub fn folders(&self) -> Vec<Location> {
        self.0.iter().map(Location::real).collect()
    }

    /// Records the holds. This comes before the commit that needs them.
    pub async fn take(
        &self,
        warehouse: &Warehouse,
        holder: &Location,
        cloned_from: Option<&ClonedFrom>,
    ) -> Result<()> {
        let mut folders = self.folders();
        if folders.is_empty() {
            return Ok(());
        }
        let tables = markers::tables_of(warehouse, &folders).await?;
        folders.retain(|folder| !tables.iter().any(|table| table.contains(folder)));
        if let Some(plain) =
            folders.first().filter(|_| cloned_from.is_some() && !warehouse.storage.is_confined())
        {
            tracing::warn!(
                "{plain} is no Delta table and has no place for a marker, so only this catalog protects the files that \
                 {holder} reads there."
            );
        }
        folders.extend_from_slice(&tables);
        let cloned_from = warehouse.catalog.hold(holder, &folders, cloned_from).await?;
        let marker = HoldMarker { clone: holder.clone(), cloned_from };
        for source in tables.iter().filter(|source| *source != holder) {
            if let Some(cause) = markers::put(warehouse, source, &marker).await? {
                tracing::warn!(
                    "{source} is read-only, so only this catalog protects the files that {holder} reads there. A VACUUM \
                     that runs with another catalog can delete them. {}",
                    cause.message()
                );
            }
        }
        Ok(())
    }

    /// Writes the markers that a table's holds lack, as they do after it has moved.
    pub async fn mark(warehouse: &Warehouse, holder: &Location) -> Result<()> {
        let (folders, cloned_from) = warehouse.catalog.holds_of(holder).await?;
        let marker = HoldMarker { clone: holder.clone(), cloned_from };
        for source in markers::tables_of(warehouse, &folders).await?.iter().filter(|source| *source != holder)
        {
            if !markers::exists(warehouse, source, &marker).await? {
                markers::put(warehouse, source, &marker).await?;
            }
        }
        Ok(())
    }

    /// Ends a table's holds on the tables at `sources`, or on all. The markers go first, since the holds lead to them.
    pub async fn release(
        warehouse: &Warehouse,
        holder: &Location,
        sources: Option<&[Location]>,
    ) -> Result<()> {
        let marked = match sources {
            Some(sources) => sources.to_vec(),
            None => match warehouse.catalog.holds_of(holder).await?.0 {
                folders if folders.is_empty() => return Ok(()),
                folders => markers::tables_of(warehouse, &folders).await?,
            },
        };
        let moves = warehouse.catalog.moves_at(holder).await?;
        let table = moves.iter().rfind(|moved| moved.destination == *holder).map(|moved| &moved.table_id);
        let mut roots = Vec::new();
        for moved in moves.iter().filter(|moved| Some(&moved.table_id) == table && moved.source != *holder) {
            // The table's own holds have left with it, so any there are those of the location's next table.
            if warehouse.catalog.holds_of(&moved.source).await?.0.is_empty()
                && !has_open_table(warehouse, &moved.source).await?
            {
                roots.push(&moved.source);
            }
        }
        for root in roots.into_iter().chain([holder]) {
            let marker = HoldMarker { clone: root.clone(), cloned_from: Vec::new() };
            for source in &marked {
                markers::remove(warehouse, source, &marker).await?;
            }
        }
        warehouse.catalog.release(holder, sources).await
    }
}

/// A location that a table has left may have been given to another.
pub async fn has_open_table(warehouse: &Warehouse, root: &Location) -> Result<bool> {
    match Snapshot::latest(&warehouse.log(root)).await? {
        Some(table) => Ok(table.fence()?.is_none()),
        None => Ok(false),
    }
}
