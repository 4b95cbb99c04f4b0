//! Which credential serves a location. A credential says where to find a secret, and never holds one.

use std::fmt::Debug;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Location;
use crate::error::{Result, bail};

/// The default is the environment's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// A profile in AWS's config and credentials files.
    pub profile: Option<String>,
    /// Stands before the usual name of each variable.
    pub env_prefix: Option<String>,
    /// A role to assume with what the others give.
    pub role_arn: Option<String>,
    pub external_id: Option<String>,
}

impl Credential {
    /// No message repeats a value, since somebody may have pasted a secret.
    pub fn from_options(options: Vec<(String, String)>) -> Result<Self> {
        let mut credential = Self::default();
        for (key, value) in options {
            let key = key.to_lowercase();
            let only = |extra: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
            let (slot, is_valid, example) = match key.as_str() {
                "profile" => (&mut credential.profile, only("_-/.%@:+"), "dr"),
                "env_prefix" => (&mut credential.env_prefix, only("_"), "DR_"),
                "role_arn" => {
                    let is_valid = value.starts_with("arn:") && only("_+=,.@:/-");
                    (&mut credential.role_arn, is_valid, "arn:aws:iam::123456789012:role/dr")
                }
                "external_id" => (&mut credential.external_id, only("_+=,.@:/-"), "lake-7"),
                _ => bail!(
                    InvalidArgument,
                    "A storage credential has no option {key}. It takes profile, env_prefix, role_arn and external_id, \
                     which say where to find a secret. The catalog never stores one."
                ),
            };
            if !is_valid || value.is_empty() || value.len() > 2048 {
                bail!(InvalidArgument, "The value of {key} cannot be used. Write one like '{example}'.");
            }
            if slot.replace(value).is_some() {
                bail!(InvalidArgument, "The option {key} is given twice. Give it once.");
            }
        }
        match &credential {
            Self { profile: Some(_), env_prefix: Some(prefix), .. } => bail!(
                InvalidArgument,
                "Give either profile or env_prefix. For both, set the variable {prefix}AWS_PROFILE."
            ),
            Self { external_id: Some(_), role_arn: None, .. } => {
                bail!(InvalidArgument, "external_id is for a role. Give role_arn too.")
            }
            _ if credential == Self::default() => {
                bail!(InvalidArgument, "A storage credential needs profile, env_prefix or role_arn.")
            }
            _ => Ok(credential),
        }
    }

    pub fn options(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { profile, env_prefix, role_arn, external_id } = self;
        [
            ("profile", profile),
            ("env_prefix", env_prefix),
            ("role_arn", role_arn),
            ("external_id", external_id),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.as_deref()?)))
    }

    /// Refuses a location whose store this cannot serve.
    pub fn check_serves(&self, url: &Location) -> Result<()> {
        match url.origin().split(':').next().unwrap_or_default() {
            "s3" => Ok(()),
            "gs" | "az" | "abfss" if self.profile.is_none() && self.role_arn.is_none() => Ok(()),
            "gs" | "az" | "abfss" => {
                bail!(
                    InvalidArgument,
                    "Profiles and roles are for S3. For {url}, use a credential with env_prefix."
                )
            }
            _ => bail!(InvalidLocation, "{url} takes no credential. Give an s3:, gs:, az: or abfss: URL."),
        }
    }
}

/// An external location: all that lies at or below `url` is reached with `credential`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub name: String,
    pub url: Location,
    pub credential: Credential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
}

/// Says whether one principal may use a route's credential for a file.
pub trait Guard: Debug + Send + Sync {
    fn check(&self, route: &Route, file: &Location, usage: Use) -> Result<()>;
}

#[derive(Clone, Debug, Default)]
pub struct Routes {
    pub all: Vec<Route>,
    /// Absent for whoever may use them all.
    pub guard: Option<Arc<dyn Guard>>,
}

impl Routes {
    /// The longest that matches.
    pub fn to(&self, location: &Location) -> Option<&Route> {
        self.all.iter().filter(|route| route.url.contains(location)).max_by_key(|route| route.url.key().len())
    }

    pub(super) fn check(&self, location: &Location, usage: Use) -> Result<()> {
        match (&self.guard, self.to(location)) {
            (Some(guard), Some(route)) => guard.check(route, location, usage),
            _ => Ok(()),
        }
    }
}
