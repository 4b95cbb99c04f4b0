//! Flags, and running statements from them, from files and from standard input.

#[cfg(feature = "cluster")]
mod cluster;
mod input;
mod json;
mod maintain;
mod output;
mod progress;
mod shell;

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use lakeshift::datafusion::prelude::SessionContext;
use lakeshift::{Script, SessionExt, Warehouse};
use tokio::runtime::Runtime;
#[cfg(unix)]
use tokio::signal::unix::{Signal as Interrupts, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Interrupts, ctrl_c as listen_for_interrupts};

use self::output::Format;
use self::progress::ProgressBar;

const DEFAULT_WAREHOUSE: &str = "lakeshift-warehouse";

/// Planning recurses as deep as a statement nests. Only the pages that are touched cost memory.
const STACK: usize = 256 << 20;

/// Clone Delta Lake tables, and move them into managed storage and back, in SQL.
///
/// With neither -c nor -f, statements come from standard input: a shell on a terminal, else a script.
#[derive(Parser)]
#[command(version)]
struct Flags {
    /// The folder or URL for managed tables, made on first use [default: ./lakeshift-warehouse]
    #[arg(long, value_name = "DIR", env = "LAKESHIFT_WAREHOUSE", global = true)]
    warehouse: Option<String>,

    /// A postgres:// URL or an SQLite file [default: catalog.db in the warehouse]
    #[arg(long, value_name = "URL", env = "LAKESHIFT_CATALOG", hide_env_values = true, global = true)]
    catalog: Option<String>,

    /// The principal that statements run as. It is believed, not checked [default: $USER]
    #[arg(long, value_name = "NAME", env = "LAKESHIFT_USER", global = true)]
    user: Option<String>,

    /// The scheduler whose executors copy the files of large deep clones and moves
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "URL", env = "LAKESHIFT_CLUSTER")]
    cluster: Option<String>,

    /// How results are printed
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Table, global = true)]
    format: Format,

    /// Run these statements. May be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,

    /// Run the statements in this file. May be repeated, and runs in order with -c
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,

    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Subcommand)]
enum Task {
    /// Compact, checkpoint and vacuum managed tables, and empty the locations that tables have left
    Maintain(maintain::Flags),
    /// Run the scheduler of a cluster that copies files
    #[cfg(feature = "cluster")]
    Scheduler(cluster::SchedulerFlags),
    /// Copy files for a scheduler, with the credentials in this environment
    #[cfg(feature = "cluster")]
    Executor(cluster::ExecutorFlags),
}

enum Failure {
    Message(String),
    Interrupted,
    /// Whoever reads our output has seen enough.
    PipeClosed,
}

impl From<lakeshift::Error> for Failure {
    fn from(error: lakeshift::Error) -> Self {
        Self::Message(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::PipeClosed
        } else {
            Self::Message(format!("Cannot write the result: {error}."))
        }
    }
}

impl Failure {
    fn report(&self) -> ExitCode {
        use io::Write;

        let (message, status) = match self {
            Self::Message(message) => (message.as_str(), 1),
            Self::Interrupted => {
                ("Interrupted. A clone or a move goes on from here when you run it again.", 130)
            }
            Self::PipeClosed => return ExitCode::from(141),
        };
        _ = writeln!(io::stderr(), "{message}");
        ExitCode::from(status)
    }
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

pub fn main() -> ExitCode {
    hide_caught_panic();
    let matches = Flags::command().get_matches();
    let flags = Flags::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let commands = places("command").zip(flags.command.iter().cloned().map(Ok));
    let mut scripts: Vec<_> =
        commands.chain(places("file").zip(flags.file.iter().map(|file| input::read_file(file)))).collect();
    scripts.sort_by_key(|(place, _)| *place);
    // Every file is read first, so that a missing one stops the run before it has changed anything.
    let run = move || run(flags, scripts.into_iter().map(|(_, script)| script).collect::<Result<_, _>>()?);
    match std::thread::Builder::new().stack_size(STACK).spawn(run).map(|thread| thread.join()) {
        Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
        Ok(Ok(Err(failure))) => failure.report(),
        Ok(Err(panic)) => std::panic::resume_unwind(panic),
        Err(error) => Failure::Message(format!("Cannot start a thread: {error}.")).report(),
    }
}

fn run(mut flags: Flags, scripts: Vec<String>) -> Result<(), Failure> {
    match flags.task.take() {
        Some(_) if !scripts.is_empty() => {
            return Err(Failure::Message("-c and -f do not go with a command. Run them separately.".into()));
        }
        Some(Task::Maintain(options)) => return maintain::run(&Runner::new(flags)?, options),
        #[cfg(feature = "cluster")]
        Some(Task::Scheduler(options)) => return options.run(),
        #[cfg(feature = "cluster")]
        Some(Task::Executor(options)) => return options.run(),
        None => {}
    }
    let runner = Runner::new(flags)?;
    if scripts.is_empty() && io::stdin().is_terminal() {
        return shell::run(&runner);
    }
    if scripts.is_empty() {
        return input::for_each_statement(&runner);
    }
    scripts.iter().try_for_each(|script| runner.script(script))
}

struct Runner {
    runtime: Runtime,
    context: SessionContext,
    warehouse: Warehouse,
    format: Format,
    progress: ProgressBar,
    /// Listens for Ctrl-C from the start, so that one between two statements is not lost.
    interrupts: RefCell<Interrupts>,
}

impl Runner {
    fn new(flags: Flags) -> Result<Self, Failure> {
        let Flags { warehouse, catalog, user, format, .. } = flags;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK / 4).enable_all().build();
        let runtime = runtime.map_err(|error| Failure::Message(format!("Cannot start: {error}.")))?;
        let progress = ProgressBar::default();
        let mut builder = Warehouse::builder().on_progress(progress.observer());
        if let Some(location) = warehouse.as_deref().or(catalog.is_none().then_some(DEFAULT_WAREHOUSE)) {
            builder = builder.location(location);
        }
        #[cfg(feature = "cluster")]
        if let Some(url) = &flags.cluster {
            builder = builder.cluster(url);
        }
        if let Some(catalog) = &catalog {
            builder = builder.catalog(catalog);
        }
        if let Some(user) = &user {
            builder = builder.user(user);
        }
        let (warehouse, context) = (runtime.block_on(builder.open())?, SessionContext::new());
        runtime.block_on(context.install_lakeshift(warehouse.clone()))?;
        let interrupts = runtime.block_on(async { listen_for_interrupts() });
        let interrupts =
            interrupts.map_err(|error| Failure::Message(format!("Cannot listen for Ctrl-C: {error}.")))?;
        Ok(Self { runtime, context, warehouse, format, progress, interrupts: interrupts.into() })
    }

    fn script(&self, text: &str) -> Result<(), Failure> {
        Script::split(text).all().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&self, sql: &str) -> Result<(), Failure> {
        let result = self.interruptible(async {
            let frame = self.context.lakeshift_sql(sql).await;
            self.progress.clear();
            output::print(frame?, self.format).await
        });
        self.progress.clear();
        result
    }

    /// Ctrl-C drops the work, which every statement survives as it does a crash.
    fn interruptible<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let mut interrupts = self.interrupts.borrow_mut();
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                Some(()) = interrupts.recv() => Err(Failure::Interrupted),
                result = work => result,
            }
        })
    }
}

#[cfg(unix)]
fn listen_for_interrupts() -> io::Result<Interrupts> {
    signal(SignalKind::interrupt())
}
