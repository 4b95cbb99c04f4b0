//! Waits out a store that says to slow down, and sends it fewer requests at once until it has recovered.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// S3 takes minutes to split a busy prefix. A signature of Azure's lasts for fifteen.
const PATIENCE: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Refusals that lie further apart than this are not one spell.
const QUIET: Duration = Duration::from_secs(60);
const WARN_AFTER: Duration = Duration::from_secs(15);

/// Requests at once after the first refusal. Each later one halves the limit, and each round without one adds 1.
const FIRST_LIMIT: usize = 16;
/// No statement sends more at once, so from here on there is no limit.
const NO_LIMIT: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Throttle(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    gate: Option<Gate>,
    /// When the store began to refuse every request, and when it last refused one.
    spell: Option<(Instant, Instant)>,
    has_warned: bool,
}

#[derive(Debug)]
struct Gate {
    permits: Arc<Semaphore>,
    limit: usize,
    answers: usize,
}

impl Throttle {
    /// Returns the first outcome that is not throttled, or the last one before patience ran out.
    pub async fn run<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        server: &str,
        attempt: impl Fn() -> F,
        is_throttled: impl Fn(&T) -> bool,
    ) -> T {
        let (mut first_refusal, mut pause) = (None, FIRST_PAUSE);
        loop {
            let permits = self.lock().gate.as_ref().map(|gate| gate.permits.clone());
            let outcome = match &permits {
                None => attempt().await,
                Some(permits) => match admitted(permits.clone(), attempt()).await {
                    Some(outcome) => outcome,
                    None => continue,
                },
            };
            if !is_throttled(&outcome) {
                self.lock().answered();
                return outcome;
            }
            let spell = self.lock().refused(permits.as_ref(), server);
            if spell.min(*first_refusal.get_or_insert_with(Instant::now)).elapsed() > PATIENCE {
                return outcome;
            }
            tokio::time::sleep(pause.mul_f64(fastrand::f64())).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `None` if the gate has been replaced meanwhile.
///
/// The request runs as a task of its own. A stream leaves its requests unpolled while its reader makes another, and
/// if they held the permits, that one would wait for ever.
async fn admitted<T: Send + 'static>(
    permits: Arc<Semaphore>,
    request: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let mut task = JoinSet::new();
    task.spawn(async move {
        let _permit = permits.acquire().await.ok()?;
        Some(request.await)
    });
    task.join_all().await.pop().flatten()
}

impl State {
    fn answered(&mut self) {
        self.spell = None;
        let Some(gate) = &mut self.gate else { return };
        gate.answers += 1;
        if gate.answers >= gate.limit {
            (gate.limit, gate.answers) = (gate.limit + 1, 0);
            gate.permits.add_permits(1);
        }
        if gate.limit >= NO_LIMIT {
            gate.permits.close();
            *self = Self::default();
        }
    }

    /// Returns when the spell began.
    fn refused(&mut self, admitted_by: Option<&Arc<Semaphore>>, server: &str) -> Instant {
        // The requests that were under way together are refused together, and count as one.
        if self
            .gate
            .as_ref()
            .is_none_or(|gate| admitted_by.is_some_and(|old| Arc::ptr_eq(old, &gate.permits)))
        {
            let limit = self.gate.as_ref().map_or(FIRST_LIMIT, |gate| gate.limit.div_ceil(2));
            let old = self.gate.replace(Gate { permits: Semaphore::new(limit).into(), limit, answers: 0 });
            old.inspect(|old| old.permits.close());
        }
        let now = Instant::now();
        let began = self.spell.filter(|(_, last)| now - *last < QUIET).map_or(now, |(began, _)| began);
        self.spell = Some((began, now));
        if now - began > WARN_AFTER && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("{server} says to slow down, and lakeshift waits for it for up to five minutes");
        }
        began
    }
}
