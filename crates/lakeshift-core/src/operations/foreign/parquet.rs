//! A Parquet table of a foreign catalog is cloned as its folder. That has the table's rows only if the metastore's partitions
//! are exactly the folders that hold files, and its columns those of the files.

use std::collections::{BTreeSet, HashSet};

use percent_encoding::percent_decode_str;

use crate::catalog::TableName;
use crate::error::{Error, Result, error};
use crate::foreign::{self, Entry};
use crate::import::ParquetFolder;
use crate::storage::Location;
use crate::warehouse::Warehouse;

impl Warehouse {
    /// The folder of the table `name`, whose entry that is.
    pub async fn parquet_root(&self, name: &TableName, entry: &Entry) -> Result<Location> {
        let root = entry.root()?;
        let refuse = |cause| Err(refusal(name, &root, cause));
        if entry.has_backfilled_column() {
            return refuse("Spark reads a column's DEFAULT from the files that lack that column".into());
        }
        let folders = self.parquet_folders(name, entry, &root).await?;
        let files = ParquetFolder::files(&self.storage, &root).await?;
        let is_stray = |folder: &Location| folders.as_ref().is_some_and(|folders| !folders.contains(folder));
        if let Some(stray) = files.iter().map(|file| file.location.parent()).find(is_stray) {
            return refuse(format!("{stray} holds files and is none of its partitions"));
        }
        if files.is_empty() || !entry.lists_columns() {
            return Ok(root);
        }
        // Hive drops, adds and renames a column in the entry alone.
        let lower = |(column, _): &(String, String)| column.to_lowercase();
        let listed = BTreeSet::from_iter(entry.columns.iter().map(lower));
        let mut stored = ParquetFolder::column_names(&self.storage, files).await?;
        stored.retain(|column| !entry.partition_columns.iter().any(|other| lower(other) == *column));
        match (stored.difference(&listed).next(), listed.difference(&stored).next()) {
            (Some(column), _) => refuse(format!("its files have a column {column} that its entry lacks")),
            (_, Some(column)) => refuse(format!("none of its files has its column {column}")),
            (None, None) => Ok(root),
        }
    }

    /// Those whose files other engines read. `None` if they find that out from the folders, as we do.
    async fn parquet_folders(
        &self,
        name: &TableName,
        entry: &Entry,
        root: &Location,
    ) -> Result<Option<HashSet<Location>>> {
        let metastore = self.metastore_of(&name.schema.catalog).await?;
        let Some(metastore) = metastore.filter(|_| entry.lists_partitions()) else {
            let is_flat = entry.partition_columns.is_empty()
                && !entry.parameters.contains_key("spark.sql.sources.provider");
            return Ok(is_flat.then(|| [root.clone()].into()));
        };
        let mut folders = HashSet::new();
        for (values, location) in metastore.partitions(&name.schema.schema, &name.table).await? {
            let folder = foreign::parse_location(&location)?;
            let names = folder.below(root).into_iter().flat_map(|below| below.split('/'));
            let names = names.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned());
            let columns = entry.partition_columns.iter().map(|(column, _)| column.to_lowercase());
            let split = |name: String| {
                name.split_once('=').map(|(column, value)| (column.to_lowercase(), value.to_owned()))
            };
            if !names.map(split).eq(columns.zip(values.clone()).map(Some)) {
                let values = values.join(", ");
                let cause =
                    format!("its partition ({values}) lies at {folder}, and not in the folder of that name");
                return Err(refusal(name, root, cause));
            }
            folders.insert(folder);
        }
        Ok(Some(folders))
    }
}

fn refusal(name: &TableName, root: &Location, cause: String) -> Error {
    error!(
        InvalidParquetSource,
        "{name} cannot be cloned, since {cause}. Mend that with Spark or Trino, or clone the folder as it is: parquet.`{root}`."
    )
}
