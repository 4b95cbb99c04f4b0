//! Paths are written as Spark needs them, and those that were not are mended without a change to any row.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use object_store::memory::InMemory;
use serde_json::{Value, json};

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, amend, assert_mentions, disk, kernel, sorted};

const NAMES: [&str; 2] = ["München/C++.parquet", "plain.parquet"];

fn with_vectors(sandbox: &Sandbox) -> HandMade {
    HandMade::at(sandbox.path("t"))
        .features(&["appendOnly", "deletionVectors"])
        .property("delta.enableDeletionVectors", "true")
}

/// The table `t`, as Spark writes it.
fn source(sandbox: &Sandbox, mut table: HandMade) -> HandMade {
    let files = [table.file(NAMES[0], json!([[1, "a"], [2, "b"]])), table.file(NAMES[1], json!([[3, "c"]]))];
    table.commit(files);
    sandbox.register("t");
    table
}

fn plain_source(sandbox: &Sandbox) -> HandMade {
    source(sandbox, with_vectors(sandbox))
}

fn versions(root: &Path) -> impl Iterator<Item = u64> {
    (0..).take_while(|version| disk::log_file(root, *version, "json").exists())
}

/// Gives a table's commits the escapes and the URLs that Spark cannot use, as 0.1.0 did. That recorded no base either.
fn misspell(root: &Path) {
    let base = regex::Regex::new(r#","lakeshiftBase":.*?\]\}"#).unwrap();
    for version in versions(root) {
        let file = disk::log_file(root, version, "json");
        let text = base.replace(&fs::read_to_string(&file).unwrap(), "").into_owned();
        fs::write(file, text.replace('ü', "%C3%BC").replace("C++", "C%2B%2B").replace("file:/", "file:///"))
            .unwrap();
    }
    _ = fs::remove_file(disk::log_file(root, 0, "checkpoint.parquet"));
    _ = fs::remove_file(root.join("_delta_log/_last_checkpoint"));
}

/// The live paths of a replay that decodes nothing, like Spark's.
fn live_paths(root: &Path) -> Vec<String> {
    let key = |action: Value| {
        (action["path"].as_str().unwrap().to_owned(), action["deletionVector"]["pathOrInlineDv"].to_string())
    };
    let mut live = BTreeSet::new();
    for version in versions(root) {
        live.extend(disk::actions(root, version, "add").into_iter().map(key));
        disk::actions(root, version, "remove").into_iter().for_each(|remove| _ = live.remove(&key(remove)));
    }
    live.into_iter().map(|(path, _)| path).collect()
}

fn urls(sandbox: &Sandbox) -> [String; 2] {
    NAMES.map(|name| format!("file:{}/{name}", sandbox.path("t").display()))
}

fn faults(sandbox: &Sandbox, table: &str) -> Vec<String> {
    sandbox.rows(&format!("SELECT * FROM (VERIFY TABLE {table})"))
}

#[test]
fn clones_conversions_and_detached_tables_spell_paths_as_hadoop_does() {
    let sandbox = Sandbox::new();
    let root = plain_source(&sandbox).root;
    sandbox.run("CREATE TABLE shallow SHALLOW CLONE t");
    sandbox.run("CREATE TABLE deep DEEP CLONE t");
    sandbox.run("CREATE TABLE replica DEEP CLONE shallow WITH HISTORY");
    assert_eq!(live_paths(&sandbox.location("shallow")), urls(&sandbox));
    assert_eq!(live_paths(&sandbox.location("deep")), NAMES);
    sandbox.run("ALTER TABLE shallow DETACH");
    for table in ["shallow", "replica"] {
        let location = sandbox.location(table);
        assert_eq!(live_paths(&location), disk::data_files(&location));
        sandbox.assert_rows(table, ROWS);
    }
    let folder = sandbox.path("folder");
    NAMES.iter().for_each(|name| disk::write(&folder.join(name), fs::read(root.join(name)).unwrap()));
    sandbox.run("CONVERT TO DELTA parquet.`$DIR/folder`");
    assert_eq!(live_paths(&folder), NAMES);
}

#[test]
fn a_refresh_respells_in_a_commit_that_changes_no_row_and_copies_nothing() {
    for (depth, count) in [("DEEP", 1), ("SHALLOW", 2)] {
        let sandbox = Sandbox::new();
        source(&sandbox, with_vectors(&sandbox).property("delta.appendOnly", "true"));
        sandbox.run(&format!("CREATE TABLE c {depth} CLONE t"));
        let root = sandbox.location("c");
        let expected = live_paths(&root);
        misspell(&root);
        let found = faults(&sandbox, "c");
        assert_eq!(found.len(), count);
        ["MISSPELT", "C%2B%2B", "FSCK REPAIR TABLE"].iter().for_each(|part| assert_mentions(&found[0], part));

        let refresh = format!("REPLACE TABLE c {depth} CLONE t");
        assert_eq!(sandbox.cells(&refresh, "num_copied_files, num_removed_files"), "0|0");
        assert_eq!(live_paths(&root), expected);
        let actions = [disk::actions(&root, 2, "add"), disk::actions(&root, 2, "remove")].concat();
        assert_eq!(
            actions.iter().map(|action| &action["dataChange"]).collect::<Vec<_>>(),
            vec![false; 2 * count]
        );
        assert_eq!(faults(&sandbox, "c"), [""; 0]);
        sandbox.assert_rows("c", ROWS);
        sandbox.run(&refresh);
        assert_eq!(sandbox.history("c", "operation"), ["CLONE", "CLONE", "RESPELL", "CLONE"]);
    }
}

#[test]
fn three_slashes_stay_in_a_table_without_deletion_vectors() {
    let sandbox = Sandbox::new();
    source(&sandbox, HandMade::at(sandbox.path("t")));
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    let (root, [escaped, plain]) = (sandbox.location("c"), urls(&sandbox));
    misspell(&root);
    assert_eq!(faults(&sandbox, "c").len(), 1);
    sandbox.run("REPLACE TABLE c SHALLOW CLONE t");
    assert_eq!(live_paths(&root), [plain.replace("file:/", "file:///"), escaped]);
    assert_eq!(faults(&sandbox, "c"), [""; 0]);
}

#[test]
fn respelling_keeps_statistics_deletion_vectors_and_row_ids() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    let clone = "TABLE c SHALLOW CLONE t TBLPROPERTIES ('delta.enableRowTracking' = 'true')";
    sandbox.run(&format!("CREATE {clone}"));
    let root = sandbox.location("c");
    let (add, ids) = (disk::action(&root, 0, "add"), kernel::row_ids(&root).unwrap());
    misspell(&root);
    assert_eq!(sandbox.cells(&format!("REPLACE {clone}"), "num_removed_files"), "0");
    let expected = amend(&json!({ "add": add }), json!({ "dataChange": false }));
    assert_eq!(disk::action(&root, 2, "add"), expected["add"]);
    assert_eq!((live_paths(&root).len(), kernel::row_ids(&root).unwrap()), (1, ids));
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn a_file_that_a_refresh_adds_again_is_not_doubled_for_spark() {
    let sandbox = Sandbox::new();
    plain_source(&sandbox);
    sandbox.run("CREATE TABLE c DEEP CLONE t");
    let root = sandbox.location("c");
    misspell(&root);
    sandbox.run("REPLACE TABLE c DEEP CLONE t TBLPROPERTIES ('delta.enableRowTracking' = 'true')");
    assert_eq!(disk::actions(&root, 1, "add").len(), 2);
    assert_eq!(live_paths(&root), NAMES);
    sandbox.assert_rows_at("c", 1, ROWS);
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn vacuum_keeps_a_respelled_file_until_it_leaves_the_table() {
    let sandbox = Sandbox::new();
    source(&sandbox, with_vectors(&sandbox).property("delta.checkpointInterval", "1"));
    sandbox.run("CREATE TABLE c DEEP CLONE t");
    let root = sandbox.location("c");
    misspell(&root);
    sandbox.run("REPLACE TABLE c DEEP CLONE t");
    sandbox.allow_short_retention();
    assert_eq!(sandbox.cells("VACUUM c RETAIN 0 HOURS", "num_deleted_files"), "0");
    sandbox.assert_rows("c", ROWS);
    sandbox.run("TRUNCATE TABLE c");
    assert_eq!(sandbox.cells("VACUUM c RETAIN 0 HOURS", "num_deleted_files"), "2");
}

#[test]
fn restore_brings_no_misspelling_back() {
    for depth in ["DEEP", "SHALLOW"] {
        let sandbox = Sandbox::new();
        plain_source(&sandbox);
        sandbox.run(&format!("CREATE TABLE c {depth} CLONE t"));
        let root = sandbox.location("c");
        let expected = live_paths(&root);
        misspell(&root);
        sandbox.run(&format!("REPLACE TABLE c {depth} CLONE t"));
        assert_eq!(sandbox.cells("RESTORE TABLE c TO VERSION AS OF 0", "num_restored_files"), "0");
        sandbox.run("TRUNCATE TABLE c");
        assert_eq!(sandbox.cells("RESTORE TABLE c TO VERSION AS OF 0", "num_restored_files"), "2");
        assert_eq!(live_paths(&root), expected);
        sandbox.assert_rows("c", ROWS);
    }
}

#[test]
fn a_replica_follows_the_respelling_of_its_source_whichever_way_it_spells_its_own_names() {
    for (depth, escapes_all) in [("DEEP", false), ("SHALLOW", false), ("SHALLOW", true)] {
        let sandbox = Sandbox::new();
        plain_source(&sandbox);
        sandbox.run(&format!("CREATE TABLE c {depth} CLONE t"));
        misspell(&sandbox.location("c"));
        let ship = "CREATE OR REPLACE TABLE r DEEP CLONE c WITH HISTORY";
        sandbox.run(ship);
        let replica = sandbox.location("r");
        if escapes_all {
            misspell(&replica);
            fs::remove_file(replica.join("_lakeshift/hadoop-spelling")).unwrap();
        }
        sandbox.run(&format!("REPLACE TABLE c {depth} CLONE t"));
        assert_eq!(sandbox.cells(ship, "num_copied_files, num_copied_commits"), "0|2");
        assert_eq!(live_paths(&replica).len(), 2);
        assert_eq!(faults(&sandbox, "r").len(), usize::from(escapes_all));
        sandbox.assert_rows("r", ROWS);
        sandbox.run("DELETE FROM c WHERE id < 3");
        assert_eq!(sandbox.cells(ship, "num_copied_commits"), "1");
        sandbox.assert_rows("r", &["3|c"]);
    }
}

#[test]
fn a_respelling_too_large_for_spark_to_read_in_order_goes_by_a_third_spelling() {
    let sandbox = Sandbox::new();
    let mut table = with_vectors(&sandbox);
    let add = table.file("a.parquet", json!([[1, "a"]]));
    table.commit([amend(&add, json!({ "tags": { "padding": "x".repeat(3 << 20) } }))]);
    sandbox.register("t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    let root = sandbox.location("c");
    let expected = live_paths(&root);
    misspell(&root);
    sandbox.run("REPLACE TABLE c SHALLOW CLONE t");
    assert_mentions(&disk::action(&root, 2, "add")["path"], "/t/%61%2E%70");
    assert_eq!(live_paths(&root), expected);
    (2..=3).for_each(|version| sandbox.assert_rows_at("c", version, &["1|a"]));
}

#[test]
fn the_scheme_that_was_typed_survives_the_catalog_a_move_and_a_refresh() {
    let (sandbox, store) = (Sandbox::new(), Arc::new(InMemory::new()));
    let session = sandbox.connect(|builder| builder.object_store("s3://b", store));
    let folders = |clone: &str| {
        let paths = live_paths(&session.location(clone));
        sorted(paths.iter().map(|path| path.split('/').take(4).collect::<Vec<_>>().join("/")))
    };
    session.run("CREATE SCHEMA s MANAGED LOCATION 's3a://b/managed'");
    session.run("CREATE TABLE s.t LOCATION 's3a://b/t' AS SELECT 1 AS id");
    session.run("CREATE TABLE named SHALLOW CLONE s.t");
    session.run("CREATE TABLE c SHALLOW CLONE delta.`s3://b/t`");
    assert_eq!([folders("named"), folders("c")], [["s3a://b/t"], ["s3://b/t"]]);
    for source in ["s.t", "delta.`s3://b/t`"] {
        session.run(&format!("REPLACE TABLE c SHALLOW CLONE {source}"));
        assert_eq!(folders("c"), ["s3a://b/t"]);
    }
    for (statement, folder) in [("SET", "s3a://b/managed"), ("UNSET", "s3a://b/t")] {
        session.run(&format!("ALTER TABLE s.t {statement} MANAGED"));
        session.run("REPLACE TABLE named SHALLOW CLONE s.t");
        assert_eq!(folders("named"), [folder]);
    }
    assert_eq!(session.cells("DESCRIBE DETAIL s.t", "location"), "s3a://b/t");
}
