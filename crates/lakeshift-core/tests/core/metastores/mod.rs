//! The contract of [`Metastore`], checked on a real Hive Metastore and on moto's Glue.
//!
//! To add a case, write an `async fn name(site: Site)` and list it in `on_every_metastore!`.

mod glue;
mod hive;

use std::sync::Arc;

use futures::future::try_join_all;
use lakeshift_core::error::{Error, ErrorClass};
use lakeshift_core::foreign::{Entry, Format, Metastore};
use lakeshift_core::storage::Location;

use crate::test_servers::{self, Settings};

macro_rules! on_every_metastore {
    ($($case:ident,)*) => {$(
        mod $case {
            on_every_metastore!(@ $case: hive, glue);
        }
    )*};
    (@ $case:ident: $($metastore:ident),*) => {$(
        #[tokio::test]
        async fn $metastore() {
            if let Some(site) = super::Site::$metastore().await {
                super::$case(site).await;
            }
        }
    )*};
}

on_every_metastore! {
    an_entry_reads_back_as_it_was_made,
    what_is_missing_is_absent_and_not_an_error,
    a_table_needs_its_schema,
    one_of_many_rival_creates_wins,
    a_listing_has_every_table,
    partitions_come_with_their_values_and_locations,
    an_alter_stores_its_change_and_keeps_all_else,
    a_check_or_a_change_that_declines_or_fails_stores_nothing,
    an_entry_can_name_a_store_that_the_service_cannot_open,
    no_call_deletes_or_moves_a_file_of_a_managed_table,
}

/// An empty schema, and a folder for its tables.
struct Site {
    metastore: Arc<dyn Metastore>,
    schema: String,
    server: Server,
    folder: tempfile::TempDir,
}

/// For what only other engines do.
enum Server {
    Hive(String),
    Glue(Settings),
}

impl Site {
    async fn hive() -> Option<Self> {
        let address = test_servers::hive()?.authority().to_owned();
        let site = Self::new(hive::client(&[&address]), Server::Hive(address.clone()));
        hive::create_schema(&address, &site.schema);
        Some(site)
    }

    async fn glue() -> Option<Self> {
        let settings = test_servers::glue()?;
        let site = Self::new(glue::client(&settings, None), Server::Glue(settings.clone()));
        glue::create_schema(&settings, &site.schema).await;
        Some(site)
    }

    fn new(metastore: Arc<dyn Metastore>, server: Server) -> Self {
        Self { metastore, schema: test_servers::unique_name(), server, folder: tempfile::tempdir().unwrap() }
    }

    fn location(&self, name: &str) -> Location {
        Location::from_path(&self.folder.path().join(name)).unwrap()
    }

    fn entry(&self, name: &str) -> Entry {
        Entry::delta(name, &self.location(name), "ann").unwrap()
    }

    async fn create(&self, entry: &Entry) {
        assert!(self.metastore.create(&self.schema, entry).await.unwrap());
    }

    /// Without the time that Hive keeps for itself.
    async fn read(&self, name: &str) -> Option<Entry> {
        let mut entry = self.metastore.table(&self.schema, name).await.unwrap()?;
        entry.parameters.remove(hive::LAST_CHANGE);
        Some(entry)
    }

    async fn point_at(&self, name: &str, to: &Location) {
        let change = |entry: &mut Entry| entry.point_at(to, true).map(|()| true);
        self.metastore.alter(&self.schema, name, &change).await.unwrap();
    }
}

/// A loopback address at which nothing listens.
fn closed_port() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn assert_failure(error: &Error, is_retryable: bool, cause: &str) {
    assert_eq!((error.class(), error.is_retryable()), (ErrorClass::ForeignCatalog, is_retryable), "{error}");
    assert!(error.message().contains(cause), "{error}");
}

async fn an_entry_reads_back_as_it_was_made(site: Site) {
    let root = site.location("a b/100%/é日本");
    let entry = Entry::delta("orders", &root, "ann").unwrap();
    site.create(&entry).await;
    assert_eq!(site.read("orders").await.as_ref(), Some(&entry));
    assert_eq!((entry.format(), entry.root().unwrap()), (Format::Delta, root));
    assert!(site.metastore.schemas().await.unwrap().contains(&site.schema));
}

async fn what_is_missing_is_absent_and_not_an_error(site: Site) {
    let metastore = &site.metastore;
    for schema in [site.schema.as_str(), "nowhere"] {
        assert!(metastore.tables(schema).await.unwrap().is_empty());
        for name in ["orders", "no such.table*"] {
            assert_eq!(metastore.table(schema, name).await.unwrap(), None);
            metastore.alter(schema, name, &|_| panic!("there is no entry to change")).await.unwrap();
            metastore.check_may_alter(schema, name).await.unwrap();
            metastore.drop_table(schema, name).await.unwrap();
        }
    }
}

async fn a_table_needs_its_schema(site: Site) {
    let error = site.metastore.create("nowhere", &site.entry("orders")).await.unwrap_err();
    assert_failure(&error, false, "nowhere");
}

async fn one_of_many_rival_creates_wins(site: Site) {
    let rivals =
        Vec::from_iter((0..6).map(|n| Entry { name: "orders".into(), ..site.entry(&format!("t{n}")) }));
    let wins =
        try_join_all(rivals.iter().map(|entry| site.metastore.create(&site.schema, entry))).await.unwrap();
    let winners =
        Vec::from_iter(rivals.into_iter().zip(wins).filter_map(|(entry, won)| won.then_some(entry)));
    assert_eq!(winners, [site.read("orders").await.unwrap()]);
}

/// More than Hive is asked for at once.
async fn a_listing_has_every_table(site: Site) {
    let entries = Vec::from_iter((0..102).map(|n| site.entry(&format!("t{n:03}"))));
    for entry in &entries {
        site.create(entry).await;
    }
    let mut listed = site.metastore.tables(&site.schema).await.unwrap();
    listed.sort_by(|a, b| a.name.cmp(&b.name));
    listed.iter_mut().for_each(|entry| _ = entry.parameters.remove(hive::LAST_CHANGE));
    assert_eq!(listed, entries);
}

async fn partitions_come_with_their_values_and_locations(site: Site) {
    let entry = Entry { partition_columns: vec![("p".into(), "string".into())], ..site.entry("events") };
    site.create(&entry).await;
    assert_eq!(site.metastore.partitions(&site.schema, "events").await.unwrap(), []);
    let expected = [("1", "p=1"), ("a:b c", "elsewhere")]
        .map(|(value, folder)| (vec![value.to_owned()], format!("{}/{folder}", entry.location)));
    for (values, location) in &expected {
        match &site.server {
            Server::Hive(address) => hive::add_partition(address, &site.schema, "events", values, location),
            Server::Glue(settings) => {
                glue::add_partition(settings, &site.schema, "events", values, location).await
            }
        }
    }
    let mut partitions = site.metastore.partitions(&site.schema, "events").await.unwrap();
    partitions.sort();
    assert_eq!(partitions, expected);
}

async fn an_alter_stores_its_change_and_keeps_all_else(site: Site) {
    let mut entry = Entry { table_type: "MANAGED_TABLE".into(), ..site.entry("orders") };
    entry.parameters.remove("EXTERNAL");
    entry.parameters.insert("comment".into(), "größer".into());
    site.create(&entry).await;
    site.point_at("orders", &site.location("new")).await;
    entry.point_at(&site.location("new"), true).unwrap();
    assert_eq!(site.read("orders").await, Some(entry));
}

async fn a_check_or_a_change_that_declines_or_fails_stores_nothing(site: Site) {
    let (metastore, schema) = (&site.metastore, &site.schema);
    let mut entry = site.entry("orders");
    entry.parameters.insert(hive::LAST_CHANGE.into(), "1".into());
    site.create(&entry).await;
    metastore.check_may_alter(schema, "orders").await.unwrap();
    let to = site.location("new");
    metastore.alter(schema, "orders", &|entry| entry.point_at(&to, true).map(|()| false)).await.unwrap();
    let fail = |entry: &mut Entry| entry.point_at(&to, true).and(Err(ErrorClass::TableBusy.error("No.")));
    assert_eq!(metastore.alter(schema, "orders", &fail).await.unwrap_err().class(), ErrorClass::TableBusy);
    assert_eq!(metastore.table(schema, "orders").await.unwrap(), Some(entry));
}

/// The Hive Metastore of the tests has no client for S3.
async fn an_entry_can_name_a_store_that_the_service_cannot_open(site: Site) {
    for scheme in ["s3", "s3a"] {
        let (made, moved) = (format!("made_{scheme}"), format!("moved_{scheme}"));
        let root = Location::parse(&format!("{scheme}://first/t")).unwrap();
        site.create(&Entry::delta(&made, &root, "ann").unwrap()).await;
        site.create(&site.entry(&moved)).await;
        site.point_at(&moved, &root).await;
        for name in [&made, &moved] {
            assert_eq!(site.read(name).await.unwrap().root().unwrap(), root);
            site.point_at(name, &site.location(name)).await;
            assert_eq!(site.read(name).await, Some(site.entry(name)));
        }
    }
}

async fn no_call_deletes_or_moves_a_file_of_a_managed_table(site: Site) {
    for (name, is_moved) in [("dropped", false), ("moved", true)] {
        let mut entry = Entry { table_type: "MANAGED_TABLE".into(), ..site.entry(name) };
        entry.parameters.remove("EXTERNAL");
        let file = site.folder.path().join(name).join("rows");
        std::fs::create_dir(file.parent().unwrap()).unwrap();
        std::fs::write(&file, "1").unwrap();
        site.create(&entry).await;
        if is_moved {
            site.point_at(name, &site.location("new")).await;
        }
        site.metastore.drop_table(&site.schema, name).await.unwrap();
        assert_eq!((site.read(name).await, file.exists()), (None, true));
    }
}
