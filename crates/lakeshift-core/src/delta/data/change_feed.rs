//! The change data feed: which files, and which of their rows, say what each version changed.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};

use crate::clock::Millis;
use crate::delta::log::action::{Cdc, Remove};
use crate::delta::schema::ColumnMapping;
use crate::delta::{Action, Add, CommitInfo, Definition, DeletionVector, Snapshot, Version};
use crate::error::{ErrorClass, Result, bail, error};

pub(crate) const CHANGE_DATA_FOLDER: &str = "_change_data";
pub const DELETE: &str = "delete";
pub const INSERT: &str = "insert";
pub(crate) const PREIMAGE: &str = "update_preimage";
pub(crate) const POSTIMAGE: &str = "update_postimage";

pub fn change_type_field() -> FieldRef {
    Arc::new(Field::new("_change_type", DataType::Utf8, true))
}

#[derive(Clone, Debug)]
pub struct ChangedFile {
    pub add: Add,
    /// If set, only those of the file's live rows changed that this vector deletes.
    pub within: Option<DeletionVector>,
    /// Unset for a file of change data, in which each row says.
    pub change_type: Option<&'static str>,
    pub version: Version,
    pub time: Millis,
}

#[derive(Default)]
struct Actions {
    info: CommitInfo,
    adds: Vec<Add>,
    removes: Vec<Remove>,
    cdcs: Vec<Cdc>,
    definition: Option<Definition>,
}

impl Snapshot {
    /// The changes of the versions from `first` to this one, all readable with this version's schema.
    pub async fn changes_since(&self, first: Version) -> Result<Vec<ChangedFile>> {
        let mut definition = self.at(first).await?.definition;
        let history = self.history(&self.log.list().await?, (self.version - first + 1) as usize).await?;
        let times: HashMap<_, _> = history.iter().map(|entry| (entry.version, entry.time)).collect();

        let mut commits: Vec<Actions> = (first..=self.version).map(|_| Actions::default()).collect();
        let mut running = definition.clone();
        let visit = |version: Version, action: &Action| {
            let commit = &mut commits[(version - first) as usize];
            match action {
                Action::CommitInfo(info) => commit.info = info.clone(),
                Action::Add(add) if add.data_change => commit.adds.push(add.clone()),
                Action::Remove(remove) if remove.data_change => commit.removes.push(remove.clone()),
                Action::Cdc(cdc) => commit.cdcs.push(cdc.clone()),
                Action::Protocol(protocol) => running.protocol = protocol.clone(),
                Action::MetaData(metadata) => running.metadata = metadata.clone(),
                _ => {}
            }
            if matches!(action, Action::Protocol(_) | Action::MetaData(_)) {
                commit.definition = Some(running.clone());
            }
            Ok(())
        };
        self.visit_commits((first..=self.version).collect(), visit).await?;

        let mut changes = Vec::new();
        for (version, mut commit) in (first..).zip(commits) {
            if let Some(new) = commit.definition.take() {
                // The rows that a commit removes have the schema from before it, unless its change data has them.
                if version > 0 && version == first && !commit.removes.is_empty() && commit.cdcs.is_empty() {
                    self.check_compatible(&self.at(version - 1).await?.definition, version)?;
                } else if version > first {
                    self.check_compatible(&definition, version)?;
                }
                definition = new;
            }
            if !definition.records_changes() {
                bail!(
                    MissingChangeData,
                    "The change data feed of {} was off at version {version}. Set delta.enableChangeDataFeed to \
                     true, and read from the version that does so.",
                    self.root()
                );
            }
            let time = times.get(&version).ok_or_else(|| {
                error!(TruncatedLog, "Version {version} is no longer in the log of {}.", self.root())
            })?;
            let file =
                |(add, within, change_type)| ChangedFile { add, within, change_type, version, time: *time };
            changes.extend(self.changed_files(version, commit).await?.into_iter().map(file));
        }
        Ok(changes)
    }

    async fn changed_files(
        &self,
        version: Version,
        Actions { info, adds, removes, cdcs, definition: _ }: Actions,
    ) -> Result<Vec<(Add, Option<DeletionVector>, Option<&'static str>)>> {
        if !cdcs.is_empty() || is_merge_without_effect(&info) {
            let file = |cdc: Cdc| (Add::new(cdc.path, cdc.partition_values, cdc.size), None, None);
            return Ok(cdcs.into_iter().map(file).collect());
        }
        let mut removed = HashMap::new();
        for old in self.removed_files(version, removes).await? {
            removed.insert(old.path.identity().into_owned(), old);
        }
        let mut files = Vec::new();
        for new in adds {
            // A file that stays, under another deletion vector, changes only the rows on which the two differ.
            let Some(old) = removed.remove(&*new.path.identity()) else {
                files.push((new, None, Some(INSERT)));
                continue;
            };
            let (hidden_before, hidden_now) = (old.deletion_vector.clone(), new.deletion_vector.clone());
            files.extend(hidden_now.map(|vector| (old, Some(vector), Some(DELETE))));
            files.extend(hidden_before.map(|vector| (new, Some(vector), Some(INSERT))));
        }
        files.extend(removed.into_values().map(|old| (old, None, Some(DELETE))));
        Ok(files)
    }

    /// An old writer's remove gives only the path, and then the add that it cancels has to be found.
    async fn removed_files(&self, version: Version, removes: Vec<Remove>) -> Result<Vec<Add>> {
        let (mut files, mut brief) = (Vec::new(), std::collections::HashSet::new());
        for remove in removes {
            let key = remove.key();
            match (remove.partition_values, remove.size) {
                (Some(values), Some(size @ 1..)) if remove.extended_file_metadata == Some(true) => {
                    let deletion_vector = remove.deletion_vector;
                    files.push(Add { deletion_vector, ..Add::new(remove.path, values, size) });
                }
                _ => _ = brief.insert(key),
            }
        }
        if !brief.is_empty() && version > 0 {
            let mut live = self.at(version - 1).await?.files();
            while let Some(adds) = live.next().await? {
                files.extend(adds.into_iter().filter(|add| brief.contains(&add.key())));
            }
        }
        Ok(files)
    }

    /// Files that were written under `earlier` must give their values under this version's schema.
    fn check_compatible(&self, earlier: &Definition, changed_at: Version) -> Result<()> {
        let (old, new) = (earlier.schema()?, self.definition.schema()?);
        let survives = |column: &crate::delta::Column| {
            new.columns.iter().any(|other| {
                other.physical.name() == column.physical.name()
                    && other.is_partition == column.is_partition
                    && holds_all_of(other.physical.data_type(), column.physical.data_type())
            })
        };
        if old.columns.iter().all(survives)
            && (old.mapping == ColumnMapping::Id) == (new.mapping == ColumnMapping::Id)
        {
            return Ok(());
        }
        Err(ErrorClass::IncompatibleChangeData.error(format_args!(
            "The rows from before version {changed_at} of {} do not fit the schema of version {}. Read the changes \
             on each side of the change of schema apart.",
            self.root(),
            self.version
        )))
    }
}

/// Whether every value of the type `old` is the same value in `new`, as after a new field or a widening.
pub(crate) fn holds_all_of(new: &DataType, old: &DataType) -> bool {
    use DataType::{
        Date32, Decimal128, Float32, Float64, Int8, Int16, Int32, Int64, List, Map, Null, Struct, Timestamp,
    };

    // The most digits before and after the point.
    let digits = |number: &DataType| match number {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((i16::from(*precision) - i16::from(*scale), *scale)),
        _ => None,
    };
    match (new, old) {
        (Struct(new), Struct(old)) => old.iter().all(|old| {
            new.find(old.name()).is_some_and(|(_, new)| holds_all_of(new.data_type(), old.data_type()))
        }),
        (List(new), List(old)) | (Map(new, _), Map(old, _)) => holds_all_of(new.data_type(), old.data_type()),
        (_, Null) | (Float64, Int8 | Int16 | Int32 | Float32) | (Timestamp(_, None), Date32) => true,
        _ if new.is_integer() && !old.is_integer() => false,
        _ => {
            new == old
                || digits(new).zip(digits(old)).is_some_and(|(new, old)| new.0 >= old.0 && new.1 >= old.1)
        }
    }
}

/// Spark's `MERGE` may rewrite files without changing a row, and then writes no change data.
fn is_merge_without_effect(info: &CommitInfo) -> bool {
    let metrics = info.entries("operationMetrics").unwrap_or_default();
    let is_zero =
        |name: &&str| metrics.iter().any(|(key, value)| key == name && value.as_deref() == Some("0"));
    info.text("operation") == Some("MERGE")
        && ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"].iter().all(is_zero)
}
