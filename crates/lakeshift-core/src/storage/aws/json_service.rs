//! Signed calls to one of AWS's services that speak JSON, with the identity that a credential gives.
//!
//! AWS's own crate for Glue takes longer to build than DataFusion, and drops the fields that its version does not know.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use object_store::ClientOptions;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use serde_json::Value;

use super::Account;
use super::identity::Identity;
use crate::storage::Credential;
use crate::storage::failure::with_causes;
use crate::storage::settings::{self, Environment};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub struct JsonService {
    client: HttpClient,
    identity: Arc<Identity>,
    endpoint: String,
    name: String,
    region: String,
}

impl JsonService {
    pub fn new(
        service: &str,
        region: &str,
        credential: &Credential,
        environment: &Environment,
    ) -> Result<Self, String> {
        let (account, name) = (Account::read(credential, environment)?, service.to_lowercase());
        let variable = format!("AWS_ENDPOINT_URL_{}", service.to_uppercase());
        let own = account.variables.get(&variable);
        if own.is_some_and(|url| !matches!(settings::endpoint_scheme(url).as_deref(), Some("http" | "https")))
        {
            return Err(format!("{}{variable} {}", account.variables.prefix, settings::NOT_AN_ENDPOINT));
        }
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint = account.endpoint(service, own.map(str::to_owned))?;
        let endpoint = endpoint.unwrap_or_else(|| format!("https://{name}.{region}.{domain}"));
        let options = ClientOptions::new()
            .with_allow_http(true)
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_timeout(ANSWER_TIMEOUT);
        let client = ReqwestConnector::default().connect(&options).map_err(|error| error.to_string())?;
        Ok(Self { client, identity: account.identity(region)?, endpoint, name, region: region.to_owned() })
    }

    /// An error says what the service did, as the rest of a sentence.
    pub async fn call(&self, target: &str, body: &Value) -> Result<(StatusCode, Value), String> {
        let unreachable = |error: &(dyn std::error::Error + 'static)| {
            format!("cannot be reached at {}: {}", self.endpoint, with_causes(error))
        };
        let keys = self.identity.keys().await.map_err(|error| format!("cannot be called: {error}"))?;
        let request =
            http::Request::post(&self.endpoint).header("content-type", "application/x-amz-json-1.1");
        let mut request = request
            .header("x-amz-target", target)
            .body(body.to_string().into())
            .map_err(|error| unreachable(&error))?;
        AwsAuthorizer::new(&keys, &self.name, &self.region).authorize(&mut request, None);
        let (head, body) =
            self.client.execute(request).await.map_err(|error| unreachable(&error))?.into_parts();
        let body = body.bytes().await.map_err(|error| unreachable(&error))?;
        match serde_json::from_slice(&body) {
            Ok(answer) => Ok((head.status, answer)),
            Err(_) if body.is_empty() || head.status.is_server_error() => Ok((head.status, Value::Null)),
            Err(_) => Err(format!(
                "is not what answers at {}: that says {}. Set AWS_ENDPOINT_URL_{}",
                self.endpoint,
                head.status,
                self.name.to_uppercase()
            )),
        }
    }
}
