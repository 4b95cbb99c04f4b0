//! A folder of plain Parquet files. `listing` says which of them count, and `hive` what their folders mean.

mod hive;
mod listing;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::Fields;
use futures::TryStreamExt;
use uuid::Uuid;

use self::hive::{Partitions, Twin};
pub(super) use self::listing::is_iceberg_metadata;
use super::columns::Columns;
use super::footer::{self, Layout, not_parquet};
use super::rewrite::Wanted;
use super::{File, Import, bounds};
use crate::clock::Millis;
use crate::delta::definition::properties::MAPPING_MODE;
use crate::delta::schema::reshape::Matching;
use crate::delta::schema::{StructField, struct_of};
use crate::delta::{Add, Definition, Log, OldFiles};
use crate::error::{Result, bail};
use crate::storage::{FileInfo, Location, LogPath, Storage};

#[derive(Clone, Debug, PartialEq)]
pub struct ParquetFolder {
    /// It may also be one file.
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
    pub async fn files(storage: &Arc<Storage>, root: &Location) -> Result<Vec<FileInfo>> {
        listing::data_files(storage, root).await
    }

    /// The names of the columns that any of these files has, in lower case.
    pub(crate) async fn column_names(
        storage: &Arc<Storage>,
        files: Vec<FileInfo>,
    ) -> Result<BTreeSet<String>> {
        let files = files.into_iter().map(|file| (file.location, file.size)).collect();
        let names = footer::read_all(storage, files, |_, _, file| {
            std::future::ready(Ok(Vec::from_iter(
                file.schema().fields().iter().map(|field| field.name().to_lowercase()),
            )))
        });
        let all =
            names.try_fold(BTreeSet::new(), async |all, names| Ok(all.into_iter().chain(names).collect()));
        all.await.map_err(not_parquet)
    }

    pub(super) async fn read(&self, storage: &Arc<Storage>, now: Millis) -> Result<Import> {
        let (mut root, mut files) = (self.root.clone(), Self::files(storage, &self.root).await?);
        if files.is_empty() {
            let Some(file) = storage.head(&root).await?.filter(|file| file.size > 0) else {
                bail!(
                    InvalidParquetSource,
                    "There is no data file in the folder {root}. Check the path, which takes no wildcard."
                );
            };
            (root, files) = (root.parent(), vec![file]);
        }
        let (log, mut partitions) =
            (Log::new(storage, &root), Partitions::of(&root, &files, &self.partitioned_by)?);
        let (names, with_statistics, of_files) =
            (Arc::new(partitions.names.clone()), self.with_statistics, log.clone());
        let places = files.iter().map(|file| (file.location.clone(), file.size)).collect();
        let mut footers = footer::read_all(storage, places, move |location, size, file| {
            let (names, log) = (names.clone(), of_files.clone());
            let (layout, has_values, stats) = (
                Layout::of(&file),
                footer::has_values(file.metadata()),
                with_statistics.then(|| bounds::statistics(file.metadata(), file.schema())),
            );
            async move {
                Ok((Twin::read(&log, &location, size, &layout, &names).await?, layout, has_values, stats))
            }
        });
        let (mut numbers, mut layouts, mut described) = (HashMap::new(), Vec::new(), Vec::new());
        while let Some((twins, layout, has_values, stats)) = footers.try_next().await.map_err(not_parquet)? {
            let file = &files[described.len()].location;
            let number = *numbers.entry(layout).or_insert_with_key(|layout| {
                layouts.push((layout.clone(), file, has_values.clone()));
                layouts.len() - 1
            });
            layouts[number].2.iter_mut().zip(has_values).for_each(|(any, has)| *any |= has);
            partitions.compare(described.len(), file, twins);
            described.push((number, stats));
        }

        let mut columns = Columns::default();
        layouts
            .iter()
            .try_for_each(|(layout, file, has_values)| columns.merge(file, &layout.meant, has_values))?;
        let mut fields = columns.finish()?;
        let partition_fields = partitions.columns(&self.partitioned_by, &mut fields)?;
        if fields.is_empty() {
            bail!(InvalidParquetSource, "The files in {root} have only partition columns.");
        }
        let names = partition_fields.iter().map(|field| field.name.clone()).collect();
        let mut definition = Definition::new(&struct_of([fields, partition_fields].concat())?, names, now)?;
        definition.metadata.id = Self::id(&root);
        // Only with column mapping can a name hold a space.
        let mapping =
            definition.check_column_names().err().map(|_| (MAPPING_MODE.to_owned(), "name".to_owned()));
        definition.set_properties(mapping.as_slice(), OldFiles::Readded)?;
        definition.check_column_names()?;

        let schema = definition.schema()?;
        let stored = schema.columns.iter().filter(|column| !column.is_partition);
        let physical = Fields::from_iter(stored.map(|column| column.physical.clone()));
        let wanted = Wanted { found_as: physical.clone(), matching: Matching::Name, physical };
        let rewrites = Vec::from_iter(
            layouts.iter().map(|(layout, _, _)| wanted.rewrite(layout, &layout.stored, &[]).map(Arc::new)),
        );
        let files = files.into_iter().zip(described).zip(partitions.values(&schema)?).map(
            |((file, (layout, stats)), values)| {
                let (path, rewrite) = (
                    LogPath::relative(file.location.below(&root).unwrap_or_default()),
                    rewrites[layout].clone(),
                );
                // They would be those of other names or types.
                let stats = stats.filter(|_| rewrite.is_none());
                let add =
                    Add { modification_time: file.modified, stats, ..Add::new(path, values, file.size) };
                File { add, rewrite, deleted: Default::default() }
            },
        );
        Ok(Import { files: files.collect(), log, definition })
    }
}
