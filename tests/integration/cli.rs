//! The command's flags, inputs, formats and exit statuses.

use std::io::{BufRead, BufReader, Read, Write};

use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use lakeshift::SessionExt;
use serde_json::{Value, json};

use crate::fixture::{Exit, Sandbox, assert_mentions, block_on, disk, samples};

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
    for (place, exit) in [
        ("", sandbox.shell(&["--format", "json", "-c", script, "-c", "CREATE TABLE last (id INT)"])),
        ("<stdin>:1: ", sandbox.shell_with_input(&["--format", "json"], script)),
    ] {
        assert_eq!((exit.status, exit.stdout.as_str()), (Some(1), "[{\"a\":1}]\n"));
        assert!(exit.stderr.starts_with(&format!("{place}[TABLE_OR_VIEW_NOT_FOUND] ")), "{exit:?}");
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
    assert_mentions(run(&["--help"]).success(), "SHALLOW CLONE orders");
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

#[test]
fn a_table_in_a_pipe_is_what_arrow_prints_however_wide_or_long() {
    let sandbox = Sandbox::new();
    for query in [
        "SELECT 'a' || chr(10) || 'b' AS lines, '日本' AS wide, repeat('x', 300) AS long, NULL AS nothing",
        "SELECT id, repeat('x', CAST(id / 9999 AS INT) * 9) AS x FROM range(10000) ORDER BY id",
        // The rows past those that are measured fit their widths, so these must look the same too.
        "SELECT id % 7 AS n, '日本' || chr(10) || 'b' AS lines, NULL AS nothing FROM range(30000) ORDER BY id",
    ] {
        let batches = block_on(async { sandbox.context.lakeshift_sql(query).await.unwrap().collect().await });
        let options = FormatOptions::new().with_null("NULL");
        let expected = pretty_format_batches_with_options(&batches.unwrap(), &options).unwrap().to_string();
        assert!(sandbox.shell(&["-c", query]).success() == format!("{expected}\n"), "{query}");
    }
    assert_eq!(sandbox.shell(&["-c", "SELECT 1 AS a WHERE false"]).success(), "+---+\n| a |\n+---+\n+---+\n");
}

#[test]
fn a_table_of_endless_rows_streams_and_never_cuts_a_value() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.spawn(&["-c", "SELECT id AS n FROM range(1000000000000)"]);
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.take(1_000_000).any(|line| line.unwrap() == "| 100000 |"));
    let exit = Exit::of(child);
    assert_eq!((exit.status, exit.stderr.as_str()), (Some(141), ""));
}

#[test]
fn a_syntax_error_is_one_line_for_a_program() {
    let exit = Sandbox::new().shell(&["-c", "SHOW MOVES\n  now"]);
    assert_mentions(&exit.stderr, "at Line: 2, Column: 3");
    assert_eq!((exit.status, exit.stderr.lines().count()), (Some(1), 1));
}

#[test]
fn completions_know_the_flags_and_make_no_warehouse() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = Exit::of(sandbox.command().args(["completions", shell]).spawn().unwrap()).success();
        assert_mentions(script, "dry-run");
    }
    assert!(!sandbox.path("lakeshift-warehouse").exists());
}

#[cfg(unix)]
#[test]
fn completions_and_test_end_quietly_when_nobody_reads() {
    let sandbox = Sandbox::new();
    disk::write(&sandbox.path("a.slt"), "statement ok\nSELECT 1\n");
    for arguments in [["completions", "bash"], ["test", "a.slt"]] {
        // Unlike a pipe's closed end, this holds even if another test's child has inherited the socket.
        let (output, _reader) = std::os::unix::net::UnixStream::pair().unwrap();
        output.shutdown(std::net::Shutdown::Write).unwrap();
        let output = std::os::fd::OwnedFd::from(output);
        let exit = Exit::of(sandbox.command().args(arguments).stdout(output).spawn().unwrap());
        assert_eq!((exit.status, exit.stderr.as_str()), (Some(141), ""), "{arguments:?}");
    }
}

#[cfg(feature = "server")]
#[test]
fn serve_refuses_to_start_without_a_token() {
    let sandbox = Sandbox::new();
    assert!(sandbox.command().args(["-c", "SHOW TOKENS"]).output().unwrap().status.success());
    for token in [None, Some("")] {
        let mut command = sandbox.command();
        command.env_remove("LAKESHIFT_TOKEN").envs(token.map(|token| ("LAKESHIFT_TOKEN", token)));
        let exit = Exit::of(command.args(["serve", "--listen", "127.0.0.1:0"]).spawn().unwrap());
        assert_eq!(exit.status, Some(1));
        assert_mentions(exit.stderr, "LAKESHIFT_TOKEN");
    }
}
