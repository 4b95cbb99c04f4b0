//! Files that may be deleted, less each one that some table is found to read.

use std::collections::HashMap;

use crate::catalog::{Holder, Readers};
use crate::clock::Millis;
use crate::copy::Tally;
use crate::delta::{Access, Action, Snapshot, Version};
use crate::error::{Result, bail};
use crate::storage::{Digest, FileInfo, Location};
use crate::table::{Lake, handover};

const REACHABLE: [&str; 6] = ["file", "s3", "gs", "az", "abfs", "abfss"];

/// Resolves symbolic links, with one look at each folder.
#[derive(Clone, Default)]
pub(crate) struct RealPaths(HashMap<Location, Location>);

impl RealPaths {
    pub fn of(&mut self, file: Location) -> Result<Location> {
        let folder = file.parent();
        let Some(path) = folder.local_path() else { return Ok(file) };
        if !self.0.contains_key(&folder) {
            self.0.insert(folder.clone(), Location::from_path(&path)?);
        }
        Ok(self.0[&folder].child(file.name()))
    }

    /// The file, and if that is itself a link, each file on the way to its bytes.
    pub fn chain(&mut self, file: Location) -> Result<Vec<Location>> {
        let mut chain = vec![self.of(file)?];
        while let Some(link) = chain.last().and_then(Location::local_path)
            && let Ok(target) = std::fs::read_link(&link)
            && let target = link.with_file_name(target)
            && let (Some(folder), Some(name)) = (target.parent(), target.file_name())
        {
            let next = Location::from_path(folder)?.child(&name.to_string_lossy());
            if chain.contains(&next) {
                break;
            }
            chain.push(next);
        }
        Ok(chain)
    }
}

#[derive(Clone)]
pub(crate) struct Candidates {
    root: Location,
    /// By key alone, since a log may call the same store by another name.
    files: HashMap<Digest, FileInfo>,
    /// Names of files that a log places in a store that we cannot tell from this one, such as a mount.
    spared_names: std::collections::HashSet<Digest>,
    real_paths: RealPaths,
    /// The id and the last version of each table whose log has been read.
    seen: HashMap<Location, (String, Version)>,
}

impl Candidates {
    pub fn new(root: &Location, files: impl Iterator<Item = FileInfo>) -> Self {
        let files = files.map(|file| (Digest::of(file.location.key()), file)).collect();
        let (spared_names, real_paths, seen) = Default::default();
        Self { root: root.clone(), files, spared_names, real_paths, seen }
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The files that are among these and that `other` has spared.
    pub fn tally_beyond(&self, other: &Self) -> Tally {
        let mut tally = Tally::default();
        self.files
            .iter()
            .filter(|(key, _)| !other.files.contains_key(key))
            .for_each(|(_, file)| tally.count(file.size));
        tally
    }

    /// In the order of their names.
    pub fn into_files(self) -> Vec<FileInfo> {
        let mut files: Vec<_> = self.files.into_values().collect();
        files.retain(|file| !self.spared_names.contains(&Digest::of(file.location.name())));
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
        Ok(())
    }

    /// Spares what each holder retains, by its own retention or its own last `VACUUM`.
    pub async fn spare_held(&mut self, lake: &Lake, now: Millis) -> Result<()> {
        for holder in lake.catalog.holders(&self.root, now).await? {
            if self.is_empty() {
                break;
            }
            self.spare_holder(lake, &holder, now).await?;
        }
        Ok(())
    }

    pub async fn spare_holder(&mut self, lake: &Lake, holder: &Holder, now: Millis) -> Result<()> {
        for table in logs_of(lake, holder).await? {
            let cutoff = now.saturating_sub(table.properties().file_retention()?).max(holder.vacuumed_until);
            self.spare_retained(&table, cutoff).await?;
        }
        Ok(())
    }

    /// Spares every file of the commits that have not been seen yet, whatever their times.
    pub async fn spare_new(&mut self, table: &Snapshot) -> Result<()> {
        match self.seen.get(table.root()) {
            Some((id, seen)) if *id == table.definition.metadata.id && *seen <= table.version => {
                table
                    .visit_commits((seen + 1..=table.version).collect(), |_, action| {
                        self.spare(table, action)
                    })
                    .await
            }
            _ => self.spare_retained(table, Millis::MIN).await,
        }
    }

    /// A statement drops its pin only after its commit, so what the pins miss is in the logs that are read later.
    pub async fn spare_readers(&mut self, lake: &Lake, Readers { holders, pins }: &Readers) -> Result<()> {
        for pin in pins {
            let log = lake.log(&pin.root);
            let listing = log.list().await?;
            if listing.base(pin.version).is_none() {
                // The pinned version has been cleaned up or purged, so any file may be one that the statement names.
                self.files.clear();
                return Ok(());
            }
            self.spare_live(&Snapshot::load(&log, &listing, pin.version).await?).await?;
        }
        for holder in holders {
            for table in logs_of(lake, holder).await? {
                self.spare_new(&table).await?;
            }
        }
        Ok(())
    }

    pub async fn spare_live(&mut self, table: &Snapshot) -> Result<()> {
        let mut live = table.files();
        while let Some(actions) = live.next_actions().await? {
            actions.iter().try_for_each(|action| self.spare(table, action))?;
        }
        Ok(())
    }

    fn spare(&mut self, table: &Snapshot, action: &Action) -> Result<()> {
        for (path, _) in action.files()? {
            for file in self.real_paths.chain(table.root().resolve(&path)?)? {
                self.files.remove(&Digest::of(file.key()));
                let scheme = file.origin().split(':').next().unwrap_or_default();
                if !REACHABLE.contains(&scheme) && path.has_scheme() {
                    self.spared_names.insert(Digest::of(file.name()));
                }
            }
        }
        Ok(())
    }
}

/// The newest version of a holder, and the same where it has moved to if the catalog does not say so yet.
pub(crate) async fn logs_of(lake: &Lake, holder: &Holder) -> Result<Vec<Snapshot>> {
    let name = holder.name.as_ref().map_or_else(|| holder.root.to_string(), ToString::to_string);
    let load = async {
        let (mut logs, mut root): (Vec<Snapshot>, _) = (Vec::new(), Some(holder.root.clone()));
        while let Some(next) = root.take().filter(|next| logs.iter().all(|seen| seen.root() != next)) {
            let Some(table) = Snapshot::latest(&lake.log(&next)).await? else { break };
            match table.fence()? {
                Some(fence) => root = handover::is_open(lake, &fence).await?.then_some(fence.destination),
                None => table.definition.check(Access::Read, &name)?,
            }
            logs.push(table);
        }
        // Without a name, it is a clone that never committed, or one that its owner has deleted.
        if logs.is_empty() && holder.name.is_some() && !holder.dropped {
            bail!(
                MissingDeltaTable,
                "There is no Delta table at {}. If it is gone for good, drop it.",
                holder.root
            );
        }
        Ok(logs)
    };
    load.await.map_err(|error: crate::Error| {
        error.note(format_args!("{name} is a shallow clone that may read this table's files."))
    })
}
