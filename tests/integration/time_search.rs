//! `TIMESTAMP AS OF` in a long log.

use serde_json::json;

use crate::fixture::{Checkpoint, HandMade, Sandbox, commit_time, disk};

fn long_table(sandbox: &Sandbox) -> HandMade {
    let mut table = HandMade::at(sandbox.path("t"));
    (0..150).for_each(|version| _ = table.append(&format!("{version}.parquet"), json!([[version, "a"]])));
    sandbox.register("t");
    table
}

fn version_at(sandbox: &Sandbox, millis: &str) -> String {
    sandbox.rows(&format!("SELECT max(id) FROM t TIMESTAMP AS OF timestamp_millis({millis})")).remove(0)
}

#[test]
fn each_time_in_the_history_means_its_version_although_file_times_ran_backwards() {
    let sandbox = Sandbox::new();
    let table = long_table(&sandbox);
    (40..110)
        .for_each(|version| disk::set_time(&disk::log_file(&table.root, version, "json"), commit_time(5)));
    for row in sandbox
        .rows("SELECT version, unix_millis(timestamp) FROM (DESCRIBE HISTORY t) WHERE version % 13 IN (0, 6)")
    {
        let (version, time) = row.split_once('|').unwrap();
        assert_eq!(version_at(&sandbox, time), version);
    }
}

#[test]
fn a_commit_far_from_the_time_is_not_opened() {
    let sandbox = Sandbox::new();
    let table = long_table(&sandbox);
    table.checkpoint(Checkpoint::Classic);
    let far = disk::log_file(&table.root, 120, "json");
    disk::write(&far, "damaged");
    disk::set_time(&far, commit_time(120));
    assert_eq!(version_at(&sandbox, &(commit_time(20) + 1).to_string()), "20");
}
