//! What the server tells a client that reads and writes a table's files itself: where they are, and keys for them.
//!
//! A client with keys to write can put anything into the log. So only the catalog decides which folders keys reach.

use std::sync::Arc;

use crate::catalog::{Nearby, Privilege, Right, Securable, TableEntry, same_principal};
use crate::delta::{Action, Snapshot};
use crate::error::{ErrorClass, Result, bail};
use crate::storage::aws::{Reach, TemporaryKeys, Writes};
use crate::storage::{Location, Use};
use crate::table::{Holds, Table, move_finish};
use crate::warehouse::Warehouse;

/// Each try follows a move that ended since the one before.
const MOST_TRIES: usize = 8;

impl Warehouse {
    /// The warehouse that answers one request. It has the external locations as they are now, and may use them all, so
    /// that even a reader's request can finish a move. The caller checks the principal's rights.
    pub async fn for_request(&self) -> Result<Self> {
        let routes = self.catalog.routes(self.catalog.administrator()).await?;
        Ok(Self { storage: Arc::new(self.storage.with_routes(routes)), ..self.clone() })
    }

    /// The table at a location that other engines accept. They refuse a fence, so this finishes a move that has one.
    pub async fn open_for_client(&self, entry: &TableEntry) -> Result<Table> {
        let mut entry = entry.clone();
        for _ in 0..MOST_TRIES {
            let snapshot = Snapshot::require(&self.log(&entry.location)).await?;
            let Some(fence) = snapshot.fence()? else { return Ok(Table::new(Some(entry), snapshot)) };
            let moved = self.catalog.find_move(&fence.move_id).await?.filter(|moved| {
                (&moved.table_id, &moved.source, &moved.destination)
                    == (&entry.id, &entry.location, &fence.destination)
            });
            let Some(moved) = moved else {
                return Err(fence.moved_error(snapshot.root()).note("This catalog did not move it there."));
            };
            if moved.phase.is_active() {
                match Box::pin(move_finish::finish(self, &snapshot, &fence, &self.meter())).await {
                    Err(error) if error.subclass() != Some(move_finish::OVERWRITTEN) => return Err(error),
                    _ => {}
                }
            }
            entry = Table::current(self, &entry).await?;
        }
        bail!(
            DamagedLog,
            "The location of {} holds a fence of a move that has ended. Run VERIFY TABLE.",
            entry.name
        )
    }

    /// Keys for a table from [`Self::open_for_client`], on which `who` has the rights for `usage`.
    ///
    /// `None` if its store has no temporary keys: a disk, a public bucket, an application's own store, or another cloud.
    pub async fn temporary_keys(
        &self,
        who: &str,
        table: &Table,
        usage: Use,
    ) -> Result<Option<TemporaryKeys>> {
        let root = table.snapshot.root();
        if usage == Use::Write {
            self.storage.check_writable(root)?;
        }
        let Some(vendor) = self.storage.vendor(root)? else { return Ok(None) };
        let routes = self.storage.routes();
        let credential =
            |folder: &Location| routes.to(folder).map(|route| route.credential.clone()).unwrap_or_default();
        let (held, _) = self.catalog.holds_of(root).await?;
        let mut sources = Vec::new();
        for folder in held {
            if folder.origin().starts_with("s3:")
                && !root.contains(&folder)
                && credential(&folder) == credential(root)
                && may_read(&self.catalog.nearby(&folder).await?, who, &folder)
            {
                sources.push(folder);
            }
        }
        // Writers clean up the log. No data file may go, since another engine's `VACUUM` knows nothing of the shallow
        // clones that read it. And our own clean-ups decide by the records in our folder.
        let log = &table.snapshot.log;
        let writes =
            (usage == Use::Write).then(|| Writes { deletable: log.folder(), read_only: log.own_folder() });
        let mut reach = Reach { table: root.clone(), writes, sources };
        match vendor.vend(&reach, who).await {
            // Only time travel needs the others, and after `DETACH` there are none left.
            Err(error) if error.class() == ErrorClass::LimitExceeded && !reach.sources.is_empty() => {
                let live = live_folders(&table.snapshot).await?;
                reach.sources.retain(|source| live.iter().any(|folder| folder.overlaps(source)));
                vendor.vend(&reach, who).await.map(Some)
            }
            keys => keys.map(Some),
        }
    }
}

/// Stricter than for a path in a statement: a folder that no grant governs is the administrator's alone, since the
/// keys for it would come from the server's own credential.
fn may_read(nearby: &Nearby, who: &str, folder: &Location) -> bool {
    let has_grant = |name: &String| {
        let location = Securable::Location(name.clone());
        nearby.require(who, Right::Privilege(Privilege::ReadFiles), &location).is_ok()
    };
    let is_governed = nearby.is_in_table()
        || nearby.locations.iter().any(|location| location.url.contains(folder) && has_grant(&location.name));
    let select = Some(Right::Privilege(Privilege::Select));
    same_principal(who, &nearby.administrator)
        || (is_governed && nearby.require_path(who, select, &[Privilege::ReadFiles]).is_ok())
}

/// What the newest version reads outside its root.
async fn live_folders(snapshot: &Snapshot) -> Result<Vec<Location>> {
    let (mut holds, mut files) = (Holds::default(), snapshot.files());
    while let Some(adds) = files.next().await? {
        for add in adds {
            holds.note_action(&Action::Add(add), snapshot.root())?;
        }
    }
    Ok(holds.folders())
}
