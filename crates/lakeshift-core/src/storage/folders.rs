//! What lies directly in one folder, for a search that must not list all that is below it.

use std::io::{self, ErrorKind};
use std::path::Path;

use object_store::ListResult;
use object_store::list::PaginatedListOptions;

use super::connection::Sieve;
use super::{Location, Storage, blocking, failure};
use crate::error::Result;

#[derive(Debug, Default)]
pub(crate) struct Children {
    /// In the order of their names.
    pub folders: Vec<Location>,
    /// Symbolic links to folders, under their own names.
    pub links: Vec<Location>,
    /// The names of the folders that no path can name.
    pub unreachable: Vec<String>,
    /// A folder's marker is no file.
    pub has_files: bool,
    /// Whether the listing was given up before its end.
    pub is_partial: bool,
}

impl Storage {
    /// It gives up after `patience` pages in a row that have no folder. A disk has no pages.
    pub(crate) async fn children(&self, folder: &Location, patience: usize) -> Result<Children> {
        let mut children = match folder.local_path() {
            Some(path) => {
                let root = folder.clone();
                blocking(move || on_disk(&root, &path))
                    .await
                    .map_err(|error| failure("list", folder, error))?
            }
            None => self.children_in_store(folder, patience).await?,
        };
        // Azure may repeat a folder on the next page.
        children.folders.sort();
        children.folders.dedup();
        Ok(children)
    }

    async fn children_in_store(&self, folder: &Location, patience: usize) -> Result<Children> {
        let (store, path, mut children) = (self.find(folder)?, folder.object_path()?, Children::default());
        let failed = |error| failure("list", folder, error);
        let Some(pages) = store.pages else {
            children.add(folder, store.objects.list_with_delimiter(Some(&path)).await.map_err(failed)?);
            return Ok(children);
        };
        let (prefix, sieve) = ((!folder.key().is_empty()).then(|| format!("{path}/")), Sieve::default());
        let mut options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        options.extensions.insert(sieve.clone());
        let mut fruitless = 0;
        loop {
            let page = pages.list_paginated(prefix.as_deref(), options.clone()).await.map_err(failed)?;
            fruitless = if page.result.common_prefixes.is_empty() { fruitless + 1 } else { 0 };
            children.add(folder, page.result);
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            children.is_partial = options.page_token.is_some();
            if !children.is_partial || fruitless == patience {
                break;
            }
        }
        let name = |key: &String| key.strip_prefix(prefix.as_deref().unwrap_or_default()).map(str::to_owned);
        children.unreachable = sieve.unreachable_folders().iter().filter_map(name).collect();
        Ok(children)
    }
}

impl Children {
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.links.is_empty() && self.unreachable.is_empty() && !self.has_files
    }

    fn add(&mut self, folder: &Location, page: ListResult) {
        let folders = page.common_prefixes.iter().map(|prefix| folder.with_key(prefix.to_string()));
        // A store that listed a folder as its own child would keep a search going for ever.
        self.folders.extend(folders.filter(|child| child.below(folder).is_some()));
        self.has_files |= page.objects.iter().any(|object| object.size > 0);
    }
}

fn on_disk(folder: &Location, path: &Path) -> io::Result<Children> {
    let mut children = Children::default();
    let entries = match std::fs::read_dir(path) {
        // As in an object store, a file has nothing below it.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(children);
        }
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let (kind, name) = (entry.file_type()?, entry.file_name());
        if !(kind.is_dir() || (kind.is_symlink() && entry.path().is_dir())) {
            children.has_files = true;
            continue;
        }
        match name.to_str().and_then(|name| folder.walk(name).ok()) {
            Some(child) if kind.is_dir() => children.folders.push(child),
            Some(child) => children.links.push(child),
            None => children.unreachable.push(name.to_string_lossy().into_owned()),
        }
    }
    Ok(children)
}
