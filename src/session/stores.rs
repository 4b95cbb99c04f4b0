//! The object stores that an app has registered with its session.

use std::sync::Arc;

use datafusion::execution::object_store::ObjectStoreRegistry;
use lakeshift_core::storage::{Lender, Location};
use object_store::ObjectStore;

pub(super) struct SessionStores(pub Arc<dyn ObjectStoreRegistry>);

impl Lender for SessionStores {
    fn lend(&self, location: &Location) -> Option<Arc<dyn ObjectStore>> {
        // DataFusion finds a store by its host alone, and would serve one Azure container for another.
        let url = url::Url::parse(location.origin()).ok().filter(|url| url.username().is_empty())?;
        self.0.get_store(&url).ok()
    }
}
