//! A session as sqllogictest drives it, which can write only to its throwaway folders.

use std::io;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use crate::{Parameters, SessionExt, Warehouse};
use async_trait::async_trait;
use datafusion::prelude::SessionContext;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType};

use crate::cli::output;

#[derive(Clone)]
pub struct Folders {
    warehouse: String,
    scratch: String,
}

impl Folders {
    pub fn make(parent: &Path) -> io::Result<Self> {
        let make = |name: &str| -> io::Result<String> {
            let folder = parent.join(name);
            std::fs::create_dir(&folder)?;
            let folder = folder.canonicalize()?.into_os_string();
            folder.into_string().map_err(|_| io::Error::other("its path is not UTF-8"))
        };
        Ok(Self { warehouse: make("warehouse")?, scratch: make("scratch")? })
    }

    pub fn variables(&self) -> [(&'static str, &str); 2] {
        [("WAREHOUSE", self.warehouse.as_str()), ("SCRATCH", self.scratch.as_str())]
    }
}

pub struct Connection {
    context: SessionContext,
    folders: Folders,
    parameters: Parameters,
    memory_limit: Option<String>,
}

impl Connection {
    pub async fn open(
        folders: Folders,
        parameters: Parameters,
        user: &str,
        memory_limit: Option<&str>,
    ) -> crate::Result<Self> {
        let builder = Warehouse::builder()
            .location(&folders.warehouse)
            .user(user)
            .write_only_below(&folders.warehouse)
            .write_only_below(&folders.scratch);
        let context = crate::limited_session(memory_limit)?;
        context.install_lakeshift(builder.open().await?).await?;
        Ok(Self { context, folders, parameters, memory_limit: memory_limit.map(str::to_owned) })
    }
}

#[async_trait]
impl AsyncDB for Connection {
    type Error = crate::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> crate::Result<DBOutput<DefaultColumnType>> {
        if let Some(user) = sql.strip_prefix("CONNECT AS ") {
            let user = user.trim().trim_end_matches(';');
            *self =
                Self::open(self.folders.clone(), self.parameters.clone(), user, self.memory_limit.as_deref())
                    .await?;
            return Ok(DBOutput::StatementComplete(0));
        }
        // Our two variables work without `control substitution on`, which changes what `\` and `$` mean.
        let mut sql = sql.to_owned();
        for (name, path) in self.folders.variables() {
            sql = sql.replace(&format!("${{{name}}}"), path);
        }
        let frame = self.context.lakeshift_sql(&self.parameters.bind_with_variables(&sql)?).await?;
        let zone = self.context.lakeshift_time_zone()?;
        let types = vec![DefaultColumnType::Any; frame.schema().fields().len()];
        let mut rows: Vec<Vec<String>> = Vec::new();
        for batch in frame.collect().await? {
            rows.extend(output::cells(&output::with_local_times(batch, zone)?)?);
        }
        for cell in rows.iter_mut().flatten().filter(|cell| cell.is_empty()) {
            cell.push_str("(empty)");
        }
        Ok(if types.is_empty() { DBOutput::StatementComplete(0) } else { DBOutput::Rows { types, rows } })
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        "lakeshift"
    }

    // The crate's own `sleep` and `run_command` block, so that Ctrl-C would have to wait for them.
    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn run_command(mut command: Command) -> io::Result<Output> {
        // These may name production, which a command that calls lakeshift must not reach unasked.
        for name in ["LAKESHIFT_WAREHOUSE", "LAKESHIFT_CATALOG", "LAKESHIFT_CLUSTER"] {
            command.env_remove(name);
        }
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || drop(sender.send(command.output())));
        receiver.await.map_err(io::Error::other)?
    }

    fn error_sql_state(error: &crate::Error) -> Option<String> {
        Some(error.class().sqlstate().to_owned())
    }
}
