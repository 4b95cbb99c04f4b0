//! A folder of plain Parquet files, as the Delta table that it could be.

mod bounds;
mod columns;
mod hive;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use uuid::Uuid;

use self::columns::Columns;
use self::hive::Partitions;
use crate::clock::Millis;
use crate::delta::definition::properties::MAPPING_MODE;
use crate::delta::parquet_file::ParquetFile;
use crate::delta::schema::{StructField, struct_of};
use crate::delta::{Action, Add, Definition, Log, OldFiles, Snapshot};
use crate::error::{Error, ErrorClass, Result, bail};
use crate::storage::{CONCURRENCY, FileInfo, Location, LogPath, SpooledList, Storage};

const FILES_PER_BATCH: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct ParquetFolder {
    pub root: Location,
    /// The types of the partition columns are inferred if this is empty.
    pub partitioned_by: Vec<StructField>,
    pub with_statistics: bool,
}

impl ParquetFolder {
    /// Stands for a table id, and is the same each time.
    pub fn id(root: &Location) -> String {
        Uuid::new_v5(&Uuid::NAMESPACE_URL, root.url().as_bytes()).to_string()
    }

    /// The data files, in the order of their names.
    pub async fn files(storage: &Storage, root: &Location) -> Result<Vec<FileInfo>> {
        let mut files = Vec::new();
        for file in storage.list_every_object(root).await? {
            let name = file.location.below(root).unwrap_or_default();
            // Such a folder holds files that are no longer, or not yet, part of the table.
            if let Some(log) = name.split('/').find(|part| ["_delta_log", "_spark_metadata"].contains(part))
                && !file.is_temporary()
            {
                bail!(
                    InvalidParquetSource,
                    "{root} holds a {log}, which says which of its files count. Name a Delta table as delta.`path`, \
                     and read a stream's output with Spark."
                );
            }
            if file.size > 0 && !hive::is_hidden(name) {
                files.push(file);
            }
        }
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// The names of the columns that any of these files has, in lower case.
    pub(crate) async fn column_names(
        storage: &Arc<Storage>,
        files: Vec<FileInfo>,
    ) -> Result<BTreeSet<String>> {
        let read = |file: FileInfo| async move {
            let footer = ParquetFile::open(storage, &file.location, file.size).await.map_err(not_parquet)?;
            Ok::<_, Error>(footer.schema().clone())
        };
        let (mut schemas, mut names) =
            (futures::stream::iter(files).map(read).buffered(CONCURRENCY), BTreeSet::new());
        while let Some(schema) = schemas.try_next().await? {
            names.extend(schema.fields().iter().map(|field| field.name().to_lowercase()));
        }
        Ok(names)
    }

    /// Reads every file's footer.
    pub async fn snapshot(&self, storage: &Arc<Storage>, now: Millis) -> Result<Snapshot> {
        let files = Self::files(storage, &self.root).await?;
        if files.is_empty() {
            bail!(InvalidParquetSource, "There is no data file in the folder {}. Check the path.", self.root);
        }
        let partitions = Partitions::of(&self.root, &files)?;
        let read = |file: FileInfo| async move {
            let footer = ParquetFile::open(storage, &file.location, file.size).await.map_err(not_parquet)?;
            let stats = self.with_statistics.then(|| bounds::statistics(footer.metadata(), footer.schema()));
            Ok::<_, Error>((file, footer.schema().clone(), stats))
        };
        let mut footers = futures::stream::iter(files).map(read).buffered(CONCURRENCY);
        let (mut columns, mut described) = (Columns::default(), Vec::new());
        while let Some((file, schema, stats)) = footers.try_next().await? {
            columns.merge(&file.location, schema)?;
            described.push((file, stats));
        }

        let mut fields = columns.merged;
        let partition_fields = partitions.columns(&self.partitioned_by, &mut fields)?;
        if fields.is_empty() {
            bail!(InvalidParquetSource, "The files in {} have only partition columns.", self.root);
        }
        let names = partition_fields.iter().map(|field| field.name.clone()).collect();
        let mut definition = Definition::new(&struct_of([fields, partition_fields].concat())?, names, now)?;
        definition.metadata.id = Self::id(&self.root);
        // Only with column mapping can a name hold a space.
        let mapping =
            definition.check_column_names().err().map(|_| (MAPPING_MODE.to_owned(), "name".to_owned()));
        definition.set_properties(mapping.as_slice(), OldFiles::Readded)?;
        definition.check_column_names()?;

        let mut adds = described.into_iter().zip(partitions.values(&definition.schema()?)?).peekable();
        let mut commits = Vec::new();
        while adds.peek().is_some() {
            let mut batch = SpooledList::<Action>::default();
            for ((file, stats), partition_values) in adds.by_ref().take(FILES_PER_BATCH) {
                let path = LogPath::relative(file.location.below(&self.root).unwrap_or_default());
                let add = Add::new(path, partition_values, file.size);
                batch.push_add(&Add { modification_time: file.modified, stats, ..add })?;
            }
            commits.push(batch.lines().to_bytes()?);
        }
        Ok(Snapshot::unlogged(&Log::new(storage, &self.root), definition, commits))
    }
}

fn not_parquet(error: Error) -> Error {
    match error.class() {
        ErrorClass::DamagedFile => error
            .into_class(ErrorClass::InvalidParquetSource)
            .note("If it is not data, move it away or start its name with an underscore."),
        _ => error,
    }
}
