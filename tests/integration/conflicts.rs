//! A statement is planned, a rival commits, and then the statement runs.

use lakeshift::ErrorClass::{self, ConcurrentAppend, ConcurrentDelete, MetadataChanged, ProtocolChanged};
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, disk, kernel, remove, sorted};

const APPEND: &str = "INSERT INTO t VALUES (4, 'd')";
const OVERWRITE: &str = "INSERT OVERWRITE t VALUES (4, 'd')";

/// The statement must fail, leave no file behind, and succeed when it is run again.
#[track_caller]
fn assert_conflict(statement: &str, rival: impl FnOnce(&Sandbox, HandMade), class: ErrorClass) {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let planned = sandbox.plan(statement);
    rival(&sandbox, table);
    let before = disk::contents(&sandbox.path("t"));
    let error = planned().expect_err(statement);
    assert_eq!((error.class(), error.class().sqlstate()), (class, "2D521"), "{statement}\n{error}");
    assert_eq!(disk::contents(&sandbox.path("t")), before);
    sandbox.run(statement);
}

fn append(_: &Sandbox, mut table: HandMade) {
    table.append("rival.parquet", json!([[9, "z"]]));
}

#[test]
fn a_plain_append_goes_through_after_any_change_of_rows() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    let planned = sandbox.plan(APPEND);
    sandbox.run("INSERT OVERWRITE t VALUES (8, 'y')");
    table.append("rival.parquet", json!([[9, "z"]]));
    assert_eq!(planned().unwrap(), ["1"]);
    sandbox.assert_rows("t", &["4|d", "8|y", "9|z"]);
}

#[test]
fn a_statement_that_read_the_table_conflicts_with_an_append() {
    for statement in
        [OVERWRITE, "INSERT INTO t SELECT * FROM t", "CREATE OR REPLACE TABLE t AS SELECT * FROM t"]
    {
        assert_conflict(statement, append, ConcurrentAppend);
    }
}

#[test]
fn an_overwrite_conflicts_with_the_removal_of_a_file() {
    let delete = |_: &Sandbox, mut table: HandMade| {
        table.commit([remove(&json!({ "add": disk::action(&table.root, 1, "add") }))]);
    };
    assert_conflict(OVERWRITE, delete, ConcurrentDelete);
}

#[test]
fn every_write_conflicts_with_a_change_of_metadata() {
    for statement in [APPEND, OVERWRITE, "ALTER TABLE t SET TBLPROPERTIES ('tier' = '1')"] {
        let alter = |sandbox: &Sandbox, _| sandbox.run("ALTER TABLE t SET TBLPROPERTIES ('team' = 'sales')");
        assert_conflict(statement, alter, MetadataChanged);
    }
}

#[test]
fn an_append_conflicts_with_a_change_of_protocol() {
    assert_conflict(APPEND, |_, table| table.features(&["deletionVectors"]).redefine(), ProtocolChanged);
}

#[test]
fn an_append_does_not_land_in_another_table_that_took_the_folder() {
    let recreate = |_: &Sandbox, table: HandMade| {
        std::fs::remove_dir_all(&table.root).unwrap();
        let mut other = HandMade::at(table.root);
        (0..2).for_each(|_| other.commit([]));
    };
    assert_conflict(APPEND, recreate, MetadataChanged);
}

#[test]
fn an_append_is_not_lost_in_a_version_that_log_clean_up_has_freed() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    let planned = sandbox.plan(APPEND);
    (2..=3).for_each(|_| table.commit([]));
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(3);
    // It may refuse, since it cannot check the commits that are gone, but it must not report a row that is not there.
    let added: &[&str] = if planned().is_ok() { &["4|d"] } else { &[] };
    sandbox.assert_rows("t", &[ROWS, added].concat());
}

#[test]
fn an_overwrite_of_one_partition_conflicts_only_with_rows_in_that_partition() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (id BIGINT, name STRING) PARTITIONED BY (name)");
    let overwrite = "INSERT OVERWRITE t PARTITION (name = 'a') VALUES (1)";
    let planned = sandbox.plan(overwrite);
    sandbox.run("INSERT INTO t VALUES (2, 'b')");
    planned().unwrap();
    let planned = sandbox.plan(overwrite);
    sandbox.run("INSERT INTO t VALUES (3, 'a')");
    assert_eq!(planned().unwrap_err().class(), ConcurrentAppend);
    sandbox.assert_rows("t", &["1|a", "2|b", "3|a"]);
}

#[test]
fn a_refresh_does_not_overwrite_a_row_that_arrived_while_it_copied() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run("CREATE TABLE c (id BIGINT, name STRING)");
    let refresh =
        sandbox.during_copy("REPLACE TABLE c CLONE t", || sandbox.run("INSERT INTO c VALUES (9, 'z')"));
    assert_eq!(refresh.unwrap_err().class(), ConcurrentAppend);
    sandbox.assert_rows("c", &["9|z"]);
    sandbox.run("REPLACE TABLE c CLONE t");
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn a_clone_has_no_name_while_it_copies_and_yields_to_a_table_that_takes_the_name() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let clone = sandbox.during_copy("CREATE TABLE c CLONE t", || {
        sandbox.fails("SELECT * FROM c", ErrorClass::TableNotFound);
        sandbox.run("CREATE TABLE c AS SELECT 9 AS id");
    });
    assert_eq!(clone.unwrap_err().class(), ErrorClass::TableAlreadyExists);
    sandbox.assert_rows("c", &["9"]);
}

#[test]
fn a_clone_is_of_one_version_however_the_source_changes_meanwhile() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.during_copy("CREATE TABLE c CLONE t", || sandbox.run(OVERWRITE)).unwrap();
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn two_appends_that_were_planned_together_get_different_row_ids() {
    let sandbox = Sandbox::new();
    let table = samples::row_tracked(&sandbox, "t");
    for planned in [sandbox.plan(APPEND), sandbox.plan("INSERT INTO t VALUES (5, 'e')")] {
        planned().unwrap();
    }
    assert_eq!(kernel::row_ids(&table.root).unwrap(), sorted(["1|0", "2|1", "3|102", "4|103", "5|104"]));
}

#[test]
fn a_move_is_no_conflict_and_the_statements_files_follow_the_table() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    for (statement, direction, rows) in
        [(APPEND, "SET", &[ROWS, &["4|d"]].concat()[..]), (OVERWRITE, "UNSET", &["4|d"])]
    {
        let (planned, old) = (sandbox.plan(statement), sandbox.location("t"));
        sandbox.run(&format!("ALTER TABLE t {direction} MANAGED"));
        planned().unwrap();
        disk::without(&old, || sandbox.assert_rows("t", rows));
    }
}

#[test]
fn a_change_of_properties_that_was_planned_before_a_move_keeps_what_the_move_set() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let planned = sandbox.plan("ALTER TABLE t SET TBLPROPERTIES ('team' = 'sales')");
    sandbox.run("ALTER TABLE t SET MANAGED");
    planned().unwrap();
    let root = sandbox.location("t");
    let mut expected = disk::action(&root, 3, "metaData");
    expected["configuration"]["team"] = "sales".into();
    assert_eq!(disk::action(&root, 4, "metaData"), expected);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_write_by_path_that_was_planned_before_a_move_is_refused() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let planned = sandbox.plan("INSERT INTO delta.`$DIR/t` VALUES (4, 'd')");
    sandbox.run("ALTER TABLE t SET MANAGED");
    assert_eq!(planned().unwrap_err().class(), ErrorClass::TableMoved);
    sandbox.assert_rows("t", ROWS);
}
