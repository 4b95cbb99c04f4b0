//! Holds, pins and deleters: what a deleter is told to spare, and what a clone is told to wait for.

use super::{Site, at, name, publish, refusal};
use crate::ErrorClass;
use crate::catalog::{Catalog, Holder, Lease, Pin, Window};
use crate::clock::{DAY, Millis};

on_both_databases! {
    a_holder_is_found_from_above_and_below_its_folders_and_only_once,
    a_holder_gives_up_history_only_forwards,
    a_dropped_holder_counts_until_its_window_ends,
    a_holder_that_a_deleter_has_passed_over_cannot_come_back,
    only_a_write_by_path_ends_the_drop_of_an_external_table,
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

pub(super) async fn holders(catalog: &Catalog, root: &str, now: Millis) -> Vec<Holder> {
    let mut holders = catalog.holders(&at(root), now).await.unwrap();
    holders.sort_by(|a, b| a.root.cmp(&b.root));
    holders
}

fn holder(root: &str, table: Option<&str>) -> Holder {
    Holder { root: at(root), name: table.map(name), dropped: false, vacuumed_until: 0 }
}

async fn a_holder_is_found_from_above_and_below_its_folders_and_only_once(site: Site) {
    let catalog = site.open().await;
    publish(&catalog, "c", "warehouse/c é").await;
    catalog.hold(&at("warehouse/c é"), &[at("data/t/a"), at("data/t/b")]).await.unwrap();
    catalog.hold(&at("wide"), &[at("data")]).await.unwrap();
    catalog.hold(&at("data/t"), &[at("data/t")]).await.unwrap();

    let other = site.open().await;
    assert_eq!(
        holders(&other, "data/t", 1).await,
        [holder("warehouse/c é", Some("c")), holder("wide", None)]
    );
    assert_eq!(holders(&other, "data/t2", 1).await, [holder("wide", None)]);
    assert_eq!(holders(&other, "data2", 1).await, []);
}

async fn a_holder_gives_up_history_only_forwards(site: Site) {
    let catalog = site.open().await;
    for root in ["a", "b"] {
        catalog.hold(&at(root), &[at("t")]).await.unwrap();
    }
    for cutoff in [1 << 42, 5] {
        catalog.give_up_history(&at("a"), cutoff).await.unwrap();
    }
    catalog.hold(&at("a"), &[at("t"), at("t/new")]).await.unwrap();
    let vacuumed = Holder { vacuumed_until: 1 << 42, ..holder("a", None) };
    assert_eq!(holders(&catalog, "t", 1).await, [vacuumed, holder("b", None)]);
}

async fn dropped_holder(catalog: &Catalog) {
    let clone = publish(catalog, "c", "c").await;
    catalog.hold(&clone.location, &[at("t")]).await.unwrap();
    catalog.drop_table(&clone, 10).await.unwrap();
}

async fn a_dropped_holder_counts_until_its_window_ends(site: Site) {
    let catalog = site.open().await;
    dropped_holder(&catalog).await;
    assert_eq!(
        holders(&catalog, "t", 10 + 7 * DAY).await,
        [Holder { dropped: true, ..holder("c", Some("c")) }]
    );
    assert_eq!(holders(&catalog, "t", 11 + 7 * DAY).await, []);
    catalog.undrop_table(&name("c"), 20).await.unwrap();
    assert_eq!(holders(&catalog, "t", 11 + 7 * DAY).await, [holder("c", Some("c"))]);
}

async fn a_holder_that_a_deleter_has_passed_over_cannot_come_back(site: Site) {
    let catalog = site.open().await;
    dropped_holder(&catalog).await;
    assert!(!catalog.pin(&pin("early", "c"), &[at("t")]).await.unwrap());
    let readers = catalog.start_deleting(&at("t"), &lease("late", 9 * DAY), 8 * DAY).await.unwrap();
    assert_eq!(readers.holders, []);

    catalog.set_windows(&[(Window::Undrop, 30 * DAY)]).await.unwrap();
    assert_eq!(refusal(catalog.undrop_table(&name("c"), 20).await), ErrorClass::TableNotFound);
    assert!(
        catalog.pin(&pin("late", "c"), &[at("t")]).await.unwrap(),
        "its log no longer vouches for its files"
    );
    assert!(!catalog.pin(&pin("other", "t"), &[at("t")]).await.unwrap());
}

async fn only_a_write_by_path_ends_the_drop_of_an_external_table(site: Site) {
    let catalog = site.open().await;
    dropped_holder(&catalog).await;
    catalog.hold(&at("c"), &[at("u")]).await.unwrap();
    assert_eq!(holders(&catalog, "u", 8 * DAY).await, []);
    catalog.reclaim(&at("c")).await.unwrap();
    assert_eq!(holders(&catalog, "u", 8 * DAY).await, [holder("c", None)]);
    assert_eq!(refusal(catalog.undrop_table(&name("c"), 20).await), ErrorClass::TableNotFound);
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
