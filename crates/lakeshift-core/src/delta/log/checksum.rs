//! The version checksum files that Spark writes beside its commits.

use serde::Deserialize;

use crate::delta::{LogFileKind, Snapshot};
use crate::error::{Result, bail, error};
use crate::storage::FileInfo;

const WAY_OUT: &str =
    "Restore the log from a backup. If you know that the log is sound, delete that checksum file.";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checksum {
    num_files: Option<u64>,
    table_size_bytes: Option<u64>,
}

impl Snapshot {
    /// Refuses a log that does not add up to its newest checksum: it has then lost or gained a file by damage.
    pub(crate) async fn check_checksum(&self) -> Result<()> {
        let listing = self.log.list().await?;
        let newest = listing.others.iter().rfind(|(version, kind, _)| {
            *kind == LogFileKind::Checksum && *version <= self.version && listing.base(*version).is_some()
        });
        let Some((version, _, FileInfo { location, .. })) = newest else { return Ok(()) };
        let Some(bytes) = self.log.storage.read(location).await? else { return Ok(()) };
        let expected: Checksum = serde_json::from_slice(&bytes).map_err(|e| {
            error!(DamagedLog, "The checksum file {location} cannot be read: {e}. {WAY_OUT}").caused_by(e)
        })?;
        let (mut live, mut files, mut size) =
            (Self::load(&self.log, &listing, *version).await?.files(), 0, 0_u64);
        while let Some(adds) = live.next().await? {
            files += adds.len() as u64;
            size = adds.iter().fold(size, |size, add| size.saturating_add(add.size));
        }
        let expected = (expected.num_files.unwrap_or(files), expected.table_size_bytes.unwrap_or(size));
        if expected != (files, size) {
            bail!(
                DamagedLog,
                "{location} counts {} files with {} bytes, but the log has {files} with {size} at that version. {WAY_OUT}",
                expected.0,
                expected.1
            );
        }
        Ok(())
    }
}
