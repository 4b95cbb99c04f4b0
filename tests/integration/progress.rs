//! What `WarehouseBuilder::on_progress` is told.

use std::sync::mpsc;

use lakeshift::{ErrorClass, Progress};

use crate::fixture::{Sandbox, disk, samples};

/// Each report as files done, files in all, bytes done and bytes in all.
fn reports(sandbox: &Sandbox, sql: &str) -> Vec<[u64; 4]> {
    let (sender, receiver) = mpsc::channel();
    sandbox.connect(|builder| builder.on_progress(move |progress| sender.send(progress).unwrap())).run(sql);
    let numbers =
        |report: Progress| [report.files_done, report.files_total, report.bytes_done, report.bytes_total];
    receiver.try_iter().map(numbers).collect()
}

fn size(sandbox: &Sandbox, file: &str) -> u64 {
    std::fs::metadata(sandbox.path(file)).unwrap().len()
}

#[test]
fn a_clone_and_a_move_count_up_from_nothing_to_the_totals() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let bytes = size(&sandbox, "t/a.parquet") + size(&sandbox, "t/b.parquet");
    for statement in ["CREATE TABLE c DEEP CLONE t", "ALTER TABLE t SET MANAGED"] {
        let reports = reports(&sandbox, statement);
        assert_eq!((reports[0], reports[reports.len() - 1]), ([0, 2, 0, bytes], [2, 2, bytes, bytes]));
        assert!(reports.is_sorted_by(|earlier, later| earlier[0] <= later[0] && earlier[2] <= later[2]));
    }
}

#[test]
fn a_statement_that_copies_nothing_reports_nothing() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    for statement in
        ["CREATE TABLE c SHALLOW CLONE t", "EXPLAIN ALTER TABLE t SET MANAGED", "SELECT * FROM t"]
    {
        assert!(reports(&sandbox, statement).is_empty(), "{statement}");
    }
}

#[test]
fn a_rerun_counts_the_files_of_the_failed_run_as_done() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let (rest, done) = (size(&sandbox, "t/a.parquet"), size(&sandbox, "t/b.parquet"));
    let convert = "ALTER TABLE t SET MANAGED";
    disk::without(&sandbox.path("t/a.parquet"), || sandbox.fails(convert, ErrorClass::FileNotFound));
    let reports = reports(&sandbox, convert);
    let first_step = reports.into_iter().find(|report| report[2] > 0);
    assert_eq!(first_step, Some([1, 2, done, done + rest]));
}
