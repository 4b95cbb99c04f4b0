//! A metastore as a rehearsal sees it. Its entries are as real as the tables that a rehearsal may not change.

use std::sync::Arc;

use super::{Change, Entry, Metastore};
use crate::error::{Result, bail};

#[derive(Debug)]
pub(crate) struct ReadOnly(pub Arc<dyn Metastore>);

impl ReadOnly {
    pub fn refuse<T>(schema: &str, table: &str) -> Result<T> {
        bail!(
            PermissionDenied,
            "This warehouse may change only some folders, and so not the entry of {schema}.{table} in a metastore. Work on \
             a clone in a catalog of its own."
        )
    }
}

#[async_trait::async_trait]
impl Metastore for ReadOnly {
    async fn schemas(&self) -> Result<Vec<String>> {
        self.0.schemas().await
    }

    async fn tables(&self, schema: &str) -> Result<Vec<Entry>> {
        self.0.tables(schema).await
    }

    async fn table(&self, schema: &str, table: &str) -> Result<Option<Entry>> {
        self.0.table(schema, table).await
    }

    async fn partitions(&self, schema: &str, table: &str) -> Result<Vec<(Vec<String>, String)>> {
        self.0.partitions(schema, table).await
    }

    async fn create(&self, schema: &str, entry: &Entry) -> Result<bool> {
        Self::refuse(schema, &entry.name)
    }

    async fn alter(&self, schema: &str, table: &str, _: Change<'_>) -> Result<()> {
        Self::refuse(schema, table)
    }

    async fn check_may_alter(&self, schema: &str, table: &str) -> Result<()> {
        Self::refuse(schema, table)
    }

    async fn drop_table(&self, schema: &str, table: &str) -> Result<()> {
        Self::refuse(schema, table)
    }
}
