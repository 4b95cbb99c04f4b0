//! The time limit of a task.
//!
//! A client cannot see when a task leaves the scheduler's queue. So the time counts from when any of its tasks last
//! ended, which is when a slot came free.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use lakeshift_core::copy::Tally;
use tokio::time::{Instant, timeout_at};

use super::split;

/// The longest limit that counts. A longer one would overflow a clock.
const FOR_EVER: Duration = Duration::from_secs(1 << 30);

pub(super) struct Watch {
    per_task: Duration,
    /// When a task last ended, and the limit for the largest so far.
    state: Mutex<(Instant, Duration)>,
}

impl Watch {
    pub fn new(per_task: Duration) -> Self {
        Self { per_task, state: (Instant::now(), Duration::ZERO).into() }
    }

    /// A file that is larger than a task may be gets more time in proportion.
    pub fn expect(&self, task: Tally) {
        let limit = self.per_task.saturating_mul(split::shares(task)).min(FOR_EVER);
        let (_, longest) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        *longest = limit.max(*longest);
    }

    pub async fn over<T>(&self, task: impl Future<Output = T>) -> Result<T, String> {
        let (mut task, start) = (std::pin::pin!(task), Instant::now());
        let state = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let (last_end, limit) = *state();
            let deadline = last_end.max(start) + limit;
            if deadline <= Instant::now() {
                return Err(format!(
                    "it passed its time limit of {limit:?}. If the executors are only slow, raise that"
                ));
            }
            if let Ok(outcome) = timeout_at(deadline, &mut task).await {
                state().0 = Instant::now();
                return Ok(outcome);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_waits_for_a_slot_is_not_late_and_one_that_never_ends_is() {
        let (watch, start, minutes) =
            (Watch::new(Duration::from_mins(10)), Instant::now(), Duration::from_mins);
        watch.expect(Tally { files: 1, bytes: 3 << 29 });
        let tasks = [15, 30, 45, 1000].map(|end| watch.over(tokio::time::sleep(minutes(end))));
        let ended = futures::future::join_all(tasks).await;
        assert_eq!(Vec::from_iter(ended.iter().map(Result::is_ok)), [true, true, true, false]);
        assert_eq!(start.elapsed(), minutes(65));
    }
}
