//! A statement keeps to the table that it resolved, even if the name is given to another meanwhile.

use lakeshift::ErrorClass;

use crate::fixture::Sandbox;

/// `t` has the row 1 and `other` the row 2.
fn two_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t LOCATION '$DIR/t' AS SELECT 1 AS id");
    sandbox.run("CREATE TABLE other LOCATION '$DIR/other' AS SELECT 2 AS id");
    sandbox
}

fn swap(sandbox: &Sandbox) {
    sandbox.run("ALTER TABLE t RENAME TO first");
    sandbox.run("ALTER TABLE other RENAME TO t");
}

#[test]
fn the_table_that_has_taken_the_name_is_left_as_it_is() {
    for (statement, check, expected) in [
        ("INSERT INTO t VALUES (3)", "SELECT sum(id) FROM first", "4"),
        ("CREATE OR REPLACE TABLE t AS SELECT id + 10 AS id FROM t", "SELECT * FROM first", "11"),
        ("CREATE OR REPLACE TABLE t CLONE other", "SELECT * FROM first", "2"),
        ("CREATE TABLE c CLONE t", "SELECT * FROM c", "1"),
        ("ALTER TABLE t SET MANAGED", "SELECT table_name FROM (SHOW MOVES)", "main.default.first"),
        ("ALTER SCHEMA default SET MANAGED DRY RUN", "SELECT * FROM first", "1"),
        ("ALTER TABLE t RENAME TO u", "SELECT * FROM u", "1"),
        ("DROP TABLE t", "SELECT tableName FROM (SHOW TABLES)", "t"),
        ("VACUUM t RETAIN 0 HOURS", "SELECT max(version) FROM (DESCRIBE HISTORY first)", "3"),
    ] {
        let sandbox = two_tables();
        sandbox.run("INSERT OVERWRITE t VALUES (1)");
        sandbox.allow_short_retention();
        let planned = sandbox.plan(statement);
        swap(&sandbox);
        planned().expect(statement);
        assert_eq!(sandbox.rows(check), [expected], "{statement}");
        assert_eq!(
            (sandbox.history("t", "version").len(), sandbox.location("t")),
            (1, sandbox.path("other"))
        );
    }
}

#[test]
fn a_move_keeps_to_its_table_through_its_copy() {
    let sandbox = two_tables();
    sandbox.during_copy("ALTER TABLE t SET MANAGED", || swap(&sandbox)).unwrap();
    assert!(sandbox.location("first").starts_with(sandbox.path("warehouse")));
    assert_eq!(sandbox.location("t"), sandbox.path("other"));
}

#[test]
fn a_replace_of_a_table_that_was_dropped_does_not_take_its_successor() {
    let sandbox = two_tables();
    let planned = sandbox.plan("CREATE OR REPLACE TABLE t AS SELECT 3 AS id");
    sandbox.run("DROP TABLE t");
    sandbox.run("ALTER TABLE other RENAME TO t");
    assert_eq!(planned().unwrap_err().class(), ErrorClass::CannotReplaceMissingTable);
    sandbox.assert_rows("t", &["2"]);
}
