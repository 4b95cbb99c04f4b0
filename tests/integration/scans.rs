//! A scan leaves out the row groups, pages, rows and fields that a query cannot want, and nothing else.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use lakeshift::datafusion::prelude::{SessionConfig, SessionContext};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::{Sandbox, disk};

const ROWS: i64 = 75_000;

/// Three row groups. `id` is in order, `key` and `tag` are scattered, and only `tag` has bloom filters.
fn paged() -> Sandbox {
    let (sandbox, key) = (Sandbox::new(), |id| id * 7919 % ROWS);
    let keys = Int64Array::from_iter((0..ROWS).map(|id| (id % 1000 != 999).then(|| key(id))));
    let text = |spell: &dyn Fn(i64) -> String| {
        Arc::new(StringArray::from_iter_values((0..ROWS).map(spell))) as ArrayRef
    };
    let rows = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS)) as ArrayRef),
        ("key", Arc::new(keys)),
        ("tag", text(&|id| format!("t{}", key(id)))),
        ("note", text(&|id| format!("{id:-^100}"))),
    ])
    .unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(25_000))
        .set_data_page_row_count_limit(1000)
        .set_write_batch_size(1000)
        .set_dictionary_enabled(false)
        .set_column_bloom_filter_enabled("tag".into(), true);
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(&rows).unwrap();
    disk::write(&sandbox.path("t/a.parquet"), writer.into_inner().unwrap());
    sandbox.run("CONVERT TO DELTA parquet.`$DIR/t`");
    sandbox.register("t");
    sandbox
}

/// The metric of the last scan in the plan, which prints as a number with a unit.
fn measured(sandbox: &Sandbox, query: &str, metric: &str) -> f64 {
    let plan = sandbox.rows(&format!("EXPLAIN ANALYZE {query}")).join("\n");
    let (_, rest) = plan.rsplit_once(&format!("{metric}=")).unwrap_or_else(|| panic!("{plan}"));
    let mut words = rest.split([',', ']']).next().unwrap().split(' ');
    let number: f64 = words.next().unwrap().parse().unwrap();
    number * words.next().map_or(1.0, |unit| if unit == "K" { 1e3 } else { 1e6 })
}

#[test]
fn a_rare_row_costs_a_small_part_of_its_file() {
    let sandbox = paged();
    let bytes = |query: &str| measured(&sandbox, &format!("SELECT * FROM t {query}"), "bytes_read");
    let all = bytes("");
    for (query, share) in [("WHERE id = 30500", 50.0), ("LIMIT 5", 50.0), ("WHERE key = 777", 8.0)] {
        assert!(bytes(query) < all / share, "{query}: {} of {all}", bytes(query));
    }
    assert_eq!(measured(&sandbox, "SELECT * FROM t WHERE tag = 't777'", "row_groups_skipped"), 2.0);
    assert_eq!(measured(&sandbox, "SELECT * FROM t WHERE key % 2 = 0", "rows_skipped"), 0.0);
    sandbox.run("CREATE TABLE keys AS SELECT explode(array(5L, 70000L)) AS wanted");
    let joined = "SELECT note FROM keys JOIN t ON key = wanted";
    assert!(measured(&sandbox, joined, "rows_skipped") > 74_000.0);
}

#[test]
fn skipping_changes_no_answer_also_among_deleted_rows() {
    let (sandbox, mut random) = (paged(), StdRng::seed_from_u64(20));
    sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.enableDeletionVectors = true)");
    let mut live = Vec::from_iter((0..ROWS).map(|id| (id, (id % 1000 != 999).then_some(id * 7919 % ROWS))));
    for round in 0..12 {
        let (at, width) = (random.random_range(0..ROWS), random.random_range(1..1500));
        let within = |value: i64| (at..at + width).contains(&value);
        let range = format!("BETWEEN {at} AND {}", at + width - 1);
        let (filter, matches): (_, &dyn Fn(i64, Option<i64>) -> bool) = match round % 4 {
            0 => (format!("key {range}"), &|_, key| key.is_some_and(within)),
            1 => (format!("id {range} AND id % 50 < 2"), &|id, _| within(id) && id % 50 < 2),
            2 => (format!("key IS NULL OR key = {at}"), &|_, key| key.is_none_or(|key| key == at)),
            _ => (format!("id {range}"), &|id, _| within(id)),
        };
        let expected =
            live.extract_if(.., |(id, key)| matches(*id, *key)).map(|(id, _)| format!("{id}|{id:-^100}"));
        assert_eq!(
            sandbox.rows(&format!("SELECT id, note FROM t WHERE {filter} ORDER BY id")),
            Vec::from_iter(expected),
            "{filter}"
        );
        sandbox.run(&format!("DELETE FROM t WHERE {filter}"));
        let totals = format!("{}|{}", live.len(), live.iter().map(|(id, _)| id).sum::<i64>());
        assert_eq!(sandbox.rows("SELECT count(*), sum(id) FROM t"), [totals], "{filter}");
    }
}

#[test]
fn a_filter_that_fails_for_a_row_it_does_not_reach_and_a_null_key_lose_no_row() {
    let sandbox = paged();
    assert_eq!(sandbox.rows("SELECT count(note) FROM t WHERE key <> 0 AND 10 div key = 10"), ["1"]);
    sandbox.run("CREATE TABLE keys AS SELECT explode(array(5L, NULL)) AS wanted");
    let joined = "SELECT count(note) FROM keys JOIN t ON key <=> wanted";
    assert_eq!(sandbox.rows(joined), ["76"]);
}

#[test]
fn one_field_is_read_without_its_siblings_whatever_the_struct_has_become() {
    let sandbox = Sandbox::new();
    let value = "IF(id = 1, NULL, named_struct('big', md5(CAST(id AS STRING)), 'in', named_struct('a', id % 3, 'b', 7)))";
    sandbox.run(&format!("CREATE TABLE t TBLPROPERTIES (delta.columnMapping.mode = 'name') AS SELECT id, {value} AS s FROM range(30000)"));
    let bytes = |column: &str| measured(&sandbox, &format!("SELECT {column} FROM t"), "bytes_read");
    assert!(bytes("s.in.a") < bytes("s") / 10.0);
    sandbox.run("ALTER TABLE t RENAME COLUMN s.in.a TO c");
    sandbox.run("ALTER TABLE t ADD COLUMN s.later INT");
    for (columns, expected) in [
        ("s.in.c, s.in.b", ["0|7", "NULL|NULL", "2|7"]),
        ("s.later, s IS NULL", ["NULL|false", "NULL|true", "NULL|false"]),
        ("s.later, s.in IS NULL", ["NULL|false", "NULL|true", "NULL|false"]),
        ("s.later, id", ["NULL|0", "NULL|1", "NULL|2"]),
    ] {
        assert_eq!(
            sandbox.rows(&format!("SELECT {columns} FROM t WHERE id < 3 ORDER BY id")),
            expected,
            "{columns}"
        );
    }
    assert_eq!(sandbox.rows("SELECT s.in.b FROM t WHERE s.big = md5('29999') AND s.in.c = 2"), ["7"]);
}

#[test]
fn grouping_by_a_dictionary_gives_the_groups_of_the_strings() {
    let sandbox = paged();
    let key = |every: u32, count: u32| {
        format!("IF(id % {every} = 0, NULL, repeat('é', id % 2) || id * 7 % {count})")
    };
    let rows = |from: u32| {
        format!(
            "SELECT id, {} AS few, {} AS many, {} AS more, {} AS p FROM range({from}, {from} + 12000)",
            key(11, 5),
            key(97, 701),
            key(89, 1009),
            key(3, 1)
        )
    };
    sandbox.run(&format!(
        "CREATE TABLE g PARTITIONED BY (p) TBLPROPERTIES (delta.enableDeletionVectors = true) AS {}",
        rows(0)
    ));
    sandbox.run("ALTER TABLE g ADD COLUMN later STRING");
    sandbox.run(&format!("INSERT INTO g SELECT *, IF(id % 5 = 0, NULL, '') FROM ({})", rows(12000)));
    sandbox.run("DELETE FROM g WHERE id % 13 = 0 OR few = '2'");
    let context =
        SessionContext::new_with_config(SessionConfig::new().with_target_partitions(3).with_batch_size(1000));
    let session = sandbox.install_into(context);
    // The file of `t` has no dictionaries.
    for (table, keys) in [("g", "few"), ("g", "p, few"), ("g", "many, more"), ("g", "later"), ("t", "tag")] {
        for filter in ["true", "id % 3 <> 1", "id = 15000"] {
            let query = |rows: &str| {
                format!(
                    "SELECT {keys}, count(*), sum(id), min(id), avg(id) FROM {rows} WHERE {filter} GROUP BY {keys} ORDER BY {keys}"
                )
            };
            let is_ours = |query: &str| {
                session.rows(&format!("EXPLAIN ANALYZE {query}")).concat().contains("GroupByDictionary")
            };
            let spelled =
                Vec::from_iter(keys.split(", ").map(|key| format!("{key} || '' AS {key}"))).join(", ");
            let (ours, usual) = (query(table), query(&format!("(SELECT id, {spelled} FROM {table})")));
            assert!(filter == "id = 15000" || is_ours(&ours) && !is_ours(&usual), "{ours}");
            assert_eq!(session.rows(&ours), session.rows(&usual), "{ours}");
        }
    }
}

#[test]
fn an_in_over_a_join_narrows_its_own_table_first() {
    let sandbox = paged();
    sandbox.run("CREATE TABLE keys AS SELECT explode(array(5L, 5L, 70000L, NULL)) AS wanted");
    let query = |join: &str| {
        format!(
            "SELECT a.id, length(b.note) FROM t a {join} t b ON a.id = b.id + 10 WHERE a.id IN (SELECT wanted FROM keys) ORDER BY a.id"
        )
    };
    assert_eq!(sandbox.rows(&query("JOIN")), ["70000|100"]);
    assert_eq!(sandbox.rows(&query("LEFT JOIN")), ["5|NULL", "70000|100"]);
    let plan = sandbox.rows(&format!("EXPLAIN ANALYZE {}", query("JOIN"))).concat();
    assert!(plan.find("join_type=Inner").unwrap() < plan.find("Semi").unwrap(), "{plan}");
}
