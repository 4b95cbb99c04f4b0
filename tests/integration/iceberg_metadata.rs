//! What strict Iceberg readers demand of UniForm's metadata, beyond the right rows.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::fixture::{Sandbox, assert_mentions, disk};

const UNIFORM: &str =
    "TBLPROPERTIES (delta.enableIcebergCompatV2 = true, delta.universalFormat.enabledFormats = 'iceberg')";

fn metadata(root: &Path, version: u64) -> Value {
    serde_json::from_slice(&fs::read(root.join(format!("metadata/v{version}.metadata.json"))).unwrap())
        .unwrap()
}

#[test]
fn a_manifest_says_whether_a_partition_timestamp_has_a_zone() {
    for (data_type, adjusted) in [("TIMESTAMP", true), ("TIMESTAMP_NTZ", false)] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("CREATE TABLE t (id INT, at {data_type}) PARTITIONED BY (at) {UNIFORM}"));
        sandbox.run("INSERT INTO t VALUES (1, '2024-01-01 00:00:00')");
        let files = disk::contents(&sandbox.location("t").join("metadata"));
        let mut texts = files.values().map(|content| String::from_utf8_lossy(content));
        let manifest = texts.find(|text| text.contains("manifest_entry")).unwrap();
        assert_mentions(manifest, &format!(r#""logicalType":"timestamp-micros","adjust-to-utc":{adjusted}"#));
    }
}

#[test]
fn a_schema_or_a_partition_spec_gets_a_new_id_when_it_changes_and_only_then() {
    let sandbox = Sandbox::new();
    for statement in [
        &format!("CREATE TABLE t (id INT) {UNIFORM}"),
        "INSERT INTO t VALUES (1), (2)",
        "ALTER TABLE t ADD COLUMN note STRING",
        "DELETE FROM t WHERE id = 1",
        &format!("REPLACE TABLE t (id INT, day DATE) PARTITIONED BY (day) {UNIFORM}"),
    ] {
        sandbox.run(statement);
    }
    let root = sandbox.location("t");
    for (version, (schema, spec)) in (0..).zip([(0, 0), (0, 0), (2, 0), (2, 0), (4, 4)]) {
        let metadata = metadata(&root, version);
        for pointer in ["/current-schema-id", "/schemas/0/schema-id", "/snapshots/0/schema-id"] {
            assert_eq!(metadata.pointer(pointer).unwrap(), schema, "{pointer} of version {version}");
        }
        for pointer in ["/default-spec-id", "/partition-specs/0/spec-id"] {
            assert_eq!(metadata.pointer(pointer).unwrap(), spec, "{pointer} of version {version}");
        }
    }
}
