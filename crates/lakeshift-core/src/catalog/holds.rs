//! Who reads files outside their own roots, who is about to, and who is deleting files.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::among::Among;
use super::database::Row;
use super::session::Session;
use super::{Catalog, Lease, TableEntry, TableKind};
use crate::clock::Millis;
use crate::delta::Version;
use crate::error::Result;
use crate::storage::Location;

/// A table that has read files in some folder. Its log says which, and whether it still does.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub root: Location,
    /// Absent for a table that is known only by its path.
    pub entry: Option<TableEntry>,
    pub dropped_at: Option<Millis>,
    /// The cutoff of its own last `VACUUM`.
    pub vacuumed_until: Millis,
    /// What it holds while its log cannot be read. If this is empty, that is everything.
    pub cloned_from: Vec<ClonedFrom>,
}

impl Holder {
    pub fn at(root: Location) -> Self {
        Self { root, entry: None, dropped_at: None, vacuumed_until: 0, cloned_from: Vec::new() }
    }
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.entry {
            Some(entry) => entry.name.fmt(f),
            None => self.root.fmt(f),
        }
    }
}

/// The versions of one source that a shallow clone and its refreshes have taken lie between `first` and `last`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClonedFrom {
    pub root: Location,
    /// Delta's own id of the source.
    pub table_id: String,
    pub first: Version,
    pub last: Version,
    /// The latest modification time in the add actions of those versions. A later file is in none of them.
    pub newest_file: Millis,
}

/// A version whose files a statement is about to name in a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    pub id: String,
    pub root: Location,
    pub version: Version,
    pub expires_at: Millis,
}

/// Everything that may read a folder's files from outside.
#[derive(Debug)]
pub struct Readers {
    pub holders: Vec<Holder>,
    pub pins: Vec<Pin>,
}

/// A folder may have become a link since it was recorded, or have stopped being one.
fn may_meet(folder: &Location, root: &Location) -> bool {
    folder.may_overlap(root) || (folder.is_local() && root.is_local() && folder.real().overlaps(&root.real()))
}

impl Catalog {
    /// Returns all that the holder has been cloned from.
    pub async fn hold(
        &self,
        holder: &Location,
        folders: &[Location],
        cloned_from: Option<&ClonedFrom>,
    ) -> Result<Vec<ClonedFrom>> {
        let mut session = self.write().await?;
        for folder in folders {
            let insert = "INSERT INTO holds VALUES ($1, $2, 0) ON CONFLICT DO NOTHING";
            session.execute(insert, &[holder, folder]).await?;
        }
        if let Some(mut all) = cloned_from.cloned() {
            let known = session.cloned_from(holder).await?;
            if let Some(old) = known.iter().find(|old| old.root == all.root && old.table_id == all.table_id) {
                (all.first, all.last) = (all.first.min(old.first), all.last.max(old.last));
                all.newest_file = all.newest_file.max(old.newest_file);
            }
            let upsert = "INSERT INTO cloned_versions VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (holder, source, source_id) \
                 DO UPDATE SET first_version = $4, last_version = $5, newest_file = $6";
            session
                .execute(upsert, &[holder, &all.root, &all.table_id, &all.first, &all.last, &all.newest_file])
                .await?;
        }
        let cloned_from = session.cloned_from(holder).await?;
        session.commit().await.map(|()| cloned_from)
    }

    /// The folders that a table holds, and what it was cloned from.
    pub async fn holds_of(&self, holder: &Location) -> Result<(Vec<Location>, Vec<ClonedFrom>)> {
        let mut session = self.read().await?;
        Ok((session.held_folders(holder).await?, session.cloned_from(holder).await?))
    }

    /// Ends a table's holds in `sources`, or everywhere.
    pub async fn release(&self, holder: &Location, sources: Option<&[Location]>) -> Result<()> {
        let mut session = self.write().await?;
        let (ended, kept): (Vec<_>, Vec<_>) =
            session.held_folders(holder).await?.into_iter().partition(|folder| {
                sources.is_none_or(|sources| sources.iter().any(|source| may_meet(folder, source)))
            });
        for folder in ended {
            let delete = "DELETE FROM holds WHERE holder = $1 AND folder = $2";
            session.execute(delete, &[holder, &folder]).await?;
        }
        if kept.is_empty() {
            let delete = "DELETE FROM cloned_versions WHERE holder = $1";
            session.execute(delete, &[holder]).await?;
        }
        session.commit().await
    }

    /// Ends a table's holds on the files that it removed until `cutoff`.
    pub async fn give_up_history(&self, holder: &Location, cutoff: Millis) -> Result<()> {
        let update = "UPDATE holds SET vacuumed_until = $2 WHERE holder = $1 AND vacuumed_until < $2";
        self.change(update, &[holder, &cutoff]).await.map(drop)
    }

    /// Says whether files may be gone whatever the logs say: upkeep has begun to empty one of the folders, or the pinned
    /// table was dropped and has lost its holds.
    pub async fn pin(&self, pin: &Pin, folders: &[Location]) -> Result<bool> {
        let mut session = self.write().await?;
        for folder in folders {
            let insert = "INSERT INTO pins VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
            session.execute(insert, &[&pin.id, folder, &pin.root, &pin.version, &pin.expires_at]).await?;
        }
        let abandoned = session.any_abandoned(&[folders, std::slice::from_ref(&pin.root)].concat()).await?;
        session.commit().await.map(|()| abandoned)
    }

    pub async fn unpin(&self, pin: &Pin) -> Result<()> {
        self.change("DELETE FROM pins WHERE id = $1", &[&pin.id]).await.map(drop)
    }

    /// The other tables that have read files below `root`. A managed one that was given up is left out.
    pub async fn holders(&self, root: &Location) -> Result<Vec<Holder>> {
        self.read().await?.holders(Some(root)).await
    }

    /// The same for every folder.
    pub async fn every_holder(&self) -> Result<Vec<Holder>> {
        self.read().await?.holders(None).await
    }

    /// Announces a deleter, and reads what it has to spare, as one step: a later pin finds the deleter.
    pub async fn start_deleting(&self, root: &Location, lease: &Lease, now: Millis) -> Result<Readers> {
        let mut session = self.write().await?;
        session.execute("DELETE FROM pins WHERE expires_at <= $1", &[&now]).await?;
        session.execute("DELETE FROM deleters WHERE lease_expires_at <= $1", &[&now]).await?;
        let insert = "INSERT INTO deleters VALUES ($1, $2, $3)";
        session.execute(insert, &[&lease.token, root, &lease.expires_at]).await?;
        let mut pins = Vec::new();
        for row in session.all("SELECT * FROM pins ORDER BY expires_at", &[]).await? {
            if may_meet(&self.decode(&row, "folder")?, root) {
                let (version, expires_at) = (row.unsigned("version")?, row.number("expires_at")?);
                pins.push(Pin { id: row.text("id")?, root: self.decode(&row, "root")?, version, expires_at });
            }
        }
        let mut seen = HashSet::new();
        pins.retain(|pin| seen.insert((pin.root.clone(), pin.version)));
        let holders = session.holders(Some(root)).await?;
        session.commit().await.map(|()| Readers { holders, pins })
    }

    /// Extends a deleter's lease, and says whether it still held.
    pub async fn keep_deleting(&self, lease: &Lease, now: Millis) -> Result<bool> {
        let update =
            "UPDATE deleters SET lease_expires_at = $2 WHERE lease_token = $1 AND lease_expires_at > $3";
        Ok(self.change(update, &[&lease.token, &lease.expires_at, &now]).await? > 0)
    }

    pub async fn stop_deleting(&self, token: &str) -> Result<()> {
        self.change("DELETE FROM deleters WHERE lease_token = $1", &[&token]).await.map(drop)
    }

    /// The leases of those who delete in any of `folders`, living or not, each with the root that it deletes in.
    pub async fn deleters(&self, folders: &[Location]) -> Result<Vec<(Location, Lease)>> {
        let mut deleters = Vec::new();
        for row in self.read().await?.all("SELECT * FROM deleters", &[]).await? {
            let root = self.decode(&row, "root")?;
            if folders.iter().any(|folder| may_meet(folder, &root)) {
                let lease =
                    Lease { token: row.text("lease_token")?, expires_at: row.number("lease_expires_at")? };
                deleters.push((root, lease));
            }
        }
        Ok(deleters)
    }
}

impl Session<'_> {
    pub(crate) async fn transfer_holds(&mut self, from: &Location, to: &Location) -> Result<()> {
        let copies = [
            "INSERT INTO holds SELECT $1, folder, vacuumed_until FROM holds WHERE holder = $2 ON CONFLICT DO NOTHING",
            "INSERT INTO cloned_versions SELECT $1, source, source_id, first_version, last_version, newest_file \
             FROM cloned_versions WHERE holder = $2 ON CONFLICT DO NOTHING",
        ];
        for copy in copies {
            self.execute(copy, &[to, from]).await?;
        }
        for delete in ["DELETE FROM holds WHERE holder = $1", "DELETE FROM cloned_versions WHERE holder = $1"]
        {
            self.execute(delete, &[from]).await?;
        }
        Ok(())
    }

    async fn holders(&mut self, root: Option<&Location>) -> Result<Vec<Holder>> {
        let near = match root {
            Some(root) if !root.is_local() => Among::near(self.catalog, std::slice::from_ref(root)),
            // Any folder on a disk may have become a link into `root`. Only the disk knows that, and no index.
            Some(_) | None => Among::everything(),
        };
        let select = "SELECT * FROM holds LEFT JOIN tables ON tables.location = holds.holder WHERE {folder}";
        // In the order of the rows, since that of random folder names would differ in a replay of the simulation.
        let (mut holders, mut places) = (Vec::new(), HashMap::new());
        for row in self.all_among(select, &near).await? {
            let (holder, folder) =
                (self.catalog.decode(&row, "holder")?, self.catalog.decode(&row, "folder")?);
            if root.is_some_and(|root| holder == *root || !may_meet(&folder, root)) {
                continue;
            }
            let entry = row.optional_text("id")?.map(|_| self.catalog.table_entry(&row)).transpose()?;
            let dropped_at = row.optional_number("dropped_at")?;
            // The folder of a dropped external table is still a table, which anyone may read by its path.
            if let Some(entry) = entry.as_ref().filter(|entry| entry.kind == TableKind::Managed)
                && dropped_at.is_some()
                && self.is_abandoned(&entry.id).await?
            {
                continue;
            }
            let place = *places.entry(holder.clone()).or_insert_with(|| {
                holders.push(Holder { entry, dropped_at, ..Holder::at(holder) });
                holders.len() - 1
            });
            let holder: &mut Holder = &mut holders[place];
            holder.vacuumed_until = holder.vacuumed_until.max(row.number("vacuumed_until")?);
        }
        for holder in &mut holders {
            holder.cloned_from = self.cloned_from(&holder.root).await?;
        }
        Ok(holders)
    }

    async fn held_folders(&mut self, holder: &Location) -> Result<Vec<Location>> {
        let select = "SELECT folder FROM holds WHERE holder = $1";
        self.select(select, &[holder], |catalog, row| catalog.decode(row, "folder")).await
    }

    async fn cloned_from(&mut self, holder: &Location) -> Result<Vec<ClonedFrom>> {
        let select = "SELECT * FROM cloned_versions WHERE holder = $1 ORDER BY newest_file";
        let rows = self.all(select, &[holder]).await?;
        let read = |row: &Row| {
            Ok(ClonedFrom {
                root: self.catalog.decode(row, "source")?,
                table_id: row.text("source_id")?,
                first: row.unsigned("first_version")?,
                last: row.unsigned("last_version")?,
                newest_file: row.number("newest_file")?,
            })
        };
        rows.iter().map(read).collect()
    }
}
