//! After a checkpoint, a writer deletes the part of the log that has expired and that nothing needs.

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, commit_time, disk};

const INSERT: &str = "INSERT INTO t VALUES (4, 'd')";

/// Versions 0 to 3 date from 2024, and versions 1 and 2 have checkpoints. Each commit of ours writes another.
fn old_log(sandbox: &Sandbox, layout: Checkpoint, define: impl FnOnce(HandMade) -> HandMade) -> HandMade {
    let table = define(HandMade::at(sandbox.path("t")).property("delta.checkpointInterval", "1"));
    let mut table = samples::filled(sandbox, table);
    for _ in 0..2 {
        table.checkpoint(layout);
        table.commit([]);
    }
    table
}

fn oldest_commit(sandbox: &Sandbox) -> String {
    sandbox.history("t", "version").remove(0)
}

#[test]
fn expired_commits_go_up_to_a_checkpoint_from_which_the_rest_can_be_read() {
    for layout in [Checkpoint::Classic, Checkpoint::Parts(2)] {
        let sandbox = Sandbox::new();
        let table = old_log(&sandbox, layout, |table| table);
        sandbox.run(INSERT);
        let log = disk::contents(&table.root.join("_delta_log"));
        assert_eq!(log.keys().next().unwrap()[..20].parse(), Ok(2));
        (2..=3).for_each(|version| sandbox.assert_rows_at("t", version, ROWS));
        sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
    }
}

#[test]
fn the_tables_properties_can_keep_the_log() {
    for (key, value, oldest) in [
        ("delta.enableExpiredLogCleanup", "false", "0"),
        ("delta.logRetentionDuration", "interval 50000 days", "0"),
        ("delta.logRetentionDuration", "a while", "0"),
        ("delta.requireCheckpointProtectionBeforeVersion", "3", "0"),
        ("delta.requireCheckpointProtectionBeforeVersion", "2", "2"),
    ] {
        let sandbox = Sandbox::new();
        old_log(&sandbox, Checkpoint::Classic, |table| {
            table.features(&["checkpointProtection"]).property(key, value)
        });
        sandbox.run(INSERT);
        assert_eq!(oldest_commit(&sandbox), oldest, "{key} = {value}");
    }
}

#[test]
fn only_the_sidecars_of_expired_checkpoints_go() {
    for layout in [Checkpoint::V2Json, Checkpoint::V2Parquet] {
        let sandbox = Sandbox::new();
        let table = old_log(&sandbox, layout, |table| table.features(&["v2Checkpoint"]));
        let folder = table.root.join("_delta_log/_sidecars");
        disk::contents(&folder).keys().for_each(|name| disk::set_time(&folder.join(name), commit_time(0)));
        disk::write(&folder.join("of-an-unfinished-checkpoint.parquet"), "");
        assert_eq!(disk::contents(&folder).len(), 5);
        sandbox.run(INSERT);
        assert_eq!(disk::contents(&folder).len(), 3);
        sandbox.assert_rows_at("t", 2, ROWS);
    }
}

#[test]
fn nothing_goes_if_the_checkpoint_that_would_replace_it_is_damaged() {
    let sandbox = Sandbox::new();
    let mut table = old_log(&sandbox, Checkpoint::Classic, |table| table);
    table.checkpoint(Checkpoint::Classic);
    table.append("c.parquet", json!([[5, "e"]]));
    table.checkpoint(Checkpoint::Classic);
    disk::set_time(
        &disk::log_file(&table.root, 4, "json"),
        chrono::Utc::now().timestamp_millis().unsigned_abs(),
    );
    disk::write(&disk::log_file(&table.root, 3, "checkpoint.parquet"), "PAR1");
    sandbox.run(INSERT);
    assert_eq!(oldest_commit(&sandbox), "0");
}

#[test]
fn a_converted_table_keeps_its_whole_log_while_it_can_be_rolled_back() {
    let sandbox = Sandbox::new();
    let table = old_log(&sandbox, Checkpoint::Classic, |table| {
        table.property("delta.logRetentionDuration", "interval 0 days")
    });
    sandbox.run("ALTER TABLE t SET MANAGED");
    assert_eq!(oldest_commit(&sandbox), "0");
    for statement in [INSERT, "DELETE FROM t WHERE id = 1", "OPTIMIZE t"] {
        sandbox.run(statement);
    }
    assert_eq!(oldest_commit(&sandbox), "0");
    sandbox.allow_short_retention();
    sandbox.run("VACUUM t RETAIN 0 HOURS");

    let managed = sandbox.location("t");
    sandbox.run("ALTER TABLE t UNSET MANAGED");
    disk::without(&managed, || sandbox.assert_rows("t", &["2|b", "3|c", "4|d"]));
    sandbox.run("DELETE FROM t WHERE id = 2");
    assert!(!disk::log_file(&table.root, 4, "json").exists());
    sandbox.fails("SELECT * FROM t VERSION AS OF 5", ErrorClass::TruncatedLog);
    sandbox.assert_rows("t", &["3|c", "4|d"]);
}

#[test]
fn nothing_goes_while_a_move_copies_the_log() {
    let sandbox = Sandbox::new();
    old_log(&sandbox, Checkpoint::Classic, |table| table);
    sandbox.during_copy("ALTER TABLE t SET MANAGED", || sandbox.run(INSERT)).unwrap();
    sandbox.assert_rows_at("t", 0, &ROWS[..2]);
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
}
