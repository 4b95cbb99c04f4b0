//! STS's `AssumeRole`. `aws-config` has a provider for it, which rejects MinIO's reply for the empty ARN in it.

use std::fmt;
use std::time::SystemTime;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_sdk_sts::error::ProvideErrorMetadata;
use aws_sdk_sts::operation::assume_role::builders::AssumeRoleFluentBuilder;
use aws_sdk_sts::{Client, Config};

use crate::storage::failure::with_causes;

pub(super) struct Failure {
    message: String,
    /// Whether STS will give the same answer again.
    pub is_refusal: bool,
}

/// Nothing in it comes from the variables of this process, which may be about another account.
pub(super) fn request(
    region: &str,
    endpoint: Option<String>,
    caller: Credentials,
) -> AssumeRoleFluentBuilder {
    let mut config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region.to_owned()))
        .retry_config(RetryConfig::standard())
        .credentials_provider(caller);
    config.set_endpoint_url(endpoint);
    Client::from_conf(config.build()).assume_role()
}

pub(super) async fn send(request: AssumeRoleFluentBuilder) -> Result<Credentials, Failure> {
    let reply = Box::pin(request.send()).await.map_err(|error| {
        let status = error.raw_response().map(|reply| reply.status().as_u16());
        let said = error.code().zip(error.message()).map(|(code, message)| format!("{code}: {message}"));
        Failure {
            message: said.unwrap_or_else(|| with_causes(&error)),
            is_refusal: !matches!(status, None | Some(429 | 500 | 502..)),
        }
    })?;
    let keys = reply.credentials.filter(|keys| !keys.session_token.is_empty()).and_then(|keys| {
        let expiry = SystemTime::try_from(keys.expiration).ok()?;
        Some(Credentials::new(
            keys.access_key_id,
            keys.secret_access_key,
            Some(keys.session_token),
            Some(expiry),
            "STS",
        ))
    });
    keys.ok_or_else(|| Failure { message: "its reply holds no temporary keys".into(), is_refusal: true })
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
