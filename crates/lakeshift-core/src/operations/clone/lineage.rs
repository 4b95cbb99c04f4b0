//! What a table was cloned from, and what was cloned from it.
//!
//! The catalog has a record, which is written after the commit and so may be missing or behind. The clone's own log
//! makes up for that for as long as it has the commit.

use std::collections::{BTreeMap, HashMap};

use super::placement::Namer;
use super::replica::paths::{Escapes, ReplicaPaths};
use crate::catalog::{CloneKind, CloneRecord, Holder, TableEntry, TableName, TableVersion};
use crate::copy::Tally;
use crate::delta::{Action, Definition, HistoryEntry, Snapshot, Version};
use crate::error::{ErrorClass, Result};
use crate::import::ParquetFolder;
use crate::operations::target;
use crate::retention::{Listed, holders};
use crate::storage::Location;
use crate::table::{Table, TableRef};
use crate::warehouse::Warehouse;

#[derive(Debug)]
pub struct CloneStatus {
    pub name: Option<TableName>,
    pub root: Location,
    pub dropped: bool,
    pub kind: CloneKind,
    /// Unknown for a table that got the source's files by way of another clone.
    pub source_version: Option<Version>,
    /// The source's files that the source no longer reads, and the clone keeps from deletion.
    pub held: Tally,
    /// If not, it holds the versions that it was cloned from.
    pub readable: bool,
}

pub(super) fn end(root: &Location, definition: &Definition, version: Version) -> TableVersion {
    TableVersion { root: root.clone(), id: definition.metadata.id.clone(), version }
}

/// The `CLONE` that last made or refreshed a table, whatever has been done to the table since.
pub(in crate::operations) struct Making {
    pub record: CloneRecord,
    /// What the source was called then, if the log still has the commit.
    pub source_name: Option<String>,
}

impl Warehouse {
    /// The catalog's record of a clone.
    pub(in crate::operations) async fn clone_record(&self, clone: &Snapshot) -> Result<Option<CloneRecord>> {
        let mut records = self.catalog.clones_by_id(&clone.definition.metadata.id).await?;
        if !records.is_empty() {
            let roots = self.catalog.occupancy(clone.root()).await?.roots;
            records.retain(|record| roots.contains(&record.clone.root));
        }
        Ok(records.into_iter().max_by_key(|record| record.clone.version))
    }

    pub async fn origin_of(&self, clone: &Snapshot) -> Result<Option<CloneRecord>> {
        let record = self.clone_record(clone).await?;
        let since = clone.log.list_from(record.as_ref().map_or(0, |record| record.clone.version + 1)).await?;
        let replaces = |entry: &&HistoryEntry| {
            let operation = entry.info.text("operation").unwrap_or_default();
            operation == "CLONE" || operation.contains("REPLACE TABLE")
        };
        Ok(match clone.history(&since, usize::MAX).await?.iter().rfind(replaces) {
            Some(entry) => self.told_by(clone, entry).await?,
            None => record,
        })
    }

    /// A `REPLACE` by the table's own clone does not count. It is a change like any other.
    pub(in crate::operations) async fn last_cloning(&self, clone: &Snapshot) -> Result<Option<Making>> {
        let mut record =
            self.clone_record(clone).await?.filter(|record| record.clone.version <= clone.version);
        if let Some(version) = record.as_ref().map(|record| record.clone.version)
            && clone.log.commit_info(version).await?.is_some_and(|info| info.is_promotion())
        {
            record = None;
        }
        let recorded = record.as_ref().map(|record| record.clone.version);
        // That record has the version of the DETACH.
        if let Some(record) = record.as_mut().filter(|record| record.kind == CloneKind::Detached) {
            record.clone.version = 0;
        }
        let since = clone.log.list_from(record.as_ref().map_or(0, |record| record.clone.version)).await?;
        let history = clone.history(&since, usize::MAX).await?;
        let mut clonings = history.iter().filter(|entry| entry.info.text("operation") == Some("CLONE"));
        let made = clonings.clone().rfind(|entry| !entry.info.is_promotion());
        // Each of two tables can be a clone of the other, and then one REPLACE is both a promotion and a refresh.
        let entry = made.and_then(|made| {
            clonings.rfind(|entry| entry.info.parameter("source") == made.info.parameter("source"))
        });
        match (entry, &mut record) {
            (Some(entry), Some(record)) if Some(entry.version) <= recorded => {
                record.clone.version = entry.version
            }
            (Some(entry), _) => record = self.told_by(clone, entry).await?,
            (None, _) => {}
        }
        Ok(record.map(|record| Making {
            record,
            source_name: entry.and_then(|entry| entry.info.parameter("source")),
        }))
    }

    /// Without an id, a table that was made after the clone may have taken the source's name or place.
    pub(in crate::operations) async fn is_source(
        &self,
        record: &CloneRecord,
        table: &Snapshot,
    ) -> Result<bool> {
        let metadata = &table.definition.metadata;
        let is_younger =
            metadata.created_time.zip(record.recorded_at).is_some_and(|(made, cloned)| made > cloned);
        Ok((record.source.id == metadata.id || (record.source.id.is_empty() && !is_younger))
            && self.catalog.occupancy(table.root()).await?.roots.contains(&record.source.root))
    }

    /// The newest version of a clone's source, unless that is gone.
    pub(in crate::operations) async fn source_of(&self, made: &Making) -> Result<Option<Table>> {
        let (record, name) =
            (&made.record, made.source_name.as_ref().filter(|name| !name.starts_with("delta.`")));
        let (root, there) = (&record.source.root, self.catalog.occupancy(&record.source.root).await?);
        let table = match (&there.table, name) {
            (Some(entry), _) => Some(Table::reopen(self, entry).await?),
            // After SET MANAGED COPY, the name means a copy with the same id, and the folder is left behind.
            (None, Some(name)) => {
                let Some(entry) = self.table_logged_as(name).await? else { return Ok(None) };
                let table = Table::reopen(self, &entry).await?;
                return Ok(
                    Some(table).filter(|table| table.snapshot.definition.metadata.id == record.source.id)
                );
            }
            (None, None) if there.has_dropped_table || there.is_fenced => None,
            (None, None) => Table::find(self, &TableRef::Path(root.clone())).await?,
        };
        match table {
            Some(table) if self.is_source(record, &table.snapshot).await? => Ok(Some(table)),
            _ => Ok(None),
        }
    }

    /// The source's id is left empty: a commit does not have it.
    async fn told_by(&self, clone: &Snapshot, entry: &HistoryEntry) -> Result<Option<CloneRecord>> {
        let text = |key: &str| entry.info.parameter(key);
        let Some(source) = text("source") else { return Ok(None) };
        let root = match source.strip_prefix("delta.`").and_then(|path| path.strip_suffix('`')) {
            Some(path) => Location::parse(&path.replace("``", "`")).ok(),
            None => self.table_logged_as(&source).await?.map(|table| table.location),
        };
        let version = text("sourceVersion").and_then(|version| version.parse().ok());
        Ok(root.zip(version).map(|(root, version)| CloneRecord {
            clone: end(clone.root(), &clone.definition, entry.version),
            source: TableVersion { root, id: String::new(), version },
            kind: if text("isShallow").as_deref() == Some("true") {
                CloneKind::Shallow
            } else {
                CloneKind::Deep
            },
            recorded_at: Some(entry.time),
        }))
    }

    /// Another engine may have put any text there, and PostgreSQL refuses some.
    async fn table_logged_as(&self, text: &str) -> Result<Option<TableEntry>> {
        match TableName::displayed_as(text).filter(|name| name.to_string() == text && !text.contains('\0')) {
            Some(name) => self.catalog.table(&name).await,
            None => Ok(None),
        }
    }
}

fn is_version_of(version: &TableVersion, table: &Snapshot) -> bool {
    version.id.is_empty() || version.id == table.definition.metadata.id
}

impl Warehouse {
    pub async fn clones_of(&self, source: &Snapshot) -> Result<Vec<CloneStatus>> {
        let roots = self.catalog.occupancy(source.root()).await?.roots;
        let is_of_source = |record: &CloneRecord| {
            roots.contains(&record.source.root) && is_version_of(&record.source, source)
        };

        let mut found: BTreeMap<Location, (Holder, Option<Tally>)> = BTreeMap::new();
        for root in &roots {
            for (holder, held) in self.held_back(source, root).await? {
                *found.entry(holder.root.clone()).or_insert((holder, None)).1.get_or_insert_default() += held;
            }
        }
        for record in self.catalog.clones_from(&roots).await?.into_iter().filter(is_of_source) {
            let there = self.catalog.occupancy(&record.clone.root).await?;
            let (entry, dropped) = (there.table.as_ref(), there.table.is_none() && there.has_dropped_table);
            let root = entry.map_or(&record.clone.root, |entry| &entry.location).clone();
            if !dropped {
                let holder = Holder { entry: entry.cloned(), ..Holder::at(root.clone()) };
                found.entry(root).or_insert((holder, None));
            }
        }

        let mut clones = Vec::new();
        for (root, (holder, held)) in found.into_iter().filter(|(root, _)| !roots.contains(root)) {
            let clone = holders::newest(self, &holder).await.ok();
            let origin = match &clone {
                Some(clone) => self.origin_of(clone).await?,
                // One that has neither a name nor a hold has simply been deleted.
                None if held.is_none() && holder.entry.is_none() => continue,
                None => self.catalog.clone_at(&root).await?,
            };
            let origin = origin.filter(is_of_source);
            if origin.is_some() || held.is_some() {
                let marked = holder.cloned_from.iter().rfind(|from| roots.contains(&from.root));
                let marked = marked.map(|from| from.last);
                clones.push(CloneStatus {
                    kind: origin.as_ref().map_or(CloneKind::Shallow, |origin| origin.kind),
                    source_version: origin.map(|origin| origin.source.version).or(marked),
                    name: holder.entry.map(|entry| entry.name),
                    root,
                    dropped: holder.dropped_at.is_some(),
                    held: held.unwrap_or_default(),
                    readable: clone.is_some(),
                });
            }
        }
        clones.sort_by(|a, b| (a.name.is_none(), &a.name).cmp(&(b.name.is_none(), &b.name)));
        Ok(clones)
    }

    /// The clone stands without its record, so a failure is only logged.
    pub(super) async fn record_lineage(&self, clone: TableVersion, source: TableVersion, kind: CloneKind) {
        let record = CloneRecord { clone, source, kind, recorded_at: Some(self.now()) };
        if let Err(error) = self.catalog.record_clone(&record).await {
            tracing::warn!("SHOW CLONES may not list {}: {error}", record.clone.root);
        }
    }

    /// Each table that retains a file below `root`, with those of its files that `source` itself no longer reads.
    async fn held_back(&self, source: &Snapshot, root: &Location) -> Result<Vec<(Holder, Tally)>> {
        let (holders, mut found) = (holders::of(self, root).await?, Vec::new());
        if holders.is_empty() {
            return Ok(found);
        }
        let all = Listed::take(self, root, Some(source)).await?.candidates(|_, _| true);
        let mut unread = all.clone();
        unread.spare_live(source).await?;
        for holder in holders {
            if holders::has_lapsed(self, &holder).await {
                continue;
            }
            let mut free = all.clone();
            let unreadable = free.spare_holder(self, &holder, self.now()).await?;
            if unreadable.is_some() || all.tally_beyond(&free).files > 0 {
                found.push((holder, unread.tally_beyond(&free)));
            }
        }
        Ok(found)
    }
}

/// For each file that a clone got as a copy, the file that it was copied from. Not all of them need still exist.
pub async fn originals(warehouse: &Warehouse, clone: &Snapshot) -> Result<HashMap<Location, Location>> {
    let mut originals = HashMap::new();
    let Some(CloneRecord { clone: made, source, kind, .. }) = warehouse.origin_of(clone).await? else {
        return Ok(originals);
    };
    if source.id == ParquetFolder::id(&source.root) && kind != CloneKind::Detached {
        let namer = Namer { root: &source.root, id: &source.id };
        let files = ParquetFolder::files(&warehouse.storage, &source.root).await.unwrap_or_default();
        let pair = |file: crate::storage::FileInfo| {
            (clone.root().child(&namer.data_file(&file.location, file.size, file.modified)), file.location)
        };
        return Ok(files.into_iter().map(pair).collect());
    }
    let (table, version) = match kind {
        CloneKind::Shallow => return Ok(originals),
        CloneKind::Detached => (clone.clone(), made.version.saturating_sub(1)),
        CloneKind::Deep | CloneKind::Replica => {
            let table = match &warehouse.catalog.occupancy(&source.root).await?.table {
                Some(entry) => Table::reopen(warehouse, entry).await.map(Some),
                None => Table::find(warehouse, &TableRef::Path(source.root.clone())).await,
            };
            match table {
                Ok(Some(table)) if is_version_of(&source, &table.snapshot) => {
                    (table.snapshot, source.version)
                }
                Err(error) if error.class() == ErrorClass::Storage => return Err(error),
                _ => return Ok(originals),
            }
        }
    };
    // If that version has left the log, the newest has whichever of its files are still live.
    let table = table.at(version).await.unwrap_or(table);
    let namer = Namer { root: table.root(), id: &table.definition.metadata.id };
    let keeps_names =
        kind == CloneKind::Deep && target::origin(&clone.log).await?.as_deref() == Some(namer.id);
    let paths = ReplicaPaths { source: &table.log, replica: clone.root(), escapes: Escapes::Hadoop };
    let mut files = table.files();
    while let Some(adds) = files.next().await? {
        for add in adds {
            if kind == CloneKind::Replica {
                let (jobs, _) = paths.action(&mut Action::Add(add))?;
                originals.extend(jobs.into_iter().map(|job| (job.to, job.from)));
                continue;
            }
            let data = table.root().resolve(&add.path)?;
            let vector =
                add.deletion_vector.as_ref().map(|vector| vector.file(table.root())).transpose()?.flatten();
            let vector = vector.map(|file| (namer.vector_file(&file), file));
            let derived = namer.data_file(&data, add.size, add.modification_time);
            for (derived, file) in vector.into_iter().chain([(derived, data)]) {
                let names =
                    namer.own_name(&file).filter(|_| keeps_names).into_iter().chain([derived.as_str()]);
                originals.extend(names.map(|name| (clone.root().child(name), file.clone())));
            }
        }
    }
    Ok(originals)
}
