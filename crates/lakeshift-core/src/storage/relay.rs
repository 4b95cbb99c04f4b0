//! Copies into S3 that pass the source's MD5 on, for the server to check.
//!
//! Any other upload takes two hashes of each byte here: the source's checksum, and the SHA-256 of the signature. Those are
//! most of what a streamed copy costs.

use std::ops::RangeInclusive;

use futures::{StreamExt, TryStreamExt};
use object_store::PutPayload;

use super::{Location, Storage, Unchecked};
use crate::error::Result;

/// A smaller file is hashed in less time than its request takes. A larger one is not held in memory.
const SIZES: RangeInclusive<u64> = 1 << 20..=32 << 20;

pub(crate) enum Relayed {
    Done,
    /// The same file from its start, for another way to upload it.
    Refused(Unchecked),
}

impl Storage {
    pub(crate) fn can_relay(&self, source: &Unchecked, to: &Location) -> Result<bool> {
        Ok(SIZES.contains(&source.file.size) && source.md5().is_some() && self.find(to)?.s3.is_some())
    }

    /// A refusal may mean damaged bytes, a policy that demands their signature, or a link that is too slow for so large a
    /// request. The other way tells these apart.
    pub(crate) async fn relay(&self, mut source: Unchecked, to: &Location) -> Result<Relayed> {
        let (Some(s3), Some(md5)) = (self.find(to)?.s3, source.md5().map(<[u8]>::to_vec)) else {
            return Ok(Relayed::Refused(source));
        };
        let payload = PutPayload::from_iter(source.bytes.try_collect::<Vec<_>>().await?);
        source.bytes = futures::stream::iter(payload.clone()).map(Ok).boxed();
        let Ok(stored) = s3.put_with_md5(&to.object_path()?, payload, &md5).await else {
            return Ok(Relayed::Refused(source));
        };
        // Another tag may only be a sign of encryption, but nothing then shows that the server has checked.
        if !stored.e_tag.is_some_and(|tag| tag.trim_matches('"').eq_ignore_ascii_case(&hex::encode(md5)))
            && let Err(damage) = source.checked().try_for_each(async |_| Ok(())).await
        {
            // A rerun would keep it.
            self.delete(vec![to.clone()]).await?;
            return Err(damage);
        }
        Ok(Relayed::Done)
    }
}
