//! A Parquet table of a foreign catalog is cloned as its folder. That has the table's rows only if the metastore's partitions
//! are exactly the folders that hold files.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use crate::catalog::TableName;
use crate::error::{Result, bail};
use crate::foreign::{self, Entry};
use crate::parquet_folder::ParquetFolder;
use crate::storage::Location;
use crate::warehouse::Warehouse;

impl Warehouse {
    /// The folder of the table `name`, whose entry that is.
    pub async fn parquet_root(&self, name: &TableName, entry: &Entry) -> Result<Location> {
        let root = entry.root()?;
        let refuse = |cause: String| -> Result<Location> {
            bail!(
                InvalidParquetSource,
                "{name} cannot be cloned, since {cause}. Mend that with Spark or Trino, or clone the folder as it is: parquet.`{root}`."
            )
        };
        let mut folders = HashSet::new();
        if let Some(metastore) =
            self.metastore_of(&name.schema.catalog).await?.filter(|_| entry.lists_partitions())
        {
            for (values, location) in metastore.partitions(&name.schema.schema, &name.table).await? {
                let folder = foreign::parse_location(&location)?;
                let names = folder.below(&root).into_iter().flat_map(|below| below.split('/'));
                let names = names.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned());
                let expected = entry
                    .partition_columns
                    .iter()
                    .zip(&values)
                    .map(|((column, _), value)| (column.to_lowercase(), value.clone()));
                let split = |name: String| {
                    name.split_once('=').map(|(column, value)| (column.to_lowercase(), value.to_owned()))
                };
                if !names.map(split).eq(expected.map(Some)) {
                    return refuse(format!(
                        "its partition ({}) lies at {folder}, and not in the folder of that name",
                        values.join(", ")
                    ));
                }
                folders.insert(folder);
            }
        } else if entry.partition_columns.is_empty()
            && !entry.parameters.contains_key("spark.sql.sources.provider")
        {
            folders.insert(root.clone());
        } else {
            return Ok(root);
        }
        match ParquetFolder::files(&self.storage, &root)
            .await?
            .iter()
            .find(|file| !folders.contains(&file.location.parent()))
        {
            Some(file) => {
                refuse(format!("{} holds files and is none of its partitions", file.location.parent()))
            }
            None => Ok(root),
        }
    }
}
