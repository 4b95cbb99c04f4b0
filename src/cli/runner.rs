//! A session on the warehouse that the flags name, which runs statements and prints their results.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Instant;

use crate::{Parameters, SessionExt, Warehouse, WarehouseBuilder, reported_failure};
use datafusion::prelude::{DataFrame, SessionContext};

use super::Failure;
use super::output::{self, Expanded, Format};
use super::progress::ProgressBar;
use super::runtime::Runtime;
use super::source::{Source, Statement};

const DEFAULT_WAREHOUSE: &str = "lakeshift-warehouse";

#[derive(clap::Args)]
#[group(skip)]
pub struct SessionFlags {
    /// The folder or URL for managed tables. The shell and scripts make it on first use [default: ./lakeshift-warehouse]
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

    /// How long a task of that cluster may take before it is sent again
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = super::flags::duration)]
    task_time_limit: std::time::Duration,

    /// The memory for statements, such as 4GB. Beyond it they use temporary files [default: half of the machine's]
    #[arg(long, value_name = "SIZE", env = "LAKESHIFT_MEMORY_LIMIT", global = true)]
    pub memory_limit: Option<String>,

    /// How results are printed
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Table, global = true)]
    format: Format,

    /// A value for :NAME, IDENTIFIER(:NAME) and ${NAME} in the statements. May be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", global = true)]
    parameters: Vec<String>,
}

impl SessionFlags {
    /// clap is not left to check them, since it would quote a value, which may be a secret.
    pub fn parameters(&self) -> Result<Parameters, &'static str> {
        let (mut parameters, mut names) = (Parameters::new(), HashSet::new());
        for pair in &self.parameters {
            let pair = pair.split_once('=').map(|(name, value)| (name.trim(), value));
            let (name, value) =
                pair.filter(|(name, _)| !name.is_empty()).ok_or("--param takes NAME=VALUE")?;
            if !names.insert(name) {
                return Err("--param gives one name two values");
            }
            parameters = parameters.with(name, value);
        }
        Ok(parameters)
    }
}

pub struct Runner {
    pub runtime: Runtime,
    pub context: SessionContext,
    pub warehouse: Warehouse,
    pub expanded: Cell<Expanded>,
    pub timing: Cell<bool>,
    parameters: Parameters,
    format: Format,
    progress: ProgressBar,
}

impl Runner {
    /// Makes the warehouse on first use.
    pub fn new(flags: &SessionFlags) -> Result<Self, Failure> {
        Self::open(flags, Warehouse::builder())
    }

    /// For a service, which would otherwise run for ever on an empty warehouse at a mistyped place.
    pub fn on_existing(flags: &SessionFlags) -> Result<Self, Failure> {
        Self::open(flags, Warehouse::builder().must_exist())
    }

    fn open(flags: &SessionFlags, builder: WarehouseBuilder) -> Result<Self, Failure> {
        let (runtime, progress) = (Runtime::start()?, ProgressBar::default());
        let mut builder = builder.on_progress(progress.observer());
        let default = flags.catalog.is_none().then_some(DEFAULT_WAREHOUSE);
        if let Some(location) = flags.warehouse.as_deref().or(default) {
            builder = builder.location(location);
        }
        #[cfg(feature = "cluster")]
        if let Some(url) = &flags.cluster {
            builder = builder.cluster_with_time_limit(url, flags.task_time_limit);
        }
        if let Some(catalog) = &flags.catalog {
            builder = builder.catalog(catalog);
        }
        if let Some(user) = &flags.user {
            builder = builder.user(user);
        }
        let context = crate::limited_session(flags.memory_limit.as_deref())?;
        let opened = runtime.interruptible(async {
            let warehouse = builder.open().await?;
            context.install_lakeshift(warehouse.clone()).await?;
            Ok(warehouse)
        });
        Ok(Self {
            runtime,
            context,
            warehouse: opened.map_err(Failure::for_good)?,
            expanded: Cell::new(Expanded::Auto),
            timing: Cell::new(false),
            parameters: Parameters::new(),
            format: flags.format,
            progress,
        })
    }

    pub fn with_parameters(self, parameters: Parameters) -> Self {
        Self { parameters, ..self }
    }

    /// Nothing runs unless every parameter of every script has its value.
    pub fn run(&self, sources: &[Source]) -> Result<(), Failure> {
        sources.iter().try_for_each(|source| source.check(&self.parameters))?;
        sources.iter().flat_map(Source::statements).try_for_each(|statement| self.statement(&statement))
    }

    fn statement(&self, statement: &Statement<'_>) -> Result<(), Failure> {
        let start = Instant::now();
        let sql = self.parameters.bind_with_variables(statement.sql);
        let sql = sql.map_err(|error| statement.explain(&error, statement.sql))?;
        let result = self.runtime.interruptible(async {
            let frame = self.context.lakeshift_sql(&sql).await;
            self.progress.clear();
            let frame = frame.map_err(|error| statement.explain(&error, &sql))?;
            let failure = reported_failure(&frame).map(|failure| Failure::Message(failure.to_owned()));
            self.print(frame).await.err().or(failure).map_or(Ok(()), |failure| Err(statement.locate(failure)))
        });
        self.progress.clear();
        if self.timing.get() && result.is_ok() {
            _ = writeln!(io::stderr(), "Time: {:.3} s", start.elapsed().as_secs_f64());
        }
        result
    }

    pub async fn print(&self, frame: DataFrame) -> Result<(), Failure> {
        output::print(frame, self.context.lakeshift_time_zone()?, self.format, self.expanded.get()).await
    }
}
