//! Drops, the windows for a return, and the clean-ups that rule a return out.

use lakeshift_core::catalog::{
    Catalog, MaintenanceRecord, Move, Phase, Privilege, TableEntry, TableKind, Window,
};
use lakeshift_core::clock::DAY;
use lakeshift_core::copy::Tally;
use lakeshift_core::delta::Direction;
use lakeshift_core::error::ErrorClass;

use super::holds::{holders, pin};
use super::moves::{DONE, conversion, enter, start};
use super::{Site, at, entry, name, publish, refusal};

on_both_databases! {
    windows_have_defaults_and_are_the_same_for_every_process,
    undrop_brings_back_the_last_table_of_a_name,
    a_dropped_table_frees_its_location_only_if_it_is_external,
    a_moving_table_cannot_be_dropped_and_a_dropped_one_cannot_move,
    of_an_undrop_and_a_purge_that_race_exactly_one_wins,
    a_purge_ends_the_holds_and_then_the_record_of_a_dropped_table,
    of_a_rerun_and_the_purge_of_an_abandoned_folder_only_one_goes_on,
    an_old_location_is_abandoned_only_while_the_table_is_away_and_at_rest,
    no_rollback_starts_to_an_abandoned_location,
    maintenance_records_read_back_oldest_first,
}

async fn publish_managed(catalog: &Catalog, table: &str) -> TableEntry {
    let entry =
        TableEntry { kind: TableKind::Managed, ..entry(table, &format!("warehouse/managed/{table}")) };
    catalog.publish(&entry, None).await.unwrap();
    entry
}

async fn windows_have_defaults_and_are_the_same_for_every_process(site: Site) {
    let (catalog, other) = (site.open().await, site.open().await);
    for (changes, expected) in [
        (Vec::new(), [14 * DAY, 7 * DAY, 7 * DAY]),
        (vec![(Window::Rollback, 0), (Window::Undrop, 5)], [0, 7 * DAY, 5]),
        (vec![(Window::Undrop, 1 << 42)], [0, 7 * DAY, 1 << 42]),
    ] {
        catalog.set_windows(&changes).await.unwrap();
        for (window, span) in Window::EACH.into_iter().zip(expected) {
            assert_eq!(other.window(window).await.unwrap(), span, "{window:?}");
        }
    }
}

async fn undrop_brings_back_the_last_table_of_a_name(site: Site) {
    let (catalog, t) = (site.open().await, name("t"));
    assert_eq!(catalog.last_dropped(&t).await.unwrap(), None);
    let first = publish(&catalog, "t", "first").await;
    catalog.drop_table(&first, 10).await.unwrap();
    assert_eq!(refusal(catalog.drop_table(&first, 10).await), ErrorClass::TableNotFound);
    let second = publish(&catalog, "t", "second").await;
    assert_eq!(refusal(catalog.undrop_table(&first).await), ErrorClass::TableAlreadyExists);
    catalog.drop_table(&second, 10).await.unwrap();
    assert_eq!(catalog.tables().await.unwrap(), []);

    assert_eq!(catalog.last_dropped(&t).await.unwrap(), Some((second.clone(), 11)));
    catalog.undrop_table(&second).await.unwrap();
    assert_eq!(catalog.table(&t).await.unwrap().as_ref(), Some(&second));
    catalog.rename(&second, &name("u")).await.unwrap();
    assert_eq!(refusal(catalog.undrop_table(&second).await), ErrorClass::TableNotFound);
    catalog.undrop_table(&first).await.unwrap();
    assert_eq!(catalog.table(&t).await.unwrap(), Some(first));
}

async fn a_dropped_table_frees_its_location_only_if_it_is_external(site: Site) {
    let catalog = site.open().await;
    let (managed, external) = (publish_managed(&catalog, "m").await, publish(&catalog, "e", "e").await);
    for table in [&managed, &external] {
        catalog.drop_table(table, 10).await.unwrap();
    }
    assert_eq!(refusal(catalog.classify(&managed.location).await), ErrorClass::LocationOverlap);
    publish(&catalog, "inside", "e/inside").await;
    assert_eq!(refusal(catalog.undrop_table(&external).await), ErrorClass::LocationOverlap);
}

async fn a_moving_table_cannot_be_dropped_and_a_dropped_one_cannot_move(site: Site) {
    let catalog = site.open().await;
    let (table, moved) = start(&catalog).await;
    assert_eq!(refusal(catalog.drop_table(&table, 10).await), ErrorClass::TableBusy);
    let cancelled = enter(&catalog, &moved, Phase::Cancelled { at: 2 }).await;
    catalog.drop_table(&table, 10).await.unwrap();
    assert!(!catalog.start_move(&conversion(&table), cancelled.as_ref()).await.unwrap());
}

async fn of_an_undrop_and_a_purge_that_race_exactly_one_wins(site: Site) {
    let (user, upkeep) = (site.open().await, site.open().await);
    for round in 0..10 {
        let table = publish_managed(&user, &format!("t{round}")).await;
        user.drop_table(&table, 10).await.unwrap();
        let (undropped, abandoned) =
            futures::join!(user.undrop_table(&table), upkeep.abandon_dropped(&table, 10));
        assert_ne!(undropped.is_ok(), abandoned.unwrap(), "round {round}");
    }
}

async fn a_purge_ends_the_holds_and_then_the_record_of_a_dropped_table(site: Site) {
    let catalog = site.open().await;
    let table = publish_managed(&catalog, "c").await;
    catalog.hold(&table.location, &[at("t")], None).await.unwrap();
    catalog.grant(&(&table).into(), "ann", &[Privilege::Select]).await.unwrap();
    assert!(!catalog.abandon_dropped(&table, 10).await.unwrap(), "it is not dropped");
    catalog.drop_table(&table, 20).await.unwrap();
    assert!(!catalog.abandon_dropped(&table, 10).await.unwrap(), "that was an earlier drop");
    assert_eq!(holders(&catalog, "t").await.len(), 1);

    assert!(catalog.abandon_dropped(&table, 20).await.unwrap());
    assert_eq!(holders(&catalog, "t").await, []);
    assert_eq!(refusal(catalog.undrop_table(&table).await), ErrorClass::TableNotFound);
    assert!(catalog.finished_cleanups(std::slice::from_ref(&table.id)).await.unwrap().is_empty());

    catalog.forget_dropped(&table, 30).await.unwrap();
    let directory = catalog.directory().await.unwrap();
    assert_eq!((&directory.dropped, &directory.grants), (&Vec::new(), &Vec::new()));
    assert!(catalog.pin(&pin("late", "x"), &[table.location.child("p=1")]).await.unwrap());
    assert_eq!(catalog.finished_cleanups(std::slice::from_ref(&table.id)).await.unwrap(), [table.id]);
}

async fn of_a_rerun_and_the_purge_of_an_abandoned_folder_only_one_goes_on(site: Site) {
    let (catalog, table) = (site.open().await, name("a`b"));
    let reserved = catalog.reserve(&table, "source", None, 1).await.unwrap();
    let [stale] = catalog.unfinished().await.unwrap().try_into().unwrap();
    assert_eq!((&stale.name, &stale.location), (&table, &reserved.location));
    catalog.reserve(&table, "source", None, 2).await.unwrap();
    assert!(!catalog.abandon_unfinished(&stale).await.unwrap(), "a rerun has taken it up");

    let [unfinished] = catalog.unfinished().await.unwrap().try_into().unwrap();
    assert!(catalog.abandon_unfinished(&unfinished).await.unwrap());
    let late =
        TableEntry { kind: TableKind::Managed, location: reserved.location.clone(), ..entry("a`b", "") };
    assert_eq!(refusal(catalog.publish(&late, None).await), ErrorClass::TableBusy);
    catalog.forget_unfinished(&unfinished, 3).await.unwrap();
    assert_eq!(catalog.unfinished().await.unwrap(), []);
    assert_ne!(catalog.reserve(&table, "source", None, 4).await.unwrap().location, reserved.location);
}

/// A finished conversion, and a rollback of it that has not started.
async fn convert(catalog: &Catalog) -> (Move, impl Fn() -> Move) {
    let (table, moved) = start(catalog).await;
    let done = enter(catalog, &moved, DONE).await.unwrap();
    let rollback = move || Move {
        direction: Direction::ToExternal,
        source: moved.destination.clone(),
        destination: moved.source.clone(),
        ..conversion(&table)
    };
    (done, rollback)
}

async fn an_old_location_is_abandoned_only_while_the_table_is_away_and_at_rest(site: Site) {
    let catalog = site.open().await;
    let (converted, rollback) = convert(&catalog).await;
    let rollback = rollback();
    assert!(catalog.start_move(&rollback, Some(&converted)).await.unwrap());
    assert!(!catalog.abandon_source(&converted).await.unwrap(), "it is on its way back");
    let rolled_back = enter(&catalog, &rollback, DONE).await.unwrap();
    assert!(!catalog.abandon_source(&converted).await.unwrap(), "it is back");

    assert!(catalog.abandon_source(&rolled_back).await.unwrap());
    assert!(!catalog.pin(&pin("a", "t"), &[converted.source]).await.unwrap());
    assert!(catalog.pin(&pin("b", "t"), &[converted.destination]).await.unwrap());
    catalog.finish_cleanup(&rolled_back, 1 << 42).await.unwrap();
    assert_eq!(
        catalog.finished_cleanups(&[converted.id, rolled_back.id.clone()]).await.unwrap(),
        [rolled_back.id]
    );
}

async fn no_rollback_starts_to_an_abandoned_location(site: Site) {
    let catalog = site.open().await;
    let (converted, rollback) = convert(&catalog).await;
    let first = rollback();
    assert!(catalog.start_move(&first, Some(&converted)).await.unwrap());
    let cancelled = enter(&catalog, &first, Phase::Cancelled { at: 2 }).await;
    assert!(catalog.abandon_source(&converted).await.unwrap());
    let error = catalog.start_move(&rollback(), cancelled.as_ref()).await.unwrap_err();
    assert_eq!(error.subclass(), Some("TIME_WINDOW_EXCEEDED"));
}

async fn maintenance_records_read_back_oldest_first(site: Site) {
    let catalog = site.open().await;
    let record = |started_at, message: Option<&str>| MaintenanceRecord {
        table: name("t"),
        table_id: "id".into(),
        operation: "VACUUM".into(),
        location: at("t").to_string(),
        reason: "it's due".into(),
        status: "FAILED".into(),
        message: message.map(Into::into),
        files: Tally { files: 3, bytes: 1 << 50 },
        started_at,
        ended_at: 1 << 42,
    };
    let records = [record(1, None), record(2, Some("日本")), record(3, None)];
    for record in records.iter().rev() {
        catalog.record_maintenance(record).await.unwrap();
    }
    assert_eq!(catalog.maintenance().await.unwrap(), records);
}
