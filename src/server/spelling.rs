//! How a location is spelled for a client.
//!
//! Spark's connector takes it for a Hadoop path, in which nothing is escaped. deltalake, Polars and DuckDB parse it as a
//! URL. Most locations mean the same to both when they are left as they are.

use http::HeaderMap;
use http::header::USER_AGENT;
use lakeshift_core::storage::Location;

#[derive(Clone, Copy, Debug)]
pub(super) enum Spelling {
    Hadoop,
    Url,
}

impl Spelling {
    pub fn of_client(headers: &HeaderMap) -> Self {
        let agent = headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
        let agent = agent.to_ascii_lowercase();
        if agent.contains("java") || agent.contains("spark") { Self::Hadoop } else { Self::Url }
    }

    /// The scheme is `s3:` even for `s3a:`, since that is the one for which clients use the keys that they are given.
    pub fn spell(self, location: &Location) -> String {
        match self {
            Self::Url if is_another_place_as_a_url(location.key()) => location.url(),
            _ => format!("{}/{}", location.origin(), location.key()),
        }
    }
}

/// A client would open `orders` for `orders#2`, and read another table's rows.
fn is_another_place_as_a_url(key: &str) -> bool {
    let is_escape =
        |three: &[u8]| matches!(three, [b'%', digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit));
    key.contains(['#', '?', '\\']) || key.ends_with(' ') || key.as_bytes().windows(3).any(is_escape)
}
