//! A scheduler and executors, each a process on loopback, with MinIO and with local folders.

mod relay;

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use lakeshift::{ErrorClass, Progress};
use serde_json::{Value, json};

use self::relay::Relay;
use crate::fixture::{Exit, HandMade, Sandbox, assert_mentions, disk, remove};
use crate::servers::test_servers::{self, Settings};

/// Enough for a cluster, in ten tasks.
const FILES: usize = 300;

/// It is killed when dropped.
struct Process(Option<Child>);

impl Process {
    fn start(mut command: Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    /// Also returns the last word of the line with which a server says that it is ready.
    fn server(command: Command) -> (Self, String) {
        let (mut process, mut line) = (Self::start(command), String::new());
        BufReader::new(process.0.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        match line.split_whitespace().last() {
            Some(word) => (process, word.to_owned()),
            None => panic!("{:?}", process.exit()),
        }
    }

    fn exit(mut self) -> Exit {
        Exit::of(self.0.take().unwrap())
    }

    /// The rows of the last statement.
    #[track_caller]
    fn rows(self) -> Vec<Value> {
        serde_json::from_str(self.exit().success().lines().last().unwrap()).unwrap()
    }

    #[track_caller]
    fn error(self) -> String {
        let exit = self.exit();
        assert_eq!(exit.status, Some(1), "{exit:?}");
        exit.stderr
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

/// A scheduler, and a warehouse whose table `t` has one row in each of its local files.
struct Site {
    scheduler: Option<Process>,
    url: String,
    /// What clients call in place of the scheduler.
    front: Relay,
    table: HandMade,
    adds: Vec<Value>,
    settings: Settings,
    sandbox: Sandbox,
}

impl Site {
    fn new(settings: Settings) -> Self {
        let sandbox = Sandbox::new();
        let mut table = HandMade::at(sandbox.path("t"));
        let adds: Vec<_> =
            (0..FILES).map(|id| table.file(&format!("part-{id}.parquet"), json!([[id, "a"]]))).collect();
        table.commit(adds.clone());
        sandbox.register("t");
        let (scheduler, url) = Process::server(command(&sandbox, &Vec::new(), &["scheduler", "--port", "0"]));
        Self { scheduler: Some(scheduler), front: Relay::to(&url), url, table, adds, settings, sandbox }
    }

    fn executor(&self, settings: &Settings) -> Process {
        Process::server(command(
            &self.sandbox,
            settings,
            &["executor", "--scheduler", &self.url, "--slots", "2"],
        ))
        .0
    }

    /// An executor that reaches MinIO through a relay of its own.
    fn watched_executor(&self) -> (Process, Relay) {
        let relay = Relay::to(self.setting("AWS_ENDPOINT_URL"));
        (self.executor(&self.settings_with("AWS_ENDPOINT_URL", &relay.url)), relay)
    }

    /// One whose relay holds up each write. Only a cancel ends such a request.
    fn stalling_executor(&self) -> (Process, Relay) {
        let relay = Relay::to(self.setting("AWS_ENDPOINT_URL"));
        relay.traffic().most_writes = Some(0);
        let mut settings = self.settings_with("AWS_ENDPOINT_URL", &relay.url);
        settings.push(("AWS_TIMEOUT", "10m".into()));
        (self.executor(&settings), relay)
    }

    fn setting(&self, name: &str) -> &str {
        &self.settings.iter().find(|setting| setting.0 == name).unwrap().1
    }

    fn settings_with(&self, name: &str, value: &str) -> Settings {
        let mut settings = self.settings.clone();
        settings.iter_mut().find(|setting| setting.0 == name).unwrap().1 = value.to_owned();
        settings
    }

    fn client(&self, sql: &str) -> Process {
        let flags = ["--warehouse", "warehouse", "--cluster", &self.front.url, "--format", "json", "-c", sql];
        Process::start(command(&self.sandbox, &self.settings, &flags))
    }

    /// Reads a table in a bucket, and has the second reader read a local copy of it.
    #[track_caller]
    fn assert_rows(&self, table: &str, count: usize) {
        self.client(&format!("CREATE OR REPLACE TABLE local DEEP CLONE {table}")).rows();
        self.assert_local_rows("local", 0..count);
        self.sandbox.run("DROP TABLE local");
    }

    #[track_caller]
    fn assert_local_rows(&self, table: &str, ids: std::ops::Range<usize>) {
        let rows: Vec<_> = ids.map(|id| format!("{id}|a")).collect();
        self.sandbox.assert_rows(table, &rows.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

fn command(sandbox: &Sandbox, settings: &Settings, arguments: &[&str]) -> Command {
    let mut command = sandbox.command();
    // A killed executor cannot remove its temporary folder.
    command.env_clear().envs(settings.clone()).env("TMPDIR", sandbox.path("")).args(arguments);
    command.envs(std::env::var_os("USER").map(|user| ("USER", user)));
    command.envs(std::env::var_os("LOGNAME").map(|user| ("LOGNAME", user)));
    command
}

fn bucket(name: &str) -> String {
    format!("s3://{name}/{}/a b+é", test_servers::unique_name())
}

#[test]
fn executors_share_the_copies_of_a_clone_and_both_moves_and_are_sent_no_secret() {
    let Some(site) = test_servers::minio().map(Site::new) else { return };
    let ((_a, first), (_b, second)) = (site.watched_executor(), site.watched_executor());
    let copies = |sql: &str| {
        let writes = || [&first, &second].map(|relay| relay.traffic().writes);
        let (before, rows, after) = (writes(), site.client(sql).rows(), writes());
        let shares = [after[0] - before[0], after[1] - before[1]];
        assert!(shares[0] > 0 && shares[1] > 0 && shares[0] + shares[1] >= FILES, "{sql}: {shares:?}");
        assert_eq!(rows[0]["num_copied_files"], FILES, "{sql}");
    };
    site.client(&format!("CREATE SCHEMA s MANAGED LOCATION '{}'", bucket("second"))).rows();
    copies(&format!("CREATE TABLE s.c DEEP CLONE t LOCATION '{}'", bucket("first")));
    copies("ALTER TABLE s.c SET MANAGED");

    // New files for the rollback to copy.
    let mut other = HandMade::at(site.sandbox.path("other"));
    let ids = (0..FILES).map(|id| other.file(&format!("other-{id}.parquet"), json!([[id, "a"]])));
    let adds: Vec<_> = ids.collect();
    other.commit(adds);
    site.sandbox.register("other");
    copies("REPLACE TABLE s.c DEEP CLONE other");
    copies("ALTER TABLE s.c UNSET MANAGED");
    site.assert_rows("s.c", FILES);
    site.assert_rows("s.c VERSION AS OF 0", FILES);

    let sent = site.front.traffic();
    assert!(sent.mentions("part-299.parquet"));
    assert!(!sent.mentions(site.setting("AWS_SECRET_ACCESS_KEY")) && !sent.mentions("AWS_"));
    assert!(!first.traffic().mentions("_delta_log") && !second.traffic().mentions("_delta_log"));
}

#[test]
fn a_move_outlives_an_executor_that_is_killed_in_the_middle_of_a_task() {
    let Some(site) = test_servers::minio().map(Site::new) else { return };
    let ((doomed, relay), _survivor) = (site.watched_executor(), site.executor(&site.settings));
    site.client(&format!("CREATE SCHEMA s MANAGED LOCATION '{}'", bucket("second"))).rows();
    site.client(&format!("CREATE TABLE s.c DEEP CLONE t LOCATION '{}'", bucket("first"))).rows();

    let so_far = relay.traffic().writes;
    relay.traffic().most_writes = Some(so_far + 5);
    let client = site.client("ALTER TABLE s.c SET MANAGED");
    relay.wait_until(|traffic| traffic.held > 0);
    drop(doomed);
    assert_eq!(client.rows()[0]["num_copied_files"], FILES);
    site.assert_rows("s.c", FILES);
}

#[test]
fn a_copy_on_an_executor_that_stalls_ends_at_the_time_limit_and_can_be_run_again() {
    let Some(site) = test_servers::minio().map(Site::new) else { return };
    let (_executor, relay) = site.stalling_executor();
    let clone = format!("CREATE TABLE c DEEP CLONE t LOCATION '{}'", bucket("first"));
    let flags = ["--warehouse", "warehouse", "--cluster", &site.url, "--task-time-limit", "1s", "-c", &clone];
    let message = Process::start(command(&site.sandbox, &site.settings, &flags)).error();
    assert_mentions(message, "its time limit of 1s");
    site.sandbox.fails("SELECT * FROM c", ErrorClass::TableNotFound);

    relay.wait_until(|traffic| traffic.held == 0);
    relay.traffic().most_writes = None;
    site.client(&clone).rows();
    site.assert_rows("c", FILES);
}

#[cfg(unix)]
#[test]
fn the_tasks_of_an_interrupted_or_killed_client_end_and_free_their_slots() {
    use rustix::process::{Pid, Signal, kill_process};

    let Some(site) = test_servers::minio().map(Site::new) else { return };
    let (_executor, relay) = site.stalling_executor();
    let clone = format!("CREATE TABLE c DEEP CLONE t LOCATION '{}'", bucket("first"));
    for (signal, status) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let client = site.client(&clone);
        relay.wait_until(|traffic| traffic.held > 0);
        kill_process(Pid::from_child(client.0.as_ref().unwrap()), signal).unwrap();
        assert_eq!(client.exit().status, status);
        relay.wait_until(|traffic| traffic.held == 0);
    }
    relay.traffic().most_writes = None;
    assert_eq!(site.client(&clone).rows()[0]["num_copied_files"], FILES);
    site.assert_rows("c", FILES);
}

#[test]
fn an_executor_with_other_storage_or_a_wrong_key_gets_nothing_committed() {
    let Some(site) = test_servers::minio().map(Site::new) else { return };
    let clone = format!("CREATE TABLE c DEEP CLONE t LOCATION '{}'", bucket("first"));
    // With this endpoint, each write succeeds and lands in the bucket `second`.
    let other = format!("{}/second", site.setting("AWS_ENDPOINT_URL"));
    let executor = site.executor(&site.settings_with("AWS_ENDPOINT_URL", &other));
    let message = site.client(&clone).error();
    assert_mentions(&message, "[CLUSTER_ERROR] An executor wrote s3://first/");
    drop(executor);

    let site = Site::new(site.settings.clone());
    let _executor = site.executor(&site.settings_with("AWS_SECRET_ACCESS_KEY", "hunter2hunter2"));
    let message = site.client(&clone).error();
    for part in ["[STORAGE_ERROR]", "Check the credentials", "on the executor at 127.0.0.1:"] {
        assert_mentions(&message, part);
    }
    assert!(!message.contains("hunter2"), "{message}");
    site.client(&format!("SELECT * FROM delta.`{}`", clone.split('\'').nth(1).unwrap())).error();
}

#[test]
fn faults_mean_what_they_mean_without_a_cluster_and_progress_advances() {
    let mut site = Site::new(Vec::new());
    let _executor = site.executor(&Vec::new());
    let steps = Arc::new(Mutex::new(Vec::new()));
    let record = steps.clone();
    let observe = move |progress: Progress| record.lock().unwrap().push(progress.files_done);
    let session = site.sandbox.connect(|builder| builder.cluster(&site.front.url).on_progress(observe));

    let file = site.sandbox.path("t/part-0.parquet");
    disk::write(&file, "short");
    assert_mentions(
        session.fails("CREATE TABLE c CLONE t", ErrorClass::DamagedFile),
        "part-0.parquet has 5 bytes",
    );
    std::fs::remove_file(&file).unwrap();
    assert_mentions(session.fails("CREATE TABLE d CLONE t", ErrorClass::FileNotFound), "part-0.parquet");
    assert!(site.front.traffic().mentions("part-0.parquet"));

    // A file that only history needs may have been vacuumed.
    site.table.commit([remove(&site.adds[0])]);
    steps.lock().unwrap().clear();
    assert_eq!(session.cells("ALTER TABLE t SET MANAGED", "num_copied_files"), (FILES - 1).to_string());
    disk::without(&site.sandbox.path("t"), || site.assert_local_rows("t", 1..FILES));
    let mut steps = steps.lock().unwrap();
    steps.dedup();
    assert!(steps.len() > 5 && steps.is_sorted() && steps.last() == Some(&(FILES as u64)), "{steps:?}");
}

#[test]
fn a_cluster_that_cannot_work_fails_a_large_copy_and_no_other_statement() {
    let mut site = Site::new(Vec::new());
    assert_mentions(site.client("CREATE TABLE c CLONE t").error(), "has no executors");
    site.scheduler = None;
    assert_mentions(
        site.client("ALTER TABLE t SET MANAGED").error(),
        "[CLUSTER_ERROR] Cannot reach the scheduler",
    );

    let small = "CREATE TABLE small AS SELECT 1 AS id; CREATE TABLE copy DEEP CLONE small";
    assert_eq!(site.client(small).rows()[0]["num_copied_files"], 1);
    // The move goes on without the cluster.
    site.sandbox.run("ALTER TABLE t SET MANAGED");
    site.assert_local_rows("t", 0..FILES);
}

#[test]
fn a_copy_fails_when_its_scheduler_dies() {
    let Some(mut site) = test_servers::minio().map(Site::new) else { return };
    let (executor, relay) = site.watched_executor();
    relay.traffic().most_writes = Some(0);
    let client = site.client(&format!("CREATE TABLE c DEEP CLONE t LOCATION '{}'", bucket("first")));
    relay.wait_until(|traffic| traffic.held > 0);
    site.scheduler = None;
    assert_mentions(client.error(), "[CLUSTER_ERROR]");
    assert_mentions(executor.error(), "has stopped answering");
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let (site, taken) = (Site::new(Vec::new()), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    for (arguments, cause) in [
        (&["scheduler", "--port", &port][..], "Cannot listen on 127.0.0.1:"),
        (&["executor", "--scheduler", &site.url, "--report-port", &port], "Cannot listen on 127.0.0.1:"),
        (&["executor", "--scheduler", &site.url.replace("http", "https")], "no TLS"),
    ] {
        assert_mentions(Process::start(command(&site.sandbox, &Vec::new(), arguments)).error(), cause);
    }
}

#[test]
fn executors_find_a_locations_credential_on_their_own_machines() {
    let (Some(mut site), Some(other)) = (test_servers::minio().map(Site::new), test_servers::other_minio())
    else {
        return;
    };
    let names =
        ["DR_AWS_ENDPOINT_URL", "DR_AWS_ACCESS_KEY_ID", "DR_AWS_SECRET_ACCESS_KEY", "DR_AWS_ALLOW_HTTP"];
    let without = site.executor(&site.settings);
    site.settings.extend(
        other
            .into_iter()
            .map(|(name, value)| (*names.iter().find(|own| own.ends_with(name)).unwrap(), value)),
    );
    site.sandbox.run("CREATE STORAGE CREDENTIAL dr OPTIONS (env_prefix 'DR_')");
    site.sandbox.run("CREATE EXTERNAL LOCATION backup URL 's3://backup' WITH (STORAGE CREDENTIAL dr)");
    // A new folder each time. A task that the failed run has left could fill it so far that the client copies the rest.
    let clone = || format!("CREATE TABLE c DEEP CLONE t LOCATION '{}'", bucket("backup"));
    assert_mentions(site.client(&clone()).error(), "set DR_AWS_ACCESS_KEY_ID");

    let relay = Relay::to(site.setting("DR_AWS_ENDPOINT_URL"));
    drop(without);
    let _executor = site.executor(&site.settings_with("DR_AWS_ENDPOINT_URL", &relay.url));
    site.client(&clone()).rows();
    let writes = relay.traffic().writes;
    assert!(writes >= FILES, "{writes}");
    site.assert_rows("c", FILES);
    assert!(!site.front.traffic().mentions(site.setting("DR_AWS_SECRET_ACCESS_KEY")));
}
