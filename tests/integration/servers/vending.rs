//! The temporary keys of `lakeshift serve`: what they reach on MinIO, and what a mock of STS is asked for.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use axum::response::IntoResponse;
use futures::TryStreamExt;
use lakeshift_core::storage::Location;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::Value;

use super::Client;
use super::mock_store::{Request, refusal};
use crate::fixture::{assert_mentions, block_on};
use crate::server::{Caller, Reply};

/// A running server, and the principal ann, who may use every schema.
struct Served {
    process: Child,
    ann: Caller,
}

impl Served {
    fn start(client: &Client) -> Self {
        let made =
            client.sql("GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO ann; CREATE TOKEN ann FOR ann");
        let mut command = client.command();
        let mut process =
            command.args(["serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut ready = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut ready).unwrap();
        let address = ready.trim().trim_start_matches("Listening on http://").parse().unwrap();
        Self { process, ann: Caller::new(address, made[0]["token"].as_str().unwrap()) }
    }

    fn ask(&self, table: &str, operation: &str) -> Reply {
        self.ann.credentials(&self.ann.get(&format!("tables/main.default.{table}"))["table_id"], operation)
    }

    #[track_caller]
    fn keys(&self, client: &Client, table: &str, operation: &str) -> Keys {
        let Reply { status, mut body } = self.ask(table, operation);
        assert_eq!(status, 200, "{body}");
        for (name, secret) in client.settings.iter().filter(|(name, _)| name.contains("SECRET")) {
            assert!(!body.to_string().contains(secret), "{name}");
        }
        let keys = body["aws_temp_credentials"].take();
        let text = |name: &str| keys[name].as_str().unwrap();
        let settings = AmazonS3Builder::new()
            .with_access_key_id(text("access_key_id"))
            .with_secret_access_key(text("secret_access_key"))
            .with_token(text("session_token"));
        let prefix = if body["url"].as_str().unwrap().starts_with("s3://backup") { "DR_" } else { "" };
        let endpoint = client.setting(&format!("{prefix}AWS_ENDPOINT_URL"));
        Keys(settings.with_endpoint(endpoint).with_allow_http(true))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Each method says whether the store allowed the request.
struct Keys(AmazonS3Builder);

impl Keys {
    fn at(&self, url: &str) -> (AmazonS3, Path) {
        let location = Location::parse(url).unwrap();
        (self.0.clone().with_url(location.origin()).build().unwrap(), location.object_path().unwrap())
    }

    fn read(&self, url: &str) -> bool {
        let (store, path) = self.at(url);
        is_allowed(block_on(store.get(&path)))
    }

    fn list(&self, url: &str) -> bool {
        let (store, path) = self.at(url);
        is_allowed(block_on(store.list(Some(&path)).try_collect::<Vec<_>>()))
    }

    fn write(&self, url: &str) -> bool {
        let (store, path) = self.at(url);
        is_allowed(block_on(store.put(&path, "x".into())))
    }

    fn delete(&self, url: &str) -> bool {
        let (store, path) = self.at(url);
        is_allowed(block_on(store.delete(&path)))
    }
}

fn is_allowed<T>(outcome: object_store::Result<T>) -> bool {
    outcome.map_err(|error| assert_mentions(error, "AccessDenied")).is_ok()
}

fn first_commit(root: &str) -> String {
    format!("{root}/_delta_log/{:020}.json", 0)
}

#[test]
fn keys_reach_one_folder_and_do_only_what_was_granted() {
    let Some(client) = Client::minio() else { return };
    let root = format!("{}/$t表", client.second);
    let neighbour = format!("{root}2");
    client.create("t", &root);
    client.create("neighbour", &neighbour);
    client.sql("GRANT SELECT ON TABLE t TO ann; GRANT SELECT ON TABLE neighbour TO ann");
    let served = Served::start(&client);
    let (data, log) = (format!("{root}/p=1/new.parquet"), format!("{root}/_delta_log/new.tmp"));

    let reader = served.keys(&client, "t", "READ");
    assert!(reader.read(&first_commit(&root)) && reader.list(&root));
    assert!(!reader.write(&data) && !reader.delete(&first_commit(&root)));
    assert_mentions(served.ask("t", "READ_WRITE").assert_error(403, "PERMISSION_DENIED"), "GRANT MODIFY");

    client.sql("GRANT MODIFY ON TABLE t TO ann");
    let writer = served.keys(&client, "t", "READ_WRITE");
    assert!(writer.write(&data) && writer.read(&data) && writer.write(&log) && writer.delete(&log));
    assert!(!writer.delete(&data), "a shallow clone may read it");
    assert!(!writer.write(&format!("{root}/_lakeshift/markers/hold-1")));
    assert!(!served.keys(&client, "t", "READ").write(&data));
    for keys in [reader, writer] {
        assert!(!keys.read(&first_commit(&neighbour)) && !keys.write(&format!("{neighbour}/new.parquet")));
        assert!(!keys.list(&neighbour) && !keys.list(&client.second) && !keys.list("s3://second"));
    }
}

#[test]
fn keys_for_a_shallow_clone_read_its_source_only_for_who_may() {
    let Some(client) = Client::minio() else { return };
    let Client { first, second, .. } = &client;
    let source = format!("{first}/source");
    client.sql(&format!("CREATE SCHEMA s MANAGED LOCATION '{first}/managed'"));
    client.create("s.source", &source);
    client.sql(&format!(
        "CREATE TABLE t SHALLOW CLONE s.source LOCATION '{second}/t'; GRANT SELECT, MODIFY ON TABLE t TO ann"
    ));
    let served = Served::start(&client);
    let keys = || served.keys(&client, "t", "READ_WRITE");
    assert!(keys().read(&first_commit(&format!("{second}/t"))) && !keys().read(&first_commit(&source)));

    client.sql("GRANT SELECT, MODIFY ON TABLE s.source TO ann");
    assert!(keys().read(&first_commit(&source)) && !keys().write(&format!("{source}/new.parquet")));
    // The clone goes on reading the old location.
    client.sql("ALTER TABLE s.source SET MANAGED");
    assert!(keys().read(&first_commit(&source)));
    client.sql("REVOKE SELECT ON TABLE s.source FROM ann");
    assert!(!keys().read(&first_commit(&source)));
}

#[test]
fn a_source_without_a_name_takes_read_files_and_the_clones_own_credential() {
    let Some(client) = Client::minio() else { return };
    let (first, source) = (&client.first, format!("{}/source", client.first));
    client.sql(&format!(
        "CREATE TABLE delta.`{source}` AS SELECT 1 AS id;
         CREATE TABLE t SHALLOW CLONE delta.`{source}` LOCATION '{first}/t'; GRANT SELECT ON TABLE t TO ann"
    ));
    let mut client = client;
    client
        .settings
        .extend(client.settings.clone().into_iter().map(|(name, value)| (format!("OWN_{name}"), value)));
    let served = Served::start(&client);
    let reads_source = || served.keys(&client, "t", "READ").read(&first_commit(&source));
    assert!(!reads_source());
    client.route("lake", &client.first, "env_prefix 'OWN_'");
    assert!(!reads_source());
    client.sql("GRANT READ FILES ON EXTERNAL LOCATION lake TO ann");
    assert!(reads_source());
    client.route("apart", &source, "env_prefix 'OWN_', role_arn 'arn:aws:iam::123456789012:role/apart'");
    client.sql("GRANT READ FILES ON EXTERNAL LOCATION apart TO ann");
    assert!(!reads_source());
}

#[test]
fn a_clone_with_more_sources_than_a_policy_holds_gets_those_of_its_newest_version() {
    let Some(client) = Client::minio() else { return };
    let source = |number: usize| format!("{}/{}{number}", client.first, "long".repeat(50));
    for number in 0..8 {
        client.sql(&format!(
            "CREATE TABLE s{number} LOCATION '{}' AS SELECT {number} AS id;
             CREATE OR REPLACE TABLE t SHALLOW CLONE s{number} LOCATION '{}/t'",
            source(number),
            client.first
        ));
    }
    client.sql("GRANT SELECT ON CATALOG main TO ann");
    let keys = Served::start(&client).keys(&client, "t", "READ");
    assert!(keys.read(&first_commit(&source(7))) && !keys.read(&first_commit(&source(0))));
}

#[test]
fn keys_come_from_the_account_of_the_tables_location() {
    for options in ["env_prefix 'DR_'", "env_prefix 'DR_', role_arn 'arn:aws:iam::123456789012:role/dr'"] {
        let Some(client) = Client::with_two_accounts() else { return };
        client.route("dr", "s3://backup", options);
        client.create("t", &client.second);
        client.sql("GRANT SELECT ON TABLE t TO ann");
        let keys = Served::start(&client).keys(&client, "t", "READ");
        assert!(keys.read(&first_commit(&client.second)) && !keys.list("s3://backup"), "{options}");
    }
}

#[test]
fn a_folder_that_a_policy_cannot_spell_gets_no_keys() {
    let Some(client) = Client::minio() else { return };
    client.create("t", &format!("{}/*", client.first));
    client.sql("GRANT SELECT ON TABLE t TO ann");
    let reply = Served::start(&client).ask("t", "READ");
    assert_mentions(reply.assert_error(400, "FAILED_PRECONDITION"), "SET MANAGED");
}

#[test]
fn another_cloud_gets_the_location_and_no_keys() {
    let client = Client::mocked("gs");
    client.create("t", &client.first);
    client.sql("GRANT SELECT ON TABLE t TO ann");
    let Reply { status, body } = Served::start(&client).ask("t", "READ");
    assert_eq!(
        (status, body["url"].as_str(), body.get("aws_temp_credentials")),
        (200, Some(&*client.first), None)
    );
}

fn on_a_mock() -> Client {
    let client = Client::mocked("s3");
    client.create("t", &client.first);
    client.sql("GRANT SELECT ON TABLE t TO ann");
    client
}

fn is_for_sts(request: &Request) -> bool {
    request.path.is_empty()
}

fn sts_reply(secret: &str) -> axum::response::Response {
    format!(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>lent</AccessKeyId>\
         <SecretAccessKey>{secret}</SecretAccessKey><SessionToken>session</SessionToken>\
         <Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
    )
    .into_response()
}

#[test]
fn a_role_is_assumed_with_the_keys_below_it_in_the_principals_name() {
    let client = on_a_mock();
    let role = "arn:aws:iam::123456789012:role/lake";
    client.route("lake", "s3://first", &format!("role_arn '{role}', external_id 'lake-7'"));
    let mut is_checking = false;
    client.mock().intercept(move |request| match is_for_sts(request) {
        true => {
            is_checking = String::from_utf8_lossy(&request.body).contains("lakeshift-check");
            Some(sts_reply("lent-secret"))
        }
        false => is_checking.then(|| refusal(403, "AccessDenied")),
    });
    let body = Served::start(&client).ask("t", "READ").body;
    assert_eq!(body["aws_temp_credentials"]["secret_access_key"], "lent-secret", "{body}");
    assert_eq!(body["expiration_time"], 4_102_444_800_000_i64);

    let form = |request: &Request| {
        HashMap::<_, _>::from_iter(url::form_urlencoded::parse(&request.body).into_owned())
    };
    let mut requests = client.mock().take_requests().into_iter().filter(is_for_sts);
    let request = requests.find(|request| form(request)["RoleSessionName"] == "lakeshift-ann").unwrap();
    assert_mentions(request.header("authorization"), "Credential=mock-id/");
    let form = form(&request);
    assert_eq!([&form["RoleArn"], &form["ExternalId"], &form["DurationSeconds"]], [role, "lake-7", "3600"]);
    let policy: Value = serde_json::from_str(&form["Policy"]).unwrap();
    assert_eq!(policy["Statement"][0]["Resource"][1], format!("arn:aws:s3:::{}/*", &client.first[5..]));
}

#[test]
fn a_store_that_ignores_the_policy_or_returns_the_servers_keys_vends_nothing() {
    for secret in ["lent-secret", "mock-secret"] {
        let client = on_a_mock();
        client.mock().intercept(move |request| is_for_sts(request).then(|| sts_reply(secret)));
        let reply = Served::start(&client).ask("t", "READ");
        assert_mentions(reply.assert_error(400, "FAILED_PRECONDITION"), "does not limit temporary keys");
        assert!(!reply.body.to_string().contains(secret));
    }
}

#[test]
fn a_refusal_of_sts_is_passed_on_without_the_servers_keys() {
    let mut client = on_a_mock();
    // With no endpoint for STS, the request still goes to the store's own server.
    client.settings[0].0 += "_S3";
    let echo = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not for mock-id or mock-secret</Message>\
                </Error></ErrorResponse>";
    client.mock().intercept(move |request| {
        is_for_sts(request).then(|| (http::StatusCode::FORBIDDEN, echo).into_response())
    });
    let reply = Served::start(&client).ask("t", "READ");
    let message = reply.assert_error(400, "FAILED_PRECONDITION");
    assert_mentions(message, "Not for *** or ***");
    assert_mentions(message, "may call AssumeRole");
}
