//! `RESTORE` over other engines' tables, clones and moves.

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{
    HandMade, Sandbox, amend, assert_mentions, disk, inline_vector, kernel, mapped_column, remove,
};

#[test]
fn rows_return_and_go_when_the_same_file_had_another_deletion_vector() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
    let add = table.append("a.parquet", json!([[1, "a"], [2, "b"], [3, "c"]]));
    let add = table.delete_rows(&add, table.relative_vector("", &[0]));
    table.delete_rows(&add, inline_vector(&[0, 1]));
    sandbox.register("t");
    for version in [1, 0, 2, 0] {
        sandbox.run(&format!("RESTORE t TO VERSION AS OF {version}"));
        sandbox.assert_rows("t", &ROWS[version..]);
    }
}

#[test]
fn the_protocol_is_never_lowered() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t").features(&["appendOnly", "invariants", "deletionVectors"]);
    table.properties["team"] = "sales".into();
    table.redefine();
    let protocol = || sandbox.cells("DESCRIBE DETAIL t", "minReaderVersion, minWriterVersion, tableFeatures");
    let before = protocol();
    sandbox.run("RESTORE t TO VERSION AS OF 0");
    assert!(disk::actions(&table.root, 3, "protocol").is_empty());
    assert_eq!((protocol(), sandbox.cells("DESCRIBE DETAIL t", "properties")), (before, "{}".into()));
    sandbox.assert_rows("t", &ROWS[..2]);
}

#[test]
fn a_missing_or_short_file_or_vector_stops_it_before_it_commits() {
    for (index, is_short) in [(0, false), (1, false), (0, true)] {
        let sandbox = Sandbox::new();
        let table = samples::with_vector(&sandbox, "t");
        let name = disk::data_files(&table.root).remove(index);
        sandbox.run("INSERT OVERWRITE t VALUES (9, 'z')");
        match is_short {
            true => disk::write(&table.root.join(&name), "PAR1"),
            false => std::fs::remove_file(table.root.join(&name)).unwrap(),
        }
        let before = disk::contents(&table.root);
        let class = if is_short { ErrorClass::DamagedFile } else { ErrorClass::FileNotFound };
        assert_mentions(sandbox.fails("RESTORE t TO VERSION AS OF 1", class), &name);
        assert!(disk::contents(&table.root) == before);
        sandbox.assert_rows("t", &["9|z"]);
    }
}

#[test]
fn a_dropped_column_returns_with_its_values_and_column_ids_are_not_used_twice() {
    let sandbox = Sandbox::new();
    let table = HandMade::at(sandbox.path("t"))
        .columns([mapped_column("id", "long", 1), mapped_column("name", "string", 2)])
        .legacy_protocol(2, 5)
        .property("delta.columnMapping.mode", "name")
        .property("delta.columnMapping.maxColumnId", "2");
    let mut table = samples::filled(&sandbox, table).property("delta.columnMapping.maxColumnId", "3");
    table.columns[1] = mapped_column("name", "string", 3);
    table.redefine();
    sandbox.run("RESTORE t TO TIMESTAMP AS OF '2024-01-01 01:30:00'");
    assert_eq!(
        disk::action(&table.root, 3, "metaData")["configuration"]["delta.columnMapping.maxColumnId"],
        "3"
    );
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_shallow_clone_that_is_restored_holds_its_sources_files_again() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    sandbox.allow_short_retention();
    for statement in [
        "CREATE TABLE c SHALLOW CLONE t",
        "TRUNCATE TABLE c",
        "VACUUM c RETAIN 0 HOURS",
        "VACUUM t RETAIN 0 HOURS",
        "RESTORE c TO VERSION AS OF 0",
        "TRUNCATE TABLE t",
        "VACUUM t RETAIN 0 HOURS",
    ] {
        sandbox.run(statement);
    }
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn a_version_from_before_a_move_is_restored_from_the_new_location() {
    for is_absolute in [false, true] {
        let sandbox = Sandbox::new();
        let mut table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
        let mut add = table.file("a.parquet", json!([[1, "a"], [2, "b"], [3, "c"], [4, "d"]]));
        add = amend(&add, json!({ "deletionVector": table.relative_vector("", &[3]) }));
        if is_absolute {
            let vector = table.absolute_vector("vector.bin", &[3]);
            add = amend(&add, json!({ "path": table.root.join("a.parquet"), "deletionVector": vector }));
        }
        table.commit([add.clone()]);
        table.commit([remove(&add), table.file("b.parquet", json!([[9, "z"]]))]);
        sandbox.register("t");
        sandbox.run("ALTER TABLE t SET MANAGED");
        disk::without(&table.root, || {
            sandbox.run("RESTORE t TO VERSION AS OF 0");
            sandbox.assert_rows("t", ROWS);
        });
    }
}

#[test]
fn the_feed_shows_a_restore_as_the_rows_that_differ_in_both_readers() {
    let sandbox = Sandbox::new();
    let table = samples::with_vector(&sandbox, "t");
    sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.enableChangeDataFeed = true)");
    sandbox.run("UPDATE t SET id = 5 WHERE id = 1");
    sandbox.run("RESTORE t TO VERSION AS OF 2");
    let ours =
        sandbox.rows("SELECT id, _change_type, _commit_version FROM table_changes('t', 4) ORDER BY id");
    assert_eq!(ours, ["1|insert|4", "5|delete|4"]);
    assert_eq!(kernel::changes(&table.root, 4).unwrap(), ours);
}
