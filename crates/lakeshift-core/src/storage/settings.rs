//! Checks the variables that configure a client. `object_store` panics on some mistakes in them, and reports
//! others only as a "builder error". No message repeats a value, which may be a secret.

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;

/// The variables of the environment whose names and values are text.
pub(super) fn environment() -> Vec<(String, String)> {
    let variables = std::env::vars_os();
    variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

enum Kind {
    Endpoint,
    PartOfHostName,
    Credential,
}

pub(super) fn check_s3(variables: &[(String, String)]) -> Result<(), String> {
    use AmazonS3ConfigKey::{
        AccessKeyId, DefaultRegion, Endpoint, Region, S3Endpoint, SecretAccessKey, Token,
    };

    check(variables, "AWS_", |name| match name.parse().ok()? {
        Endpoint | S3Endpoint => Some(Kind::Endpoint),
        Region | DefaultRegion => Some(Kind::PartOfHostName),
        AccessKeyId | SecretAccessKey | Token => Some(Kind::Credential),
        _ => None,
    })
}

pub(super) fn check_azure(variables: &[(String, String)]) -> Result<(), String> {
    use AzureConfigKey::{AccessKey, AccountName, Endpoint, SasKey, Token};

    check(variables, "AZURE_", |name| match name.parse().ok()? {
        Endpoint => Some(Kind::Endpoint),
        AccountName => Some(Kind::PartOfHostName),
        AccessKey | SasKey | Token => Some(Kind::Credential),
        _ => None,
    })
}

fn check(variables: &[(String, String)], prefix: &str, kind: fn(&str) -> Option<Kind>) -> Result<(), String> {
    let allow_http = format!("{prefix}ALLOW_HTTP");
    let is_true = |value: &str| ["1", "true", "on", "yes", "y"].contains(&value.to_lowercase().as_str());
    let http_allowed = variables.iter().any(|(name, value)| *name == allow_http && is_true(value));
    for (name, value) in variables.iter().filter(|(name, _)| name.starts_with(prefix)) {
        let mistake = match kind(&name.to_lowercase()) {
            Some(_) if value.contains(char::is_control) => {
                "holds a line break or another control character. Remove it"
            }
            Some(Kind::Endpoint) => match endpoint_scheme(value).as_deref() {
                Some("http") if !http_allowed => {
                    &format!("is not encrypted. Use https, or set {allow_http}=true")
                }
                Some("http" | "https") => continue,
                _ => "is not a plain http or https URL. Write it like https://host:9000",
            },
            Some(Kind::PartOfHostName)
                if value.contains(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)) =>
            {
                "holds a character that no host name can. Remove it"
            }
            _ => continue,
        };
        return Err(format!("{name} {mistake}"));
    }
    Ok(())
}

/// The client reads an endpoint with both of these parsers, and quotes it in its errors.
fn endpoint_scheme(text: &str) -> Option<String> {
    let (url, uri) = (url::Url::parse(text).ok()?, text.parse::<http::Uri>().ok()?);
    let plain = url.password().is_none() && url.query().is_none() && url.fragment().is_none();
    uri.scheme_str().filter(|_| plain).map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    fn check(variables: &[(&str, &str)]) -> Result<(), String> {
        let variables: Vec<_> =
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        super::check_s3(&variables).and(super::check_azure(&variables))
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
