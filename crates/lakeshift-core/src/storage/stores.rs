//! Which object store serves a location, configured from the environment on first use.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;

use super::s3::S3Copier;
use super::{Location, failure, settings};
use crate::error::{Refusal, Result, bail};

#[derive(Clone)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// Set for buckets of the environment's S3 endpoint, between which the server can copy.
    pub s3: Option<Arc<S3Copier>>,
}

/// Has stores that somebody else has set up.
pub trait Lender: Send + Sync {
    fn lend(&self, location: &Location) -> Option<Arc<dyn ObjectStore>>;
}

/// Each store by its origin, with whether it was given to us.
#[derive(Default)]
pub struct Stores(Mutex<HashMap<String, (Store, bool)>>);

impl Stores {
    pub fn insert(&self, location: &Location, store: Store) {
        self.lock().insert(location.origin().to_owned(), (store, true));
    }

    pub fn get(&self, location: &Location, lender: Option<&dyn Lender>) -> Result<Store> {
        let known = self.lock().get(location.origin()).cloned();
        let lender = lender.filter(|_| !location.is_local() && !matches!(known, Some((_, true))));
        match (lender.and_then(|lender| lender.lend(location)), known) {
            // What is lent may be our own store, which can copy on the server.
            (lent, Some((store, _)))
                if lent.as_ref().is_none_or(|lent| Arc::ptr_eq(lent, &store.objects)) =>
            {
                Ok(store)
            }
            (Some(objects), _) => Ok(Store { objects, s3: None }),
            (None, _) => {
                let store = connect(location)?;
                Ok(self.lock().entry(location.origin().to_owned()).or_insert((store, false)).0.clone())
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, (Store, bool)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for dyn Lender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lender")
    }
}

/// A store's own `Debug` may print its keys.
impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.lock().keys()).finish()
    }
}

fn connect(location: &Location) -> Result<Store> {
    let origin = location.origin();
    let plain = |objects: Arc<dyn ObjectStore>| Store { objects, s3: None };
    let failed = |cause| {
        failure("configure a client for", &location.with_key(String::new()), cause).refused(Refusal::Other)
    };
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

pub fn s3(builder: AmazonS3Builder) -> object_store::Result<Store> {
    let store = builder.clone().build()?;
    Ok(Store { objects: Arc::new(store.clone()), s3: Some(Arc::new(S3Copier::new(store, builder))) })
}
