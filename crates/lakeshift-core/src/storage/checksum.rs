//! What a store says about an object beyond its size: its checksum, and whether it is archived.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use crc_fast::CrcAlgorithm::{Crc32Iscsi, Crc32IsoHdlc, Crc64Nvme};
use futures::{StreamExt, TryStreamExt};
use http::HeaderMap;
use md5::digest::DynDigest;
use md5::{Digest, Md5};
use object_store::GetOptions;

use super::connection::Examine;
use super::{ByteStream, CONCURRENCY, FileInfo, Location, Storage, archived, blocking, failure, found};
use crate::error::{Error, Result, error};

/// Less than this is not worth another thread.
const BATCH: usize = 1 << 20;
const MOST_PARTS: u64 = 10_000;

/// An open file, whose bytes have yet to be compared with the store's checksum.
pub(crate) struct Unchecked {
    pub file: FileInfo,
    pub bytes: ByteStream,
    checksum: Option<Checksum>,
}

impl Unchecked {
    /// The stream ends with an error if its bytes do not have the checksum.
    pub fn checked(self) -> ByteStream {
        match self.checksum {
            Some(checksum) => checked(self.bytes, checksum, self.file.location),
            None => self.bytes,
        }
    }

    /// The checksum, if that is the MD5 of the whole file.
    pub(super) fn md5(&self) -> Option<&[u8]> {
        let checksum = self.checksum.as_ref().filter(|checksum| matches!(checksum.hasher, Hasher::Md5(_)));
        Some(&checksum?.expected)
    }
}

impl Storage {
    /// Like [`Self::open`], and asks for the store's checksum too.
    pub(crate) async fn open_unchecked(&self, location: &Location) -> Result<Option<Unchecked>> {
        let (examine, mut options) = (Examine::default(), GetOptions::default());
        if self.find(location)?.checks_downloads {
            options.extensions.insert(examine.clone());
        }
        let Some((file, bytes)) = self.open_with(location, options).await? else { return Ok(None) };
        let checksum = match examine.headers.get() {
            Some(headers) => self.checksum(&file, headers).await?,
            None => None,
        };
        Ok(Some(Unchecked { file, bytes, checksum }))
    }

    /// Like [`Self::head`], but an archived file is the error that reading it would give.
    pub async fn head_readable(&self, location: &Location) -> Result<Option<FileInfo>> {
        let Some((file, headers)) = self.examine(location, None).await? else { return Ok(None) };
        let header = |name| text(&headers, name).unwrap_or_default();
        let is_archived = matches!(header("x-amz-storage-class"), "GLACIER" | "DEEP_ARCHIVE")
            || headers.contains_key("x-amz-archive-status")
            || header("x-ms-access-tier") == "Archive";
        match is_archived && !header("x-amz-restore").contains("ongoing-request=\"false\"") {
            true => Err(archived(location)),
            false => Ok(Some(file)),
        }
    }

    async fn examine(&self, location: &Location, part: Option<u64>) -> Result<Option<(FileInfo, HeaderMap)>> {
        let (examine, mut options) = (Examine { part, ..Examine::default() }, GetOptions::default());
        options.head = true;
        options.extensions.insert(examine.clone());
        let reply = found(self.store(location)?.get_opts(&location.object_path()?, options).await, location)?;
        let headers = examine.headers.get().cloned().unwrap_or_default();
        Ok(reply.map(|reply| (FileInfo::new(location, &reply.meta), headers)))
    }

    /// The quickest to compute, of those that the store has.
    async fn checksum(&self, file: &FileInfo, headers: &HeaderMap) -> Result<Option<Checksum>> {
        let google = |name: &str| {
            let hashes = headers.get_all("x-goog-hash").iter().filter_map(|hashes| hashes.to_str().ok());
            hashes.flat_map(|hashes| hashes.split(',')).find_map(|hash| hash.trim().strip_prefix(name))
        };
        // They are of the bytes as stored, and Google may unpack those on the way.
        if text(headers, "x-goog-stored-content-encoding").is_some_and(|encoding| encoding != "identity") {
            return Ok(None);
        }
        let crc = |algorithm| Hasher::Crc(crc_fast::Digest::new(algorithm).into());
        let stated = [
            (text(headers, "x-amz-checksum-crc64nvme"), crc(Crc64Nvme)),
            (text(headers, "x-amz-checksum-crc32c").or(google("crc32c=")), crc(Crc32Iscsi)),
            (text(headers, "x-amz-checksum-crc32"), crc(Crc32IsoHdlc)),
            (text(headers, "x-amz-checksum-sha1"), Hasher::Sha(Box::new(sha1::Sha1::new()))),
            (text(headers, "x-amz-checksum-sha256"), Hasher::Sha(Box::new(sha2::Sha256::new()))),
            (text(headers, "content-md5").or(google("md5=")), Hasher::Md5(Md5::new())),
        ];
        // A checksum of parts ends in their number, and so is not base64.
        let decode = |(value, hasher): (Option<&str>, Hasher)| {
            Some(Checksum { expected: BASE64.decode(value?).ok()?, hasher })
        };
        let is_of_parts = text(headers, "x-amz-checksum-type") == Some("COMPOSITE");
        match stated.into_iter().find_map(decode).filter(|_| !is_of_parts) {
            None if file.location.origin().starts_with("s3:") => self.entity_tag(file, headers).await,
            stated => Ok(stated),
        }
    }

    /// S3's tag is the MD5 of the object, or that of its parts' MD5s, but for some kinds of encryption and of bucket.
    async fn entity_tag(&self, file: &FileInfo, headers: &HeaderMap) -> Result<Option<Checksum>> {
        let is_opaque = text(headers, "x-amz-server-side-encryption").is_some_and(|kind| kind != "AES256")
            || headers.contains_key("x-amz-server-side-encryption-customer-algorithm")
            || text(headers, "x-amz-storage-class") == Some("EXPRESS_ONEZONE");
        let tag = text(headers, "etag").filter(|_| !is_opaque).unwrap_or_default().trim_matches('"');
        let (digits, count) =
            tag.split_once('-').map_or((tag, None), |(digits, count)| (digits, Some(count)));
        let Some(expected) = hex::decode(digits).ok().filter(|bytes| bytes.len() == 16) else {
            return Ok(None);
        };
        let Some(count) = count else {
            return Ok(Some(Checksum { expected, hasher: Hasher::Md5(Md5::new()) }));
        };
        // MinIO marks a tag that it has made up as that of one part, and encrypts the tags of parts.
        let is_encrypted_by_minio = headers.contains_key("x-amz-server-side-encryption")
            && text(headers, "server").is_some_and(|server| server.contains("MinIO"));
        let Ok(count @ 2..=MOST_PARTS) = count.parse() else { return Ok(None) };
        if is_encrypted_by_minio {
            return Ok(None);
        }
        let size = |part| async move {
            match self.examine(&file.location, Some(part)).await {
                Err(error) if !error.is_retryable() => Ok(None),
                found => found.map(|found| found.map(|(part, _)| part.size)),
            }
        };
        let sizes: Vec<_> =
            futures::stream::iter(1..=count).map(size).buffered(CONCURRENCY).try_collect().await?;
        // Some stores answer for the whole object.
        let sizes = sizes.into_iter().rev().collect::<Option<Vec<_>>>();
        let left = sizes.filter(|sizes| sizes.iter().sum::<u64>() == file.size && !sizes.contains(&0));
        Ok(left.map(|left| Checksum {
            expected,
            hasher: Hasher::Parts { left, part: Md5::new(), all: Md5::new() },
        }))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

struct Checksum {
    expected: Vec<u8>,
    hasher: Hasher,
}

enum Hasher {
    Crc(Box<crc_fast::Digest>),
    Sha(Box<dyn DynDigest + Send>),
    Md5(Md5),
    /// `left` has the bytes that each part still lacks, the last part's first.
    Parts {
        left: Vec<u64>,
        part: Md5,
        all: Md5,
    },
}

impl Checksum {
    fn update(&mut self, mut bytes: &[u8]) {
        match &mut self.hasher {
            Hasher::Crc(crc) => crc_fast::Digest::update(crc, bytes),
            Hasher::Sha(digest) => digest.update(bytes),
            Hasher::Md5(md5) => Digest::update(md5, bytes),
            Hasher::Parts { left, part, all } => {
                while let Some(lacking) = left.last_mut().filter(|_| !bytes.is_empty()) {
                    let (taken, rest) = bytes.split_at((*lacking).min(bytes.len() as u64) as usize);
                    Digest::update(part, taken);
                    (*lacking, bytes) = (*lacking - taken.len() as u64, rest);
                    if *lacking == 0 {
                        Digest::update(all, Digest::finalize_reset(part));
                        left.pop();
                    }
                }
            }
        }
    }

    fn holds(self) -> bool {
        match self.hasher {
            Hasher::Crc(crc) => crc_fast::Digest::finalize(&crc).to_be_bytes().ends_with(&self.expected),
            Hasher::Sha(digest) => *digest.finalize() == *self.expected,
            Hasher::Md5(all) | Hasher::Parts { all, .. } => Digest::finalize(all)[..] == self.expected,
        }
    }
}

/// All copies of a statement run in one task, so large files are hashed on other threads.
fn checked(bytes: ByteStream, checksum: Checksum, file: Location) -> ByteStream {
    let start = (bytes, checksum, Vec::<Bytes>::new(), 0, file);
    let next = |(mut bytes, mut checksum, mut batch, mut size, file): (
        ByteStream,
        Checksum,
        Vec<Bytes>,
        usize,
        Location,
    )| async move {
        let Some(chunk) = bytes.try_next().await? else {
            batch.iter().for_each(|chunk| checksum.update(chunk));
            return if checksum.holds() { Ok(None) } else { Err(mismatch(&file)) };
        };
        size += chunk.len();
        batch.push(chunk.clone());
        if size >= BATCH {
            let hash = blocking(move || {
                batch.iter().for_each(|chunk| checksum.update(chunk));
                Ok(checksum)
            });
            (checksum, batch, size) =
                (hash.await.map_err(|error| failure("read", &file, error))?, Vec::new(), 0);
        }
        Ok(Some((chunk, (bytes, checksum, batch, size, file))))
    };
    futures::stream::try_unfold(start, next).boxed()
}

fn mismatch(file: &Location) -> Error {
    let way_out = match file.origin().starts_with("s3:") {
        true => {
            " If this server's entity tags are no checksums, set AWS_RESPONSE_CHECKSUM_VALIDATION=when_required."
        }
        false => "",
    };
    error!(
        Storage,
        "Cannot read {file}: the bytes that arrived do not have the checksum that the store gives. If that happens \
         again, the network or the file is damaged.{way_out}"
    )
}
