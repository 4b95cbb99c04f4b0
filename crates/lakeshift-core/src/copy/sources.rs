//! The sizes of a copy's sources in an object store, from one listing in place of a request for each.

use std::collections::HashMap;

use futures::StreamExt;
use futures::stream::BoxStream;

use super::Job;
use crate::error::Result;
use crate::storage::{Digest, FileInfo, Location};

/// For fewer files than this, asking for each is as quick.
const FEWEST_LISTED: usize = 32;
/// A listing that is mostly of other files is given up after this many entries for each that is wanted.
const PATIENCE: usize = 8;

#[derive(Default)]
pub(super) struct SourceSizes(HashMap<Digest, Option<u64>>);

impl SourceSizes {
    /// Looks for the sources of the jobs that a server may copy. Whatever this misses is asked for by name, so a
    /// listing that fails is no error.
    pub async fn list(
        jobs: impl Iterator<Item = Result<Job>>,
        list: impl Fn(&Location) -> BoxStream<'static, Result<FileInfo>>,
    ) -> Result<Self> {
        let (mut sizes, mut folder) = (HashMap::new(), None::<Location>);
        for job in jobs {
            let Job { from, to, .. } = job?;
            if from.is_local() || to.is_local() {
                continue;
            }
            let folder = folder.get_or_insert_with(|| from.parent());
            if folder.origin() == from.origin() {
                folder.widen_to(&from);
                sizes.insert(Digest::of(&from), None);
            }
        }
        let Some(folder) = folder.filter(|_| sizes.len() >= FEWEST_LISTED) else {
            return Ok(Self::default());
        };
        let (mut unseen, mut listing) = (sizes.len(), list(&folder).take(sizes.len() * PATIENCE));
        while unseen > 0
            && let Some(Ok(file)) = listing.next().await
        {
            if let Some(size @ None) = sizes.get_mut(&Digest::of(&file.location)) {
                *size = Some(file.size);
                unseen -= 1;
            }
        }
        Ok(Self(sizes))
    }

    pub fn of(&self, file: &Location) -> Option<u64> {
        self.0.get(&Digest::of(file)).copied().flatten()
    }
}
