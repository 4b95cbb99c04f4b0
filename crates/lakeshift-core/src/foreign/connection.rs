//! What `CREATE CONNECTION` says about a metastore. It never holds a secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Metastore;
use crate::error::{Result, bail, error};
use crate::storage::Credential;
use crate::storage::stores::Stores;

const HIVE_PORT: u16 = 9083;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Connection {
    /// Each server as `host:port`. The first that answers is used.
    HiveMetastore { servers: Vec<String> },
    /// `credential` is the name of a storage credential.
    Glue { aws_region: String, aws_account_id: Option<String>, credential: Option<String> },
}

impl Connection {
    /// No message repeats a value, since somebody may have pasted a secret.
    pub fn new(kind: &str, options: Vec<(String, String)>) -> Result<Self> {
        let (kind, count) = (kind.to_lowercase(), options.len());
        let mut options =
            BTreeMap::from_iter(options.into_iter().map(|(key, value)| (key.to_lowercase(), value)));
        if options.len() < count {
            bail!(InvalidArgument, "An option is given twice. Give each once.");
        }
        let known: &[_] = match kind.as_str() {
            "hive_metastore" => &["uri"],
            "glue" => &["aws_region", "aws_account_id", "credential"],
            _ => bail!(Unsupported, "A connection cannot have the type {kind}. Use hive_metastore or glue."),
        };
        if let Some(key) = options.keys().find(|key| !known.contains(&key.as_str())) {
            bail!(
                InvalidArgument,
                "A connection of the type {kind} has no option {key}. It takes {}.",
                known.join(", ")
            );
        }
        let mistake =
            |key, example| error!(InvalidArgument, "The connection needs an option like {key} '{example}'.");
        if kind == "hive_metastore" {
            let servers =
                options.remove("uri").unwrap_or_default().split(',').map(server).collect::<Option<_>>();
            return Ok(Self::HiveMetastore {
                servers: servers.ok_or_else(|| mistake("uri", "thrift://host:9083"))?,
            });
        }
        let is_region = |text: &String| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        };
        let aws_region = options
            .remove("aws_region")
            .filter(is_region)
            .ok_or_else(|| mistake("aws_region", "eu-west-1"))?;
        let aws_account_id = options.remove("aws_account_id");
        if aws_account_id
            .as_ref()
            .is_some_and(|id| id.len() != 12 || id.contains(|c: char| !c.is_ascii_digit()))
        {
            return Err(mistake("aws_account_id", "123456789012"));
        }
        Ok(Self::Glue {
            aws_region,
            aws_account_id,
            credential: options.remove("credential").map(|name| name.to_lowercase()),
        })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::HiveMetastore { .. } => "hive_metastore",
            Self::Glue { .. } => "glue",
        }
    }

    pub fn options(&self) -> Vec<(&'static str, String)> {
        match self.clone() {
            Self::HiveMetastore { servers } => {
                vec![(
                    "uri",
                    Vec::from_iter(servers.iter().map(|server| format!("thrift://{server}"))).join(","),
                )]
            }
            Self::Glue { aws_region, aws_account_id, credential } => {
                let options = [
                    ("aws_region", Some(aws_region)),
                    ("aws_account_id", aws_account_id),
                    ("credential", credential),
                ];
                options.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
            }
        }
    }

    pub fn credential(&self) -> Option<&str> {
        match self {
            Self::HiveMetastore { .. } => None,
            Self::Glue { credential, .. } => credential.as_deref(),
        }
    }

    /// It makes no request. `stores` has the environment.
    #[allow(unused_variables, unreachable_patterns, reason = "that depends on the cargo features")]
    pub fn open(&self, credential: &Credential, stores: &Stores) -> Result<Arc<dyn Metastore>> {
        match self {
            #[cfg(feature = "hive")]
            Self::HiveMetastore { servers } => Ok(Arc::new(super::hive::Hive::new(servers))),
            #[cfg(feature = "glue")]
            Self::Glue { aws_region, aws_account_id, credential: _ } => {
                Ok(Arc::new(super::glue::Glue::new(aws_region, aws_account_id.clone(), credential, stores)?))
            }
            _ => bail!(
                Unsupported,
                "This build of lakeshift lacks the type {}. Build it with the cargo features hive and glue.",
                self.kind()
            ),
        }
    }
}

fn server(uri: &str) -> Option<String> {
    let url = url::Url::parse(uri.trim()).ok().filter(|url| url.scheme() == "thrift")?;
    let is_plain = url.username().is_empty()
        && url.password().is_none()
        && ["", "/"].contains(&&url[url::Position::BeforePath..]);
    Some(format!("{}:{}", url.host_str().filter(|_| is_plain)?, url.port().unwrap_or(HIVE_PORT)))
}
