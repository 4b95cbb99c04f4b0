//! Signs a request to S3 as it leaves, for the region that S3 says the bucket is in.
//!
//! `object_store` signs each request once, for a fixed region. One that has waited out a throttle needs a new time and
//! perhaps new keys, and ours need headers that it does not send.

use std::sync::{Arc, PoisonError, RwLock};

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest};

use super::identity::Identity;
use crate::storage::failure::element;
use crate::storage::settings::is_part_of_host_name;

#[derive(Debug)]
pub struct Signer {
    /// Absent for a public bucket.
    identity: Option<Arc<Identity>>,
    /// The one that the client puts into host names.
    configured_region: String,
    region: RwLock<String>,
    pays: bool,
}

/// What a request was signed with.
pub struct Signature {
    keys: Option<Arc<AwsCredential>>,
    region: String,
}

impl Signer {
    pub(super) fn new(identity: Option<Arc<Identity>>, region: &str, pays: bool) -> Self {
        Self { identity, configured_region: region.to_owned(), region: region.to_owned().into(), pays }
    }

    pub async fn sign(&self, request: &mut HttpRequest) -> Result<Signature, HttpError> {
        let region = self.region.read().unwrap_or_else(PoisonError::into_inner).clone();
        if region != self.configured_region {
            let uri = in_region(&request.uri().to_string(), &self.configured_region, &region);
            *request.uri_mut() =
                uri.parse().map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        // A directory bucket has session keys, which only the client knows.
        let has_session = request.headers().contains_key("x-amz-s3session-token");
        let Some(identity) = self.identity.as_ref().filter(|_| !has_session) else {
            return Ok(Signature { keys: None, region });
        };
        let keys = identity.keys().await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let headers = request.headers_mut();
        headers.remove(AUTHORIZATION);
        headers.remove("x-amz-security-token");
        let payload = headers.get("x-amz-content-sha256").map(|digest| hex::decode(digest.as_bytes()).ok());
        AwsAuthorizer::new(&keys, "s3", &region)
            .with_sign_payload(payload != Some(None))
            .with_request_payer(self.pays)
            .authorize(request, payload.flatten().as_deref());
        Ok(Signature { keys: Some(keys), region })
    }

    /// Learns from a refusal, and says whether the request is worth signing and sending again.
    pub async fn corrects(
        &self,
        used: &Signature,
        status: StatusCode,
        headers: &HeaderMap,
        body: &str,
    ) -> bool {
        let in_header = headers.get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        let named = in_header.or_else(|| element(body, "Region")).filter(|region| !region.is_empty());
        if let Some(region) = named.filter(|region| *region != used.region && is_part_of_host_name(region)) {
            region.clone_into(&mut self.region.write().unwrap_or_else(PoisonError::into_inner));
            return true;
        }
        // The answer to HEAD has no body to say why.
        let has_expired = matches!(element(body, "Code"), Some("ExpiredToken" | "TokenRefreshRequired"))
            || (body.is_empty() && status == StatusCode::BAD_REQUEST);
        match (&self.identity, &used.keys) {
            (Some(identity), Some(keys)) if has_expired && keys.token.is_some() => {
                identity.replace(keys).await
            }
            _ => false,
        }
    }
}

/// Only Amazon's own hosts have the region in their names.
fn in_region(uri: &str, from: &str, to: &str) -> String {
    let end_of_host = uri.match_indices('/').nth(2).map_or(uri.len(), |(at, _)| at);
    let (host, rest) = uri.split_at(end_of_host);
    match host.strip_suffix(&format!("s3.{from}.amazonaws.com")) {
        Some(start) => format!("{start}s3.{to}.amazonaws.com{rest}"),
        None => uri.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_amazon_host_follows_the_region() {
        for (uri, expected) in [
            ("https://s3.us-east-1.amazonaws.com/b/k?x=1", "https://s3.eu-west-1.amazonaws.com/b/k?x=1"),
            ("https://b.s3.us-east-1.amazonaws.com/", "https://b.s3.eu-west-1.amazonaws.com/"),
            (
                "http://minio:9000/b/s3.us-east-1.amazonaws.com",
                "http://minio:9000/b/s3.us-east-1.amazonaws.com",
            ),
        ] {
            assert_eq!(super::in_region(uri, "us-east-1", "eu-west-1"), expected);
        }
    }
}
