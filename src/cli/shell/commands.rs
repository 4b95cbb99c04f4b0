//! The shell's own commands, such as `\d`. Each takes one line, and needs no semicolon.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::manual;
use crate::cli::output::Expanded;
use crate::cli::source::Source;
use crate::cli::{Failure, Runner, input};

pub const NAMES: [&str; 7] = ["\\d", "\\h", "\\i", "\\q", "\\timing", "\\x", "\\?"];

const HELP: &str = r"\d [name]          List the tables, or describe one
\h [statement]     List the statements, or explain one. So does help
\i FILE            Run a script or an exported notebook
\timing [on|off]   Show how long each statement takes
\x [on|off|auto]   Show rows as records. auto does so if a table is too wide
\?                 Show this list
\q                 Leave. So do exit, quit and Ctrl-D

Tab completes a word, Up and Ctrl-R recall statements, and Ctrl-C stops one.";

pub struct Command<'a> {
    name: String,
    argument: &'a str,
}

/// The commands that `text` starts with, and the SQL after them. Pasted text can hold both.
pub fn split(mut text: &str) -> (Vec<Command<'_>>, &str) {
    let mut commands = Vec::new();
    loop {
        text = text.trim_start();
        let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
        let Some(command) = Command::parse(line) else { return (commands, text) };
        commands.push(command);
        text = rest;
    }
}

impl<'a> Command<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim_end().trim_end_matches(';');
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (name, argument) = (name.to_lowercase(), argument.trim());
        let name = match name.as_str() {
            "exit" | "quit" if argument.is_empty() => "\\q",
            "help" | "\\help" => "\\h",
            name if name.starts_with('\\') => name,
            _ => return None,
        };
        Some(Self { name: name.to_owned(), argument })
    }

    pub fn run(&self, runner: &Runner) -> Result<ControlFlow<()>, Failure> {
        match (self.name.as_str(), self.argument) {
            ("\\q", _) => return Ok(ControlFlow::Break(())),
            ("\\?", _) => writeln!(io::stdout(), "{HELP}")?,
            ("\\h", topic) => writeln!(io::stdout(), "{}", manual::help(topic)?)?,
            ("\\d", "") => runner.run(&[Source::typed("SHOW TABLES")])?,
            ("\\d", name) => runner.run(&[Source::typed(&format!("DESCRIBE TABLE {name}"))])?,
            ("\\i", "") => return Err(Failure::Message("\\i needs a file, as in \\i setup.sql.".into())),
            ("\\i", file) => runner.run(&input::read_scripts(&path(file))?)?,
            ("\\timing", _) => {
                let choices = [("on", true), ("off", false)];
                runner.timing.set(self.switch("Timing", runner.timing.get(), &choices)?);
            }
            ("\\x", _) => {
                let choices = [("on", Expanded::On), ("off", Expanded::Off), ("auto", Expanded::Auto)];
                runner.expanded.set(self.switch("Expanded display", runner.expanded.get(), &choices)?);
            }
            (name, _) => return Err(unknown(name)),
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Announces the choice that the argument names. Without one, it is the first choice that changes something.
    fn switch<T: Copy + PartialEq>(&self, what: &str, now: T, choices: &[(&str, T)]) -> Result<T, Failure> {
        let chosen = choices.iter().find(|(word, value)| match self.argument {
            "" => *value != now,
            argument => word.eq_ignore_ascii_case(argument),
        });
        let Some((word, value)) = chosen else {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            let message = format!("{} takes {}, not {}.", self.name, words.join(" or "), self.argument);
            return Err(Failure::Message(message));
        };
        _ = writeln!(io::stderr(), "{what} is {word}.");
        Ok(*value)
    }
}

fn unknown(name: &str) -> Failure {
    // A command with letters after it, such as psql's `\dt`, is nearest to that command.
    let nearest = NAMES
        .into_iter()
        .filter(|known| name.len() > 2 && known.get(..2) == name.get(..2))
        .chain(NAMES.into_iter().filter(|known| known.len() > 2 && strsim::osa_distance(known, name) <= 2))
        .next();
    let suggestion = nearest.map(|known| format!(" Did you mean {known}?")).unwrap_or_default();
    Failure::Message(format!("There is no command {name}.{suggestion} \\? lists the commands."))
}

/// A file's name as a system shell would take it: in quotes, with `\ ` for a space, or below `~`.
fn path(text: &str) -> PathBuf {
    let text = text.trim_matches(['\'', '"']).replace("\\ ", " ");
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(&text),
    }
}
