//! Statistics and partition values, as other writers record them, never hide a row that a filter wants.

use lakeshift::ErrorClass;
use serde_json::{Value, json};

use crate::fixture::{HandMade, Sandbox, amend, column, disk, inline_vector, mapped_column};

/// Gives `table` one file with these rows and statistics, and registers it as `t`.
fn fill(sandbox: &Sandbox, table: &mut HandMade, rows: Value, stats: Value) -> Value {
    let add = amend(&table.file("a.parquet", rows), json!({ "stats": stats.to_string() }));
    table.commit([add.clone()]);
    sandbox.register("t");
    add
}

/// A table with the one column `v`, and one file with the bounds `min` and `max`.
fn bounded(sandbox: &Sandbox, data_type: &str, values: Value, [min, max]: [Value; 2]) -> HandMade {
    let mut table = HandMade::at(sandbox.path("t")).columns([column("v", data_type)]);
    let rows: Vec<_> = values.as_array().unwrap().iter().map(|value| json!([value])).collect();
    let stats = json!({ "numRecords": rows.len(), "minValues": { "v": min }, "maxValues": { "v": max } });
    fill(sandbox, &mut table, rows.into(), stats);
    table
}

#[track_caller]
fn assert_one_row(sandbox: &Sandbox, filters: &[&str]) {
    for filter in filters {
        assert_eq!(sandbox.rows(&format!("SELECT count(*) FROM t WHERE {filter}")), ["1"], "{filter}");
    }
}

#[test]
fn a_file_whose_bounds_rule_it_out_is_not_opened() {
    let sandbox = Sandbox::new();
    let table = bounded(&sandbox, "long", json!([1, 5]), [json!(1), json!(5)]);
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    disk::without(&table.root.join("a.parquet"), || {
        for name in ["t", "c"] {
            assert!(sandbox.rows(&format!("SELECT * FROM {name} WHERE v > 5")).is_empty());
            sandbox.fails(&format!("SELECT * FROM {name} WHERE v >= 5"), ErrorClass::FileNotFound);
        }
    });
}

#[test]
fn a_largest_timestamp_that_was_cut_to_milliseconds_hides_nothing() {
    let sandbox = Sandbox::new();
    let bound = json!("2024-01-01T02:00:00.123+02:00");
    bounded(&sandbox, "timestamp", json!(["2024-01-01T00:00:00.123999Z"]), [bound.clone(), bound]);
    assert_one_row(&sandbox, &["v > '2024-01-01 00:00:00.1235'", "v <> '2024-01-01 00:00:00.123'"]);
}

#[test]
fn a_largest_string_that_was_cut_to_a_prefix_hides_nothing() {
    let sandbox = Sandbox::new();
    let prefix = "x".repeat(32);
    bounded(&sandbox, "string", json!([format!("{prefix}日本")]), [json!(prefix), json!(prefix)]);
    assert_one_row(
        &sandbox,
        &[&format!("v = '{prefix}日本'"), &format!("v > '{prefix}'"), &format!("v <> '{prefix}'")],
    );
}

#[test]
fn a_nan_that_the_bounds_leave_out_is_found() {
    let sandbox = Sandbox::new();
    bounded(&sandbox, "double", json!([1.0, "NaN"]), [json!(1.0), json!(1.0)]);
    assert_one_row(&sandbox, &["v > 2", "v <> 1", "v = CAST('NaN' AS DOUBLE)"]);
}

#[test]
fn decimal_bounds_that_went_through_a_double_hide_nothing() {
    let sandbox = Sandbox::new();
    let bound = json!(1.234_567_890_123_456_8e19);
    bounded(&sandbox, "decimal(30,2)", json!(["12345678901234567890.12"]), [bound.clone(), bound]);
    assert_one_row(&sandbox, &["v = CAST('12345678901234567890.12' AS DECIMAL(30, 2))"]);
}

#[test]
fn bounds_from_before_a_float_was_widened_hide_nothing() {
    let sandbox = Sandbox::new();
    let mut table =
        bounded(&sandbox, "float", json!([0.7]), [json!(0.7), json!(0.7)]).features(&["typeWidening"]);
    table.columns = vec![column("v", "double")];
    table.columns[0]["metadata"]["delta.typeChanges"] = json!([{ "fromType": "float", "toType": "double" }]);
    table.redefine();
    assert_one_row(&sandbox, &["v < 0.7", "v = CAST(CAST(0.7 AS FLOAT) AS DOUBLE)"]);
}

#[test]
fn statistics_that_cannot_be_understood_are_passed_over() {
    let sandbox = Sandbox::new();
    let mut table = bounded(&sandbox, "long", json!([1]), [json!("soon"), json!({ "a": [] })]);
    table.commit([amend(&table.file("b.parquet", json!([[2]])), json!({ "stats": "{\"numRec" }))]);
    assert_one_row(&sandbox, &["v = 1", "v = 2"]);
}

#[test]
fn aggregates_leave_out_deleted_rows_that_the_statistics_still_count() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
    let stats = json!({
        "numRecords": 3, "minValues": { "id": 1 }, "maxValues": { "id": 3 }, "nullCount": { "id": 0, "name": 2 },
        "tightBounds": false,
    });
    let add = fill(&sandbox, &mut table, json!([[1, null], [2, "b"], [3, null]]), stats);
    table.delete_rows(&add, inline_vector(&[0]));
    assert_eq!(sandbox.rows("SELECT count(*), count(name), min(id) FROM t"), ["2|1|2"]);
    assert_one_row(&sandbox, &["name IS NOT NULL", "name IS NULL"]);
}

#[test]
fn a_deletion_vector_still_hits_its_rows_when_row_groups_are_skipped() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
    let add =
        fill(&sandbox, &mut table, (0..16).map(|id| json!([id, "x"])).collect(), json!({ "numRecords": 16 }));
    table.delete_rows(&add, inline_vector(&[1, 4, 7, 9, 12, 15]));
    assert_eq!(
        sandbox.rows("SELECT id FROM t WHERE id BETWEEN 4 AND 7 OR id > 11 ORDER BY id"),
        ["5", "6", "13", "14"]
    );
}

#[test]
fn statistics_follow_two_mapped_columns_that_swap_their_names() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([mapped_column("a", "long", 1), mapped_column("b", "long", 2)])
        .legacy_protocol(2, 5)
        .property("delta.columnMapping.mode", "name")
        .property("delta.columnMapping.maxColumnId", "2");
    let bounds = json!({ "col-1": 1, "col-2": 2 });
    fill(
        &sandbox,
        &mut table,
        json!([[1, 2]]),
        json!({ "numRecords": 1, "minValues": bounds, "maxValues": bounds }),
    );
    table.columns([mapped_column("b", "long", 1), mapped_column("a", "long", 2)]).redefine();
    assert_one_row(&sandbox, &["a = 2", "b = 1"]);
}

#[test]
fn partition_values_of_each_type_are_read_filtered_and_written_back() {
    let sandbox = Sandbox::new();
    // A type, a value as the log spells it, and the value as it prints.
    let cases = [
        ("boolean", "true", "true"),
        ("short", "-7", "-7"),
        ("double", "1.0E10", "10000000000.0"),
        ("decimal(6,2)", "-0.50", "-0.50"),
        ("date", "0001-01-01", "0001-01-01"),
        ("timestamp", "2024-02-29 10:30:00.5", "2024-02-29T10:30:00.500Z"),
        ("timestamp", "2024-02-29T10:30:00.000001Z", "2024-02-29T10:30:00.000001Z"),
    ];
    let names = ["p0", "p1", "p2", "p3", "p4", "p5", "p6"];
    let mut table = HandMade::at(sandbox.path("t")).partitioned_by(&names);
    table.columns.extend(names.iter().zip(cases).map(|(name, case)| column(name, case.0)));
    for (id, values) in [cases.map(|case| json!(case.1)), cases.map(|_| json!(null))].into_iter().enumerate()
    {
        let values: Value = names.into_iter().zip(values).collect();
        let add = table.file(&format!("{id}.parquet"), json!([[id, "x"]]));
        table.commit([amend(&add, json!({ "partitionValues": values }))]);
    }
    sandbox.register("t");
    for (name, (_, _, printed)) in names.iter().zip(cases).skip(1) {
        assert_one_row(&sandbox, &[&format!("{name} = '{printed}'"), &format!("{name} IS NULL")]);
    }
    let rows = [format!("0|x|{}", cases.map(|case| case.2).join("|")), format!("1|x{}", "|NULL".repeat(7))];
    let rows = rows.each_ref().map(String::as_str);
    sandbox.run("INSERT INTO t SELECT * FROM t");
    sandbox.assert_rows("t", &[rows, rows].concat());
}
