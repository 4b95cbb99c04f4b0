//! Tables that lakeshift must not touch are refused by name, and left as they were.

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, assert_mentions, disk};

const READS: &[&str] =
    &["SELECT * FROM t", "SELECT * FROM t VERSION AS OF 0", "SELECT * FROM delta.`$DIR/t`"];

const COMMITS: &[&str] = &[
    "CREATE TABLE c DEEP CLONE t",
    "CREATE TABLE c SHALLOW CLONE t",
    "REPLACE TABLE t CLONE other",
    "ALTER TABLE t SET MANAGED",
    "ALTER TABLE t SET TBLPROPERTIES ('team' = 'sales')",
    "INSERT INTO t VALUES (4, 'd')",
];

/// Another engine changes the definition of `t` after it was registered.
fn upgraded(change: impl FnOnce(HandMade) -> HandMade) -> Sandbox {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "other");
    change(samples::plain(&sandbox, "t")).redefine();
    sandbox
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, statements: &[&str], class: ErrorClass, cause: &str) {
    let before = disk::contents(&sandbox.path("t"));
    for statement in statements {
        assert_mentions(sandbox.fails(statement, class), cause);
    }
    assert_eq!(disk::contents(&sandbox.path("t")), before);
    assert_eq!(sandbox.rows("SHOW TABLES"), ["default|other|false", "default|t|false"]);
    assert!(sandbox.rows("SHOW MOVES").is_empty());
}

#[test]
fn unknown_reader_features_stop_every_statement() {
    let sandbox = upgraded(|table| {
        let features = ["deletionVectors", "quantumRows", "timeMachine"];
        let protocol = json!({ "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features });
        let mut table = table;
        table.protocol = protocol;
        table
    });
    let statements = [READS, COMMITS].concat();
    assert_refused(&sandbox, &statements, ErrorClass::UnsupportedForRead, "uses: quantumRows, timeMachine.");
    let elsewhere = Sandbox::new();
    let register = format!("CREATE TABLE t USING DELTA LOCATION '{}'", sandbox.path("t").display());
    assert_mentions(elsewhere.fails(&register, ErrorClass::UnsupportedForRead), "quantumRows");
}

#[test]
fn an_unknown_writer_feature_stops_everything_but_reading() {
    let sandbox = upgraded(|table| table.features(&["appendOnly", "signedCommits"]));
    assert_refused(&sandbox, COMMITS, ErrorClass::UnsupportedForWrite, "uses: signedCommits.");
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_protocol_version_from_the_future_is_refused() {
    let sandbox = upgraded(|table| table.legacy_protocol(4, 8));
    assert_refused(&sandbox, READS, ErrorClass::UnsupportedForRead, "reader version 4");
    let sandbox = upgraded(|table| table.legacy_protocol(1, 8));
    assert_refused(&sandbox, COMMITS, ErrorClass::UnsupportedForWrite, "writer version 8");
}

#[test]
fn a_table_whose_commits_go_through_a_coordinator_is_refused() {
    let sandbox = upgraded(|table| table.features(&["coordinatedCommits-preview"]));
    let statements = [READS, COMMITS].concat();
    assert_refused(&sandbox, &statements, ErrorClass::UnsupportedForRead, "coordinatedCommits-preview");
}

#[test]
fn uniform_stops_a_conversion_and_the_error_gives_the_statement_that_switches_it_off() {
    let sandbox = upgraded(|table| table.property("delta.universalFormat.enabledFormats", "iceberg"));
    let statements = ["ALTER TABLE t SET MANAGED", "ALTER TABLE t SET MANAGED TRUNCATE UNIFORM HISTORY"];
    assert_refused(&sandbox, &statements, ErrorClass::SetManagedFailed, "UNIFORM_ENABLED");
    let error = sandbox.error(statements[0]);
    let advice = &error.message()[error.message().find("ALTER TABLE").unwrap()..];
    sandbox.run(advice.trim_end_matches('.'));
    sandbox.run(statements[1]);
    sandbox.assert_rows("t", ROWS);
}
