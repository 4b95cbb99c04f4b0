//! The way from one process to the store and the catalog, and all that can go wrong on it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use lakeshift_core::catalog::database::Faults;
use lakeshift_core::clock::{Clock, Millis, SECOND};
use lakeshift_core::delta::Version;
use lakeshift_core::error::{ErrorClass, Result};
use tokio::sync::oneshot;

use super::model::{Effect, StatementId};
use super::world::{State, World, sleep};

/// A statement that makes more calls than this is going round in circles.
const MOST_CALLS: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Read,
    /// Once sent, it lands whether or not its sender still waits.
    Write,
    /// A write that a race turns on: a commit or a delete.
    Decisive,
    /// The most decisive of all.
    Fence,
    /// The reply to a catalog's transaction, which has committed.
    Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The request is slow.
    Delay,
    /// The whole process stands still, heartbeat and all, with the request not yet sent or not yet answered.
    Freeze,
    Refusal,
    LostReply,
    /// The sender gets an error, and the request lands afterwards.
    Timeout,
    /// A timeout, after which every call of the process fails for a while.
    Outage,
    CrashBefore,
    /// The process dies, and the request lands afterwards.
    CrashAfter,
}

const FAULTS: [Fault; 12] = {
    use Fault::*;
    [
        Delay,
        Delay,
        Freeze,
        Freeze,
        Freeze,
        Freeze,
        Refusal,
        LostReply,
        Timeout,
        Outage,
        CrashBefore,
        CrashAfter,
    ]
};

/// The call at which a script wants a fault. A slow one then takes a minute.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cue {
    /// Counted from 0.
    Number(usize),
    /// The first whose line in the trace has this text.
    Text(&'static str),
    /// The first put of a commit with this version.
    Commit(Version),
    /// The same in the table whose folder has this name.
    CommitTo(&'static str, Version),
}

#[derive(Debug)]
pub(super) struct Link {
    pub world: Arc<World>,
    pub name: String,
    /// While set, calls take no time and never fail.
    perfect: AtomicBool,
    sender: Mutex<Sender>,
}

#[derive(Debug, Default)]
struct Sender {
    statement: StatementId,
    /// Gone once the process has died.
    kill: Option<oneshot::Sender<()>>,
    calls: usize,
    planned: Option<(Cue, Fault)>,
    frozen_until: Millis,
    cut_off_until: Millis,
}

/// What becomes of one call.
struct Fate {
    statement: StatementId,
    fault: Option<Fault>,
    /// How long the request travels, if it arrives.
    arrival: Option<Millis>,
    /// How long the reply or the error takes.
    reply: Millis,
}

impl Link {
    pub fn new(world: &Arc<World>, name: &str) -> Arc<Self> {
        Arc::new(Self {
            world: world.clone(),
            name: name.into(),
            perfect: false.into(),
            sender: Mutex::default(),
        })
    }

    /// Puts the calls from now on down to `statement`. The result fires when one of them kills the process.
    pub fn begin(&self, statement: StatementId) -> oneshot::Receiver<()> {
        let (kill, killed) = oneshot::channel();
        let mut sender = self.sender.lock().unwrap();
        *sender = Sender { statement, kill: Some(kill), planned: sender.planned, ..Sender::default() };
        killed
    }

    pub fn statement(&self) -> StatementId {
        self.sender.lock().unwrap().statement
    }

    /// Plans one fault for the next statement, or none.
    pub fn plan(&self, fault: Option<(Cue, Fault)>) {
        self.sender.lock().unwrap().planned = fault;
    }

    /// Lets the simulation itself look through this process, with no delay and no fault.
    pub async fn unobserved<T>(&self, look: impl Future<Output = T>) -> T {
        let before = self.perfect.swap(true, Relaxed);
        let seen = look.await;
        self.perfect.store(before, Relaxed);
        seen
    }

    /// Has `effect` happen at the far end. Returns `None` if the sender gets an error, whether or not it did.
    pub async fn call<T: Send + 'static>(
        &self,
        call: Call,
        what: String,
        effect: impl FnOnce(&mut State, StatementId) -> T + Send + 'static,
    ) -> Option<T> {
        if self.perfect.load(Relaxed) {
            return Some(effect(&mut self.world.state(), self.statement()));
        }
        self.thaw().await;
        let what = format!("{}   {what}", self.name);
        let Some(Fate { statement, fault, arrival, reply }) = self.decide(call, &what) else {
            return std::future::pending().await;
        };
        let world = self.world.clone();
        let request = async move {
            sleep(arrival?).await;
            let mut state = world.state();
            let now = state.now;
            state.trace.push_call(now, what, matches!(call, Call::Read | Call::Reply));
            Some(effect(&mut state, statement))
        };
        let answered = matches!(fault, None | Some(Fault::Delay | Fault::Freeze));
        let result = match call {
            Call::Read | Call::Reply if answered => request.await,
            Call::Read | Call::Reply => None,
            Call::Write | Call::Decisive | Call::Fence => {
                let landing = tokio::spawn(request);
                if answered { landing.await.unwrap() } else { None }
            }
        };
        if let Some(Fault::CrashBefore | Fault::CrashAfter) = fault {
            std::future::pending::<()>().await;
        }
        sleep(reply).await;
        self.thaw().await;
        result
    }

    async fn thaw(&self) {
        loop {
            let left = self.sender.lock().unwrap().frozen_until - self.world.now();
            if left <= 0 {
                return;
            }
            sleep(left).await;
        }
    }

    /// Returns `None` for a process that is dead already.
    fn decide(&self, call: Call, what: &str) -> Option<Fate> {
        let (mut sender, mut state) = (self.sender.lock().unwrap(), self.world.state());
        sender.kill.as_ref()?;
        if sender.calls == MOST_CALLS {
            state.check(Err(format!("{} made {MOST_CALLS} calls in one statement", self.name)));
        }
        let rate = state.fault_rate
            * match call {
                Call::Read => 1.0,
                Call::Write | Call::Reply => 3.0,
                Call::Decisive => 10.0,
                Call::Fence => 30.0,
            };
        let number = sender.calls;
        let planned = sender.planned.take_if(|(cue, _)| match *cue {
            Cue::Number(wanted) => wanted == number,
            Cue::Text(text) => what.contains(text),
            Cue::Commit(version) => what.contains(" put ") && what.ends_with(&format!("/{version:020}.json")),
            Cue::CommitTo(folder, version) => {
                what.contains(" put ") && what.ends_with(&format!("/{folder}/_delta_log/{version:020}.json"))
            }
        });
        let fault = if state.trace.violation.is_some() {
            Some(Fault::CrashBefore)
        } else if let Some((_, fault)) = planned {
            Some(fault)
        } else if state.now < sender.cut_off_until {
            Some(Fault::Refusal)
        } else if state.chance(rate) {
            Some(state.pick(&FAULTS))
        } else {
            (call == Call::Fence && rate > 0.0 && state.chance(0.6)).then_some(Fault::Delay)
        };
        sender.calls += 1;
        let (quick, reply) = (state.between(1..12), state.between(1..12));
        let mut fate = Fate { statement: sender.statement, fault, arrival: Some(quick), reply };
        let Some(fault) = fault else { return Some(fate) };
        if matches!(
            state.model.statements[sender.statement].effect,
            Effect::Move | Effect::Upkeep | Effect::CopyOf { .. } | Effect::Replica
        ) {
            self.world.alarm.notify_waiters();
        }

        // Long enough for a rival's commit, for a rival's whole move, or for a lease to run out.
        let range = match call {
            Call::Fence if state.chance(0.5) => 100..500,
            _ => state.pick(&[100..500, 500..3 * SECOND, 31 * SECOND..35 * SECOND, 35 * SECOND..70 * SECOND]),
        };
        let slow = if planned.is_some() { 60 * SECOND } else { state.between(range) };
        match fault {
            Fault::Refusal | Fault::CrashBefore => fate.arrival = None,
            Fault::LostReply => fate.reply += quick,
            Fault::Delay | Fault::Timeout | Fault::CrashAfter => fate.arrival = Some(slow),
            Fault::Freeze | Fault::Outage if planned.is_none() => {
                fate.arrival = Some(state.pick(&[quick, slow]))
            }
            Fault::Freeze | Fault::Outage => {}
        }
        match fault {
            Fault::Delay => {}
            Fault::Freeze => sender.frozen_until = state.now + slow,
            Fault::CrashBefore | Fault::CrashAfter => _ = sender.kill.take()?.send(()),
            Fault::Refusal | Fault::LostReply | Fault::Timeout | Fault::Outage => {
                state.model.statements[sender.statement].met_error = true;
            }
        }
        if fault == Fault::Outage {
            sender.cut_off_until = state.now + state.between(100..3 * SECOND);
        }
        state.trace.count(format!("fault: {fault:?}"));
        state.log(format!("{what}: {fault:?}"));
        Some(fate)
    }

    async fn call_catalog(&self, call: Call, what: &str) -> Result<()> {
        let answer = self.call(call, what.into(), |_, _| ()).await;
        answer.ok_or_else(|| ErrorClass::Catalog.error("The catalog did not answer."))
    }
}

#[async_trait::async_trait]
impl Faults for Link {
    async fn before(&self) -> Result<()> {
        self.call_catalog(Call::Read, "catalog request").await
    }

    async fn after(&self) -> Result<()> {
        self.call_catalog(Call::Reply, "catalog reply to a transaction").await
    }
}
