//! Files that may be deleted, less each one that some table may read.

use std::collections::{HashMap, HashSet};

use super::aliases::{Namesakes, RealPaths, Root};
use super::{EVERY_VERSION, holders};
use crate::catalog::{ClonedFrom, Holder, Readers};
use crate::clock::{self, Millis};
use crate::copy::Tally;
use crate::delta::{Action, Snapshot, Version};
use crate::error::{Error, Result, bail};
use crate::storage::{Digest, FileInfo, Location};
use crate::warehouse::Warehouse;

#[derive(Clone)]
pub struct Candidates {
    root: Root,
    /// By their names below the root.
    files: HashMap<Digest, FileInfo>,
    /// The last parts of those names.
    file_names: HashSet<Digest>,
    namesakes: Namesakes,
    real_paths: RealPaths,
    /// The id and the last version of each table whose log has been read.
    seen: HashMap<Location, (String, Version)>,
    /// The dropped clones that were passed over, since their windows have ended.
    pub lapsed: Vec<Holder>,
}

impl Candidates {
    pub fn new(root: Root, files: impl Iterator<Item = FileInfo>) -> Self {
        let keyed = |file: FileInfo| Some((Digest::of(file.location.below(&root.named)?), file));
        let files: HashMap<_, _> = files.filter_map(keyed).collect();
        let file_names = files.values().map(|file| Digest::of(file.location.name())).collect();
        let (namesakes, real_paths, seen, lapsed) = Default::default();
        Self { root, files, file_names, namesakes, real_paths, seen, lapsed }
    }

    /// For asking which of some files a table retains, whether or not they are there.
    pub(crate) fn among(root: &Location, files: impl Iterator<Item = Location>) -> Self {
        Self::new(Root::new(root), files.map(|location| FileInfo { location, size: 0, modified: 0 }))
    }

    pub fn root(&self) -> &Location {
        &self.root.named
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn has(&self, file: &Location) -> bool {
        file.below(self.root()).is_some_and(|name| self.files.contains_key(&Digest::of(name)))
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        self.files.values().for_each(|file| tally.count(file.size));
        tally
    }

    /// The files that are among these and that `other` has spared.
    pub fn tally_beyond(&self, other: &Self) -> Tally {
        let mut tally = Tally::default();
        let spared = self.files.iter().filter(|(key, _)| !other.files.contains_key(key));
        spared.for_each(|(_, file)| tally.count(file.size));
        tally
    }

    pub fn spare_file(&mut self, file: &Location) {
        file.below(&self.root.named).and_then(|name| self.files.remove(&Digest::of(name)));
    }

    /// In the order of their names.
    pub fn into_files(self) -> Vec<FileInfo> {
        let mut files: Vec<_> = self.files.into_values().collect();
        files.sort_by(|a, b| a.location.cmp(&b.location));
        files
    }

    /// Spares what a table reads now, and what it has removed since `cutoff`.
    pub async fn spare_retained(&mut self, table: &Snapshot, cutoff: Millis) -> Result<()> {
        self.spare_live(table).await?;
        if self.is_empty() {
            return Ok(());
        }
        let listing = table.log.list().await?;
        let mut visit = |committed: Millis, action: &Action| match action {
            Action::Remove(remove) if remove.retains_after(cutoff, committed) => self.spare(table, action),
            _ => Ok(()),
        };
        table.visit_lost_commits(&listing, |action| visit(Millis::MIN + 1, action)).await?;
        let versions = listing.commits.range(..=table.version).map(|(version, _)| *version).collect();
        table
            .visit_commits(versions, |version, action| visit(listing.commits[&version].modified, action))
            .await?;
        self.seen.insert(table.root().clone(), (table.definition.metadata.id.clone(), table.version));
        self.spare_twins(table).await
    }

    /// Spares every file of the versions up to `last` that the log still has.
    pub async fn spare_history(&mut self, table: &Snapshot, last: Version) -> Result<()> {
        let listing = table.log.list().await?;
        table.visit_lost_commits(&listing, |action| self.spare(table, action)).await?;
        let versions = listing.commits.range(..=last).map(|(version, _)| *version).collect();
        table.visit_commits(versions, |_, action| self.spare(table, action)).await?;
        self.spare_twins(table).await
    }

    /// Spares what other tables read here: each holder, and a table whose folder this one lies in.
    pub async fn spare_others(&mut self, warehouse: &Warehouse, now: Millis) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut above: Vec<_> = self.root.named.ancestors().collect();
        above.extend(self.root.real.ancestors().filter(|folder| !folder.contains(&self.root.named)));
        for folder in above {
            let log = warehouse.log(&folder);
            if log.is_visible().await?
                && let Some(outer) = Snapshot::latest(&log).await?
            {
                self.spare_history(&outer, outer.version).await?;
            }
        }
        for holder in holders::of(warehouse, self.root()).await? {
            if self.is_empty() {
                break;
            }
            if holders::has_lapsed(warehouse, &holder).await {
                self.lapsed.push(holder);
            } else if let Some(cause) = self.spare_holder(warehouse, &holder, now).await? {
                tracing::warn!(
                    "the shallow clone {holder} cannot be read, so it holds the versions of {} that it was cloned from. \
                     If it is gone for good, use ALTER TABLE … RELEASE CLONE. {}",
                    self.root(),
                    cause.message()
                );
            }
        }
        Ok(())
    }

    /// Spares what a holder retains, by its own retention or its own last `VACUUM`. If its log cannot be read, it
    /// returns why.
    pub async fn spare_holder(
        &mut self,
        warehouse: &Warehouse,
        holder: &Holder,
        now: Millis,
    ) -> Result<Option<Error>> {
        let read = async {
            let table = holders::newest(warehouse, holder).await?;
            let cutoff = now.saturating_sub(table.properties().file_retention()?).max(holder.vacuumed_until);
            self.spare_retained(&table, cutoff).await
        };
        match read.await {
            Ok(()) => Ok(None),
            Err(cause) => self.spare_unreadable(warehouse, holder).await.map(|()| Some(cause)),
        }
    }

    /// Spares every file of the commits that have not been seen yet, whatever their times.
    pub async fn spare_new(&mut self, table: &Snapshot) -> Result<()> {
        match self.seen.get(table.root()) {
            Some((id, seen)) if *id == table.definition.metadata.id && *seen <= table.version => {
                let versions = (seen + 1..=table.version).collect();
                table.visit_commits(versions, |_, action| self.spare(table, action)).await?;
                self.spare_twins(table).await
            }
            _ => self.spare_retained(table, Millis::MIN).await,
        }
    }

    /// A statement drops its pin only after its commit, so what the pins miss is in the logs that are read later.
    pub async fn spare_readers(&mut self, warehouse: &Warehouse, readers: &Readers) -> Result<()> {
        for pin in &readers.pins {
            if pin.version == EVERY_VERSION {
                bail!(
                    TableBusy,
                    "{} is being refreshed, so nothing was deleted. Run this again when that has ended, or after {} if \
                     it was cut off.",
                    pin.root,
                    clock::display(pin.expires_at)
                );
            }
            let log = warehouse.log(&pin.root);
            let listing = log.list().await?;
            if listing.base(pin.version).is_none() {
                // The pinned version has been cleaned up or purged, so any file may be one that the statement names.
                self.files.clear();
                return Ok(());
            }
            self.spare_live(&Snapshot::load(&log, &listing, pin.version).await?).await?;
        }
        for holder in &readers.holders {
            if async { self.spare_new(&holders::newest(warehouse, holder).await?).await }.await.is_err() {
                self.spare_unreadable(warehouse, holder).await?;
            }
        }
        Ok(())
    }

    pub async fn spare_live(&mut self, table: &Snapshot) -> Result<()> {
        let mut live = table.files();
        while let Some(actions) = live.next_actions().await? {
            actions.iter().try_for_each(|action| self.spare(table, action))?;
        }
        self.spare_twins(table).await
    }

    /// Its disk may only be away, so a holder that cannot be read holds the versions that it was cloned from.
    async fn spare_unreadable(&mut self, warehouse: &Warehouse, holder: &Holder) -> Result<()> {
        if holder.cloned_from.is_empty() {
            self.files.clear();
        }
        for source in &holder.cloned_from {
            if !self.is_empty() && !self.spare_versions(warehouse, source).await.unwrap_or(false) {
                self.spare_all_but_newer(warehouse, source.newest_file).await?;
            }
        }
        Ok(())
    }

    /// Says whether the source's log still has those versions.
    async fn spare_versions(&mut self, warehouse: &Warehouse, source: &ClonedFrom) -> Result<bool> {
        let log = warehouse.log(&source.root);
        let first = Snapshot::load(&log, &log.list().await?, source.first).await?;
        if first.definition.metadata.id != source.table_id {
            return Ok(false);
        }
        let later = (source.first + 1..=source.last).collect();
        first.visit_commits(later, |_, action| self.spare(&first, action)).await?;
        self.spare_live(&first).await.map(|()| true)
    }

    /// Keeps as candidates only the data files that the log here shows to have been written after `time`.
    async fn spare_all_but_newer(&mut self, warehouse: &Warehouse, time: Millis) -> Result<()> {
        let mut is_newer = HashMap::new();
        if let Some(table) = Snapshot::latest(&warehouse.log(self.root())).await? {
            let visit = |action: &Action| {
                if let Action::Add(add) = action
                    && let Some(name) = self.root.name_of(&table.root().resolve(&add.path)?)
                {
                    *is_newer.entry(Digest::of(name)).or_insert(true) &= add.modification_time > time;
                }
                Ok(())
            };
            table.visit_history(&table.log.list().await?, visit).await?;
        }
        self.files.retain(|name, _| is_newer.get(name) == Some(&true));
        Ok(())
    }

    fn spare(&mut self, table: &Snapshot, action: &Action) -> Result<()> {
        for (path, _) in action.files()? {
            let (file, mut is_here) = (table.root().resolve(&path)?, false);
            for alias in self.real_paths.chain(file.clone())?.iter().chain([&file]) {
                if let Some(name) = self.root.possible_name_of(alias) {
                    self.files.remove(&Digest::of(name));
                    is_here = true;
                }
            }
            if !is_here && self.file_names.contains(&Digest::of(file.name())) {
                let is_own = table.root().contains(&file);
                self.namesakes.note(file, is_own);
            }
        }
        Ok(())
    }

    /// Ends each run of [`Self::spare`].
    async fn spare_twins(&mut self, table: &Snapshot) -> Result<()> {
        let twins = self.namesakes.look(&table.log.storage, &self.root.named).await;
        if !twins.is_empty() {
            self.files.retain(|_, file| !twins.may_have(file));
        }
        Ok(())
    }
}
