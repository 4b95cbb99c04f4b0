//! Dates and timestamps that Spark wrote in its legacy calendar are read, skipped by and rewritten as it means them.

use std::fs::{self, File};
use std::path::Path;

use lakeshift::ErrorClass::{IcebergIncompatible, UnsupportedForRead};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::fixture::{HandMade, Sandbox, amend, assert_mentions, column, disk};

type Footer<'a> = &'a [(&'a str, &'a str)];

const LEGACY: Footer = &[("version", "3.5.1"), ("legacyDateTime", ""), ("timeZone", "UTC")];

/// One row to a row group, so that their bounds count.
fn properties(footer: Footer) -> WriterProperties {
    let entry =
        |(key, value): &(&str, &str)| KeyValue::new(format!("org.apache.spark.{key}"), value.to_string());
    let entries = Some(footer.iter().map(entry).collect());
    WriterProperties::builder().set_key_value_metadata(entries).set_max_row_group_row_count(Some(1)).build()
}

fn open(file: &Path) -> ParquetRecordBatchReaderBuilder<File> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(file).unwrap()).unwrap()
}

/// Like [`HandMade::file`], with these entries of Spark's in the footer. The rows are spelled as they are stored: the
/// Julian 1500-06-15 as 1500-06-25.
fn spark_file(table: &HandMade, name: &str, rows: Value, footer: Footer) -> Value {
    let (add, path) = (table.file(name, rows), table.root.join(name));
    let stored = open(&path);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), stored.schema().clone(), Some(properties(footer))).unwrap();
    stored.build().unwrap().for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    let content = writer.into_inner().unwrap();
    disk::write(&path, &content);
    amend(&add, json!({ "size": content.len() }))
}

fn days_and_times(sandbox: &Sandbox) -> HandMade {
    HandMade::at(sandbox.path("t")).columns([column("day", "date"), column("at", "timestamp")])
}

/// The table `t`, with one ancient row and one of today.
fn written_with(footer: Footer) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut table = days_and_times(&sandbox);
    let rows = json!([["1500-06-25", "1500-06-25T12:00:00Z"], ["2024-01-01", "2024-01-01T00:00:00Z"]]);
    table.commit([spark_file(&table, "a.parquet", rows, footer)]);
    sandbox.register("t");
    sandbox
}

#[test]
fn the_footer_decides_the_calendar() {
    let in_paris = [("version", "4.0.1"), ("legacyDateTime", ""), ("timeZone", "Europe/Paris")];
    for (footer, expected) in [
        (LEGACY, "1500-06-15|1500-06-15T12:00:00Z"),
        (&in_paris[..], "1500-06-15|1500-06-15T12:50:39Z"),
        (&[("version", "3.5.1"), ("legacyINT96", "")], "1500-06-25|1500-06-25T12:00:00Z"),
        (&[("version", "3.0.0")], "1500-06-25|1500-06-25T12:00:00Z"),
        (&[], "1500-06-25|1500-06-25T12:00:00Z"),
    ] {
        let rows = written_with(footer).rows("SELECT * FROM t ORDER BY day");
        assert_eq!(rows, [expected, "2024-01-01|2024-01-01T00:00:00Z"], "{footer:?}");
    }
}

#[test]
fn no_bound_of_a_footer_hides_an_ancient_row() {
    let sandbox = written_with(LEGACY);
    disk::write(&sandbox.path("raw/a.parquet"), fs::read(sandbox.path("t/a.parquet")).unwrap());
    // The second reader knows only today's calendar.
    assert_eq!(sandbox.cells("CREATE TABLE c CLONE parquet.`$DIR/raw`", "num_rewritten_files"), "1");
    sandbox.assert_rows("c", &["1500-06-15|1500-06-15T12:00:00Z", "2024-01-01|2024-01-01T00:00:00Z"]);
    for table in ["t", "c", "parquet.`$DIR/raw`"] {
        for filter in ["day = DATE '1500-06-15'", "at <= TIMESTAMP '1500-06-15 12:00:00'"] {
            assert_eq!(
                sandbox.rows(&format!("SELECT count(*) FROM {table} WHERE {filter}")),
                ["1"],
                "{filter}"
            );
        }
    }
}

#[test]
fn bounds_that_the_log_took_from_a_legacy_footer_hide_no_row() {
    let sandbox = Sandbox::new();
    let mut table = days_and_times(&sandbox);
    let add = spark_file(&table, "a.parquet", json!([["1500-06-25", "1500-06-25T12:00:00Z"]]), LEGACY);
    let bounds = json!({ "day": "1500-06-25", "at": "1500-06-25T12:00:00.000Z" });
    let stats = json!({ "numRecords": 1, "minValues": bounds, "maxValues": bounds });
    table.commit([amend(&add, json!({ "stats": stats.to_string() }))]);
    let filter = "day = DATE '1500-06-15' AND at = TIMESTAMP '1500-06-15 12:00:00'";
    assert_eq!(sandbox.rows(&format!("SELECT count(*) FROM delta.`$DIR/t` WHERE {filter}")), ["1"]);
}

#[test]
fn a_rewrite_keeps_the_values_at_any_depth_and_says_its_calendar() {
    let sandbox = Sandbox::new();
    let days = json!({ "type": "array", "elementType": "date", "containsNull": true });
    let times =
        json!({ "type": "map", "keyType": "string", "valueType": "timestamp", "valueContainsNull": true });
    let nested = json!({ "type": "struct", "fields": [column("days", days), column("times", times)] });
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([column("nested", nested), column("wall", "timestamp_ntz")])
        .features(&["timestampNtz"]);
    let row = json!([[[["1500-06-25", null], { "k": "1500-06-25T12:00:00Z" }], "1500-06-25T12:00:00"]]);
    table.commit(["a.parquet", "b.parquet"].map(|name| spark_file(&table, name, row.clone(), LEGACY)));
    sandbox.register("t");
    sandbox.run("OPTIMIZE t");
    let expected = "{days: [1500-06-15, NULL], times: {k: 1500-06-15T12:00:00Z}}|1500-06-25T12:00:00";
    sandbox.assert_rows("t", &[expected; 2]);

    let file = open(&table.root.join(disk::action(&table.root, 1, "add")["path"].as_str().unwrap()));
    let entries = file.metadata().file_metadata().key_value_metadata().unwrap();
    let for_spark: Vec<_> =
        entries.iter().filter(|entry| entry.key.starts_with("org.apache.spark")).collect();
    assert_eq!(for_spark, [&KeyValue::new("org.apache.spark.version".into(), "4.0.0".to_owned())]);
}

#[test]
fn int96_has_a_calendar_of_its_own() {
    for (footer, expected) in [
        (&[("version", "3.5.1"), ("legacyINT96", ""), ("timeZone", "UTC")][..], "1500-06-15T00:00:00Z"),
        (&[("version", "3.0.3"), ("timeZone", "UTC")], "1500-06-15T00:00:00Z"),
        (LEGACY, "1500-06-25T00:00:00Z"),
    ] {
        let schema = parse_message_type("message m { required int96 at; }").unwrap();
        let mut writer =
            SerializedFileWriter::new(Vec::new(), schema.into(), properties(footer).into()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut values = group.next_column().unwrap().unwrap();
        values.typed::<Int96Type>().write_batch(&[Int96::from(vec![0, 0, 2_269_099])], None, None).unwrap();
        values.close().unwrap();
        group.close().unwrap();

        let sandbox = Sandbox::new();
        disk::write(&sandbox.path("raw/a.parquet"), writer.into_inner().unwrap());
        sandbox.run("CREATE TABLE t CLONE parquet.`$DIR/raw`");
        assert_eq!(sandbox.rows("SELECT * FROM t"), [expected], "{footer:?}");
    }
}

#[test]
fn an_ancient_timestamp_of_an_unknown_zone_is_refused_and_nothing_else() {
    let sandbox = written_with(&[("version", "2.4.8")]);
    let before = disk::contents(&sandbox.path("t"));
    for statement in ["SELECT * FROM t", "DELETE FROM t WHERE day = DATE '2024-01-01'"] {
        let error = sandbox.fails(statement, UnsupportedForRead);
        ["a.parquet", "time zone", "CORRECTED"].iter().for_each(|part| assert_mentions(&error, part));
    }
    assert!(disk::contents(&sandbox.path("t")) == before);
    assert_eq!(sandbox.rows("SELECT min(day) FROM t"), ["1500-06-15"]);

    let mut modern = HandMade::at(sandbox.path("modern")).columns([column("at", "timestamp")]);
    modern.commit([spark_file(
        &modern,
        "a.parquet",
        json!([["1900-01-01T00:00:00Z"]]),
        &[("version", "2.4.8")],
    )]);
    assert_eq!(sandbox.rows("SELECT * FROM delta.`$DIR/modern`"), ["1900-01-01T00:00:00Z"]);
}

#[test]
fn iceberg_is_not_shown_a_file_whose_dates_it_would_misread() {
    let statement = "ALTER TABLE t SET TBLPROPERTIES (delta.enableIcebergCompatV2 = true)";
    assert_mentions(written_with(LEGACY).fails(statement, IcebergIncompatible), "legacy calendar");
}
