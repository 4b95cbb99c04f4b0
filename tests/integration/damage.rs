//! Missing, short and damaged files give a clear error, lose nothing, and let the statement run again.

use std::fs;
use std::path::Path;

use lakeshift::ErrorClass::{self, DamagedFile, DamagedLog, FileNotFound, TruncatedLog};
use serde_json::json;

use crate::fixture::samples::{self, ROWS};
use crate::fixture::{Checkpoint, HandMade, Sandbox, assert_mentions, disk, remove};

const READ: &str = "SELECT * FROM t";
const CLONE: &str = "CREATE TABLE c DEEP CLONE t LOCATION '$DIR/c'";
const CONVERT: &str = "ALTER TABLE t SET MANAGED";

/// Gives `file` the content that `damage` returns, or deletes it. Each statement must then fail and name the file,
/// and succeed once the file is back.
#[track_caller]
fn assert_fails_until_repaired(
    sandbox: &Sandbox,
    file: &Path,
    damage: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
    (statements, class): (&[&str], ErrorClass),
) {
    let original = fs::read(file).unwrap();
    damage(&original).map_or_else(|| fs::remove_file(file), |content| fs::write(file, content)).unwrap();
    let before = disk::contents(&sandbox.path("t"));
    for statement in statements {
        assert_mentions(sandbox.fails(statement, class), file.file_name().unwrap().to_str().unwrap());
    }
    assert_eq!(sandbox.rows("SHOW TABLES"), ["default|t|false"]);
    assert!(!disk::log_file(&sandbox.path("c"), 0, "json").exists());
    assert_eq!(disk::contents(&sandbox.path("t")), before);

    fs::write(file, original).unwrap();
    sandbox.run(CLONE);
    sandbox.run(CONVERT);
    disk::without(&sandbox.path("t"), || ["t", "c"].map(|table| sandbox.assert_rows(table, ROWS)));
}

fn halved(content: &[u8]) -> Option<Vec<u8>> {
    Some(content[..content.len() / 2].to_vec())
}

fn vector_file(table: &HandMade) -> std::path::PathBuf {
    table.root.join(&disk::data_files(&table.root)[1])
}

#[test]
fn a_missing_data_file_stops_reads_clones_and_moves() {
    let sandbox = Sandbox::new();
    let file = samples::plain(&sandbox, "t").root.join("a.parquet");
    assert_fails_until_repaired(&sandbox, &file, |_| None, (&[READ, CLONE, CONVERT], FileNotFound));
}

#[test]
fn a_short_data_file_stops_reads_clones_and_moves() {
    let sandbox = Sandbox::new();
    let file = samples::plain(&sandbox, "t").root.join("a.parquet");
    assert_fails_until_repaired(&sandbox, &file, halved, (&[READ, CLONE, CONVERT], DamagedFile));
}

#[test]
fn a_data_file_of_zeros_stops_reads() {
    let sandbox = Sandbox::new();
    let file = samples::plain(&sandbox, "t").root.join("a.parquet");
    assert_fails_until_repaired(
        &sandbox,
        &file,
        |content| Some(vec![0; content.len()]),
        (&[READ], DamagedFile),
    );
}

#[test]
fn a_missing_deletion_vector_never_brings_deleted_rows_back() {
    let sandbox = Sandbox::new();
    let file = vector_file(&samples::with_vector(&sandbox, "t"));
    let statements = [READ, "SELECT count(*) FROM t", CLONE, CONVERT];
    assert_fails_until_repaired(&sandbox, &file, |_| None, (&statements, FileNotFound));
}

#[test]
fn a_short_deletion_vector_stops_reads() {
    let sandbox = Sandbox::new();
    let file = vector_file(&samples::with_vector(&sandbox, "t"));
    assert_fails_until_repaired(&sandbox, &file, halved, (&[READ], DamagedFile));
}

#[test]
fn a_short_deletion_vector_stops_clones_and_moves() {
    let sandbox = Sandbox::new();
    let file = vector_file(&samples::with_vector(&sandbox, "t"));
    assert_fails_until_repaired(&sandbox, &file, halved, (&[CLONE, CONVERT], DamagedFile));
}

#[test]
fn a_flipped_bit_in_a_deletion_vector_is_noticed() {
    let sandbox = Sandbox::new();
    let file = vector_file(&samples::with_vector(&sandbox, "t"));
    // The last row number comes just before the checksum. Without that, row 2 would pass for the deleted one.
    let flip = |content: &[u8]| {
        let mut content = content.to_vec();
        *content.iter_mut().nth_back(5).unwrap() ^= 1;
        Some(content)
    };
    assert_fails_until_repaired(&sandbox, &file, flip, (&[READ], DamagedFile));
}

#[test]
fn a_damaged_commit_stops_every_statement() {
    type Damage = fn(&[u8]) -> Vec<u8>;
    let damages: [Damage; 4] = [
        |content| content[..content.len() - 20].to_vec(),
        |_| Vec::new(),
        |content| vec![0; content.len()],
        |content| [b"\xff\xfe", content].concat(),
    ];
    for damage in damages {
        let sandbox = Sandbox::new();
        let file = disk::log_file(&samples::plain(&sandbox, "t").root, 1, "json");
        let statements =
            [READ, CLONE, CONVERT, "CREATE TABLE c SHALLOW CLONE t", "INSERT INTO t VALUES (4, 'd')"];
        assert_fails_until_repaired(
            &sandbox,
            &file,
            |content| Some(damage(content)),
            (&statements, DamagedLog),
        );
    }
}

#[test]
fn an_add_action_without_a_path_is_not_skipped() {
    let sandbox = Sandbox::new();
    let file = disk::log_file(&samples::plain(&sandbox, "t").root, 0, "json");
    let damage =
        |content: &[u8]| Some(str::from_utf8(content).unwrap().replace("\"path\"", "\"pbth\"").into());
    assert_fails_until_repaired(&sandbox, &file, damage, (&[READ, CLONE, CONVERT], DamagedLog));
}

#[test]
fn a_gap_in_the_log_is_not_taken_for_its_end() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    table.commit([]);
    disk::without(&disk::log_file(&table.root, 1, "json"), || {
        for statement in [READ, CLONE, CONVERT, "INSERT INTO t VALUES (4, 'd')"] {
            assert_mentions(sandbox.fails(statement, TruncatedLog), "version 1");
        }
    });
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_missing_sidecar_does_not_make_the_table_look_smaller() {
    let sandbox = Sandbox::new();
    let table = samples::filled(&sandbox, HandMade::at(sandbox.path("t")).features(&["v2Checkpoint"]));
    table.checkpoint(Checkpoint::V2Json);
    table.clean_log_before(1);
    let sidecars = table.root.join("_delta_log/_sidecars");
    let file = sidecars.join(&disk::data_files(&sidecars)[0]);
    assert_fails_until_repaired(&sandbox, &file, |_| None, (&[READ, CLONE, CONVERT], FileNotFound));
}

#[test]
fn a_short_checkpoint_of_a_cleaned_log_stops_every_statement() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    table.checkpoint(Checkpoint::Classic);
    table.clean_log_before(1);
    let file = disk::log_file(&table.root, 1, "checkpoint.parquet");
    assert_fails_until_repaired(&sandbox, &file, halved, (&[READ, CLONE, CONVERT], DamagedFile));
}

#[test]
fn a_vacuumed_file_that_only_history_needs_stops_neither_a_clone_nor_a_move() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    let old = table.append("old.parquet", json!([[4, "d"]]));
    table.commit([remove(&old)]);
    fs::remove_file(table.root.join("old.parquet")).unwrap();
    sandbox.fails(&format!("{READ} VERSION AS OF 2"), FileNotFound);
    sandbox.fails("CREATE TABLE c CLONE t VERSION AS OF 2", FileNotFound);
    sandbox.run(CLONE);
    sandbox.run(CONVERT);
    sandbox.assert_rows("c", ROWS);
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_failed_refresh_leaves_the_target_as_it_was_and_its_rerun_copies_only_the_rest() {
    let sandbox = Sandbox::new();
    let mut table = samples::plain(&sandbox, "t");
    sandbox.run(CLONE);
    let files = [4, 5].map(|id| table.file(&format!("{id}.parquet"), json!([[id, "x"]])));
    table.commit(files);
    disk::without(&table.root.join("5.parquet"), || sandbox.fails("REPLACE TABLE c CLONE t", FileNotFound));
    sandbox.assert_rows("c", ROWS);
    assert_eq!(sandbox.cells("REPLACE TABLE c CLONE t", "num_copied_files"), "1");
    sandbox.assert_rows("c", &[ROWS, &["4|x", "5|x"]].concat());
}

#[test]
fn a_copy_that_was_cut_short_is_not_trusted_by_the_rerun() {
    let sandbox = Sandbox::new();
    let table = samples::plain(&sandbox, "t");
    disk::without(&table.root.join("a.parquet"), || sandbox.fails(CONVERT, FileNotFound));
    let destination = sandbox.cells("SHOW MOVES", "destination");
    fs::write(Path::new(&destination).join("b.parquet"), "PAR1").unwrap();
    assert_eq!(sandbox.cells(CONVERT, "location, num_copied_files"), format!("{destination}|2"));
    sandbox.assert_rows("t", ROWS);
}

#[test]
fn a_target_that_cannot_be_written_is_a_storage_error() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    // Permissions would not stop the superuser, but a file in the place of a folder does.
    disk::write(&sandbox.path("blocked"), "");
    let clone = "CREATE TABLE c CLONE t LOCATION '$DIR/blocked/c'";
    assert_mentions(sandbox.fails(clone, ErrorClass::Storage), "blocked");
    disk::without(&sandbox.path("blocked"), || {
        sandbox.run(clone);
        sandbox.assert_rows("c", ROWS);
        fs::remove_dir_all(sandbox.path("blocked")).unwrap();
    });
}
