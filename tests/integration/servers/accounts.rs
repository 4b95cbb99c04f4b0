//! Each location with a credential of its own: variables with a prefix, AWS's profiles, roles and single sign-on.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::response::IntoResponse;
use serde_json::json;

use super::mock_store::{Request, refusal};
use super::{Client, prefixed, test_servers};
use crate::fixture::{assert_mentions, disk};

impl Client {
    /// The environment has the first MinIO's keys, and with the prefix `DR_` those of the other. `second` lies there.
    pub(super) fn with_two_accounts() -> Option<Self> {
        let mut client = Self::minio()?;
        client.settings.extend(prefixed("DR_", test_servers::other_minio()?));
        client.second = client.second.replace("second", "backup");
        Some(client)
    }

    pub(super) fn route(&self, name: &str, url: &str, options: &str) {
        self.sql(&format!(
            "CREATE STORAGE CREDENTIAL {name} OPTIONS ({options});
             CREATE EXTERNAL LOCATION {name} URL '{url}' WITH (STORAGE CREDENTIAL {name})"
        ));
    }

    pub(super) fn setting(&self, name: &str) -> &str {
        &self.settings.iter().find(|(known, _)| known == name).unwrap().1
    }

    fn write_home(&self, name: &str, content: &str) {
        disk::write(&self.folder.path().join(name), content);
    }

    /// The profile `dr` has what the variables with the prefix `DR_` do.
    fn write_profile(&self) {
        let [url, id, secret] = ["ENDPOINT_URL", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"]
            .map(|name| self.setting(&format!("DR_AWS_{name}")));
        self.write_home(
            ".aws/config",
            &format!("[profile dr]\r\nendpoint_url = {url}\r\nregion = us-east-1\r\n"),
        );
        self.write_home(
            ".aws/credentials",
            &format!("[dr]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n"),
        );
    }

    /// Clones, moves, plain files and upkeep, from the first location to the second and back.
    fn cross(&self) {
        let Self { first, second, .. } = self;
        self.sql(&format!("CREATE SCHEMA s MANAGED LOCATION '{second}/managed'"));
        self.create("s.t", &format!("{first}/t"));
        self.sql(&format!(
            "CREATE TABLE s.there DEEP CLONE s.t; CREATE TABLE back DEEP CLONE s.there LOCATION '{first}/back';
             CREATE TABLE linked SHALLOW CLONE s.there LOCATION '{first}/linked'; ALTER TABLE s.t SET MANAGED"
        ));
        self.maintain_after_windows();
        for table in ["s.t", "s.there", "back", "linked"] {
            assert_eq!(self.ids(table), [1, 2, 3], "{table}");
        }
        let sum = format!(
            "COPY (SELECT id FROM s.t) TO '{second}/export/a.parquet';
             CREATE TABLE exported CLONE parquet.`{second}/export`; SELECT sum(id) AS sum FROM exported"
        );
        assert_eq!(self.sql(&sum), [json!({"sum": 6})]);
    }
}

#[test]
fn every_kind_of_credential_reaches_another_account_and_stores_no_secret() {
    let role = "role_arn 'arn:aws:iam::123456789012:role/dr'";
    for options in ["env_prefix 'DR_'", "profile 'dr'", "env_prefix 'VIA_'", &format!("profile 'dr', {role}")]
    {
        let Some(mut client) = Client::with_two_accounts() else { return };
        client.settings.push(("VIA_AWS_PROFILE".into(), "dr".into()));
        client.write_profile();
        client.route("dr", "s3://backup", options);
        client.cross();
        let secret = client.setting("DR_AWS_SECRET_ACCESS_KEY");
        for (name, content) in disk::contents(client.folder.path()) {
            assert_eq!(
                String::from_utf8_lossy(&content).contains(secret),
                name == ".aws/credentials",
                "{name}"
            );
        }
    }
}

#[test]
fn a_prefix_serves_azure_and_google_too() {
    let google = Client::mocked("gs");
    for (scheme, settings) in [("az", test_servers::azurite()), ("gs", Some(google.mock().settings("gs")))] {
        let (mut client, Some(settings)) = (Client::mocked("s3"), settings) else { continue };
        client.settings.extend(prefixed("DR_", settings));
        client.second = client.second.replace("s3:", &format!("{scheme}:"));
        client.route("dr", &format!("{scheme}://second"), "env_prefix 'DR_'");
        client.cross();
    }
}

#[test]
fn aws_profile_picks_the_environments_own_credential() {
    let Some(mut client) = Client::with_two_accounts() else { return };
    client.write_profile();
    client.settings = [("AWS_PROFILE", "dr"), ("AWS_EC2_METADATA_DISABLED", "true")]
        .map(|(a, b)| (a.into(), b.into()))
        .into();
    client.create("t", &client.second);
    assert_eq!(client.ids("t"), [1, 2, 3]);
}

/// The key that a request to S3 is signed with.
fn key_id(request: &Request) -> &str {
    request.header("authorization").split(['=', '/']).nth(1).unwrap_or_default()
}

#[test]
fn the_longest_location_wins_and_the_environment_is_the_default() {
    let mut client = Client::mocked("s3");
    for (prefix, url) in [("OUTER_", "s3://first/a"), ("INNER_", "s3://first/a/b")] {
        client.settings.extend(prefixed(prefix, client.mock().settings("s3")));
        client.set(&format!("{prefix}AWS_ACCESS_KEY_ID"), |_| prefix.into());
        client.route(prefix, url, &format!("env_prefix '{prefix}'"));
    }
    for (folder, key) in [("a/t", "OUTER_"), ("a/b/t", "INNER_"), ("a/bb", "OUTER_"), ("ab", "mock-id")] {
        let root = format!("s3://first/{folder}");
        client.sql(&format!(
            "CREATE TABLE delta.`{root}/t` AS SELECT 1 AS id; COPY (SELECT 1 AS n) TO '{root}/a.csv';
             CREATE EXTERNAL TABLE plain STORED AS CSV LOCATION '{root}/a.csv'; SELECT * FROM plain, delta.`{root}/t`"
        ));
        let requests = client.mock().take_requests();
        // A new table looks for tables above it.
        let own = requests.iter().filter(|request| request.path.starts_with(&root["s3://".len()..]));
        assert_eq!(HashSet::from_iter(own.map(key_id)), HashSet::<_>::from([key]), "{folder}");
    }
}

#[test]
fn a_credential_that_leads_nowhere_says_so_and_never_falls_back() {
    for (options, cause) in [
        ("profile 'typo'", "there is no profile typo"),
        ("env_prefix 'TYPO_'", "set TYPO_AWS_ACCESS_KEY_ID and TYPO_AWS_SECRET_ACCESS_KEY"),
        (
            "role_arn 'arn:aws:iam::123456789012:role/typo'",
            "for the role arn:aws:iam::123456789012:role/typo",
        ),
    ] {
        let client = Client::mocked("s3");
        client.mock().intercept(|_| Some(refusal(403, "AccessDenied")));
        client.route("dr", "s3://first", options);
        assert_mentions(client.error(&format!("SELECT * FROM delta.`{}`", client.first)), cause);
        assert!(client.mock().take_requests().iter().all(|request| request.path.is_empty()), "{options}");
    }
}

#[test]
fn a_key_id_that_was_pasted_with_curly_quotes_causes_no_panic() {
    let mut client = Client::mocked("s3");
    client.set("ACCESS_KEY_ID", |id| format!("“{id}”"));
    assert_mentions(client.error(&format!("SELECT * FROM delta.`{}`", client.first)), "curly quote");
}

/// STS's answer, with keys that last for so many seconds.
fn assumed_role(number: usize, seconds: i64) -> String {
    let expiry = (chrono::Utc::now() + chrono::TimeDelta::seconds(seconds)).format("%FT%TZ");
    format!(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role-{number}</AccessKeyId>\
         <SecretAccessKey>secret</SecretAccessKey><SessionToken>token-{number}</SessionToken>\
         <Expiration>{expiry}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
    )
}

#[test]
fn a_roles_keys_are_fetched_anew_during_a_copy() {
    // The first keys run out at once, or the server says after three copies that they have.
    for (seconds, good_for) in [(0, usize::MAX), (3600, 3)] {
        let client = Client::mocked("s3");
        client.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, id AS p FROM range(20)");
        client.route(
            "dr",
            "s3://first",
            "role_arn 'arn:aws:iam::123456789012:role/dr', external_id 'lake-7'",
        );
        let (issued, copies) = (AtomicUsize::new(0), AtomicUsize::new(0));
        client.mock().intercept(move |request| {
            if request.path.is_empty() {
                let number = issued.fetch_add(1, Ordering::Relaxed);
                return Some(assumed_role(number, if number == 0 { seconds } else { 3600 }).into_response());
            }
            let so_far = copies.fetch_add(request.path.ends_with(".parquet").into(), Ordering::Relaxed);
            (key_id(request) == "role-0" && so_far >= good_for).then(|| refusal(400, "ExpiredToken"))
        });
        client.sql(&format!("CREATE TABLE c CLONE t LOCATION '{}'", client.first));

        let (to_sts, to_s3): (Vec<_>, Vec<_>) =
            client.mock().take_requests().into_iter().partition(|request| request.path.is_empty());
        assert_eq!(Vec::from_iter(to_sts.iter().map(key_id)), ["mock-id"; 2]);
        assert_mentions(String::from_utf8_lossy(&to_sts[0].body), "ExternalId=lake-7");
        let last = to_s3.last().unwrap();
        assert_eq!((key_id(last), last.header("x-amz-security-token")), ("role-1", "token-1"));
        assert_eq!(client.mock().keys("first").iter().filter(|key| key.contains("/p=")).count(), 20);
    }
}

#[test]
fn a_profile_can_assume_a_role_with_the_keys_of_another() {
    let client = Client::mocked("s3");
    client.write_home(
        ".aws/config",
        "[profile base]\naws_access_key_id = base\naws_secret_access_key = s\n\
         [profile dr]\nsource_profile = base\nrole_arn = arn:aws:iam::123456789012:role/dr\n",
    );
    client.mock().intercept(|request| match (request.path.as_str(), key_id(request)) {
        ("", "base") => Some(assumed_role(1, 3600).into_response()),
        (_, key) => (key != "role-1").then(|| refusal(403, "AccessDenied")),
    });
    client.route("dr", "s3://first", "profile 'dr'");
    client.create("t", &client.first);
    assert_eq!(client.ids("t"), [1, 2, 3]);
}

#[test]
fn a_profile_can_use_a_single_sign_on() {
    let client = Client::mocked("s3");
    client.write_home(
        ".aws/config",
        "[profile dr]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = Backup\n\
         [sso-session work]\nsso_region = eu-west-1\nsso_start_url = https://portal.example/start\n",
    );
    client.mock().intercept(|request| match request.path.as_str() {
        "federation/credentials" if request.header("x-amz-sso_bearer_token") == "logged-in" => {
            let keys = json!({"accessKeyId": "sso", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4_102_444_800_000_i64});
            Some(json!({"roleCredentials": keys}).to_string().into_response())
        }
        _ => (key_id(request) != "sso").then(|| refusal(403, "AccessDenied")),
    });
    client.route("dr", "s3://first", "profile 'dr'");
    assert_mentions(client.error(&format!("SELECT * FROM delta.`{}`", client.first)), "in the profile dr");

    // `aws sso login` names it after the SHA-1 of the session's name.
    let token = json!({"accessToken": "logged-in", "expiresAt": "2100-01-01T00:00:00Z"});
    client.write_home(".aws/sso/cache/e274eeff768c6396088ec6eb091f4bf4d47ab1e0.json", &token.to_string());
    client.create("t", &client.first);
    assert_eq!(client.ids("t"), [1, 2, 3]);
}

#[cfg(feature = "server")]
#[test]
fn the_server_reads_a_table_with_a_credential_that_was_made_after_it_started() {
    use std::io::{BufRead, BufReader, Read, Write};

    let Some(client) = Client::with_two_accounts() else { return };
    client.sql("SHOW TABLES");
    let mut command = client.command();
    command
        .env("LAKESHIFT_TOKEN", "open-sesame")
        .args(["serve", "--listen", "127.0.0.1:0"])
        .stdout(std::process::Stdio::piped());
    let (mut server, mut ready, mut reply) = (command.spawn().unwrap(), String::new(), String::new());
    let asked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut ready).unwrap();
        client.route("dr", "s3://backup", "env_prefix 'DR_'");
        client.create("t", &client.second);
        let address = ready.split_once("http://").unwrap().1.split(['/', ' ', '\n']).next().unwrap();
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        let request = "GET /api/2.1/unity-catalog/tables/main.default.t HTTP/1.0\r\nAuthorization: Bearer open-sesame\r\n\r\n";
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
    }));
    server.kill().unwrap();
    server.wait().unwrap();
    asked.unwrap();
    assert_mentions(reply, r#""name":"id""#);
}
