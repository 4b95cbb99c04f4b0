//! A clone with its source, and the base from which their changes are counted.
//!
//! The base is a version of the clone: the one that was cloned or refreshed, or a later one that has been promoted. The
//! source's own log says which was promoted, so that is known exactly if the commit was made.

use std::collections::HashSet;

use crate::catalog::{CloneKind, CloneRecord, literal, quote};
use crate::delta::schema::{DataType, types_in};
use crate::delta::{HistoryEntry, Snapshot, TableSchema, Version};
use crate::error::{Error, ErrorClass, Result, bail, error};
use crate::operations::clone::lineage::Making;
use crate::operations::diff::Files;
use crate::table::Table;
use crate::warehouse::Warehouse;

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub clone: Table,
    pub source: Table,
    /// Absent if it was a promotion that made the source.
    pub(super) made: Option<CloneRecord>,
}

/// What a merge compares.
pub(super) struct Versions {
    pub base: Snapshot,
    pub clone: Snapshot,
    pub source: Snapshot,
    /// The source's version that was cloned, unless its log has lost that. It shows what the clone alone was given.
    pub original: Option<Snapshot>,
    /// The clone's version whose promotion a `RESTORE` has undone.
    pub undone: Option<Snapshot>,
}

impl Warehouse {
    pub async fn branch(&self, clone: Table) -> Result<Branch> {
        let made = self.last_cloning(&clone.snapshot).await?;
        let Some(made) = made.filter(|made| made.record.source.root != *clone.snapshot.root()) else {
            bail!(
                InvalidArgument,
                "{clone} is no clone of another Delta table, so it has no source to be promoted to. For a new table in \
                 a cloned schema, use ALTER SCHEMA … PROMOTE."
            );
        };
        match source_of(self, &clone.snapshot, &made).await? {
            Some(source) => Branch::new(clone, source, Some(made.record)),
            None => bail!(
                TableNotFound,
                "{clone} was cloned from {}, and no such Delta table is there now. If it was dropped, UNDROP it first. \
                 A clone of Parquet files or of an Iceberg table cannot be promoted.",
                made.record.source.root
            ),
        }
    }
}

/// Without a record in the catalog, the source's name may be one of another catalog. Only the files then show that a table
/// is the one that was cloned.
pub(super) async fn source_of(
    warehouse: &Warehouse,
    clone: &Snapshot,
    made: &Making,
) -> Result<Option<Table>> {
    let (source, record) = (warehouse.source_of(made).await?, &made.record);
    let Some(table) = source.as_ref().map(|table| &table.snapshot).filter(|_| record.source.id.is_empty())
    else {
        return Ok(source);
    };
    if record.source.version > table.version {
        return Ok(None);
    }
    let versions = [table.at(record.source.version).await?, clone.at(record.clone.version).await?];
    let files = Files::of(&warehouse.catalog, versions.each_ref()).await?;
    Ok(source.filter(|_| files.own.iter().all(Vec::is_empty)))
}

impl Branch {
    pub(super) fn new(clone: Table, source: Table, made: Option<CloneRecord>) -> Result<Self> {
        let is_replica = made.as_ref().is_some_and(|made| made.kind == CloneKind::Replica);
        if is_replica || clone.snapshot.definition.metadata.id == source.snapshot.definition.metadata.id {
            bail!(
                Unsupported,
                "{clone} is a replica, and cannot be promoted. To give {source} its commits, fail back with \
                 CREATE OR REPLACE TABLE … WITH HISTORY."
            );
        }
        Ok(Self { clone, source, made })
    }

    pub(super) async fn versions(&self, warehouse: &Warehouse) -> Result<Versions> {
        let (clone, source) = (self.clone.snapshot.clone(), self.source.snapshot.clone());
        let made = self.made.as_ref().map(|made| made.clone.version);
        // A rival may have promoted a later version.
        let base = made.max(self.promoted(warehouse).await?).unwrap_or(0).min(clone.version);
        let base = clone.at(base).await.map_err(|error| self.explain_loss(error, base))?;
        if clone.was_promoted_to_since(&base) {
            Box::pin(self.refuse_circle(warehouse, &base)).await?;
        }
        let if_kept = async |table: &Snapshot, version: Option<Version>| match version {
            None => Ok(None),
            Some(version) => match table.at(version).await {
                Err(error)
                    if matches!(error.class(), ErrorClass::TruncatedLog | ErrorClass::VersionNotFound) =>
                {
                    Ok(None)
                }
                found => found.map(Some),
            },
        };
        let original = if_kept(&source, self.made.as_ref().map(|made| made.source.version)).await?;
        let undone =
            if_kept(&clone, source.last_promotion(&clone).filter(|last| *last > base.version)).await?;
        Ok(Versions { base, clone, source, original, undone })
    }

    /// The source may itself descend from the clone. Rows that were promoted along that line would come back to it.
    async fn refuse_circle(&self, warehouse: &Warehouse, base: &Snapshot) -> Result<()> {
        let Self { clone, source, .. } = self;
        let parent_of = async |table: &Table| match warehouse.last_cloning(&table.snapshot).await? {
            Some(made) => warehouse.source_of(&made).await,
            None => Ok(None),
        };
        let (mut table, mut seen) = (source.clone(), HashSet::new());
        while seen.insert(table.snapshot.root().clone()) {
            if clone.snapshot.last_promotion(&table.snapshot) != base.last_promotion(&table.snapshot) {
                bail!(
                    PromoteConflict,
                    "{source} descends from its own clone {clone}, to which {table} has been promoted, so it could get \
                     those changes twice. Nothing was changed. Clone {source} again, and repeat the change."
                );
            }
            table = match parent_of(&table).await {
                Ok(Some(parent)) if parent.snapshot.root() != clone.snapshot.root() => parent,
                Err(error) if error.is_retryable() => return Err(error),
                // A source may outlive the table that it was cloned from, or the right to read that.
                _ => break,
            };
        }
        Ok(())
    }

    /// The clone's last version that the source was given, and that no `RESTORE` has taken away.
    async fn promoted(&self, warehouse: &Warehouse) -> Result<Option<Version>> {
        let (clone, source) = (&self.clone.snapshot, &self.source.snapshot);
        // The source may have been replaced by the clone, with a commit that does not say so.
        let record = warehouse.clone_record(source).await?;
        let replaced = record.as_ref().filter(|record| record.source.id == clone.definition.metadata.id);
        let given = |then: &Snapshot| {
            let replaced = replaced.filter(|record| record.clone.version <= then.version);
            then.last_promotion(clone).max(replaced.map(|record| record.source.version))
        };
        if given(source) <= self.made.as_ref().map(|made| made.clone.version) {
            return Ok(None);
        }
        let since =
            source.log.list_from(self.made.as_ref().map_or(0, |made| made.source.version + 1)).await?;
        let mut then = source.clone();
        for HistoryEntry { version, info, time: _ } in source.history(&since, usize::MAX).await?.iter().rev()
        {
            if *version > then.version {
                continue;
            }
            let gives =
                info.promotes(clone) || replaced.is_some_and(|record| record.clone.version == *version);
            if gives || given(&then).is_none() {
                break;
            }
            match (info.text("operation"), info.parameter("version").and_then(|text| text.parse().ok())) {
                (Some("RESTORE"), Some(restored)) => then = source.at(restored).await?,
                (Some(operation @ ("RESTORE" | "CLONE")), _) => bail!(
                    PromoteConflict,
                    "Version {version} of {0} is a {operation}, which may or may not have undone the last promotion of {1}. \
                     Nothing was changed. RESTORE {0} to a version, by its number, or clone it again and repeat the change.",
                    self.source,
                    self.clone
                ),
                _ => {}
            }
        }
        Ok(given(&then))
    }

    /// Adds the way on, to an error of a merge.
    pub(super) fn explain(&self, error: Error, versions: &Versions) -> Error {
        let (Self { clone, source, .. }, base) = (self, versions.base.version);
        match error.class() {
            ErrorClass::PromoteConflict => error.note(format_args!(
                "Nothing was changed. Compare {clone} and {source} with {clone} VERSION AS OF {base}, using DIFF TABLE. \
                 Then undo the change on one side, or clone {source} again and repeat the change."
            )),
            ErrorClass::CheckViolated | ErrorClass::NotNullViolated => error.note(format_args!(
                "Only one of {clone} and {source} has that rule, and the other has the row. Change it there first."
            )),
            _ => self.explain_loss(error, base),
        }
    }

    fn explain_loss(&self, error: Error, base: Version) -> Error {
        let Self { clone, source, .. } = self;
        match error.class() {
            ErrorClass::TruncatedLog | ErrorClass::FileNotFound => error.note(format_args!(
                "PROMOTE needs version {base} of {clone}, to tell its changes from those of {source}. Without that, \
                 compare the two with table_diff, and apply what you want with MERGE."
            )),
            _ => error,
        }
    }

    pub(super) fn refuse_conflicts(&self, rows: u64, versions: &Versions) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let (Self { clone, source, .. }, base) =
            (self, literal(&format!("{} VERSION AS OF {}", self.clone, versions.base.version)));
        let [ours, theirs] = [&versions.clone, &versions.source].map(|side| side.definition.schema());
        let [ours, theirs] = common_columns([&ours?, &theirs?]);
        let gone = |table: &Table, columns: &str| {
            let table = literal(&table.to_string());
            format!("SELECT {columns} FROM table_diff({base}, {table}) WHERE _change_type = 'delete'")
        };
        Err(error!(
            PromoteConflict,
            "{clone} and {source} have both changed {}. This lists them: {} INTERSECT {}.",
            if rows == 1 { "one row".into() } else { format!("{rows} rows") },
            gone(clone, &ours),
            gone(source, &theirs)
        ))
    }
}

/// The columns that both sides have and `INTERSECT` can compare, by each side's names.
fn common_columns(sides: [&TableSchema; 2]) -> [String; 2] {
    let pairs = sides[0].columns.iter().filter_map(|ours| {
        let theirs = sides[1].columns.iter().find(|theirs| theirs.physical.name() == ours.physical.name())?;
        let has_order = |part: &&DataType| !matches!(part, DataType::Map(_) | DataType::Variant(_));
        let is_comparable = types_in(&ours.field.data_type).iter().all(has_order)
            && (ours.field.data_type == theirs.field.data_type || !ours.logical.data_type().is_nested());
        is_comparable.then(|| [ours, theirs].map(|column| quote(column.name())))
    });
    let pairs = Vec::from_iter(pairs);
    [0, 1].map(|side| {
        let names = Vec::from_iter(pairs.iter().map(|pair| pair[side].clone()));
        let is_all = sides
            .iter()
            .all(|side| side.columns.iter().map(|column| quote(column.name())).eq(names.iter().cloned()));
        if is_all || names.is_empty() { "*".to_owned() } else { names.join(", ") }
    })
}
