//! What each table feature demands of a statement that changes rows, checked in the log and with the second reader.

use std::path::Path;

use lakeshift::ErrorClass;
use serde_json::{Value, json};

use crate::fixture::samples::{self, CHANGES, ROWS};
use crate::fixture::{
    HandMade, Sandbox, amend, assert_mentions, column, disk, domain, kernel, mapped_column, sorted,
    stored_columns, stored_rows,
};

const UPSERT: &str = "MERGE INTO t USING (VALUES (3, 'y'), (4, 'd')) AS s(id, name) ON t.id = s.id \
                      WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";

fn stats(add: &Value) -> Value {
    serde_json::from_str(add["stats"].as_str().unwrap()).unwrap()
}

fn file(root: &Path, action: &Value) -> std::path::PathBuf {
    root.join(action["path"].as_str().unwrap())
}

#[test]
fn a_new_deletion_vector_includes_the_old_one_and_loosens_the_files_bounds() {
    let sandbox = Sandbox::new();
    sandbox
        .run("CREATE TABLE t TBLPROPERTIES (delta.enableDeletionVectors = true) AS SELECT id FROM range(5)");
    let root = sandbox.location("t");
    for (version, id) in [(1, 4), (2, 0)] {
        sandbox.run(&format!("DELETE FROM t WHERE id = {id}"));
        let (old, new) = (disk::action(&root, version - 1, "add"), disk::action(&root, version, "add"));
        assert_eq!((&new["path"], &new["deletionVector"]["cardinality"]), (&old["path"], &json!(version)));
        assert_eq!((&stats(&new)["numRecords"], &stats(&new)["tightBounds"]), (&json!(5), &json!(false)));
    }
    sandbox.assert_rows("t", &["1", "2", "3"]);
    sandbox.run("DELETE FROM t WHERE id < 9");
    assert!(disk::actions(&root, 3, "add").is_empty());
    sandbox.assert_rows("t", &[]);
}

#[test]
fn a_file_without_statistics_gets_a_row_count_with_its_deletion_vector() {
    let sandbox = Sandbox::new();
    let table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
    let mut table = table.property("delta.enableDeletionVectors", "true");
    table.commit([amend(&table.file("a.parquet", json!([[1, "a"], [2, "b"]])), json!({ "stats": null }))]);
    sandbox.register("t");
    sandbox.run("DELETE FROM t WHERE id = 2");
    assert_eq!(stats(&disk::action(&table.root, 1, "add"))["numRecords"], 2);
    sandbox.assert_rows("t", &["1|a"]);
}

#[test]
fn no_deletion_vector_is_written_unless_the_property_asks_for_it() {
    let sandbox = Sandbox::new();
    let table = samples::filled(&sandbox, HandMade::at(sandbox.path("t")).features(&["deletionVectors"]));
    sandbox.run("DELETE FROM t WHERE id = 2");
    assert!(disk::action(&table.root, 2, "add")["deletionVector"].is_null());
    sandbox.assert_rows("t", &["1|a", "3|c"]);
}

#[test]
fn files_statistics_and_partition_values_use_the_physical_names_and_ids_of_mapped_columns() {
    for mode in ["name", "id"] {
        let sandbox = Sandbox::new();
        let place = json!({ "type": "struct", "fields": [mapped_column("city", "string", 3)] });
        let mut table = HandMade::at(sandbox.path("t"))
            .columns([
                mapped_column("id", "long", 1),
                mapped_column("my place", place, 2),
                mapped_column("part", "long", 4),
            ])
            .partitioned_by(&["part"])
            .legacy_protocol(2, 5)
            .property("delta.enableChangeDataFeed", "true")
            .property("delta.columnMapping.mode", mode)
            .property("delta.columnMapping.maxColumnId", "4");
        let add = table.file("a.parquet", json!([[1, ["Oslo"]], [2, ["Rome"]]]));
        table.commit([amend(&add, json!({ "partitionValues": { "col-4": "7" } }))]);
        sandbox.register("t");
        sandbox.run("UPDATE t SET `my place`.city = 'Bern' WHERE id = 2");

        let (add, cdc) = (disk::action(&table.root, 1, "add"), disk::action(&table.root, 1, "cdc"));
        let columns = ["col-1#1: Int64", "col-2#2", "col-3#3: Utf8", "_change_type: Utf8"];
        assert_eq!(stored_columns(&file(&table.root, &add)), columns[..3]);
        assert_eq!(stored_columns(&file(&table.root, &cdc)), columns);
        assert_eq!([&add["partitionValues"], &cdc["partitionValues"]], [&json!({ "col-4": "7" }); 2]);
        assert_eq!(stats(&add)["minValues"], json!({ "col-1": 1, "col-2": { "col-3": "Bern" } }));
        sandbox.assert_rows("t", &["1|{city: Oslo}|7", "2|{city: Bern}|7"]);
        assert_eq!(
            sandbox.rows("SELECT `my place`.city, _change_type FROM table_changes('t', 1) ORDER BY 1"),
            ["Bern|update_postimage", "Rome|update_preimage"]
        );
    }
}

#[test]
fn both_readers_find_each_changed_row_in_the_feed_and_no_row_that_was_only_copied() {
    for layout in ["", "PARTITIONED BY (name)"] {
        for vectors in [false, true] {
            let sandbox = Sandbox::new();
            sandbox.run(&format!(
                "CREATE TABLE t (id BIGINT, name STRING) {layout} TBLPROPERTIES (delta.enableChangeDataFeed = true, \
                 delta.enableDeletionVectors = {vectors}) AS VALUES (0, 'a'), (1, 'a'), (2, 'a'), (3, 'a')"
            ));
            for statement in [
                "DELETE FROM t WHERE id = 0",
                "UPDATE t SET name = 'x' WHERE id = 1",
                UPSERT,
                "OPTIMIZE t",
                "DELETE FROM t WHERE id = 4",
                "TRUNCATE TABLE t",
            ] {
                sandbox.run(statement);
            }
            let last = sandbox.history("t", "version").len() - 1;
            let mut expected = sorted([
                "0|delete|1",
                "1|update_preimage|2",
                "1|update_postimage|2",
                "3|update_preimage|3",
                "3|update_postimage|3",
                "4|insert|3",
            ]);
            expected.push(format!("4|delete|{}", last - 1));
            expected.extend((1..=3).map(|id| format!("{id}|delete|{last}")));
            let ours = sandbox.rows("SELECT id, _change_type, _commit_version FROM table_changes('t', 1)");
            assert_eq!(sorted(&ours), sorted(expected), "{layout} {vectors}");
            assert_eq!(
                kernel::changes(&sandbox.location("t"), 1).unwrap(),
                sorted(ours),
                "{layout} {vectors}"
            );
        }
    }
}

#[test]
fn each_kind_of_commit_starts_with_a_later_timestamp_even_if_the_last_writers_clock_was_ahead() {
    let sandbox = Sandbox::new();
    let table = HandMade::at(sandbox.path("t")).features(&["inCommitTimestamp"]);
    let mut table = samples::filled(&sandbox, table.property("delta.enableInCommitTimestamps", "true"));
    let in_2100 = 4_102_444_800_000_i64;
    table.commit_exactly([json!({ "commitInfo": { "inCommitTimestamp": in_2100 } })]);
    sandbox.allow_short_retention();
    let upkeep =
        ["OPTIMIZE t", "TRUNCATE TABLE t", "RESTORE t TO VERSION AS OF 1", "VACUUM t RETAIN 0 HOURS"];
    ["UPDATE t SET name = 'x' WHERE id = 1", "DELETE FROM t WHERE id = 2", UPSERT]
        .iter()
        .chain(&upkeep)
        .for_each(|sql| sandbox.run(sql));
    for version in 3..=10 {
        let commit = std::fs::read_to_string(disk::log_file(&table.root, version, "json")).unwrap();
        assert!(commit.starts_with(r#"{"commitInfo":"#), "{commit}");
        assert_eq!(kernel::timestamp(&table.root, version).unwrap(), in_2100 + version as i64 - 2);
    }
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn rows_keep_their_ids_through_every_rewrite_and_new_rows_get_unused_ones() {
    for vectors in [false, true] {
        let sandbox = Sandbox::new();
        let root = samples::row_tracked(&sandbox, "t").root;
        sandbox.run(&format!("ALTER TABLE t SET TBLPROPERTIES (delta.enableDeletionVectors = {vectors})"));
        let mut ids = sorted(["1|0", "2|1", "3|102"]);
        for statement in ["UPDATE t SET name = 'x' WHERE id > 1", "OPTIMIZE t", "OPTIMIZE t ZORDER BY (name)"]
        {
            sandbox.run(statement);
            assert_eq!(kernel::row_ids(&root).unwrap(), ids, "{statement}");
        }
        let mark = |version| {
            let domain = disk::action(&root, version, "domainMetadata");
            serde_json::from_str::<Value>(domain["configuration"].as_str().unwrap()).unwrap()["rowIdHighWaterMark"].as_i64().unwrap()
        };
        sandbox.run(UPSERT);
        let merged = sandbox.history("t", "version").len() as u64 - 1;
        let found = kernel::row_ids(&root).unwrap();
        assert_eq!(found[..3], ids);
        assert!((mark(merged - 1) + 1..=mark(merged)).contains(&found[3][2..].parse().unwrap()), "{found:?}");
        ids = found;
        sandbox.run("DELETE FROM t WHERE id = 1");
        assert_eq!(kernel::row_ids(&root).unwrap(), ids[1..]);
        sandbox.run(&format!("RESTORE t TO VERSION AS OF {merged}"));
        assert_eq!(kernel::row_ids(&root).unwrap(), ids);
    }
}

#[test]
fn a_copied_row_keeps_its_commit_version_and_an_updated_row_takes_the_new_one() {
    let sandbox = Sandbox::new();
    let root = samples::row_tracked(&sandbox, "t").root;
    sandbox.run("UPDATE t SET name = 'x' WHERE id = 2");
    sandbox.run("OPTIMIZE t");
    assert_eq!(
        stored_rows(&file(&root, &disk::action(&root, 3, "add"))),
        ["1|a|0|0", "2|x|1|2", "3|c|102|1"]
    );
    assert_eq!(disk::action(&root, 3, "commitInfo")["tags"]["delta.rowTracking.preserved"], "true");
}

#[test]
fn row_ids_are_stable_in_a_shallow_clone_whose_columns_are_mapped() {
    for mode in ["name", "id"] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!(
            "CREATE TABLE source (id BIGINT, name STRING) TBLPROPERTIES (delta.enableRowTracking = true, \
             delta.columnMapping.mode = '{mode}') AS VALUES (1, 'a'), (2, 'b'), (3, 'c')"
        ));
        sandbox.run("UPDATE source SET name = 'y' WHERE id = 3");
        sandbox.run("CREATE TABLE t SHALLOW CLONE source");
        let root = sandbox.location("t");
        let ids = kernel::row_ids(&root).unwrap();
        for statement in [
            "UPDATE t SET name = 'x' WHERE id = 2",
            "UPDATE t SET name = 'w' WHERE id = 1",
            "OPTIMIZE t ZORDER BY (id)",
        ] {
            sandbox.run(statement);
            assert_eq!(kernel::row_ids(&root).unwrap(), ids, "{mode}: {statement}");
        }
    }
}

#[test]
fn clustering_columns_get_statistics_and_only_clustered_files_claim_to_be() {
    let sandbox = Sandbox::new();
    let root = samples::clustered(&sandbox, "t").root;
    sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.dataSkippingNumIndexedCols = 0)");
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    sandbox.run("INSERT INTO t VALUES (5, 'e')");
    sandbox.run("OPTIMIZE t");
    assert!(disk::actions(&root, 4, "remove").iter().all(|remove| remove["path"] != "a.parquet"));
    sandbox.run("UPDATE t SET name = 'x' WHERE id = 2");
    for (version, largest, provider) in [(4, 5, json!("lakeshift")), (5, 3, Value::Null)] {
        let add = disk::action(&root, version, "add");
        assert_eq!(
            (&stats(&add)["maxValues"], &add["clusteringProvider"]),
            (&json!({ "id": largest }), &provider)
        );
    }
    assert_mentions(sandbox.fails("OPTIMIZE t ZORDER BY (name)", ErrorClass::InvalidArgument), "clustering");
    sandbox.assert_rows("t", &["1|a", "2|x", "3|c", "4|d", "5|e"]);
}

#[test]
fn a_checkpoint_keeps_live_domains_and_the_progress_of_streams() {
    let sandbox = Sandbox::new();
    let mut table = samples::clustered(&sandbox, "t");
    let gone = domain("app.gone", json!({}));
    table.commit([gone.clone(), json!({ "txn": { "appId": "stream", "version": 7 } })]);
    table.commit([amend(&gone, json!({ "removed": true }))]);
    sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.checkpointInterval = 4)");
    sandbox.run("DELETE FROM t WHERE id = 2");
    table.clean_log_before(4);
    assert_eq!(kernel::domain(&table.root, "app.notes").unwrap().unwrap(), r#"{"owner":"sales"}"#);
    assert_eq!(kernel::domain(&table.root, "app.gone").unwrap(), None);
    assert_eq!(kernel::stream_version(&table.root, "stream").unwrap(), Some(7));
    assert_eq!(sandbox.cells("DESCRIBE DETAIL t", "clusteringColumns"), "[id]");
    sandbox.assert_rows("t", &["1|a", "3|c"]);
}

#[test]
fn a_checkpoint_after_each_change_stands_alone_and_is_v2_if_the_table_says_so() {
    for policy in ["classic", "v2"] {
        let sandbox = Sandbox::new();
        let table = samples::with_vector(&sandbox, "t");
        sandbox.run(&format!(
            "ALTER TABLE t SET TBLPROPERTIES (delta.checkpointPolicy = '{policy}', delta.checkpointInterval = 1, \
             delta.checkpoint.writeStatsAsStruct = true, delta.enableExpiredLogCleanup = false)"
        ));
        // Each gives a.parquet another vector, and the last one a vector that it has had before.
        sandbox.run("DELETE FROM t WHERE id = 1");
        sandbox.run("UPDATE t SET name = 'x' WHERE id = 2");
        sandbox.run("RESTORE t TO VERSION AS OF 3");
        table.clean_log_before(5);
        sandbox.assert_rows_at("t", 4, &["2|x", "3|c"]);
        sandbox.assert_rows("t", &ROWS[1..]);
        let columns = stored_columns(&disk::log_file(&table.root, 5, "checkpoint.parquet"));
        assert_eq!(columns.contains(&"checkpointMetadata".to_owned()), policy == "v2");
    }
}

#[test]
fn times_without_a_zone_are_stored_without_one_in_files_and_partition_values() {
    let sandbox = Sandbox::new();
    sandbox.run(
        "CREATE TABLE t (id BIGINT, at TIMESTAMP_NTZ, day TIMESTAMP_NTZ) PARTITIONED BY (day) AS VALUES \
         (1, '2024-03-31 02:30:00.123456', '2024-03-31 00:00:00'), (2, NULL, '2024-03-31 00:00:00')",
    );
    sandbox.run("UPDATE t SET day = at WHERE id = 1");
    let root = sandbox.location("t");
    assert_eq!(disk::action(&root, 0, "protocol")["readerFeatures"], json!(["timestampNtz"]));
    let adds = disk::actions(&root, 1, "add");
    let days = sorted(adds.iter().map(|add| add["partitionValues"]["day"].as_str().unwrap()));
    assert_eq!(days, ["2024-03-31 00:00:00.000000", "2024-03-31 02:30:00.123456"]);
    for name in disk::data_files(&root) {
        assert_eq!(stored_columns(&root.join(name)), ["id: Int64", "at: Timestamp(µs)"]);
    }
    let moved = "1|2024-03-31T02:30:00.123456|2024-03-31T02:30:00.123456";
    sandbox.assert_rows("t", &[moved, "2|NULL|2024-03-31T00:00:00"]);
}

#[test]
fn a_rewritten_file_has_the_wide_type_and_the_schema_keeps_its_record_of_the_change() {
    let sandbox = Sandbox::new();
    let mut table =
        HandMade::at(sandbox.path("t")).columns([column("id", "integer")]).features(&["typeWidening"]);
    table.append("a.parquet", json!([[1], [2]]));
    table.columns[0] = column("id", "long");
    table.columns[0]["metadata"]["delta.typeChanges"] = json!([{ "fromType": "integer", "toType": "long" }]);
    table.redefine();
    sandbox.register("t");
    sandbox.run("UPDATE t SET id = id + 5000000000 WHERE id = 2");
    assert_eq!(stored_columns(&file(&table.root, &disk::action(&table.root, 2, "add"))), ["id: Int64"]);
    sandbox.assert_rows("t", &["1", "5000000002"]);
    sandbox.run("ALTER TABLE t ADD COLUMN note STRING");
    let schema = disk::action(&table.root, 3, "metaData")["schemaString"].as_str().unwrap().to_owned();
    assert_eq!(serde_json::from_str::<Value>(&schema).unwrap()["fields"][0], table.columns[0]);
}

#[test]
fn partition_columns_are_stored_in_new_files_if_the_table_says_so() {
    let sandbox = Sandbox::new();
    sandbox.run(
        "CREATE TABLE t (id BIGINT, name STRING) PARTITIONED BY (name) \
         TBLPROPERTIES ('delta.feature.materializePartitionColumns' = 'supported') AS VALUES (1, 'a'), (2, 'a')",
    );
    sandbox.run("DELETE FROM t WHERE id = 2");
    let root = sandbox.location("t");
    assert_eq!(stored_rows(&file(&root, &disk::action(&root, 1, "add"))), ["1|a"]);
    sandbox.assert_rows("t", &["1|a"]);
}

#[test]
fn an_append_only_table_takes_new_rows_and_compaction_but_loses_no_row() {
    let sandbox = Sandbox::new();
    let table =
        samples::filled(&sandbox, HandMade::at(sandbox.path("t")).property("delta.appendOnly", "true"));
    let before = disk::contents(&table.root);
    let others = ["TRUNCATE TABLE t", "INSERT OVERWRITE t VALUES (4, 'd')", "RESTORE t TO VERSION AS OF 0"];
    for statement in CHANGES.map(|(statement, _)| statement).iter().chain(&others) {
        sandbox.fails(statement, ErrorClass::AppendOnly);
    }
    assert!(disk::contents(&table.root) == before);
    sandbox.run(&UPSERT.replace("WHEN MATCHED THEN UPDATE SET *", ""));
    sandbox.run("OPTIMIZE t");
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
}

#[test]
fn another_engines_invariants_and_constraints_stop_a_change_and_leave_no_file() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .legacy_protocol(1, 3)
        .property("delta.constraints.short", "length(name) < 3");
    let invariant = json!({ "expression": { "expression": "id < 10" } });
    table.columns[0]["metadata"]["delta.invariants"] = invariant.to_string().into();
    table.columns[1]["nullable"] = false.into();
    let table = samples::filled(&sandbox, table);
    let before = disk::contents(&table.root);
    for (id, name, class) in [
        (10, "'a'", ErrorClass::CheckViolated),
        (5, "'long'", ErrorClass::CheckViolated),
        (5, "NULL", ErrorClass::NotNullViolated),
    ] {
        let merge = "MERGE INTO t USING (VALUES (1), (7)) AS s(id) ON t.id = s.id";
        for statement in [
            format!("UPDATE t SET id = {id}, name = {name} WHERE id = 1"),
            format!("{merge} WHEN MATCHED THEN UPDATE SET id = {id}, name = {name}"),
            format!("{merge} WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES ({id}, {name})"),
        ] {
            // A constraint on a value that is NULL fails too, and may come first.
            let error = sandbox.error(&statement);
            assert!([class, ErrorClass::CheckViolated].contains(&error.class()), "{statement}\n{error}");
        }
    }
    assert!(disk::contents(&table.root) == before);
    sandbox.run(UPSERT);
    sandbox.assert_rows("t", &["1|a", "2|b", "3|y", "4|d"]);
}

#[test]
fn another_engines_generated_and_default_columns_are_filled_in_by_each_clause() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([column("id", "long"), column("name", "string"), column("twice", "long")])
        .features(&["generatedColumns", "allowColumnDefaults"]);
    table.columns[1]["metadata"]["CURRENT_DEFAULT"] = "'none'".into();
    table.columns[2]["metadata"]["delta.generationExpression"] = "id * 2".into();
    table.append("a.parquet", json!([[1, "a", 2], [2, "b", 4], [3, "c", 6]]));
    sandbox.register("t");
    sandbox.run("UPDATE t SET id = 10, name = DEFAULT WHERE id = 1");
    sandbox.run(
        "MERGE INTO t USING (VALUES (2), (4)) AS s(id) ON t.id = s.id \
         WHEN MATCHED THEN UPDATE SET id = 20 WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)",
    );
    sandbox.fails("UPDATE t SET twice = 7 WHERE id = 3", ErrorClass::CheckViolated);
    sandbox.assert_rows("t", &["10|none|20", "20|b|40", "3|c|6", "4|none|8"]);
}
