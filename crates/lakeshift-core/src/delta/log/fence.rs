//! The commits of a move: the fence at the source, and the two that open the destination.

use serde::{Deserialize, Serialize};

use crate::delta::definition::features::{IN_COMMIT_TIMESTAMP, TABLE_MOVED};
use crate::delta::definition::properties::TIMESTAMPS;
use crate::delta::{Add, Commit, CommitInfo, Definition, Protocol, Snapshot, Version};
use crate::error::{Error, ErrorClass, Result, error};
use crate::storage::{Location, LogPath};

const PROPERTY: &str = "lakeshift.tableMoved";

/// The key in `commitInfo` that marks a move's own commits, and holds the move's id.
const MOVE_ID: &str = "lakeshiftMoveId";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    ToManaged,
    ToExternal,
}

impl Direction {
    pub fn failure(self, subclass: &'static str, message: impl std::fmt::Display) -> Error {
        let class = match self {
            Self::ToManaged => ErrorClass::SetManagedFailed,
            Self::ToExternal => ErrorClass::UnsetManagedFailed,
        };
        class.error(message).because(subclass)
    }

    pub fn operation(self) -> &'static str {
        match self {
            Self::ToManaged => "SET MANAGED",
            Self::ToExternal => "UNSET MANAGED",
        }
    }
}

/// What a fence says. It is all that anyone needs to finish the move, even without the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fence {
    pub table: String,
    pub destination: Location,
    pub move_id: String,
    pub direction: Direction,
    pub user: String,
    /// The fence's own version, F.
    pub version: Version,
    /// The destination has the commits up to this one, and their files.
    pub copied_through: Version,
    /// The commit whose arrival opens the destination: F + 1, or in a rollback the one that lifts the old fence.
    pub opens_with: Version,
    /// Whether a live file has an absolute path that must change with the table's root.
    pub respells_paths: bool,
    pub protocol_after: Protocol,
    pub timestamps_after: bool,
}

impl Fence {
    fn read(snapshot: &Snapshot) -> Result<Self> {
        serde_json::from_str(snapshot.properties().text(PROPERTY).unwrap_or_default()).map_err(|e| {
            error!(
                TableMoved,
                "The table at {} has moved, but {PROPERTY} cannot be read ({e}). Upgrade lakeshift.",
                snapshot.root()
            )
        })
    }

    /// The protocol and the in-commit timestamps that a table has after a conversion.
    pub(crate) fn after_conversion(table: &Definition) -> (Protocol, bool) {
        (table.protocol.with(IN_COMMIT_TIMESTAMP), true)
    }

    /// The same after a rollback, which takes back what the conversion added to `original`.
    pub(crate) fn after_rollback(table: &Definition, original: &Definition) -> (Protocol, bool) {
        let timestamps = original.has_in_commit_timestamps() && table.has_in_commit_timestamps();
        let protocol = match original.protocol.has(IN_COMMIT_TIMESTAMP) {
            true => table.protocol.clone(),
            false if table.protocol == Self::after_conversion(original).0 => original.protocol.clone(),
            false => table.protocol.without(IN_COMMIT_TIMESTAMP),
        };
        (protocol, timestamps)
    }

    /// Version F at the source. No Delta client reads or writes a table with a feature that it does not know.
    pub fn commit(&self, source: &Snapshot) -> Result<Commit> {
        let mut definition = source.definition.clone();
        definition.protocol = definition.protocol.with(TABLE_MOVED);
        let record =
            serde_json::to_string(self).map_err(|e| error!(Internal, "Cannot encode a fence: {e}."))?;
        definition.metadata.configuration.set(PROPERTY, record);
        Ok(Commit { definition: Some(definition), ..self.own_commit(" START", source.root()) })
    }

    /// Version F + 1 at the destination. `fenced` is the definition that the fence left at the source.
    pub(crate) fn closing_commit(&self, fenced: &Definition, source: &Location) -> Commit {
        let mut metadata = fenced.metadata.clone();
        metadata.configuration.remove(PROPERTY);
        if self.timestamps_after {
            metadata.configuration.set(TIMESTAMPS, true);
        } else if metadata.configuration.is_true(TIMESTAMPS) {
            metadata.configuration.remove(TIMESTAMPS);
        }
        let definition = Definition { protocol: self.protocol_after.clone(), metadata };
        Commit { definition: Some(definition), ..self.own_commit("", source) }
    }

    fn own_commit(&self, suffix: &str, source: &Location) -> Commit {
        let mut commit = Commit::new(&format!("{}{suffix}", self.direction.operation()), &self.user);
        commit.parameter("source", source);
        commit.parameter("destination", &self.destination);
        commit.record(MOVE_ID, self.move_id.as_str());
        commit
    }

    pub(crate) fn moved_error(&self, from: &Location) -> Error {
        error!(
            TableMoved,
            "The table {} has moved from {from} to {}. Use its name in place of the old path.",
            self.table,
            self.destination
        )
    }
}

impl CommitInfo {
    pub fn move_id(&self) -> Option<&str> {
        self.text(MOVE_ID)
    }
}

/// How a live file must be spelled once its table has left `source`, if its present spelling would go wrong: an
/// absolute path into the old root would keep reading it, and one without a scheme would change store.
pub fn respell(add: &Add, source: &Location, destination: &Location) -> Result<Option<Add>> {
    let vector_path = add.deletion_vector.as_ref().map(|vector| vector.path()).transpose()?.flatten();
    if !add.path.is_absolute() && !vector_path.as_ref().is_some_and(LogPath::is_absolute) {
        return Ok(None);
    }
    let changes_store = |path: &LogPath| !path.has_scheme() && source.origin() != destination.origin();
    let mut respelled = add.clone();
    if add.path.is_absolute() {
        let file = source.resolve(&add.path)?;
        match file.below(source) {
            Some(name) => respelled.path = LogPath::relative(name),
            None if changes_store(&add.path) => respelled.path = LogPath::absolute(&file),
            None => {}
        }
    }
    if let (Some(vector), Some(path)) =
        (&mut respelled.deletion_vector, vector_path.filter(LogPath::is_absolute))
    {
        let file = source.resolve(&path)?;
        match file.below(source) {
            Some(name) => {
                *vector = vector.at_name(name).unwrap_or_else(|| vector.at_url(&destination.child(name)))
            }
            None if changes_store(&path) => *vector = vector.at_url(&file),
            None => {}
        }
    }
    Ok((respelled != *add).then_some(respelled))
}

impl Snapshot {
    /// The move that this version announces, if it is a fence.
    pub fn fence(&self) -> Result<Option<Fence>> {
        self.is_fence().then(|| Fence::read(self)).transpose()
    }
}
