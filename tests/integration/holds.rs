//! A shallow clone keeps its files, whichever catalog the deleter has and whether or not the clone can be read.

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, assert_mentions, disk};

const OVERWRITE: &str = "INSERT OVERWRITE t VALUES (9, 'z')";

fn markers(table: &HandMade) -> usize {
    disk::contents(&table.root.join("_lakeshift/markers")).len()
}

#[test]
fn another_catalog_spares_a_clone_at_any_depth_and_wherever_it_moves() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    sandbox.run("CREATE TABLE between SHALLOW CLONE t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE between LOCATION '$DIR/c'");
    sandbox.run("DROP TABLE between");
    sandbox.maintain_after_windows();
    sandbox.run("ALTER TABLE c SET MANAGED");
    sandbox.run(OVERWRITE);
    let other = sandbox.other_warehouse("other");
    assert_eq!(other.vacuum_all("delta.`$DIR/t`"), "0");
    std::fs::remove_dir_all(sandbox.path("c")).unwrap();
    assert_eq!(other.vacuum_all("delta.`$DIR/t`"), "0");
    sandbox.assert_rows("c", ROWS);
    assert_eq!(sandbox.rows("SELECT clone_name FROM (SHOW CLONES OF t)"), ["main.default.c"]);
}

#[test]
fn a_marker_goes_with_its_hold_and_upkeep_writes_one_that_is_missing() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    sandbox.run("CREATE OR REPLACE TABLE c SHALLOW CLONE t");
    assert_eq!(markers(&table), 1);
    std::fs::remove_dir_all(table.root.join("_lakeshift")).unwrap();
    assert_eq!((sandbox.maintain().len(), markers(&table)), (0, 1));
    sandbox.run("DROP TABLE c");
    sandbox.maintain_after_windows();
    assert_eq!(markers(&table), 0);
}

#[test]
fn a_dry_run_a_rehearsal_and_a_clone_that_fails_leave_no_marker() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let before = disk::contents(&table.root);
    sandbox.run("CREATE TABLE c SHALLOW CLONE t DRY RUN");
    let warehouse = sandbox.path("warehouse");
    sandbox
        .connect(|builder| builder.write_only_below(warehouse.to_str().unwrap()))
        .run("CREATE TABLE c SHALLOW CLONE t");
    disk::write(&sandbox.path("file"), "");
    sandbox.error("CREATE TABLE d SHALLOW CLONE t LOCATION '$DIR/file/d'");
    assert!(disk::contents(&table.root) == before);
    assert_eq!(sandbox.rows("SELECT clone_name FROM (SHOW CLONES OF t)"), ["main.default.c"]);
}

#[test]
fn a_clone_of_a_read_only_source_says_that_only_this_catalog_protects_it() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    // Permissions do not hold root back, and this does.
    disk::write(&table.root.join("_lakeshift"), "");
    let exit = sandbox.shell(&["-c", "CREATE TABLE c SHALLOW CLONE t"]);
    assert_eq!(exit.status, Some(0));
    assert_mentions(exit.stderr, "only this catalog protects");
    std::fs::remove_file(table.root.join("_lakeshift")).unwrap();
    sandbox.run(OVERWRITE);
    assert_eq!(sandbox.vacuum_all("t"), "0");
}

#[test]
fn a_clone_that_cannot_be_read_holds_what_it_was_cloned_from_and_no_more() {
    for (catalog, log_is_cleaned) in [("warehouse", false), ("other", false), ("warehouse", true)] {
        let sandbox = Sandbox::new();
        let mut table = HandMade::at(sandbox.path("t")).property("delta.checkpointInterval", "2");
        table.append("a.parquet", json!([[1, "a"], [2, "b"]]));
        sandbox.register("t");
        sandbox.run("CREATE TABLE c SHALLOW CLONE t LOCATION '$DIR/c'");
        table.append("b.parquet", json!([[3, "c"]]));
        sandbox.run("CREATE OR REPLACE TABLE c SHALLOW CLONE t");
        sandbox.run("INSERT INTO t VALUES (8, 'y')");
        sandbox.run(OVERWRITE);
        if log_is_cleaned {
            table.clean_log_before(2);
        }
        disk::without(&sandbox.path("c"), || {
            let session = sandbox.other_warehouse(catalog);
            let shown =
                session.cells("SHOW CLONES OF delta.`$DIR/t`", "source_version, num_held_files, readable");
            assert_eq!(shown, "1|2|false");
            assert_eq!(session.vacuum_all("delta.`$DIR/t`"), "1");
        });
        sandbox.assert_rows("c", ROWS);
    }
}

#[test]
fn a_dropped_external_clone_holds_until_it_is_released() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t LOCATION '$DIR/c'");
    sandbox.run(OVERWRITE);
    assert_mentions(sandbox.error("ALTER TABLE t RELEASE CLONE c FORCE"), "DROP it");
    sandbox.run("DROP TABLE c");
    assert_eq!(
        sandbox.cells("SHOW CLONES OF t", "clone_name, dropped, readable"),
        "main.default.c|true|true"
    );
    sandbox.maintain_after_windows();
    assert_eq!(sandbox.vacuum_all("t"), "0");
    sandbox.assert_rows("delta.`$DIR/c`", ROWS);

    assert_mentions(sandbox.error("ALTER TABLE t RELEASE CLONE '$DIR/c'"), "FORCE");
    std::fs::remove_dir_all(sandbox.path("c")).unwrap();
    assert_eq!(sandbox.vacuum_all("t"), "0");
    sandbox.run("ALTER TABLE t RELEASE CLONE '$DIR/c'");
    assert_eq!((sandbox.rows("SHOW CLONES OF t").len(), markers(&table)), (0, 0));
    assert_eq!(sandbox.vacuum_all("t"), "2");
}

#[test]
fn a_released_clone_cannot_be_brought_back() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    for statement in
        ["CREATE TABLE c SHALLOW CLONE t", OVERWRITE, "DROP TABLE c", "ALTER TABLE t RELEASE CLONE c"]
    {
        sandbox.run(statement);
    }
    assert_eq!(sandbox.vacuum_all("t"), "2");
    assert_mentions(sandbox.fails("UNDROP TABLE c", ErrorClass::TableNotFound), "RELEASE CLONE");
}

#[test]
fn files_in_many_folders_get_one_marker_at_their_tables_root() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"));
    let adds: Vec<_> =
        (0..150).map(|id| table.file(&format!("{id}/x/a.parquet"), json!([[id, "a"]]))).collect();
    table.commit(adds);
    sandbox.run("CREATE TABLE c SHALLOW CLONE delta.`$DIR/t`");
    sandbox.run("TRUNCATE TABLE delta.`$DIR/t`");
    assert_eq!(markers(&table), 1);
    assert_eq!(sandbox.other_warehouse("other").vacuum_all("delta.`$DIR/t`"), "0");
}

#[test]
fn a_table_whose_folder_is_named_like_a_partition_gets_its_marker() {
    let sandbox = Sandbox::new();
    let table = "delta.`$DIR/env=prod`";
    sandbox.run(&format!("CREATE TABLE {table} PARTITIONED BY (p) AS SELECT 1 AS id, 'a' AS p"));
    sandbox.run(&format!("CREATE TABLE between SHALLOW CLONE {table}"));
    sandbox.run("CREATE TABLE c SHALLOW CLONE between");
    assert_eq!(disk::contents(&sandbox.path("env=prod/_lakeshift/markers")).len(), 2);
}

#[test]
fn another_catalog_cannot_clone_what_a_purge_has_taken() {
    let sandbox = Sandbox::new();
    for statement in
        ["CREATE TABLE t AS SELECT 1 AS id", "CREATE TABLE c SHALLOW CLONE t", "INSERT INTO t VALUES (2)"]
    {
        sandbox.run(statement);
    }
    let clone = format!("CREATE TABLE late SHALLOW CLONE delta.`{}`", sandbox.location("t").display());
    sandbox.run("DROP TABLE t FORCE");
    assert_eq!(sandbox.maintain_after_windows(), ["PURGE DROPPED TABLE SUCCESSFUL"]);
    sandbox.other_warehouse("other").fails(&clone, ErrorClass::FileNotFound);
}
