//! Runs each script in `sql-tests/` against a warehouse of its own.
//!
//! An argument keeps only the scripts whose names contain it. With `control substitution on`, `${SCRATCH}` is an
//! empty folder, and `${WAREHOUSE}` the warehouse. A named `connection` is another session on the same warehouse. Each starts as `admin`, who made the
//! warehouse, and the line `CONNECT AS name`, which only this runner knows, starts it anew as another principal.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use lakeshift::datafusion::prelude::SessionContext;
use lakeshift::{SessionExt, Warehouse};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

struct Session {
    context: SessionContext,
    folder: String,
}

impl Session {
    async fn connect(folder: String, user: &str) -> lakeshift::Result<Self> {
        let context = SessionContext::new();
        context.install_lakeshift(Warehouse::builder().location(&folder).user(user).open().await?).await?;
        Ok(Self { context, folder })
    }
}

#[async_trait]
impl AsyncDB for Session {
    type Error = lakeshift::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> lakeshift::Result<DBOutput<DefaultColumnType>> {
        if let Some(user) = sql.strip_prefix("CONNECT AS ") {
            *self = Self::connect(self.folder.clone(), user).await?;
            return Ok(DBOutput::StatementComplete(0));
        }
        let frame = self.context.lakeshift_sql(sql).await?;
        let types = vec![DefaultColumnType::Any; frame.schema().fields().len()];
        let rows = frame.collect().await?.iter().map(cells).collect::<lakeshift::Result<Vec<_>>>()?.concat();
        Ok(if types.is_empty() { DBOutput::StatementComplete(0) } else { DBOutput::Rows { types, rows } })
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(error: &lakeshift::Error) -> Option<String> {
        Some(error.class().sqlstate().to_owned())
    }
}

fn cells(batch: &RecordBatch) -> lakeshift::Result<Vec<Vec<String>>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let visible = |text: String| if text.is_empty() { "(empty)".to_owned() } else { text };
    let row = |row| columns.iter().map(|column| visible(column.value(row).to_string())).collect();
    Ok((0..batch.num_rows()).map(row).collect())
}

async fn run(script: &Path) -> Result<(), Box<dyn Error>> {
    let (folder, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let warehouse = folder.path().canonicalize()?.display().to_string();
    let mut runner = Runner::new(|| Session::connect(warehouse.clone(), "admin"));
    runner.set_var("WAREHOUSE".into(), warehouse.clone());
    runner.set_var("SCRATCH".into(), scratch.path().canonicalize()?.display().to_string());
    runner.run_file_async(script).await.map_err(|error| error.display(false).to_string().into())
}

#[tokio::main]
async fn main() -> Result<ExitCode, Box<dyn Error>> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("sql-tests"))?;
    let mut names = entries.map(|entry| entry.map(|entry| entry.path())).collect::<Result<Vec<_>, _>>()?;
    names.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(&filter)));
    names.sort();
    let mut failed = 0;
    for script in &names {
        if let Err(error) = run(script).await {
            eprintln!("{error}");
            failed += 1;
        }
    }
    println!("sqllogictest: {} passed, {failed} failed", names.len() - failed);
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
