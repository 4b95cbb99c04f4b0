//! `CLONE … WITH HISTORY`: the source's versions, under the same numbers and times, in a folder that needs no other.

use lakeshift::ErrorClass::{FileNotFound, ReplicaDiverged, TruncatedLog};
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, assert_mentions, commit_time, disk, kernel};

const REPLICATE: &str = "CREATE OR REPLACE TABLE r DEEP CLONE t WITH HISTORY LOCATION '$DIR/r'";

/// The data files and the commits that a run copies, and the version that it reaches.
#[track_caller]
fn ship(sandbox: &Sandbox) -> String {
    sandbox.cells(REPLICATE, "num_copied_files, num_copied_commits, version")
}

#[track_caller]
fn assert_same_history(sandbox: &Sandbox) {
    let columns = "version, timestamp, operation";
    assert_eq!(sandbox.history("r", columns), sandbox.history("t", columns));
}

#[test]
fn every_version_has_its_rows_and_its_time() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    assert_eq!(ship(&sandbox), "2|2|1");
    let replica = sandbox.path("r");
    disk::without(&table.root, || {
        for (version, rows) in [(0, &ROWS[..2]), (1, ROWS)] {
            sandbox.assert_rows_at("r", version, rows);
            assert_eq!(kernel::timestamp(&replica, version).unwrap(), commit_time(version).cast_signed());
        }
    });
    // An object store gives each copy a time of its own.
    (0..2).for_each(|version| disk::set_time(&disk::log_file(&replica, version, "json"), commit_time(99)));
    assert_same_history(&sandbox);
}

#[test]
fn a_later_run_ships_only_the_new_commits_and_their_files() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    table.append("c.parquet", json!([[4, "d"]]));
    table.redefine();
    assert_eq!(disk::without(&table.root.join("a.parquet"), || ship(&sandbox)), "1|2|3");
    let before = disk::contents(&sandbox.path("r"));
    assert_eq!(ship(&sandbox), "0|0|3");
    assert_eq!(disk::contents(&sandbox.path("r")), before);
    sandbox.assert_rows("r", &[ROWS, &["4|d"]].concat());
    assert_same_history(&sandbox);
}

#[test]
fn a_replica_of_a_truncated_log_starts_at_the_oldest_version_that_can_be_read() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(1);
    table.append("c.parquet", json!([[4, "d"]]));
    assert_eq!(ship(&sandbox), "3|2|2");
    assert_same_history(&sandbox);
    disk::without(&table.root, || {
        sandbox.assert_rows_at("r", 1, ROWS);
        sandbox.assert_rows("r", &[ROWS, &["4|d"]].concat());
        sandbox.fails("SELECT * FROM r VERSION AS OF 0", TruncatedLog);
    });
}

#[test]
fn deletion_vectors_and_change_data_come_along() {
    let sandbox = Sandbox::new();
    let roots = [samples::with_vector(&sandbox, "t").root, samples::with_change_data(&sandbox, "feed").root];
    sandbox.run(REPLICATE);
    sandbox.run("CREATE TABLE fed CLONE feed WITH HISTORY");
    roots.iter().for_each(|root| std::fs::remove_dir_all(root).unwrap());
    sandbox.assert_rows_at("r", 0, &[ROWS, &["4|d"]].concat());
    sandbox.assert_rows("r", ROWS);
    let changes = kernel::changes(&sandbox.location("fed"), 1).unwrap();
    assert_eq!(changes, ["3|update_postimage|1", "4|update_preimage|1"]);
}

#[test]
fn a_replica_of_a_shallow_clone_needs_no_other_folder() {
    let sandbox = Sandbox::new();
    samples::with_vector(&sandbox, "origin");
    sandbox.run("CREATE TABLE t SHALLOW CLONE origin LOCATION '$DIR/t'");
    sandbox.run(REPLICATE);
    sandbox.run("DELETE FROM t WHERE id = 1");
    sandbox.run(REPLICATE);
    for name in ["origin", "t"] {
        std::fs::remove_dir_all(sandbox.path(name)).unwrap();
    }
    sandbox.assert_rows_at("r", 0, ROWS);
    sandbox.assert_rows_at("r", 1, &ROWS[1..]);
}

#[test]
fn a_source_that_moves_between_runs_is_followed_and_passes_on_no_fence() {
    let moves = ["ALTER TABLE t SET MANAGED", "INSERT INTO t VALUES (4, 'd')", "ALTER TABLE t UNSET MANAGED"];
    for steps_per_run in [1, moves.len()] {
        let sandbox = Sandbox::new();
        samples::plain(&sandbox, "t");
        sandbox.run(REPLICATE);
        for steps in moves.chunks(steps_per_run) {
            steps.iter().for_each(|step| sandbox.run(step));
            sandbox.run(REPLICATE);
        }
        assert_eq!(ship(&sandbox), "0|0|6");
        assert_same_history(&sandbox);
        sandbox.assert_rows_at("r", 2, ROWS);
        sandbox.assert_rows_at("r", 5, &[ROWS, &["4|d"]].concat());
        sandbox.assert_rows("r", &[ROWS, &["4|d"]].concat());
    }
}

#[test]
fn divergence_names_its_first_version_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    sandbox.run("INSERT INTO r VALUES (8, 'y')");
    sandbox.run("INSERT INTO r VALUES (9, 'z')");
    let before = disk::contents(&sandbox.path("r"));
    // The source is behind the replica twice, then level with it, then ahead.
    for id in 4..8 {
        assert_mentions(sandbox.fails(REPLICATE, ReplicaDiverged), "at version 2,");
        table.append(&format!("{id}.parquet"), json!([[id, "x"]]));
    }
    assert_eq!(disk::contents(&sandbox.path("r")), before);
}

#[test]
fn a_replica_skips_the_commits_that_its_source_has_cleaned_up() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    for id in 4..7 {
        table.append(&format!("{id}.parquet"), json!([[id, "x"]]));
    }
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(4);
    assert_eq!(sandbox.cells(REPLICATE, "num_copied_files, version, missing_versions"), "3|4|2-3");
    sandbox.assert_rows("r", &[ROWS, &["4|x", "5|x", "6|x"]].concat());
    sandbox.assert_rows_at("r", 1, ROWS);
    // No engine may take an old version's rows for those of one in the gap.
    for version in [2, 3] {
        sandbox.fails(&format!("SELECT * FROM r VERSION AS OF {version}"), TruncatedLog);
        kernel::rows(&sandbox.path("r"), Some(version)).unwrap_err();
    }
    table.append("7.parquet", json!([[7, "x"]]));
    assert_eq!(ship(&sandbox), "1|1|5");
    sandbox.run("CREATE TABLE second CLONE r WITH HISTORY");
    sandbox.assert_rows("second", &[ROWS, &["4|x", "5|x", "6|x", "7|x"]].concat());
}

#[test]
fn the_change_feed_is_off_in_a_gap_so_that_spark_does_not_read_across_it() {
    const FEED: &str = "delta.enableChangeDataFeed";
    let sandbox = Sandbox::new();
    let table = HandMade::at(sandbox.path("t")).features(&["changeDataFeed"]).property(FEED, "true");
    let mut table = samples::filled(&sandbox, table);
    sandbox.run(REPLICATE);
    for id in 4..7 {
        table.append(&format!("{id}.parquet"), json!([[id, "x"]]));
    }
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(4);
    table.append("7.parquet", json!([[7, "x"]]));
    sandbox.run(REPLICATE);
    assert_eq!(disk::action(&sandbox.path("r"), 2, "metaData")["configuration"][FEED], "false");
    assert_eq!(sandbox.cells("SELECT * FROM table_changes('r', 5)", "id"), "7");
    sandbox.error("SELECT * FROM table_changes('r', 1)");
}

#[test]
fn the_next_commit_is_enough_although_the_two_logs_have_none_in_common() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    table.append("c.parquet", json!([[4, "d"]]));
    table.append("d.parquet", json!([[5, "e"]]));
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(2);
    assert_eq!(sandbox.cells(REPLICATE, "num_copied_commits, missing_versions"), "2|NULL");
    sandbox.assert_rows_at("r", 2, &[ROWS, &["4|d"]].concat());
}

#[test]
fn a_refresh_restores_lost_files_and_names_the_versions_that_it_cannot() {
    let sandbox = Sandbox::new();
    let table = samples::with_vector(&sandbox, "t");
    sandbox.run("INSERT OVERWRITE t VALUES (9, 'z')");
    sandbox.run(REPLICATE);
    let (replica, files) = (sandbox.path("r"), disk::data_files(&sandbox.path("r")));
    files.iter().for_each(|file| std::fs::remove_file(replica.join(file)).unwrap());
    let missing =
        disk::without(&table.root.join("a.parquet"), || sandbox.cells(REPLICATE, "missing_versions"));
    assert_eq!(missing, "0-1");
    sandbox.assert_rows("r", &["9|z"]);
    assert_eq!(sandbox.cells(REPLICATE, "num_copied_files, missing_versions"), "1|NULL");
    assert_eq!(disk::data_files(&replica), files);
    sandbox.assert_rows_at("r", 1, ROWS);
}

#[test]
fn a_refresh_fails_while_a_live_file_is_lost_at_both_ends() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    ["t/a.parquet", "r/a.parquet"]
        .into_iter()
        .for_each(|file| std::fs::remove_file(sandbox.path(file)).unwrap());
    assert_mentions(sandbox.fails(REPLICATE, FileNotFound), "a.parquet");
}

#[test]
fn a_vacuum_of_a_replica_makes_no_commit_and_what_it_erases_does_not_come_back() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run("INSERT OVERWRITE t VALUES (9, 'z')");
    sandbox.run(REPLICATE);
    // A writer who has just failed over may be about to commit it.
    disk::write(&sandbox.path("r/on-its-way.parquet"), "rows");
    sandbox.allow_short_retention();
    std::thread::sleep(std::time::Duration::from_millis(20));
    sandbox.run("VACUUM r RETAIN 0 HOURS");
    assert_same_history(&sandbox);
    let files = disk::data_files(&sandbox.path("r"));
    assert!(files.len() == 2 && files.contains(&"on-its-way.parquet".into()), "{files:?}");
    sandbox.run("INSERT INTO t VALUES (10, 'z')");
    assert_eq!(ship(&sandbox), "1|1|3");
    sandbox.assert_rows("r", &["9|z", "10|z"]);
}

#[test]
fn force_sets_a_tables_own_commits_aside_however_far_each_side_has_gone() {
    for (own, theirs) in [(1, 0), (3, 1), (1, 3), (12, 12)] {
        let sandbox = Sandbox::new();
        samples::with_vector(&sandbox, "t");
        sandbox.run("ALTER TABLE t SET TBLPROPERTIES ('delta.checkpointInterval' = '2')");
        sandbox.run(REPLICATE);
        let write = |table: &str, count| {
            (0..count).for_each(|id| sandbox.run(&format!("INSERT INTO {table} VALUES (1{id}, '{table}')")));
            sandbox.rows(&format!("SELECT * FROM {table}"))
        };
        let (own_rows, their_rows) = (write("r", own), write("t", theirs));
        let (before, history) =
            (disk::contents(&sandbox.path("r")), sandbox.history("r", "version, timestamp"));
        assert_mentions(
            sandbox.cells(&format!("{REPLICATE} FORCE DRY RUN"), "message"),
            "would be set aside",
        );
        assert_eq!(disk::contents(&sandbox.path("r")), before);

        let aside = format!("delta.`{}`", sandbox.cells(&format!("{REPLICATE} FORCE"), "set_aside_location"));
        assert_same_history(&sandbox);
        sandbox.assert_rows("r", &Vec::from_iter(their_rows.iter().map(String::as_str)));
        assert_eq!(
            sandbox.cells(&format!("{REPLICATE} FORCE"), "num_copied_commits, set_aside_location"),
            "0|NULL"
        );

        sandbox.run("INSERT OVERWRITE t VALUES (9, 'z')");
        sandbox.run(REPLICATE);
        sandbox.allow_short_retention();
        sandbox.run("VACUUM r RETAIN 0 HOURS");
        sandbox.assert_rows("r", &["9|z"]);
        sandbox.assert_rows(&aside, &Vec::from_iter(own_rows.iter().map(String::as_str)));
        assert_eq!(sandbox.history(&aside, "version, timestamp"), history);
    }
}

#[test]
fn a_write_during_a_fail_back_stops_it_and_stays() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    sandbox.run("INSERT INTO r VALUES (8, 'y')");
    let failed =
        sandbox.during_copy(&format!("{REPLICATE} FORCE"), || sandbox.run("INSERT INTO r VALUES (9, 'z')"));
    assert_mentions(failed.unwrap_err(), "has lost nothing");
    let rows = [ROWS, &["8|y", "9|z"]].concat();
    sandbox.assert_rows("r", &rows);
    sandbox.assert_rows(
        &format!("delta.`{}`", sandbox.cells(&format!("{REPLICATE} FORCE"), "set_aside_location")),
        &rows,
    );
    sandbox.assert_rows("r", ROWS);
}

#[test]
fn a_write_that_was_planned_before_a_fail_back_is_not_lost_after_it() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    sandbox.run("INSERT INTO r VALUES (8, 'y')");
    sandbox.run("INSERT INTO r VALUES (9, 'z')");
    let insert = sandbox.plan("INSERT INTO r VALUES (7, 'x')");
    sandbox.run(&format!("{REPLICATE} FORCE"));
    let own: &[&str] = if insert().is_ok() { &["7|x"] } else { &[] };
    sandbox.assert_rows("r", &[ROWS, own].concat());
}

#[test]
fn a_run_that_misses_a_live_file_leaves_no_table_and_the_rerun_keeps_its_copies() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    let error = disk::without(&table.root.join("a.parquet"), || sandbox.fails(REPLICATE, FileNotFound));
    assert_mentions(error, "a.parquet");
    assert_eq!(sandbox.rows("SHOW TABLES"), ["default|t|false"]);
    assert_eq!(ship(&sandbox), "1|2|1");
    sandbox.assert_rows("r", ROWS);
}

#[test]
fn upkeep_cleans_a_replicas_log_and_makes_no_commit_until_it_has_one_of_its_own() {
    let sandbox = Sandbox::new();
    let mut table = HandMade::at(sandbox.path("t"));
    for id in 0..12 {
        table.append(&format!("{id}.parquet"), json!([[id, "x"]]));
    }
    sandbox.register("t");
    sandbox.run("CREATE TABLE r CLONE t WITH HISTORY");
    assert_mentions(sandbox.rows("DESCRIBE EXTENDED r").concat(), "ENABLE (as a replica)");
    let maintain = || sandbox.shell(&["--format", "csv", "maintain"]).success();
    sandbox.run("ALTER TABLE r DISABLE PREDICTIVE OPTIMIZATION");
    maintain();
    assert_same_history(&sandbox);
    sandbox.run("ALTER TABLE r ENABLE PREDICTIVE OPTIMIZATION");
    maintain();
    assert_eq!(sandbox.history("r", "version"), ["11"]);
    sandbox.run("INSERT INTO r VALUES (12, 'x')");
    assert_mentions(maintain(), "main.default.r,COMPACTION,SUCCESSFUL");
}

#[test]
fn a_commit_that_takes_a_version_during_a_run_keeps_its_rows_and_its_own_time() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    table.append("c.parquet", json!([[4, "d"]]));
    let shipped = sandbox.during_copy(REPLICATE, || sandbox.run("INSERT INTO r VALUES (9, 'z')"));
    assert_eq!(shipped.unwrap_err().class(), ReplicaDiverged);
    sandbox.assert_rows("r", &[ROWS, &["9|z"]].concat());
    assert_eq!(sandbox.history("r", "timestamp < '2024-06-01 00:00:00'"), ["true", "true", "false"]);
}

#[test]
fn such_a_commit_with_the_size_of_the_sources_is_not_taken_for_it_once_that_is_cleaned_up() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    table.append("c.parquet", json!([[4, "d"]]));
    let (replica, theirs) =
        (sandbox.path("r"), std::fs::read_to_string(disk::log_file(&table.root, 2, "json")).unwrap());
    let write = || {
        HandMade::at(replica.clone()).file("z.parquet", json!([[9, "z"]]));
        disk::write(&disk::log_file(&replica, 2, "json"), theirs.replace("c.parquet", "z.parquet"));
    };
    assert_eq!(sandbox.during_copy(REPLICATE, write).unwrap_err().class(), ReplicaDiverged);
    table.append("d.parquet", json!([[5, "e"]]));
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(3);
    sandbox.fails(REPLICATE, ReplicaDiverged);
    assert_eq!(sandbox.rows("SELECT count(*) FROM r WHERE id = 9"), ["1"]);
}

#[test]
fn the_purge_of_a_dropped_table_leaves_what_a_fail_back_has_set_aside() {
    let sandbox = Sandbox::new();
    for sql in [
        "CREATE TABLE t AS SELECT 1 AS id",
        "CREATE TABLE r CLONE t WITH HISTORY",
        "INSERT INTO t VALUES (2)",
    ] {
        sandbox.run(sql);
    }
    let aside = sandbox.cells("REPLACE TABLE t CLONE r WITH HISTORY FORCE", "set_aside_location");
    let root = sandbox.location("t");
    sandbox.run("DROP TABLE t");
    assert_mentions(sandbox.maintain_after_windows().concat(), "PURGE DROPPED TABLE SUCCESSFUL");
    assert_eq!(disk::data_files(&root), [""; 0]);
    sandbox.assert_rows(&format!("delta.`{aside}`"), &["1", "2"]);
}

#[test]
fn a_lost_original_is_made_anew_from_its_replica() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    sandbox.run(REPLICATE);
    std::fs::remove_dir_all(table.root).unwrap();
    let fail_back = "CREATE OR REPLACE TABLE t CLONE r WITH HISTORY FORCE";
    assert_mentions(sandbox.error(fail_back), "drop it first");
    sandbox.run("DROP TABLE t");
    sandbox.run(fail_back);
    sandbox.assert_rows_at("t", 0, &ROWS[..2]);
}

#[test]
fn a_closing_commit_that_lands_after_its_fail_back_costs_no_row() {
    // It lands beyond a gap, on top of the source's commits, or on top of new ones of the table's own.
    for (theirs, own) in [(0, 0), (1, 0), (2, 0), (0, 1), (0, 2), (1, 1)] {
        let sandbox = Sandbox::new();
        samples::plain(&sandbox, "t");
        sandbox.run(REPLICATE);
        let (replica, fail_back) = (sandbox.path("r"), format!("{REPLICATE} FORCE"));
        let write = |table: &str, count| {
            (0..count).for_each(|id| sandbox.run(&format!("INSERT INTO {table} VALUES (1{id}, '{table}')")));
            sandbox.rows(&format!("SELECT * FROM {table}"))
        };
        write("r", 2);
        let their_rows = write("t", theirs);
        let root = format!("file://{}", sandbox.cells(&fail_back, "set_aside_location"));
        let record = json!({"first": 2, "last": 3, "root": root});
        let own_rows = write("r", own);
        let mut metadata = disk::action(&replica, 0, "metaData");
        metadata["configuration"] = json!({"lakeshift.failingBack": record.to_string()});
        let features = ["lakeshiftFailingBack"];
        let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
        let closing = format!("{}\n{}\n", json!({"protocol": protocol}), json!({"metaData": metadata}));
        disk::write(&disk::log_file(&replica, 4, "json"), closing);
        if theirs + own < 2 {
            assert_eq!(sandbox.rows("SELECT * FROM r"), own_rows);
        }

        if own == 0 {
            sandbox.run(REPLICATE);
        } else {
            sandbox.fails(REPLICATE, ReplicaDiverged);
            let aside = sandbox.cells(&fail_back, "set_aside_location");
            assert_eq!(sandbox.rows(&format!("SELECT * FROM delta.`{aside}`")), own_rows);
        }
        assert_same_history(&sandbox);
        assert_eq!(sandbox.rows("SELECT * FROM r"), their_rows);
        assert!(!disk::log_file(&replica, 4, "json").exists());
    }
}
