//! A client for one S3 bucket, set up by AWS's conventions.

mod copier;
mod identity;
#[cfg(feature = "glue")]
mod json_service;
mod policy;
mod signer;
mod sts;
mod vendor;

use std::collections::HashMap;
use std::sync::Arc;

use aws_runtime::env_config::EnvConfigValue;
use aws_runtime::env_config::file::EnvConfigFiles;
use aws_runtime::env_config::section::EnvConfigSections;
use aws_types::os_shim_internal::{Env, Fs};
use futures::FutureExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

pub use self::copier::S3Copier;
pub(super) use self::identity::NO_CREDENTIALS;
use self::identity::{Identity, Provider, Source};
#[cfg(feature = "glue")]
pub(crate) use self::json_service::JsonService;
pub use self::policy::{Reach, Writes};
pub(super) use self::signer::Signer;
pub use self::vendor::{TemporaryKeys, Vendor};
use super::Credential;
use super::connection::Connector;
use super::failure::with_causes;
use super::settings::{self, Environment, Variables};
use super::stores::Store;

/// What the variables and the profile of one credential say.
struct Account {
    variables: Variables,
    /// It has the variables that `object_store` knows.
    builder: AmazonS3Builder,
    files: Profile,
    profile: Option<String>,
    credential: Credential,
}

impl Account {
    fn read(credential: &Credential, environment: &Environment) -> Result<Self, String> {
        let variables =
            Variables::with_prefix(environment, credential.env_prefix.as_deref().unwrap_or_default());
        variables.check_s3()?;
        let builder = variables
            .settings("AWS_")
            .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
        let profile = credential.profile.as_deref().or(variables.get("AWS_PROFILE")).map(str::to_owned);
        let files = match (&credential.env_prefix, &profile) {
            (Some(_), None) => Profile::default(),
            _ => Profile::read(environment, profile.as_deref())?,
        };
        Ok(Self { variables, builder, files, profile, credential: credential.clone() })
    }

    fn setting(&self, key: Key) -> Option<String> {
        self.builder.get_config_value(&key).filter(|value| !value.is_empty())
    }

    fn is_on(&self, key: Key) -> bool {
        self.setting(key).is_some_and(|value| settings::is_true(&value))
    }

    /// AWS lets a variable win over a profile. But the variables are about another account than a profile that the
    /// credential itself names.
    fn choose(&self, variable: Option<String>, in_profile: Option<String>) -> Option<String> {
        match self.credential.profile {
            Some(_) => in_profile.or(variable),
            None => variable.or(in_profile),
        }
    }

    /// `own` is the variable for that service alone.
    fn endpoint(&self, service: &str, own: Option<String>) -> Result<Option<String>, String> {
        Ok(self.choose(own.or(self.setting(Key::Endpoint)), self.files.endpoint(service)?))
    }

    fn source(&self) -> Result<Source, String> {
        let Self { credential, profile, variables: Variables { prefix, .. }, .. } = self;
        let keys = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token].map(|key| self.setting(key));
        Ok(match (keys, profile) {
            (_, Some(profile)) if credential.profile.is_some() => Source::Profile(profile.clone()),
            ([Some(id), Some(secret), token], _) => Source::keys(id, secret, token),
            ([Some(_), None, _] | [None, Some(_), _], _) => {
                return Err(format!(
                    "set both {prefix}AWS_ACCESS_KEY_ID and {prefix}AWS_SECRET_ACCESS_KEY, or neither"
                ));
            }
            (_, Some(profile)) if credential.env_prefix.is_some() => Source::Profile(profile.clone()),
            // The machine's own identity is not the one that was asked for.
            _ if credential.env_prefix.is_some() && !self.is_on(Key::SkipSignature) => {
                return Err(format!(
                    "set {prefix}AWS_ACCESS_KEY_ID and {prefix}AWS_SECRET_ACCESS_KEY, or {prefix}AWS_PROFILE"
                ));
            }
            _ => Source::Machine { metadata_endpoint: self.setting(Key::MetadataEndpoint) },
        })
    }

    fn sts_endpoint(&self) -> Result<Option<String>, String> {
        self.endpoint("STS", self.setting(Key::StsEndpoint))
    }

    fn identity(&self, region: &str) -> Result<Arc<Identity>, String> {
        Ok(Arc::new(Identity::new(self.source()?, &self.credential, region, self.sts_endpoint()?)))
    }
}

pub(super) fn connect(
    origin: &str,
    credential: &Credential,
    environment: &Environment,
) -> Result<Store, String> {
    let account = Account::read(credential, environment)?;
    let Account { variables, files, .. } = &account;
    let (is_anonymous, pays) = (account.is_on(Key::SkipSignature), account.is_on(Key::RequestPayer));
    let own_endpoint = account.setting(Key::S3Endpoint).or(account.setting(Key::Endpoint));
    let endpoint = account.endpoint("S3", own_endpoint.clone())?;
    let region = account
        .choose(account.setting(Key::Region), files.region()?)
        .unwrap_or_else(|| "us-east-1".to_owned());
    let (identity, mut builder) = (account.identity(&region)?, account.builder.clone().with_url(origin));
    let sts_endpoint = account.sts_endpoint()?;
    let without_role = match credential.role_arn {
        Some(_) => Arc::new(Identity::new(account.source()?, &Credential::default(), &region, None)),
        None => identity.clone(),
    };

    if let Some(endpoint) = endpoint.as_ref().filter(|_| endpoint != own_endpoint) {
        // AWS's own tools take an `http:` endpoint in a profile as it stands.
        builder =
            builder.with_config(Key::S3Endpoint, endpoint).with_allow_http(endpoint.starts_with("http:"));
    }
    let signer = Signer::new((!is_anonymous).then(|| identity.clone()), &region, pays);
    let connector = Connector::new(Some(signer));
    let builder = builder
        .with_region(&region)
        .with_credentials(Arc::new(Provider(identity)))
        .with_http_connector(connector.clone());
    let store = Arc::new(builder.clone().build().map_err(|error| error.to_string())?);
    let vendor = (!is_anonymous).then(|| Vendor {
        caller: without_role,
        credential: credential.clone(),
        region,
        s3_endpoint: endpoint.clone(),
        sts_endpoint,
        settings: builder.clone(),
        is_trusted: Default::default(),
    });
    let copier = (!is_anonymous).then(|| S3Copier::new(store.clone(), builder, connector, endpoint).into());
    let checks_downloads = variables
        .get("AWS_RESPONSE_CHECKSUM_VALIDATION")
        .or(files.sections.get("response_checksum_validation"))
        .is_none_or(|when| !when.eq_ignore_ascii_case("when_required"));
    Ok(Store { s3: copier, vendor: vendor.map(Arc::new), checks_downloads, ..Store::own(store) })
}

/// One profile of AWS's config and credentials files.
#[derive(Default)]
struct Profile {
    sections: EnvConfigSections,
}

impl Profile {
    fn read(environment: &Environment, name: Option<&str>) -> Result<Self, String> {
        let (disk, files) = (Fs::real(), EnvConfigFiles::default());
        let variables = Env::from(HashMap::from_iter(environment.iter().cloned()));
        let load =
            aws_config::profile::load(&disk, &variables, &files, name.map(|name| name.to_owned().into()));
        // It reads the files without waiting.
        let sections = load.now_or_never().ok_or("AWS's config files are not ready")?.map_err(|error| {
            format!("{}. Mend that file, and save it as UTF-8 without a byte-order mark", with_causes(&error))
        })?;
        match name.filter(|name| sections.get_profile(name).is_none()) {
            Some(name) => Err(format!(
                "there is no profile {name}. Add it to ~/.aws/config or ~/.aws/credentials, or to the files that \
                 AWS_CONFIG_FILE and AWS_SHARED_CREDENTIALS_FILE name"
            )),
            None => Ok(Self { sections }),
        }
    }

    fn endpoint(&self, service: &str) -> Result<Option<String>, String> {
        let (key, no_variables) =
            (EnvConfigValue::new().profile("endpoint_url").service_id(service), Env::from_slice(&[]));
        let Some((url, _)) = key.load(&no_variables, Some(&self.sections)) else { return Ok(None) };
        match settings::endpoint_scheme(&url).as_deref() {
            Some("http" | "https") => Ok(Some(url.into_owned())),
            _ => Err(self.mistake("endpoint_url", settings::NOT_AN_ENDPOINT)),
        }
    }

    fn region(&self) -> Result<Option<String>, String> {
        match self.sections.get("region").filter(|region| !region.is_empty()) {
            Some(region) if !settings::is_part_of_host_name(region) => {
                Err(self.mistake("region", settings::NOT_IN_A_HOST_NAME))
            }
            region => Ok(region.map(str::to_owned)),
        }
    }

    fn mistake(&self, key: &str, what: &str) -> String {
        format!("{key} in the profile {} {what}", self.sections.selected_profile())
    }
}
