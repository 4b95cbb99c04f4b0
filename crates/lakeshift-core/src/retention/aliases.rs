//! One file may have several names: through a link, a second mount, or another URL of its store.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;

use crate::clock::SECOND;
use crate::error::Result;
use crate::storage::{CONCURRENCY, Digest, FileInfo, Location, Storage, local};

/// Resolves symbolic links, with one look at each folder.
#[derive(Clone, Default)]
pub struct RealPaths(HashMap<Location, Location>);

impl RealPaths {
    pub fn of(&mut self, file: Location) -> Result<Location> {
        let folder = file.parent();
        let Some(path) = folder.local_path() else { return Ok(file) };
        if !self.0.contains_key(&folder) {
            self.0.insert(folder.clone(), Location::from_path(&path)?);
        }
        Ok(self.0[&folder].child(file.name()))
    }

    /// The file, and if that is itself a link, each file on the way to its bytes.
    pub fn chain(&mut self, file: Location) -> Result<Vec<Location>> {
        let mut chain = vec![self.of(file)?];
        while let Some(link) = chain.last().and_then(Location::local_path)
            && let Ok(target) = std::fs::read_link(&link)
            && let target = link.with_file_name(target)
            && let (Some(folder), Some(name)) = (target.parent(), target.file_name())
        {
            let next = Location::from_path(folder)?.child(&name.to_string_lossy());
            if chain.contains(&next) {
                break;
            }
            chain.push(next);
        }
        Ok(chain)
    }
}

/// A folder, as it was named and as it really is.
#[derive(Clone)]
pub struct Root {
    pub named: Location,
    pub real: Location,
}

impl Root {
    pub fn new(named: &Location) -> Self {
        Self { named: named.clone(), real: named.real() }
    }

    /// The name that a listing of the folder gives a file in it.
    pub fn name_of<'a>(&self, file: &'a Location) -> Option<&'a str> {
        file.below(&self.named).or_else(|| file.below(&self.real))
    }

    /// The same by the key alone, since a log may call a store by another name.
    pub fn possible_name_of<'a>(&self, file: &'a Location) -> Option<&'a str> {
        self.name_of(file).or_else(|| file.below(&file.with_key(self.named.key().to_owned())))
    }
}

/// Needed files that seem to lie elsewhere, but have the file name of a candidate. Each says whether it is in the own
/// folder of the table that needs it.
#[derive(Clone, Default)]
pub struct Namesakes(Vec<(Location, bool)>, HashSet<Digest>);

/// What tells a candidate that may be one of those files from one that is only a copy of it.
#[derive(Default)]
pub struct Twins {
    /// Nothing does: the needed file is not where its log says, so it may well have been moved here.
    unseen: HashSet<Digest>,
    names: HashSet<Digest>,
    traits: HashSet<Digest>,
}

impl Namesakes {
    pub fn note(&mut self, file: Location, is_own: bool) {
        if self.1.insert(Digest::of(&file)) {
            self.0.push((file, is_own));
        }
    }

    /// Looks at the files that were noted since the last time.
    pub async fn look(&mut self, storage: &Storage, root: &Location) -> Twins {
        let head = |(file, is_own): (Location, bool)| async move {
            (storage.head(&file).await.ok().flatten(), file, is_own)
        };
        let mut looks = futures::stream::iter(std::mem::take(&mut self.0)).map(head).buffered(CONCURRENCY);
        let mut twins = Twins::default();
        while let Some((found, file, is_own)) = looks.next().await {
            let name = Digest::of(file.name());
            let traits = match (found, file.is_local(), root.is_local()) {
                (None, _, _) => None,
                (Some(found), true, true) => on_disk(&found),
                // A store has no links. And a table's own folder has another log than this one, so it is no mount of it.
                (Some(_), false, false) => continue,
                (Some(_), _, _) if is_own => continue,
                (Some(found), _, _) => Some(through_mount(&found)),
            };
            match traits {
                Some(traits) => _ = (twins.names.insert(name), twins.traits.insert(traits)),
                None => _ = twins.unseen.insert(name),
            }
        }
        twins
    }
}

impl Twins {
    pub fn is_empty(&self) -> bool {
        self.unseen.is_empty() && self.names.is_empty()
    }

    pub fn may_have(&self, candidate: &FileInfo) -> bool {
        let name = Digest::of(candidate.location.name());
        let is_twin = || {
            self.traits.contains(&through_mount(candidate))
                || on_disk(candidate).is_some_and(|traits| self.traits.contains(&traits))
        };
        self.unseen.contains(&name) || (self.names.contains(&name) && is_twin())
    }
}

fn on_disk(file: &FileInfo) -> Option<Digest> {
    Some(Digest::of(&("disk", file.location.name(), local::identity(&file.location.local_path()?).ok()?)))
}

/// A bucket that is mounted as a disk shows the size of an object, and its time in seconds.
fn through_mount(file: &FileInfo) -> Digest {
    Digest::of(&("mount", file.location.name(), file.size, file.modified / SECOND))
}
