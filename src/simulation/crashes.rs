//! Scripted runs: a statement killed at each of its calls in turn, and stories that need days or a new catalog.

use std::collections::HashSet;
use std::sync::Arc;

use super::audit::audit;
use super::operations::{self as ours, full_name};
use super::process::Process;
use super::scenario::{MAIN, found_table};
use super::verdict::Outcome;
use super::world::{World, sleep};
use crate::catalog::TableKind;
use crate::clock::{DAY, HOUR, SECOND};
use crate::delta::Direction::{ToExternal, ToManaged};
use crate::error::Result;
use crate::table::Table;
use crate::warehouse::clone::Depth;

fn tell(story: impl AsyncFnOnce(&Arc<World>)) {
    let trace = World::run(1, story);
    assert!(trace.violation.is_none(), "{}", trace.render(false));
}

async fn kind(process: &Process) -> TableKind {
    process.link.unobserved(Table::entry(process.lake(), &full_name(MAIN))).await.unwrap().kind
}

/// Kills `statement` at its first call, then in a new world at its second, and so on until it runs to its end.
/// Each time, `recover` goes on from there. Returns the number of calls.
fn crash_at_every_call(
    prepare: impl AsyncFn(&Process),
    statement: impl AsyncFn(&Process) -> Result<()>,
    recover: impl AsyncFn(&Process),
) -> usize {
    let crashes = |call: &usize| {
        let mut crashed = false;
        tell(async |world| {
            let process = found_table(world).await;
            prepare(&process).await;
            process.link.crash_at(Some(*call));
            crashed = matches!(process.run("doomed", statement(&process)).await, Outcome::Crashed);
            process.link.crash_at(None);
            sleep(SECOND).await;
            audit(&process, false).await;
            recover(&process).await;
            audit(&process, true).await;
            assert_no_file_copied_twice(&process);
        });
        crashed
    };
    (0..).take_while(crashes).count()
}

/// Neither to the same place nor to a new folder.
fn assert_no_file_copied_twice(process: &Process) {
    let state = process.state();
    let mut written = HashSet::new();
    for file in &state.data_writes {
        assert!(written.insert(file), "{file} was written twice");
    }
    let folders: HashSet<_> = written.iter().map(|file| file.parent()).collect();
    assert_eq!(folders.len(), 2, "{folders:?}");
}

/// A rerun at once, and a rerun after a writer by name has had to deal with what the crash left.
fn crash_a_move(prepare: impl AsyncFn(&Process), direction: crate::delta::Direction) {
    for write_first in [false, true] {
        let calls = crash_at_every_call(
            &prepare,
            async |process| ours::relocate(process, MAIN, direction).await,
            async |process| {
                if write_first {
                    process.must("append", ours::append(process, MAIN)).await;
                }
                process.must("rerun", ours::relocate(process, MAIN, direction)).await;
                assert_eq!(kind(process).await, direction.into());
            },
        );
        assert!(calls > 50, "{calls}");
    }
}

async fn convert_and_write(process: &Process) {
    process.must("set managed", ours::relocate(process, MAIN, ToManaged)).await;
    process.must("append", ours::append(process, MAIN)).await;
    process.must("append", ours::append(process, MAIN)).await;
}

#[test]
fn a_conversion_killed_at_any_call_loses_nothing_and_resumes() {
    crash_a_move(async |_| {}, ToManaged);
}

#[test]
fn a_rollback_killed_at_any_call_loses_nothing_and_resumes() {
    crash_a_move(convert_and_write, ToExternal);
}

#[test]
fn a_replace_killed_at_any_call_loses_nothing_and_resumes() {
    let clone = async |process: &Process| ours::clone(process, (MAIN, None), "x", Depth::Deep).await;
    let prepare = async |process: &Process| {
        process.must("clone", clone(process)).await;
        process.must("overwrite", ours::overwrite(process, MAIN)).await;
        process.must("append", ours::append(process, MAIN)).await;
    };
    let recover = async |process: &Process| {
        process.must("append", ours::append(process, "x")).await;
        process.must("rerun", clone(process)).await;
    };
    assert!(crash_at_every_call(prepare, clone, recover) > 15);
}

#[test]
fn a_first_deep_clone_killed_at_any_call_resumes_in_its_folder() {
    let clone = async |process: &Process| ours::clone(process, (MAIN, None), "x", Depth::Deep).await;
    let recover = async |process: &Process| process.must("rerun", clone(process)).await;
    assert!(crash_at_every_call(async |_| {}, clone, recover) > 15);
}

#[test]
fn a_rollback_is_possible_for_fourteen_days_and_no_longer() {
    for (wait, label, after) in [
        (14 * DAY - HOUR, "done", TableKind::External),
        (14 * DAY + SECOND, "TIME_WINDOW_EXCEEDED", TableKind::Managed),
    ] {
        tell(async |world| {
            let process = found_table(world).await;
            convert_and_write(&process).await;
            sleep(wait).await;
            let rollback = async {
                let result = ours::relocate(&process, MAIN, ToExternal).await;
                process.amend(|statement| statement.refusals = vec![label]);
                result
            };
            assert_eq!(process.run("unset managed", rollback).await.label(), label);
            assert_eq!(kind(&process).await, after);
            audit(&process, true).await;
        });
    }
}
