//! The habits of the real services, as their docs give them, on a mock.

use std::time::Duration;

use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use lakeshift_core::copy::{CopyPlan, Fault, Inventory, Job, OnFault};
use lakeshift_core::error::{ErrorClass, Result};
use lakeshift_core::storage::Location;
use tokio::time::Instant;

use super::{Site, noise};
use crate::mock_store::{MockStore, Object, Request, refusal};

const CLOUDS: [&str; 3] = ["s3", "gs", "az"];

impl Site {
    fn mock(&self) -> &MockStore {
        self.mock.as_ref().unwrap()
    }

    /// Stores an object in the first bucket, past the client.
    fn plant(&self, name: &str, object: Object) {
        self.mock().objects(|objects| objects.put(&format!("{}/{name}", path(&self.first)), object));
    }

    /// Stores so many files, each with its number as its name and its content.
    fn plant_many(&self, count: usize) -> Vec<String> {
        let names = Vec::from_iter((0..count).map(|number| format!("{number:03}")));
        names.iter().for_each(|name| self.plant(name, Object::new(name.clone())));
        names
    }

    /// Copies what [`Self::plant_many`] has stored, and checks the copies.
    async fn copy_many(&self, names: &[String], to: &Location) -> Result<()> {
        let files = Vec::from_iter(names.iter().map(|name| (name.as_str(), name.len())));
        self.copy(&self.first, to, &files, OnFault::Fail).await?;
        for name in names {
            let copy = self.mock().objects(|objects| objects.get(&path(&to.child(name))).bytes.clone());
            assert_eq!(copy, name.as_bytes());
        }
        Ok(())
    }
}

fn path(file: &Location) -> String {
    file.to_string().split_once("://").unwrap().1.to_owned()
}

/// A paused clock jumps to its next timer while a request is on its way. This keeps each jump short.
fn let_time_tick() {
    tokio::spawn(async {
        loop {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
}

fn is_copy(request: &Request) -> bool {
    request.copy_source().is_some()
}

#[tokio::test(start_paused = true)]
async fn a_copy_outlasts_minutes_of_throttling_and_sends_less_at_once_meanwhile() {
    let_time_tick();
    for (scheme, status, code) in [
        ("s3", 503, "SlowDown"),
        ("s3", 200, "SlowDown"),
        ("gs", 429, "TooManyRequests"),
        ("az", 503, "ServerBusy"),
    ] {
        let (site, calm_at) = (Site::mocked(scheme, &[]), Instant::now() + Duration::from_secs(200));
        let names = site.plant_many(60);
        site.mock().set_latency(Duration::from_millis(200));
        site.mock().intercept(move |request| {
            (request.method == "PUT" && Instant::now() < calm_at).then(|| refusal(status, code))
        });
        site.copy_many(&names, &site.first.child("copy")).await.unwrap();

        let copies = site.mock().take_requests().into_iter().filter(is_copy);
        let at_once = Vec::from_iter(copies.map(|request| request.at_once));
        let (start, middle) = (&at_once[..60], &at_once[at_once.len() / 3..at_once.len() * 2 / 3]);
        assert!(start.iter().max() >= Some(&16) && middle.iter().max() <= Some(&2), "{scheme}: {at_once:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_never_stops_throttling_is_given_up_after_minutes() {
    let_time_tick();
    let (site, began) = (Site::mocked("s3", &[]), Instant::now());
    let names = site.plant_many(3);
    site.mock().intercept(|request| (request.method == "PUT").then(|| refusal(503, "SlowDown")));
    let error = site.copy_many(&names, &site.second).await.unwrap_err();
    assert!(error.message().contains("too busy") && error.is_retryable(), "{error}");
    assert!((300..1200).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
}

#[tokio::test]
async fn what_cannot_succeed_is_sent_once() {
    for (status, code) in [
        (400, "InvalidRequest"),
        (403, "AccessDenied"),
        (405, "MethodNotAllowed"),
        (501, "NotImplemented"),
        (507, "XMinioStorageFull"),
    ] {
        let site = Site::mocked("s3", &[]);
        let names = site.plant_many(1);
        site.mock().intercept(move |request| (request.method == "PUT").then(|| refusal(status, code)));
        let error = site.copy_many(&names, &site.second).await.unwrap_err();
        assert!(error.message().contains(code) && !error.is_retryable(), "{error}");
        let puts = site.mock().take_requests().into_iter().filter(|request| request.method == "PUT");
        assert_eq!(Vec::from_iter(puts.map(|request| is_copy(&request))), [true, false], "{code}");
    }
}

#[tokio::test]
async fn a_copy_that_the_server_refuses_within_a_bucket_is_streamed_and_not_asked_for_each_time() {
    let encrypted = [("AWS_SERVER_SIDE_ENCRYPTION", "AES256")];
    for (scheme, more) in [("s3", &[][..]), ("s3", &encrypted), ("gs", &[]), ("az", &[])] {
        let site = Site::mocked(scheme, more);
        let names = site.plant_many(300);
        site.mock().intercept(|request| is_copy(request).then(|| refusal(403, "AccessDenied")));
        site.copy_many(&names, &site.first.child("copy")).await.unwrap();
        let asked = site.mock().take_requests().into_iter().filter(is_copy).count();
        assert!((1..200).contains(&asked), "{scheme}: {asked}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_google_does_not_finish_in_time_is_streamed() {
    let_time_tick();
    let site = Site::mocked("gs", &[]);
    let names = site.plant_many(1);
    site.mock().stall(is_copy);
    site.copy_many(&names, &site.first.child("copy")).await.unwrap();
    assert_eq!(site.mock().take_requests().into_iter().filter(is_copy).count(), 1);
}

#[tokio::test]
async fn an_archived_object_is_named_as_that_by_a_copy_and_by_a_look_ahead() {
    // The sizes of many files come from a listing.
    for (scheme, count) in [("s3", 2), ("s3", 40), ("az", 2), ("az", 40)] {
        let site = Site::mocked(scheme, &[]);
        let (names, cold, to) = (site.plant_many(count), site.first.child("001"), site.first.child("copy"));
        site.mock().objects(|objects| objects.get(&path(&cold)).is_archived = true);

        let mut plan = CopyPlan::default();
        for name in &names {
            plan.add(
                &Job { from: site.first.child(name), to: to.child(name), size: Some(3) },
                &Inventory::default(),
            )
            .unwrap();
        }
        assert_eq!(plan.inspect(&site.storage).await.unwrap().faults, [Fault::Archived(cold.clone())]);
        let error = site.copy_many(&names, &to).await.unwrap_err();
        assert_eq!(error.class(), ErrorClass::FileArchived);
        assert!(error.message().contains(&format!("{cold} is archived")) && !error.is_retryable(), "{error}");
    }
}

#[tokio::test]
async fn a_listing_passes_over_markers_and_keys_that_are_no_paths() {
    for scheme in CLOUDS {
        let site = Site::mocked(scheme, &[]);
        // Enough of them to fill a page.
        for number in 0..10 {
            site.plant(&format!("p={number}/"), Object::new(""));
            site.plant(&format!("p={number}//stray"), Object::new("x"));
        }
        ["a", "p=3/a&b", "z"].into_iter().for_each(|name| site.plant(name, Object::new("x")));
        ["", "../up", "bell\u{7}"].into_iter().for_each(|name| site.plant(name, Object::new("")));
        assert_eq!(site.names(&site.first, "").await, ["a", "p=3/a&b", "z"], "{scheme}");
    }
}

#[tokio::test]
async fn a_requester_who_pays_says_so_in_every_request_and_signs_that() {
    let site = Site::mocked("s3", &[("AWS_REQUEST_PAYER", "true")]);
    let names = site.plant_many(2);
    site.mock().intercept(|request| {
        let pays = request.header("x-amz-request-payer") == "requester"
            && request.header("authorization").contains("x-amz-request-payer");
        (!pays).then(|| refusal(403, "AccessDenied"))
    });
    site.copy_many(&names, &site.second).await.unwrap();
    assert!(site.mock().take_requests().iter().filter(|request| request.method == "PUT").all(is_copy));
    site.storage.delete_folder(&site.second).await.unwrap();
    assert_eq!(site.mock().keys("second"), [""; 0]);
}

#[tokio::test]
async fn each_buckets_region_is_learnt_from_the_first_reply() {
    let site = Site::mocked("s3", &[("AWS_REGION", "us-west-1")]);
    let names = site.plant_many(2);
    let region =
        |request: &Request| if request.path.starts_with("first") { "eu-north-1" } else { "ap-south-1" };
    let is_astray = move |request: &Request| {
        !request.header("authorization").contains(&format!("/{}/s3/", region(request)))
    };
    site.mock().intercept(move |request| {
        is_astray(request).then(|| {
            ([("x-amz-bucket-region", region(request))], refusal(301, "PermanentRedirect")).into_response()
        })
    });
    assert_eq!(site.names(&site.first, "").await, names);
    site.copy_many(&names, &site.second).await.unwrap();
    assert_eq!(site.mock().take_requests().into_iter().filter(is_astray).count(), 2);
}

#[tokio::test]
async fn onelake_is_listed_without_an_offset() {
    let site = Site::mocked("az", &[("AZURE_USE_FABRIC_ENDPOINT", "true")]);
    site.plant_many(4);
    let nothing = "<EnumerationResults><Blobs></Blobs></EnumerationResults>";
    site.mock()
        .intercept(move |request| request.query.contains_key("startFrom").then(|| nothing.into_response()));
    assert_eq!(site.names(&site.first, "001").await, ["002", "003"]);
}

#[tokio::test]
async fn a_deleted_folder_leaves_no_empty_folders_on_adls() {
    let site = Site::mocked("az", &[]);
    site.mock().objects(|objects| objects.has_real_folders = true);
    for name in ["t/_delta_log/0.json", "t/p=1/q=2/a", "u/a"] {
        site.put(&site.first.child(name), "x").await;
    }
    site.storage.delete_folder(&site.first.child("t")).await.unwrap();
    assert_eq!(site.mock().keys(&path(&site.first)), ["u", "u/a"]);
}

/// An object with each kind of checksum that a store gives. Python's `zlib` and `hashlib` computed the digests, and the
/// other CRCs are the check values in their specifications.
fn objects_with_checksums() -> Vec<(&'static str, Object)> {
    let with = |name, prefix: &str, digits: &str| {
        let value = format!("{prefix}{}", BASE64.encode(hex::decode(digits).unwrap()));
        let mut object = Object::new("123456789");
        (object.tag, object.headers) = ("opaque".into(), vec![(name, value)]);
        object
    };
    let large = noise(9 << 20);
    vec![
        ("s3", with("x-amz-checksum-crc32", "", "cbf43926")),
        ("s3", with("x-amz-checksum-crc32c", "", "e3069283")),
        ("s3", with("x-amz-checksum-crc64nvme", "", "ae8b14860a799888")),
        ("s3", with("x-amz-checksum-sha1", "", "f7c3bc1d808e04732adf679965ccc34ca7ae3441")),
        (
            "s3",
            with(
                "x-amz-checksum-sha256",
                "",
                "15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
            ),
        ),
        ("s3", Object::new("123456789")),
        ("s3", Object::of_parts(&[&large[..5 << 20], &large[5 << 20..8 << 20], &large[8 << 20..]])),
        ("gs", with("x-goog-hash", "crc32c=", "e3069283")),
        ("gs", with("x-goog-hash", "md5=", "25f9e794323b453885f5181f1b624d0b")),
        ("az", Object::new("123456789")),
    ]
}

#[tokio::test]
async fn a_download_with_a_flipped_bit_is_tried_again_and_never_published() {
    for (scheme, mut object) in objects_with_checksums() {
        let (site, case) =
            (Site::mocked(scheme, &[]), format!("{scheme} {} {:?}", object.tag, object.headers));
        let files = [("a", object.bytes.len())];
        object.bad_downloads = 4;
        site.plant("a", object.clone());
        let error = site.copy(&site.first, &site.local, &files, OnFault::Fail).await.unwrap_err();
        assert!(error.message().contains("do not have the checksum"), "{case}: {error}");
        assert_eq!(site.names(&site.local, "").await, [""; 0], "{case}");
        site.copy(&site.first, &site.local, &files, OnFault::Fail).await.expect(&case);
        assert!(site.read(&site.local.child("a")).await.unwrap() == object.bytes, "{case}");
    }
}

#[tokio::test]
async fn an_upload_of_a_damaged_download_is_never_completed() {
    for (size, ignores_md5) in [(9, false), (17 << 20, false), (1 << 20, false), (1 << 20, true)] {
        let (site, mut object) = (Site::mocked("s3", &[]), Object::new(noise(size)));
        site.mock().objects(|objects| objects.ignores_md5 = ignores_md5);
        object.bad_downloads = u32::MAX;
        site.plant("a", object);
        site.mock().intercept(|request| is_copy(request).then(|| refusal(403, "AccessDenied")));
        let error = site.copy(&site.first, &site.second, &[("a", size)], OnFault::Fail).await.unwrap_err();
        assert!(error.message().contains("do not have the checksum"), "{size}: {error}");
        assert_eq!(site.mock().keys("second"), [""; 0]);
        let sends_file =
            |request: &Request| request.headers.contains_key("content-md5") && request.body.len() == size;
        assert_eq!(
            site.mock().take_requests().iter().any(sends_file),
            size >= 1 << 20 && !ignores_md5,
            "{size}"
        );
    }
}

#[tokio::test]
async fn a_streamed_copy_has_the_server_check_the_sources_md5_or_else_is_signed() {
    for (status, code) in [(200, ""), (403, "AccessDenied"), (500, "InternalError")] {
        let (site, object) =
            (Site::mocked("s3", &[("AWS_SERVER_SIDE_ENCRYPTION", "AES256")]), Object::new(noise(1 << 20)));
        site.plant("a", object.clone());
        let is_unsigned = |request: &Request| {
            request.body.len() > 1 && request.header("x-amz-content-sha256") == "UNSIGNED-PAYLOAD"
        };
        site.mock()
            .intercept(move |request| (status != 200 && is_unsigned(request)).then(|| refusal(status, code)));
        site.copy(&site.first, &site.second, &[("a", 1 << 20)], OnFault::Fail).await.unwrap();
        let mut puts = site.mock().take_requests();
        puts.retain(|request| request.method == "PUT" && request.body == object.bytes);
        let expected = if status == 200 { &[true][..] } else { &[true, false] };
        assert_eq!(Vec::from_iter(puts.iter().map(is_unsigned)), expected, "{status}");
        assert_eq!(puts[0].header("content-md5"), BASE64.encode(hex::decode(&object.tag).unwrap()));
        assert!(puts[0].header("authorization").contains("content-md5"));
        assert!(puts.iter().all(|put| put.header("x-amz-server-side-encryption") == "AES256"));
        assert!(site.read(&site.second.child("a")).await.unwrap() == object.bytes);
    }
}

#[tokio::test]
async fn a_tag_that_is_no_checksum_stops_no_copy() {
    let (by_kms, off) = (
        ("x-amz-server-side-encryption", "aws:kms".to_owned()),
        [("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_required")],
    );
    for (headers, more) in [(vec![by_kms], &[][..]), (Vec::new(), &off)] {
        let (site, mut object) = (Site::mocked("s3", more), Object::new("content"));
        (object.tag, object.headers) = ("0".repeat(32), headers);
        site.plant("a", object);
        site.copy(&site.first, &site.local, &[("a", 7)], OnFault::Fail).await.unwrap();
        assert_eq!(site.read(&site.local.child("a")).await.unwrap(), b"content");
    }
}
