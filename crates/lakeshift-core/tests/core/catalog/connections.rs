//! Opening and migrating a catalog, its transactions, and what happens to its connections.

use futures::FutureExt;
use lakeshift_core::catalog::database::{Connection, Database};
use lakeshift_core::catalog::{
    Address, Catalog, CloneKind, CloneRecord, SchemaEntry, TableEntry, TableKind, TableVersion,
};
use lakeshift_core::error::ErrorClass;

use super::{Site, at, entry, name, publish, refusal, schema};
use crate::test_servers;

on_both_databases! {
    rivals_set_a_new_catalog_up_once,
    a_catalog_remembers_its_warehouse,
    a_catalog_from_a_newer_release_is_refused,
    a_catalog_of_the_first_release_keeps_its_tables_and_gains_clones,
    a_released_catalog_gives_back_the_folders_that_it_adopted_and_knows_its_schema_clones,
    a_dropped_transaction_leaves_nothing_and_frees_the_lock,
    a_reader_neither_waits_for_a_writer_nor_sees_its_work,
    a_call_that_is_dropped_midway_does_not_spoil_the_next,
}

async fn unfinished_rename(catalog: &Catalog) -> Connection<'_> {
    let mut session = catalog.database.write().await.unwrap();
    assert_eq!(session.execute(sqlx::query("UPDATE tables SET table_name = 'renamed'")).await.unwrap(), 1);
    session
}

async fn rivals_set_a_new_catalog_up_once(site: Site) {
    for rival in site.open_rivals().await {
        assert_eq!(rival.directory().await.unwrap().schemas, [schema("default", None)]);
    }
}

async fn a_catalog_remembers_its_warehouse(site: Site) {
    assert_eq!(refusal(site.try_open(None).await), ErrorClass::InvalidArgument);
    site.open().await;
    assert_eq!(refusal(site.try_open(Some(at("another"))).await), ErrorClass::InvalidArgument);
    assert_eq!(*site.try_open(None).await.unwrap().root(), at("warehouse"));
}

async fn a_catalog_of_the_first_release_keeps_its_tables_and_gains_clones(site: Site) {
    let old = site.open().await;
    let table = publish(&old, "t", "t").await;
    downgrade(&old).await;
    let mut session = old.database.write().await.unwrap();
    for undo in ["DROP TABLE clones", "DELETE FROM migrations WHERE version > 1"] {
        session.execute(sqlx::query(undo)).await.unwrap();
    }
    session.commit().await.unwrap();

    let catalog = site.open().await;
    assert_eq!(catalog.tables().await.unwrap(), [table]);
    let end = |path: &str, version| TableVersion { root: at(path), id: path.to_owned(), version };
    let record = |version| CloneRecord {
        clone: end("c", version),
        source: end("t", version),
        kind: CloneKind::Deep,
        recorded_at: Some(7),
    };
    for version in [1, 3, 2] {
        catalog.record_clone(&record(version)).await.unwrap();
    }
    assert_eq!(catalog.clones().await.unwrap(), [record(3)]);
}

/// Takes back every migration after the second.
async fn downgrade(catalog: &Catalog) {
    let mut session = catalog.database.write().await.unwrap();
    for undo in [
        "DROP INDEX tables_by_location",
        "DROP INDEX dropped_tables",
        "DROP INDEX moves_by_source",
        "DROP INDEX moves_by_destination",
        "DROP INDEX active_moves",
        "DROP INDEX reservations_by_name",
        "DROP INDEX reservations_by_location",
        "DROP INDEX cleanups_by_root",
        "DROP INDEX clones_by_id",
        "DROP INDEX holds_by_folder",
        "DROP INDEX clones_by_source",
        "DROP INDEX schemas_with_location",
        "DROP TABLE cloned_versions",
        "DROP TABLE schema_clones",
        "DROP TABLE view_clones",
        "DROP TABLE storage_credentials",
        "DROP TABLE external_locations",
        "DROP TABLE tokens",
        "DROP TABLE connections",
        "DROP TABLE foreign_catalogs",
        "DROP TABLE managed_copies",
        "DROP TABLE repointed_moves",
        "ALTER TABLE clones DROP COLUMN recorded_at",
        "ALTER TABLE tables DROP COLUMN alias",
        "ALTER TABLE views DROP COLUMN time_zone",
        "DELETE FROM migrations WHERE version > 2",
    ] {
        session.execute(sqlx::query(undo)).await.unwrap();
    }
    session.commit().await.unwrap();
}

async fn a_released_catalog_gives_back_the_folders_that_it_adopted_and_knows_its_schema_clones(site: Site) {
    assert!(!site.address.has_catalog().await.unwrap());
    let old = site.open().await;
    assert!(site.address.has_catalog().await.unwrap());
    let copy = SchemaEntry { created_at: 2, ..schema("copy", Some("hive")) };
    old.create_schema(&copy).await.unwrap();
    let original = publish(&old, "t", "t").await;
    let (name, kind) = (copy.name.table("t"), TableKind::Managed);
    let location = old.new_managed_location(&name).await.unwrap();
    let made = TableEntry { name, kind, location, ..entry("t", "") };
    let adopted = TableEntry { kind, ..entry("adopted", "hive/v1.2-orders") };
    let end =
        |table: &TableEntry| TableVersion { root: table.location.clone(), id: table.id.clone(), version: 0 };
    for table in [&made, &adopted] {
        old.publish(table, None).await.unwrap();
    }
    old.record_clone(&CloneRecord {
        clone: end(&made),
        source: end(&original),
        kind: CloneKind::Deep,
        recorded_at: Some(7),
    })
    .await
    .unwrap();
    downgrade(&old).await;

    let catalog = site.open().await;
    let external = TableEntry { kind: TableKind::External, ..adopted };
    assert_eq!(catalog.tables().await.unwrap(), [made, external, original.clone()]);
    assert_eq!(catalog.schema_source(&copy.name).await.unwrap().as_ref(), Some(&original.name.schema));
    assert_eq!(catalog.schema_source(&original.name.schema).await.unwrap(), None);
}

async fn a_catalog_from_a_newer_release_is_refused(site: Site) {
    let catalog = site.open().await;
    let mut session = catalog.database.write().await.unwrap();
    session
        .execute(sqlx::query("INSERT INTO migrations SELECT max(version) + 1 FROM migrations"))
        .await
        .unwrap();
    session.commit().await.unwrap();
    let error = site.try_open(None).await.unwrap_err();
    assert!(error.message().contains("Upgrade lakeshift"), "{error}");
}

async fn a_dropped_transaction_leaves_nothing_and_frees_the_lock(site: Site) {
    let catalog = site.open().await;
    let first = publish(&catalog, "t", "t").await;
    drop(unfinished_rename(&catalog).await);
    let second = publish(&site.open().await, "u", "u").await;
    assert_eq!(catalog.tables().await.unwrap(), [first, second]);
}

async fn a_reader_neither_waits_for_a_writer_nor_sees_its_work(site: Site) {
    let catalog = site.open().await;
    let table = publish(&catalog, "t", "t").await;
    let session = unfinished_rename(&catalog).await;
    let reader = site.open().await;
    assert_eq!(reader.tables().await.unwrap(), [table]);
    session.commit().await.unwrap();
    assert_eq!(reader.tables().await.unwrap()[0].name, name("renamed"));
}

/// Ctrl-C in the shell drops a call at any of its waits, and the shell goes on with the same catalog.
async fn a_call_that_is_dropped_midway_does_not_spoil_the_next(site: Site) {
    let catalog = site.open().await;
    let tables = [publish(&catalog, "t", "t").await, publish(&catalog, "u", "u").await];
    for wakes in 0..30 {
        let calls = async {
            catalog.table(&name("t")).await.unwrap();
            catalog.reserve(&name("new"), "source", None, 1).await.unwrap();
        };
        let (mut calls, mut left) = (Box::pin(calls), 0..wakes);
        std::future::poll_fn(
            |context| if left.next().is_some() { calls.poll_unpin(context) } else { ().into() },
        )
        .await;
        drop(calls);
        assert_eq!(catalog.table(&name("u")).await.unwrap().as_ref(), tables.last());
    }
}

#[tokio::test]
async fn connections_that_postgres_has_closed_are_replaced() {
    let Some(site) = Site::postgres().await else { return };
    let (catalog, admin) = (site.open().await, Database::open(site.address.clone()).await.unwrap());
    let close = "SELECT pg_terminate_backend(pid, 10000)::text FROM pg_stat_activity \
                 WHERE application_name = current_schema() AND pid <> pg_backend_pid()";
    assert!(!admin.read().await.unwrap().all(sqlx::query(close)).await.unwrap().is_empty());
    let table = publish(&catalog, "t", "t").await;
    assert_eq!(catalog.tables().await.unwrap(), [table]);
}

/// By default each role's search path starts with a schema of its own.
#[tokio::test]
async fn postgres_clients_with_different_search_paths_share_one_lock() {
    let (Some(shared), Some(own)) = (test_servers::postgres().await, test_servers::postgres().await) else {
        return;
    };
    let schema = |url: &str| url.rsplit('=').next().unwrap().to_owned();
    let indirect = shared.replacen(&schema(&shared), &format!("{},{}", schema(&own), schema(&shared)), 1);
    let first = Database::open(Address::Postgres(shared)).await.unwrap();
    let second = Database::open(Address::Postgres(indirect)).await.unwrap();

    let mut keys = Vec::new();
    for database in [first, second] {
        let held = "SELECT objid::bigint AS key FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
        let row = database.write().await.unwrap().one(sqlx::query(held)).await.unwrap().unwrap();
        keys.push(row.number("key").unwrap());
    }
    assert_eq!(keys[0], keys[1]);
}

#[test]
fn an_address_that_is_nearly_a_url_is_not_taken_for_a_file() {
    for text in [
        "jdbc:postgresql://db/lake?user=me&Password=hunter2",
        "mysql://me:hunter2@db/lake",
        "me:hunter2@db:5432/lake",
        "host=db password=hunter2",
    ] {
        let message = Address::parse(text).unwrap_err().to_string();
        assert!(message.contains("postgres://") && !message.contains("hunter2"), "{message}");
    }
    for text in ["/no/me@work/a:b.db", "file:///no/catalog.db", "catalog.db"] {
        assert!(matches!(Address::parse(text), Ok(Address::Sqlite(_))), "{text}");
    }
}
