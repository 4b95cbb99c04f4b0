//! The session's time zone, in partition values and in what the shell prints.

use lakeshift::SessionExt;
use lakeshift_core::catalog::SchemaName;
use lakeshift_core::storage::Location;
use lakeshift_core::warehouse::{Options, Warehouse};
use serde_json::json;

use crate::fixture::{HandMade, Sandbox, amend, block_on, column, disk};

/// 20:00 in Tokyo.
const INSTANT: &str = "TIMESTAMP '2024-01-01 11:00:00Z'";

/// Rows 1 and 2 are at 20:00 in no zone, row 3 at 20:00 in UTC, and row 4 at no time.
fn in_tokyo() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([column("id", "long"), column("at", "timestamp")])
        .partitioned_by(&["at"])
        .legacy_protocol(1, 4)
        .property("delta.enableChangeDataFeed", "true");
    let files = [
        ("a.parquet", json!([[1], [2]]), json!("2024-01-01 20:00:00")),
        ("b.parquet", json!([[3]]), json!("2024-01-01T20:00:00.000000Z")),
        ("c.parquet", json!([[4]]), json!(null)),
    ];
    let adds = files
        .map(|(name, rows, at)| amend(&table.file(name, rows), json!({ "partitionValues": { "at": at } })));
    table.commit(adds);
    sandbox.register("t");
    sandbox.run("SET TIME ZONE 'Asia/Tokyo'");
    sandbox
}

#[test]
fn a_partition_timestamp_without_a_zone_is_read_and_pruned_in_the_sessions() {
    let sandbox = in_tokyo();
    for (source, condition) in [
        ("t", format!("at = {INSTANT}")),
        ("t", format!("at = {INSTANT} OR id > 9")),
        ("t VERSION AS OF 0", format!("at <= {INSTANT}")),
        ("table_changes('t', 0)", format!("at = {INSTANT}")),
    ] {
        assert_eq!(
            sandbox.rows(&format!("SELECT id FROM {source} WHERE {condition} ORDER BY id")),
            ["1", "2"]
        );
    }
    let query = format!("SELECT count(*) FROM t WHERE at = {INSTANT}");
    assert_eq!(sandbox.connect(|builder| builder).rows(&query), ["0"]);
    assert_eq!(sandbox.context.lakeshift_time_zone().unwrap().to_string(), "Asia/Tokyo");
    sandbox.run("RESET");
    assert_eq!(sandbox.rows(&query), ["0"]);
}

#[test]
fn a_change_finds_such_a_partition_and_keeps_its_spelling() {
    let sandbox = in_tokyo();
    let spelling =
        |version| disk::actions(&sandbox.path("t"), version, "add")[0]["partitionValues"]["at"].clone();
    sandbox.run(&format!("UPDATE t SET id = 5 WHERE id = 1 AND at = {INSTANT}"));
    assert_eq!(spelling(1), "2024-01-01 20:00:00");
    // In UTC this is what the old spelling says, but here it is another time.
    sandbox.run("UPDATE t SET at = TIMESTAMP '2024-01-01 20:00:00Z' WHERE id = 5 OR id = 2");
    assert_eq!(spelling(2), "2024-01-01T20:00:00.000000Z");
}

#[test]
fn a_statement_that_removes_a_partition_finds_it_in_the_sessions_zone() {
    for (statement, left) in [
        (format!("DELETE FROM t WHERE at = {INSTANT}"), &["3", "4"][..]),
        (format!("INSERT OVERWRITE t PARTITION (at = {INSTANT}) VALUES (9)"), &["3", "4", "9"]),
    ] {
        let sandbox = in_tokyo();
        sandbox.run(&statement);
        assert_eq!(sandbox.rows("SELECT id FROM t ORDER BY id"), left, "{statement}");
    }
}

#[test]
fn a_stored_view_records_the_zone_that_it_was_made_in() {
    let sandbox = in_tokyo();
    sandbox.run("CREATE VIEW v AS SELECT id FROM t");
    let zone = block_on(async {
        let root = Some(Location::from_path(&sandbox.path("warehouse")));
        let warehouse = Warehouse::open(Options { root, ..Options::default() }).await.unwrap();
        warehouse.catalog.view(&SchemaName::default().table("v")).await.unwrap().unwrap().time_zone
    });
    assert_eq!(zone.to_string(), "Asia/Tokyo");
}

#[test]
fn every_format_prints_a_timestamp_in_the_sessions_zone() {
    let sandbox = Sandbox::new();
    let query = format!("SET TIME ZONE 'Asia/Tokyo'; SELECT {INSTANT} AS a, map('k', array({INSTANT})) AS b");
    for format in ["table", "csv", "json"] {
        let output = sandbox.shell(&["--format", format, "-c", &query]).success();
        assert_eq!(output.matches("2024-01-01T20:00:00+09:00").count(), 2, "{output}");
    }
}
