//! The old versions that a refresh could not bring, or not with all their files.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use super::plan::ReplicaPlan;
use crate::copy::Fault;
use crate::delta::{Action, Snapshot, Version};
use crate::error::Result;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MissingVersions {
    /// In order, and apart from each other.
    ranges: Vec<Range<Version>>,
    archived_files: usize,
}

impl MissingVersions {
    pub fn iter(&self) -> impl Iterator<Item = Version> {
        self.ranges.iter().cloned().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn notice(&self) -> Option<String> {
        let archived = match self.archived_files {
            0 => String::new(),
            count => format!(
                " Archived files: {count}. A refresh brings those that you restore within the table's retention."
            ),
        };
        (!self.is_empty()).then(|| {
            format!("The replica lacks these old versions, whose commits or files the source cannot give: {self}.{archived}")
        })
    }
}

/// Such as `0-3, 7`.
impl fmt::Display for MissingVersions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |Range { start, end }: &Range<Version>| match end - start {
            1 => start.to_string(),
            _ => format!("{start}-{}", end - 1),
        };
        f.write_str(&Vec::from_iter(self.ranges.iter().map(spell)).join(", "))
    }
}

impl ReplicaPlan {
    /// `faults` are those of files that the source's version no longer reads.
    pub async fn missing_versions(&self, source: &Snapshot, faults: &[Fault]) -> Result<MissingVersions> {
        let next = self.standing.common.as_ref().map_or(0, |common| common.version + 1);
        let mut ranges = Vec::from_iter(self.base.as_ref().map(|base| next..base.version));
        let faulty: HashSet<_> = faults.iter().map(Fault::file).collect();
        let versions =
            self.times.range(..=source.version).map(|(version, _)| *version).filter(|_| !faults.is_empty());
        let (oldest, mut added_at) = (self.times.keys().next().copied().unwrap_or(0), HashMap::new());
        let visit = |version, action: &Action| {
            let mut is_faulty = false;
            for (path, _) in action.files()? {
                is_faulty |= faulty.contains(&source.root().resolve(&path)?);
            }
            match action {
                Action::Add(add) if is_faulty => _ = added_at.entry(add.key()).or_insert(version),
                Action::Remove(remove) if is_faulty => {
                    ranges.push(added_at.remove(&remove.key()).unwrap_or(oldest)..version)
                }
                Action::Cdc(_) if is_faulty => ranges.push(version..version + 1),
                _ => {}
            }
            Ok(())
        };
        source.visit_commits(versions.collect(), visit).await?;
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let touch = later.start <= earlier.end;
            earlier.end = if touch { earlier.end.max(later.end) } else { earlier.end };
            touch
        });
        let archived_files = faults.iter().filter(|fault| matches!(fault, Fault::Archived(_))).count();
        Ok(MissingVersions { ranges, archived_files })
    }
}
