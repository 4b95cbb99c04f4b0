//! Columns as Spark declares them: user-defined types, identity columns, and `CHAR` values without their padding.

use std::path::Path;

use lakeshift::ErrorClass::{CheckViolated, IcebergIncompatible, InvalidQuery, UnsupportedForWrite};
use serde_json::{Value, json};

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, amend, assert_mentions, column, disk, stored_rows};

fn columns_at(root: &Path, version: u64) -> Value {
    let metadata = disk::action(root, version, "metaData");
    serde_json::from_str::<Value>(metadata["schemaString"].as_str().unwrap()).unwrap()["fields"].take()
}

fn list_of(element: &Value) -> Value {
    json!({ "type": "array", "elementType": element, "containsNull": true })
}

/// The table `t`, with a user-defined type as a column and in an array.
fn with_points(sandbox: &Sandbox) -> HandMade {
    let plain = json!({ "type": "struct", "fields": [column("x", "double")] });
    let point = json!({ "type": "udt", "class": "org.example.PointUDT", "pyClass": null, "sqlType": plain });
    let columns =
        |point: &Value| [column("id", "long"), column("at", point.clone()), column("path", list_of(point))];
    let mut table = HandMade::at(sandbox.path("t")).columns(columns(&point));
    table.commit([table.file_with(
        "a.parquet",
        &columns(&plain),
        json!([[1, [0.5], [[1.5]]], [2, null, []]]),
    )]);
    sandbox.register("t");
    table
}

#[test]
fn a_user_defined_type_is_read_and_written_as_its_plain_type() {
    let sandbox = Sandbox::new();
    let table = with_points(&sandbox);
    sandbox.run("UPDATE t SET at = named_struct('x', at.x + 1) WHERE id = 1");
    sandbox.run("CREATE TABLE c DEEP CLONE t");
    assert_eq!(sandbox.rows("SELECT * FROM c ORDER BY id"), ["1|{x: 1.5}|[{x: 1.5}]", "2|NULL|[]"]);
    assert_eq!(columns_at(&sandbox.location("c"), 0), json!(table.columns));
    let stats: Value =
        serde_json::from_str(disk::action(&table.root, 1, "add")["stats"].as_str().unwrap()).unwrap();
    assert_eq!(stats["nullCount"], json!({ "id": 0 }));
}

#[test]
fn a_user_defined_type_outlasts_each_change_of_the_schema() {
    let sandbox = Sandbox::new();
    let table = with_points(&sandbox);
    sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.columnMapping.mode = 'name')");
    sandbox.run("ALTER TABLE t ADD COLUMN note STRING");
    let columns = columns_at(&table.root, 2);
    for (index, before) in table.columns.iter().enumerate() {
        let mapping = json!({ "delta.columnMapping.id": index + 1, "delta.columnMapping.physicalName": before["name"] });
        assert_eq!((&columns[index]["type"], &columns[index]["metadata"]), (&before["type"], &mapping));
    }
    sandbox.run("CREATE TABLE by_id LIKE t");
    for (name, rows) in [("t", &["0.5", "2.5"][..]), ("by_id", &["2.5"])] {
        sandbox.run(&format!("INSERT INTO {name} (id, at) VALUES (3, named_struct('x', 2.5))"));
        assert_eq!(sandbox.rows(&format!("SELECT at.x FROM {name} WHERE id <> 2 ORDER BY id")), rows);
    }
    sandbox.fails("ALTER TABLE t ADD COLUMN at.y DOUBLE", InvalidQuery);
    sandbox
        .fails("ALTER TABLE t SET TBLPROPERTIES (delta.enableIcebergCompatV2 = true)", IcebergIncompatible);
}

const MARK: &str = "delta.identity.highWaterMark";

fn with_identity(sandbox: &Sandbox, name: &str, mark: i64) -> HandMade {
    let mut table = HandMade::at(sandbox.path(name)).legacy_protocol(1, 6);
    table.columns[0]["metadata"] = json!({ "delta.identity.start": 1, "delta.identity.step": 1, MARK: mark });
    samples::filled(sandbox, table)
}

#[test]
fn an_identity_column_takes_no_value_and_counts_on_from_its_mark() {
    let sandbox = Sandbox::new();
    let table = with_identity(&sandbox, "t", 3);
    let merge = "MERGE INTO t USING (SELECT 3 AS id, 'y' AS name) s ON t.id = s.id";
    let before = disk::contents(&table.root);
    for statement in [
        "INSERT OVERWRITE t VALUES (9, 'd')",
        "UPDATE t SET id = 9",
        &format!("{merge} WHEN MATCHED THEN UPDATE SET *"),
        &format!("{merge} WHEN NOT MATCHED THEN INSERT *"),
    ] {
        assert_mentions(sandbox.fails(statement, UnsupportedForWrite), "identity");
    }
    assert!(disk::contents(&table.root) == before);
    for statement in [
        "INSERT INTO t (name) VALUES ('d')",
        "OPTIMIZE t",
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET name = 'x' WHERE id = 2",
        &format!("{merge} WHEN MATCHED THEN UPDATE SET name = s.name"),
    ] {
        sandbox.run(statement);
    }
    sandbox.assert_rows("t", &["2|x", "3|y", "4|d"]);
}

#[test]
fn neither_restore_nor_replace_lowers_an_identity_columns_mark() {
    let sandbox = Sandbox::new();
    let mut table = with_identity(&sandbox, "t", 3);
    table.columns[0]["metadata"][MARK] = 9.into();
    table.properties["team"] = "sales".into();
    table.redefine();
    sandbox.run("RESTORE t TO VERSION AS OF 1");
    assert_eq!(columns_at(&table.root, 3)[0]["metadata"][MARK], 9);

    for (version, source, mark, expected) in [(5, "behind", 5, 9), (7, "ahead", 20, 20)] {
        with_identity(&sandbox, source, mark);
        sandbox.run("ALTER TABLE t SET TBLPROPERTIES (team = 'sales')");
        sandbox.run(&format!("REPLACE TABLE t DEEP CLONE {source}"));
        assert_eq!(columns_at(&table.root, version)[0]["metadata"][MARK], expected);
    }
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn char_values_without_padding_are_read_with_it_and_compacted_as_they_are() {
    let sandbox = Sandbox::new();
    let declared = |name: &str, data_type: Value, text: &str| {
        let mut column = column(name, data_type);
        column["metadata"]["__CHAR_VARCHAR_TYPE_STRING"] = text.into();
        column
    };
    let pair = json!({ "type": "struct", "fields": [column("n", "decimal(3,1)"), column("a-b", list_of(&"string".into()))] });
    let mut table = HandMade::at(sandbox.path("t")).partitioned_by(&["p"]).columns([
        declared("c", "string".into(), "char(4)"),
        declared("s", pair, "struct<n:decimal(3,1),a-b:array<char(2)>>"),
        declared("p", "string".into(), "char(3)"),
    ]);
    let stats = json!({ "numRecords": 1, "minValues": { "c": "ab" }, "maxValues": { "c": "ab" } });
    let more = json!({ "partitionValues": { "p": "x" }, "stats": stats.to_string() });
    table.commit(
        ["a.parquet", "b.parquet"]
            .map(|name| amend(&table.file(name, json!([["ab", [null, ["y"]]]])), more.clone())),
    );
    sandbox.register("t");

    let filter = "c = 'ab' AND c = 'ab  ' AND p = 'x' AND length(p) = 3";
    assert_eq!(
        sandbox.rows(&format!("SELECT * FROM t WHERE {filter}")),
        ["ab  |{n: NULL, a-b: [y ]}|x  "; 2]
    );
    sandbox
        .fails("INSERT INTO t VALUES ('a', named_struct('n', 1, 'a-b', array('abc')), 'x')", CheckViolated);

    sandbox.run("OPTIMIZE t WHERE p = 'x'");
    let file = table.root.join(disk::action(&table.root, 1, "add")["path"].as_str().unwrap());
    assert_eq!(stored_rows(&file), ["ab|{n: NULL, a-b: [y]}"; 2]);

    sandbox.run("INSERT OVERWRITE t PARTITION (p = 'x') VALUES ('new', NULL)");
    assert_eq!(sandbox.rows("SELECT * FROM t"), ["new |NULL|x  "]);
}
