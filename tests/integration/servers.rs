//! The binary against MinIO, Azurite and PostgreSQL, which `.ci/servers` starts, and against a mock of the real services.

mod accounts;
mod location_rights;
#[path = "../../crates/lakeshift-core/tests/core/mock_store/mod.rs"]
mod mock_store;
mod onboarding;
mod replica_year;
mod services;
#[cfg(target_os = "linux")]
mod system;
#[path = "../../crates/lakeshift-core/tests/core/test_servers.rs"]
pub mod test_servers;
#[cfg(feature = "server")]
mod vending;

use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use serde_json::Value;

use self::mock_store::MockStore;
use self::onboarding::a_lake_is_registered_converted_and_rolled_back;
use self::test_servers::Settings;
use crate::fixture::block_on;

macro_rules! on_every_store {
    ($($case:ident,)*) => {$(
        on_every_store!(@ $case: minio, azurite, google_mock);
    )*};
    (@ $case:ident: $($store:ident),*) => {
        mod $case {$(
            #[test]
            fn $store() {
                if let Some(client) = super::Client::$store() {
                    super::$case(client);
                }
            }
        )*}
    };
}

on_every_store! {
    clones_cross_buckets_and_disks,
    replace_copies_only_what_changed,
    a_table_moves_and_returns_by_every_route,
    a_lake_is_registered_converted_and_rolled_back,
    a_warehouse_can_lie_in_a_bucket,
    writers_lose_nothing_while_a_table_moves,
}

on_every_store!(@ a_refused_key_or_a_missing_bucket_is_explained_without_the_key: minio, azurite);
on_every_store!(@ a_malformed_setting_is_named_and_causes_no_panic: minio, azurite);

/// One user's set-up. Each call is a new process, which sees no variable of the test's own environment.
struct Client {
    settings: Vec<(String, String)>,
    mock: Option<MockStore>,
    flags: Vec<String>,
    first: String,
    second: String,
    local: String,
    folder: tempfile::TempDir,
}

impl Client {
    fn new(scheme: &str, settings: Option<Settings>) -> Option<Self> {
        let (folder, name) = (tempfile::tempdir().unwrap(), test_servers::unique_name());
        Some(Self {
            settings: prefixed("", settings?),
            mock: None,
            flags: Vec::new(),
            first: format!("{scheme}://first/{name}"),
            second: format!("{scheme}://second/{name}/a b+é"),
            local: folder.path().canonicalize().unwrap().display().to_string(),
            folder,
        })
    }

    fn minio() -> Option<Self> {
        Self::new("s3", test_servers::minio())
    }

    fn azurite() -> Option<Self> {
        Self::new("az", test_servers::azurite())
    }

    fn google_mock() -> Option<Self> {
        Some(Self::mocked("gs"))
    }

    fn mocked(scheme: &str) -> Self {
        let mock = block_on(async { MockStore::start() });
        let client = Self::new(scheme, Some(mock.settings(scheme))).unwrap();
        Self { mock: Some(mock), ..client }
    }

    fn mock(&self) -> &MockStore {
        self.mock.as_ref().unwrap()
    }

    /// Its folder is its home, so it reads nobody's `~/.aws`.
    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lakeshift"));
        command.env_clear().env("HOME", &self.local).envs(self.settings.clone());
        command.current_dir(&self.folder).stdin(Stdio::null()).args(&self.flags).args(["--format", "json"]);
        command
    }

    fn run(&self, sql: &str) -> Output {
        self.command().args(["-c", sql]).output().unwrap()
    }

    /// Ends every window, and runs upkeep.
    fn maintain_after_windows(&self) {
        self.sql("ALTER METASTORE SET PROPERTIES (rollback_window = '0 days', undrop_window = '0 days')");
        // A store gives a file's time in whole seconds.
        std::thread::sleep(std::time::Duration::from_secs(1));
        let Output { status, stdout, stderr } = self.command().arg("maintain").output().unwrap();
        assert!(status.success(), "{}", String::from_utf8_lossy(&[stdout, stderr].concat()));
    }

    /// The rows of the last statement.
    fn sql(&self, sql: &str) -> Vec<Value> {
        let Output { status, stdout, stderr } = self.run(sql);
        assert!(status.success(), "{sql}: {}", String::from_utf8_lossy(&stderr));
        serde_json::from_str(String::from_utf8(stdout).unwrap().lines().last().unwrap()).unwrap()
    }

    fn error(&self, sql: &str) -> String {
        let Output { status, stderr, .. } = self.run(sql);
        let message = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), message.lines().count()), (Some(1), 1), "{sql}: {message}");
        message
    }

    fn ids(&self, relation: &str) -> Vec<i64> {
        let rows = self.sql(&format!("SELECT id FROM {relation} ORDER BY id"));
        rows.iter().map(|row| row["id"].as_i64().unwrap()).collect()
    }

    /// Three rows in three files, whose folders need escaping.
    fn create(&self, table: &str, location: &str) {
        self.sql(&format!(
            "CREATE TABLE {table} (id BIGINT, p STRING) PARTITIONED BY (p) LOCATION '{location}';
             INSERT INTO {table} VALUES (1, 'a b'), (2, '1+1=50%'); INSERT INTO {table} VALUES (3, 'é:#?')"
        ));
    }

    fn set(&mut self, part_of_name: &str, change: impl Fn(&str) -> String) -> String {
        let (_, value) = self.settings.iter_mut().find(|(name, _)| name.contains(part_of_name)).unwrap();
        let changed = change(value);
        std::mem::replace(value, changed)
    }

    /// Inserts by name from two processes at a time while `table` is converted and rolled back.
    fn insert_during_moves(&self, table: &str) {
        let (moved, next) = (AtomicBool::new(false), AtomicI64::new(4));
        let moves = format!("ALTER TABLE {table} SET MANAGED; ALTER TABLE {table} UNSET MANAGED");
        let outcome = std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    while !moved.load(Ordering::SeqCst) {
                        let id = next.fetch_add(1, Ordering::SeqCst);
                        self.sql(&format!("INSERT INTO {table} VALUES ({id}, 'new')"));
                    }
                });
            }
            let outcome = self.run(&moves);
            moved.store(true, Ordering::SeqCst);
            outcome
        });
        assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
        assert_eq!(self.ids(table), Vec::from_iter(1..next.into_inner()));
    }
}

fn prefixed(prefix: &str, settings: Settings) -> Vec<(String, String)> {
    settings.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)).collect()
}

fn clones_cross_buckets_and_disks(client: Client) {
    let Client { first, second, local, .. } = &client;
    client.create("t", &format!("{local}/t"));
    let rows = client.sql("SELECT * FROM t ORDER BY id");
    for (clone, depth, source, root, copied) in [
        ("up", "DEEP", "t", first, 3),
        ("beside", "DEEP", "up", first, 3),
        ("across", "DEEP", "beside", second, 3),
        ("linked", "SHALLOW", "across", first, 0),
        ("down", "DEEP", "linked", local, 3),
    ] {
        let metrics =
            client.sql(&format!("CREATE TABLE {clone} {depth} CLONE {source} LOCATION '{root}/{clone}'"));
        assert_eq!(metrics[0]["num_copied_files"], copied, "{clone}");
        assert_eq!(client.sql(&format!("SELECT * FROM delta.`{root}/{clone}` ORDER BY id")), rows, "{clone}");
    }
}

fn replace_copies_only_what_changed(client: Client) {
    client.create("t", &client.first);
    client.sql(&format!("CREATE TABLE backup DEEP CLONE t LOCATION '{}'", client.second));
    client.sql("INSERT INTO t VALUES (4, 'a b'); INSERT INTO backup VALUES (99, 'own')");
    for changed in [1, 0] {
        let metrics = &client.sql("REPLACE TABLE backup DEEP CLONE t")[0];
        assert_eq!([&metrics["num_copied_files"], &metrics["num_removed_files"]], [changed, changed]);
    }
    assert_eq!(client.ids("backup"), [1, 2, 3, 4]);
    assert_eq!(client.ids("backup VERSION AS OF 1"), [1, 2, 3, 99]);
}

fn a_table_moves_and_returns_by_every_route(client: Client) {
    let Client { first, second, local, .. } = &client;
    for (schema, from, to) in [("across", first, second), ("up", local, second), ("down", first, local)] {
        let (table, old, managed) =
            (format!("{schema}.t"), format!("{from}/{schema}_t"), format!("{to}/{schema}"));
        client.sql(&format!("CREATE SCHEMA {schema} MANAGED LOCATION '{managed}'"));
        client.create(&table, &old);
        let history = client.sql(&format!("DESCRIBE HISTORY {table}"));

        let moved = &client.sql(&format!("ALTER TABLE {table} SET MANAGED"))[0];
        assert!(moved["location"].as_str().unwrap().starts_with(&managed), "{moved}");
        assert!(client.sql(&format!("DESCRIBE HISTORY {table}")).ends_with(&history));
        let refusal = client.error(&format!("INSERT INTO delta.`{old}` VALUES (99, 'stale')"));
        assert!(refusal.contains("DELTA_TABLE_MOVED") && refusal.contains(&table), "{refusal}");

        let moved = &client
            .sql(&format!("INSERT INTO {table} VALUES (4, 'a b'); ALTER TABLE {table} UNSET MANAGED"))[0];
        assert_eq!((moved["location"].as_str(), moved["num_copied_files"].as_i64()), (Some(&*old), Some(1)));
        assert_eq!(client.ids(&format!("delta.`{old}`")), [1, 2, 3, 4]);
        assert_eq!(client.ids(&format!("{table} VERSION AS OF 1")), [1, 2]);
    }
}

fn a_warehouse_can_lie_in_a_bucket(mut client: Client) {
    client.flags = vec![format!("--warehouse={}", client.second)];
    assert!(client.error("SHOW TABLES").contains("needs a catalog"));
    client.flags.push("--catalog=catalog.db".into());
    client.sql("CREATE TABLE t AS SELECT 1 AS id");

    // The catalog remembers its warehouse.
    client.flags.remove(0);
    let detail = &client.sql("CREATE TABLE c CLONE t; DESCRIBE DETAIL c")[0];
    let location = detail["location"].as_str().unwrap();
    assert!(location.starts_with(&format!("{}/managed/", client.second)), "{location}");
    assert_eq!(client.ids(&format!("delta.`{location}`")), [1]);
}

fn writers_lose_nothing_while_a_table_moves(client: Client) {
    client.sql(&format!("CREATE SCHEMA s MANAGED LOCATION '{}'", client.second));
    client.create("s.t", &client.first);
    client.insert_during_moves("s.t");
}

fn a_refused_key_or_a_missing_bucket_is_explained_without_the_key(mut client: Client) {
    client.create("t", &client.first);
    let message =
        client.error(&format!("CREATE TABLE c CLONE t LOCATION '{}'", client.first.replace("first", "none")));
    assert!(message.contains("does not exist"), "{message}");

    let wrong = "hunter2hunter2AA";
    client.set(if client.first.starts_with("s3") { "SECRET" } else { "_KEY" }, |_| wrong.into());
    for sql in ["SELECT * FROM t", "CREATE TABLE c CLONE t", "ALTER TABLE t SET MANAGED"] {
        let message = client.error(sql);
        assert!(message.contains("Check the credentials") && !message.contains(wrong), "{message}");
    }
    assert_eq!(client.sql("SHOW TABLES").len(), 1);
}

fn a_malformed_setting_is_named_and_causes_no_panic(mut client: Client) {
    let sql = format!("SELECT * FROM delta.`{}`", client.first);
    type Mistake = fn(&str) -> String;
    let mistakes: [(_, Mistake); 3] = [
        ("ENDPOINT", |url| url.replace("http://", "")),
        ("_KEY", |key| format!("{key}\r")),
        ("ALLOW_HTTP", |_| "false".into()),
    ];
    for (variable, mistake) in mistakes {
        let right = client.set(variable, mistake);
        let message = client.error(&sql);
        assert!(message.contains(variable), "{message}");
        client.set(variable, |_| right.clone());
    }
}

#[tokio::test]
async fn a_team_shares_a_postgres_catalog_and_a_warehouse_in_s3() {
    let (Some(mut client), Some(catalog)) = (Client::minio(), test_servers::postgres().await) else {
        return;
    };
    client.flags = vec![format!("--catalog={catalog}"), format!("--warehouse={}", client.second)];
    // They also race to set the catalog up.
    let client = &client;
    let winners: Vec<_> = std::thread::scope(|scope| {
        let create = |id| client.run(&format!("CREATE TABLE raced AS SELECT {id} AS id"));
        let rivals = [1, 2, 3, 4].map(|id| (id, scope.spawn(move || create(id))));
        let outcomes = rivals.into_iter().map(|(id, rival)| (id, rival.join().unwrap()));
        let lost = |outcome: &Output| outcome.stderr.starts_with(b"[DELTA_TABLE_ALREADY_EXISTS]");
        outcomes.filter(|(_, outcome)| !lost(outcome)).map(|(id, _)| id).collect()
    });
    assert_eq!(client.ids("raced"), winners);

    client.create("t", &client.first);
    client.insert_during_moves("t");
    let phases: Vec<_> = client.sql("SHOW MOVES").iter().map(|row| row["phase"].clone()).collect();
    assert_eq!(phases, ["DONE", "DONE"]);
    assert_eq!(client.folder.path().read_dir().unwrap().count(), 0, "nothing is kept on this machine");
}

#[tokio::test]
async fn no_error_of_a_postgres_catalog_shows_its_password() {
    let Some(catalog) = test_servers::postgres().await else { return };
    let password = url::Url::parse(&catalog).unwrap().password().unwrap().to_owned();
    let mut client = Client::new("file", Some(Vec::new())).unwrap();
    for (url, cause) in [
        (catalog.replace(&password, "hunter2"), "password authentication failed"),
        (format!("{catalog}&password=hunter2"), "password authentication failed"),
        (format!("{catalog}&dbname=none"), "\"none\" does not exist"),
        (format!("{catalog}&sslmode=require"), "TLS"),
        (catalog.replace(&password, "hunter2#"), "invalid port"),
        (format!("jdbc:{catalog}"), "postgres:// URL"),
        (catalog.clone(), "needs a warehouse"),
    ] {
        client.flags = vec![format!("--catalog={url}")];
        let message = client.error("SHOW TABLES");
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains(&password) && !message.contains("hunter2"), "{message}");
    }
}
