//! A `REPLACE` that goes by the source's new commits gives what one that compares everything gives.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::fixture::{HandMade, Sandbox, amend, disk, inline_vector, remove};

#[test]
fn a_refresh_from_the_commits_equals_one_from_the_snapshots() {
    for (seed, depth) in [(1, "DEEP"), (2, "SHALLOW"), (3, "DEEP"), (4, "SHALLOW")] {
        let (sandbox, mut random) = (Sandbox::new(), StdRng::seed_from_u64(seed));
        let mut source = HandMade::at(sandbox.path("t")).features(&["deletionVectors"]);
        let (mut live, mut gone) =
            (vec![source.append("first.parquet", json!([[0, "a"]]))], Vec::<Value>::new());
        sandbox.register("t");
        // Its files get derived names in a clone that began with another source.
        sandbox.run("CREATE TABLE other AS SELECT 1 AS x");
        for name in ["quick", "full"].into_iter().filter(|_| seed > 2) {
            sandbox.run(&format!("CREATE TABLE {name} CLONE other"));
        }
        for step in 1..30 {
            let chosen = random.random_range(0..live.len());
            match random.random_range(0..6) {
                0 if live.len() > 1 => source.commit([remove(gone.push_mut(live.remove(chosen)))]),
                1 if !gone.is_empty() => source.commit([live.push_mut(gone.remove(0)).clone()]),
                2 if live[chosen]["add"]["deletionVector"].is_null() => {
                    live[chosen] = source.delete_rows(&live[chosen].clone(), inline_vector(&[0]));
                }
                3 => source.commit([amend(&live[chosen], json!({ "dataChange": false }))]),
                // Spark gives the files of one task the same name in each partition.
                _ => live.push(
                    source
                        .append(&format!("p{step}/{}.parquet", step % 3), json!([[step, "a"], [-step, "b"]])),
                ),
            }
            if random.random_bool(0.3) {
                continue;
            }
            let [quick, full] = ["quick", "full"]
                .map(|name| sandbox.rows(&format!("CREATE OR REPLACE TABLE {name} {depth} CLONE t")));
            assert_eq!(quick, full, "seed {seed}, step {step}");
            assert_eq!(
                sandbox.rows("SELECT * FROM quick ORDER BY id"),
                sandbox.rows("SELECT * FROM t ORDER BY id")
            );
            // A commit of its own rules out the short way.
            sandbox.run(&format!("ALTER TABLE full SET TBLPROPERTIES (step = {step})"));
        }
    }
}

/// `t` has two files in version 0 and 1, and `c` is its shallow clone.
fn cloned(sandbox: &Sandbox) -> HandMade {
    let mut source = HandMade::at(sandbox.path("t"));
    source.append("a.parquet", json!([[1, "a"]]));
    source.append("b.parquet", json!([[2, "b"]]));
    sandbox.register("t");
    sandbox.run("CREATE TABLE c SHALLOW CLONE t");
    source
}

#[test]
fn a_refresh_does_not_look_at_a_file_that_no_new_commit_names() {
    let sandbox = Sandbox::new();
    let mut source = cloned(&sandbox);
    let first = disk::log_file(&source.root, 0, "json");
    disk::write(&first, std::fs::read_to_string(&first).unwrap().replace("a.parquet", "x.parquet"));
    source.append("c.parquet", json!([[3, "c"]]));
    assert_eq!(
        sandbox.cells("REPLACE TABLE c SHALLOW CLONE t", "source_num_of_files, num_removed_files"),
        "3|0"
    );
    sandbox.assert_rows("c", &["1|a", "2|b", "3|c"]);
}

#[test]
fn a_refresh_compares_everything_if_the_cloned_commit_has_been_replaced() {
    let sandbox = Sandbox::new();
    let mut source = cloned(&sandbox);
    disk::write(
        &disk::log_file(&source.root, 1, "json"),
        source.file("z.parquet", json!([[9, "z"]])).to_string(),
    );
    source.append("c.parquet", json!([[3, "c"]]));
    sandbox.run("REPLACE TABLE c SHALLOW CLONE t");
    sandbox.assert_rows("c", &["1|a", "3|c", "9|z"]);
}

#[test]
fn a_refresh_compares_everything_if_the_log_no_longer_reaches() {
    let sandbox = Sandbox::new();
    let source = cloned(&sandbox);
    sandbox.run("DELETE FROM t WHERE id = 1");
    sandbox.run("ALTER TABLE t SET TBLPROPERTIES (delta.checkpointInterval = 1)");
    source.clean_log_before(3);
    sandbox.run("REPLACE TABLE c SHALLOW CLONE t");
    sandbox.assert_rows("c", &["2|b"]);
}
