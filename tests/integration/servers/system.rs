//! The binary on a real terminal, and on a disk that has no room.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use super::Client;

/// A limit on the size of files fails a write as a full disk does, and needs no privilege.
#[test]
fn a_clone_or_move_that_runs_out_of_room_loses_nothing_and_can_be_run_again() {
    let client = Client::new("file", Some(Vec::new())).unwrap();
    client.sql(
        "CREATE TABLE t LOCATION 't' AS SELECT value AS id, sha512(value::string) AS h FROM range(40000)",
    );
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

#[test]
fn on_a_terminal_a_copy_shows_progress_and_ctrl_c_stops_only_the_statement() {
    let folder = tempfile::tempdir().unwrap();
    // `script` gives the shell a pseudo-terminal, and `timeout` turns a hang into a failure.
    let mut command = Command::new("timeout");
    command.args([
        "120",
        "script",
        "--quiet",
        "--return",
        "--command",
        "exec \"$LAKESHIFT\" --format csv",
        "/dev/null",
    ]);
    command.env_clear().envs([("LAKESHIFT", env!("CARGO_BIN_EXE_lakeshift")), ("TERM", "xterm")]);
    let mut shell =
        command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keyboard, mut screen) =
        (shell.stdin.take().unwrap(), BufReader::new(shell.stdout.take().unwrap()));
    let mut type_and_see = |keys: &str, texts: &[&str]| {
        keyboard.write_all(keys.as_bytes()).unwrap();
        for text in texts.iter().map(|text| text.as_bytes()) {
            let mut seen = Vec::new();
            while !seen.ends_with(text) {
                let count = screen.read_until(text[text.len() - 1], &mut seen).unwrap();
                assert!(count > 0, "after {keys:?}: {}", String::from_utf8_lossy(&seen));
            }
        }
    };
    let prompt = "lakeshift> ";
    type_and_see("", &[prompt]);
    type_and_see("CREATE TABLE t AS\rSELECT 6 * 7 AS id;\r", &["num_affected_rows", prompt]);
    type_and_see("CREATE TABLE c CLONE t;\r", &["/1 files", "num_copied_files", prompt]);
    type_and_see("SELEC;\r", &["PARSE_SYNTAX_ERROR", prompt]);
    type_and_see("SELECT value + 7000 FROM range(1000000000000);\r", &["7001"]);
    type_and_see("\x03", &["Interrupted", prompt]);
    type_and_see("SELECT id FROM c;\r", &["\n42\r", prompt]);
    type_and_see("\x04", &[]);
    assert!(shell.wait().unwrap().success());
}
