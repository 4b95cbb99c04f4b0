//! The record of a move, and its compare-and-swap.

use futures::future::{join_all, try_join_all};
use lakeshift_core::catalog::{Catalog, Lease, Move, Phase, TableEntry, TableKind};
use lakeshift_core::copy::Progress;
use lakeshift_core::delta::Direction;
use lakeshift_core::error::ErrorClass;

use super::{RIVALS, Site, at, entry, publish, refusal};

on_both_databases! {
    a_move_reads_back_in_every_phase,
    one_of_many_rivals_starts_a_move,
    a_move_starts_only_from_the_state_that_its_owner_saw,
    rival_changes_never_overwrite_each_other,
    a_finished_move_switches_the_table_and_its_holds_and_is_final,
    both_ends_of_a_move_are_reserved,
}

pub(super) const DONE: Phase = Phase::Done { fence: 7, at: 1 << 42 };

pub(super) fn conversion(table: &TableEntry) -> Move {
    Move {
        id: uuid::Uuid::new_v4().to_string(),
        table_id: table.id.clone(),
        direction: Direction::ToManaged,
        source: table.location.clone(),
        destination: at("warehouse/managed/t"),
        phase: Phase::Copying,
        lease: None,
        progress: Progress::default(),
        started_at: 1,
    }
}

pub(super) async fn start(catalog: &Catalog) -> (TableEntry, Move) {
    let table = publish(catalog, "t", "t").await;
    let moved = conversion(&table);
    assert!(catalog.start_move(&moved, None).await.unwrap());
    (table, moved)
}

pub(super) async fn enter(catalog: &Catalog, moved: &Move, phase: Phase) -> Option<Move> {
    let change = |moved: &mut Move| {
        moved.phase = phase;
        true
    };
    catalog.change_move(&moved.id, change).await.unwrap()
}

async fn a_move_reads_back_in_every_phase(site: Site) {
    let catalog = site.open().await;
    let (_, mut expected) = start(&catalog).await;
    // Values and nulls take turns in each column, which a prepared statement has to take.
    for (phase, leased) in [
        (Phase::Copying, true),
        (Phase::Fencing { fence: 1 << 40 }, false),
        (Phase::Cancelling { fence: None }, true),
        (Phase::Cancelling { fence: Some(0) }, true),
        (Phase::Cancelled { at: 1 << 42 }, false),
    ] {
        expected.phase = phase;
        expected.lease = leased.then(|| Lease { token: "token".into(), expires_at: 1 << 42 });
        let Progress { files_done, files_total, bytes_done, bytes_total, .. } = &mut expected.progress;
        (*files_done, *files_total, *bytes_done, *bytes_total) = (1, 2, 3, 1 << 50);
        let change = |moved: &mut Move| {
            *moved = expected.clone();
            true
        };
        catalog.change_move(&expected.id, change).await.unwrap();
        assert_eq!(catalog.find_move(&expected.id).await.unwrap().as_ref(), Some(&expected));
    }
}

async fn one_of_many_rivals_starts_a_move(site: Site) {
    let rivals = site.open_rivals().await;
    let table = &publish(&rivals[0], "t", "t").await;
    let start = async |rival: &Catalog| {
        let moved = conversion(table);
        rival.start_move(&moved, None).await.unwrap().then_some(moved)
    };
    let started: Vec<_> = join_all(rivals.iter().map(start)).await.into_iter().flatten().collect();
    assert_eq!(started.len(), 1);
    assert_eq!(rivals[0].moves().await.unwrap(), started);
}

async fn a_move_starts_only_from_the_state_that_its_owner_saw(site: Site) {
    let catalog = site.open().await;
    let (table, first) = start(&catalog).await;
    let second = conversion(&table);
    assert!(!catalog.start_move(&second, Some(&first)).await.unwrap(), "the first is active");

    let first = enter(&catalog, &first, Phase::Cancelled { at: 2 }).await.unwrap();
    assert!(!catalog.start_move(&second, None).await.unwrap(), "its owner has not seen the first");
    let misplaced = Move { source: at("elsewhere"), ..second.clone() };
    assert!(!catalog.start_move(&misplaced, Some(&first)).await.unwrap());
    assert!(!catalog.start_move(&conversion(&entry("unknown", "u")), None).await.unwrap());

    assert!(catalog.start_move(&second, Some(&first)).await.unwrap());
    assert_eq!(catalog.moves_of(&table).await.unwrap(), [first, second]);
}

async fn rival_changes_never_overwrite_each_other(site: Site) {
    let rivals = site.open_rivals().await;
    let (_, moved) = start(&rivals[0]).await;
    // Each try counts, whether or not it agrees to the change.
    let count_to_twenty = |moved: &mut Move| {
        moved.progress.files_done += 1;
        moved.progress.files_done <= 20
    };
    let tries =
        rivals.iter().cycle().take(RIVALS * 4).map(|rival| rival.change_move(&moved.id, count_to_twenty));
    let changed = try_join_all(tries).await.unwrap();
    let mut counts: Vec<_> = changed.iter().flatten().map(|moved| moved.progress.files_done).collect();
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=20));
    assert_eq!(rivals[0].find_move(&moved.id).await.unwrap().unwrap().progress.files_done, 20);
}

async fn a_finished_move_switches_the_table_and_its_holds_and_is_final(site: Site) {
    let catalog = site.open().await;
    let (table, moved) = start(&catalog).await;
    catalog.hold(&table.location, &[at("parent"), at("parent")], None).await.unwrap();
    let done = enter(&catalog, &moved, DONE).await;

    let switched = TableEntry { kind: TableKind::Managed, location: moved.destination.clone(), ..table };
    assert_eq!(catalog.tables().await.unwrap(), [switched]);
    let holds = catalog.database.read().await.unwrap().all(sqlx::query("SELECT * FROM holds")).await.unwrap();
    let holders: Vec<_> = holds.iter().map(|row| catalog.decode(row, "holder").unwrap()).collect();
    assert_eq!(holders, [at("warehouse/managed/t")]);

    assert_eq!(enter(&catalog, &moved, Phase::Copying).await, None);
    assert_eq!(catalog.find_move(&moved.id).await.unwrap(), done);
}

async fn both_ends_of_a_move_are_reserved(site: Site) {
    let catalog = site.open().await;
    let (_, moved) = start(&catalog).await;
    assert_eq!(refusal(catalog.classify(&moved.destination).await), ErrorClass::LocationOverlap);
    enter(&catalog, &moved, DONE).await.unwrap();
    assert_eq!(refusal(catalog.classify(&moved.source.child("x")).await), ErrorClass::LocationOverlap);
}
