//! Scripts from files and from standard input, in the forms in which people save them.

mod notebook;

use std::io::{self, BufRead, Read};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use crate::Script;
use encoding_rs::{Encoding, UTF_8};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::source::{Origin, Source};
use super::{Failure, Runner};

const STANDARD_INPUT: &str = "<stdin>";

/// Twice the longest statement, so that the library's own error is the one that people see.
const LONGEST_PENDING: usize = 32 << 20;

/// A writer that is silent for this long may be waiting for an answer.
const PAUSE: Duration = Duration::from_millis(20);

pub fn read_text(path: &Path) -> io::Result<String> {
    decode(&std::fs::read(path)?)
}

fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    // UTF-16 without a mark can pass for UTF-8 that is full of zeros.
    if is_malformed || text.contains('\0') {
        return Err(io::Error::other("it is not UTF-8, or UTF-16 with a byte-order mark. Save it as UTF-8"));
    }
    Ok(unify_line_ends(&text))
}

/// A string that spans lines then has the same value whichever system saved the script.
fn unify_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub fn read_scripts(path: &Path) -> Result<Vec<Source>, Failure> {
    let file = path.display().to_string();
    scripts(
        read_text(path).map_err(|error| Failure::Message(format!("Cannot read {file}: {error}.")))?,
        &file,
    )
}

/// A plain file is one script, and a notebook has one for each SQL cell.
fn scripts(text: String, file: &str) -> Result<Vec<Source>, Failure> {
    match notebook::is_export(&text) {
        true => notebook::scripts(&text, file),
        false => Ok(vec![Source { text, origin: Some(Origin::at_line(file, 1)) }]),
    }
}

pub fn run_standard_input(runner: &Runner) -> Result<(), Failure> {
    // A file that is redirected is all there, so its variables can be checked before anything runs.
    if !std::fs::metadata("/dev/stdin").is_ok_and(|input| input.is_file()) {
        return run_pipe(runner);
    }
    let mut bytes = Vec::new();
    let text = io::stdin().read_to_end(&mut bytes).and_then(|_| decode(&bytes)).map_err(unreadable)?;
    runner.run(&scripts(text, STANDARD_INPUT)?)
}

fn unreadable(error: io::Error) -> Failure {
    Failure::Message(format!("Cannot read standard input: {error}."))
}

/// Runs each statement as soon as it is whole, so that another program can hold a dialogue.
fn run_pipe(runner: &Runner) -> Result<(), Failure> {
    // Reading on a thread of its own lets Ctrl-C end the wait for a line.
    let (sender, mut receiver) = mpsc::channel::<io::Result<String>>(64);
    std::thread::spawn(move || {
        while read_piece().transpose().is_some_and(|piece| sender.blocking_send(piece).is_ok()) {}
    });
    let mut pieces = pin!(stream::poll_fn(|context| receiver.poll_recv(context)).peekable());
    let mut line = 1;
    let mut run = |text: String| {
        let origin = Some(Origin::at_line(STANDARD_INPUT, line));
        line += text.matches('\n').count();
        runner.run(&[Source { text, origin }])
    };
    let (mut pending, mut is_notebook) = (String::new(), None);
    let (mut may_be_whole, mut scanned) = (false, 0);
    while let Some(piece) = runner.runtime.interruptible(async { Ok(pieces.next().await) })? {
        let piece = piece.map_err(unreadable)?;
        pending.push_str(&piece);
        if is_notebook.is_none() && !piece.trim().is_empty() {
            is_notebook = Some(notebook::is_export(&piece));
        }
        // Nothing of a notebook runs until its last cell is known to be SQL.
        if is_notebook == Some(true) {
            continue;
        }
        may_be_whole |= piece.contains(';');
        // A long statement with a semicolon in each line must not be scanned once for each.
        let pauses = async { Ok(timeout(PAUSE, pieces.as_mut().peek()).await.is_err()) };
        if may_be_whole && (pending.len() > 2 * scanned || runner.runtime.interruptible(pauses)?) {
            // An open comment counts as an unfinished statement, so nothing that goes on is cut.
            let rest = pending.split_off(pending.len() - Script::split(&pending).rest.map_or(0, str::len));
            run(std::mem::replace(&mut pending, rest))?;
            (may_be_whole, scanned) = (false, pending.len());
        }
        if pending.len() > LONGEST_PENDING {
            run(pending)?;
            return Err(unreadable(io::Error::other(
                "it has no semicolon in 32 MB. Split it into shorter statements",
            )));
        }
    }
    if is_notebook == Some(true) {
        runner.run(&notebook::scripts(&pending, STANDARD_INPUT)?)
    } else {
        run(pending)
    }
}

/// A line, or all of the input if it is in UTF-16, whose lines do not end at a byte.
fn read_piece() -> io::Result<Option<String>> {
    let (mut input, mut bytes) = (io::stdin().lock(), Vec::new());
    (&mut input).take(LONGEST_PENDING as u64 + 1).read_until(b'\n', &mut bytes)?;
    if Encoding::for_bom(&bytes).is_some_and(|(encoding, _)| encoding != UTF_8) {
        input.read_to_end(&mut bytes)?;
    }
    (!bytes.is_empty()).then(|| decode(&bytes)).transpose()
}
