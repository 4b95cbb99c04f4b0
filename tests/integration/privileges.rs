//! Each statement against the rights that it takes, in both directions, and the ways round that must stay closed.

use lakeshift::Error;
use lakeshift::ErrorClass::{LocationOverlap, PermissionDenied};

use crate::fixture::{Sandbox, Session, block_on};

const USE: [&str; 2] = ["USE CATALOG ON CATALOG c", "USE SCHEMA ON SCHEMA c.s"];
const SELECT: &str = "SELECT ON TABLE c.s.t";
const MODIFY: &str = "MODIFY ON TABLE c.s.t";
const OWN: &str = "own TABLE c.s.t";
const CREATE: &str = "CREATE TABLE ON SCHEMA c.s";

/// All that a statement needs beside [`USE`]. They run in this order, on one warehouse.
const ON_TABLES: &[(&str, &[&str])] = &[
    ("USE c.s", &[]),
    ("SHOW TABLES IN c.s", &[]),
    ("DESCRIBE SCHEMA c.s", &[]),
    ("SHOW GRANTS ON c.s.t", &[]),
    ("SELECT * FROM c.s.t VERSION AS OF 0", &[SELECT]),
    ("SELECT * FROM delta.`$DIR/t`", &[SELECT]),
    ("WITH w AS (SELECT 1 WHERE 1 IN (SELECT id FROM c.s.t)) SELECT * FROM w", &[SELECT]),
    ("SELECT * FROM table_changes('c.s.t', 0)", &[SELECT]),
    ("SELECT * FROM table_changes('$DIR/t', 0)", &[SELECT]),
    ("SELECT * FROM table_diff('$DIR/t', 'c.s.u')", &[SELECT, "SELECT ON c.s.u"]),
    ("DIFF TABLE c.s.t WITH c.s.u", &[SELECT, "SELECT ON c.s.u"]),
    ("DIFF SCHEMA c.s WITH c.s", &["SELECT ON SCHEMA c.s"]),
    ("SELECT * FROM (DESCRIBE HISTORY c.s.t)", &[SELECT]),
    ("SELECT * FROM c.s.v", &["SELECT ON VIEW c.s.v"]),
    (
        "SELECT * FROM c.s.t TIMESTAMP AS OF (SELECT max(timestamp) FROM (DESCRIBE HISTORY c.s.t), c.s.u)",
        &[SELECT, "SELECT ON c.s.u"],
    ),
    ("EXPLAIN SELECT * FROM c.s.t", &[SELECT]),
    ("EXPLAIN ANALYZE SELECT * FROM c.s.t", &[SELECT]),
    ("EXPLAIN TRUNCATE TABLE c.s.t", &[MODIFY]),
    ("DESCRIBE EXTENDED c.s.t", &[SELECT]),
    ("DESCRIBE DETAIL '$DIR/t'", &[SELECT]),
    ("SHOW CREATE TABLE c.s.t", &[SELECT]),
    ("SHOW COLUMNS IN c.s.t", &[SELECT]),
    ("SHOW TBLPROPERTIES c.s.t", &[SELECT]),
    ("SHOW CLONES OF c.s.t", &[SELECT]),
    ("VERIFY TABLE c.s.t FULL", &[SELECT]),
    ("SELECT * FROM (VERIFY TABLE delta.`$DIR/t`)", &[SELECT]),
    ("CONVERT TO DELTA c.s.t", &[SELECT]),
    ("COPY (SELECT * FROM c.s.t) TO '$DIR/out/a.csv'", &[SELECT]),
    ("COPY c.s.t TO '$DIR/out/b.csv'", &[SELECT]),
    ("CREATE EXTERNAL TABLE raw STORED AS PARQUET LOCATION '$DIR/t/*.parquet'", &[OWN]),
    ("INSERT INTO c.s.t VALUES (2)", &[MODIFY]),
    ("INSERT OVERWRITE delta.`$DIR/t` VALUES (2)", &[MODIFY]),
    ("INSERT INTO c.s.t SELECT * FROM c.s.u", &[MODIFY, "SELECT ON c.s.u"]),
    ("UPDATE c.s.t SET id = 3", &[SELECT, MODIFY]),
    ("DELETE FROM c.s.t WHERE id IN (SELECT id FROM c.s.u)", &[SELECT, MODIFY, "SELECT ON c.s.u"]),
    (
        "MERGE INTO c.s.t USING c.s.u ON t.id = u.id WHEN NOT MATCHED THEN INSERT *",
        &[SELECT, MODIFY, "SELECT ON c.s.u"],
    ),
    ("OPTIMIZE c.s.t", &[MODIFY]),
    ("TRUNCATE TABLE c.s.t", &[MODIFY]),
    ("RESTORE c.s.t TO VERSION AS OF 0", &[MODIFY]),
    ("VACUUM '$DIR/t' DRY RUN", &[MODIFY]),
    ("ALTER TABLE c.s.t SET TBLPROPERTIES (a = 'b')", &[MODIFY]),
    ("ALTER TABLE c.s.t ADD COLUMN more INT", &[MODIFY]),
    ("COMMENT ON TABLE c.s.t IS 'x'", &[MODIFY]),
    ("ALTER TABLE c.s.t ADD CONSTRAINT positive CHECK (id > 0)", &[SELECT, MODIFY]),
    ("CREATE TABLE c.s.new (id INT)", &[CREATE]),
    ("CREATE OR REPLACE TABLE c.s.newer LOCATION '$DIR/free' AS SELECT * FROM c.s.t", &[CREATE, SELECT]),
    ("CREATE TABLE c.s.alike LIKE c.s.t", &[CREATE, SELECT]),
    ("CREATE TABLE c.s.deep DEEP CLONE c.s.t", &[CREATE, SELECT]),
    ("CREATE TABLE c.s.replica DEEP CLONE c.s.t WITH HISTORY", &[CREATE, SELECT]),
    ("CREATE TABLE c.s.foreseen CLONE c.s.t DRY RUN", &[CREATE, SELECT]),
    ("CREATE TABLE c.s.files CLONE parquet.`$DIR/t` DRY RUN", &[CREATE, OWN]),
    ("ALTER TABLE c.s.t DETACH", &[SELECT, MODIFY]),
    ("EXPLAIN MSCK REPAIR TABLE c.s.t SYNC METADATA", &[MODIFY]),
    ("CREATE TABLE delta.`$DIR/shallow` SHALLOW CLONE delta.`$DIR/t`", &[SELECT]),
    ("SELECT * FROM delta.`$DIR/shallow`", &[SELECT]),
    ("CREATE TABLE c.s.adopted USING DELTA LOCATION '$DIR/shallow'", &[CREATE, SELECT]),
    ("CREATE OR REPLACE TABLE c.s.u CLONE c.s.t", &[SELECT, "MODIFY ON c.s.u"]),
    ("REPLACE TABLE c.s.u (id INT)", &["MODIFY ON c.s.u"]),
    ("CREATE VIEW c.s.mine AS SELECT * FROM c.s.t", &[CREATE, SELECT]),
    ("CREATE OR REPLACE VIEW c.s.v AS SELECT 1 AS id", &["own VIEW c.s.v"]),
    ("ALTER VIEW c.s.v AS SELECT id FROM c.s.t", &["own VIEW c.s.v", SELECT]),
    ("DROP VIEW c.s.v", &["own VIEW c.s.v"]),
    ("GRANT SELECT ON c.s.t TO bo", &[OWN]),
    ("REVOKE SELECT ON c.s.t FROM bo", &[OWN]),
    ("ALTER TABLE c.s.t ENABLE PREDICTIVE OPTIMIZATION", &[OWN]),
    ("ALTER TABLE c.s.t SET MANAGED DRY RUN", &[OWN]),
    ("ALTER TABLE c.s.t SET MANAGED", &[OWN]),
    ("EXPLAIN ALTER TABLE c.s.t CANCEL MOVE", &[OWN]),
    ("EXPLAIN ALTER TABLE c.s.t DROP FEATURE inCommitTimestamp", &[OWN]),
    ("ALTER TABLE c.s.t UNSET MANAGED", &[OWN]),
    ("ALTER TABLE c.s.t OWNER TO bo", &[OWN]),
    ("EXPLAIN ALTER TABLE c.s.t RENAME TO renamed", &[OWN, CREATE]),
    ("DROP TABLE c.s.t FORCE", &[OWN]),
    ("UNDROP TABLE c.s.t", &[CREATE]),
];

/// These need nothing else.
const ON_NAMESPACES: &[(&str, &[&str])] = &[
    ("USE CATALOG c", &[USE[0]]),
    ("SHOW SCHEMAS IN c", &[USE[0]]),
    ("DESCRIBE CATALOG c", &[USE[0]]),
    ("CREATE SCHEMA c.new", &[USE[0], "CREATE SCHEMA ON CATALOG c"]),
    (
        "CREATE SCHEMA c.cloned DEEP CLONE c.s",
        &[USE[0], USE[1], "CREATE SCHEMA ON CATALOG c", SELECT, "SELECT ON c.s.u", "SELECT ON VIEW c.s.v"],
    ),
    ("CREATE OR REPLACE SCHEMA c.s CLONE c.new DRY RUN", &[USE[0], "own SCHEMA c.s"]),
    ("SYNC SCHEMA c.s FROM '$DIR'", &[USE[0], USE[1], CREATE]),
    ("SELECT * FROM (SYNC SCHEMA c.s FROM '$DIR' DRY RUN)", &[USE[0], USE[1], CREATE]),
    ("ALTER SCHEMA c.s SET MANAGED", &[USE[0], "own SCHEMA c.s"]),
    ("ALTER SCHEMA c.s UNSET MANAGED", &[USE[0], "own SCHEMA c.s"]),
    ("ALTER CATALOG c SET MANAGED", &["own CATALOG c"]),
    ("ALTER CATALOG c UNSET MANAGED DRY RUN", &["own CATALOG c"]),
    ("GRANT SELECT ON SCHEMA c.s TO bo", &[USE[0], "own SCHEMA c.s"]),
    ("ALTER SCHEMA c.s DISABLE PREDICTIVE OPTIMIZATION", &[USE[0], "own SCHEMA c.s"]),
    ("ALTER CATALOG c OWNER TO bo", &["own CATALOG c"]),
    ("DROP SCHEMA c.s CASCADE", &[USE[0], "own SCHEMA c.s"]),
    ("DROP CATALOG c CASCADE", &["own CATALOG c"]),
];

/// The sandbox's own session is the administrator's.
fn warehouse() -> (Sandbox, Session) {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE CATALOG c");
    sandbox.run("CREATE SCHEMA c.s");
    sandbox.run("CREATE TABLE c.s.u AS SELECT CAST(1 AS INT) AS id");
    sandbox.run("CREATE TABLE c.s.t LOCATION '$DIR/t' TBLPROPERTIES (delta.enableChangeDataFeed = true) AS SELECT * FROM c.s.u");
    sandbox.run("CREATE VIEW c.s.v AS SELECT * FROM c.s.t");
    let ann = sandbox.connect(|builder| builder.user("ann"));
    (sandbox, ann)
}

fn give(admin: &Session, right: &str) {
    admin.run(
        &right
            .strip_prefix("own ")
            .map_or(format!("GRANT {right} TO ann"), |what| format!("ALTER {what} OWNER TO ann")),
    );
}

fn take(right: &str) -> String {
    right
        .strip_prefix("own ")
        .map_or(format!("REVOKE {right} FROM ann"), |what| format!("ALTER {what} OWNER TO nobody"))
}

fn check_both_directions(table: &[(&str, &[&str])], always: &[&str]) {
    let (admin, ann) = warehouse();
    for (statement, rights) in table {
        let rights = [always, rights].concat();
        rights.iter().for_each(|right| give(&admin, right));
        for right in &rights {
            admin.run(&take(right));
            let refusal = ann.try_rows(statement).map_err(|error| error.class());
            assert_eq!(refusal, Err(PermissionDenied), "{statement}, without {right}");
            give(&admin, right);
        }
        ann.run(statement);
        // The statement may have dropped what the right was on.
        rights.iter().for_each(|right| _ = admin.try_rows(&take(right)));
    }
}

#[test]
fn a_statement_on_a_table_runs_with_its_rights_and_with_no_fewer() {
    check_both_directions(ON_TABLES, &USE);
}

#[test]
fn a_statement_on_a_catalog_or_a_schema_runs_with_its_rights_and_with_no_fewer() {
    check_both_directions(ON_NAMESPACES, &[]);
}

#[test]
fn all_privileges_stand_in_for_neither_the_owner_nor_the_administrator() {
    let (admin, ann) = warehouse();
    admin.run("GRANT ALL PRIVILEGES ON CATALOG c TO ann");
    for (statement, _) in ON_TABLES
        .iter()
        .chain(ON_NAMESPACES)
        .filter(|(_, rights)| rights.iter().any(|right| right.starts_with("own")))
    {
        ann.fails(statement, PermissionDenied);
    }
    admin.run("DROP TABLE c.s.u");
    admin.run("ALTER CATALOG c OWNER TO ann");
    for statement in [
        "CREATE CATALOG mine",
        "ALTER METASTORE SET PROPERTIES (undrop_window = '1 day')",
        "ALTER VIEW c.s.v OWNER TO bo",
        "UNDROP TABLE c.s.u",
    ] {
        ann.fails(statement, PermissionDenied);
        admin.run(statement);
    }
}

#[test]
fn no_path_leads_round_the_grants() {
    let (admin, ann) = warehouse();
    USE.iter().chain(&[CREATE, "CREATE SCHEMA ON CATALOG c"]).for_each(|right| give(&admin, right));
    let managed = admin.location("c.s.u");
    std::os::unix::fs::symlink(admin.path("t"), admin.path("link")).unwrap();
    admin.run("CREATE TABLE c.s.moved LOCATION '$DIR/left' AS SELECT 1 AS id");
    admin.run("ALTER TABLE c.s.moved SET MANAGED");
    let paths = [
        "$DIR/t",
        "$DIR/link",
        "$DIR/none/../t/",
        "file://$DIR/t",
        "$DIR/t/_delta_log",
        "$DIR",
        "$DIR/left",
        "$DIR/warehouse/managed",
        managed.to_str().unwrap(),
    ];
    let statements = [
        "SELECT * FROM delta.`@`",
        "CREATE TABLE c.s.x USING DELTA LOCATION '@'",
        "CREATE OR REPLACE TABLE c.s.x (id INT) LOCATION '@'",
        "CREATE OR REPLACE TABLE delta.`@` (id INT)",
        "CREATE SCHEMA c.x MANAGED LOCATION '@'",
        "CREATE EXTERNAL TABLE x STORED AS PARQUET LOCATION '@'",
        "EXPLAIN CREATE EXTERNAL TABLE x STORED AS PARQUET LOCATION '@'",
        "COPY (SELECT 1) TO '@' STORED AS CSV",
        "VACUUM '@'",
    ];
    for (statement, path) in statements.iter().flat_map(|statement| paths.map(|path| (statement, path))) {
        ann.fails(&statement.replace('@', path), PermissionDenied);
    }
    ann.fails("CREATE EXTERNAL TABLE x STORED AS PARQUET LOCATION '$DIR/[t]/*.parquet'", PermissionDenied);
    ann.fails("CREATE EXTERNAL TABLE x STORED AS CSV LOCATION '$DIR/warehouse/catalog.db'", PermissionDenied);
    admin.fails("COPY (SELECT 1) TO '$DIR/warehouse/catalog.db' STORED AS CSV", LocationOverlap);
}

#[test]
fn datafusions_own_planner_meets_the_same_check() {
    let (admin, ann) = warehouse();
    USE.iter().for_each(|right| give(&admin, right));
    let plain = |sql: &str| {
        block_on(async { ann.context.sql(sql).await?.collect().await })
            .map_err(|error| Error::from(error).class())
    };
    plain("CREATE TABLE own (id INT)").unwrap();
    ann.run("USE c.s");
    ann.fails("INSERT INTO own SELECT * FROM c.s.t", PermissionDenied);
    assert_eq!(plain("SELECT * FROM c.s.t"), Err(PermissionDenied));
    give(&admin, SELECT);
    ann.run("INSERT INTO own SELECT * FROM c.s.t");
    assert_eq!(ann.rows("SELECT * FROM own"), ["1"]);

    // A table of the session's cannot take the place of one that a view reads with its owner's rights.
    admin.run("USE c.s");
    admin.run("CREATE TABLE own AS SELECT 5 AS id");
    admin.run("CREATE VIEW w AS SELECT * FROM own");
    give(&admin, "SELECT ON w");
    assert_eq!(ann.rows("SELECT * FROM w"), ["5"]);
}

#[test]
fn only_the_administrator_registers_a_table_in_managed_storage() {
    let (admin, _) = warehouse();
    let managed = admin.location("c.s.u");
    let recover = format!("CREATE TABLE back USING DELTA LOCATION '{}'", managed.display());
    let new_catalog = |user: &str| {
        admin.connect(|builder| builder.catalog(admin.path("new.db").to_str().unwrap()).user(user))
    };
    let (root, ann) = (new_catalog("root"), new_catalog("ann"));
    root.run("GRANT ALL PRIVILEGES ON CATALOG main TO ann");
    ann.fails(&recover, PermissionDenied);
    root.run(&recover);
    assert_eq!(ann.rows("SELECT table_type FROM information_schema.tables"), ["MANAGED"]);
}
