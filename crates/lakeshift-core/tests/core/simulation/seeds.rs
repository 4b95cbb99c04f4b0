//! The tests that run many seeds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::scenario::simulate;
use super::store::Sabotage;

/// Picks the seeds: `7`, or `0..10000`.
const VARIABLE: &str = "LAKESHIFT_SEEDS";
const USUAL_SEEDS: Range<u64> = 0..230;

/// Each has found a race that the usual seeds lack. Most are among the refreshes, fail-backs and `VACUUM`s of a replica.
const RARE_SEEDS: [u64; 14] =
    [294, 959, 1092, 1194, 1279, 1989, 2509, 3154, 3804, 4354, 4808, 5064, 7199, 9529];

/// A run of the usual length that lacks one of these has stopped testing what it should.
const EXPECTED: &[&str] = &[
    "append: crashed",
    "cancel move: ALREADY_FENCED",
    "clone back: done",
    "clone schema: crashed",
    "clone schema: done",
    "commit: CANCEL MOVE",
    "deep clone: crashed",
    "deep clone: done",
    "delete: done",
    "detach: copied files",
    "drop: CANNOT_DROP_TABLE_WITH_SHALLOW_CLONES",
    "drop: done",
    "drop: forced under a clone",
    "engine append: DELTA_UNSUPPORTED_FEATURES_FOR_READ",
    "engine append: done",
    "engine: cleaned the log",
    "engine: vacuumed files",
    "fail back: crashed",
    "fail over: done",
    "merge: done",
    "move: SET MANAGED cancelled",
    "move: UNSET MANAGED cancelled",
    "move: a reader met a fence",
    "move: a write began before the fence and ended after it",
    "move: file copied after the fence",
    "outside clone: done",
    "outside vacuum: done",
    "promote: DELTA_PROMOTE_CONFLICT",
    "promote: made a commit",
    "rename: took another table's name",
    "replica: lacked old versions",
    "replica: restored files",
    "replica: set commits aside",
    "replica: skipped a gap",
    "replica: vacuumed files",
    "replicate: crashed",
    "replicate: done",
    "rerun: done",
    "restore: DELTA_FILE_NOT_FOUND",
    "restore: done",
    "set managed: CANCELLED",
    "set managed: CONCURRENT_MOVE",
    "set managed: crashed",
    "shallow clone: done",
    "truncate: done",
    "undrop: done",
    "unset managed: crashed",
    "unset managed: done",
    "update: done",
    "upkeep: EMPTY OLD LOCATION SUCCESSFUL",
    "upkeep: PURGE DROPPED TABLE SUCCESSFUL",
    "vacuum: crashed",
    "vacuum: deleted files",
];

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var(VARIABLE) else { return USUAL_SEEDS };
    let number =
        |text: &str| text.parse::<u64>().unwrap_or_else(|_| panic!("{VARIABLE} is like 7 or 0..100"));
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn the_seeds_with_rare_races_keep_every_promise() {
    for seed in RARE_SEEDS {
        assert_eq!(simulate(seed, None).violation, None, "seed {seed}");
    }
}

#[test]
fn every_seed_keeps_every_promise() {
    let seeds = chosen_seeds();
    let (waiting, totals) = (Mutex::new(seeds.clone()), Mutex::new(BTreeMap::<String, u64>::new()));
    let failures = Mutex::new(BTreeMap::new());
    let work = || {
        while let Some(seed) = { waiting.lock().unwrap().next() } {
            let trace = simulate(seed, None);
            for (event, count) in &trace.counts {
                *totals.lock().unwrap().entry(event.clone()).or_default() += count;
            }
            if let Some(violation) = &trace.violation {
                eprintln!("seed {seed}: {violation}");
                failures.lock().unwrap().insert(seed, trace);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (totals, failures, count) =
        (totals.into_inner().unwrap(), failures.into_inner().unwrap(), seeds.count());
    totals.iter().for_each(|(event, count)| println!("{count:>8}  {event}"));
    if let Some((seed, trace)) = failures.first_key_value() {
        panic!(
            "{}\nThat is seed {seed}. All that failed: {:?}\nReplay it, with every call: {VARIABLE}={seed} cargo test --test core every_seed",
            trace.render(count == 1),
            failures.keys()
        );
    }
    let missing: Vec<_> = EXPECTED.iter().filter(|event| !totals.contains_key(**event)).collect();
    assert!(count < USUAL_SEEDS.count() || missing.is_empty(), "these never happened: {missing:?}");
}

#[test]
fn a_replica_that_a_rival_names_between_two_looks_is_not_in_its_own_way() {
    assert_eq!(simulate(992, None).violation, None);
}

#[test]
fn a_rollback_that_was_overtaken_blames_no_writer_when_the_store_fails() {
    assert_eq!(simulate(3570, None).violation, None);
}

#[test]
fn restore_finds_a_file_that_history_names_in_an_earlier_managed_folder() {
    assert_eq!(simulate(6532, None).violation, None);
}

#[test]
fn a_seed_replays_call_for_call() {
    let mut traces = Vec::new();
    for seed in 0..6 {
        let [first, second] = [(); 2].map(|()| simulate(seed, None).render(true));
        assert_eq!(first.lines().zip(second.lines()).find(|(a, b)| a != b), None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
        assert!(!traces.contains(&first), "seed {seed} repeats another");
        traces.push(first);
    }
}

/// The violation in the first seed that fails with the sabotage. That seed passes without it.
fn first_catch(sabotage: Sabotage) -> String {
    let mut catches = USUAL_SEEDS.filter_map(|seed| Some((seed, simulate(seed, Some(sabotage)).violation?)));
    let (seed, violation) = catches.next().expect("no seed noticed the sabotage");
    assert_eq!(simulate(seed, None).violation, None);
    violation
}

#[test]
fn a_fence_written_without_put_if_absent_is_caught() {
    let violation = first_catch(Sabotage::UnconditionalFence);
    assert!(violation.starts_with("the history forked"), "{violation}");
}

#[test]
fn a_skipped_tail_copy_is_caught() {
    let violation = first_catch(Sabotage::SkippedTail);
    assert!(violation.contains("DELTA_FILE_NOT_FOUND"), "{violation}");
}

#[test]
fn a_vacuum_or_a_drop_that_ignores_holds_is_caught() {
    let violation = first_catch(Sabotage::IgnoredHolds);
    let symptoms = ["a file was deleted that", "was dropped under its clones"];
    assert!(symptoms.iter().any(|symptom| violation.contains(symptom)), "{violation}");
}

#[test]
fn a_vacuum_that_ignores_the_markers_of_another_catalog_is_caught() {
    let violation = first_catch(Sabotage::IgnoredMarkers);
    assert!(violation.starts_with("a file was deleted that"), "{violation}");
}
