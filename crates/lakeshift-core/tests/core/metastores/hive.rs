//! What only a Hive Metastore does, and servers that are not one that we can use.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use lakeshift_core::foreign::{Connection, Entry, Metastore};
use lakeshift_core::storage::stores::Stores;
use lakeshift_core::storage::{Credential, Location};

use super::{Server, Site, assert_failure, closed_port};

pub const LAST_CHANGE: &str = "transient_lastDdlTime";

// Thrift's numbers for kinds of messages, and for types.
const CALL: u8 = 1;
const REPLY: u8 = 2;
const EXCEPTION: u8 = 3;
const INT: u8 = 8;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const LIST: u8 = 15;

pub fn client(servers: &[&str]) -> Arc<dyn Metastore> {
    let connection = Connection::HiveMetastore { servers: servers.iter().map(|at| at.to_string()).collect() };
    connection.open(&Credential::default(), &Stores::with_environment(Vec::new())).unwrap()
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

/// Each with its number, its type and its encoding.
fn fields(fields: &[(u8, u8, Vec<u8>)]) -> Vec<u8> {
    let encoded = fields.iter().flat_map(|(number, kind, value)| [&[*kind, 0, *number], &value[..]].concat());
    encoded.chain([0]).collect()
}

fn message(kind: u8, method: &str, content: Vec<u8>) -> Vec<u8> {
    [vec![0x80, 1, 0, kind], text(method), vec![0, 0, 0, 1], content].concat()
}

/// The bytes of the answer.
fn forward(address: &str, request: &[u8]) -> Vec<u8> {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.write_all(request).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_end(&mut answer).unwrap();
    answer
}

fn call(address: &str, method: &str, argument: &[(u8, u8, Vec<u8>)]) {
    let answer = forward(address, &message(CALL, method, fields(&[(1, STRUCT, fields(argument))])));
    let result = answer.strip_prefix(&message(REPLY, method, Vec::new())[..]);
    assert!(matches!(result, Some([0] | [STRUCT, 0, 0, ..])), "{}", String::from_utf8_lossy(&answer));
}

pub fn create_schema(address: &str, schema: &str) {
    call(address, "create_database", &[(1, STRING, text(schema))]);
}

pub fn add_partition(address: &str, schema: &str, table: &str, values: &[String], location: &str) {
    let head = [STRING, 0, 0, 0, values.len() as u8];
    let values = head.into_iter().chain(values.iter().flat_map(|value| text(value))).collect();
    let no_columns = vec![STRUCT, 0, 0, 0, 0];
    let storage = fields(&[(1, LIST, no_columns), (2, STRING, text(location)), (7, STRUCT, fields(&[]))]);
    let partition =
        [(1, LIST, values), (2, STRING, text(schema)), (3, STRING, text(table)), (6, STRUCT, storage)];
    call(address, "add_partition", &partition);
}

/// The address of a server on loopback that gives each request its `answer`, and hangs up.
fn serve(answer: impl Fn(&[u8]) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = vec![0; 1 << 16];
            let length = stream.read(&mut request).unwrap();
            stream.write_all(&answer(&request[..length])).unwrap();
        }
    });
    address
}

#[tokio::test]
async fn a_server_that_is_down_is_named() {
    let address = closed_port();
    assert_failure(
        &client(&[&address]).schemas().await.unwrap_err(),
        true,
        &format!("{address} cannot be reached"),
    );
}

#[tokio::test]
async fn the_next_server_stands_in_for_one_that_is_down() {
    let Some(Site { server: Server::Hive(address), schema, .. }) = Site::hive().await else { return };
    assert!(client(&[&closed_port(), &address]).schemas().await.unwrap().contains(&schema));
}

#[tokio::test]
async fn a_server_that_wants_kerberos_or_another_protocol_says_what_we_cannot_use() {
    let sasl = [vec![4], text("Invalid status -128")].concat();
    let tls_alert = vec![21, 3, 3, 0, 2, 2, 80];
    let http = b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec();
    let cut_off = message(REPLY, "get_all_databases", vec![LIST, 0, 0, STRING, 0, 0, 0, 9]);
    for answer in [sasl, tls_alert, http, cut_off, Vec::new()] {
        let error = client(&[&serve(move |_| answer.clone())]).schemas().await.unwrap_err();
        assert_failure(&error, true, "If it needs Kerberos, TLS or framed transport");
    }
}

#[tokio::test]
async fn only_a_server_that_lacks_a_method_is_called_too_old() {
    let (unknown_method, internal_error) = (1, 6);
    for (kind, cause) in
        [(unknown_method, "version 2.3 or later"), (internal_error, "Failed. Its log has the cause")]
    {
        let exception = fields(&[(1, STRING, text("Failed")), (2, INT, vec![0, 0, 0, kind])]);
        let address = serve(move |_| message(EXCEPTION, "get_table_req", exception.clone()));
        assert_failure(&client(&[&address]).table("s", "t").await.unwrap_err(), false, cause);
    }
}

#[tokio::test]
async fn a_server_whose_database_fails_does_not_pass_for_one_without_the_table() {
    let thrown =
        fields(&[(1, STRUCT, fields(&[(1, STRING, text("Connection pool is empty\n\tat org.apache"))]))]);
    let metastore = client(&[&serve(move |_| message(REPLY, "any", thrown.clone()))]);
    for error in [metastore.table("s", "t").await.unwrap_err(), metastore.tables("s").await.unwrap_err()] {
        assert_failure(&error, false, "refused: Connection pool is empty.");
    }
}

#[tokio::test]
async fn a_change_between_the_read_and_the_write_is_kept() {
    let Some(site) = Site::hive().await else { return };
    let Server::Hive(address) = &site.server else { unreachable!() };
    let mut entry = site.entry("orders");
    entry.parameters.insert(LAST_CHANGE.into(), "1".into());
    site.create(&entry).await;
    let rival = Mutex::new(Some((client(&[address]), site.schema.clone())));
    let (address, tries) = (address.clone(), AtomicUsize::new(0));
    let relay = serve(move |request| {
        if String::from_utf8_lossy(request).contains("alter_table")
            && let Some((rival, schema)) = rival.lock().unwrap().take()
        {
            let comment =
                |entry: &mut Entry| Ok(entry.parameters.insert("comment".into(), "new".into()).is_none());
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            runtime.block_on(rival.alter(&schema, "orders", &comment)).unwrap();
        }
        forward(&address, request)
    });
    let to = site.location("new");
    let change = |entry: &mut Entry| {
        tries.fetch_add(1, Ordering::Relaxed);
        entry.point_at(&to, true).map(|()| true)
    };
    client(&[&relay]).alter(&site.schema, "orders", &change).await.unwrap();
    let entry = site.read("orders").await.unwrap();
    assert_eq!(
        (entry.root().unwrap(), entry.parameters["comment"].as_str(), tries.into_inner()),
        (to, "new", 2)
    );
}

/// A placeholder would take the place of its only location.
#[tokio::test]
async fn an_entry_without_a_path_stays_as_it_is_if_the_server_refuses_a_location() {
    let Some(site) = Site::hive().await else { return };
    let mut entry = site.entry("orders");
    entry.serde_parameters.remove("path");
    site.create(&entry).await;
    let to = Location::parse("s3://first/t").unwrap();
    let change = |entry: &mut Entry| entry.point_at(&to, true).map(|()| true);
    assert_failure(&site.metastore.alter(&site.schema, "orders", &change).await.unwrap_err(), false, "s3");
    assert_eq!(site.read("orders").await, Some(entry));
}
