//! The record of each move: its phase, its owner's lease and its progress.

use super::database::{Query, Row, Session, damaged};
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
    pub fn done_at_version(&self) -> Option<Version> {
        self.phase.fence().filter(|_| matches!(self.phase, Phase::Done { .. }))
    }

    /// Whether a later one of `moves`, which are in their order, has got as far as its fence on the way back.
    pub fn is_undone(&self, moves: &[Self]) -> bool {
        let mut later = moves.iter().skip_while(|other| other.id != self.id);
        later.any(|later| {
            later.table_id == self.table_id
                && later.destination == self.source
                && later.phase.fence().is_some()
        })
    }

    pub fn is_held_by(&self, token: &str) -> bool {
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
        let select = sqlx::query("SELECT * FROM moves ORDER BY table_id, ordinal");
        self.select_moves(&mut self.database.read().await?, select).await
    }

    /// Oldest first. Only the last can be active.
    pub async fn moves_of(&self, table: &TableEntry) -> Result<Vec<Move>> {
        self.moves_of_in(&mut self.database.read().await?, &table.id).await
    }

    pub async fn is_moving_to(&self, root: &Location) -> Result<bool> {
        let select = sqlx::query("SELECT * FROM moves WHERE ended_at IS NULL");
        let active = self.select_moves(&mut self.database.read().await?, select).await?;
        Ok(active.iter().any(|moved| moved.destination == *root))
    }

    pub async fn find_move(&self, id: &str) -> Result<Option<Move>> {
        self.move_in(&mut self.database.read().await?, id).await
    }

    /// Records a new move, unless the table's last move is no longer `after`, or the table is gone.
    pub async fn start_move(&self, new: &Move, after: Option<&Move>) -> Result<bool> {
        let mut session = self.database.write().await?;
        let table = self.table_by_id_in(&mut session, &new.table_id).await?;
        let mut moves = self.moves_of_in(&mut session, &new.table_id).await?;
        // A window that was made longer does not bring back a location that upkeep has begun to empty.
        if let Some(left) = moves
            .iter()
            .rfind(|moved| moved.source == new.destination && matches!(moved.phase, Phase::Done { .. }))
            && self.is_abandoned(&mut session, &left.id).await?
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
            self.insert_move(&mut session, new).await?;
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
        let mut session = self.database.write().await?;
        let mut changed = self.move_in(&mut session, id).await?.filter(|found| found.phase.is_active());
        if !changed.as_mut().is_some_and(change) {
            changed = None;
        }
        if let Some(changed) = &changed {
            self.update_move(&mut session, changed).await?;
            if let Phase::Done { .. } = changed.phase {
                let switch =
                    sqlx::query("UPDATE tables SET kind = $1, location = $2, alias = $3 WHERE id = $4");
                let switch = switch
                    .bind(TableKind::from(changed.direction).as_str())
                    .bind(self.encode(&changed.destination))
                    .bind(changed.destination.alias());
                session.execute(switch.bind(&changed.table_id)).await?;
                self.transfer_holds(&mut session, &changed.source, &changed.destination).await?;
                if changed.direction == Direction::ToManaged
                    && let Some(table) = self.table_by_id_in(&mut session, &changed.table_id).await?
                {
                    self.enable_optimization_by_default(&mut session, &table).await?;
                }
            }
        }
        session.commit().await.map(|()| changed)
    }

    pub(super) async fn insert_move(&self, session: &mut Session<'_>, new: &Move) -> Result<()> {
        let ordinal = self.moves_of_in(session, &new.table_id).await?.len() as i64;
        let insert =
            "INSERT INTO moves VALUES ($1, $2, $3, $4, $5, $6, '', NULL, NULL, NULL, 0, 0, 0, 0, $7, NULL)";
        let insert = sqlx::query(insert)
            .bind(&new.id)
            .bind(&new.table_id)
            .bind(ordinal)
            .bind(new.direction.operation());
        session
            .execute(
                insert
                    .bind(self.encode_as_typed(&new.source))
                    .bind(self.encode_as_typed(&new.destination))
                    .bind(new.started_at),
            )
            .await?;
        self.update_move(session, new).await
    }

    async fn update_move(&self, session: &mut Session<'_>, changed: &Move) -> Result<()> {
        let Move { id, phase, lease, progress, .. } = changed;
        let update = sqlx::query(
            "UPDATE moves SET phase = $2, fence_version = $3, ended_at = $4, lease_token = $5, lease_expires_at = $6, \
             files_done = $7, files_total = $8, bytes_done = $9, bytes_total = $10 WHERE id = $1",
        );
        let update = update
            .bind(id)
            .bind(phase.name())
            .bind(phase.fence().map(Version::cast_signed))
            .bind(phase.ended_at());
        let update = update
            .bind(lease.clone().map(|lease| lease.token))
            .bind(lease.as_ref().map(|lease| lease.expires_at));
        let counts = [progress.files_done, progress.files_total, progress.bytes_done, progress.bytes_total];
        session
            .execute(counts.into_iter().fold(update, |update, count| update.bind(count.cast_signed())))
            .await
            .map(drop)
    }

    async fn move_in(&self, session: &mut Session<'_>, id: &str) -> Result<Option<Move>> {
        Ok(self.select_moves(session, sqlx::query("SELECT * FROM moves WHERE id = $1").bind(id)).await?.pop())
    }

    pub(super) async fn moves_of_in(&self, session: &mut Session<'_>, table_id: &str) -> Result<Vec<Move>> {
        let select = sqlx::query("SELECT * FROM moves WHERE table_id = $1 ORDER BY ordinal").bind(table_id);
        self.select_moves(session, select).await
    }

    pub(super) async fn select_moves(
        &self,
        session: &mut Session<'_>,
        select: Query<'_>,
    ) -> Result<Vec<Move>> {
        session.all(select).await?.iter().map(|row| self.move_entry(row)).collect()
    }

    fn move_entry(&self, row: &Row) -> Result<Move> {
        let fence = row.optional_number("fence_version")?.map(i64::cast_unsigned);
        let phase = match (row.text("phase")?.as_str(), fence, row.optional_number("ended_at")?) {
            ("COPYING", None, None) => Phase::Copying,
            ("FENCING", Some(fence), None) => Phase::Fencing { fence },
            ("CANCELLING", fence, None) => Phase::Cancelling { fence },
            ("DONE", Some(fence), Some(at)) => Phase::Done { fence, at },
            ("CANCELLED", None, Some(at)) => Phase::Cancelled { at },
            (other, _, _) => return Err(damaged(other)),
        };
        let operation = row.text("direction")?;
        let direction = [Direction::ToManaged, Direction::ToExternal]
            .into_iter()
            .find(|known| known.operation() == operation);
        let lease = row.optional_text("lease_token")?.zip(row.optional_number("lease_expires_at")?);
        let count = |column| row.number(column).map(i64::cast_unsigned);
        Ok(Move {
            id: row.text("id")?,
            table_id: row.text("table_id")?,
            direction: direction.ok_or_else(|| damaged(&operation))?,
            source: self.decode(row, "source")?,
            destination: self.decode(row, "destination")?,
            phase,
            lease: lease.map(|(token, expires_at)| Lease { token, expires_at }),
            progress: Progress {
                files_done: count("files_done")?,
                files_total: count("files_total")?,
                bytes_done: count("bytes_done")?,
                bytes_total: count("bytes_total")?,
            },
            started_at: row.number("started_at")?,
        })
    }
}
