//! `REPLACE TABLE … CLONE`: one commit that touches only what changed.

use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, amend, disk, kernel, remove};

const REFRESH: &str = "CREATE OR REPLACE TABLE c DEEP CLONE t";
const COUNTS: &str = "num_copied_files, num_removed_files";

#[test]
fn a_refresh_copies_and_commits_only_what_another_engine_changed() {
    let sandbox = Sandbox::new();
    let mut source = samples::plain(&sandbox, "t");
    let dropped = source.append("c.parquet", json!([[4, "d"]]));
    assert_eq!(sandbox.cells(REFRESH, COUNTS), "3|0");
    source.commit([remove(&dropped), source.file("d.parquet", json!([[5, "e"]]))]);
    // A file that is copied already is not read again.
    disk::without(&source.root.join("a.parquet"), || assert_eq!(sandbox.cells(REFRESH, COUNTS), "1|1"));

    let root = sandbox.location("c");
    assert_eq!(disk::action(&root, 1, "add")["path"], "d.parquet");
    assert_eq!(disk::action(&root, 1, "remove")["path"], "c.parquet");
    assert!(disk::actions(&root, 1, "metaData").is_empty() && disk::actions(&root, 1, "protocol").is_empty());
    sandbox.assert_rows("c", &[ROWS, &["5|e"]].concat());
    sandbox.assert_rows_at("c", 0, &[ROWS, &["4|d"]].concat());
}

#[test]
fn a_new_deletion_vector_is_copied_without_its_data_file() {
    let sandbox = Sandbox::new();
    let mut source = samples::with_vector(&sandbox, "t");
    sandbox.run(REFRESH);
    let add = json!({ "add": disk::action(&source.root, 1, "add") });
    source.delete_rows(&add, source.relative_vector("", &[0, 3]));
    assert_eq!(sandbox.cells(REFRESH, "num_copied_files"), "0");
    sandbox.run(&format!("{REFRESH} VERSION AS OF 0"));
    disk::without(&source.root, || {
        sandbox.assert_rows_at("c", 0, ROWS);
        sandbox.assert_rows_at("c", 1, &ROWS[1..]);
        sandbox.assert_rows_at("c", 2, &[ROWS, &["4|d"]].concat());
    });
}

#[test]
fn a_recreated_source_with_the_same_file_names_sizes_and_times_is_copied_again() {
    let sandbox = Sandbox::new();
    let refresh = |rows| {
        let add = HandMade::at(sandbox.path("t")).append("a.parquet", rows);
        assert_eq!(sandbox.cells("CREATE OR REPLACE TABLE c CLONE delta.`$DIR/t`", "num_copied_files"), "1");
        std::fs::remove_dir_all(sandbox.path("t")).unwrap();
        add
    };
    assert_eq!(refresh(json!([[1, "a"]])), refresh(json!([[2, "b"]])));
    sandbox.assert_rows("c", &["2|b"]);
    sandbox.assert_rows_at("c", 0, &["1|a"]);
}

#[test]
fn the_protocol_is_never_lowered() {
    let sandbox = Sandbox::new();
    let target = samples::with_vector(&sandbox, "c");
    samples::filled(&sandbox, HandMade::at(sandbox.path("t")).legacy_protocol(1, 3));
    sandbox.run(REFRESH);
    assert_eq!(
        sandbox.cells("DESCRIBE DETAIL c", "id, minReaderVersion, minWriterVersion, tableFeatures"),
        format!("{}|3|7|[appendOnly, checkConstraints, deletionVectors, invariants]", target.id)
    );
    sandbox.assert_rows("c", ROWS);
    sandbox.assert_rows_at("c", 0, &[ROWS, &["4|d"]].concat());
}

#[test]
fn a_clone_of_an_unclustered_table_removes_the_clustering_domain_and_no_other() {
    let sandbox = Sandbox::new();
    let target = samples::clustered(&sandbox, "c");
    samples::plain(&sandbox, "t");
    sandbox.run(REFRESH);
    let domain = disk::action(&target.root, 1, "domainMetadata");
    assert_eq!((&domain["domain"], &domain["removed"]), (&json!("delta.clustering"), &json!(true)));
    assert_eq!(sandbox.cells("DESCRIBE DETAIL c", "clusteringColumns"), "[]");
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn a_shallow_clone_replaces_the_rows_and_the_schema_of_a_table_in_one_commit() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    sandbox.run("CREATE TABLE c PARTITIONED BY (day) AS SELECT 'old' AS note, DATE '2020-01-02' AS day");
    sandbox.run("CREATE OR REPLACE TABLE c SHALLOW CLONE t");
    assert_eq!(sandbox.history("c", "version, operation")[1..], ["1|CLONE"]);
    sandbox.assert_rows("c", ROWS);
    sandbox.assert_rows_at("c", 0, &["old|2020-01-02"]);
}

#[test]
fn a_deep_refresh_makes_a_shallow_clone_independent() {
    let sandbox = Sandbox::new();
    let source = samples::with_vector(&sandbox, "t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    assert_eq!(sandbox.cells(REFRESH, COUNTS), "1|1");
    disk::without(&source.root, || sandbox.assert_rows("c", ROWS));
}

#[test]
fn a_refresh_copies_nothing_again_after_either_table_has_moved() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    sandbox.run("CREATE TABLE c CLONE t LOCATION '$DIR/c'");
    for table in ["t", "c"] {
        sandbox.run(&format!("ALTER TABLE {table} SET MANAGED"));
        assert_eq!(sandbox.cells(REFRESH, COUNTS), "0|0");
        sandbox.assert_rows("c", ROWS);
    }
}

#[test]
fn a_table_can_be_put_back_from_its_own_shallow_clone() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    sandbox.run("CREATE TABLE saved SHALLOW CLONE t");
    sandbox.run("INSERT OVERWRITE t VALUES (9, 'z')");
    assert_eq!(sandbox.cells("REPLACE TABLE t DEEP CLONE saved FORCE", COUNTS), "0|1");
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn rows_that_a_refresh_leaves_alone_keep_their_row_ids() {
    let sandbox = Sandbox::new();
    samples::row_tracked(&sandbox, "t");
    sandbox.run(REFRESH);
    let before = kernel::row_ids(&sandbox.location("c")).unwrap();
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    sandbox.run(REFRESH);
    assert_eq!(kernel::row_ids(&sandbox.location("c")).unwrap(), [before, vec!["4|3".into()]].concat());
}

#[test]
fn a_refresh_replaces_a_file_whose_name_a_careless_writer_used_again() {
    let sandbox = Sandbox::new();
    let mut source = samples::plain(&sandbox, "t");
    sandbox.run(REFRESH);
    let add = source.file("b.parquet", json!([[7, "x"]]));
    source.commit([amend(&add, json!({ "tags": { "rewritten": "true" } }))]);
    sandbox.run(REFRESH);
    sandbox.assert_rows("c", &["1|a", "2|b", "7|x"]);
    sandbox.assert_rows_at("c", 0, ROWS);
}
