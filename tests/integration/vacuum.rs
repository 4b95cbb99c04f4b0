//! `VACUUM` deletes what nothing reads any more, and nothing else.

use lakeshift::ErrorClass;
use serde_json::json;
use url::Url;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, Session, amend, assert_mentions, commit_time, disk, remove};

const OVERWRITE: &str = "INSERT OVERWRITE t VALUES (9, 'z')";

fn hours_ago(hours: u64) -> u64 {
    chrono::Utc::now().timestamp_millis().unsigned_abs() - hours * 3_600_000
}

/// A file that no log names, from 2024.
pub fn litter(path: &std::path::Path) {
    disk::write(path, "litter");
    disk::set_time(path, commit_time(0));
}

impl Session {
    /// Returns the number of files that went.
    #[track_caller]
    pub fn vacuum_all(&self, table: &str) -> String {
        self.allow_short_retention();
        self.cells(&format!("VACUUM {table} RETAIN 0 HOURS"), "num_deleted_files")
    }
}

#[test]
fn a_shallow_clone_reads_every_row_after_its_source_is_overwritten_and_vacuumed() {
    for target in ["c", "delta.`$DIR/c`"] {
        let sandbox = Sandbox::new();
        samples::with_vector(&sandbox, "t");
        sandbox.run(&format!("CREATE TABLE {target} SHALLOW CLONE t"));
        sandbox.run("INSERT INTO t VALUES (8, 'y')");
        sandbox.run(OVERWRITE);
        assert_eq!(sandbox.vacuum_all("t"), "1");
        sandbox.assert_rows(target, ROWS);
        sandbox.assert_rows("t", &["9|z"]);
    }
}

#[test]
fn a_clone_at_depth_keeps_files_and_vectors_of_each_table_above_it_until_it_lets_go() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "t");
    for (clone, source, id) in [("c1", "t", 1), ("c2", "c1", 2)] {
        sandbox.run(&format!("CREATE TABLE {clone} SHALLOW CLONE {source}"));
        sandbox.run(&format!("UPDATE {clone} SET name = '{clone}' WHERE id = {id}"));
    }
    sandbox.run("CREATE TABLE c3 SHALLOW CLONE c2");
    let above = ["c2", "c1", "t"];
    above.iter().for_each(|table| sandbox.run(&format!("TRUNCATE TABLE {table}")));
    // The vectors of c1 and of t have been superseded.
    assert_eq!(above.map(|table| sandbox.vacuum_all(table)), ["0", "1", "1"]);
    sandbox.assert_rows("c3", &["1|c1", "2|c2", "3|c"]);

    sandbox.run("OPTIMIZE c3");
    sandbox.vacuum_all("c3");
    assert_eq!(above.map(|table| sandbox.vacuum_all(table)), ["2", "1", "1"]);
    sandbox.assert_rows("c3", &["1|c1", "2|c2", "3|c"]);
}

#[test]
fn a_clone_keeps_its_files_after_it_is_converted_renamed_or_dropped() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t LOCATION '$DIR/c'");
    sandbox.run(OVERWRITE);
    for statement in
        ["ALTER TABLE c SET MANAGED", "ALTER TABLE c RENAME TO d", "DROP TABLE d", "UNDROP TABLE d"]
    {
        sandbox.run(statement);
        assert_eq!(sandbox.vacuum_all("t"), "0", "after {statement}");
    }
    sandbox.assert_rows("d", ROWS);
}

#[test]
fn another_engines_shallow_clone_is_safe_once_it_is_registered() {
    let sandbox = Sandbox::new();
    let source = samples::plain(&sandbox, "t");
    let add = json!({ "add": disk::action(&source.root, 0, "add") });
    let path = format!("file:{}", source.root.join("a.parquet").display());
    HandMade::at(sandbox.path("c")).commit([amend(&add, json!({ "path": path }))]);
    sandbox.register("c");
    sandbox.run(OVERWRITE);
    assert_eq!(sandbox.vacuum_all("t"), "1");
    sandbox.assert_rows("c", &ROWS[..2]);
}

#[test]
fn a_clone_that_was_planned_before_a_vacuum_is_whole_or_fails() {
    for kind in ["SHALLOW", "DEEP"] {
        let sandbox = Sandbox::new();
        samples::plain(&sandbox, "t");
        let planned = sandbox.plan(&format!("CREATE TABLE c {kind} CLONE t VERSION AS OF 1"));
        sandbox.run(OVERWRITE);
        assert_eq!(sandbox.vacuum_all("t"), "2");
        assert_eq!(planned().unwrap_err().class(), ErrorClass::FileNotFound);
        sandbox.fails("SELECT * FROM c", ErrorClass::TableNotFound);
    }
}

#[test]
fn a_vacuum_that_was_planned_before_a_clone_or_a_restore_spares_their_files() {
    for (rival, reader) in
        [("CREATE TABLE c SHALLOW CLONE t VERSION AS OF 1", "c"), ("RESTORE t VERSION AS OF 1", "t")]
    {
        let sandbox = Sandbox::new();
        samples::plain(&sandbox, "t");
        sandbox.run(OVERWRITE);
        sandbox.allow_short_retention();
        let planned = sandbox.plan("VACUUM t RETAIN 0 HOURS");
        sandbox.run(rival);
        planned().unwrap();
        sandbox.assert_rows(reader, ROWS);
    }
}

#[test]
fn a_file_that_a_writer_has_yet_to_commit_stays() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    let add = table.file("pending.parquet", json!([[4, "d"]]));
    disk::set_time(&table.root.join("pending.parquet"), hours_ago(1));
    litter(&table.root.join("abandoned.parquet"));
    sandbox.run("VACUUM t");
    assert_eq!(disk::data_files(&table.root), ["a.parquet", "b.parquet", "pending.parquet"]);
    table.commit([add]);
    sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
}

#[test]
fn a_long_retain_keeps_a_file_whose_tombstone_a_checkpoint_has_dropped() {
    for log_is_cleaned in [false, true] {
        let sandbox = Sandbox::new();
        let mut table = HandMade::at(sandbox.path("t"))
            .property("delta.deletedFileRetentionDuration", "interval 1 hour")
            .property("delta.checkpointInterval", "2");
        let add = table.append("old.parquet", json!([[1, "a"]]));
        table.commit([amend(&remove(&add), json!({ "deletionTimestamp": hours_ago(48) }))]);
        sandbox.register("t");
        sandbox.run("INSERT INTO t VALUES (2, 'b')");
        if log_is_cleaned {
            table.clean_log_before(2);
        }
        assert_eq!(sandbox.cells("VACUUM t RETAIN 72 HOURS", "num_deleted_files"), "0");
        assert_eq!(sandbox.cells("VACUUM t", "num_deleted_files"), "1");
        sandbox.assert_rows("t", &["2|b"]);
    }
}

#[test]
fn a_dry_run_changes_nothing_and_lists_what_then_goes() {
    let sandbox = Sandbox::new();
    let table = samples::with_change_data(&sandbox, "t");
    let before = disk::contents(&table.root);
    let expired =
        ["_change_data/cdc.parquet", "a.parquet"].map(|name| table.root.join(name).display().to_string());
    assert_eq!(sandbox.rows("VACUUM t DRY RUN"), expired);
    assert!(disk::contents(&table.root) == before);
    sandbox.run("VACUUM t");
    assert_eq!(disk::data_files(&table.root), ["b.parquet"]);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn an_old_file_and_its_old_vector_stay_while_a_version_within_the_retention_reads_them() {
    let sandbox = Sandbox::new();
    let table = samples::with_vector(&sandbox, "t");
    disk::data_files(&table.root)
        .iter()
        .for_each(|name| disk::set_time(&table.root.join(name), commit_time(0)));
    sandbox.run("DELETE FROM t WHERE id = 1");
    sandbox.run(OVERWRITE);
    assert_eq!(sandbox.cells("VACUUM t", "num_deleted_files"), "0");
    sandbox.assert_rows_at("t", 1, ROWS);
}

#[test]
fn hidden_files_and_folders_and_tables_inside_the_table_stay() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let kept = [
        "_checkpoints/offsets/0",
        ".hidden/a.parquet",
        "_SUCCESS",
        ".a.parquet.crc",
        "metadata/v1.json",
        "x/_y/z",
        "_checkpoint_job=a/offsets/0",
        "catalog.db",
        "catalog.db-wal",
        "lakeshift-warehouse/catalog.db",
        "lakeshift-warehouse/managed/being-made/a.parquet",
    ];
    let gone = ["_change_data/a.parquet", "plain/a.parquet", "notes.txt"];
    kept.iter().chain(&gone).for_each(|name| litter(&table.root.join(name)));
    HandMade::at(table.root.join("inner")).append("a.parquet", json!([[7, "g"]]));
    assert_eq!(sandbox.vacuum_all("t"), "3");
    assert!(kept.iter().chain(&["inner/a.parquet"]).all(|name| table.root.join(name).exists()));
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_hidden_folder_is_entered_only_if_it_is_a_partitions() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t PARTITIONED BY (_p) LOCATION '$DIR/t' AS SELECT 1 AS id, 'a' AS _p");
    ["t/_p=b/a.parquet", "t/_q=b/a.parquet"].iter().for_each(|name| litter(&sandbox.path(name)));
    assert_eq!(sandbox.rows("VACUUM t DRY RUN"), [sandbox.path("t/_p=b/a.parquet").display().to_string()]);
}

#[test]
fn a_live_file_stays_however_the_log_spells_its_path() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("my t"));
    let root = Url::from_directory_path(&table.root).unwrap();
    let files = [
        ("1.parquet", format!("{root}1.parquet")),
        ("2.parquet", format!("file:{}2.parquet", root.path())),
        ("3.parquet", format!("{}3.parquet", root.path())),
        ("é+4.parquet", "é%2B4.parquet".to_owned()),
        ("p=a%3Ab/5.parquet", "p=a%253Ab/5.parquet".to_owned()),
        ("6.parquet", "./6.parquet".to_owned()),
    ];
    for (name, path) in &files {
        table.commit([amend(&table.file(name, json!([[1, "a"]])), json!({ "path": path }))]);
    }
    assert_eq!(sandbox.vacuum_all("delta.`$DIR/my t`"), "0");
    sandbox.assert_rows("delta.`$DIR/my t`", &["1|a"; 6]);
}

#[test]
fn a_removed_file_outside_the_root_stays() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    let add = HandMade::at(sandbox.path("t2")).file("a.parquet", json!([[7, "g"]]));
    for path in [sandbox.path("t2/a.parquet").to_str().unwrap(), "../t2/a.parquet"] {
        let add = amend(&add, json!({ "path": path }));
        table.commit([add.clone()]);
        table.commit([remove(&add)]);
    }
    assert_eq!(sandbox.vacuum_all("t"), "0");
    assert!(sandbox.path("t2/a.parquet").exists());
}

#[cfg(unix)]
#[test]
fn nothing_behind_a_link_is_deleted() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    litter(&sandbox.path("outside/a.parquet"));
    std::os::unix::fs::symlink(sandbox.path("outside"), table.root.join("folder")).unwrap();
    std::os::unix::fs::symlink(sandbox.path("outside/a.parquet"), table.root.join("link.parquet")).unwrap();
    sandbox.vacuum_all("t");
    assert_eq!(disk::data_files(&sandbox.path("outside")), ["a.parquet"]);
    sandbox.assert_rows("t", ROWS);
}

#[cfg(unix)]
#[test]
fn a_file_that_is_read_through_links_stays_and_so_does_each_link() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"));
    let adds = [(1, "a"), (2, "b"), (3, "c")]
        .map(|row| table.file(&format!("real/{}.parquet", row.0), json!([row])));
    for (link, target) in [
        ("t/folder", "real"),
        ("t/2.parquet", "hop.parquet"),
        ("t/hop.parquet", "real/2.parquet"),
        ("alias", "t"),
    ] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    let paths = [json!("folder/1.parquet"), json!("2.parquet"), json!(sandbox.path("alias/real/3.parquet"))];
    table.commit(
        adds.iter().zip(paths).map(|(add, path)| amend(add, json!({ "path": path }))).collect::<Vec<_>>(),
    );
    sandbox.register("t");
    assert_eq!(sandbox.vacuum_all("t"), "0");
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_clone_that_another_engines_vacuum_broke_names_the_source_and_a_remedy_that_works() {
    for lost in 0..2 {
        let sandbox = Sandbox::new();
        let table = samples::with_vector(&sandbox, "t");
        sandbox.run("CREATE TABLE c SHALLOW CLONE t");
        let file = table.root.join(&disk::data_files(&table.root)[lost]);
        sandbox.run(OVERWRITE);
        std::fs::remove_file(&file).unwrap();
        for statement in
            ["SELECT * FROM c", "UPDATE c SET id = 0", "OPTIMIZE c", "CREATE TABLE d DEEP CLONE c"]
        {
            let error = sandbox.fails(statement, ErrorClass::FileNotFound);
            for part in [file.to_str().unwrap(), "shallow clone", "VACUUM", "CREATE OR REPLACE TABLE"] {
                assert_mentions(&error, part);
            }
        }
        sandbox.run("CREATE OR REPLACE TABLE c SHALLOW CLONE t");
        sandbox.assert_rows("c", &["9|z"]);
    }
}
