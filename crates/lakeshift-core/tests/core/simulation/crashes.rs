//! A statement is killed at each of its calls in turn.

use std::collections::HashSet;

use lakeshift_core::clock::{HOUR, SECOND};
use lakeshift_core::delta::Direction::{self, ToExternal, ToManaged};
use lakeshift_core::error::Result;
use lakeshift_core::operations::clone::Depth;

use super::audit::audit;
use super::changes::{self, Dml};
use super::link::{Cue, Fault};
use super::operations as ours;
use super::process::Process;
use super::scenario::{MAIN, found_table, outrun_replica};
use super::stories::{convert_and_write, tell};
use super::verdict::Outcome;
use super::world::sleep;
use super::{promotions, replicas};

/// Kills `statement` at its first call, then in a new world at its second, and so on until it runs to its end.
/// Each time, `recover` goes on from there. Returns the number of calls.
fn crash_at_every_call(
    prepare: impl AsyncFn(&Process) + Sync,
    statement: impl AsyncFn(&Process) -> Result<()> + Sync,
    recover: impl AsyncFn(&Process) + Sync,
) -> usize {
    let crashes = |call: &usize| {
        let mut crashed = false;
        tell(async |world| {
            let process = found_table(world).await;
            prepare(&process).await;
            process.link.plan(Some((Cue::Number(*call), Fault::CrashBefore)));
            crashed = matches!(process.run("doomed", statement(&process)).await, Outcome::Crashed);

            sleep(SECOND).await;
            audit(&process, false).await;
            recover(&process).await;
            audit(&process, true).await;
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
fn crash_a_move(prepare: impl AsyncFn(&Process) + Sync, direction: Direction) {
    for write_first in [false, true] {
        let calls = crash_at_every_call(
            &prepare,
            async |process| ours::move_table(process, MAIN, direction).await,
            async |process| {
                if write_first {
                    process.must("append", ours::append(process, MAIN)).await;
                }
                process.must("rerun", ours::move_table(process, MAIN, direction)).await;
                assert_eq!(ours::kind(process, MAIN).await, Some(direction.into()));
                assert_no_file_copied_twice(process);
            },
        );
        assert!(calls > 50, "{calls}");
    }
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
        assert_no_file_copied_twice(process);
    };
    assert!(crash_at_every_call(prepare, clone, recover) > 15);
}

#[test]
fn a_first_deep_clone_killed_at_any_call_resumes_in_its_folder() {
    let clone = async |process: &Process| ours::clone(process, (MAIN, None), "x", Depth::Deep).await;
    let recover = async |process: &Process| {
        process.must("rerun", clone(process)).await;
        assert_no_file_copied_twice(process);
    };
    assert!(crash_at_every_call(async |_| {}, clone, recover) > 15);
}

#[test]
fn a_promotion_killed_at_any_call_is_applied_once() {
    let prepare = async |process: &Process| {
        process.must("clone", ours::clone(process, (MAIN, None), "x", Depth::Shallow)).await;
        process.must("update", changes::change_row(process, "x", Dml::Update)).await;
        process.must("append", ours::append(process, "x")).await;
        process.must("append", ours::append(process, MAIN)).await;
    };
    let promote = async |process: &Process| promotions::promote(process, "x").await;
    let recover = async |process: &Process| {
        process.must("append", ours::append(process, MAIN)).await;
        process.must("rerun", promote(process)).await;
        process.must("rerun", promote(process)).await;
        let model = &process.state().model;
        assert_eq!(model.table(MAIN).versions.iter().filter(|version| version.origin.is_some()).count(), 1);
    };
    assert!(crash_at_every_call(prepare, promote, recover) > 15);
}

#[test]
fn a_catch_up_or_a_fail_back_killed_at_any_call_loses_nothing_and_resumes() {
    for (has_diverged, is_outrun) in [(false, true), (true, false), (true, true)] {
        let prepare = async |process: &Process| {
            process.must("replicate", replicas::refresh(process, false)).await;
            for _ in 0..if has_diverged { 2 } else { 0 } {
                process.must("fail over", replicas::fail_over(process)).await;
            }
            process.must("append", ours::append(process, MAIN)).await;
            if is_outrun {
                outrun_replica(process).await;
            }
        };
        let recover = async |process: &Process| {
            process.run("fail over", replicas::fail_over(process)).await;
            // A delete that was on its way may land until the lease has run out.
            sleep(2 * HOUR).await;
            replicas::settle(process).await;
        };
        assert!(
            crash_at_every_call(
                prepare,
                async |process| replicas::refresh(process, has_diverged).await,
                recover
            ) > 20
        );
    }
}
