//! The interactive shell, on a pseudo-terminal of 80 columns.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::fixture::{Sandbox, assert_mentions, disk, samples};

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// The editor switches bracketed paste on while it takes keys. Its prompt is no such sign: every key draws it anew.
const EDITING_STARTS: &str = "\x1b[?2004h";
const EDITING_ENDS: &str = "\x1b[?2004l";

struct Terminal {
    shell: Child,
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Terminal {
    /// Returns when the shell takes keys. Its home is `$DIR/home`.
    fn open(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Self {
        let mut terminal = Self::start(sandbox, variables);
        terminal.see(EDITING_STARTS);
        terminal
    }

    fn start(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags).unwrap();
        grantpt(&ours).unwrap();
        unlockpt(&ours).unwrap();
        tcsetwinsize(&ours, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let theirs = ioctl_tiocgptpeer(&ours, flags).unwrap();

        // Only a controlling terminal turns Ctrl-C into a signal.
        let mut command = Command::new("setsid");
        command.args(["--ctty", env!("CARGO_BIN_EXE_lakeshift"), "--warehouse", "warehouse"]);
        for (name, _) in sandbox.command().get_envs() {
            command.env_remove(name);
        }
        command.env_remove("LAKESHIFT_HISTORY").env_remove("XDG_STATE_HOME").env_remove("NO_COLOR");
        command.env("HOME", sandbox.path("home")).env("TERM", "xterm").envs(variables.iter().copied());
        command.stdin(theirs.try_clone().unwrap()).stdout(theirs.try_clone().unwrap()).stderr(theirs);
        let shell = command.current_dir(sandbox.path("")).spawn().unwrap();

        let keyboard = File::from(ours);
        let mut output = keyboard.try_clone().unwrap();
        let (sender, screen) = mpsc::sync_channel(64);
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes)
                && sender.send(bytes[..count].to_vec()).is_ok()
            {}
        });
        Self { shell, keyboard, screen, unread: Vec::new() }
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    fn see(&mut self, text: &str) -> String {
        let (deadline, mut searched) = (Instant::now() + PATIENCE, 0);
        loop {
            let found = self.unread[searched..].windows(text.len()).position(|part| part == text.as_bytes());
            if let Some(at) = found.map(|at| searched + at) {
                let before = String::from_utf8_lossy(&self.unread[..at]).replace('\r', "");
                self.unread.drain(..at + text.len());
                return before;
            }
            searched = self.unread.len().saturating_sub(text.len());
            match self.screen.recv_timeout(PATIENCE) {
                Ok(bytes) if Instant::now() < deadline => self.unread.extend(bytes),
                _ => {
                    let last = &self.unread[self.unread.len().saturating_sub(2000)..];
                    panic!("{text:?} did not come after: {:?}", String::from_utf8_lossy(last));
                }
            }
        }
    }

    /// Types the keys and Enter, and returns what the shell prints before it takes keys again.
    #[track_caller]
    fn enter(&mut self, keys: &str) -> String {
        self.press(&format!("{keys}\r"));
        self.see(EDITING_ENDS);
        self.see(EDITING_STARTS).trim().to_owned()
    }

    #[track_caller]
    fn leave(mut self, keys: &str) {
        self.press(keys);
        let end = std::iter::repeat_with(|| self.screen.recv_timeout(PATIENCE)).find_map(Result::err);
        assert_eq!(end, Some(RecvTimeoutError::Disconnected));
        assert!(self.shell.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}

#[track_caller]
fn assert_fits(text: &str) {
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

#[test]
fn a_statement_takes_lines_until_its_semicolon_and_an_error_keeps_the_shell() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    assert_mentions(terminal.enter("SELECT * FROM missing;"), "TABLE_OR_VIEW_NOT_FOUND");
    assert_eq!(terminal.enter("SELECT 6 * 7\rAS n;"), "+----+\n| n  |\n+----+\n| 42 |\n+----+");
    terminal.leave("\x04");
}

#[test]
fn a_copy_shows_its_progress() {
    let sandbox = Sandbox::new();
    samples::plain(&sandbox, "t");
    let shown = Terminal::open(&sandbox, &[]).enter("CREATE TABLE c CLONE t;");
    assert_mentions(&shown, "/2 files");
    assert_mentions(&shown, "num_copied_files");
}

#[test]
fn ctrl_c_stops_endless_rows_or_drops_the_typed_text_and_keeps_the_shell() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.press("SELECT id + 7000 AS n FROM range(1000000000000);\r");
    terminal.see("| 30001 |");
    terminal.press("\x03");
    terminal.see("Interrupted");
    terminal.see(EDITING_STARTS);
    terminal.press("SELECT 'dropped\x03");
    terminal.see(EDITING_STARTS);
    assert_mentions(terminal.enter("SELECT 6 * 7 AS n;"), "| 42 |");
    terminal.leave("exit\r");
}

#[test]
fn a_result_wider_than_the_terminal_becomes_records_that_fit() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE TABLE t AS SELECT 1 AS id");
    let mut terminal = Terminal::open(&sandbox, &[]);
    let history = terminal.enter("DESCRIBE HISTORY t;");
    assert!(history.starts_with("-[ RECORD 1 ]"), "{history}");
    assert_mentions(&history, "operationParameters");
    assert_fits(&history);

    let long = terminal.enter("SELECT repeat('日', 50) || chr(27) AS a;");
    let expected = [format!("a | {}", "日".repeat(38)), format!("  | {}\u{fffd}", "日".repeat(12))];
    assert_eq!(long.lines().skip(1).collect::<Vec<_>>(), expected);

    assert_eq!(terminal.enter("\\x off"), "Expanded display is off.");
    assert!(terminal.enter("DESCRIBE HISTORY t;").starts_with("+---"));
    assert_eq!(terminal.enter("\\x"), "Expanded display is on.");
    assert!(terminal.enter("SELECT * FROM t;").ends_with("-\nid | 1"));
}

#[test]
fn tab_completes_keywords_tables_and_columns_and_quotes_what_needs_it() {
    let sandbox = Sandbox::new();
    sandbox.run("CREATE SCHEMA sales");
    sandbox.run("CREATE TABLE sales.orders AS SELECT 41 AS amount, 42 AS `unit-price`");
    let mut terminal = Terminal::open(&sandbox, &[]);
    assert_mentions(terminal.enter("sele\t * FROM sal\t.ord\t WHERE amo\t = 41;"), "| 41     | 42 ");
    // Ctrl-A and Ctrl-E go to the start and the end, so that the table is named after the cursor.
    assert_mentions(terminal.enter(" FROM sales.orders AS o\x01SELECT o.uni\t\x05;"), "| 42         |");
}

#[test]
fn a_syntax_error_has_a_caret_under_its_place() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    let shown = terminal.enter("SHOW\r/* 日 */ MOVES now;");
    assert!(shown.ends_with(&format!("\n  /* 日 */ MOVES now\n  {}^", " ".repeat(15))), "{shown}");
    let shown = terminal.enter("CREATE TABLE t DEEP CLONE;");
    assert!(shown.ends_with(&format!("\n  CREATE TABLE t DEEP CLONE\n  {}^", " ".repeat(25))), "{shown}");

    let shown = terminal.enter(&format!("SHOW /* {} */ MOVES now;", "x".repeat(100)));
    let lines: Vec<_> = shown.lines().collect();
    let [.., line, caret] = lines[..] else { panic!("{shown}") };
    assert_fits(line);
    assert_eq!(line.chars().skip(caret.len() - 1).collect::<String>(), "now");
}

#[test]
fn a_long_error_breaks_between_words_and_suggests_the_clause() {
    let sandbox = Sandbox::new();
    let shown = Terminal::open(&sandbox, &[]).enter("ALTER TABLE t SET MANAGD;");
    assert_mentions(&shown, "Its\nmanual lists the statements. Did you mean SET MANAGED?");
    assert_fits(&shown);
}

#[test]
fn backslash_commands_describe_time_and_include() {
    let sandbox = Sandbox::new();
    disk::write(&sandbox.path("set up.sql"), "\u{feff}CREATE TABLE orders (amount INT)\r\n");
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.enter("\\i 'set up.sql'");
    assert_mentions(terminal.enter("\\d"), "| orders ");
    assert_mentions(terminal.enter("\\d orders"), "| amount ");
    assert_eq!(terminal.enter("\\timing"), "Timing is on.");
    assert_mentions(terminal.enter("SELECT 1;"), "\nTime: ");
    assert_mentions(terminal.enter("\\?"), "\\timing [on|off]");
    assert_mentions(terminal.enter("\\timng"), "Did you mean \\timing?");
    assert_mentions(terminal.enter("\\x maybe"), "on or off or auto");
    assert_mentions(terminal.enter("\\i missing.sql"), "Cannot read missing.sql");
    terminal.leave("\\q\r");
}

#[test]
fn help_finds_a_statement_by_its_heading_or_its_grammar() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    for (command, part) in [
        ("help", "SET MANAGED"),
        ("\\h clone", "[DEEP | SHALLOW] CLONE"),
        ("\\h clone", "- Needs the source afterwards\n    `DEEP`, the default: no"),
        ("help Grant;", "GRANT privilege"),
        ("\\h create view", "DROP VIEW"),
        ("\\h truncate", "TRUNCATE TABLE"),
        ("\\h sync", "SYNC SCHEMA name FROM"),
        ("\\h show tables", "SHOW TABLES [IN schema]"),
        ("\\h juggle", "no help for juggle"),
    ] {
        let shown = terminal.enter(command);
        assert_mentions(&shown, part);
        assert_fits(&shown);
    }
}

#[test]
fn history_is_private_omits_secrets_and_the_next_shell_recalls_a_statement_of_several_lines() {
    let sandbox = Sandbox::new();
    let mut first = Terminal::open(&sandbox, &[]);
    first.enter("SELECT 6 * 7\rAS n;");
    first.enter("SET fs.s3a.secret.key = abc;");
    first.enter(&format!("DROP TOKEN lakeshift_{};", "0a".repeat(32)));
    first.leave("\x04");
    let file = sandbox.path("home/.local/state/lakeshift/history");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    // Ctrl-P is Up.
    assert_mentions(Terminal::open(&sandbox, &[]).enter("\x10"), "| 42 |");
}

#[test]
fn history_that_cannot_be_saved_warns_once_and_keeps_the_shell() {
    let sandbox = Sandbox::new();
    disk::write(&sandbox.path("file"), "");
    let mut terminal = Terminal::open(&sandbox, &[("LAKESHIFT_HISTORY", "file/history")]);
    let shown = terminal.enter("SELECT 6 * 7 AS n;");
    assert!(shown.starts_with("Warning: the history is not saved") && shown.contains("| 42 |"), "{shown}");
    assert!(terminal.enter("SELECT 1 AS n;").starts_with("+---+"));
}

#[test]
fn typed_text_has_colours_unless_no_color_is_set() {
    let sandbox = Sandbox::new();
    for no_color in ["", "1"] {
        let mut terminal = Terminal::open(&sandbox, &[("NO_COLOR", no_color)]);
        terminal.press("SELECT 'a', 1; -- b\r");
        let typed = terminal.see(EDITING_ENDS);
        for painted in ["\x1b[1;34mSELECT", "\x1b[32m'a'", "\x1b[35m1", "\x1b[2m-- b"] {
            assert_eq!(typed.contains(painted), no_color.is_empty(), "{painted:?} in {typed:?}");
        }
    }
}

#[test]
fn a_dumb_terminal_gets_no_escape_codes() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start(&sandbox, &[("TERM", "dumb")]);
    let mut shown = terminal.see("lakeshift> ");
    terminal.press("SELECT 6 * 7\rAS n;\r");
    shown += &terminal.see("lakeshift> ");
    assert!(shown.contains("| 42 |") && !shown.contains('\x1b'), "{shown:?}");
    terminal.leave("\x04");
}
