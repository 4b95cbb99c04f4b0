//! What a new clone takes from its source, and what it leaves behind.

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, amend, disk, kernel, sorted};

/// Clones `t` both ways, and gives `check` each clone's name and folder.
fn for_both_clones(sandbox: &Sandbox, check: impl Fn(&str, &std::path::Path)) {
    for depth in ["deep", "shallow"] {
        sandbox.run(&format!("CREATE TABLE {depth} {depth} CLONE t"));
        check(depth, &sandbox.location(depth));
    }
}

#[test]
fn a_clone_is_version_0_of_a_new_table_and_its_checkpoint_stands_alone() {
    let sandbox = Sandbox::new();
    let source = samples::with_vector(&sandbox, "t");
    let before = disk::contents(&source.root);
    for_both_clones(&sandbox, |clone, root| {
        assert_eq!(sandbox.history(clone, "version, operation"), ["0|CLONE"]);
        assert_ne!(sandbox.cells(&format!("DESCRIBE DETAIL {clone}"), "id"), source.id);
        disk::without(&disk::log_file(root, 0, "json"), || {
            assert_eq!(sandbox.rows(&format!("SELECT * FROM {clone}")), ROWS);
        });
        disk::without(&disk::log_file(root, 0, "checkpoint.parquet"), || {
            disk::without(&root.join("_delta_log/_last_checkpoint"), || sandbox.assert_rows(clone, ROWS));
        });
    });
    assert_eq!(disk::table_contents(&source.root), before);
}

#[test]
fn the_protocol_the_schema_the_constraints_and_the_properties_carry_over() {
    let sandbox = Sandbox::new();
    let mut source = HandMade::at(sandbox.path("t"))
        .legacy_protocol(1, 4)
        .property("delta.constraints.positive", "id > 0")
        .property("delta.fromTheFuture", "kept")
        .property("team", "sales");
    source.columns[1]["metadata"] = json!({ "comment": "who ordered", "app.tag": [1, 2] });
    let source = samples::filled(&sandbox, source);
    let original = disk::action(&source.root, 0, "metaData");
    for_both_clones(&sandbox, |clone, root| {
        assert_eq!(disk::action(root, 0, "protocol"), source.protocol);
        for key in ["schemaString", "partitionColumns", "configuration"] {
            assert_eq!(disk::action(root, 0, "metaData")[key], original[key]);
        }
        sandbox.fails(&format!("INSERT INTO {clone} VALUES (0, 'z')"), ErrorClass::CheckViolated);
    });
}

#[test]
fn typed_properties_override_the_sources_and_raise_the_protocol() {
    let sandbox = Sandbox::new();
    samples::filled(
        &sandbox,
        HandMade::at(sandbox.path("t")).property("team", "sales").property("tier", "1"),
    );
    sandbox.run(
        "CREATE TABLE c CLONE t TBLPROPERTIES ('team' = 'audit', 'delta.enableChangeDataFeed' = 'true')",
    );
    let root = sandbox.location("c");
    assert_eq!(
        disk::action(&root, 0, "metaData")["configuration"],
        json!({ "team": "audit", "tier": "1", "delta.enableChangeDataFeed": "true" })
    );
    assert_eq!(kernel::changes(&root, 0).unwrap(), ["1|insert|0", "2|insert|0", "3|insert|0"]);
}

#[test]
fn the_record_of_when_in_commit_timestamps_began_does_not_carry_over() {
    let sandbox = Sandbox::new();
    let mut source = samples::plain(&sandbox, "t")
        .features(&["inCommitTimestamp"])
        .property("delta.enableInCommitTimestamps", "true")
        .property("delta.inCommitTimestampEnablementVersion", "2")
        .property("delta.inCommitTimestampEnablementTimestamp", "1704074400000");
    source.redefine();
    for_both_clones(&sandbox, |_, root| {
        let properties = &disk::action(root, 0, "metaData")["configuration"];
        assert_eq!(*properties, json!({ "delta.enableInCommitTimestamps": "true" }));
        assert_eq!(
            disk::action(root, 0, "commitInfo")["inCommitTimestamp"],
            kernel::timestamp(root, 0).unwrap()
        );
    });
}

#[test]
fn clustering_is_the_only_domain_that_carries_over() {
    let sandbox = Sandbox::new();
    let source = samples::clustered(&sandbox, "t");
    for_both_clones(&sandbox, |_, root| {
        assert_eq!(
            disk::actions(root, 0, "domainMetadata"),
            disk::actions(&source.root, 0, "domainMetadata")[..1]
        );
    });
}

#[test]
fn a_file_keeps_its_statistics_and_tags_and_counts_as_new_data() {
    let sandbox = Sandbox::new();
    let mut source = samples::clustered(&sandbox, "t");
    let stats = r#"{"numRecords":1,"minValues":{"id":4},"maxValues":{"id":4},"nullCount":{"id":0}}"#;
    let compacted =
        json!({ "dataChange": false, "stats": stats, "tags": { "k": "v" }, "clusteringProvider": "liquid" });
    let add = amend(&source.file("b.parquet", json!([[4, "d"]])), compacted);
    source.commit([add.clone()]);
    source.checkpoint(Checkpoint::Classic);
    for_both_clones(&sandbox, |_, root| {
        let adds = disk::actions(root, 0, "add");
        let found = adds.iter().find(|add| add["path"].as_str().unwrap().ends_with("b.parquet")).unwrap();
        assert_eq!(*found, amend(&add, json!({ "path": found["path"], "dataChange": true }))["add"]);
    });
}

#[test]
fn only_a_deep_clone_keeps_the_progress_of_streams() {
    let sandbox = Sandbox::new();
    let mut source = samples::plain(&sandbox, "t");
    source.commit([json!({ "txn": { "appId": "stream", "version": 41 } })]);
    for_both_clones(&sandbox, |clone, root| {
        assert_eq!(kernel::stream_version(root, "stream").unwrap(), (clone == "deep").then_some(41));
    });
    source.commit([json!({ "txn": { "appId": "stream", "version": 42 } })]);
    sandbox.run("REPLACE TABLE deep DEEP CLONE t");
    assert_eq!(kernel::stream_version(&sandbox.location("deep"), "stream").unwrap(), Some(42));
}

#[test]
fn row_ids_are_assigned_anew_and_those_stored_in_files_no_longer_count() {
    let sandbox = Sandbox::new();
    samples::row_tracked(&sandbox, "t");
    for_both_clones(&sandbox, |clone, root| {
        for add in disk::actions(root, 0, "add") {
            assert_eq!(add["defaultRowCommitVersion"], 0);
        }
        sandbox.run(&format!("INSERT INTO {clone} VALUES (4, 'd')"));
        let rows = kernel::row_ids(root).unwrap();
        assert_eq!(sorted(rows.iter().map(|row| &row[2..])), ["0", "1", "2", "3"]);
    });
}

#[test]
fn a_clone_can_switch_row_tracking_on_for_files_that_have_no_statistics() {
    let sandbox = Sandbox::new();
    let mut source = HandMade::at(sandbox.path("t"));
    source.commit([amend(&source.file("a.parquet", json!([[1, "a"], [2, "b"]])), json!({ "stats": null }))]);
    sandbox.run("CREATE TABLE c CLONE delta.`$DIR/t` TBLPROPERTIES ('delta.enableRowTracking' = 'true')");
    sandbox.run("INSERT INTO c VALUES (3, 'c')");
    assert_eq!(kernel::row_ids(&sandbox.location("c")).unwrap(), ["1|0", "2|1", "3|2"]);
}

#[test]
fn a_deep_clone_copies_neither_change_data_nor_removed_files() {
    let sandbox = Sandbox::new();
    samples::with_change_data(&sandbox, "t");
    for_both_clones(&sandbox, |clone, root| {
        assert_eq!(disk::data_files(root), if clone == "deep" { &["b.parquet"][..] } else { &[] });
        assert_eq!(kernel::changes(root, 0).unwrap(), ["1|insert|0", "2|insert|0", "3|insert|0"]);
    });
}

#[test]
fn a_deep_clones_files_are_independent_copies_of_the_same_bytes() {
    let sandbox = Sandbox::new();
    let source = samples::with_vector(&sandbox, "t");
    sandbox.run("CREATE TABLE c DEEP CLONE t LOCATION '$DIR/c'");
    let (originals, copies) = (disk::contents(&source.root), disk::contents(&sandbox.path("c")));
    let names = disk::data_files(&source.root);
    assert_eq!(disk::data_files(&sandbox.path("c")), names);
    for name in names {
        assert_eq!(copies[&name], originals[&name]);
        // Writing in place would reach a hard link too.
        disk::write(&source.root.join(name), "overwritten");
    }
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn a_shallow_clone_does_not_look_at_the_data_files() {
    let sandbox = Sandbox::new();
    let source = samples::plain(&sandbox, "t");
    disk::without(&source.root.join("a.parquet"), || sandbox.run("CREATE TABLE c SHALLOW CLONE t"));
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn writes_to_a_shallow_clone_stay_in_its_own_folder() {
    let sandbox = Sandbox::new();
    let source = samples::plain(&sandbox, "t");
    let before = disk::contents(&source.root);
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    sandbox.run("INSERT OVERWRITE c SELECT id * 10, name FROM c");
    sandbox.assert_rows("c", &["10|a", "20|b", "30|c"]);
    sandbox.assert_rows_at("c", 0, ROWS);
    assert_eq!(disk::table_contents(&source.root), before);
}

#[test]
fn the_result_and_the_commit_give_the_sizes_of_the_real_files() {
    let sandbox = Sandbox::new();
    let files = disk::contents(&samples::plain(&sandbox, "t").root);
    let size = files["a.parquet"].len() + files["b.parquet"].len();
    assert_eq!(sandbox.rows("CREATE TABLE c CLONE t"), [format!("{size}|2|0|2|0|{size}")]);
    let info = disk::action(&sandbox.location("c"), 0, "commitInfo");
    assert_eq!(
        info["operationParameters"],
        json!({ "source": "main.default.t", "sourceVersion": "1", "isShallow": "false" })
    );
    assert_eq!(info["operationMetrics"]["copiedFilesSize"], size.to_string());
}

#[test]
fn a_location_that_holds_other_files_is_refused_and_left_alone() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    disk::write(&sandbox.path("c/notes.txt"), "mine");
    sandbox.fails("CREATE TABLE c CLONE t LOCATION '$DIR/c'", ErrorClass::NonEmptyLocation);
    assert_eq!(disk::contents(&sandbox.path("c")).into_keys().collect::<Vec<_>>(), ["notes.txt"]);
}
