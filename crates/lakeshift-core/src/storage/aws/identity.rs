//! The keys that requests are signed with. Those that expire are fetched anew shortly before they do.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region, imds};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::sts;
use crate::storage::Credential;
use crate::storage::failure::with_causes;

/// How every failure to get keys starts.
pub const NO_CREDENTIALS: &str = "found no AWS credentials";

/// Longer than a request takes to arrive, and than clocks differ.
const MARGIN: Duration = Duration::from_secs(300);

/// A source that fails is asked no more often than this.
const PAUSE: Duration = Duration::from_secs(10);

pub(super) enum Source {
    Keys(Credentials),
    Profile(String),
    /// AWS's default chain: the default profile, a web identity, the container's role, then the instance's.
    Machine {
        metadata_endpoint: Option<String>,
    },
}

impl Source {
    pub fn keys(id: String, secret: String, token: Option<String>) -> Self {
        Self::Keys(Credentials::new(id, secret, token, None, "variables"))
    }
}

pub struct Identity {
    source: Source,
    credential: Credential,
    region: Region,
    sts_endpoint: Option<String>,
    current: Mutex<Option<Fetched>>,
}

struct Fetched {
    keys: Result<Arc<AwsCredential>, String>,
    expires_at: Option<SystemTime>,
    renew_at: Option<SystemTime>,
}

impl Identity {
    pub(super) fn new(
        source: Source,
        credential: &Credential,
        region: &str,
        sts_endpoint: Option<String>,
    ) -> Self {
        let (credential, region) = (credential.clone(), Region::new(region.to_owned()));
        Self { source, credential, region, sts_endpoint, current: Mutex::default() }
    }

    /// For keys that the server says have expired, which those in a file may do without notice. It says whether there
    /// are others now.
    pub(super) async fn replace(self: &Arc<Self>, refused: &Arc<AwsCredential>) -> bool {
        self.renew(Some(refused.clone())).await.is_ok_and(|keys| keys != *refused)
    }

    async fn renewed(&self, old: Option<&Fetched>) -> Fetched {
        let (fetched, now) = (Box::pin(self.fetch()).await, SystemTime::now());
        match (fetched, old) {
            (Ok(new), _) => {
                let left = new.expiry().map(|at| at.duration_since(now).unwrap_or_default());
                let keys = AwsCredential {
                    key_id: new.access_key_id().to_owned(),
                    secret_key: new.secret_access_key().to_owned(),
                    token: new.session_token().map(str::to_owned),
                };
                let renew_at = left.map(|left| now + left - MARGIN.min(left / 2));
                Fetched { keys: Ok(keys.into()), expires_at: new.expiry(), renew_at }
            }
            (Err(_), Some(old)) if old.expires_at > Some(now) => {
                Fetched { keys: old.keys.clone(), renew_at: old.expires_at.min(Some(now + PAUSE)), ..*old }
            }
            (Err(cause), _) => Fetched { keys: Err(cause), expires_at: None, renew_at: Some(now + PAUSE) },
        }
    }

    /// Each provider is made anew, so that it reads its files again.
    async fn fetch(&self) -> Result<Credentials, String> {
        let config = ProviderConfig::without_region()
            .with_region(Some(self.region.clone()))
            .with_behavior_version(Some(BehaviorVersion::latest()));
        let keys = match &self.source {
            Source::Keys(keys) => keys.clone(),
            Source::Profile(name) => {
                let profile = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name);
                let keys = profile.build().provide_credentials().await;
                // `aws-config` reads this variable itself, whatever the profile says.
                let advice = match std::env::var_os("AWS_ENDPOINT_URL")
                    .filter(|_| matches!(keys, Err(CredentialsError::ProviderError(_))))
                {
                    Some(_) => {
                        ". AWS_ENDPOINT_URL also serves a profile's role and sign-on. If it is only for S3, rename it to AWS_ENDPOINT_URL_S3"
                    }
                    None => "",
                };
                keys.map_err(|error| format!("in the profile {name}: {}{advice}", with_causes(&error)))?
            }
            Source::Machine { metadata_endpoint } => {
                let mut chain = DefaultCredentialsChain::builder().configure(config.clone());
                if let Some(endpoint) = metadata_endpoint {
                    let client = imds::Client::builder().configure(&config).endpoint(endpoint);
                    chain = chain
                        .imds_client(client.map_err(|_| "since AWS_METADATA_ENDPOINT is no URL")?.build());
                }
                let keys = chain.region(self.region.clone()).build().await.provide_credentials().await;
                keys.map_err(|error| {
                    format!(
                        "in the variables, in the profile or on this machine: {}. Set AWS_ACCESS_KEY_ID and \
                         AWS_SECRET_ACCESS_KEY, set AWS_PROFILE, or make an external location for the bucket",
                        with_causes(&error)
                    )
                })?
            }
        };
        let keys = match &self.credential.role_arn {
            Some(role) => Box::pin(self.assume(role, keys)).await?,
            None => keys,
        };
        // `object_store` would panic.
        let texts = [keys.access_key_id(), keys.session_token().unwrap_or_default()];
        match texts.iter().any(|text| text.contains(|c: char| !c.is_ascii_graphic())) {
            true => Err("whose key id and token are plain ASCII. Look for a curly quote, a space or an invisible character".to_owned()),
            false => Ok(keys),
        }
    }

    async fn assume(&self, role: &str, keys: Credentials) -> Result<Credentials, String> {
        let request = sts::request(self.region.as_ref(), self.sts_endpoint.clone(), keys)
            .role_arn(role)
            .set_external_id(self.credential.external_id.clone())
            .role_session_name("lakeshift");
        sts::send(request).await.map_err(|failure| format!("for the role {role}: {failure}"))
    }

    pub(super) async fn keys(self: &Arc<Self>) -> object_store::Result<Arc<AwsCredential>> {
        let at_hand = self
            .current
            .try_lock()
            .ok()
            .and_then(|current| current.as_ref().filter(|fetched| fetched.is_fresh())?.keys.clone().ok());
        match at_hand {
            Some(keys) => Ok(keys),
            None => self.renew(None).await,
        }
    }

    /// It runs as a task of its own, since a request that nobody polls for a while must not hold up all others.
    async fn renew(
        self: &Arc<Self>,
        refused: Option<Arc<AwsCredential>>,
    ) -> object_store::Result<Arc<AwsCredential>> {
        let this = self.clone();
        let keys = tokio::spawn(async move {
            let mut current = this.current.lock().await;
            current.take_if(|fetched| fetched.keys.iter().zip(&refused).any(|(a, b)| Arc::ptr_eq(a, b)));
            if let Some(fetched) = current.as_ref().filter(|fetched| fetched.is_fresh()) {
                return fetched.keys.clone();
            }
            let renewed = this.renewed(current.as_ref()).await;
            current.insert(renewed).keys.clone()
        });
        keys.await?.map_err(|cause| object_store::Error::Generic {
            store: "S3",
            source: format!("{NO_CREDENTIALS} {cause}").into(),
        })
    }
}

impl Fetched {
    fn is_fresh(&self) -> bool {
        self.renew_at.is_none_or(|at| SystemTime::now() < at)
    }
}

/// An [`Identity`] as `object_store` takes one.
#[derive(Debug)]
pub(super) struct Provider(pub Arc<Identity>);

#[async_trait::async_trait]
impl CredentialProvider for Provider {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.0.keys().await
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.credential.fmt(f)
    }
}
