//! What a footer or a log says about rows never costs one its value, in the files that we read and those we write.

use std::fs::{self, File};
use std::path::Path;

use lakeshift::ErrorClass::{DamagedFile, InvalidProperty};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde_json::{Value, json};

use crate::fixture::{HandMade, Sandbox, amend, column, disk, sorted};

fn footer(file: &Path) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(file).unwrap()).unwrap()
}

fn footer_of(root: &Path, add: &Value) -> ParquetMetaData {
    footer(&root.join(add["path"].as_str().unwrap()))
}

fn stats(add: &Value) -> Value {
    serde_json::from_str(add["stats"].as_str().unwrap()).unwrap()
}

/// Changes one count of three rows in a file's footer. Thrift writes it doubled, between the bytes `before` and `after`.
fn miscount(file: &Path, (before, after): (u8, &[u8]), rows: u8) {
    let (mut content, pattern) = (fs::read(file).unwrap(), [&[before, 6], after].concat());
    let at = content.windows(pattern.len()).rposition(|bytes| bytes == pattern).unwrap();
    content[at + 1] = rows * 2;
    disk::write(file, content);
}

#[test]
fn the_row_groups_count_where_the_footer_disagrees() {
    for rows in [0, 2, 50] {
        let sandbox = Sandbox::new();
        let mut table = HandMade::at(sandbox.path("t"));
        let add = table.file("a.parquet", json!([[1, "a"], [2, "b"], [3, "c"]]));
        let file = table.root.join("a.parquet");
        miscount(&file, (0x16, b"\x19\x1c\x19"), rows);
        assert_eq!(footer(&file).file_metadata().num_rows(), i64::from(rows));

        sandbox.run("CREATE TABLE c CLONE parquet.`$DIR/t`");
        assert_eq!(stats(&disk::action(&sandbox.location("c"), 0, "add"))["numRecords"], 3);

        let copied = json!({ "numRecords": rows, "nullCount": { "id": 0 } });
        table.commit([amend(&add, json!({ "stats": copied.to_string() }))]);
        sandbox.register("t");
        sandbox.run("DELETE FROM t WHERE id = 3");
        sandbox.assert_rows("t", &["1|a", "2|b"]);
    }
}

#[test]
fn a_row_group_that_counts_fewer_rows_than_it_holds_is_refused() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"));
    table.append("a.parquet", json!([[1, "a"], [2, "b"], [3, "c"]]));
    table.append("b.parquet", json!([[4, "d"]]));
    miscount(&table.root.join("a.parquet"), (0x16, b"\x26"), 2);
    assert_eq!(footer(&table.root.join("a.parquet")).row_group(0).num_rows(), 2);
    sandbox.fails("OPTIMIZE delta.`$DIR/t`", DamagedFile);
}

#[test]
fn a_bound_whose_zone_offset_lost_its_seconds_hides_no_row() {
    // Paris was 9:21 ahead of UTC, and Monrovia 44:30 behind it until 1972.
    for (instant, bound) in [
        ("1905-06-01T11:50:39Z", "1905-06-01T12:00:00.000+00:09"),
        ("1971-06-01T12:44:30Z", "1971-06-01T12:00:00.000-00:44"),
    ] {
        let sandbox = Sandbox::new();
        let mut table = HandMade::at(sandbox.path("t")).columns([column("at", "timestamp")]);
        let stats = json!({ "numRecords": 1, "minValues": { "at": bound }, "maxValues": { "at": bound } });
        table.commit([amend(
            &table.file("a.parquet", json!([[instant]])),
            json!({ "stats": stats.to_string() }),
        )]);
        assert_eq!(sandbox.rows(&format!("SELECT * FROM delta.`$DIR/t` WHERE at = '{instant}'")), [instant]);
    }
}

#[test]
fn a_partition_timestamp_gets_a_zone_only_when_it_gets_a_new_value() {
    const WITHOUT_ZONE: &str = "2024-01-01 20:00:00";
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([column("id", "long"), column("at", "timestamp"), column("city", "string")])
        .partitioned_by(&["at", "city"])
        .legacy_protocol(1, 4)
        .property("delta.enableChangeDataFeed", "true");
    let values = json!({ "partitionValues": { "at": WITHOUT_ZONE, "city": "Bern" } });
    table.commit([amend(&table.file("a.parquet", json!([[1], [2], [3]])), values)]);
    sandbox.register("t");
    let spellings = |root: &Path, version, kind| {
        let actions = disk::actions(root, version, kind);
        let mut found = sorted(actions.iter().map(|file| file["partitionValues"]["at"].as_str().unwrap()));
        found.dedup();
        found
    };
    for (version, statement) in (1..).zip([
        "UPDATE t SET city = 'Oslo' WHERE id = 1",
        "MERGE INTO t USING (SELECT * FROM t WHERE id = 2) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *",
    ]) {
        sandbox.run(statement);
        for kind in ["add", "cdc"] {
            assert_eq!(spellings(&table.root, version, kind), [WITHOUT_ZONE], "{statement}");
        }
    }
    sandbox.run("UPDATE t SET at = '2025-01-01 00:00:00' WHERE id = 1");
    assert_eq!(spellings(&table.root, 3, "add"), ["2025-01-01T00:00:00.000000Z"]);

    HandMade::at(sandbox.path("raw")).file("at=2024-01-01 20%3A00%3A00/a.parquet", json!([[1, "a"]]));
    sandbox.run("CONVERT TO DELTA parquet.`$DIR/raw` PARTITIONED BY (at TIMESTAMP)");
    assert_eq!(spellings(&sandbox.path("raw"), 0, "add"), [WITHOUT_ZONE]);
}

#[test]
fn a_footer_gives_spark_nothing_to_skip_a_nan_or_a_negative_zero_by() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (id INT, x DOUBLE, s STRUCT<y: FLOAT>)");
    sandbox.run("INSERT INTO t VALUES (1, 'NaN', named_struct('y', '-0.0')), (2, 0.5, NULL)");
    let root = sandbox.location("t");
    let add = disk::action(&root, 1, "add");
    let footer = footer_of(&root, &add);
    let hints = footer.row_group(0).columns().iter();
    let hints: Vec<_> =
        hints.map(|chunk| [chunk.statistics().is_some(), chunk.dictionary_page_offset().is_some()]).collect();
    assert_eq!(hints, [[true; 2], [false; 2], [false; 2]]);
    assert_eq!(stats(&add), json!({ "numRecords": 2, "nullCount": { "id": 0, "x": 0, "s": { "y": 1 } } }));
    sandbox.assert_rows("t", &["1|NaN|{y: -0.0}", "2|0.5|NULL"]);
}

#[test]
fn each_file_of_one_write_has_the_bounds_of_its_own_floats_in_the_log() {
    let sandbox = Sandbox::new();
    sandbox.run(
        "CREATE TABLE t TBLPROPERTIES (delta.targetFileSize = '100kb') AS
         SELECT id, named_struct('x', CAST(id AS DOUBLE)) AS s FROM range(40000)",
    );
    let adds = disk::actions(&sandbox.location("t"), 0, "add");
    assert!(adds.len() > 1);
    for stats in adds.iter().map(stats) {
        for bounds in [&stats["minValues"], &stats["maxValues"]] {
            assert_eq!(bounds["s"]["x"].as_f64().unwrap(), bounds["id"].as_f64().unwrap());
        }
        assert_eq!(stats["nullCount"], json!({ "id": 0, "s": { "x": 0 } }));
    }
}

#[test]
fn data_files_and_checkpoints_are_compressed_as_the_table_says() {
    let sandbox = Sandbox::new();
    let create = |codec: &str| {
        format!(
            "CREATE TABLE t_{codec} (id INT)
             TBLPROPERTIES (delta.parquet.compression.codec = '{codec}', delta.checkpointInterval = 1)"
        )
    };
    for (codec, stored) in [
        ("none", "UNCOMPRESSED"),
        ("snappy", "SNAPPY"),
        ("gzip", "GZIP"),
        ("lz4", "LZ4"),
        ("lz4_raw", "LZ4_RAW"),
        ("ZSTD", "ZSTD"),
    ] {
        let table = format!("t_{codec}");
        sandbox.run(&create(codec));
        sandbox.run(&format!("INSERT INTO {table} VALUES (1)"));
        let root = sandbox.location(&table);
        let checkpoint = footer(&disk::log_file(&root, 1, "checkpoint.parquet"));
        for footer in [footer_of(&root, &disk::action(&root, 1, "add")), checkpoint] {
            let found = format!("{:?}", footer.row_group(0).column(0).compression());
            assert_eq!(found.split('(').next(), Some(stored));
        }
        sandbox.assert_rows(&table, &["1"]);
    }
    sandbox.fails(&create("zip"), InvalidProperty);
}
