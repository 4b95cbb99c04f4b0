//! `UNSET MANAGED FORCE` of a path: lifts a fence whose destination is lost.

use super::old_location::check_is_lost;
use crate::catalog::{Move, Phase};
use crate::delta::definition::features::TABLE_MOVED;
use crate::delta::{Direction, Fence, Snapshot};
use crate::error::{ErrorClass, Result};
use crate::retention::{self, Listed};
use crate::storage::Location;
use crate::warehouse::Warehouse;

impl Warehouse {
    /// Returns the fence that was lifted, if there was one, and the newest version.
    pub async fn reopen(&self, root: &Location) -> Result<(Option<Fence>, u64)> {
        let refusal = |message: String| Err(Direction::ToExternal.failure("DESTINATION_CHANGED", message));
        let fenced = Snapshot::require(&self.log(root)).await?;
        let Some(fence) = fenced.fence()? else { return Ok((None, fenced.version)) };
        check_is_lost(self, &fence.table, &self.log(&fence.destination).folder()).await?;
        // If the warehouse has been moved, its catalog knows better than the fence where the table is.
        if let Some(moved) = self.catalog.find_move(&fence.move_id).await? {
            check_is_lost(self, &fence.table, &self.log(&moved.destination).folder()).await?;
        }
        let before = fenced.at(fenced.version).await?.definition;
        let later = fenced.log.list_from(fenced.version + 1).await?.commits.into_values().next();
        if later.is_some() || before.protocol.has(TABLE_MOVED) {
            let file = later.map_or_else(|| fenced.log.commit_file(fenced.version), |file| file.location);
            return refusal(format!(
                "{file} lies past the fence. Look into the commits there, and move them away."
            ));
        }
        let lift = Fence {
            destination: root.clone(),
            direction: Direction::ToExternal,
            user: self.user.clone(),
            timestamps_after: before.has_in_commit_timestamps(),
            protocol_after: before.protocol,
            ..fence.clone()
        };
        let mut commit = lift.closing_commit(&fenced.definition, &fence.destination);
        commit.parameter("force", true);
        let folders = std::slice::from_ref(root);
        // Upkeep may be about to empty this location.
        let lift = async |_| {
            retention::await_deleters(self, folders).await?;
            Listed::take(self, root, Some(&fenced)).await?.prove(&fenced).await?;
            commit.try_after(&fenced, self.now()).await
        };
        match Box::pin(retention::pinned(self, (root, fenced.version), folders, lift)).await {
            Ok(true) => {}
            Ok(false) => {
                return refusal(format!("Something has just committed at {root}. Run the statement again."));
            }
            Err(error) if error.class() == ErrorClass::FileNotFound => {
                return refusal(format!(
                    "{root} no longer has all of the table's files, so it stays closed. Upkeep empties an old location \
                     when its window ends. Restore the files or the destination from a backup."
                ));
            }
            Err(error) => return Err(error),
        }
        // This catalog may be the one whose move never ended.
        let end = |moved: &mut Move| {
            (moved.phase, moved.lease) = (Phase::Cancelled { at: self.now() }, None);
            true
        };
        self.catalog.change_move(&fence.move_id, end).await?;
        Ok((Some(fence), fenced.version + 1))
    }
}
