//! How many small files a server is asked to copy at once: no more than makes the copy faster.
//!
//! Beyond that they only wait in the server's queue, and so does each request of the table's writers. The rate decides, and
//! not the time of a request, which varies widely even on an idle service.

use std::sync::{Mutex, PoisonError};

use tokio::sync::Semaphore;
use tokio::time::Instant;

const FEWEST: usize = 16;

/// A rate is measured over this many copies for each that may run at once.
const ROUND: usize = 3;

/// Twice as many at once have to be faster by this factor.
const GAIN: f64 = 1.3;

/// The rounds between a trial that has failed and the next.
const REST: u32 = 24;

pub(super) struct Pace {
    permits: Semaphore,
    most: usize,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// Permits that are in use, and above the limit.
    excess: usize,
    began: Instant,
    done: usize,
    /// In a trial, the rate before the limit was doubled.
    to_beat: Option<f64>,
    rest: u32,
}

impl Pace {
    pub fn new(most: usize) -> Self {
        let state =
            State { limit: FEWEST, excess: 0, began: Instant::now(), done: 0, to_beat: None, rest: 0 };
        Self { permits: Semaphore::new(FEWEST), most, state: state.into() }
    }

    pub async fn run<T>(&self, copy: impl Future<Output = T>) -> T {
        let permit = self.permits.acquire().await;
        let outcome = copy.await;
        let state = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let (Ok(permit), 1..) = (permit, state.excess) {
            permit.forget();
            state.excess -= 1;
        }
        state.done += 1;
        if state.done >= ROUND * state.limit {
            self.end_round(state);
        }
        outcome
    }

    fn end_round(&self, state: &mut State) {
        let rate = state.done as f64 / state.began.elapsed().as_secs_f64();
        (state.began, state.done) = (Instant::now(), 0);
        if state.to_beat.take().is_some_and(|before| rate < before * GAIN) {
            state.limit /= 2;
            (state.excess, state.rest) = (state.limit, REST);
        } else if state.rest > 0 {
            state.rest -= 1;
        } else if state.limit < self.most {
            self.permits.add_permits(state.limit);
            (state.limit, state.to_beat) = (state.limit * 2, Some(rate));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::time::Duration;

    use futures::StreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_server_gets_about_as_many_copies_as_it_can_work_on() {
        for (capacity, expected) in [(8, 16), (16, 16), (50, 64), (1000, 128)] {
            let (pace, server) = (Pace::new(128), Semaphore::new(capacity));
            let (sent, seen, mut random) =
                (Cell::new(0), RefCell::new(Vec::new()), fastrand::Rng::with_seed(1));
            let copy = async |millis| {
                sent.set(sent.get() + 1);
                seen.borrow_mut().push(sent.get());
                let _turn = server.acquire().await;
                tokio::time::sleep(Duration::from_millis(millis)).await;
                sent.set(sent.get() - 1);
            };
            let copies = futures::stream::iter(0..10_000).map(|_| pace.run(copy(random.u64(30..150))));
            copies.buffer_unordered(128).count().await;
            let mut seen = seen.into_inner();
            seen.sort_unstable();
            assert_eq!(seen[seen.len() / 2], expected, "{capacity}");
        }
    }
}
