//! Ballista's executor, with our codec and with tasks that stop when they are cancelled.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::ExecutorMetricCollectionPolicy;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::address::{Address, innermost};
use super::operator::{Codec, CopyExec};
use crate::error::{Result, bail, error};

const HEARTBEAT_SECONDS: u64 = 3;

/// Ballista gives up on a scheduler after five failed heartbeats, but then waits for tasks that nobody wants.
const PATIENCE: Duration = Duration::from_secs(4 * HEARTBEAT_SECONDS);

/// Each task copies many files at once, so a few fill a machine's network.
const MOST_DEFAULT_SLOTS: usize = 8;

/// Copies files for a [`Scheduler`](super::Scheduler), with the credentials in its own environment variables.
#[derive(Clone, Debug)]
#[must_use]
pub struct Executor {
    scheduler: String,
    interface: IpAddr,
    ports: [u16; 2],
    host: Option<String>,
    slots: Option<NonZeroU16>,
}

impl Executor {
    /// For the scheduler at a URL such as `http://host:50050`.
    pub fn new(scheduler: &str) -> Self {
        let interface = Ipv4Addr::LOCALHOST.into();
        Self { scheduler: scheduler.to_owned(), interface, ports: [0, 0], host: None, slots: None }
    }

    /// The address to listen on. The default is loopback, which only a scheduler on this machine can reach.
    pub fn bind(self, interface: IpAddr) -> Self {
        Self { interface, ..self }
    }

    /// The ports on which the scheduler sends tasks and fetches reports. The default, 0, stands for any free one.
    pub fn ports(self, tasks: u16, reports: u16) -> Self {
        Self { ports: [tasks, reports], ..self }
    }

    /// The name under which the scheduler reaches this machine. The default is the address that the executor
    /// listens on, or with `0.0.0.0` the one that it calls from.
    pub fn advertise(self, host: &str) -> Self {
        Self { host: Some(host.to_owned()), ..self }
    }

    /// How many tasks run at once. The default is the number of cores, but at most 8.
    pub fn slots(self, slots: NonZeroU16) -> Self {
        Self { slots: Some(slots), ..self }
    }

    /// Joins the cluster, calls `joined`, and works until Ctrl-C, `SIGTERM` or the loss of the scheduler.
    ///
    /// Ballista keeps an executor's state in globals, so a process can run one, once.
    pub async fn serve(self, joined: impl FnOnce() + Send) -> Result<()> {
        let scheduler = Address::parse(&self.scheduler)?;
        scheduler.connect().await?;
        let reports =
            tempfile::tempdir().map_err(|e| error!(Storage, "Cannot make a temporary folder: {e}."))?;
        let ([grpc_port, port], health) = (self.free_ports()?, ExecutorHealth::new());
        let bind_host = match self.interface {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("[{address}]"),
        };
        let own_host = (!self.interface.is_unspecified()).then(|| bind_host.clone());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let endpoint = scheduler.endpoint.clone();
        let config = ExecutorProcessConfig {
            external_host: self.host.or(own_host),
            bind_host,
            port,
            grpc_port,
            scheduler_host: scheduler.host.clone(),
            scheduler_port: scheduler.port,
            vcores: self.slots.map_or(cores.min(MOST_DEFAULT_SLOTS), |slots| slots.get().into()),
            work_dir: Some(reports.path().to_string_lossy().into_owned()),
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            metric_collection_policy: ExecutorMetricCollectionPolicy::Off,
            // The copier bounds its own memory.
            memory_pool_size: Some(0),
            override_physical_codec: Some(Arc::new(Codec::default())),
            override_execution_engine: Some(Arc::new(Engine)),
            // Ballista reports to the name that the scheduler gives itself, which only its own machine may know.
            override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(endpoint.clone()))),
            health: health.clone(),
            ..ExecutorProcessConfig::default()
        };
        let lost = async {
            while !health.is_ready() {
                sleep(Duration::from_millis(20)).await;
            }
            joined();
            let mut answered = Instant::now();
            while answered.elapsed() < PATIENCE {
                sleep(Duration::from_millis(500)).await;
                if health.is_ready() {
                    answered = Instant::now();
                }
            }
        };
        let ended = tokio::select! {
            ended = start_executor_process(Arc::new(config)) => ended,
            () = lost => Ok(()),
        };
        match ended {
            Ok(()) if health.is_ready() => Ok(()),
            Ok(()) => bail!(Cluster, "The scheduler at {scheduler} has stopped answering."),
            Err(cause) => bail!(
                Cluster,
                "Cannot join the scheduler at {scheduler}: {}. It has to be able to call this machine back.",
                innermost(&cause)
            ),
        }
    }

    /// Ballista announces the ports that it is given, even 0, and takes one that is in use for a reason to stop
    /// without an error.
    fn free_ports(&self) -> Result<[u16; 2]> {
        let claim = |port| {
            let address = SocketAddr::new(self.interface, port);
            TcpListener::bind(address)
                .and_then(|listener| Ok((listener.local_addr()?.port(), listener)))
                .map_err(|cause| error!(Cluster, "Cannot listen on {address}: {cause}."))
        };
        let (tasks, reports) = (claim(self.ports[0])?, claim(self.ports[1])?);
        Ok([tasks.0, reports.0])
    }
}

/// Ballista cancels a task by dropping its future, but the operator runs in a spawned task and would go on.
struct Engine;

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        folder: &str,
        config: &SessionConfig,
    ) -> datafusion::error::Result<Arc<dyn QueryStageExecutor>> {
        let stop =
            plan.children().first().and_then(|child| Some(child.downcast_ref::<CopyExec>()?.stop.clone()));
        let Some(stop) = stop else {
            return datafusion::common::plan_err!("This executor only copies files.");
        };
        let stage = DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, task, partitions, plan, folder, config)?;
        Ok(Arc::new(Stoppable { stage, stop }))
    }
}

#[derive(Debug)]
struct Stoppable {
    stage: Arc<dyn QueryStageExecutor>,
    stop: Arc<Notify>,
}

struct StopOnDrop<'a>(&'a Notify);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

#[async_trait]
impl QueryStageExecutor for Stoppable {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<Vec<ShuffleWritePartition>> {
        let _stop = StopOnDrop(&self.stop);
        self.stage.execute_query_stage(task, context).await
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.stage.collect_plan_metrics()
    }
}

impl fmt::Display for Stoppable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.stage, f)
    }
}
