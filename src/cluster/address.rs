//! Where a scheduler is, and how to call it.

use std::fmt;
use std::time::Duration;

use tonic::transport::{Channel, Endpoint};
use url::Url;

use crate::error::{Error, Result, error};

pub(super) const DEFAULT_PORT: u16 = 50050;

/// How long a connection, or the start of an answer, may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
    pub endpoint: Endpoint,
}

impl Address {
    /// The error never repeats the text, which may hold a secret.
    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let rest = text.strip_prefix("http://").or(text.strip_prefix("df://")).unwrap_or(text);
            // `Url` would forget port 80 under `http`.
            let url = Url::parse(&format!("df://{rest}")).ok()?;
            if rest.contains(['@', '?', '#']) || !["", "/"].contains(&url.path()) {
                return None;
            }
            let host = url.host_str().filter(|host| !host.is_empty())?.to_owned();
            let port = url.port().unwrap_or(DEFAULT_PORT);
            let endpoint = Endpoint::from_shared(format!("http://{host}:{port}")).ok()?;
            Some(Self { host, port, endpoint: endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT) })
        };
        read().ok_or_else(|| {
            error!(
                InvalidArgument,
                "Write a scheduler's URL like http://host:50050. It has no user, no path and no TLS."
            )
        })
    }

    pub async fn connect(&self) -> Result<Channel> {
        self.endpoint.connect().await.map_err(|cause| self.unreachable(&cause))
    }

    pub fn unreachable(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        let cause = innermost(cause);
        error!(
            Cluster,
            "Cannot reach the scheduler at {self}: {cause}. Is `lakeshift scheduler` running there?"
        )
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}:{}", self.host, self.port)
    }
}

/// The outer layers of a gRPC error only say "transport error".
pub(super) fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    let last = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let text = match last.downcast_ref::<tonic::Status>() {
        Some(status) if !status.message().is_empty() => status.message().to_owned(),
        _ => last.to_string(),
    };
    text.trim_end_matches('.').replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_and_the_port_may_be_left_out() {
        for (text, url) in [
            ("http://127.0.0.1:80/", "http://127.0.0.1:80"),
            ("df://localhost:7", "http://localhost:7"),
            ("localhost", "http://localhost:50050"),
            ("[::1]:7", "http://[::1]:7"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), url);
        }
    }

    #[test]
    fn anything_but_a_host_and_a_port_is_refused_without_being_repeated() {
        for text in [
            "",
            "https://localhost",
            "http://me:hunter2@localhost",
            "localhost/hunter2",
            "localhost?key=hunter2",
            "localhost:99999",
            "local host",
        ] {
            assert!(!Address::parse(text).expect_err(text).message().contains("hunter2"));
        }
    }
}
