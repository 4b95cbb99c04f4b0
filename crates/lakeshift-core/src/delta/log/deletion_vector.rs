//! Deletion vectors: where one is stored, and which rows it hides.

use futures::{StreamExt, TryStreamExt};
use indexmap::IndexMap;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{Result, bail, error};
use crate::storage::{CONCURRENCY, FileInfo, Location, LogPath, Storage};

const FORMAT_VERSION: u8 = 1;
const MAGIC: u32 = 1_681_511_377;

/// A UUID takes this many characters in Z85.
const ENCODED_UUID: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StorageType {
    #[serde(rename = "u")]
    Relative,
    #[serde(rename = "p")]
    Absolute,
    #[serde(rename = "i")]
    Inline,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    pub storage_type: StorageType,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

impl DeletionVector {
    pub(crate) fn unique_id(&self) -> (StorageType, &str, Option<u32>) {
        (self.storage_type, &self.path_or_inline_dv, self.offset)
    }

    /// The file that holds the vector, unless it is inline.
    pub fn path(&self) -> Result<Option<LogPath>> {
        let text = &self.path_or_inline_dv;
        match self.storage_type {
            StorageType::Inline => Ok(None),
            StorageType::Absolute => Ok(Some(LogPath::verbatim(text))),
            StorageType::Relative => {
                let parts =
                    text.len().checked_sub(ENCODED_UUID).and_then(|middle| text.split_at_checked(middle));
                let decoded = parts
                    .and_then(|(folder, id)| Some((folder, Uuid::from_slice(&z85::decode(id).ok()?).ok()?)));
                let Some((folder, id)) = decoded else {
                    bail!(
                        DamagedLog,
                        "The log names a deletion vector by {text:?}, which is not a UUID in Z85."
                    );
                };
                let slash = if folder.is_empty() { "" } else { "/" };
                Ok(Some(LogPath::relative(&format!("{folder}{slash}{}", Self::file_name(id)))))
            }
        }
    }

    pub fn file(&self, root: &Location) -> Result<Option<Location>> {
        self.path()?.map(|path| root.resolve(&path)).transpose()
    }

    /// The file that holds the vector, if a URL names it.
    pub fn url(&self) -> Option<Location> {
        (self.storage_type == StorageType::Absolute)
            .then(|| Location::from_url(&self.path_or_inline_dv).ok())?
    }

    pub fn file_name(id: Uuid) -> String {
        format!("deletion_vector_{id}.bin")
    }

    /// The same vector, in a file named by its URL.
    pub(crate) fn at_url(&self, file: &Location) -> Self {
        Self {
            storage_type: StorageType::Absolute,
            path_or_inline_dv: LogPath::absolute(file).as_str().to_owned(),
            ..self.clone()
        }
    }

    /// The same vector, in the file `name` below the table's root. Only a name made from a UUID can be relative.
    pub(crate) fn at_name(&self, name: &str) -> Option<Self> {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let id = Uuid::try_parse(file.strip_prefix("deletion_vector_")?.strip_suffix(".bin")?).ok()?;
        // Readers disagree about whether the folder is percent-encoded, so it must need no escape.
        (Self::file_name(id) == file && LogPath::fully_escaped(folder).as_str() == folder).then(|| Self {
            storage_type: StorageType::Relative,
            path_or_inline_dv: format!("{folder}{}", z85::encode(id.as_bytes())),
            ..self.clone()
        })
    }

    /// The positions of the deleted rows.
    pub async fn read(&self, storage: &Storage, root: &Location) -> Result<RoaringTreemap> {
        let size = self.size_in_bytes as usize;
        let Some(file) = self.file(root)? else {
            let bytes = z85::decode(&self.path_or_inline_dv).ok();
            let rows = bytes.and_then(|bytes| self.decode(bytes.get(..size)?));
            return rows.ok_or_else(|| error!(DamagedLog, "An inline deletion vector of {root} is damaged."));
        };
        // The first byte of the file is its format version. Each vector sits between its length and its checksum.
        let start = u64::from(self.offset.unwrap_or(1));
        let framed = match storage.read_ranges(&file, std::slice::from_ref(&(start..self.end()))).await {
            Ok(framed) => framed,
            Err(error) => return check_length(storage, &file, self.end()).await.and(Err(error)),
        };
        let rows = framed.first().and_then(|framed| {
            let (length, rest) = framed.split_first_chunk()?;
            let (bitmap, checksum) = rest.split_last_chunk()?;
            let intact = u32::from_be_bytes(*length) == self.size_in_bytes
                && u32::from_be_bytes(*checksum) == crc32fast::hash(bitmap);
            self.decode(bitmap).filter(|_| intact)
        });
        rows.ok_or_else(|| error!(DamagedFile, "The deletion vector at byte {start} of {file} is damaged."))
    }

    /// Where the vector ends in its file, its length and checksum included.
    pub fn end(&self) -> u64 {
        u64::from(self.offset.unwrap_or(1)) + u64::from(self.size_in_bytes) + 8
    }

    fn decode(&self, bytes: &[u8]) -> Option<RoaringTreemap> {
        let bitmap = bytes.strip_prefix(&MAGIC.to_le_bytes())?;
        RoaringTreemap::deserialize_from(bitmap).ok().filter(|rows| rows.len() == self.cardinality)
    }
}

/// How long each file of vectors has to be. The log gives no size that a copier could check.
///
/// They keep the log's order. That of their random names would make one run differ from the next.
#[derive(Default)]
pub struct VectorLengths(IndexMap<Location, u64>);

impl VectorLengths {
    pub fn note(&mut self, vector: Option<&DeletionVector>, root: &Location) -> Result<()> {
        if let Some(vector) = vector
            && let Some(file) = vector.file(root)?
        {
            let end = self.0.entry(file).or_default();
            *end = vector.end().max(*end);
        }
        Ok(())
    }

    pub async fn check(self, storage: &Storage) -> Result<()> {
        let check = |(file, end)| async move { check_length(storage, &file, end).await };
        futures::stream::iter(self.0).map(check).buffered(CONCURRENCY).try_collect().await
    }
}

/// A file that is missing is left for whoever opens it to report.
async fn check_length(storage: &Storage, file: &Location, least: u64) -> Result<()> {
    match storage.head(file).await? {
        Some(FileInfo { size, .. }) if size < least => {
            bail!(DamagedFile, "The file {file} has {size} bytes, but its deletion vectors take {least}.")
        }
        _ => Ok(()),
    }
}

/// A new file of deletion vectors in a table's root, built in memory.
pub struct VectorFile {
    id: Uuid,
    bytes: Vec<u8>,
}

impl Default for VectorFile {
    fn default() -> Self {
        Self::named(Uuid::new_v4())
    }
}

impl VectorFile {
    pub(crate) fn named(id: Uuid) -> Self {
        Self { id, bytes: vec![FORMAT_VERSION] }
    }

    /// For a file whose name follows from its content.
    pub(crate) async fn write_once(&self, storage: &Storage, root: &Location) -> Result<()> {
        match self.location(root) {
            Some(file) if storage.head(&file).await?.is_none() => self.write(storage, root).await,
            _ => Ok(()),
        }
    }

    pub fn push(&mut self, mut rows: RoaringTreemap) -> Result<DeletionVector> {
        rows.optimize();
        let mut bitmap = MAGIC.to_le_bytes().to_vec();
        rows.serialize_into(&mut bitmap)
            .map_err(|e| error!(Internal, "Cannot encode a deletion vector: {e}."))?;
        let (Ok(offset), Ok(size)) = (i32::try_from(self.bytes.len()), i32::try_from(bitmap.len())) else {
            bail!(
                LimitExceeded,
                "One statement can write 2 GB of deletion vectors. Change fewer rows at a time."
            );
        };
        self.bytes
            .extend([&size.to_be_bytes()[..], &bitmap, &crc32fast::hash(&bitmap).to_be_bytes()].concat());
        Ok(DeletionVector {
            storage_type: StorageType::Relative,
            path_or_inline_dv: z85::encode(self.id.as_bytes()),
            offset: Some(offset.unsigned_abs()),
            size_in_bytes: size.unsigned_abs(),
            cardinality: rows.len(),
        })
    }

    /// Where the file goes, unless it holds no vector.
    pub fn location(&self, root: &Location) -> Option<Location> {
        (self.bytes.len() > 1).then(|| root.child(&DeletionVector::file_name(self.id)))
    }

    pub async fn write(&self, storage: &Storage, root: &Location) -> Result<()> {
        match self.location(root) {
            Some(file) => storage.put(&file, &self.bytes.clone().into()).await,
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_vector_and_its_file_name_convert_both_ways() {
        let vector = DeletionVector {
            storage_type: StorageType::Inline,
            path_or_inline_dv: String::new(),
            offset: Some(1),
            size_in_bytes: 34,
            cardinality: 1,
        };
        let file = DeletionVector::file_name(Uuid::from_u128(0x1234_5678 << 70));
        for name in [file.clone(), format!("ab/{file}")] {
            assert_eq!(vector.at_name(&name).unwrap().path().unwrap(), Some(LogPath::relative(&name)));
        }
        assert_eq!(vector.at_name("vector.bin"), None);
        assert_eq!(vector.at_name(&format!("a b/{file}")), None);
    }
}
