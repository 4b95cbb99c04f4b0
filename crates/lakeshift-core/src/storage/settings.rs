//! The variables that configure a client, and their checks. `object_store` panics on some mistakes in them, and
//! reports others only as a "builder error". No message repeats a value, which may be a secret.

use std::str::FromStr;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;

/// Names and values.
pub type Environment = Vec<(String, String)>;

/// The variables of this process whose names and values are text.
pub(super) fn environment() -> Environment {
    let variables = std::env::vars_os();
    variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// The variables that start with one prefix, by the rest of their names.
pub(super) struct Variables {
    pub prefix: String,
    all: Environment,
}

enum Kind {
    Endpoint,
    PartOfHostName,
    Credential,
}

impl Variables {
    pub fn with_prefix(environment: &Environment, prefix: &str) -> Self {
        let strip =
            |(name, value): &(String, String)| Some((name.strip_prefix(prefix)?.to_owned(), value.clone()));
        Self { prefix: prefix.to_owned(), all: environment.iter().filter_map(strip).collect() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all
            .iter()
            .find(|(known, value)| known == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// Those of one cloud that its client knows.
    pub fn settings<Key: FromStr>(&self, cloud: &'static str) -> impl Iterator<Item = (Key, &str)> {
        let own = self.all.iter().filter(move |(name, _)| name.starts_with(cloud));
        own.filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value.as_str())))
    }

    pub fn check_s3(&self) -> Result<(), String> {
        use AmazonS3ConfigKey::{
            AccessKeyId, DefaultRegion, Endpoint, Region, S3Endpoint, SecretAccessKey, Token,
        };

        self.check("AWS_", |name| match name.parse().ok()? {
            Endpoint | S3Endpoint => Some(Kind::Endpoint),
            Region | DefaultRegion => Some(Kind::PartOfHostName),
            AccessKeyId | SecretAccessKey | Token => Some(Kind::Credential),
            _ => None,
        })
    }

    pub fn check_azure(&self) -> Result<(), String> {
        use AzureConfigKey::{AccessKey, AccountName, Endpoint, SasKey, Token};

        self.check("AZURE_", |name| match name.parse().ok()? {
            Endpoint => Some(Kind::Endpoint),
            AccountName => Some(Kind::PartOfHostName),
            AccessKey | SasKey | Token => Some(Kind::Credential),
            _ => None,
        })
    }

    fn check(&self, cloud: &str, kind: fn(&str) -> Option<Kind>) -> Result<(), String> {
        let (prefix, allow_http) = (&self.prefix, format!("{cloud}ALLOW_HTTP"));
        for (name, value) in self.all.iter().filter(|(name, _)| name.starts_with(cloud)) {
            let mistake = match kind(&name.to_lowercase()) {
                Some(_) if value.contains(char::is_control) => {
                    "holds a line break or another control character. Remove it"
                }
                Some(Kind::Credential) if cloud == "AZURE_" && !value.is_ascii() => {
                    "is not plain ASCII. Look for a curly quote or an invisible character"
                }
                Some(Kind::Endpoint) => match endpoint_scheme(value).as_deref() {
                    Some("http") if !self.get(&allow_http).is_some_and(is_true) => {
                        &format!("is not encrypted. Use https, or set {prefix}{allow_http}=true")
                    }
                    Some("http" | "https") => continue,
                    _ => NOT_AN_ENDPOINT,
                },
                Some(Kind::PartOfHostName) if !is_part_of_host_name(value) => NOT_IN_A_HOST_NAME,
                _ => continue,
            };
            return Err(format!("{prefix}{name} {mistake}"));
        }
        Ok(())
    }
}

pub(super) const NOT_AN_ENDPOINT: &str = "is not a plain http or https URL. Write it like https://host:9000";
pub(super) const NOT_IN_A_HOST_NAME: &str = "holds a character that no host name can. Remove it";

pub(super) fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&value.to_lowercase().as_str())
}

pub(super) fn is_part_of_host_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The client reads an endpoint with both of these parsers, and quotes it in its errors.
pub(super) fn endpoint_scheme(text: &str) -> Option<String> {
    let (url, uri) = (url::Url::parse(text).ok()?, text.parse::<http::Uri>().ok()?);
    let plain = url.password().is_none() && url.query().is_none() && url.fragment().is_none();
    uri.scheme_str().filter(|_| plain).map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    fn check(variables: &[(&str, &str)]) -> Result<(), String> {
        let variables: Vec<_> =
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let variables = super::Variables::with_prefix(&variables, "");
        variables.check_s3().and(variables.check_azure())
    }

    #[test]
    fn a_mistake_names_its_variable_and_not_its_value() {
        for (name, value, cause) in [
            ("AWS_ENDPOINT_URL", "localhost:9000", "https://"),
            ("AWS_ENDPOINT", "https://localhost:9000 ", "https://"),
            ("AWS_ENDPOINT_URL_S3", "https://me:hunter2@localhost", "https://"),
            ("AWS_ENDPOINT_URL", "http://localhost:9000", "AWS_ALLOW_HTTP=true"),
            ("AWS_REGION", "eu west", "host name"),
            ("AWS_SESSION_TOKEN", "hunter2\r", "line break"),
            ("AZURE_STORAGE_ENDPOINT", "http://localhost/account", "AZURE_ALLOW_HTTP=true"),
            ("AZURE_STORAGE_TOKEN", "hunter2\n", "line break"),
        ] {
            let message = check(&[(name, value)]).unwrap_err();
            assert!(
                message.starts_with(name) && message.contains(cause) && !message.contains(value),
                "{message}"
            );
        }
    }

    #[test]
    fn usual_settings_and_other_programs_variables_pass() {
        let variables = [
            ("AWS_ENDPOINT_URL", "http://[::1]:9000/"),
            ("AWS_ALLOW_HTTP", "TRUE"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_SECRET_ACCESS_KEY", "a b/c+d"),
            ("AWS_PAGER", "less\n"),
            ("AZURE_STORAGE_ENDPOINT", "https://localhost/account"),
        ];
        assert_eq!(check(&variables), Ok(()));
    }
}
