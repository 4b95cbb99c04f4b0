//! Respelling: gives live files the paths that Spark needs, in a commit that changes no row.
//!
//! Spark and delta-kernel replay a log by the text of its paths. So a live file changes its spelling only here, where
//! the old one is removed with care. Every other statement keeps a live file's spelling, by way of [`Spellings`].

use std::collections::{HashMap, HashSet};

use crate::delta::{Access, Action, Add, Commit, Snapshot, is_data_name};
use crate::error::Result;
use crate::storage::{Digest, Location, LogPath};
use crate::table::{Reads, Table};
use crate::warehouse::Warehouse;

pub(super) const OPERATION: &str = "RESPELL";

/// By default, Spark reads a commit of up to this many bytes in one piece, and so in its order.
const READ_IN_ORDER: u64 = 4 << 20;

impl Warehouse {
    /// Returns the number of files. With none, it commits nothing.
    pub async fn respell(&self, table: Table) -> Result<u64> {
        run(self, table, None).await
    }
}

/// Whether Spark's `VACUUM` or its DML would fail to recognise this live file of the table.
pub fn is_misspelt(add: &Add, table: &Snapshot) -> bool {
    respelled_path(&add.path, table).is_some()
}

/// Whether the newest commit was copied from a source. A commit of its own would end a replica.
pub async fn is_replica(table: &Snapshot) -> Result<bool> {
    Ok(table.log.replicated_through(&table.definition.metadata.id).await? >= Some(table.version))
}

/// The files below `source` also take its scheme, if that was typed as `s3a:` or the like.
pub(super) async fn run(warehouse: &Warehouse, mut table: Table, source: Option<&Location>) -> Result<u64> {
    let read = table.snapshot.clone();
    let direct = |add: &Add| in_scheme_of(source, add, read.root()).or_else(|| respelled(add, &read));
    let mut plan = Plan::new(warehouse, &table.snapshot, direct).await?;
    if plan.files.is_empty() || is_replica(&table.snapshot).await? {
        return Ok(0);
    }
    table.check(Access::Commit)?;
    let count = plan.files.len() as u64;
    // Spark hashes `file:///x` and `file:/x` as two paths, but where they meet it takes them for one, and drops the file
    // if the remove comes second. So a commit that it may read out of order goes by way of a third spelling.
    if plan.has_urls && plan.commit.files.lines().len() > READ_IN_ORDER {
        let detour = |add: &Add| {
            let new = direct(add).filter(|new| new.path.is_absolute())?;
            Some(Add { path: new.path.disguised(), ..new })
        };
        let before = Plan::new(warehouse, &table.snapshot, detour).await?.commit(warehouse, table).await?;
        table = before.committed().await?;
        plan = Plan::new(warehouse, &table.snapshot, direct).await?;
    }
    plan.commit(warehouse, table).await.map(|_| count)
}

struct Plan {
    commit: Commit,
    files: HashSet<Digest>,
    has_urls: bool,
}

impl Plan {
    async fn new(
        warehouse: &Warehouse,
        table: &Snapshot,
        change: impl Fn(&Add) -> Option<Add>,
    ) -> Result<Self> {
        let mut plan =
            Self { commit: warehouse.new_commit(OPERATION), files: HashSet::new(), has_urls: false };
        let mut files = table.files();
        while let Some(adds) = files.next().await? {
            for add in adds {
                let Some(mut new) = change(&add) else { continue };
                if table.definition.counts_rows() {
                    new.count_rows(&table.log).await?;
                }
                plan.has_urls |= new.path.is_absolute();
                plan.files.insert(add.key());
                plan.commit.files.push(&Action::Remove(add.remove_spelling(&new.path)))?;
                plan.commit.files.push_add(&Add { data_change: false, ..new })?;
            }
        }
        plan.commit.metric("numRespelledFiles", plan.files.len() as u64);
        Ok(plan)
    }

    /// A rival may append, but not remove one of these files or add it again.
    async fn commit(self, warehouse: &Warehouse, table: Table) -> Result<Table> {
        let respelled = self.files.clone();
        let could_match = Box::new(move |add: &Add| Ok(respelled.contains(&add.key())));
        Box::pin(table.commit(warehouse, self.commit, &Reads::Some { files: self.files, could_match })).await
    }
}

/// The same file as Spark needs it, if it is misspelt.
pub(super) fn respelled(add: &Add, table: &Snapshot) -> Option<Add> {
    let mut new = Add { path: respelled_path(&add.path, table)?, ..add.clone() };
    if let Some(vector) = &mut new.deletion_vector
        && let Some(file) = vector.url()
    {
        *vector = vector.at_url(&file);
    }
    Some(new)
}

fn respelled_path(path: &LogPath, table: &Snapshot) -> Option<LogPath> {
    let (respelled, root) = (path.respelled()?, table.root());
    // Only DML with deletion vectors minds `file:///x`. Elsewhere it stays, since Spark's `RESTORE` to a version before
    // the change adds that and then removes `file:/x`, which its replay may take for the same path.
    if path.differs_only_in_slashes(&respelled) && !table.definition.writes_deletion_vectors() {
        return None;
    }
    let file = root.resolve(path).ok()?;
    match file.below(root).filter(|name| is_data_name(name)) {
        Some(name) if path.is_absolute() => Some(LogPath::relative(name)),
        _ if path.is_absolute() => Some(respelled),
        // No `VACUUM` of this table lists a file outside its data.
        name => name.filter(|_| !path.identity().split('/').any(|part| part == "..")).map(|_| respelled),
    }
}

fn in_scheme_of(source: Option<&Location>, add: &Add, root: &Location) -> Option<Add> {
    let source = source.filter(|source| source.alias().is_some())?;
    let adopt = |file: Location| {
        let name = file.below(source).filter(|_| file.alias().is_none() && !root.contains(&file))?;
        Some(source.child(name))
    };
    let file = adopt(Location::from_url(add.path.as_str()).ok()?)?;
    let mut new = Add { path: LogPath::absolute(&file), ..add.clone() };
    if let Some(vector) = &mut new.deletion_vector
        && let Some(file) = vector.url().and_then(adopt)
    {
        *vector = vector.at_url(&file);
    }
    Some(new)
}

/// How a table spells those of its live files that we might spell otherwise.
#[derive(Default)]
pub(super) struct Spellings(HashMap<Digest, LogPath>);

impl Spellings {
    pub fn note(&mut self, live: &LogPath) {
        if live.is_absolute() || *live != LogPath::relative(&live.identity()) {
            self.0.insert(Digest::of(&live.identity()), live.clone());
        }
    }

    pub fn of(&self, path: &LogPath) -> Option<&LogPath> {
        if self.0.is_empty() { None } else { self.0.get(&Digest::of(&path.identity())) }
    }
}
