//! Scripts as editors save them: with or without a byte-order mark, in UTF-8 or UTF-16.

use std::io::{self, BufRead, Read};
use std::path::Path;

use lakeshift::Script;
use tokio::sync::mpsc;

use super::{Failure, Runner};

/// Twice the longest statement, so that the library's own error is the one that people see.
const LONGEST_PENDING: usize = 32 << 20;

pub fn read_file(path: &Path) -> Result<String, Failure> {
    let text = std::fs::read(path).and_then(|bytes| decode(&bytes));
    text.map_err(|error| Failure::Message(format!("Cannot read {}: {error}.", path.display())))
}

fn decode(bytes: &[u8]) -> io::Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok(),
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    let text = text
        .filter(|text| !text.contains('\0'))
        .ok_or_else(|| io::Error::other("it is not UTF-8 or UTF-16 text. Save it as UTF-8"))?;
    // A string that spans lines then has the same value whichever system saved the script.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Runs each statement of standard input as soon as it is whole, so that another program can hold a dialogue.
pub fn for_each_statement(runner: &Runner) -> Result<(), Failure> {
    // Reading on a thread of its own lets Ctrl-C end the wait for a line.
    let (sender, mut lines) = mpsc::channel(64);
    std::thread::spawn(move || {
        while read_piece().transpose().is_some_and(|piece| sender.blocking_send(piece).is_ok()) {}
    });
    let mut pending = String::new();
    while let Some(line) = runner.interruptible(async { Ok(lines.recv().await) })? {
        let line = line.map_err(|error| Failure::Message(format!("Cannot read standard input: {error}.")))?;
        pending.push_str(&line);
        if line.contains(';') {
            let script = Script::split(&pending);
            script.statements.iter().try_for_each(|statement| runner.statement(statement))?;
            pending = script.rest.unwrap_or_default().to_owned();
        }
        if pending.len() > LONGEST_PENDING {
            break;
        }
    }
    runner.script(&pending)
}

/// A line, or all of the input if it is in UTF-16, whose lines do not end at a byte.
fn read_piece() -> io::Result<Option<String>> {
    let (mut input, mut bytes) = (io::stdin().lock(), Vec::new());
    (&mut input).take(LONGEST_PENDING as u64 + 1).read_until(b'\n', &mut bytes)?;
    if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
        input.read_to_end(&mut bytes)?;
    }
    (!bytes.is_empty()).then(|| decode(&bytes)).transpose()
}
