//! An index finds the rows near a location however they are spelled, and no others are read.

use lakeshift_core::catalog::{Catalog, Privilege, Right, Securable, TableEntry};
use lakeshift_core::error::ErrorClass;
use lakeshift_core::storage::{Credential, Location, Route, Use};

use super::holds::{holders, pin};
use super::moves::{DONE, conversion, enter};
use super::{Site, at, entry, publish, refusal, schema};

on_both_databases! {
    an_old_location_is_found_under_each_name_of_its_scheme,
    each_url_of_an_azure_container_finds_its_tables_and_holds,
    a_clean_up_in_a_store_reads_only_the_holds_near_it,
    a_guard_knows_the_tables_on_its_routes_and_those_that_may_move_there,
}

fn url(text: &str) -> Location {
    Location::parse(text).unwrap()
}

async fn is_free(catalog: &Catalog, path: &str) -> bool {
    catalog.nearby(&url(path)).await.unwrap().require_path("ann", None, &[]).is_ok()
}

async fn an_old_location_is_found_under_each_name_of_its_scheme(site: Site) {
    let catalog = site.open().await;
    let table = TableEntry { location: url("s3a://b/old/t"), ..entry("t", "") };
    catalog.publish(&table, None).await.unwrap();
    let moved = conversion(&table);
    assert!(catalog.start_move(&moved, None).await.unwrap());
    enter(&catalog, &moved, DONE).await.unwrap();
    for path in ["s3://b", "s3://b/old", "s3n://b/old/t", "s3://b/old/t/p=1"] {
        assert!(!is_free(&catalog, path).await, "{path}");
    }
    assert!(is_free(&catalog, "s3://b/old/t2").await);
    assert_eq!(catalog.occupancy(&url("s3://b/old/t")).await.unwrap().table.unwrap().id, table.id);
    assert_eq!(refusal(catalog.classify(&url("s3://b/old/t/inner")).await), ErrorClass::LocationOverlap);
}

async fn each_url_of_an_azure_container_finds_its_tables_and_holds(site: Site) {
    let catalog = site.try_open(Some(url("az://box/warehouse"))).await.unwrap();
    // One is stored by its URL, and the other relative to the warehouse.
    for (name, key) in [("outside", "data/t"), ("inside", "warehouse/t")] {
        let location = url(&format!("az://box/{key}"));
        catalog.hold(&at(name), std::slice::from_ref(&location), None).await.unwrap();
        catalog.publish(&TableEntry { location, ..entry(name, "") }, None).await.unwrap();
        let twin = format!("abfs://box@account.dfs.core.windows.net/{key}");
        assert!(!is_free(&catalog, &twin).await, "{twin}");
        assert!(is_free(&catalog, &format!("{twin}2")).await, "{twin}");
        assert_eq!(catalog.holders(&url(&twin)).await.unwrap().len(), 1, "{twin}");
    }
}

async fn a_clean_up_in_a_store_reads_only_the_holds_near_it(site: Site) {
    let catalog = site.open().await;
    catalog.hold(&at("c"), &[at("t")], None).await.unwrap();
    let unreadable = sqlx::query("INSERT INTO holds VALUES ('memory://lake/%FF', 'memory://lake/t2', 0)");
    catalog.database.read().await.unwrap().execute(unreadable).await.unwrap();
    assert_eq!(holders(&catalog, "t").await.len(), 1);
    assert!(catalog.every_holder().await.is_err());

    let many = Vec::from_iter((0..1100).map(|index| at(&format!("many/{index}"))));
    assert!(!catalog.pin(&pin("wide", "t"), &many).await.unwrap());
}

async fn a_guard_knows_the_tables_on_its_routes_and_those_that_may_move_there(site: Site) {
    let catalog = site.open().await;
    let home = schema("home", Some("routed/home"));
    catalog.create_schema(&home).await.unwrap();
    let (mine, theirs) =
        (publish(&catalog, "mine", "routed/mine").await, publish(&catalog, "theirs", "routed/theirs").await);
    let away = TableEntry { name: home.name.table("away"), ..entry("away", "away") };
    catalog.publish(&away, None).await.unwrap();
    let main = Securable::Catalog("main".into());
    catalog.grant(&main, "ann", &[Privilege::UseCatalog, Privilege::UseSchema]).await.unwrap();
    catalog.grant(&(&mine).into(), "ann", &[Privilege::Select]).await.unwrap();

    let routes = [Route { name: "routed".into(), url: at("routed"), credential: Credential::default() }];
    let may = async |root: &Location, usage| {
        let guard = catalog.guard("ann", &routes).await.unwrap().unwrap();
        guard.check(&routes[0], &root.child("file"), usage).is_ok()
    };
    let new = catalog.new_managed_location(&away.name).await.unwrap();
    assert!(may(&mine.location, Use::Read).await && !may(&mine.location, Use::Write).await);
    assert!(!may(&theirs.location, Use::Read).await && !may(&new, Use::Write).await);
    catalog.grant(&(&away).into(), "ann", &[Privilege::Modify]).await.unwrap();
    assert!(may(&new, Use::Write).await);

    let select = Some(Right::Privilege(Privilege::Select));
    assert!(catalog.nearby(&mine.location).await.unwrap().require_path("ann", select, &[]).is_ok());
    assert!(catalog.nearby(&at("routed")).await.unwrap().require_path("ann", select, &[]).is_err());
}
