//! A statement reads only the rows of the catalog that it needs. One that read any other here would fail.

use lakeshift::ErrorClass;
use sqlx::{Connection, Executor, SqliteConnection};

use crate::fixture::{Sandbox, block_on};

/// `%FF` is no UTF-8. The external location makes every statement of a user ask where that user may use its credential.
const UNRELATED_ROWS: &str = "
    INSERT INTO schemas VALUES ('main', 'other', NULL, NULL, 'bo', 'no time');
    INSERT INTO tables VALUES ('bad', 'main', 'other', 't', 'NO KIND', 'memory://other/t', 'bo', 0, NULL, NULL);
    INSERT INTO tables VALUES ('gone', 'main', 'other', 'u', 'NO KIND', 'memory://other/u', 'bo', 0, 1, NULL);
    INSERT INTO views VALUES ('view', 'main', 'other', 'v', '', 'main', 'other', 'no JSON', NULL, 'bo', 0, 'UTC');
    INSERT INTO grants VALUES ('table:bad', 'bo', 'NO PRIVILEGE');
    INSERT INTO moves VALUES ('move', 'bad', 0, '', 'memory://other/s', 'memory://other/t', 'NO PHASE', NULL, NULL, NULL, 0, 0, 0, 0, 0, 1);
    INSERT INTO clones VALUES ('memory://other/t', 'a', 0, 'memory://other/u', 'b', 0, 'NO KIND', NULL);
    INSERT INTO cleanups VALUES ('move', 'memory://other/%FF', 1);
    INSERT INTO holds VALUES ('memory://other/%FF', 'memory://other/u', 0);
    INSERT INTO external_locations VALUES ('lake', 'memory://lake/', 'keys', NULL, 'ann', 0);";

const STATEMENTS: &[&str] = &[
    "CREATE SCHEMA c.s",
    "USE c.s",
    "CREATE TABLE t LOCATION '$DIR/lake/t' AS SELECT 1 AS id",
    "CREATE VIEW v AS SELECT * FROM t",
    "SELECT * FROM v, delta.`$DIR/lake/t`",
    "COPY t TO '$DIR/out/t.csv'",
    "DESCRIBE EXTENDED t",
    "DESCRIBE SCHEMA EXTENDED c.s",
    "DESCRIBE EXTERNAL LOCATION lake",
    "GRANT READ FILES ON EXTERNAL LOCATION lake TO bo",
    "GRANT SELECT ON t TO bo",
    "SHOW GRANTS ON t",
    "SHOW SCHEMAS IN c",
    "SHOW TABLES",
    "CREATE TABLE delta.`$DIR/lake/found` SHALLOW CLONE t",
    "SYNC SCHEMA c.s FROM '$DIR/lake'",
    "ALTER TABLE found DETACH",
    "CREATE TABLE dev SHALLOW CLONE t",
    "INSERT INTO dev VALUES (2)",
    "DIFF TABLE t WITH dev",
    "ALTER TABLE dev PROMOTE",
    "VERIFY TABLE dev",
    "CREATE SCHEMA c.branch DEEP CLONE c.s",
    "INSERT INTO c.branch.t VALUES (3)",
    "DIFF SCHEMA c.s WITH c.branch",
    "ALTER SCHEMA c.branch PROMOTE",
    "ALTER SCHEMA c.s SET MANAGED",
    "ALTER TABLE t UNSET MANAGED",
];

/// On a disk these read every hold, since any folder may have become a link into the table.
const WITH_HOLDS: &[&str] = &[
    "SHOW CLONES OF t",
    "VACUUM t",
    "DROP TABLE dev",
    "UNDROP TABLE dev",
    "DROP TABLE dev",
    "ALTER TABLE t RELEASE CLONE dev",
    "DROP SCHEMA c.branch CASCADE",
];

fn change_catalog(sandbox: &Sandbox, sql: &'static str) {
    block_on(async {
        let file = sandbox.path("warehouse/catalog.db");
        SqliteConnection::connect(file.to_str().unwrap()).await.unwrap().execute(sql).await.unwrap();
    });
}

#[test]
fn only_a_listing_of_everything_reads_the_rows_of_unrelated_tables() {
    for user in [None, Some("ann")] {
        let sandbox = Sandbox::new();
        sandbox.run("CREATE CATALOG c");
        sandbox.run("GRANT USE CATALOG, CREATE SCHEMA ON CATALOG c TO ann");
        sandbox.run("CREATE STORAGE CREDENTIAL keys OPTIONS (env_prefix 'UNUSED_')");
        change_catalog(&sandbox, UNRELATED_ROWS);
        let session = sandbox.connect(|builder| match user {
            Some(user) => builder.user(user),
            None => builder,
        });

        STATEMENTS.iter().for_each(|statement| session.run(statement));
        change_catalog(&sandbox, "DELETE FROM holds WHERE folder = 'memory://other/u'");
        WITH_HOLDS.iter().for_each(|statement| session.run(statement));
        for listing in ["SHOW MOVES", "SELECT * FROM system.information_schema.tables"] {
            session.fails(listing, ErrorClass::Catalog);
        }
    }
}
