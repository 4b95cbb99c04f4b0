//! Moves of all tables of a schema or a catalog.

use std::sync::mpsc;

use lakeshift::ErrorClass::FileNotFound;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Sandbox, assert_mentions, disk};

#[test]
fn the_progress_of_tables_that_move_together_is_their_sum_and_their_rows_are_in_order() {
    let sandbox = Sandbox::new();
    let names = Vec::from_iter((0..9).map(|index| format!("t{index}")));
    names.iter().for_each(|name| _ = samples::plain(&sandbox, name));
    let (sender, receiver) = mpsc::channel();
    let session =
        sandbox.connect(|builder| builder.on_progress(move |progress| sender.send(progress).unwrap()));
    let rows = session.rows("ALTER CATALOG main SET MANAGED");
    assert_eq!(rows.len(), names.len());
    for (row, name) in rows.iter().zip(&names) {
        assert!(row.starts_with(&format!("main.default.{name}|CONVERTED|")), "{row}");
        sandbox.assert_rows(name, ROWS);
    }
    let reports = Vec::from_iter(receiver.try_iter().map(|report| (report.files_done, report.files_total)));
    assert_eq!((reports[0].0, reports[reports.len() - 1]), (0, (18, 18)));
    assert!(reports.is_sorted(), "{reports:?}");
    assert_eq!(sandbox.rows("SELECT DISTINCT files_done, files_total FROM (SHOW MOVES)"), ["2|2"]);
}

#[test]
fn a_shallow_clone_and_its_source_move_together_and_keep_their_rows() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "source");
    sandbox.run("CREATE TABLE clone SHALLOW CLONE source LOCATION '$DIR/clone'");
    for verb in ["SET", "UNSET", "SET"] {
        let rows = sandbox.rows(&format!("ALTER SCHEMA default {verb} MANAGED"));
        assert!(rows.len() == 2 && rows.iter().all(|row| !row.contains("FAILED")), "{rows:?}");
    }
    sandbox.allow_short_retention();
    sandbox.run("TRUNCATE TABLE source");
    sandbox.maintain_after_windows();
    sandbox.run("VACUUM source RETAIN 0 HOURS");
    sandbox.assert_rows("clone", ROWS);
}

#[test]
fn a_table_with_an_unfinished_move_the_other_way_is_reported_and_not_passed_over() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    disk::without(&table.root.join("a.parquet"), || sandbox.fails("ALTER TABLE t SET MANAGED", FileNotFound));
    let [row] = sandbox.rows("ALTER SCHEMA default UNSET MANAGED").try_into().unwrap();
    assert!(row.starts_with("main.default.t|FAILED|"), "{row}");
    assert_mentions(row, "CANCEL MOVE");
    assert_mentions(&sandbox.rows("ALTER CATALOG main SET MANAGED")[0], "|CONVERTED|");
    sandbox.assert_rows("t", ROWS);
}
