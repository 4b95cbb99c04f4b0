//! Where the server says that a table is.

use std::path::PathBuf;

use lakeshift::Warehouse;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection};

use super::{Client, TABLES, start};
use crate::fixture::{Sandbox, assert_mentions, block_on, disk, kernel};

#[test]
fn a_location_is_raw_unless_a_client_would_take_it_for_another_place() {
    let (sandbox, client) = start(&[]);
    let mut spark = client.with_token(super::TOKEN);
    spark.agent = "UnityCatalog-Java-Client/0.4.0 Spark/4.0.1";
    for (number, (folder, as_url)) in
        [("a b+é=50%", "a b+é=50%"), ("a#1", "a%231"), ("a%20b", "a%2520b"), ("a?", "a%3F")]
            .iter()
            .enumerate()
    {
        sandbox.run(&format!("CREATE TABLE t{number} (id INT) LOCATION '$DIR/{folder}'"));
        for (caller, spelled) in [(&spark, folder), (&*client, as_url)] {
            let table = caller.get(&format!("tables/main.default.t{number}"));
            assert_eq!(table["storage_location"], format!("file://{}", sandbox.path(spelled).display()));
            assert_eq!(caller.credentials(&table["table_id"], "READ").body["url"], table["storage_location"]);
        }
    }
}

/// A server whose catalog knows of a conversion that died just after its fence, ann's token for it, and the destination.
fn after_a_crash_at_the_fence(sandbox: &Sandbox) -> (Client, String, PathBuf) {
    sandbox.run("CREATE TABLE t LOCATION '$DIR/old' AS SELECT 1 AS id");
    sandbox.run("GRANT USE CATALOG, USE SCHEMA, SELECT ON CATALOG main TO ann");
    let token = sandbox.cells("CREATE TOKEN first FOR ann", "token");
    let [root, catalog, crashed] = ["", "/catalog.db", "/crashed.db"]
        .map(|name| format!("{}{name}", sandbox.path("warehouse").display()));
    let keep_catalog = || {
        block_on(async {
            let mut connection = SqliteConnection::connect(&catalog).await.unwrap();
            connection.execute(AssertSqlSafe(format!("VACUUM INTO '{crashed}'"))).await.unwrap();
        });
    };
    sandbox.during_copy("ALTER TABLE t SET MANAGED", keep_catalog).unwrap();
    let managed = sandbox.location("t");
    for version in [1, 2] {
        std::fs::remove_file(disk::log_file(&managed, version, "json")).unwrap();
    }
    let warehouse = block_on(Warehouse::builder().location(&root).catalog(&crashed).open()).unwrap();
    (Client::of(warehouse), token, managed)
}

#[test]
fn any_request_of_a_reader_finishes_a_move_that_has_its_fence() {
    for route in ["get", "list", "credentials"] {
        let sandbox = Sandbox::new();
        let (server, token, managed) = after_a_crash_at_the_fence(&sandbox);
        let ann = server.with_token(&token);
        let told: Value = match route {
            "get" => ann.get("tables/main.default.t")["storage_location"].take(),
            "list" => ann.get(TABLES)["tables"][0]["storage_location"].take(),
            _ => {
                let id =
                    Client::of(super::as_administrator(&sandbox)).get(TABLES)["tables"][0]["table_id"].take();
                ann.credentials(&id, "READ").body["url"].take()
            }
        };
        assert_eq!(told, format!("file://{}", managed.display()), "{route}");
        assert!(disk::log_file(&managed, 2, "json").exists(), "{route}");
        assert_eq!(kernel::rows(&managed, None).unwrap(), ["1"]);
        assert_eq!(ann.get("tables/main.default.t")["table_type"], "MANAGED");
    }
}

#[test]
fn a_fence_that_the_catalog_did_not_make_leads_to_no_other_table() {
    let (sandbox, client) = start(&[
        "CREATE TABLE mine LOCATION '$DIR/mine' AS SELECT 1 AS id",
        "CREATE TABLE theirs LOCATION '$DIR/theirs' AS SELECT 2 AS id",
        "ALTER TABLE theirs SET MANAGED",
    ]);
    let id = client.get("tables/main.default.mine")["table_id"].take();
    let [from, to] = ["theirs", "mine"].map(|name| disk::log_file(&sandbox.path(name), 1, "json"));
    std::fs::copy(from, to).unwrap();
    assert_mentions(
        client.credentials(&id, "READ").assert_error(400, "FAILED_PRECONDITION"),
        "did not move it",
    );
    assert_eq!(client.get(TABLES)["tables"][0]["columns"], json!([]));
}
