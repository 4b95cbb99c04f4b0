//! Catalogs, views, owners, grants and predictive optimization.

use futures::future::join_all;
use lakeshift_core::catalog::{
    Catalog, CatalogEntry, CredentialEntry, EVERYONE, LocationEntry, Move, Part, Privilege, Right,
    SchemaEntry, SchemaName, Securable, TableEntry, TableName, ViewEntry,
};
use lakeshift_core::error::ErrorClass;
use lakeshift_core::storage::{Credential, Location};

use super::moves::{DONE, conversion, enter, start};
use super::{RIVALS, Site, at, entry, name, publish, refusal, schema};

on_both_databases! {
    catalogs_read_back_each_with_a_default_schema,
    a_managed_table_goes_where_its_schema_or_else_its_catalog_says,
    a_catalog_that_holds_anything_is_dropped_only_with_cascade,
    views_read_back_and_keep_their_grants_when_replaced,
    one_of_many_rival_tables_and_views_gets_a_name,
    grants_are_inherited_ignore_case_and_can_be_revoked,
    grants_follow_a_table_and_not_its_name,
    no_table_is_made_around_an_external_location,
    an_owner_owns_all_that_is_below,
    an_excerpt_has_one_name_with_the_grants_above_it,
    an_overlap_is_found_whatever_the_order_of_punctuation,
    a_conversion_enables_optimization_unless_somebody_has_decided,
}

fn catalog_entry(name: &str, path: Option<&str>) -> CatalogEntry {
    let SchemaEntry { managed_location, comment, owner, created_at, .. } = schema(name, path);
    CatalogEntry { name: name.into(), managed_location, comment, owner, created_at }
}

fn view(name: TableName) -> ViewEntry {
    ViewEntry {
        time_zone: lakeshift_core::zone::Zone::parse("-03:30").unwrap(),
        id: uuid::Uuid::new_v4().to_string(),
        name,
        query: "SELECT '日本 \\ $1' FROM t".into(),
        context: SchemaName::new("other", "place"),
        columns: vec![("a\"".into(), Some("it's".into())), ("b".into(), None)],
        comment: None,
        owner: "o'wner".into(),
        created_at: 1 << 42,
    }
}

fn main_catalog() -> Securable {
    Securable::Catalog("main".into())
}

async fn may_select(catalog: &Catalog, who: &str, on: &Securable) -> bool {
    catalog.directory().await.unwrap().require(who, Right::Privilege(Privilege::Select), on).is_ok()
}

async fn let_everyone_in(catalog: &Catalog) {
    catalog.grant(&main_catalog(), EVERYONE, &[Privilege::UseCatalog, Privilege::UseSchema]).await.unwrap();
}

async fn catalogs_read_back_each_with_a_default_schema(site: Site) {
    let (catalog, placed) = (site.open().await, catalog_entry("dev", Some("dev data")));
    catalog.create_catalog(&placed).await.unwrap();
    publish(&catalog, "t", "t").await;
    for (entry, class) in [
        (catalog_entry("dev", None), ErrorClass::CatalogAlreadyExists),
        (catalog_entry("system", None), ErrorClass::InvalidArgument),
        (catalog_entry("a.b", None), ErrorClass::InvalidArgument),
        (catalog_entry("inside", Some("t/x")), ErrorClass::LocationOverlap),
    ] {
        assert_eq!(refusal(catalog.create_catalog(&entry).await), class);
    }
    let homeless = SchemaEntry { name: SchemaName::new("none", "s"), ..schema("s", None) };
    assert_eq!(refusal(catalog.create_schema(&homeless).await), ErrorClass::SchemaNotFound);

    let other = site.open().await;
    assert_eq!(other.directory().await.unwrap().catalogs, [placed, catalog_entry("main", None)]);
    let schemas: Vec<_> =
        other.directory().await.unwrap().schemas.iter().map(|schema| schema.name.to_string()).collect();
    assert_eq!(schemas, ["dev.default", "main.default"]);
}

async fn a_managed_table_goes_where_its_schema_or_else_its_catalog_says(site: Site) {
    let (catalog, own) = (site.open().await, SchemaName::new("dev", "own"));
    catalog.create_catalog(&catalog_entry("dev", Some("dev"))).await.unwrap();
    catalog.create_schema(&SchemaEntry { name: own.clone(), ..schema("own", Some("own")) }).await.unwrap();
    let directory = catalog.directory().await.unwrap();
    for (schema, root) in [
        (own, "own"),
        (SchemaName::new("dev", "default"), "dev"),
        (SchemaName::default(), "warehouse/managed"),
    ] {
        assert_eq!(catalog.new_managed_location(&schema.table("t")).await.unwrap().parent(), at(root));
        assert_eq!(*directory.managed_location(&Securable::Schema(schema)), at(root));
    }
}

async fn a_catalog_that_holds_anything_is_dropped_only_with_cascade(site: Site) {
    let (catalog, dev, inside) =
        (site.open().await, catalog_entry("dev", None), SchemaName::new("dev", "default"));
    catalog.create_catalog(&dev).await.unwrap();
    let (table, view) = (TableEntry { name: inside.table("t"), ..entry("t", "t") }, view(inside.table("v")));
    catalog.publish(&table, None).await.unwrap();
    catalog.put_view(&view).await.unwrap();
    for securable in Securable::from(&view).lineage() {
        catalog.grant(&securable, "ann", &[Privilege::All]).await.unwrap();
    }
    assert_eq!(refusal(catalog.drop_catalog("main", true, 10).await), ErrorClass::InvalidArgument);
    assert_eq!(refusal(catalog.drop_schema(&inside, false, 10).await), ErrorClass::NotEmpty);
    assert_eq!(refusal(catalog.drop_catalog("dev", false, 10).await), ErrorClass::NotEmpty);
    assert_eq!(catalog.directory().await.unwrap().catalogs.len(), 2, "a refused drop is undone whole");

    catalog.drop_catalog("dev", true, 10).await.unwrap();
    assert_eq!(refusal(catalog.drop_catalog("dev", true, 10).await), ErrorClass::SchemaNotFound);
    let gone = Securable::Schema(inside);
    assert_eq!(refusal(catalog.grant(&gone, "ann", &[Privilege::All]).await), ErrorClass::SchemaNotFound);
    assert_eq!(refusal(catalog.undrop_table(&table).await), ErrorClass::SchemaNotFound);

    catalog.create_catalog(&dev).await.unwrap();
    catalog.undrop_table(&table).await.unwrap();
    let directory = catalog.directory().await.unwrap();
    assert_eq!(
        (&directory.tables, &directory.views, &directory.grants),
        (&vec![table], &Vec::new(), &Vec::new())
    );
}

async fn views_read_back_and_keep_their_grants_when_replaced(site: Site) {
    let (catalog, first) = (site.open().await, view(name("v")));
    let_everyone_in(&catalog).await;
    catalog.put_view(&first).await.unwrap();
    catalog.grant(&(&first).into(), "ann", &[Privilege::Select]).await.unwrap();
    assert_eq!(site.open().await.view(&name("V")).await.unwrap().as_ref(), Some(&first));

    let second = ViewEntry { columns: Vec::new(), comment: Some("new".into()), ..first };
    catalog.put_view(&second).await.unwrap();
    let taken = ViewEntry { name: publish(&catalog, "t", "t").await.name, ..second.clone() };
    assert_eq!(refusal(catalog.put_view(&taken).await), ErrorClass::TableAlreadyExists);
    assert_eq!(catalog.view(&second.name).await.unwrap().as_ref(), Some(&second));
    assert!(may_select(&catalog, "ann", &(&second).into()).await);

    catalog.drop_view(&second).await.unwrap();
    assert_eq!(catalog.view(&second.name).await.unwrap(), None);
    assert!(!may_select(&catalog, "ann", &(&second).into()).await);
}

async fn one_of_many_rival_tables_and_views_gets_a_name(site: Site) {
    let rivals = site.open_rivals().await;
    let take = async |(index, rival): (usize, &Catalog)| match index % 2 {
        0 => rival.put_view(&view(name("t"))).await,
        _ => rival.publish(&entry("t", &format!("t{index}")), None).await,
    };
    let results = join_all(rivals.iter().enumerate().map(take)).await;
    let refusals: Vec<_> = results.into_iter().filter(Result::is_err).map(refusal).collect();
    assert_eq!(refusals, [ErrorClass::TableAlreadyExists; RIVALS - 1]);
}

async fn grants_are_inherited_ignore_case_and_can_be_revoked(site: Site) {
    let catalog = site.open().await;
    let table = Securable::from(&publish(&catalog, "t", "t").await);
    catalog.grant(&table, "ann", &[Privilege::Select]).await.unwrap();
    assert!(!may_select(&catalog, "ann", &table).await, "she may not use the catalog");
    let_everyone_in(&catalog).await;
    for level in table.lineage() {
        catalog
            .grant(&level, "ÉVA", &[Privilege::Select, Privilege::Modify, Privilege::Select])
            .await
            .unwrap();
        assert!(may_select(&catalog, "Éva", &table).await, "{level}");
        catalog.revoke(&level, "éva", &[Privilege::Modify]).await.unwrap();
        assert!(may_select(&catalog, "éva", &table).await, "{level}");
        catalog.revoke(&level, "Éva", &[Privilege::All]).await.unwrap();
        assert!(!may_select(&catalog, "éva", &table).await, "{level}");
    }
    assert!(may_select(&catalog, "ann", &table).await);
}

async fn grants_follow_a_table_and_not_its_name(site: Site) {
    let catalog = site.open().await;
    let_everyone_in(&catalog).await;
    let (table, moved) = start(&catalog).await;
    catalog.grant(&(&table).into(), "ann", &[Privilege::Select]).await.unwrap();
    enter(&catalog, &moved, DONE).await.unwrap();
    catalog.rename(&table, &name("u")).await.unwrap();
    catalog.drop_table(&table, 10).await.unwrap();
    catalog.undrop_table(&catalog.last_dropped(&name("u")).await.unwrap().unwrap().0).await.unwrap();
    publish(&catalog, "t", "new").await;
    let directory = catalog.directory().await.unwrap();
    for (table, allowed) in [("u", true), ("t", false)] {
        assert_eq!(
            may_select(&catalog, "ann", &directory.find(&name(table)).unwrap()).await,
            allowed,
            "{table}"
        );
    }
}

async fn an_owner_owns_all_that_is_below(site: Site) {
    let (catalog, view) = (site.open().await, view(name("v")));
    catalog.put_view(&view).await.unwrap();
    let (view, table) = (Securable::from(&view), Securable::from(&publish(&catalog, "t", "t").await));
    let levels = [main_catalog(), Securable::Schema(SchemaName::default()), table.clone(), view];
    let owners = ["cat", "sam", "tom", "vic"];
    for (level, owner) in levels.iter().zip(owners) {
        catalog.set_owner(level, owner).await.unwrap();
    }
    let other = Catalog::open(site.address.clone(), None, "latecomer", 2).await.unwrap();
    let directory = other.directory().await.unwrap();
    assert_eq!(levels.each_ref().map(|level| directory.owner(level).unwrap()), owners);
    let owns = ["owner", "CAT", "sam", "tom", "vic", "latecomer"].map(|who| directory.owns(who, &table));
    assert_eq!(owns, [true, true, true, true, false, false]);
}

async fn a_conversion_enables_optimization_unless_somebody_has_decided(site: Site) {
    let catalog = site.open().await;
    let (table, moved) = start(&catalog).await;
    let setting = async |table: &TableEntry| catalog.directory().await.unwrap().optimization(&table.into());
    assert_eq!(setting(&table).await, None);
    enter(&catalog, &moved, DONE).await.unwrap();
    assert_eq!(setting(&table).await, Some((true, (&table).into())));

    catalog.set_optimization(&main_catalog(), Some(false)).await.unwrap();
    let other = publish(&catalog, "u", "u").await;
    let moved = Move { destination: at("warehouse/managed/u"), ..conversion(&other) };
    assert!(catalog.start_move(&moved, None).await.unwrap());
    enter(&catalog, &moved, DONE).await.unwrap();
    assert_eq!(setting(&other).await, Some((false, main_catalog())));
    catalog.set_optimization(&(&table).into(), None).await.unwrap();
    assert_eq!(setting(&table).await, Some((false, main_catalog())));
}

async fn no_table_is_made_around_an_external_location(site: Site) {
    let (catalog, owner) = (site.open().await, "root".to_owned());
    let (name, credential) = ("keys".to_owned(), Credential::default());
    let keys = CredentialEntry { name, credential, comment: None, owner: owner.clone(), created_at: 1 };
    catalog.create_credential(&keys).await.unwrap();
    let [around, url] = ["s3://lake/t", "s3://lake/t/private"].map(|url| Location::parse(url).unwrap());
    let inner = LocationEntry {
        name: "inner".into(),
        url,
        credential: keys.name,
        comment: None,
        owner,
        created_at: 1,
    };
    catalog.create_location(&inner).await.unwrap();
    assert_eq!(refusal(catalog.classify(&around).await), ErrorClass::LocationOverlap);
    assert!(catalog.classify(&inner.url).await.is_ok());
}

async fn an_excerpt_has_one_name_with_the_grants_above_it(site: Site) {
    let catalog = site.open().await;
    let_everyone_in(&catalog).await;
    let (table, other) = (publish(&catalog, "t", "t").await, publish(&catalog, "other", "other").await);
    catalog.grant(&(&other).into(), "bob", &[Privilege::Select]).await.unwrap();
    for level in Securable::from(&table).lineage() {
        catalog.grant(&level, "ann", &[Privilege::Select]).await.unwrap();
        for (part, tables) in [(Part::Table(name("t")), 1), (Part::Members(SchemaName::default()), 2)] {
            let excerpt = catalog.excerpt(&part).await.unwrap();
            assert_eq!(excerpt.tables.len(), tables);
            assert_eq!(
                ["ann", "bob"].map(|who| excerpt.shows(who, &(&table).into())),
                [true, false],
                "{level}"
            );
        }
        catalog.revoke(&level, "ann", &[Privilege::All]).await.unwrap();
    }
}

async fn an_overlap_is_found_whatever_the_order_of_punctuation(site: Site) {
    let catalog = site.open().await;
    for (index, path) in ["a/b/~é", "a/b-", "a/b0", "a/B", "x y/_z"].into_iter().enumerate() {
        publish(&catalog, &format!("t{index}"), path).await;
    }
    for path in ["a", "a/b", "a/b/~é", "a/b/~é/c/d", "x y", ""] {
        assert_eq!(refusal(catalog.classify(&at(path)).await), ErrorClass::LocationOverlap, "{path}");
    }
    for path in ["a/b/~", "a/b.", "ab", "x"] {
        catalog.classify(&at(path)).await.unwrap();
    }
}
