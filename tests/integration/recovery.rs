//! After the catalog is lost, each table can be registered again from its files.

use std::path::Path;

use lakeshift::ErrorClass;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Sandbox, Session, assert_mentions, disk};

fn lose_catalog(sandbox: &Sandbox) -> Session {
    let warehouse = sandbox.path("warehouse");
    for name in disk::contents(&warehouse).keys().filter(|name| name.starts_with("catalog.db")) {
        std::fs::remove_file(warehouse.join(name)).unwrap();
    }
    let session = sandbox.connect(|builder| builder);
    assert!(session.rows("SHOW TABLES").is_empty());
    session
}

fn register(name: &str, root: &Path) -> String {
    format!("CREATE TABLE {name} USING DELTA LOCATION '{}'", root.display())
}

#[test]
fn external_managed_and_cloned_tables_come_back_with_their_kind_and_history() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "external");
    sandbox.run("CREATE TABLE managed AS SELECT * FROM external");
    sandbox.run("CREATE TABLE shallow SHALLOW CLONE managed");
    let describe = |session: &Session, table: &str| {
        let mut facts = session.rows(&format!("DESCRIBE EXTENDED {table}"));
        facts.retain(|fact| !fact.starts_with("Created Time"));
        (facts, session.history(table, "version, timestamp, operation"))
    };
    let tables = ["shallow", "managed", "external"]
        .map(|name| (name, sandbox.location(name), describe(&sandbox, name)));
    let session = lose_catalog(&sandbox);
    for (name, root, description) in tables {
        session.run(&register(name, &root));
        assert_eq!(describe(&session, name), description);
        session.assert_rows(name, ROWS);
    }
}

#[test]
fn the_old_location_of_a_converted_table_points_to_the_new_one_and_a_rollback_still_works() {
    let sandbox = Sandbox::new();
    let external = samples::plain(&sandbox, "t").root;
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    let managed = sandbox.location("t");
    let session = lose_catalog(&sandbox);
    assert_mentions(
        session.fails(&register("t", &external), ErrorClass::TableMoved),
        managed.to_str().unwrap(),
    );
    session.run(&register("t", &managed));
    session.run("ALTER TABLE t UNSET MANAGED");
    assert_eq!(session.location("t"), external);
    session.assert_rows("t", &[ROWS, &["4|d"]].concat());
}

#[test]
fn registering_finishes_a_move_that_had_written_only_its_fence() {
    let sandbox = Sandbox::new();
    let external = samples::plain(&sandbox, "t").root;
    sandbox.run("ALTER TABLE t SET MANAGED");
    let managed = sandbox.location("t");
    // What a crash just after the fence leaves.
    (2..=3).for_each(|version| std::fs::remove_file(disk::log_file(&managed, version, "json")).unwrap());
    let session = lose_catalog(&sandbox);
    session.run(&register("t", &external));
    assert_eq!(session.location("t"), managed);
    assert_eq!(session.history("t", "operation")[2..], ["SET MANAGED START", "SET MANAGED"]);
    session.assert_rows("t", ROWS);
}

#[test]
fn a_second_warehouse_learns_where_the_first_one_moved_a_shared_table() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    second.run(&register("shared", &samples::plain(&first, "t").root));
    first.run("ALTER TABLE t SET MANAGED");
    for statement in
        ["SELECT * FROM shared", "INSERT INTO shared VALUES (4, 'd')", "ALTER TABLE shared SET MANAGED"]
    {
        assert_mentions(
            second.fails(statement, ErrorClass::TableMoved),
            first.location("t").to_str().unwrap(),
        );
    }
    first.run("ALTER TABLE t UNSET MANAGED");
    second.assert_rows("shared", ROWS);
}
