//! With no flag and no setting, a statement neither costs a table its files nor reports a failure as a success.

use std::sync::Arc;

use lakeshift::ErrorClass;
use lakeshift::datafusion::object_store::memory::InMemory;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, assert_mentions, disk};

#[test]
fn a_table_in_its_databases_folder_is_external_and_outlives_its_drop() {
    let sandbox = Sandbox::new();
    HandMade::at(sandbox.path("sales/old")).append("a.parquet", serde_json::json!([[1, "a"]]));
    sandbox.run("CREATE DATABASE sales LOCATION '$DIR/sales'");
    sandbox.run("CREATE TABLE sales.old USING DELTA LOCATION '$DIR/sales/old'");
    sandbox.run("CREATE TABLE sales.new LOCATION '$DIR/sales/new' AS SELECT * FROM sales.old");
    sandbox.run("CREATE TABLE sales.ours AS SELECT * FROM sales.old");
    let kinds = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'sales' ORDER BY 1";
    assert_eq!(sandbox.rows(kinds), ["new|EXTERNAL", "old|EXTERNAL", "ours|MANAGED"]);
    sandbox.run("DROP SCHEMA sales CASCADE");
    assert_eq!(sandbox.maintain_after_windows(), ["PURGE DROPPED TABLE SUCCESSFUL"]);
    for table in ["old", "new"] {
        sandbox.assert_rows(&format!("delta.`$DIR/sales/{table}`"), &["1|a"]);
    }
}

#[test]
fn a_table_leaves_its_bucket_for_a_disk_only_if_a_managed_location_names_the_place() {
    let sandbox = Sandbox::new();
    let session = sandbox.connect(|builder| builder.object_store("s3://sales", Arc::new(InMemory::new())));
    session.run("CREATE TABLE t LOCATION 's3://sales/t' AS SELECT 1 AS id");
    assert_eq!(session.error("ALTER TABLE t SET MANAGED").subclass(), Some("LOCAL_DESTINATION"));
    assert_mentions(session.cells("ALTER TABLE t SET MANAGED DRY RUN", "blockers"), "MANAGED LOCATION");
    assert_eq!(session.rows("SHOW MOVES"), [""; 0]);
    session.run("CREATE SCHEMA here MANAGED LOCATION '$DIR/here'");
    session.run("ALTER TABLE t RENAME TO here.t");
    session.run("ALTER TABLE here.t SET MANAGED");
    session.assert_rows("here.t", &["1"]);
}

#[test]
fn a_refresh_shortens_a_retention_only_if_it_says_so() {
    const KEYS: [&str; 3] =
        ["delta.deletedFileRetentionDuration", "delta.logRetentionDuration", "delta.enableExpiredLogCleanup"];
    let sandbox = Sandbox::new();
    let set = |values: [&str; 3]| {
        let pairs: Vec<_> =
            KEYS.iter().zip(values).map(|(key, value)| format!("'{key}' = '{value}'")).collect();
        format!("TBLPROPERTIES ({})", pairs.join(", "))
    };
    let refresh = |clause: &str| {
        sandbox.run(&format!("CREATE OR REPLACE TABLE archive CLONE t {clause}"));
        KEYS.map(|key| sandbox.cells(&format!("SHOW TBLPROPERTIES archive ('{key}')"), "value"))
    };
    samples::plain(&sandbox, "t");
    let long = refresh(&set(["100 days", "100 days", "false"]));
    assert_eq!(refresh(""), long);
    sandbox.run(&format!("ALTER TABLE t SET {}", set(["1 day", "200 days", "true"])));
    assert_eq!(refresh(""), ["interval 100 days", "interval 200 days", "false"]);
    assert_eq!(refresh(&set(["2 days", "3 days", "true"])), ["interval 2 days", "interval 3 days", "true"]);
}

#[test]
fn a_schema_replace_checks_every_table_before_it_changes_one() {
    for (spoil, class) in [
        ("ALTER TABLE b.last SET TBLPROPERTIES ('delta.appendOnly' = true)", ErrorClass::AppendOnly),
        ("CREATE TABLE reader SHALLOW CLONE b.extra", ErrorClass::HasClones),
        ("", ErrorClass::FileNotFound),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run("CREATE SCHEMA a");
        ["first", "last"]
            .iter()
            .for_each(|name| sandbox.run(&format!("CREATE TABLE a.{name} AS SELECT 1 AS id")));
        sandbox.run("CREATE SCHEMA b CLONE a");
        sandbox.run("CREATE TABLE b.extra AS SELECT 1 AS id");
        sandbox.run("CREATE VIEW b.v AS SELECT * FROM b.first");
        ["first", "last"].iter().for_each(|name| sandbox.run(&format!("INSERT INTO b.{name} VALUES (2)")));
        if spoil.is_empty() {
            sandbox.run("INSERT OVERWRITE a.last VALUES (3)");
            let root = sandbox.location("a.last");
            disk::data_files(&root).iter().for_each(|name| std::fs::remove_file(root.join(name)).unwrap());
        } else {
            sandbox.run(spoil);
        }
        sandbox.fails("CREATE OR REPLACE SCHEMA b CLONE a", class);
        assert_eq!(sandbox.rows("SELECT sum(id) FROM b.v"), ["3"], "{class:?}");
    }
}

#[test]
fn a_schema_that_is_no_clone_of_the_source_is_replaced_only_by_force() {
    let sandbox = Sandbox::new();
    for statement in [
        "CREATE SCHEMA prod",
        "CREATE TABLE prod.t AS SELECT 1 AS id",
        "CREATE SCHEMA pr CLONE prod",
        "INSERT INTO prod.t VALUES (2)",
    ] {
        sandbox.run(statement);
    }
    assert_mentions(sandbox.error("CREATE OR REPLACE SCHEMA prod CLONE pr"), "FORCE");
    assert_mentions(&sandbox.rows("CREATE OR REPLACE SCHEMA prod CLONE pr DRY RUN")[0], "FORCE");
    sandbox.assert_rows("prod.t", &["1", "2"]);
    sandbox.run("CREATE OR REPLACE SCHEMA prod CLONE pr FORCE");
    sandbox.assert_rows("prod.t", &["1"]);
}

#[test]
fn a_failure_that_is_reported_as_rows_ends_the_run_unless_a_query_reads_it() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let reports =
        ["VERIFY TABLE t", "ALTER TABLE t SET MANAGED DRY RUN", "CREATE OR REPLACE TABLE c CLONE t DRY RUN"];
    reports.iter().for_each(|statement| _ = sandbox.shell(&["-c", statement]).success());
    disk::without(&table.root.join("b.parquet"), || {
        for statement in reports.iter().chain(&["ALTER SCHEMA default SET MANAGED"]) {
            let exit = sandbox.shell(&["-c", statement, "-c", "DROP TABLE t"]);
            assert!(exit.status == Some(1) && exit.stdout.contains("b.parquet"), "{statement}: {exit:?}");
        }
        for statement in reports {
            let output = sandbox.shell(&["-c", &format!("SELECT * FROM ({statement})")]).success();
            assert_mentions(output, "b.parquet");
        }
    });
    for statement in ["CREATE TABLE c CLONE t", "VACUUM t", "CREATE TABLE c AS SELECT dry run"] {
        assert_mentions(sandbox.error(&format!("SELECT * FROM ({statement})")), "End it with DRY RUN");
    }
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_service_makes_no_warehouse() {
    let sandbox = Sandbox::new();
    for task in [&["maintain"][..], &["serve", "--listen", "127.0.0.1:0"]] {
        for place in ["--warehouse", "--catalog"] {
            let mut command = sandbox.command();
            let output = command
                .env("LAKESHIFT_TOKEN", "token")
                .args([place, "mistyped"])
                .args(task)
                .output()
                .unwrap();
            assert_mentions(String::from_utf8(output.stderr).unwrap(), "There is no warehouse");
            assert_eq!((output.status.code(), sandbox.path("mistyped").exists()), (Some(1), false));
        }
    }
}

#[test]
fn no_format_prints_an_error_as_a_value() {
    let sandbox = Sandbox::new();
    let beyond = "arrow_cast(9223372036854775807, 'Timestamp(Second, None)')";
    for value in [
        beyond.to_owned(),
        format!("make_array({beyond})"),
        "arrow_cast(arrow_cast(2147483647, 'Int32'), 'Date32')".into(),
    ] {
        for format in ["table", "csv", "json"] {
            let exit = sandbox.shell(&["--format", format, "-c", &format!("SELECT {value} AS v")]);
            assert_eq!((exit.status, exit.stdout.as_str()), (Some(1), ""), "{format} of {value}");
            assert_mentions(exit.stderr, "The column v has");
        }
    }
}

#[test]
fn no_refusal_advises_to_run_another_statement_by_leaving_a_clause_out() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    for statement in [
        "DELETE FROM t LIMIT 1",
        "INSERT INTO t REPLACE USING (id) VALUES (1, 'a')",
        "ALTER TABLE t DETACH DRY RUN",
        "CONVERT TO DELTA parquet.`$DIR/p` DRY RUN",
        "CREATE OR REPLACE TABLE t LOCATION '$DIR/elsewhere' AS SELECT 1 AS id",
        "CREATE TABLE c CLONE t TIMESTAMP AS OF '2999-01-01'",
    ] {
        let message = sandbox.error(statement).to_string().to_lowercase();
        assert!(!message.contains("leave"), "{message}");
    }
}

#[test]
fn only_the_warehouse_that_made_a_managed_folder_adopts_it_or_purges_it() {
    let sandbox = Sandbox::new();
    let first = sandbox.other_warehouse("first");
    first.run("CREATE SCHEMA d LOCATION '$DIR/d'");
    first.run("CREATE TABLE d.made AS SELECT 1 AS id");
    first.run("CREATE TABLE d.converted LOCATION '$DIR/t' AS SELECT 1 AS id");
    first.run("ALTER TABLE d.converted SET MANAGED");
    first.run("CREATE TABLE d.replica CLONE d.made WITH HISTORY");
    let tables = ["d.made", "d.converted", "d.replica"];
    let lost_catalog = sandbox.connect(|builder| {
        builder
            .location(sandbox.path("first").to_str().unwrap())
            .catalog(sandbox.path("new.db").to_str().unwrap())
    });
    for (session, kind) in [(&*sandbox, "EXTERNAL"), (&lost_catalog, "MANAGED")] {
        session.run("CREATE SCHEMA d LOCATION '$DIR/d'");
        for table in tables {
            session.run(&format!("CREATE TABLE {table} LOCATION '{}'", first.location(table).display()));
        }
        assert_eq!(session.rows("SELECT table_type FROM information_schema.tables"), [kind; 3]);
    }

    disk::copy(&sandbox.path("first"), &sandbox.path("copy"));
    let copy = sandbox.other_warehouse("copy");
    copy.run("DROP SCHEMA d CASCADE");
    copy.run("ALTER METASTORE SET PROPERTIES (undrop_window = '0 days')");
    let upkeep = sandbox.command().args(["--warehouse", "copy", "maintain"]).output().unwrap();
    assert_eq!(String::from_utf8(upkeep.stdout).unwrap().matches("SKIPPED").count(), 3);
    tables.iter().for_each(|table| first.assert_rows(table, &["1"]));
}
