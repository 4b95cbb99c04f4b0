//! Tells from the two logs alone which data files both sides have, as the same file or as copies.
//!
//! A copy keeps its original's size, time and partition in the log. Those can agree by chance, and so can a name such as
//! `part-0.parquet`. So it also takes a name that is unique, or a record that one table's names are the other's.

use std::collections::HashMap;

use uuid::Uuid;

use super::{Counts, Sides};
use crate::catalog::Catalog;
use crate::delta::{Add, Snapshot};
use crate::error::Result;
use crate::operations::clone::placement::{Namer, original_name};
use crate::operations::target;
use crate::storage::{Digest, Location};

const UUID_LENGTH: usize = 36;

#[derive(Default)]
pub(in crate::operations) struct Files {
    /// Those that only this side has.
    pub own: Sides<Vec<Add>>,
    /// Their deletion vectors may differ.
    pub shared: Vec<Sides<Add>>,
}

/// The names that the files of one side go by.
struct Naming<'a> {
    namer: Namer<'a>,
    /// Each location that the table has had.
    roots: Vec<Location>,
    /// The id of the table whose names it took as a deep clone.
    origin: Option<String>,
}

impl Files {
    pub async fn of(catalog: &Catalog, sides: Sides<&Snapshot>) -> Result<Self> {
        let mut namings = Vec::new();
        for side in sides {
            namings.push(Naming {
                namer: Namer { root: side.root(), id: &side.definition.metadata.id },
                roots: catalog.occupancy(side.root()).await?.roots.into_iter().collect(),
                origin: target::origin(&side.log).await?,
            });
        }
        let (mut old, mut by_mark, mut files) = (Vec::new(), HashMap::new(), sides[0].files());
        while let Some(adds) = files.next().await? {
            for add in adds {
                by_mark.extend(
                    marks(&add, sides[0].root(), &namings)?.into_iter().map(|mark| (mark, old.len())),
                );
                old.push(Some(add));
            }
        }
        let (mut found, mut files) = (Self::default(), sides[1].files());
        while let Some(adds) = files.next().await? {
            for add in adds {
                match marks(&add, sides[1].root(), &namings)?
                    .iter()
                    .find_map(|mark| old[*by_mark.get(mark)?].take())
                {
                    Some(same) => found.shared.push([same, add]),
                    None => found.own[1].push(add),
                }
            }
        }
        found.own[0].extend(old.into_iter().flatten());
        Ok(found)
    }

    pub fn counts(&self) -> Counts {
        Counts { removed: self.own[0].len() as u64, added: self.own[1].len() as u64 }
    }
}

/// Two files that have one of these in common have the same bytes.
fn marks(add: &Add, root: &Location, namings: &[Naming<'_>]) -> Result<Vec<Digest>> {
    let file = root.resolve(&add.path)?;
    let mark = |scope: &str, name: &str| {
        Digest::of(&(scope, name, add.size, add.modification_time, &add.partition_values))
    };
    let original = original_name(file.name());
    if has_uuid(original) {
        return Ok(vec![mark("", original)]);
    }
    let (mut marks, mut places) = (vec![mark("", &file.url())], vec![file.clone()]);
    for Naming { namer, roots, origin } in namings {
        if let Some(name) = roots.iter().find_map(|root| file.below(root)) {
            marks.extend(origin.as_deref().into_iter().chain([namer.id]).map(|id| mark(id, name)));
            places.extend(roots.iter().map(|root| root.child(name)).filter(|place| *place != file));
        }
    }
    // The prefix that a clone gives a name is made from a table's id, and from where the original was then.
    marks.extend((original != file.name()).then(|| mark("", file.name())));
    for (Naming { namer, .. }, place) in
        namings.iter().flat_map(|naming| std::iter::repeat(naming).zip(&places))
    {
        let copy = namer.data_file(place, add.size, add.modification_time);
        marks.extend(copy.rsplit('/').next().map(|name| mark("", name)));
    }
    Ok(marks)
}

fn has_uuid(name: &str) -> bool {
    name.as_bytes().windows(UUID_LENGTH).any(|part| part[8] == b'-' && Uuid::try_parse_ascii(part).is_ok())
}
