//! The many ways in which a log can spell the name of a file.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use serde_json::json;
use url::Url;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, amend, block_on, column, disk, sorted};

/// Reads, clones and converts `t`, and then hides its old folder from the tables that must not need it.
fn assert_reads_clones_and_moves(sandbox: &Sandbox, rows: &[&str]) {
    let old = sandbox.location("t");
    sandbox.assert_rows("t", rows);
    sandbox.run("CREATE TABLE shallow SHALLOW CLONE t");
    sandbox.run("CREATE TABLE deep DEEP CLONE t");
    sandbox.run("CREATE TABLE deep_of_shallow DEEP CLONE shallow");
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.assert_rows("shallow", rows);
    disk::without(&old, || ["t", "deep", "deep_of_shallow"].map(|table| sandbox.assert_rows(table, rows)));
    let managed = sandbox.location("t");
    sandbox.run("ALTER TABLE t UNSET MANAGED");
    disk::without(&managed, || sandbox.assert_rows("t", rows));
}

/// The table `t`, whose one file is `name` on disk and `spelling` in the log.
fn spelled(sandbox: &Sandbox, name: &str, spelling: &str) -> HandMade {
    let mut table = HandMade::at(sandbox.path("t"));
    let add = table.file(name, json!([[1, "a"], [2, "b"], [3, "c"]]));
    table.commit([amend(&add, json!({ "path": spelling }))]);
    sandbox.register("t");
    table
}

#[test]
fn a_path_with_raw_non_ascii_characters_is_read_cloned_and_moved() {
    let sandbox = Sandbox::new();
    spelled(&sandbox, "città/é+日本.parquet", "città/é%2B日本.parquet");
    assert_reads_clones_and_moves(&sandbox, ROWS);
}

#[test]
fn an_absolute_path_without_a_scheme_is_read_cloned_and_moved() {
    let sandbox = Sandbox::new();
    spelled(&sandbox, "a.parquet", sandbox.path("t/a.parquet").to_str().unwrap());
    assert_reads_clones_and_moves(&sandbox, ROWS);
}

#[test]
fn a_url_with_one_slash_as_hadoop_writes_it_is_read_cloned_and_moved() {
    let sandbox = Sandbox::new();
    spelled(&sandbox, "a.parquet", &format!("file:{}", sandbox.path("t/a.parquet").display()));
    assert_reads_clones_and_moves(&sandbox, ROWS);
}

#[test]
fn an_absolute_deletion_vector_inside_the_root_follows_the_table() {
    let sandbox = Sandbox::new();
    let mut table = samples::with_vector(&sandbox, "t");
    let add = table.append("b.parquet", json!([[5, "e"], [6, "f"]]));
    table.delete_rows(&add, table.absolute_vector("my vectors/one.bin", &[0]));
    assert_reads_clones_and_moves(&sandbox, &[ROWS, &["6|f"]].concat());
}

#[test]
fn a_remove_repeats_the_spelling_of_its_add() {
    for statement in ["INSERT OVERWRITE t SELECT * FROM other", "REPLACE TABLE t CLONE other"] {
        let sandbox = Sandbox::new();
        let table = spelled(&sandbox, "é+1.parquet", "é%2B1.parquet");
        samples::plain(&sandbox, "other");
        sandbox.run(statement);
        assert_eq!(disk::action(&table.root, 1, "remove")["path"], "é%2B1.parquet");
        sandbox.assert_rows("t", ROWS);
    }
}

#[test]
fn partition_values_and_a_root_that_need_escaping_give_the_same_rows_and_folders() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("my tables/t"))
        .columns([column("id", "long"), column("part", "string")])
        .partitioned_by(&["part"]);
    // Each value with its folder, as Hive escapes it.
    let partitions = [("a+b", "a+b"), ("10:30", "10%3A30"), ("50%", "50%25"), ("x y", "x y")];
    let files = partitions.map(|(_, folder)| format!("part={folder}/a.parquet"));
    for (id, (file, (value, _))) in files.iter().zip(partitions).enumerate() {
        table.commit([amend(
            &table.file(file, json!([[id]])),
            json!({ "partitionValues": { "part": value } }),
        )]);
    }
    sandbox.run("CREATE TABLE t USING DELTA LOCATION '$DIR/my tables/t'");
    let rows = ["0|a+b", "1|10:30", "2|50%", "3|x y"];
    assert_reads_clones_and_moves(&sandbox, &rows);
    assert_eq!(sandbox.rows("SELECT id FROM shallow WHERE part = '50%'"), ["2"]);

    sandbox.run("CREATE TABLE spaced CLONE t LOCATION '$DIR/my clones/c'");
    assert_eq!(disk::data_files(&sandbox.path("my clones/c")), sorted(files));
    sandbox.run("INSERT INTO spaced SELECT * FROM t");
    sandbox.assert_rows("spaced", &[rows, rows].concat());
    let everything = disk::contents(&sandbox.path(""));
    assert_eq!(everything.keys().find(|name| name.starts_with("my%20") || name.contains("x%2520y")), None);
}

#[test]
fn a_shallow_clone_escapes_the_path_of_a_deletion_vector_exactly_once() {
    let sandbox = Sandbox::new();
    let source = samples::with_vector(&sandbox, "t").root;
    sandbox.run("CREATE TABLE odd DEEP CLONE t LOCATION '$DIR/a b%c'");
    sandbox.run("CREATE TABLE first SHALLOW CLONE odd");
    sandbox.run("CREATE TABLE second SHALLOW CLONE first");
    let url = format!(
        "file:{}a%20b%25c/{}",
        Url::from_directory_path(sandbox.path("")).unwrap().path(),
        disk::data_files(&source)[1]
    );
    for clone in ["first", "second"] {
        let vector = &disk::action(&sandbox.location(clone), 0, "add")["deletionVector"];
        assert_eq!((&vector["storageType"], &vector["pathOrInlineDv"]), (&json!("p"), &json!(url)));
        sandbox.assert_rows(clone, ROWS);
    }
}

#[test]
fn outside_files_with_the_same_name_do_not_collide_in_a_deep_clone() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"));
    table.append("a.parquet", json!([[1, "a"]]));
    for (folder, rows) in [("east", json!([[2, "b"]])), ("west", json!([[3, "c"]]))] {
        let add = HandMade::at(sandbox.path(folder)).file("a.parquet", rows);
        let url = Url::from_file_path(sandbox.path(folder).join("a.parquet")).unwrap();
        table.commit([amend(&add, json!({ "path": url.as_str() }))]);
    }
    sandbox.register("t");
    assert_reads_clones_and_moves(&sandbox, ROWS);
    disk::without(&sandbox.path("east"), || sandbox.assert_rows("deep", ROWS));
}

#[test]
fn a_file_in_another_bucket_is_read_from_that_bucket() {
    let sandbox = Sandbox::new();
    let (home, away) = (Arc::new(InMemory::new()), Arc::new(InMemory::new()));
    let mut table = HandMade::at(sandbox.path("t"));
    table.append("a.parquet", json!([[1, "a"], [2, "b"]]));
    table.commit([amend(
        &table.file("b.parquet", json!([[3, "c"]])),
        json!({ "path": "s3://away/t/b.parquet" }),
    )]);
    let upload = |store: &InMemory| {
        for (name, content) in disk::contents(&table.root) {
            block_on(store.put(&format!("t/{name}").into(), content.into())).unwrap();
        }
    };
    upload(&away);
    // A reader that ignored the bucket would find this one.
    table.file("b.parquet", json!([[9, "z"]]));
    upload(&home);

    let session =
        sandbox.connect(|builder| builder.object_store("s3://home", home).object_store("s3://away", away));
    session.run("CREATE SCHEMA here MANAGED LOCATION '$DIR/here'");
    session.run("USE here");
    session.run("CREATE TABLE t USING DELTA LOCATION 's3://home/t'");
    session.run("CREATE TABLE shallow SHALLOW CLONE t");
    session.run("CREATE TABLE deep DEEP CLONE t");
    for statement in ["SELECT 1", "ALTER TABLE t SET MANAGED", "ALTER TABLE t UNSET MANAGED"] {
        session.run(statement);
        assert_eq!(session.rows("SELECT * FROM t ORDER BY id"), ROWS, "after {statement}");
    }
    assert_eq!(session.rows("SELECT * FROM shallow ORDER BY id"), ROWS);
    session.assert_rows("deep", ROWS);
}

#[cfg(unix)]
#[test]
fn a_symbolic_link_does_not_give_a_table_a_second_name() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(samples::plain(&sandbox, "t").root, sandbox.path("link")).unwrap();
    for statement in
        ["CREATE TABLE u USING DELTA LOCATION '$DIR/link'", "CREATE TABLE c CLONE t LOCATION '$DIR/link/c'"]
    {
        sandbox.fails(statement, lakeshift::ErrorClass::LocationOverlap);
    }
}
