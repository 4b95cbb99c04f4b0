//! One server, and a token for each principal.

use lakeshift::ErrorClass;
use lakeshift::server::Server;

use super::{Caller, Client, TABLES, any_port, as_administrator, names, start};
use crate::fixture::{Sandbox, assert_mentions, block_on, disk};

fn token(sandbox: &Sandbox, clauses: &str) -> String {
    sandbox.cells(&format!("CREATE TOKEN {clauses}"), "token")
}

#[test]
fn each_token_acts_as_its_principal_until_it_is_dropped() {
    let (sandbox, administrator) = start(&[
        "CREATE TABLE a (id INT)",
        "CREATE TABLE b (id INT)",
        "GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO `account users`",
        "GRANT SELECT ON TABLE a TO ann",
        "GRANT SELECT ON TABLE b TO bob",
    ]);
    let [ann, spare, bob] = ["first FOR ann", "second FOR ANN", "third FOR bob"]
        .map(|clauses| administrator.with_token(&token(&sandbox, clauses)));
    assert_eq!(names(&ann.get(TABLES)["tables"]), ["a"]);
    assert_eq!(names(&bob.get(TABLES)["tables"]), ["b"]);
    assert_eq!(names(&administrator.get(TABLES)["tables"]), ["a", "b"]);

    sandbox.run("DROP TOKEN first");
    assert_mentions(ann.try_get(TABLES).assert_error(401, "UNAUTHENTICATED"), "dropped");
    assert_eq!(names(&spare.get(TABLES)["tables"]), ["a"]);
}

#[test]
fn a_token_ends_with_its_lifetime() {
    let (sandbox, client) = start(&[]);
    let lasting = client.with_token(&token(&sandbox, "lasting FOR ann EXPIRES IN '1 day'"));
    let brief = client.with_token(&token(&sandbox, "brief FOR ann EXPIRES IN '1 millisecond'"));
    std::thread::sleep(std::time::Duration::from_millis(2));
    assert_mentions(brief.try_get("catalogs").assert_error(401, "UNAUTHENTICATED"), "expired at");
    assert_eq!(lasting.try_get("catalogs").status, 200);
}

#[test]
fn a_token_is_shown_once_and_stored_nowhere() {
    let (sandbox, client) = start(&[]);
    let token = token(&sandbox, "first FOR ann");
    let secret = token.strip_prefix("lakeshift_").unwrap();
    assert_eq!(secret.len(), 64);
    assert_eq!(client.with_token(&token).try_get("catalogs").status, 200);
    assert!(!sandbox.rows("SHOW TOKENS").concat().contains(secret));
    for sql in [format!("DROP TOKEN IF EXISTS {token}"), format!("DROP TOKEN '{token}'")] {
        let refusal = sandbox.error(&sql).to_string();
        assert!(refusal.contains("DROP TOKEN first") && !refusal.contains(secret), "{refusal}");
    }
    let files = disk::contents(&sandbox.path("warehouse"));
    assert!(files.contains_key("catalog.db"));
    for (name, content) in files {
        assert!(!String::from_utf8_lossy(&content).contains(secret), "{name}");
    }
}

#[test]
fn only_the_administrator_makes_drops_or_sees_tokens() {
    let sandbox = Sandbox::new();
    token(&sandbox, "first FOR ann");
    let ann = sandbox.connect(|builder| builder.user("ann"));
    for sql in ["CREATE TOKEN own FOR ann", "DROP TOKEN first", "SHOW TOKENS", "SELECT * FROM (SHOW TOKENS)"]
    {
        ann.fails(sql, ErrorClass::PermissionDenied);
    }
}

#[test]
fn a_server_without_a_token_of_its_own_needs_one_in_the_catalog() {
    let sandbox = Sandbox::new();
    let bind = || block_on(Server::bind_without_token(as_administrator(&sandbox), any_port()));
    assert_mentions(bind().unwrap_err(), "CREATE TOKEN");
    let token = token(&sandbox, "first FOR ann");
    let client = Client::serving(bind().unwrap());
    assert_eq!(Caller::new(client.address, &token).try_get("catalogs").status, 200);
    for wrong in ["", super::TOKEN] {
        client.with_token(wrong).try_get("catalogs").assert_error(401, "UNAUTHENTICATED");
    }
}
