//! History and time travel over logs that other engines wrote, trimmed and left litter in.

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, assert_mentions, commit_time, disk, kernel};

/// Versions 0 to 3, of which each adds one row, and a checkpoint of version 2.
fn four_versions(sandbox: &Sandbox) -> HandMade {
    let mut table = HandMade::at(sandbox.path("t"));
    for id in 0..4 {
        table.append(&format!("{id}.parquet"), json!([[id, "x"]]));
        if id == 2 {
            table.checkpoint(Checkpoint::Classic);
        }
    }
    sandbox.register("t");
    table
}

fn version_at(sandbox: &Sandbox, time: &str) -> String {
    sandbox.rows(&format!("SELECT max(id) FROM t TIMESTAMP AS OF '2024-01-01 {time}'")).remove(0)
}

#[test]
fn versions_come_from_file_names_when_commit_info_or_early_commits_are_gone() {
    let sandbox = Sandbox::new();
    let mut table = four_versions(&sandbox);
    table.commit_exactly([table.file("4.parquet", json!([[4, "x"]]))]);
    table.append("5.parquet", json!([[5, "x"]]));
    table.clean_log_before(2);
    assert_eq!(
        sandbox.history("t", "version, timestamp, operation"),
        [
            "2|2024-01-01T02:00:00Z|WRITE",
            "3|2024-01-01T03:00:00Z|WRITE",
            "4|2024-01-01T04:00:00Z|NULL",
            "5|2024-01-01T05:00:00Z|WRITE"
        ]
    );
}

#[test]
fn commit_info_of_any_shape_is_shown_as_far_as_it_fits() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    table.commit_exactly([json!({ "commitInfo": {
        "operation": "MERGE",
        "operationParameters": { "predicate": "[\"id = 1\"]", "auto": true },
        "operationMetrics": { "numFiles": 2 },
        "job": { "jobId": "17", "unknown": [] },
        "readVersion": "not a number",
    }})]);
    assert_eq!(
        sandbox.history(
            "t",
            "operation, operationParameters['auto'], operationMetrics, job['jobId'], readVersion"
        )[2],
        "MERGE|true|{numFiles: 2}|17|NULL"
    );
}

#[test]
fn a_version_that_was_cleaned_up_is_refused_with_the_range_that_is_left() {
    let sandbox = Sandbox::new();
    four_versions(&sandbox).clean_log_before(1);
    for statement in ["SELECT * FROM t", "CREATE TABLE c CLONE t"] {
        let error = sandbox.fails(&format!("{statement} VERSION AS OF 1"), ErrorClass::TruncatedLog);
        assert_mentions(error, "2 to 3");
        sandbox.fails(
            &format!("{statement} TIMESTAMP AS OF '2024-01-01 01:30:00'"),
            ErrorClass::TimestampTooEarly,
        );
    }
    assert_eq!(version_at(&sandbox, "02:00:00"), "2");
}

#[test]
fn timestamps_name_the_same_versions_after_a_move_gives_the_log_files_new_times() {
    let sandbox = Sandbox::new();
    four_versions(&sandbox);
    for statement in ["ALTER TABLE t SET MANAGED", "ALTER TABLE t UNSET MANAGED", "ALTER TABLE t SET MANAGED"]
    {
        sandbox.run(statement);
        let versions = ["00:00:00", "00:59:59.999", "01:00:00", "02:30:00", "23:00:00"];
        assert_eq!(versions.map(|time| version_at(&sandbox, time)), ["0", "0", "1", "2", "3"]);
        assert_eq!(kernel::timestamp(&sandbox.location("t"), 1).unwrap() as u64, commit_time(1));
    }
    // An object store, or a restore from a backup, keeps no file times.
    let managed = sandbox.location("t");
    (0..4).for_each(|version| disk::set_time(&disk::log_file(&managed, version, "json"), commit_time(900)));
    assert_eq!(version_at(&sandbox, "01:30:00"), "1");
}

#[test]
fn file_times_that_run_backwards_still_give_each_version_a_later_time() {
    let sandbox = Sandbox::new();
    let table = four_versions(&sandbox);
    disk::set_time(&disk::log_file(&table.root, 2, "json"), commit_time(0));
    let history = sandbox.history("t", "timestamp");
    assert_eq!(history[1..3], ["2024-01-01T01:00:00Z", "2024-01-01T01:00:00.001Z"]);
    sandbox.run("ALTER TABLE t SET MANAGED");
    assert_eq!(sandbox.history("t", "timestamp")[..4], history);
}

#[test]
fn no_stale_hadoop_checksum_is_copied_or_left_beside_a_rewritten_hint() {
    let sandbox = Sandbox::new();
    let table = HandMade::at(sandbox.path("t")).property("delta.checkpointInterval", "2");
    let table = samples::filled(&sandbox, table);
    table.checkpoint(Checkpoint::Classic);
    let has_checksum = |table| sandbox.location(table).join("_delta_log/._last_checkpoint.crc").exists();
    let write_checksum = || disk::write(&table.root.join("_delta_log/._last_checkpoint.crc"), "crc\0");
    let hint = || disk::contents(&table.root).remove("_delta_log/_last_checkpoint");

    write_checksum();
    sandbox.run("CREATE TABLE c CLONE t");
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    assert!(!has_checksum("c") && !has_checksum("t"));

    write_checksum();
    let old_hint = hint();
    sandbox.run("ALTER TABLE t SET MANAGED");
    assert!(!has_checksum("t"));
    sandbox.run("INSERT INTO t VALUES (5, 'e')");
    sandbox.run("INSERT INTO t VALUES (6, 'f')");
    sandbox.run("ALTER TABLE t UNSET MANAGED");
    assert!(hint() != old_hint && !has_checksum("t"));
    sandbox.assert_rows("t", &[ROWS, &["4|d", "5|e", "6|f"]].concat());
}

#[test]
fn a_wrong_hint_and_an_unfinished_checkpoint_are_passed_over() {
    let sandbox = Sandbox::new();
    let table = four_versions(&sandbox);
    table.checkpoint(Checkpoint::Parts(2));
    std::fs::remove_file(disk::log_file(&table.root, 3, "checkpoint.0000000002.0000000002.parquet")).unwrap();
    for hint in [r#"{"version":3,"size":6,"parts":2}"#, r#"{"version":99,"size":1}"#, "{\"vers", ""] {
        disk::write(&table.root.join("_delta_log/_last_checkpoint"), hint);
        assert_eq!(sandbox.rows("SELECT count(*) FROM t"), ["4"], "with the hint {hint}");
    }
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.assert_rows("t", &["0|x", "1|x", "2|x", "3|x"]);
}
