//! `CONVERT TO DELTA`: gives a folder of Parquet files a log, and changes none of them.

use crate::copy::Tally;
use crate::delta::Snapshot;
use crate::delta::log::checkpoint;
use crate::error::Result;
use crate::parquet_folder::ParquetFolder;
use crate::table::Table;
use crate::warehouse::Warehouse;

impl Warehouse {
    /// Returns no files if the folder is a Delta table already.
    pub async fn convert(&self, folder: &ParquetFolder) -> Result<Tally> {
        let root = &folder.root;
        let (log, mut converted) = (self.log(root), Tally::default());
        if let Some(table) = Snapshot::latest(&log).await? {
            return Table::at_path(table).map(|_| converted);
        }
        self.check_outside_tables(root).await?;
        self.catalog.check_external(root).await?;
        let source = folder.snapshot(&self.storage, self.now()).await?;
        let (mut commit, mut definition) = (self.new_commit("CONVERT"), source.definition.clone());
        definition.metadata.id = uuid::Uuid::new_v4().to_string();
        let mut files = source.files();
        while let Some(adds) = files.next().await? {
            for add in &adds {
                converted.count(add.size);
                commit.files.push_add(add)?;
            }
        }
        commit.parameter("numFiles", converted.files);
        commit.parameter("partitionedBy", serde_json::json!(definition.metadata.partition_columns));
        commit.parameter("collectStats", folder.with_statistics);
        commit.parameter("sourceFormat", "parquet");
        commit.metric("numConvertedFiles", converted.files);
        commit.definition = Some(definition);
        if !commit.try_first(&log, self.now()).await? {
            return Ok(Tally::default());
        }
        let written = async { checkpoint::write(&Snapshot::require(&log).await?, self.now()).await };
        if let Err(error) = written.await {
            tracing::warn!("no checkpoint was written for {root}: {error}");
        }
        Ok(converted)
    }
}
