//! Respelling: gives live files the paths that Spark needs, in a commit that changes no row.
//!
//! Spark and delta-kernel replay a log by the text of its paths. So a live file changes its spelling only here, where
//! the old one is removed with care. Every other statement keeps a live file's spelling, by way of [`Spellings`].

use std::collections::{HashMap, HashSet};

use super::Warehouse;
use crate::delta::{Access, Action, Add, Commit, Snapshot, is_data_name};
use crate::error::Result;
use crate::storage::{Digest, Location, LogPath};
use crate::table::{Lake, Reads, Table};

pub(super) const OPERATION: &str = "RESPELL";

/// By default, Spark reads a commit of up to this many bytes in one piece, and so in its order.
const READ_IN_ORDER: u64 = 4 << 20;

impl Warehouse {
    /// Returns the number of files. With none, it commits nothing.
    pub(crate) async fn respell(&self, table: Table) -> Result<u64> {
        run(&self.lake, table, None).await
    }
}

/// Whether Spark's `VACUUM` or its DML would fail to recognise this live file of the table.
pub(crate) fn is_misspelt(add: &Add, table: &Snapshot) -> bool {
    respelled_path(&add.path, table).is_some()
}

/// Whether the newest commit was copied from a source. A commit of its own would end a replica.
pub(crate) async fn is_replica(table: &Snapshot) -> Result<bool> {
    Ok(table.log.replicated_through(&table.definition.metadata.id).await? >= Some(table.version))
}

/// The files below `source` also take its scheme, if that was typed as `s3a:` or the like.
pub(super) async fn run(lake: &Lake, mut table: Table, source: Option<&Location>) -> Result<u64> {
    let read = table.snapshot.clone();
    let direct = |add: &Add| in_scheme_of(source, add, read.root()).or_else(|| respelled(add, &read));
    let mut plan = Plan::new(lake, &table.snapshot, direct).await?;
    if plan.files.is_empty() || is_replica(&table.snapshot).await? {
        return Ok(0);
    }
    table.check(Access::Commit)?;
    let count = plan.files.len() as u64;
    // Spark hashes `file:///x` and `file:/x` as two paths, but where they meet it takes them for one, and drops the file
    // if the remove comes second. So a commit that it may read out of order goes by way of a third spelling.
    if plan.has_urls && plan.commit.files.lines().len() > READ_IN_ORDER {
        let detour = |add: &Add| {
            direct(add)
                .filter(|new| new.path.is_absolute())
                .map(|new| Add { path: new.path.disguised(), ..new })
        };
        let before = Plan::new(lake, &table.snapshot, detour).await?.commit(lake, table).await?;
        table = before.committed().await?;
        plan = Plan::new(lake, &table.snapshot, direct).await?;
    }
    plan.commit(lake, table).await.map(|_| count)
}

struct Plan {
    commit: Commit,
    files: HashSet<Digest>,
    has_urls: bool,
}

impl Plan {
    async fn new(lake: &Lake, table: &Snapshot, change: impl Fn(&Add) -> Option<Add>) -> Result<Self> {
        let mut plan = Self { commit: lake.new_commit(OPERATION), files: HashSet::new(), has_urls: false };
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
    async fn commit(self, lake: &Lake, table: Table) -> Result<Table> {
        let respelled = self.files.clone();
        let could_match = Box::new(move |add: &Add| Ok(respelled.contains(&add.key())));
        Box::pin(table.commit(lake, self.commit, &Reads::Some { files: self.files, could_match })).await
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
        file.below(source)
            .filter(|_| file.alias().is_none() && !root.contains(&file))
            .map(|name| source.child(name))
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

#[cfg(test)]
mod tests {
    use datafusion::prelude::SessionContext;
    use tempfile::TempDir;

    use super::*;
    use crate::table::TableRef;
    use crate::{ErrorClass, SessionExt};

    /// A warehouse with the table `t`, whose one file is `é` on disk and `%C3%A9` in the log.
    struct Misspelt {
        folder: TempDir,
        context: SessionContext,
        warehouse: Warehouse,
    }

    impl Misspelt {
        async fn new() -> Self {
            let (folder, context) = (tempfile::tempdir().unwrap(), SessionContext::new());
            let warehouse = Warehouse::open(folder.path().join("warehouse")).await.unwrap();
            context.install_lakeshift(warehouse.clone()).await.unwrap();
            let this = Self { folder, context, warehouse };
            this.run("CREATE TABLE t LOCATION '$DIR/t' AS SELECT 1 AS id").await;
            let (root, [add]) = (this.folder.path().join("t"), this.live("t").await.try_into().unwrap());
            std::fs::rename(root.join(&add), root.join("é")).unwrap();
            let commit = root.join("_delta_log/00000000000000000000.json");
            std::fs::write(&commit, std::fs::read_to_string(&commit).unwrap().replace(&add, "%C3%A9"))
                .unwrap();
            this
        }

        async fn run(&self, sql: &str) {
            let sql = sql.replace("$DIR", self.folder.path().to_str().unwrap());
            self.context.lakeshift_sql(&sql).await.unwrap().collect().await.unwrap();
        }

        async fn open(&self, name: &str) -> Table {
            let root = Location::from_path(&self.folder.path().join(name)).unwrap();
            Table::open(&self.warehouse.lake, &TableRef::Path(root)).await.unwrap()
        }

        async fn respell(&self, table: Table) -> Result<u64> {
            Box::pin(self.warehouse.respell(table)).await
        }

        async fn live(&self, name: &str) -> Vec<String> {
            let (mut files, mut paths) = (self.open(name).await.snapshot.files(), Vec::new());
            while let Some(adds) = files.next().await.unwrap() {
                paths.extend(adds.iter().map(|add| add.path.as_str().to_owned()));
            }
            paths
        }
    }

    #[tokio::test]
    async fn it_follows_an_append_and_then_has_nothing_to_commit() {
        let lake = Misspelt::new().await;
        let before = lake.open("t").await;
        lake.run("INSERT INTO t VALUES (2)").await;
        assert_eq!(lake.respell(before).await.unwrap(), 1);
        assert_eq!(lake.respell(lake.open("t").await).await.unwrap(), 0);
        let live = lake.live("t").await;
        assert_eq!((lake.open("t").await.snapshot.version, live.len(), live[0].as_str()), (2, 2, "é"));
    }

    #[tokio::test]
    async fn it_does_not_bring_back_a_file_that_a_rival_removed() {
        let lake = Misspelt::new().await;
        let before = lake.open("t").await;
        lake.run("DELETE FROM t WHERE id = 1").await;
        assert_eq!(lake.respell(before).await.unwrap_err().class(), ErrorClass::ConcurrentDelete);
        assert_eq!(lake.live("t").await, [""; 0]);
    }

    #[tokio::test]
    async fn a_replica_is_left_alone_until_it_has_a_commit_of_its_own() {
        let lake = Misspelt::new().await;
        lake.run("CREATE TABLE r DEEP CLONE t WITH HISTORY LOCATION '$DIR/r'").await;
        assert_eq!(lake.respell(lake.open("r").await).await.unwrap(), 0);
        assert_eq!(lake.live("r").await, ["%C3%A9"]);
        lake.run("INSERT INTO r VALUES (2)").await;
        assert_eq!(lake.respell(lake.open("r").await).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn checkpoints_keep_the_tombstone_of_the_old_spelling() {
        let lake = Misspelt::new().await;
        lake.respell(lake.open("t").await).await.unwrap();
        lake.run("ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '1')").await;
        lake.run("TRUNCATE TABLE t").await;
        let (mut files, mut found) = (lake.open("t").await.snapshot.files_and_tombstones(), Vec::new());
        while let Some(actions) = files.next_actions().await.unwrap() {
            found.extend(actions.iter().filter_map(|action| match action {
                Action::Remove(remove) => Some((remove.path.as_str().to_owned(), remove.is_permanent())),
                _ => None,
            }));
        }
        found.sort();
        assert_eq!(found, [("%C3%A9".to_owned(), true), ("é".to_owned(), false)]);
    }
}
