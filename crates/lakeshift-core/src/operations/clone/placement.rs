//! Decides what a clone calls each of its source's files.
//!
//! In a deep clone, a name stands for the same bytes for ever. So older versions keep reading their own rows, and a
//! copy that is already there, from an earlier version or an interrupted run, needs no second look. A table id
//! never reuses a file name, but a table that was dropped and made again may. Hence only the source that a folder
//! was first cloned from keeps its names there. Any other file gets a name made from what identifies it.

use uuid::Uuid;

use super::Depth;
use super::diff::Diff;
use crate::clock::Millis;
use crate::copy::{Inventory, Job};
use crate::delta::{Add, DeletionVector, Snapshot};
use crate::error::{Result, error};
use crate::storage::{Location, LogPath};

const PREFIX_LENGTH: usize = 24;
/// Clones of clones would otherwise grow a name until the file system refuses it.
const LONGEST_NAME: usize = 199;
const IN_PLACE_OF_LONG_NAME: &str = "part.parquet";

pub(super) struct Placement<'a> {
    pub source: &'a Snapshot,
    pub target: &'a Location,
    pub depth: Depth,
    pub keeps_names: bool,
}

pub(super) struct Placed {
    pub add: Add,
    pub copies: Vec<Job>,
    /// The files that the clone goes on reading outside its root.
    pub outside: Vec<Location>,
    /// Whether the data file lies in the target already.
    pub in_target: bool,
}

impl Placement<'_> {
    pub fn place(&self, mut add: Add, diff: &Diff, inventory: &Inventory) -> Result<Placed> {
        let (mut copies, mut outside) = (Vec::new(), Vec::new());
        let file = self.source.root().resolve(&add.path)?;
        let in_target = self.target.contains(&file);
        add.path = match (file.below(self.target), self.depth) {
            // A table can be cloned back from its own clone, and then has the file already.
            (Some(name), _) => LogPath::relative(name),
            (None, Depth::Shallow) => {
                let path = LogPath::absolute(&file);
                outside.push(file);
                path
            }
            (None, Depth::Deep) => {
                let name = self.name_data_file(&file, &add, diff, inventory);
                copies.push(Job { from: file, to: self.target.child(&name), size: Some(add.size) });
                LogPath::relative(&name)
            }
        };
        if let Some(vector) = &mut add.deletion_vector
            && let Some(file) = vector.file(self.source.root())?
        {
            *vector = match (file.below(self.target).and_then(|name| vector.at_name(name)), self.depth) {
                (Some(relative), _) => relative,
                (None, Depth::Shallow) => {
                    let absolute = vector.at_url(&file);
                    outside.push(file);
                    absolute
                }
                (None, Depth::Deep) => {
                    let own = self.namer().own_name(&file);
                    let own = own.filter(|name| self.keeps_names && vector.at_name(name).is_some());
                    let name = own.map_or_else(|| self.namer().vector_file(&file), str::to_owned);
                    copies.push(Job { from: file, to: self.target.child(&name), size: None });
                    let renamed = vector.at_name(&name);
                    renamed.ok_or_else(|| error!(Internal, "{name} is no name for a deletion vector."))?
                }
            };
        }
        Ok(Placed { add, copies, outside, in_target })
    }

    fn name_data_file(&self, file: &Location, add: &Add, diff: &Diff, inventory: &Inventory) -> String {
        let own = self.namer().own_name(file);
        let derived = || self.namer().data_file(file, add.size, add.modification_time);
        let Some(own) = own.filter(|_| self.keeps_names) else { return derived() };
        // A writer that breaks the protocol may still have reused the name. Size and time show most of those.
        let usable = diff.resembles(&LogPath::relative(own), add).unwrap_or_else(|| {
            inventory.size(&self.target.child(own)).is_none_or(|size| {
                size == add.size && diff.resembles(&LogPath::relative(&derived()), add).is_none()
            })
        });
        if usable { own.to_owned() } else { derived() }
    }

    fn namer(&self) -> Namer<'_> {
        Namer { root: self.source.root(), id: &self.source.definition.metadata.id }
    }
}

/// The names that the files of the source at `root` can have in a deep clone. They are stored, so they never change.
pub(in crate::operations) struct Namer<'a> {
    pub root: &'a Location,
    pub id: &'a str,
}

impl Namer<'_> {
    pub fn data_file(&self, file: &Location, size: u64, modified: Millis) -> String {
        let folder = self.own_name(file).and_then(|name| name.strip_suffix(file.name())).unwrap_or_default();
        format!("{folder}{}", unique_name(self.identify(file, &format!("{size} {modified}")), file))
    }

    pub fn vector_file(&self, file: &Location) -> String {
        DeletionVector::file_name(self.identify(file, ""))
    }

    /// A file's name below the source's root, unless it would land among the target's own records.
    pub fn own_name<'f>(&self, file: &'f Location) -> Option<&'f str> {
        file.below(self.root).filter(|name| crate::delta::is_data_name(name))
    }

    /// The same for a file of the source wherever the source has moved.
    fn identify(&self, file: &Location, details: &str) -> Uuid {
        let name = self.own_name(file).map_or_else(|| file.url(), str::to_owned);
        Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("{}\n{name}\n{details}", self.id).as_bytes())
    }
}

pub(super) fn unique_name(id: Uuid, file: &Location) -> String {
    let name = Some(file.name()).filter(|name| name.len() <= LONGEST_NAME).unwrap_or(IN_PLACE_OF_LONG_NAME);
    format!("{}-{name}", &id.simple().to_string()[..PREFIX_LENGTH])
}

/// Whether the copy of each file with this [`original_name`] has it too, and no other file's copy does.
pub(super) fn keeps_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME && original_name(name) != IN_PLACE_OF_LONG_NAME
}

/// Without the prefixes that [`unique_name`] has given it.
pub(in crate::operations) fn original_name(mut name: &str) -> &str {
    while let Some((prefix, rest)) = name.split_once('-')
        && prefix.len() == PREFIX_LENGTH
        && prefix.bytes().all(|digit| digit.is_ascii_hexdigit())
    {
        name = rest;
    }
    name
}
