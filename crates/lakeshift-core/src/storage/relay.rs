//! Copies into S3 that pass the source's MD5 on, for the server to check.
//!
//! Any other upload takes two hashes of each byte here: the source's checksum, and the SHA-256 of the signature. Those are
//! most of what a streamed copy costs.

use std::ops::RangeInclusive;

use futures::{StreamExt, TryStreamExt};
use object_store::PutPayload;

use super::aws::S3Copier;
use super::local::TEMPORARY_PREFIX;
use super::{Location, Storage, Unchecked};
use crate::error::Result;

/// A smaller file is hashed in less time than its request takes. A larger one is not held in memory.
const SIZES: RangeInclusive<u64> = 1 << 20..=32 << 20;

pub(crate) enum Relayed {
    Done,
    /// The same file from its start, for another way to upload it.
    Refused(Box<Unchecked>),
}

impl Storage {
    pub(crate) fn can_relay(&self, source: &Unchecked, to: &Location) -> Result<bool> {
        Ok(SIZES.contains(&source.file.size) && source.md5().is_some() && self.find(to)?.s3.is_some())
    }

    /// A refusal may mean damaged bytes, a policy that demands their signature, or a link that is too slow for so large a
    /// request. The other way tells these apart.
    pub(crate) async fn relay(&self, mut source: Unchecked, to: &Location) -> Result<Relayed> {
        let (Some(s3), Some(md5)) = (self.find(to)?.s3, source.md5().map(<[u8]>::to_vec)) else {
            return Ok(Relayed::Refused(source.into()));
        };
        if !matches!(s3.checks_md5.get_or_try_init(|| self.try_wrong_md5(&s3, to)).await, Ok(true)) {
            return Ok(Relayed::Refused(source.into()));
        }
        let payload = PutPayload::from_iter(source.bytes.try_collect::<Vec<_>>().await?);
        source.bytes = futures::stream::iter(payload.clone()).map(Ok).boxed();
        Ok(match s3.put_with_md5(&to.object_path()?, payload, &md5).await {
            Ok(()) => Relayed::Done,
            Err(_) => Relayed::Refused(source.into()),
        })
    }

    /// Says whether the server refuses it. One that does not would give a damaged file its name, which a rerun trusts.
    async fn try_wrong_md5(&self, s3: &S3Copier, beside: &Location) -> Result<bool> {
        let trial = beside.parent().child(&format!("{TEMPORARY_PREFIX}{}", uuid::Uuid::new_v4().simple()));
        match s3.put_with_md5(&trial.object_path()?, "?".into(), &[0; 16]).await {
            Ok(()) => {
                _ = self.delete(vec![trial]).await;
                Ok(false)
            }
            Err(error) if error.to_string().contains("<Code>BadDigest</Code>") => Ok(true),
            Err(error) => Err(super::failure("write", &trial, error)),
        }
    }
}
