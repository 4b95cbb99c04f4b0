//! The copies that `object_store` lacks. On the server: between buckets, above 5 GB, and slower than its timeout. And an
//! upload that the server checks against an MD5.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures::{StreamExt, TryStreamExt};
use http::{Method, StatusCode};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, PutOptions, PutPayload, RetryConfig};
use tokio::sync::OnceCell;

use crate::error::Result;
use crate::storage::connection::{Connector, ContentMd5};
use crate::storage::failure::{element, failure};
use crate::storage::{FileInfo, Location};

const LARGEST_SINGLE_COPY: u64 = 5_000_000_000;
const PART_SIZE: u64 = 256 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 8;
const ATTEMPTS: u32 = 3;

/// Copies into one bucket.
pub struct S3Copier {
    store: Arc<AmazonS3>,
    settings: AmazonS3Builder,
    connector: Connector,
    /// Absent for Amazon's own.
    endpoint: Option<String>,
    /// Both are made on first use, since loading the root certificates is slow.
    client: OnceLock<HttpClient>,
    unsigned: OnceLock<AmazonS3>,
    /// Whether the server refuses an upload with a wrong MD5.
    pub(crate) checks_md5: OnceCell<bool>,
    pub largest_single_copy: u64,
    pub part_size: u64,
}

impl S3Copier {
    pub(super) fn new(
        store: Arc<AmazonS3>,
        settings: AmazonS3Builder,
        connector: Connector,
        endpoint: Option<String>,
    ) -> Self {
        let (client, unsigned, checks_md5) = Default::default();
        let (largest_single_copy, part_size) = (LARGEST_SINGLE_COPY, PART_SIZE);
        Self {
            store,
            settings,
            connector,
            endpoint,
            client,
            unsigned,
            checks_md5,
            largest_single_copy,
            part_size,
        }
    }

    /// Another server may have a bucket of the same name, and would copy from that.
    pub fn shares_server_with(&self, other: &Self) -> bool {
        self.endpoint == other.endpoint
    }

    /// Our own requests carry no encryption headers, and must not store what the user wants encrypted.
    pub fn encrypts(&self) -> bool {
        "aws_server_side_encryption".parse().is_ok_and(|key| self.settings.get_config_value(&key).is_some())
    }

    /// Says whether the server copied the object. If it will not, the caller streams the bytes.
    pub async fn copy(&self, from: &FileInfo, to: &Location) -> Result<bool> {
        if from.size <= self.largest_single_copy {
            return Ok(self.request(&from.location, to, None).await.is_some());
        }
        let path = to.object_path()?;
        let upload = self.store.create_multipart(&path).await.map_err(|e| failure("copy to", to, e))?;
        let part_size = self.part_size.max(from.size.div_ceil(MOST_PARTS));
        let copied = async {
            let upload = upload.as_str();
            let parts = futures::stream::iter(0..from.size.div_ceil(part_size))
                .map(|index| {
                    let bytes = index * part_size..from.size.min((index + 1) * part_size);
                    self.request(&from.location, to, Some(Part { upload, number: index + 1, bytes }))
                })
                .buffered(PARTS_IN_FLIGHT)
                .map(|tag| tag.map(|content_id| PartId { content_id }).ok_or(()))
                .try_collect();
            let Ok(parts) = parts.await else { return Ok(false) };
            let completed = self.store.complete_multipart(&path, &upload.to_owned(), parts).await;
            completed.map(|_| true).map_err(|e| failure("copy to", to, e))
        };
        let copied = copied.await;
        if !matches!(copied, Ok(true)) {
            _ = self.store.abort_multipart(&path, &upload).await;
        }
        copied
    }

    /// The signature covers `md5` in place of the bytes. It is tried once.
    pub(crate) async fn put_with_md5(
        &self,
        path: &Path,
        payload: PutPayload,
        md5: &[u8],
    ) -> object_store::Result<()> {
        let store = match self.unsigned.get() {
            Some(store) => store,
            None => {
                let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
                let store = self.settings.clone().with_unsigned_payload(true).with_retry(once).build()?;
                self.unsigned.get_or_init(|| store)
            }
        };
        let mut options = PutOptions::default();
        options.extensions.insert(ContentMd5(BASE64.encode(md5)));
        store.put_opts(path, payload, options).await.map(drop)
    }

    /// Sends `CopyObject` or `UploadPartCopy`, and returns the entity tag unless the server refuses.
    async fn request(&self, from: &Location, to: &Location, part: Option<Part<'_>>) -> Option<String> {
        for attempt in 1..=ATTEMPTS {
            match self.send(from, to, part.as_ref()).await {
                // S3 may answer 200 and report a failure in the body.
                Ok((StatusCode::OK, body)) if let Some(tag) = entity_tag(&body) => return Some(tag),
                Ok((status, _)) if status.is_client_error() || status.is_redirection() => break,
                Err(error) if !failure("copy to", to, &*error.to_string()).is_retryable() => break,
                _ => tokio::time::sleep(Duration::from_millis(50 << attempt)).await,
            }
        }
        None
    }

    async fn send(
        &self,
        from: &Location,
        to: &Location,
        part: Option<&Part<'_>>,
    ) -> Result<(StatusCode, String), Box<dyn std::error::Error + Send + Sync>> {
        // A signed URL is the one public way to learn how the client addresses an object.
        let mut url = self.store.signed_url(Method::PUT, &to.object_path()?, Duration::from_secs(1)).await?;
        url.set_query(None);
        let source = from.url();
        let mut request = http::Request::builder()
            .method(Method::PUT)
            .header("content-length", 0)
            .header("x-amz-copy-source", source.trim_start_matches("s3://"));
        if let Some(Part { upload, number, bytes }) = part {
            url.query_pairs_mut()
                .append_pair("partNumber", &number.to_string())
                .append_pair("uploadId", upload);
            request =
                request.header("x-amz-copy-source-range", format!("bytes={}-{}", bytes.start, bytes.end - 1));
        }
        let response =
            self.client()?.execute(request.uri(url.as_str()).body(HttpRequestBody::empty())?).await?;
        let status = response.status();
        Ok((status, String::from_utf8_lossy(&response.into_body().bytes().await?).into_owned()))
    }

    fn client(&self) -> object_store::Result<&HttpClient> {
        use ClientConfigKey::{
            AllowHttp, AllowInvalidCertificates, ProxyCaCertificate, ProxyExcludes, ProxyUrl,
        };

        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        // The server answers only when it has copied up to 5 GB.
        let mut options = ClientOptions::new().with_timeout(Duration::from_secs(900));
        for key in [AllowHttp, AllowInvalidCertificates, ProxyUrl, ProxyCaCertificate, ProxyExcludes] {
            if let Some(value) = self.settings.get_config_value(&AmazonS3ConfigKey::Client(key)) {
                options = options.with_config(key, value);
            }
        }
        let client = self.connector.connect(&options)?;
        Ok(self.client.get_or_init(|| client))
    }
}

struct Part<'a> {
    upload: &'a str,
    number: u64,
    bytes: Range<u64>,
}

fn entity_tag(body: &str) -> Option<String> {
    Some(element(body, "ETag")?.replace("&quot;", "\"").replace("&#34;", "\""))
}
