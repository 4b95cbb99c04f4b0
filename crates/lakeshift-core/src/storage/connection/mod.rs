//! What lies between `object_store`'s clients and the network: the habits of real services that they leave to us.

mod pages;
mod throttle;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

pub(super) use self::pages::Sieve;
use self::throttle::Throttle;
use super::aws::Signer;
use super::failure::element;

/// One for the region, and one for expired keys.
const CORRECTIONS: usize = 2;

/// As an extension of a `GET` or a `HEAD`, it gets the headers of the reply.
#[derive(Clone, Default)]
pub(super) struct Examine {
    /// Asks S3 about one part of a multipart upload.
    pub part: Option<u64>,
    pub headers: Arc<OnceLock<HeaderMap>>,
}

/// As an extension of a `PUT`, it is sent as that header.
#[derive(Clone)]
pub(super) struct ContentMd5(pub String);

/// All connections to one bucket.
#[derive(Clone, Debug)]
pub(super) struct Connector {
    throttle: Arc<Throttle>,
    signer: Option<Arc<Signer>>,
}

impl Connector {
    pub fn new(signer: Option<Signer>) -> Self {
        Self { throttle: Arc::default(), signer: signer.map(Arc::new) }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let (network, connector) = (ReqwestConnector::default().connect(options)?, self.clone());
        Ok(HttpClient::new(Connection { network, connector }))
    }
}

#[derive(Clone, Debug)]
struct Connection {
    network: HttpClient,
    connector: Connector,
}

/// A reply, with its body if that is a short report and not an object.
struct Reply {
    response: HttpResponse,
    report: String,
}

#[async_trait::async_trait]
impl HttpService for Connection {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let examine = request.extensions_mut().remove::<Examine>();
        let sieve = request.extensions_mut().remove::<Sieve>();
        if let Some(ContentMd5(md5)) = request.extensions_mut().remove() {
            let md5 = md5.parse().map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
            request.headers_mut().insert("content-md5", md5);
        }
        if let (Some(examine), Some(_)) = (&examine, &self.connector.signer) {
            examine.prepare(&mut request)?;
        }
        let server = request.uri().host().unwrap_or_default();
        let attempt = || self.clone().exchange(request.clone());
        let is_throttled = |reply: &Result<Reply, HttpError>| reply.as_ref().is_ok_and(Reply::is_throttled);
        let Reply { response, report } = self.connector.throttle.run(server, attempt, is_throttled).await?;

        let status = response.status();
        // The client would take these for passing faults.
        if matches!(status.as_u16(), 501 | 505 | 507) {
            return Err(lasting(format!("Server returned non-2xx status code: {status}: {report}")));
        }
        if let Some(examine) = examine.filter(|_| status.is_success()) {
            _ = examine.headers.set(response.headers().clone());
        }
        match sieve.filter(|_| status.is_success()) {
            Some(sieve) => {
                let (head, body) = response.into_parts();
                let page = sieve.sift(&String::from_utf8_lossy(&body.bytes().await?));
                Ok(HttpResponse::from_parts(head, page.into()))
            }
            None => Ok(response),
        }
    }
}

impl Connection {
    async fn exchange(self, request: HttpRequest) -> Result<Reply, HttpError> {
        let Some(signer) = &self.connector.signer else { return self.send(request).await };
        let mut corrections = 0;
        loop {
            let mut signed = request.clone();
            let signature = signer.sign(&mut signed).await?;
            let reply = self.send(signed).await?;
            let (status, headers) = (reply.response.status(), reply.response.headers());
            if status.is_success()
                || corrections == CORRECTIONS
                || !signer.corrects(&signature, status, headers, &reply.report).await
            {
                return Ok(reply);
            }
            corrections += 1;
        }
    }

    async fn send(&self, request: HttpRequest) -> Result<Reply, HttpError> {
        let has = |header| request.headers().contains_key(header);
        // S3 may answer these with 200, and report a failure in the body.
        let reports =
            self.connector.signer.is_some() && (request.method() == Method::POST || has("x-amz-copy-source"));
        let is_google_copy = has("x-goog-copy-source");
        let response = self.network.execute(request).await.map_err(|error| match error.kind() {
            // Google gives up on a copy after 30 seconds, and would do so each time.
            HttpErrorKind::Timeout if is_google_copy => lasting(error.to_string()),
            _ => error,
        })?;
        if response.status().is_success() && !reports {
            return Ok(Reply { response, report: String::new() });
        }
        let (head, body) = response.into_parts();
        let body: Bytes = body.bytes().await?;
        let report = String::from_utf8_lossy(&body).into_owned();
        Ok(Reply { response: HttpResponse::from_parts(head, body.into()), report })
    }
}

impl Reply {
    fn is_throttled(&self) -> bool {
        [StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS].contains(&self.response.status())
            || element(&self.report, "Code") == Some("SlowDown")
    }
}

impl Examine {
    fn prepare(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        if let Some(part) = self.part {
            let uri = format!("{}?partNumber={part}", request.uri());
            *request.uri_mut() =
                uri.parse().map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        // S3 refuses a header of its own that is not signed, and a directory bucket's request is signed already.
        if request.method() == Method::GET && !request.headers().contains_key("x-amz-s3session-token") {
            request.headers_mut().insert("x-amz-checksum-mode", HeaderValue::from_static("ENABLED"));
        }
        Ok(())
    }
}

/// An error that the client does not retry.
fn lasting(message: String) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(message))
}
