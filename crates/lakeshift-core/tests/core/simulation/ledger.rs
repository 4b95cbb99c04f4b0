//! Which files each table still needs, so that a wrong delete is caught at the instant at which it lands.
//!
//! It follows the commits and the statements, and knows nothing of holds, pins or deleters.

use std::collections::{BTreeSet, HashMap};

use lakeshift_core::clock::Millis;
use lakeshift_core::delta::{Action, LogFileKind};
use lakeshift_core::storage::{Digest, Location, LogPath};

use super::model::{Effect, History, Model, StatementId, TableId};

#[derive(Default)]
pub(super) struct Ledger {
    /// What relative paths are below: where the newest version first landed.
    root: Option<Location>,
    live: HashMap<Digest, Vec<LogPath>>,
    /// Each file that was taken out, with the time at which that statement began.
    removed: Vec<(LogPath, Millis)>,
    /// The latest cutoff that a `VACUUM` of this table was asked for.
    pub given_up_until: Millis,
}

impl Ledger {
    pub fn enter(&mut self, root: &Location, commit: &str, began: Millis) {
        self.root = Some(root.clone());
        for action in commit.lines().map(|line| serde_json::from_str::<Action>(line).unwrap()) {
            let paths = action.files().unwrap().into_iter().map(|(path, _)| path);
            match &action {
                Action::Add(add) => _ = self.live.insert(add.key(), paths.collect()),
                Action::Remove(remove) => {
                    self.live.remove(&remove.key());
                    self.removed.extend(paths.map(|path| (path, began)));
                }
                _ => {}
            }
        }
    }

    pub fn live_files(&self) -> impl Iterator<Item = Location> {
        self.live.values().flatten().map(|path| self.resolve(path))
    }

    fn resolve(&self, path: &LogPath) -> Location {
        self.root.as_ref().unwrap().resolve(path).unwrap()
    }

    fn needs(&self, file: &Location, expired: Millis) -> bool {
        let horizon = expired.max(self.given_up_until);
        self.live_files().any(|live| live == *file)
            || self.removed.iter().any(|(path, at)| *at > horizon && self.resolve(path) == *file)
    }
}

impl Model {
    pub fn is_past_undrop(&self, table: TableId, now: Millis) -> bool {
        self.tables[table].dropped.is_some_and(|dropped| now > dropped.window_start + self.spans.undrop)
    }

    /// Whether nothing is owed to a table: it is managed, and was dropped or left without a name long ago.
    pub fn is_gone(&self, table: TableId, now: Millis) -> bool {
        let history = &self.tables[table];
        match history.dropped {
            Some(dropped) => dropped.is_managed && self.is_past_undrop(table, now),
            None => {
                !history.is_published
                    && history.roots().all(|root| root.parent().name() == "managed")
                    && history.versions.last().is_some_and(|last| now > last.landed + self.spans.undrop)
            }
        }
    }

    /// Takes in a delete. Another engine may delete what it likes, and we only what no table needs.
    pub fn lose(&mut self, sender: StatementId, file: &Location, now: Millis) -> Result<(), String> {
        let Some(owner) = self.tables.iter().position(|table| table.has_held(file)) else { return Ok(()) };
        let (statement, is_log) = (&self.statements[sender], LogFileKind::of(file.name()).is_some());
        let (is_foreign, is_upkeep) = (statement.is_foreign, matches!(statement.effect, Effect::Upkeep));
        if file.parent().name() == "markers" {
            return Ok(());
        }
        let name = self.tables[owner].roots().find_map(|root| file.below(root)).unwrap().to_owned();
        // Only these two excuse a later error. A cancel deletes nothing but copies.
        match (&mut self.tables[owner], is_log) {
            (table, true) if is_foreign || is_upkeep => table.cleaned_at = now,
            (table, false) if is_foreign => _ = table.lost.insert(name),
            (table, false) if is_upkeep => _ = table.vacuumed.insert(name),
            _ => {}
        }
        if is_foreign {
            return Ok(());
        }
        self.deleted.insert(file.clone());
        let needs = |table: TableId| match is_log {
            true => is_upkeep && table == owner,
            false => self.tables[table].ledger.needs(file, now - self.spans.retention),
        };
        match (0..self.tables.len()).find(|table| !self.is_gone(*table, now) && needs(*table)) {
            Some(table) => Err(format!("a file was deleted that {} needs: {file}", self.name_of(table))),
            None => Ok(()),
        }
    }

    /// A table that has just got a version, or its name back, lacks no file by our doing.
    pub fn check_whole(&self, table: TableId) -> Result<(), String> {
        match self.tables[table].ledger.live_files().find(|file| self.deleted.contains(file)) {
            Some(file) => Err(format!("a deleted file has become part of {}: {file}", self.name_of(table))),
            None => Ok(()),
        }
    }

    /// The other tables whose newest versions read files of `source`, each with its number of versions.
    pub fn clones_of(&self, source: TableId) -> BTreeSet<(TableId, usize)> {
        let reads =
            |clone: &History| clone.ledger.live_files().any(|file| self.tables[source].has_held(&file));
        let clones = self.tables.iter().enumerate().filter(|(table, clone)| *table != source && reads(clone));
        clones.map(|(table, clone)| (table, clone.versions.len())).collect()
    }

    /// Whether a message names one of a table's `files`, before or after a move.
    pub fn names_any(&self, message: &str, files: impl Fn(&History) -> &BTreeSet<String>) -> bool {
        self.tables.iter().any(|table| {
            let named =
                |name: &String| table.roots().any(|root| message.contains(&root.child(name).to_string()));
            files(table).iter().any(named)
        })
    }

    fn name_of(&self, table: TableId) -> &str {
        self.names.iter().find(|(_, named)| **named == table).map_or("a new table", |(name, _)| *name)
    }
}
