//! ``CLONE parquet.`…` `` and `CONVERT TO DELTA`, over folders as Hive and Spark leave them.

use lakeshift::ErrorClass::{FileNotFound, InvalidParquetSource};
use serde_json::json;

use crate::fixture::{HandMade, Sandbox, assert_mentions, column, commit_time, disk};

const DEEP: &str = "CREATE OR REPLACE TABLE deep DEEP CLONE parquet.`$DIR/raw data`";
const SHALLOW: &str = "CREATE OR REPLACE TABLE shallow SHALLOW CLONE parquet.`$DIR/raw data`";
const CONVERT: &str = "CONVERT TO DELTA parquet.`$DIR/raw data`";

/// Nothing is ever committed to it, so it has files and no log.
fn folder(sandbox: &Sandbox) -> HandMade {
    HandMade::at(sandbox.path("raw data"))
}

/// Makes the tables `deep`, `shallow` and `converted`, and checks their rows.
#[track_caller]
fn assert_each_way_gives(sandbox: &Sandbox, rows: &[&str]) {
    for statement in [DEEP, SHALLOW, CONVERT, "CREATE TABLE converted USING DELTA LOCATION '$DIR/raw data'"] {
        sandbox.run(statement);
    }
    disk::without(&sandbox.path("raw data"), || sandbox.assert_rows("deep", rows));
    sandbox.assert_rows("shallow", rows);
    sandbox.assert_rows("converted", rows);
}

#[test]
fn partition_values_are_unescaped_once_and_no_file_is_touched_or_taken_for_data() {
    let sandbox = Sandbox::new();
    let raw = folder(&sandbox);
    raw.file("shop=a+b%3A 100%25/n=1/part one.parquet", json!([[1, "a"]]));
    raw.file("shop=x%2Fy%3D%2520é/n=-2/000000_0", json!([[2, "b"]]));
    raw.file("shop=__HIVE_DEFAULT_PARTITION__/n=__HIVE_DEFAULT_PARTITION__/c.parquet", json!([[3, "c"]]));
    raw.file("_temporary/0/shop=z/n=9/unfinished.parquet", json!([[9, "z"]]));
    for marker in ["_SUCCESS", "shop=z/n=9/.a.parquet.crc", "shop=z_$folder$"] {
        disk::write(&raw.root.join(marker), "not Parquet");
    }
    let before = disk::contents(&raw.root);
    assert_each_way_gives(&sandbox, &["1|a|a+b: 100%|1", "2|b|x/y=%20é|-2", "3|c|NULL|NULL"]);
    let mut after = disk::contents(&raw.root);
    after.retain(|name, _| !name.starts_with("_delta_log/"));
    assert_eq!(after, before);
}

#[test]
fn a_column_that_a_file_lacks_is_null_and_a_name_may_hold_a_space() {
    let sandbox = Sandbox::new();
    let raw = folder(&sandbox);
    raw.file("a.parquet", json!([[1, "a"]]));
    raw.file_with("b.parquet", &[column("unit price", "long"), column("id", "long")], json!([[70, 2]]));
    assert_each_way_gives(&sandbox, &["1|a|NULL", "2|NULL|70"]);
    assert_eq!(sandbox.rows("SELECT id FROM deep WHERE `unit price` IS NULL"), ["1"]);
    assert_eq!(sandbox.rows("SELECT id FROM deep WHERE `unit price` = 70 AND name IS NULL"), ["2"]);
}

#[test]
fn files_whose_schemas_conflict_are_both_named_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let raw = folder(&sandbox);
    raw.file_with("bystander.parquet", &[column("note", "string")], json!([["n"]]));
    raw.file("first.parquet", json!([[1, "a"]]));
    raw.file_with("second.parquet", &[column("id", "string")], json!([["x"]]));
    let before = disk::contents(&raw.root);
    for statement in [DEEP, SHALLOW, CONVERT] {
        let error = sandbox.fails(statement, InvalidParquetSource);
        for part in ["first.parquet", "second.parquet", "id is bigint in the first and string in the second"]
        {
            assert_mentions(&error, part);
        }
    }
    assert_eq!(disk::contents(&raw.root), before);
    assert!(sandbox.rows("SHOW TABLES").is_empty());
}

#[test]
fn statistics_from_the_footer_skip_a_file_and_never_hide_a_row() {
    let sandbox = Sandbox::new();
    let types = [("n", "long"), ("s", "string"), ("m", "decimal(25,2)"), ("d", "date"), ("ts", "timestamp")];
    let raw = folder(&sandbox).columns(types.map(|(name, data_type)| column(name, data_type)));
    // The least values are in the first row group, and the greatest in the third. The second has only nulls.
    let mut rows = vec![json!([null, null, null, null, null]); 9];
    rows[0] = json!([-5, "a", "-0.05", "1969-12-31", "1969-12-31T23:59:59.999999Z"]);
    rows[8] = json!([7, "é", "12345678901234567890.01", "2024-02-29", "2024-01-01T00:00:00.123999Z"]);
    raw.file("a.parquet", rows.into());
    sandbox.run(SHALLOW);
    let count = |filter: &str| format!("SELECT count(*) FROM shallow WHERE {filter}");
    for filter in [
        "n = -5",
        "n = 7",
        "s <= 'a'",
        "s > 'z'",
        "m < 0",
        "m = CAST('12345678901234567890.01' AS DECIMAL(25,2))",
        "d < '1970-01-01'",
        "d >= '2024-02-29'",
        "ts < '1970-01-01 00:00:00'",
        "ts > '2024-01-01 00:00:00.1235'",
    ] {
        assert_eq!(sandbox.rows(&count(filter)), ["1"], "{filter}");
    }
    assert_eq!(sandbox.rows(&count("n IS NULL")), ["7"]);
    disk::without(&raw.root.join("a.parquet"), || {
        for filter in ["n > 7", "s < 'a'", "d > '2024-02-29'", "ts > '2024-01-02 00:00:00'"] {
            assert_eq!(sandbox.rows(&count(filter)), ["0"], "{filter}");
        }
        sandbox.fails(&count("n >= 7"), FileNotFound);
    });
}

#[test]
fn replace_follows_a_file_that_was_overwritten_with_other_bytes_of_the_same_size() {
    let sandbox = Sandbox::new();
    let raw = folder(&sandbox);
    raw.file("kept.parquet", json!([[1, "a"]]));
    let old = raw.file("reused.parquet", json!([[2, "b"]]));
    sandbox.run(DEEP);
    sandbox.run(SHALLOW);
    let new = raw.file("reused.parquet", json!([[3, "c"]]));
    assert_eq!(old["add"]["size"], new["add"]["size"]);
    disk::set_time(&raw.root.join("reused.parquet"), commit_time(1));

    assert_eq!(sandbox.cells(DEEP, "num_removed_files, num_copied_files"), "1|1");
    sandbox.run(SHALLOW);
    for name in ["deep", "shallow"] {
        sandbox.assert_rows(name, &["1|a", "3|c"]);
        assert_eq!(sandbox.rows(&format!("SELECT name FROM {name} WHERE id = 3")), ["c"]);
    }
    sandbox.assert_rows_at("deep", 0, &["1|a", "2|b"]);
}

#[test]
fn a_column_without_values_takes_the_type_of_other_files_and_else_its_own() {
    let sandbox = Sandbox::new();
    sandbox
        .run("COPY (SELECT CAST(NULL AS DOUBLE) AS note, CAST(NULL AS DATE) AS day) TO '$DIR/in/a.parquet'");
    sandbox.run("COPY (SELECT 'tea' AS note) TO '$DIR/in/b.parquet'");
    sandbox.run("CREATE TABLE c CLONE parquet.`$DIR/in`");
    assert_eq!(sandbox.rows("SELECT data_type FROM (DESCRIBE TABLE c)"), ["string", "date"]);
    assert_eq!(sandbox.rows("SELECT count(*), max(note) FROM c"), ["2|tea"]);
}

#[test]
fn a_partition_value_is_not_cut_to_its_declared_type() {
    let sandbox = Sandbox::new();
    for (folder, value, kind) in [("a", "1.239", "DECIMAL(5, 2)"), ("b", "2024-01-01 10:00:00", "DATE")] {
        sandbox.run(&format!(
            "COPY (SELECT 1 AS id, '{value}' AS p) TO '$DIR/{folder}/' STORED AS PARQUET PARTITIONED BY (p)"
        ));
        let convert = format!("CONVERT TO DELTA parquet.`$DIR/{folder}` PARTITIONED BY (p {kind})");
        let error = sandbox.fails(&convert, lakeshift::ErrorClass::InvalidParquetSource);
        assert!(error.to_string().contains(&format!("does not keep all of p={value}")), "{error}");
    }
}
