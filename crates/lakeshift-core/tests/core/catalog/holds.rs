//! Holds, pins and deleters: what a deleter is told to spare, and what a clone is told to wait for.

use lakeshift_core::catalog::{Catalog, ClonedFrom, Holder, Lease, Pin, TableEntry};
use lakeshift_core::clock::Millis;

use super::{Site, at, publish};

on_both_databases! {
    a_holder_is_found_from_above_and_below_its_folders_and_only_once,
    a_holder_gives_up_history_only_forwards,
    a_dropped_external_holder_counts_until_it_is_released,
    a_holder_remembers_the_range_of_versions_that_it_was_cloned_from,
    a_deleter_sees_each_pin_in_its_folders_until_it_is_dropped_or_expires,
    a_deleter_counts_until_it_stops_and_cannot_renew_an_expired_lease,
    of_a_pin_and_a_deleter_that_race_at_least_one_sees_the_other,
}

pub(super) fn pin(id: &str, root: &str) -> Pin {
    Pin { id: id.into(), root: at(root), version: 1 << 40, expires_at: 100 }
}

fn lease(token: &str, expires_at: Millis) -> Lease {
    Lease { token: token.into(), expires_at }
}

pub(super) async fn holders(catalog: &Catalog, root: &str) -> Vec<Holder> {
    let mut holders = catalog.holders(&at(root)).await.unwrap();
    holders.sort_by(|a, b| a.root.cmp(&b.root));
    holders
}

fn holder(root: &str, entry: Option<&TableEntry>) -> Holder {
    Holder { entry: entry.cloned(), ..Holder::at(at(root)) }
}

async fn a_holder_is_found_from_above_and_below_its_folders_and_only_once(site: Site) {
    let catalog = site.open().await;
    let clone = publish(&catalog, "c", "warehouse/c é").await;
    catalog.hold(&at("warehouse/c é"), &[at("data/t/a"), at("data/t/b")], None).await.unwrap();
    catalog.hold(&at("wide"), &[at("data")], None).await.unwrap();
    catalog.hold(&at("data/t"), &[at("data/t")], None).await.unwrap();

    let other = site.open().await;
    assert_eq!(
        holders(&other, "data/t").await,
        [holder("warehouse/c é", Some(&clone)), holder("wide", None)]
    );
    assert_eq!(holders(&other, "data/t2").await, [holder("wide", None)]);
    assert_eq!(holders(&other, "data2").await, []);
}

async fn a_holder_gives_up_history_only_forwards(site: Site) {
    let catalog = site.open().await;
    for root in ["a", "b"] {
        catalog.hold(&at(root), &[at("t")], None).await.unwrap();
    }
    for cutoff in [1 << 42, 5] {
        catalog.give_up_history(&at("a"), cutoff).await.unwrap();
    }
    catalog.hold(&at("a"), &[at("t"), at("t/new")], None).await.unwrap();
    let vacuumed = Holder { vacuumed_until: 1 << 42, ..holder("a", None) };
    assert_eq!(holders(&catalog, "t").await, [vacuumed, holder("b", None)]);
}

async fn a_dropped_external_holder_counts_until_it_is_released(site: Site) {
    let catalog = site.open().await;
    let clone = publish(&catalog, "c", "c").await;
    catalog.hold(&clone.location, &[at("t/a"), at("u")], None).await.unwrap();
    catalog.drop_table(&clone, 10).await.unwrap();
    assert!(catalog.abandon_dropped(&clone, 10).await.unwrap());
    assert_eq!(holders(&catalog, "t").await, [Holder { dropped_at: Some(10), ..holder("c", Some(&clone)) }]);
    catalog.forget_dropped(&clone, 20).await.unwrap();
    assert_eq!(holders(&catalog, "t").await, [holder("c", None)]);

    catalog.release(&clone.location, Some(&[at("t")])).await.unwrap();
    assert_eq!((holders(&catalog, "t").await.len(), holders(&catalog, "u").await.len()), (0, 1));
    catalog.release(&clone.location, None).await.unwrap();
    assert_eq!(catalog.every_holder().await.unwrap(), []);
}

async fn a_holder_remembers_the_range_of_versions_that_it_was_cloned_from(site: Site) {
    let catalog = site.open().await;
    let from = |id: &str, first, last, newest_file| ClonedFrom {
        root: at("t"),
        table_id: id.into(),
        first,
        last,
        newest_file,
    };
    for taken in
        [from("a", 5, 5, 50), from("a", 1 << 40, 1 << 40, 1 << 42), from("a", 2, 2, 20), from("b", 0, 0, 1)]
    {
        catalog.hold(&at("c"), &[at("t")], Some(&taken)).await.unwrap();
    }
    let all = vec![from("b", 0, 0, 1), from("a", 2, 1 << 40, 1 << 42)];
    assert_eq!(catalog.holds_of(&at("c")).await.unwrap(), (vec![at("t")], all.clone()));
    assert_eq!(holders(&catalog, "t").await, [Holder { cloned_from: all, ..holder("c", None) }]);
    catalog.release(&at("c"), None).await.unwrap();
    assert_eq!(catalog.holds_of(&at("c")).await.unwrap(), (Vec::new(), Vec::new()));
}

async fn a_deleter_sees_each_pin_in_its_folders_until_it_is_dropped_or_expires(site: Site) {
    let catalog = site.open().await;
    let (kept, dropped) = (pin("kept", "c"), pin("dropped", "d"));
    catalog.pin(&kept, &[at("t/a"), at("t/b")]).await.unwrap();
    catalog.pin(&dropped, &[at("t")]).await.unwrap();
    catalog.pin(&pin("elsewhere", "e"), &[at("t2")]).await.unwrap();
    catalog.unpin(&dropped).await.unwrap();
    for (token, now, pins) in [("first", 99, vec![kept]), ("second", 100, Vec::new())] {
        assert_eq!(catalog.start_deleting(&at("t"), &lease(token, 200), now).await.unwrap().pins, pins);
    }
}

async fn a_deleter_counts_until_it_stops_and_cannot_renew_an_expired_lease(site: Site) {
    let (catalog, renewed) = (site.open().await, lease("a", 1 << 42));
    catalog.start_deleting(&at("t"), &lease("a", 100), 1).await.unwrap();
    assert!(!catalog.keep_deleting(&renewed, 100).await.unwrap());
    assert!(catalog.keep_deleting(&renewed, 99).await.unwrap());
    assert_eq!(catalog.deleters(&[at("u"), at("t/p=1")]).await.unwrap(), [(at("t"), renewed.clone())]);
    assert_eq!(catalog.deleters(&[at("t2")]).await.unwrap(), []);

    catalog.stop_deleting("a").await.unwrap();
    assert_eq!(catalog.deleters(&[at("t")]).await.unwrap(), []);
    assert!(!catalog.keep_deleting(&renewed, 99).await.unwrap());
}

async fn of_a_pin_and_a_deleter_that_race_at_least_one_sees_the_other(site: Site) {
    let (cloner, deleter) = (site.open().await, site.open().await);
    for round in 0..20 {
        let id = format!("t{round}");
        let (folders, lease) = ([at(&id)], lease(&id, 100));
        let clone = async {
            cloner.pin(&pin(&id, &id), &folders).await.unwrap();
            cloner.deleters(&folders).await.unwrap()
        };
        let (deleters, readers) = futures::join!(clone, deleter.start_deleting(&folders[0], &lease, 1));
        assert!(deleters.len() + readers.unwrap().pins.len() > 0, "round {round}");
    }
}
