//! Keeps a table's Iceberg metadata at its newest version, while UniForm is on.

use crate::delta::Snapshot;
use crate::error::{ErrorClass, Result};
use crate::iceberg;
use crate::warehouse::Warehouse;

/// Under a writer that is always ahead, that writer's own turn is the last.
const MOST_ROUNDS: u32 = 10;

/// Publishes the newest version, or withdraws what was published if UniForm is off there.
pub async fn sync(warehouse: &Warehouse, known: Snapshot) -> Result<()> {
    let mut table = known.advance().await?;
    for _ in 0..MOST_ROUNDS {
        if table.definition.publishes_iceberg() && table.fence()?.is_none() {
            let published = iceberg::publish(&table, warehouse.now()).await;
            // Trying again cannot help, so the older metadata would stay stale for good.
            if published.as_ref().is_err_and(|error| error.class() == ErrorClass::IcebergIncompatible) {
                iceberg::withdraw(&table.log).await?;
            }
            published?;
        } else {
            iceberg::withdraw(&table.log).await?;
        }
        // A rival may have published a later version first, and we have then set its hint back.
        let published = table.version;
        table = table.advance().await?;
        if table.version == published {
            break;
        }
    }
    Ok(())
}

/// The same after a commit, which stands without it. `known` is any version up to that commit.
pub(crate) async fn follow_commit(warehouse: &Warehouse, known: impl Future<Output = Result<Snapshot>>) {
    if let Err(error) = Box::pin(async { sync(warehouse, known.await?).await }).await {
        tracing::warn!(
            "the commit stands, but Iceberg readers do not see it until MSCK REPAIR TABLE … SYNC METADATA: {error}"
        );
    }
}
