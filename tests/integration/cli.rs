//! The command's flags, inputs, formats and exit statuses.

use std::io::{BufRead, BufReader, Read, Write};

use serde_json::{Value, json};

use crate::fixture::{Exit, Sandbox, assert_mentions, disk, samples};

#[test]
fn json_is_one_array_of_objects_for_each_statement() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let script = "USE default; SELECT * FROM t WHERE id < 3 ORDER BY id; SELECT * FROM t WHERE false";
    assert_eq!(
        sandbox.shell(&["--format", "json", "-c", script, "-c", "SELECT NULL AS n"]).success(),
        "[]\n[{\"id\":1,\"name\":\"a\"},{\"id\":2,\"name\":\"b\"}]\n[]\n[{\"n\":null}]\n"
    );
}

#[test]
fn json_keeps_maps_nested_values_odd_numbers_and_repeated_names() {
    let query = "SELECT map(1, 'x') AS m, named_struct('a', array(1, NULL)) AS s, 'two\nlines \"é\"' AS text, \
                 CAST('NaN' AS DOUBLE) AS nan, 9223372036854775807 AS big, l.k, r.k \
                 FROM (SELECT 1 AS k) l, (SELECT 2 AS k) r";
    let output = Sandbox::new().shell(&["--format", "json", "-c", query]).success();
    assert_eq!(output.lines().count(), 1);
    assert_eq!(
        serde_json::from_str::<Value>(&output).unwrap(),
        json!([{
            "m": { "1": "x" }, "s": { "a": [1, null] }, "text": "two\nlines \"é\"", "nan": "NaN", "big": i64::MAX,
            "k": 1, "k_2": 2,
        }])
    );
}

#[test]
fn csv_quotes_what_it_must_and_tells_null_from_the_empty_string() {
    let query = "SELECT NULL AS a, '' AS b, 'x,\"y\"' AS c, -1 AS d, '=1+1' AS e";
    assert_eq!(
        Sandbox::new()
            .shell(&["--format", "csv", "-c", query, "-c", "SELECT 1 AS none WHERE false"])
            .success(),
        "a,b,c,d,e\n,\"\",\"x,\"\"y\"\"\",-1,'=1+1\nnone\n"
    );
}

#[test]
fn the_default_format_is_a_table_that_cannot_steer_the_terminal() {
    assert_eq!(
        Sandbox::new()
            .shell(&["-c", "USE default; SELECT 1 AS id, NULL AS name, 'a' || chr(27) AS text"])
            .success()
            .lines()
            .nth(3),
        Some("| 1  | NULL | a\u{fffd}   |")
    );
}

#[test]
fn the_first_error_goes_to_standard_error_and_ends_the_run_with_status_1() {
    let sandbox = Sandbox::new();
    let script = "SELECT 1 AS a; SELECT * FROM missing; CREATE TABLE later (id INT);";
    for exit in [
        sandbox.shell(&["--format", "json", "-c", script, "-c", "CREATE TABLE last (id INT)"]),
        sandbox.shell_with_input(&["--format", "json"], script),
    ] {
        assert_eq!((exit.status, exit.stdout.as_str()), (Some(1), "[{\"a\":1}]\n"));
        assert!(exit.stderr.starts_with("[TABLE_OR_VIEW_NOT_FOUND] "), "{exit:?}");
        assert!(exit.stderr.ends_with(" SQLSTATE: 42P01\n"), "{exit:?}");
    }
    assert!(sandbox.rows("SHOW TABLES").is_empty());
}

#[test]
fn a_wrong_flag_ends_with_status_2_and_help_makes_no_warehouse() {
    let sandbox = Sandbox::new();
    let run = |arguments: &[&str]| Exit::of(sandbox.command().args(arguments).spawn().unwrap());
    let exit = run(&["--format", "xml"]);
    assert_eq!(exit.status, Some(2));
    assert_mentions(exit.stderr, "table, csv, json");
    assert_mentions(run(&["--help"]).success(), "--warehouse");
    assert_eq!(run(&["--version"]).success(), format!("lakeshift {}\n", env!("CARGO_PKG_VERSION")));
    assert!(!sandbox.path("lakeshift-warehouse").exists());
}

#[test]
fn commands_and_files_run_in_the_order_given_and_share_a_session() {
    let sandbox = Sandbox::new();
    disk::write(
        &sandbox.path("fill.sql"),
        "-- a comment; not a statement\nCREATE TABLE t\n  AS SELECT 'a;b' AS text;\n",
    );
    let arguments =
        ["--format", "csv", "-c", "CREATE SCHEMA s; USE s", "-f", "fill.sql", "-c", "SELECT * FROM s.t"];
    assert!(sandbox.shell(&arguments).success().ends_with("text\na;b\n"));
}

#[test]
fn a_missing_file_stops_the_run_before_any_statement() {
    let sandbox = Sandbox::new();
    let exit = sandbox.shell(&["-c", "CREATE TABLE t (id INT)", "-f", "missing.sql"]);
    assert_eq!(exit.status, Some(1));
    assert_mentions(exit.stderr, "missing.sql");
    assert!(sandbox.rows("SHOW TABLES").is_empty());
}

#[test]
fn scripts_are_read_in_the_encodings_that_editors_save() {
    let sandbox = Sandbox::new();
    let script = "\u{feff}SELECT 'é\r\n;' AS a;\r\n/* ; */ SELECT 2 AS b";
    let utf16 = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [script.as_bytes().to_vec(), utf16] {
        disk::write(&sandbox.path("script.sql"), &bytes);
        let expected = "[{\"a\":\"é\\n;\"}]\n[{\"b\":2}]\n";
        assert_eq!(sandbox.shell(&["--format", "json", "-f", "script.sql"]).success(), expected);
        assert_eq!(sandbox.shell_with_input(&["--format", "json"], bytes).success(), expected);
    }
    let exit = sandbox.shell_with_input(&[], b"SELECT '\xe9';");
    assert_eq!(exit.status, Some(1));
    assert_mentions(exit.stderr, "UTF-8");
}

#[test]
fn a_statement_on_standard_input_is_answered_before_the_input_ends() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.spawn(&["--format", "json"]);
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for number in 1..=2 {
        writeln!(input, "SELECT {number}\nAS n;").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), format!("[{{\"n\":{number}}}]"));
    }
    drop(input);
    Exit::of(child).success();
}

#[test]
fn a_reader_that_stops_early_ends_the_run_quietly() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.spawn(&["--format", "csv", "-c", "SELECT * FROM range(10000000)"]);
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let exit = Exit::of(child);
    assert_eq!((exit.status, exit.stderr.as_str()), (Some(141), ""));
}

#[test]
fn the_warehouse_comes_from_the_flag_else_the_variable_else_the_current_folder() {
    let sandbox = Sandbox::new();
    for (flag, variable, folder) in
        [(Some("a/b"), Some("unused"), "a/b"), (None, Some("c"), "c"), (None, None, "lakeshift-warehouse")]
    {
        let mut command = sandbox.command();
        command.args(flag.map(|flag| format!("--warehouse={flag}")));
        command.envs(variable.map(|variable| ("LAKESHIFT_WAREHOUSE", variable)));
        Exit::of(command.args(["-c", "CREATE TABLE t (id INT)"]).spawn().unwrap()).success();
        assert!(sandbox.path(folder).join("catalog.db").is_file(), "{folder}");
    }
    assert!(!sandbox.path("unused").exists());
}

#[test]
fn a_relative_location_is_stored_as_an_absolute_one() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.shell(&["-c", "CREATE TABLE c SHALLOW CLONE delta.`./t` LOCATION 'clones/c'"]).success();
    assert_eq!(sandbox.location("c"), sandbox.path("clones/c"));
    sandbox.assert_rows("c", samples::ROWS);
}

#[test]
fn times_without_a_zone_are_utc_whatever_the_machines_zone() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let query = "SELECT count(*) AS n FROM t TIMESTAMP AS OF '2024-01-01 00:30:00'";
    let arguments = ["--warehouse", "warehouse", "--format", "csv", "-c", query];
    let child = sandbox.command().env("TZ", "Asia/Tokyo").args(arguments).spawn().unwrap();
    assert_eq!(Exit::of(child).success(), "n\n2\n");
}
