//! `SET MANAGED` and `UNSET MANAGED`, as other engines that go by path meet them.

use std::path::Path;

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, assert_mentions, column, disk, kernel, remove};

const CONVERT: &str = "ALTER TABLE t SET MANAGED";
const ROLL_BACK: &str = "ALTER TABLE t UNSET MANAGED";

#[track_caller]
fn assert_fenced(sandbox: &Sandbox, root: &Path) {
    assert_mentions(kernel::rows(root, None).unwrap_err(), "lakeshiftTableMoved");
    let path = format!("delta.`{}`", root.display());
    for statement in [
        format!("SELECT * FROM {path}"),
        format!("INSERT INTO {path} VALUES (9, 'z')"),
        format!("CREATE TABLE c CLONE {path}"),
        format!("CREATE OR REPLACE TABLE {path} AS SELECT 9 AS id"),
    ] {
        assert_mentions(sandbox.fails(&statement, ErrorClass::TableMoved), "main.default.t");
    }
}

#[test]
fn the_fence_keeps_both_readers_out_of_the_location_that_the_table_left() {
    let sandbox = Sandbox::new();
    let external = samples::plain(&sandbox, "t").root;
    sandbox.run(CONVERT);
    assert_fenced(&sandbox, &external);
    let managed = sandbox.location("t");
    sandbox.run(ROLL_BACK);
    assert_fenced(&sandbox, &managed);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_conversion_copies_the_log_and_the_files_of_every_version_byte_for_byte() {
    let sandbox = Sandbox::new();
    let table = samples::with_change_data(&sandbox, "t");
    table.checkpoint(Checkpoint::Parts(2));
    let originals = disk::contents(&table.root);
    disk::write(&table.root.join("uncommitted.parquet"), "no version names this");
    sandbox.run(CONVERT);
    let managed = sandbox.location("t");
    let (left, copies) = (disk::contents(&table.root), disk::contents(&managed));
    for (name, content) in &originals {
        assert_eq!((left.get(name), copies.get(name)), (Some(content), Some(content)), "{name}");
    }
    assert_eq!(disk::data_files(&managed), ["_change_data/cdc.parquet", "a.parquet", "b.parquet"]);
    assert_eq!(kernel::changes(&managed, 1).unwrap(), ["3|update_postimage|1", "4|update_preimage|1"]);
}

#[test]
fn the_fence_of_a_legacy_table_lists_the_features_that_its_versions_implied() {
    let sandbox = Sandbox::new();
    let table = samples::with_change_data(&sandbox, "t");
    sandbox.run(CONVERT);
    let protocol = disk::action(&table.root, 2, "protocol");
    assert_eq!(protocol["readerFeatures"], json!(["lakeshiftTableMoved"]));
    let implied = ["appendOnly", "changeDataFeed", "checkConstraints", "generatedColumns", "invariants"];
    let mut listed: Vec<String> = serde_json::from_value(protocol["writerFeatures"].clone()).unwrap();
    listed.sort();
    assert_eq!(listed, [&implied[..], &["lakeshiftTableMoved"]].concat());
}

#[test]
fn after_a_rollback_an_old_writer_can_commit_again_and_the_table_can_move_again() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(CONVERT);
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    assert_eq!(sandbox.cells(ROLL_BACK, "version, num_copied_files"), "6|1");
    assert_eq!(disk::action(&table.root, 6, "protocol"), table.protocol);
    assert_eq!(disk::action(&table.root, 6, "metaData")["configuration"], json!({}));
    table.append("c.parquet", json!([[5, "e"]]));
    let rows = [ROWS, &["4|d", "5|e"]].concat();
    sandbox.assert_rows("t", &rows);
    sandbox.run(CONVERT);
    disk::without(&table.root, || sandbox.assert_rows("t", &rows));
}

#[test]
fn a_lifted_fence_reads_as_the_version_before_it_and_never_reaches_a_clone() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run(CONVERT);
    sandbox.run(ROLL_BACK);
    assert_eq!(sandbox.rows("SELECT * FROM t VERSION AS OF 2 ORDER BY id"), ROWS);
    sandbox.run("CREATE TABLE c CLONE t VERSION AS OF 2");
    assert_eq!(disk::action(&sandbox.location("c"), 0, "protocol"), table.protocol);
    assert_eq!(sandbox.cells("DESCRIBE DETAIL c", "properties"), "{}");
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn another_engines_rows_and_schema_change_during_the_copy_are_in_the_moved_table() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    let moved = sandbox.during_copy(CONVERT, || {
        table.columns.push(column("note", "string"));
        table.redefine();
        table.append("c.parquet", json!([[4, "d", "late"]]));
    });
    moved.unwrap();
    disk::without(&table.root, || {
        sandbox.assert_rows("t", &["1|a|NULL", "2|b|NULL", "3|c|NULL", "4|d|late"])
    });
}

#[test]
fn another_engines_compaction_vacuum_and_log_clean_up_during_the_copy_are_survived() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"));
    let small = [
        table.append("a.parquet", json!([[1, "a"], [2, "b"]])),
        table.append("b.parquet", json!([[3, "c"]])),
    ];
    sandbox.register("t");
    let moved = sandbox.during_copy(CONVERT, || {
        let compacted = table.file("all.parquet", json!([[1, "a"], [2, "b"], [3, "c"]]));
        table.commit([remove(&small[0]), remove(&small[1]), compacted]);
        table.checkpoint(Checkpoint::Classic);
        table.clean_log_before(2);
        for name in ["a.parquet", "b.parquet"] {
            std::fs::remove_file(table.root.join(name)).unwrap();
        }
    });
    moved.unwrap();
    disk::without(&table.root, || sandbox.assert_rows("t", ROWS));
}

#[test]
fn a_blocker_that_arrives_during_the_copy_stops_the_move_before_the_fence() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let moved = sandbox.during_copy(CONVERT, || table.features(&["signedCommits"]).redefine());
    assert_eq!(moved.unwrap_err().class(), ErrorClass::UnsupportedForWrite);
    assert_eq!(sandbox.location("t"), sandbox.path("t"));
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn while_a_move_copies_the_table_takes_reads_and_writes_but_no_second_move() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let moved = sandbox.during_copy(CONVERT, || {
        assert_eq!(sandbox.cells("SHOW MOVES", "phase, running"), "COPYING|true");
        assert_eq!(sandbox.error(CONVERT).subclass(), Some("CONCURRENT_MOVE"));
        sandbox.assert_rows("t", ROWS);
        sandbox.run("INSERT INTO t VALUES (4, 'd')");
    });
    moved.unwrap();
    assert_eq!(sandbox.cells("SHOW MOVES", "phase, running, files_done, files_total"), "DONE|false|3|3");
    disk::without(&table.root, || sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat()));
}

#[test]
fn a_cancelled_conversion_leaves_no_copy_and_no_fence() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let before = disk::contents(&table.root);
    let moved = sandbox.during_copy(CONVERT, || sandbox.run("ALTER TABLE t CANCEL MOVE"));
    assert_eq!(moved.unwrap_err().subclass(), Some("CANCELLED"));
    assert!(disk::contents(Path::new(&sandbox.cells("SHOW MOVES", "destination"))).is_empty());
    assert_eq!(disk::contents(&table.root), before);
    sandbox.run(CONVERT);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_converted_shallow_clone_keeps_reading_its_sources_files() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "source");
    sandbox.run("CREATE TABLE t SHALLOW CLONE source LOCATION '$DIR/t'");
    sandbox.run("INSERT INTO t VALUES (5, 'e')");
    assert_eq!(sandbox.cells(CONVERT, "num_copied_files"), "1");
    disk::without(&sandbox.path("t"), || sandbox.assert_rows("t", &[ROWS, &["5|e"]].concat()));
}

/// `rollback` has something else commit at the old location, and returns the outcome of the rollback.
#[track_caller]
fn assert_rollback_refused(rollback: impl FnOnce(&Sandbox, HandMade) -> lakeshift::Result<Vec<String>>) {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run(CONVERT);
    let error = rollback(&sandbox, table).unwrap_err();
    assert_eq!(
        (error.class(), error.subclass()),
        (ErrorClass::UnsetManagedFailed, Some("DESTINATION_CHANGED"))
    );
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
}

#[test]
fn a_rollback_is_refused_if_a_writer_has_overwritten_the_fence() {
    assert_rollback_refused(|sandbox, mut table| {
        std::fs::remove_file(disk::log_file(&table.root, 2, "json")).unwrap();
        table.append("stray.parquet", json!([[9, "z"]]));
        sandbox.try_rows(ROLL_BACK)
    });
}

#[test]
fn a_rollback_is_refused_if_a_writer_has_committed_past_the_fence() {
    assert_rollback_refused(|sandbox, mut table| {
        table.append("stray.parquet", json!([[9, "z"]]));
        sandbox.try_rows(ROLL_BACK)
    });
}

#[test]
fn a_commit_past_the_fence_during_a_rollback_stops_it() {
    assert_rollback_refused(|sandbox, mut table| {
        sandbox.during_copy(ROLL_BACK, || drop(table.append("stray.parquet", json!([[9, "z"]]))))
    });
}

#[test]
fn a_rollback_is_refused_once_the_commits_since_the_conversion_are_cleaned_up() {
    let sandbox = Sandbox::new();
    samples::filled(&sandbox, HandMade::at(sandbox.path("t")).property("delta.checkpointInterval", "4"));
    sandbox.run(CONVERT);
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    HandMade::at(sandbox.location("t")).clean_log_before(4);
    assert_eq!(
        sandbox.fails(ROLL_BACK, ErrorClass::UnsetManagedFailed).subclass(),
        Some("TRUNCATED_HISTORY")
    );
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
}

#[test]
fn a_rollback_puts_back_data_files_that_the_old_location_has_lost() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run(CONVERT);
    std::fs::remove_file(table.root.join("a.parquet")).unwrap();
    disk::write(&table.root.join("b.parquet"), "PAR1");
    assert_eq!(sandbox.cells(ROLL_BACK, "num_copied_files"), "2");
    sandbox.assert_rows("t", ROWS);
}
