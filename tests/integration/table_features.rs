//! Tables with each feature are read, cloned, converted, written to and rolled back, and both readers agree.

use serde_json::{Value, json};

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{
    Checkpoint, HandMade, Sandbox, amend, column, commit_time, disk, inline_vector, kernel, mapped_column,
    remove, sorted,
};

const DEFINITION: &str = "id, partitionColumns, clusteringColumns, properties, minReaderVersion, minWriterVersion, \
                          tableFeatures";

/// Does the main job to the table `t`. `versions` gives the rows of some versions, the newest last.
fn assert_survives(sandbox: &Sandbox, versions: &[(u64, &[&str])]) {
    let assert_versions =
        || versions.iter().for_each(|(version, rows)| sandbox.assert_rows_at("t", *version, rows));
    let ((oldest, oldest_rows), (_, rows)) = (versions[0], versions[versions.len() - 1]);
    let doubled = [rows, rows].concat();
    let (external, definition) = (sandbox.path("t"), sandbox.cells("DESCRIBE DETAIL t", DEFINITION));
    let history = sandbox.history("t", "version, timestamp, operation");
    assert_versions();

    sandbox.run("CREATE TABLE shallow SHALLOW CLONE t");
    sandbox.assert_rows("shallow", rows);
    sandbox.run("CREATE TABLE deep_of_shallow DEEP CLONE shallow");
    sandbox.run(&format!("CREATE TABLE deep DEEP CLONE t VERSION AS OF {oldest}"));
    sandbox.run("REPLACE TABLE deep DEEP CLONE t");
    sandbox.run("ALTER TABLE t SET MANAGED");
    disk::without(&external, || {
        sandbox.assert_rows("deep_of_shallow", rows);
        sandbox.assert_rows_at("deep", 0, oldest_rows);
        sandbox.assert_rows("deep", rows);
        sandbox.assert_rows("t", rows);
        assert_versions();
        assert_eq!(sandbox.history("t", "version, timestamp, operation")[..history.len()], history);
        sandbox.run("INSERT INTO t SELECT * FROM deep");
    });
    sandbox.assert_rows("shallow", rows);

    let managed = sandbox.location("t");
    sandbox.run("ALTER TABLE t UNSET MANAGED");
    disk::without(&managed, || {
        assert_eq!(sandbox.location("t"), external);
        sandbox.assert_rows("t", &doubled);
        assert_versions();
        assert_eq!(sandbox.history("t", "version, timestamp, operation")[..history.len()], history);
        assert_eq!(sandbox.cells("DESCRIBE DETAIL t", DEFINITION), definition);
    });
}

fn structure(fields: &[Value]) -> Value {
    json!({ "type": "struct", "fields": fields })
}

#[test]
fn inline_relative_and_absolute_deletion_vectors_survive() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
    let rows = |ids: std::ops::Range<u32>| ids.map(|id| json!([id, "x"])).collect::<Value>();
    let files =
        [0..6, 6..8, 8..10, 10..12].map(|ids| table.file(&format!("{}.parquet", ids.start), rows(ids)));
    table.commit(files.clone());
    let first = table.delete_rows(&files[0], table.relative_vector("", &[0, 3, 4]));
    table.delete_rows(&files[1], inline_vector(&[1]));
    table.delete_rows(&files[2], table.absolute_vector(sandbox.path("outside/vector.bin"), &[0]));
    table.delete_rows(&files[3], table.relative_vector("ab", &[0, 1]));
    table.delete_rows(&first, table.relative_vector("", &[0, 1, 3, 4]));
    sandbox.register("t");
    assert_survives(
        &sandbox,
        &[(3, &["1|x", "2|x", "5|x", "6|x", "9|x", "10|x", "11|x"]), (5, &["2|x", "5|x", "6|x", "9|x"])],
    );
}

/// Renames a column and a nested field, and gives a dropped column's name to a new one.
fn remapped_table(sandbox: &Sandbox, mode: &str, stored_name: fn(&str) -> String) {
    let place = |city: &str| structure(&[mapped_column(city, "string", 4)]);
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([
            mapped_column("id", "long", 1),
            mapped_column("note", "string", 2),
            mapped_column("place", place("town"), 3),
            mapped_column("part", "integer", 5),
        ])
        .partitioned_by(&["part"])
        .legacy_protocol(2, 5)
        .property("delta.columnMapping.mode", mode)
        .property("delta.columnMapping.maxColumnId", "5");
    let stored: Vec<Value> =
        serde_json::from_str(&stored_name(&json!(table.columns[..3]).to_string())).unwrap();
    let add = table.file_with("x1/a.parquet", &stored, json!([[1, "dropped", ["Oslo"]]]));
    table.commit([amend(&add, json!({ "partitionValues": { "col-5": "7" } }))]);
    table.columns = vec![
        mapped_column("order id", "long", 1),
        mapped_column("place", place("city"), 3),
        mapped_column("part", "integer", 5),
        mapped_column("note", "string", 6),
    ];
    table.properties["delta.columnMapping.maxColumnId"] = "6".into();
    table.redefine();
    let add = table.file("x2/b.parquet", json!([[2, ["Rome"], "new"]]));
    table.commit([amend(&add, json!({ "partitionValues": { "col-5": "8" } }))]);
    sandbox.register("t");
}

const REMAPPED: &[(u64, &[&str])] =
    &[(0, &["1|dropped|{town: Oslo}|7"]), (2, &["1|{city: Oslo}|7|NULL", "2|{city: Rome}|8|new"])];

#[test]
fn columns_that_are_mapped_by_name_keep_their_values_through_renames() {
    let sandbox = Sandbox::new();
    remapped_table(&sandbox, "name", str::to_owned);
    assert_survives(&sandbox, REMAPPED);
}

#[test]
fn columns_that_are_mapped_by_id_are_found_whatever_the_file_calls_them() {
    let sandbox = Sandbox::new();
    remapped_table(&sandbox, "id", |columns| columns.replace("col-", "other-"));
    assert_survives(&sandbox, REMAPPED);
}

/// The checkpoint of version 2 is all that says which files the first versions added and removed.
fn assert_cleaned_log_survives(features: &[&str], layout: Checkpoint) {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t")).features(features);
    let gone = table.append("gone.parquet", json!([[0, "z"]]));
    let (a, b) =
        (table.file("a.parquet", json!([[1, "a"], [4, "d"]])), table.file("b.parquet", json!([[2, "b"]])));
    table.commit([remove(&gone), a.clone(), b]);
    table.delete_rows(&a, table.relative_vector("", &[1]));
    table.checkpoint(layout);
    table.append("c.parquet", json!([[3, "c"]]));
    table.clean_log_before(2);
    std::fs::remove_file(table.root.join("gone.parquet")).unwrap();
    sandbox.register("t");
    assert_survives(&sandbox, &[(2, &ROWS[..2]), (3, ROWS)]);
}

#[test]
fn a_cleaned_log_with_a_classic_checkpoint_survives() {
    assert_cleaned_log_survives(&["deletionVectors"], Checkpoint::Classic);
}

#[test]
fn a_checkpoint_in_several_parts_survives() {
    assert_cleaned_log_survives(&["deletionVectors"], Checkpoint::Parts(3));
}

#[test]
fn a_v2_checkpoint_in_json_survives_with_its_sidecars() {
    assert_cleaned_log_survives(&["deletionVectors", "v2Checkpoint"], Checkpoint::V2Json);
}

#[test]
fn a_v2_checkpoint_in_parquet_survives_with_its_sidecars() {
    assert_cleaned_log_survives(&["deletionVectors", "v2Checkpoint"], Checkpoint::V2Parquet);
}

#[test]
fn a_table_with_change_data_survives() {
    let sandbox = Sandbox::new();
    samples::with_change_data(&sandbox, "t");
    assert_survives(&sandbox, &[(0, &["1|a", "2|b", "4|d"]), (1, ROWS)]);
}

#[test]
fn in_commit_timestamps_survive_and_outrank_file_times() {
    let sandbox = Sandbox::new();
    let table = HandMade::at(sandbox.path("t"))
        .features(&["inCommitTimestamp"])
        .property("delta.enableInCommitTimestamps", "true");
    let table = samples::filled(&sandbox, table);
    (0..2)
        .for_each(|version| disk::set_time(&disk::log_file(&table.root, version, "json"), commit_time(500)));
    assert_survives(&sandbox, &[(0, &ROWS[..2]), (1, ROWS)]);
    assert_eq!(sandbox.history("t", "timestamp")[..2], ["2024-01-01T00:00:00Z", "2024-01-01T01:00:00Z"]);
    let stamp =
        |version| disk::action(&table.root, version, "commitInfo")["inCommitTimestamp"].as_u64().unwrap();
    assert!((0..=6).map(stamp).is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn row_ids_stay_the_same_through_both_moves() {
    let sandbox = Sandbox::new();
    let table = samples::row_tracked(&sandbox, "t");
    assert_survives(&sandbox, &[(0, &ROWS[..2]), (1, ROWS)]);
    let rows = kernel::row_ids(&table.root).unwrap();
    let (old, new): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| ["1|0", "2|1", "3|102"].contains(&row.as_str()));
    assert_eq!(old.len(), 3, "{rows:?}");
    assert_eq!(sorted(new.iter().map(|row| &row[2..])), ["103", "104", "105"]);
}

#[test]
fn clustering_survives() {
    let sandbox = Sandbox::new();
    samples::clustered(&sandbox, "t");
    assert_survives(&sandbox, &[(0, ROWS)]);
    for table in ["t", "shallow", "deep"] {
        assert_eq!(sandbox.cells(&format!("DESCRIBE DETAIL {table}"), "clusteringColumns"), "[id]");
    }
}

#[test]
fn files_from_before_a_type_was_widened_survive() {
    let sandbox = Sandbox::new();
    let changes = [
        ("count", "integer", "long"),
        ("ratio", "float", "double"),
        ("price", "decimal(5,2)", "decimal(12,4)"),
        ("day", "date", "timestamp_ntz"),
    ];
    let mut table = HandMade::at(sandbox.path("t"))
        .columns(changes.map(|(name, narrow, _)| column(name, narrow)))
        .features(&["typeWidening", "timestampNtz"])
        .property("delta.enableTypeWidening", "true");
    table.append("a.parquet", json!([[1, 0.5, "1.25", "2020-02-29"]]));
    table.columns = Vec::from(changes.map(|(name, narrow, wide)| {
        let mut column = column(name, wide);
        column["metadata"]["delta.typeChanges"] = json!([{ "fromType": narrow, "toType": wide }]);
        column
    }));
    table.redefine();
    table.append("b.parquet", json!([[5_000_000_000_u64, 0.1, "12345678.0001", "2021-01-01T10:30:00"]]));
    sandbox.register("t");
    let wide = ["1|0.5|1.2500|2020-02-29T00:00:00", "5000000000|0.1|12345678.0001|2021-01-01T10:30:00"];
    assert_survives(&sandbox, &[(0, &["1|0.5|1.25|2020-02-29"]), (2, &wide)]);
}

#[test]
fn variant_values_survive_byte_for_byte() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([column("id", "long"), column("payload", "variant")])
        .features(&["variantType"]);
    // The number 42, the string "hi", and SQL's NULL.
    table.append("a.parquet", json!([[1, ["010000", "0c2a"]], [2, ["010000", "096869"]], [3, null]]));
    sandbox.register("t");
    let rows = ["1|{metadata: 010000, value: 0c2a}", "2|{metadata: 010000, value: 096869}", "3|NULL"];
    assert_survives(&sandbox, &[(0, &rows)]);
}

#[test]
fn nested_columns_survive_and_a_field_that_was_added_later_is_null_in_old_files() {
    let sandbox = Sandbox::new();
    let columns = |item: &[Value]| {
        let prices = json!({ "type": "map", "keyType": "string", "valueType": structure(item), "valueContainsNull": true });
        let items = json!({ "type": "array", "elementType": structure(item), "containsNull": true });
        vec![column("items", items), column("order", structure(&[column("prices", prices)]))]
    };
    let mut table = HandMade::at(sandbox.path("t")).columns(columns(&[column("n", "long")]));
    table.append("a.parquet", json!([[[[1], null], [{ "k": [2] }]], [[], null]]));
    table.columns = columns(&[column("n", "long"), column("at", "timestamp")]);
    table.redefine();
    table.append("b.parquet", json!([[null, [{ "k": [3, "1500-01-01T00:00:00Z"], "none": null }]]]));
    sandbox.register("t");
    let newest = [
        "[{n: 1, at: NULL}, NULL]|{prices: {k: {n: 2, at: NULL}}}",
        "[]|NULL",
        "NULL|{prices: {k: {n: 3, at: 1500-01-01T00:00:00Z}, none: NULL}}",
    ];
    assert_survives(&sandbox, &[(0, &["[{n: 1}, NULL]|{prices: {k: {n: 2}}}", "[]|NULL"]), (2, &newest)]);
}

#[test]
fn a_shredded_variant_reads_as_the_whole_value() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([column("payload", "variant")])
        .features(&["variantType", "variantShredding"]);
    let parts = [column("metadata", "binary"), column("value", "binary"), column("typed_value", "string")];
    let rows = json!([[["010000", null, "hi"]], [["010000", "0c2a", null]]]);
    table.commit([table.file_with("a.parquet", &[column("payload", structure(&parts))], rows)]);
    sandbox.run("CREATE TABLE copy DEEP CLONE delta.`$DIR/t`");
    let whole = ["{metadata: 010000, value: 096869}", "{metadata: 010000, value: 0c2a}"];
    assert_eq!(sandbox.rows("SELECT * FROM copy"), whole);
}

#[test]
fn our_checkpoint_keeps_a_file_that_was_removed_and_added_again_with_another_vector() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .features(&["deletionVectors"])
        .property("delta.checkpointInterval", "3")
        .property("delta.deletedFileRetentionDuration", "interval 50000 days");
    let add = table.append("a.parquet", json!([[1, "a"], [2, "b"], [8, "x"], [9, "y"]]));
    let add = table.delete_rows(&add, table.relative_vector("", &[2]));
    let newer = amend(&add, json!({ "deletionVector": table.relative_vector("", &[2, 3]) }));
    table.commit([newer, remove(&add)]);
    sandbox.register("t");
    sandbox.run("INSERT INTO t VALUES (3, 'c')");
    table.clean_log_before(3);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_log_that_is_nothing_but_a_checkpoint_survives() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(2);
    for statement in ["CREATE TABLE c CLONE t", "ALTER TABLE t SET MANAGED", "ALTER TABLE t UNSET MANAGED"] {
        sandbox.run(statement);
        sandbox.assert_rows("t", ROWS);
    }
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn a_compacted_log_file_is_not_replayed_beside_its_commits_and_moves_with_them() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    table.commit([]);
    let compacted = |root: &std::path::Path| disk::log_file(root, 1, &format!("{:020}.compacted.json", 2));
    let content = json!({ "add": disk::action(&table.root, 1, "add") }).to_string();
    disk::write(&compacted(&table.root), &content);
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.assert_rows("t", ROWS);
    assert_eq!(std::fs::read_to_string(compacted(&sandbox.location("t"))).unwrap(), content);
}

#[test]
fn a_void_column_of_an_old_table_survives() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    table.columns.push(column("nothing", "void"));
    table.redefine();
    assert_survives(&sandbox, &[(2, &["1|a|NULL", "2|b|NULL", "3|c|NULL"])]);
}
