//! The interactive shell.

use lakeshift::Script;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Editor, Helper};

use super::{Failure, Runner};

pub fn run(runner: &Runner) -> Result<(), Failure> {
    let failed = |error: ReadlineError| Failure::Message(format!("Cannot use the terminal: {error}."));
    let mut editor = Editor::<Statements, DefaultHistory>::new().map_err(failed)?;
    editor.set_helper(Some(Statements));
    eprintln!("lakeshift {}, warehouse {}", env!("CARGO_PKG_VERSION"), runner.warehouse.location());
    eprintln!("End a statement with a semicolon. Ctrl-C stops one, and Ctrl-D leaves.");
    loop {
        let text = match editor.readline("lakeshift> ") {
            Ok(text) if is_exit(&text) => return Ok(()),
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        editor.add_history_entry(&text).map_err(failed)?;
        match runner.script(&text) {
            Err(Failure::PipeClosed) => return Err(Failure::PipeClosed),
            Err(failure) => _ = failure.report(),
            Ok(()) => {}
        }
    }
}

fn is_exit(text: &str) -> bool {
    ["exit", "quit", "\\q"].iter().any(|word| text.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

/// Keeps the editor open until the text ends with a whole statement.
struct Statements;

impl Validator for Statements {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let whole = is_exit(context.input()) || Script::split(context.input()).rest.is_none();
        Ok(if whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Statements {
    type Candidate = String;
}

impl Hinter for Statements {
    type Hint = String;
}

impl Highlighter for Statements {}

impl Helper for Statements {}
