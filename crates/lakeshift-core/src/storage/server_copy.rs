//! Copies that a store makes itself, so that no byte passes through this machine.

use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStoreExt;
use tokio::time::{Instant, sleep};

use super::{FileInfo, Location, Storage};
use crate::error::Result;

/// A copy that is slower than this, after a start of `PATIENCE`, is taken to have failed.
const SLOWEST_BYTES_PER_SECOND: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

impl Storage {
    /// Has the server copy an object, and says whether it could. Local files are never copied this way,
    /// because `object_store` would make a hard link.
    pub async fn copy_on_server(&self, from: &FileInfo, to: &Location) -> Result<bool> {
        if from.location.is_local() || to.is_local() {
            return Ok(false);
        }
        let (source, target) = (self.find(&from.location)?, self.find(to)?);
        if let (Some(source), Some(s3)) = (&source.s3, &target.s3) {
            if !s3.shares_server_with(source) {
                return Ok(false);
            }
            // Also within a bucket: the store's own client would give up on a large copy after 30 seconds.
            if !s3.encrypts() {
                return s3.copy(from, to).await;
            }
            if from.size > s3.largest_single_copy {
                return Ok(false);
            }
        }
        // Two credentials may lead to two accounts, each with a container of that name.
        if from.location.origin() != to.origin() || !Arc::ptr_eq(&source.objects, &target.objects) {
            return Ok(false);
        }
        // A copy needs rights and time that a read and a write do not. If those fail too, they say why.
        match target.objects.copy(&from.location.object_path()?, &to.object_path()?).await {
            Ok(()) => self.becomes_whole(to, from.size).await,
            Err(_) => Ok(false),
        }
    }

    /// Azure may answer before it has copied. The blob is empty until the copy ends, and for good if it fails.
    async fn becomes_whole(&self, copy: &Location, size: u64) -> Result<bool> {
        let deadline = Instant::now() + PATIENCE + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND);
        let mut pause = Duration::from_millis(50);
        while let Some(found) = self.head(copy).await? {
            if found.size != 0 || size == 0 || Instant::now() > deadline {
                return Ok(found.size == size);
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
        Ok(false)
    }
}
