//! One copy's calls to the scheduler. Its jobs live only as long as it keeps its session alive.
//!
//! Ballista's own client is not used: it cannot cancel a job, and waits for ever on a cluster without executors.

use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use ballista_core::client::BallistaClient;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CreateUpdateSessionParams, ExecuteQueryParams, PartitionLocation, RemoveSessionParams,
};
use ballista_core::version::insert_version_header;
use bytes::Bytes;
use futures::TryStreamExt;
use tokio::time::{Instant, sleep, timeout};
use tonic::client::GrpcService;
use tonic::transport::Channel;

use super::address::{Address, TIMEOUT, innermost};
use super::watch::Watch;
use crate::error::{Error, Result, bail, error};

const RENEWAL: Duration = Duration::from_secs(1);

/// How long a cluster that was working may be without its scheduler, or without any executor.
const GRACE: Duration = Duration::from_secs(10);

/// For a job that fails or a report that is lost. The scheduler itself repeats the tasks of a lost executor.
const ATTEMPTS: u32 = 4;

/// How long the end of a statement waits to tell the scheduler, which would otherwise find out by itself.
const FAREWELL: Duration = Duration::from_secs(2);

const LARGEST_REPORT: usize = 16 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Session {
    scheduler: Address,
    channel: Channel,
    id: String,
    open: bool,
}

impl Session {
    pub async fn open(scheduler: &Address) -> Result<Self> {
        let (channel, id) = (scheduler.connect().await?, uuid::Uuid::new_v4().to_string());
        let mut session = Self { scheduler: scheduler.clone(), channel, id, open: false };
        session.renew().await?;
        session.open = true;
        Ok(session)
    }

    /// Returns only when the cluster has been unable to work for too long.
    pub async fn keep_alive(&self) -> Error {
        let mut failing_since = None;
        loop {
            sleep(RENEWAL).await;
            let asked = Instant::now();
            match self.renew().await {
                Ok(()) => failing_since = None,
                Err(error) if failing_since.get_or_insert(asked).elapsed() >= GRACE => return error,
                Err(_) => {}
            }
        }
    }

    async fn renew(&self) -> Result<()> {
        let renew = async {
            let session = CreateUpdateSessionParams { session_id: self.id.clone(), settings: Vec::new() };
            SchedulerGrpcClient::new(self.channel.clone()).create_update_session(session).await?;
            // Only this HTTP route tells whether there are executors.
            let mut channel = self.channel.clone();
            std::future::poll_fn(|context| channel.poll_ready(context)).await?;
            let reply = channel.call(http::Request::get("/readyz").body(tonic::body::Body::empty())?).await?;
            Ok::<_, Failure>(reply.status().is_success())
        };
        let scheduler = &self.scheduler;
        match timeout(TIMEOUT, renew).await {
            Ok(Ok(true)) => Ok(()),
            Ok(Ok(false)) => Err(error!(
                Cluster,
                "The scheduler at {scheduler} has no executors. Start one with `lakeshift executor`."
            )),
            Ok(Err(cause)) => Err(scheduler.unreachable(&*cause)),
            Err(late) => Err(scheduler.unreachable(&late)),
        }
    }

    /// Runs a plan as a job. Returns the executor that ran it, and its report.
    pub async fn run(&self, plan: Bytes, watch: &Watch) -> Result<(String, Vec<u8>)> {
        let mut attempt = 1;
        loop {
            let outcome = async {
                timeout(TIMEOUT, self.fetch(watch.over(self.submit(&plan)).await??))
                    .await
                    .map_err(Failure::from)?
            };
            let cause = match outcome.await {
                Ok(report) => return Ok(report),
                Err(cause) => innermost(&*cause),
            };
            if attempt == ATTEMPTS {
                bail!(Cluster, "The cluster at {} failed to run a task: {cause}.", self.scheduler);
            }
            sleep(Duration::from_millis(250 << attempt)).await;
            attempt += 1;
        }
    }

    async fn submit(&self, plan: &[u8]) -> Result<PartitionLocation, Failure> {
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan.to_vec())),
            session_id: self.id.clone(),
            operation_id: uuid::Uuid::new_v4().to_string(),
            // Ballista's client sends every setting of its session here.
            settings: Vec::new(),
        });
        insert_version_header(request.metadata_mut());
        let mut scheduler = SchedulerGrpcClient::new(self.channel.clone());
        let mut updates = scheduler.execute_query_push(request).await?.into_inner();
        while let Some(update) = updates.message().await? {
            match update.status.and_then(|job| job.status) {
                Some(Status::Successful(mut job)) => {
                    return job.partition_location.pop().ok_or_else(|| "the job left no report".into());
                }
                Some(Status::Failed(job)) => return Err(job.error.into()),
                Some(Status::Queued(_) | Status::Running(_)) | None => {}
            }
        }
        Err("the scheduler gave up on the job".into())
    }

    /// Through the scheduler, so that a client needs no route to the executors.
    async fn fetch(&self, report: PartitionLocation) -> Result<(String, Vec<u8>), Failure> {
        let layout = report.layout();
        let (executor, partition) =
            report.executor_meta.zip(report.partition_id).ok_or("the report has no address")?;
        let (Address { host, port, .. }, executor_port) = (&self.scheduler, u16::try_from(executor.port)?);
        let mut proxy = BallistaClient::try_new(host, *port, LARGEST_REPORT, false, None, 1, 0, 0, 0).await?;
        let partition = partition.into();
        let rows = proxy.fetch_partition_proxied(
            &executor.id,
            &partition,
            report.file_id,
            layout,
            &executor.host,
            executor_port,
            true,
        );
        let batches: Vec<RecordBatch> = rows.await?.try_collect().await?;
        let cell = batches
            .iter()
            .find_map(|batch| batch.columns().first()?.as_binary_opt::<i32>()?.iter().next()?);
        Ok((format!("{}:{executor_port}", executor.host), cell.ok_or("the report is empty")?.to_vec()))
    }

    /// Cancels the jobs that are left.
    pub async fn close(mut self) {
        farewell(self.channel.clone(), self.id.clone()).await;
        self.open = false;
    }
}

async fn farewell(channel: Channel, session_id: String) {
    let mut scheduler = SchedulerGrpcClient::new(channel);
    _ = timeout(FAREWELL, scheduler.remove_session(RemoveSessionParams { session_id })).await;
}

/// After Ctrl-C the process ends at once, and a spawned task with it. So this waits, on a runtime of its own.
impl Drop for Session {
    fn drop(&mut self) {
        if !self.open {
            return;
        }
        let (endpoint, id) = (self.scheduler.endpoint.clone(), self.id.clone());
        let tell = move || {
            if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
                runtime.block_on(async { farewell(endpoint.connect_lazy(), id).await });
                runtime.shutdown_background();
            }
        };
        _ = std::thread::Builder::new().spawn(tell).map(|thread| thread.join());
    }
}
