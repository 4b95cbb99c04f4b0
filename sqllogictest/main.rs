//! Runs the scripts in `sql-tests/` with `lakeshift test`. An argument keeps only those whose names contain it.

use std::io;
use std::path::Path;
use std::process::{Command, ExitCode};

fn main() -> io::Result<ExitCode> {
    let filter = libtest_mimic::Arguments::from_args().filter.unwrap_or_default();
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), Path::new("sql-tests"));
    let mut scripts = Vec::new();
    for entry in std::fs::read_dir(root.join(folder))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".slt") && name.contains(&filter) {
            scripts.push(folder.join(name));
        }
    }
    if scripts.is_empty() {
        eprintln!(
            "No script in sql-tests/ has {filter:?} in its name. For a Rust test, add --lib or --test integration."
        );
        return Ok(ExitCode::FAILURE);
    }
    scripts.sort();
    let status =
        Command::new(env!("CARGO_BIN_EXE_lakeshift")).current_dir(root).arg("test").args(scripts).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
