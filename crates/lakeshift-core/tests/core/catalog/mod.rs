//! The contract of [`Catalog`], checked on SQLite and on PostgreSQL.
//!
//! To add a case, write an `async fn name(site: Site)` and list it in `on_both_databases!`. Each gets a new database.

use futures::future::join_all;
use lakeshift_core::catalog::{Address, Catalog, SchemaEntry, SchemaName, TableEntry, TableKind, TableName};
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::storage::Location;

use crate::test_servers;

macro_rules! on_both_databases {
    ($($case:ident,)*) => {$(
        mod $case {
            #[tokio::test]
            async fn sqlite() {
                super::$case(super::Site::sqlite()).await;
            }

            #[tokio::test]
            async fn postgres() {
                if let Some(site) = super::Site::postgres().await {
                    super::$case(site).await;
                }
            }
        }
    )*};
}

mod cleanups;
mod connections;
mod holds;
mod moves;
mod nearby;
mod securables;
mod tokens;

on_both_databases! {
    schemas_read_back_as_they_were_made,
    tables_read_back_in_the_order_of_their_names,
    a_table_needs_a_valid_free_name_in_a_schema,
    one_of_many_rivals_gets_a_name_or_a_location,
    no_two_locations_overlap,
    a_rerun_finds_its_reservation_until_the_table_is_published,
}

const RIVALS: usize = 6;

/// An empty database. A catalog never touches the locations that it records, so none of them exists.
struct Site {
    address: Address,
    _folder: Option<tempfile::TempDir>,
}

impl Site {
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = Location::from_path(&folder.path().join("a b%20é?.db")).unwrap();
        Self { address: Address::Sqlite(file), _folder: Some(folder) }
    }

    async fn postgres() -> Option<Self> {
        Some(Self { address: Address::parse(&test_servers::postgres().await?).unwrap(), _folder: None })
    }

    async fn try_open(&self, root: Option<Location>) -> Result<Catalog> {
        Catalog::open(self.address.clone(), root, "owner", 1).await
    }

    /// Each has its own connections, as another process would.
    async fn open(&self) -> Catalog {
        self.try_open(Some(at("warehouse"))).await.unwrap()
    }

    async fn open_rivals(&self) -> Vec<Catalog> {
        join_all((0..RIVALS).map(|_| self.open())).await
    }
}

fn at(path: &str) -> Location {
    Location::parse(&format!("memory://lake/{path}")).unwrap()
}

fn name(table: &str) -> TableName {
    SchemaName::default().table(table)
}

fn entry(table: &str, path: &str) -> TableEntry {
    TableEntry {
        id: uuid::Uuid::new_v4().to_string(),
        name: name(table),
        kind: TableKind::External,
        location: at(path),
        owner: "o'wner".into(),
        created_at: 1 << 42,
    }
}

fn schema(name: &str, path: Option<&str>) -> SchemaEntry {
    SchemaEntry {
        name: SchemaName::new("main", name),
        managed_location: path.map(at),
        comment: path.map(|_| "it's 日本 \\ $1".into()),
        owner: "owner".into(),
        created_at: 1,
    }
}

async fn publish(catalog: &Catalog, table: &str, path: &str) -> TableEntry {
    let entry = entry(table, path);
    catalog.publish(&entry, None).await.unwrap();
    entry
}

fn refusal<T: std::fmt::Debug>(result: Result<T>) -> ErrorClass {
    result.unwrap_err().class()
}

async fn schemas_read_back_as_they_were_made(site: Site) {
    let catalog = site.open().await;
    let (plain, placed) = (schema("plain", None), schema("Sales", Some("sales data")));
    for schema in [&placed, &plain] {
        catalog.create_schema(schema).await.unwrap();
    }
    assert_eq!(refusal(catalog.create_schema(&schema("SALES", None)).await), ErrorClass::SchemaAlreadyExists);
    assert_eq!(refusal(catalog.create_schema(&schema("delta", None)).await), ErrorClass::InvalidArgument);
    assert_eq!(refusal(catalog.schema(&SchemaName::new("main", "none")).await), ErrorClass::SchemaNotFound);

    let home = catalog.new_managed_location(&placed.name.table("t")).await.unwrap();
    assert_eq!(home.parent(), at("sales data"));
    assert_eq!(
        site.open().await.directory().await.unwrap().schemas,
        [schema("default", None), plain, placed]
    );
}

async fn tables_read_back_in_the_order_of_their_names(site: Site) {
    let catalog = site.open().await;
    let mut entries = Vec::new();
    // The first two lie inside the warehouse, and so are stored as relative paths.
    for (table, path) in [("Été", "warehouse/a%20b é"), ("b", "warehouse/x:y"), ("a'%_", "c+d"), ("_z", "e")]
    {
        entries.insert(0, publish(&catalog, table, path).await);
    }
    let other = site.open().await;
    assert_eq!(other.tables().await.unwrap(), entries);
    assert_eq!(other.table(&name("ÉTÉ")).await.unwrap().as_ref(), entries.last());
    assert_eq!(other.table_by_id(&entries[0].id).await.unwrap().as_ref(), entries.first());
    assert_eq!(other.table(&name("%")).await.unwrap(), None);
}

async fn a_table_needs_a_valid_free_name_in_a_schema(site: Site) {
    let catalog = site.open().await;
    let first = publish(&catalog, "t", "t").await;
    let homeless = TableEntry { name: SchemaName::new("main", "none").table("u"), ..entry("u", "u") };
    for (entry, class) in [
        (entry("T", "u"), ErrorClass::TableAlreadyExists),
        (entry("a.b", "u"), ErrorClass::InvalidArgument),
        (entry("a\0", "u"), ErrorClass::InvalidArgument),
        (entry(&"x".repeat(256), "u"), ErrorClass::InvalidArgument),
        (homeless, ErrorClass::SchemaNotFound),
    ] {
        assert_eq!(refusal(catalog.publish(&entry, None).await), class);
    }
    assert_eq!(catalog.tables().await.unwrap(), [first]);
}

async fn one_of_many_rivals_gets_a_name_or_a_location(site: Site) {
    let rivals = site.open_rivals().await;
    let same_name = |rival: usize| entry("t", &format!("t{rival}"));
    let nested = |rival: usize| entry(&format!("u{rival}"), &"u/".repeat(rival + 1));
    let races: [(&dyn Fn(usize) -> TableEntry, _); 2] =
        [(&same_name, ErrorClass::TableAlreadyExists), (&nested, ErrorClass::LocationOverlap)];
    for (entry, class) in races {
        let tries = rivals.iter().zip((0..).map(entry));
        let results =
            join_all(tries.map(|(rival, entry)| async move { rival.publish(&entry, None).await })).await;
        let refusals: Vec<_> = results.into_iter().filter(Result::is_err).map(refusal).collect();
        assert_eq!(refusals, [class; RIVALS - 1]);
    }
    assert_eq!(rivals[0].tables().await.unwrap().len(), 2);
}

async fn no_two_locations_overlap(site: Site) {
    let catalog = site.open().await;
    publish(&catalog, "t", "data/t").await;
    catalog.create_schema(&schema("sales", Some("teams/sales"))).await.unwrap();
    for path in ["data", "data/t", "data/t/p=1"] {
        assert_eq!(refusal(catalog.publish(&entry("u", path), None).await), ErrorClass::LocationOverlap);
        let holds_it = catalog.create_schema(&schema("s", Some(path))).await;
        assert_eq!(holds_it.is_ok(), path == "data", "{path}");
        _ = catalog.drop_schema(&SchemaName::new("main", "s"), false, 1).await;
    }
    for path in ["data/t/p=1", "teams", "teams/sales", "warehouse"] {
        assert_eq!(refusal(catalog.classify(&at(path)).await), ErrorClass::LocationOverlap, "{path}");
    }
    assert_eq!(catalog.classify(&at("data/t2")).await.unwrap(), TableKind::External);
    for schema in ["sales", "default"] {
        let ours = catalog.new_managed_location(&SchemaName::new("main", schema).table("a-b")).await.unwrap();
        assert_eq!(catalog.classify(&ours).await.unwrap(), TableKind::Managed);
        for theirs in [ours.parent().child("x"), at("elsewhere").child(ours.name())] {
            assert_eq!(catalog.classify(&theirs).await.unwrap(), TableKind::External, "{theirs}");
        }
    }
}

async fn a_rerun_finds_its_reservation_until_the_table_is_published(site: Site) {
    let (rivals, table) = (site.open_rivals().await, name("t"));
    let tries = join_all(rivals.iter().map(|rival| rival.reserve(&table, "source", None, 1))).await;
    let reserved = tries[0].clone().unwrap();
    assert!(tries.into_iter().all(|other| other.unwrap().id == reserved.id));
    assert_eq!(reserved.location.parent(), at("warehouse/managed"));

    let catalog = &rivals[0];
    assert_ne!(catalog.reserve(&table, "other source", None, 2).await.unwrap().location, reserved.location);
    let external = catalog.reserve(&table, "source", Some(&at("x")), 2).await.unwrap();
    assert_eq!(external.location, at("x"));
    let again = catalog.reserve(&table, "source", Some(&at("x")), 3).await.unwrap();
    assert_eq!((&again.id, again.is_resumed, external.is_resumed), (&external.id, true, false));
    assert_ne!(catalog.reserve(&table, "source", Some(&at("y")), 3).await.unwrap().id, external.id);
    assert_eq!(catalog.table(&table).await.unwrap(), None);

    catalog
        .publish(&TableEntry { location: reserved.location.clone(), ..entry("t", "") }, None)
        .await
        .unwrap();
    assert_ne!(catalog.reserve(&table, "source", None, 4).await.unwrap().location, reserved.location);
}
