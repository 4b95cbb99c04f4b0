//! The client's side of a copy: cut it up, keep the cluster fed, and check the result.
//!
//! Each task is a Ballista job of its own. Ballista tells only of whole jobs, and a lost executor makes it redo
//! that executor's finished share of every job that is still running.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use lakeshift_core::copy::{Copied, Delegate, Job, Meter, OnFault, Tally};
use lakeshift_core::storage::{SpooledList, Storage};

use super::address::Address;
use super::operator::Codec;
use super::session::Session;
use super::task::{Report, Task};
use super::watch::Watch;
use super::{checks, split};
use crate::WarehouseBuilder;
use crate::error::Result;

impl WarehouseBuilder {
    /// Has the executors of the [`Scheduler`](super::Scheduler) at `url`, such as `http://host:50050`, copy the data
    /// files of large deep clones and moves. No other statement needs the cluster to be up.
    ///
    /// Executors reach storage through their own variables and profiles, not through [`object_store`](Self::object_store).
    pub fn cluster(self, url: &str) -> Self {
        self.cluster_with_time_limit(url, Duration::from_mins(30))
    }

    /// The same, with another time limit than 30 minutes for a task of up to 1 GiB. A late task is sent again.
    pub fn cluster_with_time_limit(mut self, url: &str, time_limit: Duration) -> Self {
        let cluster =
            Address::parse(url).map(|scheduler| Cluster { scheduler, codec: Codec::default(), time_limit });
        self.0.cluster = Some(cluster.map(|cluster| Arc::new(cluster) as _).map_err(|error| error.core));
        self
    }
}

#[derive(Debug)]
struct Cluster {
    scheduler: Address,
    codec: Codec,
    time_limit: Duration,
}

impl Cluster {
    async fn run(
        &self,
        session: &Session,
        watch: &Watch,
        storage: &Storage,
        task: Task,
    ) -> Result<(Tally, Copied)> {
        let task = Task { routes: storage.routes().all.clone(), ..task };
        watch.expect(task.tally());
        let (executor, report) = session.run(self.codec.plan(&task)?, watch).await?;
        let copied = Report::read(&report)
            .map_err(|error| error.note(format_args!("That was on the executor at {executor}.")))?;
        checks::check_task(storage, &task.jobs, &copied.faults).await?;
        Ok((task.tally(), copied))
    }
}

#[async_trait]
impl Delegate for Cluster {
    fn takes(&self, copy: Tally) -> bool {
        split::is_worth_it(copy)
    }

    async fn copy(
        &self,
        storage: &Storage,
        jobs: &SpooledList<Job>,
        total: Tally,
        meter: &Meter,
        on_fault: OnFault,
    ) -> Result<Copied, lakeshift_core::error::Error> {
        let (session, watch) = (Session::open(&self.scheduler).await?, Watch::new(self.time_limit));
        let copy = async {
            let mut reports = futures::stream::iter(split::tasks(jobs.iter().map(|job| Ok(job?)), total))
                .map_ok(|task| self.run(&session, &watch, storage, task))
                .try_buffer_unordered(split::TASKS_IN_FLIGHT)
                .boxed();
            let mut all = Copied::default();
            while let Some((planned, copied)) = reports.try_next().await? {
                if let (Some(fault), OnFault::Fail) = (copied.faults.first(), on_fault) {
                    return Err(fault.error().into());
                }
                meter.advance(planned.files, planned.bytes);
                all.tally += copied.tally;
                all.faults.extend(copied.faults);
            }
            Ok(all)
        };
        let copied = tokio::select! {
            biased;
            lost = session.keep_alive() => Err(lost),
            copied = copy => copied,
        };
        session.close().await;
        let copied = copied?;
        checks::check_all(storage, jobs, &copied.faults).await?;
        Ok(copied)
    }
}
