//! Which object store serves a location, configured from the environment on first use.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;

use super::s3::S3Copier;
use super::{Location, failure};
use crate::error::{Result, bail};

#[derive(Clone)]
pub(super) struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// Set for buckets of the environment's S3 endpoint, between which the server can copy.
    pub s3: Option<Arc<S3Copier>>,
}

#[derive(Default)]
pub(super) struct Stores(Mutex<HashMap<String, Store>>);

impl Stores {
    pub fn register(&self, location: &Location, objects: Arc<dyn ObjectStore>) {
        self.insert(location, Store { objects, s3: None });
    }

    pub fn insert(&self, location: &Location, store: Store) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(location.origin().to_owned(), store);
    }

    pub fn get(&self, location: &Location) -> Result<Store> {
        if let Some(store) = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(location.origin()) {
            return Ok(store.clone());
        }
        let store = connect(location)?;
        self.insert(location, store.clone());
        Ok(store)
    }
}

/// A store's own `Debug` may print its keys.
impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.lock().unwrap_or_else(PoisonError::into_inner).keys()).finish()
    }
}

fn connect(location: &Location) -> Result<Store> {
    let origin = location.origin();
    let plain = |objects: Arc<dyn ObjectStore>| Store { objects, s3: None };
    let store = match origin.split_once("://").unwrap_or_default() {
        ("file", _) => Ok(plain(Arc::new(LocalFileSystem::new()))),
        ("s3", _) => s3(AmazonS3Builder::from_env().with_url(origin)),
        ("gs", _) => {
            GoogleCloudStorageBuilder::from_env().with_url(origin).build().map(|s| plain(Arc::new(s)))
        }
        ("az" | "abfs" | "abfss", _) => {
            MicrosoftAzureBuilder::from_env().with_url(origin).build().map(|s| plain(Arc::new(s)))
        }
        (scheme, _) => bail!(
            InvalidLocation,
            "lakeshift cannot reach {scheme}: locations. Use a local path, or an s3:, gs:, az: or abfss: URL."
        ),
    };
    store.map_err(|error| failure("configure a client for", location, error))
}

pub(super) fn s3(builder: AmazonS3Builder) -> object_store::Result<Store> {
    let store = builder.clone().build()?;
    Ok(Store { objects: Arc::new(store.clone()), s3: Some(Arc::new(S3Copier::new(store, builder))) })
}

/// Takes secrets out of a client's message, which may quote a signed URL or the server's echo of a key.
pub(crate) fn redact(message: &str) -> String {
    let secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|prefix| name.starts_with(prefix))
            && ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word))
    };
    let secrets = std::env::vars_os()
        .filter_map(|(name, value)| secret(name.to_str()?).then_some(value.into_string().ok()?));
    hide(message, secrets)
}

fn hide(message: &str, secrets: impl Iterator<Item = String>) -> String {
    let without_query = |word: &str| match word.split_once('?') {
        Some((url, _)) if url.contains("://") => url.to_owned(),
        _ => word.to_owned(),
    };
    let message = message.split(' ').map(without_query).collect::<Vec<_>>().join(" ");
    secrets
        .filter(|secret| secret.len() >= 6)
        .fold(message, |message, secret| message.replace(&secret, "***"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn signed_urls_and_echoed_keys_leave_a_message() {
        let message = "GET https://a.example/t?sig=abc failed: <Key>AKIAEXAMPLE</Key>";
        let hidden = super::hide(message, ["AKIAEXAMPLE".to_owned()].into_iter());
        assert_eq!(hidden, "GET https://a.example/t failed: <Key>***</Key>");
    }
}
