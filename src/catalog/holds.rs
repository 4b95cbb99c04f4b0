//! Who reads files outside their own roots, who is about to, and who is deleting files.

use std::collections::{HashMap, HashSet};

use super::database::Session;
use super::{Catalog, Lease, TableName, Window};
use crate::clock::Millis;
use crate::delta::Version;
use crate::error::Result;
use crate::storage::Location;

/// A table that has read files in some folder. Its log says which, and whether it still does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holder {
    pub root: Location,
    /// Absent for a table that is known only by its path.
    pub name: Option<TableName>,
    pub dropped: bool,
    /// The cutoff of its own last `VACUUM`.
    pub vacuumed_until: Millis,
}

/// A version whose files a statement is about to name in a commit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pin {
    pub id: String,
    pub root: Location,
    pub version: Version,
    pub expires_at: Millis,
}

/// Everything that may read a folder's files from outside.
#[derive(Debug)]
pub(crate) struct Readers {
    pub holders: Vec<Holder>,
    pub pins: Vec<Pin>,
}

impl Catalog {
    pub async fn hold(&self, holder: &Location, folders: &[Location]) -> Result<()> {
        let mut session = self.database.write().await?;
        for folder in folders {
            let insert = sqlx::query("INSERT INTO holds VALUES ($1, $2, 0) ON CONFLICT DO NOTHING");
            session.execute(insert.bind(self.encode(holder)).bind(self.encode(folder))).await?;
        }
        session.commit().await
    }

    /// A dropped external table that is written by its path is in use again, so its holds no longer end with the drop.
    pub async fn reclaim(&self, location: &Location) -> Result<()> {
        let mut session = self.database.write().await?;
        self.forget_dropped_at(&mut session, location).await?;
        session.commit().await
    }

    /// Ends a table's holds on the files that it removed until `cutoff`.
    pub async fn give_up_history(&self, holder: &Location, cutoff: Millis) -> Result<()> {
        let update =
            sqlx::query("UPDATE holds SET vacuumed_until = $2 WHERE holder = $1 AND vacuumed_until < $2");
        self.change(update.bind(self.encode(holder)).bind(cutoff)).await.map(drop)
    }

    pub(super) async fn transfer_holds(
        &self,
        session: &mut Session<'_>,
        from: &Location,
        to: &Location,
    ) -> Result<()> {
        let copy = sqlx::query(
            "INSERT INTO holds SELECT $1, folder, vacuumed_until FROM holds WHERE holder = $2 ON CONFLICT DO NOTHING",
        );
        session.execute(copy.bind(self.encode(to)).bind(self.encode(from))).await?;
        session
            .execute(sqlx::query("DELETE FROM holds WHERE holder = $1").bind(self.encode(from)))
            .await
            .map(drop)
    }

    /// Says whether files may be gone whatever the logs say: upkeep has begun to empty one of the folders, or the pinned
    /// table was dropped and has lost its holds.
    pub async fn pin(&self, pin: &Pin, folders: &[Location]) -> Result<bool> {
        let mut session = self.database.write().await?;
        for folder in folders {
            let insert = sqlx::query("INSERT INTO pins VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING");
            let insert = insert.bind(&pin.id).bind(self.encode(folder)).bind(self.encode(&pin.root));
            session.execute(insert.bind(pin.version.cast_signed()).bind(pin.expires_at)).await?;
        }
        let abandoned =
            self.any_abandoned(&mut session, &[folders, std::slice::from_ref(&pin.root)].concat()).await?;
        session.commit().await.map(|()| abandoned)
    }

    pub async fn unpin(&self, pin: &Pin) -> Result<()> {
        self.change(sqlx::query("DELETE FROM pins WHERE id = $1").bind(&pin.id)).await.map(drop)
    }

    /// The other tables that have read files below `root`. One that can no longer be brought back is left out.
    pub async fn holders(&self, root: &Location, now: Millis) -> Result<Vec<Holder>> {
        self.holders_in(&mut self.database.read().await?, root, now).await
    }

    /// Announces a deleter, and reads what it has to spare, as one step: a later pin finds the deleter.
    pub async fn start_deleting(&self, root: &Location, lease: &Lease, now: Millis) -> Result<Readers> {
        let mut session = self.database.write().await?;
        session.execute(sqlx::query("DELETE FROM pins WHERE expires_at <= $1").bind(now)).await?;
        session.execute(sqlx::query("DELETE FROM deleters WHERE lease_expires_at <= $1").bind(now)).await?;
        let insert = sqlx::query("INSERT INTO deleters VALUES ($1, $2, $3)").bind(&lease.token);
        session.execute(insert.bind(self.encode(root)).bind(lease.expires_at)).await?;
        let mut pins = Vec::new();
        for row in session.all(sqlx::query("SELECT * FROM pins ORDER BY expires_at")).await? {
            if self.decode(&row, "folder")?.may_overlap(root) {
                let (version, expires_at) =
                    (row.number("version")?.cast_unsigned(), row.number("expires_at")?);
                pins.push(Pin { id: row.text("id")?, root: self.decode(&row, "root")?, version, expires_at });
            }
        }
        let mut seen = HashSet::new();
        pins.retain(|pin| seen.insert((pin.root.clone(), pin.version)));
        // The holders that are left out here must stay gone, whatever the clock or the window of a later `UNDROP`.
        self.abandon_expired_holders(&mut session, now).await?;
        let holders = self.holders_in(&mut session, root, now).await?;
        session.commit().await.map(|()| Readers { holders, pins })
    }

    /// Extends a deleter's lease, and says whether it still held.
    pub async fn keep_deleting(&self, lease: &Lease, now: Millis) -> Result<bool> {
        let update = sqlx::query(
            "UPDATE deleters SET lease_expires_at = $2 WHERE lease_token = $1 AND lease_expires_at > $3",
        );
        Ok(self.change(update.bind(&lease.token).bind(lease.expires_at).bind(now)).await? > 0)
    }

    pub async fn stop_deleting(&self, token: &str) -> Result<()> {
        self.change(sqlx::query("DELETE FROM deleters WHERE lease_token = $1").bind(token)).await.map(drop)
    }

    /// The leases of those who delete in any of `folders`, living or not, each with the root that it deletes in.
    pub async fn deleters(&self, folders: &[Location]) -> Result<Vec<(Location, Lease)>> {
        let mut deleters = Vec::new();
        for row in self.database.read().await?.all(sqlx::query("SELECT * FROM deleters")).await? {
            let root = self.decode(&row, "root")?;
            if folders.iter().any(|folder| folder.may_overlap(&root)) {
                deleters.push((
                    root,
                    Lease { token: row.text("lease_token")?, expires_at: row.number("lease_expires_at")? },
                ));
            }
        }
        Ok(deleters)
    }

    async fn holders_in(
        &self,
        session: &mut Session<'_>,
        root: &Location,
        now: Millis,
    ) -> Result<Vec<Holder>> {
        let select = sqlx::query("SELECT * FROM holds LEFT JOIN tables ON tables.location = holds.holder");
        let undrop_window = self.window_in(session, Window::Undrop).await?;
        // In the order of the rows, since that of random folder names would differ in a replay of the simulation.
        let (mut holders, mut places) = (Vec::new(), HashMap::new());
        for row in session.all(select).await? {
            let (holder, dropped_at) = (self.decode(&row, "holder")?, row.optional_number("dropped_at")?);
            let gone = dropped_at.is_some_and(|at| now > at.saturating_add(undrop_window));
            if holder == *root || gone || !self.decode(&row, "folder")?.may_overlap(root) {
                continue;
            }
            let name =
                row.optional_text("id")?.map(|_| self.table_entry(&row)).transpose()?.map(|entry| entry.name);
            let new = Holder { root: holder.clone(), name, dropped: dropped_at.is_some(), vacuumed_until: 0 };
            let place = *places.entry(holder).or_insert_with(|| {
                holders.push(new);
                holders.len() - 1
            });
            let holder: &mut Holder = &mut holders[place];
            holder.vacuumed_until = holder.vacuumed_until.max(row.number("vacuumed_until")?);
        }
        Ok(holders)
    }
}
