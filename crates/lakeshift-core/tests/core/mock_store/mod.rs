//! An object store on loopback, for the habits of real services that MinIO and Azurite lack. It answers as the docs of S3,
//! Google's XML API and Azure say, and checks no signature. The tests of both crates share it.

#![allow(dead_code, reason = "each crate's tests use a part")]

mod listing;
mod objects;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Query};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use tokio::task::JoinHandle;

pub use self::objects::{Object, Objects};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// The bucket and the key, decoded.
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// How many requests were under way when it came, with itself.
    pub at_once: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn copy_source(&self) -> Option<String> {
        let names = ["x-amz-copy-source", "x-goog-copy-source", "x-ms-copy-source"];
        let source = names.map(|name| self.header(name)).into_iter().find(|source| !source.is_empty())?;
        Some(decode(
            source
                .parse::<Uri>()
                .ok()
                .filter(|url| url.scheme().is_some())
                .as_ref()
                .map_or(source, Uri::path),
        ))
    }

    fn is_for_azure(&self) -> bool {
        self.headers.contains_key("x-ms-version")
    }
}

type Interceptor = Box<dyn FnMut(&Request) -> Option<Response> + Send>;

#[derive(Default)]
struct State {
    objects: Objects,
    interceptor: Option<Interceptor>,
    requests: Vec<Request>,
    latency: Duration,
    is_stalled: Option<fn(&Request) -> bool>,
    under_way: usize,
}

/// It stops when dropped.
pub struct MockStore {
    pub url: String,
    state: Arc<Mutex<State>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl MockStore {
    /// On the caller's runtime, so that both can share a paused clock.
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let routes = axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        let server = tokio::spawn(axum::serve(listener, routes.with_state(Arc::clone(&state))).into_future());
        Self { url, state, server }
    }

    /// The variables with which a client for `scheme` comes here, and asks nobody else for keys.
    pub fn settings(&self, scheme: &str) -> Vec<(&'static str, String)> {
        let key = r#"{"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": true}"#;
        let settings: &[_] = match scheme {
            "s3" => &[
                ("AWS_ENDPOINT_URL", self.url.as_str()),
                ("AWS_ACCESS_KEY_ID", "mock-id"),
                ("AWS_SECRET_ACCESS_KEY", "mock-secret"),
                ("AWS_ALLOW_HTTP", "true"),
            ],
            "gs" => &[
                ("GOOGLE_BASE_URL", self.url.as_str()),
                ("GOOGLE_SERVICE_ACCOUNT_KEY", key),
                ("GOOGLE_ALLOW_HTTP", "true"),
            ],
            _ => &[
                ("AZURE_STORAGE_ENDPOINT", self.url.as_str()),
                ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
                ("AZURE_STORAGE_ACCOUNT_KEY", "bW9jay1zZWNyZXQ="),
                ("AZURE_ALLOW_HTTP", "true"),
            ],
        };
        settings.iter().map(|(name, value)| (*name, value.to_string())).collect()
    }

    pub fn objects<T>(&self, work: impl FnOnce(&mut Objects) -> T) -> T {
        work(&mut self.state().objects)
    }

    /// Each key below a bucket or a folder, without that.
    pub fn keys(&self, folder: &str) -> Vec<String> {
        let below = |path: &String| Some(path.strip_prefix(folder)?.strip_prefix('/')?.to_owned());
        self.state().objects.by_path.keys().filter_map(below).collect()
    }

    /// From now on, the requests that `answer` has a reply for go no further.
    pub fn intercept(&self, answer: impl FnMut(&Request) -> Option<Response> + Send + 'static) {
        self.state().interceptor = Some(Box::new(answer));
    }

    pub fn set_latency(&self, latency: Duration) {
        self.state().latency = latency;
    }

    /// Such requests get no answer.
    pub fn stall(&self, is_stalled: fn(&Request) -> bool) {
        self.state().is_stalled = Some(is_stalled);
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().requests)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for MockStore {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(
    state: axum::extract::State<Arc<Mutex<State>>>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut request = Request { method, path: decode(uri.path()), query, headers, body, at_once: 0 };
    let wait = {
        let mut state = state.lock().unwrap();
        state.under_way += 1;
        request.at_once = state.under_way;
        state.requests.push(request.clone());
        if state.is_stalled.is_some_and(|is_stalled| is_stalled(&request)) {
            Duration::MAX
        } else {
            state.latency
        }
    };
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
    let mut state = state.lock().unwrap();
    state.under_way -= 1;
    let intercepted = state.interceptor.as_mut().and_then(|answer| answer(&request));
    intercepted.unwrap_or_else(|| state.objects.answer(&request))
}

pub fn refusal(status: u16, code: &str) -> Response {
    let body = format!(
        "<?xml version=\"1.0\"?><Error><Code>{code}</Code><Message>The mock says no.</Message></Error>"
    );
    (StatusCode::from_u16(status).unwrap(), body).into_response()
}

fn decode(path: &str) -> String {
    percent_encoding::percent_decode_str(path.trim_matches('/')).decode_utf8().unwrap().into_owned()
}
