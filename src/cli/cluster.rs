//! `lakeshift scheduler` and `lakeshift executor`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;

use crate::cluster::{Executor, Scheduler};
use clap::Args;

use super::{Failure, announce, warnings};

#[derive(Args)]
pub struct SchedulerFlags {
    /// The address to listen on. Whoever can reach it can use the executors' rights to storage
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,

    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value_t = Scheduler::DEFAULT_PORT)]
    port: u16,
}

#[derive(Args)]
pub struct ExecutorFlags {
    /// The scheduler to work for
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50050")]
    scheduler: String,

    /// The address to listen on. Whoever can reach it can use this process's rights to storage
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,

    /// The port for tasks, or 0 for any free one
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    task_port: u16,

    /// The port for reports, or 0 for any free one
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    report_port: u16,

    /// The name under which the scheduler reaches this machine [default: its address]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,

    /// How many tasks run at once [default: the number of cores, at most 8]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroU16>,
}

impl SchedulerFlags {
    pub fn run(self) -> Result<(), Failure> {
        serve(self.bind, async {
            let scheduler = Scheduler::bind(SocketAddr::new(self.bind, self.port)).await?;
            announce(&format!("Listening on http://{}", scheduler.address()));
            scheduler.serve().await
        })
    }
}

impl ExecutorFlags {
    pub fn run(self) -> Result<(), Failure> {
        let Self { scheduler, bind, task_port, report_port, advertise, slots } = self;
        let mut executor = Executor::new(&scheduler).bind(bind).ports(task_port, report_port);
        if let Some(host) = &advertise {
            executor = executor.advertise(host);
        }
        if let Some(slots) = slots {
            executor = executor.slots(slots);
        }
        serve(bind, executor.serve(|| announce(&format!("Working for {scheduler}"))))
    }
}

fn serve(bind: IpAddr, server: impl Future<Output = crate::Result<()>>) -> Result<(), Failure> {
    if !bind.is_loopback() {
        warnings::print(&format!(
            "there is no authentication. Whoever can reach {bind} can use the executors' rights to storage."
        ));
    }
    let runtime = tokio::runtime::Runtime::new();
    Ok(runtime.map_err(|error| Failure::Message(format!("Cannot start: {error}.")))?.block_on(server)?)
}
