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
use super::{Location, failure, settings};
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
    let failed = |cause| failure("configure a client for", &location.with_key(String::new()), cause);
    let store = match origin.split_once("://").unwrap_or_default() {
        ("file", _) => Ok(plain(Arc::new(LocalFileSystem::new()))),
        ("s3", _) => {
            settings::check_s3(&settings::environment()).map_err(failed)?;
            s3(AmazonS3Builder::from_env().with_url(origin))
        }
        ("gs", _) => {
            GoogleCloudStorageBuilder::from_env().with_url(origin).build().map(|s| plain(Arc::new(s)))
        }
        ("az" | "abfss", _) => {
            settings::check_azure(&settings::environment()).map_err(failed)?;
            MicrosoftAzureBuilder::from_env().with_url(origin).build().map(|s| plain(Arc::new(s)))
        }
        (scheme, _) => bail!(
            InvalidLocation,
            "lakeshift cannot reach {scheme}: locations. Use a local path, or an s3:, gs:, az: or abfss: URL."
        ),
    };
    store.map_err(|error| failed(error.to_string()))
}

pub(super) fn s3(builder: AmazonS3Builder) -> object_store::Result<Store> {
    let store = builder.clone().build()?;
    Ok(Store { objects: Arc::new(store.clone()), s3: Some(Arc::new(S3Copier::new(store, builder))) })
}
