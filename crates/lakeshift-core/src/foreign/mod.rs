//! The services behind foreign catalogs: a Hive Metastore and AWS Glue. Both are called a metastore here.

mod connection;
mod entry;
#[cfg(feature = "glue")]
mod glue;
#[cfg(feature = "hive")]
mod hive;
mod read_only;

use std::fmt::Debug;

pub use self::connection::Connection;
pub use self::entry::{Entry, Format};
pub(crate) use self::entry::{parse as parse_location, spell as spell_location};
pub(crate) use self::read_only::ReadOnly;
use crate::error::Result;

/// Changes an entry in place, and says whether to store it. It may be called again, with a newer entry.
pub type Change<'a> = &'a (dyn Fn(&mut Entry) -> Result<bool> + Sync);

/// The tests check one contract on each. No call deletes or moves a file.
#[async_trait::async_trait]
pub trait Metastore: Debug + Send + Sync {
    async fn schemas(&self) -> Result<Vec<String>>;

    /// None for a schema that is not there.
    async fn tables(&self, schema: &str) -> Result<Vec<Entry>>;

    async fn table(&self, schema: &str, table: &str) -> Result<Option<Entry>>;

    /// Each partition's values, and its location.
    async fn partitions(&self, schema: &str, table: &str) -> Result<Vec<(Vec<String>, String)>>;

    /// Says whether the name was free. Of several calls for one name, one wins.
    async fn create(&self, schema: &str, entry: &Entry) -> Result<bool>;

    /// Stores the type, the location and the parameters as `change` leaves them, and keeps all else. It does nothing if there
    /// is no such table. Where the service can tell that the entry has changed since it was read, it starts again.
    async fn alter(&self, schema: &str, table: &str, change: Change<'_>) -> Result<()>;

    /// Fails if [`Self::alter`] would be refused. The entry stays as it is.
    async fn check_may_alter(&self, schema: &str, table: &str) -> Result<()>;

    /// One that is gone already is no error.
    async fn drop_table(&self, schema: &str, table: &str) -> Result<()>;
}
