//! Stores that misbehave in the ways that real ones do.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use lakeshift_core::copy::{Job, Meter, Observer, OnFault, Progress, copy_missing};
use lakeshift_core::error::ErrorClass;
use lakeshift_core::storage::failure;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::{Site, noise};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    IgnoresConditions,
    LosesPutReplies,
    LosesPuts,
    DeniesPuts,
    /// A download fails after 1,000 bytes, as at a client's timeout.
    BreaksReads,
    /// A download ends a byte early, and without an error.
    ShortensReads,
    /// A copy is an empty object at first, as in Azure, and whole after this long.
    CopiesLate(Duration),
}

#[derive(Debug)]
struct Flawed {
    objects: Arc<InMemory>,
    flaw: Flaw,
    times_left: AtomicU32,
}

const ALWAYS: u32 = u32::MAX;

impl Site {
    /// Its first bucket holds the file `a`, and shows the flaw so many times.
    async fn flawed(flaw: Flaw, times: u32) -> Self {
        let (site, objects) = (Self::memory().unwrap(), Arc::new(InMemory::new()));
        site.storage.register(&site.first, objects.clone());
        site.put(&site.first.child("a"), noise(9500)).await;
        site.storage.register(&site.first, Arc::new(Flawed { objects, flaw, times_left: times.into() }));
        site
    }
}

impl Flawed {
    fn shows(&self, flaw: Flaw) -> bool {
        let spend = |left: u32| left.checked_sub(1);
        self.flaw == flaw && self.times_left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, spend).is_ok()
    }
}

fn timeout() -> object_store::Error {
    object_store::Error::Generic { store: "flawed", source: "timed out".into() }
}

impl fmt::Display for Flawed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.flaw)
    }
}

#[async_trait]
impl ObjectStore for Flawed {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if self.shows(Flaw::DeniesPuts) {
            return Err(object_store::Error::PermissionDenied {
                path: path.to_string(),
                source: "403".into(),
            });
        }
        if self.shows(Flaw::LosesPuts) {
            return Err(timeout());
        }
        let options = if self.shows(Flaw::IgnoresConditions) { PutOptions::default() } else { options };
        let reply = self.objects.put_opts(path, payload, options).await;
        if self.shows(Flaw::LosesPutReplies) { Err(timeout()) } else { reply }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let whole = self.objects.get_opts(path, options.clone()).await?.bytes().await?;
        let chunks = if options.head {
            Vec::new()
        } else if whole.len() > 1000 && self.shows(Flaw::BreaksReads) {
            vec![Ok(whole.slice(..1000)), Err(timeout())]
        } else {
            vec![Ok(whole.slice(..whole.len() - usize::from(self.shows(Flaw::ShortensReads))))]
        };
        let payload = GetResultPayload::Stream(futures::stream::iter(chunks).boxed());
        Ok(GetResult { payload, ..self.objects.get_opts(path, options).await? })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let Flaw::CopiesLate(delay) = self.flaw else {
            return self.objects.copy_opts(from, to, options).await;
        };
        self.objects.put(to, PutPayload::new()).await?;
        let (objects, from, to) = (self.objects.clone(), from.clone(), to.clone());
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            objects.copy(&from, &to).await
        });
        Ok(())
    }

    async fn put_multipart_opts(
        &self,
        to: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.objects.put_multipart_opts(to, how).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.objects.delete_stream(paths)
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.objects.list(folder)
    }

    async fn list_with_delimiter(&self, folder: Option<&Path>) -> Result<ListResult> {
        self.objects.list_with_delimiter(folder).await
    }
}

#[tokio::test]
async fn a_store_that_ignores_conditions_is_found_out() {
    let site = Site::flawed(Flaw::IgnoresConditions, ALWAYS).await;
    assert!(!site.storage.honours_create(&site.first).await.unwrap());
    assert_eq!(site.names(&site.first, "").await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_put_that_loses_its_reply_is_ours_only_if_it_landed() {
    let site = Site::flawed(Flaw::LosesPutReplies, ALWAYS).await;
    assert!(site.create(&site.first.child("b"), "ours").await.unwrap());
    assert!(!site.create(&site.first.child("a"), "ours").await.unwrap());
    assert_eq!(site.read(&site.first.child("a")).await, Some(noise(9500)));
}

#[tokio::test(start_paused = true)]
async fn a_put_that_is_lost_on_its_way_is_sent_again() {
    let site = Site::flawed(Flaw::LosesPuts, 2).await;
    assert!(site.create(&site.first.child("b"), "ours").await.unwrap());
    assert_eq!(site.read(&site.first.child("b")).await.unwrap(), b"ours");
}

#[tokio::test(start_paused = true)]
async fn silence_is_an_unknown_outcome_and_a_refusal_is_not() {
    let cases =
        [(Flaw::LosesPuts, ErrorClass::CommitOutcomeUnknown), (Flaw::DeniesPuts, ErrorClass::Storage)];
    for (flaw, class) in cases {
        let site = Site::flawed(flaw, ALWAYS).await;
        assert_eq!(site.create(&site.first.child("b"), "ours").await.unwrap_err().class(), class);
    }
}

#[tokio::test(start_paused = true)]
async fn a_download_that_keeps_breaking_goes_on_from_where_it_stopped() {
    let site = Site::flawed(Flaw::BreaksReads, ALWAYS).await;
    site.copy(&site.first, &site.local, &[("a", 9500)], OnFault::Fail).await.unwrap();
    assert_eq!(site.read(&site.local.child("a")).await, Some(noise(9500)));
}

#[tokio::test(start_paused = true)]
async fn progress_moves_within_a_streamed_file_and_counts_no_byte_twice() {
    let cases = [(Flaw::BreaksReads, vec![0, 1000, 2000, 9500]), (Flaw::ShortensReads, vec![0, 9499, 9500])];
    for (flaw, expected) in cases {
        let (site, steps) = (Site::flawed(flaw, 2).await, Arc::new(Mutex::new(Vec::new())));
        let record = steps.clone();
        let observe = move |progress: Progress| record.lock().unwrap().push(progress.bytes_done);
        let meter = Meter::new(Some(Observer(Arc::new(observe))));
        let job = Job { from: site.first.child("a"), to: site.second.child("a"), size: Some(9500) };
        copy_missing(&site.storage, &[job], &meter, OnFault::Fail).await.unwrap();
        let mut steps = steps.lock().unwrap();
        steps.dedup();
        assert_eq!(*steps, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_download_never_goes_on_in_an_object_that_was_replaced() {
    let site = Site::flawed(Flaw::BreaksReads, 1).await;
    let (_, mut bytes) = site.storage.open(&site.first.child("a")).await.unwrap().unwrap();
    assert_eq!(bytes.next().await.unwrap().unwrap().len(), 1000);
    site.put(&site.first.child("a"), [0; 9500]).await;
    assert_eq!(bytes.next().await.unwrap().unwrap_err().class(), ErrorClass::Storage);
}

#[tokio::test(start_paused = true)]
async fn a_short_download_is_tried_again_and_never_published() {
    let site = Site::flawed(Flaw::ShortensReads, 6).await;
    for to in [&site.local, &site.second] {
        let error = site.copy(&site.first, to, &[("a", 9500)], OnFault::Fail).await.unwrap_err();
        assert!(error.message().contains("after 9499 of 9500 bytes"), "{error}");
        assert_eq!(site.names(to, "").await, [""; 0]);
    }
    let site = Site::flawed(Flaw::ShortensReads, 2).await;
    site.copy(&site.first, &site.second, &[("a", 9500)], OnFault::Fail).await.unwrap();
    assert_eq!(site.read(&site.second.child("a")).await, Some(noise(9500)));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_the_server_has_only_begun_is_not_taken_for_done() {
    for delay in [5, 1_000_000].map(Duration::from_secs) {
        let site = Site::flawed(Flaw::CopiesLate(delay), ALWAYS).await;
        site.copy(&site.first, &site.first.child("to"), &[("a", 9500)], OnFault::Fail).await.unwrap();
        assert_eq!(site.read(&site.first.child("to/a")).await, Some(noise(9500)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_repeats_a_put_that_timed_out_and_not_one_that_was_denied() {
    let copy = async |flaw, times| {
        let site = Site::flawed(flaw, times).await;
        let job = Job { from: site.local.child("b"), to: site.first.child("b"), size: Some(1) };
        site.put(&job.from, "x").await;
        copy_missing(&site.storage, &[job], &Meter::default(), OnFault::Fail)
            .await
            .map(|copied| copied.tally.files)
    };
    assert_eq!(copy(Flaw::LosesPuts, 1).await.unwrap(), 1);
    assert!(copy(Flaw::LosesPuts, ALWAYS).await.unwrap_err().is_retryable());
    let denial = copy(Flaw::DeniesPuts, 1).await.unwrap_err();
    assert!(!denial.is_retryable());
    let source = std::error::Error::source(&denial).unwrap().downcast_ref();
    assert!(matches!(source, Some(object_store::Error::PermissionDenied { .. })), "{source:?}");
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_outcome_is_unknown_must_not_be_retried() {
    let site = Site::flawed(Flaw::LosesPuts, ALWAYS).await;
    let error = site.create(&site.first.child("b"), "ours").await.unwrap_err();
    assert_eq!((error.class(), error.is_retryable()), (ErrorClass::CommitOutcomeUnknown, false));
}

#[test]
fn a_source_that_quotes_a_signed_url_loses_the_signature() {
    let site = Site::memory().unwrap();
    let source = "GET https://a.example/t?sig=hunter2 failed".into();
    let error = failure("read", &site.first, object_store::Error::Generic { store: "flawed", source });
    let source = std::error::Error::source(&error).unwrap();
    assert_eq!(source.to_string(), "Generic flawed error: GET https://a.example/t failed");
    assert!(source.source().is_none() && !format!("{error:?}").contains("hunter2"));
}
