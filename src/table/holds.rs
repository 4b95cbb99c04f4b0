//! Collects the folders outside a table's root that it reads, so that no clean-up of ours empties them.

use std::collections::BTreeSet;

use super::Lake;
use crate::delta::{Action, Snapshot};
use crate::error::Result;
use crate::storage::Location;

/// Beyond this many, folders give way to their parents. A hold that is too wide only costs a deleter a look.
const MOST_FOLDERS: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Holds(BTreeSet<Location>);

impl Holds {
    /// What any version in a table's log reads outside its root.
    pub async fn of_history(snapshot: &Snapshot) -> Result<Self> {
        let mut holds = Self::default();
        let listing = snapshot.log.list().await?;
        snapshot.visit_history(&listing, |action| holds.note_action(action, snapshot.root())).await?;
        Ok(holds)
    }

    /// A file named by an absolute path stays where it is when its table moves, even from inside the root.
    pub fn note_action(&mut self, action: &Action, root: &Location) -> Result<()> {
        for (path, _) in action.files()? {
            if path.is_absolute() || path.as_str().contains("..") {
                self.note(&root.resolve(&path)?);
            }
        }
        Ok(())
    }

    pub fn note(&mut self, file: &Location) {
        if self.0.iter().any(|folder| folder.contains(file)) {
            return;
        }
        let mut folder = file.parent();
        while folder.name().contains('=') {
            folder = folder.parent();
        }
        self.0.insert(folder);
        if self.0.len() > MOST_FOLDERS {
            self.0 = self.0.iter().map(Location::parent).collect();
        }
    }

    /// The folders by their real paths: a deleter knows its table so, and another engine's log may go through a link.
    pub fn folders(&self) -> Result<Vec<Location>> {
        let real = |folder: &Location| {
            folder.local_path().map_or(Ok(folder.clone()), |path| Location::from_path(&path))
        };
        self.0.iter().map(real).collect()
    }

    /// For a statement that did not find `holder` by a name, so that the catalog may have it as dropped.
    pub async fn reclaim(&self, lake: &Lake, holder: &Location) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { lake.catalog.reclaim(holder).await }
    }

    /// Records the holds. This comes before the commit that needs them.
    pub async fn take(&mut self, lake: &Lake, holder: &Location) -> Result<()> {
        let folders = std::mem::take(self).folders()?;
        if folders.is_empty() { Ok(()) } else { lake.catalog.hold(holder, &folders).await }
    }
}
