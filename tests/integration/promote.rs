//! What `PROMOTE` does to files, beside other writers and with other people's rights. `sql-tests/promote*.slt` has its rules.

use lakeshift::ErrorClass::{
    CheckViolated, DiscardsCommits, FileNotFound, PermissionDenied, PromoteConflict, TableNotFound,
};
use serde_json::json;

use crate::fixture::{Sandbox, assert_mentions, disk, kernel, samples, sorted};

const PROMOTE: &str = "ALTER TABLE c PROMOTE";

/// Two files, and a clone that has rewritten the first.
fn branched(properties: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "CREATE TABLE t (id INT, n INT) LOCATION '$DIR/t' TBLPROPERTIES (team = 'a'{properties})"
    ));
    sandbox.run("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    sandbox.run("INSERT INTO t VALUES (4, 4)");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t LOCATION '$DIR/c'");
    sandbox.run("UPDATE c SET n = 10 WHERE id = 1");
    sandbox
}

const MERGED: [&str; 4] = ["1|10", "2|2", "3|3", "4|4"];

#[test]
fn the_clones_file_is_copied_and_no_shared_file_is_opened() {
    let sandbox = branched("");
    let untouched =
        sandbox.path("t").join(disk::action(&sandbox.path("t"), 2, "add")["path"].as_str().unwrap());
    let promoted = disk::without(&untouched, || {
        sandbox.cells(PROMOTE, "num_added_rows, num_removed_rows, num_copied_files")
    });
    assert_eq!(promoted, "1|1|1");
    let [written, copy] = [("c", 1), ("t", 3)].map(|(table, version)| {
        let path = disk::action(&sandbox.path(table), version, "add")["path"].take();
        std::fs::read(sandbox.path(table).join(path.as_str().unwrap())).unwrap()
    });
    assert!(written == copy);
    std::fs::remove_dir_all(sandbox.path("c")).unwrap();
    sandbox.assert_rows("t", &MERGED);
}

#[test]
fn a_dry_run_writes_nothing() {
    let sandbox = branched(", delta.enableChangeDataFeed = true");
    let before = disk::contents(&sandbox.path("t"));
    assert_eq!(
        sandbox.cells("ALTER TABLE c PROMOTE DRY RUN", "version, num_copied_files, blockers"),
        "NULL|1|[]"
    );
    assert!(disk::contents(&sandbox.path("t")) == before);
}

#[test]
fn a_rival_that_changes_other_rows_is_merged_in() {
    for (rival, expected) in [
        ("INSERT INTO t VALUES (5, 5)", &["1|10", "2|2", "3|3", "4|4", "5|5"][..]),
        ("DELETE FROM t WHERE id = 2", &["1|10", "3|3", "4|4"]),
        ("OPTIMIZE t", &MERGED),
        ("ALTER TABLE t SET TBLPROPERTIES (team = 'b')", &MERGED),
        ("ALTER TABLE t SET MANAGED", &MERGED),
        (PROMOTE, &MERGED),
    ] {
        let sandbox = branched("");
        let promoted = sandbox.during_copy(PROMOTE, || sandbox.run(rival));
        assert_eq!(promoted.map(drop).map_err(|error| error.to_string()), Ok(()), "{rival}");
        sandbox.assert_rows("t", expected);
    }
}

#[test]
fn a_rival_that_changes_the_same_row_is_a_conflict() {
    let sandbox = branched("");
    let promoted = sandbox.during_copy(PROMOTE, || sandbox.run("DELETE FROM t WHERE id = 1"));
    assert_eq!(promoted.unwrap_err().class(), PromoteConflict);
    sandbox.assert_rows("t", &MERGED[1..]);
}

#[test]
fn a_new_constraint_is_checked_against_rows_that_arrive_meanwhile() {
    for (n, outcome) in [(5, Ok(())), (-5, Err(CheckViolated))] {
        let sandbox = branched("");
        sandbox.run("ALTER TABLE c ADD CONSTRAINT positive CHECK (n > 0)");
        let promoted =
            sandbox.during_copy(PROMOTE, || sandbox.run(&format!("INSERT INTO t VALUES (5, {n})")));
        assert_eq!(promoted.map(drop).map_err(|error| error.class()), outcome);
        assert_eq!(sandbox.try_rows("INSERT INTO t VALUES (6, -6)").is_ok(), outcome.is_err());
    }
}

#[test]
fn another_reader_sees_just_the_promoted_rows_in_the_feed() {
    let sandbox = branched(", delta.enableChangeDataFeed = true");
    sandbox.run(PROMOTE);
    assert_eq!(kernel::changes(&sandbox.path("t"), 3).unwrap(), sorted(["1|insert|3", "1|delete|3"]));
}

#[test]
fn inserted_rows_remove_no_file_even_if_the_clone_has_compacted_them() {
    let sandbox = branched("");
    for sql in ["RESTORE c TO VERSION AS OF 0", "INSERT INTO c VALUES (5, 5)", "OPTIMIZE c", PROMOTE] {
        sandbox.run(sql);
    }
    assert_eq!(disk::actions(&sandbox.path("t"), 3, "remove").len(), 0);
    sandbox.assert_rows("t", &["1|1", "2|2", "3|3", "4|4", "5|5"]);
}

#[test]
fn iceberg_metadata_follows_and_no_file_without_ids_comes_in() {
    let sandbox = branched("");
    sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.enableIcebergCompatV2 = true, delta.universalFormat.enabledFormats = 'iceberg')");
    let before = disk::contents(&sandbox.path("t/metadata")).len();
    assert_eq!(sandbox.cells(PROMOTE, "num_added_rows, num_copied_files"), "1|0");
    assert!(disk::contents(&sandbox.path("t/metadata")).len() > before);
    sandbox.assert_rows("t", &MERGED);
}

#[test]
fn a_promotion_is_remembered_when_the_log_has_been_cleaned() {
    let sandbox = branched("");
    sandbox.run(
        "ALTER TABLE t SET TBLPROPERTIES (delta.checkpointInterval = 1, delta.logRetentionDuration = '0 days', \
         delta.setTransactionRetentionDuration = '0 days')",
    );
    for sql in ["INSERT INTO c VALUES (5, 5)", "INSERT INTO t VALUES (6, 6)"] {
        sandbox.run(sql);
    }
    sandbox.run(PROMOTE);
    for id in 7..10 {
        sandbox.run(&format!("INSERT INTO t VALUES ({id}, 0)"));
    }
    assert!(!disk::log_file(&sandbox.path("t"), 5, "json").exists());
    assert_eq!(sandbox.cells(PROMOTE, "version"), "NULL");
    sandbox.fails("REPLACE TABLE t CLONE c", DiscardsCommits);
}

#[test]
fn a_vacuumed_base_is_read_in_the_source_or_else_refused() {
    for (rival, outcome) in [("SELECT 1", Ok(())), ("OPTIMIZE t", Err(FileNotFound))] {
        let sandbox = branched("");
        sandbox.allow_short_retention();
        for sql in [
            "REPLACE TABLE c DEEP CLONE t",
            "UPDATE c SET n = 10 WHERE id = 1",
            "VACUUM c RETAIN 0 HOURS",
            rival,
        ] {
            sandbox.run(sql);
        }
        let promoted = sandbox.try_rows(PROMOTE).map(drop);
        promoted.iter().for_each(|()| sandbox.assert_rows("t", &MERGED));
        assert_eq!(
            promoted.inspect_err(|error| assert_mentions(error, "table_diff")).map_err(|error| error.class()),
            outcome
        );
    }
}

#[test]
fn another_catalog_knows_the_source_from_the_clones_log() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run("CREATE TABLE delta.`$DIR/c` CLONE delta.`$DIR/t`");
    sandbox.run("DELETE FROM delta.`$DIR/c` WHERE id > 1");
    sandbox.run("INSERT INTO t VALUES (9, 'z')");
    let other = sandbox.other_warehouse("other");
    other.fails("REPLACE TABLE delta.`$DIR/t` CLONE delta.`$DIR/c`", DiscardsCommits);
    other.run("ALTER TABLE delta.`$DIR/c` PROMOTE");
    assert_eq!(sandbox.cells("ALTER TABLE delta.`$DIR/c` PROMOTE", "version"), "NULL");
    sandbox.assert_rows("t", &["1|a", "9|z"]);

    std::fs::remove_dir_all(sandbox.path("t")).unwrap();
    other.run("CREATE TABLE delta.`$DIR/t` (id BIGINT, name STRING)");
    other.fails("ALTER TABLE delta.`$DIR/c` PROMOTE", TableNotFound);
}

#[test]
fn a_table_of_the_sources_name_in_another_catalog_is_not_taken_for_it() {
    let sandbox = Sandbox::new();
    let other = sandbox.other_warehouse("other");
    other.run("CREATE TABLE t AS SELECT 100 AS id");
    sandbox.run("CREATE TABLE t AS SELECT 1 AS id");
    sandbox.run("CREATE TABLE c CLONE t LOCATION '$DIR/c'");
    other.run("INSERT INTO delta.`$DIR/c` VALUES (2)");
    other.fails("ALTER TABLE delta.`$DIR/c` PROMOTE", TableNotFound);
}

#[test]
fn another_engines_restore_undoes_a_promotion_unless_it_names_only_a_time() {
    for (parameters, outcome) in [
        (json!({ "version": 2 }), Ok(())),
        (json!({ "timestamp": "2024-01-01 00:00:00.0" }), Err(PromoteConflict)),
    ] {
        let sandbox = branched("");
        sandbox.run(PROMOTE);
        sandbox.run("RESTORE t TO VERSION AS OF 2");
        let file = disk::log_file(&sandbox.path("t"), 4, "json");
        let info = json!({ "commitInfo": { "operation": "RESTORE", "operationParameters": parameters } });
        let commit = std::fs::read_to_string(&file).unwrap();
        disk::write(&file, format!("{info}\n{}", commit.split_once('\n').unwrap().1));
        let promoted = sandbox.try_rows(PROMOTE).map(|_| sandbox.assert_rows("t", &MERGED));
        assert_eq!(promoted.map_err(|error| error.class()), outcome);
    }
}

#[test]
fn it_takes_modify_on_each_source_that_changes() {
    let sandbox = Sandbox::new();
    for sql in [
        "CREATE SCHEMA s",
        "CREATE TABLE s.t AS SELECT 1 AS id",
        "CREATE TABLE s.u AS SELECT 1 AS id",
        "CREATE VIEW s.v AS SELECT 1 AS id",
        "GRANT USE CATALOG, CREATE SCHEMA ON CATALOG main TO ann",
        "GRANT USE SCHEMA, SELECT ON SCHEMA s TO ann",
    ] {
        sandbox.run(sql);
    }
    let ann = sandbox.connect(|builder| builder.user("ann"));
    ann.run("CREATE SCHEMA pr SHALLOW CLONE s");
    ann.run("INSERT INTO pr.t VALUES (2)");
    ann.fails("ALTER TABLE pr.t PROMOTE DRY RUN", PermissionDenied);
    for (change, right) in [
        ("SELECT 1", "GRANT MODIFY ON s.t TO ann"),
        ("CREATE TABLE pr.new AS SELECT 1 AS id", "GRANT CREATE TABLE ON SCHEMA s TO ann"),
        ("ALTER VIEW pr.v AS SELECT 2 AS id", "ALTER VIEW s.v OWNER TO ann"),
    ] {
        ann.run(change);
        ann.fails("ALTER SCHEMA pr PROMOTE", PermissionDenied);
        sandbox.run(right);
        ann.run("ALTER SCHEMA pr PROMOTE");
    }
    assert_eq!(sandbox.rows("DIFF SCHEMA s WITH pr"), [""; 0]);
}

#[test]
fn a_schema_that_was_interrupted_is_finished_by_a_rerun() {
    let sandbox = Sandbox::new();
    for sql in [
        "CREATE SCHEMA s",
        "CREATE TABLE s.t AS SELECT 1 AS id",
        "CREATE SCHEMA pr CLONE s",
        "INSERT INTO pr.t VALUES (2)",
        "CREATE TABLE pr.new AS SELECT 3 AS id",
        "CREATE VIEW pr.v AS SELECT * FROM pr.t UNION ALL SELECT * FROM pr.new",
    ] {
        sandbox.run(sql);
    }
    let stopped =
        sandbox.during_copy("ALTER SCHEMA pr PROMOTE", || sandbox.run("CREATE VIEW s.v AS SELECT 0 AS id"));
    assert_mentions(stopped.unwrap_err(), "A rerun goes on from here");
    sandbox.run("DROP VIEW s.v");
    sandbox.run("ALTER SCHEMA pr PROMOTE");
    sandbox.run("DROP SCHEMA pr CASCADE");
    assert_eq!(sorted(sandbox.rows("SELECT * FROM s.v")), ["1", "2", "3"]);
}
