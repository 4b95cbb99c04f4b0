//! What the names in a `_delta_log` folder mean.

use std::collections::BTreeMap;

use crate::delta::Version;
use crate::storage::{FileInfo, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFileKind {
    Commit,
    /// A checkpoint in one file, or one of `parts` files.
    Checkpoint {
        parts: u32,
    },
    Checksum,
    /// The commits from the file's version up to `end`, in one file.
    Compaction {
        end: Version,
    },
}

impl LogFileKind {
    pub fn of(name: &str) -> Option<(Version, Self)> {
        let digits = |text: &str, width| {
            let is_padded = text.len() == width && text.bytes().all(|byte| byte.is_ascii_digit());
            text.parse::<i64>().ok().filter(|_| is_padded)
        };
        let parts: Vec<_> = name.split('.').collect();
        let kind = match parts[1..] {
            ["json"] => Self::Commit,
            ["crc"] => Self::Checksum,
            ["checkpoint", "parquet"] => Self::Checkpoint { parts: 1 },
            ["checkpoint", id, "json" | "parquet"] if uuid::Uuid::try_parse(id).is_ok() => {
                Self::Checkpoint { parts: 1 }
            }
            ["checkpoint", part, of, "parquet"] if (1..=digits(of, 10)?).contains(&digits(part, 10)?) => {
                Self::Checkpoint { parts: of.parse().ok()? }
            }
            [end, "compacted", "json"] => Self::Compaction { end: digits(end, 20)?.unsigned_abs() },
            _ => return None,
        };
        Some((digits(parts[0], 20)?.unsigned_abs(), kind))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub commits: BTreeMap<Version, FileInfo>,
    /// One complete checkpoint for each version that has one.
    pub checkpoints: BTreeMap<Version, Vec<FileInfo>>,
    /// Every versioned file but the commits, with incomplete and duplicate checkpoints.
    pub others: Vec<(Version, LogFileKind, FileInfo)>,
    pub sidecars: Vec<FileInfo>,
}

impl Listing {
    pub fn new(folder: &Location, mut files: Vec<FileInfo>) -> Self {
        files.sort_by(|a, b| a.location.cmp(&b.location));
        let mut listing = Self::default();
        let mut parts_found: BTreeMap<(Version, u32), Vec<FileInfo>> = BTreeMap::new();
        for file in files {
            let name = file.location.below(folder).unwrap_or_default();
            if name.strip_prefix("_sidecars/").is_some_and(|name| !name.starts_with('.')) {
                listing.sidecars.push(file);
                continue;
            }
            match LogFileKind::of(name) {
                Some((version, LogFileKind::Commit)) => _ = listing.commits.insert(version, file),
                Some((version, kind)) => {
                    // An empty checkpoint is one that its writer never finished.
                    if let (LogFileKind::Checkpoint { parts }, 1..) = (kind, file.size) {
                        let found = parts_found.entry((version, parts)).or_default();
                        found.push(file.clone());
                        if found.len() == parts as usize {
                            listing.checkpoints.entry(version).or_insert_with(|| found.clone());
                        }
                    }
                    listing.others.push((version, kind, file));
                }
                None => {}
            }
        }
        listing
    }

    pub fn is_empty(&self) -> bool {
        self.commits.is_empty() && self.checkpoints.is_empty()
    }

    /// The last version of the unbroken run that starts at the newest checkpoint, or at 0.
    pub fn head(&self) -> Option<Version> {
        let start =
            self.checkpoints.keys().next_back().copied().or(self.commits.contains_key(&0).then_some(0))?;
        (start..).take_while(|version| *version == start || self.commits.contains_key(version)).last()
    }

    /// The checkpoint that a snapshot of `version` starts from, if any. The outer `None` means that a commit on the
    /// way is gone.
    pub(crate) fn base(&self, version: Version) -> Option<Option<Version>> {
        let checkpoint = self.checkpoints.range(..=version).next_back().map(|(version, _)| *version);
        (checkpoint.map_or(0, |base| base + 1)..=version)
            .all(|v| self.commits.contains_key(&v))
            .then_some(checkpoint)
    }

    /// The oldest version from which every one up to `head` can be rebuilt.
    pub(crate) fn earliest(&self, head: Version) -> Version {
        let gap = (0..=head).rev().find(|version| !self.commits.contains_key(version));
        gap.map_or(0, |gap| self.checkpoints.range(gap..).next().map_or(head, |(version, _)| *version))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(names: &[(Version, &str)]) -> Listing {
        let folder = Location::parse("s3://bucket/t/_delta_log").unwrap();
        let file = |(version, rest): &(Version, &str)| FileInfo {
            location: folder.child(&format!("{version:020}.{rest}")),
            size: 1,
            modified: 0,
        };
        Listing::new(&folder, names.iter().map(file).collect())
    }

    #[test]
    fn a_checkpoint_counts_only_with_all_of_its_parts() {
        let listing = listing(&[
            (1, "checkpoint.0000000001.0000000002.parquet"),
            (1, "checkpoint.0000000002.0000000002.parquet"),
            (2, "checkpoint.0000000001.0000000002.parquet"),
            (2, "checkpoint.0000000002.0000000003.parquet"),
            (2, "json"),
        ]);
        assert_eq!((listing.head(), listing.base(2), listing.base(0)), (Some(2), Some(Some(1)), None));
    }

    #[test]
    fn versions_before_the_first_checkpoint_of_a_cleaned_log_cannot_be_rebuilt() {
        let listing =
            listing(&[(3, "json"), (4, "json"), (4, "checkpoint.parquet"), (5, "json"), (7, "json")]);
        assert_eq!((listing.head(), listing.earliest(5), listing.base(3)), (Some(5), 4, None));
    }
}
