//! Spark's meanings beside an application's own SQL, a scan, and statements that could take for ever to plan.

use std::sync::Arc;

use lakeshift::ErrorClass;
use lakeshift::datafusion::arrow::datatypes::DataType;
use lakeshift::datafusion::logical_expr::{ColumnarValue, Volatility};
use lakeshift::datafusion::prelude::{SessionContext, create_udf};

use crate::fixture::{Sandbox, assert_mentions, block_on, lines};

#[test]
fn the_applications_own_sql_and_functions_keep_their_meaning() {
    let (sandbox, context) = (Sandbox::new(), SessionContext::new());
    let own = Arc::new(|_: &[ColumnarValue]| Ok(ColumnarValue::Scalar("own".into())));
    context.register_udf(create_udf(
        "upper",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Immutable,
        own,
    ));
    let session = sandbox.install_into(context.clone());

    assert_eq!(session.rows("SELECT upper('a'), 7 / 2, concat('a', NULL) IS NULL"), ["own|3.5|true"]);
    session.run("CREATE TABLE t (s STRING, g STRING GENERATED ALWAYS AS (upper(s)))");
    session.run("INSERT INTO t (s) VALUES ('a')");
    assert_eq!(session.rows("SELECT g FROM t"), ["A"]);
    let rows = block_on(async { context.sql("SELECT 7 / 2, concat('a', NULL)").await?.collect().await });
    assert_eq!(lines(&rows.unwrap()), ["3|a"]);
}

#[test]
fn a_stored_nan_with_a_minus_sign_is_the_largest_number() {
    let sandbox = Sandbox::new();
    // The processor gives this NaN its sign, and DataFusion's own SQL leaves that.
    let copy = format!(
        "COPY (SELECT -CAST('NaN' AS DOUBLE) AS x UNION ALL SELECT 1.0) TO '{}/part.parquet'",
        sandbox.path("files").display()
    );
    block_on(async { SessionContext::new().sql(&copy).await?.collect().await }).unwrap();
    sandbox.run(&format!("CREATE TABLE t DEEP CLONE parquet.`{}`", sandbox.path("files").display()));
    assert_eq!(sandbox.rows("SELECT x FROM t WHERE x > 5"), ["NaN"]);
}

#[test]
fn a_comparison_of_mixed_types_still_skips_files() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (id INT, price DECIMAL(10, 2), day DATE, at TIMESTAMP)");
    sandbox.run("INSERT INTO t VALUES (1, 1.5, '2020-01-01', '2020-01-01')");
    for condition in [
        "id = 9L",
        "id = '9'",
        "id IN (8, 9)",
        "id BETWEEN 8 AND 9",
        "price > 9",
        "price = 9.125",
        "day > '2024-01-01'",
        "day > DATE '2024-01-01' - INTERVAL 7 DAYS",
        "year(day) = 2024",
        "at >= DATE '2024-01-01'",
        "at > current_timestamp() - INTERVAL 1 HOUR",
    ] {
        assert_mentions(
            sandbox.rows(&format!("EXPLAIN SELECT * FROM t WHERE {condition}")).join("\n"),
            "skipped=1",
        );
    }
}

/// Each of these would have 2^40 parts if every level doubled the last.
#[test]
fn a_short_statement_that_nests_is_answered_or_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t AS SELECT * FROM VALUES (1), (NULL) AS t(n)");
    let nested = |pattern: &str| (0..40).fold("n".to_owned(), |inner, _| pattern.replace('_', &inner));
    for pattern in ["coalesce(_, 1)", "coalesce(n, _, 1)", "nvl(_ + 0, 1)"] {
        let outcome = sandbox.try_rows(&format!("SELECT DISTINCT {} FROM t", nested(pattern)));
        assert_eq!(outcome.unwrap(), ["1"], "{pattern}");
    }
    for pattern in ["coalesce(_, n + 1)", "nullif(_, 5)", "CASE _ WHEN 1 THEN 1 WHEN 2 THEN 2 END"] {
        sandbox.fails(&format!("SELECT {} FROM t", nested(pattern)), ErrorClass::LimitExceeded);
    }
    let tests = (0..20).fold("SELECT n FROM t".to_owned(), |inner, _| {
        format!("SELECT n FROM t WHERE n NOT IN ({inner}) OR n = 1")
    });
    sandbox.fails(&tests, ErrorClass::LimitExceeded);
    assert_eq!(sandbox.rows(&format!("SELECT max({}) FROM t", vec!["n"; 900].join(" + "))), ["900"]);
    for step in [
        "SELECT n + n AS n FROM _",
        "SELECT n FROM _ UNION ALL SELECT n FROM _",
        "SELECT a.n FROM _ a JOIN _ b ON a.n = b.n",
        "SELECT n FROM _ WHERE n IN (SELECT n FROM _)",
    ] {
        let tables = (1..=40)
            .map(|level| format!(", c{level} AS ({})", step.replace('_', &format!("c{}", level - 1))));
        let query = format!(
            "WITH c0 AS (SELECT n FROM t){} SELECT * FROM c40 WHERE n > 0",
            tables.collect::<String>()
        );
        sandbox.fails(&query, ErrorClass::LimitExceeded);
    }
}

#[test]
fn a_null_inside_an_array_or_a_struct_is_the_least_in_any_order_of_rows() {
    let sandbox = Sandbox::new();
    for (shape, part) in [
        ("array(x, 5)", "[0]"),
        ("named_struct('a', x, 'b', 5)", ".a"),
        ("array(named_struct('a', x))", "[0].a"),
    ] {
        for rows in ["(1, 'one'), (NULL, 'null'), (0, 'none')", "(0, 'none'), (NULL, 'null'), (1, 'one')"] {
            let table =
                format!("(SELECT IF(x <=> 0, NULL, {shape}) AS v, name FROM VALUES {rows} AS t(x, name))");
            let extremes =
                format!("min(v) IS NULL, min(v){part}, max(v){part}, min_by(name, v), max_by(name, v)");
            for (rest, expected) in [
                ("", "false|NULL|1|null|one"),
                ("GROUP BY length(name) > 0", "false|NULL|1|null|one"),
                ("WHERE name = 'none'", "true|NULL|NULL|NULL|NULL"),
            ] {
                assert_eq!(
                    sandbox.rows(&format!("SELECT {extremes} FROM {table} {rest}")),
                    [expected],
                    "{shape} {rest}"
                );
            }
            assert_eq!(sandbox.rows(&format!("SELECT DISTINCT (max(v) OVER ()){part} FROM {table}")), ["1"]);
        }
    }
}
