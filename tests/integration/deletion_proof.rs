//! A file is deleted only when the log and the folder agree, and no name of it is needed.

use lakeshift::ErrorClass;
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{HandMade, Sandbox, amend, assert_mentions, disk};
use crate::vacuum::litter;

fn replace_in_commit(table: &HandMade, version: u64, from: &str, to: &str) {
    let file = disk::log_file(&table.root, version, "json");
    disk::write(&file, std::fs::read_to_string(&file).unwrap().replace(from, to));
}

#[cfg(unix)]
#[test]
fn a_folder_that_became_a_link_keeps_its_own_files_and_its_clones() {
    for by_path in [false, true] {
        let sandbox = Sandbox::new();
        let table = samples::plain(&sandbox, "t");
        sandbox.run("CREATE TABLE c SHALLOW CLONE t");
        std::fs::remove_dir_all(table.root.join("_lakeshift")).unwrap();
        sandbox.run("DELETE FROM t WHERE id = 3");
        litter(&table.root.join("litter.parquet"));
        std::fs::rename(&table.root, sandbox.path("bigger")).unwrap();
        std::os::unix::fs::symlink("bigger", &table.root).unwrap();
        assert_eq!(sandbox.vacuum_all(if by_path { "delta.`$DIR/t`" } else { "t" }), "1");
        assert_eq!(disk::data_files(&table.root), ["a.parquet", "b.parquet"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn vacuum_stays_out_of_a_folder_that_is_mounted_inside_the_table() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    litter(&table.root.join("sub/litter.parquet"));
    litter(&sandbox.path("other/deeper/live.parquet"));
    std::fs::create_dir(table.root.join("sub/mounted")).unwrap();
    let with_mount = |arguments: &[&str]| {
        let mut command = std::process::Command::new("unshare");
        command.args(["-rm", "sh", "-c", r#"mount --bind other t/sub/mounted && exec "$@""#, "sh"]);
        for (name, _) in sandbox.command().get_envs() {
            command.env_remove(name);
        }
        command.args(arguments).current_dir(sandbox.path("")).output().is_ok_and(|run| run.status.success())
    };
    if !with_mount(&["true"]) {
        return eprintln!("skipped: this system lets no process have mounts of its own");
    }
    assert!(with_mount(&[env!("CARGO_BIN_EXE_lakeshift"), "--warehouse", "warehouse", "-c", "VACUUM t"]));
    assert!(!table.root.join("sub/litter.parquet").exists());
    assert!(sandbox.path("other/deeper/live.parquet").exists());
}

#[test]
fn a_path_with_a_flipped_bit_stops_vacuum_and_fsck() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    litter(&table.root.join("litter.parquet"));
    replace_in_commit(&table, 1, "b.parquet", "c.parquet");
    let before = disk::contents(&table.root);
    for statement in ["VACUUM t", "VACUUM t DRY RUN"] {
        assert_mentions(sandbox.fails(statement, ErrorClass::FileNotFound), "t/c.parquet");
    }
    assert_mentions(sandbox.fails("FSCK REPAIR TABLE t", ErrorClass::DamagedLog), "t/b.parquet");
    assert!(disk::contents(&table.root) == before);
}

#[test]
fn fsck_takes_out_the_files_that_are_gone_and_vacuum_then_goes_on() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    litter(&table.root.join("litter.parquet"));
    std::fs::remove_file(table.root.join("b.parquet")).unwrap();
    assert_mentions(sandbox.error("VACUUM t"), "FSCK REPAIR TABLE");
    let lost = [format!("{}|true|NULL|false|false", table.root.join("b.parquet").display())];
    assert_eq!(sandbox.rows("FSCK REPAIR TABLE t DRY RUN"), lost);
    assert_eq!(sandbox.history("t", "operation"), ["WRITE", "WRITE"]);
    assert_eq!(sandbox.rows("FSCK REPAIR TABLE t"), lost);
    assert_eq!(sandbox.rows("FSCK REPAIR TABLE t"), [""; 0]);
    assert_eq!(sandbox.history("t", "operation"), ["WRITE", "WRITE", "FSCK"]);
    assert_eq!(sandbox.cells("VACUUM t", "num_deleted_files"), "1");
    sandbox.assert_rows("t", &ROWS[..2]);
}

#[test]
fn fsck_never_brings_back_the_rows_of_a_lost_deletion_vector() {
    let sandbox = Sandbox::new();
    let table = samples::with_vector(&sandbox, "t");
    let vector = disk::data_files(&table.root).into_iter().find(|name| name.ends_with(".bin")).unwrap();
    std::fs::remove_file(table.root.join(&vector)).unwrap();
    assert_mentions(sandbox.error("VACUUM t"), &vector);
    assert_eq!(
        sandbox.cells("FSCK REPAIR TABLE t", "dataFileMissing, deletionVectorFileMissing"),
        "false|true"
    );
    sandbox.assert_rows("t", &[]);
}

#[test]
fn a_log_that_disagrees_with_its_checksum_stops_vacuum() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let size: u64 = [0, 1]
        .map(|version| disk::action(&table.root, version, "add")["size"].as_u64().unwrap())
        .iter()
        .sum();
    let checksum = disk::log_file(&table.root, 1, "crc");
    disk::write(&checksum, json!({ "numFiles": 2, "tableSizeBytes": size }).to_string());
    sandbox.run("INSERT INTO t VALUES (4, 'd')");
    sandbox.run("VACUUM t");
    // An action with an unknown name is skipped, so its file looks like litter.
    replace_in_commit(&table, 1, "\"add\"", "\"ade\"");
    assert_mentions(sandbox.fails("VACUUM t", ErrorClass::DamagedLog), checksum.to_str().unwrap());
    assert!(table.root.join("b.parquet").exists());
}

#[test]
fn the_files_of_a_clone_stay_while_its_warehouse_is_somewhere_else() {
    let sandbox = Sandbox::new();
    let first = sandbox.other_warehouse("first");
    for statement in
        ["CREATE TABLE t AS SELECT 1 AS id", "CREATE TABLE c SHALLOW CLONE t", "TRUNCATE TABLE t"]
    {
        first.run(statement);
    }
    drop(first);
    std::fs::rename(sandbox.path("first"), sandbox.path("second")).unwrap();
    assert_eq!(sandbox.other_warehouse("second").vacuum_all("t"), "0");
    std::fs::rename(sandbox.path("second"), sandbox.path("first")).unwrap();
    assert_eq!(sandbox.other_warehouse("first").rows("SELECT * FROM c"), ["1"]);
}

/// A hard link is what a second mount shows: the same file under a path that no link resolves to.
#[test]
fn a_file_that_is_read_by_another_path_stays_and_a_mere_copy_of_it_does_not() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"));
    std::fs::create_dir(sandbox.path("mount")).unwrap();
    for (name, is_same) in [("same.parquet", true), ("copied.parquet", false)] {
        let (add, elsewhere) = (table.file(name, json!([[1, "a"]])), sandbox.path("mount").join(name));
        match is_same {
            true => std::fs::hard_link(table.root.join(name), &elsewhere).unwrap(),
            false => _ = std::fs::copy(table.root.join(name), &elsewhere).unwrap(),
        }
        table.commit([amend(&add, json!({ "path": elsewhere }))]);
    }
    let add = table.file("mounted.parquet", json!([[1, "a"]]));
    table.commit([amend(&add, json!({ "path": "dbfs:/mnt/t/mounted.parquet" }))]);
    assert_eq!(sandbox.vacuum_all("delta.`$DIR/t`"), "1");
    assert_eq!(disk::data_files(&table.root), ["mounted.parquet", "same.parquet"]);
}

#[test]
fn a_table_inside_another_leaves_the_outer_tables_files() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE delta.`$DIR/t` PARTITIONED BY (p) AS SELECT 1 AS id, 'a' AS p");
    HandMade::at(sandbox.path("t/p=b")).append("a.parquet", json!([[7, "g"]]));
    sandbox.run("INSERT INTO delta.`$DIR/t` VALUES (5, 'b')");
    litter(&sandbox.path("t/p=b/litter.parquet"));
    assert_eq!(sandbox.vacuum_all("delta.`$DIR/t/p=b`"), "1");
    sandbox.assert_rows("delta.`$DIR/t`", &["1|a", "5|b"]);
}

#[test]
fn a_catalog_inside_a_table_stays_whatever_its_name() {
    let sandbox = Sandbox::new();
    HandMade::at(sandbox.path("t")).append("a.parquet", json!([[7, "g"]]));
    let session =
        sandbox.connect(|builder| builder.catalog(sandbox.path("t/names.sqlite").to_str().unwrap()));
    assert_eq!([&session, &*sandbox].map(|session| session.vacuum_all("delta.`$DIR/t`")), ["0", "0"]);
}

#[test]
fn fsck_leaves_a_clone_whose_source_is_away() {
    let sandbox = Sandbox::new();
    let source = samples::plain(&sandbox, "t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    assert_mentions(disk::without(&source.root, || sandbox.error("FSCK REPAIR TABLE c")), "may only be away");
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn a_managed_location_is_compared_with_the_external_one_even_after_the_name_is_gone() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run("ALTER TABLE t SET MANAGED");
    let managed = sandbox.location("t");
    sandbox.run("ALTER TABLE t UNSET MANAGED");
    sandbox.run("DROP TABLE t");
    table.file("b.parquet", json!([[3, "x"]]));
    for _ in 0..2 {
        assert_mentions(&sandbox.maintain_after_windows()[0], "differs from its copy");
    }
    assert_eq!(disk::data_files(&managed), ["a.parquet", "b.parquet"]);
}

#[test]
fn a_purge_leaves_what_others_keep_in_the_folder() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t AS SELECT 1 AS id");
    let root = sandbox.location("t");
    litter(&root.join("_checkpoints/offsets/0"));
    HandMade::at(root.join("inner")).append("a.parquet", json!([[7, "g"]]));
    sandbox.run("DROP TABLE t");
    assert_eq!(sandbox.maintain_after_windows(), ["PURGE DROPPED TABLE SUCCESSFUL"]);
    let left: Vec<_> = disk::contents(&root).into_keys().collect();
    assert_eq!(
        left,
        ["_checkpoints/offsets/0", "inner/_delta_log/00000000000000000000.json", "inner/a.parquet"]
    );
}

#[test]
fn an_old_location_stays_until_each_copy_equals_its_original() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run("ALTER TABLE t SET MANAGED");
    sandbox.run("ALTER TABLE t DISABLE PREDICTIVE OPTIMIZATION");
    let copy = sandbox.location("t").join("b.parquet");
    let sound = std::fs::read(&copy).unwrap();
    let [failure] = disk::without(&copy, || sandbox.maintain_after_windows()).try_into().unwrap();
    assert!(failure.starts_with("EMPTY OLD LOCATION FAILED") && failure.contains("b.parquet"), "{failure}");

    // Another value of the same length, so that the file can still be read.
    let other = HandMade::at(sandbox.path("other"));
    other.file("b.parquet", json!([[3, "x"]]));
    std::fs::copy(other.root.join("b.parquet"), &copy).unwrap();
    assert_eq!(sandbox.cells("VERIFY TABLE t FULL", "fault"), "DIFFERS");
    assert_mentions(&sandbox.maintain()[0], "differs from its copy");
    assert_eq!(disk::data_files(&table.root), ["a.parquet", "b.parquet"]);

    disk::write(&copy, sound);
    assert_eq!(sandbox.maintain(), ["EMPTY OLD LOCATION SUCCESSFUL"]);
    assert_eq!(disk::data_files(&table.root), [""; 0]);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn upkeep_is_quiet_about_a_new_table_at_an_old_location() {
    for replica in [false, true] {
        let sandbox = Sandbox::new();
        let old = samples::plain(&sandbox, "t");
        sandbox.run("ALTER TABLE t SET MANAGED");
        std::fs::remove_dir_all(&old.root).unwrap();
        if replica {
            sandbox.run("CREATE TABLE delta.`$DIR/t` DEEP CLONE t WITH HISTORY");
        } else {
            let mut new = HandMade::at(old.root.clone());
            ["a", "b", "c"]
                .iter()
                .for_each(|name| _ = new.append(&format!("{name}.parquet"), json!([[9, "z"]])));
        }
        let before = disk::contents(&old.root);
        assert_eq!(sandbox.maintain_after_windows(), [""; 0]);
        assert_eq!(sandbox.rows("VERIFY TABLE t FULL"), [""; 0]);
        assert_eq!(sandbox.cells("ALTER TABLE t SET MANAGED", "changed"), "false");
        assert!(disk::contents(&old.root) == before);
    }
}

#[test]
fn fsck_and_upkeep_respell_what_spark_would_take_for_litter() {
    for by_upkeep in [false, true] {
        let sandbox = Sandbox::new();
        let mut table = HandMade::at(sandbox.path("t"));
        table.commit([amend(
            &table.file("AT&T.parquet", json!([[1, "a"]])),
            json!({ "path": "AT%26T.parquet" }),
        )]);
        sandbox.register("t");
        assert_eq!(sandbox.cells("FSCK REPAIR TABLE t DRY RUN", "dataFileMissing, misspelt"), "false|true");
        match by_upkeep {
            true => {
                assert_eq!(sandbox.maintain(), [""; 0], "another engine has spelt it");
                let ours = r#""operation":"CONVERT","engineInfo":"lakeshift/0.1.0""#;
                replace_in_commit(&table, 0, r#""operation":"WRITE""#, ours);
                assert_eq!(sandbox.maintain(), ["RESPELL SUCCESSFUL"]);
            }
            false => sandbox.run("FSCK REPAIR TABLE t"),
        }
        assert_eq!(disk::action(&table.root, 1, "add")["path"], "AT&T.parquet");
        assert_eq!((sandbox.rows("VERIFY TABLE t").len(), sandbox.maintain().len()), (0, 0));
        assert_eq!(sandbox.vacuum_all("t"), "0");
        sandbox.assert_rows("t", &["1|a"]);
    }
}

#[test]
fn at_a_location_only_the_copies_of_an_abandoned_clone_go_and_not_while_a_rerun_works() {
    const CLONE: &str = "CREATE TABLE c DEEP CLONE t LOCATION '$DIR/c'";
    for reruns in [false, true] {
        let sandbox = Sandbox::new();
        let source = samples::plain(&sandbox, "t");
        // The newest file is copied first.
        disk::without(&source.root.join("a.parquet"), || sandbox.error(CLONE));
        litter(&sandbox.path("c/theirs.parquet"));
        assert_eq!(disk::data_files(&sandbox.path("c")), ["b.parquet", "theirs.parquet"]);
        if reruns {
            let upkeep = || assert_eq!(sandbox.maintain_after_windows(), [""; 0]);
            sandbox.during_copy(CLONE, upkeep).unwrap();
        } else {
            assert_eq!(sandbox.maintain_after_windows(), ["PURGE ABANDONED COPIES SUCCESSFUL"]);
            assert_eq!(disk::data_files(&sandbox.path("c")), ["theirs.parquet"]);
            sandbox.run(CLONE);
        }
        sandbox.assert_rows("c", ROWS);
    }
}
