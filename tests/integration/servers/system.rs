//! The binary on a disk that has no room.

use std::process::Command;

use super::Client;

/// A limit on the size of files fails a write as a full disk does, and needs no privilege.
#[test]
fn a_clone_or_move_that_runs_out_of_room_loses_nothing_and_can_be_run_again() {
    let client = Client::new("file", Some(Vec::new())).unwrap();
    client.sql("CREATE TABLE t LOCATION 't' AS SELECT id, sha512(id::string) AS h FROM range(40000)");
    for sql in ["CREATE TABLE c CLONE t", "ALTER TABLE t SET MANAGED"] {
        let mut limited = Command::new("sh");
        limited.args([
            "-c",
            "trap '' XFSZ; ulimit -f 1000; exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_lakeshift"),
        ]);
        let failed = limited.args(["-c", sql]).env_clear().current_dir(&client.folder).output().unwrap();
        let message = String::from_utf8_lossy(&failed.stderr);
        assert!(message.starts_with("[STORAGE_ERROR]") && message.contains("too large"), "{message}");
        client.sql(sql);
    }
    for table in ["t", "c"] {
        assert_eq!(client.ids(table), Vec::from_iter(0..40000));
    }
}
