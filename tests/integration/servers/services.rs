//! Whole statements among the habits of the real services, on a mock. The core's tests have each habit by itself.

use serde_json::json;

use super::Client;
use super::mock_store::Object;
use crate::fixture::assert_mentions;

impl Client {
    /// The first location as the mock names it.
    fn folder(&self) -> &str {
        self.first.split_once("://").unwrap().1
    }

    fn plant(&self, name: &str, content: &'static str) {
        self.mock()
            .objects(|objects| objects.put(&format!("{}/{name}", self.folder()), Object::new(content)));
    }

    /// The one data file of a partition.
    fn file_in(&self, partition: &str) -> String {
        let folder = format!("{}/p={partition}", self.folder());
        let [name] = self.mock().keys(&folder).try_into().unwrap();
        format!("{folder}/{name}")
    }

    fn set_archived(&self, file: &str, is_archived: bool) {
        self.mock().objects(|objects| objects.get(file).is_archived = is_archived);
    }

    /// Version 1 has the row 1 in the partition `old`, and the newest version only the row 2, in `new`.
    fn create_with_history(&self) {
        self.sql(&format!(
            "CREATE SCHEMA s MANAGED LOCATION '{}'; CREATE TABLE s.t (id BIGINT, p STRING) PARTITIONED BY (p) LOCATION '{}';
             INSERT INTO s.t VALUES (1, 'old'); INSERT OVERWRITE s.t VALUES (2, 'new')",
            self.second, self.first
        ));
    }
}

const VACUUM_ALL: &str = "SET lakeshift.vacuum.retention_check = false; VACUUM s.t RETAIN 0 HOURS";

#[test]
fn an_archived_live_file_is_named_by_each_statement_and_by_its_dry_run() {
    for scheme in ["s3", "az"] {
        let client = Client::mocked(scheme);
        client.create_with_history();
        let file = client.file_in("new");
        client.set_archived(&file, true);
        let cause = format!("[DELTA_FILE_ARCHIVED] The file {scheme}://{file} is archived");
        assert_mentions(client.error("SELECT * FROM s.t"), &cause);
        for sql in [
            "CREATE TABLE s.c CLONE s.t",
            "CREATE TABLE s.r CLONE s.t WITH HISTORY",
            "ALTER TABLE s.t SET MANAGED",
        ] {
            assert_mentions(&client.sql(&format!("SELECT * FROM ({sql} DRY RUN)"))[0]["blockers"], &cause);
            assert_mentions(client.error(sql), &cause);
        }
        client.set_archived(&file, false);
        client.sql("ALTER TABLE s.t SET MANAGED");
        assert_eq!(client.ids("s.t"), [2]);
    }
}

#[test]
fn a_move_leaves_behind_an_archived_file_that_only_history_needs_and_upkeep_keeps_it() {
    let client = Client::mocked("s3");
    client.create_with_history();
    let file = client.file_in("old");
    client.set_archived(&file, true);
    for sql in ["ALTER TABLE s.t SET MANAGED DRY RUN", "ALTER TABLE s.t SET MANAGED"] {
        assert_mentions(&client.sql(sql)[0]["message"], &format!("cannot be read: s3://{file}."));
    }
    assert_eq!(client.ids("s.t"), [2]);
    // Whether or not it has been restored meanwhile.
    for is_archived in [true, false] {
        client.set_archived(&file, is_archived);
        client.maintain_after_windows();
        assert_eq!(client.file_in("old"), file);
    }
    assert_eq!(client.mock().keys(&format!("{}/p=new", client.folder())), [""; 0]);
}

#[test]
fn a_replica_gets_an_archived_file_of_its_history_once_that_is_restored() {
    let client = Client::mocked("s3");
    client.create_with_history();
    let (file, refresh) = (client.file_in("old"), "CREATE OR REPLACE TABLE s.r CLONE s.t WITH HISTORY");
    for (is_archived, missing) in [(true, json!("1")), (true, json!("1")), (false, json!(null))] {
        client.set_archived(&file, is_archived);
        assert_eq!(client.sql(refresh)[0]["missing_versions"], missing);
    }
    assert_eq!(client.ids("s.r VERSION AS OF 1"), [1]);
}

#[test]
fn markers_and_keys_that_are_no_paths_give_vacuum_nothing_to_do() {
    for scheme in ["s3", "gs"] {
        let client = Client::mocked(scheme);
        client.create_with_history();
        let strays =
            [("", ""), ("_delta_log/", ""), ("p=old/", ""), ("p=old_$folder$", ""), ("p=new//stray", "x")];
        strays.iter().for_each(|(name, content)| client.plant(name, content));
        // A store gives a file's time in whole seconds.
        std::thread::sleep(std::time::Duration::from_secs(1));
        for _ in 0..2 {
            client.sql(VACUUM_ALL);
            assert_eq!(client.sql("DESCRIBE HISTORY s.t").len(), 5);
        }
        client.sql("ALTER TABLE s.t SET MANAGED");
        assert_eq!(client.ids("s.t"), [2]);
    }
}

#[test]
fn a_parquet_folder_with_a_key_that_is_no_path_is_refused() {
    let client = Client::mocked("s3");
    client.sql(&format!("COPY (SELECT 1 AS id) TO '{}/a.parquet'", client.first));
    client.plant("day//b.parquet", "rows");
    assert_mentions(
        client.error(&format!("CREATE TABLE c CLONE parquet.`{}`", client.first)),
        "day//b.parquet",
    );
}

#[test]
fn vacuum_removes_the_folders_that_it_empties_on_adls() {
    let client = Client::mocked("az");
    client.mock().objects(|objects| objects.has_real_folders = true);
    client.create_with_history();
    std::thread::sleep(std::time::Duration::from_secs(1));
    client.sql(VACUUM_ALL);
    let keys = client.mock().keys(client.folder());
    assert!(keys.contains(&"p=new".into()) && keys.iter().all(|key| !key.starts_with("p=old")), "{keys:?}");
    assert_eq!(client.ids("s.t"), [2]);
}

#[test]
fn a_flipped_bit_in_a_download_does_not_survive_a_conversion() {
    let client = Client::mocked("s3");
    client.sql(&format!("CREATE SCHEMA s MANAGED LOCATION '{}/managed'", client.local));
    client.sql(&format!(
        "CREATE TABLE s.t PARTITIONED BY (p) LOCATION '{}' AS SELECT 1 AS id, 'a' AS p",
        client.first
    ));
    let (data, commit) = (client.file_in("a"), format!("{}/_delta_log/{:020}.json", client.folder(), 0));
    let original = client.mock().objects(|objects| {
        objects.get(&data).bad_downloads = 1;
        [&data, &commit].map(|file| objects.get(file).bytes.clone())
    });
    let moved = client.sql("ALTER TABLE s.t SET MANAGED").remove(0);
    let copies = crate::fixture::disk::contents(moved["location"].as_str().unwrap().as_ref());
    assert_eq!([&data, &commit].map(|file| copies[&file[client.folder().len() + 1..]].clone()), original);
    assert_eq!(client.mock().objects(|objects| objects.get(&data).bad_downloads), 0);
}
