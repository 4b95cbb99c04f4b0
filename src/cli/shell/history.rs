//! Keeps the shell's history in a file, which rustyline makes readable by its owner alone.

use std::path::{Path, PathBuf};

use crate::Script;
use lakeshift_core::catalog::holds_token;
use rustyline::history::{DefaultHistory, History};

use crate::cli::warnings;

/// Holds no path if there is no place for the file, or once it has failed.
pub struct HistoryFile(Option<PathBuf>);

impl HistoryFile {
    pub fn load(history: &mut DefaultHistory) -> Self {
        // Saving sets the file's mode, which must not happen to a device such as /dev/null.
        let mut file = Self(location().filter(|path| !path.exists() || path.is_file() || path.is_dir()));
        file.attempt(|path| if path.exists() { history.load(path) } else { Ok(()) });
        file
    }

    /// Appends, so that shells that are open at the same time keep each other's entries.
    pub fn add(&mut self, history: &mut DefaultHistory, entry: &str) {
        if !sets_secret(entry) && !holds_token(entry) && history.add(entry).unwrap_or(false) {
            self.attempt(|path| {
                if let Some(folder) = path.parent() {
                    std::fs::create_dir_all(folder)?;
                }
                history.append(path)
            });
        }
    }

    fn attempt(&mut self, work: impl FnOnce(&Path) -> rustyline::Result<()>) {
        let Some(path) = self.0.take() else { return };
        match work(&path) {
            Ok(()) => self.0 = Some(path),
            Err(error) => warnings::print(&format!(
                "the history is not saved in {}: {error}. Set LAKESHIFT_HISTORY to another file.",
                path.display()
            )),
        }
    }
}

/// Scripts for Spark give it credentials with `SET`. lakeshift refuses that, but only after the entry is saved.
fn sets_secret(entry: &str) -> bool {
    Script::split(entry).all().any(|statement| {
        let statement = Script::code(statement).to_lowercase();
        let key = statement.strip_prefix("set").and_then(|rest| rest.split('=').next()).unwrap_or_default();
        ["credential", "key", "password", "sas", "secret", "token"].iter().any(|word| key.contains(word))
    })
}

fn location() -> Option<PathBuf> {
    if let Some(file) = std::env::var_os("LAKESHIFT_HISTORY") {
        return (!file.is_empty()).then(|| PathBuf::from(file));
    }
    let folder = |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = folder("HOME").or_else(|| folder("USERPROFILE"));
    let state = folder("XDG_STATE_HOME").or_else(|| home.map(|home| home.join(".local/state")))?;
    Some(state.join("lakeshift/history"))
}
