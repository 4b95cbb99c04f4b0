//! Gets temporary keys for a client from STS, with the credential that serves one bucket.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aws_credential_types::Credentials;
use chrono::{DateTime, Utc};
use futures::StreamExt;
use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::{ObjectStore, StaticCredentialProvider};
use tokio::sync::OnceCell;

use super::identity::{Identity, Source};
use super::policy::{Dialect, Reach};
use super::signer::Signer;
use super::sts;
use crate::clock::Millis;
use crate::error::{Error, Refusal, Result, bail, error};
use crate::storage::connection::Connector;
use crate::storage::failure::{failure, redact};
use crate::storage::{Credential, Location};

/// The most that Amazon allows when one role assumes another.
const LIFETIME_IN_SECONDS: i32 = 3600;

const PATIENCE: Duration = Duration::from_secs(20);

/// MinIO has no roles. It gives the caller's own rights, cut down by the policy, whichever role the request names.
const ANY_ROLE: &str = "arn:aws:iam::000000000000:role/lakeshift";

pub struct TemporaryKeys {
    pub key_id: String,
    pub secret: String,
    pub session_token: String,
    pub expires_at: Millis,
}

pub struct Vendor {
    /// Who asks STS. It has not assumed the credential's role, since a role may not be allowed to assume itself.
    pub(super) caller: Arc<Identity>,
    pub(super) credential: Credential,
    pub(super) region: String,
    /// Both are absent for Amazon's own.
    pub(super) s3_endpoint: Option<String>,
    pub(super) sts_endpoint: Option<String>,
    pub(super) settings: AmazonS3Builder,
    /// Set once the store has shown that it keeps keys within their policy.
    pub(super) is_trusted: OnceCell<()>,
}

impl Vendor {
    /// The store's own audit log shows `principal` as the session's name.
    pub async fn vend(&self, reach: &Reach, principal: &str) -> Result<TemporaryKeys> {
        let vend = async {
            let keys = self.assume(reach, principal).await?;
            if !self.is_amazon() {
                self.is_trusted.get_or_try_init(|| self.check_obeys_policies(&reach.table)).await?;
            }
            Ok(keys)
        };
        tokio::time::timeout(PATIENCE, Box::pin(vend)).await.unwrap_or_else(|_| {
            Err(error!(Storage, "Cannot get temporary keys for {}: STS does not answer.", reach.table))
        })
    }

    fn is_amazon(&self) -> bool {
        self.s3_endpoint.as_deref().is_none_or(|endpoint| {
            let url = url::Url::parse(endpoint).ok();
            let host = url.as_ref().and_then(url::Url::host_str).unwrap_or_default();
            [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().any(|domain| host.ends_with(domain))
        })
    }

    async fn assume(&self, reach: &Reach, principal: &str) -> Result<TemporaryKeys> {
        let table = &reach.table;
        let (role, endpoint) = match &self.credential.role_arn {
            Some(role) => (role.as_str(), self.sts_endpoint.clone()),
            None if self.is_amazon() => bail!(
                Unsupported,
                "Temporary keys for {table} need a role to assume. Put that folder in an external location whose \
                 storage credential has a role_arn."
            ),
            // Keys for another server must not travel to Amazon.
            None => (ANY_ROLE, self.sts_endpoint.clone().or(self.s3_endpoint.clone())),
        };
        let policy = reach.policy(match self.is_amazon() {
            true => Dialect::Amazon { partition: role.split(':').nth(1).unwrap_or("aws") },
            false => Dialect::Other,
        })?;
        let own =
            self.caller.keys().await.map_err(|cause| failure("get temporary keys for", table, cause))?;
        let caller = Credentials::new(&own.key_id, &own.secret_key, own.token.clone(), None, "lakeshift");
        let request = sts::request(&self.region, endpoint, caller)
            .role_arn(role)
            .set_external_id(self.credential.external_id.clone())
            .role_session_name(session_name(principal))
            .duration_seconds(LIFETIME_IN_SECONDS)
            .policy(policy);
        let keys = sts::send(request).await.map_err(|cause| refusal(table, &cause, &own))?;
        match (keys.session_token(), keys.expiry()) {
            (Some(token), Some(expiry)) if keys.secret_access_key() != own.secret_key => Ok(TemporaryKeys {
                key_id: keys.access_key_id().to_owned(),
                secret: keys.secret_access_key().to_owned(),
                session_token: token.to_owned(),
                expires_at: DateTime::<Utc>::from(expiry).timestamp_millis(),
            }),
            _ => Err(unlimited(table)),
        }
    }

    /// Some servers take a policy and ignore it, and their temporary keys can do all that ours can.
    async fn check_obeys_policies(&self, table: &Location) -> Result<()> {
        let nowhere = table.with_key(uuid::Uuid::new_v4().to_string());
        let reach = Reach { table: nowhere, writes: None, sources: Vec::new() };
        let TemporaryKeys { key_id, secret, session_token, .. } = self.assume(&reach, "check").await?;
        let source = Source::keys(key_id.clone(), secret.clone(), Some(session_token.clone()));
        let identity = Identity::new(source, &Credential::default(), &self.region, None);
        let keys = AwsCredential { key_id, secret_key: secret, token: Some(session_token) };
        let client = (self.settings.clone())
            .with_credentials(Arc::new(StaticCredentialProvider::new(keys)))
            .with_http_connector(Connector::new(Some(Signer::new(
                Some(identity.into()),
                &self.region,
                false,
            ))));
        let failed = |cause: object_store::Error| failure("try temporary keys on", table, cause);
        let (client, folder) = (client.build().map_err(failed)?, table.object_path()?);
        match client.list(Some(&folder)).next().await.transpose().map_err(failed) {
            Err(error) if error.refusal == Some(Refusal::Denied) => Ok(()),
            Err(error) => Err(error),
            Ok(_) => Err(unlimited(table)),
        }
    }
}

/// STS takes up to 64 of these characters.
fn session_name(principal: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "_+=,.@-".contains(c) { c } else { '_' };
    format!("lakeshift-{principal}").chars().map(allowed).take(64).collect()
}

/// A client gets to read this, and STS may have echoed the request that we signed.
fn refusal(table: &Location, failure: &sts::Failure, own: &AwsCredential) -> Error {
    let secrets = [&own.key_id, &own.secret_key].into_iter().chain(&own.token);
    let cause = secrets.fold(redact(&failure.to_string()), |cause, secret| cause.replace(secret, "***"));
    let error = error!(Storage, "STS gave no temporary keys for {table}: {}.", cause.trim_end_matches('.'));
    if !failure.is_refusal {
        return error;
    }
    error
        .note("Check that the store has STS, and that the server's keys may call AssumeRole.")
        .refused(Refusal::Other)
}

fn unlimited(table: &Location) -> Error {
    error!(
        Unsupported,
        "The store of {table} does not limit temporary keys to their policy, so none are handed out. Give the client \
         keys of its own."
    )
}

impl fmt::Debug for TemporaryKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TemporaryKeys(hidden)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorClass;

    fn vendor(s3_endpoint: Option<&str>) -> Vendor {
        let (credential, sts_endpoint) = (Credential::default(), Some("http://127.0.0.1:1".to_owned()));
        let source = Source::keys("id".into(), "secret".into(), None);
        Vendor {
            caller: Identity::new(source, &credential, "us-east-1", sts_endpoint.clone()).into(),
            credential,
            region: "us-east-1".into(),
            s3_endpoint: s3_endpoint.map(str::to_owned),
            sts_endpoint,
            settings: AmazonS3Builder::new(),
            is_trusted: OnceCell::new(),
        }
    }

    #[test]
    fn amazon_is_known_by_its_host_alone() {
        for (endpoint, expected) in [
            ("https://bucket.vpce-1.s3.eu-west-1.vpce.amazonaws.com/", true),
            ("https://s3.cn-north-1.amazonaws.com.cn", true),
            ("http://minio:9000/s3.amazonaws.com", false),
        ] {
            assert_eq!(vendor(Some(endpoint)).is_amazon(), expected, "{endpoint}");
        }
    }

    #[tokio::test]
    async fn on_amazon_a_credential_without_a_role_vends_nothing_and_says_what_to_add() {
        let reach = Reach { table: Location::parse("s3://b/t").unwrap(), writes: None, sources: Vec::new() };
        let error = vendor(None).vend(&reach, "ann").await.unwrap_err();
        assert_eq!(error.class(), ErrorClass::Unsupported);
        assert!(error.message().contains("role_arn"), "{error}");
    }

    #[test]
    fn any_principal_makes_a_session_name() {
        assert_eq!(session_name("Zoë O'Neil@shop"), "lakeshift-Zo__O_Neil@shop");
        assert_eq!(session_name(&"é".repeat(255)).len(), 64);
    }
}
