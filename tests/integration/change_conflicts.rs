//! Delta's conflict rules for statements that change rows. One is planned, a rival commits, and then it runs.

use lakeshift::ErrorClass::{self, ConcurrentAppend, ConcurrentDelete, MetadataChanged};

use crate::fixture::samples::{self, CHANGES, ROWS};
use crate::fixture::{Sandbox, disk, kernel, sorted};

/// Each reads partition `a` alone, and changes row 1.
const IN_PARTITION_A: [&str; 3] = [
    "DELETE FROM t WHERE part = 'a' AND id % 10 = 1",
    "UPDATE t SET id = 5 WHERE part = 'a' AND id % 10 = 1",
    "MERGE INTO t USING (SELECT 1 AS id) s ON t.part = 'a' AND t.id % 10 = s.id WHEN MATCHED THEN DELETE",
];

/// Partitions `a` and `b` have two files each.
fn partitioned(properties: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "CREATE TABLE t (id BIGINT, part STRING) PARTITIONED BY (part) LOCATION '$DIR/t' TBLPROPERTIES ({properties}) \
         AS VALUES (1, 'a'), (2, 'a'), (3, 'b')"
    ));
    sandbox.run("INSERT INTO t VALUES (6, 'a'), (7, 'b')");
    sandbox
}

const PLAIN: &str = "delta.enableChangeDataFeed = true";
const VECTORS: &str = "delta.enableChangeDataFeed = true, delta.enableDeletionVectors = true";
const WRITE_SERIALIZABLE: &str = "delta.isolationLevel = 'WriteSerializable'";

#[track_caller]
fn assert_conflict(properties: &str, statement: &str, rival: &str, class: ErrorClass) {
    let sandbox = partitioned(properties);
    let planned = sandbox.plan(statement);
    sandbox.run(rival);
    let before = disk::contents(&sandbox.path("t"));
    assert_eq!(planned().map_err(|error| error.class()), Err(class), "{statement}\nafter {rival}");
    assert!(disk::contents(&sandbox.path("t")) == before, "{statement} left files");
}

/// Both have to commit, with the rows that the statement and then the rival would have left.
#[track_caller]
fn assert_no_conflict(properties: &str, statement: &str, rival: &str) {
    let (sandbox, serial) = (partitioned(properties), partitioned(properties));
    let planned = sandbox.plan(statement);
    sandbox.run(rival);
    assert_eq!(planned().map(drop).map_err(|error| error.to_string()), Ok(()), "{statement}\nafter {rival}");
    serial.run(statement);
    serial.run(rival);
    let rows = serial.rows("SELECT * FROM t");
    sandbox.assert_rows("t", &rows.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn changes_of_different_partitions_both_commit() {
    for statement in IN_PARTITION_A {
        for rival in [
            "INSERT INTO t VALUES (11, 'b')",
            "UPDATE t SET id = 11 WHERE part = 'b'",
            "OPTIMIZE t WHERE part = 'b'",
        ] {
            assert_no_conflict(PLAIN, statement, rival);
        }
    }
}

#[test]
fn an_append_whose_statistics_rule_it_out_is_no_conflict() {
    assert_no_conflict(PLAIN, "DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (11, 'a')");
}

#[test]
fn a_change_conflicts_with_new_rows_that_it_could_have_matched() {
    for statement in IN_PARTITION_A.into_iter().chain(["TRUNCATE TABLE t", "RESTORE t TO VERSION AS OF 0"]) {
        assert_conflict(PLAIN, statement, "INSERT INTO t VALUES (11, 'a')", ConcurrentAppend);
    }
}

#[test]
fn two_merges_cannot_both_insert_a_key() {
    let merge =
        "MERGE INTO t USING (SELECT 50 AS id, 'c' AS part) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *";
    for properties in [PLAIN, WRITE_SERIALIZABLE] {
        assert_conflict(properties, merge, merge, ConcurrentAppend);
    }
}

#[test]
fn a_subquery_over_the_table_makes_every_partition_matter() {
    let statement = "DELETE FROM t WHERE part = 'a' AND id < (SELECT min(id) FROM t WHERE part = 'b')";
    assert_conflict(PLAIN, statement, "INSERT INTO t VALUES (0, 'b')", ConcurrentAppend);
}

#[test]
fn under_write_serializable_only_a_blind_append_is_let_through() {
    for statement in IN_PARTITION_A {
        assert_no_conflict(WRITE_SERIALIZABLE, statement, "INSERT INTO t VALUES (11, 'a')");
        assert_conflict(
            WRITE_SERIALIZABLE,
            statement,
            "INSERT INTO t SELECT 11, part FROM t",
            ConcurrentAppend,
        );
    }
}

#[test]
fn a_change_conflicts_with_the_removal_of_a_file_that_it_read() {
    for statement in IN_PARTITION_A {
        // The first takes a file that the statement reads and does not change.
        for rival in ["DELETE FROM t WHERE id = 6", "OPTIMIZE t", "TRUNCATE TABLE t"] {
            assert_conflict(PLAIN, statement, rival, ConcurrentDelete);
        }
    }
}

#[test]
fn two_deletion_vectors_for_one_file_cannot_both_commit() {
    assert_conflict(VECTORS, "DELETE FROM t WHERE id = 1", "DELETE FROM t WHERE id = 2", ConcurrentAppend);
}

#[test]
fn optimize_commits_beside_appends_but_never_brings_a_deleted_row_back() {
    assert_no_conflict(PLAIN, "OPTIMIZE t", "INSERT INTO t VALUES (11, 'a')");
    for properties in [PLAIN, VECTORS] {
        for rival in ["DELETE FROM t WHERE id = 1", "OPTIMIZE t"] {
            assert_conflict(properties, "OPTIMIZE t", rival, ConcurrentDelete);
        }
    }
}

#[test]
fn a_change_conflicts_with_a_new_constraint_and_a_new_constraint_with_new_rows() {
    let constraint = "ALTER TABLE t ADD CONSTRAINT not_five CHECK (id <> 5)";
    assert_conflict(PLAIN, IN_PARTITION_A[1], constraint, MetadataChanged);
    for properties in [PLAIN, WRITE_SERIALIZABLE] {
        assert_conflict(properties, constraint, "INSERT INTO t VALUES (5, 'a')", ConcurrentAppend);
    }
}

#[test]
fn a_change_that_spans_a_move_lands_at_the_new_location_with_its_vectors_and_change_data() {
    for (statement, rows) in CHANGES.into_iter().chain([("OPTIMIZE t", ROWS)]) {
        for rolls_back in [false, true] {
            let sandbox = Sandbox::new();
            samples::with_vector(&sandbox, "t");
            sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.enableChangeDataFeed = true)");
            if rolls_back {
                sandbox.run("ALTER TABLE t SET MANAGED");
            }
            let (planned, old) = (sandbox.plan(statement), sandbox.location("t"));
            sandbox.run(if rolls_back { "ALTER TABLE t UNSET MANAGED" } else { "ALTER TABLE t SET MANAGED" });
            planned().unwrap();
            disk::without(&old, || {
                sandbox.assert_rows("t", rows);
                let feed =
                    sandbox.rows("SELECT id, _change_type, _commit_version FROM table_changes('t', 2)");
                assert_eq!(feed.is_empty(), rows == ROWS, "{statement}");
                let last = sandbox.history("t", "version").len() as u64 - 1;
                assert_eq!(kernel::changes(&sandbox.location("t"), last).unwrap(), sorted(feed));
            });
        }
    }
}

#[test]
fn a_change_that_spans_a_move_still_meets_a_rival_at_the_new_location() {
    let sandbox = partitioned(PLAIN);
    let planned = sandbox.plan(IN_PARTITION_A[1]);
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.run("DELETE FROM t WHERE part = 'a'");
    assert_eq!(planned().unwrap_err().class(), ConcurrentDelete);
    sandbox.assert_rows("t", &["3|b", "7|b"]);
}

#[test]
fn a_change_while_a_move_copies_is_in_the_moved_table() {
    for (statement, rows) in CHANGES {
        let sandbox = Sandbox::new();
        let table = samples::with_vector(&sandbox, "t");
        sandbox.during_copy("ALTER TABLE t SET MANAGED", || sandbox.run(statement)).unwrap();
        disk::without(&table.root, || sandbox.assert_rows("t", rows));
    }
}
