//! Several `lakeshift` processes on one warehouse, and processes that die.

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Exit, Sandbox, assert_mentions, disk};

const CONVERT: &str = "ALTER TABLE t SET MANAGED";

/// Starts one process for each script before it waits for any.
fn at_once(sandbox: &Sandbox, scripts: &[impl AsRef<str>]) -> Vec<Exit> {
    let spawn = |script: &str| sandbox.spawn(&["--format", "json", "-c", script]);
    let children: Vec<_> = scripts.iter().map(|script| spawn(script.as_ref())).collect();
    children.into_iter().map(Exit::of).collect()
}

#[test]
fn processes_that_all_find_no_warehouse_share_the_one_that_gets_made() {
    let sandbox = Sandbox::new();
    std::fs::remove_dir_all(sandbox.path("warehouse")).unwrap();
    let scripts = [0, 1, 2, 3].map(|index| format!("CREATE TABLE t{index} AS SELECT {index} AS id"));
    at_once(&sandbox, &scripts).into_iter().for_each(|exit| drop(exit.success()));
    let tables = sandbox.connect(|builder| builder).rows("SHOW TABLES");
    assert_eq!(tables, [0, 1, 2, 3].map(|index| format!("default|t{index}|false")));
}

#[test]
fn of_several_clones_to_one_name_exactly_one_succeeds() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let (won, lost): (Vec<_>, Vec<_>) = at_once(&sandbox, &["CREATE TABLE c CLONE t"; 4])
        .into_iter()
        .partition(|exit| exit.status == Some(0));
    assert_eq!(won.len(), 1, "{won:?} {lost:?}");
    lost.iter().for_each(|exit| assert_mentions(&exit.stderr, "DELTA_TABLE_ALREADY_EXISTS"));
    sandbox.assert_rows("c", ROWS);
}

#[test]
fn several_conversions_at_once_move_the_table_once() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    for exit in at_once(&sandbox, &[CONVERT; 4]).iter().filter(|exit| exit.status != Some(0)) {
        assert_mentions(&exit.stderr, "CONCURRENT_MOVE");
    }
    assert_eq!(sandbox.cells("SHOW MOVES", "phase"), "DONE");
    assert_eq!(sandbox.history("t", "operation")[2..], ["SET MANAGED START", "SET MANAGED"]);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn writers_in_other_processes_lose_no_row_while_the_table_moves_there_and_back() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t (id INT) LOCATION '$DIR/t'");
    let ids: Vec<_> = (0..24).map(|id| id.to_string()).collect();
    let inserts =
        |ids: &[String]| ids.iter().map(|id| format!("INSERT INTO t VALUES ({id});")).collect::<String>();
    let mut scripts: Vec<_> = ids.chunks(8).map(inserts).collect();
    scripts.push(format!("{CONVERT}; ALTER TABLE t UNSET MANAGED; {CONVERT}"));
    at_once(&sandbox, &scripts).into_iter().for_each(|exit| drop(exit.success()));
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    disk::without(&sandbox.path("t"), || sandbox.assert_rows("t", &ids));
}

#[cfg(unix)]
mod signals {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Command;

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    /// Gives up after half a minute, so that a fault fails its test and leaves no process behind.
    fn eventually(mut condition: impl FnMut() -> bool) -> bool {
        (0..3000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            condition()
        })
    }

    /// Kills a statement while it waits to read `t/a.parquet`, for which a named pipe stands in.
    fn kill_during_copy(sandbox: &Sandbox, statement: &str) {
        let file = sandbox.path("t/a.parquet");
        disk::without(&file, || {
            assert!(Command::new("mkfifo").arg(&file).status().unwrap().success());
            let mut child = sandbox.spawn(&["-c", statement]);
            // The copier takes the newest file first, so a part-written copy of that shows that it has begun.
            let has_begun = || {
                let folders = std::fs::read_dir(sandbox.path("warehouse/managed")).into_iter().flatten();
                // On Linux it may have no name yet.
                let open = std::fs::read_dir(format!("/proc/{}/fd", child.id())).into_iter().flatten();
                let mut open = open.flatten().filter_map(|descriptor| descriptor.path().read_link().ok());
                folders.flatten().any(|folder| !disk::data_files(&folder.path()).is_empty())
                    || open.any(|file| {
                        file.starts_with(sandbox.path("warehouse/managed"))
                            && file.to_string_lossy().ends_with("(deleted)")
                    })
            };
            let begun = eventually(has_begun);
            child.kill().unwrap();
            let exit = Exit::of(child);
            assert!(begun && exit.status.is_none(), "it was not killed during the copy: {exit:?}");
        });
    }

    #[test]
    fn a_killed_conversion_leaves_the_table_writable_and_a_rerun_takes_over_at_once() {
        let sandbox = Sandbox::new();
        samples::plain(&sandbox, "t");
        kill_during_copy(&sandbox, CONVERT);
        assert_eq!(sandbox.cells("SHOW MOVES", "phase, running"), "COPYING|false");
        let destination = sandbox.cells("SHOW MOVES", "destination");
        sandbox.run("INSERT INTO t VALUES (4, 'd')");
        assert_eq!(sandbox.cells(CONVERT, "location"), destination);
        assert_eq!(disk::data_files(destination.as_ref()), disk::data_files(&sandbox.path("t")));
        sandbox.assert_rows("t", &[ROWS, &["4|d"]].concat());
    }

    #[test]
    fn a_killed_clone_leaves_no_table_and_a_rerun_leaves_no_litter() {
        let sandbox = Sandbox::new();
        samples::plain(&sandbox, "t");
        kill_during_copy(&sandbox, "CREATE TABLE c CLONE t");
        assert_eq!(sandbox.rows("SHOW TABLES"), ["default|t|false"]);
        sandbox.run("CREATE TABLE c CLONE t");
        assert_eq!(std::fs::read_dir(sandbox.path("warehouse/managed")).unwrap().count(), 1);
        assert_eq!(disk::data_files(&sandbox.location("c")), ["a.parquet", "b.parquet"]);
        sandbox.assert_rows("c", ROWS);
    }

    #[test]
    fn ctrl_c_ends_a_script_with_status_130() {
        let sandbox = Sandbox::new();
        let mut child = sandbox.spawn(&["--format", "json"]);
        let mut input = child.stdin.take().unwrap();
        writeln!(input, "SELECT 1; SELECT sum(id % 7) FROM range(1000000000000);").unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        // If the signal is lost, the query would run for hours.
        if !eventually(|| child.try_wait().unwrap().is_some()) {
            child.kill().unwrap();
        }
        let exit = Exit::of(child);
        assert_eq!(exit.status, Some(130));
        assert_mentions(exit.stderr, "Interrupted");
    }
}
