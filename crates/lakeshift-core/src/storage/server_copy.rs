//! Copies that a store makes itself, so that no byte passes through this machine.

use std::time::Duration;

use object_store::ObjectStoreExt;
use tokio::time::{Instant, sleep};

use super::{FileInfo, Location, Storage, failure, missing};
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
        if let (Some(_), Some(s3)) = (source.s3, target.s3) {
            // Also within a bucket: the store's own client would give up on a large copy after 30 seconds.
            let copied = s3.copy(from, to).await?;
            if copied || from.size > s3.largest_single_copy {
                return Ok(copied);
            }
        }
        if from.location.origin() != to.origin() {
            return Ok(false);
        }
        match target.objects.copy(&from.location.object_path()?, &to.object_path()?).await {
            Ok(()) => self.becomes_whole(to, from.size).await,
            Err(object_store::Error::NotFound { .. }) => Err(missing(&from.location)),
            Err(error) => Err(failure("copy to", to, error)),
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
