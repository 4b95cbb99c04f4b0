//! `lakeshift maintain`, and what the catalog says about its tables.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use lakeshift::ErrorClass;
use lakeshift::datafusion::object_store::memory::InMemory;

use crate::fixture::Sandbox;

fn with_small_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t PARTITIONED BY (p) AS SELECT 0 AS id, 0 AS p");
    sandbox.run("ALTER TABLE t ENABLE PREDICTIVE OPTIMIZATION");
    (1..12).for_each(|id| sandbox.run(&format!("INSERT INTO t VALUES ({id}, 0)")));
    sandbox
}

#[test]
fn maintain_reports_its_actions_and_a_dry_run_takes_none() {
    let sandbox = with_small_files();
    let history = "SELECT table_name, operation_type, operation_status, num_files FROM system.storage.predictive_optimization_operations_history";
    let planned = sandbox.shell(&["--format", "csv", "maintain", "--dry-run"]).success();
    assert!(
        planned.contains("main.default.t,COMPACTION,PLANNED,12 small files fit into about 1.,12,"),
        "{planned}"
    );
    assert_eq!(
        (sandbox.cells("DESCRIBE DETAIL t", "numFiles"), sandbox.rows(history).len()),
        ("12".into(), 0)
    );

    assert!(sandbox.shell(&["maintain", "--format", "csv"]).success().contains("COMPACTION,SUCCESSFUL"));
    assert_eq!(sandbox.rows(history), ["t|COMPACTION|SUCCESSFUL|12"]);
    assert_eq!(sandbox.cells("DESCRIBE DETAIL t", "numFiles"), "1");
    assert_eq!(sandbox.shell(&["--format", "json", "maintain"]).success(), "[]\n");
    assert!(sandbox.connect(|builder| builder.user("ann")).rows(history).is_empty());
}

#[test]
fn maintain_fails_for_a_broken_table_after_keeping_the_others() {
    let sandbox = with_small_files();
    sandbox.run("CREATE TABLE broken (id INT)");
    sandbox.run("ALTER SCHEMA default ENABLE PREDICTIVE OPTIMIZATION");
    std::fs::remove_dir_all(sandbox.location("broken")).unwrap();
    let exit = sandbox.shell(&["--format", "csv", "maintain"]);
    assert_eq!(exit.status, Some(1), "{exit:?}");
    assert!(
        exit.stdout.contains("DELTA_MISSING_DELTA_TABLE") && exit.stdout.contains("COMPACTION,SUCCESSFUL"),
        "{exit:?}"
    );
    assert_eq!(sandbox.rows("SELECT table_name FROM information_schema.tables"), ["broken", "t"]);
}

#[test]
fn maintain_goes_on_with_every_and_refuses_what_it_cannot_do() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.spawn(&["--format", "json", "maintain", "--every", "1s"]);
    let rounds: Vec<_> =
        BufReader::new(child.stdout.take().unwrap()).lines().take(2).map(Result::unwrap).collect();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(rounds, ["[]", "[]"]);

    for bad in ["0s", "5", "soon", "1.5h", "99999999999d"] {
        assert!(sandbox.shell(&["maintain", "--every", bad]).stderr.contains("such as 90s"), "{bad}");
    }
    let exit = sandbox.shell(&["--user", "ann", "maintain", "--every", "1h"]);
    assert!(exit.status == Some(1) && exit.stderr.contains("INSUFFICIENT_PERMISSIONS"), "{exit:?}");
    assert_eq!(sandbox.shell(&["-c", "SELECT 1", "maintain"]).status, Some(1));
}

#[test]
fn a_conversion_says_so_when_it_leaves_its_store() {
    let sandbox = Sandbox::new();
    let session = sandbox.connect(|builder| builder.object_store("s3://far", Arc::new(InMemory::new())));
    session.run("CREATE SCHEMA here MANAGED LOCATION '$DIR/here'");
    session.run("USE here");
    session.run("CREATE TABLE near LOCATION '$DIR/near' AS SELECT 1 AS id");
    session.run("CREATE TABLE far LOCATION 's3://far/t' AS SELECT 1 AS id");
    let message = session.cells("ALTER TABLE near SET MANAGED", "message");
    assert!(
        message.starts_with("The table is now MANAGED. Upkeep keeps the versions from before"),
        "{message}"
    );
    let message = session.cells("ALTER TABLE far SET MANAGED", "message");
    assert!(
        message.contains("left s3://far for the local disk") && message.contains("may cost money"),
        "{message}"
    );
}

#[test]
fn show_create_table_makes_the_same_table_again() {
    let sandbox = Sandbox::new();
    sandbox.run(
        r"CREATE TABLE `o'd``d` (`a b` STRUCT<`x y`: INT, z: ARRAY<MAP<STRING, DECIMAL(5,1)>>> NOT NULL COMMENT 'it\'s \\ so',
              `select` VARCHAR(3) DEFAULT 'a\'b', at TIMESTAMP_NTZ, day DATE GENERATED ALWAYS AS (CAST(at AS DATE)),
              CHECK (`select` <> '\\'))
          PARTITIONED BY (day) COMMENT 'two\nlines'
          TBLPROPERTIES (delta.columnMapping.mode = 'name', 'k\'' = 'v\'', delta.enableRowTracking = true,
              delta.feature.allowColumnDefaults = 'supported')",
    );
    let show = || sandbox.cells("SHOW CREATE TABLE `o'd``d`", "createtab_stmt");
    let (statement, columns) = (show(), sandbox.rows("DESCRIBE `o'd``d`"));
    sandbox.run("DROP TABLE `o'd``d`");
    sandbox.run(&statement);
    assert_eq!((show(), sandbox.rows("DESCRIBE `o'd``d`")), (statement, columns));
}

#[test]
fn views_that_multiply_are_refused_quickly() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE VIEW v0 AS SELECT 1 AS id");
    let double = |level: usize| {
        format!("CREATE VIEW v{} AS SELECT * FROM v{level} UNION ALL SELECT * FROM v{level}", level + 1)
    };
    (0..8).for_each(|level| sandbox.run(&double(level)));
    sandbox.fails(&double(8), ErrorClass::LimitExceeded);

    sandbox.run("CREATE VIEW deep0 AS SELECT 1 AS id");
    let wrap = |level: usize| format!("CREATE VIEW deep{} AS SELECT * FROM deep{level}", level + 1);
    let script: String = (0..40).map(|level| wrap(level) + ";").collect();
    assert!(sandbox.shell(&["-c", &script]).stderr.contains("can nest 32 deep"));
    assert_eq!(sandbox.shell(&["--format", "csv", "-c", "SELECT * FROM deep31"]).success(), "id\n1\n");
}
