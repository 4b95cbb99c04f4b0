//! Respelling beside rivals, replicas and checkpoints.

use datafusion::prelude::SessionContext;
use lakeshift::{ErrorClass, SessionExt};
use lakeshift_core::delta::Action;
use lakeshift_core::error::Result;
use lakeshift_core::storage::Location;
use lakeshift_core::table::{Table, TableRef};
use lakeshift_core::warehouse::{Options, Warehouse};
use tempfile::TempDir;

/// A warehouse with the table `t`, whose one file is `é` on disk and `%C3%A9` in the log.
struct Misspelt {
    folder: TempDir,
    context: SessionContext,
    warehouse: Warehouse,
}

impl Misspelt {
    async fn new() -> Self {
        let (folder, context) = (tempfile::tempdir().unwrap(), SessionContext::new());
        let root = Some(Location::from_path(&folder.path().join("warehouse")));
        let warehouse = Warehouse::open(Options { root, ..Options::default() }).await.unwrap();
        context.install_lakeshift(warehouse.clone().into()).await.unwrap();
        let this = Self { folder, context, warehouse };
        this.run("CREATE TABLE t LOCATION '$DIR/t' AS SELECT 1 AS id").await;
        let (root, [add]) = (this.folder.path().join("t"), this.live("t").await.try_into().unwrap());
        std::fs::rename(root.join(&add), root.join("é")).unwrap();
        let commit = root.join("_delta_log/00000000000000000000.json");
        std::fs::write(&commit, std::fs::read_to_string(&commit).unwrap().replace(&add, "%C3%A9")).unwrap();
        this
    }

    async fn run(&self, sql: &str) {
        let sql = sql.replace("$DIR", self.folder.path().to_str().unwrap());
        self.context.lakeshift_sql(&sql).await.unwrap().collect().await.unwrap();
    }

    async fn open(&self, name: &str) -> Table {
        let root = Location::from_path(&self.folder.path().join(name)).unwrap();
        Table::open(&self.warehouse, &TableRef::Path(root)).await.unwrap()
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
    let site = Misspelt::new().await;
    let before = site.open("t").await;
    site.run("INSERT INTO t VALUES (2)").await;
    assert_eq!(site.respell(before).await.unwrap(), 1);
    assert_eq!(site.respell(site.open("t").await).await.unwrap(), 0);
    let live = site.live("t").await;
    assert_eq!((site.open("t").await.snapshot.version, live.len(), live[0].as_str()), (2, 2, "é"));
}

#[tokio::test]
async fn it_does_not_bring_back_a_file_that_a_rival_removed() {
    let site = Misspelt::new().await;
    let before = site.open("t").await;
    site.run("DELETE FROM t WHERE id = 1").await;
    assert_eq!(site.respell(before).await.unwrap_err().class(), ErrorClass::ConcurrentDelete);
    assert_eq!(site.live("t").await, [""; 0]);
}

#[tokio::test]
async fn a_replica_is_left_alone_until_it_has_a_commit_of_its_own() {
    let site = Misspelt::new().await;
    site.run("CREATE TABLE r DEEP CLONE t WITH HISTORY LOCATION '$DIR/r'").await;
    assert_eq!(site.respell(site.open("r").await).await.unwrap(), 0);
    assert_eq!(site.live("r").await, ["%C3%A9"]);
    site.run("INSERT INTO r VALUES (2)").await;
    assert_eq!(site.respell(site.open("r").await).await.unwrap(), 1);
}

#[tokio::test]
async fn checkpoints_keep_the_tombstone_of_the_old_spelling() {
    let site = Misspelt::new().await;
    site.respell(site.open("t").await).await.unwrap();
    site.run("ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '1')").await;
    site.run("TRUNCATE TABLE t").await;
    let (mut files, mut found) = (site.open("t").await.snapshot.files_and_tombstones(), Vec::new());
    while let Some(actions) = files.next_actions().await.unwrap() {
        found.extend(actions.iter().filter_map(|action| match action {
            Action::Remove(remove) => Some((remove.path.as_str().to_owned(), remove.is_permanent())),
            _ => None,
        }));
    }
    found.sort();
    assert_eq!(found, [("%C3%A9".to_owned(), true), ("é".to_owned(), false)]);
}
