//! A simulated process: the real core, with its own connections.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, MutexGuard};

use lakeshift_core::catalog::Address;
use lakeshift_core::clock::{Clock, Millis};
use lakeshift_core::error::Result;
use lakeshift_core::storage::Location;
use lakeshift_core::warehouse::{Options, Warehouse};

use super::cleanups::{observe_name, observe_published};
use super::link::Link;
use super::model::{Effect, Name, Statement};
use super::store::Bucket;
use super::verdict::Outcome;
use super::world::{State, World};

/// A table in the warehouse's bucket is copied by the server, and one in the other is streamed.
pub(super) const BUCKETS: [&str; 2] = ["s3://lake", "s3://sales"];

pub(super) struct Process {
    pub link: Arc<Link>,
    pub warehouse: Warehouse,
    clock: Arc<OwnClock>,
}

/// The store's clock is the world's, and a process's may be behind it.
#[derive(Debug)]
struct OwnClock {
    world: Arc<World>,
    lag: AtomicI64,
}

impl Clock for OwnClock {
    fn now(&self) -> Millis {
        self.world.now() - self.lag.load(Ordering::Relaxed)
    }
}

impl Process {
    /// Processes on one host see at once that another has died.
    pub async fn start(world: &Arc<World>, name: &str, host: i64) -> Self {
        Self::with_catalog(world, name, host, "catalog.db").await
    }

    pub async fn with_catalog(world: &Arc<World>, name: &str, host: i64, catalog: &str) -> Self {
        let link = Link::new(world, name);
        let clock = Arc::new(OwnClock { world: world.clone(), lag: 0.into() });
        let store = |bucket: &str| {
            let store = Bucket { link: link.clone(), root: Location::parse(bucket).unwrap() };
            (bucket.to_owned(), Arc::new(store) as _)
        };
        let options = Options {
            root: Some(Location::parse(BUCKETS[0])),
            catalog: Some(Address::parse(world.folder.join(catalog).to_str().unwrap())),
            stores: BUCKETS.map(store).into(),
            clock: Some(clock.clone()),
            ..Options::default()
        };
        let mut warehouse = Warehouse::open(options).await.unwrap();
        warehouse.lease_folder = world.folder.join(format!("host-{host}"));
        Arc::get_mut(&mut warehouse.catalog).unwrap().database.faults = Some(link.clone());
        Self { link, warehouse, clock }
    }

    pub fn set_lag(&self, lag: Millis) {
        self.clock.lag.store(lag, Ordering::Relaxed);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.link.world.state()
    }

    /// Runs one statement to its end or to a crash, which drops it where it stands, and judges the outcome.
    pub async fn run(&self, operation: &str, statement: impl Future<Output = Result<()>>) -> Outcome {
        let id = {
            let mut state = self.state();
            let began = state.now;
            state.log(format!("{} {operation}", self.link.name));
            state.model.statements.push(Statement {
                began,
                lag: self.clock.lag.load(Ordering::Relaxed),
                ..Statement::default()
            });
            state.model.statements.len() - 1
        };
        let killed = self.link.begin(id);
        let outcome = tokio::select! {
            biased;
            _ = killed => Outcome::Crashed,
            result = Box::pin(statement) => result.map_or_else(Outcome::Failed, |()| Outcome::Done),
        };
        self.link.plan(None);
        let renamed = {
            let statement = &self.state().model.statements[id];
            matches!(statement.effect, Effect::Naming).then_some(statement.name)
        };
        if let Some(name) = renamed {
            observe_name(self, name).await;
        }
        let may_publish =
            matches!(self.state().model.statements[id].effect, Effect::CopyOf { .. } | Effect::Copies(_));
        if may_publish {
            observe_published(self).await;
        }
        let mut state = self.state();
        state.model.statements[id].ended = Some(state.now);
        let end = if let Outcome::Failed(error) = &outcome { &error.to_string() } else { outcome.label() };
        state.log(format!("{} {operation}: {end}", self.link.name));
        state.trace.count(format!("{operation}: {}", outcome.label()));
        let verdict = state.model.judge(id, &outcome);
        state.check(verdict.map_err(|violation| format!("{operation}: {violation}")));
        outcome
    }

    /// Runs a statement that has no reason to fail.
    pub async fn must(&self, operation: &str, statement: impl Future<Output = Result<()>>) {
        match self.run(operation, statement).await {
            Outcome::Done => {}
            other => self.state().check(Err(format!("{operation} did not complete: {other:?}"))),
        }
    }

    /// Tells the model what the running statement means to do.
    pub fn declare(&self, name: Name, effect: Effect) {
        let table = self.state().model.names.get(name).copied();
        self.state().log(format!("{}   on {name}", self.link.name));
        self.amend(|statement| (statement.name, statement.table, statement.effect) = (name, table, effect));
    }

    pub fn amend(&self, change: impl FnOnce(&mut Statement)) {
        let id = self.link.statement();
        change(&mut self.state().model.statements[id]);
    }

    /// Lets the running statement end with errors of these classes or subclasses.
    pub fn allow(&self, refusals: &[&'static str]) {
        self.amend(|statement| statement.refusals.extend(refusals));
    }
}
