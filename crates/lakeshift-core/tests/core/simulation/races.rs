//! A statement stands still at each of its calls in turn, while others take files or names from under it.

use lakeshift_core::clock::{DAY, HOUR, SECOND};
use lakeshift_core::delta::Direction::{ToExternal, ToManaged};
use lakeshift_core::delta::Version;
use lakeshift_core::error::Result;
use lakeshift_core::operations::clone::Depth;

use super::audit::audit;
use super::changes::restore;
use super::cleanups::{drop_table, maintain, set_windows, undrop, vacuum};
use super::link::{Cue, Fault};
use super::process::Process;
use super::scenario::{MAIN, found_table};
use super::store::Sabotage;
use super::stories::tell;
use super::world::{World, sleep};
use super::{operations as ours, outsider};

/// Freezes `slow` for a minute at its first call, then in a new world at its second, and so on. Each time, another
/// process runs `meanwhile`. Returns the ways in which `slow` ended, or the first violation with its trace.
pub(super) fn race(
    sabotage: Option<Sabotage>,
    prepare: impl AsyncFn(&Process) + Sync,
    slow: impl AsyncFn(&Process) -> Result<()> + Sync,
    meanwhile: impl AsyncFn(&Process) + Sync,
) -> Result<Vec<&'static str>, String> {
    race_across("catalog.db", sabotage, prepare, slow, meanwhile)
}

/// The same, where the other process uses this catalog.
fn race_across(
    catalog: &str,
    sabotage: Option<Sabotage>,
    prepare: impl AsyncFn(&Process) + Sync,
    slow: impl AsyncFn(&Process) -> Result<()> + Sync,
    meanwhile: impl AsyncFn(&Process) + Sync,
) -> Result<Vec<&'static str>, String> {
    let mut endings = Vec::new();
    for call in 0.. {
        let trace = World::run(1, async |world| {
            let (process, rival) =
                (&found_table(world).await, &Process::with_catalog(world, "p1", 1, catalog).await);
            world.sabotage(sabotage).await;
            prepare(process).await;
            process.link.plan(Some((Cue::Number(call), Fault::Freeze)));
            let overtake = async {
                sleep(10 * SECOND).await;
                meanwhile(rival).await;
            };
            endings.push(futures::join!(process.run("slow", slow(process)), overtake).0.label());
            audit(process, false).await;
        });
        if let Some(violation) = &trace.violation {
            return Err(format!("{violation}\n{}", trace.render(false)));
        }
        if !trace.counts.contains_key("fault: Freeze") {
            break;
        }
    }
    endings.sort_unstable();
    endings.dedup();
    Ok(endings)
}

#[track_caller]
pub(super) fn assert_endings(race: Result<Vec<&str>, String>, expected: &[&str]) {
    assert_eq!(race.unwrap_or_else(|trace| panic!("{trace}")), expected);
}

async fn shallow(
    process: &Process,
    source: &'static str,
    version: Option<Version>,
    target: &'static str,
) -> Result<()> {
    ours::clone(process, (source, version), target, Depth::Shallow).await
}

async fn overwrite_and_vacuum(process: &Process, name: &'static str) {
    process.must("overwrite", ours::overwrite(process, name)).await;
    process.must("vacuum", vacuum(process, name, Some(0))).await;
}

fn clone_under_a_vacuum(sabotage: Option<Sabotage>) -> Result<Vec<&'static str>, String> {
    race(
        sabotage,
        async |_| {},
        async |p| shallow(p, MAIN, None, "x").await,
        async |p| overwrite_and_vacuum(p, MAIN).await,
    )
}

fn vacuum_under_a_clone(sabotage: Option<Sabotage>) -> Result<Vec<&'static str>, String> {
    let clone = async |p: &Process| _ = p.run("clone", shallow(p, MAIN, Some(1), "x")).await;
    race(sabotage, async |_| {}, async |p| vacuum(p, MAIN, Some(0)).await, clone)
}

#[test]
fn a_clone_that_a_vacuum_overtakes_is_whole_or_fails() {
    assert_endings(clone_under_a_vacuum(None), &["DELTA_FILE_NOT_FOUND", "done"]);
}

#[test]
fn a_vacuum_that_a_clone_of_an_old_version_overtakes_spares_it_or_keeps_it_out() {
    assert_endings(vacuum_under_a_clone(None), &["done"]);
}

#[test]
fn a_clone_and_a_vacuum_with_different_catalogs_may_overtake_each_other() {
    let clean = async |p: &Process| p.must("vacuum", outsider::vacuum(p, MAIN, Some(0))).await;
    let clone = async |p: &Process| shallow(p, MAIN, Some(1), "x").await;
    assert_endings(
        race_across("other.db", None, async |_| {}, clone, clean),
        &["DELTA_FILE_NOT_FOUND", "done"],
    );
    let clone = async |p: &Process| _ = p.run("clone", outsider::clone(p, (MAIN, Some(1)))).await;
    let clean = async |p: &Process| vacuum(p, MAIN, Some(0)).await;
    assert_endings(race_across("other.db", None, async |_| {}, clean, clone), &["done"]);
}

#[test]
fn a_vacuum_that_ignores_pins_is_caught() {
    let violation = clone_under_a_vacuum(Some(Sabotage::IgnoredPins)).unwrap_err();
    assert!(violation.starts_with("a deleted file has become part of"), "{violation}");
}

#[test]
fn a_clone_that_ignores_deleters_is_caught() {
    let violation = vacuum_under_a_clone(Some(Sabotage::IgnoredDeleters)).unwrap_err();
    assert!(violation.starts_with("a file was deleted that x needs"), "{violation}");
}

#[test]
fn a_restore_and_a_vacuum_may_overtake_each_other() {
    let clean = async |p: &Process| p.must("vacuum", vacuum(p, MAIN, Some(0))).await;
    assert_endings(
        race(None, async |_| {}, async |p| restore(p, MAIN, 1).await, clean),
        &["DELTA_CONCURRENT_DELETE_READ", "DELTA_FILE_NOT_FOUND", "done"],
    );
    let go_back = async |p: &Process| _ = p.run("restore", restore(p, MAIN, 1)).await;
    assert_endings(race(None, async |_| {}, async |p| vacuum(p, MAIN, Some(0)).await, go_back), &["done"]);
}

#[test]
fn a_restore_that_spans_a_rollback_meets_a_vacuum_of_the_older_copies() {
    let prepare = async |p: &Process| {
        sleep(2 * DAY).await;
        p.must("set managed", ours::move_table(p, MAIN, ToManaged)).await;
    };
    let meanwhile = async |p: &Process| {
        p.must("unset managed", ours::move_table(p, MAIN, ToExternal)).await;
        p.link.plan(Some((Cue::Text("delete s3"), Fault::Delay)));
        p.must("vacuum", vacuum(p, MAIN, Some(DAY))).await;
    };
    assert_endings(
        race(None, prepare, async |p| restore(p, MAIN, 1).await, meanwhile),
        &["DELTA_CONCURRENT_DELETE_READ", "DELTA_FILE_NOT_FOUND", "done"],
    );
}

/// Leaves the main table reading nothing but a file of `x`, which `x` has removed.
async fn borrow_from_x(p: &Process) {
    p.must("clone", ours::clone(p, (MAIN, Some(1)), "x", Depth::Deep)).await;
    p.must("clone back", shallow(p, "x", None, MAIN)).await;
    p.must("overwrite", ours::overwrite(p, "x")).await;
}

#[test]
fn a_clone_of_a_clone_that_moves_and_gives_its_files_up_is_whole_or_fails() {
    let meanwhile = async |p: &Process| {
        p.must("set managed", ours::move_table(p, MAIN, ToManaged)).await;
        overwrite_and_vacuum(p, MAIN).await;
        p.must("vacuum", vacuum(p, "x", Some(0))).await;
    };
    assert_endings(
        race(None, borrow_from_x, async |p| shallow(p, MAIN, None, "y").await, meanwhile),
        &["DELTA_FILE_NOT_FOUND", "done"],
    );
}

/// Leaves `x` reading nothing but a file that the main table has removed.
async fn lend_to_x(p: &Process) {
    p.must("clone", shallow(p, MAIN, Some(1), "x")).await;
}

#[test]
fn a_clone_of_a_clone_whose_undrop_window_ends_is_whole_or_fails() {
    for purge in [false, true] {
        let meanwhile = async |p: &Process| {
            set_windows(p, DAY, 0).await;
            p.must("drop", drop_table(p, "x", true)).await;
            if purge {
                p.must("maintain", maintain(p)).await;
            }
            p.must("vacuum", vacuum(p, MAIN, Some(0))).await;
        };
        let endings = race(None, lend_to_x, async |p| shallow(p, "x", None, "y").await, meanwhile);
        let endings = endings.unwrap_or_else(|trace| panic!("{trace}"));
        assert!(endings.contains(&"DELTA_FILE_NOT_FOUND") && endings.contains(&"done"), "{endings:?}");
    }
}

#[test]
fn an_undrop_in_the_last_second_of_its_window_is_whole_or_fails() {
    let prepare = async |p: &Process| {
        lend_to_x(p).await;
        p.must("drop", drop_table(p, "x", false)).await;
        sleep(7 * DAY - SECOND).await;
    };
    let clean = async |p: &Process| p.must("vacuum", vacuum(p, MAIN, None)).await;
    assert_endings(
        race(None, prepare, async |p| undrop(p, "x").await, clean),
        &["TABLE_OR_VIEW_NOT_FOUND", "done"],
    );
}

#[test]
fn a_replace_that_a_drop_overtakes_leaves_the_table_to_undrop() {
    let prepare = async |p: &Process| p.must("clone", ours::clone(p, (MAIN, None), "x", Depth::Deep)).await;
    let meanwhile = async |p: &Process| {
        p.must("drop", drop_table(p, MAIN, true)).await;
        sleep(HOUR).await;
        p.must("undrop", undrop(p, MAIN)).await;
    };
    assert_endings(
        race(None, prepare, async |p| shallow(p, "x", None, MAIN).await, meanwhile),
        &["DELTA_CANNOT_REPLACE_MISSING_TABLE", "done"],
    );
}

#[test]
fn upkeep_that_a_rollback_overtakes_neither_empties_the_table_nor_calls_it_damaged() {
    let prepare = async |p: &Process| {
        p.must("set managed", ours::move_table(p, MAIN, ToManaged)).await;
        set_windows(p, DAY, DAY).await;
        sleep(2 * DAY).await;
    };
    let meanwhile = async |p: &Process| {
        set_windows(p, 14 * DAY, DAY).await;
        let rollback = async {
            p.allow(&["TIME_WINDOW_EXCEEDED"]);
            ours::move_table(p, MAIN, ToExternal).await
        };
        p.run("unset managed", rollback).await;
    };
    assert_endings(race(None, prepare, async |p| maintain(p).await, meanwhile), &["done"]);
}

/// The file's new time says that it is too young to go, but the slow `VACUUM` chose it by its old one.
#[test]
fn a_file_that_one_vacuum_has_deleted_and_a_replace_has_copied_again_is_not_lost_to_another() {
    tell(async |world| {
        let (slow, other) = (&found_table(world).await, &Process::start(world, "p1", 0).await);
        let replace = async |version| ours::clone(other, (MAIN, version), "x", Depth::Deep).await;
        other.must("clone", replace(Some(1))).await;
        other.must("replace", replace(None)).await;
        slow.link.plan(Some((Cue::Text("catalog reply"), Fault::Freeze)));
        let overtake = async {
            sleep(10 * SECOND).await;
            other.must("vacuum", vacuum(other, "x", Some(0))).await;
            slow.link.plan(Some((Cue::Text("delete s3"), Fault::Delay)));
            other.link.plan(Some((Cue::Commit(4), Fault::Delay)));
            other.run("replace", replace(Some(1))).await
        };
        let (_, replaced) = futures::join!(slow.must("vacuum", vacuum(slow, "x", Some(0))), overtake);
        assert_eq!(replaced.label(), "DELTA_CONCURRENT_DELETE_READ");
        other.must("rerun", replace(Some(1))).await;
        audit(other, true).await;
    });
}
