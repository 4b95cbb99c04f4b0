//! `MSCK REPAIR TABLE … SYNC METADATA`.

use crate::delta::Access;
use crate::delta::definition::properties::{ICEBERG_COMPAT_V2, UNIFORM};
use crate::error::{Result, bail};
use crate::table::{Table, uniform};
use crate::warehouse::Warehouse;

impl Warehouse {
    /// Brings the Iceberg metadata up to date with what other engines have committed.
    pub async fn sync_metadata(&self, table: Table) -> Result<()> {
        table.check(Access::Commit)?;
        if !table.snapshot.definition.publishes_iceberg() {
            bail!(
                InvalidArgument,
                "{table} has no Iceberg metadata to sync. Set '{ICEBERG_COMPAT_V2}' = 'true' and '{UNIFORM}' = 'iceberg'."
            );
        }
        uniform::sync(self, table.snapshot).await
    }
}
