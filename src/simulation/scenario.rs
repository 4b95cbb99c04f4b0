//! Turns a seed into a run: a table with a past, days of concurrent statements under faults, and a calm end.

use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::audit::audit;
use super::engine;
use super::model::{Effect, Name};
use super::operations::{self as ours, full_name};
use super::process::{BUCKETS, Process};
use super::store::Sabotage;
use super::trace::Trace;
use super::verdict::Outcome;
use super::world::{World, sleep};
use crate::catalog::TableKind;
use crate::clock::{HOUR, SECOND};
use crate::delta::properties::TIMESTAMPS;
use crate::delta::{Direction, Version};
use crate::error::Result;
use crate::storage::Location;
use crate::table::Table;
use crate::warehouse::clone::Depth;

/// The external table that moves, and that another engine writes.
pub(super) const MAIN: Name = "t";
const CLONES: [Name; 2] = ["x", "y"];

const PROCESSES: usize = 5;
const DAYS: usize = 2;
const STATEMENTS_A_DAY: usize = 3;

type Operation = (&'static str, usize, for<'a> fn(&'a Process) -> LocalBoxFuture<'a, Result<()>>);

/// Each statement's name, its weight, and how to start one.
const OPERATIONS: &[Operation] = &[
    ("append", 5, |p| ours::append(p, any_table(p)).boxed_local()),
    ("overwrite", 2, |p| ours::overwrite(p, any_table(p)).boxed_local()),
    ("set property", 2, |p| ours::set_property(p, any_table(p)).boxed_local()),
    ("read", 4, |p| ours::read(p, any_table(p), None).boxed_local()),
    ("time travel", 1, |p| ours::read(p, MAIN, Some(any_version(p, MAIN))).boxed_local()),
    ("history", 1, |p| ours::history(p, MAIN).boxed_local()),
    ("deep clone", 1, |p| ours::clone(p, any_source(p), any_clone(p), Depth::Deep).boxed_local()),
    ("shallow clone", 1, |p| ours::clone(p, any_source(p), any_clone(p), Depth::Shallow).boxed_local()),
    ("clone back", 1, |p| ours::clone(p, any_source(p), MAIN, any_depth(p)).boxed_local()),
    ("set managed", 1, |p| ours::relocate(p, MAIN, Direction::ToManaged).boxed_local()),
    ("unset managed", 1, |p| ours::relocate(p, MAIN, Direction::ToExternal).boxed_local()),
    ("cancel move", 2, |p| ours::cancel(p, MAIN).boxed_local()),
    ("engine append", 5, |p| engine::append(p, MAIN).boxed_local()),
    ("engine compact", 1, |p| engine::compact(p, MAIN).boxed_local()),
    ("engine vacuum", 2, |p| engine::vacuum(p, MAIN).boxed_local()),
    ("engine clean log", 1, |p| engine::clean_log(p, MAIN).boxed_local()),
];

/// Statements that bring back a file which their table had removed. Delta lets another engine's `VACUUM` delete it
/// at that very moment, so a run has either these or that.
const REVIVING: [&str; 1] = ["clone back"];

fn any_table(process: &Process) -> Name {
    let mut state = process.state();
    let names: Vec<_> = state.model.names.keys().copied().collect();
    if state.chance(0.6) { MAIN } else { state.pick(&names) }
}

fn any_clone(process: &Process) -> Name {
    process.state().pick(&CLONES)
}

fn any_depth(process: &Process) -> Depth {
    process.state().pick(&[Depth::Deep, Depth::Shallow])
}

fn any_version(process: &Process, name: Name) -> Version {
    let mut state = process.state();
    let newest = state.model.tables[state.model.names[name]].floor(state.now);
    state.between(0..newest as i64 + 1) as Version
}

fn any_source(process: &Process) -> (Name, Option<Version>) {
    let name = any_table(process);
    let old = process.state().chance(0.3);
    (name, old.then(|| any_version(process, name)))
}

pub(super) fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Trace {
    World::run(seed, async |world| {
        let (bucket, interval, stamped) = {
            let mut state = world.state();
            (state.pick(&BUCKETS), state.pick(&[5, 100, 100, 100]), state.chance(0.25))
        };
        let mut processes = vec![found_table_like(world, bucket, interval, stamped).await];
        while processes.len() < PROCESSES {
            let host = world.state().between(0..2);
            processes.push(Process::start(world, &format!("p{}", processes.len()), host).await);
        }
        let menu = menu(world);
        let fault_rate = world.state().pick(&[0.001, 0.004, 0.008, 0.012]);
        world.state().sabotage = sabotage;
        for _ in 0..DAYS {
            // What was left half done overnight meets another engine's clean-up.
            sleep(2 * engine::RETENTION).await;
            world.state().fault_rate = fault_rate;
            let day: FuturesUnordered<_> = [
                keep_moving(&processes[0], &menu, false).boxed_local(),
                keep_moving(&processes[1], &menu, true).boxed_local(),
                race_fences(&processes[2]).boxed_local(),
                work(&processes[3], &menu).boxed_local(),
                work(&processes[4], &menu).boxed_local(),
            ]
            .into_iter()
            .collect();
            day.count().await;
            world.state().fault_rate = 0.0;
            audit(&processes[0], false).await;
        }
        // Every late request lands, and every lease runs out.
        sleep(2 * HOUR).await;
        rerun(&processes[0]).await;
        audit(&processes[0], true).await;
    })
}

/// Makes the main table, with versions 0 to 3, and returns the process that did. Its commits have only file times.
pub(super) async fn found_table(world: &Arc<World>) -> Process {
    found_table_like(world, BUCKETS[1], 7, false).await
}

async fn found_table_like(world: &Arc<World>, bucket: &str, interval: u64, stamped: bool) -> Process {
    let process = Process::start(world, "p0", 0).await;
    let mut properties = vec![("delta.checkpointInterval".to_owned(), interval.to_string())];
    properties.extend(stamped.then(|| (TIMESTAMPS.to_owned(), "true".to_owned())));
    let location = Location::parse(bucket).unwrap().child(MAIN);
    process.must("set up", ours::create(&process, MAIN, location, Some(properties))).await;
    process.must("set up", ours::append(&process, MAIN)).await;
    process.must("set up", ours::overwrite(&process, MAIN)).await;
    process.must("set up", ours::append(&process, MAIN)).await;
    process
}

/// Each run leaves some statements out and has more of others, so that rare mixes come up.
fn menu(world: &World) -> Vec<&'static Operation> {
    let mut state = world.state();
    let left_out = if state.chance(0.5) { &REVIVING[..] } else { &["engine vacuum"] };
    let mut menu = Vec::new();
    for operation @ (_, weight, _) in OPERATIONS.iter().filter(|(name, _, _)| !left_out.contains(name)) {
        menu.extend(std::iter::repeat_n(operation, weight * state.pick(&[0, 0, 1, 1, 3])));
    }
    menu.push(&OPERATIONS[0]);
    menu
}

/// Waits a while, or until a move meets a fault. Then it acts at once, or when that move's lease has run out.
async fn pause(process: &Process) {
    let (pause, reaction) = {
        let mut state = process.state();
        let pause = state.pick(&[1..100, 1..SECOND, 1..3 * SECOND]);
        let reaction = state.pick(&[1..200, 1..200, 30 * SECOND..32 * SECOND]);
        (state.between(pause), state.between(reaction))
    };
    tokio::select! {
        biased;
        () = process.link.world.alarm.notified() => sleep(reaction).await,
        () = sleep(pause) => {}
    }
}

async fn run_any(process: &Process, menu: &[&'static Operation]) {
    let (name, _, start) = process.state().pick(menu);
    process.run(name, async { start(process).await }).await;
}

async fn work(process: &Process, menu: &[&'static Operation]) {
    for _ in 0..STATEMENTS_A_DAY {
        pause(process).await;
        run_any(process, menu).await;
    }
}

/// Moves the table to wherever it is not. After a failure it tries again, cancels or leaves it for the next day.
async fn keep_moving(process: &Process, menu: &[&'static Operation], is_rival: bool) {
    if is_rival {
        pause(process).await;
    } else if process.state().chance(0.2) {
        process.run("engine clean log", engine::clean_log(process, MAIN)).await;
    }
    for _ in 0..STATEMENTS_A_DAY {
        let (name, direction) = match ours::kind(process, MAIN).await {
            TableKind::External => ("set managed", Direction::ToManaged),
            TableKind::Managed => ("unset managed", Direction::ToExternal),
        };
        let outcome = process.run(name, ours::relocate(process, MAIN, direction)).await;
        let sequel = process.state().between(0..4);
        match (outcome, sequel) {
            (Outcome::Done, 0 | 1) => run_any(process, menu).await,
            (Outcome::Done, _) | (_, 0) => return,
            (_, 1) => _ = process.run("cancel move", ours::cancel(process, MAIN)).await,
            (_, 2) => sleep(31 * SECOND).await,
            _ => pause(process).await,
        }
    }
}

/// On some days, a busy writer takes one version after another from under a move.
async fn race_fences(process: &Process) {
    let appends = process.state().pick(&[0, 0, 1, 4]);
    for _ in 0..appends {
        if tokio::time::timeout(Duration::from_secs(100), process.link.world.alarm.notified()).await.is_ok() {
            process.run("engine append", engine::append(process, MAIN)).await;
        }
    }
}

/// With no more faults, a move that was left unfinished completes, and so do a write and a clone.
async fn rerun(process: &Process) {
    if process.state().trace.violation.is_some() {
        return;
    }
    let lake = process.lake();
    let entry = process.link.unobserved(Table::entry(lake, &full_name(MAIN))).await.unwrap();
    let last = process.link.unobserved(lake.catalog.moves_of(&entry)).await.unwrap().pop();
    if let Some(unfinished) = last.filter(|last| last.phase.is_active()) {
        match process.run("rerun", ours::relocate(process, MAIN, unfinished.direction)).await {
            Outcome::Done => assert_eq!(ours::kind(process, MAIN).await, unfinished.direction.into()),
            outcome if outcome.label() == "TRUNCATED_HISTORY" => {
                _ = process.run("cancel move", ours::cancel(process, MAIN)).await
            }
            outcome => process.state().check(Err(format!("a rerun did not complete: {outcome:?}"))),
        }
    }
    process.must("last append", ours::append(process, MAIN)).await;
    let cloned =
        process.state().model.statements.iter().any(|past| matches!(past.effect, Effect::CopyOf { .. }));
    if cloned {
        process.must("last clone", ours::clone(process, (MAIN, None), any_clone(process), Depth::Deep)).await;
    }
}
