//! A checkpoint that its writer left unfinished is passed over, and what stands in for it is never deleted.

use std::fs;
use std::path::{Path, PathBuf};

use lakeshift::ErrorClass::DamagedFile;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, assert_mentions, disk};

const ALL: [&str; 4] = ["1|a", "2|b", "3|c", "4|d"];

/// The last, by name, of the files in the log whose names have `part`.
fn log_file_with(table: &HandMade, part: &str) -> PathBuf {
    let log = table.root.join("_delta_log");
    log.join(disk::contents(&log).into_keys().rfind(|name| name.contains(part)).unwrap())
}

fn cut(file: &Path) {
    let content = fs::read(file).unwrap();
    disk::write(file, &content[..content.len() / 2]);
}

/// Version 1 has a sound checkpoint and no commits before it. That of version 2 is cut. All date from 2024.
fn cleaned_and_cut(sandbox: &Sandbox) -> HandMade {
    let mut table =
        samples::filled(sandbox, HandMade::at(sandbox.path("t")).property("delta.checkpointInterval", "1"));
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(1);
    table.append("c.parquet", json!([[4, "d"]]));
    table.checkpoint(Checkpoint::Classic);
    cut(&disk::log_file(&table.root, 2, "checkpoint.parquet"));
    table
}

#[test]
fn the_commits_stand_in_for_a_cut_checkpoint_of_any_layout() {
    for (layout, part) in [
        (Checkpoint::Classic, ".checkpoint."),
        (Checkpoint::Parts(2), ".checkpoint."),
        (Checkpoint::V2Json, ".checkpoint."),
        (Checkpoint::V2Parquet, "_sidecars/"),
    ] {
        let sandbox = Sandbox::new();
        let mut table =
            samples::filled(&sandbox, HandMade::at(sandbox.path("t")).features(&["v2Checkpoint"]));
        table.checkpoint(layout);
        table.append("c.parquet", json!([[4, "d"]]));
        cut(&log_file_with(&table, part));
        assert_eq!(sandbox.rows("SELECT * FROM t VERSION AS OF 1 ORDER BY id"), ROWS, "{layout:?}");
        sandbox.run("CREATE TABLE c CLONE t");
        sandbox.assert_rows("c", &ALL);
    }
}

#[test]
fn an_older_checkpoint_stands_in_through_a_vacuum_a_replica_and_a_move() {
    let sandbox = Sandbox::new();
    cleaned_and_cut(&sandbox);
    sandbox.allow_short_retention();
    for statement in
        ["VACUUM t RETAIN 0 HOURS", "CREATE TABLE r DEEP CLONE t WITH HISTORY", "ALTER TABLE t SET MANAGED"]
    {
        sandbox.run(statement);
    }
    for table in ["t", "r", "t VERSION AS OF 2"] {
        assert_eq!(sandbox.rows(&format!("SELECT * FROM {table} ORDER BY id")), ALL, "{table}");
    }
}

#[test]
fn log_clean_up_leaves_what_stands_in_for_a_cut_checkpoint() {
    let sandbox = Sandbox::new();
    let table = cleaned_and_cut(&sandbox);
    sandbox.run("INSERT INTO t VALUES (5, 'e')");
    assert!(disk::log_file(&table.root, 3, "checkpoint.parquet").exists());
    assert_eq!(sandbox.rows("SELECT * FROM t VERSION AS OF 2 ORDER BY id"), ALL);
}

#[test]
fn without_a_stand_in_the_error_names_the_checkpoint_and_vacuum_takes_nothing() {
    let sandbox = Sandbox::new();
    let table = cleaned_and_cut(&sandbox);
    fs::remove_file(disk::log_file(&table.root, 2, "json")).unwrap();
    sandbox.allow_short_retention();
    for statement in ["SELECT * FROM t", "VACUUM t RETAIN 0 HOURS"] {
        assert_mentions(sandbox.fails(statement, DamagedFile), "02.checkpoint.parquet");
    }
    assert_eq!(disk::data_files(&table.root).len(), 3);
}
