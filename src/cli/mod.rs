//! The command line. It uses nothing but the library's public API.
//!
//! `flags` says what to do. A `source` of statements comes from `input` or from the interactive `shell`, `runner` runs
//! each on a `runtime` that Ctrl-C interrupts, and `output` prints its result. Whatever goes wrong ends as a `failure`.
//! Each of the other commands has a module of its own.

mod caret;
#[cfg(feature = "cluster")]
mod cluster;
mod failure;
mod flags;
mod input;
mod maintain;
mod output;
mod progress;
mod rehearsal;
mod runner;
mod runtime;
mod screen;
#[cfg(feature = "server")]
mod serve;
mod shell;
mod source;
mod warnings;

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use crate::Parameters;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use self::failure::Failure;
use self::flags::{Flags, Task};
use self::runner::Runner;
use self::source::Source;

/// Runs the `lakeshift` command, and returns its exit status. The first argument is the program's name.
///
/// It is meant to be all that a process does: it takes over Ctrl-C and `tracing`, and exits at a wrong flag.
pub fn run_command(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    hide_caught_panic();
    warnings::install();
    let matches = Flags::command().get_matches_from(arguments);
    let flags = Flags::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let parameters = flags.session.parameters();
    let parameters =
        parameters.unwrap_or_else(|why| Flags::command().error(ErrorKind::InvalidValue, why).exit());
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let commands = places("command").zip(flags.command.iter().map(|sql| Ok(vec![Source::typed(sql)])));
    let files = places("file").zip(flags.file.iter().map(|file| input::read_scripts(file)));
    let mut sources: Vec<_> = commands.chain(files).collect();
    sources.sort_by_key(|(place, _)| *place);
    // Every file is read first, so that a missing one stops the run before it has changed anything.
    let run = move || {
        run(flags, parameters, sources.into_iter().map(|(_, scripts)| scripts).collect::<Result<_, _>>()?)
    };
    match std::thread::Builder::new().stack_size(runtime::STACK).spawn(run).map(|thread| thread.join()) {
        Ok(Ok(Ok(()))) => 0,
        Ok(Ok(Err(failure))) => failure.report(),
        Ok(Err(panic)) => std::panic::resume_unwind(panic),
        Err(error) => Failure::Message(format!("Cannot start a thread: {error}.")).report(),
    }
}

/// `sources` holds the scripts of each `-c` and `-f`.
fn run(
    Flags { session, task, .. }: Flags,
    parameters: Parameters,
    sources: Vec<Vec<Source>>,
) -> Result<(), Failure> {
    match task {
        Some(_) if !sources.is_empty() => {
            Err(Failure::Message("-c and -f do not go with a command. Run them separately.".into()))
        }
        Some(Task::Maintain(options)) => {
            maintain::run(&Runner::on_existing(&session)?, options).map_err(Failure::for_good)
        }
        Some(Task::Test(options)) => rehearsal::run(options, &parameters, session.memory_limit.as_deref()),
        #[cfg(feature = "server")]
        Some(Task::Serve(options)) => serve::run(&session, options),
        #[cfg(feature = "cluster")]
        Some(Task::Scheduler(options)) => options.run(),
        #[cfg(feature = "cluster")]
        Some(Task::Executor(options)) => options.run(),
        Some(Task::Completions { shell }) => Ok(flags::print_completions(shell)?),
        None => {
            let runner = Runner::new(&session)?.with_parameters(parameters);
            match sources.is_empty() {
                false => runner.run(&sources.into_iter().flatten().collect::<Vec<_>>()),
                true if io::stdin().is_terminal() => shell::run(&runner),
                true => input::run_standard_input(&runner),
            }
        }
    }
}

/// A server goes on whether or not anyone reads its output.
#[cfg(any(feature = "cluster", feature = "server"))]
fn announce(line: &str) {
    _ = io::Write::write_all(&mut io::stdout(), format!("{line}\n").as_bytes());
}

/// When an upload fails at its end, delta-rs makes object_store panic, catches that and returns the real error.
fn hide_caught_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some("Already shut down") {
            report(panic);
        }
    }));
}
