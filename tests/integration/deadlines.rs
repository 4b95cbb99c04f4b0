//! Each deadline, just before and just after, on a clock that the test moves.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use lakeshift::{ErrorClass, MaintenanceOutcome, Result, SessionExt, Warehouse};
use lakeshift_core::clock::{Clock, DAY, Millis, SECOND};
use lakeshift_core::storage::Location;
use lakeshift_core::warehouse::{self, Options};

use crate::fixture::StoppedClock;

struct World {
    folder: tempfile::TempDir,
    clock: Arc<StoppedClock>,
    warehouse: Warehouse,
    core: warehouse::Warehouse,
    context: SessionContext,
}

impl World {
    /// It has the external table `t`, with two rows in two files.
    async fn new() -> Self {
        let (folder, context) = (tempfile::tempdir().unwrap(), SessionContext::new());
        let clock = Arc::new(StoppedClock::default());
        let root = Some(Location::from_path(&folder.path().join("warehouse")));
        let core =
            warehouse::Warehouse::open(Options { root, clock: Some(clock.clone()), ..Options::default() })
                .await
                .unwrap();
        let warehouse = Warehouse::from(core.clone());
        context.install_lakeshift(warehouse.clone()).await.unwrap();
        let world = Self { folder, clock, warehouse, core, context };
        world.run("CREATE TABLE t LOCATION '$DIR/t' AS SELECT 1 AS id; INSERT INTO t VALUES (2)").await;
        world
    }

    /// The first column of the last statement's result.
    async fn attempt(&self, script: &str) -> Result<Vec<String>> {
        let mut batches = Vec::new();
        for sql in script.replace("$DIR", self.folder.path().to_str().unwrap()).split(';') {
            batches = self.context.lakeshift_sql(sql).await?.collect().await?;
        }
        let cells = batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).map(|row| array_value_to_string(batch.column(0), row).unwrap())
        });
        Ok(cells.collect())
    }

    async fn run(&self, script: &str) -> Vec<String> {
        self.attempt(script).await.expect(script)
    }

    async fn location(&self, table: &str) -> PathBuf {
        self.run(&format!("SELECT location FROM (DESCRIBE DETAIL {table})")).await.remove(0).into()
    }

    fn pass(&self, span: Millis) {
        self.clock.pass(span);
    }

    /// One round, which has to do what its dry run said.
    async fn maintain(&self) -> Vec<String> {
        let (planned, done) =
            (self.warehouse.plan_maintenance().await.unwrap(), self.warehouse.maintain().await.unwrap());
        assert!(done.iter().all(|action| matches!(action.outcome, MaintenanceOutcome::Done) && !action.reason.is_empty()), "{done:?}");
        let [planned, done] = [planned, done].map(|actions| {
            actions
                .iter()
                .map(|action| format!("{} {}", action.operation.name(), action.files))
                .collect::<Vec<_>>()
        });
        assert_eq!(planned, done);
        done
    }

    /// Nothing is due until `window` has passed, and a millisecond later `action` is.
    async fn assert_due_after(&self, window: Millis, action: &str) {
        self.pass(window);
        assert_eq!(self.maintain().await, [""; 0]);
        self.pass(1);
        assert_eq!(self.maintain().await, [action]);
        assert_eq!(self.maintain().await, [""; 0]);
    }
}

fn data_files(folder: &Path) -> usize {
    let names = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    names.filter(|path| path.extension().is_some_and(|ending| ending == "parquet")).count()
}

#[tokio::test]
async fn a_rollback_is_possible_for_fourteen_days_and_no_longer() {
    let world = World::new().await;
    world.run("CREATE TABLE late LOCATION '$DIR/late' AS SELECT 1 AS id; ALTER TABLE late SET MANAGED; ALTER TABLE t SET MANAGED").await;
    world.pass(14 * DAY);
    world.run("ALTER TABLE t UNSET MANAGED").await;
    world.pass(1);
    let refusal = world.attempt("ALTER TABLE late UNSET MANAGED").await.unwrap_err();
    assert_eq!(refusal.subclass(), Some("TIME_WINDOW_EXCEEDED"));
}

#[tokio::test]
async fn an_old_external_location_loses_the_files_that_its_log_named_after_fourteen_days() {
    let world = World::new().await;
    let old = world.location("t").await;
    std::fs::write(old.join("somebody else's.parquet"), "").unwrap();
    world.run("ALTER TABLE t SET MANAGED").await;
    world.assert_due_after(14 * DAY, "EMPTY OLD LOCATION 2").await;
    assert!(data_files(&old) == 1 && old.join("somebody else's.parquet").exists());
    assert_eq!(world.run("SELECT sum(id) FROM t").await, ["3"]);

    // The fence stays, and a longer window cannot bring the files back.
    assert_eq!(
        world.attempt("INSERT INTO delta.`$DIR/t` VALUES (3)").await.unwrap_err().class(),
        ErrorClass::TableMoved
    );
    let refusal = world
        .attempt("ALTER METASTORE SET PROPERTIES (rollback_window = '99 days'); ALTER TABLE t UNSET MANAGED")
        .await;
    assert_eq!(refusal.unwrap_err().subclass(), Some("TIME_WINDOW_EXCEEDED"));
}

#[tokio::test]
async fn a_managed_location_is_emptied_seven_days_after_a_rollback_and_the_external_one_never() {
    let world = World::new().await;
    world.run("ALTER TABLE t SET MANAGED; INSERT INTO t VALUES (4)").await;
    let managed = world.location("t").await;
    // Commit times never repeat, so on a stopped clock they run ahead.
    world.pass(SECOND);
    world.run("ALTER TABLE t UNSET MANAGED").await;
    world.assert_due_after(7 * DAY, "EMPTY OLD LOCATION 3").await;
    world.pass(30 * DAY);
    assert_eq!((world.maintain().await.len(), data_files(&managed)), (0, 0));
    assert_eq!(world.run("SELECT sum(id) FROM t").await, ["7"]);
}

#[tokio::test]
async fn a_second_conversion_starts_the_window_again() {
    let world = World::new().await;
    world
        .run("ALTER METASTORE SET PROPERTIES (rolled_back_retention = '99 days'); ALTER TABLE t SET MANAGED")
        .await;
    world.pass(10 * DAY);
    world.run("ALTER TABLE t UNSET MANAGED").await;
    world.pass(SECOND);
    world.run("ALTER TABLE t SET MANAGED").await;
    world.assert_due_after(14 * DAY, "EMPTY OLD LOCATION 2").await;
}

#[tokio::test]
async fn a_dropped_table_can_come_back_for_seven_days_and_then_goes() {
    let world = World::new().await;
    world.run("CREATE TABLE m DEEP CLONE t; DROP TABLE m").await;
    world.pass(7 * DAY);
    assert_eq!(world.maintain().await, [""; 0]);
    assert_eq!(world.run("UNDROP TABLE m; SELECT sum(id) FROM m").await, ["3"]);

    let (managed, external) = (world.location("m").await, world.location("t").await);
    world.pass(1);
    world.run("DROP TABLE m; DROP TABLE t").await;
    world.assert_due_after(7 * DAY, "PURGE DROPPED TABLE 2").await;
    assert_eq!(world.attempt("UNDROP TABLE m").await.unwrap_err().class(), ErrorClass::TableNotFound);
    assert_eq!((managed.exists(), data_files(&external)), (false, 2));
}

#[tokio::test]
async fn the_windows_are_settings() {
    let world = World::new().await;
    world.run("ALTER METASTORE SET PROPERTIES (rollback_window = '3 days', undrop_window = '1 day'); ALTER TABLE t SET MANAGED").await;
    world.assert_due_after(3 * DAY, "EMPTY OLD LOCATION 2").await;
    world.run("DROP TABLE t").await;
    world.assert_due_after(DAY, "PURGE DROPPED TABLE 2").await;
}

#[tokio::test]
async fn files_that_a_clone_reads_outlast_every_window() {
    let world = World::new().await;
    world.run("CREATE TABLE of_old SHALLOW CLONE t VERSION AS OF 0; ALTER TABLE t SET MANAGED").await;
    world.run("CREATE TABLE between SHALLOW CLONE t; CREATE TABLE of_dropped SHALLOW CLONE between").await;
    world.run("DROP TABLE between; DROP TABLE t FORCE").await;
    world.pass(100 * DAY);
    assert_eq!(world.maintain().await, ["EMPTY OLD LOCATION 1", "PURGE DROPPED TABLE 0"]);
    assert_eq!(
        world.run("SELECT sum(id) FROM (SELECT * FROM of_old UNION ALL SELECT * FROM of_dropped)").await,
        ["4"]
    );

    world.run("DROP TABLE of_old; DROP TABLE of_dropped").await;
    world.pass(7 * DAY + 1);
    world.warehouse.maintain().await.unwrap();
    assert_eq!(data_files(&world.folder.path().join("t")), 0);
    assert_eq!(std::fs::read_dir(world.folder.path().join("warehouse/managed")).unwrap().count(), 0);
}

#[tokio::test]
async fn nothing_is_deleted_where_a_writer_got_past_the_fence() {
    let world = World::new().await;
    world.run("ALTER TABLE t SET MANAGED").await;
    let log = world.folder.path().join("t/_delta_log");
    std::fs::copy(log.join("00000000000000000001.json"), log.join("00000000000000000002.json")).unwrap();
    world.pass(15 * DAY);
    let actions = world.warehouse.maintain().await.unwrap();
    assert!(
        matches!(&actions[..], [only] if only.outcome.error().is_some_and(|error| error.message().contains("fence"))),
        "{actions:?}"
    );
    assert_eq!(data_files(&world.folder.path().join("t")), 2);
}

#[tokio::test]
async fn an_enabled_managed_table_is_compacted_once_that_pays_and_vacuumed_after_its_retention() {
    let world = World::new().await;
    world.run("ALTER CATALOG main ENABLE PREDICTIVE OPTIMIZATION").await;
    world.run(&["INSERT INTO t VALUES (0)"; 8].join(";")).await;
    world
        .run(
            "CREATE TABLE m DEEP CLONE t; CREATE TABLE shared SHALLOW CLONE t; CREATE TABLE off DEEP CLONE t",
        )
        .await;
    assert_eq!(world.maintain().await, [""; 0]);
    world.run("ALTER TABLE off DISABLE PREDICTIVE OPTIMIZATION").await;
    for table in ["t", "m", "shared", "off"] {
        world.run(&format!("INSERT INTO {table} VALUES (0)")).await;
    }
    assert_eq!(world.maintain().await, ["COMPACTION 11"]);
    world.assert_due_after(7 * DAY - 1, "VACUUM 11").await;
    assert_eq!(
        (world.run("SELECT count(*) FROM m").await, data_files(&world.location("m").await)),
        (vec!["11".into()], 1)
    );
}

#[tokio::test]
async fn a_log_that_has_outgrown_its_interval_gets_a_checkpoint() {
    let world = World::new().await;
    world.run("CREATE TABLE m (id INT); ALTER TABLE m ENABLE PREDICTIVE OPTIMIZATION").await;
    let log = world.location("m").await.join("_delta_log");
    for version in 1..=11 {
        std::fs::write(log.join(format!("{version:020}.json")), "{\"commitInfo\":{}}\n").unwrap();
    }
    assert_eq!(world.maintain().await, ["CHECKPOINT 0"]);
    assert_eq!((world.maintain().await.len(), data_files(&log)), (0, 1));
}

#[tokio::test]
async fn a_table_that_is_moving_is_left_alone() {
    let world = World::new().await;
    world.run("ALTER TABLE t SET MANAGED").await;
    world.run(&["INSERT INTO t VALUES (0)"; 11].join(";")).await;
    // The rollback stops at a file that it cannot copy, and stays under way.
    let names = std::fs::read_dir(world.location("t").await).unwrap().map(|entry| entry.unwrap().file_name());
    let blocked =
        names.map(|name| world.folder.path().join("t").join(name)).find(|path| !path.exists()).unwrap();
    std::fs::create_dir_all(blocked.join("in the way")).unwrap();
    world.attempt("ALTER TABLE t UNSET MANAGED").await.unwrap_err();
    world.pass(15 * DAY);
    assert_eq!(world.maintain().await, [""; 0]);
    std::fs::remove_dir_all(blocked).unwrap();
    assert_eq!(world.run("ALTER TABLE t UNSET MANAGED; SELECT count(*) FROM delta.`$DIR/t`").await, ["13"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_rounds_at_once_do_no_harm() {
    let world = World::new().await;
    world.run(&["INSERT INTO t VALUES (0)"; 10].join(";")).await;
    world.run("CREATE TABLE gone DEEP CLONE t; DROP TABLE gone; ALTER TABLE t SET MANAGED").await;
    for _ in 0..2 {
        world.pass(15 * DAY);
        let (first, second) = tokio::join!(world.warehouse.maintain(), world.warehouse.maintain());
        let actions = [first.unwrap(), second.unwrap()].concat();
        assert!(
            !actions.iter().any(|action| matches!(action.outcome, MaintenanceOutcome::Failed(_))),
            "{actions:?}"
        );
    }
    assert_eq!(world.run("SELECT count(*) FROM t").await, ["12"]);
    assert_eq!((data_files(&world.location("t").await), data_files(&world.folder.path().join("t"))), (1, 0));
}

#[tokio::test]
async fn a_pin_of_a_version_that_the_log_lacks_spares_every_file_until_it_expires() {
    let world = World::new().await;
    world.run("TRUNCATE TABLE t").await;
    world.pass(8 * DAY);
    let (warehouse, path) = (&world.core, world.location("t").await);
    let root = lakeshift_core::storage::Location::from_path(&path).unwrap();
    let pin = lakeshift_core::catalog::Pin {
        id: "left behind".into(),
        root: root.clone(),
        version: 99,
        expires_at: warehouse.now() + DAY,
    };
    warehouse.catalog.pin(&pin, &[root]).await.unwrap();
    for files in [2, 0] {
        world.run("VACUUM t").await;
        assert_eq!(data_files(&path), files);
        world.pass(DAY);
    }
}

#[tokio::test]
async fn the_versions_from_before_a_conversion_stay_throughout_its_rollback_window() {
    let world = World::new().await;
    world.run("ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '1')").await;
    world.run("INSERT OVERWRITE t VALUES (7)").await;
    world.pass(100 * DAY);
    let dry_run = world.run("SELECT message FROM (ALTER TABLE t SET MANAGED DRY RUN)").await.remove(0);
    let until = lakeshift_core::clock::display(world.clock.now() + 14 * DAY);
    assert!(dry_run.contains(&until) && dry_run.contains("7 days"), "{dry_run}");
    world.run("ALTER TABLE t SET MANAGED; INSERT INTO t VALUES (8); INSERT OVERWRITE t VALUES (9)").await;
    world.pass(14 * DAY);
    assert_eq!(world.maintain().await, ["VACUUM 1"]);
    assert_eq!(world.run("INSERT INTO t VALUES (10); SELECT sum(id) FROM t VERSION AS OF 1").await, ["3"]);
    world.pass(1);
    assert_eq!(world.warehouse.maintain().await.unwrap()[0].files, 3);
}

#[tokio::test]
async fn the_copies_of_an_abandoned_clone_go_after_the_undrop_window_and_a_rerun_starts_it_again() {
    let world = World::new().await;
    let mut files: Vec<_> =
        std::fs::read_dir(world.location("t").await).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.is_file());
    let managed = world.folder.path().join("warehouse/managed");
    // The copier keeps what it has copied before it meets the file that is gone.
    for lost in &files {
        let bytes = std::fs::read(lost).unwrap();
        std::fs::remove_file(lost).unwrap();
        world.pass(6 * DAY);
        world.attempt("CREATE TABLE c DEEP CLONE t").await.unwrap_err();
        std::fs::write(lost, bytes).unwrap();
        if data_files(&std::fs::read_dir(&managed).unwrap().next().unwrap().unwrap().path()) > 0 {
            break;
        }
    }
    world.assert_due_after(7 * DAY, "PURGE ABANDONED COPIES 1").await;
    assert_eq!(std::fs::read_dir(&managed).unwrap().count(), 0);
    assert_eq!(world.run("CREATE TABLE c DEEP CLONE t; SELECT sum(id) FROM c").await, ["3"]);
}
