//! Looks up names for completion. It asks in SQL, so it sees what the principal may see and nothing more.

use std::time::Duration;

use crate::{Error, SessionExt};
use tokio::time::{Instant, timeout_at};

use super::keywords;
use crate::cli::{Runner, output};

/// For all look-ups of one Tab, so that a slow catalog or store does not freeze the prompt.
const PATIENCE: Duration = Duration::from_secs(3);

/// A look-up that fails or takes too long finds nothing.
pub struct Names<'a> {
    runner: &'a Runner,
    deadline: Instant,
}

impl<'a> Names<'a> {
    pub fn new(runner: &'a Runner) -> Self {
        Self { runner, deadline: Instant::now() + PATIENCE }
    }

    /// The tables, schemas and catalogs that can follow `qualifier`.
    pub fn below(&self, qualifier: &[String]) -> Vec<String> {
        if qualifier.is_empty() {
            return [self.ask("SHOW TABLES", 1), self.ask("SHOW SCHEMAS", 0), self.ask("SHOW CATALOGS", 0)]
                .concat();
        }
        let parent = dotted(qualifier);
        let tables = format!("SELECT tableName FROM (SHOW TABLES IN {parent}) WHERE NOT isTemporary");
        [self.ask(&tables, 0), self.ask(&format!("SHOW SCHEMAS IN {parent}"), 0)].concat()
    }

    pub fn columns(&self, table: &[String]) -> Vec<String> {
        self.ask(&format!("SHOW COLUMNS IN {}", dotted(table)), 0)
    }

    fn ask(&self, sql: &str, column: usize) -> Vec<String> {
        if Instant::now() >= self.deadline {
            return Vec::new();
        }
        let query = async {
            let mut names = Vec::new();
            for batch in self.runner.context.lakeshift_sql(sql).await?.collect().await? {
                let rows = output::cells(&batch)?;
                names.extend(rows.into_iter().filter_map(|row| row.into_iter().nth(column)));
            }
            Ok::<Vec<String>, Error>(names)
        };
        match self.runner.runtime.interruptible(async { Ok(timeout_at(self.deadline, query).await) }) {
            Ok(Ok(Ok(names))) => names,
            _ => Vec::new(),
        }
    }
}

/// A name as a statement has to spell it.
pub fn spell(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !keywords::is_reserved(name);
    if is_plain { name.to_owned() } else { quote(name) }
}

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn dotted(parts: &[String]) -> String {
    parts.iter().map(|part| spell(part)).collect::<Vec<_>>().join(".")
}
