//! What the simulated processes share: time, chance, the files, the model and the trace.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lakeshift_core::clock::{Clock, Millis};
use lakeshift_core::storage::Location;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use sqlx::{AnyConnection, Connection, Executor};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::model::Model;
use super::store::{File, Sabotage};
use super::trace::Trace;

/// When every run starts.
pub(super) const DAWN: Millis = 1_800_000_000_000;

pub(super) struct World {
    started: Instant,
    /// Holds the catalog, and each host's lease files.
    pub folder: PathBuf,
    /// Rings when a move, a clone or a clean-up is at its most delicate, so that idle processes spend their statements there.
    pub alarm: Notify,
    state: Mutex<State>,
}

pub(super) struct State {
    chance: Xoshiro256PlusPlus,
    pub now: Millis,
    /// How likely a read is to meet a fault. Writes are likelier to.
    pub fault_rate: f64,
    pub sabotage: Option<Sabotage>,
    pub files: BTreeMap<Location, File>,
    /// Each file's place in a listing or a batch of deletes. That stands in for the order of random names, which
    /// would differ in a replay.
    pub ranks: BTreeMap<Location, i64>,
    /// Every data file that was written, as often as it was.
    pub data_writes: Vec<Location>,
    pub model: Model,
    pub trace: Trace,
}

impl World {
    /// Runs `story` in a world of its own. A panic counts as a violation, so that it comes with its trace.
    pub fn run(seed: u64, story: impl AsyncFnOnce(&Arc<Self>) + Send) -> Trace {
        // Without optimization, the frames of a story's nested futures outgrow a test's stack.
        let thread = std::thread::Builder::new().stack_size(32 << 20);
        std::thread::scope(|scope| {
            thread.spawn_scoped(scope, || Self::run_here(seed, story)).unwrap().join().unwrap()
        })
    }

    fn run_here(seed: u64, story: impl AsyncFnOnce(&Arc<Self>)) -> Trace {
        // SQLite syncs each transaction.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let state = State {
            chance: Xoshiro256PlusPlus::seed_from_u64(seed),
            now: DAWN,
            fault_rate: 0.0,
            sabotage: None,
            files: BTreeMap::new(),
            ranks: BTreeMap::new(),
            data_writes: Vec::new(),
            model: Model::default(),
            trace: Trace::default(),
        };
        let started = runtime.block_on(async { Instant::now() });
        let world = Arc::new(Self {
            started,
            folder: folder.path().into(),
            alarm: Notify::new(),
            state: state.into(),
        });
        let ended = catch_unwind(AssertUnwindSafe(|| runtime.block_on(Box::pin(story(&world)))));
        let mut state = world.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(panic) = ended {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            state.check(Err(format!("panic: {text}")));
        }
        std::mem::take(&mut state.trace)
    }

    /// Starts a sabotage. The catalog has to exist.
    pub async fn sabotage(&self, sabotage: Option<Sabotage>) {
        self.state().sabotage = sabotage;
        let trigger = match sabotage {
            Some(Sabotage::IgnoredHolds) => {
                "CREATE TRIGGER forget AFTER INSERT ON holds BEGIN DELETE FROM holds; END"
            }
            Some(Sabotage::IgnoredPins) => {
                "CREATE TRIGGER forget AFTER INSERT ON pins BEGIN DELETE FROM pins; END"
            }
            // It still lets the deleter renew its lease.
            Some(Sabotage::IgnoredDeleters) => {
                "CREATE TRIGGER forget AFTER INSERT ON deleters BEGIN UPDATE deleters SET root = 'elsewhere'; END"
            }
            _ => return,
        };
        let url = format!("sqlite://{}", self.folder.join("catalog.db").display());
        AnyConnection::connect(&url).await.unwrap().execute(trigger).await.unwrap();
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        // There is one thread, so waiting for the lock would be waiting for ever.
        let mut state = self.state.try_lock().expect("the world is locked twice");
        state.now = self.now();
        state
    }
}

impl Clock for World {
    fn now(&self) -> Millis {
        DAWN + self.started.elapsed().as_millis() as Millis
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("World")
    }
}

impl State {
    pub fn chance(&mut self, probability: f64) -> bool {
        self.chance.random_bool(probability.min(1.0))
    }

    pub fn between(&mut self, range: Range<i64>) -> i64 {
        self.chance.random_range(range)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.between(0..items.len() as i64) as usize].clone()
    }

    pub fn log(&mut self, line: String) {
        self.trace.push(self.now, line);
    }

    pub fn check(&mut self, verdict: Result<(), String>) {
        if let Err(violation) = verdict {
            self.trace.violate(self.now, violation);
        }
    }
}

pub(super) async fn sleep(time: Millis) {
    tokio::time::sleep(Duration::from_millis(time.unsigned_abs())).await;
}
