//! A table as a statement sees it: found by name or path, followed through a move, and committed to.

mod commit;
mod conflict;
mod holds;
pub mod markers;
mod move_copy;
pub mod move_finish;
pub mod ownership;
pub(crate) mod repoint;
pub mod uniform;
pub mod windows;

use std::fmt;

pub(crate) use self::commit::expired_log;
pub use self::commit::{clean_log, refuse_unopened_destination};
pub use self::conflict::{FileFilter, Reads, VACUUM_CUTOFF};
pub use self::holds::{Holds, has_open_table};
pub use self::move_copy::{MoveCopy, Stage, live_faults};
use crate::catalog::{TableEntry, TableName, quote};
use crate::clock::Millis;
use crate::delta::{Access, Snapshot, Version};
use crate::error::{ErrorClass, Result, bail, error};
use crate::storage::Location;
use crate::warehouse::Warehouse;

/// Each step follows one move that ended since the step before, so this is never reached in earnest.
const MOST_FENCES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TableRef {
    Name(TableName),
    Path(Location),
}

impl fmt::Display for TableRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Path(location) => write!(f, "delta.{}", quote(&location.to_string())),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AsOf {
    Version(Version),
    Time(Millis),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Absent for a table that was named by its path.
    pub entry: Option<TableEntry>,
    /// Never a fence.
    pub snapshot: Snapshot,
    /// Whether the catalog's location held a fence, so that a move is waiting to be finished.
    mid_move: bool,
}

impl Table {
    /// A table that no move has touched since `snapshot` was read.
    pub fn new(entry: Option<TableEntry>, snapshot: Snapshot) -> Self {
        Self { entry, snapshot, mid_move: false }
    }

    /// The newest version. This writes nothing and waits for nobody, whatever a move is doing.
    pub async fn open(warehouse: &Warehouse, reference: &TableRef) -> Result<Self> {
        match reference {
            TableRef::Name(name) => Self::read(warehouse, Self::entry(warehouse, name).await?).await,
            TableRef::Path(root) => Self::at_path(Snapshot::require(&warehouse.log(root)).await?),
        }
    }

    pub async fn find(warehouse: &Warehouse, reference: &TableRef) -> Result<Option<Self>> {
        match reference {
            TableRef::Name(name) => match warehouse.catalog.table(name).await? {
                Some(entry) => Self::read(warehouse, entry).await.map(Some),
                None => Ok(None),
            },
            TableRef::Path(root) => {
                Snapshot::latest(&warehouse.log(root)).await?.map(Self::at_path).transpose()
            }
        }
    }

    pub async fn entry(warehouse: &Warehouse, name: &TableName) -> Result<TableEntry> {
        match warehouse.catalog.table(name).await? {
            Some(entry) => Ok(entry),
            None => warehouse.catalog.schema(&name.schema).await.and(Err(name.not_found())),
        }
    }

    /// The catalog's record of a table that a statement has resolved, whatever has its name by now.
    pub async fn current(warehouse: &Warehouse, resolved: &TableEntry) -> Result<TableEntry> {
        let entry = warehouse.catalog.table_by_id(&resolved.id).await?;
        entry.ok_or_else(|| error!(TableNotFound, "{} was dropped while the statement ran.", resolved.name))
    }

    /// The newest version of that table.
    pub async fn reopen(warehouse: &Warehouse, resolved: &TableEntry) -> Result<Self> {
        Self::read(warehouse, Self::current(warehouse, resolved).await?).await
    }

    /// The newest version of this same table.
    pub async fn again(&self, warehouse: &Warehouse) -> Result<Self> {
        match &self.entry {
            Some(entry) => Self::reopen(warehouse, entry).await,
            None => Self::at_path(Snapshot::require(&self.snapshot.log).await?),
        }
    }

    pub fn at_path(snapshot: Snapshot) -> Result<Self> {
        match snapshot.fence()? {
            Some(fence) => Err(fence.moved_error(snapshot.root())),
            None => Ok(Self::new(None, snapshot)),
        }
    }

    pub async fn read(warehouse: &Warehouse, entry: TableEntry) -> Result<Self> {
        Self::follow(warehouse, entry, None, false).await
    }

    /// Like [`Self::read`], but finishes any move that has written its fence.
    pub(crate) async fn settle(warehouse: &Warehouse, entry: TableEntry) -> Result<Self> {
        Self::follow(warehouse, entry, None, true).await
    }

    /// `newest` spares reading the log at the entry's location again.
    async fn follow(
        warehouse: &Warehouse,
        mut entry: TableEntry,
        mut newest: Option<Snapshot>,
        finish: bool,
    ) -> Result<Self> {
        let mut mid_move = false;
        for _ in 0..MOST_FENCES {
            let snapshot = match newest.take().filter(|known| *known.root() == entry.location) {
                Some(known) => Ok(known),
                None => Snapshot::require(&warehouse.log(&entry.location)).await,
            };
            let snapshot = match snapshot {
                Err(error) if error.class() == ErrorClass::MissingDeltaTable => {
                    return Err(error.note(format_args!("That is the location of {}.", entry.name)));
                }
                snapshot => snapshot?,
            };
            let Some(fence) = snapshot.fence()? else {
                return Ok(Self { entry: Some(entry), snapshot, mid_move });
            };
            match warehouse.catalog.find_move(&fence.move_id).await? {
                Some(moved) if moved.table_id == entry.id => {}
                // A copy of a log brings its fence along. That must not lead to the original, past its grants.
                Some(_) => bail!(
                    TableMoved,
                    "The log of {} at {} ends in the fence of another table, {}. Drop this name. If the folder is a \
                     backup, take it from that table's new location.",
                    entry.name,
                    snapshot.root(),
                    fence.table
                ),
                // Another warehouse's move takes the table out of our hands.
                None => return Err(fence.moved_error(snapshot.root()).note("Another catalog moved it.")),
            }
            mid_move = !finish;
            if finish {
                match move_finish::finish(warehouse, &snapshot, &fence, &warehouse.meter()).await {
                    // The table has not left after all.
                    Err(error) if error.subclass() == Some(move_finish::OVERWRITTEN) => continue,
                    finished => _ = finished?,
                }
            } else if !move_finish::is_open(warehouse, &fence).await? {
                // Nobody can commit anywhere until the destination opens, so this is the newest version.
                let snapshot = snapshot.at(fence.version.saturating_sub(1)).await?;
                return Ok(Self { entry: Some(entry), snapshot, mid_move });
            }
            (entry.kind, entry.location) = (fence.direction.into(), fence.destination);
        }
        bail!(DamagedLog, "The locations of {} point at each other, and none holds the table.", entry.name)
    }

    /// The table as it was, or is, provided that `access` can honour its features.
    pub async fn as_of(&self, as_of: Option<AsOf>, access: Access) -> Result<Snapshot> {
        // An old version is no safer to trust than the newest, if we cannot tell what the newest demands.
        self.snapshot.definition.check(Access::Read, self)?;
        let snapshot = match as_of {
            None => self.snapshot.clone(),
            Some(AsOf::Version(version)) => self.snapshot.at(version).await?,
            Some(AsOf::Time(time)) => self.snapshot.at(self.snapshot.version_at(time).await?).await?,
        };
        snapshot.definition.check(access, self).map(|()| snapshot)
    }

    /// The earliest of `read` that is a version of this same table, else this one.
    pub fn rewound_to(self, read: impl IntoIterator<Item = Self>) -> Self {
        let same = |other: &Self| match (&other.entry, &self.entry) {
            (Some(theirs), Some(ours)) => theirs.id == ours.id,
            _ => other.snapshot.root() == self.snapshot.root(),
        };
        match read.into_iter().filter(same).min_by_key(|other| other.snapshot.version) {
            Some(Self { snapshot, mid_move, .. }) => Self { snapshot, mid_move, ..self },
            None => self,
        }
    }

    pub fn check(&self, access: Access) -> Result<()> {
        self.snapshot.definition.check(access, self)
    }

    pub fn reference(&self) -> TableRef {
        match &self.entry {
            Some(entry) => TableRef::Name(entry.name.clone()),
            None => TableRef::Path(self.snapshot.root().clone()),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference().fmt(f)
    }
}
