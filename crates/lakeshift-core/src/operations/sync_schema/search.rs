//! Finds the tables below a folder. It asks each folder for a log before it lists it, so it lists no table's data files.

use futures::{StreamExt, stream};

use crate::catalog::{Nearby, is_managed_folder};
use crate::error::{Error, Result, bail};
use crate::storage::{CONCURRENCY, Children, Location};
use crate::warehouse::Warehouse;

/// A folder with this many pages of files in a row is a heap of plain files, and may have millions.
const PAGES_OF_FILES: usize = 10;

pub(super) struct Found {
    /// Where the search came upon it. For a symbolic link, that is the link.
    pub place: Location,
    pub finding: Finding,
}

pub(super) enum Finding {
    /// With its real location. Its log has not been read.
    Table(Location),
    /// Says why a table could be there unseen.
    Unsearched(String),
    Unreadable(Error),
}

struct Search<'a> {
    warehouse: &'a Warehouse,
    around_start: &'a Nearby,
    start: &'a Location,
}

/// What one folder adds to the search.
#[derive(Default)]
struct Visit {
    found: Vec<Found>,
    next: Vec<Location>,
}

impl Visit {
    fn note(&mut self, place: &Location, finding: Finding) {
        self.found.push(Found { place: place.clone(), finding });
    }

    fn of(place: &Location, finding: Finding) -> Self {
        Self { found: vec![Found { place: place.clone(), finding }], next: Vec::new() }
    }
}

/// In the order of their places. Only a failure at `start` itself ends the search.
pub(super) async fn search(
    warehouse: &Warehouse,
    around_start: &Nearby,
    start: &Location,
) -> Result<Vec<Found>> {
    if start.name() == "_delta_log" {
        bail!(InvalidLocation, "{start} is a table's log. Sync from {}.", start.parent());
    }
    let search = &Search { warehouse, around_start, start };
    let Visit { mut found, mut next } = search.visit(start).await?;
    while !next.is_empty() {
        let visit = |folder: Location| async move {
            search.visit(&folder).await.unwrap_or_else(|error| Visit::of(&folder, Finding::Unreadable(error)))
        };
        let mut visits = stream::iter(std::mem::take(&mut next)).map(visit).buffer_unordered(CONCURRENCY);
        while let Some(visit) = visits.next().await {
            found.extend(visit.found);
            next.extend(visit.next);
        }
    }
    found.sort_by(|a, b| a.place.cmp(&b.place));
    Ok(found)
}

impl Search<'_> {
    async fn visit(&self, folder: &Location) -> Result<Visit> {
        let nearby = self.nearby(folder).await?;
        if let Err(refusal) = nearby.require_search(&self.warehouse.user) {
            return Ok(Visit::of(folder, Finding::Unsearched(refusal.message().to_owned())));
        }
        if self.is_table(folder, &nearby).await? {
            return Ok(Visit::of(folder, Finding::Table(folder.clone())));
        }
        let is_start = folder == self.start;
        let children = self.children(folder, if is_start { usize::MAX } else { PAGES_OF_FILES }).await?;
        let Children { folders, links, unreachable, has_files: _, is_partial } = children;
        let mut visit = Visit::default();
        if is_partial {
            let why = "It has very many plain files and no Delta log, so it was not listed to its end. To search all of \
                       it, sync from this folder.";
            visit.note(folder, Finding::Unsearched(why.into()));
        }
        for name in unreachable {
            let why = format!(
                "It holds the folder {name:?}, which no path can name. If a table is there, give it a name in UTF-8 \
                 without `//`, `.`, `..` and control characters."
            );
            visit.note(folder, Finding::Unsearched(why));
        }
        for link in &links {
            visit.note(link, self.follow(link).await.unwrap_or_else(Finding::Unreadable));
        }
        let (partitions, others): (Vec<_>, _) = folders.into_iter().partition(is_partition);
        visit.next = others;
        match partitions.first() {
            // A partition that cannot be read proves nothing, and gets a row of its own.
            Some(first) if self.holds_only_files(first).await.unwrap_or(false) => {
                let why = format!(
                    "It has partitions of plain files, such as {}, and no Delta log. The partitions were not searched: \
                     to search one, sync from it. If the files are Parquet, CONVERT TO DELTA makes a table of them.",
                    first.name()
                );
                visit.note(folder, Finding::Unsearched(why));
            }
            _ => visit.next.extend(partitions),
        }
        Ok(visit)
    }

    async fn nearby(&self, path: &Location) -> Result<Nearby> {
        self.around_start.at(&self.warehouse.catalog, path).await
    }

    /// A managed folder counts even without a log, since a move or a clone may be filling it.
    async fn is_table(&self, folder: &Location, nearby: &Nearby) -> Result<bool> {
        Ok(nearby.table().is_some()
            || is_managed_folder(folder.name())
            || nearby.hides_table(&self.warehouse.user)
            || self.warehouse.storage.has_files(&self.warehouse.log(folder).folder()).await?)
    }

    /// Without the hidden ones.
    async fn children(&self, folder: &Location, patience: usize) -> Result<Children> {
        let mut children = self.warehouse.storage.children(folder, patience).await?;
        if children.is_empty()
            && folder == self.start
            && !folder.local_path().is_some_and(|path| path.is_dir())
        {
            bail!(InvalidLocation, "There is no folder at {folder}. Check the path, whose case matters.");
        }
        for list in [&mut children.folders, &mut children.links] {
            list.retain(|child| !child.name().starts_with(['_', '.']));
        }
        Ok(children)
    }

    /// A link counts only if it leads straight to a table. So none takes the search in a circle, or over the whole disk.
    async fn follow(&self, link: &Location) -> Result<Finding> {
        let target = link.real();
        let nearby = self.nearby(&target).await?;
        nearby.require_search(&self.warehouse.user)?;
        Ok(match self.is_table(&target, &nearby).await? {
            true => Finding::Table(target),
            false => Finding::Unsearched(format!(
                "It is a link to {target}, which is no table. To search that folder, sync from it."
            )),
        })
    }

    /// Goes down one line of partitions, to tell those of a data set from folders such as `env=prod`, which hold tables.
    async fn holds_only_files(&self, partition: &Location) -> Result<bool> {
        let mut folder = partition.clone();
        while !self.is_table(&folder, &self.nearby(&folder).await?).await? {
            let Children { folders, links, has_files, .. } = self.children(&folder, 1).await?;
            if !links.is_empty() || !folders.iter().all(is_partition) {
                break;
            }
            match folders.into_iter().next() {
                Some(first) => folder = first,
                None => return Ok(has_files),
            }
        }
        Ok(false)
    }
}

fn is_partition(folder: &Location) -> bool {
    folder.name().contains('=')
}
