//! Ballista's scheduler, with our codec and an end to the jobs of clients that are gone.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::error::BallistaError;
use ballista_scheduler::cluster::{BallistaCluster, JobStateEvent};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::execution::SessionStateBuilder;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::StreamExt;
use tokio::net::TcpListener;
use tokio::time::{Instant, MissedTickBehavior};

use super::address::{self, innermost};
use super::operator::Codec;
use crate::error::{Result, error};

/// How long an executor or a client may be silent before it counts as dead.
const SILENCE: Duration = Duration::from_secs(15);

/// A client fetches a report as soon as it is there, and a million files leave a thousand plans.
const KEEP_FINISHED_JOBS: Duration = Duration::from_secs(60);

/// Hands the tasks of clients to [`Executor`](super::Executor)s. It needs no rights to storage and keeps nothing
/// on disk.
#[derive(Debug)]
pub struct Scheduler {
    listener: TcpListener,
    address: SocketAddr,
}

impl Scheduler {
    /// The port that a scheduler's URL means if it names none.
    pub const DEFAULT_PORT: u16 = address::DEFAULT_PORT;

    /// Listens on `address`. Port 0 stands for any free one.
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        let failed = |cause| error!(Cluster, "Cannot listen on {address}: {cause}.");
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns only if it fails. Its background tasks last as long as the runtime.
    pub async fn serve(self) -> Result<()> {
        let config = SchedulerConfig {
            bind_port: self.address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            enable_embedded_flight_proxy: true,
            executor_timeout_seconds: SILENCE.as_secs(),
            expire_dead_executor_interval_seconds: 1,
            finished_job_data_clean_up_interval_seconds: KEEP_FINISHED_JOBS.as_secs(),
            finished_job_state_clean_up_interval_seconds: KEEP_FINISHED_JOBS.as_secs(),
            override_physical_codec: Some(Arc::new(Codec::default())),
            // One is built for each task and each renewal, and a copy needs no functions or file formats.
            override_session_builder: Some(Arc::new(|config| {
                Ok(SessionStateBuilder::new().with_config(config).build())
            })),
            ..SchedulerConfig::default()
        };
        let serve = async {
            let cluster = BallistaCluster::new_from_config(&config).await?;
            let server = create_scheduler(cluster, Arc::new(config)).await?;
            tokio::select! {
                biased;
                ended = cancel_orphans(&server) => ended,
                ended = start_grpc_service_with_listener(self.listener, server.clone()) => ended,
            }
        };
        serve.await.map_err(|cause| error!(Cluster, "The scheduler failed: {}.", innermost(&cause)))
    }
}

/// Ballista would run a dead client's jobs, even days later when an executor turns up.
async fn cancel_orphans(
    server: &SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
) -> Result<(), BallistaError> {
    let (mut events, mut clients) = (server.job_state_events().await?, Clients::default());
    let mut ticks = tokio::time::interval(Duration::from_millis(500));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                JobStateEvent::SessionAccessed { session_id } => {
                    clients.heard(session_id, Instant::now());
                    continue;
                }
                JobStateEvent::SessionRemoved { session_id } => clients.left(session_id, Instant::now()),
                _ => continue,
            },
            _ = ticks.tick() => clients.forget_old(Instant::now()),
        }
        for (id, job) in server.state.task_manager.get_running_job_cache().iter() {
            let session = job.execution_graph.read().await.session_id().to_owned();
            if clients.is_gone(session, Instant::now()) {
                server.cancel_job(id.clone()).await?;
            }
        }
    }
}

/// By session.
#[derive(Default)]
struct Clients(HashMap<String, Client>);

struct Client {
    heard: Instant,
    left: bool,
}

impl Clients {
    fn client(&mut self, session: String, now: Instant) -> &mut Client {
        self.0.entry(session).or_insert(Client { heard: now, left: false })
    }

    fn heard(&mut self, session: String, now: Instant) {
        self.client(session, now).heard = now;
    }

    /// For good, since a job that was on its way may arrive after the farewell.
    fn left(&mut self, session: String, now: Instant) {
        self.client(session, now).left = true;
    }

    /// Events can be lost in a burst, so an unknown client counts as just heard.
    fn is_gone(&mut self, session: String, now: Instant) -> bool {
        let client = self.client(session, now);
        client.left || now - client.heard > SILENCE
    }

    fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, client| now - client.heard < SILENCE * 4);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_gone_while_it_is_silent_and_for_good_once_it_leaves() {
        let (mut clients, start) = (Clients::default(), Instant::now());
        let (id, later) = (|| "session".to_owned(), start + SILENCE * 2);
        assert!(!clients.is_gone(id(), start));
        clients.forget_old(later);
        assert!(clients.is_gone(id(), later));
        clients.heard(id(), later);
        assert!(!clients.is_gone(id(), later));
        clients.left(id(), later);
        clients.heard(id(), later);
        assert!(clients.is_gone(id(), later));
        clients.forget_old(later + SILENCE * 4);
        assert!(clients.0.is_empty());
    }
}
