//! Scripts in the forms in which people save them, from a file and from standard input.

use serde_json::json;

use crate::fixture::{Exit, Sandbox, assert_mentions, disk};

const ONE_TWO_THREE: &str = "[{\"a\":1}]\n[{\"b\":2}]\n[{\"c\":3}]\n";

fn run_both_ways(sandbox: &Sandbox, bytes: &[u8]) -> [Exit; 2] {
    disk::write(&sandbox.path("script"), bytes);
    [
        sandbox.shell(&["--format", "json", "-f", "script"]),
        sandbox.shell_with_input(&["--format", "json"], bytes),
    ]
}

#[track_caller]
fn assert_prints(bytes: impl AsRef<[u8]>, expected: &str) {
    for exit in run_both_ways(&Sandbox::new(), bytes.as_ref()) {
        assert_eq!(exit.success(), expected);
    }
}

#[track_caller]
fn assert_refused_before_anything_runs(bytes: impl AsRef<[u8]>, cause: &str) {
    for exit in run_both_ways(&Sandbox::new(), bytes.as_ref()) {
        assert_eq!((exit.status, exit.stdout.as_str()), (Some(1), ""), "{exit:?}");
        assert_mentions(exit.stderr, cause);
    }
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn every_encoding_and_line_end_gives_the_same_result() {
    let script = "\nselect 'é\n;' AS a;\n/* ; */ SELECT 2 AS b -- the end";
    let marked = format!("\u{feff}{}", script.replace('\n', "\r\n"));
    for bytes in
        [script.into(), utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes), marked.into()]
    {
        assert_prints(bytes, "[{\"a\":\"é\\n;\"}]\n[{\"b\":2}]\n");
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused() {
    for script in ["SELECT 1;\n", "\nSELECT 'é';"] {
        for bytes in [utf16(script, u16::to_le_bytes), utf16(script, u16::to_be_bytes)] {
            assert_refused_before_anything_runs(bytes, "UTF-16 with a byte-order mark. Save it as UTF-8");
        }
    }
}

#[test]
fn text_in_another_encoding_is_refused() {
    assert_refused_before_anything_runs(b"SELECT '\xe9';", "Save it as UTF-8");
    assert_refused_before_anything_runs(b"\xff\xfeS\0E", "Save it as UTF-8");
}

#[test]
fn the_cells_of_an_sql_notebook_need_no_semicolons_and_may_end_in_a_comment() {
    let notebook = "-- Databricks notebook source
-- MAGIC %md
-- MAGIC # Don't run this; it is prose
-- MAGIC

-- COMMAND ----------

-- DBTITLE 1,It's the first
SELECT 1 AS a -- one

-- COMMAND ----------

-- DBTITLE 1,Two more
-- MAGIC %sql
-- MAGIC SELECT 2 AS b;
-- MAGIC
-- MAGIC SELECT 3 AS c

-- COMMAND ----------

";
    assert_prints(notebook, ONE_TWO_THREE);
    assert_prints(
        utf16(&format!("\u{feff}{}", notebook.replace('\n', "\r\n")), u16::to_le_bytes),
        ONE_TWO_THREE,
    );
}

#[test]
fn a_python_notebook_of_sql_cells_runs() {
    let notebook = "# Databricks notebook source
# MAGIC %md Prose

# COMMAND ----------

# MAGIC %sql SELECT 1 AS a

# COMMAND ----------

# DBTITLE 1,More
# MAGIC %sql
# MAGIC SELECT 2 AS b; SELECT 3 AS c;
";
    assert_prints(notebook, ONE_TWO_THREE);
}

#[test]
fn a_jupyter_notebook_runs_in_the_language_that_it_names() {
    let notebook = json!({
        "cells": [
            { "cell_type": "markdown", "source": ["# Prose"] },
            { "cell_type": "code", "source": ["SELECT 1\n", "AS a -- one"] },
            { "cell_type": "code", "source": "%sql\nSELECT 2 AS b" },
            { "cell_type": "code", "source": [] },
            { "cell_type": "code", "source": ["%%sql\n", "SELECT 3 AS c;"] },
        ],
        "metadata": { "application/vnd.databricks.v1+notebook": { "language": "sql" } },
    });
    assert_prints(format!("{notebook:#}"), ONE_TWO_THREE);
}

#[test]
fn a_cell_that_is_not_sql_is_refused_by_its_number() {
    let sql = "-- Databricks notebook source\nSELECT 1;\n\n-- COMMAND ----------\n\n";
    let python = "# Databricks notebook source\n# MAGIC %sql SELECT 1;\n\n# COMMAND ----------\n\n";
    let jupyter = json!({ "cells": [
        { "cell_type": "code", "source": "%sql SELECT 1;" },
        { "cell_type": "code", "source": "print(1)" },
    ] });
    for (notebook, cause) in [
        (format!("{sql}-- MAGIC %python\n-- MAGIC print(1)\n"), "cell 2 starts with %python"),
        (format!("{sql}-- MAGIC %run ./setup\n"), "cell 2 starts with %run"),
        (format!("{sql}-- MAGIC %md Prose\nSELECT 2\n"), "cell 2 mixes"),
        (format!("{python}print(1)\n"), "cell 2 is in Python"),
        (jupyter.to_string(), "cell 2 is in Python"),
    ] {
        assert_refused_before_anything_runs(notebook, cause);
    }
}

#[test]
fn a_jupyter_notebook_that_is_cut_short_is_refused() {
    assert_refused_before_anything_runs("{\"cells\": [", "Export the notebook again");
}

#[track_caller]
fn assert_fails_at(script: &str, place: &str) -> String {
    let [file, pipe] = run_both_ways(&Sandbox::new(), script.as_bytes());
    assert!(file.stderr.starts_with(&format!("script:{place}")), "{file:?}");
    assert_eq!(pipe.stderr, file.stderr.replacen("script", "<stdin>", 1));
    file.stderr
}

#[test]
fn an_error_starts_with_its_line_in_the_file() {
    let start = "\r\nSELECT 'a\r\nb' AS a;\n\n-- note\n/* more\n*/ ";
    let error = assert_fails_at(&format!("{start}SHOW MOVES\n  now;"), "8: [PARSE_SYNTAX_ERROR]");
    assert_mentions(error, "at Line: 8, Column: 3");
    assert_fails_at(&format!("{start}CREATE TABLE t\nDEEP CLONE\n-- the end\n"), "8: [PARSE_SYNTAX_ERROR]");
    assert_fails_at(&format!("{start}SELECT *\nFROM missing;"), "7: [TABLE_OR_VIEW_NOT_FOUND]");
    assert_fails_at(&format!("{start}SELECT 1 DIV id\nFROM range(1);"), "7: [QUERY_FAILED]");
}

#[test]
fn an_error_in_a_notebook_starts_with_its_line_in_the_file() {
    let start = "\n-- Databricks notebook source\nSELECT 1\n\n-- COMMAND ----------\n\n-- DBTITLE 1,Two\n";
    assert_fails_at(&format!("{start}SELECT 2;\nSELECT nope"), "9: [INVALID_QUERY]");
    assert_fails_at(&format!("{start}-- MAGIC %sql\n-- MAGIC\n-- MAGIC SELECT '${{x}}'"), "10: [UNBOUND_SQL");
    assert_fails_at(&format!("{start}-- MAGIC %python"), "8: cell 2 starts with %python");

    let cells =
        [json!({ "source": "%sql SELECT 1" }), json!({ "source": ["%sql\n", "SELECT 2;\n", "SELECT nope"] })];
    let jupyter = format!("{:#}", json!({ "cells": cells }));
    let line = jupyter.lines().position(|line| line.contains("nope")).unwrap() + 1;
    assert_fails_at(&jupyter, &format!("{line}: cell 2: [INVALID_QUERY]"));
}
