//! The interactive shell.

mod commands;
mod completion;
mod editing;
mod history;
mod keywords;
mod manual;
mod names;
mod tokens;

use std::io::{self, Write};
use std::ops::ControlFlow;

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Editor};

use self::editing::Editing;
use self::history::HistoryFile;
use super::source::Source;
use super::{Failure, Runner};

const HISTORY_LENGTH: usize = 10_000;

pub fn run(runner: &Runner) -> Result<(), Failure> {
    let failed = |error: ReadlineError| Failure::Message(format!("Cannot use the terminal: {error}."));
    let config = Config::builder().max_history_size(HISTORY_LENGTH).map_err(failed)?;
    let config = config.completion_type(CompletionType::List).build();
    let mut editor = Editor::<Editing<'_>, DefaultHistory>::with_config(config).map_err(failed)?;
    editor.set_helper(Some(Editing { runner }));
    _ = writeln!(
        io::stderr(),
        "lakeshift {}, warehouse {}\nEnd a statement with a semicolon. Ctrl-C stops one, Ctrl-D leaves, and \\? helps.",
        env!("CARGO_PKG_VERSION"),
        runner.warehouse.location()
    );
    let mut history = HistoryFile::load(editor.history_mut());
    loop {
        let text = match editor.readline("lakeshift> ") {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        // It is saved before it runs, so that a statement that is killed can be recalled and go on.
        history.add(editor.history_mut(), text.trim());
        runner.runtime.forget_interrupts();
        match enter(runner, &text) {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => return Ok(()),
            Err(Failure::PipeClosed) => return Err(Failure::PipeClosed),
            Err(failure) => _ = failure.report(),
        }
    }
}

fn enter(runner: &Runner, text: &str) -> Result<ControlFlow<()>, Failure> {
    let (commands, sql) = commands::split(text);
    for command in commands {
        if command.run(runner)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    runner.run(&[Source::typed(sql)]).map(ControlFlow::Continue)
}
