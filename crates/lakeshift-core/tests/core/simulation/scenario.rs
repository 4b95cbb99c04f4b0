//! Turns a seed into a run: a table with a past, days of concurrent statements under faults, and a calm end.

use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use lakeshift_core::catalog::{Phase, TableKind};
use lakeshift_core::clock::{DAY, HOUR, Millis, SECOND};
use lakeshift_core::delta::definition::properties::TIMESTAMPS;
use lakeshift_core::delta::{Direction, Version};
use lakeshift_core::error::Result;
use lakeshift_core::operations::clone::Depth;
use lakeshift_core::storage::Location;

use super::audit::audit;
use super::changes::{self, Dml};
use super::model::{Effect, Name};
use super::process::{BUCKETS, Process};
use super::store::Sabotage;
use super::trace::Trace;
use super::verdict::Outcome;
use super::world::{World, sleep};
use super::{cleanups, copies, engine, operations as ours, outsider, promotions, replicas};

/// The external table that moves, and that another engine writes.
pub(super) const MAIN: Name = "t";
const CLONES: [Name; 3] = ["x", "y", "z"];

const PROCESSES: usize = 5;
const DAYS: usize = 2;
const STATEMENTS_A_DAY: usize = 3;

type Operation = (&'static str, [usize; 3], for<'a> fn(&'a Process) -> LocalBoxFuture<'a, Result<()>>);

/// What a run is mostly about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Theme {
    Moves,
    /// It starts with a chain of shallow clones.
    CleanUps,
    /// It starts with a replica, which may have diverged or have been left behind by its source's log.
    Replicas,
    /// It has the clones and the statements of `CleanUps`, and two processes change those clones and promote them.
    Promotions,
}

/// Each statement's name, its weight in each [`Theme`], and how to start one.
const OPERATIONS: &[Operation] = &[
    ("append", [5, 2, 3], |p| ours::append(p, any_table(p)).boxed_local()),
    ("overwrite", [2, 4, 3], |p| ours::overwrite(p, any_table(p)).boxed_local()),
    ("delete", [1, 2, 2], |p| changes::change_row(p, any_table(p), Dml::Delete).boxed_local()),
    ("update", [1, 1, 0], |p| changes::change_row(p, any_table(p), Dml::Update).boxed_local()),
    ("merge", [1, 1, 0], |p| changes::change_row(p, any_table(p), Dml::Merge).boxed_local()),
    ("truncate", [0, 1, 0], |p| changes::truncate(p, any_table(p)).boxed_local()),
    ("restore", [1, 4, 1], |p| {
        let name = any_table(p);
        changes::restore(p, name, any_version(p, name)).boxed_local()
    }),
    ("set property", [2, 0, 1], |p| ours::set_property(p, any_table(p)).boxed_local()),
    ("read", [4, 1, 0], |p| ours::read(p, any_table(p), None).boxed_local()),
    ("time travel", [1, 0, 0], |p| ours::read(p, MAIN, Some(any_version(p, MAIN))).boxed_local()),
    ("history", [1, 0, 0], |p| ours::history(p, MAIN).boxed_local()),
    ("deep clone", [1, 2, 0], |p| ours::clone(p, any_source(p), any_clone(p), Depth::Deep).boxed_local()),
    ("shallow clone", [1, 6, 0], |p| {
        ours::clone(p, any_source(p), any_clone(p), Depth::Shallow).boxed_local()
    }),
    ("clone back", [1, 2, 0], |p| ours::clone(p, any_source(p), MAIN, any_depth(p)).boxed_local()),
    ("replicate", [2, 1, 5], |p| replicas::refresh(p, false).boxed_local()),
    ("fail over", [0, 0, 2], |p| replicas::fail_over(p).boxed_local()),
    ("fail back", [0, 0, 3], |p| replicas::refresh(p, true).boxed_local()),
    ("vacuum replica", [1, 1, 4], |p| replicas::vacuum(p, any_span(p)).boxed_local()),
    ("lose replica file", [0, 0, 1], |p| replicas::lose_file(p).boxed_local()),
    ("detach", [0, 2, 0], |p| copies::detach(p, any_victim(p)).boxed_local()),
    ("clone schema", [1, 1, 0], |p| {
        copies::clone_schema(
            p,
            vec![MAIN, "x"].into_iter().filter(|name| names(p, false).contains(name)).collect(),
            any_depth(p),
        )
        .boxed_local()
    }),
    ("set managed", [1, 0, 1], |p| ours::move_table(p, MAIN, Direction::ToManaged).boxed_local()),
    ("unset managed", [1, 0, 0], |p| ours::move_table(p, MAIN, Direction::ToExternal).boxed_local()),
    ("cancel move", [2, 1, 0], |p| ours::cancel(p, MAIN).boxed_local()),
    ("vacuum", [2, 4, 1], |p| any_vacuum(p).boxed_local()),
    ("rename", [2, 2, 0], |p| ours::rename(p, any_table(p)).boxed_local()),
    ("drop", [0, 2, 0], |p| cleanups::drop_table(p, any_victim(p), false).boxed_local()),
    ("drop force", [0, 1, 0], |p| cleanups::drop_table(p, any_victim(p), true).boxed_local()),
    ("undrop", [0, 2, 0], |p| cleanups::undrop(p, any_dropped(p)).boxed_local()),
    ("maintain", [1, 2, 2], |p| cleanups::maintain(p).boxed_local()),
    ("engine append", [5, 1, 1], |p| engine::append(p, MAIN).boxed_local()),
    ("engine compact", [1, 1, 1], |p| engine::compact(p, MAIN).boxed_local()),
    ("engine vacuum", [2, 0, 0], |p| engine::vacuum(p, MAIN).boxed_local()),
    ("engine clean log", [1, 1, 2], |p| engine::clean_log(p, MAIN).boxed_local()),
];

/// Statements that bring back a file which their table had removed. Delta lets another engine's `VACUUM` delete it
/// at that very moment, so a run has either these or that.
const REVIVING: [&str; 3] = ["clone back", "detach", "restore"];

/// How far behind the clock of a process can be: not at all, or by less or more than the lease of a move.
const LAGS: [Millis; 6] = [0, 0, 0, 2 * SECOND, 45 * SECOND, 300 * SECOND];

pub(super) const NIGHT: Millis = 2 * engine::RETENTION;

/// The names of the tables that are dropped, or of those that are not. With none, the main table's.
fn names(process: &Process, dropped: bool) -> Vec<Name> {
    let model = &process.state().model;
    let names = model.names.keys().copied().filter(|name| model.table(name).dropped.is_some() == dropped);
    Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty()).unwrap_or(vec![MAIN])
}

fn any_table(process: &Process) -> Name {
    let names = names(process, false);
    let mut state = process.state();
    if state.chance(0.4) { MAIN } else { state.pick(&names) }
}

/// It does not favour the main table, without which little else happens.
fn any_victim(process: &Process) -> Name {
    let names = names(process, false);
    process.state().pick(&names)
}

fn any_dropped(process: &Process) -> Name {
    let names = names(process, true);
    process.state().pick(&names)
}

fn any_span(process: &Process) -> Option<Millis> {
    process.state().pick(&[Some(0), Some(0), Some(0), Some(SECOND), Some(DAY), None])
}

async fn any_vacuum(process: &Process) -> Result<()> {
    cleanups::vacuum(process, any_table(process), any_span(process)).await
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
        let theme = match seed % 5 {
            _ if seed % 7 == 6 => Theme::Promotions,
            0 | 2 => Theme::Moves,
            1 | 3 => Theme::CleanUps,
            _ => Theme::Replicas,
        };
        let mut processes = vec![found_any_table(world).await];
        world.sabotage(sabotage).await;
        match theme {
            Theme::Moves => {}
            Theme::CleanUps | Theme::Promotions => found_clones(&processes[0]).await,
            Theme::Replicas => found_replica(&processes[0]).await,
        }
        while processes.len() < PROCESSES {
            let host = world.state().between(0..2);
            processes.push(Process::start(world, &format!("p{}", processes.len()), host).await);
        }
        let (has_outsider, is_skewed) = [0.4, 0.4].map(|chance| world.state().chance(chance)).into();
        let mut outsider = None;
        if has_outsider {
            outsider = Some(Process::with_catalog(world, "outsider", 2, "other.db").await);
        }
        for process in processes.iter().chain(&outsider).filter(|_| is_skewed) {
            process.set_lag(world.state().pick(&LAGS));
        }
        let menu = menu(world, theme);
        let fault_rate = world.state().pick(&[0.001, 0.004, 0.008, 0.012]);
        for _ in 0..DAYS {
            // What was left half done overnight meets the clean-ups.
            sleep(NIGHT).await;
            world.state().fault_rate = fault_rate;
            let [a, b, c, d, e] = &processes[..] else { unreachable!() };
            let mut day: FuturesUnordered<_> =
                [d, e].into_iter().map(|process| work(process, &menu).boxed_local()).collect();
            match theme {
                Theme::Moves => day.extend([
                    keep_moving(a, &menu, false).boxed_local(),
                    keep_moving(b, &menu, true).boxed_local(),
                    race_fences(c).boxed_local(),
                ]),
                Theme::CleanUps => {
                    let moves = world.state().chance(0.5);
                    day.push(if moves {
                        keep_moving(a, &menu, true).boxed_local()
                    } else {
                        work(a, &menu).boxed_local()
                    });
                    day.extend([keep_cleaning(b).boxed_local(), work(c, &menu).boxed_local()]);
                }
                Theme::Promotions => day.extend([
                    keep_moving(a, &menu, true).boxed_local(),
                    keep_promoting(b).boxed_local(),
                    keep_promoting(c).boxed_local(),
                ]),
                Theme::Replicas => day.extend([
                    work(a, &menu).boxed_local(),
                    keep_replicating(b).boxed_local(),
                    work(c, &menu).boxed_local(),
                ]),
            }
            day.extend(outsider.iter().map(|process| work_outside(process).boxed_local()));
            day.count().await;
            world.state().fault_rate = 0.0;
            audit(&processes[0], false).await;
        }
        // Every late request lands, and every lease runs out.
        sleep(2 * HOUR).await;
        bring_back(&processes[0]).await;
        rerun(&processes[0]).await;
        if theme == Theme::Replicas {
            replicas::settle(&processes[0]).await;
        }
        audit(&processes[0], true).await;
        if matches!(theme, Theme::CleanUps | Theme::Promotions) {
            outlive_sources(&processes[0]).await;
        }
    })
}

/// Makes the main table, with versions 0 to 3, and returns the process that did. Its commits have only file times.
pub(super) async fn found_table(world: &Arc<World>) -> Process {
    found_table_like(world, BUCKETS[1], vec![("delta.checkpointInterval", "7")]).await
}

async fn found_any_table(world: &Arc<World>) -> Process {
    let (bucket, properties, windows) = {
        let mut state = world.state();
        let mut properties = vec![("delta.checkpointInterval", state.pick(&["5", "100", "100", "100"]))];
        properties.extend(state.chance(0.25).then_some((TIMESTAMPS, "true")));
        properties.extend(state.chance(0.25).then_some(("delta.enableDeletionVectors", "true")));
        if state.chance(0.5) {
            properties.push(("delta.deletedFileRetentionDuration", "interval 1 day"));
            state.model.spans.retention = DAY;
        }
        state.model.is_partitioned = state.chance(0.4);
        // One ends overnight, one in the middle of the next day's statements, and the others after the run.
        let windows = [DAY, NIGHT + state.between(0..40 * SECOND), 7 * DAY, 14 * DAY];
        (state.pick(&BUCKETS), properties, [(); 2].map(|()| state.pick(&windows)))
    };
    let process = found_table_like(world, bucket, properties).await;
    cleanups::set_windows(&process, windows[0], windows[1]).await;
    process
}

/// A clone with a file of its own, and a clone of that. The main table has removed their files, or soon may.
async fn found_clones(process: &Process) {
    let version = process.state().pick(&[Some(1), None]);
    process.must("set up", ours::clone(process, (MAIN, version), "x", Depth::Shallow)).await;
    process.must("set up", ours::append(process, "x")).await;
    process.must("set up", ours::clone(process, ("x", None), "y", Depth::Shallow)).await;
}

pub(super) async fn outrun_replica(process: &Process) {
    for _ in 0..3 {
        process.must("set up", ours::append(process, MAIN)).await;
    }
    for _ in 0..2 {
        process.must("set up", engine::clean_log(process, MAIN)).await;
        sleep(NIGHT).await;
    }
}

async fn found_replica(process: &Process) {
    process.must("set up", replicas::refresh(process, false)).await;
    let [has_diverged, is_outrun] = [0.3, 0.4].map(|chance| process.state().chance(chance));
    if has_diverged {
        process.must("set up", replicas::fail_over(process)).await;
    }
    if is_outrun {
        outrun_replica(process).await;
    }
}

async fn found_table_like(world: &Arc<World>, bucket: &str, properties: Vec<(&str, &str)>) -> Process {
    let process = Process::start(world, "p0", 0).await;
    let properties = properties.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    let location = Location::parse(bucket).unwrap().child(MAIN);
    process.must("set up", ours::create(&process, MAIN, location, Some(properties))).await;
    process.must("set up", ours::append(&process, MAIN)).await;
    process.must("set up", ours::overwrite(&process, MAIN)).await;
    process.must("set up", ours::append(&process, MAIN)).await;
    process
}

/// Each run leaves some statements out and has more of others, so that rare mixes come up.
fn menu(world: &World, theme: Theme) -> Vec<&'static Operation> {
    let mut state = world.state();
    let left_out =
        if theme == Theme::Moves && state.chance(0.5) { &REVIVING[..] } else { &["engine vacuum"] };
    let (mut menu, theme) = (Vec::new(), if theme == Theme::Promotions { Theme::CleanUps } else { theme });
    for operation @ (_, weight, _) in OPERATIONS.iter().filter(|(name, _, _)| !left_out.contains(name)) {
        menu.extend(std::iter::repeat_n(operation, weight[theme as usize] * state.pick(&[0, 0, 1, 1, 3])));
    }
    menu.push(&OPERATIONS[0]);
    menu
}

/// Waits a while, or until the alarm rings. Then it acts at once, or when a stalled move's lease has run out.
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

async fn work_outside(process: &Process) {
    for _ in 0..STATEMENTS_A_DAY - 1 {
        pause(process).await;
        let clones = process.state().chance(0.5);
        match clones {
            true => process.run("outside clone", outsider::clone(process, any_source(process))).await,
            false => {
                process
                    .run("outside vacuum", outsider::vacuum(process, any_table(process), any_span(process)))
                    .await
            }
        };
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
            None => return,
            Some(TableKind::External) => ("set managed", Direction::ToManaged),
            Some(TableKind::Managed) => ("unset managed", Direction::ToExternal),
        };
        let outcome = process.run(name, ours::move_table(process, MAIN, direction)).await;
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

/// Deletes what it can as soon as it can.
async fn keep_cleaning(process: &Process) {
    for _ in 0..STATEMENTS_A_DAY {
        pause(process).await;
        let vacuums = process.state().chance(0.75);
        match vacuums {
            true => process.run("vacuum", any_vacuum(process)).await,
            false => process.run("maintain", cleanups::maintain(process)).await,
        };
    }
}

async fn keep_promoting(process: &Process) {
    for _ in 0..STATEMENTS_A_DAY {
        pause(process).await;
        let (name, dml) = {
            let mut state = process.state();
            (state.pick(&["x", "x", "y"]), state.pick(&[Dml::Delete, Dml::Update, Dml::Merge]))
        };
        process.run("change clone", changes::change_row(process, name, dml)).await;
        if process.run("promote", promotions::promote(process, name)).await.label()
            == "DELTA_PROMOTE_CONFLICT"
        {
            process.run("refresh", ours::clone(process, (MAIN, None), name, any_depth(process))).await;
        }
    }
}

/// It takes a divergence for a reason to fail back.
async fn keep_replicating(process: &Process) {
    for _ in 0..STATEMENTS_A_DAY - 1 {
        pause(process).await;
        if process.run("replicate", replicas::refresh(process, false)).await.label()
            == "DELTA_REPLICA_DIVERGED"
        {
            process.run("fail back", replicas::refresh(process, true)).await;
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

/// Every dropped table comes back, unless its window has ended.
async fn bring_back(process: &Process) {
    for name in names(process, true) {
        process.run("last undrop", cleanups::undrop(process, name)).await;
    }
}

/// One table is left when the others have been dropped, every window has ended and upkeep has done its worst.
async fn outlive_sources(process: &Process) {
    let survivor = any_victim(process);
    for name in names(process, false).into_iter().filter(|name| *name != survivor) {
        process.run("last drop", cleanups::drop_table(process, name, true)).await;
    }
    sleep(15 * DAY).await;
    process.must("last maintain", cleanups::maintain(process)).await;
    audit(process, false).await;
}

/// With no more faults, a move that was left unfinished completes, and so do a write and a clone.
async fn rerun(process: &Process) {
    let failed = process.state().trace.violation.is_some();
    if failed || ours::kind(process, MAIN).await.is_none() {
        return;
    }
    let warehouse = &process.warehouse;
    let entry = ours::plan(process, MAIN).await.unwrap();
    let last = process.link.unobserved(warehouse.catalog.moves_of(&entry)).await.unwrap().pop();
    if let Some(unfinished) = last.filter(|last| last.phase.is_active()) {
        match process.run("rerun", ours::move_table(process, MAIN, unfinished.direction)).await {
            Outcome::Done => assert_eq!(ours::kind(process, MAIN).await, Some(unfinished.direction.into())),
            outcome if outcome.label() == "TRUNCATED_HISTORY" => {
                _ = process.run("cancel move", ours::cancel(process, MAIN)).await
            }
            // It has finished a cancel, so it would be a new rollback.
            outcome
                if outcome.label() == "TIME_WINDOW_EXCEEDED"
                    && matches!(unfinished.phase, Phase::Cancelling { .. }) => {}
            outcome => process.state().check(Err(format!("a rerun did not complete: {outcome:?}"))),
        }
    }
    process.must("last append", ours::append(process, MAIN)).await;
    let cloned =
        process.state().model.statements.iter().any(|past| matches!(past.effect, Effect::CopyOf { .. }));
    if cloned {
        let target =
            Some(any_clone(process)).filter(|name| !names(process, true).contains(name)).unwrap_or("last");
        process.must("last clone", ours::clone(process, (MAIN, None), target, Depth::Deep)).await;
    }
}
