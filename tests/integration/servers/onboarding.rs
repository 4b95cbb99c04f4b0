//! `SYNC SCHEMA` and the moves of a whole catalog, in object stores.

use std::time::Duration;

use serde_json::Value;

use super::Client;
use super::mock_store::{Object, refusal};
use crate::fixture::{assert_mentions, disk};

const LAKE: &str = "first/lake";

/// Each row's status, and its location below `folder`.
fn statuses(rows: &[Value], folder: &str) -> Vec<String> {
    let text = |row: &Value, column: &str| row[column].as_str().unwrap().replace(folder, "");
    rows.iter().map(|row| format!("{} {}", text(row, "status"), text(row, "location"))).collect()
}

impl Client {
    /// Tables without names, each with two rows in two partitions.
    fn plant_tables(&self, folder: &str, paths: &[&str]) {
        let rows = "SELECT * FROM VALUES (1, 'a'), (2, 'b') AS v(id, p)";
        let create =
            |path: &&str| format!("CREATE TABLE delta.`{folder}/{path}` PARTITIONED BY (p) AS {rows};");
        self.sql(&String::from_iter(paths.iter().map(create)));
    }

    fn plant_objects(&self, keys: impl IntoIterator<Item = impl std::fmt::Display>, content: &'static str) {
        for key in keys {
            self.mock().objects(|objects| objects.put(&format!("{LAKE}/{key}"), Object::new(content)));
        }
    }
}

pub(super) fn a_lake_is_registered_converted_and_rolled_back(client: Client) {
    let Client { first, second, .. } = &client;
    client.plant_tables(second, &["Orders", "eu/a b+é%20", "_hidden/t"]);
    client.sql(&format!(
        "COPY (SELECT 1 AS id) TO '{second}/raw/day=1/a.parquet'; CREATE CATALOG c MANAGED LOCATION '{first}'"
    ));
    let sync = || statuses(&client.sql(&format!("SYNC SCHEMA c.default FROM '{second}'")), second);
    assert_eq!(sync(), ["REGISTERED /Orders", "REGISTERED /eu/a b+é%20", "SKIPPED /raw"]);

    let converted = client.sql("ALTER CATALOG c SET MANAGED");
    assert_eq!(Vec::from_iter(converted.iter().map(|row| &row["status"])), ["CONVERTED"; 2]);
    assert_eq!(sync(), ["SKIPPED /Orders", "SKIPPED /eu/a b+é%20", "SKIPPED /raw"]);

    let rows = client.sql("INSERT INTO c.default.orders VALUES (3, 'c'); ALTER CATALOG c UNSET MANAGED");
    assert_eq!(statuses(&rows, second), ["ROLLED BACK /eu/a b+é%20", "ROLLED BACK /Orders"]);
    assert_eq!(client.ids(&format!("delta.`{second}/Orders`")), [1, 2, 3]);
    assert_eq!(sync()[..2], ["ALREADY REGISTERED /Orders", "ALREADY REGISTERED /eu/a b+é%20"]);
    assert_mentions(client.error(&format!("SYNC SCHEMA default FROM '{second}/Ord'")), "There is no folder");
}

#[test]
fn a_sync_lists_no_data_file_of_a_table_and_few_of_a_parquet_folder() {
    for scheme in ["s3", "gs", "az"] {
        let (client, lake) = (Client::mocked(scheme), format!("{scheme}://{LAKE}"));
        let tables = ["a", "b", "c", "d", "e", "f", "g", "nested/h", "z"];
        client.plant_tables(&lake, &tables);
        client.plant_objects(
            (0..400).map(|file| format!("events/day={}/hour={}/{file}.parquet", file / 20, file % 20)),
            "x",
        );
        client.plant_objects((0..400).map(|file| format!("heap/{file}.parquet")), "x");
        // The folder that the statement names is listed to its end, whatever it holds.
        client.plant_objects((0..100).map(|file| format!("loose-{file}.csv")), "x");
        client.mock().take_requests();

        let rows = statuses(&client.sql(&format!("SYNC SCHEMA default FROM '{lake}'")), &lake);
        let (skipped, registered): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.starts_with("SKIPPED"));
        assert_eq!(registered, tables.map(|table| format!("REGISTERED /{table}")));
        assert_eq!(skipped, ["SKIPPED /events", "SKIPPED /heap"]);

        let requests = client.mock().take_requests();
        let mut listed = Vec::new();
        for request in &requests {
            assert!(["GET", "HEAD"].contains(&request.method.as_str()), "{request:?}");
            match request.query.get("prefix") {
                Some(prefix) if prefix.ends_with("/_delta_log/") => {}
                Some(prefix) => {
                    assert_eq!(request.query["delimiter"], "/");
                    listed.push(prefix.strip_prefix("lake").unwrap());
                }
                None => assert_mentions(&request.path, "/_delta_log/"),
            }
        }
        assert_eq!(listed.iter().filter(|folder| **folder == "/heap/").count(), 10);
        listed.sort_unstable();
        listed.dedup();
        assert_eq!(
            listed,
            ["/", "/events/", "/events/day=0/", "/events/day=0/hour=0/", "/heap/", "/nested/"]
        );
    }
}

#[test]
fn markers_odd_keys_and_a_denied_folder_hide_no_other_table() {
    for scheme in ["s3", "az"] {
        let (client, lake) = (Client::mocked(scheme), format!("{scheme}://{LAKE}"));
        client.plant_tables(&lake, &["backup/secret", "orders", "secret"]);
        client.plant_objects(["", "orders/", "orders_$folder$", "empty/", "empty/_delta_log/"], "");
        client.plant_objects(["/stray", "../stray", "bell\u{7f}/stray"], "x");
        client.mock().intercept(|request| {
            let is_secret =
                request.query.get("prefix").is_some_and(|prefix| prefix.starts_with("lake/secret/"));
            is_secret.then(|| refusal(403, "AccessDenied"))
        });
        let rows = client.sql(&format!("SELECT * FROM (SYNC SCHEMA default FROM '{lake}' DRY RUN)"));
        assert_eq!(statuses(&rows[..3], &lake), ["SKIPPED "; 3]);
        assert_mentions(&rows[0]["message"], "no path can name");
        assert_eq!(
            statuses(&rows[3..], &lake),
            ["NAME CLASH /backup/secret", "WOULD REGISTER /orders", "FAILED /secret"]
        );
        assert_mentions(client.error(&format!("SYNC SCHEMA default FROM '{lake}/secret'")), "Cannot list");
    }
}

#[test]
fn a_sync_takes_the_grants_of_each_external_location_and_uses_its_credential() {
    let mut client = Client::mocked("s3");
    let profile = |name| format!("[{name}]\naws_access_key_id = {name}-id\naws_secret_access_key = b\n");
    disk::write(&client.folder.path().join(".aws/credentials"), profile("lake") + &profile("hr"));
    client.plant_tables("s3://first", &["orders", "hr/pay"]);
    client.route("lake", "s3://first", "profile 'lake'");
    client.route("hr", "s3://first/hr", "profile 'hr'");
    client.sql("GRANT USE CATALOG, USE SCHEMA, CREATE TABLE ON CATALOG main TO ann");
    let sync = "SYNC SCHEMA default FROM 's3://first'";
    for location in ["lake", "hr"] {
        for privilege in ["READ FILES", "WRITE FILES"] {
            let right = format!("{privilege} ON EXTERNAL LOCATION {location}");
            client.refuses_ann(sync, &format!("lacks {}", right.replace(" ON ", " on ")));
            client.sql(&format!("GRANT {right} TO ann"));
        }
    }
    let rows = client.as_ann(|client| client.sql(sync));
    assert_eq!(statuses(&rows, "s3://first"), ["REGISTERED /hr/pay", "REGISTERED /orders"]);
    for request in client.mock().take_requests() {
        let key =
            request.query.get("prefix").map_or(request.path.trim_start_matches("first/"), String::as_str);
        let id = if key.starts_with("hr/") { "=hr-id/" } else { "=lake-id/" };
        assert_mentions(request.header("authorization"), id);
    }
}

#[test]
fn a_table_whose_store_does_not_answer_keeps_no_other_from_moving() {
    let (client, lake) = (Client::mocked("s3"), format!("s3://{LAKE}"));
    client.plant_tables(&lake, &["a", "b", "c", "d", "e", "f"]);
    client
        .sql(&format!("CREATE SCHEMA s MANAGED LOCATION 's3://first/managed'; SYNC SCHEMA s FROM '{lake}'"));
    client.mock().stall(|request| request.copy_source().is_some_and(|file| file.contains("lake/a/p=")));
    let mut mover = client.command().args(["-c", "ALTER SCHEMA s SET MANAGED"]).spawn().unwrap();
    let moved = || client.sql("SELECT * FROM (SHOW MOVES) WHERE phase = 'DONE'").len();
    let others_moved = (0..200).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        moved() == 5
    });
    mover.kill().unwrap();
    mover.wait().unwrap();
    assert!(others_moved);

    client.mock().stall(|_| false);
    let rows = client.sql("ALTER SCHEMA s SET MANAGED");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["table_name"])), ["main.s.a"]);
    assert_eq!(client.ids("s.a"), [1, 2]);
}
