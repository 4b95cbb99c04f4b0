//! A diff opens only what the two sides do not share, and equals the difference of their rows.

use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::fixture::{HandMade, Sandbox, column, disk, samples, sorted};

const COUNTS: &str = "num_added_rows, num_removed_rows, num_added_files, num_removed_files";

/// Each makes `c` of `t`.
const RELATIONS: [&[&str]; 8] = [
    &["CREATE TABLE c SHALLOW CLONE t"],
    &["CREATE TABLE c DEEP CLONE t"],
    &["CREATE TABLE c DEEP CLONE t WITH HISTORY"],
    &["CREATE TABLE c SHALLOW CLONE t", "ALTER TABLE t SET MANAGED"],
    &["CREATE TABLE c SHALLOW CLONE t", "ALTER TABLE c DETACH", "ALTER TABLE t SET MANAGED"],
    &[
        "CREATE TABLE c DEEP CLONE t LOCATION '$DIR/c'",
        "ALTER TABLE c SET MANAGED",
        "ALTER TABLE t SET MANAGED",
    ],
    &["CREATE TABLE c (id BIGINT)", "CREATE OR REPLACE TABLE c DEEP CLONE t"],
    &["CREATE TABLE m DEEP CLONE t", "CREATE TABLE c DEEP CLONE m"],
];

/// Whatever then opens one of the data files that are there now fails.
fn spoil_data_files(sandbox: &Sandbox) {
    let root = sandbox.path("");
    let files = disk::contents(&root)
        .into_keys()
        .filter(|name| name.ends_with(".parquet") && !name.contains("_delta_log"));
    assert!(files.map(|name| disk::write(&root.join(name), "spoilt")).count() > 1);
}

#[test]
fn no_shared_file_is_opened_however_the_tables_are_related() {
    for (statements, has_uuids) in RELATIONS.iter().flat_map(|relation| [(relation, false), (relation, true)])
    {
        // Only the clone in between has a record of the first table's names.
        if !has_uuids && statements[0].contains("TABLE m") {
            continue;
        }
        let sandbox = Sandbox::new();
        if has_uuids {
            sandbox.run("CREATE TABLE t (id BIGINT, name STRING) PARTITIONED BY (name) LOCATION '$DIR/t'");
            sandbox.run("INSERT INTO t VALUES (1, 'a'), (2, 'b')");
        } else {
            samples::plain(&sandbox, "t");
        }
        statements.iter().for_each(|sql| sandbox.run(sql));
        spoil_data_files(&sandbox);
        sandbox.run("INSERT INTO c VALUES (7, 'g'), (7, 'g')");
        sandbox.run("INSERT INTO t VALUES (8, 'h')");
        assert_eq!(sandbox.cells("DIFF TABLE t WITH c", COUNTS), "2|1|1|1", "{statements:?}");
        assert_eq!(sandbox.cells("DIFF TABLE c WITH t", COUNTS), "1|2|1|1", "{statements:?}");
    }
}

#[test]
fn a_shared_file_is_not_opened_after_a_change_of_columns_or_for_a_copied_vector() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    sandbox.run("INSERT INTO t VALUES (5, 'e')");
    sandbox.run("CREATE TABLE c DEEP CLONE t TBLPROPERTIES (delta.columnMapping.mode = 'name')");
    spoil_data_files(&sandbox);
    for change in ["RENAME COLUMN id TO number", "DROP COLUMN name", "ADD COLUMN note STRING"] {
        sandbox.run(&format!("ALTER TABLE c {change}"));
    }
    assert_eq!(sandbox.cells("DIFF TABLE t WITH c", COUNTS), "0|0|0|0");
}

#[test]
fn unrelated_files_with_one_name_size_and_time_are_compared() {
    let sandbox = Sandbox::new();
    let [first, second] = [("t", 1), ("u", 2)].map(|(name, id)| {
        let mut table = HandMade::at(sandbox.path(name));
        let add = table.append("part-0.parquet", json!([[id, "a"]]))["add"].take();
        sandbox.register(name);
        [add["size"].clone(), add["modificationTime"].clone()]
    });
    assert_eq!(first, second);
    assert_eq!(sandbox.cells("DIFF TABLE t WITH u", COUNTS), "1|1|1|1");
}

#[test]
fn a_char_that_spark_has_stored_unpadded_is_compared_as_each_side_reads_it() {
    let sandbox = Sandbox::new();
    let mut code = column("code", "string");
    code["metadata"] = json!({ "__CHAR_VARCHAR_TYPE_STRING": "char(4)" });
    HandMade::at(sandbox.path("t")).columns([code]).append("a.parquet", json!([["ab"]]));
    sandbox.register("t");
    sandbox.run("CREATE TABLE copy AS SELECT concat(code, '') AS code FROM t");
    assert_eq!(sandbox.cells("DIFF TABLE t WITH copy", COUNTS), "0|0|1|1");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    sandbox.run("ALTER TABLE c ALTER COLUMN code TYPE STRING");
    assert_eq!(sorted(sandbox.rows("SELECT * FROM table_diff('t', 'c')")), ["ab  |delete", "ab|insert"]);
}

#[test]
fn equal_rows_and_updates_are_found_across_batches() {
    let sandbox = Sandbox::new();
    sandbox
        .run("CREATE TABLE t AS SELECT id, 0 AS n FROM range(30000) UNION ALL SELECT -1, 0 FROM range(9000)");
    sandbox.run("CREATE TABLE u AS SELECT id, CAST(id % 3 AS INT) AS n FROM range(30000) UNION ALL SELECT -1, 0 FROM range(29000)");
    let kinds = "SELECT _change_type, count(*), count(DISTINCT id), sum(n) FROM table_diff('t', 'u', 'id') GROUP BY 1";
    assert_eq!(
        sorted(sandbox.rows(kinds)),
        ["insert|20000|1|0", "update_postimage|20000|20000|30000", "update_preimage|20000|20000|0"]
    );
}

/// What `table_diff` should return by the key `id`, from all rows of both sides.
fn expected(sides: [Vec<String>; 2]) -> Vec<String> {
    let mut by_key = BTreeMap::<&str, BTreeMap<&str, i64>>::new();
    for (rows, weight) in sides.iter().zip([-1, 1]) {
        for row in rows {
            *by_key.entry(row.split('|').next().unwrap()).or_default().entry(row).or_default() += weight;
        }
    }
    let changes = by_key.values().flat_map(|rows| {
        let is_update = sorted(rows.values().filter(|surplus| **surplus != 0)) == ["-1", "1"];
        let kinds = if is_update { ["update_preimage", "update_postimage"] } else { ["delete", "insert"] };
        rows.iter().flat_map(move |(row, surplus)| {
            vec![format!("{row}|{}", kinds[usize::from(*surplus > 0)]); surplus.unsigned_abs() as usize]
        })
    });
    sorted(changes)
}

#[test]
fn a_diff_is_the_difference_of_all_rows_after_random_changes_on_both_sides() {
    for seed in 0..6 {
        let (sandbox, mut dice) = (Sandbox::new(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let (vectors, mapping) = (seed % 2 == 0, ["none", "name", "id"][seed as usize % 3]);
        sandbox.run(&format!(
            "CREATE TABLE t (id INT, n INT, p INT) PARTITIONED BY (p) LOCATION '$DIR/t' TBLPROPERTIES \
             (delta.enableDeletionVectors = {vectors}, delta.columnMapping.mode = '{mapping}')"
        ));
        sandbox.run("INSERT INTO t SELECT id % 9, nullif(id % 4, 0), id % 3 FROM range(14)");
        sandbox.run("DELETE FROM t WHERE id = 8");
        RELATIONS[dice.random_range(0..RELATIONS.len())].iter().for_each(|sql| sandbox.run(sql));
        if mapping != "none" {
            sandbox.run("ALTER TABLE c RENAME COLUMN n TO m");
        }
        for step in 0..8 {
            let table = ["t", "c"][dice.random_range(0..2)];
            let (column, id) =
                (if table == "c" && mapping != "none" { "m" } else { "n" }, dice.random_range(0..9));
            let change = match dice.random_range(0..6) {
                0 => format!("INSERT INTO {table} VALUES ({id}, 1, 0), ({id}, 1, 0)"),
                1 => format!("DELETE FROM {table} WHERE id = {id}"),
                2 => format!("OPTIMIZE {table}"),
                3 => format!("UPDATE {table} SET p = 0 WHERE id = {id}"),
                _ => format!("UPDATE {table} SET {column} = {} WHERE id = {id}", dice.random_range(1..3)),
            };
            sandbox.run(&change);
            let sides = ["t", "c"].map(|table| sandbox.rows(&format!("SELECT * FROM {table}")));
            let found = sorted(sandbox.rows("SELECT * FROM table_diff('t', 'c', 'id')"));
            assert_eq!(found, expected(sides), "seed {seed}, step {step}: {change}");
        }
    }
}
