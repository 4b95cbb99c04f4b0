//! The clients for the metastores of foreign catalogs. Each is set up on first use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::Warehouse;
use crate::error::Result;
use crate::foreign::{Connection, Metastore, ReadOnly};
use crate::storage::Credential;

pub type Metastores = Arc<Mutex<HashMap<(Connection, Credential), Arc<dyn Metastore>>>>;

impl Warehouse {
    pub async fn metastore(&self, connection: &str) -> Result<Arc<dyn Metastore>> {
        let (entry, credential) = self.catalog.connection(connection).await?;
        let (key, mut known) =
            ((entry.connection, credential), self.metastores.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(metastore) = known.get(&key) {
            return Ok(metastore.clone());
        }
        let mut metastore = key.0.open(&key.1, &self.storage.stores)?;
        if self.storage.is_confined() {
            metastore = Arc::new(ReadOnly(metastore));
        }
        Ok(known.entry(key).or_insert(metastore).clone())
    }

    /// `None` for a catalog of our own.
    pub async fn metastore_of(&self, catalog: &str) -> Result<Option<Arc<dyn Metastore>>> {
        match self.catalog.foreign_catalogs().await?.iter().find(|foreign| foreign.name == catalog) {
            Some(foreign) => self.metastore(&foreign.connection).await.map(Some),
            None => Ok(None),
        }
    }
}
