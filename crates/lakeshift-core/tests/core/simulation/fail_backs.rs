//! A fail-back that meets a reader, a writer or a rival in the middle of its work.

use lakeshift_core::clock::{DAY, HOUR, SECOND};
use lakeshift_core::error::Result;

use super::engine;
use super::link::{Cue, Fault};
use super::operations as ours;
use super::process::Process;
use super::races::{assert_endings, race};
use super::replicas::{self, fail_over, refresh};
use super::scenario::{MAIN, NIGHT, found_table, outrun_replica};
use super::stories::tell;
use super::world::sleep;

/// Both have version 3. The replica gets so many commits of its `own`, and its source three.
async fn diverge(process: &Process, own: usize) {
    process.must("replicate", refresh(process, false)).await;
    for _ in 0..own {
        process.must("fail over", fail_over(process)).await;
    }
    sleep(DAY).await;
    for _ in 0..3 {
        process.must("append", ours::append(process, MAIN)).await;
    }
}

fn across_a_fail_back(
    slow: impl AsyncFn(&Process) -> Result<()> + Sync,
) -> Result<Vec<&'static str>, String> {
    race(None, async |p| diverge(p, 2).await, slow, async |p| _ = p.run("fail back", refresh(p, true)).await)
}

#[test]
fn a_reader_that_a_fail_back_overtakes_sees_one_history() {
    assert_endings(across_a_fail_back(replicas::read), &["done"]);
}

#[test]
fn a_writer_that_a_fail_back_overtakes_commits_to_one_history() {
    assert_endings(
        across_a_fail_back(fail_over),
        &["DELTA_COMMIT_OUTCOME_UNKNOWN", "DELTA_METADATA_CHANGED", "done"],
    );
}

#[test]
fn a_vacuum_that_a_fail_back_overtakes_leaves_a_replica() {
    let vacuum = async |p: &Process| {
        replicas::vacuum(p, Some(0)).await?;
        replicas::check_follows_source(p).await
    };
    let prepare = async |p: &Process| {
        diverge(p, 1).await;
        p.link.plan(Some((Cue::Commit(5), Fault::CrashBefore)));
        p.run("fail over", fail_over(p)).await;
        sleep(HOUR).await;
    };
    let fail_back = async |p: &Process| _ = p.run("fail back", refresh(p, true)).await;
    assert!(
        race(None, prepare, vacuum, fail_back).unwrap_or_else(|trace| panic!("{trace}")).contains(&"done")
    );
}

/// The writer has read a version that both histories have, or one of the table's own.
#[test]
fn a_commit_that_lands_in_a_closed_table_is_never_called_done_and_is_kept() {
    let mut kept = 0;
    let cases = [0, 1, 2].into_iter().flat_map(|own| [4, 5, 6].map(|stop| (own, stop)));
    // The commit that closes the table comes before any version is freed.
    for (own, stop) in cases.filter(|(own, stop)| *stop != 5 + *own as u64) {
        tell(async |world| {
            let (writer, other) = (&found_table(world).await, &Process::start(world, "p1", 0).await);
            diverge(writer, own).await;
            writer.link.plan(Some((Cue::Commit(4 + own as u64), Fault::Delay)));
            let overtake = async {
                sleep(10 * SECOND).await;
                other.must("fail over", fail_over(other)).await;
                other.link.plan(Some((Cue::CommitTo("replica", stop), Fault::CrashBefore)));
                other.run("fail back", refresh(other, true)).await
            };
            let (written, stopped) = futures::join!(writer.run("fail over", fail_over(writer)), overtake);
            assert_eq!(stopped.label(), "crashed");
            assert_ne!(written.label(), "done");
            sleep(2 * HOUR).await;
            replicas::settle(other).await;
            other.must("audit", replicas::audit(other)).await;
            let strays = world.state().files.keys().filter(|file| file.name().starts_with("stray-")).count();
            assert_eq!(strays, usize::from(written.label() == "DELTA_COMMIT_OUTCOME_UNKNOWN"));
            kept += strays;
        });
    }
    assert!(kept > 0);
}

#[test]
fn a_commit_that_lands_below_the_rebuilt_log_changes_no_time() {
    tell(async |world| {
        let (writer, other) = (&found_table(world).await, &Process::start(world, "p1", 0).await);
        diverge(writer, 1).await;
        outrun_replica(writer).await;
        writer.link.plan(Some((Cue::Commit(5), Fault::CrashAfter)));
        writer.run("fail over", fail_over(writer)).await;
        other.must("fail back", refresh(other, true)).await;
        sleep(HOUR).await;
        assert!(world.state().files.contains_key(&other.warehouse.log(&replicas::root()).commit_file(5)));
        other.must("replicate", refresh(other, false)).await;
    });
}

#[test]
fn a_refresh_that_would_skip_what_a_rival_brings_does_not_blame_a_writer() {
    tell(async |world| {
        let (slow, rival) = (&found_table(world).await, &Process::start(world, "p1", 0).await);
        diverge(slow, 0).await;
        slow.must("clean", engine::clean_log(slow, MAIN)).await;
        sleep(NIGHT).await;
        rival.link.plan(Some((Cue::Commit(4), Fault::Delay)));
        let skip = async {
            sleep(10 * SECOND).await;
            slow.must("clean", engine::clean_log(slow, MAIN)).await;
            slow.link.plan(Some((Cue::Commit(4), Fault::Delay)));
            slow.run("replicate", refresh(slow, false)).await
        };
        let (_, skipped) = futures::join!(rival.run("replicate", refresh(rival, false)), skip);
        assert_eq!(skipped.label(), "TABLE_BUSY");
    });
}
