//! Which object store serves a location. Each is set up on first use, for one bucket and one credential.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use object_store::ObjectStore;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::list::PaginatedListStore;
use object_store::local::LocalFileSystem;

use super::aws::{self, S3Copier, Vendor};
use super::connection::Connector;
use super::settings::{self, Environment, Variables};
use super::{Credential, Location, Route, failure};
use crate::error::{Refusal, Result, bail};

/// OneLake's domain. It answers a listing that has an offset with no files.
pub(super) const ONELAKE: &str = ".fabric.microsoft.com";

#[derive(Clone)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// Set for a client of our own, whose requests take our extensions.
    pub pages: Option<Arc<dyn PaginatedListStore>>,
    /// Set for a bucket that an S3 server can copy into.
    pub s3: Option<Arc<S3Copier>>,
    /// Set for a bucket whose server may give out temporary keys.
    pub vendor: Option<Arc<Vendor>>,
    pub checks_downloads: bool,
    pub takes_offsets: bool,
}

impl Store {
    /// One that somebody else has set up.
    pub fn plain(objects: Arc<dyn ObjectStore>) -> Self {
        Self { objects, pages: None, s3: None, vendor: None, checks_downloads: false, takes_offsets: true }
    }

    pub(super) fn own(client: Arc<impl ObjectStore + PaginatedListStore>) -> Self {
        Self { pages: Some(client.clone()), checks_downloads: true, ..Self::plain(client) }
    }
}

/// Has stores that somebody else has set up.
pub trait Lender: Send + Sync {
    fn lend(&self, location: &Location) -> Option<Arc<dyn ObjectStore>>;
}

#[derive(Default)]
pub struct Stores {
    /// Stands in for this process's variables.
    environment: Option<Environment>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By origin.
    given: HashMap<String, Store>,
    connected: HashMap<(String, Credential), Store>,
    /// What we have lent out ourselves, and so do not borrow back.
    lent_out: Vec<Weak<dyn ObjectStore>>,
}

impl Stores {
    pub fn with_environment(environment: Environment) -> Self {
        Self { environment: Some(environment), known: Mutex::default() }
    }

    pub(crate) fn environment(&self) -> Environment {
        self.environment.clone().unwrap_or_else(settings::environment)
    }

    pub fn insert(&self, location: &Location, store: Store) {
        self.lock().given.insert(location.origin().to_owned(), store);
    }

    pub(super) fn note_lent_out(&self, store: &Arc<dyn ObjectStore>) {
        let lent_out = &mut self.lock().lent_out;
        lent_out.retain(|store| store.strong_count() > 0);
        lent_out.push(Arc::downgrade(store));
    }

    /// A route comes first, then a store that was given to us, then the lender's, and last the environment.
    pub fn get(
        &self,
        location: &Location,
        route: Option<&Route>,
        lender: Option<&dyn Lender>,
    ) -> Result<Store> {
        if route.is_none() {
            if let Some(given) = self.lock().given.get(location.origin()) {
                return Ok(given.clone());
            }
            let is_ours = |lent: &Arc<dyn ObjectStore>| {
                self.lock().lent_out.iter().any(|ours| std::ptr::addr_eq(ours.as_ptr(), Arc::as_ptr(lent)))
            };
            let lent = lender.filter(|_| !location.is_local()).and_then(|lender| lender.lend(location));
            if let Some(lent) = lent.filter(|lent| !is_ours(lent)) {
                return Ok(Store::plain(lent));
            }
        }
        let key =
            (location.origin().to_owned(), route.map(|route| route.credential.clone()).unwrap_or_default());
        if let Some(known) = self.lock().connected.get(&key) {
            return Ok(known.clone());
        }
        let store = connect(location, &key.1, &self.environment()).map_err(|error| match route {
            Some(route) => error.note(format_args!("That is for the external location {}.", route.name)),
            None => error,
        })?;
        Ok(self.lock().connected.entry(key).or_insert(store).clone())
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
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
        let known = self.lock();
        f.debug_set().entries(known.given.keys()).entries(known.connected.keys()).finish()
    }
}

fn connect(location: &Location, credential: &Credential, environment: &Environment) -> Result<Store> {
    let origin = location.origin();
    let variables = Variables::with_prefix(environment, credential.env_prefix.as_deref().unwrap_or_default());
    let store = match origin.split_once("://").unwrap_or_default() {
        ("file", _) => Ok(Store::plain(Arc::new(LocalFileSystem::new()))),
        ("s3", _) => aws::connect(origin, credential, environment),
        ("gs", _) => google(origin, &variables),
        ("az" | "abfss", _) => azure(origin, &variables),
        (scheme, _) => bail!(
            InvalidLocation,
            "lakeshift cannot reach {scheme}: locations. Use a local path, or an s3:, gs:, az: or abfss: URL."
        ),
    };
    store.map_err(|cause| {
        failure("configure a client for", &location.with_key(String::new()), cause).refused(Refusal::Other)
    })
}

fn azure(origin: &str, variables: &Variables) -> Result<Store, String> {
    use AzureConfigKey::{
        AccessKey, ClientId, Endpoint, MsiResourceId, ObjectId, SasKey, SkipSignature, Token, UseAzureCli,
        UseEmulator, UseFabricEndpoint,
    };

    variables.check_azure()?;
    let identities = [
        AccessKey,
        SasKey,
        Token,
        ClientId,
        ObjectId,
        MsiResourceId,
        UseAzureCli,
        UseEmulator,
        SkipSignature,
    ];
    check_has_identity(variables, "AZURE_", &identities, "AZURE_STORAGE_ACCOUNT_KEY")?;
    let mut builder = MicrosoftAzureBuilder::new().with_url(origin).with_http_connector(Connector::new(None));
    for (key, value) in variables.settings("AZURE_") {
        builder = builder.with_config(key, value);
    }
    // Azure's App Service sets it.
    if let Some(endpoint) = variables.get("IDENTITY_ENDPOINT") {
        builder = builder.with_msi_endpoint(endpoint);
    }
    let is_onelake =
        builder.get_config_value(&UseFabricEndpoint).is_some_and(|value| settings::is_true(&value))
            || builder.get_config_value(&Endpoint).is_some_and(|endpoint| endpoint.contains(ONELAKE));
    let client = builder.build().map_err(|error| error.to_string())?;
    Ok(Store { takes_offsets: !is_onelake, ..Store::own(client.into()) })
}

fn google(origin: &str, variables: &Variables) -> Result<Store, String> {
    use GoogleConfigKey::{ApplicationCredentials, ServiceAccount, ServiceAccountKey, SkipSignature};

    let identities = [ApplicationCredentials, ServiceAccount, ServiceAccountKey, SkipSignature];
    check_has_identity(variables, "GOOGLE_", &identities, "GOOGLE_APPLICATION_CREDENTIALS")?;
    let mut builder =
        GoogleCloudStorageBuilder::new().with_url(origin).with_http_connector(Connector::new(None));
    for (key, value) in variables.settings("GOOGLE_") {
        builder = builder.with_config(key, value);
    }
    builder.build().map(|client| Store::own(client.into())).map_err(|error| error.to_string())
}

/// Without one, the client would fall back on the machine's own identity, which is not the one that was asked for.
fn check_has_identity<Key: std::str::FromStr + PartialEq>(
    variables: &Variables,
    cloud: &'static str,
    identities: &[Key],
    example: &str,
) -> Result<(), String> {
    let prefix = &variables.prefix;
    match prefix.is_empty() || variables.settings(cloud).any(|(key, _)| identities.contains(&key)) {
        true => Ok(()),
        false => Err(format!(
            "no variable that starts with {prefix}{cloud} gives a credential. Set {prefix}{example}"
        )),
    }
}
