//! Scripted runs, for races too rare to leave to the seeds and for stories that take days or a new catalog.

use lakeshift_core::copy::Meter;
use lakeshift_core::delta::Snapshot;
use lakeshift_core::table::{MoveCopy, Stage};
use std::sync::Arc;

use lakeshift_core::catalog::TableKind;
use lakeshift_core::clock::{DAY, HOUR, SECOND};
use lakeshift_core::delta::Direction::{self, ToExternal, ToManaged};
use lakeshift_core::error::Result;
use lakeshift_core::operations::clone::Depth;
use lakeshift_core::storage::Location;

use super::audit::audit;
use super::link::{Cue, Fault};
use super::process::Process;
use super::scenario::{MAIN, found_table};
use super::world::{World, sleep};
use super::{cleanups, engine, operations as ours};

pub(super) fn tell(story: impl AsyncFnOnce(&Arc<World>) + Send) {
    let trace = World::run(1, story);
    assert!(trace.violation.is_none(), "{}", trace.render(false));
}

pub(super) async fn convert_and_write(process: &Process) {
    process.must("set managed", ours::move_table(process, MAIN, ToManaged)).await;
    process.must("append", ours::append(process, MAIN)).await;
    process.must("append", ours::append(process, MAIN)).await;
}

/// Runs a statement that must end as `label` says.
async fn expect(process: &Process, label: &'static str, statement: impl Future<Output = Result<()>>) {
    let statement = async {
        process.allow(&[label]);
        statement.await
    };
    assert_eq!(process.run("statement", statement).await.label(), label);
}

/// Kills a move at a call, and lets whatever it had sent before land.
async fn kill_move(process: &Process, direction: Direction, call: Cue) {
    process.link.plan(Some((call, Fault::CrashBefore)));
    expect(process, "crashed", ours::move_table(process, MAIN, direction)).await;
    sleep(SECOND).await;
}

fn first_location(process: &Process) -> Location {
    process.state().model.tables[0].locations().remove(0).0
}

#[test]
fn upkeep_purges_the_copies_of_a_clone_that_is_never_rerun() {
    tell(async |world| {
        let process = &found_table(world).await;
        let files = || Vec::from_iter(world.state().files.keys().cloned());
        let before = files();
        process.link.plan(Some((Cue::Commit(0), Fault::CrashBefore)));
        expect(process, "crashed", ours::clone(process, (MAIN, None), "x", Depth::Deep)).await;
        assert_ne!(files(), before);
        sleep(15 * DAY).await;
        process.must("maintain", cleanups::maintain(process)).await;
        assert_eq!(files(), before);
    });
}

#[test]
fn a_rollback_is_possible_for_fourteen_days_and_no_longer() {
    for (wait, label, after) in [
        (14 * DAY - HOUR, "done", TableKind::External),
        (14 * DAY + SECOND, "TIME_WINDOW_EXCEEDED", TableKind::Managed),
    ] {
        tell(async |world| {
            let process = &found_table(world).await;
            convert_and_write(process).await;
            sleep(wait).await;
            expect(process, label, ours::move_table(process, MAIN, ToExternal)).await;
            assert_eq!(ours::kind(process, MAIN).await, Some(after));
            audit(process, true).await;
        });
    }
}

#[test]
fn a_rollback_that_began_within_its_window_can_be_rerun_after_it() {
    tell(async |world| {
        let process = &found_table(world).await;
        convert_and_write(process).await;
        sleep(14 * DAY - 30 * SECOND).await;
        process.link.plan(Some((Cue::Text("probes"), Fault::Freeze)));
        let crash_later = async {
            sleep(10 * SECOND).await;
            process.link.plan(Some((Cue::Commit(8), Fault::CrashBefore)));
        };
        futures::join!(expect(process, "crashed", ours::move_table(process, MAIN, ToExternal)), crash_later);
        sleep(DAY).await;
        process.must("rerun", ours::move_table(process, MAIN, ToExternal)).await;
        audit(process, true).await;
    });
}

#[test]
fn commits_that_an_interrupted_conversion_copied_keep_their_times_after_a_log_clean_up() {
    // Commits are copied in no order.
    for last_copied in 0..=3 {
        tell(async |world| {
            let process = &found_table(world).await;
            sleep(2 * DAY).await;
            process.link.plan(Some((Cue::Commit(last_copied), Fault::CrashAfter)));
            expect(process, "crashed", ours::move_table(process, MAIN, ToManaged)).await;
            sleep(HOUR).await;
            process.must("engine clean log", engine::clean_log(process, MAIN)).await;
            assert_eq!(process.state().model.tables[0].retained_from, 3);
            process.must("rerun", ours::move_table(process, MAIN, ToManaged)).await;
            audit(process, true).await;
        });
    }
}

#[test]
fn a_late_delete_of_a_cancelled_rollback_cannot_hit_the_next_rollback() {
    for (fault, label) in [(Fault::CrashAfter, "crashed"), (Fault::Timeout, "STORAGE_ERROR")] {
        tell(async |world| {
            let process = &found_table(world).await;
            convert_and_write(process).await;
            kill_move(process, ToExternal, Cue::Commit(8)).await;
            process.link.plan(Some((Cue::Text("delete s3"), fault)));
            expect(process, label, ours::cancel(process, MAIN)).await;
            expect(process, "CONCURRENT_MOVE", ours::move_table(process, MAIN, ToExternal)).await;
            expect(process, "CONCURRENT_CANCEL", ours::cancel(process, MAIN)).await;
            process.must("append", ours::append(process, MAIN)).await;
            sleep(HOUR).await;
            process.must("rerun", ours::move_table(process, MAIN, ToExternal)).await;
            audit(process, true).await;
        });
    }
}

#[test]
fn a_replace_that_finds_its_new_table_made_by_a_rival_replaces_that_table() {
    tell(async |world| {
        let (slow, rival) = (&found_table(world).await, &Process::start(world, "p1", 0).await);
        slow.link.plan(Some((Cue::Text("catalog reply"), Fault::Freeze)));
        let overtake = async {
            sleep(10 * SECOND).await;
            rival.must("clone", ours::clone(rival, (MAIN, None), "x", Depth::Deep)).await;
            rival.must("append", ours::append(rival, "x")).await;
        };
        futures::join!(slow.must("clone", ours::clone(slow, (MAIN, None), "x", Depth::Deep)), overtake);
        assert_eq!(slow.state().model.tables[1].versions.len(), 3);
        audit(slow, true).await;
    });
}

/// The model would object to a commit past a fence, so this one bypasses it.
fn plant_commit_past_the_fence(process: &Process) {
    let file = process.warehouse.log(&first_location(process)).commit_file(5);
    process.state().plant(file, "{\"commitInfo\":{}}\n");
}

#[test]
fn a_commit_past_the_old_fence_stops_a_rollback_before_its_own_fence() {
    for during_the_copy in [false, true] {
        tell(async |world| {
            let process = &found_table(world).await;
            convert_and_write(process).await;
            process.link.plan(Some((Cue::Text("commit-times/0"), Fault::Freeze)));
            let stray = async {
                sleep(if during_the_copy { 10 * SECOND } else { 0 }).await;
                plant_commit_past_the_fence(process);
            };
            futures::join!(
                expect(process, "DESTINATION_CHANGED", ours::move_table(process, MAIN, ToExternal)),
                stray
            );
            process.must("append", ours::append(process, MAIN)).await;
            assert_eq!(ours::kind(process, MAIN).await, Some(TableKind::Managed));
        });
    }
}

#[test]
fn a_commit_past_the_old_fence_does_not_pass_for_the_one_that_lifts_it() {
    tell(async |world| {
        let process = &found_table(world).await;
        convert_and_write(process).await;
        kill_move(process, ToExternal, Cue::Commit(9)).await;
        plant_commit_past_the_fence(process);
        process.must("read", ours::read(process, MAIN, None)).await;
        expect(process, "DESTINATION_CHANGED", ours::move_table(process, MAIN, ToExternal)).await;
        let stray = process.warehouse.log(&first_location(process)).commit_file(5);
        process.state().files.remove(&stray);
        process.must("rerun", ours::move_table(process, MAIN, ToExternal)).await;
        audit(process, true).await;
    });
}

#[test]
fn a_converted_table_can_be_registered_in_a_new_catalog_and_rolled_back() {
    tell(async |world| {
        convert_and_write(&found_table(world).await).await;
        let process = &Process::with_catalog(world, "p1", 0, "new.db").await;
        expect(process, "DELTA_TABLE_MOVED", ours::create(process, MAIN, first_location(process), None))
            .await;
        let managed = process.state().model.tables[0].open_location().unwrap();
        process.must("register", ours::create(process, MAIN, managed, None)).await;
        assert_eq!(ours::kind(process, MAIN).await, Some(TableKind::Managed));
        process.must("unset managed", ours::move_table(process, MAIN, ToExternal)).await;
        audit(process, true).await;
    });
}

#[test]
fn after_the_catalog_is_lost_mid_move_the_old_location_is_registered_and_never_the_copy() {
    for (call, kind) in [(Cue::Commit(4), TableKind::External), (Cue::Commit(5), TableKind::Managed)] {
        tell(async |world| {
            let lost = &found_table(world).await;
            kill_move(lost, ToManaged, call).await;
            let copy =
                lost.link.unobserved(lost.warehouse.catalog.moves()).await.unwrap().remove(0).destination;
            let process = &Process::with_catalog(world, "p1", 0, "new.db").await;
            expect(process, "DELTA_TABLE_MOVED", ours::create(process, MAIN, copy, None)).await;
            process.must("register", ours::create(process, MAIN, first_location(process), None)).await;
            assert_eq!(ours::kind(process, MAIN).await, Some(kind));
            process.must("append", ours::append(process, MAIN)).await;
            audit(process, true).await;
        });
    }
}

#[test]
fn a_clock_that_is_weeks_slow_ends_no_window() {
    tell(async |world| {
        let (process, slow) = (&found_table(world).await, &Process::start(world, "p1", 0).await);
        process.must("clone", ours::clone(process, (MAIN, None), "x", Depth::Deep)).await;
        slow.set_lag(30 * DAY);
        slow.must("set managed", ours::move_table(slow, MAIN, ToManaged)).await;
        slow.must("drop", cleanups::drop_table(slow, "x", false)).await;
        sleep(6 * DAY).await;
        process.must("maintain", cleanups::maintain(process)).await;
        assert!(process.state().model.deleted.iter().all(|file| !super::store::is_data(file)));
        process.must("undrop", cleanups::undrop(process, "x")).await;
        process.must("unset managed", ours::move_table(process, MAIN, ToExternal)).await;
        audit(process, true).await;
    });
}

#[test]
fn an_owner_that_wakes_after_a_rollback_leaves_the_managed_location_fenced() {
    tell(async |world| {
        let process = found_table(world).await;
        process.must("set managed", ours::move_table(&process, MAIN, ToManaged)).await;
        process.must("unset managed", ours::move_table(&process, MAIN, ToExternal)).await;
        let (warehouse, meter) = (&process.warehouse, Meter::default());
        let conversion = warehouse.catalog.moves().await.unwrap().remove(0);
        let source = Snapshot::require(&warehouse.log(&conversion.source)).await.unwrap();
        let mut copy = MoveCopy::new(warehouse, &meter, &conversion.destination, None);
        let error = Box::pin(copy.catch_up(source, Stage::BeforeFence)).await.unwrap_err();
        assert_eq!(error.subclass(), Some("CONCURRENT_MOVE"));
        assert!(Snapshot::require(&copy.destination).await.unwrap().fence().unwrap().is_some());
    });
}
