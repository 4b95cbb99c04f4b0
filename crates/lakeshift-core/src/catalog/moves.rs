//! The record of each move: its phase, its owner's lease and its progress.

use super::database::{Row, damaged};
use super::session::{Session, Values};
use super::{Catalog, TableEntry, TableKind};
use crate::clock::Millis;
use crate::copy::Progress;
use crate::delta::{Direction, Version};
use crate::error::{ErrorClass, Result};
use crate::storage::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Copying,
    /// An owner has tried, or is about to try, to write the fence as this version. The log says whether it won.
    Fencing {
        fence: Version,
    },
    /// No owner may try another fence. One that it tried before may still land.
    Cancelling {
        fence: Option<Version>,
    },
    Done {
        fence: Version,
        at: Millis,
    },
    Cancelled {
        at: Millis,
    },
}

impl Phase {
    pub fn is_active(self) -> bool {
        !matches!(self, Self::Done { .. } | Self::Cancelled { .. })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Copying => "COPYING",
            Self::Fencing { .. } => "FENCING",
            Self::Cancelling { .. } => "CANCELLING",
            Self::Done { .. } => "DONE",
            Self::Cancelled { .. } => "CANCELLED",
        }
    }

    pub fn fence(self) -> Option<Version> {
        match self {
            Self::Fencing { fence } | Self::Done { fence, .. } => Some(fence),
            Self::Cancelling { fence } => fence,
            Self::Copying | Self::Cancelled { .. } => None,
        }
    }

    pub fn ended_at(self) -> Option<Millis> {
        match self {
            Self::Done { at, .. } | Self::Cancelled { at } => Some(at),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub token: String,
    pub expires_at: Millis,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub id: String,
    pub table_id: String,
    pub direction: Direction,
    pub source: Location,
    pub destination: Location,
    pub phase: Phase,
    pub lease: Option<Lease>,
    pub progress: Progress,
    pub started_at: Millis,
}

impl Move {
    /// The version of its fence, once it has ended well.
    pub(crate) fn done_at_version(&self) -> Option<Version> {
        self.phase.fence().filter(|_| matches!(self.phase, Phase::Done { .. }))
    }

    /// Whether a later one of `moves`, which are in their order, has got as far as its fence on the way back.
    pub(crate) fn is_undone(&self, moves: &[Self]) -> bool {
        let mut later = moves.iter().skip_while(|other| other.id != self.id);
        later.any(|later| {
            later.table_id == self.table_id
                && later.destination == self.source
                && later.phase.fence().is_some()
        })
    }

    pub(crate) fn is_held_by(&self, token: &str) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.token == token)
    }
}

impl From<Direction> for TableKind {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::ToManaged => Self::Managed,
            Direction::ToExternal => Self::External,
        }
    }
}

impl Catalog {
    /// Oldest first, table by table.
    pub async fn moves(&self) -> Result<Vec<Move>> {
        self.read().await?.moves().await
    }

    /// Oldest first. Only the last can be active.
    pub async fn moves_of(&self, table: &TableEntry) -> Result<Vec<Move>> {
        self.read().await?.moves_of(&table.id).await
    }

    /// The same for several tables, one after another.
    pub async fn moves_by_ids(&self, table_ids: &[String]) -> Result<Vec<Move>> {
        self.read().await?.moves_by_ids(table_ids).await
    }

    pub(crate) async fn moves_by_id(&self, table_id: &str) -> Result<Vec<Move>> {
        self.read().await?.moves_of(table_id).await
    }

    pub(crate) async fn is_moving_to(&self, root: &Location) -> Result<bool> {
        let select = "SELECT * FROM moves WHERE ended_at IS NULL";
        let active = self.read().await?.select(select, &[], Catalog::move_entry).await?;
        Ok(active.iter().any(|moved| moved.destination == *root))
    }

    pub async fn find_move(&self, id: &str) -> Result<Option<Move>> {
        self.read().await?.find_move(id).await
    }

    /// Records a new move, unless the table's last move is no longer `after`, or the table is gone.
    pub async fn start_move(&self, new: &Move, after: Option<&Move>) -> Result<bool> {
        let mut session = self.write().await?;
        let table = session.table_by_id(&new.table_id).await?;
        let mut moves = session.moves_of(&new.table_id).await?;
        // A window that was made longer does not bring back a location that upkeep has begun to empty.
        if let Some(left) = moves
            .iter()
            .rfind(|moved| moved.source == new.destination && matches!(moved.phase, Phase::Done { .. }))
            && session.is_abandoned(&left.id).await?
        {
            let message = format!(
                "{} was emptied when its rollback window ended. Use DEEP CLONE with a LOCATION.",
                left.source
            );
            return Err(ErrorClass::UnsetManagedFailed.error(message).because("TIME_WINDOW_EXCEEDED"));
        }
        let last = moves.pop();
        let unchanged = last.as_ref().map(|last| &last.id) == after.map(|after| &after.id)
            && last.is_none_or(|last| !last.phase.is_active())
            && table.is_some_and(|table| table.location == new.source);
        if unchanged {
            session.insert_move(new).await?;
        }
        session.commit().await.map(|()| unchanged)
    }

    /// Compare and swap: changes an active move if `change` agrees, and returns the result if so.
    ///
    /// A move that becomes done takes its table to the destination in the same transaction.
    pub async fn change_move(
        &self,
        id: &str,
        change: impl FnOnce(&mut Move) -> bool,
    ) -> Result<Option<Move>> {
        let mut session = self.write().await?;
        let mut changed = session.find_move(id).await?.filter(|found| found.phase.is_active());
        if !changed.as_mut().is_some_and(change) {
            changed = None;
        }
        if let Some(changed) = &changed {
            session.update_move(changed).await?;
            if let Phase::Done { .. } = changed.phase {
                let switch = "UPDATE tables SET kind = $1, location = $2, alias = $3 WHERE id = $4";
                let (kind, to) = (TableKind::from(changed.direction), &changed.destination);
                session.execute(switch, &[&kind.as_str(), to, &to.alias(), &changed.table_id]).await?;
                session.transfer_holds(&changed.source, &changed.destination).await?;
                if changed.direction == Direction::ToManaged
                    && let Some(table) = session.table_by_id(&changed.table_id).await?
                {
                    session.enable_optimization_by_default(&table).await?;
                }
            }
        }
        session.commit().await.map(|()| changed)
    }

    pub(super) fn move_entry(&self, row: &Row) -> Result<Move> {
        let fence = row.optional_number("fence_version")?.map(i64::cast_unsigned);
        let phase = match (row.text("phase")?.as_str(), fence, row.optional_number("ended_at")?) {
            ("COPYING", None, None) => Phase::Copying,
            ("FENCING", Some(fence), None) => Phase::Fencing { fence },
            ("CANCELLING", fence, None) => Phase::Cancelling { fence },
            ("DONE", Some(fence), Some(at)) => Phase::Done { fence, at },
            ("CANCELLED", None, Some(at)) => Phase::Cancelled { at },
            (other, _, _) => return Err(damaged(other)),
        };
        let directions = [Direction::ToManaged, Direction::ToExternal];
        let lease = row.optional_text("lease_token")?.zip(row.optional_number("lease_expires_at")?);
        Ok(Move {
            id: row.text("id")?,
            table_id: row.text("table_id")?,
            direction: row.choice("direction", &directions, Direction::operation)?,
            source: self.decode(row, "source")?,
            destination: self.decode(row, "destination")?,
            phase,
            lease: lease.map(|(token, expires_at)| Lease { token, expires_at }),
            progress: Progress {
                files_done: row.unsigned("files_done")?,
                files_total: row.unsigned("files_total")?,
                bytes_done: row.unsigned("bytes_done")?,
                bytes_total: row.unsigned("bytes_total")?,
            },
            started_at: row.number("started_at")?,
        })
    }
}

impl Session<'_> {
    pub(crate) async fn insert_move(&mut self, new: &Move) -> Result<()> {
        let ordinal = self.moves_of(&new.table_id).await?.len() as i64;
        let insert =
            "INSERT INTO moves VALUES ($1, $2, $3, $4, $5, $6, '', NULL, NULL, NULL, 0, 0, 0, 0, $7, NULL)";
        let [source, destination] =
            [&new.source, &new.destination].map(|root| self.catalog.encode_as_typed(root));
        let operation = new.direction.operation();
        let values: Values =
            &[&new.id, &new.table_id, &ordinal, &operation, &source, &destination, &new.started_at];
        self.execute(insert, values).await?;
        self.update_move(new).await
    }

    async fn update_move(&mut self, changed: &Move) -> Result<()> {
        let Move { id, phase, lease, progress, .. } = changed;
        let update = "UPDATE moves SET phase = $2, fence_version = $3, ended_at = $4, lease_token = $5, lease_expires_at = $6, \
             files_done = $7, files_total = $8, bytes_done = $9, bytes_total = $10 WHERE id = $1";
        let values: Values = &[
            id,
            &phase.name(),
            &phase.fence().map(Version::cast_signed),
            &phase.ended_at(),
            &lease.clone().map(|lease| lease.token),
            &lease.as_ref().map(|lease| lease.expires_at),
            &progress.files_done,
            &progress.files_total,
            &progress.bytes_done,
            &progress.bytes_total,
        ];
        self.execute(update, values).await.map(drop)
    }

    async fn find_move(&mut self, id: &str) -> Result<Option<Move>> {
        Ok(self.select("SELECT * FROM moves WHERE id = $1", &[&id], Catalog::move_entry).await?.pop())
    }

    pub async fn moves(&mut self) -> Result<Vec<Move>> {
        self.select("SELECT * FROM moves ORDER BY table_id, ordinal", &[], Catalog::move_entry).await
    }

    pub async fn moves_by_ids(&mut self, table_ids: &[String]) -> Result<Vec<Move>> {
        let select = "SELECT * FROM moves WHERE {table_id} ORDER BY table_id, ordinal";
        self.select_each(select, table_ids, Catalog::move_entry).await
    }

    pub async fn moves_of(&mut self, table_id: &str) -> Result<Vec<Move>> {
        let select = "SELECT * FROM moves WHERE table_id = $1 ORDER BY ordinal";
        self.select(select, &[&table_id], Catalog::move_entry).await
    }
}
