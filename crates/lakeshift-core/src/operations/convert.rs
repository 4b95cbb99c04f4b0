//! `CONVERT TO DELTA`: gives a folder of Parquet files or an Iceberg table a log, and changes none of its files.

use std::collections::HashSet;

use tokio::sync::Mutex;

use crate::catalog::{Privilege, Right};
use crate::copy::Tally;
use crate::delta::log::checkpoint;
use crate::delta::{Action, Snapshot};
use crate::error::{Result, bail, error};
use crate::import::{FolderRights, Import, ImportSource, REWRITTEN_FOLDER};
use crate::storage::Location;
use crate::table::Table;
use crate::warehouse::Warehouse;

#[derive(Clone, Copy, Debug, Default)]
pub struct ConvertMetrics {
    pub converted: Tally,
    pub rewritten: u64,
}

struct UserRights<'a> {
    warehouse: &'a Warehouse,
    /// Most files share their folder with others.
    allowed: Mutex<HashSet<Location>>,
}

#[async_trait::async_trait]
impl FolderRights for UserRights<'_> {
    async fn require(&self, folder: Location) -> Result<()> {
        let (warehouse, mut allowed) = (self.warehouse, self.allowed.lock().await);
        if !warehouse.is_administrator() && !allowed.contains(&folder) {
            let nearby = warehouse.catalog.nearby(&folder).await?;
            nearby.require_path(&warehouse.user, Some(Right::Ownership), &[Privilege::ReadFiles])?;
            allowed.insert(folder);
        }
        Ok(())
    }
}

impl Warehouse {
    /// The caller has checked the rights on the source's own folder.
    pub async fn import(&self, source: &ImportSource) -> Result<Import> {
        source
            .read(&self.storage, &UserRights { warehouse: self, allowed: Mutex::default() }, self.now())
            .await
    }

    /// Returns no files if the folder is a Delta table already.
    pub async fn convert(&self, source: &ImportSource) -> Result<ConvertMetrics> {
        let (root, mut metrics) = (&source.root(), ConvertMetrics::default());
        let log = self.log(root);
        let is_a_file = || {
            error!(InvalidParquetSource, "{root} is a file, and only a folder can be converted. Use CLONE.")
        };
        if root.local_path().is_some_and(|path| path.is_file()) {
            return Err(is_a_file());
        }
        if let Some(table) = Snapshot::latest(&log).await? {
            return Table::at_path(table).map(|_| metrics);
        }
        self.check_outside_tables(root).await?;
        self.catalog.check_external(root).await?;
        let import = self.import(source).await?;
        if import.root() != root {
            return Err(is_a_file());
        }
        if let Some(folder) = import.outside()?.first() {
            bail!(Unsupported, "The table has data files in {folder}, outside its folder {root}. Use CLONE.");
        }
        let pending = import.pending(root, &root.child(REWRITTEN_FOLDER)).await?;
        let (mut commit, mut definition) = (self.new_commit("CONVERT"), import.definition.clone());
        definition.metadata.id = uuid::Uuid::new_v4().to_string();
        let mut files = pending.write().await?.files();
        while let Some(adds) = files.next().await? {
            for add in &adds {
                metrics.converted.count(add.size);
                commit.files.push_add(add)?;
            }
        }
        // Without a tombstone, the first VACUUM would take an old original at once.
        for original in import.superseded() {
            metrics.rewritten += 1;
            commit.files.push(&Action::Remove(original.remove(self.now(), false)))?;
        }
        commit.parameter("numFiles", metrics.converted.files);
        commit.parameter("partitionedBy", serde_json::json!(definition.metadata.partition_columns));
        commit.parameter(
            "collectStats",
            !matches!(source, ImportSource::Parquet(folder) if !folder.with_statistics),
        );
        commit.parameter("sourceFormat", source.format());
        commit.metric("numConvertedFiles", metrics.converted.files);
        commit.definition = Some(definition);
        if !commit.try_first(&log, self.now()).await? {
            return Ok(ConvertMetrics::default());
        }
        let written = async { checkpoint::write(&Snapshot::require(&log).await?, self.now()).await };
        if let Err(error) = written.await {
            tracing::warn!("no checkpoint was written for {root}: {error}");
        }
        Ok(metrics)
    }
}
