//! Cuts a copy into tasks of about equal work, without holding more than one of them.

use lakeshift_core::copy::{Job, Tally};

use super::task::Task;
use crate::error::Result;

/// How many tasks a statement has on the cluster at once. Each holds an HTTP/2 stream, and the scheduler allows a
/// connection 200.
pub(super) const TASKS_IN_FLIGHT: usize = 128;

/// A file's requests take about as long as copying this many bytes. It also bounds the files of a task.
const WORK_PER_FILE: u64 = 1 << 20;

/// Less than this is done sooner than it is handed over.
const LEAST_FOR_A_CLUSTER: u64 = 256 << 20;

const SMALLEST_TASK: u64 = 32 << 20;
/// The most that is copied again for a slot of a lost executor, unless one file is larger.
const LARGEST_TASK: u64 = 1 << 30;

/// Escaped, these still fit in a gRPC message, as does a report that finds fault with each.
const MOST_NAME_BYTES: usize = 1 << 20;

fn work(Tally { files, bytes }: Tally) -> u64 {
    bytes.saturating_add(files.saturating_mul(WORK_PER_FILE))
}

/// How many of the largest tasks it amounts to.
pub(super) fn shares(task: Tally) -> u32 {
    work(task).div_ceil(LARGEST_TASK).try_into().unwrap_or(u32::MAX)
}

pub(super) fn is_worth_it(copy: Tally) -> bool {
    copy.files > 1 && work(copy) >= LEAST_FOR_A_CLUSTER
}

/// `total` is the tally of `jobs`. A file is never cut.
pub(super) fn tasks(
    jobs: impl Iterator<Item = Result<Job>>,
    total: Tally,
) -> impl Iterator<Item = Result<Task>> {
    let share = (work(total) / TASKS_IN_FLIGHT as u64).clamp(SMALLEST_TASK, LARGEST_TASK);
    let mut jobs = jobs.peekable();
    std::iter::from_fn(move || {
        let (mut task, mut tally, mut names) = (Vec::new(), Tally::default(), 0);
        while let Some(next) = jobs.peek() {
            if let Ok(job) = next {
                tally.count(job.size.unwrap_or(0));
                names += job.from.key().len() + job.to.key().len();
                if !task.is_empty() && (work(tally) > share || names > MOST_NAME_BYTES) {
                    break;
                }
            }
            match jobs.next()? {
                Ok(job) => task.push(job),
                Err(error) => return Some(Err(error)),
            }
        }
        (!task.is_empty()).then_some(Ok(Task { jobs: task, routes: Vec::new() }))
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use lakeshift_core::storage::Location;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::cluster::task::encode;

    fn job(name: &str, size: u64) -> Job {
        let root = Location::parse("s3://bucket").unwrap();
        Job { from: root.child("from").child(name), to: root.child("to").child(name), size: Some(size) }
    }

    fn split(jobs: Vec<Job>) -> Vec<Task> {
        let total = Task { jobs: jobs.clone(), routes: Vec::new() }.tally();
        tasks(jobs.into_iter().map(Ok), total).map(Result::unwrap).collect()
    }

    #[test]
    fn tasks_hold_about_equal_bytes_and_each_file_once() {
        let mut random = StdRng::seed_from_u64(1);
        // The small files come first, so that equal counts would be far from equal bytes.
        let sizes = (0..4000).map(|index| random.random_range(if index < 2000 { 8..12 } else { 30..50 }));
        let jobs: Vec<_> =
            sizes.enumerate().map(|(index, size): (_, u64)| job(&index.to_string(), size << 20)).collect();
        let tasks = split(jobs.clone());
        assert!(
            tasks.iter().flat_map(|task| &task.jobs).map(|job| &job.to).eq(jobs.iter().map(|job| &job.to))
        );

        let bytes: Vec<_> = tasks[..tasks.len() - 1].iter().map(|task| task.tally().bytes).collect();
        let (least, most) = (bytes.iter().min().unwrap(), bytes.iter().max().unwrap());
        assert!(tasks.len() >= TASKS_IN_FLIGHT && most * 100 < least * 115, "{bytes:?}");
    }

    #[test]
    fn a_file_above_the_share_is_a_task_of_its_own() {
        let tasks = split(vec![job("a", 1), job("b", 1), job("huge", u64::MAX), job("c", 1)]);
        assert_eq!(tasks.iter().map(|task| task.jobs.len()).collect::<Vec<_>>(), [2, 1, 1]);
    }

    #[test]
    fn a_task_of_a_million_files_is_small_and_read_on_demand() {
        for name in ["short".to_owned(), "é".repeat(2000)] {
            let (one, read) = (job(&name, 0), Cell::new(0));
            let jobs = std::iter::repeat_n(one, 1_000_000).inspect(|_| read.set(read.get() + 1));
            let task = tasks(jobs.map(Ok), Tally { files: 1_000_000, bytes: 0 }).next().unwrap().unwrap();
            assert!(read.get() <= 1025 && encode(&task).unwrap().len() < 4 << 20, "{read:?}");
        }
    }

    #[test]
    fn only_many_files_or_many_bytes_go_to_a_cluster() {
        let copies = [(255, 1000), (1, 1 << 40), (256, 0), (2, 256 << 20)];
        assert_eq!(
            copies.map(|(files, bytes)| is_worth_it(Tally { files, bytes })),
            [false, false, true, true]
        );
    }
}
