//! Which files `DELETE`, `UPDATE`, `MERGE` and `OPTIMIZE` read, rewrite and leave alone.

use lakeshift::ErrorClass;
use serde_json::{Value, json};

use crate::fixture::samples::{self, CHANGES, ROWS};
use crate::fixture::{HandMade, Sandbox, amend, column, disk, inline_vector, sorted};

/// `t` has the files 0, 1 and 2. File `n` is in partition `n`, and has the ids from `100 * n` to `100 * n + 9`.
fn three_files(sandbox: &Sandbox) -> HandMade {
    let mut table = HandMade::at(sandbox.path("t"))
        .columns([column("id", "long"), column("name", "string"), column("part", "long")])
        .partitioned_by(&["part"]);
    for n in 0..3 {
        let add =
            table.file(&format!("{n}.parquet"), (0..10).map(|id| json!([100 * n + id, "old"])).collect());
        let stats =
            json!({ "numRecords": 10, "minValues": { "id": 100 * n }, "maxValues": { "id": 100 * n + 9 } });
        let fields = json!({ "partitionValues": { "part": n.to_string() }, "stats": stats.to_string() });
        table.commit([amend(&add, fields)]);
    }
    sandbox.register("t");
    table
}

fn paths(actions: Vec<Value>) -> Vec<String> {
    sorted(actions.iter().map(|action| action["path"].as_str().unwrap()))
}

/// The statement has to change one row of file 1, while the other two files are gone.
#[track_caller]
fn assert_needs_only_the_middle_file(statement: &str) {
    let sandbox = Sandbox::new();
    let root = three_files(&sandbox).root;
    sandbox.run(
        "CREATE TABLE s AS SELECT * FROM (VALUES (105, 'new', 1), (150, 'more', 1)) AS v(id, name, part)",
    );
    disk::without(&root.join("0.parquet"), || {
        disk::without(&root.join("2.parquet"), || sandbox.run(statement))
    });
    assert_eq!(paths(disk::actions(&root, 3, "remove")), ["1.parquet"], "{statement}");
    assert_eq!(sandbox.rows("SELECT count(*) FROM t WHERE name = 'old'"), ["29"], "{statement}");
}

#[test]
fn delete_and_update_open_no_file_that_statistics_or_partition_values_rule_out() {
    for predicate in
        ["id = 105", "id > 104 AND id < 106", "part = 1 AND id % 100 = 5", "id IN (SELECT id FROM s)"]
    {
        assert_needs_only_the_middle_file(&format!("DELETE FROM t WHERE {predicate}"));
        assert_needs_only_the_middle_file(&format!("UPDATE t SET name = 'new' WHERE {predicate}"));
    }
}

#[test]
fn merge_opens_no_file_that_its_condition_or_the_keys_of_its_source_rule_out() {
    for on in [
        "t.id = s.id",
        "t.id % 100 = s.id % 100 AND t.part = 1",
        "t.id % 100 = s.id % 100 AND t.part = s.part",
    ] {
        for clauses in
            ["WHEN MATCHED THEN DELETE", "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"]
        {
            assert_needs_only_the_middle_file(&format!("MERGE INTO t USING s ON {on} {clauses}"));
        }
    }
}

#[test]
fn merge_skips_files_by_the_keys_of_a_source_that_is_known_to_be_smaller_than_the_table() {
    for source in [
        "(VALUES (105, 'new', 1)) AS s(id, name, part)",
        "(SELECT CAST(id AS INT) AS id, name, part FROM s) s",
        "(SELECT id, max(name) AS name, max(part) AS part FROM s GROUP BY id) s",
    ] {
        assert_needs_only_the_middle_file(&format!(
            "MERGE INTO t USING {source} ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        ));
    }
}

#[test]
fn merge_that_acts_on_unmatched_rows_of_one_partition_opens_no_other() {
    assert_needs_only_the_middle_file(
        "MERGE INTO t USING s ON t.id = s.id AND t.part = 1 WHEN NOT MATCHED THEN INSERT * \
         WHEN NOT MATCHED BY SOURCE AND t.part = 1 AND t.id = 101 THEN DELETE",
    );
}

#[test]
fn a_condition_for_unmatched_rows_is_not_worked_out_for_a_row_that_matches() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run(
        "MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id AND t.name = 'a' \
         WHEN NOT MATCHED BY SOURCE AND t.id < 9 AND 2 DIV (t.id - 1) = 1 THEN DELETE",
    );
    sandbox.assert_rows("t", &ROWS[..2]);
}

#[test]
fn a_file_that_is_read_but_has_no_matching_row_is_not_rewritten() {
    for statement in [
        "DELETE FROM t WHERE id % 101 = 4 AND id % 2 = 1",
        "UPDATE t SET name = 'new' WHERE abs(id) = 105",
        "MERGE INTO t USING (VALUES (5), (105), (205)) AS s(id) ON t.id = s.id WHEN MATCHED AND abs(t.id) = 105 THEN DELETE",
    ] {
        let sandbox = Sandbox::new();
        let root = three_files(&sandbox).root;
        sandbox.run(statement);
        assert_eq!(paths(disk::actions(&root, 3, "remove")), ["1.parquet"], "{statement}");
        assert_eq!(disk::actions(&root, 3, "add").len(), 1, "{statement}");
    }
}

#[test]
fn a_change_that_fails_on_a_missing_file_commits_nothing_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    let root = three_files(&sandbox).root;
    std::fs::remove_file(root.join("2.parquet")).unwrap();
    let before = disk::contents(&root);
    for statement in
        ["DELETE FROM t WHERE id % 2 = 0", "UPDATE t SET name = 'new'", "OPTIMIZE t ZORDER BY (id)"]
    {
        sandbox.fails(statement, ErrorClass::FileNotFound);
        assert!(disk::contents(&root) == before, "{statement}");
    }
}

#[test]
fn a_remove_repeats_the_spelling_of_its_add_so_that_no_row_doubles() {
    for (statement, rows) in CHANGES {
        for vectors in ["true", "false"] {
            let sandbox = Sandbox::new();
            let table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
            let mut table = table.property("delta.enableDeletionVectors", vectors);
            let add = table.file("é+1.parquet", json!([[1, "a"], [2, "b"], [3, "c"]]));
            table.commit([amend(&add, json!({ "path": "é%2B1.parquet" }))]);
            sandbox.register("t");
            sandbox.run(statement);
            assert_eq!(disk::action(&table.root, 1, "remove")["path"], "é%2B1.parquet");
            sandbox.assert_rows("t", rows);
        }
    }
}

#[test]
fn a_remove_carries_the_files_old_deletion_vector_so_that_no_row_doubles_or_returns() {
    for (statement, rows) in CHANGES.into_iter().chain([("OPTIMIZE t", ROWS), ("TRUNCATE TABLE t", &[])]) {
        for (vectors, inline) in [("true", true), ("true", false), ("false", false)] {
            let sandbox = Sandbox::new();
            let table = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
            let mut table = table.property("delta.enableDeletionVectors", vectors);
            let add = table.append("a.parquet", json!([[0, "z"], [1, "a"], [9, "z"], [3, "c"], [2, "b"]]));
            let vector = if inline { inline_vector(&[0, 2]) } else { table.relative_vector("ab", &[0, 2]) };
            table.delete_rows(&add, vector.clone());
            sandbox.register("t");
            sandbox.run(statement);
            assert_eq!(disk::action(&table.root, 2, "remove")["deletionVector"], vector, "{statement}");
            sandbox.assert_rows("t", rows);
        }
    }
}

#[test]
fn a_change_to_a_shallow_clone_writes_only_under_the_clone() {
    for (statement, rows) in CHANGES.into_iter().chain([("OPTIMIZE t ZORDER BY (id)", ROWS)]) {
        for make in [samples::with_vector, samples::with_change_data] {
            let sandbox = Sandbox::new();
            make(&sandbox, "source");
            sandbox.run("CREATE TABLE t SHALLOW CLONE source LOCATION '$DIR/t'");
            let elsewhere = || {
                let mut files = disk::contents(&sandbox.path(""));
                files.retain(|name, _| !name.starts_with("t/") && !name.starts_with("warehouse/catalog"));
                files
            };
            let before = elsewhere();
            sandbox.run(statement);
            assert!(elsewhere() == before, "{statement}");
            assert!(!disk::data_files(&sandbox.path("t")).is_empty());
            sandbox.assert_rows("t", rows);
            sandbox.assert_rows("source", ROWS);
        }
    }
}

#[test]
fn optimize_makes_a_shallow_clone_independent_of_the_files_that_it_compacts() {
    let sandbox = Sandbox::new();
    let source = samples::plain(&sandbox, "source");
    sandbox.run("CREATE TABLE t SHALLOW CLONE source");
    sandbox.run("OPTIMIZE t");
    let root = sandbox.location("t");
    let actions = [disk::actions(&root, 1, "add"), disk::actions(&root, 1, "remove")].concat();
    assert_eq!(actions.iter().map(|action| &action["dataChange"]).collect::<Vec<_>>(), [false; 3]);
    disk::without(&source.root, || sandbox.assert_rows("t", ROWS));
}

#[test]
fn zorder_lets_a_filter_on_either_column_skip_most_files() {
    let sandbox = Sandbox::new();
    // Each stretch of these rows has nearly every value of x and of y.
    sandbox.run(
        "CREATE TABLE t TBLPROPERTIES (delta.targetFileSize = '8kb') AS \
         SELECT id, id * 37 % 251 AS x, id * 101 % 241 AS y FROM range(131072)",
    );
    let share_read = |filter: &str| {
        let plan = sandbox.rows(&format!("EXPLAIN SELECT * FROM t WHERE {filter}")).concat();
        let count = |key: &str| -> f64 {
            plan.split(key)
                .nth(1)
                .unwrap()
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .unwrap()
                .parse()
                .unwrap()
        };
        count("files=") / (count("files=") + count("skipped="))
    };
    let checksum = || sandbox.rows("SELECT count(*), sum(id * x), sum(id * y) FROM t");
    let (filters, before) = (["x = 30", "y = 210"], checksum());
    assert_eq!(filters.map(share_read), [1.0, 1.0]);
    sandbox.run("OPTIMIZE t ZORDER BY (x, y)");
    let shares = filters.map(share_read);
    assert!(shares.iter().all(|share| *share <= 0.5), "{shares:?}");
    assert_eq!(checksum(), before);
}
