//! The flags and commands, with their help and their completions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

#[cfg(feature = "cluster")]
use super::cluster;
use super::runner::SessionFlags;
#[cfg(feature = "server")]
use super::serve;
use super::{maintain, rehearsal};

const EXAMPLES: &str = r#"Examples:
  Open the shell, where \h explains each statement:
    lakeshift --warehouse ./lake

  Name a Delta table, and clone it:
    lakeshift -c "CREATE TABLE orders USING DELTA LOCATION '/data/orders'"
    lakeshift -c "CREATE TABLE dev SHALLOW CLONE orders"

  Hand a result to another program:
    lakeshift --format json -c "DESCRIBE HISTORY orders"

  Rehearse a migration, then run it:
    lakeshift test migration.slt
    lakeshift -f migration.sql --param env=prod"#;

/// Clone Delta Lake tables, and move them into managed storage and back, in SQL.
///
/// With neither -c nor -f, statements come from standard input: a shell on a terminal, else a script.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Flags {
    #[command(flatten)]
    pub session: SessionFlags,

    /// Run these statements. May be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Vec<String>,

    /// Run the statements in this script or exported notebook. May be repeated, and runs in order with -c
    #[arg(short, long, value_name = "FILE")]
    pub file: Vec<PathBuf>,

    #[command(subcommand)]
    pub task: Option<Task>,
}

#[derive(Subcommand)]
pub enum Task {
    /// Compact, checkpoint and vacuum managed tables, and empty the locations that tables have left
    Maintain(maintain::Flags),
    /// Run sqllogictest files, each in a throwaway warehouse. They can read real tables, but not change them
    Test(rehearsal::Flags),
    /// Let other tools find tables by name, through Unity Catalog's REST API. Needs CREATE TOKEN or LAKESHIFT_TOKEN
    #[cfg(feature = "server")]
    Serve(serve::Flags),
    /// Run the scheduler of a cluster that copies files
    #[cfg(feature = "cluster")]
    Scheduler(cluster::SchedulerFlags),
    /// Copy files for a scheduler, with the credentials in this environment
    #[cfg(feature = "cluster")]
    Executor(cluster::ExecutorFlags),
    /// Print the script that completes these flags in your shell
    Completions {
        /// The shell to write it for
        #[arg(value_enum, ignore_case = true)]
        shell: Shell,
    },
}

pub fn print_completions(shell: Shell) -> io::Result<()> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Flags::command(), "lakeshift", &mut script);
    io::stdout().write_all(&script)?;
    io::stdout().flush()
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    // In upper case, `M` would be months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(pause) if !text.contains('.') && (1..=u32::MAX.into()).contains(&pause.as_secs()) => Ok(pause),
        _ => Err("give a whole number above zero and a unit, such as 90s, 15m, 6h or 1d"),
    }
}
