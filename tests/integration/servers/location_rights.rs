//! Nobody uses an external location's credential without a grant.

use super::Client;
use crate::fixture::disk;

/// The location `lake` has the table `secret`, the table at `unnamed`, and plain files in `files`. `ann` may make tables.
fn lake() -> Client {
    let client = Client::mocked("s3");
    disk::write(
        &client.folder.path().join(".aws/credentials"),
        "[lake]\naws_access_key_id = a\naws_secret_access_key = b",
    );
    client.route("lake", "s3://first", "profile 'lake'");
    client.sql(
        "CREATE TABLE secret LOCATION 's3://first/secret' AS SELECT 1 AS id;
         CREATE TABLE delta.`s3://first/unnamed` AS SELECT 2 AS id; COPY (SELECT 3 AS id) TO 's3://first/files/a.parquet';
         GRANT USE CATALOG, USE SCHEMA, CREATE TABLE, CREATE SCHEMA ON CATALOG main TO ann",
    );
    client
}

impl Client {
    pub(super) fn as_ann<T>(&mut self, work: impl FnOnce(&Self) -> T) -> T {
        self.flags = vec!["--user=ann".into()];
        let outcome = work(self);
        self.flags.clear();
        outcome
    }

    /// It also checks that no request had the credential.
    #[track_caller]
    pub(super) fn refuses_ann(&mut self, sql: &str, lacking: &str) {
        self.mock().take_requests();
        let message = self.as_ann(|client| client.error(sql));
        assert!(message.contains("PERMISSION") && message.contains(lacking), "{sql}: {message}");
        assert_eq!(
            Vec::from_iter(self.mock().take_requests().iter().map(|request| &request.path)),
            [""; 0],
            "{sql}"
        );
    }
}

#[test]
fn a_path_takes_read_files_and_a_change_there_write_files_too() {
    let mut client = lake();
    let reads = [
        "SELECT * FROM delta.`s3://first/unnamed`",
        "DESCRIBE HISTORY delta.`s3a://first/unnamed/`",
        "CREATE TABLE a CLONE delta.`s3://first/unnamed`",
        "CREATE TABLE b SHALLOW CLONE parquet.`s3://first/files`",
        "CREATE EXTERNAL TABLE c STORED AS PARQUET LOCATION 's3://first/files/'; SELECT * FROM c",
    ];
    let changes = [
        "INSERT INTO delta.`s3://first/unnamed` VALUES (4)",
        "CREATE TABLE d LOCATION 's3://first/d' AS SELECT 1 AS id",
        "CREATE TABLE e USING DELTA LOCATION 's3://first/unnamed'",
        "CREATE SCHEMA f MANAGED LOCATION 's3://first/f'; CREATE TABLE f.t AS SELECT 1 AS id",
        "COPY (SELECT 1) TO 's3://first/g.csv'",
        "CONVERT TO DELTA parquet.`s3://first/files`",
    ];
    for (statements, privilege) in [(&reads[..], "READ FILES"), (&changes, "WRITE FILES")] {
        statements
            .iter()
            .for_each(|sql| client.refuses_ann(sql, &format!("lacks {privilege} on EXTERNAL LOCATION lake")));
        client.sql(&format!("GRANT {privilege} ON EXTERNAL LOCATION lake TO ann"));
        statements.iter().for_each(|sql| _ = client.as_ann(|client| client.sql(sql)));
    }
    client.refuses_ann("SELECT * FROM delta.`s3://first/secret`", "lacks SELECT");
}

#[test]
fn a_right_on_a_table_or_on_a_view_of_it_is_enough_for_that_tables_files() {
    let mut client = lake();
    client.sql("CREATE VIEW shown AS SELECT * FROM secret; GRANT SELECT ON VIEW shown TO ann");
    assert_eq!(client.as_ann(|client| client.ids("shown")), [1]);
    client.refuses_ann("SELECT * FROM secret", "lacks SELECT");

    client.sql("GRANT SELECT, MODIFY ON secret TO ann; ALTER TABLE secret OWNER TO ann");
    client
        .sql("CREATE SCHEMA s MANAGED LOCATION 's3://first/managed'; ALTER TABLE secret RENAME TO s.secret");
    client.as_ann(|client| {
        client.sql("INSERT INTO s.secret VALUES (5); CREATE TABLE s.deep CLONE s.secret; ALTER TABLE s.secret SET MANAGED");
        client.sql("CREATE TABLE linked SHALLOW CLONE s.secret");
        assert_eq!(["s.secret", "s.deep", "linked"].map(|table| client.ids(table)), [[1, 5]; 3]);
    });
}

#[test]
fn an_absolute_path_in_a_log_of_ones_own_takes_the_grant_too() {
    let mut client = lake();
    client.sql("CREATE TABLE delta.`model` SHALLOW CLONE delta.`s3://first/unnamed`");
    client.as_ann(|client| client.sql("CREATE TABLE own (id INT) LOCATION 'own'"));
    let add = disk::action(&client.folder.path().join("model"), 0, "add");
    disk::write(
        &disk::log_file(&client.folder.path().join("own"), 1, "json"),
        serde_json::json!({"add": add}).to_string(),
    );
    let statements = [
        "SELECT * FROM own",
        "CREATE VIEW IF NOT EXISTS v AS SELECT * FROM own; SELECT * FROM v",
        "CREATE TABLE a CLONE own",
        "CREATE TABLE b CLONE own WITH HISTORY",
        "ALTER TABLE own DETACH",
    ];
    statements.iter().for_each(|sql| client.refuses_ann(sql, "lacks READ FILES"));
    client.sql("GRANT READ FILES ON EXTERNAL LOCATION lake TO ann");
    assert_eq!(client.as_ann(|client| client.ids("own")), [2]);
}

#[test]
fn only_the_administrator_decides_which_credential_serves_what() {
    let mut client = lake();
    assert_eq!(client.as_ann(|client| client.sql("SHOW EXTERNAL LOCATIONS")).len(), 0);
    client.sql("ALTER EXTERNAL LOCATION lake OWNER TO ann");
    assert_eq!(client.as_ann(|client| client.sql("SHOW EXTERNAL LOCATIONS")).len(), 1);
    for sql in [
        "CREATE STORAGE CREDENTIAL mine OPTIONS (profile 'lake')",
        "SHOW STORAGE CREDENTIALS",
        "CREATE EXTERNAL LOCATION more URL 's3://second' WITH (STORAGE CREDENTIAL lake)",
        "ALTER EXTERNAL LOCATION lake SET STORAGE CREDENTIAL lake",
        "DROP EXTERNAL LOCATION lake FORCE",
    ] {
        client.refuses_ann(sql, "administrator");
    }
}
