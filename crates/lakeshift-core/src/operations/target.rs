//! Where a `CREATE` or `REPLACE` writes, and how a new table gets its name.
//!
//! A new table is files, then version 0, then a row in the catalog. After a crash at any point no name leads to a
//! half-made table, and the same statement finds its earlier work through the reservation.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::dry_run::Decision;
use crate::catalog::{Reservation, TableEntry, TableKind, TableName};
use crate::delta::log::checkpoint;
use crate::delta::{Commit, Definition, Log, Snapshot};
use crate::error::{Error, ErrorClass, Result, bail, error};
use crate::storage::{Location, Spool};
use crate::table::{Table, TableRef, ownership, uniform};
use crate::warehouse::Warehouse;

const RESERVATION_KEY: &str = "lakeshiftReservationId";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateMode {
    Create,
    IfNotExists,
    Replace,
    CreateOrReplace,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub table: TableRef,
    pub location: Option<Location>,
    pub mode: CreateMode,
    /// The table that had the name when the statement was planned. A `REPLACE` keeps to it.
    pub resolved: Option<TableEntry>,
}

pub(super) enum Destination {
    Existing(Box<Table>),
    /// The table that an interrupted run of the statement had committed, which has now got its name.
    Recovered(Box<Table>),
    New(Box<NewTable>),
}

pub(super) struct NewTable {
    pub log: Log,
    target: Target,
    reservation: Option<Reservation>,
}

/// Marks a folder as one that we are making a table in, and says whose file names the table uses.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Origin {
    source_table_id: Option<String>,
    /// Where that table was. Upkeep deletes an abandoned copy only if its original is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source_root: Option<Location>,
}

impl Target {
    pub fn new(table: TableRef, mode: CreateMode) -> Self {
        Self { table, location: None, mode, resolved: None }
    }

    /// The table that is there already, if the mode allows for one.
    pub(super) async fn existing(&self, warehouse: &Warehouse) -> Result<Option<Table>> {
        let found = self.find(warehouse).await.map_err(|error| match (error.class(), &self.table) {
            (
                ErrorClass::MissingDeltaTable
                | ErrorClass::DamagedLog
                | ErrorClass::FileNotFound
                | ErrorClass::TruncatedLog,
                TableRef::Name(name),
            ) => error.note(format_args!(
                "If {name} is lost for good, drop it first, and CREATE OR REPLACE makes it anew."
            )),
            _ => error,
        });
        let Some(table) = found? else {
            if self.mode == CreateMode::Replace {
                bail!(
                    CannotReplaceMissingTable,
                    "There is no table {} to replace. Use CREATE OR REPLACE to allow that.",
                    self.table
                );
            }
            return Ok(None);
        };
        let root = table.snapshot.root();
        match (self.mode, &self.location) {
            (CreateMode::Create, _) => Err(self.already_exists()),
            (CreateMode::Replace | CreateMode::CreateOrReplace, Some(location)) if location != root => bail!(
                InvalidLocation,
                "{table} is at {root}, and REPLACE cannot move it to {location}. For a table there, choose another name."
            ),
            _ => Ok(Some(table)),
        }
    }

    async fn find(&self, warehouse: &Warehouse) -> Result<Option<Table>> {
        let replaces = matches!(self.mode, CreateMode::Replace | CreateMode::CreateOrReplace);
        let Some(resolved) = self.resolved.as_ref().filter(|_| replaces) else {
            return Table::find(warehouse, &self.table).await;
        };
        match warehouse.catalog.table_by_id(&resolved.id).await? {
            Some(entry) => Table::read(warehouse, entry).await.map(Some),
            None if warehouse.catalog.table(&resolved.name).await?.is_none() => Ok(None),
            None => bail!(
                CannotReplaceMissingTable,
                "{} was dropped while the statement ran, and another table has its name now. Nothing was changed.",
                resolved.name
            ),
        }
    }

    /// Reserves the place to write to. It is `None` if `IF NOT EXISTS` found a table.
    ///
    /// `source_id` tells this statement's unfinished tries from those of another with the same target.
    pub(super) async fn reserve(
        &self,
        warehouse: &Warehouse,
        source_id: &str,
    ) -> Result<Option<Destination>> {
        self.destination(warehouse, source_id, true).await
    }

    /// Unless it `writes`, it reserves and publishes nothing.
    pub(super) async fn destination(
        &self,
        warehouse: &Warehouse,
        source_id: &str,
        writes: bool,
    ) -> Result<Option<Destination>> {
        if let Some(table) = self.existing(warehouse).await? {
            return Ok(self.replacing(table));
        }
        if let Some(location) = self.explicit_location()
            && let Err(refusal) = warehouse.catalog.check_external(location).await
        {
            // The table in the way may be this very one, which a rival has named since the first look.
            return self.existing(warehouse).await?.map(|table| self.replacing(table)).ok_or(refusal);
        }
        let (root, reservation) = match &self.table {
            TableRef::Path(root) => (root.clone(), None),
            TableRef::Name(name) => {
                let (catalog, location) = (&warehouse.catalog, self.location.as_ref());
                Box::pin(warehouse.check_new_entry(name, location)).await?;
                let reservation = match writes {
                    true => catalog.reserve(name, source_id, location, warehouse.now()).await?,
                    false => catalog.plan_reservation(name, source_id, location).await?,
                };
                (reservation.location.clone(), Some(reservation))
            }
        };
        let new = NewTable { log: warehouse.log(&root), target: self.clone(), reservation };
        if !warehouse.storage.has_files(&root).await? {
            return Ok(Some(Destination::New(new.into())));
        }
        match Snapshot::latest(&new.log).await? {
            Some(snapshot) => new.over(warehouse, Table::at_path(snapshot)?, writes).await,
            None if self.explicit_location().is_none()
                || warehouse.storage.head(&new.log.origin_file()).await?.is_some() =>
            {
                Ok(Some(Destination::New(new.into())))
            }
            None => bail!(
                NonEmptyLocation,
                "{root} holds files that are not a Delta table. Choose an empty location."
            ),
        }
    }

    fn replacing(&self, table: Table) -> Option<Destination> {
        (self.mode != CreateMode::IfNotExists).then(|| Destination::Existing(table.into()))
    }

    pub(super) fn explicit_location(&self) -> Option<&Location> {
        match &self.table {
            TableRef::Path(root) => Some(root),
            TableRef::Name(_) => self.location.as_ref(),
        }
    }

    fn already_exists(&self) -> Error {
        match &self.table {
            TableRef::Name(name) => name.already_exists(),
            TableRef::Path(root) => error!(
                TableAlreadyExists,
                "There is a Delta table at {root} already. Use CREATE OR REPLACE or IF NOT EXISTS."
            ),
        }
    }

    /// Publishes the table at `root`, unless it has its name or is to have none.
    pub(super) async fn name_if_new(
        &self,
        warehouse: &Warehouse,
        entry: Option<&TableEntry>,
        root: &Location,
    ) -> Result<()> {
        match (&self.table, entry) {
            (TableRef::Name(name), None) => self.publish(warehouse, name, root).await.map(drop),
            _ => Ok(()),
        }
    }

    async fn publish(&self, warehouse: &Warehouse, name: &TableName, root: &Location) -> Result<TableEntry> {
        let kind = if self.location.is_some() { TableKind::External } else { TableKind::Managed };
        let entry = warehouse.new_table_entry(name, kind, root);
        warehouse.publish(&entry, None).await.map(|()| entry)
    }

    /// `IF NOT EXISTS` also holds against a rival that got there while the statement ran.
    pub(super) fn tolerate<T>(&self, result: Result<Option<T>>) -> Result<Option<T>> {
        let exists = result.as_ref().is_err_and(|error| error.class() == ErrorClass::TableAlreadyExists);
        if exists && self.mode == CreateMode::IfNotExists { Ok(None) } else { result }
    }
}

impl Destination {
    /// The table that the statement replaces.
    pub fn table(&self) -> Option<&Table> {
        match self {
            Self::Existing(table) | Self::Recovered(table) => Some(table),
            Self::New(_) => None,
        }
    }

    pub fn log(&self) -> &Log {
        match self {
            Self::Existing(table) | Self::Recovered(table) => &table.snapshot.log,
            Self::New(new) => &new.log,
        }
    }

    pub fn describe(&self, decision: &mut Decision) {
        match self {
            Self::New(new) if let (Some(managed), None) = (&new.reservation, &new.target.location) => {
                decision.goes_to_managed(managed)
            }
            _ => decision.destination = Some(self.log().root.to_string()),
        }
    }
}

impl NewTable {
    /// A folder whose table is to get its name in some other way.
    pub fn nameless(log: Log) -> Self {
        let target = Target::new(TableRef::Path(log.root.clone()), CreateMode::Create);
        Self { log, target, reservation: None }
    }

    /// For a table whose commits are copies, and cannot say whose they are. A rerun then gets this destination again.
    pub async fn mark(&self, warehouse: &Warehouse) -> Result<()> {
        ownership::claim(warehouse, &self.log.root).await?;
        match &self.reservation {
            Some(reservation) => self.log.storage.put(&self.marker(reservation), &Spool::default()).await,
            None => Ok(()),
        }
    }

    fn marker(&self, reservation: &Reservation) -> Location {
        self.log.own_file(&format!("reservation-{}", reservation.id))
    }

    /// Decides about a table that is at the location but has no name.
    async fn over(self, warehouse: &Warehouse, table: Table, writes: bool) -> Result<Option<Destination>> {
        let (TableRef::Name(name), Some(reservation)) = (&self.target.table, &self.reservation) else {
            return Err(self.target.already_exists());
        };
        let info = if table.snapshot.version == 0 { self.log.commit_info(0).await? } else { None };
        let ours = info.is_some_and(|info| info.text(RESERVATION_KEY) == Some(&reservation.id));
        // A rival may have made the table, and named it, since this statement looked.
        if !ours && let Some(table) = self.target.existing(warehouse).await? {
            return Ok(self.target.replacing(table));
        }
        if !ours
            && reservation.is_resumed
            && warehouse.storage.head(&self.marker(reservation)).await?.is_some()
        {
            return Ok(Some(Destination::New(self.into())));
        }
        if !ours && self.target.mode != CreateMode::CreateOrReplace {
            bail!(
                NonEmptyLocation,
                "There is a Delta table at {} already. Register it with CREATE TABLE … USING DELTA LOCATION, \
                 overwrite it with CREATE OR REPLACE, or choose an empty location.",
                self.log.root
            );
        }
        if !ours || !writes {
            return Ok(Some(Destination::Existing(table.into())));
        }
        if table.snapshot.definition.publishes_iceberg() {
            uniform::follow_commit(warehouse, async { Ok(table.snapshot.clone()) }).await;
        }
        let entry = self.target.publish(warehouse, name, &self.log.root).await?;
        Ok(Some(Destination::Recovered(Table::new(Some(entry), table.snapshot).into())))
    }

    /// Marks the folder before any data file goes there, so that a rerun may use it although it is not empty. The files
    /// are copies of those at `source_root`, if that is given.
    pub async fn claim(&self, source_table_id: Option<&str>, source_root: Option<&Location>) -> Result<()> {
        let mut content = Spool::default();
        let origin =
            Origin { source_table_id: source_table_id.map(str::to_owned), source_root: source_root.cloned() };
        content.push_json_line(&origin)?;
        self.log.storage.create(&self.log.origin_file(), &content, None).await.map(drop)
    }

    /// Takes back the claim of a statement that has deleted its files. It is only litter, so this may fail.
    pub async fn abandon(&self) {
        if matches!(origin(&self.log).await, Ok(None)) {
            _ = self.log.storage.delete_and_prune(vec![self.log.origin_file()], &self.log.root).await;
        }
    }

    pub async fn commit(&self, warehouse: &Warehouse, commit: &mut Commit) -> Result<()> {
        if let Some(reservation) = &self.reservation {
            commit.record(RESERVATION_KEY, reservation.id.as_str());
        }
        ownership::claim(warehouse, &self.log.root).await?;
        if !commit.try_first(&self.log, warehouse.now()).await? {
            return Err(self.target.already_exists());
        }
        if commit.definition.as_ref().is_some_and(Definition::publishes_iceberg) {
            uniform::follow_commit(warehouse, Snapshot::require(&self.log)).await;
        }
        Ok(())
    }

    pub async fn publish(&self, warehouse: &Warehouse) -> Result<()> {
        self.target.name_if_new(warehouse, None, &self.log.root).await
    }

    /// `begun` has the commit's files already. The commit stands without a checkpoint, so a failure is only logged.
    pub async fn checkpoint(&self, warehouse: &Warehouse, begun: Option<checkpoint::Builder>) {
        let written = async {
            let first = Snapshot::load(&self.log, &self.log.list().await?, 0).await?;
            match begun {
                Some(begun) => begun.finish(&self.log, &first).await,
                None => checkpoint::write(&first, warehouse.now()).await,
            }
        };
        if let Err(error) = written.await {
            tracing::warn!("no checkpoint was written for {}: {error}", self.target.table);
        }
    }
}

/// A folder of our own choice, with whatever table an earlier run has made there.
pub(super) async fn unnamed_destination(warehouse: &Warehouse, folder: &Location) -> Result<Destination> {
    Ok(match Snapshot::latest(&warehouse.log(folder)).await? {
        Some(snapshot) => Destination::Existing(Table::at_path(snapshot)?.into()),
        None => Destination::New(NewTable::nameless(warehouse.log(folder)).into()),
    })
}

/// The id of the table whose files keep their own names when they are copied to this one.
pub(super) async fn origin(log: &Log) -> Result<Option<String>> {
    Ok(read_origin(log).await?.and_then(|origin| origin.source_table_id))
}

/// Where the first deep clone to this folder took its files from.
pub(super) async fn copied_from(log: &Log) -> Result<Option<Location>> {
    Ok(read_origin(log).await?.and_then(|origin| origin.source_root))
}

async fn read_origin(log: &Log) -> Result<Option<Origin>> {
    let content = log.storage.read(&log.origin_file()).await?;
    Ok(content.and_then(|content| serde_json::from_slice(&content).ok()))
}

impl Warehouse {
    pub(super) fn new_table_entry(&self, name: &TableName, kind: TableKind, root: &Location) -> TableEntry {
        TableEntry {
            id: Uuid::new_v4().to_string(),
            name: name.clone(),
            kind,
            location: root.clone(),
            owner: self.user.clone(),
            created_at: self.now(),
        }
    }
}
