//! A session on the warehouse that the flags name, which runs statements and prints their results.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::Instant;

use lakeshift::datafusion::prelude::{DataFrame, SessionContext};
use lakeshift::{Script, SessionExt, Warehouse, WarehouseBuilder, reported_failure};

use super::output::{self, Expanded, Format};
use super::progress::ProgressBar;
use super::runtime::Runtime;
use super::{Failure, Flags, caret};

const DEFAULT_WAREHOUSE: &str = "lakeshift-warehouse";

pub struct Runner {
    pub runtime: Runtime,
    pub context: SessionContext,
    pub warehouse: Warehouse,
    pub expanded: Cell<Expanded>,
    pub timing: Cell<bool>,
    format: Format,
    progress: ProgressBar,
}

impl Runner {
    /// Makes the warehouse on first use.
    pub fn new(flags: &Flags) -> Result<Self, Failure> {
        Self::open(flags, Warehouse::builder())
    }

    /// For a service, which would otherwise run for ever on an empty warehouse at a mistyped place.
    pub fn on_existing(flags: &Flags) -> Result<Self, Failure> {
        Self::open(flags, Warehouse::builder().must_exist())
    }

    fn open(flags: &Flags, builder: WarehouseBuilder) -> Result<Self, Failure> {
        let (runtime, progress) = (Runtime::start()?, ProgressBar::default());
        let mut builder = builder.on_progress(progress.observer());
        let default = flags.catalog.is_none().then_some(DEFAULT_WAREHOUSE);
        if let Some(location) = flags.warehouse.as_deref().or(default) {
            builder = builder.location(location);
        }
        #[cfg(feature = "cluster")]
        if let Some(url) = &flags.cluster {
            builder = builder.cluster(url);
        }
        if let Some(catalog) = &flags.catalog {
            builder = builder.catalog(catalog);
        }
        if let Some(user) = &flags.user {
            builder = builder.user(user);
        }
        let context = SessionContext::new();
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
            format: flags.format,
            progress,
        })
    }

    pub fn script(&self, text: &str) -> Result<(), Failure> {
        Script::split(text).all().try_for_each(|statement| self.statement(statement))
    }

    pub fn statement(&self, sql: &str) -> Result<(), Failure> {
        let start = Instant::now();
        let result = self.runtime.interruptible(async {
            let frame = self.context.lakeshift_sql(sql).await;
            self.progress.clear();
            let frame = frame.map_err(|error| Failure::Message(caret::explain(&error, sql)))?;
            let failure = reported_failure(&frame).map(str::to_owned);
            self.print(frame).await?;
            failure.map_or(Ok(()), |failure| Err(Failure::Message(failure)))
        });
        self.progress.clear();
        if self.timing.get() && result.is_ok() {
            _ = writeln!(io::stderr(), "Time: {:.3} s", start.elapsed().as_secs_f64());
        }
        result
    }

    pub async fn print(&self, frame: DataFrame) -> Result<(), Failure> {
        output::print(frame, self.format, self.expanded.get()).await
    }
}
