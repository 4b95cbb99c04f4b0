//! A folder of Parquet files or an Iceberg table, as the Delta table that it could be.
//!
//! `parquet` and `iceberg` each say which files count and what their columns are. From there on both are alike:
//! `columns` tells whether other engines can read a file as it is, and `rewrite` makes one that they can.

mod bounds;
mod columns;
mod footer;
mod iceberg;
mod parquet;
mod rewrite;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;
use uuid::Uuid;

pub use self::iceberg::IcebergTable;
pub use self::parquet::ParquetFolder;
use self::rewrite::Rewrite;
use crate::catalog::quote;
use crate::clock::Millis;
use crate::delta::{Action, Add, Definition, Log, Snapshot, VectorFile};
use crate::error::{Error, Result};
use crate::storage::{CONCURRENCY, Location, LogPath, SpooledList, Storage};

/// Where `CONVERT` puts the files that it rewrites. Whoever still reads the folder as Parquet passes over it.
pub const REWRITTEN_FOLDER: &str = "_rewritten";

const FILES_PER_BATCH: usize = 4096;
/// Each holds a row group in memory.
const REWRITES_AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum ImportSource {
    Parquet(ParquetFolder),
    Iceberg(IcebergTable),
}

/// Says whether the user may read a folder that a table's metadata names outside its own.
#[async_trait::async_trait]
pub trait FolderRights: Sync {
    async fn require(&self, folder: Location) -> Result<()>;
}

pub struct Import {
    log: Log,
    pub definition: Definition,
    files: Vec<File>,
}

struct File {
    /// As the file is stored.
    add: Add,
    /// Unless every engine can read it as it is.
    rewrite: Option<Arc<Rewrite>>,
    deleted: RoaringTreemap,
}

/// What a table at `root` still lacks of an import. Every value in it has been found to fit its column.
pub struct Pending<'a> {
    import: &'a Import,
    root: Location,
    /// Each file that is read from a rewritten one: its index, that one's place, and its size if it is there already.
    rewrites: Vec<(usize, Location, Option<u64>)>,
}

impl ImportSource {
    pub fn format(&self) -> &'static str {
        match self {
            Self::Parquet(_) => "parquet",
            Self::Iceberg(_) => "iceberg",
        }
    }

    pub fn root(&self) -> Location {
        match self {
            Self::Parquet(folder) => folder.root.clone(),
            Self::Iceberg(table) => table.root(),
        }
    }

    /// It reads every file's footer, and writes nothing.
    pub fn read<'a>(
        &'a self,
        storage: &'a Arc<Storage>,
        rights: &'a dyn FolderRights,
        now: Millis,
    ) -> BoxFuture<'a, Result<Import>> {
        match self {
            Self::Parquet(folder) => Box::pin(folder.read(storage, now)),
            Self::Iceberg(table) => Box::pin(table.read(storage, rights, now)),
        }
    }
}

impl fmt::Display for ImportSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = match self {
            Self::Parquet(folder) => &folder.root,
            Self::Iceberg(table) => &table.path,
        };
        write!(f, "{}.{}", self.format(), quote(&path.to_string()))
    }
}

impl Import {
    pub fn root(&self) -> &Location {
        &self.log.root
    }

    /// The files that stay as they are, without their deletion vectors.
    pub fn as_stored(&self) -> Result<Snapshot> {
        self.snapshot(self.files.iter().filter(|file| file.rewrite.is_none()).map(|file| file.add.clone()))
    }

    /// For a query of a Parquet folder. Our own reader converts each file, once its values are known to fit.
    pub async fn for_query(&self) -> Result<Snapshot> {
        self.check_values((0..self.files.len()).collect()).await?;
        self.snapshot(self.files.iter().map(|file| file.add.clone()))
    }

    /// The originals of the files that are rewritten.
    pub fn superseded(&self) -> impl Iterator<Item = &Add> {
        self.files.iter().filter(|file| file.rewrite.is_some()).map(|file| &file.add)
    }

    /// The folders of the files that lie outside the source's own.
    pub fn outside(&self) -> Result<BTreeSet<Location>> {
        let outside = self.files.iter().filter(|file| file.add.path.is_absolute());
        outside.map(|file| Ok(self.log.root.resolve(&file.add.path)?.parent())).collect()
    }

    /// Whether a table needs files of its own for these rows, even if it borrows the rest.
    pub fn writes_files(&self) -> bool {
        self.files.iter().any(|file| file.rewrite.is_some() || !file.deleted.is_empty())
    }

    /// Rewritten files go into `folder`, which is `root` or lies in it. This writes nothing.
    pub async fn pending(&self, root: &Location, folder: &Location) -> Result<Pending<'_>> {
        let look = |index: usize| async move {
            let File { add, rewrite: Some(rewrite), .. } = &self.files[index] else { return Ok(None) };
            let place = folder.child(&rewrite.name(&self.definition.metadata.id, add));
            let size = self.log.storage.head(&place).await?.map(|file| file.size);
            // An unfinished copy in Azure leaves an empty blob.
            Ok::<_, Error>(Some((index, place, size.filter(|size| *size > 0))))
        };
        let found: Vec<_> =
            stream::iter(0..self.files.len()).map(look).buffered(CONCURRENCY).try_collect().await?;
        let pending =
            Pending { import: self, root: root.clone(), rewrites: found.into_iter().flatten().collect() };
        let missing = pending.missing().collect();
        self.check_values(missing).await.map(|()| pending)
    }

    async fn check_values(&self, indices: Vec<usize>) -> Result<()> {
        let mut checks = Vec::new();
        for index in indices {
            if let File { add, rewrite: Some(rewrite), .. } = &self.files[index] {
                let (rewrite, add, log) = (rewrite.clone(), add.clone(), self.log.clone());
                checks.push(footer::in_task(async move { rewrite.check(&log, &add).await }));
            }
        }
        stream::iter(checks).buffered(REWRITES_AT_ONCE).try_collect().await
    }

    fn snapshot(&self, adds: impl Iterator<Item = Add>) -> Result<Snapshot> {
        let (mut adds, mut commits) = (adds.peekable(), Vec::new());
        while adds.peek().is_some() {
            let mut batch = SpooledList::<Action>::default();
            adds.by_ref().take(FILES_PER_BATCH).try_for_each(|add| batch.push_add(&add))?;
            commits.push(batch.lines().to_bytes()?);
        }
        Ok(Snapshot::unlogged(&self.log, self.definition.clone(), commits))
    }
}

impl Pending<'_> {
    fn missing(&self) -> impl Iterator<Item = usize> {
        self.rewrites.iter().filter(|(_, _, size)| size.is_none()).map(|(index, _, _)| *index)
    }

    /// The number of files that have yet to be rewritten.
    pub fn count(&self) -> u64 {
        self.missing().count() as u64
    }

    /// Writes the rewritten files and the deletion vectors. Each has a name that follows from its content, so that a
    /// rerun or a refresh finds it. The result has all rows.
    pub async fn write(&self) -> Result<Snapshot> {
        let (Import { log, definition, files }, root) = (self.import, &self.root);
        let path = |file: &Location| relative_or_absolute(&log.root, file);
        let mut adds = Vec::from_iter(files.iter().map(|file| file.add.clone()));
        let rewrites = self.rewrites.iter().filter_map(|(index, place, size)| {
            let (rewrite, original) = (files[*index].rewrite.clone()?, adds[*index].clone());
            let (log, definition, place, size) = (log.clone(), definition.clone(), place.clone(), *size);
            Some(footer::in_task(async move {
                rewrite.carry_out(&log, &definition, original, &place, size).await
            }))
        });
        let rewritten = stream::iter(Vec::from_iter(rewrites)).buffered(REWRITES_AT_ONCE);
        for ((index, place, _), add) in self.rewrites.iter().zip(rewritten.try_collect::<Vec<_>>().await?) {
            adds[*index] = Add { path: path(place), ..add };
        }

        let mut vectors = Vec::new();
        for (add, file) in adds.iter_mut().zip(files).filter(|(_, file)| !file.deleted.is_empty()) {
            let name = format!("{} {:?}", file.add.path.as_str(), Vec::from_iter(&file.deleted));
            let mut content = VectorFile::named(Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes()));
            let mut vector = content.push(file.deleted.clone())?;
            if let Some(place) = content.location(root).filter(|_| *root != log.root) {
                vector = vector.at_url(&place);
            }
            *add = add.with_vector(vector, file.add.num_records().unwrap_or_default());
            vectors.push(async move { content.write_once(&log.storage, root).await });
        }
        stream::iter(vectors).buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        self.import.snapshot(adds.into_iter())
    }
}

fn relative_or_absolute(root: &Location, file: &Location) -> LogPath {
    file.below(root).map_or_else(|| LogPath::absolute(file), LogPath::relative)
}
