//! A session whose queries stay within a limit of memory.

use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::pool::{FILES_PER_MERGE, Pool};
use crate::error::{Result, bail, error};

/// Sorting takes about this much for each core, before it holds a row.
const LEAST_PER_CORE: u64 = 32 << 20;

/// A new session whose statements share `memory_limit`, such as `512MB` or `8GiB`, and beyond it use temporary files.
///
/// The default is half of the machine's memory, or of the limit of the process's cgroup.
pub fn limited_session(memory_limit: Option<&str>) -> Result<SessionContext> {
    let limit = memory_limit.map_or_else(|| Ok(default_limit()), parse)?;
    // The rest is for the row groups that are being read and written, which DataFusion does not count.
    let pool = Pool::new(usize::try_from(limit / 4 * 3).unwrap_or(usize::MAX));
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(pool))
        .with_max_temp_directory_size(u64::MAX)
        .with_max_spill_merge_fan_in(FILES_PER_MERGE);
    // A sort merges whole batches, so under a low limit those have to be smaller too.
    let mut config = SessionConfig::new().with_batch_size((limit / 100_000).min(8192) as usize);
    // DataFusion has a join that can spill only for two partitions or more.
    let partitions = config.target_partitions().min((limit / (4 * LEAST_PER_CORE)) as usize).max(2);
    // With few cores, one of them builds a join's table sooner than all rows of both sides are dealt out.
    let rows = &mut config.options_mut().optimizer.hash_join_single_partition_threshold_rows;
    *rows = ((4 << 20) / partitions).max(*rows);
    Ok(SessionContext::new_with_config_rt(config.with_target_partitions(partitions), runtime.build_arc()?))
}

fn parse(text: &str) -> Result<u64> {
    let wrong = |_| error!(InvalidArgument, "{text:?} is no memory limit. Give a size such as 512MB or 8GB.");
    let (limit, least) = (text.trim().parse::<ByteSize>().map_err(wrong)?.as_u64(), 2 * LEAST_PER_CORE);
    if limit < least {
        bail!(InvalidArgument, "A memory limit of {text} is too low. Give at least {}.", ByteSize(least));
    }
    Ok(limit)
}

fn default_limit() -> u64 {
    let (mut system, own) = (System::new(), sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let cgroups = [system.process(own).and_then(|process| process.cgroup_limits()), system.cgroup_limits()];
    let known =
        cgroups.into_iter().flatten().map(|limits| limits.total_memory).chain([system.total_memory()]);
    known.filter(|bytes| *bytes > 0).min().unwrap_or(u64::MAX) / 2
}
