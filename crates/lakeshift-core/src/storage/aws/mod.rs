//! A client for one S3 bucket, set up by AWS's conventions.

mod copier;
mod identity;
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
pub use self::policy::{Reach, Writes};
pub(super) use self::signer::Signer;
pub use self::vendor::{TemporaryKeys, Vendor};
use super::Credential;
use super::connection::Connector;
use super::failure::with_causes;
use super::settings::{self, Environment, Variables};
use super::stores::Store;

pub(super) fn connect(
    origin: &str,
    credential: &Credential,
    environment: &Environment,
) -> Result<Store, String> {
    let variables = Variables::with_prefix(environment, credential.env_prefix.as_deref().unwrap_or_default());
    variables.check_s3()?;
    let mut builder = AmazonS3Builder::new().with_url(origin);
    for (key, value) in variables.settings("AWS_") {
        builder = builder.with_config(key, value);
    }
    let setting = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
    let is_on = |key| setting(key).is_some_and(|value| settings::is_true(&value));
    let (is_anonymous, pays) = (is_on(Key::SkipSignature), is_on(Key::RequestPayer));

    let profile = credential.profile.as_deref().or(variables.get("AWS_PROFILE"));
    let files = match (&credential.env_prefix, profile) {
        (Some(_), None) => Profile::default(),
        _ => Profile::read(environment, profile)?,
    };
    // AWS lets a variable win over a profile. But the variables are about another account than a profile that the
    // credential itself names.
    let choose = |variable: Option<String>, in_profile: Option<String>| match credential.profile {
        Some(_) => in_profile.or(variable),
        None => variable.or(in_profile),
    };
    let own_endpoint = setting(Key::S3Endpoint).or(setting(Key::Endpoint));
    let endpoint = choose(own_endpoint.clone(), files.endpoint("S3")?);
    let region = choose(setting(Key::Region), files.region()?).unwrap_or_else(|| "us-east-1".to_owned());
    let keys = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token].map(setting);
    let source = match (keys, profile) {
        (_, Some(profile)) if credential.profile.is_some() => Source::Profile(profile.to_owned()),
        ([Some(id), Some(secret), token], _) => Source::keys(id, secret, token),
        ([Some(_), None, _] | [None, Some(_), _], _) => {
            let prefix = &variables.prefix;
            return Err(format!(
                "set both {prefix}AWS_ACCESS_KEY_ID and {prefix}AWS_SECRET_ACCESS_KEY, or neither"
            ));
        }
        (_, Some(profile)) if credential.env_prefix.is_some() => Source::Profile(profile.to_owned()),
        // The machine's own identity is not the one that was asked for.
        _ if credential.env_prefix.is_some() && !is_anonymous => {
            let prefix = &variables.prefix;
            return Err(format!(
                "set {prefix}AWS_ACCESS_KEY_ID and {prefix}AWS_SECRET_ACCESS_KEY, or {prefix}AWS_PROFILE"
            ));
        }
        _ => Source::Machine { metadata_endpoint: setting(Key::MetadataEndpoint) },
    };
    let sts_endpoint = choose(setting(Key::StsEndpoint).or(setting(Key::Endpoint)), files.endpoint("STS")?);
    let identity = Arc::new(Identity::new(source.clone(), credential, &region, sts_endpoint.clone()));
    let without_role = match credential.role_arn {
        Some(_) => Arc::new(Identity::new(source, &Credential::default(), &region, None)),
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
