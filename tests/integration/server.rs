//! Unity Catalog's REST API, over real HTTP. `tests/readers` has its real clients.

mod connections;
mod locations;
mod tokens;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::ops::Deref;
use std::time::Duration;

use lakeshift::server::Server;
use lakeshift::{ErrorClass, Warehouse};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use url::Url;

use crate::fixture::{Sandbox, assert_mentions, block_on};

const TOKEN: &str = "open-sesame";
const TABLES: &str = "tables?catalog_name=main&schema_name=default";

/// A server, and a caller with the token that it was started with.
struct Client {
    caller: Caller,
    server: JoinHandle<lakeshift::Result<()>>,
}

pub struct Caller {
    address: SocketAddr,
    token: String,
    agent: &'static str,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Client {
    fn of(warehouse: Warehouse) -> Self {
        Self::serving(block_on(Server::bind(warehouse, any_port(), TOKEN)).unwrap())
    }

    fn serving(server: Server) -> Self {
        block_on(async {
            Self { caller: Caller::new(server.address(), TOKEN), server: tokio::spawn(server.serve()) }
        })
    }
}

impl Deref for Client {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl Caller {
    pub fn new(address: SocketAddr, token: &str) -> Self {
        Self { address, token: token.to_owned(), agent: "test" }
    }

    fn with_token(&self, token: &str) -> Self {
        Self::new(self.address, token)
    }

    fn send(&self, method: &str, route: &str, authorization: Option<&str>, body: &str) -> Reply {
        let header = authorization.map(|value| format!("Authorization: {value}\r\n")).unwrap_or_default();
        let request = format!(
            "{method} /api/2.1/unity-catalog/{route} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
             {header}User-Agent: {}\r\nContent-Length: {}\r\n\r\n{body}",
            self.agent,
            body.len()
        );
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert_mentions(head, "content-type: application/json");
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Reply { status, body: serde_json::from_str(body).unwrap() }
    }

    fn request(&self, method: &str, route: &str, body: &str) -> Reply {
        self.send(method, route, Some(&format!("Bearer {}", self.token)), body)
    }

    fn try_get(&self, route: &str) -> Reply {
        self.request("GET", route, "")
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        let Reply { status, body } = self.try_get(route);
        assert_eq!(status, 200, "{route}: {body}");
        body
    }

    pub fn credentials(&self, table_id: &Value, operation: &str) -> Reply {
        let body = json!({ "table_id": table_id, "operation": operation });
        self.request("POST", "temporary-table-credentials", &body.to_string())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Reply {
    /// Returns the message.
    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str) -> &str {
        assert_eq!((self.status, self.body["error_code"].as_str()), (status, Some(code)), "{}", self.body);
        assert_eq!(self.body["details"][0]["reason"], code);
        self.body["message"].as_str().unwrap()
    }
}

fn any_port() -> SocketAddr {
    SocketAddr::from((Ipv4Addr::LOCALHOST, 0))
}

fn as_administrator(sandbox: &Sandbox) -> Warehouse {
    block_on(Warehouse::open(sandbox.path("warehouse"))).unwrap()
}

fn as_ann(sandbox: &Sandbox) -> Warehouse {
    let builder = Warehouse::builder().location(sandbox.path("warehouse").to_str().unwrap());
    block_on(builder.user("ann").open()).unwrap()
}

fn start(statements: &[&str]) -> (Sandbox, Client) {
    let sandbox = Sandbox::new();
    for sql in statements {
        sandbox.run(sql);
    }
    let client = Client::of(as_administrator(&sandbox));
    (sandbox, client)
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn a_token_that_no_client_could_send_is_refused_without_being_quoted() {
    let sandbox = Sandbox::new();
    let warehouse = as_administrator(&sandbox);
    for token in ["", " ", "sesame seed", "sesame\n", "sesame\u{e9}", "sesame".repeat(700).as_str()] {
        let error = block_on(Server::bind(warehouse.clone(), any_port(), token)).unwrap_err();
        assert_eq!(error.class(), ErrorClass::InvalidArgument);
        assert!(!error.to_string().contains("sesame"), "{error}");
    }
}

#[test]
fn a_port_in_use_is_named_and_the_token_is_not_in_debug_output() {
    let sandbox = Sandbox::new();
    let server = block_on(Server::bind(as_administrator(&sandbox), any_port(), TOKEN)).unwrap();
    assert!(!format!("{server:?}").contains(TOKEN));
    let error = block_on(Server::bind(as_administrator(&sandbox), server.address(), TOKEN)).unwrap_err();
    assert_mentions(error, &format!("Cannot listen on {}", server.address()));
}

#[test]
fn nothing_is_answered_without_the_exact_token() {
    let (_sandbox, client) = start(&[]);
    let wrong =
        ["Bearer", "Bearer open-sesam", "Bearer open-sesame2", "Bearer OPEN-SESAME", "Basic open-sesame"];
    for authorization in wrong.into_iter().map(Some).chain([None, Some(TOKEN)]) {
        for (method, route) in [("GET", "catalogs"), ("GET", "nowhere"), ("DELETE", "catalogs/main")] {
            let reply = client.send(method, route, authorization, "");
            assert!(!reply.assert_error(401, "UNAUTHENTICATED").contains("sesam"));
        }
    }
    assert_eq!(client.send("GET", "catalogs", Some("bearer open-sesame"), "").status, 200);
}

#[test]
fn every_mistake_gets_an_error_in_the_format_of_the_api() {
    let (_sandbox, client) = start(&[]);
    for (route, status, code, part) in [
        ("volumes", 404, "NOT_FOUND", "no route"),
        ("catalogs/nope", 404, "CATALOG_NOT_FOUND", "nope"),
        ("catalogs/%FF", 400, "INVALID_ARGUMENT", "UTF-8"),
        ("catalogs?max_results=-1", 400, "INVALID_ARGUMENT", "max_results"),
        ("catalogs?max_results=many", 400, "INVALID_ARGUMENT", "max_results"),
        ("catalogs?page_token=6", 400, "INVALID_ARGUMENT", "page_token"),
        ("catalogs?page_token=ff", 400, "INVALID_ARGUMENT", "page_token"),
        ("catalogs?page_token=a%C3%A9b", 400, "INVALID_ARGUMENT", "page_token"),
        ("schemas", 400, "INVALID_ARGUMENT", "catalog_name"),
        ("schemas?catalog_name=nope", 404, "CATALOG_NOT_FOUND", "nope"),
        ("schemas/main", 400, "INVALID_ARGUMENT", "catalog.schema"),
        ("schemas/main.nope", 404, "SCHEMA_NOT_FOUND", "main.nope"),
        ("tables?catalog_name=main", 400, "INVALID_ARGUMENT", "schema_name"),
        ("tables?catalog_name=main&schema_name=nope", 404, "SCHEMA_NOT_FOUND", "main.nope"),
        ("tables/a.b.c.d", 400, "INVALID_ARGUMENT", "catalog.schema.table"),
        ("tables/main.default.nope", 404, "TABLE_NOT_FOUND", "main.default.nope"),
    ] {
        assert_mentions(client.try_get(route).assert_error(status, code), part);
    }
    for (method, route) in
        [("POST", "tables"), ("PATCH", "schemas/main.default"), ("DELETE", "catalogs/main")]
    {
        assert_mentions(client.request(method, route, "").assert_error(405, "UNIMPLEMENTED"), method);
    }
    for body in ["", "{", r#"{"operation":"READ"}"#, r#"{"table_id":"x","operation":"FLY"}"#] {
        client.request("POST", "temporary-table-credentials", body).assert_error(400, "INVALID_ARGUMENT");
    }
    client.credentials(&json!("nope"), "READ").assert_error(404, "TABLE_NOT_FOUND");
}

#[test]
fn names_ignore_case_and_a_list_holds_what_a_get_returns() {
    let (_sandbox, client) = start(&[
        "CREATE CATALOG shop COMMENT 'all of it'",
        "CREATE SCHEMA shop.`caf\u{e9}-1`",
        "CREATE TABLE shop.`caf\u{e9}-1`.t (id INT)",
    ]);
    let catalog = client.get("catalogs/SHOP");
    assert_eq!(catalog["comment"], "all of it");
    assert_eq!(client.get("catalogs")["catalogs"][1], catalog);
    let schema = client.get("schemas/Shop.CAF%C3%89-1");
    assert_eq!(schema["full_name"], "shop.caf\u{e9}-1");
    assert_eq!(client.get("schemas?catalog_name=Shop")["schemas"][0], schema);
    let tables = client.get("tables?catalog_name=Shop&schema_name=Caf%C3%A9-1");
    assert_eq!(tables, json!({ "tables": [client.get("tables/shop.caf%C3%A9-1.T")] }));
}

#[test]
fn a_table_has_its_columns_comment_and_properties_without_its_column_mapping() {
    let (_sandbox, client) = start(&[
        "CREATE TABLE t (price DECIMAL(5, 2) NOT NULL COMMENT 'net', parts ARRAY<STRUCT<x: INT>>, day DATE) \
         PARTITIONED BY (day) COMMENT 'sales' TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
    ]);
    let table = client.get("tables/main.default.t");
    assert_eq!(table["comment"], "sales");
    assert_eq!(table["properties"]["delta.columnMapping.mode"], "name");
    let price = json!({
        "name": "price",
        "type_text": "decimal(5,2)",
        "type_json": r#"{"name":"price","type":"decimal(5,2)","nullable":false,"metadata":{}}"#,
        "type_name": "DECIMAL",
        "type_precision": 5,
        "type_scale": 2,
        "position": 0,
        "comment": "net",
        "nullable": false,
    });
    assert_eq!(table["columns"][0], price);
    assert_eq!(table["columns"][1]["type_text"], "array<struct<x:int>>");
    assert!(!table["columns"].to_string().contains("columnMapping"), "{table}");
    assert_eq!(table["columns"][2]["partition_index"], 0);
}

#[test]
fn a_view_has_its_query_and_no_location() {
    let (_sandbox, client) = start(&["CREATE VIEW v AS SELECT 1 AS id"]);
    let view = client.get("tables/main.default.v");
    assert_eq!(view["table_type"], "VIEW");
    assert_eq!(view["view_definition"], "SELECT 1 AS id");
    assert_eq!(view.get("storage_location"), None);
    client.credentials(&view["table_id"], "READ").assert_error(404, "TABLE_NOT_FOUND");
}

#[test]
fn pages_neither_skip_nor_repeat_a_name_while_others_come_and_go() {
    let (sandbox, client) = start(&["CREATE VIEW c AS SELECT 1 AS id"]);
    for name in ["e", "a", "d", "b"] {
        sandbox.run(&format!("CREATE TABLE {name} (id INT)"));
    }
    let after = |page: &Value| {
        client
            .get(&format!("{TABLES}&max_results=2&page_token={}", page["next_page_token"].as_str().unwrap()))
    };
    let first = client.get(&format!("{TABLES}&max_results=2&page_token="));
    assert_eq!(names(&first["tables"]), ["a", "b"]);
    sandbox.run("DROP TABLE a");
    sandbox.run("DROP TABLE b");
    let second = after(&first);
    assert_eq!(names(&second["tables"]), ["c", "d"]);
    sandbox.run("CREATE TABLE aa (id INT)");
    sandbox.run("CREATE TABLE f (id INT)");
    let last = after(&second);
    assert_eq!(names(&last["tables"]), ["e", "f"]);
    assert_eq!(last.get("next_page_token"), None);
    assert_eq!(names(&client.get(&format!("{TABLES}&max_results=0"))["tables"]), ["aa", "c", "d", "e", "f"]);
}

#[test]
fn catalogs_and_schemas_come_in_pages_too() {
    let (_sandbox, client) = start(&["CREATE CATALOG shop", "CREATE SCHEMA sales"]);
    for (key, expected) in [("catalogs", ["main", "shop"]), ("schemas", ["default", "sales"])] {
        let route = format!("{key}?catalog_name=main&max_results=1");
        let first = client.get(&route);
        let last = client.get(&format!("{route}&page_token={}", first["next_page_token"].as_str().unwrap()));
        assert_eq!([names(&first[key]), names(&last[key])].concat(), expected);
        assert_eq!(last.get("next_page_token"), None);
    }
}

#[test]
fn each_grant_and_revoke_holds_from_the_next_request_on() {
    let (sandbox, administrator) =
        start(&["CREATE TABLE t (id INT) TBLPROPERTIES ('team' = 'red')", "CREATE TABLE u (id INT)"]);
    let id = administrator.get("tables/main.default.t")["table_id"].clone();
    let ann = Client::of(as_ann(&sandbox));
    assert_eq!(ann.get("catalogs"), json!({ "catalogs": [] }));
    ann.try_get("tables/main.default.t").assert_error(404, "CATALOG_NOT_FOUND");

    sandbox.run("GRANT USE CATALOG ON CATALOG main TO ann");
    assert_eq!(ann.get("schemas?catalog_name=main"), json!({ "schemas": [] }));
    ann.try_get(TABLES).assert_error(404, "SCHEMA_NOT_FOUND");

    sandbox.run("GRANT USE SCHEMA ON SCHEMA main.default TO ann");
    assert_eq!(ann.get(TABLES), json!({ "tables": [] }));
    ann.credentials(&id, "READ").assert_error(404, "TABLE_NOT_FOUND");

    sandbox.run("GRANT MODIFY ON TABLE t TO ann");
    assert_eq!(ann.get("tables/main.default.t")["properties"], json!({}));
    assert_mentions(ann.credentials(&id, "READ").assert_error(403, "PERMISSION_DENIED"), "GRANT SELECT");
    assert_mentions(
        ann.credentials(&id, "READ_WRITE").assert_error(403, "PERMISSION_DENIED"),
        "GRANT SELECT",
    );

    sandbox.run("GRANT SELECT ON TABLE t TO ann");
    assert_eq!(ann.get("tables/main.default.t")["properties"]["team"], "red");
    assert_eq!(ann.credentials(&id, "READ").status, 200);
    let page = ann.get(&format!("{TABLES}&max_results=1"));
    assert_eq!(names(&page["tables"]), ["t"]);
    assert_eq!(page.get("next_page_token"), None, "a hidden table makes no further page");

    sandbox.run("REVOKE ALL PRIVILEGES ON TABLE t FROM ann");
    let hidden = ann.try_get("tables/main.default.t");
    hidden.assert_error(404, "TABLE_NOT_FOUND");
    sandbox.run("DROP TABLE t");
    assert_eq!(ann.try_get("tables/main.default.t"), hidden);
}

#[test]
fn a_table_keeps_its_id_and_changes_its_location_with_each_move() {
    let (sandbox, client) = start(&["CREATE TABLE t LOCATION '$DIR/old place' AS SELECT 1 AS id"]);
    let id = client.get("tables/main.default.t")["table_id"].clone();
    let locate = |table_type: &str| {
        let table = client.get("tables/main.default.t");
        assert_eq!(table["table_id"], id);
        assert_eq!(table["table_type"], table_type);
        assert_eq!(client.credentials(&id, "READ").body["url"], table["storage_location"]);
        Url::parse(table["storage_location"].as_str().unwrap()).unwrap().to_file_path().unwrap()
    };
    assert_eq!(locate("EXTERNAL"), sandbox.path("old place"));
    sandbox.run("ALTER TABLE t SET MANAGED");
    assert_eq!(locate("MANAGED"), sandbox.location("t"));
    sandbox.run("ALTER TABLE t UNSET MANAGED");
    assert_eq!(locate("EXTERNAL"), sandbox.path("old place"));
}

#[test]
fn credentials_for_a_local_table_hold_no_keys() {
    let (_sandbox, client) = start(&["CREATE TABLE t (id INT)"]);
    let id = client.get("tables/main.default.t")["table_id"].clone();
    for operation in ["READ", "READ_WRITE"] {
        let reply = client.credentials(&id, operation);
        let keys: Vec<_> = reply.body.as_object().unwrap().keys().map(String::as_str).collect();
        assert_eq!(keys, ["url", "expiration_time"]);
    }
}

#[test]
fn an_unreadable_table_is_listed_without_columns_and_a_get_says_why() {
    let (sandbox, client) =
        start(&["CREATE TABLE gone (id INT) LOCATION '$DIR/gone'", "CREATE TABLE here (id INT)"]);
    std::fs::remove_dir_all(sandbox.path("gone")).unwrap();
    let list = client.get(TABLES);
    assert_eq!(names(&list["tables"]), ["gone", "here"]);
    assert_eq!(list["tables"][0]["columns"], json!([]));
    assert_eq!(names(&list["tables"][1]["columns"]), ["id"]);
    let reply = client.try_get("tables/main.default.gone");
    assert_mentions(reply.assert_error(400, "FAILED_PRECONDITION"), "DELTA_MISSING_DELTA_TABLE");
}
