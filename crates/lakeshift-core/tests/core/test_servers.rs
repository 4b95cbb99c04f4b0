//! Finds the servers that `.ci/servers` starts. The tests of both crates share this file.
//!
//! Each variable is a URL, with a user and a secret if the server has any. An object store has the buckets `first` and `second`.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use url::{Position, Url};

/// Environment variables for a client. They always name an endpoint and a key, since a client without them
/// would ask the cloud's metadata service.
pub type Settings = Vec<(&'static str, String)>;

pub fn minio() -> Option<Settings> {
    find("LAKESHIFT_TEST_S3", "S3").map(s3_settings)
}

/// Another account, with other keys and the one bucket `backup`.
#[allow(dead_code, reason = "only the tests of the main crate need two accounts")]
pub fn other_minio() -> Option<Settings> {
    find("LAKESHIFT_TEST_S3_OTHER", "two-account").map(s3_settings)
}

fn s3_settings(url: Url) -> Settings {
    vec![
        ("AWS_ENDPOINT_URL", endpoint(&url)),
        ("AWS_ACCESS_KEY_ID", url.username().into()),
        ("AWS_SECRET_ACCESS_KEY", url.password().unwrap().into()),
        ("AWS_ALLOW_HTTP", "true".into()),
    ]
}

pub fn azurite() -> Option<Settings> {
    let url = find("LAKESHIFT_TEST_AZURE", "Azure")?;
    Some(vec![
        ("AZURE_STORAGE_ENDPOINT", format!("{}/{}", endpoint(&url), url.username())),
        ("AZURE_STORAGE_ACCOUNT_NAME", url.username().into()),
        ("AZURE_STORAGE_ACCOUNT_KEY", url.password().unwrap().into()),
        ("AZURE_ALLOW_HTTP", "true".into()),
    ])
}

/// A `thrift:` URL.
#[allow(dead_code, reason = "only the tests of the core need it")]
pub fn hive() -> Option<Url> {
    find("LAKESHIFT_TEST_HIVE", "Hive Metastore").inspect(await_start)
}

/// moto's Glue, which is at `AWS_ENDPOINT_URL`.
#[allow(dead_code, reason = "only the tests of the core need it")]
pub fn glue() -> Option<Settings> {
    find("LAKESHIFT_TEST_GLUE", "Glue").inspect(await_start).map(s3_settings)
}

/// `.ci/servers` does not wait for those that are slow to start.
fn await_start(url: &Url) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while TcpStream::connect(&url[Position::BeforeHost..Position::AfterPort]).is_err() {
        assert!(Instant::now() < deadline, "{} did not start", endpoint(url));
        std::thread::sleep(Duration::from_millis(300));
    }
}

/// The URL of a new, empty schema. Its connections carry the schema's name as their application name.
pub async fn postgres() -> Option<String> {
    let mut url = find("LAKESHIFT_TEST_POSTGRES", "PostgreSQL")?;
    let schema = unique_name();
    let mut connection = PgConnection::connect(url.as_str()).await.unwrap();
    connection.execute(AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).await.unwrap();
    url.query_pairs_mut()
        .append_pair("options[search_path]", &schema)
        .append_pair("application_name", &schema);
    Some(url.into())
}

/// Keeps tests apart on a server that they share.
pub fn unique_name() -> String {
    format!("test_{}", uuid::Uuid::new_v4().simple())
}

fn endpoint(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}

fn find(variable: &'static str, server: &str) -> Option<Url> {
    static REPORTED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

    if let Ok(url) = std::env::var(variable) {
        return Some(url.parse().unwrap());
    }
    assert!(std::env::var_os("LAKESHIFT_TEST_REQUIRED").is_none(), "{variable} is not set");
    let mut reported = REPORTED.lock().unwrap();
    if !reported.contains(&variable) {
        reported.push(variable);
        let notice = format!(
            "SKIPPED: the {server} tests, because {variable} is not set. Run them with: .ci/servers cargo test\n"
        );
        // The harness would swallow what `eprintln!` prints in a test that passes.
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    None
}
