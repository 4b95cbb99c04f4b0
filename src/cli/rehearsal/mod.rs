//! `lakeshift test`: runs sqllogictest files, each in a throwaway warehouse.
//!
//! Nothing here sees the flags that name a warehouse, a catalog or a cluster.

mod connection;
mod records;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Parameters;
use sqllogictest::Record;

use self::connection::{Connection, Folders};
use super::Failure;
use super::runtime::Runtime;

/// Who makes each warehouse, and whom each connection starts as.
const FIRST_PRINCIPAL: &str = "admin";

#[derive(clap::Args)]
pub struct Flags {
    /// The files to run. In them, ${SCRATCH} is an empty folder and ${WAREHOUSE} the warehouse
    #[arg(value_name = "FILE.slt", required = true)]
    files: Vec<PathBuf>,
}

pub fn run(
    Flags { files }: Flags,
    parameters: &Parameters,
    memory_limit: Option<&str>,
) -> Result<(), Failure> {
    let runtime = Runtime::start()?;
    let root = tempfile::Builder::new().prefix("lakeshift-test-").tempdir().map_err(no_folder)?;
    let result = run_all(&runtime, &files, root.path(), parameters, memory_limit);
    // The workers of an interrupted statement could make a folder anew, so they end before it is removed.
    drop(runtime);
    drop(root);
    result.map_err(Failure::for_good)
}

fn run_all(
    runtime: &Runtime,
    files: &[PathBuf],
    root: &Path,
    parameters: &Parameters,
    memory_limit: Option<&str>,
) -> Result<(), Failure> {
    let mut failed = 0;
    for file in files {
        match runtime.interruptible(run_file(file, root, parameters, memory_limit)) {
            Ok(()) => writeln!(io::stdout(), "ok    {}", file.display())?,
            Err(failure @ Failure::Message(_)) => {
                writeln!(io::stdout(), "FAIL  {}", file.display())?;
                _ = failure.report();
                failed += 1;
            }
            Err(other) => return Err(other),
        }
    }
    writeln!(io::stdout(), "{} passed, {failed} failed", files.len() - failed)?;
    if failed == 0 { Ok(()) } else { Err(Failure::Reported) }
}

async fn run_file(
    file: &Path,
    root: &Path,
    parameters: &Parameters,
    memory_limit: Option<&str>,
) -> Result<(), Failure> {
    let mut records = records::read(file)?;
    let folder = tempfile::tempdir_in(root).map_err(no_folder)?;
    let folders = Folders::make(folder.path()).map_err(no_folder)?;
    let mut runner = sqllogictest::Runner::new(|| {
        Connection::open(folders.clone(), parameters.clone(), FIRST_PRINCIPAL, memory_limit)
    });
    for (name, path) in folders.variables() {
        runner.set_var(name.to_owned(), path.to_owned());
    }
    for record in &mut records {
        // Left to the system's shell, a variable would be empty, and `rm ${SCRATCH}/t` would aim at the root.
        if let Record::System { command, .. } = record {
            for (name, path) in folders.variables() {
                *command = expand(command, name, path);
            }
        }
    }
    let result = runner.run_multi_async(records).await;
    result.map_err(|error| Failure::Message(error.display(false).to_string().trim_end().to_owned()))
}

/// Replaces `${name}` and `$name`, but not the start of a longer name.
fn expand(command: &str, name: &str, value: &str) -> String {
    let (command, bare) = (command.replace(&format!("${{{name}}}"), value), format!("${name}"));
    let mut parts = command.split(&bare);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, rest| {
        let goes_on = rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        done + if goes_on { &bare } else { value } + rest
    })
}

fn no_folder(error: io::Error) -> Failure {
    Failure::Message(format!("Cannot make a temporary folder: {error}. Set TMPDIR to a folder with room."))
}
