//! A fence beside writers that overwrite commits, and a fence whose destination is lost or is another warehouse's.

use lakeshift::ErrorClass;
use serde_json::{Value, json};

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, assert_mentions, disk, remove};

/// Converts `t`, and takes its fence, version 2, away. The next commit is then that of a writer who lists and puts.
fn converted_without_fence(sandbox: &Sandbox) -> HandMade {
    let table = samples::plain(sandbox, "t");
    sandbox.run("ALTER TABLE t SET MANAGED");
    std::fs::remove_file(disk::log_file(&table.root, 2, "json")).unwrap();
    table
}

fn batch(stream: &str, version: u64) -> Value {
    json!({ "txn": { "appId": stream, "version": version } })
}

#[test]
fn a_commit_that_spark_is_about_to_rename_over_ours_is_taken_from_it() {
    for statement in ["ALTER TABLE t SET MANAGED", "INSERT INTO t VALUES (4, 'd')"] {
        let sandbox = Sandbox::new();
        let log = samples::plain(&sandbox, "t").root.join("_delta_log");
        let [ours, later] =
            [2, 7].map(|version| log.join(format!(".{version:020}.json.{}.tmp", uuid::Uuid::new_v4())));
        [&ours, &later].iter().for_each(|file| disk::write(file, "{}"));
        sandbox.run(statement);
        assert_eq!((ours.exists(), later.exists()), (false, true), "{statement}");
    }
}

#[test]
fn an_overwritten_fence_is_reported_until_a_rerun_brings_the_appends_over() {
    let sandbox = Sandbox::new();
    let mut old = converted_without_fence(&sandbox);
    old.append("d.parquet", json!([[4, "d"]]));
    old.append("e.parquet", json!([[5, "e"]]));
    sandbox.run("INSERT INTO t VALUES (6, 'f')");
    assert_eq!(sandbox.cells("VERIFY TABLE t", "fault"), "FENCE_OVERWRITTEN");
    assert_eq!(sandbox.cells("SHOW MOVES", "phase"), "FENCE_OVERWRITTEN");
    assert_mentions(&sandbox.maintain()[0], "CHECK FENCE FAILED");
    assert_eq!(sandbox.error("ALTER TABLE t UNSET MANAGED").subclass(), Some("DESTINATION_CHANGED"));

    assert_eq!(sandbox.cells("ALTER TABLE t SET MANAGED", "changed, num_copied_files"), "true|2");
    sandbox.fails("INSERT INTO delta.`$DIR/t` VALUES (7, 'g')", ErrorClass::TableMoved);
    // As after a crash before the last step.
    std::fs::remove_dir_all(old.root.join("_lakeshift")).unwrap();
    sandbox.run("OPTIMIZE t");
    assert_eq!(sandbox.cells("ALTER TABLE t SET MANAGED", "num_copied_files"), "0");
    assert_eq!(sandbox.cells("ALTER TABLE t SET MANAGED", "changed"), "false");
    sandbox.assert_rows("t", &[ROWS, &["4|d", "5|e", "6|f"]].concat());
    assert_eq!(
        (sandbox.rows("VERIFY TABLE t").len(), sandbox.cells("SHOW MOVES", "phase").as_str()),
        (0, "DONE")
    );
    assert_eq!(sandbox.maintain_after_windows(), ["EMPTY OLD LOCATION SUCCESSFUL"]);
}

#[test]
fn a_second_fence_that_is_overwritten_is_reported_and_mended_too() {
    let sandbox = Sandbox::new();
    let mut old = converted_without_fence(&sandbox);
    old.append("d.parquet", json!([[4, "d"]]));
    assert_mentions(sandbox.cells("ALTER TABLE t SET MANAGED DRY RUN", "message"), "overwritten the fence");
    sandbox.run("ALTER TABLE t SET MANAGED");
    std::fs::remove_file(disk::log_file(&old.root, 3, "json")).unwrap();
    old.append("e.parquet", json!([[5, "e"]]));
    assert_eq!(sandbox.cells("SHOW MOVES", "phase, rollback_deadline"), "FENCE_OVERWRITTEN|NULL");
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.assert_rows("t", &[ROWS, &["4|d", "5|e"]].concat());
}

#[test]
fn other_stray_commits_are_listed_and_keep_their_location() {
    let sandbox = Sandbox::new();
    let mut old = converted_without_fence(&sandbox);
    old.commit([remove(&json!({ "add": disk::action(&old.root, 1, "add") }))]);
    old.append("d.parquet", json!([[4, "d"]]));
    old.commit_exactly([
        json!({ "commitInfo": { "operation": "MERGE" } }),
        old.file("m.parquet", json!([[7, "m"]])),
    ]);
    old.columns.push(crate::fixture::column("more", "long"));
    old.redefine();
    old.append("e.parquet", json!([[5, "e", 5]]));
    for _ in 0..2 {
        let message = sandbox.cells("ALTER TABLE t SET MANAGED", "message");
        let listed = [2, 3, 4, 5, 6].map(|version| message.contains(&format!("{version:020}.json")));
        assert_eq!(listed, [true, false, true, true, true], "{message}");
    }
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
    assert_eq!(sandbox.maintain_after_windows(), [""; 0]);
    assert_eq!(disk::data_files(&old.root).len(), 5);
}

#[test]
fn a_batch_that_a_stream_has_written_again_at_the_new_location_is_not_doubled() {
    let sandbox = Sandbox::new();
    let mut old = converted_without_fence(&sandbox);
    for (version, name, row) in [(1, "d.parquet", json!([[4, "d"]])), (2, "e.parquet", json!([[5, "e"]]))] {
        old.commit([batch("stream", version), old.file(name, row)]);
    }
    let new = sandbox.location("t");
    let again = HandMade::at(new.clone()).file("again.parquet", json!([[4, "d"]]));
    let stamp = disk::action(&new, 3, "commitInfo")["inCommitTimestamp"].as_u64().unwrap() + 1;
    let info = json!({ "commitInfo": { "inCommitTimestamp": stamp } });
    disk::write(&disk::log_file(&new, 4, "json"), format!("{info}\n{}\n{again}\n", batch("stream", 1)));
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.assert_rows("t", &[ROWS, &["4|d", "5|e"]].concat());
    assert!(disk::actions(&new, 5, "txn").contains(&batch("stream", 2)["txn"]));
}

#[test]
fn a_fence_is_lifted_by_force_only_when_its_destination_is_lost_and_its_files_are_there() {
    const REOPEN: &str = "ALTER TABLE delta.`$DIR/t` UNSET MANAGED FORCE";
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run("ALTER TABLE t SET MANAGED");
    assert_eq!(sandbox.error(REOPEN).subclass(), Some("DESTINATION_EXISTS"));
    std::fs::remove_dir_all(sandbox.location("t")).unwrap();
    let refusal = disk::without(&table.root.join("a.parquet"), || sandbox.error(REOPEN));
    assert_mentions(refusal, "stays closed");

    assert_eq!([(); 2].map(|()| sandbox.cells(REOPEN, "changed, version")), ["true|3", "false|3"]);
    assert_eq!(disk::action(&table.root, 3, "protocol"), table.protocol);
    table.append("d.parquet", json!([[4, "d"]]));
    sandbox.run("DROP TABLE t");
    sandbox.register("t");
    assert_eq!(sandbox.maintain_after_windows(), ["PURGE DROPPED TABLE SUCCESSFUL"]);
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
}

#[test]
fn a_copy_of_a_warehouse_leaves_the_originals_old_location_alone_and_a_moved_one_needs_force() {
    let sandbox = Sandbox::new();
    let table = HandMade::at(sandbox.path("t"));
    let original = sandbox.other_warehouse("original");
    original.run("CREATE TABLE t LOCATION '$DIR/t' AS SELECT 1 AS id");
    original.run("ALTER TABLE t SET MANAGED");
    disk::copy(&sandbox.path("original"), &sandbox.path("copy"));
    let (copy, before) = (sandbox.other_warehouse("copy"), disk::contents(&table.root));
    assert_eq!(copy.error("ALTER TABLE t UNSET MANAGED").subclass(), Some("OTHER_WAREHOUSE"));
    assert_eq!(copy.error("ALTER TABLE t UNSET MANAGED FORCE").subclass(), Some("DESTINATION_EXISTS"));
    copy.run("ALTER METASTORE SET PROPERTIES (rollback_window = '0 days')");
    let upkeep = sandbox.command().args(["--warehouse", "copy", "maintain"]).output().unwrap();
    assert_mentions(String::from_utf8(upkeep.stdout).unwrap(), "SKIPPED");
    assert!(disk::contents(&table.root) == before);

    std::fs::remove_dir_all(sandbox.path("original")).unwrap();
    let reopen = copy.error("ALTER TABLE delta.`$DIR/t` UNSET MANAGED FORCE");
    assert_eq!(reopen.subclass(), Some("DESTINATION_EXISTS"));
    copy.run("ALTER METASTORE SET PROPERTIES (rollback_window = '1 day')");
    copy.run("ALTER TABLE t UNSET MANAGED FORCE");
    copy.assert_rows("delta.`$DIR/t`", &["1"]);
}

#[test]
fn a_copy_of_a_warehouse_neither_rolls_back_nor_mends_what_lies_in_a_shared_location() {
    for schema in ["shared", "default"] {
        let sandbox = Sandbox::new();
        let mut old = HandMade::at(sandbox.path("t"));
        old.append("a.parquet", json!([[1, "a"]]));
        let original = sandbox.other_warehouse("original");
        original.run("CREATE SCHEMA shared MANAGED LOCATION '$DIR/shared'");
        original.run(&format!("CREATE TABLE {schema}.t LOCATION '$DIR/t'"));
        let [convert, roll_back] =
            ["SET", "UNSET"].map(|verb| format!("ALTER TABLE {schema}.t {verb} MANAGED"));
        original.run(&convert);
        // As in a folder from before that record.
        _ = std::fs::remove_file(original.location(&format!("{schema}.t")).join("_lakeshift/warehouse"));
        disk::copy(&sandbox.path("original"), &sandbox.path("copy"));
        let copy = sandbox.other_warehouse("copy");
        assert_eq!(copy.error(&roll_back).subclass(), Some("OTHER_WAREHOUSE"));
        assert_eq!(copy.error(&format!("{roll_back} FORCE")).subclass(), Some("DESTINATION_EXISTS"));

        std::fs::remove_file(disk::log_file(&old.root, 1, "json")).unwrap();
        old.append("b.parquet", json!([[2, "b"]]));
        assert_eq!(copy.error(&convert).subclass(), Some("OTHER_WAREHOUSE"));
        original.run(&convert);
        original.assert_rows(&format!("{schema}.t"), &["1|a", "2|b"]);
    }
}

#[test]
fn a_location_that_is_open_again_beside_its_table_is_reported_and_closed() {
    for by_force in [false, true] {
        let sandbox = Sandbox::new();
        let old = samples::plain(&sandbox, "t");
        sandbox.run("ALTER TABLE t SET MANAGED");
        let mut rows = ROWS.to_vec();
        if by_force {
            disk::without(&sandbox.location("t"), || {
                sandbox.run("ALTER TABLE delta.`$DIR/t` UNSET MANAGED FORCE")
            });
            sandbox.run("INSERT INTO delta.`$DIR/t` VALUES (4, 'd')");
            rows.push("4|d");
        } else {
            std::fs::remove_file(disk::log_file(&old.root, 2, "json")).unwrap();
        }
        assert_eq!(sandbox.cells("VERIFY TABLE t", "fault"), "FENCE_OVERWRITTEN");
        sandbox.run("ALTER TABLE t SET MANAGED");
        sandbox.fails("SELECT * FROM delta.`$DIR/t`", ErrorClass::TableMoved);
        assert_eq!(sandbox.rows("VERIFY TABLE t"), [""; 0]);
        sandbox.assert_rows("t", &rows);
    }
}

#[test]
fn a_catalog_that_was_copied_during_a_move_cannot_cancel_the_finished_move() {
    let sandbox = Sandbox::new();
    HandMade::at(sandbox.path("t")).append("a.parquet", json!([[1, "a"]]));
    sandbox.run("CREATE SCHEMA shared MANAGED LOCATION '$DIR/shared'");
    sandbox.run("CREATE TABLE shared.t LOCATION '$DIR/t'");
    let copy = || disk::copy(&sandbox.path("warehouse"), &sandbox.path("copy"));
    sandbox.during_copy("ALTER TABLE shared.t SET MANAGED", copy).unwrap();
    let refusal = sandbox.other_warehouse("copy").error("ALTER TABLE shared.t CANCEL MOVE");
    assert_eq!(refusal.subclass(), Some("ALREADY_FENCED"));
    sandbox.assert_rows("shared.t", &["1|a"]);
}

#[test]
fn a_backup_that_has_copied_the_fence_does_not_lead_to_its_original() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let backup = sandbox.path("backup");
    disk::copy(&table.root, &backup);
    sandbox.register("backup");
    sandbox.run("ALTER TABLE t SET MANAGED");
    std::fs::copy(disk::log_file(&table.root, 2, "json"), disk::log_file(&backup, 2, "json")).unwrap();
    for statement in [
        "SELECT * FROM backup",
        "DELETE FROM backup",
        "INSERT INTO backup VALUES (4, 'd')",
        "VACUUM backup",
        "VERIFY TABLE backup",
        "CREATE TABLE c CLONE backup",
        "ALTER TABLE backup SET MANAGED",
    ] {
        assert_mentions(sandbox.error(statement), "the fence of another table");
    }
    sandbox.run("DROP TABLE backup");
    sandbox.assert_rows("t", ROWS);
}
