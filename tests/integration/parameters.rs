//! `:name`, `IDENTIFIER(:name)` and `${name}`, from the command line and from Rust.

use std::fs::File;

use lakeshift::{ErrorClass, Parameters};

use crate::fixture::{Exit, Sandbox, assert_mentions, disk};

const AWKWARD: &str = "o'hare\\'; DROP TABLE t; -- \"${x}\" :x\n€";

#[test]
fn a_script_takes_names_and_data_from_its_flags() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (id INT, note STRING) AS VALUES (1, 'a')");
    let script = "
        CREATE TABLE IDENTIFIER(:copy) SHALLOW CLONE t VERSION AS OF :version LOCATION '${dir}/copy';
        INSERT INTO ${copy} VALUES (${id}, :note), (3, '${note}');
        DELETE FROM delta.`${dir}/copy` WHERE id = CAST(:id AS INT) - 1; -- ${unused} :unused
        SELECT id, note, '$${note}' AS text FROM default.${copy} ORDER BY id LIMIT :id";
    disk::write(&sandbox.path("script"), script);
    let [dir, note] = [format!("dir={}", sandbox.path("it's").display()), format!("note={AWKWARD}")];
    let values = ["copy=order", "version=0", "id=2", &dir, &note].map(|pair| ["--param", pair]);
    let output =
        sandbox.shell(&[values.as_flattened(), &["--format", "json", "-f", "script"]].concat()).success();
    let rows: serde_json::Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    assert_eq!(
        rows,
        serde_json::json!(
            [2, 3].map(|id| serde_json::json!({ "id": id, "note": AWKWARD, "text": "${note}" }))
        )
    );
    sandbox.assert_rows("t", &["1|a"]);
}

#[test]
fn a_missing_or_unfit_value_stops_a_run_before_its_first_statement() {
    let sandbox = Sandbox::new();
    for (last, cause) in [
        ("WHERE 'prod' <> '${env}'", "${env} has no value"),
        ("WHERE 'prod' <> :env", ":env has no value"),
        ("WHERE ${filter}", "one name or one number"),
    ] {
        disk::write(&sandbox.path("purge.sql"), format!("CREATE TABLE t (id INT);\nDELETE FROM t\n{last};"));
        let flags = ["--warehouse", "warehouse", "--param", "filter=1 = 1"];
        let with_flag = sandbox.command().args(flags).args(["-c", "SELECT 1", "-f", "purge.sql"]).spawn();
        let redirected =
            sandbox.command().args(flags).stdin(File::open(sandbox.path("purge.sql")).unwrap()).spawn();
        for (place, child) in [("purge.sql:3: ", with_flag), ("<stdin>:3: ", redirected)] {
            let exit = Exit::of(child.unwrap());
            assert_eq!((exit.status, exit.stdout.as_str()), (Some(1), ""));
            assert!(exit.stderr.starts_with(place), "{exit:?}");
            assert_mentions(exit.stderr, cause);
        }
    }
    assert!(sandbox.rows("SHOW TABLES").is_empty());
}

#[test]
fn a_malformed_flag_is_refused_without_quoting_it() {
    for flags in
        [&["--param", "secret"][..], &["--param", "=secret"], &["--param", "a=secret", "--param", "a=b"]]
    {
        let exit = Sandbox::new().shell(&[flags, &["-c", "SELECT 1"]].concat());
        assert_eq!(exit.status, Some(2));
        assert!(exit.stderr.contains("--param") && !exit.stderr.contains("secret"), "{exit:?}");
    }
}

#[test]
fn a_rehearsal_takes_parameters() {
    let sandbox = Sandbox::new();
    disk::write(&sandbox.path("a.slt"), "query TT\nSELECT :env, '${env}!'\n----\nprod prod!\n");
    sandbox.shell(&["test", "a.slt", "--param", "env=prod"]).success();
    assert_mentions(sandbox.shell(&["test", "a.slt"]).stderr, "has no value");
}

#[test]
fn stored_text_holds_the_value_and_needs_no_parameter_later() {
    let sandbox = Sandbox::new();
    let parameters = Parameters::new().with("t", "t").with("good", AWKWARD).with("bad", "it's");
    for sql in [
        "CREATE TABLE IDENTIFIER(:t) (id INT, s STRING DEFAULT :good, box STRUCT<a:INT>, CONSTRAINT c CHECK (s <> :bad))
         TBLPROPERTIES ('delta.feature.allowColumnDefaults' = 'supported')",
        "CREATE VIEW v AS SELECT id FROM IDENTIFIER(:t) WHERE s = :good",
    ] {
        sandbox.run(&parameters.bind(sql).unwrap());
    }
    let other = sandbox.connect(|builder| builder);
    other.run("INSERT INTO t (id) VALUES (1)");
    assert_eq!(other.rows("SELECT * FROM v"), ["1"]);
    assert_mentions(
        other.fails("INSERT INTO t (s) VALUES ('it''s')", ErrorClass::CheckViolated),
        r"s <> 'it\'s'",
    );
}

#[test]
fn a_statement_from_rust_has_no_variables_and_cannot_store_a_parameter() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.rows("SELECT '${x}' AS IDENTIFIER('a')"), ["${x}"]);
    sandbox.run("CREATE TABLE t AS SELECT 'a' AS s");
    assert_eq!(sandbox.rows("SELECT t.* FROM IDENTIFIER('t')"), ["a"]);
    sandbox.fails("CREATE VIEW v AS SELECT :x AS a", ErrorClass::UnboundParameter);
}
