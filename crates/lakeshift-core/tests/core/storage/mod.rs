//! The contract of [`Storage`], checked on every back end.
//!
//! To add a case, write an `async fn name(site: Site)` and list it in `on_every_store!`.

use std::io::Write;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::try_join_all;
use lakeshift_core::error::ErrorClass;
use lakeshift_core::storage::stores::Stores;
use lakeshift_core::storage::{Location, Spool, Storage};
use object_store::memory::InMemory;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::mock_store::MockStore;
use crate::test_servers::{self, Settings};

macro_rules! on_every_store {
    ($($case:ident,)*) => {$(
        mod $case {
            on_every_store!(@ $case: disk, memory, minio, azurite, google_mock);
        }
    )*};
    (@ $case:ident: $($store:ident),*) => {$(
        #[tokio::test]
        async fn $store() {
            if let Some(site) = super::Site::$store() {
                super::$case(site).await;
            }
        }
    )*};
}

mod copies;
mod faults;
mod services;

on_every_store! {
    a_file_reads_back_whole_and_in_ranges,
    a_missing_file_is_absent_and_not_an_error,
    one_of_many_rival_creates_wins,
    a_create_owns_a_name_only_if_it_holds_the_same_bytes,
    a_listing_starts_after_its_offset_and_stays_in_its_folder,
    odd_names_are_stored_and_listed_as_they_are,
    deletes_take_only_what_they_name,
    rivals_can_fill_and_delete_one_folder,
    markers_and_our_own_litter_do_not_fill_a_folder,
    the_probe_for_conditional_puts_passes_and_leaves_nothing,
}

const ODD_NAMES: [&str; 10] =
    ["a b", "a+b", "a%20b", "a%", "p=#1/a#b", "a?b", "x=a:b/é日本", "a'b\"c", "a&b<c>", "p=[1]{2}~*/^|`"];

/// Empty folders in two buckets of one store, and one on the local disk.
struct Site {
    storage: Storage,
    first: Location,
    second: Location,
    local: Location,
    mock: Option<MockStore>,
    _folder: tempfile::TempDir,
}

impl Site {
    fn new(scheme: &str, connect: impl Fn(&Storage, &Location)) -> Self {
        let (storage, folder) = (Storage::default(), tempfile::tempdir().unwrap());
        let root = Location::from_path(folder.path()).unwrap();
        let [first, second] = ["first", "second"].map(|bucket| match scheme {
            "file" => root.child(bucket),
            _ => Location::parse(&format!("{scheme}://{bucket}/{}", test_servers::unique_name())).unwrap(),
        });
        connect(&storage, &first);
        connect(&storage, &second);
        Self { storage, first, second, local: root.child("local"), mock: None, _folder: folder }
    }

    fn disk() -> Option<Self> {
        Some(Self::new("file", |_, _| {}))
    }

    fn memory() -> Option<Self> {
        Some(Self::new("memory", |storage, bucket| storage.register(bucket, Arc::new(InMemory::new()))))
    }

    fn minio() -> Option<Self> {
        Some(Self::served("s3", &test_servers::minio()?))
    }

    fn azurite() -> Option<Self> {
        Some(Self::served("az", &test_servers::azurite()?))
    }

    /// No emulator takes a conditional put through the API that the client uses.
    fn google_mock() -> Option<Self> {
        Some(Self::mocked("gs", &[]))
    }

    fn mocked(scheme: &str, more: &[(&'static str, &str)]) -> Self {
        let mock = MockStore::start();
        let mut settings = mock.settings(scheme);
        settings.extend(more.iter().map(|(name, value)| (*name, value.to_string())));
        Self { mock: Some(mock), ..Self::served(scheme, &settings) }
    }

    /// With clients of our own, set up from these variables and no others.
    fn served(scheme: &str, settings: &Settings) -> Self {
        let environment = settings.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        let storage = Storage::new(Stores::with_environment(environment), Vec::new());
        Self { storage, ..Self::new(scheme, |_, _| {}) }
    }

    async fn put(&self, file: &Location, content: impl AsRef<[u8]>) {
        self.storage.put(file, &spool(content)).await.unwrap();
    }

    async fn create(
        &self,
        file: &Location,
        content: impl AsRef<[u8]>,
    ) -> lakeshift_core::error::Result<bool> {
        self.storage.create(file, &spool(content), None).await
    }

    async fn read(&self, file: &Location) -> Option<Vec<u8>> {
        self.storage.read(file).await.unwrap().map(Vec::from)
    }

    async fn names(&self, folder: &Location, after: &str) -> Vec<String> {
        let names =
            self.storage.list(folder, after).map_ok(|file| file.location.below(folder).unwrap().into());
        let mut names: Vec<_> = names.try_collect().await.unwrap();
        names.sort();
        names
    }
}

fn spool(content: impl AsRef<[u8]>) -> Spool {
    let mut spool = Spool::default();
    spool.write_all(content.as_ref()).unwrap();
    spool
}

/// Bytes in which a part that is misplaced or repeated shows.
fn noise(size: usize) -> Vec<u8> {
    let mut block = vec![0; 65_537];
    StdRng::seed_from_u64(size as u64).fill_bytes(&mut block);
    let mut bytes = block.repeat(size.div_ceil(block.len()));
    bytes.truncate(size);
    bytes
}

async fn a_file_reads_back_whole_and_in_ranges(site: Site) {
    let (file, content) = (site.first.child("a/b"), noise(3 << 20));
    site.put(&file, "to be replaced").await;
    site.put(&file, &content).await;

    let info = site.storage.head(&file).await.unwrap().unwrap();
    assert_eq!((&info.location, info.size), (&file, 3 << 20));
    assert!(site.read(&file).await.unwrap() == content);
    assert!(site.storage.spool(&file).await.unwrap().unwrap().to_bytes().unwrap() == content);
    let ranges = site.storage.read_ranges(&file, &[5..9, 3_000_000..3_000_002]).await.unwrap();
    assert_eq!(ranges, [&content[5..9], &content[3_000_000..3_000_002]]);
}

async fn a_missing_file_is_absent_and_not_an_error(site: Site) {
    site.put(&site.first.child("folder/a"), "a").await;
    for absent in [site.first.child("none"), site.first.child("folder")] {
        assert!(site.storage.head(&absent).await.unwrap().is_none());
        assert!(site.storage.open(&absent).await.unwrap().is_none());
        assert_eq!(site.read(&absent).await, None);
    }
    let error = site.storage.read_ranges(&site.first.child("none"), &[0..1, 2..3]).await.unwrap_err();
    assert_eq!(error.class(), ErrorClass::FileNotFound);
    assert_eq!(site.names(&site.first.child("none"), "").await, [""; 0]);
}

async fn one_of_many_rival_creates_wins(site: Site) {
    for round in 0..10 {
        let file = site.first.child(&format!("_delta_log/{round}.json"));
        let won = try_join_all((0..12).map(|rival| site.create(&file, [rival; 2000]))).await.unwrap();
        let winners: Vec<_> = (0..12).filter(|rival| won[usize::from(*rival)]).collect();
        assert_eq!(winners.len(), 1, "{winners:?}");
        assert_eq!(site.read(&file).await.unwrap(), [winners[0]; 2000]);
    }
    assert_eq!(site.names(&site.first, "").await.len(), 10);
}

async fn a_create_owns_a_name_only_if_it_holds_the_same_bytes(site: Site) {
    // The larger one has spilled to a file, and is compared in several chunks.
    for size in [1, 9 << 20] {
        let (file, content) = (site.first.child(&size.to_string()), noise(size));
        let mut changed = content.clone();
        changed[size - 1] ^= 1;
        assert!(site.create(&file, &content).await.unwrap());
        assert!(site.create(&file, &content).await.unwrap());
        assert!(!site.create(&file, &changed).await.unwrap());
        assert!(!site.create(&file, &content[..size - 1]).await.unwrap());
        assert!(site.read(&file).await.unwrap() == content);
    }
}

async fn a_listing_starts_after_its_offset_and_stays_in_its_folder(site: Site) {
    for name in ["log/08.json", "log/09.crc", "log/09.json", "log/10.json", "log/_side/a", "log2/11.json"] {
        site.put(&site.first.child(name), name).await;
    }
    let log = site.first.child("log");
    assert_eq!(site.names(&log, "").await, ["08.json", "09.crc", "09.json", "10.json", "_side/a"]);
    assert_eq!(site.names(&log, "09").await, ["09.crc", "09.json", "10.json", "_side/a"]);
    assert_eq!(site.names(&log, "09.json").await, ["10.json", "_side/a"]);
    assert_eq!(site.names(&log, "z").await, [""; 0]);
}

async fn odd_names_are_stored_and_listed_as_they_are(site: Site) {
    let folder = site.first.child("my table+1");
    for name in ODD_NAMES {
        assert!(site.create(&folder.child(name), name).await.unwrap(), "{name}");
    }
    let mut expected = ODD_NAMES;
    expected.sort_unstable();
    assert_eq!(site.names(&folder, "").await, expected);
    for name in ODD_NAMES {
        assert_eq!(site.read(&folder.child(name)).await.unwrap(), name.as_bytes());
    }
    site.storage.delete(ODD_NAMES.map(|name| folder.child(name)).into()).await.unwrap();
    assert_eq!(site.names(&folder, "").await, [""; 0]);
}

async fn deletes_take_only_what_they_name(site: Site) {
    for name in ["t/a", "t/ab", "t/p=1/c", "t2/a"] {
        site.put(&site.first.child(name), name).await;
    }
    site.storage.delete(vec![site.first.child("t/gone"), site.first.child("t/a")]).await.unwrap();
    assert_eq!(site.names(&site.first, "").await, ["t/ab", "t/p=1/c", "t2/a"]);
    for _ in 0..2 {
        site.storage.delete_folder(&site.first.child("t")).await.unwrap();
        assert_eq!(site.names(&site.first, "").await, ["t2/a"]);
    }
}

async fn markers_and_our_own_litter_do_not_fill_a_folder(site: Site) {
    let folder = site.first.child("t");
    site.put(&site.first.child("t2/a"), "a").await;
    site.put(&folder.child(&format!("{}1", lakeshift_core::storage::local::TEMPORARY_PREFIX)), "a").await;
    if !folder.is_local() {
        site.put(&folder.child("p_$folder$"), "").await;
    }
    assert!(!site.storage.has_files(&folder).await.unwrap());
    site.put(&folder.child("deep/down/a"), "a").await;
    assert!(site.storage.has_files(&folder).await.unwrap());
}

async fn the_probe_for_conditional_puts_passes_and_leaves_nothing(site: Site) {
    assert!(site.storage.honours_create(&site.first).await.unwrap());
    assert_eq!(site.names(&site.first, "").await, [""; 0]);
}

async fn rivals_can_fill_and_delete_one_folder(site: Site) {
    let (site, folder) = (&site, &site.first.child("own"));
    let rival = |name: &'static str| async move {
        site.put(&folder.child("markers").child(name), "x").await;
        site.storage.delete_folder(folder).await.unwrap();
        site.storage.prune(&site.first).await.unwrap();
    };
    for _ in 0..if folder.is_local() { 100 } else { 3 } {
        futures::join!(rival("a"), rival("b"), rival("c"));
        assert!(!site.storage.has_files(folder).await.unwrap());
    }
}
